"""GPT-2's decode step."""

import functools
import itertools
from collections.abc import Iterator

import torch
from kernels import layer_norm
from rows import Measurement, Ratio, Row, ours
from timing import DEVICE, capture, random, time_until_idle
from torch import Tensor
from torch.nn import functional

WIDTH, HEADS, LAYERS, VOCABULARY, CONTEXT, CACHED = 768, 12, 12, 50257, 1024, 128


# The dims of each weight in a layer. Each has a bias, as long as its first dim.
LAYER_WEIGHTS = {
    "norm_1": (WIDTH,),
    "qkv": (3 * WIDTH, WIDTH),
    "projection": (WIDTH, WIDTH),
    "norm_2": (WIDTH,),
    "up": (4 * WIDTH, WIDTH),
    "down": (WIDTH, 4 * WIDTH),
}


def weight_and_bias(*dims: int) -> tuple[Tensor, Tensor]:
    return 0.02 * random(*dims), 0.02 * random(dims[0])


class Layer:
    """One layer of GPT-2, decoding the position after the cached ones."""

    def __init__(self) -> None:
        self.parts = {
            name: weight_and_bias(*dims) for name, dims in LAYER_WEIGHTS.items()
        }
        self.keys = random(1, HEADS, CONTEXT, WIDTH // HEADS)
        self.values = random(1, HEADS, CONTEXT, WIDTH // HEADS)

    def step(self, x: Tensor) -> Tensor:
        parts, seen = self.parts, CACHED + 1
        fused = functional.linear(layer_norm(x, *parts["norm_1"]), *parts["qkv"])
        query, key, value = fused.view(1, 3, HEADS, 1, WIDTH // HEADS).unbind(1)
        self.keys[:, :, CACHED:seen] = key
        self.values[:, :, CACHED:seen] = value
        attended = functional.scaled_dot_product_attention(
            query, self.keys[:, :, :seen], self.values[:, :, :seen]
        )
        x = x + functional.linear(attended.reshape(1, WIDTH), *parts["projection"])
        hidden = functional.linear(layer_norm(x, *parts["norm_2"]), *parts["up"])
        hidden = functional.gelu(hidden, approximate="tanh")
        return x + functional.linear(hidden, *parts["down"])


class Gpt2:
    """GPT-2's shape, with random weights and caches."""

    def __init__(self) -> None:
        self.tokens = 0.02 * random(VOCABULARY, WIDTH)
        self.positions = 0.02 * random(CONTEXT, WIDTH)
        self.layers = [Layer() for _ in range(LAYERS)]
        self.norm = weight_and_bias(WIDTH)

    def parameters(self) -> list[Tensor]:
        pairs = [pair for layer in self.layers for pair in layer.parts.values()]
        return [self.tokens, self.positions, *itertools.chain(*pairs), *self.norm]

    def step(self, token: Tensor) -> Tensor:
        x = functional.embedding(token, self.tokens) + self.positions[CACHED]
        for layer in self.layers:
            x = layer.step(x)
        return functional.linear(layer_norm(x, *self.norm), self.tokens).argmax(-1)


def measure_gpt2(name: str, target: float, *, as_graph: bool) -> Measurement:
    own = ours("example/gpt2 --bench", name)[0]
    step = functools.partial(Gpt2().step, torch.tensor([1], device=DEVICE))
    peer = time_until_idle(capture([step]).replay if as_graph else step)
    return own, peer, [Ratio("time", own / peer, at_most=target)]


def gpt2_rows() -> Iterator[Row]:
    yield "plain, eager", lambda: measure_gpt2("gpt2_plain", 0.2, as_graph=False)
    yield "recorded, graph", lambda: measure_gpt2("gpt2_recorded", 0.6, as_graph=True)
