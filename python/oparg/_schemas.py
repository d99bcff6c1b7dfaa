"""The schemas of an op's overloads in `torch.library`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from . import _parameters, ops
from ._native import Op
from ._parameters import Parameter

# A schema has no unions, so a kind with two types makes two overloads.
_TYPES = {
    "Tensor": ["Tensor"],
    "Tensors": ["Tensor[]"],
    "Scalar": ["Scalar"],
    "TensorOrScalar": ["Tensor", "Scalar"],
    "TensorsOrScalar": ["Tensor[]", "Scalar"],
    "Int": ["SymInt"],
    "Float": ["float"],
    "Bool": ["bool"],
    "Ints": ["int[1]"],
    "Floats": ["float[]"],
    "Str": ["str"],
    "DataType": ["ScalarType"],
}
# Lists that are settings and never sizes, so that a tracer may as well fix their values.
_SETTINGS = {"dim", "kernel_size", "stride", "padding", "dilation"}


class Overload(NamedTuple):
    """One set of types for an op's parameters, with the variants that tracing needs. `suffix` may be empty."""

    suffix: str
    schema: str
    # With `SymInt[]` for the lists of sizes. Unlike `int[1]`, that keeps symbols, but refuses a lone number.
    symbolic: str
    # With `SymInt` for every list of integers, since neither of those takes a lone symbol.
    lone: str
    # As `symbolic`, for a call that only reads what the op otherwise updates.
    read_only: str
    # As `symbolic`, with an unused keyword. PyTorch crashes at exit if two overloads differ only by `SymInt` or `!`.
    chooser: str

    def has_variants(self) -> bool:
        return self.read_only != self.schema

    def extended(self, word: str) -> str:
        return f"{self.suffix}_{word}" if self.suffix else word


def usually_scalars(op: "Op[..., Any]") -> tuple[str, ...]:
    """The parameters that take tensors too, but are scalars in the default overload."""
    return ("lr", "step") if op is ops.adamw else ()


def overloads(op: "Op[..., Any]") -> Iterator[Overload]:
    """Those with more tensors come first, since PyTorch takes the first that fits, and a `Scalar` takes a tensor."""
    arguments, results = [own for own, _ in _parameters.arguments(op)], list(_parameters.results(op).values())
    for own in arguments:
        if own.kind not in _TYPES:
            raise TypeError(f"register_torch: PyTorch has no type for `{own.name}: {own.kind}` of {op.name}")
    usual = ["Scalar" if own.name in usually_scalars(op) else _TYPES[own.kind][0] for own in arguments]
    returned = [_TYPES[result.kind][0] for result in results]
    returns = returned[0] if len(returned) == 1 else f"({', '.join(returned)})"
    for types in itertools.product(*(_TYPES[own.kind] for own in arguments)):
        typed = list(zip(arguments, types, strict=True))
        words = [f"{kind.lower()}_{own.name}" for (own, kind), other in zip(typed, usual, strict=True) if kind != other]
        yield _overload(words, typed, returns)
        if results and not any(result.is_dynamic for result in results):
            yield _overload([*words, "out"], typed + list(zip(results, returned, strict=True)), "()")


def _overload(words: Sequence[str], typed: Sequence[tuple[Parameter, str]], returns: str) -> Overload:
    # PyTorch registers no gradient for an operator that takes a tensor only by keyword.
    arguments = [own for own, _ in typed if not own.is_output]
    places = (at for at, own in enumerate(arguments, 1) if not own.is_keyword_only or "Tensor" in own.kind)
    positional = max(places, default=0)
    # Nor may a default come before a positional argument that has none.
    required = max((at for at, own in enumerate(arguments[:positional]) if not own.is_optional), default=-1)

    def schema(sizes: str, settings: str, only_reads: bool = False, extra: Sequence[str] = ()) -> str:
        listed = []
        for at, (own, kind) in enumerate(typed):
            if own.kind == "Ints":
                kind = settings if own.name in _SETTINGS else sizes
            if own.is_output or (own.is_updated and not (only_reads and own.updated_with is not None)):
                kind = kind.replace("Tensor", f"Tensor({own.name}_!)")
            default = "=None" if own.is_optional and at > required else ""
            listed.append(f"{kind}{'?' if own.is_optional else ''} {own.name}{default}")
        return f"({', '.join(_parameters.starred([*listed, *extra], positional))}) -> {returns}"

    return Overload(
        suffix="_".join(words),
        schema=schema("int[1]", "int[1]"),
        symbolic=schema("SymInt[]", "int[1]"),
        lone=schema("SymInt", "SymInt"),
        read_only=schema("SymInt[]", "int[1]", only_reads=True),
        chooser=schema("SymInt[]", "int[1]", extra=["bool? unused_=None"]),
    )
