"""The sizes that `torch.compile` takes from the built-in ops' rules, at sizes that it never saw."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from test_ops import CASES
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from oparg import ops, register_torch


def compiled(function: Callable[..., Any], device: str = "cpu", **options: Any) -> tuple[Any, Any]:
    """Inductor takes a C++ compiler many seconds on the CPU, so there it stops before that."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
    return torch.compile(function, fullgraph=True, backend=counter, **options), counter


def grown(arguments: Any, sizes: dict[int, int]) -> Any:
    """A case's arguments, with other `sizes` for the dims of its tensors and the entries of its shapes."""

    def grow(value: Any) -> Any:
        if isinstance(value, tuple):
            return [sizes.get(size, size) for size in value]
        if not isinstance(value, torch.Tensor):
            return value
        places = [torch.arange(sizes.get(size, size)) % size for size in value.shape]
        raw = value.view(torch.uint8) if value.dtype == torch.float8_e4m3fn else value
        return raw[torch.meshgrid(places, indexing="ij")].contiguous().view(value.dtype)

    def is_leaf(value: Any) -> bool:
        return isinstance(value, tuple) and bool(value) and all(type(entry) is int for entry in value)

    return tree_map(grow, arguments, is_leaf=is_leaf)


# Sizes that fit together in every case: 7 pools to 4, and a row of 8 has 4 pairs and 2 blocks.
GROWTH = [{2: 10, 4: 20, 8: 40, 7: 39, 5: 11}, {2: 18, 4: 36, 8: 72, 7: 71, 5: 13}, {2: 150, 4: 300, 8: 600, 7: 599}]


@pytest.fixture
def plain_floats() -> Iterator[None]:
    """Otherwise PyTorch traces twice wherever an argument is a float."""
    with torch._dynamo.config.patch(specialize_float=True):
        yield


@pytest.mark.usefixtures("plain_floats")
@pytest.mark.parametrize("name", CASES)
def test_every_op_s_traced_sizes_are_the_real_ones(name: str) -> None:
    op, (_, *arguments) = register_torch(getattr(ops, name)), CASES[name]
    if "convolution" in name:
        # Here every number becomes a symbol, and no schema takes lone symbols beside lists.
        arguments[1] = {"stride": [2], "padding": [1]}
    if "grouped" in name:
        # Offsets that are repeated must not decrease.
        arguments[0] = (*arguments[0][:2], torch.tensor([4, 4]))

    def function(args: Any, kwargs: Any) -> Any:
        results = [result for result in tree_leaves(op(*args, **kwargs)) if result is not None]
        # These take their sizes from the trace, and not from the op.
        return results, [torch.empty(result.shape, dtype=result.dtype) for result in results]

    run, counter = compiled(function, dynamic=True)
    is_large = any(word in name for word in ["convolution", "pool", "attention"])
    for sizes in GROWTH[: 2 if is_large else 3]:
        results, traced = run(*grown(arguments, sizes))
        described = tree_map_only(torch.Tensor, lambda tensor: (tensor.shape, tensor.dtype), (results, traced))
        assert described[0] == described[1]
    assert counter.frame_count == 1


@pytest.mark.parametrize(("size", "ceil_mode"), [(512, False), (100, True), (37, False)])
def test_a_wide_window_is_counted_exactly(size: int, ceil_mode: bool, device: str) -> None:
    avg_pool = register_torch(ops.avg_pool)

    def function(x: Any) -> Any:
        y = avg_pool(x, size, ceil_mode=ceil_mode)
        return y.sum() / y.shape[-1]

    run, counter = compiled(function, device, dynamic=True)
    assert_close([run(torch.ones(1, 1, n, device=device)).item() for n in [1024, 2048, 4096, 5001]], [1.0] * 4)
    assert counter.frame_count == 1


@pytest.mark.parametrize("dtype", [torch.float32, None])
def test_a_size_that_is_an_attribute_stays_a_symbol(dtype: Any) -> None:
    fill, rms_norm = register_torch(ops.fill), register_torch(ops.rms_norm)
    run, counter = compiled(lambda x: fill(1.5, [x.shape[0]], dtype) + rms_norm(x, x.shape[0]), dynamic=True)
    for size in [3, 5, 9]:
        assert_close(run(torch.ones(size)), torch.full((size,), 2.5))
    assert counter.frame_count == 1


