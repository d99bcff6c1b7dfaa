"""Llama's decode step and prefill."""

import math
from collections.abc import Iterator

import torch
from kernels import EPS
from rows import Measurement, Ratio, Row, ours
from timing import DEVICE, capture, random, time_until_idle
from torch import Tensor
from torch.nn import functional


def weight(rows: int, columns: int) -> Tensor:
    return math.sqrt(3 / columns) / 2 * random(rows, columns)


class Llama:
    """Four layers of Llama-3-8B with random weights, as `llama --bench` has them."""

    WIDTH, HEADS, KEY_HEADS, SIZE, MLP, VOCABULARY = 4096, 32, 8, 128, 14336, 256

    def __init__(self, batch: int, cached: int, new: int) -> None:
        self.cached = cached
        # A product of equal rows draws less power, and so runs at a higher clock.
        positions = torch.arange(cached, cached + new, device=DEVICE)
        self.tokens = (positions % self.VOCABULARY).repeat(batch, 1)
        self.embeddings, self.logits = (
            weight(self.VOCABULARY, self.WIDTH) for _ in range(2)
        )
        self.norm = 1 + 0.1 * random(self.WIDTH)
        pairs = torch.arange(0, self.SIZE, 2, device=DEVICE).repeat(2)
        angles = positions[:, None, None] * 500_000 ** (-pairs / self.SIZE)
        self.cos, self.sin = angles.cos().bfloat16(), angles.sin().bfloat16()
        shapes = [
            ((self.HEADS + 2 * self.KEY_HEADS) * self.SIZE, self.WIDTH),
            (self.WIDTH, self.WIDTH),
            (2 * self.MLP, self.WIDTH),
            (self.WIDTH, self.MLP),
        ]
        cache = (batch, self.KEY_HEADS, cached + new, self.SIZE)
        self.layers = [
            [*(weight(*dims) for dims in shapes), random(*cache), random(*cache)]
            for _ in range(4)
        ]

    def normed(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, (self.WIDTH,), self.norm, EPS)

    def attend(self, fused: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        counts = [self.HEADS + self.KEY_HEADS, self.KEY_HEADS]
        both, value = fused.unflatten(-1, (-1, self.SIZE)).split(counts, 2)
        first, second = both.chunk(2, -1)
        both = both * self.cos + torch.cat([-second, first], -1) * self.sin
        query, key = both.transpose(1, 2).split([self.HEADS, self.KEY_HEADS], 1)
        keys[:, :, self.cached :] = key
        values[:, :, self.cached :] = value.transpose(1, 2)
        attended = functional.scaled_dot_product_attention(
            query, keys, values, is_causal=self.cached == 0, enable_gqa=True
        )
        return attended.transpose(1, 2).flatten(2)

    def step(self) -> Tensor:
        x = functional.embedding(self.tokens, self.embeddings)
        for inward, outward, gated, down, keys, values in self.layers:
            fused = functional.linear(self.normed(x), inward)
            x = x + functional.linear(self.attend(fused, keys, values), outward)
            gate, up = functional.linear(self.normed(x), gated).chunk(2, -1)
            x = x + functional.linear(functional.silu(gate) * up, down)
        return functional.linear(self.normed(x[:, -1]), self.logits).argmax(-1)


def measure_llama(name: str, batch: int, cached: int, new: int) -> Measurement:
    own = ours("example/llama --bench", name)[0]
    model = Llama(batch, cached, new)
    peer = time_until_idle(capture([model.step]).replay)
    return own, peer, [Ratio("speed", peer / own, at_least=1.15)]


def llama_rows() -> Iterator[Row]:
    yield "decode 1, graph", lambda: measure_llama("llama_decode_1", 1, 1024, 1)
    yield "decode 32, graph", lambda: measure_llama("llama_decode_32", 32, 1024, 1)
    yield "prefill 2048, graph", lambda: measure_llama("llama_prefill", 1, 0, 2048)
