"""The sweep's results, as text and as JSON."""

import dataclasses
import statistics
from collections import Counter
from typing import Any

from catalog import Recipe
from measure import OURS, Outcome

Row = dict[str, Any]
HEADING = f"{'speed':>6} {'oparg, us':>10} {'PyTorch, us':>11} {'back end':<10} case"


def describe(recipe: Recipe) -> str:
    case = recipe.case()
    return f"{str(case.dtype).removeprefix('torch.')} {case.description}"


def row_of(recipe: Recipe, outcome: Outcome) -> Row:
    return {"name": recipe.name, "group": recipe.group, "description": describe(recipe), **dataclasses.asdict(outcome)}


def line(row: Row) -> str:
    case = f"{row['name']}: {row['description']}"
    if row["status"] != "ok":
        return f"{row['status'].upper():<40} {case}: {row['reason']}"
    times, baseline = row["microseconds"], row["baseline"]
    return f"{row['speed']:6.2f} {times[OURS]:10.1f} {times[baseline]:11.1f} {baseline:<10} {case}"


def slowest_first(rows: list[Row]) -> list[Row]:
    """Failures come before all."""
    return sorted(rows, key=lambda row: row["speed"] or 0.0)


def totals(rows: list[Row]) -> dict[str, Row]:
    groups = {group: [row for row in rows if row["group"] == group] for group in sorted({row["group"] for row in rows})}
    results: dict[str, Row] = {}
    for group, members in (groups | {"all": rows}).items():
        timed = slowest_first([row for row in members if row["status"] == "ok"])
        results[group] = {"cases": len(members), "failed": len(members) - len(timed)}
        if timed:
            mean = statistics.geometric_mean(row["speed"] for row in timed)
            results[group] |= {"geometric_mean": mean, "slowest": timed[0]["speed"], "slowest_case": timed[0]["name"]}
    return results


def text(rows: list[Row]) -> str:
    lines = [HEADING, *map(line, slowest_first(rows)), ""]
    # A baseline that is missing by accident would flatter us.
    if left_out := Counter(name for row in rows for name in row["left_out"]):
        counts = ", ".join(f"{name} {count}" for name, count in left_out.most_common())
        lines += [f"Cases that a back end refused or got wrong (--json has the reasons): {counts}", ""]
    lines.append(f"{'group':<18} cases failed geometric mean slowest")
    for group, total in totals(rows).items():
        lines.append(f"{group:<18} {total['cases']:5} {total['failed']:6}")
        if "slowest" in total:
            lines[-1] += f" {total['geometric_mean']:14.2f} {total['slowest']:7.2f} {total['slowest_case']}"
    return "\n".join(lines)
