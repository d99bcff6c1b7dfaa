"""Ops written in Python as PyTorch's operators, and direct calls in its profiler."""

import pytest
import torch
from python_ops import accumulate, axpy, sum_and_difference
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import oparg
from oparg import ops, register_torch


def test_they_compile_once_for_all_sizes(device):
    scaled, both, add_to = map(register_torch, [axpy, sum_and_difference, accumulate])
    assert scaled is torch.ops.python_ops.axpy

    def function(x, y):
        total, difference = both(scaled(x, y, 2.0), y)
        add_to(total, difference, 0.5)
        return total.flatten() / total.shape[0]

    counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for rows in [3, 8, 21]:
        x, y = torch.randn(rows, 4, device=device), torch.randn(rows, 4, device=device)
        assert_close(compiled(x, y), (3 * x + 2 * y).flatten() / rows)
    assert counter.frame_count == 1
    for op, args in [(scaled, (x, y, 2.0)), (both, (x, y)), (add_to, (x, y))]:
        torch.library.opcheck(op.default, args)


def test_a_notebook_s_cell_can_run_again():
    x = torch.ones(2, requires_grad=True)
    for factor in [2.0, 5.0]:

        @oparg.op
        def scaled(plan, x: oparg.Tensor, factor: float = factor):
            return plan.call(axpy, x, x, factor - 1)

        op = register_torch(scaled, "notebook")
        torch.library.register_autograd(op.default, lambda _, grad, factor=factor: (factor * grad, None))
        found = torch.compile(lambda x: torch.ops.notebook.scaled(x), fullgraph=True, backend="aot_eager")(x)
        assert found.tolist() == torch.autograd.grad(found.sum(), x)[0].tolist() == [factor] * 2
    with pytest.raises(ValueError, match="already registered"):
        register_torch(ops.neg, "notebook", name="scaled")


def test_results_that_the_schema_lacks_are_refused():
    def pair(x):
        return x, x

    @oparg.op
    def hidden(plan, x: oparg.Tensor):
        return pair(x)

    @oparg.op
    def annotated(plan, x: oparg.Tensor) -> tuple[oparg.Tensor, oparg.Tensor]:
        return pair(x)

    @oparg.op
    def listed(plan, x: oparg.Tensor) -> list[oparg.Tensor]:
        return list(pair(x))

    x = torch.ones(2)
    with pytest.raises(TypeError, match="annotate that"):
        register_torch(hidden)(x)
    for op in map(register_torch, [annotated, listed]):
        assert_close(torch.compile(op, fullgraph=True, backend="aot_eager")(x), (x, x))


def test_direct_calls_show_by_name_in_the_profiler(device):
    x = torch.ones(4, device=device)
    executor = ops.neg.get_workspace_size(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ops.add(x, x, out=x), axpy(x, x, 1.0), executor.execute()
        with pytest.raises(ValueError):
            ops.add(x, x[:3], out=x)
    names = [event.name for event in profile.events() if event.name.startswith("oparg")]
    assert names == ["oparg::add", "oparg::axpy", "oparg::neg", "oparg::add"]
