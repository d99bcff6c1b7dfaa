"""Checks one case against PyTorch, and times it."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import timing
import torch
from case import Case, Side
from catalog import Recipe
from torch import Tensor

import oparg

OURS = "oparg"
# The norm of the difference over that of the expected result. Both sides round, and may do so more than once.
TOLERANCES = {torch.bfloat16: 1.5e-2, torch.float16: 3e-3, torch.float32: 1e-3}
# A timed run has a call for each of several sets of inputs, which hides the cost of starting it. These bound them.
SET_BYTES, MIN_SETS, MAX_SETS, RUN_MICROSECONDS = 1 << 30, 4, 64, 5000


@dataclass
class Outcome:
    # "ok", "wrong", "refused", "crashed", "timed out" or "no baseline".
    status: str
    reason: str = ""
    microseconds: dict[str, float] = field(default_factory=dict)
    baseline: str = ""
    # The baseline's time over ours.
    speed: float | None = None
    # Why each of PyTorch's other ways was not timed.
    left_out: dict[str, str] = field(default_factory=dict)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"


def tensors(value: Any) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [tensor for part in value for tensor in tensors(part)]


def result_of(side: Side, case: Case, seed: int) -> list[Tensor]:
    """Some ops update their inputs, so each side gets its own copy."""
    torch.manual_seed(seed)
    results = tensors(side(*case.inputs())())
    # It also raises what our kernels found.
    oparg.synchronize(results[0].detach())
    return results


def difference(results: list[Tensor], expected: list[Tensor], case: Case) -> str | None:
    """How the results differ, if by more than rounding."""
    forms = [[(list(tensor.shape), tensor.dtype) for tensor in side] for side in (results, expected)]
    if forms[0] != forms[1]:
        return f"it gives {forms[0]}, and PyTorch {forms[1]}"
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if not wanted.is_floating_point():
            if not torch.equal(result, wanted):
                return f"output {place} has other integers"
            continue
        tolerance = case.tolerance or max(TOLERANCES[case.dtype], TOLERANCES[wanted.dtype])
        wanted = wanted.float()
        error = result.float() - wanted
        overall, worst = (error.norm() / wanted.norm()).item(), (error.abs().max() / wanted.abs().max()).item()
        # The worst element shows a few bad ones among millions. A NaN fails both tests.
        if not (overall <= tolerance and worst <= 4 * tolerance):
            return f"output {place} is off by {overall:.2g} of its norm, and at worst by {worst:.2g} of its largest"
    return None


def warm(recipe: Recipe) -> Outcome:
    """Has each side compile its kernels. `measure` meets their refusals again, and reports them."""
    case = recipe.case()
    # Other values than are checked, so that no right answer lies in memory that an op fails to write.
    seed = recipe.seed + 1
    with contextlib.suppress(TypeError, ValueError, NotImplementedError):
        result_of(case.ours, case, seed)
    for peer in [] if case.has_search else case.peers.values():
        with contextlib.suppress(RuntimeError):
            result_of(peer, case, seed)
    return Outcome("ok")


def check(case: Case, seed: int) -> Outcome:
    try:
        ours = result_of(case.ours, case, seed)
    except (TypeError, ValueError, NotImplementedError) as error:
        return Outcome("refused", summary(error))
    expected, left_out = None, {}
    for name, peer in case.peers.items():
        try:
            theirs = result_of(peer, case, seed)
        except RuntimeError as error:
            left_out[name] = summary(error)
            continue
        if expected is None:
            expected = theirs
            if reason := difference(ours, expected, case):
                return Outcome("wrong", f"beside {name}, {reason}")
        elif reason := difference(theirs, expected, case):
            left_out[name] = reason
    if expected is None:
        return Outcome("no baseline", "; ".join(left_out.values()), left_out=left_out)
    return Outcome("ok", left_out=left_out)


def count_sets(case: Case, device: str) -> int:
    if device == "cpu":
        return 2
    inputs = case.inputs()
    call = case.ours(*inputs)
    size = sum(tensor.nbytes for tensor in tensors([inputs, call()]))
    by_memory = min(max(SET_BYTES // size, MIN_SETS), MAX_SETS)
    return max(1, min(by_memory, int(RUN_MICROSECONDS / timing.host_time([call], device))))


def measure(recipe: Recipe, *, is_profiled: bool = False) -> Outcome:
    case = recipe.case()
    outcome = check(case, recipe.seed)
    if outcome.status != "ok":
        return outcome
    peers = {name: peer for name, peer in case.peers.items() if name not in outcome.left_out}
    sets = [case.inputs() for _ in range(count_sets(case, recipe.device))]
    calls = {name: [side(*inputs) for inputs in sets] for name, side in ({OURS: case.ours} | peers).items()}
    times = outcome.microseconds = timing.in_turns(calls, recipe.device)
    outcome.baseline = min(peers, key=times.__getitem__)
    outcome.speed = times[outcome.baseline] / times[OURS]
    if is_profiled:
        with torch.cuda.profiler.profile():
            timing.host_time([calls[OURS][0], calls[outcome.baseline][0]], recipe.device)
    return outcome
