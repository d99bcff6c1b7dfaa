"""The shapes of an op's outputs while `torch.compile` traces it.

A planner takes plain numbers, but a traced size may be a symbol. So the planner is asked at the size that the symbol
has now and at a few others. If each output dim follows `(size + phase) // period * step` plus a constant, which covers
copies, concatenations and windows, it is given that expression. If not, or if the op refuses another size, the symbol
is fixed at its value, and PyTorch compiles again when it changes.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch

from ._native import Op, StandIn
from ._parameters import Parameter

# How far away the slope is measured: a multiple of the usual strides and block sizes.
_FAR = 480
_MAX_PERIOD = 32
# Stands for a size that depends on data, and so has no value while tracing.
_FIRST_UNKNOWN = 61

# Other values for some symbols, by their names.
_Changes = Mapping[str, int]
# The dims of all outputs in one list, or None if the op refuses those sizes.
_DimsAt = Callable[[_Changes], list[int] | None]
# What a symbol at some size adds to one dim.
_Term = Callable[[Any], Any]


def tensors_in(args: Iterable[Any]) -> Iterator[torch.Tensor]:
    for argument in args:
        if isinstance(argument, torch.Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from tensors_in(argument)


def device_of(args: Mapping[str, Any]) -> torch.device:
    return next((tensor.device for tensor in tensors_in(args.values())), torch.device("cpu"))


def fake_results(op: "Op[..., Any]", results: Mapping[int, Parameter], args: Mapping[str, Any]) -> list[Any]:
    """For each result, a tensor or a list of them with no data, or None if the call does not make it."""
    call = _TracedCall(op, args)
    outputs = call.plan({})
    is_static = [index in results and not results[index].is_dynamic for index, _, _ in outputs]

    def static_dims(changes: _Changes) -> list[int] | None:
        try:
            others = call.plan(changes)
        except (TypeError, ValueError):
            return None
        if [(index, len(dims), dtype) for index, dims, dtype in others] != [(i, len(d), t) for i, d, t in outputs]:
            return None
        return [dim for (_, dims, _), wanted in zip(others, is_static, strict=True) if wanted for dim in dims]

    sizes = iter(_symbolic_dims(static_dims, call))
    made: dict[int, list[torch.Tensor]] = {index: [] for index in results}
    for (index, dims, dtype), static in zip(outputs, is_static, strict=True):
        if index in results:
            shape = [next(sizes) if static else torch.library.get_ctx().new_dynamic_size() for _ in dims]
            made[index].append(torch.empty(shape, dtype=getattr(torch, dtype), device=device_of(args)))
    return [made[at] if result.kind == "Tensors" else next(iter(made[at]), None) for at, result in results.items()]


class _TracedCall:
    def __init__(self, op: "Op[..., Any]", args: Mapping[str, Any]) -> None:
        self.op, self.args, device = op, args, device_of(args)
        family = "hip" if torch.version.hip else "cuda"
        self.device = f"{family}:{device.index or 0}" if device.type == "cuda" else "host"
        self.unknown: dict[str, int] = {}
        sizes = (size for tensor in tensors_in(args.values()) for size in tensor.shape)
        self.symbols = {str(size): size for size in sizes if isinstance(size, torch.SymInt)}

    def value_of(self, symbol: Any) -> Any:
        """Unlike `int(symbol)`, this makes no guard."""
        if symbol.node.hint is not None:
            return symbol.node.hint
        return self.unknown.setdefault(str(symbol), _FIRST_UNKNOWN + len(self.unknown))

    def plan(self, changes: _Changes) -> list[tuple[int, list[int], str]]:
        def size_of(size: Any) -> int:
            return changes.get(str(size), self.value_of(size)) if isinstance(size, torch.SymInt) else size

        def plain(argument: Any) -> Any:
            if isinstance(argument, torch.Tensor):
                return StandIn([size_of(size) for size in argument.shape], argument.dtype)
            if isinstance(argument, list | tuple):
                return [plain(element) for element in argument]
            if isinstance(argument, torch.SymInt | torch.SymFloat | torch.SymBool):
                return argument.node.pytype(self.value_of(argument))
            return argument

        return self.op._infer(self.device, {name: plain(argument) for name, argument in self.args.items()})


def _symbolic_dims(dims_at: _DimsAt, call: _TracedCall) -> list[Any]:
    present = dims_at({}) or []
    values = {name: call.value_of(symbol) for name, symbol in call.symbols.items()}
    # By the symbols that change together.
    terms: dict[tuple[str, ...], list[_Term]] = {}

    def unfitted() -> list[str]:
        return [name for name in values if not any(name in names for names in terms)]

    def fit(*names: str) -> None:
        found = _fit(lambda size: dims_at(dict.fromkeys(names, size)), values[names[0]], present)
        if found is not None:
            terms[names] = found

    def predict(sizes: Mapping[str, Any]) -> list[Any]:
        return [dim + sum(own[at](sizes[names[0]]) for names, own in terms.items()) for at, dim in enumerate(present)]

    for name in values:
        fit(name)
    # The op may need symbols of equal value to stay equal.
    for value in {values[name] for name in unfitted()}:
        if len(equals := [name for name in unfitted() if values[name] == value]) > 1:
            fit(*equals)
    # Each was fitted alone, which cannot show a product of two.
    far = {name: values[name] + _FAR for names in terms for name in names}
    if len(terms) > 1 and dims_at(far) != predict(far):
        terms.clear()

    # Asking for a plain value makes a guard.
    for name in unfitted():
        int(call.symbols[name])
    for first, *others in terms:
        for other in others:
            bool(call.symbols[first] == call.symbols[other])
    return predict(call.symbols)


def _fit(dims_at: Callable[[int], list[int] | None], value: int, present: Sequence[int]) -> list[_Term] | None:
    """A term for each dim, as a size that is now `value` changes."""
    far = dims_at(value + _FAR)
    if far is None:
        return None
    slopes = [Fraction(there - here, _FAR) for there, here in zip(far, present, strict=True)]
    period = max((slope.denominator for slope in slopes), default=1)
    if period > _MAX_PERIOD:
        return None
    # PyTorch never lets a symbol stand for 0 or 1. A size that the op refuses needs no formula.
    tried = {size: dims_at(size) for size in [2, *range(value + 1, value + period + 1)]}
    seen = {size: dims for size, dims in tried.items() if dims is not None}
    terms = []
    for at, slope in enumerate(slopes):
        phases = (_term(value, slope, phase) for phase in range(slope.denominator))
        term = next((t for t in phases if all(present[at] + t(size) == dims[at] for size, dims in seen.items())), None)
        if term is None:
            return None
        terms.append(term)
    return terms


def _term(value: int, slope: Fraction, phase: int) -> _Term:
    period, step = slope.denominator, slope.numerator
    return lambda size: ((size + phase) // period - (value + phase) // period) * step if step else 0
