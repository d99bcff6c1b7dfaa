"""GPU operators on PyTorch tensors, NumPy arrays and anything else with DLPack, with no copies."""

import os
from types import ModuleType
from typing import Any

from . import _objects, ops
from ._native import Executor, Graph, Op, Port, __version__, synchronize

__all__ = ["Executor", "Graph", "Op", "Port", "__version__", "load", "ops", "register_torch", "synchronize"]


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Loads a shared library that exports ops, and gives a module like `oparg.ops`. It runs the file's code.

    Raises `OSError` if the file cannot be loaded, exports no ops, or was built for another version of the interface.
    """
    name, loaded = _objects.load(path)
    module = ModuleType(name)
    vars(module).update(loaded, __all__=list(loaded), __file__=os.fspath(path))
    return module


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
