"""Tests an op against a reference written with NumPy or PyTorch."""

import importlib
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, Literal

from . import _native, _parameters
from ._native import DType, Op

__all__ = ["check"]

_Shape = tuple[int, ...]


def check(
    op: "Op[..., Any]",
    reference: Callable[..., Any],
    *,
    arrays: Literal["numpy", "torch"] = "numpy",
    arguments: Mapping[str, Any] | None = None,
    dtypes: Sequence[Any] | None = None,
    shapes: Sequence[Sequence[int]] | None = None,
    devices: Sequence[str] | None = None,
    tolerance: float | None = None,
    rounds: int | None = None,
    deterministic: bool = True,
    allow_races: bool = False,
) -> None:
    """Tries `op` on every device, dtype, layout and shape. Raises `AssertionError` with the smallest call that fails.

    `reference` gets the call's arguments, with `arrays` of float64, int64 or bool for its tensors. It returns the op's
    results, and then the new values of any arguments that the op updates. It needs NumPy.

    Each tensor has the shape under test and random values, each scalar is a small number, and other parameters are left
    out. `arguments` changes that by name. It has a value, or a function from the shape to one. For a tensor that is a
    shape, a NumPy array of the values to use, or None; for a list of tensors, a list of those.
    """
    settings = SimpleNamespace(
        dtypes=dtypes,
        shapes=shapes,
        devices=devices,
        rounds=rounds,
        tolerance=tolerance,
        deterministic=deterministic,
        allow_races=allow_races,
    )
    for name, value in vars(settings).items():
        if name == "rounds" and value == 0 or isinstance(value, Sequence) and not value:
            raise ValueError(f"check: `{name}` must not be {value!r}, or nothing would be tried")
    if arrays not in ("numpy", "torch"):
        raise ValueError(f"check: `arrays` must be numpy or torch, but is {arrays!r}")
    _native.run_check(op, _Case(op, reference, arrays == "torch", arguments or {}), settings)


class _Case:
    """Makes the arguments of each call that the harness tries, and then asks the reference about it."""

    def __init__(
        self, op: "Op[..., Any]", reference: Callable[..., Any], uses_torch: bool, chosen: Mapping[str, Any]
    ) -> None:
        self.reference, self.uses_torch, self.chosen = reference, uses_torch, chosen
        self.parameters = [own for own, _ in _parameters.arguments(op)]
        if strays := chosen.keys() - {own.name for own in self.parameters}:
            raise TypeError(f"check: {op.name} has no parameter `{strays.pop()}`")
        for own in self.parameters:
            if not (own.is_optional or own.name in chosen or "Tensor" in own.kind or own.kind == "Scalar"):
                raise TypeError(f"check: `arguments` must give `{own.name}`, which has no default")
        # The latest call's.
        self.named: dict[str, Any] = {}

    def arguments(self, shape: _Shape, dtype: DType, scalars: list[float]) -> tuple[dict[str, Any], list[str]]:
        """The arguments by name, and a line for each that is no tensor."""
        self.named, notes = {}, []
        for own, scalar in zip(self.parameters, scalars, strict=True):
            number = scalar if dtype.is_floating_point else int(scalar)
            usual = [shape] if "Tensors" in own.kind else shape if "Tensor" in own.kind else number
            if own.name not in self.chosen and "Tensor" not in own.kind and own.kind != "Scalar":
                continue
            value = self.chosen.get(own.name, usual)
            value = value(shape) if callable(value) and not isinstance(value, type) else value
            if value is None or "Tensor" not in own.kind or isinstance(value, int | float):
                notes.append(f"{own.name}: {value!r}")
            else:
                value = [_wanted(one) for one in value] if "Tensors" in own.kind else _wanted(value)
            self.named[own.name] = value
        return self.named, notes

    def expected(self, inputs: list[tuple[list[int], DType, bytes]], shapes: list[list[int]]) -> list[bytes]:
        """The float64 values of each tensor that the call writes. `inputs` has those of its tensors, in order."""
        import numpy

        def array(shape: list[int], dtype: DType, values: bytes) -> Any:
            own = "float64" if dtype.is_floating_point else "bool" if dtype == "bool" else "int64"
            made = numpy.frombuffer(values).astype(own).reshape(shape)
            return importlib.import_module("torch").from_numpy(made) if self.uses_torch else made

        made = (array(*own) for own in inputs)

        def real(value: Any) -> Any:
            if isinstance(value, list):
                return [real(one) for one in value]
            return next(made) if isinstance(value, _native.Wanted) else value

        positional, named = list[Any](), {name: real(value) for name, value in self.named.items()}
        for own in self.parameters:
            if own.is_keyword_only or own.name not in named:
                break
            positional.append(named.pop(own.name))
        results = [numpy.asarray(own, "float64") for own in _flattened(self.reference(*positional, **named))]
        if [list(own.shape) for own in results] != shapes:
            raise ValueError(
                f"the op gives the shapes {shapes}, but the reference {[list(own.shape) for own in results]}"
            )
        return [own.tobytes() for own in results]


def _wanted(value: Any) -> _native.Wanted:
    """From a shape, or from values. Floats take the dtype under test."""
    import numpy

    if isinstance(value, list | tuple):
        return _native.Wanted(value, None, None)
    values = numpy.asarray(value)
    dtype = None if values.dtype.kind == "f" else DType(values.dtype)
    return _native.Wanted(values.shape, dtype, values.astype("float64").tobytes())


def _flattened(results: Any) -> list[Any]:
    if isinstance(results, list | tuple):
        return [one for own in results for one in _flattened(own)]
    return [] if results is None else [results]
