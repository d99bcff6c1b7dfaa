"""Writes oparg/ops.pyi from the installed module's ops. `OPARG_RENEW=1 python/check` installs and runs it."""

import textwrap
from pathlib import Path
from typing import Any

from oparg import Op, _native, _parameters

PATH = Path(__file__).parents[1] / "oparg" / "ops.pyi"

HEADER = """\
# Written by scripts/stubs.py from the ops' parameters.
# fmt: off
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, ParamSpec, TypeAlias, TypeVar

from ._native import Op, _Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Several: TypeAlias = Sequence[_Array | Sequence[_Array] | EllipsisType | None]

def _op(function: Callable[_P, _R]) -> Op[_P, _R]: ...
"""

TYPES = {
    "Tensor": "_Array",
    "Tensors": "Sequence[_Array]",
    "Scalar": "float",
    "TensorOrScalar": "_Array | float",
    "TensorsOrScalar": "Sequence[_Array] | float",
    "Int": "int",
    "Float": "float",
    "Bool": "bool",
    "Ints": "int | Sequence[int]",
    "Floats": "float | Sequence[float]",
    "Str": "str",
    "Bytes": "bytes",
    "DataType": "object",
}


def stub(op: "Op[..., Any]") -> str:
    listed = [
        f"{parameter.name}: {TYPES[parameter.kind]}{' | None' * parameter.is_optional}{' = None' * has_default}"
        for parameter, has_default in _parameters.arguments(op)
    ]
    kinds = [result.kind for result in _parameters.results(op).values()]
    returned = "None" if not kinds else "list[Any]" if kinds == ["Tensors"] else "Any"
    if kinds:
        listed.append(f"out: {TYPES[kinds[0]]} | {'_Several | ' * (len(kinds) > 1)}EllipsisType | None = None")
    listed = _parameters.starred(listed, sum(not own.is_keyword_only for own, _ in _parameters.arguments(op)))
    line = f"def {op.name}({', '.join(listed)}) -> {returned}: ..."
    if len(line) > 120:
        line = "\n".join([f"def {op.name}(", *(f"    {entry}," for entry in listed), f") -> {returned}: ..."])
    return f"@_op\n{line}\n"


def stubs() -> str:
    ops = sorted(_native.built_in_ops(), key=lambda op: op.name)
    names = textwrap.indent(textwrap.fill(" ".join(f'"{op.name}",' for op in ops), 116), "    ")
    return f"{HEADER}\n__all__ = [\n{names}\n]\n\n{''.join(map(stub, ops))}"


if __name__ == "__main__":
    PATH.write_text(stubs())
