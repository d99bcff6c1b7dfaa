"""Paged and packed attention. Their peers are our own dense calls on the same values."""

import itertools
from collections.abc import Sequence
from functools import partial

import torch
from attention import Shape, draw_prompt, draw_step
from case import Call, Case
from draw import Draw
from torch import Tensor

from oparg import ops


def integers(values: Sequence[int], device: str) -> Tensor:
    return torch.tensor(values, dtype=torch.int32, device=device)


def offsets_of(lengths: Sequence[int], device: str) -> Tensor:
    return integers([0, *itertools.accumulate(lengths)], device)


def packed(heads: Tensor, lengths: Sequence[int]) -> Tensor:
    return torch.cat([heads[entry, :, :length].transpose(0, 1) for entry, length in enumerate(lengths)])


def in_pages(shape: Shape, heads: Sequence[Tensor], size: int) -> list[Tensor]:
    """The keys and values in shuffled pages, and their table."""
    count = -(-shape.keys // size)
    order = torch.randperm(shape.batch * count, device=shape.draw.device)
    pools = []
    for dense in heads:
        whole = torch.nn.functional.pad(dense, (0, 0, 0, count * size - shape.keys))
        pages = whole.unflatten(2, (count, size)).transpose(1, 2).flatten(0, 1)
        pools.append(shape.draw.tensor(pages.shape, shape.dtype, shape.layout).index_copy_(0, order, pages))
    return [*pools, order.view(shape.batch, count).int()]


def paged_case(shape: Shape) -> Case:
    size, device = shape.draw.in_turn(16, 64, 256), shape.draw.device
    lengths = partial(integers, [shape.keys] * shape.batch, device)

    def ours(query: Tensor, *heads: Tensor) -> Call:
        rows = packed(query, [shape.queries] * shape.batch)
        keys, values, table = in_pages(shape, heads, size)
        attend = partial(ops.paged_attention, rows, keys, values, table, lengths(), is_causal=shape.is_causal)
        return lambda: attend().unflatten(0, (shape.batch, shape.queries)).transpose(1, 2)

    def dense(*heads: Tensor) -> Call:
        if shape.queries == 1:
            query, key, value = heads
            return partial(ops.decode_attention, query, key, value, lengths())
        return partial(ops.attention, *heads, **shape.options(), out=...)

    return Case(f"{shape} pages of {size}", shape.dtype, shape.inputs, ours, {"dense": dense})


def paged_decode(draw: Draw) -> Case:
    shape = draw_step(draw)
    shape.is_causal = True
    return paged_case(shape)


def paged_prompt(draw: Draw) -> Case:
    return paged_case(draw_prompt(draw))


def paged_mixed(draw: Draw) -> Case:
    """A part of one prompt, and a token of each other sequence. The dense side makes a call for each kind."""
    shape = draw_step(draw, 1024, 8192)
    shape.batch, shape.queries = shape.batch + 1, draw.tiny(draw.size(128, 1024), 19)
    size, counts = draw.in_turn(16, 64, 256), [shape.queries] + [1] * (shape.batch - 1)
    lengths = partial(integers, [shape.keys] * shape.batch, draw.device)

    def ours(query: Tensor, *heads: Tensor) -> Call:
        indices = (lengths(), offsets_of(counts, draw.device))
        keys, values, table = in_pages(shape, heads, size)
        attend = partial(ops.paged_attention, packed(query, counts), keys, values, table, *indices)
        return lambda: attend().split([shape.queries, shape.batch - 1])

    def dense(query: Tensor, key: Tensor, value: Tensor) -> Call:
        prompt = partial(ops.attention, query[:1], key[:1], value[:1], window_right=0, bottom_right=True, out=...)
        tokens = partial(ops.decode_attention, query[1:, :, :1], key[1:], value[1:], lengths()[1:])
        return lambda: (prompt()[0].transpose(0, 1), tokens()[:, :, 0])

    return Case(f"{shape} pages of {size}", shape.dtype, shape.inputs, ours, {"dense": dense})


def ragged(draw: Draw) -> Case:
    """Sequences of equal lengths, so that both sides do the same work."""
    shape = draw_prompt(draw)
    lengths = [shape.queries] * shape.batch

    def ours(*heads: Tensor) -> Call:
        offsets = offsets_of(lengths, draw.device)
        query, key, value = (packed(tensor, lengths) for tensor in heads)
        arguments = (query, key, value, offsets, offsets, shape.queries, shape.keys)
        attend: Call = partial(ops.varlen_attention, *arguments, window_right=0 if shape.is_causal else None, out=...)
        return lambda: attend().unflatten(0, (shape.batch, shape.queries)).transpose(1, 2)

    def dense(*heads: Tensor) -> Call:
        return partial(ops.attention, *heads, **shape.options(), out=...)

    return Case(str(shape), shape.dtype, shape.inputs, ours, {"dense": dense})
