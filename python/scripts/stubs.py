"""Writes oparg/ops.pyi from the installed module's ops. `scripts/renew` installs and runs it."""

import textwrap
from pathlib import Path
from typing import Any

from oparg import Op, _native, _parameters
from oparg._parameters import Parameter

PATH = Path(__file__).parents[1] / "oparg" / "ops.pyi"

HEADER = '''\
# Written by scripts/stubs.py from the ops' declarations.
# fmt: off
# ruff: noqa: E501
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

from ._communicator import Communicator
from ._native import Op, _Array

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Several: TypeAlias = Sequence[_Array | Sequence[_Array] | EllipsisType | None]
_ImplMode: TypeAlias = Literal["default", "high_performance", "high_precision"]

class _Result(Any):
    """An array of the arguments' library, or the one that `out` gave."""

def _op(function: Callable[_P, _R]) -> Op[_P, _R]: ...
'''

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


def declared(parameter: Parameter, has_default: bool) -> str:
    default = f" = {parameter.default!r}".replace("'", '"') if has_default else ""
    kind = "Communicator" if parameter.name == "communicator" else TYPES[parameter.kind]
    return f"{parameter.name}: {kind}{' | None' * parameter.is_optional}{default}"


def returned(results: list[Parameter]) -> str:
    types = ["list[_Result]" if result.kind == "Tensors" else "_Result" for result in results]
    if len(types) > 1:
        # A call that gives one array as `out` returns only that.
        return f"tuple[{', '.join(types)}] | Any"
    return types[0] if types else "None"


def stub(op: "Op[..., Any]") -> str:
    arguments, results = _parameters.arguments(op), list(_parameters.results(op).values())
    listed = [declared(*argument) for argument in arguments]
    if results:
        listed.append(f"out: {TYPES[results[0].kind]} | {'_Several | ' * (len(results) > 1)}EllipsisType | None = None")
    listed += ["impl_mode: _ImplMode | None = None", "memory_format: object = None"]
    listed = _parameters.starred(listed, sum(not own.is_keyword_only for own, _ in arguments))
    documentation = _parameters.documentation(op).replace("\\", "\\\\").replace('"', '\\"')
    body = textwrap.indent("".join(f"{entry},\n" for entry in listed), "    ")
    docstring = textwrap.indent(f'"""{documentation}"""', "    ")
    return f"@_op\ndef {op.name}(\n{body}) -> {returned(results)}:\n{docstring}\n"


def stubs() -> str:
    ops = sorted(_native.built_in_ops(), key=lambda op: op.name)
    names = textwrap.indent(textwrap.fill(" ".join(f'"{op.name}",' for op in ops), 116), "    ")
    return f"{HEADER}\n__all__ = [\n{names}\n]\n\n{''.join(map(stub, ops))}"


if __name__ == "__main__":
    PATH.write_text(stubs())
