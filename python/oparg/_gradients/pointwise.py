"""The gradients of elementwise ops."""

import math
from typing import Any

import torch

from .formula import Entry

aten = torch.ops.aten


def _tensor(value: Any, like: Any) -> Any:
    return value if isinstance(value, torch.Tensor) else torch.full((), value, dtype=like.dtype, device=like.device)


def _share(grad: Any, wins: Any, ties: Any) -> Any:
    return torch.where(ties, grad / 2, grad) * (wins | ties)


def _pow_base(grad: Any, input: Any, exponent: Any) -> Any:
    return torch.where(_tensor(exponent, grad) == 0, 0, grad * exponent * input ** (exponent - 1))


def _pow_exponent(grad: Any, input: Any, exponent: Any, out: Any) -> Any:
    base = _tensor(input, grad)
    return grad * torch.where((base == 0) & (exponent >= 0), 0, out * base.log())


def _clamp(grad: Any, input: Any, min: Any, max: Any) -> tuple[Any, Any, Any]:
    low, high = _tensor(-math.inf if min is None else min, grad), _tensor(math.inf if max is None else max, grad)
    is_above = (input > high) | (high < low)
    return grad * ((input >= low) & (input <= high)), grad * ((input < low) & ~is_above), grad * is_above


def _silu_and_mul(grad: Any, input: Any, other: Any) -> tuple[Any, Any]:
    gate, value = input.chunk(2, -1) if other is None else (input, other)
    both = aten.silu_backward(grad * value, gate), grad * aten.silu(gate)
    return (torch.cat(both, -1), None) if other is None else both


ENTRIES: dict[str, Entry] = {
    "add": {"input": lambda grad: grad, "other": lambda grad, alpha: grad * alpha},
    "sub": {"input": lambda grad: grad, "other": lambda grad, alpha: grad * -alpha},
    "mul": {"input": lambda grad, other: grad * other, "other": lambda grad, input: grad * input},
    "div": {"input": lambda grad, other: grad / other, "other": lambda grad, other, out: -grad * out / other},
    "maximum": {
        "input": lambda grad, input, other: _share(grad, input > other, input == other),
        "other": lambda grad, input, other: _share(grad, input < other, input == other),
    },
    "minimum": {
        "input": lambda grad, input, other: _share(grad, input < other, input == other),
        "other": lambda grad, input, other: _share(grad, input > other, input == other),
    },
    "pow": {"input": _pow_base, "exponent": _pow_exponent},
    "clamp": {("input", "min", "max"): _clamp},
    "where": {
        "input": lambda grad, condition: torch.where(condition, grad, 0),
        "other": lambda grad, condition: torch.where(condition, 0, grad),
    },
    "copy": {"input": lambda grad: grad},
    "neg": {"input": lambda grad: -grad},
    "abs": {"input": lambda grad, input: grad * input.sign()},
    "exp": {"input": lambda grad, out: grad * out},
    "log": {"input": lambda grad, input: grad / input},
    "sqrt": {"input": lambda grad, out: grad / (2 * out)},
    "rsqrt": {"input": lambda grad, out: -0.5 * grad * out**3},
    "erf": {"input": lambda grad, input: grad * (2 / math.sqrt(math.pi)) * (-input * input).exp()},
    "tanh": {"input": lambda grad, out: aten.tanh_backward(grad, out)},
    "sigmoid": {"input": lambda grad, out: aten.sigmoid_backward(grad, out)},
    "relu": {"input": lambda grad, out: aten.threshold_backward(grad, out, 0)},
    "silu": {"input": lambda grad, input: aten.silu_backward(grad, input)},
    "gelu": {
        "input": lambda grad, input, approximate: aten.gelu_backward(grad, input, approximate=approximate or "none")
    },
    "silu_and_mul": {("input", "other"): _silu_and_mul},
}
ENTRIES |= {name: {} for name in "eq ne lt le gt ge logical_and logical_or logical_xor logical_not".split()}
