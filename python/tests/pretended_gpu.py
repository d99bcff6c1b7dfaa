"""Batches, side streams and recordings as on a GPU, for a PyTorch that has none. `test_repeating.py` runs it.

It runs under the real HIP on emulated GPUs, whose memory is the host's. Its tensors are CPU tensors over HIP's memory
that say they are on `hip:0`, so PyTorch's own ops read them at once.
"""

import ctypes
import math
import os
import weakref

import torch
from python_ops import axpy

import oparg
from oparg import _allocation, ops

hip, api, Pointer = ctypes.CDLL(os.environ["OPARG_HIP_LIBRARY"]), ctypes.pythonapi, ctypes.c_void_p
api.PyCapsule_GetPointer.restype, api.PyCapsule_GetPointer.argtypes = Pointer, [ctypes.py_object, ctypes.c_char_p]
ROCM, stream, recorded = 10, Pointer(), []

# DLPack's exchange table is a header of two words and five functions. The last two lend a tensor and name the stream.
table = (Pointer * 7).from_buffer_copy(
    ctypes.string_at(api.PyCapsule_GetPointer(torch.Tensor.__dlpack_c_exchange_api__, b"dlpack_exchange_api"), 56)
)
Lend = ctypes.PYFUNCTYPE(ctypes.c_int, Pointer, Pointer)
lend_from_the_cpu = Lend(table[5])


@Lend
def lend(tensor, described):
    status = lend_from_the_cpu(tensor, described)
    (ctypes.c_int * 2).from_address(described + 8)[:] = ROCM, 0
    return status


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.POINTER(Pointer))
def current_stream(_kind, _ordinal, found):
    found[0] = stream.value
    return 0


table[5:] = ctypes.cast(lend, Pointer), ctypes.cast(current_stream, Pointer)


class OnGpu(torch.Tensor):
    __dlpack_c_exchange_api__ = ctypes.addressof(table)
    __torch_function__ = torch._C._disabled_torch_function_impl

    def record_stream(self, _):
        recorded.append(id(self))


def empty(dims, strides=(1,), dtype=torch.float32):
    memory, size = Pointer(), math.prod(dims) * dtype.itemsize
    assert hip.hipHostMalloc(ctypes.byref(memory), ctypes.c_size_t(size), 0) == 0
    with torch._C.DisableTorchFunction():
        flat = torch.frombuffer((ctypes.c_char * size).from_address(memory.value), dtype=dtype)
        return flat.as_strided(dims, strides).zero_().as_subclass(OnGpu)


def launched(tensor):
    """Its values once the work that the driver has is done. Nothing sees this read."""
    assert hip.hipDeviceSynchronize() == 0
    with torch._C.DisableTorchFunction():
        return tensor.tolist()


def test_a_batch_holds_calls_and_their_tensors_until_pytorch_runs():
    x = empty([2])
    for turn in range(1, 4):
        ops.add(x, 0.0, out=x)
        with oparg.batch() as flush:
            ops.add(axpy(x, x, 0.0), 1.0, out=x)
            temporary = weakref.ref(ops.neg(x))
            assert x.view(1, 2).shape == (1, 2)
            assert launched(x) == [3 * turn - 3] * 2 and temporary() is not None
            torch.ones(1)
            assert launched(x) == [3 * turn - 2] * 2 and temporary() is None
            ops.add(x, 1.0, out=x)
            flush()
            assert launched(x) == [3 * turn - 1] * 2
            ops.add(x, 1.0, out=x)
        assert launched(x) == [3 * turn] * 2


def test_a_recording_and_a_repeatable_in_a_batch_keep_their_order():
    x = empty([3])
    double = ops.mul.repeatable(x, 2.0, out=x)
    with oparg.record() as step:
        # The overlap needs a workspace.
        ops.add(x[:2].as_subclass(OnGpu), 10.0, out=x[1:].as_subclass(OnGpu))
    with oparg.batch():
        ops.add(x, 1.0, out=x), step.replay(), double.execute()
        oparg.synchronize(x)
        assert launched(x) == [2, 22, 22]


def test_a_side_stream_is_recorded_once_for_each_storage():
    x, out = empty([4]), empty([4])
    recorded.clear()
    for _ in range(3):
        ops.neg(x, out=out)
    assert id(x) in recorded and id(out) in recorded and len(recorded) < 6
    # Another storage at the same address.
    address, length = x.data_ptr(), len(recorded)
    del x
    x = torch.frombuffer((ctypes.c_char * 16).from_address(address), dtype=torch.float32).as_subclass(OnGpu)
    ops.neg(x, out=out)
    assert id(x) in recorded[length:]


_allocation.allocator = lambda *_: empty
torch.cuda.current_stream = lambda _: None
test_a_batch_holds_calls_and_their_tensors_until_pytorch_runs()
test_a_recording_and_a_repeatable_in_a_batch_keep_their_order()
assert hip.hipStreamCreateWithFlags(ctypes.byref(stream), 1) == 0
test_a_recording_and_a_repeatable_in_a_batch_keep_their_order()
test_a_side_stream_is_recorded_once_for_each_storage()