def test_a_list_of_sizes_keeps_the_default_overload_s_gradient() -> None:
    rms_norm, x = register_torch(ops.rms_norm, "sizes_with_gradients"), torch.ones(8, requires_grad=True)
    with pytest.raises(ValueError, match="requires a gradient"):
        torch.func.grad(lambda x: rms_norm(x, [8]).sum())(x)
    torch.library.register_autograd(rms_norm.default, lambda _, grad: (7 * grad, None))
    calls = [lambda x: rms_norm(x, [8]), lambda x: rms_norm(x, 8), lambda x: rms_norm.default(x, 8)]
    for call in [*calls, compiled(lambda x: rms_norm(x, x.shape), dynamic=True)[0]]:
        assert torch.autograd.grad(call(x).sum(), x)[0].tolist() == [7] * 8


def test_sizes_that_depend_on_data(device: str) -> None:
    add, cat, matmul, nonzero = (register_torch(getattr(ops, name)) for name in ["add", "cat", "matmul", "nonzero"])
    softmax, total = register_torch(ops.softmax), register_torch(ops.sum)

    def function(x: Any, y: Any) -> Any:
        a, b = x[x > 0], y[x > 0]
        return add(a, b), cat([a, b]), matmul(a[None], b[:, None]), total(softmax(a, 0)), nonzero(x > 0).unbind(1)

    run, counter = compiled(function, device)
    for x in [torch.randn(5, 8), -torch.ones(5, 8), F.pad(torch.ones(1, 1), (0, 7, 0, 4))]:
        x, y = x.to(device), torch.randn(5, 8, device=device)
        a, b = x[x > 0], y[x > 0]
        expected = a + b, torch.cat([a, b]), a[None] @ b[:, None], a.softmax(0).sum(), (x > 0).nonzero().unbind(1)
        assert_close(run(x, y), expected)
    assert counter.frame_count == 1


def test_fp4_is_counted_in_pairs() -> None:
    quantize, dequantize = register_torch(ops.block_quantize), register_torch(ops.block_dequantize)

    def function(x: Any) -> Any:
        values, scales = quantize(x, 4, dtype=torch.float4_e2m1fn_x2)
        return values.shape[1] + 0, dequantize(values, scales, 4).shape[1] + 0

    run, _ = compiled(function, dynamic=True)
    assert [run(torch.ones(3, size)) for size in [8, 24]] == [(4, 8), (12, 24)]


def test_caches_that_are_only_read_may_be_expanded(device: str) -> None:
    decode = register_torch(ops.decode_attention)
    query, cache = (
        torch.randn(3, 2, 1, 16, device=device),
        torch.randn(1, 2, 7, 16, device=device).expand(3, -1, -1, -1),
    )
    lengths, expected = torch.full((3,), 7, device=device), F.scaled_dot_product_attention(query, cache, cache)
    for function in [lambda *args: decode(*args), lambda *args: decode(*args, None, None, 0.25)]:
        for run in [function, compiled(function, device)[0]]:
            assert_close(run(query, cache, cache, lengths), expected)
    assert cache._version == 0


def test_options_are_registered_with_an_op(device: str) -> None:
    convolution = register_torch(ops.convolution, memory_format=torch.preserve_format, impl_mode="high_precision")
    assert convolution is torch.ops.oparg.convolution_high_precision_preserve

    def function(x: Any, weight: Any) -> Any:
        y = convolution(x, weight)
        return y, y.is_contiguous(memory_format=torch.channels_last)

    weight, (run, counter) = torch.randn(6, 4, 3, 3, device=device), compiled(function, device, dynamic=True)
    for size in [7, 12]:
        x = torch.randn(2, 4, size, size, device=device).contiguous(memory_format=torch.channels_last)
        (found, is_channels_last), expected = run(x, weight), F.conv2d(x, weight)
        assert_close(found, expected, atol=1e-4, rtol=1e-4, check_stride=True)
        assert is_channels_last
    assert counter.frame_count == 1
    with pytest.raises(ValueError, match="`impl_mode` must be"):
        register_torch(ops.add, impl_mode="fast")
