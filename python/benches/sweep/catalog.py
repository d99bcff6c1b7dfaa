"""Every kind of case, with its group and its share of the sweep."""

import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import attention
import indexing
import norms
import others
import paging
import products
import quantized
import scaling
import tokens
import windows
from case import Case
from draw import Draw

Build = Callable[[Draw], Case]

# For each group: its kinds, each with how many cases it has in a sweep of the default size.
GROUPS: dict[str, dict[str, tuple[int, Build]]] = {
    "attention": {
        "attention": (24, attention.attention),
        "attention_window": (3, attention.attention_window),
        "attention_cross": (3, attention.attention_cross),
    },
    "attention_backward": {"attention_backward": (18, attention.attention_backward)},
    "decoding": {
        "decode": (12, attention.decode),
        "decode_draft": (3, attention.decode_draft),
        "decode_sdpa": (6, attention.decode_sdpa),
        "decode_window": (6, attention.decode_window),
    },
    "paged_ragged": {
        "paged_decode": (8, paging.paged_decode),
        "paged_prompt": (8, paging.paged_prompt),
        "paged_mixed": (4, paging.paged_mixed),
        "ragged": (8, paging.ragged),
    },
    "convolution": {
        "conv": (16, partial(windows.convolution_case, direction="forward")),
        "conv_grad_input": (8, partial(windows.convolution_case, direction="input")),
        "conv_grad_weight": (8, partial(windows.convolution_case, direction="weight")),
        "depthwise": (6, partial(windows.convolution_case, direction="forward", is_depthwise=True)),
        "depthwise_grad_input": (6, partial(windows.convolution_case, direction="input", is_depthwise=True)),
        "depthwise_grad_weight": (6, partial(windows.convolution_case, direction="weight", is_depthwise=True)),
    },
    "few_rows": {
        "linear_few": (20, products.linear_few),
        "linear_logits": (2, products.linear_logits),
    },
    "norms_pooling": {
        "batch_norm": (8, norms.batch_norm),
        "batch_norm_backward": (4, norms.batch_norm_backward),
        "layer_norm_backward": (4, norms.layer_norm_backward),
        "rms_norm_backward": (4, norms.rms_norm_backward),
        "max_pool": (6, windows.max_pool),
        "avg_pool": (4, windows.avg_pool),
        "max_pool_backward": (4, partial(windows.pool_backward, name="max_pool")),
        "avg_pool_backward": (4, partial(windows.pool_backward, name="avg_pool")),
    },
    "block_scaling": {
        "block_quantize": (4, scaling.block_quantize),
        "block_dequantize": (3, scaling.block_dequantize),
    },
    "indexing": {
        "gather": (2, indexing.gather),
        "scatter": (4, indexing.scatter),
        "index_put": (2, indexing.index_put),
        "embedding_backward": (2, indexing.embedding_backward),
        "cumsum": (3, indexing.cumsum),
        "sort": (3, indexing.sort),
    },
    "tokens": {
        "topk": (4, tokens.topk),
        "sample": (4, tokens.sample),
        "cross_entropy": (2, tokens.cross_entropy),
        "cross_entropy_backward": (2, tokens.cross_entropy_backward),
        "silu_and_mul": (2, tokens.silu_and_mul),
        "random": (2, tokens.random),
    },
    "fp8": {
        "linear_fp8": (2, quantized.linear_fp8),
        "fp8_square": (2, quantized.fp8_square),
        "fp8_few": (18, quantized.fp8_few),
    },
    "i4": {"i4_few": (15, quantized.i4_few)},
    "experts": {
        "grouped": (6, quantized.grouped),
        "grouped_grad_weight": (3, quantized.grouped_grad_weight),
    },
    "rest": {
        "activation": (3, others.activation),
        "function": (3, others.function),
        "binary": (2, others.binary),
        "channel_bias": (2, others.channel_bias),
        "cast": (1, others.cast),
        "relayout": (1, others.relayout),
        "reduction": (3, others.reduction),
        "global_pool": (2, others.global_pool),
        "argmax": (4, others.argmax),
        "softmax": (3, others.softmax),
        "layer_norm": (2, partial(norms.row_norm, name="layer_norm")),
        "rms_norm": (2, partial(norms.row_norm, name="rms_norm")),
        "add_rms_norm": (2, norms.add_rms_norm),
        "cat": (2, others.cat),
        "embedding": (2, others.embedding),
        "rotary": (2, others.rotary),
        "adamw": (1, others.adamw),
        "linear": (4, products.linear),
        "matmul": (2, products.matmul),
    },
}


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make a case."""

    group: str
    kind: str
    number: int
    build: Build
    seed: int
    device: str

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.number}"

    def case(self) -> Case:
        return self.build(Draw(self.seed, self.kind, self.number, self.device))


def recipes(groups: Collection[str], count: int | None, seed: int, device: str) -> list[Recipe]:
    """One case of each kind, with the groups taking turns, and then more by the kinds' shares."""
    kinds = [(group, place, *entry) for group in groups for place, entry in enumerate(GROUPS[group].items())]
    count = count or sum(share for *_, (share, _) in kinds)
    ranked = [
        ((number / share, place), Recipe(group, kind, number, build, seed, device))
        for (group, place, kind, (share, build)), number in itertools.product(kinds, range(count))
    ]
    return [recipe for _, recipe in sorted(ranked, key=lambda pair: pair[0])[:count]]


def named(name: str, seed: int, device: str) -> Recipe | None:
    kind, _, number = name.rpartition("-")
    for group, kinds in GROUPS.items():
        if kind in kinds and number.isdecimal():
            return Recipe(group, kind, int(number), kinds[kind][1], seed, device)
    return None
