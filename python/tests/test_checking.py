"""`oparg.testing.check`."""

import numpy
import pytest
import torch
from python_ops import AXPY, accumulate, axpy, sum_and_difference

import oparg
from oparg import ops
from oparg.testing import check

QUICK = {"dtypes": ["float32"], "devices": ["host"]}


def test_right_ops_pass():
    check(axpy, lambda x, y, alpha: alpha * x + y, dtypes=[torch.float32, "bfloat16"], rounds=1, devices=["host"])
    check(sum_and_difference, lambda x, y: (torch.add(x, y), torch.sub(x, y)), arrays="torch", rounds=1, **QUICK)
    check(accumulate, lambda y, x, alpha: y + alpha * x, rounds=1, **QUICK)


def test_arguments_are_given_by_name():
    arguments = {"dim": 0, "index": lambda shape: numpy.array([shape[0] - 1, 0, 0])}
    check(
        ops.index_select,
        lambda x, dim, index: x.take(index, dim),
        arguments=arguments,
        shapes=[(5, 3)],
        rounds=1,
        **QUICK,
    )
    with pytest.raises(TypeError, match="must give `dim`"):
        check(ops.index_select, numpy.take)
    with pytest.raises(TypeError, match="no parameter `size`"):
        check(axpy, numpy.add, arguments={"size": 3})


@pytest.mark.parametrize(
    ("fault", "report"),
    [("strides", "Padded|Transposed|Strided"), ("tail", r"shape \[1?\].*should be"), ("overrun", "wrote|write")],
)
def test_a_planted_fault_is_found_and_shrunk(fault, report):
    @oparg.op
    def faulty(plan, x: oparg.Tensor, y: oparg.Tensor):
        x, y = x if fault == "strides" else plan.contiguous(x), plan.contiguous(y)
        out, count = plan.output(x.shape, x.dtype), x.size + {"tail": -1, "overrun": 1}.get(fault, 0)
        plan.launch(AXPY[x.dtype, 4], plan.grid_for(x.size), x, y, 1, out, count)
        return out

    with pytest.raises(AssertionError, match=f"(?s)faulty fails on host. The smallest call .*({report})"):
        check(faulty, numpy.add, **QUICK)


def test_a_reference_s_exception_is_the_cause():
    with pytest.raises(AssertionError, match="ZeroDivisionError") as caught:
        check(axpy, lambda x, y, alpha: 1 / 0, **QUICK)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(AssertionError, match="but the reference"):
        check(axpy, lambda x, y, alpha: x[None], **QUICK)

    def interrupted(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        check(axpy, interrupted, **QUICK)
