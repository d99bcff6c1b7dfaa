"""Streams, captures and the life of memory on a GPU."""

import weakref
from collections.abc import Callable
from typing import Any

import pytest
import torch
from producers import Legacy, Versioned, WithoutTable, WithTable
from torch.testing import assert_close

import oparg
from oparg import ops

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
cuda: Any = torch.cuda


def stall() -> None:
    """Keeps the current stream busy for a good part of a second."""
    cuda._sleep(500_000_000)


def ones() -> torch.Tensor:
    """With the kernels of these tests loaded, since loading one may wait for the whole GPU."""
    x = torch.ones(1024, device="cuda")
    ops.add(x, x, out=torch.full_like(x, 0))
    cuda.synchronize()
    return x


@pytest.mark.parametrize("lend", [lambda x: x, lambda x: x.as_subclass(WithoutTable), Versioned, Legacy])
def test_work_is_queued_on_the_current_stream(lend: Callable[[torch.Tensor], Any]) -> None:
    x, out, side = ones(), ones(), cuda.Stream()
    with cuda.stream(side):
        stall()
        x.fill_(2)
        ops.add(lend(x), lend(x), out=lend(out))
    assert not side.query()
    assert out.tolist() == [1] * 1024
    side.synchronize()
    assert out.tolist() == [4] * 1024


def test_a_tensor_that_is_dropped_outlives_the_work_on_a_side_stream() -> None:
    out, side = ones(), cuda.Stream()
    # Later turns have new tensors at addresses that the stream has used.
    for _ in range(4):
        x = ones()
        with cuda.stream(side):
            ops.add(x, x, out=out)
            stall()
            ops.add(x, x, out=out)
        del x
        others = [torch.full((1024,), 7.0, device="cuda") for _ in range(64)]
        side.synchronize()
        assert out.tolist() == [2] * 1024
        del others


@pytest.mark.parametrize("lend", [Versioned, Legacy, WithTable])
def test_the_memory_of_other_libraries_is_held_until_the_work_is_done(lend: Callable[[torch.Tensor], Any]) -> None:
    x, out = ones(), ones()
    memory = weakref.ref(x.untyped_storage())
    stall()
    ops.add(lend(x), lend(x), out=out)
    del x
    assert memory() is not None
    oparg.synchronize(out)
    assert memory() is None and out.tolist() == [2] * 1024


def test_a_capture_on_a_new_stream_with_allocations_and_a_workspace() -> None:
    x, weight = torch.randn(64, 64, device="cuda"), torch.randn(64, 64, device="cuda")

    def step(library: Any) -> Any:
        product = library.matmul(x, weight)
        # The overlap needs a temporary.
        if library is ops:
            return ops.softmax(ops.add(product, product.T, out=product), 1)
        return torch.softmax(product + product.T, 1)

    step(ops)
    graph = cuda.CUDAGraph()
    with cuda.graph(graph, stream=cuda.Stream(priority=-1)):
        found = step(ops)
    for _ in range(3):
        x.normal_()
        step(ops)
        graph.replay()
        assert_close(found, step(torch), atol=1e-4, rtol=1e-4)


def test_a_first_call_under_a_capture_compiles_and_an_executor_is_captured() -> None:
    x = torch.arange(7 * 5 * 3, dtype=torch.int16, device="cuda").reshape(7, 5, 3).permute(2, 0, 1)
    executor, graph = ops.neg.get_workspace_size(x), cuda.CUDAGraph()
    with cuda.graph(graph):
        found = ops.maximum(executor.execute(), -50)
    x.mul_(2)
    graph.replay()
    assert_close(found, (-x).clamp(min=-50))


def test_other_libraries_are_captured_but_get_no_workspace() -> None:
    x, graph = ones(), cuda.CUDAGraph()
    # This leaves owners, about which the calls under the capture will ask the driver.
    ops.neg(Versioned(x[:8]), out=Versioned(x[4:12]))
    with cuda.graph(graph):
        ops.neg(Versioned(x[:8]), out=Versioned(x[:8]))
        with pytest.raises(ValueError, match="use both phases, and give one"):
            ops.neg(Versioned(x[:8]), out=Versioned(x[4:12]))
    graph.replay()
    assert x[:8].tolist() == [-1] * 4 + [1] * 4


def test_a_bad_index_is_raised_by_the_next_wait() -> None:
    x = ones()
    ops.index_select(x, 0, torch.tensor([5000], device="cuda"))
    with pytest.raises(ValueError, match="index_select: .*found 5000"):
        oparg.synchronize(x)
    oparg.synchronize(x)


def test_what_cannot_run_together_is_refused() -> None:
    x = ones()
    with pytest.raises(ValueError, match=r"add: `other` is on host, but the call is on (cuda|hip):0"):
        ops.add(x, x.cpu())
    with pytest.raises(TypeError, match="neg: `out` must be given"):
        ops.neg(Versioned(x))
    lent: Any = WithTable(x)
    with cuda.stream(cuda.Stream()), pytest.raises(ValueError, match="`other` belongs to a library whose current"):
        ops.add(x, lent)
