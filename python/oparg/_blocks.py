"""The `with` blocks that change how this thread's calls run."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from . import _native
from ._native import Recording


@contextlib.contextmanager
def device(name: str) -> Iterator[None]:
    """Has a device such as `host-warp64` or `emulated:gfx942` run this thread's CPU arrays, in place of `host`."""
    before = _native.run_cpu_arrays_on(_native.CpuDevice(name))
    try:
        yield
    finally:
        _native.run_cpu_arrays_on(before)


@contextlib.contextmanager
def batch() -> Iterator[Callable[[], None]]:
    """Holds back this thread's calls on PyTorch's GPU tensors, and gives them to the driver many at a time.

    They are submitted before any code of PyTorch's that could see their results, and when the block ends. Before other
    code that could, such as another thread's, call the function that the block is given.
    """
    # Only PyTorch's tensors are held, so without it there is nothing to do.
    if "torch" not in sys.modules:
        yield _flush
        return
    from . import _watching

    with _watching.submitting_held_calls():
        was_holding = _native.hold_calls(True)
        try:
            yield _flush
        finally:
            _native.hold_calls(was_holding)


def _flush() -> None:
    _native.hold_calls(_native.hold_calls(False))


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Gathers this thread's calls of ops and graphs into a recording. None of them runs until its `replay`.

    Other code in the block runs once, there and then. PyTorch's is refused if it takes what a recorded call writes.
    """
    with contextlib.ExitStack() as stack:
        if "torch" in sys.modules:
            from . import _watching

            stack.enter_context(_watching.RefusingRecordedResults())
        recording = _native.start_recording()
        try:
            yield recording
        except BaseException:
            _native.finish_recording(None)
            raise
    _native.finish_recording(recording)


@contextlib.contextmanager
def tuning(path: str | os.PathLike[str] | None = None) -> Iterator[list[str]]:
    """Has this thread's calls time the candidates of each choice that has no winner. All threads then use the winners.

    Those in the file at `path` are loaded and new ones are added to it. By default that is `OPARG_TUNING_FILE`, if set.
    When the block ends, the list that it was given gets a table for each choice.
    """
    tables: list[str] = []
    _native.start_tuning(path)
    try:
        yield tables
    finally:
        tables.extend(_native.finish_tuning())
