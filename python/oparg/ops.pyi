# Written by scripts/stubs.py from the ops' declarations.
# fmt: off
# ruff: noqa: E501
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from ._native import Op, _Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Several: TypeAlias = Sequence[_Array | Sequence[_Array] | EllipsisType | None]
_ImplMode: TypeAlias = Literal["default", "high_performance", "high_precision"]

class _Result(Any):
    """An array of the arguments' library, or the one that `out` gave."""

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
def abs(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`|input|`. The lowest value of a signed integer stays as it is."""
@_op
def adamw(
    params: Sequence[_Array],
    grads: Sequence[_Array],
    exp_avgs: Sequence[_Array],
    exp_avg_sqs: Sequence[_Array],
    lr: _Array | float,
    step: _Array | float,
    betas: float | Sequence[float] | None = (0.9, 0.999),
    eps: float | None = 1e-08,
    weight_decay: float | None = 0.01,
    *,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> None:
    """One step of AdamW, as in `torch.optim.AdamW(fused=True)`. It updates `params`, `exp_avgs` and `exp_avg_sqs` in
    place. The four lists match in dims, tensor by tensor. Each tensor has its parameter's dtype, or f32 for halves.

    `lr` and `step`, which counts from 1, are numbers or tensors of one element, and may change on each call without a
    new plan. A bad value in a tensor leaves `params` as they were, and fails the next wait for the stream."""
@_op
def add(
    input: _Array | float,
    other: _Array | float,
    alpha: float | None = 1,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input + alpha * other`, with broadcasting. Integers wrap."""
@_op
def add_layer_norm(
    input: _Array,
    residual: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: float | None = 1e-05,
    *,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """`layer_norm` of `input + residual`, in one pass. The optional output `sum` receives that sum."""
@_op
def add_rms_norm(
    input: _Array,
    residual: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """`rms_norm` of `input + residual`, in one pass. The optional output `sum` receives that sum."""
@_op
def amax(
    input: _Array,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The largest element, or NaN if there is one, with arguments as for `sum`. No reduced dim may be empty."""
@_op
def amin(
    input: _Array,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """As `amax`, for the smallest element."""
@_op
def argmax(
    input: _Array,
    dim: int | None = None,
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The i64 index of the first maximum along `dim`, or in the flattened input if that is absent. NaN is the largest."""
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
    bottom_right: bool | None = False,
    diagonal: int | None = 0,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result] | Any:
    """`softmax(query · keyᵀ * scale + attn_mask) · value`, over the keys in a band about each query's diagonal.

    `query` is `[B, H, Sq, D]`, `key` is `[B, Hk, Skv, D]`, `value` is `[B, Hv, Skv, Dv]` and `out` is `[B, H, Sq, Dv]`.
    `H / Hk` neighbouring heads share a key head, and `H / Hv` a value head.

    The optional `logsumexp` and `max_score` are `[B, H, Sq]`, in f32, or in f64 for f64 inputs. A query that sees no
    key gives zeros, and -inf in both. Matrix cores round softmax weights to the inputs' dtype; the impl mode for high
    precision keeps them in f32.

    - `attn_mask`: It broadcasts to `[B, H, Sq, Skv]`. Bools say which keys take part. Floats are added to the scores,
      and are f32 or of the dtype of `query`.
    - `query_lengths`: `[B]`, i32 or i64: the live queries of each batch entry, clamped to `0..=Sq`. The others see no key.
    - `key_lengths`: Likewise the live keys. What the others and their values hold has no effect.
    - `scale`: A number, or a float tensor of one element. The default is `1 / sqrt(D)`.
    - `window_left`: How many keys before its diagonal a query sees, if not all.
    - `window_right`: How many keys after its diagonal a query sees, if not all. 0 is a causal mask.
    - `bottom_right`: Whether the diagonal ends at the last live query and key, and does not start at the first.
    - `diagonal`: How many keys to the right the diagonal is moved from there, as in `torch.tril`."""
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
    bottom_right: bool | None = False,
    diagonal: int | None = 0,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result] | Any:
    """The gradients of `attention`, from its arguments, its `out` and `logsumexp`, and the gradient of
    `out`. Those of shared heads are summed.

    The optional `grad_mask` is the scores' gradient, summed along the dims that it broadcasts. It may have any float
    dtype. If a call leaves it out, it is like a float `attn_mask`, and else there is none."""
@_op
def avg_pool(
    input: _Array,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = (),
    padding: int | Sequence[int] | None = (0,),
    ceil_mode: bool | None = False,
    count_include_pad: bool | None = True,
    divisor_override: int | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The mean of each window, with lists as for `max_pool`. That of integers is truncated, and that of halves may go
    to an f32 `out`.

    Padding counts as zeros, unless `count_include_pad` is false; a window of nothing else then gives 0. A positive
    `divisor_override` takes the place of the count."""
@_op
def batch_norm(
    input: _Array,
    running_mean: _Array | None = None,
    running_var: _Array | None = None,
    weight: _Array | None = None,
    bias: _Array | None = None,
    training: bool | None = False,
    momentum: _Array | float | None = 0.1,
    eps: _Array | float | None = 1e-05,
    *,
    is_rstd: bool | None = False,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result, _Result] | Any:
    """`(input - mean) / sqrt(variance + eps) * weight + bias` for each channel of an `input` of dims `[N, C, …]`.

    The other tensors have dims `[C]`, and each may be any float. `momentum` and `eps` may be tensors of one element.

    Unless `training`, it uses `running_mean` and `running_var`, and has only `out`. With `is_rstd`, `running_var` holds
    `1 / sqrt(variance + eps)` instead.

    In `training` it uses the batch's mean and biased variance, and can give `mean` and `rstd` for
    `batch_norm_backward`. With running statistics it can also give `next_mean` and `next_var`, which are
    `(1 - momentum) * running + momentum * own` with the unbiased variance. They may be the running tensors themselves."""
@_op
def batch_norm_backward(
    grad_out: _Array,
    input: _Array,
    weight: _Array | None = None,
    *,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    eps: _Array | float | None = 1e-05,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result] | Any:
    """The gradients of `batch_norm` in training. Without `mean` and `rstd`, it works them out again with `eps`.

    Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`."""
@_op
def block_dequantize(
    input: _Array,
    scale: _Array,
    block_size: int | Sequence[int],
    *,
    is_negative_scale: bool | None = False,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input * scale`, or `input * 2^-scale` if `is_negative_scale`, with one scale for each block.

    `block_size` gives a block's size along the last dims, and is 1 along the others. `scale` has the dims of `input`
    divided by those sizes, rounded up. Both may be any float or integer, packed ones included. The result is a float:
    `dtype`, or that of `out`, or f32."""
@_op
def block_quantize(
    input: _Array,
    block_size: int,
    dim: int | None = -1,
    dtype: object | None = None,
    scale_dtype: object | None = None,
    *,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """Divides each `block_size` elements along `dim` by a scale that makes them fit `dtype`.

    `scale` is the block's largest magnitude over the largest value of `dtype`, rounded up in `scale_dtype` and at most
    its largest value. `out` is rounded to nearest even and clamped, or 0 where the scale is 0. Each dtype defaults to
    that of its output, and the scale's to f32. A NaN or an infinity counts as 0, and fails the next wait for the
    stream."""
@_op
def cat(
    tensors: Sequence[_Array],
    dim: int | None = 0,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Joins `tensors` along `dim`, in the dtype that holds them all. Their other dims must be equal.

    As in PyTorch, a tensor of dims `[0]` may be among any others."""
@_op
def clamp(
    input: _Array,
    min: _Array | float | None = None,
    max: _Array | float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`minimum(maximum(input, min), max)`. Each bound is a tensor or a scalar, and one may be absent."""
@_op
def convolution(
    input: _Array,
    weight: _Array,
    bias: _Array | None = None,
    stride: int | Sequence[int] | None = (1,),
    padding: int | Sequence[int] | None = (0,),
    dilation: int | Sequence[int] | None = (1,),
    groups: int | None = 1,
    *,
    flip: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Slides `weight` `[filters, channels / groups, taps…]` over `input` `[batch, channels, space…]`, and adds the
    optional `bias` `[filters]`, as PyTorch's `conv1d`, `conv2d` and `conv3d` do.

    A list has an entry for each spatial dim, one for all, or none for the default. `padding` may also give what goes
    before each dim and then what goes after each. With `flip` the taps are reversed, as in a mathematical convolution.

    Halves add up in f32, and may go to an f32 `out`. Impl modes are as for `matmul`."""
@_op
def convolution_grad_input(
    input_size: int | Sequence[int],
    weight: _Array,
    grad_output: _Array,
    stride: int | Sequence[int] | None = (1,),
    padding: int | Sequence[int] | None = (0,),
    dilation: int | Sequence[int] | None = (1,),
    groups: int | None = 1,
    *,
    flip: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `convolution` for an input of dims `input_size`, as `torch.nn.grad.conv2d_input`. It is also the
    transposed convolution of `grad_output`."""
@_op
def convolution_grad_weight(
    input: _Array,
    weight_size: int | Sequence[int],
    grad_output: _Array,
    stride: int | Sequence[int] | None = (1,),
    padding: int | Sequence[int] | None = (0,),
    dilation: int | Sequence[int] | None = (1,),
    groups: int | None = 1,
    *,
    flip: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `convolution` for a weight of dims `weight_size`, as `torch.nn.grad.conv2d_weight`."""
@_op
def copy(
    input: _Array,
    dtype: object | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Copies `input` to `out`, broadcasting it and casting it to the dtype of `out`.

    Floats round to nearest even. A float becomes an integer by truncating and saturating, with NaN as 0.
    The dtypes under a byte always saturate."""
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
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Causal attention for the last `Sq` positions of sequences, against their caches. It is made for a few positions.

    `query` is `[B, H, Sq, D]`, `key_cache` is `[B, Hk, capacity, D]` and `value_cache` is `[B, Hk, capacity, Dv]`, with
    heads and `scale` as for `attention`, and head sizes of up to 512. `lengths` is `[B]`,
    i32 or i64, and says how many positions are cached already. It is read on the device, so one recording serves
    every token, and it is left unchanged.

    The optional `key` and `value` hold the queries' own `Sq` positions, which are attended to and written after the
    cached ones. Without `key` and `value` the caches are only read, and `lengths` counts those positions.

    A length that is negative or leaves no room is reported at the next wait. That sequence gives zeros, and its
    caches stay as they were."""
@_op
def div(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input / other`, by true division: integers give f32."""
@_op
def embedding(
    input: _Array,
    weight: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The row of the matrix `weight` for each index in `input`, which is i32 or i64 and has any dims.

    A bad index is treated as in `index_select`."""
@_op
def eq(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input == other`, as bool."""
@_op
def erf(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The error function. Integers give f32."""
@_op
def exp(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`e` to the power of `input`. Integers give f32."""
@_op
def fill(
    value: float,
    size: int | Sequence[int] | None = None,
    dtype: object | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Sets each element of `out` to the scalar `value`. A float is truncated for an integer dtype, which it must then fit.

    A call that leaves `out` to be allocated gives its `size`, and may give its `dtype`, as for `torch.full`."""
@_op
def foreach_add(
    input: Sequence[_Array],
    other: Sequence[_Array] | float,
    alpha: float | None = 1,
    *,
    out: Sequence[_Array] | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> list[_Result]:
    """`add` for each tensor of the list `input`, in few launches. `other` is a list of the
    same length, or a scalar. The list `out` may be `input` or `other`."""
@_op
def ge(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input >= other`, as bool."""
@_op
def gelu(
    input: _Array,
    approximate: str | None = "none",
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input * Φ(input)`, where Φ is the normal distribution function. `approximate` is `\"none\"` or `\"tanh\"`."""
@_op
def gt(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input > other`, as bool."""
@_op
def index_select(
    input: _Array,
    dim: int,
    index: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The entries of `input` along `dim` that `index` names. `index` is i32 or i64, of rank 0 or 1.

    An index that is negative or too large gives zeros, and the next wait for the stream fails."""
@_op
def layer_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: float | None = 1e-05,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`(input - mean) / sqrt(variance + eps) * weight + bias` over the last dims, which `normalized_shape` gives.

    `weight` and `bias` are optional, have that shape, and share one dtype: that of `input`, or f32. Halves may go to
    an f32 `out`."""
@_op
def layer_norm_backward(
    grad_out: _Array,
    input: _Array,
    normalized_shape: int | Sequence[int],
    mean: _Array | None = None,
    rstd: _Array | None = None,
    weight: _Array | None = None,
    *,
    eps: _Array | float | None = 1e-05,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result] | Any:
    """The gradients of `native_layer_norm`, whose `mean` and `rstd` it takes. Without them, it
    works them out again with `eps`, which may be a tensor of one element.

    Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`."""
@_op
def le(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input <= other`, as bool."""
@_op
def linear(
    input: _Array,
    weight: _Array,
    bias: _Array | None = None,
    *,
    activation: str | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`activation(input × weightᵀ + bias)`, for `input` `[.., in]`, `weight` `[out, in]` and an optional `bias` `[out]`.

    The optional `activation` is `relu`, `gelu`, `gelu_tanh` or `silu`. Impl modes are as for `matmul`.
    In the mode for high performance, a GPU's library may apply `relu` itself and turn NaN into 0."""
@_op
def log(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The natural logarithm. Integers give f32."""
@_op
def log_softmax(
    input: _Array,
    dim: int,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The logarithm of `softmax`, which stays finite where that rounds to 0."""
@_op
def logical_and(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether both are nonzero."""
@_op
def logical_not(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether `input` is zero."""
@_op
def logical_or(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether either is nonzero."""
@_op
def logical_xor(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether exactly one is nonzero."""
@_op
def lt(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input < other`, as bool."""
@_op
def masked_select(
    input: _Array,
    mask: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The elements of `input` where the bool `mask` is true, in row-major order. The two broadcast together.

    Its largest size is a vector with room for every element."""
@_op
def matmul(
    input: _Array,
    other: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The product of the matrices in the last two dims; the other dims broadcast. A 1-D `input` is a row and a 1-D
    `other` is a column, and the result lacks that dim. For f16 or bf16 operands, a given `out` may also be f32.

    Sums are kept in f32 or f64. The impl mode for high performance lets a GPU round f32 operands to TF32, and that for
    high precision forbids its library to round partial sums to f16 or bf16."""
@_op
def max_pool(
    input: _Array,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = (),
    padding: int | Sequence[int] | None = (0,),
    dilation: int | Sequence[int] | None = (1,),
    ceil_mode: bool | None = False,
    *,
    zero_padding: bool | None = False,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """The maximum of each window over `input` `[batch, channels, space…]`, or NaN if it holds one.

    Lists are as for `convolution`, but an empty `stride` is `kernel_size`. Padding never wins,
    unless `zero_padding` makes it compete as 0. The optional `indices`, i64 or i32, get the row-major offset in space
    of each first maximum, or -1 for padding. A window of nothing else gives -inf, or the lowest i64."""
@_op
def maximum(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The larger of the two, or NaN if either is."""
@_op
def mean(
    input: _Array,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The mean of floats, with arguments as for `sum`. That of no elements is NaN."""
@_op
def minimum(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The smaller of the two, or NaN if either is."""
@_op
def mul(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input * other`. Integers wrap."""
@_op
def native_layer_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    bias: _Array | None = None,
    eps: _Array | float | None = 1e-05,
    *,
    residual: _Array | None = None,
    sum_dtype: object | None = None,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result] | Any:
    """`layer_norm` that can also give `mean` and `rstd`, which is `1 / sqrt(variance + eps)`.

    Those have the dims of `input` with the normalized ones set to 1. They are f32, or f64 if `input`, `residual` or
    their sum is. The other tensors may each be any float, and `eps` may be a tensor of one element.

    With a `residual` it normalizes `input + residual`, rounded to `sum_dtype`, and `sum` can receive that. The default
    is the dtype of `sum` if it is given, and else the common dtype of the two. The Rust functions take no residual."""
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
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result] | Any:
    """As `native_layer_norm`, for RMS norm: there is no mean, and `rstd` is `1 / sqrt(mean(input²) + eps)`.

    `eps` defaults as for `rms_norm`."""
@_op
def ne(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input != other`, as bool. It is the one comparison that is true of NaN."""
@_op
def neg(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`-input`. Integers wrap."""
@_op
def nonzero(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The position of each element of `input` that is not zero, as the rows of an i64 matrix, in row-major order.

    Its largest size has a row for every element of `input`."""
@_op
def pow(
    input: _Array | float,
    exponent: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input` to the power of `exponent`. Integers wrap. A negative integer power is refused if the
    exponent is a scalar, and truncated if it is a tensor."""
@_op
def prod(
    input: _Array,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The product, with arguments and types as for `sum`."""
@_op
def relu(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`max(input, 0)`. NaN stays NaN."""
@_op
def rms_norm(
    input: _Array,
    normalized_shape: int | Sequence[int],
    weight: _Array | None = None,
    eps: float | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input / sqrt(mean(input²) + eps) * weight`, with arguments as for `layer_norm`.

    `eps` defaults to the machine epsilon of f32, or of f64 for an f64 `input`."""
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
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result] | Any:
    """As `layer_norm_backward`, for `native_rms_norm`."""
@_op
def rotary_embedding(
    input: _Array,
    cos: _Array,
    sin: _Array,
    *,
    interleaved: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Turns each pair `(a, b)` in the last dim of `input` into `(a * cos - b * sin, b * cos + a * sin)`.

    `cos` and `sin` are alike, have the dtype of `input` or f32, and broadcast to its other dims. If their last dim
    is `n`, the first `2 * n` elements of each row are rotated and the rest copied. Pair `i` is elements `i` and
    `i + n` or, with `interleaved`, `2 * i` and `2 * i + 1`."""
@_op
def rsqrt(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`1 / sqrt(input)`. Integers give f32."""
@_op
def scaled_dot_product_attention(
    query: _Array,
    key: _Array,
    value: _Array,
    attn_mask: _Array | None = None,
    dropout_p: float | None = 0.0,
    is_causal: bool | None = False,
    scale: float | None = None,
    enable_gqa: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`softmax(query · keyᵀ * scale + attn_mask) · value`. `attention` has more options.

    `query` is `[.., Sq, D]`, `key` is `[.., Skv, D]`, `value` is `[.., Skv, Dv]` and `out` is `[.., Sq, Dv]`.
    Leading dims broadcast. The last of them counts heads, and with `enable_gqa` neighbouring heads may share a key or
    value head. `scale` defaults to `1 / sqrt(D)`, and `dropout_p` must be 0. The Rust functions set `enable_gqa`.

    The optional `attn_mask` broadcasts to `[.., Sq, Skv]`. It is added if it is f32 or of the dtype of `query`, and
    says which keys take part if it is bool. With `is_causal`, query `i` also sees no key after `i`. A query that sees
    no key gives zeros."""
@_op
def sigmoid(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`1 / (1 + exp(-input))`. Integers give f32."""
@_op
def silu(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input * sigmoid(input)`."""
@_op
def softmax(
    input: _Array,
    dim: int,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`exp(input) / sum(exp(input))` along `dim`. A row that has a NaN, +inf, or only -inf gives NaNs.
    Halves may go to an f32 `out`."""
@_op
def sqrt(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The square root. Integers give f32."""
@_op
def sub(
    input: _Array | float,
    other: _Array | float,
    alpha: float | None = 1,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input - alpha * other`, as `add` but not for bool."""
@_op
def sum(
    input: _Array,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The sum over the dims in `dim`, or over all if it is empty. With `keepdim` they stay, with size 1.

    Halves add up in f32, and integers and bool give i64. As for every reduction, each run gives the same bits,
    and a float result may go to an `out` of any float dtype, which rounds it once."""
@_op
def tanh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The hyperbolic tangent. Integers give f32."""
@_op
def vector_norm(
    input: _Array,
    ord: float | None = 2.0,
    dim: int | Sequence[int] | None = (),
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The `ord`-norm of floats, as `torch.linalg.vector_norm`, with the other arguments as for `sum`.

    An `ord` of infinity gives the largest magnitude, minus infinity the smallest, and 0 the count of nonzeros."""
@_op
def where(
    condition: _Array,
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input` where the bool tensor `condition` is true, and `other` elsewhere. Either or both may be a scalar."""
