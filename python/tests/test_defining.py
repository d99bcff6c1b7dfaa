"""`oparg.op`: parameters, results, errors, and the life of an op."""

import copy
import gc
import inspect
import pickle
import threading
import traceback
import weakref
from collections.abc import Sequence

import numpy
import pytest
import torch
from python_ops import AXPY, accumulate, axpy, plan_axpy, sum_and_difference
from torch.testing import assert_close

import oparg
from oparg import ops


def counted(planner):
    """An op of the planner, and a list that grows each time that runs."""
    runs = []

    def counting(plan, *args, **kwargs):
        runs.append(args)
        return planner(plan, *args, **kwargs)

    counting.__wrapped__ = planner
    return oparg.op(counting), runs


def test_the_planner_runs_once_for_each_key(device):
    op, runs = counted(plan_axpy)
    for alpha in [2.0, -0.5]:
        x, y = torch.randn(2, 3, 5, device=device)
        x, y = x.clone(), y.clone()
        assert_close(op(x, y, alpha), alpha * x + y)
    assert len(runs) == 1
    op(x[:2], y[:2], 1.0), op(x, y, 1.0, unroll=2)
    assert len(runs) == 3
    out = torch.empty_like(x)
    assert op(x, y, 3.0, out=out) is out and op(y, x, 3.0, out=out) is out
    assert len(runs) == 4
    assert_close(out, 3 * y + x)


def test_any_strides_and_overlaps_are_right():
    x, y = numpy.arange(12, dtype="float32").reshape(3, 4), numpy.ones((4, 3), "float32").T
    expected, wide = 2 * x + y, numpy.zeros((3, 8), "float32")
    assert isinstance(axpy(x, y, 2.0), numpy.ndarray) and (axpy(x, y, 2.0) == expected).all()
    axpy(x, y, 2.0, out=wide[:, ::2])
    assert (wide[:, ::2] == expected).all() and not wide[:, 1::2].any()
    line = numpy.arange(9, dtype="float32")
    axpy(line[:8], line[:8], 1.0, out=line[1:])
    assert line.tolist() == [0, *range(0, 16, 2)]
    assert axpy(x[:0], y[:0], 1.0).shape == (0, 4)


def test_results_come_as_the_planner_returns_them():
    x, y = torch.randn(2, 8)
    assert_close(sum_and_difference(x, y), (x + y, x - y))
    total = torch.empty(8)
    found = sum_and_difference(x, y, out=(total, ...))
    assert found[0] is total
    assert_close(found, (x + y, x - y))
    with pytest.raises(TypeError, match="`out` must be a tuple of 2 outputs"):
        sum_and_difference(x, y, out=total)
    with pytest.raises(TypeError, match="must hold 2 outputs, but holds 1"):
        sum_and_difference(x, y, out=(total,))

    @oparg.op
    def parts(plan, x: oparg.Tensor, count: int):
        results = [x.narrow(0, at, 1) for at in range(count)]
        return results if count > 2 else (*results, None) if count else None

    assert parts(x, 0) is None
    assert_close(parts(x, 1), (x[:1], None))
    found = parts(x, 3)
    assert isinstance(found, list) and found[0].data_ptr() != x.data_ptr()
    assert_close(found, [x[:1], x[1:2], x[2:3]])


def test_an_updated_argument_is_written_in_place():
    whole, x = torch.ones(4, 2), torch.arange(4.0)
    version = whole._version
    assert accumulate(whole[:, 0], x) is None and whole._version > version
    accumulate(whole[:, 1], x, 10.0)
    assert whole.T.tolist() == [[1, 2, 3, 4], [1, 11, 21, 31]]
    with pytest.raises(ValueError, match="`y` is written, but is read-only"):
        accumulate(numpy.broadcast_to(numpy.float32(1), 4), x)


def test_in_place_spares_the_copy_of_an_input():
    x = torch.ones(8)
    lenient = oparg.op(in_place=["x", "y"])(plan_axpy)
    assert axpy.get_workspace_size(x, x, 1.0, out=x).workspace_size > 0
    assert lenient.get_workspace_size(x, x, 1.0, out=x).workspace_size == 0
    assert lenient(x, x, 1.0, out=x).tolist() == [2] * 8


def test_each_kind_of_parameter_reaches_the_planner():
    seen = []

    @oparg.op
    def probe(
        plan,
        many: list[oparg.Tensor],
        either: "oparg.Tensor | oparg.Scalar",
        maybe: oparg.Tensor | None = None,
        sizes: Sequence[int] = (1, 2),
        weights: tuple[float, ...] = (1,),
        *,
        dtype: oparg.DType = torch.float16,
        mode="fast",
        gain: float = 1,
        flag: bool = False,
        data: bytes | None = None,
    ):
        seen.append(([own.shape for own in many], type(either), maybe, sizes, weights, dtype, mode, gain, flag, data))

    x = torch.ones(2, 3)
    probe([x, x.T], 1.5)
    probe([], x, None, 7, [0.5], dtype=numpy.int8, mode="slow", gain=2, flag=True, data=b"\0")
    assert seen == [
        ([(2, 3), (3, 2)], oparg.Scalar, None, (1, 2), (1.0,), "float16", "fast", 1.0, False, None),
        ([], oparg.Tensor, None, (7,), (0.5,), torch.int8, "slow", 2.0, True, b"\0"),
    ]
    with pytest.raises(TypeError, match="probe: `flag` must be a bool"):
        probe([], 1, flag=3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("x: oparg.Tensor", "first parameter takes the plan"),
        ("plan, x", "`x` must be annotated"),
        ("plan, x: torch.Tensor", "must be annotated as oparg.Tensor"),
        ("plan, *x: oparg.Tensor", "any number of arguments"),
        ("plan, out: oparg.Tensor", "a name that every op takes"),
        ("plan, n: int = 0.5", "default of another type"),
        ("plan, n: int | None = 3", "None beside another default"),
    ],
)
def test_a_bad_signature_is_refused(parameters, message):
    names = {"oparg": oparg, "torch": torch}
    exec(f"def bad({parameters}): pass", names)
    with pytest.raises(TypeError, match=message):
        oparg.op(names["bad"])


