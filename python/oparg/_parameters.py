"""An op's parameters, for signatures, stubs and schemas."""

import inspect
import json
from typing import Any, NamedTuple

from ._native import Op


class Parameter(NamedTuple):
    name: str
    kind: str
    is_optional: bool
    is_keyword_only: bool
    is_output: bool
    is_updated: bool
    is_dynamic: bool
    # None if it has none, or none that is the same for every call.
    default: Any
    # Whether it is an output that some calls do not make.
    is_conditional: bool
    # The position of the parameter without which it is only read, if it is updated.
    updated_with: int | None


def parameters(op: "Op[..., Any]") -> list[Parameter]:
    if op._definition is not None:
        return op._definition.parameters
    declared = _description(op).get("parameters", [{}] * len(op._parameters))
    return [
        Parameter(*fields, _default(fields[1], own.get("default")), "is_conditional" in own, own.get("updated_with"))
        for fields, own in zip(op._parameters, declared, strict=True)
    ]


def documentation(op: "Op[..., Any]") -> str:
    if op._definition is not None:
        return inspect.getdoc(op._definition.function) or ""
    return str(_description(op).get("documentation", ""))


def _description(op: "Op[..., Any]") -> dict[str, Any]:
    return json.loads(op._description) or {}


def _default(kind: str, value: Any) -> Any:
    """A default from its JSON, where an infinity is text, and bytes are a list."""
    if isinstance(value, list):
        return bytes(value) if kind == "Bytes" else tuple(_default(kind, entry) for entry in value)
    return float(value) if isinstance(value, str) and kind not in ("Str", "DataType") else value


def arguments(op: "Op[..., Any]") -> list[tuple[Parameter, bool]]:
    """The inputs and attributes, and whether each can show a default: none can before a required positional one."""
    found = [parameter for parameter in parameters(op) if not parameter.is_output]
    return [
        (parameter, parameter.is_optional and all(later.is_optional or later.is_keyword_only for later in found[at:]))
        for at, parameter in enumerate(found)
    ]


def results(op: "Op[..., Any]") -> dict[int, Parameter]:
    """What `out` takes and a call returns, by the index of the output."""
    outputs = [parameter for parameter in parameters(op) if parameter.is_output]
    return {index: output for index, output in enumerate(outputs) if not output.is_updated}


def communicates(op: "Op[..., Any]") -> bool:
    """A declared op's parameters do not say which is a communicator, so there it goes by the name."""
    if op._definition is not None:
        return bool(op._definition.communicators)
    return any(own.name == "communicator" for own in parameters(op))


def starred(listed: list[str], positional: int) -> list[str]:
    """A list of parameters, with a `*` before any that are past the first `positional`."""
    return [*listed[:positional], "*", *listed[positional:]] if listed[positional:] else listed


def signature(op: "Op[..., Any]") -> inspect.Signature:
    made = inspect.Parameter
    listed = [
        made(
            parameter.name,
            made.KEYWORD_ONLY if parameter.is_keyword_only else made.POSITIONAL_OR_KEYWORD,
            default=parameter.default if has_default else made.empty,
        )
        for parameter, has_default in arguments(op)
    ]
    takes_out = results(op) or op._definition is not None
    return inspect.Signature([*listed, made("out", made.KEYWORD_ONLY, default=None)] if takes_out else listed)
