"""Devices, options, and the totals of the OpInfo samples."""

import os
from collections import Counter
from typing import Any

import pytest
import torch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
# PyTorch is the reference, so it must not round more than we do.
torch.backends.cudnn.allow_tf32 = False


def needs(variable):
    """Skips a test without the tool that this variable names, unless all are required."""
    is_missing = variable not in os.environ and "OPARG_REQUIRE_TOOLS" not in os.environ
    return pytest.mark.skipif(is_missing, reason=f"{variable} is not set")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--opinfo",
        choices=["float32", "all", "reference"],
        default="float32",
        help="the samples in float32, in all dtypes, or in all dtypes with PyTorch's longer lists of edge cases",
    )


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(autouse=True)
def reproducible() -> None:
    torch.manual_seed(0)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    totals: dict[str, Counter[str]] = {}
    refusals: Counter[str] = Counter()
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for name, value in report.user_properties:
            if name == "samples":
                totals.setdefault(value["device"], Counter()).update(value["counts"])
                refusals.update(value["refusals"])
    for device, counts in totals.items():
        verdicts = ", ".join(f"{counts[verdict]} {verdict}" for verdict in ["passed", "refused", "wrong"])
        terminalreporter.write_line(f"OpInfo samples on {device}: {verdicts}")
    if terminalreporter.verbosity > 0:
        for message, count in sorted(refusals.items()):
            terminalreporter.write_line(f"{count:6} refused: {message}")
