"""The results of an op while PyTorch traces it: tensors with sizes and strides, but no data."""

from collections.abc import Mapping
from typing import Any

import torch

from . import _rules, _tracing, ops
from ._native import Op
from ._parameters import Parameter


def fake_results(
    op: "Op[..., Any]", results: Mapping[int, Parameter], args: Mapping[str, Any], keeps_layout: bool
) -> list[Any]:
    """For each result, a tensor or a list of them, or None if the call does not make it."""
    outputs = _rules.outputs(op, args)
    if outputs is None:
        # This imports PyTorch's compiler, which takes seconds.
        from . import _guessing

        outputs = _guessing.outputs(op, args, [number for number, own in results.items() if not own.is_dynamic])
    if op._definition is not None:
        op._definition.check_outputs({output.number for output in outputs})
    outputs = [output for output in outputs if output.number in results]
    orders = _orders(op, results, args) if keeps_layout else [list(range(len(output.dims))) for output in outputs]

    made: dict[int, list[torch.Tensor]] = {number: [] for number in results}
    for (number, dims, dtype), order in zip(outputs, orders, strict=True):
        if results[number].is_dynamic:
            # `nonzero` always has a column for each dim of its input.
            fixed = dims[1:] if op is ops.nonzero else []
            dims = [torch.library.get_ctx().new_dynamic_size() for _ in dims[len(fixed) :]] + fixed
        made[number].append(
            torch.empty_permuted(dims, order, dtype=getattr(torch, dtype), device=_tracing.device_of(args))
        )
    return [made[at] if result.kind == "Tensors" else next(iter(made[at]), None) for at, result in results.items()]


def _orders(op: "Op[..., Any]", results: Mapping[int, Parameter], args: Mapping[str, Any]) -> list[list[int]]:
    """For each output that keeps the inputs' layout, its dims from the outermost in memory to the innermost."""

    def value_of(size: Any) -> int:
        if size.node.hint is None:
            raise ValueError(f"{op.name}: to preserve a memory format while tracing, no size may depend on data")
        return int(size.node.hint)

    planned = _tracing.plan(op, {**args, "memory_format": "preserve"}, value_of, keeps_strides=True)
    return [
        sorted(range(len(dims)), key=lambda axis: (-strides[axis], dims[axis] == 1))
        for number, dims, _, strides in planned
        if number in results
    ]
