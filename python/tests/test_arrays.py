"""Memory that is shared through DLPack."""

import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
import torch
from producers import Edited, Legacy, Versioned, WithoutTable, WithTable, WithTableAddress
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing import assert_close

import oparg
from oparg import _layout, ops

LENDERS: list[Callable[[torch.Tensor], Any]] = [
    lambda tensor: tensor,
    lambda tensor: tensor.as_subclass(WithoutTable),
    *(Versioned, Legacy, WithTable, WithTableAddress),
]


@pytest.mark.parametrize("lend", LENDERS)
def test_strided_views_are_read_and_written_in_place(lend: Callable[[torch.Tensor], Any], device: str) -> None:
    base, target = torch.randn(6, 9, device=device), torch.zeros(7, 10, device=device)
    first, second, expected = base[1:, 1::2].T, base[0, 3:8].expand(4, 5), target.clone()
    expected[2:6, 1::2] = first + second
    out = lend(target[2:6, 1::2])
    assert ops.add(lend(first), lend(second), out=out) is out
    assert_close(target, expected)


def test_numpy_arrays_give_numpy_arrays() -> None:
    x = np.arange(8, dtype=np.float32)
    made = ops.add(x, x)
    assert type(made) is np.ndarray and made.tolist() == (2 * x).tolist()
    assert type(ops.add(x, torch.from_numpy(x))) is torch.Tensor
    assert ops.add(x, x, out=x) is x and x.tolist() == made.tolist()
    with pytest.raises(TypeError, match="copy: `out` would be bfloat16, which NumPy cannot hold"):
        ops.copy(x, "bf16")


DTYPES = [
    "bool",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
]


@pytest.mark.parametrize("name", DTYPES)
def test_each_dtype_is_itself(name: str, device: str) -> None:
    dtype = getattr(torch, name)
    data = torch.randint(0, 2, (2, 16), dtype=torch.uint8, device=device)
    made = ops.copy(data.view(dtype), dtype)
    assert made.dtype == dtype
    assert_close(made.view(torch.uint8), data)


def test_byte_offsets_and_null_strides() -> None:
    x = np.arange(12, dtype=np.float32)
    lent = Edited(x[:8], byte_offset=16, strides=None)
    assert ops.add(lent, lent).tolist() == (2 * x[4:]).tolist()


def test_a_negative_stride_is_refused_unless_it_is_never_taken() -> None:
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    with pytest.raises(ValueError, match="add: `other`: dim 1 has the negative stride -1"):
        ops.add(x, x[:, ::-1])
    assert ops.add(x[:1], x[::-1][:1]).tolist() == [(x[0] + x[1]).tolist()]


def test_a_read_only_array_is_read_but_not_written() -> None:
    x = np.ones(8, np.float32)
    x.flags.writeable = False
    assert ops.add(x, x).tolist() == [2] * 8
    with pytest.raises(ValueError, match="add: `out` is written, but is read-only"):
        ops.add(x, x, out=x)
    with pytest.raises(ValueError, match=r"adamw: `exp_avgs\[0\]` is written, but is read-only"):
        ops.adamw([x.copy()], [x], [x], [x.copy()], 0.1, 1)


ONES = np.ones(8, np.float32)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: ONES.astype(">f4"), TypeError, "cannot share its memory: .*byte order"),
        (lambda: np.zeros(8, "i1,f4")["f1"], TypeError, "cannot share its memory: .*multiple of itemsize"),
        (lambda: np.zeros(33, np.uint8)[1:].view(np.float32), ValueError, "needs an address that is a multiple of 4"),
        (lambda: np.zeros(8, object), TypeError, "cannot share its memory"),
        (lambda: np.zeros([1] * 9), ValueError, "rank 9 is over the limit of 8"),
        (lambda: Edited(ONES, major=2), TypeError, "is in DLPack's version 2, but oparg reads version 1"),
        (lambda: Edited(ONES, dtype=2 | 32 << 8 | 4 << 16), TypeError, "code 2, 32 bits, 4 lanes"),
        (lambda: Edited(ONES, device_type=8), ValueError, "is on a device of DLPack's type 8"),
        (lambda: Edited(ONES, device_type=2), ValueError, "another in its capsule"),
        (lambda: torch.ones(8, dtype=torch.cfloat).conj(), TypeError, "is complex64"),
        (lambda: torch.ones(8, dtype=torch.cfloat).conj().imag, ValueError, "has its negative bit set"),
        (lambda: torch.ones(8, requires_grad=True), ValueError, "requires a gradient"),
        (lambda: torch.ones(8, device="meta"), TypeError, "cannot share its memory: .*meta"),
        (lambda: torch.ones(8).to_sparse(), TypeError, "cannot share its memory"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), TypeError, "cannot share its memory"),
        (lambda: FakeTensorMode().from_tensor(torch.ones(8)[1:]), TypeError, "a tensor with memory of its own"),
        (lambda: torch._efficientzerotensor(8), ValueError, "cannot be at the address 0x0"),
    ],
)
def test_what_cannot_be_shared_is_refused(make: Callable[[], Any], kind: type[Exception], message: str) -> None:
    array = make()
    with pytest.raises(kind, match=f"neg: `input`.*{message}"):
        ops.neg(array)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_work_where_no_gradient_is_recorded(mode: Any) -> None:
    weight = torch.nn.Parameter(torch.ones(8))
    with mode():
        assert ops.add(weight, weight, out=torch.empty(8)).tolist() == [2] * 8


