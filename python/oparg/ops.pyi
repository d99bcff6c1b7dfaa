# Written by scripts/stubs.py from the ops' declarations.
# fmt: off
# ruff: noqa: E501
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from ._communicator import Communicator
from ._native import Op, _Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Several: TypeAlias = Sequence[_Array | Sequence[_Array] | EllipsisType | None]
_ImplMode: TypeAlias = Literal["default", "high_performance", "high_precision"]

class _Result(Any):
    """An array of the arguments' library, or the one that `out` gave."""

def _op(function: Callable[_P, _R]) -> Op[_P, _R]: ...

__all__ = [
    "abs", "acos", "acosh", "adamw", "add", "add_layer_norm", "add_rms_norm", "all_gather", "all_reduce", "all_to_all",
    "amax", "amin", "arange", "argmax", "argmin", "argsort", "asin", "asinh", "atan", "atan2", "atanh", "attention",
    "attention_backward", "avg_pool", "avg_pool_backward", "batch_norm", "batch_norm_backward", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "block_dequantize",
    "block_quantize", "broadcast", "cat", "ceil", "clamp", "convolution", "convolution_grad_input",
    "convolution_grad_weight", "copy", "copysign", "cos", "cosh", "cross_entropy", "cross_entropy_backward", "cumsum",
    "decode_attention", "div", "embedding", "embedding_backward", "eq", "erf", "erfc", "erfinv", "exp", "exp2", "expm1",
    "extended_attention", "extended_attention_backward", "fill", "floor", "floor_divide", "fmax", "fmin", "fmod",
    "foreach_add", "frac", "gather", "ge", "gelu", "grouped_matmul", "grouped_matmul_grad_weight", "gt", "hypot",
    "index_put", "index_select", "isfinite", "isinf", "isnan", "layer_norm", "layer_norm_backward", "le", "lgamma",
    "linear", "log", "log10", "log1p", "log2", "log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lt", "masked_select", "matmul", "max_pool", "max_pool_backward", "maximum", "mean", "minimum",
    "mul", "native_layer_norm", "native_rms_norm", "ne", "neg", "nonzero", "paged_attention", "pow", "prod", "rand",
    "randint", "randn", "reciprocal", "recv", "reduce_scatter", "relu", "remainder", "rms_norm", "rms_norm_backward",
    "rotary_embedding", "rotary_embedding_at", "round", "rsqrt", "sample", "scaled_dot_product_attention",
    "scaled_linear", "scatter", "scatter_add", "send", "send_recv", "sigmoid", "sign", "signbit", "silu",
    "silu_and_mul", "sin", "sinh", "softmax", "sort", "sqrt", "square", "sub", "sum", "tan", "tanh", "topk", "trunc",
    "varlen_attention", "varlen_attention_backward", "vector_norm", "where", "write_pages",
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
def acos(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse cosine. Integers give f32."""
@_op
def acosh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse hyperbolic cosine. Integers give f32."""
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
def all_gather(
    input: _Array,
    communicator: Communicator,
    dim: int | None = 0,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Gives every rank all the ranks' `input`, joined along `dim` in their order. Tensors of rank 0 give a vector."""
@_op
def all_reduce(
    input: _Array,
    communicator: Communicator,
    op: str | None = "sum",
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Gives every rank the elementwise reduction of all the ranks' `input`.

    `op` is \"sum\", \"product\", \"min\", \"max\", or for floats \"avg\". Integers wrap, and the sum of bools is their \"or\".
    On the host, halves are combined in f32 and rounded once."""
@_op
def all_to_all(
    input: _Array,
    communicator: Communicator,
    output_split_sizes: int | Sequence[int] | None = None,
    input_split_sizes: int | Sequence[int] | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Cuts the first dim of `input` into a part for each rank, and joins the parts that are meant for this one, as
    `torch.distributed.all_to_all_single` does.

    - `output_split_sizes`: How many rows come from each rank. By default, from each as many as this rank sends to itself.
    - `input_split_sizes`: How many rows go to each rank. By default they are shared equally."""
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
def arange(
    start: float,
    end: float | None = None,
    step: float | None = 1.0,
    *,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The vector of `start`, `start + step` and so on, which stops before `end`. Without `end` it goes from 0 to `start`.

    The default `dtype` is i64 if the three are whole numbers, however they are written, and else f32. An integer dtype
    takes only whole numbers, and results below 2^53."""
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
def argmin(
    input: _Array,
    dim: int | None = None,
    keepdim: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """As `argmax`, for the first minimum. NaN is the smallest."""
@_op
def argsort(
    input: _Array,
    dim: int | None = -1,
    descending: bool | None = False,
    *,
    stable: bool | None = True,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The indices of `sort` alone."""
@_op
def asin(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse sine. Integers give f32."""
@_op
def asinh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse hyperbolic sine. Integers give f32."""
@_op
def atan(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse tangent. Integers give f32."""
@_op
def atan2(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The angle of the point `(other, input)`, from -π to π. Integers give f32."""
@_op
def atanh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse hyperbolic tangent. Integers give f32."""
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
def avg_pool_backward(
    grad_out: _Array,
    input_size: int | Sequence[int],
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
    """The gradient of `avg_pool` for an input of dims `input_size`, with its other arguments. That of
    halves may go to an f32 `out`."""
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
def bitwise_and(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The bits that are set in both."""
@_op
def bitwise_left_shift(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input << other`. A count that is negative, or not below the dtype's bits, shifts them all out."""
@_op
def bitwise_not(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input` with each bit flipped. For bool it is the logical op, as the others are."""
@_op
def bitwise_or(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The bits that are set in either."""
@_op
def bitwise_right_shift(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input >> other`, which keeps the sign, with counts as for `bitwise_left_shift`."""
@_op
def bitwise_xor(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The bits that are set in exactly one."""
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
def broadcast(
    input: _Array,
    communicator: Communicator,
    src: int | None = 0,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Gives every rank the `input` of the rank `src`. On the others, only its dims and dtype matter."""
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
def ceil(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The least whole number that is not below `input`."""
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
def copysign(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The magnitude of `input` with the sign of `other`. Integers give f32."""
@_op
def cos(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The cosine of an angle in radians. Integers give f32."""
@_op
def cosh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The hyperbolic cosine. Integers give f32."""
@_op
def cross_entropy(
    input: _Array,
    target: _Array,
    weight: _Array | None = None,
    *,
    ignore_index: int | None = -100,
    reduction: str | None = "mean",
    label_smoothing: float | None = 0.0,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The cross entropy of the logits `input`, `[batch, classes, space…]` or `[classes]`, as PyTorch's. That of halves may
    go to an f32 `out`.

    `target` has each position's class as i32 or i64, or has probabilities like `input`. `weight` has a factor for each
    class. `reduction` is `\"mean\"`, `\"sum\"` or `\"none\"`. A position whose class is `ignore_index` counts for nothing. So
    does one whose class is out of range, and the next wait for the stream then fails."""
@_op
def cross_entropy_backward(
    grad_out: _Array,
    input: _Array,
    target: _Array,
    weight: _Array | None = None,
    *,
    ignore_index: int | None = -100,
    reduction: str | None = "mean",
    label_smoothing: float | None = 0.0,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `cross_entropy` for its `input`, from that of its result and its arguments."""
@_op
def cumsum(
    input: _Array,
    dim: int,
    *,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The running sums along `dim`. Floats add up in f64. Integers and bool give i64, and wrap.

    With `dtype`, the input is cast to that first, and the result has it."""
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
def embedding_backward(
    grad_out: _Array,
    input: _Array,
    num_weights: int,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `embedding` for a `weight` of `num_weights` rows. That of halves may go to an
    f32 `out`.

    The row `padding_idx`, which may count from the end, gets zeros. `scale_grad_by_freq` divides each row by how often
    `input` names it. A bad index adds nothing, and the next wait for the stream fails."""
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
def erfc(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`1 - erf(input)`, which keeps its digits where it is small. Integers give f32."""
@_op
def erfinv(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The inverse of the error function. Integers give f32."""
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
def exp2(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """2 to the power of `input`. Integers give f32."""
@_op
def expm1(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`exp(input) - 1`, which keeps its digits near 0. Integers give f32."""
@_op
def extended_attention(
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
    softcap: float | None = None,
    alibi_slopes: _Array | None = None,
    sinks: _Array | None = None,
    block_mask: _Array | None = None,
    dropout_p: float | None = 0.0,
    seed: _Array | float | None = None,
    offset: _Array | float | None = None,
    dropout_mask: _Array | None = None,
    dropout_scale: _Array | float | None = None,
    query_scale: _Array | None = None,
    key_scale: _Array | None = None,
    value_scale: _Array | None = None,
    weight_scale: _Array | None = None,
    weight_descale: _Array | None = None,
    out_scale: _Array | None = None,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result, _Result, _Result] | Any:
    """`attention` with more ways to change its scores and weights, and with fp8 tensors.

    A score is `query · key * scale`, bent by `softcap`, plus `attn_mask` and ALiBi's term. The band, the lengths and
    `block_mask` hide some. The softmax counts any sink, and then dropout applies. Numbers *by head* have one element, or
    dims `[n]` or `[B, n]`, where each of the `n` serves `H / n` neighbouring heads.

    `key` and `value` may be fp8, and then `query` too, whose result is bf16 unless `out` is given. `out` may have any
    float dtype of whole bytes, and saturates if that is fp8. Products are never made in less than 16 bits.

    `logsumexp` and `max_score` count the sink. The other outputs are made only if they are given: `amax_weights` gets the
    largest weight before its division by the total, `amax_out` the largest magnitude before `out_scale`, and `kept` 1
    for each weight that random dropout keeps and 0 for the others.

    - `softcap`: A score `s` becomes `softcap * tanh(s / softcap)`.
    - `alibi_slopes`: By head: a score loses this for each key between its own and the diagonal, as that lies before `diagonal` moves it.
    - `sinks`: `[H]`: one more score for each live query, which takes its share of the weight but has no value.
    - `block_mask`: u8 that broadcasts to `[B, H, ceil(Sq / 128), ceil(Skv / 1024)]`: a bit for each block of 128 queries and 128 keys,
      from the lowest. A clear one hides its block.
    - `dropout_p`: The share of weights that are zeroed. Query `i` of head `h` of entry `b` keeps key `j` if word `j % 4` of
      Philox4x32-10 at the counter `offset + ((b * H + h) * Sq + i) * ceil(Skv / 4) + j / 4`, as an i32, is over
      `(dropout_p - 0.5) * 2³²`. That is hipDNN's rule.
    - `seed`: An integer, or a tensor of one. The default is 0.
    - `offset`: Likewise.
    - `dropout_mask`: Factors of the weights, such as bools, that broadcast to `[B, H, Sq, Skv]`.
    - `dropout_scale`: With either kind of dropout, the factor of the weights that stay. The default is `1 / (1 - dropout_p)`.
    - `query_scale`: By head: what the elements of `query` are multiplied by. `key_scale` and `value_scale` are the like.
    - `weight_scale`: By head. With this or `weight_descale`, each `exp(score - max_score)` is multiplied by this, rounded to the dtype
      of an fp8 `query`, and multiplied by that. It takes a second pass.
    - `out_scale`: One element, which the result is multiplied by."""
@_op
def extended_attention_backward(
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
    softcap: float | None = None,
    alibi_slopes: _Array | None = None,
    sinks: _Array | None = None,
    block_mask: _Array | None = None,
    dropout_p: float | None = 0.0,
    seed: _Array | float | None = None,
    offset: _Array | float | None = None,
    dropout_mask: _Array | None = None,
    dropout_scale: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result, _Result] | Any:
    """The gradients of `extended_attention` without fp8, as `attention_backward` gives those
    of `attention`. The same seed and offset drop the same weights. With `sinks` there is a `grad_sinks` too."""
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
def floor(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The greatest whole number that is not above `input`."""
@_op
def floor_divide(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input / other`, rounded down. For integers a scalar divisor of 0 is refused, and one in a tensor gives 0."""
@_op
def fmax(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The larger of the two, or the other if one is NaN."""
@_op
def fmin(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The smaller of the two, or the other if one is NaN."""
@_op
def fmod(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """As `remainder`, but with the sign of `input`, as in C."""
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
def frac(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input - trunc(input)`."""
@_op
def gather(
    input: _Array,
    dim: int,
    index: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """For each element of `index`, the element of `input` at the same position, but at that index along `dim`.

    `index` is i32 or i64. It has the rank of `input`, and is no larger in any other dim. A bad index is treated as in
    `index_select`."""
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
def grouped_matmul(
    input: _Array,
    weight: _Array,
    offsets: _Array,
    input_index: _Array | None = None,
    out_index: _Array | None = None,
    *,
    offsets_are_starts: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Multiplies each group of the rows of `input` `[m, k]` by its own matrix of `weight` `[experts, k, n]`.

    `offsets` has the row at which each group ends, as for `torch._grouped_mm`; or, if `offsets_are_starts`, that at
    which it starts, and the last group then ends with the rows. It is read on the device, so new values need no new
    plan. Group `g` takes the matrix `g % experts`. A row in no group gives zeros. For f16 or bf16, a given `out` may
    also be f32.

    With `input_index`, row `r` is row `input_index[r]` of `input`, and there are as many rows as indices. With
    `out_index`, its result goes to row `out_index[r]` of `out`, and rows that none goes to are zeros.

    Offsets that decrease or lie outside the rows make all groups empty. An index out of range leaves its row out, and
    of rows with one `out_index` the last is kept. In each case the next wait for the stream fails.

    The gradient for `input` is this op with each matrix transposed, and that for `weight` is
    `grouped_matmul_grad_weight`."""
@_op
def grouped_matmul_grad_weight(
    input: _Array,
    grad_out: _Array,
    offsets: _Array,
    *,
    offsets_are_starts: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `grouped_matmul` for its `weight`: `inputᵀ × grad_out` over the rows of each group.

    `input` is `[m, k]`, `grad_out` is `[m, n]`, and the result has a matrix `[k, n]` for each group, which is zeros for
    an empty one. Offsets and dtypes are as for that op."""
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
def hypot(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`sqrt(input² + other²)`, where the squares cannot overflow. Integers give f32."""
@_op
def index_put(
    input: _Array,
    indices: Sequence[_Array],
    values: _Array | float,
    accumulate: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input` after `input[indices] = values`, or `+=` with `accumulate`. `values` broadcast, and may be a scalar. Of
    those that go to one place the last stays, or all are added.

    `indices` are i32 or i64 tensors for the first dims, which broadcast together and may count from the end. Or they
    are one bool mask with those dims. An index out of range writes nothing, and the next wait for the stream fails. So
    does a mask that picks another number of places than `values` has."""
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
def isfinite(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether `input` is neither infinite nor NaN."""
@_op
def isinf(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether `input` is infinite."""
@_op
def isnan(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether `input` is NaN."""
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
def lgamma(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The logarithm of the gamma function's magnitude. Integers give f32."""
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
def log10(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The logarithm to base 10. Integers give f32."""
@_op
def log1p(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`log(1 + input)`, which keeps its digits near 0. Integers give f32."""
@_op
def log2(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The logarithm to base 2. Integers give f32."""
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
def logaddexp(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`log(exp(input) + exp(other))`, where the powers cannot overflow. Integers give f32."""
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
def max_pool_backward(
    grad_out: _Array,
    indices: _Array,
    input_size: int | Sequence[int],
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = (),
    padding: int | Sequence[int] | None = (0,),
    dilation: int | Sequence[int] | None = (1,),
    ceil_mode: bool | None = False,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The gradient of `max_pool` for an input of dims `input_size`, from the `indices` that it gave and
    its lists. That of halves may go to an f32 `out`.

    An index of -1, or of a place outside its own window, passes nothing on. One outside the input also fails the next
    wait for the stream."""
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
def paged_attention(
    query: _Array,
    key_cache: _Array,
    value_cache: _Array,
    page_table: _Array,
    key_lengths: _Array,
    query_offsets: _Array | None = None,
    *,
    max_queries: int | None = None,
    scale: _Array | float | None = None,
    is_causal: bool | None = True,
    window_left: int | None = None,
    softcap: float | None = None,
    alibi_slopes: _Array | None = None,
    sinks: _Array | None = None,
    key_scale: _Array | None = None,
    value_scale: _Array | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Attention for the last positions of `B` sequences whose keys and values lie in pages. Prompts, parts of prompts and
    single tokens may share a call. `write_pages` fills the pages first.

    `query` is `[T, H, D]`, with each sequence's rows together, and `out` is `[T, H, Dv]`. `key_cache` is
    `[pages, Hk, page size, D]` and `value_cache` is `[pages, Hv, page size, Dv]`, with any strides. They have the dtype
    of `query`, or are fp8. Position `j` of sequence `b` is row `j % page size` of page `page_table[b, j / page size]`.
    On Hopper, prompts are fastest with pages of a multiple of 16. The other options are as for
    `extended_attention`.

    All lengths and page numbers are read on the device, so one recording serves every step. What no query sees has no
    effect: unused rows of a page, and the table's entries past a length or before a window. A page number in use that
    is negative or too large is reported at the next wait. That page is not read, and counts as zeros. A length that
    does not fit the table is reported too, and counts as 0.

    - `page_table`: `[B, n]`, i32 or i64.
    - `key_lengths`: `[B]`, i32 or i64: each sequence's positions, with those of its queries.
    - `query_offsets`: `[B + 1]`, as for `varlen_attention`. Without it each sequence has `T / B` queries.
    - `max_queries`: With `query_offsets`, the most queries that a sequence has, if fewer than `T`."""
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
def rand(
    size: int | Sequence[int] | None,
    seed: _Array | float,
    offset: _Array | float | None = 0,
    *,
    low: float | None = 0.0,
    high: float | None = 1.0,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Uniform random floats that are at least `low` and less than `high`. A call that leaves `out` to be allocated gives
    its `size`, and may give its `dtype`.

    The integers `seed` and `offset` name the numbers, so give each call another `offset`. Either may be a tensor of one
    element, which a recording can advance. Every device gives the same bits."""
@_op
def randint(
    low: float,
    high: float,
    size: int | Sequence[int] | None,
    seed: _Array | float,
    offset: _Array | float | None = 0,
    *,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Uniform random integers that are at least `low` and less than `high`, with the other arguments as for `rand`."""
@_op
def randn(
    size: int | Sequence[int] | None,
    seed: _Array | float,
    offset: _Array | float | None = 0,
    *,
    mean: float | None = 0.0,
    std: float | None = 1.0,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Normal random floats, with the other arguments as for `rand`. Their last bits differ between devices."""
@_op
def reciprocal(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`1 / input`. Integers give f32."""
@_op
def recv(
    communicator: Communicator,
    src: int,
    size: int | Sequence[int] | None = None,
    dtype: object | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Receives the next tensor that the rank `src` sends to this one. It must have the dims and dtype of `out`.

    A call that leaves `out` to be allocated gives its `size`, and its `dtype` unless that is f32."""
@_op
def reduce_scatter(
    input: _Array,
    communicator: Communicator,
    op: str | None = "sum",
    dim: int | None = 0,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """As `all_reduce`, but `dim` is cut into an equal part for each rank, which gets only its own."""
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
def remainder(
    input: _Array | float,
    other: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """What `floor_divide` leaves, which has the sign of `other`. An integer divisor of 0 is treated as there."""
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
def rotary_embedding_at(
    input: _Array,
    cos: _Array,
    sin: _Array,
    positions: _Array,
    *,
    interleaved: bool | None = False,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`rotary_embedding`, with the angles of each row looked up by its position.

    `cos` and `sin` are `[P, n]`, with a row for each position. `positions` is i32 or i64, and broadcasts to the dims of
    `input` but the last: for `[tokens, heads, D]` it is `[tokens, 1]`. A position that is negative or not less than `P`
    gives zeros, and the next wait for the stream fails."""
@_op
def round(
    input: _Array,
    *,
    decimals: int | None = 0,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The nearest whole number, or the even one of two. Floats may keep `decimals` places, which may be negative."""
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
def sample(
    logits: _Array,
    seed: _Array | float,
    offset: _Array | float | None = 0,
    temperature: _Array | float | None = 1.0,
    top_k: _Array | float | None = 0,
    top_p: _Array | float | None = 1.0,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Draws a token's index from `softmax(logits / temperature)` for each row of `logits`, as i64 or i32.

    A `top_k` other than 0 keeps only that many of the likeliest tokens. `top_p` then keeps the fewest of those whose
    share of them reaches it. Of equal logits the first counts as likelier, and a `temperature` of 0 gives the
    likeliest.

    `seed` and `offset` are as for `rand`. They and the three settings are each a number, or a tensor
    that broadcasts to `out`. With a seed for each row, a row's token does not depend on its place in the batch.

    A row with a NaN, +inf or only -inf, or with a bad setting in a tensor, gives 0 and fails the next wait for the
    stream."""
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
def scaled_linear(
    input: _Array,
    weight: _Array,
    input_scale: _Array | None = None,
    weight_scale: _Array | None = None,
    bias: _Array | None = None,
    *,
    input_block_size: int | Sequence[int] | None = None,
    weight_block_size: int | Sequence[int] | None = None,
    weight_dtype: object | None = None,
    activation: str | None = None,
    dtype: object | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`activation((input * input_scale) × (weight * weight_scale)ᵀ + bias)`, which stores no dequantized matrix.

    `input` is `[.., m, k]` or `[k]`, `weight` is `[.., n, k]`, and their other dims broadcast. Each may be fp8, fp6,
    fp4, i8, u8, i4, or a float of 16 or 32 bits. `bias` is `[n]`, and `activation` is as for `linear`.

    For callers that have no such dtypes, `weight_dtype` reads a `weight` of u8 as i4 or fp4, two to a byte with the
    first in the low bits. Its last dim is then `k / 2`.

    A scale is one element for the whole operand, a vector with one for each row, or `[.., ⌈rows / r⌉, ⌈k / c⌉]` for
    blocks of `r` by `c`. Its block size is `[r, c]` or `[c]`, as for `block_dequantize`, and
    may be left out where the blocks divide the operand evenly.

    The result is `dtype`, or that of `out`, or that of an `input` of f16 or bf16, or f32. Integers with no scale, bias
    or activation may also give i32, which is exact, and wraps.

    Hopper adds each few hundred products of fp8 with fewer bits than f32 has. It does so for a result of f16 or bf16
    unless the impl mode is for high precision, and for f32 only in the mode for high performance."""
@_op
def scatter(
    input: _Array,
    dim: int,
    index: _Array,
    src: _Array | float,
    *,
    reduce: str | None = None,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input`, with each element of `src` written where `gather` would read it from. Of those that go to
    one place the last stays, unless `reduce` is `\"add\"` or `\"multiply\"`. `src` is a scalar, or a tensor no smaller than
    `index`.

    An index that is negative or too large writes nothing, and the next wait for the stream fails."""
@_op
def scatter_add(
    input: _Array,
    dim: int,
    index: _Array,
    src: _Array | float,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """As `scatter`, but all the elements that go to a place are added to it. Integers wrap."""
@_op
def send(
    input: _Array,
    communicator: Communicator,
    dst: int,
    *,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> None:
    """Sends `input` to the rank `dst`. The stream may go no further until that rank receives it, so two ranks that both
    send need `send_recv`."""
@_op
def send_recv(
    input: _Array,
    communicator: Communicator,
    dst: int,
    src: int,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`send` and `recv` at once, of tensors that are alike, as in a ring or a swap."""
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
def sign(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """1, 0 or -1, as `input` is above, at or below zero. NaN gives 0."""
@_op
def signbit(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """Whether the sign of `input` is set, as that of -0.0 is."""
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
def silu_and_mul(
    input: _Array,
    other: _Array | None = None,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`silu(input) * other`, with broadcasting. Without `other`, the two are the halves of the last dim of `input`, as
    one product with both weights leaves them."""
@_op
def sin(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The sine of an angle in radians. Integers give f32."""
@_op
def sinh(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The hyperbolic sine. Integers give f32."""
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
def sort(
    input: _Array,
    dim: int | None = -1,
    descending: bool | None = False,
    *,
    stable: bool | None = True,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """The elements along `dim` in order, and the i64 index that each had. NaN is the largest.

    Equal elements keep their order, whatever `stable` says."""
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
def square(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input * input`. Integers wrap."""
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
def tan(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """The tangent of an angle in radians. Integers give f32."""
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
def topk(
    input: _Array,
    k: int,
    dim: int | None = -1,
    largest: bool | None = True,
    sorted: bool | None = True,
    *,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """The `k` largest elements along `dim`, or else the smallest, and their i64 indices.

    They are the first `k` of `sort`, and so in order, whatever `sorted` says."""
@_op
def trunc(
    input: _Array,
    *,
    out: _Array | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> _Result:
    """`input` without its fraction."""
@_op
def varlen_attention(
    query: _Array,
    key: _Array,
    value: _Array,
    query_offsets: _Array,
    key_offsets: _Array,
    max_queries: int | None = None,
    max_keys: int | None = None,
    *,
    scale: _Array | float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    softcap: float | None = None,
    alibi_slopes: _Array | None = None,
    sinks: _Array | None = None,
    dropout_p: float | None = 0.0,
    seed: _Array | float | None = None,
    offset: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result] | Any:
    """Attention within each of `B` sequences of different lengths, whose positions are packed end to end.

    `query` is `[Tq, H, D]`, `key` is `[Tk, Hk, D]`, `value` is `[Tk, Hv, Dv]` and `out` is `[Tq, H, Dv]`. The optional
    `logsumexp` is `[H, Tq]`. Each sequence's diagonal ends at its last query and key. The options are as for
    `extended_attention`, with `max_queries` and `max_keys` for `Sq` and `Skv`.

    Rows before the first sequence and after the last give zeros. Offsets that are out of order or out of range, or a
    sequence over its maximum, are reported at the next wait. Nothing outside the tensors is touched, but `out` is then
    undefined.

    - `query_offsets`: `[B + 1]`, i32 or i64: the row at which each sequence's queries start, and then where the last one's end.
    - `key_offsets`: Likewise for the keys and values.
    - `max_queries`: The most queries that a sequence has, if fewer than `Tq`. A close bound saves time and workspace.
    - `max_keys`: Likewise the most keys."""
@_op
def varlen_attention_backward(
    grad_out: _Array,
    query: _Array,
    key: _Array,
    value: _Array,
    out_: _Array,
    logsumexp: _Array,
    query_offsets: _Array,
    key_offsets: _Array,
    max_queries: int | None = None,
    max_keys: int | None = None,
    *,
    scale: _Array | float | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    softcap: float | None = None,
    alibi_slopes: _Array | None = None,
    sinks: _Array | None = None,
    dropout_p: float | None = 0.0,
    seed: _Array | float | None = None,
    offset: _Array | float | None = None,
    out: _Array | _Several | EllipsisType | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> tuple[_Result, _Result, _Result, _Result] | Any:
    """The gradients of `varlen_attention`, from its arguments, its `out` and `logsumexp`, and the gradient of `out`. Rows
    that are no sequence's get zeros. With `sinks` there is a `grad_sinks` too.

    It pads each sequence to `max_queries` and `max_keys` in the workspace, so give those."""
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
@_op
def write_pages(
    key: _Array,
    value: _Array,
    key_cache: _Array,
    value_cache: _Array,
    page_table: _Array,
    key_lengths: _Array,
    query_offsets: _Array | None = None,
    *,
    key_scale: _Array | None = None,
    value_scale: _Array | None = None,
    impl_mode: _ImplMode | None = None,
    memory_format: object = None,
) -> None:
    """Writes the last positions of `B` sequences into their pages, for `paged_attention` to read.

    `key` is `[T, Hk, D]` and `value` is `[T, Hv, Dv]`, with a row for each of that op's queries. The caches, the table,
    the lengths and the offsets are that op's, so `key_lengths` counts the new positions already. Rows that are no
    sequence's are left out. For fp8 caches, elements are divided by `key_scale` and `value_scale`, and saturate.

    A page number in use that is negative or too large is reported at the next wait, and nothing is written there. So is
    a length that does not fit the table or is less than the new positions, and that sequence is not written. No two new
    positions may share a row of a page."""
