#!/usr/bin/env python3
"""Sets PyTorch beside oparg's benchmarks, on the same GPU in the same run.

Run it in the folder that `scripts/gpu-bundle` makes. It times PyTorch as
`benches/common/device_time.rs` times oparg. Times are in microseconds. The
exit status is 1 if a row could not be measured; a missed target is only shown.
"""

import argparse
import functools
import itertools
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

BUNDLE = Path(__file__).resolve().parent
DEVICE = "cuda"
SHAPES = [(16384, 4096), (4096, 1023), (64, 131072), (1048576, 16)]
# Buffers take turns until this much has moved, so that no cache holds them.
ROTATION_BYTES = 512 << 20
# A slow call gets fewer rounds once this many seconds have gone by.
PATIENCE = 0.3
EPS = 1e-5

Call = Callable[[], object]
Shape = tuple[int, int]


def random(*dims: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.empty(dims, dtype=dtype, device=DEVICE).uniform_(-2, 2)


def capture(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    """One graph of all the calls, after a warm-up on a side stream."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for call in [*calls, calls[0]]:
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        # While all results are alive each has its own buffer, so they rotate too.
        results = [call() for call in calls]
    del results
    return graph


def device_time(moved_bytes: int, make_call: Callable[[], Call]) -> float:
    """The median time of a call on the device. `make_call` binds fresh tensors."""
    sets = max(2, math.ceil(ROTATION_BYTES / moved_bytes))
    calls = [make_call() for _ in range(sets)]
    graph = capture(calls)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times: list[float] = []
    deadline = time.perf_counter() + PATIENCE
    while len(times) < 3 or (len(times) < 15 and time.perf_counter() < deadline):
        # The first round keeps the device busy while the timed ones are queued.
        graph.replay()
        start.record()
        for _ in range(4):
            graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / (4 * sets))
    return statistics.median(times)


def time_until_idle(call: Call) -> float:
    """The median time from making a call until the device has finished it."""
    times = []
    for _ in range(110):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[10:])


@functools.cache
def output_of(program: str, *arguments: str) -> list[list[str]]:
    """The words of each line that a program prints, up to any failure."""
    environment = {"OPARG_DEVICE": "hip:0" if torch.version.hip else "cuda:0"}
    torch.cuda.empty_cache()
    try:
        output = subprocess.run(
            [str(BUNDLE / program), *arguments],
            env=environment | dict(os.environ),
            stdout=subprocess.PIPE,
            timeout=60,
            check=False,
        ).stdout
    except subprocess.TimeoutExpired as error:
        print(error, file=sys.stderr)
        output = error.stdout or b""
    except OSError as error:
        print(error, file=sys.stderr)
        output = b""
    return [line.split() for line in output.decode().splitlines()]


def ours(command: str, *label: str) -> list[float]:
    """The numbers on the line of a command's output that starts with `label`."""
    for words in output_of(*command.split()):
        if tuple(words[: len(label)]) == label:
            return [float(word) for word in words[len(label) :]]
    raise LookupError(f"`{command}` printed no line for {' '.join(label)}")


@dataclass
class Ratio:
    """A measured ratio, and the bound that its target sets."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        text = f"{self.name} {self.value:5.2f}x"
        if self.at_least is not None:
            bound, is_met = f">= {self.at_least:.2f}", self.value >= self.at_least
        elif self.at_most is not None:
            bound, is_met = f"<= {self.at_most:.2f}", self.value <= self.at_most
        else:
            return text
        return f"{text} ({bound}) {'met' if is_met else 'MISSED':<6}"


# Our time, the peer's, and their ratios.
Measurement = tuple[float, float, list[Ratio]]
Row = tuple[str, Callable[[], Measurement]]


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, EPS)


# For each row of `bench/kernels`: the tensors of the shape that it must move, its
# inputs, and the call.
KERNELS: dict[str, tuple[int, str, Callable[..., object]]] = {
    "add": (3, "full full", lambda x, y: x + y),
    "add_row": (2, "full row", lambda x, y: x + y),
    "transpose": (2, "full", lambda x: x.t().contiguous()),
    "gelu": (2, "full", lambda x: functional.gelu(x)),
    "softmax": (2, "full", lambda x: x.softmax(-1)),
    "layer_norm": (2, "full row row", layer_norm),
    "rms_norm": (2, "full row", rms_norm),
    "add_layer_norm": (
        4,
        "full full row row",
        lambda x, y, weight, bias: (total := x + y, layer_norm(total, weight, bias)),
    ),
    "add_rms_norm": (
        4,
        "full full row",
        lambda x, y, weight: (total := x + y, rms_norm(total, weight)),
    ),
    "sum_last": (1, "full", lambda x: x.sum(1)),
    "sum_first": (1, "full", lambda x: x.sum(0)),
    "cat": (2, "left right", lambda x, y: torch.cat([x, y], -1)),
}


@functools.cache
def kernel_time(name: str, shape: Shape, *, compiled: bool) -> float:
    tensors, inputs, function = KERNELS[name]
    rows, columns = shape
    dims = {
        "full": (rows, columns),
        "row": (columns,),
        "left": (rows, columns // 2),
        "right": (rows, columns - columns // 2),
    }
    if compiled:
        function = torch.compile(function, dynamic=False, fullgraph=True)

    def make_call() -> Call:
        arguments = [random(*dims[kind]) for kind in inputs.split()]
        return lambda: function(*arguments)

    return device_time(2 * rows * columns * tensors, make_call)


def measure_kernel(name: str, shape: Shape) -> Measurement:
    own, _, of_copy = ours("bench/kernels", name, f"{shape[0]}x{shape[1]}")
    peer = kernel_time(name, shape, compiled=False)
    if shape != SHAPES[0]:
        return own, peer, [Ratio("speed", peer / own, at_least=0.9)]
    floor = 0.75 if name.startswith("sum") else 0.85
    speed = Ratio("speed", peer / own, at_least=0.97)
    return own, peer, [speed, Ratio("of a copy", of_copy, at_least=floor)]


def measure_compiled(name: str) -> Measurement:
    own, eager, _ = measure_kernel(name, SHAPES[0])
    peer = kernel_time(name, SHAPES[0], compiled=True)
    speed = Ratio("speed beside the faster", min(peer, eager) / own, at_least=0.97)
    return own, peer, [speed]


def kernel_rows() -> Iterator[Row]:
    for shape in SHAPES:
        for name in KERNELS:
            label = f"{name} {shape[0]}x{shape[1]}"
            yield label, functools.partial(measure_kernel, name, shape)


def compiled_rows() -> Iterator[Row]:
    for name in KERNELS:
        yield name, functools.partial(measure_compiled, name)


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


def matmul_time() -> float:
    return device_time(
        2 * 3 * 4096**2,
        lambda: functools.partial(torch.matmul, random(4096, 4096), random(4096, 4096)),
    )


def adamw_time() -> float:
    shapes = [parameter.shape for parameter in Gpt2().parameters()]

    def make_call() -> Call:
        parameters = [random(*shape, dtype=torch.float32) for shape in shapes]
        for parameter in parameters:
            parameter.grad = random(*parameter.shape, dtype=torch.float32)
        step: Call = torch.optim.AdamW(parameters, fused=True, capturable=True).step
        return step

    # It reads four lists and writes three.
    return device_time(4 * 7 * sum(shape.numel() for shape in shapes), make_call)


LARGE_HEADS = (4, 32, 2048, 128)


def attention_time(
    *dims: int, is_causal: bool = True, mask: Tensor | None = None
) -> float:
    def make_call() -> Call:
        query, key, value = (random(*dims) for _ in range(3))
        return lambda: functional.scaled_dot_product_attention(
            query, key, value, mask, is_causal=is_causal
        )

    return device_time(2 * 4 * math.prod(dims), make_call)


def window_time() -> float:
    """Its attention has no window, so it gets a mask, and keys for every head."""
    mask = torch.ones(8192, 8192, dtype=torch.bool, device=DEVICE).tril().triu(-4096)
    return attention_time(1, 32, 8192, 128, is_causal=False, mask=mask)


def attention_backward_time(dtype: torch.dtype) -> float:
    """A graph can hold a backward pass only with its forward one, which is taken off."""

    def make_call(*, backward: bool) -> Call:
        grad_out, *heads = (random(*LARGE_HEADS, dtype=dtype) for _ in range(4))

        def call() -> object:
            query, key, value = (head.detach().requires_grad_() for head in heads)
            out = functional.scaled_dot_product_attention(
                query, key, value, is_causal=True
            )
            inputs = (query, key, value)
            return torch.autograd.grad(out, inputs, grad_out) if backward else out

        return call

    moved_bytes = dtype.itemsize * 8 * math.prod(LARGE_HEADS)
    both = device_time(moved_bytes, lambda: make_call(backward=True))
    return both - device_time(moved_bytes, lambda: make_call(backward=False))


def matmul_gelu_time(approximate: str) -> float:
    def make_call() -> Call:
        a, b, bias = random(4096, 4096), random(4096, 4096), random(4096)
        return lambda: functional.gelu(torch.addmm(bias, a, b), approximate=approximate)

    return device_time(2 * 3 * 4096**2, make_call)


def product_row(
    program: str, name: str, peer_time: Callable[[], float], target: float
) -> Row:
    """A product runs at the GPU's power limit, where the clock drifts, so the two take turns."""

    def measure() -> Measurement:
        # The extra filter matches nothing, and makes each turn a run of its own.
        commands = [f"bench/{program} {name} turn{turn}" for turn in range(11)]
        pairs = [(ours(command, name)[0], peer_time()) for command in commands]
        own, peer = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratios = sorted(theirs / mine for mine, theirs in pairs)
        spread = [Ratio("from", ratios[0]), Ratio("to", ratios[-1])]
        return own, peer, [Ratio("speed", peer / own, at_least=target), *spread]

    return name, measure


def fusion_rows() -> Iterator[Row]:
    for name, form in [("matmul_gelu", "none"), ("matmul_gelu_tanh", "tanh")]:
        yield product_row("fusion", name, functools.partial(matmul_gelu_time, form), 1)


def model_rows() -> Iterator[Row]:
    def row(name: str, peer_time: Callable[[], float], target: float | None) -> Row:
        def measure() -> Measurement:
            own, peer = ours("bench/models", name)[0], peer_time()
            return own, peer, [Ratio("speed", peer / own, at_least=target)]

        return name, measure

    yield product_row("models", "matmul", matmul_time, 0.95)
    yield row("adamw", adamw_time, 0.95)
    attention_times: dict[str, Callable[[], float]] = {
        "attention": lambda: attention_time(*LARGE_HEADS),
        "attention_full": lambda: attention_time(*LARGE_HEADS, is_causal=False),
        "attention_gpt2": lambda: attention_time(1, 12, 1024, 64),
        "attention_window": window_time,
        "attention_backward": lambda: attention_backward_time(torch.bfloat16),
        "attention_backward_f32": lambda: attention_backward_time(torch.float32),
    }
    for name, peer_time in attention_times.items():
        yield row(name, peer_time, None)


def measure_gpt2(name: str, target: float, *, as_graph: bool) -> Measurement:
    own = ours("example/gpt2 --bench", name)[0]
    step = functools.partial(Gpt2().step, torch.tensor([1], device=DEVICE))
    peer = time_until_idle(capture([step]).replay if as_graph else step)
    return own, peer, [Ratio("time", own / peer, at_most=target)]


def gpt2_rows() -> Iterator[Row]:
    yield "plain, eager", lambda: measure_gpt2("gpt2_plain", 0.2, as_graph=False)
    yield "recorded, graph", lambda: measure_gpt2("gpt2_recorded", 0.6, as_graph=True)


class Llama:
    """Four layers of Llama-3-8B with random weights, as `llama --bench` has them."""

    WIDTH, HEADS, KEY_HEADS, SIZE, MLP, VOCABULARY = 4096, 32, 8, 128, 14336, 256

    def __init__(self, batch: int, cached: int, new: int) -> None:
        self.cached = cached
        self.tokens = torch.ones(batch, new, dtype=torch.long, device=DEVICE)
        self.embeddings, self.logits = (
            0.02 * random(self.VOCABULARY, self.WIDTH) for _ in range(2)
        )
        self.norm = random(self.WIDTH)
        self.cos, self.sin = (0.5 * random(new, 1, self.SIZE) for _ in range(2))
        shapes = [
            ((self.HEADS + 2 * self.KEY_HEADS) * self.SIZE, self.WIDTH),
            (self.WIDTH, self.WIDTH),
            (2 * self.MLP, self.WIDTH),
            (self.WIDTH, self.MLP),
        ]
        cache = (batch, self.KEY_HEADS, cached + new, self.SIZE)
        self.layers = [
            [*(0.01 * random(*dims) for dims in shapes), random(*cache), random(*cache)]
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


# Each group's peer and rows. Compiling takes longest, so it comes last.
GROUPS: dict[str, tuple[str, Callable[[], Iterator[Row]]]] = {
    "kernels": ("PyTorch", kernel_rows),
    "models": ("PyTorch", model_rows),
    "fusion": ("PyTorch", fusion_rows),
    "gpt2": ("PyTorch", gpt2_rows),
    "llama": ("PyTorch", llama_rows),
    "compiled": ("compiled", compiled_rows),
}


def print_table(group: str) -> bool:
    """Whether every row could be measured."""
    peer_name, rows = GROUPS[group]
    is_whole, start = True, time.perf_counter()
    print(f"\n{group:<26} {'oparg':>9} {peer_name:>9}", flush=True)
    for label, measure in rows():
        try:
            own, peer, ratios = measure()
            text = f"{own:9.2f} {peer:9.2f}  " + " ".join(map(str, ratios))
        except Exception as error:  # noqa: BLE001 - the other rows still count
            is_whole, text = False, f"FAILED: {error!r:.300}"
        print(f"{label:<26} {text}".rstrip(), flush=True)
    print(f"({time.perf_counter() - start:.0f} s)", flush=True)
    return is_whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"{', '.join(GROUPS)}; default: all")
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := [group for group in groups if group not in GROUPS]:
        parser.error(f"the groups are {', '.join(GROUPS)}, but got {unknown[0]}")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    # Each op is a kernel or two, so a pool of compilers would only take time to start.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    are_whole = [print_table(group) for group in groups]
    return 0 if all(are_whole) else 1


if __name__ == "__main__":
    sys.exit(main())