def test_an_exception_keeps_its_traceback_through_other_planners():
    class Refusal(Exception):
        pass

    @oparg.op
    def inner(plan, x: oparg.Tensor):
        raise Refusal(x.shape)

    @oparg.op
    def outer(plan, x: oparg.Tensor):
        return plan.call(inner, x)

    for _ in range(2):
        with pytest.raises(Refusal) as caught:
            outer(torch.ones(3))
        assert caught.value.args == ((3,),)
        assert {"outer", "inner"} <= {frame.name for frame in traceback.extract_tb(caught.tb)}
    with pytest.raises(ValueError, match="^add: "):
        ops.add(torch.ones(2), torch.ones(3))


def test_a_planner_that_calls_itself_for_ever_is_stopped():
    @oparg.op
    def endless(plan, x: oparg.Tensor, depth: int):
        return plan.call(endless, x, depth - 1) if depth else x

    with pytest.raises(RecursionError, match="64 deep"):
        endless(torch.ones(1), -1)
    assert endless(torch.ones(1), 3) == 1


def test_a_bad_launch_is_raised_at_its_line():
    kernel = oparg.Kernel("__global__ void cold(int* out) { *out = 1; }", "cold")

    @oparg.op
    def mismatched(plan, x: oparg.Tensor):
        out = plan.output((), x.dtype)
        plan.launch(kernel, oparg.Grid(1, 1), out)
        return out

    with pytest.raises(RuntimeError, match=r"mismatched: kernel `cold`: parameter 0 .* holds f32") as caught:
        mismatched(torch.ones(1))
    assert "plan.launch(kernel" in traceback.extract_tb(caught.tb)[-1].line


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda plan, x, a: plan.output(3, x.dtype).reshape(3, 1), ValueError, "itself and not a view"),
        (lambda plan, x, a: plan.output(3, x.dtype), ValueError, "no step writes it"),
        (lambda plan, x, a: 3, TypeError, "`return` must be the planner's own tensors"),
        (lambda plan, x, a: plan.output([-1], x.dtype), ValueError, r"`shape\[0\]` must be 0 or more"),
        (lambda plan, x, a: x if a > 0 else None, TypeError, "has no value"),
        (lambda plan, x, a: float(a), TypeError, "has no value"),
        (lambda plan, x, a: ops.neg(x), TypeError, r"plan\.call"),
        (lambda plan, x, a: plan.call(ops.neg, torch.ones(3)), TypeError, "planner's own tensors"),
        (lambda plan, x, a: plan.zero(x), (ValueError, RuntimeError), "may only be read"),
        (lambda plan, x, a: plan.launch(AXPY[x.dtype, 4], oparg.Grid(1, 1), x, x, a, x, 3), RuntimeError, "to const"),
        (
            lambda plan, x, a: plan.launch(
                AXPY[x.dtype, 4], oparg.Grid(1, 1), *[plan.temporary(3, x.dtype)] * 2, a, x, 3
            ),
            RuntimeError,
            "read before any step has written it",
        ),
    ],
)
def test_a_planner_s_mistake_is_named(body, error, message):
    @oparg.op
    def faulty(plan, x: oparg.Tensor, alpha: oparg.Scalar):
        return body(plan, x, alpha)

    with pytest.raises(error, match=message):
        faulty(torch.ones(3), 1.0)


def test_a_plan_serves_only_its_own_planner():
    kept, refusals = [], []

    def from_a_thread(plan):
        try:
            plan.temporary(1, "float32")
        except RuntimeError as error:
            refusals.append(error)

    @oparg.op
    def keeper(plan, x: oparg.Tensor):
        kept.append((plan, x))
        thread = threading.Thread(target=from_a_thread, args=[plan])
        thread.start(), thread.join()
        return kept[0][1]

    keeper(torch.ones(1))
    assert len(refusals) == 1
    with pytest.raises(RuntimeError, match="only by its planner"):
        kept[0][0].temporary(1, "float32")
    with pytest.raises(ValueError, match="from another plan"):
        keeper(torch.ones(2))


def test_a_redefined_op_takes_effect_and_the_old_one_is_freed():
    x, old = torch.ones(4), []
    for factor in [1.0, 2.0, 3.0]:
        # The planner reaches its own op, so only the collector can free them.
        cycle = []

        def planner(plan, x: oparg.Tensor, factor: float = factor):
            return plan.call(axpy, x, x, factor)

        planner.cycle = cycle
        scaled = oparg.op(planner)
        cycle.append(scaled)
        assert scaled(x).tolist() == [factor + 1] * 4
        old += [weakref.ref(scaled), weakref.ref(planner)]
    executor = scaled.get_workspace_size(x)
    del scaled, planner, cycle
    gc.collect()
    assert not any(reference() for reference in old)
    assert executor.execute().tolist() == [4] * 4


def test_it_is_described_copied_and_pickled_as_a_function_is():
    assert isinstance(axpy, oparg.Op) and axpy.name == "axpy" and "`alpha * x + y`." in axpy.__doc__
    assert str(inspect.signature(axpy)) == "(x, y, alpha, *, unroll=4, out=None)"
    assert pickle.loads(pickle.dumps(accumulate)) is accumulate and copy.deepcopy(axpy) is axpy
    with pytest.raises(pickle.PicklingError, match="saved by name"):
        pickle.dumps(axpy)
