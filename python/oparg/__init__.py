"""GPU operators on PyTorch tensors, NumPy arrays and anything else with DLPack, with no copies."""

import os
import sys
from types import ModuleType
from typing import Any

from . import _native, _objects, ops, testing
from ._blocks import batch, device, record, tuning
from ._builder import GraphBuilder
from ._communicator import Communicator
from ._definition import op
from ._graph_tensor import GraphTensor
from ._native import (
    Bundle,
    DType,
    Executor,
    Graph,
    Grid,
    Kernel,
    Op,
    Planner,
    Port,
    Recording,
    Repeatable,
    Scalar,
    Tensor,
    TensorMap,
    __version__,
    load_bundle,
    load_tuning,
    synchronize,
)

__all__ = [
    "Bundle",
    "Communicator",
    "DType",
    "Executor",
    "Graph",
    "GraphBuilder",
    "GraphTensor",
    "Grid",
    "Kernel",
    "Op",
    "Planner",
    "Port",
    "Recording",
    "Repeatable",
    "Scalar",
    "Tensor",
    "TensorMap",
    "__version__",
    "batch",
    "device",
    "load",
    "load_bundle",
    "load_tuning",
    "op",
    "ops",
    "record",
    "register_torch",
    "synchronize",
    "testing",
    "tuning",
]

_native.add_python_path([folder for folder in sys.path if isinstance(folder, str)])


def load(path: str | os.PathLike[str]) -> ModuleType:
    """Loads a shared library that exports ops, and gives a module like `oparg.ops`. It runs the file's code.

    Raises `OSError` if the file cannot be loaded, exports no ops, or was built for another version of the interface.
    """
    name, loaded = _objects.load(path)
    module = ModuleType(name)
    vars(module).update(loaded, __all__=list(loaded), __file__=os.fspath(path))
    return module


def register_torch(
    op: "Op[..., Any] | Graph",
    namespace: str | None = None,
    *,
    name: str | None = None,
    impl_mode: str | None = None,
    memory_format: object = None,
) -> Any:
    """Defines `op` with `torch.library`, so that `torch.compile` can trace it, and returns `torch.ops.NAMESPACE.NAME`.

    The namespace defaults to `oparg` for a built-in op or a graph, to the name of its library for a loaded op, and to
    that of its package for one written in Python. Every call gets `impl_mode` and `memory_format`, which are added to
    the default name, as in `convolution_preserve`. It imports PyTorch. Registering the same op again only returns it.
    """
    from . import _torch, _torch_graph

    if not isinstance(op, Graph):
        return _torch.register(op, namespace, name, impl_mode, memory_format)
    if impl_mode is not None or memory_format is not None:
        raise TypeError("register_torch: a graph takes no `impl_mode` or `memory_format`")
    return _torch_graph.register(op, namespace, name)
