"""Times PyTorch as `benches/common/device_time.rs` times oparg, in microseconds."""

import math
import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

DEVICE = "cuda"
# Buffers take turns until this much has moved, so that no cache holds them.
ROTATION_BYTES = 512 << 20
# A slow call gets fewer rounds once this many seconds have gone by.
PATIENCE = 0.3

Call = Callable[[], object]


def random(*dims: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.empty(dims, dtype=dtype, device=DEVICE).uniform_(-2, 2)


def capture(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    """One graph of all the calls, after a warm-up on a side stream."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for call in [*calls, calls[0]]:
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        # While all results are alive each has its own buffer, so they rotate too.
        results = [call() for call in calls]
    del results
    return graph


def device_time(moved_bytes: int, make_call: Callable[[], Call]) -> float:
    """The median time of a call on the device. `make_call` binds fresh tensors."""
    sets = max(2, math.ceil(ROTATION_BYTES / moved_bytes))
    calls = [make_call() for _ in range(sets)]
    graph = capture(calls)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times: list[float] = []
    deadline = time.perf_counter() + PATIENCE
    while len(times) < 3 or (len(times) < 15 and time.perf_counter() < deadline):
        # The first round keeps the device busy while the timed ones are queued.
        graph.replay()
        start.record()
        for _ in range(4):
            graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / (4 * sets))
    return statistics.median(times)


def time_until_idle(call: Call) -> float:
    """The median time from making a call until the device has finished it."""
    times = []
    for _ in range(110):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[10:])
