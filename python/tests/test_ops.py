"""Every op beside PyTorch, with its outputs allocated and given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from oparg import ops


class Case(NamedTuple):
    """`reference` takes the same arguments as the op. It leaves out the last results if the op does not make them."""

    reference: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def case(reference: Callable[..., Any], *args: Any, **kwargs: Any) -> Case:
    return Case(reference, args, kwargs)


def normal(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(hash(shape) % 1000))


def gradients(function: Callable[..., Any], grad: torch.Tensor, *inputs: torch.Tensor) -> Any:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    return torch.autograd.grad(function(*leaves), leaves, grad)


def rotary_embedding(x: Any, cos: Any, sin: Any) -> Any:
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos, sin)
    return torch.cat([turned.real, turned.imag], -1)


def adamw(params: Any, grads: Any, exp_avgs: Any, exp_avg_sqs: Any, lr: float, step: int, **options: Any) -> None:
    optimizer: Any = torch.optim.AdamW(params, lr, **options)
    for param, grad, exp_avg, exp_avg_sq in zip(params, grads, exp_avgs, exp_avg_sqs, strict=True):
        param.grad = grad
        optimizer.state[param] = {"step": torch.tensor(step - 1.0), "exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq}
    optimizer.step()


def decode_attention(query: Any, key_cache: Any, value_cache: Any, lengths: Any, key: Any, value: Any) -> Any:
    rows = []
    for at, length in enumerate(lengths.tolist()):
        key_cache[at, :, length], value_cache[at, :, length] = key[at, :, 0], value[at, :, 0]
        seen = [cache[at, :, : length + 1] for cache in (key_cache, value_cache)]
        rows.append(F.scaled_dot_product_attention(query[at], *seen))
    return torch.stack(rows)


def batch_norm(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, training: bool, momentum: float) -> Any:
    next_mean, next_variance = mean.clone(), variance.clone()
    made = torch.native_batch_norm(x, weight, bias, next_mean, next_variance, training, momentum, 1e-5)
    return *made, next_mean, next_variance


def batch_norm_backward(grad: Any, x: Any, weight: Any) -> Any:
    return gradients(lambda x, *affine: F.batch_norm(x, None, None, *affine, training=True), grad, x, weight, weight)


def layer_norm_backward(grad: Any, x: Any, shape: Any, weight: Any, eps: float) -> Any:
    return gradients(lambda x, *affine: F.layer_norm(x, shape, *affine, eps=eps), grad, x, weight, weight)


def rms_norm_backward(grad: Any, x: Any, shape: Any, weight: Any, eps: float) -> Any:
    return gradients(lambda x, weight, bias: F.rms_norm(x, shape, weight, eps) + bias, grad, x, weight, weight)


def native_rms_norm(x: Any, shape: Any, weight: Any, eps: float) -> Any:
    return F.rms_norm(x, shape, weight, eps), (x.square().mean(-1, keepdim=True) + eps).rsqrt()


def block_quantize(x: Any, block_size: int, dtype: torch.dtype) -> Any:
    scale = x.unflatten(-1, (-1, block_size)).abs().amax(-1) / torch.finfo(dtype).max
    return (x / scale.repeat_interleave(block_size, -1)).to(dtype), scale


def block_dequantize(x: Any, scale: Any, block_size: int) -> Any:
    return x.float() * scale.repeat_interleave(block_size, -1)


def attention(query: Any, key: Any, value: Any, scale: float, window_right: int) -> Any:
    is_seen = torch.ones(query.shape[2], key.shape[2], dtype=torch.bool, device=query.device).tril(window_right)
    scores = (query @ key.mT * scale).masked_fill(~is_seen, -torch.inf)
    out = F.scaled_dot_product_attention(query, key, value, is_seen, scale=scale)
    return out, scores.logsumexp(-1), scores.amax(-1)


def attention_backward(grad: Any, query: Any, key: Any, value: Any, *saved: Any, **options: Any) -> Any:
    return gradients(lambda *inputs: attention(*inputs, **options)[0], grad, query, key, value)


X, Y, ROW = normal(4, 8), normal(32).reshape(4, 8), normal(8)
POSITIVE, MASK, INDEX = X.abs() + 0.5, X > 0, torch.tensor([3, 0, 3])
QUERY, KEY, VALUE = normal(2, 2, 5, 16), normal(2, 2, 7, 16), normal(2, 2, 7, 16).flip(2)
BAND: dict[str, Any] = {"scale": 0.3, "window_right": 1}
SAVED = attention(QUERY, KEY, VALUE, **BAND)[:2]
IMAGE, FILTERS, FEATURES = normal(2, 4, 7, 7), normal(6, 4, 3, 3), normal(2, 6, 4, 4)
ENDS = torch.tensor([1, 4])

UNARY = ["neg", "abs", "exp", "erf", "tanh", "sigmoid", "relu"]
BINARY = ["mul", "div", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]

CASES: dict[str, Case] = {
    **{name: case(getattr(torch, name), X) for name in UNARY},
    **{name: case(getattr(torch, name), POSITIVE) for name in ["log", "sqrt", "rsqrt"]},
    **{name: case(getattr(torch, name), X, torch.where(ROW > 0, X, Y)) for name in BINARY},
    **{name: case(getattr(torch, name), X, Y, alpha=2) for name in ["add", "sub"]},
    **{f"logical_{name}": case(getattr(torch, f"logical_{name}"), X.relu(), Y.relu()) for name in ["and", "or", "xor"]},
    **{
        name: case(getattr(torch, name), X, dim=1, keepdim=True)
        for name in ["sum", "mean", "prod", "amax", "amin", "argmax"]
    },
    **{name: case(getattr(torch, name), X, dim=1) for name in ["softmax", "log_softmax"]},
    "logical_not": case(torch.logical_not, X.relu()),
    "silu": case(F.silu, X),
    "gelu": case(F.gelu, X, approximate="tanh"),
    "pow": case(torch.pow, POSITIVE, exponent=Y),
    "clamp": case(torch.clamp, X, min=-0.5, max=0.25),
    "where": case(torch.where, MASK, X, other=Y),
    "copy": case(torch.Tensor.to, X, dtype=torch.float64),
    "fill": case(lambda value, size, dtype: torch.full(size, value, dtype=dtype), 1.5, (4, 8), torch.float32),
    "cat": case(torch.cat, [X, Y], dim=1),
    "index_select": case(torch.index_select, X, 0, INDEX),
    "embedding": case(F.embedding, INDEX, weight=X),
    "nonzero": case(torch.nonzero, X.relu()),
    "masked_select": case(torch.masked_select, X, mask=MASK),
    "matmul": case(torch.matmul, normal(8, 8), other=X.T),
    "linear": case(lambda *args, activation: F.linear(*args).relu(), X, normal(8, 8), ROW, activation="relu"),
    "layer_norm": case(F.layer_norm, X, (8,), weight=ROW, bias=-ROW, eps=0.1),
    "rms_norm": case(F.rms_norm, X, (8,), weight=ROW, eps=0.1),
    "add_layer_norm": case(lambda x, y, *rest: (F.layer_norm(x + y, *rest), x + y), X, Y, (8,), ROW, -ROW, 0.1),
    "add_rms_norm": case(lambda x, y, *rest: (F.rms_norm(x + y, *rest), x + y), X, Y, (8,), ROW, 0.1),
    "rotary_embedding": case(rotary_embedding, X, normal(4, 4).cos(), normal(4, 4).sin()),
    "foreach_add": case(lambda *args: list(torch._foreach_add(*args)), [X, ROW], 1.0),
    "adamw": case(adamw, [X, ROW], [Y, -ROW], [Y / 2, ROW / 3], [POSITIVE, ROW**2], 0.1, 3, betas=(0.8, 0.9)),
    "scaled_dot_product_attention": case(F.scaled_dot_product_attention, QUERY, KEY, VALUE, is_causal=True, scale=0.3),
    "decode_attention": case(
        decode_attention, QUERY[:, :, :1], KEY, VALUE, torch.tensor([2, 5]), QUERY[:, :, 1:2], QUERY[:, :, 2:3]
    ),
    "attention": case(attention, QUERY, KEY, VALUE, **BAND),
    "attention_backward": case(attention_backward, QUERY.cos(), QUERY, KEY, VALUE, *SAVED, **BAND),
    "convolution": case(F.conv2d, IMAGE, FILTERS, normal(6), stride=2, padding=(1, 1)),
    "convolution_grad_input": case(torch.nn.grad.conv2d_input, IMAGE.shape, FILTERS, FEATURES, stride=2, padding=1),
    "convolution_grad_weight": case(torch.nn.grad.conv2d_weight, IMAGE, FILTERS.shape, FEATURES, stride=2, padding=1),
    "vector_norm": case(torch.linalg.vector_norm, X, ord=1, dim=1),
    "batch_norm": case(batch_norm, X, ROW, ROW.exp(), ROW / 2, -ROW, training=True, momentum=0.25),
    "batch_norm_backward": case(batch_norm_backward, Y, X, ROW),
    "native_layer_norm": case(torch.native_layer_norm, X, (8,), ROW, -ROW, eps=0.1),
    "native_rms_norm": case(native_rms_norm, X, (8,), ROW, eps=0.1),
    "layer_norm_backward": case(layer_norm_backward, Y, X, (8,), weight=ROW, eps=0.1),
    "rms_norm_backward": case(rms_norm_backward, Y, X, (8,), weight=ROW, eps=0.1),
    "block_quantize": case(block_quantize, X, 4, dtype=torch.float8_e4m3fn),
    "block_dequantize": case(block_dequantize, X.to(torch.float8_e4m3fn), normal(4, 2), block_size=4),
    "scaled_linear": case(
        lambda x, w, weight_scale: x @ (w.float() * weight_scale[:, None]).T,
        X,
        normal(5, 8).to(torch.float8_e4m3fn),
        weight_scale=normal(5),
    ),
    "grouped_matmul": case(lambda x, w, ends: torch.cat([x[:1] @ w[0], x[1:] @ w[1]]), X, normal(2, 8, 5), ENDS),
    "grouped_matmul_grad_weight": case(lambda x, y, ends: torch.stack([x[:1].T @ y[:1], x[1:].T @ y[1:]]), X, Y, ENDS),
    "max_pool": case(F.max_pool2d_with_indices, IMAGE, 3, stride=2, padding=1),
    "avg_pool": case(F.avg_pool2d, IMAGE, 3, stride=2, padding=1, count_include_pad=False),
}


def compare(found: Any, expected: Any) -> None:
    """PyTorch compares fp8 only as bytes. `fill` has no tensor to take a device from."""

    def comparable(tensor: torch.Tensor) -> torch.Tensor:
        return (tensor.view(torch.uint8) if tensor.dtype == torch.float8_e4m3fn else tensor).cpu()

    assert_close(*tree_map_only(torch.Tensor, comparable, (found, expected)), atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_beside_pytorch(name: str, device: str) -> None:
    op, (reference, *arguments) = getattr(ops, name), CASES[name]

    def run(function: Callable[..., Any], **extra: Any) -> tuple[Any, list[Any]]:
        """Gives the arguments too, for an op that updates them."""
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device, copy=True), arguments)
        return function(*args, **kwargs, **extra), [value for value in args if isinstance(value, torch.Tensor | list)]

    (expected, updated), (found, own_updated) = run(reference), run(op)
    if isinstance(expected, tuple):
        expected += (None,) * (len(found) - len(expected))
    compare((found, own_updated), (expected, updated))
    if found is not None and name not in ["nonzero", "masked_select"]:
        out = tree_map_only(torch.Tensor, lambda tensor: torch.ones_like(tensor, device=device), found)
        run(op, out=out)
        compare(out, expected)
