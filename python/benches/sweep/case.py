"""What a case is: inputs, our call, and PyTorch's ways to do the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

# It gives a tensor or several, and is all that is timed.
Call = Callable[[], Any]
# It takes a case's inputs, and does whatever comes before the call, such as the forward pass of a gradient.
Side = Callable[..., Call]


@dataclass
class Case:
    description: str
    dtype: torch.dtype
    inputs: Callable[[], Sequence[Any]]
    ours: Side
    # The first that takes the case gives the expected result.
    peers: dict[str, Side]
    # For results that are coarser than `dtype`.
    tolerance: float | None = None
    # Whether PyTorch's first call picks an algorithm from single timings, and so needs the GPU to itself.
    has_search: bool = False


def plain(function: Callable[..., Any]) -> Side:
    """The side that only calls `function` on the inputs."""
    return lambda *inputs: partial(function, *inputs)


def gradients(forward: Callable[..., Any]) -> Side:
    """PyTorch's backward pass alone. The first input is the output's gradient, and the others go to `forward`."""

    def side(grad_out: torch.Tensor, *inputs: torch.Tensor) -> Call:
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        return partial(torch.autograd.grad, forward(*leaves), leaves, grad_out, retain_graph=True)

    return side


def compiled(device: str, formula: Callable[..., Any], *settings: object) -> Side:
    """What `torch.compile` makes of `formula`, which takes the inputs and then `settings`."""

    def side(*inputs: torch.Tensor) -> Call:
        # The CPU only checks results, and compiling for it would take longer than all the rest.
        if device == "cpu":
            return partial(formula, *inputs, *settings)
        # Each case compiles the same function for another shape.
        torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
        return partial(torch.compile(formula, dynamic=False, fullgraph=True), *inputs, *settings)

    return side
