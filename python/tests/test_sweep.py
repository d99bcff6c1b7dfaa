"""The sweep of benches/sweep, on the CPU."""

import json
import subprocess
import sys
from pathlib import Path

SWEEP = Path(__file__).parents[1] / "benches" / "sweep"

# The sweep's own command, with a group of cases that fail. Its workers import this too.
WITH_FAULTS = """
import os, runpy, torch
import case, catalog
from oparg import ops

def beside_neg(draw, ours):
    inputs = lambda: [draw.tensor([64], torch.float32)]
    return case.Case("", torch.float32, inputs, case.plain(ours), {"eager": case.plain(torch.neg)})

def crash(draw): return beside_neg(draw, lambda x: os._exit(3))
def refusal(draw): return beside_neg(draw, lambda x: ops.softmax(x, 5))
def error(draw): return beside_neg(draw, lambda x: x.clamp(min=-1).neg())

catalog.GROUPS["faults"] = {build.__name__: (1, build) for build in [crash, refusal, error]}

def main():
    runpy.run_path(os.path.join(os.path.dirname(case.__file__), "__main__.py"), run_name="__main__")
"""


def test_cases_are_checked_and_timed_and_failures_do_not_end_the_run(tmp_path: Path) -> None:
    (tmp_path / "with_faults.py").write_text(WITH_FAULTS)
    program = f"import sys; sys.path.insert(0, {str(SWEEP)!r}); import with_faults; with_faults.main()"
    options = "--device cpu --jobs 1 --groups faults decoding few_rows --count 7 --json results.json"
    run = subprocess.run(
        [sys.executable, "-c", program, *options.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 1, run.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    statuses = {row["name"]: row["status"] for row in results["cases"]}
    passes = dict.fromkeys(["decode-0", "decode_draft-0", "linear_few-0", "linear_logits-0"], "ok")
    assert statuses == {"crash-0": "crashed", "refusal-0": "refused", "error-0": "wrong", **passes}, run.stderr

    timed = results["cases"][3:]
    for row in timed:
        times = row["microseconds"]
        ours = times.pop("oparg")
        assert row["speed"] == min(times.values()) / ours
    assert [row["speed"] for row in timed] == sorted(row["speed"] for row in timed)
    assert results["groups"]["all"]["slowest_case"] == timed[0]["name"]
    assert timed[0]["name"] in run.stdout.splitlines()[4]
