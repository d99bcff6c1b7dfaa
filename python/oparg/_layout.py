"""Finds, by experiment, where this build of PyTorch keeps a few fields of a tensor.

Asking for them through Python costs more than all the rest of a call. One of them is written, so a wrong guess would
corrupt memory. In a version that was never tested, or if any experiment has not exactly the expected outcome, `find`
raises, and calls ask through Python.
"""

import ctypes
from typing import Any

import torch

# Add a release only once the tests have passed with it.
_TESTED_VERSIONS = ("2.11.0", "2.13.0")

# The pointers are among the first fields of a `TensorImpl`. The keys are its last, and PyTorch bounds its size.
_POINTERS, _LARGEST = range(0, 64, 8), range(0, 208, 8)


def _read_u64(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _only(offsets: list[int]) -> int:
    (offset,) = offsets
    return offset


def find() -> dict[str, int]:
    """The fields of `Layout` in src/arrays/layout.rs."""
    if torch.__version__.partition("+")[0] not in _TESTED_VERSIONS:
        raise ValueError(f"PyTorch {torch.__version__} was never tested")
    with torch._C.DisableTorchFunction(), torch.inference_mode(False), torch.no_grad():
        return _find(torch.empty(1, dtype=torch.float32, device="cpu"))


def _find(plain: Any) -> dict[str, int]:
    if type(plain) is not torch.Tensor:
        raise TypeError("a mode of PyTorch's is changing the experiment")
    negated, tracked = torch._neg_view(plain), torch.empty_like(plain).requires_grad_()
    in_object = range(0, torch._C.TensorBase.__basicsize__, 8)
    inner = _only([at for at in in_object if all(_read_u64(id(own) + at) == own._cdata for own in (plain, tracked))])

    def fields(*tensors: Any) -> dict[int, list[int]]:
        return {at: [_read_u64(own._cdata + at) for own in tensors] for at in _POINTERS}

    key_sets = [torch._C._dispatch_keys(own).raw_repr() for own in (plain, negated)]
    keys = next(at for at in _LARGEST if [_read_u64(own._cdata + at) for own in (plain, negated)] == key_sets)
    negative = key_sets[1] & ~key_sets[0]
    if negative.bit_count() != 1:
        raise ValueError("the negative bit is not one bit")
    autograd = _only([at for at, (absent, present) in fields(plain, tracked).items() if present and not absent])

    # Both share the memory, but only the first shares the version.
    detached, untied = plain.detach(), plain.data
    aliases = fields(plain, detached, untied)
    counter = _only([at for at, (own, shared, other) in aliases.items() if own == shared != other and own and other])
    for _ in range(77):
        torch._C._increment_version([plain])
    counts = {at: ctypes.c_uint32.from_address(aliases[counter][0] + at).value for at in range(8, 24, 4)}
    version = _only([at for at, count in counts.items() if count == plain._version == 77])
    found = {"inner": inner, "keys": keys, "negative": negative, "autograd": autograd, "counter": counter}
    return found | {"version": version} | _find_extent(plain, keys)


def _find_extent(plain: Any, keys: int) -> dict[str, int]:
    view = plain.new_empty(1000).as_strided((2, 3, 4, 5, 6), (7, 8, 9, 10, 11), 12)
    expected = [view.dim(), *view.shape, *view.stride(), view.storage_offset(), view.numel()]
    rank = keys - 8 * (len(expected) + 1)
    if [_read_u64(view._cdata + rank + 8 * at) for at in range(len(expected))] != expected:
        raise ValueError("the dims are not where they were")

    # A lazy copy differs from other tensors in how its memory is freed.
    own, other, lazy = (tensor.untyped_storage() for tensor in (view, plain, torch._lazy_clone(plain.clone())))
    storage = _only([at for at in _POINTERS if _read_u64(view._cdata + at) == own._cdata])
    data = next(at for at in _POINTERS if _read_u64(own._cdata + at) == own.data_ptr())
    after = {at: [_read_u64(each._cdata + at) for each in (own, other, lazy)] for at in (data + 8, data + 16)}
    deleter = _only([at for at, (first, second, third) in after.items() if first == second != third])
    return {"storage": storage, "data": data, "deleter": deleter, "rank": rank}
