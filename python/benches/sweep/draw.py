"""Seeded choices of sizes, dtypes and layouts, and random tensors that have them."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

import torch

T = TypeVar("T")


class Draw:
    """The choices of one case. They depend on the seed and the case's name alone."""

    def __init__(self, seed: int, kind: str, number: int, device: str) -> None:
        self.device = device
        self.random = random.Random(f"{seed} {kind} {number}")
        self.turn = seed + number

    def choice(self, *options: T) -> T:
        return self.random.choice(options)

    def in_turn(self, *options: T) -> T:
        """The next digit of the case's number, so that a run of cases has every combination of such choices."""
        self.turn, digit = divmod(self.turn, len(options))
        return options[digit]

    def size(self, low: int, high: int, multiple: int = 1) -> int:
        """A size about that range, with each doubling as likely as any other."""
        size = math.exp(self.random.uniform(math.log(low), math.log(high)))
        return max(1, round(size / multiple)) * multiple

    def tiny(self, size: int, limit: int) -> int:
        """`size` on a GPU, and at most `limit` on the CPU."""
        return min(size, limit) if self.device == "cpu" else size

    def half(self) -> torch.dtype:
        return torch.bfloat16 if self.random.random() < 0.85 else torch.float16

    def dtype(self) -> torch.dtype:
        return self.half() if self.random.random() < 0.9 else torch.float32

    def length(self, low: int, high: int) -> int:
        """A count of positions, which is round in training and seldom so in serving."""
        return self.size(low, high, self.choice(1, 64, 256))

    def width(self) -> int:
        """A transformer's width, from GPT-2's to Llama-70B's."""
        return self.tiny(self.size(768, 8192, self.choice(128, 256, 1024)), 64)

    def vocabulary(self) -> int:
        return self.tiny(self.size(32000, 200000, self.choice(1, 64, 128)), 301)

    def rows(self, columns: int) -> int:
        """The tokens of a batch, few enough to bound the memory that their rows take."""
        return self.tiny(min(self.length(512, 32768), 2**27 // columns), 19)

    def feature_map(self) -> tuple[int, int, int, int]:
        """NCHW dims at some stage of a vision model, whose channels double as its sides halve."""
        stage = self.choice(0, 1, 2, 3)
        side = self.size(192, 448, 32) // 4 >> stage
        channels = self.size(48, 160, self.choice(16, 32, 64)) << stage
        batch = min(self.size(8, 128, 8), 2**26 // (channels * side * side))
        return self.tiny(batch, 2), self.tiny(channels, 16), self.tiny(side, 8), self.tiny(side, 8)

    def tensor(self, dims: Sequence[int], dtype: torch.dtype, layout: str = "", scale: float = 1.0) -> torch.Tensor:
        """Normal values. With NHWC or BSHD, the dims stay in PyTorch's order and only the strides change."""
        order = {"NHWC": (0, 2, 3, 1), "BSHD": (0, 2, 1, 3)}.get(layout, tuple(range(len(dims))))
        return torch.empty_permuted(dims, order, dtype=dtype, device=self.device).normal_(0, scale)
