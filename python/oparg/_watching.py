"""Watches PyTorch's code in a block whose calls have not run yet."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from . import _native
from ._tracing import tensors_in

_ATTRIBUTES = "shape dtype device ndim requires_grad is_cuda is_cpu T mT"
_QUESTIONS = "size stride dim numel element_size is_contiguous is_neg record_stream __len__"
_VIEWS = "view t transpose permute narrow select unsqueeze squeeze expand unflatten chunk split unbind detach"
# These touch no value of the tensor that they are called on.
_BLIND = {
    *(getattr(torch.Tensor, name).__get__ for name in _ATTRIBUTES.split()),
    *(getattr(torch.Tensor, name) for name in f"{_QUESTIONS} {_VIEWS} new_empty".split()),
    *(torch.empty, torch.empty_like, torch.empty_strided),
}

# These order streams or launch work, and no mode sees them.
_UNSEEN = [
    (torch.cuda, "synchronize"),
    (torch.accelerator, "synchronize"),
    (torch.cuda.Event, "record"),
    (torch.cuda.Stream, "synchronize"),
    (torch.cuda.Stream, "query"),
    (torch.cuda.CUDAGraph, "capture_begin"),
    (torch.cuda.CUDAGraph, "replay"),
    (torch.ScriptFunction, "__call__"),
    (torch.ScriptMethod, "__call__"),
]


def _is_plain_index(index: Any) -> bool:
    if isinstance(index, slice):
        return all(part is None or type(part) is int for part in (index.start, index.stop, index.step))
    return index is None or index is ... or type(index) is int


def _has_hooks(own: Any) -> bool:
    """Whether a subclass of tensors, unlike `Parameter`, gives PyTorch's functions another meaning."""
    is_quiet = own is torch.Tensor or own.__torch_function__ is torch._C._disabled_torch_function_impl
    return not is_quiet or own.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _is_blind(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a call of PyTorch's neither reads nor writes any tensor's values."""
    if args and isinstance(args[0], torch.Tensor) and _has_hooks(type(args[0])):
        return False
    if function is torch.Tensor.__getitem__:
        return all(map(_is_plain_index, args[1] if isinstance(args[1], tuple) else args[1:]))
    # A tensor that stands for a size is read.
    return function in _BLIND and next(tensors_in([*args[1:], *kwargs.values()]), None) is None


def _with_calls_submitted(call: Callable[[], Any]) -> Any:
    # It may call a registered op, and no mode would see what it does next.
    was_holding = _native.hold_calls(False)
    try:
        return call()
    finally:
        _native.hold_calls(was_holding)


class _SubmittingFirst(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if _is_blind(function, args, kwargs):
            return function(*args, **kwargs)
        return _with_calls_submitted(functools.partial(function, *args, **kwargs))


class _Hooks:
    """What changes for the whole process, while any thread has a batch open."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if self.users == 0:
                self.install()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if self.users == 0:
                self.undo.close()

    def install(self) -> None:
        for owner, name in _UNSEEN:
            original = vars(owner)[name]
            setattr(owner, name, _hooked(original))
            self.undo.callback(setattr, owner, name, original)
        # Compiled code launches kernels by itself.
        if "torch._dynamo" in sys.modules:
            self.undo.enter_context(torch.compiler.set_stance("force_eager"))


def _hooked(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        return _with_calls_submitted(functools.partial(original, *args, **kwargs))

    return hook


_hooks = _Hooks()


@contextlib.contextmanager
def submitting_held_calls() -> Iterator[None]:
    with _hooks, _SubmittingFirst():
        yield


class RefusingRecordedResults(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not _is_blind(function, args, kwargs) and any(map(_is_recorded, tensors_in([*args, *kwargs.values()]))):
            raise RuntimeError(
                f"record: PyTorch's `{getattr(function, '__name__', function)}` takes a tensor that a recorded call "
                "writes, but it would run now, and that call only in a replay: use one of oparg's ops, or end the block"
            )
        return function(*args, **kwargs)


def _is_recorded(tensor: torch.Tensor) -> bool:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.numel() == 0:
        return False
    last = sum((dim - 1) * stride for dim, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return _native.is_written_by_recorded_call(
        tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
    )