def test_autograd_notices_that_a_saved_tensor_was_overwritten() -> None:
    weight, saved = torch.ones(8, requires_grad=True), torch.ones(8)
    ops.add(saved, saved)
    loss = (weight * saved).sum()
    assert saved._version == 0
    ops.add(saved, saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.autograd.backward(loss)


def test_pytorch_s_fields_are_found_and_an_untested_version_does_without_them() -> None:
    inner, counter, version = map(_layout.find().get, ["inner", "counter", "version"])
    assert inner >= 16 and counter > 0 and version > 0
    code = """if True:
        import sys, torch, oparg, pytest
        from oparg import _layout
        torch.__version__ = "2.99.0"
        pytest.raises(ValueError, _layout.find).match("never tested")
        x = torch.ones(8)
        assert oparg.ops.add(x, x, out=x)._version == 1
        pytest.raises(ValueError, oparg.ops.add, x, torch._neg_view(x)).match("negative bit")
        pytest.raises(ValueError, oparg.ops.add, x, torch.nn.Parameter(x)).match("requires a gradient")
        pytest.raises(ValueError, torch.jit.trace, lambda x: oparg.ops.neg(x), x).match("register_torch")
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("lend", [lambda array: array, torch.from_numpy, Versioned, Legacy, WithTable])
def test_a_call_keeps_no_reference(lend: Callable[[Any], Any]) -> None:
    array = np.ones(8, np.float32)
    before = sys.getrefcount(array)
    ops.add(lend(array), lend(array), out=lend(array))
    with pytest.raises(ValueError):
        ops.add(lend(array), lend(array[:3]))
    assert sys.getrefcount(array) == before


def test_other_threads_run_during_a_call() -> None:
    x, has_run, started = np.ones(1 << 20, np.float32), threading.Event(), threading.Lock()
    started.acquire()

    def wait_and_run() -> None:
        with started:
            has_run.set()

    other = threading.Thread(target=wait_and_run)
    interval = sys.getswitchinterval()
    # Python will now not take the GIL from this thread.
    sys.setswitchinterval(1000)
    try:
        other.start()
        started.release()
        assert any(ops.mul(x, x, out=x) is x and has_run.is_set() for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)


def test_each_thread_gets_its_own_results_and_errors() -> None:
    x = torch.arange(8.0)

    def select(index: int) -> Any:
        try:
            return ops.index_select(x, 0, torch.tensor([index])).item()
        except ValueError as error:
            return str(error).split()[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(select, [*range(16)] * 20)) == [*range(8), *map(str, range(8, 16))] * 20


def test_later_tensors_of_a_kind_are_read_as_the_first_was(device):
    for dtype in [torch.int8, torch.bfloat16, torch.int64]:
        whole = torch.arange(120, device=device).to(dtype)
        for x in 2 * [whole, whole[7:], whole[3], whole[:0], whole.view(4, 30).T[5:], whole.view(1, 2, 3, 4, 5, 1)]:
            assert torch.equal(ops.neg(x), -x)
        whole.set_(whole.clone()[50:])
        assert ops.neg(whole)[0] == -50


def test_writing_a_lazy_copy_leaves_its_source_alone(device):
    x = torch.ones(4, device=device)
    for _ in range(3):
        copy = torch._lazy_clone(x)
        ops.fill(2, out=copy)
        assert x.tolist() == [1] * 4 and copy.tolist() == [2] * 4


def test_one_address_can_be_many_tensors_on_many_devices():
    whole = torch.arange(12, dtype=torch.int32)
    for name in 2 * ["host", "host-warp32"]:
        with oparg.device(name):
            for x in [whole, whole, whole[:6], whole[::2], whole.view(3, 4), whole.view(torch.float32)]:
                assert torch.equal(ops.neg(x), -x)
