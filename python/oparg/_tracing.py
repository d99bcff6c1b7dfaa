"""The arguments of a call that PyTorch traces, whose sizes may be symbols."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch

from ._native import Op, StandIn


class Output(NamedTuple):
    """A tensor that a call allocates, in PyTorch's terms. An output that is a list has several."""

    number: int
    dims: list[Any]
    dtype: str


def tensors_in(args: Iterable[Any]) -> Iterator[torch.Tensor]:
    for argument in args:
        if isinstance(argument, torch.Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from tensors_in(argument)


def device_of(args: Mapping[str, Any]) -> torch.device:
    return next((tensor.device for tensor in tensors_in(args.values())), torch.device("cpu"))


def plan(
    op: "Op[..., Any]", args: Mapping[str, Any], value_of: Callable[[Any], int], keeps_strides: bool = False
) -> list[tuple[int, list[int], str, list[int]]]:
    """Asks the planner for each output's index, dims, dtype and strides, with `value_of` each symbolic size."""

    def plain(argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return StandIn(plain(argument.shape), argument.dtype, plain(argument.stride()) if keeps_strides else None)
        if isinstance(argument, list | tuple):
            return [plain(element) for element in argument]
        if isinstance(argument, torch.SymInt):
            return value_of(argument)
        if isinstance(argument, torch.SymFloat | torch.SymBool):
            # These are scalar inputs, of which a planner sees only the type.
            return argument.node.pytype(1 if argument.node.hint is None else argument.node.hint)
        return argument

    device, family = device_of(args), "hip" if torch.version.hip else "cuda"
    name = f"{family}:{device.index or 0}" if device.type == "cuda" else "host"
    return op._infer(name, {parameter: plain(argument) for parameter, argument in args.items()})
