"""What `help`, `copy` and `pickle` need of an op."""

import contextlib
import copyreg
import inspect
import os
import pickle
import pkgutil
from collections.abc import Callable
from typing import Any

from . import _parameters, ops
from ._native import Op, load_ops

# The name and the absolute path of the library that each loaded op came from.
_libraries: dict["Op[..., Any]", tuple[str, str]] = {}


def load(path: str | os.PathLike[str]) -> tuple[str, dict[str, "Op[..., Any]"]]:
    """The name of a library, and its ops by theirs."""
    name, loaded = load_ops(path)
    _libraries.update(dict.fromkeys(loaded, (name, os.path.abspath(path))))
    return name, {op.name: op for op in loaded}


def library_of(op: "Op[..., Any]") -> str:
    """For an op written in Python, that is its package or module."""
    if op._definition is not None:
        return (op._definition.function.__module__ or "main").partition(".")[0].strip("_")
    return _libraries[op][0] if op in _libraries else "oparg"


def _load_op(path: str, name: str) -> "Op[..., Any]":
    return load(path)[1][name]


def _importable_name(op: "Op[..., Any]", planner: Callable[..., Any]) -> str:
    name = f"{planner.__module__}:{planner.__qualname__}"
    with contextlib.suppress(ValueError, ImportError, AttributeError):
        if pkgutil.resolve_name(name) is op:
            return name
    raise pickle.PicklingError(f"{op.name} is saved by name, but it is not what {name} names")


def _reduce(op: "Op[..., Any]") -> tuple[Callable[..., Any], tuple[str, ...]]:
    """Like a function, an op is saved by name."""
    if op._definition is not None:
        return pkgutil.resolve_name, (_importable_name(op, op._definition.function),)
    if op in _libraries:
        return _load_op, (_libraries[op][1], op.name)
    return pkgutil.resolve_name, (f"{ops.__name__}:{op.name}",)


def _describe(op: "Op[..., Any]") -> str:
    return "\n\n".join(filter(None, [f"{op.name}{inspect.signature(op)}", _parameters.documentation(op), Op.__doc__]))


# Every op is of this one subclass of `Op`.
_class: Any = type(ops.add)
_class.__doc__ = property(_describe)
_class.__copy__ = _class.__deepcopy__ = lambda op, *_: op
copyreg.pickle(_class, _reduce)
