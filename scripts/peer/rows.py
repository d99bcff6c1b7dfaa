"""The rows of a table, and oparg's own figures for them."""

import functools
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

BUNDLE = Path(__file__).resolve().parents[1]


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
