"""`oparg.op`: an op from a planner's signature."""

import dis
import functools
import inspect
import itertools
import sys
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, overload

from . import _native
from ._communicator import Communicator, with_handle
from ._native import DType, Op, Planner, Scalar, Tensor
from ._parameters import Parameter, starred

_KINDS: dict[Any, str] = {
    Tensor: "Tensor",
    Scalar: "Scalar",
    int: "Int",
    Communicator: "Int",
    float: "Float",
    bool: "Bool",
    str: "Str",
    bytes: "Bytes",
    DType: "DataType",
}
_LISTS = {"Tensor": "Tensors", "Int": "Ints", "Float": "Floats"}
_UNIONS = {frozenset(["Tensor", "Scalar"]): "TensorOrScalar", frozenset(["Tensors", "Scalar"]): "TensorsOrScalar"}
# What a default may be, for each kind that can have one other than None.
_DEFAULTS: dict[str, Any] = {"Int": int, "Bool": bool, "Str": str, "Bytes": bytes, "Ints": int, "DataType": object}
_DEFAULTS |= dict.fromkeys(["Float", "Floats", "Scalar", "TensorOrScalar", "TensorsOrScalar"], int | float)
_RESERVED = ("out", "impl_mode", "memory_format")

Function = Callable[..., Any]


@overload
def op(function: Function, /) -> "Op[..., Any]": ...
@overload
def op(
    *, name: str | None = None, updates: Sequence[str] = (), in_place: Sequence[str] = ()
) -> Callable[[Function], "Op[..., Any]"]: ...
def op(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    updates: Sequence[str] = (),
    in_place: Sequence[str] = (),
) -> Any:
    """Makes an op of a planner: a function of a `Planner` and the op's parameters, whose annotations give their kinds.

    It runs once for each distinct set of dtypes, shapes, strides and attributes, and returns what a call then does.
    `updates` names the tensors that the op writes in place. `in_place` names those that its kernels allow to be the
    very same view as its first output; any other input that overlaps an output is copied first.
    """
    if function is None:
        return functools.partial(op, name=name, updates=updates, in_place=in_place)
    if not callable(function):
        raise TypeError(f"op: it takes a function, and its options by keyword, but got {function!r}")
    definition = Definition(function, name or function.__name__, _names(updates))
    arguments = [own for own in definition.parameters if not own.is_output]
    positional = sum(not own.is_keyword_only for own in arguments)
    declared = ", ".join(starred([_declared(own) for own in arguments], positional))
    updated = [_declared(own) for own in arguments if own.is_updated]
    return _native.define_op(definition, definition.name, declared, updated, _names(in_place))


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _declared(parameter: Parameter) -> str:
    return f"{parameter.name}: {parameter.kind}{'?' if parameter.is_optional else ''}"


