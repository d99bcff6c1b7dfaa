"""Pointwise ops, reductions, indexing, rotary embeddings and the optimizer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from case import Call, Case, compiled, plain
from draw import Draw
from torch import Tensor
from torch.nn import functional

from oparg import ops

Function = Callable[..., Any]


def simple(draw: Draw, label: str, all_dims: Sequence[list[int]], ours: Function, theirs: Function, **how: Any) -> Case:
    """A case whose inputs are all random floats. `how` may give their dtype and layout."""
    how = {"dtype": draw.dtype()} | how
    return Case(
        " ".join([label, *map(str, all_dims)]).strip(),
        how["dtype"],
        lambda: [draw.tensor(dims, **how) for dims in all_dims],
        plain(ours),
        {"eager": plain(theirs)},
    )


def tokens(draw: Draw) -> list[int]:
    width = draw.width()
    return [draw.rows(width), width]


def logits(draw: Draw) -> list[int]:
    return [draw.tiny(draw.size(1, 512), 3), draw.vocabulary()]


def activation(draw: Draw) -> Case:
    name = draw.in_turn("gelu", "silu", "relu")
    return simple(draw, name, [tokens(draw)], getattr(ops, name), getattr(functional, name))


def function(draw: Draw) -> Case:
    name = draw.in_turn("sin", "expm1", "floor", "cos", "atan")
    return simple(draw, name, [tokens(draw)], getattr(ops, name), getattr(torch, name))


def binary(draw: Draw) -> Case:
    name, dims = draw.choice("add", "mul"), tokens(draw)
    return simple(draw, name, [dims, draw.in_turn(dims, dims[1:])], getattr(ops, name), getattr(torch, name))


def channel_bias(draw: Draw) -> Case:
    layout, dims = draw.in_turn("NHWC", "NCHW"), list(draw.feature_map())
    ours = partial(ops.add, memory_format="preserve")
    return simple(draw, layout, [dims, [1, dims[1], 1, 1]], ours, torch.add, layout=layout)


def cast(draw: Draw) -> Case:
    ours = partial(ops.copy, dtype=torch.bfloat16)
    return simple(draw, "to bfloat16", [tokens(draw)], ours, Tensor.bfloat16, dtype=torch.float32)


def relayout(draw: Draw) -> Case:
    return simple(draw, "NHWC to NCHW", [list(draw.feature_map())], ops.copy, Tensor.contiguous, layout="NHWC")


def reduction(draw: Draw) -> Case:
    name, dim = draw.in_turn(("sum", 0), ("mean", 1), ("amax", 1))
    ours, theirs = (partial(getattr(module, name), dim=dim) for module in (ops, torch))
    return simple(draw, f"{name} over dim {dim} of", [tokens(draw)], ours, theirs)


def global_pool(draw: Draw) -> Case:
    layout = draw.in_turn("NHWC", "NCHW")
    ours, theirs = partial(ops.mean, dim=(2, 3)), partial(torch.mean, dim=(2, 3))
    return simple(draw, layout, [list(draw.feature_map())], ours, theirs, layout=layout)


def argmax(draw: Draw) -> Case:
    dtype = draw.in_turn(torch.float32, torch.bfloat16)
    return simple(draw, "", [logits(draw)], partial(ops.argmax, dim=1), partial(torch.argmax, dim=1), dtype=dtype)


def softmax(draw: Draw) -> Case:
    name, dims = draw.in_turn(("softmax", tokens(draw)), ("log_softmax", logits(draw)), ("softmax", logits(draw)))
    return simple(draw, name, [dims], partial(getattr(ops, name), dim=1), partial(getattr(torch, name), dim=1))


def cat(draw: Draw) -> Case:
    """A skip connection, which joins channels."""
    layout, dims = draw.in_turn("NHWC", "NCHW"), list(draw.feature_map())

    def ours(*maps: Tensor) -> Tensor:
        return ops.cat(maps, 1, memory_format="preserve")

    return simple(draw, layout, [dims, dims], ours, lambda *maps: torch.cat(maps, 1), layout=layout)


def embedding(draw: Draw) -> Case:
    table, dtype = [draw.vocabulary(), min(draw.width(), 4096)], draw.half()
    count = draw.rows(table[1])

    def inputs() -> list[Tensor]:
        return [torch.randint(table[0], (count,), device=draw.device), draw.tensor(table, dtype)]

    return Case(f"{count} of {table}", dtype, inputs, plain(ops.embedding), {"eager": plain(functional.embedding)})


def rotary(draw: Draw) -> Case:
    layout, size = draw.in_turn("BSHD", "BHSD"), draw.choice(64, 128)
    length = draw.tiny(draw.length(512, 8192), 9)
    dims, angles = [draw.size(1, 4), draw.tiny(draw.size(8, 32, 4), 2), length, size], [1, 1, length, size // 2]

    def theirs(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    ours = partial(ops.rotary_embedding, memory_format="preserve")
    case = simple(draw, layout, [dims, angles, angles], ours, theirs, layout=layout)
    case.peers["compiled"] = compiled(draw.device, theirs)
    return case


def adamw(draw: Draw) -> Case:
    width, layers = draw.tiny(draw.size(512, 1280, 128), 8), draw.size(1, 4)
    all_dims = layers * [[3 * width, width], [width, width], [4 * width, width], [width, 4 * width], [width], [width]]
    # A step this long moves the parameters by far more than the tolerance.
    rate, step = 0.1, 10

    def inputs() -> list[list[Tensor]]:
        params, grads, means, spreads = ([draw.tensor(dims, torch.float32) for dims in all_dims] for _ in range(4))
        return [params, grads, means, [spread.exp() for spread in spreads]]

    def ours(params: list[Tensor], grads: list[Tensor], means: list[Tensor], squares: list[Tensor]) -> list[Tensor]:
        ops.adamw(params, grads, means, squares, rate, step)
        return params + means + squares

    def fused(params: list[Tensor], grads: list[Tensor], means: list[Tensor], squares: list[Tensor]) -> Call:
        steps = [torch.full((), float(step), device=draw.device)] * len(params)
        settings = {"lr": rate, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01, "eps": 1e-8}

        def call() -> list[Tensor]:
            torch._fused_adamw_(params, grads, means, squares, [], steps, **settings, amsgrad=False, maximize=False)
            return params + means + squares

        return call

    return Case(f"{layers} layers of width {width}", torch.float32, inputs, plain(ours), {"fused": fused})
