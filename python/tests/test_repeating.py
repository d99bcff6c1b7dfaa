"""Repeatables, recordings and batches."""

import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy
import pytest
import torch
from conftest import NO_GPU, needs
from python_ops import accumulate, axpy
from torch.testing import assert_close

import oparg
from oparg import _native, ops


@pytest.mark.parametrize("op", [axpy, ops.add], ids=["python", "built-in"])
def test_a_repeatable_takes_other_arguments_with_the_same_key(op, device):
    x, y, out = (torch.full((4,), value, device=device) for value in [1.0, 1.0, 0.0])
    repeatable = op.repeatable(x, y, 2.0)
    first = repeatable.execute()
    repeatable.rebind(3 * x, 3 * y, 10.0)
    assert (repeatable.execute().tolist(), first.tolist()) == ([33] * 4, [3] * 4)
    with pytest.raises(ValueError, match=r"dims of `(x|input)` changed from \[4\] to \[2\]"):
        repeatable.rebind(x[:2], y[:2], 1.0)
    assert repeatable.execute().tolist() == [33] * 4
    repeatable = op.repeatable(x, y, 2.0, out=out)
    repeatable.rebind(y, x, 5.0, out=first)
    assert repeatable.execute() is first and (first.tolist(), out.tolist()) == ([6] * 4, [0] * 4)


def test_a_recording_runs_only_when_it_is_replayed(device):
    x, total = torch.ones(2, 4, device=device), torch.zeros(4, device=device)
    with oparg.record() as step:
        doubled = axpy(x[0], x[1], 1.0)
        accumulate(total, doubled)
        # The overlap needs a workspace.
        ops.neg(total[:3], out=total[1:])
    assert not total.any()
    version = total._version
    step.replay()
    assert total.tolist() == [2, -2, -2, -2] and total._version > version
    other, old = torch.full((2, 4), 5.0, device=device), weakref.ref(x)
    with pytest.raises(ValueError, match="geometry would change"):
        step.rebind((x, other[:1]))
    step.rebind((x, other))
    del x
    total.zero_()
    step.replay()
    assert total.tolist() == [10, -10, -10, -10] and doubled.tolist() == [10] * 4 and old() is None
    total.set_(torch.zeros(4, device=device))
    with pytest.raises(ValueError, match="has moved"):
        step.replay()


def test_what_a_recording_would_get_wrong_is_refused():
    x = torch.ones(4)
    with pytest.raises(RuntimeError, match="`add` takes a tensor that a recorded call writes"), oparg.record() as step:
        ops.neg(x * 2).view(2, 2) + 1
    with pytest.raises(RuntimeError, match="ended well"):
        step.replay()
    with pytest.raises(ValueError, match="cannot be recorded"), oparg.record():
        ops.nonzero(x)
    with pytest.raises(RuntimeError, match="already recording"), oparg.record(), oparg.record():
        pass
    with oparg.record() as step:
        out = ops.neg(numpy.ones(2))
    with pytest.raises(ValueError, match="read-only"):
        step.rebind((out, numpy.broadcast_to(1.0, 2)))
    assert ops.neg(x).tolist() == [-1] * 4


READS = {
    "item": lambda x: x[0].item(),
    "operator": lambda x: (x + 0)[0],
    "numpy": lambda x: x.cpu().numpy()[0],
    "dlpack": lambda x: torch.from_dlpack(x)[0],
    "index": lambda x: torch.arange(64, device=x.device).narrow(0, ops.copy(x[0], torch.int64), 1)[0],
    "script": lambda x: torch.jit.CompilationUnit("def first(x):\n  return x[0] + 0\n").first(x),
    "compiled": lambda x: torch.compile(lambda x: x[0] + 0, backend="aot_eager", fullgraph=True)(x),
    "registered": lambda x: oparg.register_torch(ops.neg)(x).neg()[0],
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("read", READS)
def test_pytorch_submits_a_batch_before_it_reads(read, device, monkeypatch):
    """The host holds nothing back, so there it shows only that the calls would have been submitted."""
    import torch._dynamo

    submissions, hold_calls = [], _native.hold_calls
    monkeypatch.setattr(_native, "hold_calls", lambda is_on: submissions.append(is_on) or hold_calls(is_on))
    x, one = torch.zeros(4, device=device), torch.ones(4, device=device)
    # The first use of a tensor's memory may ask PyTorch about it.
    ops.mul(x, one, out=x)
    with oparg.batch():
        for turn in range(1, 4):
            submissions.clear()
            for _ in range(5):
                ops.add(x.view(2, 2)[:, :], one[: x.shape[0]].view(2, 2), out=x.view(2, 2))
            assert not submissions
            found = READS[read](x)
            assert submissions[:1] == [False]
            assert found == 5 * turn
    assert not hold_calls(False) and torch._C._len_torch_function_stack() == 0


def test_a_batch_ends_after_an_exception_and_nests():
    record = torch.cuda.Event.record
    with pytest.raises(ZeroDivisionError), oparg.batch() as flush:
        with oparg.batch():
            flush()
        assert _native.hold_calls(True) and torch.cuda.Event.record is not record
        raise ZeroDivisionError
    assert not _native.hold_calls(False) and torch.cuda.Event.record is record


@NO_GPU
def test_a_batch_gives_the_bits_of_plain_calls_with_temporaries_and_streams():
    def steps(x, side):
        for turn in range(300):
            x = ops.softmax(axpy(x, x.T, 0.5), 1)
            if turn % 100 == 7:
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    y = ops.neg(x * 2)
                torch.cuda.current_stream().wait_stream(side)
                x = ops.add(x, y)
        return x

    x, side = torch.randn(32, 32, device="cuda"), torch.cuda.Stream()
    expected = steps(x, side)
    for _ in range(4):
        with oparg.batch():
            found = steps(x, side)
        assert_close(found, expected, atol=0, rtol=0)


@NO_GPU
def test_a_batch_holds_calls_until_it_is_flushed_and_reports_their_faults():
    x = torch.zeros(1, device="cuda")
    ops.add(x, 1.0, out=x)
    with oparg.batch() as flush:
        ops.add(x, 1.0, out=x)
        with torch._C.DisableTorchFunction():
            assert x.item() == 1
            flush()
            assert x.item() == 2
        ops.index_select(x, 0, torch.tensor([7], device="cuda"))
        with pytest.raises(ValueError, match="found 7"):
            oparg.synchronize(x)


@needs("OPARG_HSA_LIBRARY")
def test_under_the_real_hip_on_an_emulated_gpu():
    comgr = Path(os.environ["OPARG_HIP_LIBRARY"]).with_name("libamd_comgr.so.2")
    variables = {"OPARG_HSA_GPUS": "gfx942", "OPARG_HSA_COMGR": str(comgr), "OPARG_DRIVER_GRAPHS": "1"}
    command = ["ld.so", "--preload", os.environ["OPARG_HSA_LIBRARY"], sys.executable, "pretended_gpu.py"]
    subprocess.run(command, check=True, cwd=Path(__file__).parent, env=os.environ | variables, timeout=300)
