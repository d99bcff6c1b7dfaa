"""The gradients of products, norms, windows and attention, by their backward ops where they have them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .formula import Entry, call

aten = torch.ops.aten
_Sizes = Sequence[int]

_ACTIVATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "relu": lambda grad, x: aten.threshold_backward(grad, x, 0),
    "gelu": aten.gelu_backward,
    "gelu_tanh": lambda grad, x: aten.gelu_backward(grad, x, approximate="tanh"),
    "silu": aten.silu_backward,
}


def _rows(tensor: Any) -> Any:
    return tensor.flatten(0, -2) if tensor.dim() > 1 else tensor[None]


def _as_matrices(grad: Any, input_shape: _Sizes, other_shape: _Sizes) -> Any:
    """The gradient of a product, with the dims that a vector operand took away."""
    grad = grad.unsqueeze(-1) if len(other_shape) == 1 else grad
    return grad.unsqueeze(-2) if len(input_shape) == 1 else grad


def _matmul_input(grad: Any, other: Any, input_shape: _Sizes) -> Any:
    return call("matmul", _as_matrices(grad, input_shape, other.shape), other[None] if other.dim() == 1 else other.mT)


def _matmul_other(grad: Any, input: Any, other_shape: _Sizes) -> Any:
    grad = _as_matrices(grad, input.shape, other_shape)
    if len(other_shape) > 2:
        return call("matmul", torch.atleast_2d(input).mT, grad)
    # One product sums over the whole batch.
    return call("matmul", _rows(input).mT, _rows(grad)).reshape(other_shape)


def _linear(grad: Any, input: Any, weight: Any, bias: Any, activation: str | None, wanted: set[str]) -> tuple[Any, ...]:
    if activation is not None:
        grad = _ACTIVATIONS[activation](grad, call("linear", input, weight, bias))
    grad_input = call("matmul", grad, weight) if "input" in wanted else None
    return grad_input, call("matmul", _rows(grad).mT, _rows(input)) if "weight" in wanted else None, grad


def _convolution_input(
    grad: Any,
    weight: Any,
    input_shape: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    groups: int,
    flip: bool,
) -> Any:
    return call("convolution_grad_input", input_shape, weight, grad, stride, padding, dilation, groups, flip=flip)


def _convolution_weight(
    grad: Any,
    input: Any,
    weight_shape: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    groups: int,
    flip: bool,
) -> Any:
    return call("convolution_grad_weight", input, weight_shape, grad, stride, padding, dilation, groups, flip=flip)


def _transposed_output(
    grad: Any, weight: Any, stride: _Sizes, padding: _Sizes, dilation: _Sizes, groups: int, flip: bool
) -> Any:
    return call("convolution", grad, weight, None, stride, padding, dilation, groups, flip=flip)


def _transposed_weight(
    grad: Any,
    grad_output: Any,
    weight_shape: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    groups: int,
    flip: bool,
) -> Any:
    return _convolution_weight(grad_output, grad, weight_shape, stride, padding, dilation, groups, flip)


def _max_pool(
    grad: Any,
    indices: Any,
    input_shape: _Sizes,
    kernel_size: _Sizes,
    stride: _Sizes | None,
    padding: _Sizes,
    dilation: _Sizes,
    ceil_mode: bool,
) -> Any:
    return call("max_pool_backward", grad, indices, input_shape, kernel_size, stride, padding, dilation, ceil_mode)


def _avg_pool(
    grad: Any,
    input_shape: _Sizes,
    kernel_size: _Sizes,
    stride: _Sizes | None,
    padding: _Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    window = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    return call("avg_pool_backward", grad, input_shape, *window)


def _cross_entropy(
    grad: Any, input: Any, target: Any, weight: Any, ignore_index: int, reduction: str, label_smoothing: float
) -> Any:
    options = {"ignore_index": ignore_index, "reduction": reduction, "label_smoothing": label_smoothing}
    return call("cross_entropy_backward", grad, input, target, weight, **options)


def _layer_norm(grad: Any, input: Any, normalized_shape: _Sizes, weight: Any, eps: Any) -> Any:
    return call("layer_norm_backward", grad, input, normalized_shape, None, None, weight, eps=eps)


def _rms_norm(grad: Any, input: Any, normalized_shape: _Sizes, weight: Any, eps: Any) -> Any:
    return call("rms_norm_backward", grad, input, normalized_shape, None, weight, eps=eps)


def _after_sum(norm: Callable[..., Any]) -> Entry:
    """For a norm of `input + residual`, whose `sum` is a result too. There may be no residual."""

    def formula(
        grad: Any,
        grad_sum: Any,
        input: Any,
        sum: Any,
        residual_shape: Any,
        normalized_shape: _Sizes,
        weight: Any,
        eps: Any,
    ) -> tuple[Any, ...]:
        grad_input, *others = norm(grad, input if residual_shape is None else sum, normalized_shape, weight, eps)
        grad_input = grad_input if residual_shape is None else grad_input + grad_sum
        return grad_input, grad_input, *others

    return {("input", "residual", "weight", "bias"): formula}


def _batch_norm(
    grad: Any,
    input: Any,
    weight: Any,
    running_mean: Any,
    running_var: Any,
    mean: Any,
    rstd: Any,
    training: bool,
    eps: Any,
    is_rstd: bool,
) -> Any:
    if training:
        return call("batch_norm_backward", grad, input, weight, mean=mean, rstd=rstd)
    channels, others = [-1] + [1] * (input.dim() - 2), [0, *range(2, input.dim())]
    scaled = grad * (running_var if is_rstd else (running_var + eps).rsqrt()).reshape(channels)
    grad_weight = (scaled * (input - running_mean.reshape(channels))).sum(others)
    return scaled if weight is None else scaled * weight.reshape(channels), grad_weight, grad.sum(others)


def _attention(backward: str) -> Callable[..., Any]:
    def formula(
        grad: Any, query: Any, key: Any, value: Any, out: Any, logsumexp: Any, attn_mask: Any, options: Any
    ) -> Any:
        return call(backward, grad, query, key, value, out, logsumexp, attn_mask, **options)

    return formula


def _varlen_attention(
    grad: Any,
    query: Any,
    key: Any,
    value: Any,
    out: Any,
    logsumexp: Any,
    query_offsets: Any,
    key_offsets: Any,
    max_queries: int | None,
    max_keys: int | None,
    options: Any,
) -> Any:
    sequences = query_offsets, key_offsets, max_queries, max_keys
    return call("varlen_attention_backward", grad, query, key, value, out, logsumexp, *sequences, **options)


def _grouped_matmul(
    grad: Any, input: Any, weight: Any, offsets: Any, input_index: Any, out_index: Any, options: Any
) -> tuple[Any, Any]:
    if input_index is not None or out_index is not None:
        raise ValueError("grouped_matmul: it has no gradient with `input_index` or `out_index`")
    by_group = call("grouped_matmul_grad_weight", input, grad, offsets, **options)
    # Several groups may share a matrix.
    return call("grouped_matmul", grad, weight.mT, offsets, **options), by_group.unflatten(0, (-1, len(weight))).sum(0)


def _sdpa(grad: Any, query: Any, key: Any, value: Any, attn_mask: Any, is_causal: bool, scale: Any) -> tuple[Any, ...]:
    batch, heads = grad.shape[:-3], grad.shape[-3] if grad.dim() > 2 else 1

    def in_four_dims(tensor: Any) -> Any:
        last = (1, 1, 1, *tensor.shape)[-3:]
        return tensor.expand(*batch, *last).reshape(batch.numel(), *last)

    grad, query, key, value = map(in_four_dims, (grad, query, key, value))
    mask = None if attn_mask is None else in_four_dims(attn_mask)
    tensors, named = (
        (query.expand(-1, heads, -1, -1), key, value),
        {"scale": scale, "window_right": 0 if is_causal else None},
    )
    # The forward op does not give what the backward one needs.
    out, logsumexp, _ = call("attention", *tensors, mask, **named)
    gradients = call("attention_backward", grad, *tensors, out, logsumexp, mask, **named)
    return tuple(own.reshape(*batch, *own.shape[1:]) if own.dim() == 4 else None for own in gradients)


ENTRIES: dict[str, Entry] = {
    "matmul": {"input": _matmul_input, "other": _matmul_other},
    "linear": {("input", "weight", "bias"): _linear},
    "convolution": {
        "input": _convolution_input,
        "weight": _convolution_weight,
        "bias": lambda grad: grad.sum([0, *range(2, grad.dim())]),
    },
    "convolution_grad_input": {"grad_output": _transposed_output, "weight": _transposed_weight},
    "max_pool": {"input": _max_pool},
    "avg_pool": {"input": _avg_pool},
    "softmax": {"input": lambda grad, out, dim: aten._softmax_backward_data(grad, out, dim, out.dtype)},
    "log_softmax": {"input": lambda grad, out, dim: aten._log_softmax_backward_data(grad, out, dim, out.dtype)},
    "cross_entropy": {"input": _cross_entropy},
    "layer_norm": {("input", "weight", "bias"): _layer_norm},
    "rms_norm": {("input", "weight", "bias"): _rms_norm},
    "add_layer_norm": _after_sum(_layer_norm),
    "add_rms_norm": _after_sum(_rms_norm),
    "native_layer_norm": _after_sum(_layer_norm),
    "native_rms_norm": _after_sum(_rms_norm),
    "batch_norm": {("input", "weight", "bias"): _batch_norm},
    "attention": {("query", "key", "value", "attn_mask"): _attention("attention_backward")},
    "extended_attention": {("query", "key", "value", "attn_mask", "sinks"): _attention("extended_attention_backward")},
    "varlen_attention": {("query", "key", "value", "sinks"): _varlen_attention},
    "grouped_matmul": {("input", "weight"): _grouped_matmul},
    "rotary_embedding_at": {
        "input": lambda grad, cos, sin, positions, options: call(
            "rotary_embedding_at", grad, cos, -sin, positions, **options
        )
    },
    "scaled_dot_product_attention": {("query", "key", "value", "attn_mask"): _sdpa},
    "rotary_embedding": {
        "input": lambda grad, cos, sin, interleaved: call("rotary_embedding", grad, cos, -sin, interleaved=interleaved)
    },
}
