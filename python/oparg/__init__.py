"""GPU operators on PyTorch tensors, NumPy arrays and anything else with DLPack, with no copies."""

import contextlib
import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from . import _native, _objects, ops
from ._native import Executor, Graph, Op, Port, __version__, load_tuning, synchronize

__all__ = [
    "Executor",
    "Graph",
    "Op",
    "Port",
    "__version__",
    "load",
    "load_tuning",
    "ops",
    "register_torch",
    "synchronize",
    "tuning",
]


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Loads a shared library that exports ops, and gives a module like `oparg.ops`. It runs the file's code.

    Raises `OSError` if the file cannot be loaded, exports no ops, or was built for another version of the interface.
    """
    name, loaded = _objects.load(path)
    module = ModuleType(name)
    vars(module).update(loaded, __all__=list(loaded), __file__=os.fspath(path))
    return module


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


def register_torch(
    op: "Op[..., Any]", namespace: str | None = None, *, impl_mode: str | None = None, memory_format: object = None
) -> Any:
    """Defines `op` with `torch.library`, so that `torch.compile` can trace it, and returns `torch.ops.NAMESPACE.NAME`.

    The namespace defaults to `oparg` for a built-in op, and to the name of its library for a loaded one.
    Every call gets `impl_mode` and `memory_format`, which are added to the name, as in `convolution_preserve`.
    It imports PyTorch. Registering the same op again only returns it.
    """
    from ._torch import register

    return register(op, namespace, impl_mode, memory_format)
