"""The gradients of ops that reduce, join or pick elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .formula import Entry, call


def _axes(dim: Sequence[int], shape: Sequence[int]) -> list[int]:
    return sorted({own % len(shape) for own in dim} if dim and shape else range(len(shape)))


def _kept(reduced: Any, dim: Sequence[int], shape: Sequence[int]) -> Any:
    """A reduction's result or its gradient, with the reduced dims in it as ones."""
    axes = _axes(dim, shape)
    return reduced.reshape([1 if axis in axes else size for axis, size in enumerate(shape)])


def _mean(grad: Any, dim: Sequence[int], input_shape: Sequence[int]) -> Any:
    count = math.prod(input_shape[axis] for axis in _axes(dim, input_shape))
    return (_kept(grad, dim, input_shape) / count).expand(input_shape)


def _among_equals(grad: Any, values: Any, out: Any, dim: Sequence[int]) -> Any:
    """Shares the gradient between the values that equal the result."""
    is_taken = values == _kept(out, dim, values.shape)
    return _kept(grad, dim, values.shape) * is_taken / is_taken.sum(_axes(dim, values.shape), keepdim=True)


def _prod(grad: Any, input: Any, dim: Sequence[int]) -> Any:
    axes, is_zero = _axes(dim, input.shape), input == 0
    factors = product = torch.where(is_zero, 1, input)
    for axis in axes:
        product = product.prod(axis, keepdim=True)
    has_other_zeros = is_zero.sum(axes, keepdim=True) > is_zero
    return _kept(grad, dim, input.shape) * torch.where(has_other_zeros, 0, product / factors)


def _vector_norm(grad: Any, input: Any, out: Any, ord: float, dim: Sequence[int]) -> Any:
    if math.isinf(ord):
        return input.sign() * _among_equals(grad, input.abs(), out, dim)
    slope = input.sign() * (input.abs() / _kept(out, dim, input.shape)) ** (ord - 1)
    return _kept(grad, dim, input.shape) * torch.where((input == 0) | (ord == 0), 0, slope)


def _cat(grad: Any, dim: int, tensors_shape: Sequence[Sequence[int]]) -> list[Any]:
    # A tensor of dims [0] may be among any others.
    parts = grad.split([shape[dim] if len(shape) == grad.dim() else 0 for shape in tensors_shape], dim)
    return [part.reshape(shape) for part, shape in zip(parts, tensors_shape, strict=True)]


def _masked_select(grad: Any, mask: Any, input_shape: Sequence[int]) -> Any:
    return grad.new_zeros(torch.broadcast_shapes(input_shape, mask.shape)).masked_scatter(mask, grad)


def _unsorted(grad: Any, dim: int, indices: Any, input_shape: Sequence[int]) -> Any:
    return call("scatter", grad.new_zeros(input_shape), dim, indices, grad)


def _scattered_source(grad: Any, dim: int, index: Any, src_shape: Sequence[int]) -> Any:
    # The source may be larger than the index, and the rest of it is not used.
    margins = [own for whole, used in zip(src_shape, index.shape, strict=True) for own in (whole - used, 0)]
    return torch.nn.functional.pad(call("gather", grad, dim, index), margins[::-1])


def _scatter(grad: Any, dim: int, index: Any, src_shape: Any, reduce: str | None, wanted: set[str]) -> tuple[Any, Any]:
    if reduce not in (None, "add"):
        raise ValueError(f"scatter: it has no gradient with the reduction {reduce!r}")
    grad_input = grad if reduce == "add" else call("scatter", grad, dim, index, 0)
    return grad_input, _scattered_source(grad, dim, index, src_shape) if "src" in wanted else None


ENTRIES: dict[str, Entry] = {
    "sum": {"input": lambda grad, dim, input_shape: _kept(grad, dim, input_shape).expand(input_shape)},
    "mean": {"input": _mean},
    "prod": {"input": _prod},
    "amax": {"input": lambda grad, input, out, dim: _among_equals(grad, input, out, dim)},
    "amin": {"input": lambda grad, input, out, dim: _among_equals(grad, input, out, dim)},
    "vector_norm": {"input": _vector_norm},
    "cat": {"tensors": _cat},
    "index_select": {
        "input": lambda grad, dim, index, input_shape: grad.new_zeros(input_shape).index_add(dim, index, grad)
    },
    "masked_select": {"input": _masked_select},
    "embedding": {"weight": lambda grad, input, weight_shape: call("embedding_backward", grad, input, weight_shape[0])},
    "gather": {
        "input": lambda grad, dim, index, input_shape: call(
            "scatter_add", grad.new_zeros(input_shape), dim, index, grad
        )
    },
    "scatter": {("input", "src"): _scatter},
    "scatter_add": {"input": lambda grad: grad, "src": _scattered_source},
    "index_put": {
        "input": lambda grad, indices, accumulate: grad if accumulate else call("index_put", grad, indices, 0),
        "values": lambda grad, indices: grad[tuple(indices)],
    },
    "cumsum": {"input": lambda grad, dim: call("cumsum", grad.flip(dim), dim).flip(dim)},
    "sort": {"input": _unsorted},
    "topk": {"input": _unsorted},
}
ENTRIES |= dict.fromkeys(["argmax", "argmin", "argsort", "nonzero", "sample"], {})