class Definition:
    """A planner and its parameters. The runtime calls it with a value or None for each."""

    def __init__(self, function: Function, name: str, updates: list[str]) -> None:
        self.function, self.name = function, name
        signature = inspect.signature(function)
        given = list(signature.parameters.values())
        if not given or given[0].kind > given[0].POSITIONAL_OR_KEYWORD or self.kind_of(given[0].annotation):
            raise TypeError(f"{name}: a planner's first parameter takes the plan, as in `def {name}(plan, …)`")
        self.arguments = [self.parameter(own, own.name in updates) for own in given[1:]]
        self.communicators = {own.name for own in given[1:] if _is_communicator(self.resolved(own.annotation))}
        if strays := set(updates) - {own.name for own in self.arguments if own.kind in ("Tensor", "Tensors")}:
            raise TypeError(f"{name}: `updates` must name parameters that are tensors, but has {strays.pop()!r}")
        self.results = self.result_kinds(signature.return_annotation)
        updated = [own._replace(is_output=True) for own in self.arguments if own.is_updated]
        names = ["out", *(f"out_{number}" for number in range(1, len(self.results)))]
        outputs = [
            Parameter(own, kind, False, False, True, False, False, None, False, None)
            for own, kind in zip(names, self.results, strict=False)
        ]
        self.first_result, self.parameters = len(updated), [*self.arguments, *updated, *outputs]

    def __call__(self, plan: Planner, *values: Any) -> Any:
        positional, named = [], {}
        for parameter, value in zip(self.arguments, values, strict=True):
            if value is None and parameter.default is not None:
                value = plan._constant(parameter.default) if "Scalar" in parameter.kind else parameter.default
            if value is not None and parameter.name in self.communicators:
                value = with_handle(value, f"{self.name}: `{parameter.name}`")
            if parameter.is_keyword_only:
                named[parameter.name] = value
            else:
                positional.append(value)
        return self.function(plan, *positional, **named)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(_declared, self.arguments))})"

    def resolved(self, annotation: Any) -> Any:
        """An annotation that may be text, as with `from __future__ import annotations`."""
        holder = types.SimpleNamespace(__annotations__={"own": annotation})
        # The function around the planner may be what imported this package.
        names = {"oparg": sys.modules["oparg"]} | getattr(inspect.unwrap(self.function), "__globals__", {})
        try:
            return typing.get_type_hints(holder, names)["own"]
        except NameError:
            return annotation

    def kind_of(self, annotation: Any) -> str | None:
        """None if it is no kind of parameter. A None in a union is passed over."""
        annotation = self.resolved(annotation)
        origin = typing.get_origin(annotation)
        parts = frozenset(
            self.kind_of(own) or "" for own in typing.get_args(annotation) if own not in (..., type(None))
        )
        if origin in (typing.Union, types.UnionType):
            return (next(iter(parts)) or None) if len(parts) == 1 else _UNIONS.get(parts)
        if origin in (list, tuple, Sequence):
            return _LISTS.get(next(iter(parts))) if len(parts) == 1 else None
        return next((kind for known, kind in _KINDS.items() if annotation is known), None)

    def parameter(self, given: inspect.Parameter, is_updated: bool) -> Parameter:
        def refuse(rule: str) -> TypeError:
            return TypeError(f"{self.name}: the parameter `{given}` {rule}")

        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            raise refuse("takes any number of arguments: use a list, such as list[oparg.Tensor]")
        if given.name in _RESERVED:
            raise refuse("has a name that every op takes. An output comes from `plan.output`, or is named in `updates`")
        default = None if given.default is given.empty else given.default
        annotation = type(default) if given.annotation is given.empty else self.resolved(given.annotation)
        kind = self.kind_of(annotation)
        if kind is None:
            raise refuse(
                "must be annotated as oparg.Tensor, oparg.Scalar, oparg.DType, int, float, bool, str or bytes, as a "
                "list of tensors, ints or floats, as oparg.Communicator, or as a union of tensors with oparg.Scalar or "
                "None"
            )
        takes_none = type(None) in typing.get_args(annotation)
        if default is not None:
            if takes_none:
                raise refuse("may not take None beside another default, since None stands for leaving it out")
            is_list = kind in ("Ints", "Floats")
            values = list(default) if is_list and isinstance(default, list | tuple) else [default]
            if not all(isinstance(value, _DEFAULTS.get(kind, ())) for value in values):
                raise refuse("has a default of another type")
            converted = [{"Float": float, "Floats": float, "DataType": DType}.get(kind, _same)(own) for own in values]
            default = tuple(converted) if is_list else converted[0]
        is_optional, is_keyword_only = takes_none or given.default is not given.empty, given.kind is given.KEYWORD_ONLY
        return Parameter(given.name, kind, is_optional, is_keyword_only, False, is_updated, False, default, False, None)

    def result_kinds(self, annotation: Any) -> list[str]:
        """What a PyTorch schema says that it returns. A direct call needs no such promise."""
        if annotation is inspect.Signature.empty:
            return ["Tensor"] * _count_results(inspect.unwrap(self.function))
        annotation = self.resolved(annotation)
        if typing.get_origin(annotation) is tuple:
            return ["Tensor"] * len(typing.get_args(annotation))
        if annotation is type(None):
            return []
        return ["Tensors" if self.kind_of(annotation) == "Tensors" else "Tensor"]

    def check_results(self, made: Any) -> None:
        """Holds what a call returned to the schema."""
        listed = made if isinstance(made, tuple) else [] if made is None else [made]
        if ["Tensors" if isinstance(own, list) else "Tensor" for own in listed] != self.results:
            raise self.broken_schema()

    def check_outputs(self, indices: set[int]) -> None:
        """Holds the outputs that a traced call would have to the schema."""
        if any(index >= self.first_result + len(self.results) for index in indices):
            raise self.broken_schema()

    def broken_schema(self) -> TypeError:
        return TypeError(
            f"{self.name}: PyTorch was told that it returns ({', '.join(self.results)}), but its planner returned "
            "something else: annotate that, as in `-> tuple[oparg.Tensor, oparg.Tensor]`, and register it again"
        )


def _is_communicator(annotation: Any) -> bool:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return Communicator in (typing.get_args(annotation) if is_union else [annotation])


def _same(value: Any) -> Any:
    return value


def _count_results(function: Function) -> int:
    """The most values that any of its `return` statements lists. Each call checks it."""
    if not isinstance(function, types.FunctionType):
        return 1
    counts = [0]
    for before, instruction in itertools.pairwise(dis.get_instructions(function)):
        if instruction.opname == "RETURN_VALUE" and (before.opname, before.argval) != ("LOAD_CONST", None):
            counts.append(before.argval if before.opname == "BUILD_TUPLE" else 1)
    return max(counts)
