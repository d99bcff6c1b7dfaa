"""Attention over prompts, its gradients, and decoding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from case import Call, Case, Side, gradients, plain
from draw import Draw
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from oparg import ops

# Query heads and key heads that models have, by the size of a head.
HEADS = {
    64: [(12, 12), (16, 16), (20, 20), (14, 2), (32, 8), (64, 8)],
    128: [(16, 16), (32, 32), (24, 8), (28, 4), (32, 8), (40, 8), (64, 8)],
    256: [(16, 16), (8, 1), (8, 4), (16, 8)],
}


@dataclass
class Shape:
    """One attention. A causal one has its last query at its last key, and a window counts that key."""

    draw: Draw
    size: int
    layout: str
    heads: int
    key_heads: int
    dtype: torch.dtype
    batch: int = 1
    queries: int = 1
    keys: int = 1
    is_causal: bool = False
    window: int | None = None

    def __str__(self) -> str:
        mask = f" window {self.window}" if self.window else " causal" if self.is_causal else ""
        heads = f"{self.heads}/{self.key_heads}x{self.size}"
        return f"{self.layout} batch {self.batch} heads {heads} {self.queries} over {self.keys}{mask}"

    def query(self) -> Tensor:
        return self.draw.tensor((self.batch, self.heads, self.queries, self.size), self.dtype, self.layout)

    def inputs(self, spare: int = 0) -> list[Tensor]:
        dims = (self.batch, self.key_heads, self.keys + spare, self.size)
        return [self.query(), *(self.draw.tensor(dims, self.dtype, self.layout) for _ in range(2))]

    def options(self) -> dict[str, Any]:
        return {
            "window_left": self.window - 1 if self.window else None,
            "window_right": 0 if self.is_causal else None,
            "bottom_right": self.is_causal and self.queries != self.keys,
            "memory_format": "preserve",
        }


def draw_heads(draw: Draw) -> Shape:
    size, layout = draw.in_turn(64, 128, 256), draw.in_turn("BHSD", "BSHD")
    heads, key_heads = draw.choice(*HEADS[size])
    fewer = draw.tiny(key_heads, 2)
    return Shape(draw, size, layout, heads // key_heads * fewer, fewer, draw.half())


def draw_prompt(draw: Draw, low: int = 256) -> Shape:
    shape = draw_heads(draw)
    shape.is_causal = draw.in_turn(True, False)
    shape.queries = shape.keys = draw.tiny(draw.length(low, 8192), 21)
    shape.batch = draw.tiny(max(1, draw.size(2048, 16384) // shape.queries), 2)
    return shape


def draw_step(draw: Draw, low: int = 512, high: int = 32768) -> Shape:
    shape = draw_heads(draw)
    shape.keys = draw.tiny(draw.size(low, high), 45)
    most = 2**28 // (shape.keys * shape.key_heads * shape.size)
    shape.batch = draw.tiny(max(1, min(draw.choice(1, draw.size(2, 16), draw.size(16, 128)), most)), 2)
    return shape


def back_ends(shape: Shape) -> dict[str, Callable[..., Tensor]]:
    """PyTorch's ways from a query, a key and a value to the result."""
    needs_mask = shape.queries > 1 and shape.is_causal and (shape.window is not None or shape.queries != shape.keys)
    is_causal = shape.queries > 1 and shape.is_causal and not needs_mask

    @cache
    def mask() -> Tensor:
        # Additive and with aligned rows, or PyTorch would make such a copy in each call.
        dims = (shape.queries, shape.keys + -shape.keys % 16)
        seen = torch.ones(dims, dtype=torch.bool, device=shape.draw.device).tril(shape.keys - shape.queries)
        if shape.window:
            seen = seen.triu(shape.keys - shape.queries - shape.window + 1)
        return torch.where(seen, 0.0, -torch.inf).to(shape.dtype)[:, : shape.keys]

    def attend(back_end: SDPBackend, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if shape.queries == 1 and shape.window:
            key, value = key[:, :, -shape.window :], value[:, :, -shape.window :]
        is_grouped = shape.heads != shape.key_heads
        with sdpa_kernel(back_end):
            return functional.scaled_dot_product_attention(
                query, key, value, mask() if needs_mask else None, is_causal=is_causal, enable_gqa=is_grouped
            )

    def flash_band(*heads: Tensor) -> Tensor:
        """The flash kernel skips what is outside a band, though the public function cannot ask it to."""
        query, key, value = (tensor.transpose(1, 2) for tensor in heads)
        window = {"window_size_left": shape.window - 1, "window_size_right": 0} if shape.window else {}
        results = torch.ops.aten._flash_attention_forward(
            query, key, value, None, None, shape.queries, shape.keys, 0.0, True, False, **window
        )
        return results[0].transpose(1, 2)

    kinds = {
        "flash": SDPBackend.FLASH_ATTENTION,
        "efficient": SDPBackend.EFFICIENT_ATTENTION,
        "cudnn": SDPBackend.CUDNN_ATTENTION,
    }
    # It stores every score, and the keys for each query head.
    if shape.batch * shape.heads * shape.keys * max(shape.queries, shape.size) <= 2**24:
        kinds = {"math": SDPBackend.MATH} | kinds
    ways: dict[str, Callable[..., Tensor]] = {name: partial(attend, kind) for name, kind in kinds.items()}
    return (ways | {"flash band": flash_band}) if needs_mask else ways


def forward_case(shape: Shape, ours: Callable[..., Tensor]) -> Case:
    peers = {name: plain(way) for name, way in back_ends(shape).items()}
    return Case(str(shape), shape.dtype, shape.inputs, plain(ours), peers)


def through_sdpa(shape: Shape) -> Case:
    sdpa = ops.scaled_dot_product_attention
    return forward_case(shape, partial(sdpa, is_causal=shape.is_causal, enable_gqa=True, memory_format="preserve"))


def through_attention(shape: Shape) -> Case:
    return forward_case(shape, partial(ops.attention, **shape.options(), out=...))


def attention(draw: Draw) -> Case:
    return through_sdpa(draw_prompt(draw))


def attention_window(draw: Draw) -> Case:
    shape = draw_prompt(draw, low=2048)
    shape.is_causal, shape.window = True, draw.tiny(draw.size(128, shape.keys // 2, 128), 8)
    return through_attention(shape)


def attention_cross(draw: Draw) -> Case:
    """An image's patches, over the tokens of a caption."""
    shape = draw_prompt(draw, low=1024)
    shape.is_causal, shape.keys = False, draw.tiny(draw.size(77, 512), 9)
    return through_sdpa(shape)


def attention_backward(draw: Draw) -> Case:
    shape = draw_prompt(draw)

    def ours(grad_out: Tensor, *heads: Tensor) -> Call:
        query, key, value = heads
        out, logsumexp, _ = ops.attention(query, key, value, **shape.options(), out=(..., ..., None))
        backward = partial(ops.attention_backward, grad_out, query, key, value, out, logsumexp, **shape.options())
        return lambda: backward()[:3]

    peers = {name: gradients(way) for name, way in back_ends(shape).items()}
    return Case(str(shape), shape.dtype, lambda: [shape.query(), *shape.inputs()], ours, peers)


def cache_case(shape: Shape) -> Case:
    """The caches have room to spare. PyTorch takes no lengths, so it gets views of the filled part."""
    shape.is_causal = True

    def inputs() -> list[Tensor]:
        lengths = torch.full((shape.batch,), shape.keys, dtype=torch.int32, device=shape.draw.device)
        return [*shape.inputs(spare=-shape.keys % shape.draw.tiny(1024, 16)), lengths]

    def filled(way: Callable[..., Tensor]) -> Side:
        return lambda query, key, value, _: partial(way, query, key[:, :, : shape.keys], value[:, :, : shape.keys])

    peers = {name: filled(way) for name, way in back_ends(shape).items()}
    return Case(str(shape), shape.dtype, inputs, plain(ops.decode_attention), peers)


def decode(draw: Draw) -> Case:
    return cache_case(draw_step(draw))


def decode_draft(draw: Draw) -> Case:
    """A few guessed tokens, checked at once."""
    shape = draw_step(draw)
    shape.queries = draw.size(2, 8)
    return cache_case(shape)


def decode_sdpa(draw: Draw) -> Case:
    return through_sdpa(draw_step(draw))


def decode_window(draw: Draw) -> Case:
    window = draw.size(128, 4096, 128)
    shape = draw_step(draw, window + 1, 8 * window)
    shape.is_causal, shape.window = True, draw.tiny(window, 8)
    return through_attention(shape)
