"""The sizes of an op's outputs by the shape rules that it declares.

The rules answer with the steps that they took on the symbols. Repeating those on PyTorch's own symbols gives exact
sizes, and each comparison that a rule made becomes a guard.
"""

import json
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from . import _parameters
from ._native import Op, dtype_names
from ._tracing import Output

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "max": torch.sym_max,
    "min": torch.sym_min,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TORCH_NAMES = dict(dtype_names())
_OWN_NAMES = {f"torch.{name}": own for own, name in _TORCH_NAMES.items()}
# PyTorch counts pairs of these along the last dim.
_FP4 = "f4e2m1"


def outputs(op: "Op[..., Any]", args: Mapping[str, Any]) -> list[Output] | None:
    """None if the op declares no rules."""
    encoder = _Encoder(op.name)
    encoded = [encoder.argument(own.kind, args.get(own.name)) for own, _ in _parameters.arguments(op)]
    answer = json.loads(op._apply_rules(json.dumps(encoded)))
    if answer is None:
        return None
    symbols, steps = list(encoder.symbols.values()), list[Any]()

    def size(operand: Any) -> Any:
        if isinstance(operand, int):
            return operand
        return symbols[operand["symbol"]] if "symbol" in operand else steps[operand["step"]]

    for name, left, right in answer["steps"]:
        if name in _COMPARISONS:
            # This is a guard, or a check at run time for a size that depends on data.
            torch._check(_COMPARISONS[name](size(left), size(right)))
        steps.append(_ARITHMETIC[name](size(left), size(right)) if name in _ARITHMETIC else None)

    found = []
    for number, made in enumerate(answer["outputs"]):
        for tensor in [made] if isinstance(made, dict) else made or []:
            dims = [size(dim) for dim in tensor["dims"]]
            if tensor["dtype"] == _FP4 and dims:
                dims[-1] //= 2
            found.append(Output(number, dims, _TORCH_NAMES[tensor["dtype"]]))
    return found


class _Encoder:
    """Writes arguments as the JSON that rules read."""

    def __init__(self, name: str) -> None:
        self.name = name
        # By their expressions, in the order of their numbers.
        self.symbols: dict[str, Any] = {}

    def argument(self, kind: str, value: Any) -> Any:
        if value is None or kind in ("Bool", "Str"):
            return value
        if isinstance(value, list | tuple):
            return [self.argument(kind, element) for element in value]
        if isinstance(value, torch.Tensor):
            dtype, dims = self.dtype(value.dtype), list(value.shape)
            if dtype == _FP4 and dims:
                dims[-1] *= 2
            return {"dtype": dtype, "dims": [self.size(dim) for dim in dims]}
        if kind in ("Int", "Ints"):
            return self.size(value)
        if kind in ("Float", "Floats"):
            return value if math.isfinite(value) else str(value)
        if kind == "DataType":
            return self.dtype(value)
        if isinstance(value, bool | torch.SymBool):
            return {"dtype": "bool"}
        return {"dtype": "i64" if isinstance(value, int | torch.SymInt) else "f64"}

    def size(self, size: Any) -> Any:
        if not isinstance(size, torch.SymInt):
            return size
        self.symbols.setdefault(str(size), size)
        return {"symbol": list(self.symbols).index(str(size)), "value": size.node.hint}

    def dtype(self, dtype: torch.dtype) -> str:
        if str(dtype) not in _OWN_NAMES:
            raise TypeError(f"{self.name}: each dtype must be one that oparg has, but one is {dtype}")
        return _OWN_NAMES[str(dtype)]
