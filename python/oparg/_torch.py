"""Ops as `torch.library` operators."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _objects, _parameters, _shapes
from ._native import Op
from ._parameters import Parameter

# A schema has no unions, so a kind with two types makes two overloads.
_TYPES = {
    "Tensor": ["Tensor"],
    "Tensors": ["Tensor[]"],
    "Scalar": ["Scalar"],
    "TensorOrScalar": ["Tensor", "Scalar"],
    "TensorsOrScalar": ["Tensor[]", "Scalar"],
    "Int": ["int"],
    "Float": ["float"],
    "Bool": ["bool"],
    "Ints": ["int[1]"],
    "Floats": ["float[]"],
    "Str": ["str"],
    "DataType": ["ScalarType"],
}

# Dropping a library would remove its operators.
_registered: dict[str, "tuple[Op[..., Any], torch.library.Library]"] = {}


def register(op: "Op[..., Any]", namespace: str | None) -> Any:
    if not isinstance(op, Op):
        raise TypeError(f"register_torch: `op` must be an oparg.Op, but has the type {type(op).__name__}")
    if namespace is None:
        namespace = _objects.library_of(op)
    name = f"{namespace}::{op.name}"
    if name not in _registered:
        _registered[name] = op, _define(op, namespace)
    elif _registered[name][0] is not op:
        raise ValueError(f"register_torch: another op is already registered as {name}: choose another namespace")
    return getattr(getattr(torch.ops, namespace), op.name)


def _define(op: "Op[..., Any]", namespace: str) -> torch.library.Library:
    results = _parameters.results(op)
    overloads = list(_overloads(op))
    names = [parameter.name for parameter, _ in _parameters.arguments(op)]

    def split(positional: Sequence[Any], named: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """The arguments by name, and the outputs if this overload takes them."""
        is_given = any(result.name in named for result in results.values())
        out = [named.pop(result.name, None) for result in results.values()] if is_given else []
        return dict(zip(names, positional, strict=False), **named), out

    def run(*positional: Any, **named: Any) -> Any:
        args, out = split(positional, named)
        if out:
            op(**args, out=out[0] if len(out) == 1 else out)
            return None
        made = op(**args)
        return _returned(made if len(results) > 1 else [made] * len(results), args)

    def trace(*positional: Any, **named: Any) -> Any:
        args, out = split(positional, named)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _shapes.tensors_in(args.values())):
            raise ValueError(f"{op.name}: an argument requires a gradient, which oparg's ops do not record")
        return None if out else _returned(_shapes.fake_results(op, results, args), args)

    library = torch.library.Library(namespace, "FRAGMENT")
    for name, schema in overloads:
        library.define(name + schema)
        library.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(f"{namespace}::{name}", trace, lib=library)
    return library


def _returned(made: Sequence[Any], args: Mapping[str, Any]) -> Any:
    """As in ATen, an output that this call does not make is an empty tensor."""
    made = [torch.empty(0, device=_shapes.device_of(args)) if result is None else result for result in made]
    return tuple(made) if len(made) > 1 else made[0] if made else None


def _overloads(op: "Op[..., Any]") -> Iterator[tuple[str, str]]:
    """Each name and schema. Those with more tensors come first, since a `Scalar` would take a tensor too."""
    arguments, results = _parameters.arguments(op), _parameters.results(op)
    for parameter, _ in arguments:
        if parameter.kind not in _TYPES:
            raise TypeError(
                f"register_torch: PyTorch has no type for `{parameter.name}: {parameter.kind}` of {op.name}"
            )
    # PyTorch registers no gradient for an operator that takes a tensor only by keyword.
    places = (at for at, (own, _) in enumerate(arguments, 1) if not own.is_keyword_only or "Tensor" in own.kind)
    positional = max(places, default=0)
    # Nor may a default come before a positional argument that has none.
    required = max((at for at, (own, _) in enumerate(arguments[:positional]) if not own.is_optional), default=-1)
    arguments = [(own, own.is_optional and at > required) for at, (own, _) in enumerate(arguments)]
    for types in itertools.product(*(_TYPES[parameter.kind] for parameter, _ in arguments)):
        typed = list(zip(arguments, types, strict=True))
        words = [f"scalar_{own.name}" for (own, _), kind in typed if kind != _TYPES[own.kind][0]]
        listed = [_declared(own, kind, own.is_updated, has_default) for (own, has_default), kind in typed]
        yield _name(op, words), f"({', '.join(_parameters.starred(listed, positional))}) -> {_returns(results)}"
        if results and not any(result.is_dynamic for result in results.values()):
            outputs = [_declared(own, _TYPES[own.kind][0], True, own.is_optional) for own in results.values()]
            yield _name(op, [*words, "out"]), f"({', '.join(_parameters.starred(listed + outputs, positional))}) -> ()"


def _name(op: "Op[..., Any]", words: Sequence[str]) -> str:
    return f"{op.name}.{'_'.join(words)}" if words else op.name


def _declared(parameter: Parameter, kind: str, is_written: bool, has_default: bool) -> str:
    if is_written:
        kind = kind.replace("Tensor", f"Tensor({parameter.name}_!)")
    return f"{kind}{'?' * parameter.is_optional} {parameter.name}{'=None' * has_default}"


def _returns(results: Mapping[int, Parameter]) -> str:
    types = [_TYPES[result.kind][0] for result in results.values()]
    return types[0] if len(types) == 1 else f"({', '.join(types)})"
