# Written by scripts/stubs.py from the ops' parameters.
# fmt: off
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, ParamSpec, TypeAlias, TypeVar

from ._native import Op, _Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Several: TypeAlias = Sequence[_Array | Sequence[_Array] | EllipsisType | None]

def _op(function: Callable[_P, _R]) -> Op[_P, _R]: ...

__all__ = [
    "abs", "adamw", "add", "add_layer_norm", "add_rms_norm", "amax", "amin", "argmax", "attention",
    "attention_backward", "avg_pool", "batch_norm", "batch_norm_backward", "block_dequantize", "block_quantize", "cat",
    "clamp", "convolution", "convolution_grad_input", "convolution_grad_weight", "copy", "decode_attention", "div",
    "embedding", "eq", "erf", "exp", "fill", "foreach_add", "ge", "gelu", "gt", "index_select", "layer_norm",
    "layer_norm_backward", "le", "linear", "log", "log_softmax", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lt", "masked_select", "matmul", "max_pool", "maximum", "mean", "minimum", "mul",
    "native_layer_norm", "native_rms_norm", "ne", "neg", "nonzero", "pow", "prod", "relu", "rms_norm",
    "rms_norm_backward", "rotary_embedding", "rsqrt", "scaled_dot_product_attention", "sigmoid", "silu", "softmax",
    "sqrt", "sub", "sum", "tanh", "vector_norm", "where",
]

@_op
def abs(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def adamw(
    params: Sequence[_Array],
    grads: Sequence[_Array],
    exp_avgs: Sequence[_Array],
    exp_avg_sqs: Sequence[_Array],
    lr: float,
    step: float,
    betas: float | Sequence[float] | None = None,
    eps: float | None = None,
    weight_decay: float | None = None,
) -> None: ...
@_op
def add(
    input: _Array,
    other: _Array | float,
    alpha: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def add_layer_norm(
    input: _Array,
    residual: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def add_rms_norm(
    input: _Array,
    residual: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def amax(
    input: _Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def amin(
    input: _Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def argmax(
    input: _Array,
    dim: int | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def attention(
    query: _Array,
    key: _Array,
    value: _Array,
    attn_mask: _Array | None = None,
    *,
    query_lengths: _Array | None = None,
    key_lengths: _Array | None = None,
    scale: _Array | float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    bottom_right: bool | None = None,
    diagonal: int | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def attention_backward(
    grad_out: _Array,
    query: _Array,
    key: _Array,
    value: _Array,
    out_: _Array,
    logsumexp: _Array,
    attn_mask: _Array | None = None,
    *,
    query_lengths: _Array | None = None,
    key_lengths: _Array | None = None,
    scale: _Array | float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    bottom_right: bool | None = None,
    diagonal: int | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def avg_pool(
    input: _Array,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    ceil_mode: bool | None = None,
    count_include_pad: bool | None = None,
    divisor_override: int | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def batch_norm(
    input: _Array,
    running_mean: _Array | None = None,
    running_var: _Array | None = None,
    weight: _Array | None = None,
    bias: _Array | None = None,
    training: bool | None = None,
    momentum: _Array | float | None = None,
    eps: _Array | float | None = None,
    *,
    is_rstd: bool | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def batch_norm_backward(
    grad_out: _Array,
    input: _Array,
    weight: _Array | None = None,
    *,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    eps: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def block_dequantize(
    input: _Array,
    scale: _Array,
    block_size: int | Sequence[int],
    *,
    is_negative_scale: bool | None = None,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def block_quantize(
    input: _Array,
    block_size: int,
    dim: int | None = None,
    dtype: object | None = None,
    scale_dtype: object | None = None,
    *,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def cat(tensors: Sequence[_Array], dim: int | None = None, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def clamp(
    input: _Array,
    min: _Array | float | None = None,
    max: _Array | float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def convolution(
    input: _Array,
    weight: _Array,
    bias: _Array | None = None,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    groups: int | None = None,
    *,
    flip: bool | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def convolution_grad_input(
    input_size: int | Sequence[int],
    weight: _Array,
    grad_output: _Array,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    groups: int | None = None,
    *,
    flip: bool | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def convolution_grad_weight(
    input: _Array,
    weight_size: int | Sequence[int],
    grad_output: _Array,
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    groups: int | None = None,
    *,
    flip: bool | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def copy(input: _Array, dtype: object | None = None, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def decode_attention(
    query: _Array,
    key_cache: _Array,
    value_cache: _Array,
    lengths: _Array,
    key: _Array | None = None,
    value: _Array | None = None,
    scale: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def div(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def embedding(input: _Array, weight: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def eq(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def erf(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def exp(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def fill(
    value: float,
    size: int | Sequence[int] | None = None,
    dtype: object | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def foreach_add(
    input: Sequence[_Array],
    other: Sequence[_Array] | float,
    alpha: float | None = None,
    *,
    out: Sequence[_Array] | EllipsisType | None = None,
) -> list[Any]: ...
@_op
def ge(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def gelu(input: _Array, approximate: str | None = None, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def gt(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def index_select(input: _Array, dim: int, index: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def layer_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def layer_norm_backward(
    grad_out: _Array,
    input: _Array,
    normalized_shape: int | Sequence[int],
    mean: _Array | None = None,
    rstd: _Array | None = None,
    weight: _Array | None = None,
    *,
    eps: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def le(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def linear(
    input: _Array,
    weight: _Array,
    bias: _Array | None = None,
    *,
    activation: str | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def log(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def log_softmax(input: _Array, dim: int, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def logical_and(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def logical_not(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def logical_or(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def logical_xor(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def lt(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def masked_select(input: _Array, mask: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def matmul(input: _Array, other: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def max_pool(
    input: _Array,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] | None = None,
    dilation: int | Sequence[int] | None = None,
    ceil_mode: bool | None = None,
    *,
    zero_padding: bool | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def maximum(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def mean(
    input: _Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def minimum(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def mul(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def native_layer_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: _Array | float | None = None,
    *,
    residual: _Array | None = None,
    sum_dtype: object | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def native_rms_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    *,
    bias: _Array | None = None,
    eps: _Array | float | None = None,
    residual: _Array | None = None,
    sum_dtype: object | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def ne(input: _Array, other: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def neg(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def nonzero(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def pow(input: _Array, exponent: _Array | float, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def prod(
    input: _Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def relu(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def rms_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def rms_norm_backward(
    grad_out: _Array,
    input: _Array,
    normalized_shape: int | Sequence[int],
    rstd: _Array | None = None,
    weight: _Array | None = None,
    *,
    eps: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
) -> Any: ...
@_op
def rotary_embedding(
    input: _Array,
    cos: _Array,
    sin: _Array,
    *,
    interleaved: bool | None = None,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def rsqrt(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def scaled_dot_product_attention(
    query: _Array,
    key: _Array,
    value: _Array,
    attn_mask: _Array | None = None,
    dropout_p: float | None = None,
    is_causal: bool | None = None,
    scale: float | None = None,
    enable_gqa: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def sigmoid(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def silu(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def softmax(input: _Array, dim: int, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def sqrt(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def sub(
    input: _Array,
    other: _Array | float,
    alpha: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def sum(
    input: _Array,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def tanh(input: _Array, *, out: _Array | EllipsisType | None = None) -> Any: ...
@_op
def vector_norm(
    input: _Array,
    ord: float | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool | None = None,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
@_op
def where(
    condition: _Array,
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
) -> Any: ...
