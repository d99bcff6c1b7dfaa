"""Checks and times oparg beside PyTorch's fastest back end, on seeded cases at the sizes of real models.

A speed is PyTorch's time over ours. Results go to stderr as they come, and then to stdout with the slowest first.
The exit status is 1 if any case could not be checked and timed; a slow one is only shown.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import catalog
import report
import torch
import workers


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive integer, but got {text!r}")
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="another seed gives other shapes")
    add("--groups", nargs="+", choices=catalog.GROUPS, metavar="GROUP", help=f"of {', '.join(catalog.GROUPS)}")
    add("--count", type=positive, help="how many cases; the default is the groups' share of a whole sweep")
    add("--case", help="one case, such as decode-3. Both sides run once more, for `ncu --profile-from-start off`")
    add("--list", action="store_true", help="prints the cases, and runs nothing")
    add("--json", type=Path, metavar="FILE", help="also writes the results there, after each case")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="the CPU gets tiny sizes, whose times mean nothing")
    add("--jobs", type=positive, default=min(len(os.sched_getaffinity(0)), 12), help="processes that compile at once")
    add("--timeout", type=positive, default=90, metavar="SECONDS", help="for compiling a case, and for measuring it")
    return parser


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.case is None:
        groups = dict.fromkeys(options.groups or catalog.GROUPS)
        recipes = catalog.recipes(groups, options.count, options.seed, options.device)
    elif options.groups or options.count:
        parser.error("--case takes neither --groups nor --count")
    elif recipe := catalog.named(options.case, options.seed, options.device):
        recipes = [recipe]
    else:
        parser.error(f"no case is named {options.case!r}; --list shows the names")
    if options.list:
        print("\n".join(f"{recipe.name}: {report.describe(recipe)}" for recipe in recipes))
        return 0

    is_gpu = options.device == "cuda"
    if is_gpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --device cpu checks the cases at tiny sizes")
    device = torch.cuda.get_device_name() if is_gpu else "cpu"
    rows: list[report.Row] = []

    def save() -> None:
        if options.json:
            about = {"device": device, "pytorch": torch.__version__, "seed": options.seed}
            results = {"groups": report.totals(rows), "cases": report.slowest_first(rows)}
            options.json.write_text(json.dumps(about | results, indent=1))

    try:
        save()
    except OSError as error:
        parser.error(f"--json cannot be written: {error}")
    start, is_profiled = time.monotonic(), is_gpu and options.case is not None
    for recipe, outcome in workers.run(recipes, options.jobs, options.timeout, is_profiled=is_profiled):
        rows.append(report.row_of(recipe, outcome))
        print(f"{len(rows):3}/{len(recipes)} {report.line(rows[-1])}", file=sys.stderr)
        save()
    print(report.text(rows))
    print(f"\n{device}, PyTorch {torch.__version__}, seed {options.seed}, {time.monotonic() - start:.0f} s")
    return 0 if all(row["status"] == "ok" for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
