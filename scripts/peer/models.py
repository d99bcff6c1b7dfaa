"""Products, attention and AdamW at the sizes of models."""

import functools
import math
import statistics
from collections.abc import Callable, Iterator

import torch
from gpt2 import Gpt2
from rows import Measurement, Ratio, Row, ours
from timing import DEVICE, Call, device_time, random
from torch import Tensor
from torch.nn import functional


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
