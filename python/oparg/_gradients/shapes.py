"""The gradients of ops that reduce, join or pick elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .formula import Entry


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
    "argmax": {},
    "nonzero": {},
}
