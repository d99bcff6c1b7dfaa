"""Reading and writing by index, running sums and sorts."""

from functools import partial

import torch
from case import Case, gradients, plain
from draw import Draw
from others import logits, simple, tokens
from torch import Tensor
from torch.nn import functional

from oparg import ops


def permutations(draw: Draw, dims: list[int]) -> Tensor:
    return torch.rand(dims, device=draw.device).argsort(-1)


def gather(draw: Draw) -> Case:
    dims, dtype = draw.in_turn(logits(draw), tokens(draw)), draw.dtype()
    return Case(
        f"a permutation of each row of {dims}",
        dtype,
        lambda: [draw.tensor(dims, dtype), permutations(draw, dims)],
        plain(lambda x, index: ops.gather(x, 1, index)),
        {"eager": plain(lambda x, index: x.gather(1, index))},
    )


def scatter(draw: Draw) -> Case:
    """Undoes a sort of each row, or adds whole rows as a mixture of experts does."""
    name, dims = draw.in_turn("scatter", "scatter_add"), tokens(draw)
    dim = int(name == "scatter")

    def inputs() -> list[Tensor]:
        rows = torch.randint(dims[0], (dims[0], 1), device=draw.device).expand(dims)
        index = permutations(draw, dims) if dim else rows
        return [draw.tensor(dims, torch.float32), index, draw.tensor(dims, torch.float32)]

    ours = plain(lambda x, index, src: getattr(ops, name)(x, dim, index, src))
    theirs = plain(lambda x, index, src: getattr(torch, name)(x, dim, index, src))
    return Case(f"{name} along dim {dim} of {dims}", torch.float32, inputs, ours, {"eager": theirs})


def index_put(draw: Draw) -> Case:
    dims, dtype, accumulate = tokens(draw), draw.dtype(), draw.in_turn(False, True)
    count = dims[0] // 2

    def inputs() -> list[Tensor]:
        return [draw.tensor(dims, dtype), permutations(draw, dims[:1])[:count], draw.tensor([count, dims[1]], dtype)]

    ours = plain(lambda x, rows, values: ops.index_put(x, [rows], values, accumulate, out=x))
    theirs = plain(lambda x, rows, values: x.index_put_((rows,), values, accumulate))
    return Case(f"{count} rows of {dims}, {accumulate=}", dtype, inputs, ours, {"eager": theirs})


def embedding_backward(draw: Draw) -> Case:
    table, dtype = [draw.vocabulary(), min(draw.width(), 2048)], draw.in_turn(torch.float32, torch.bfloat16)
    count = draw.rows(table[1])
    # Each doubling of a token's rank is as likely as any other, as in text.
    ids = torch.logspace(0, 1, count, base=table[0], device=draw.device).long().clamp(max=table[0]).flip(0) - 1
    return Case(
        f"{count} of {table}",
        dtype,
        lambda: [draw.tensor([count, table[1]], dtype), draw.tensor(table, dtype)],
        plain(lambda grad_out, _: ops.embedding_backward(grad_out, ids, table[0])),
        {"eager": gradients(partial(functional.embedding, ids))},
    )


def long_vector(draw: Draw) -> list[int]:
    return [draw.tiny(draw.size(2**18, 2**24), 5000)]


def cumsum(draw: Draw) -> Case:
    dims, dim = draw.in_turn((logits(draw), 1), (long_vector(draw), 0), (tokens(draw), 0))
    ours, theirs = partial(ops.cumsum, dim=dim), partial(torch.cumsum, dim=dim)
    return simple(draw, f"along dim {dim} of", [dims], ours, theirs, dtype=torch.float32)


def sort(draw: Draw) -> Case:
    dims = draw.in_turn(logits(draw), long_vector(draw), tokens(draw))
    return simple(draw, "", [dims], ops.sort, partial(torch.sort, stable=True), dtype=torch.float32)
