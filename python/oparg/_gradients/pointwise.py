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


# For an op whose result is one of its operands, and the first where they are equal.
_TAKEN: Entry = {
    "input": lambda grad, input, out: grad * (input == out),
    "other": lambda grad, input, out: grad * (input != out),
}
_REMAINDER: Entry = {
    "input": lambda grad: grad,
    "other": lambda grad, input, other, out: -grad * ((input - out) / other).round(),
}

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
    "square": {"input": lambda grad, input: 2 * grad * input},
    "reciprocal": {"input": lambda grad, out: -grad * out * out},
    "frac": {"input": lambda grad: grad},
    "sin": {"input": lambda grad, input: grad * input.cos()},
    "cos": {"input": lambda grad, input: -grad * input.sin()},
    "tan": {"input": lambda grad, out: grad * (1 + out * out)},
    "asin": {"input": lambda grad, input: grad * (1 - input * input).rsqrt()},
    "acos": {"input": lambda grad, input: -grad * (1 - input * input).rsqrt()},
    "atan": {"input": lambda grad, input: grad / (1 + input * input)},
    "sinh": {"input": lambda grad, input: grad * input.cosh()},
    "cosh": {"input": lambda grad, input: grad * input.sinh()},
    "asinh": {"input": lambda grad, input: grad * (input * input + 1).rsqrt()},
    "acosh": {"input": lambda grad, input: grad * (input * input - 1).rsqrt()},
    "atanh": {"input": lambda grad, input: grad / (1 - input * input)},
    "exp2": {"input": lambda grad, out: grad * out * math.log(2)},
    "expm1": {"input": lambda grad, out: grad * (out + 1)},
    "log2": {"input": lambda grad, input: grad / (input * math.log(2))},
    "log10": {"input": lambda grad, input: grad / (input * math.log(10))},
    "log1p": {"input": lambda grad, input: grad / (input + 1)},
    "erfc": {"input": lambda grad, input: grad * (-2 / math.sqrt(math.pi)) * (-input * input).exp()},
    "erfinv": {"input": lambda grad, out: grad * (math.sqrt(math.pi) / 2) * (out * out).exp()},
    "lgamma": {"input": lambda grad, input: grad * input.digamma()},
    "atan2": {
        "input": lambda grad, input, other: grad * other / (input * input + other * other),
        "other": lambda grad, input, other: -grad * input / (input * input + other * other),
    },
    "hypot": {
        "input": lambda grad, input, out: grad * input / out,
        "other": lambda grad, other, out: grad * other / out,
    },
    "logaddexp": {
        "input": lambda grad, input, out: grad * (input - out).exp(),
        "other": lambda grad, other, out: grad * (other - out).exp(),
    },
    "copysign": {
        "input": lambda grad, input, out: grad * input.sign() * out.sign(),
        "other": lambda grad: torch.zeros_like(grad),
    },
    "fmax": _TAKEN,
    "fmin": _TAKEN,
    "remainder": _REMAINDER,
    "fmod": _REMAINDER,
    "silu_and_mul": {("input", "other"): _silu_and_mul},
}
ENTRIES |= dict.fromkeys("ceil floor trunc round sign".split(), {"input": lambda grad: torch.zeros_like(grad)})
_PREDICATES = "eq ne lt le gt ge logical_and logical_or logical_xor logical_not isnan isinf isfinite signbit"
ENTRIES |= dict.fromkeys(_PREDICATES.split(), {})
