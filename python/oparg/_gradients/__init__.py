"""The gradients of registered built-in ops.

An op's entry maps an input's name, or a tuple of names, to a formula for its gradient or theirs. A formula asks for
what it needs by the names of its parameters, and only that is saved:

| name | value |
|---|---|
| that of an argument or a result | its value, or the argument's default |
| `NAME_shape` | the shape of that argument, or a list of them |
| `grad`, `grad_NAME` | the gradient of the first result, or of that one. The other results have none |
| `wanted` | the names of the arguments that need a gradient |
| `options` | the op's keyword-only arguments that are not None, by name |

Autograd itself sums a gradient over the dims that its input was broadcast along, and casts it to the input's dtype.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import _parameters, _recording, _registry
from .._native import Op
from .._tracing import tensors_in
from . import layers, pointwise, shapes
from .formula import Entry

_ENTRIES: dict[str, Entry] = pointwise.ENTRIES | shapes.ENTRIES | layers.ENTRIES


def register(library: torch.library.Library, overload: Any, op: "Op[..., Any]") -> None:
    """Gives an overload that returns its results a gradient, if the op has one."""
    if op.name not in _ENTRIES:
        return
    parameters = [own for own, _ in _parameters.arguments(op)]
    results = [own.name for own in _parameters.results(op).values()]
    keywords = [own.name for own in parameters if own.is_keyword_only]

    def kernel(keys: Any, *positional: Any, **named: Any) -> Any:
        def run() -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                return overload.redispatch(keys & torch._C._after_autograd_keyset, *positional, **named)

        tensors = list(tensors_in([*positional, *named.values()]))
        _recording.refuse_tangents(op.name, tensors)
        if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)):
            return run()
        given = dict(zip((own.name for own in parameters), positional, strict=False), **named)
        args = {own.name: own.default if given.get(own.name) is None else given[own.name] for own in parameters}
        return _Node.apply(_Call(op.name, args, results, keywords), run, *tensors_in(args.values()))

    library.impl(overload, kernel, "Autograd", with_keyset=True)
    _registry.allow_replacing(overload, "Autograd")


@functools.cache
def _asked_by(formula: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(formula).parameters)


def _shape_of(value: Any) -> Any:
    return [_shape_of(own) for own in value] if isinstance(value, list | tuple) else getattr(value, "shape", None)


class _Call:
    """One call's formulas, and what they need that is no tensor."""

    def __init__(self, name: str, args: dict[str, Any], results: list[str], keywords: list[str]) -> None:
        wanted = {own for own, value in args.items() if any(tensor.requires_grad for tensor in tensors_in([value]))}
        listed = {(names,) if isinstance(names, str) else names: own for names, own in _ENTRIES[name].items()}
        self.formulas = {names: formula for names, formula in listed.items() if wanted & set(names)}
        # An op with no formulas at all has results that are constant almost everywhere.
        if listed and (lacking := wanted.difference(*self.formulas)):
            raise ValueError(f"{name}: `{lacking.pop()}` requires a gradient, but has none: use `detach()`")
        self.asked = {own for formula in self.formulas.values() for own in _asked_by(formula)}
        self.options = [own for own in keywords if "options" in self.asked and args[own] is not None]
        self.asked.update(self.options)
        self.gradients = ["grad", *(f"grad_{own}" for own in results[1:])]
        self.results, self.wanted = results, wanted
        self.tensor_counts = {own: len(list(tensors_in([value]))) for own, value in args.items()}
        self.kept = self.only_asked([*args.items(), *((f"{own}_shape", _shape_of(args[own])) for own in args)])
        self.kept["wanted"] = wanted
        self.saved: list[str] = []

    def only_asked(self, values: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in values if name in self.asked}

    def take_tensors(self, results: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
        """Gives up the tensors that the formulas need, for autograd to keep."""
        self.kept |= self.only_asked(zip(self.results, results, strict=True))
        self.saved = [name for name, value in self.kept.items() if isinstance(value, torch.Tensor)]
        return [self.kept.pop(name) for name in self.saved]

    def backward(self, saved: Iterable[torch.Tensor], gradients: Iterable[torch.Tensor]) -> list[Any]:
        """A gradient or None for each tensor among the arguments."""
        values = (
            self.kept | dict(zip(self.saved, saved, strict=True)) | dict(zip(self.gradients, gradients, strict=True))
        )
        values["options"] = {name: values[name] for name in self.options}
        found: dict[str, Any] = {}
        for names, formula in self.formulas.items():
            made = formula(*(values[name] for name in _asked_by(formula)))
            found.update(zip(names, made if len(names) > 1 else [made], strict=True))
        flat: list[Any] = []
        for name, count in self.tensor_counts.items():
            own = found[name] if name in self.wanted else [None] * count
            flat += own if isinstance(own, list | tuple) else [own]
        return flat


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: _Call, run: Callable[[], Any], *_: torch.Tensor) -> Any:
        made = run()
        results = made if isinstance(made, tuple) else (made,)
        context.call = call
        context.save_for_backward(*call.take_tensors(results))
        constant = [own for own, name in zip(results, call.gradients, strict=True) if name not in call.asked]
        context.mark_non_differentiable(*constant)
        return made

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[Any, ...]:
        return None, None, *context.call.backward(context.saved_tensors, gradients)
