"""Sets PyTorch beside oparg's benchmarks, on the same GPU in the same run.

Run it in the folder that `scripts/gpu-bundle` makes. Times are in microseconds. The
exit status is 1 if a row could not be measured; a missed target is only shown.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator

import torch
from gpt2 import gpt2_rows
from kernels import compiled_rows, kernel_rows
from llama import llama_rows
from models import fusion_rows, model_rows
from rows import Row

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
