"""Ops as `torch.library` operators."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import _autocast, _gradients, _objects, _parameters, _recording, _registry, _schemas, _shapes, _tracing, ops
from ._native import Op


def register(
    op: "Op[..., Any]",
    namespace: str | None = None,
    name: str | None = None,
    impl_mode: str | None = None,
    memory_format: Any = None,
) -> Any:
    if not isinstance(op, Op):
        raise TypeError(f"register_torch: `op` must be an oparg.Op or a Graph, but has the type {type(op).__name__}")
    if namespace is None:
        namespace = _objects.library_of(op)
    options = _options(impl_mode, memory_format)
    if taken := options.keys() & {own.name for own, _ in _parameters.arguments(op)}:
        raise TypeError(f"register_torch: {op.name} has a parameter of its own named `{taken.pop()}`")
    name = name or "_".join([op.name, *options.values()])
    is_redefinable = op._definition is not None
    return _registry.define(
        namespace, name, (op, options), is_redefinable, lambda library: _Operator(_Kernels(op, options), library, name)
    )


def _options(impl_mode: str | None, memory_format: Any) -> dict[str, str]:
    """Those that differ from the default, as the keywords of a call."""
    options = {}
    if impl_mode in ("high_performance", "high_precision"):
        options["impl_mode"] = impl_mode
    elif impl_mode not in (None, "default"):
        raise ValueError(
            f"register_torch: `impl_mode` must be high_performance or high_precision, but is {impl_mode!r}"
        )
    if memory_format in ("preserve", torch.preserve_format):
        options["memory_format"] = "preserve"
    elif memory_format not in (None, "contiguous", torch.contiguous_format):
        raise ValueError(f"register_torch: `memory_format` must be preserve or contiguous, but is {memory_format!r}")
    return options


class _Kernels:
    """What all of an op's overloads do, with real tensors and with a tracer's."""

    def __init__(self, op: "Op[..., Any]", options: Mapping[str, str]) -> None:
        self.op, self.options, self.results = op, options, _parameters.results(op)
        self.names = [parameter.name for parameter, _ in _parameters.arguments(op)]
        self.usually_scalars = _schemas.usually_scalars(op)

    def split(self, positional: Sequence[Any], named: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """The arguments by name, and the outputs if this overload takes them."""
        is_given = any(result.name in named for result in self.results.values())
        out = [named.pop(result.name, None) for result in self.results.values()] if is_given else []
        return dict(zip(self.names, positional, strict=False), **named), out

    def run(self, *positional: Any, **named: Any) -> Any:
        args, out = self.split(positional, named)
        for name in self.usually_scalars:
            # PyTorch's optimisers keep these on the CPU, wherever the parameters are.
            if isinstance(args[name], torch.Tensor) and args[name].is_cpu:
                args[name] = args[name].item()
        if out:
            self.op(**args, **self.options, out=out[0] if len(out) == 1 else out)
            return None
        made = self.op(**args, **self.options)
        if self.op._definition is not None:
            self.op._definition.check_results(made)
        return _returned(made if isinstance(made, tuple) else [made] * len(self.results), args)

    def trace(self, *positional: Any, **named: Any) -> Any:
        args, out = self.split(positional, named)
        _recording.refuse_gradients(self.op.name, _tracing.tensors_in(args.values()))
        if out or not self.results:
            return None
        return _returned(_shapes.fake_results(self.op, self.results, args, "memory_format" in self.options), args)


def _returned(made: Sequence[Any], args: Mapping[str, Any]) -> Any:
    def as_torch(result: Any) -> Any:
        if isinstance(result, torch.Tensor):
            return result
        # As in ATen, an output that this call does not make is an empty tensor.
        if result is None:
            return torch.empty(0, device=_tracing.device_of(args))
        # A call with no argument of PyTorch's allocates with NumPy.
        return [as_torch(own) for own in result] if isinstance(result, list) else torch.from_numpy(result)

    made = [as_torch(result) for result in made]
    return tuple(made) if len(made) > 1 else made[0] if made else None


def _keep_in_order(library: torch.library.Library, overload: Any) -> None:
    """The other ranks count on each call, so a compiler must neither drop, merge nor reorder them."""
    from torch._higher_order_ops import effects

    if hasattr(library, "_register_effectful_op"):
        library._register_effectful_op(overload.name(), effects._EffectType.ORDERED)
    else:
        effects._register_effectful_op(overload, effects._EffectType.ORDERED)


class _Operator:
    """Defines an op's overloads in a library."""

    def __init__(self, kernels: _Kernels, library: torch.library.Library, name: str) -> None:
        self.kernels, self.name, self.library = kernels, name, library
        overloads = list(_schemas.overloads(kernels.op))
        # A call takes the first overload that fits, and merely trying one with `int[1]` would fix a symbol.
        choosers = [
            self.define(own.extended("choose"), own.chooser) if own.has_variants() else None for own in overloads
        ]
        for overload, chooser in zip(overloads, choosers, strict=True):
            self.add(overload, chooser)

    def add(self, schemas: _schemas.Overload, chooser: Any) -> None:
        suffix, plain = schemas.suffix, self.implement(self.define(schemas.suffix, schemas.schema))
        symbolic, reader = plain, None
        if schemas.symbolic != schemas.schema:
            symbolic = self.implement(self.define(suffix, schemas.symbolic, "_symbolic"))
        if schemas.read_only != schemas.symbolic:
            reader = self.implement(self.define(suffix, schemas.read_only, "_read_only"))
        parameters = [own for own, _ in _parameters.arguments(self.kernels.op)]
        conditions = [parameters[own.updated_with].name for own in parameters if own.updated_with is not None]
        lists = [own.name for own in parameters if own.kind == "Ints"]

        def choose(**args: Any) -> Any:
            if reader is not None and all(args.get(name) is None for name in conditions):
                return reader(**args)
            has_symbols = any(isinstance(size, torch.SymInt) for name in lists for size in args.get(name) or [])
            # Users register their gradients with `plain`.
            if has_symbols and (_registry.has_users_gradient(symbolic) or not _registry.has_users_gradient(plain)):
                return symbolic(**args)
            return plain(**args)

        def choose_with_lists(**args: Any) -> Any:
            return choose(**args | {name: [args[name]] for name in lists if args.get(name) is not None})

        if chooser is not None:
            self.forward(chooser, choose, plain)
        if lists:
            self.forward(self.define(schemas.extended("lone"), schemas.lone), choose_with_lists, plain)

    def define(self, suffix: str, schema: str, variant: str = "") -> Any:
        """A `variant` is an operator of its own, which only the chooser calls."""
        name = self.name + variant
        self.library.define(f"{name}.{suffix}{schema}" if suffix else name + schema)
        return getattr(getattr(getattr(torch.ops, self.library.ns), name), suffix or "default")

    def implement(self, overload: Any) -> Any:
        op = self.kernels.op
        self.library.impl(overload, self.kernels.run, "CompositeExplicitAutograd")
        torch.library.register_fake(overload, self.kernels.trace, lib=self.library)
        _recording.guard_transforms(self.library, overload, op.name, overload)
        if _parameters.communicates(op) and not overload._schema.is_mutable:
            _keep_in_order(self.library, overload)
        # As in PyTorch, an overload that takes its outputs is not cast.
        if op is getattr(ops, op.name, None) and not overload._schema.is_mutable:
            _autocast.register(self.library, overload, op.name)
            _gradients.register(self.library, overload, op)
        return overload

    def forward(self, overload: Any, call: Callable[..., Any], target: Any) -> None:
        """Makes `overload` stand for `call`, which takes keywords, and mostly ends in `target`."""

        def kernel(*positional: Any, **named: Any) -> Any:
            return call(**dict(zip(self.kernels.names, positional, strict=False)), **named)

        for key in ["CompositeImplicitAutograd", "FuncTorchBatched"]:
            self.library.impl(overload, kernel, key)
        _recording.guard_transforms(self.library, overload, self.kernels.op.name, target)
