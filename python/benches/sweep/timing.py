"""The time that the device takes for each side's calls, in turns."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from case import Call

MIN_TURNS, MAX_TURNS = 3, 21
# Past the fewest turns, a case gets no more after this many seconds.
PATIENCE = 0.06
# Many times any L2 cache. Reading it also keeps the GPU busy while the host queues what is timed.
FLUSH_BYTES = 1 << 30

# It runs some calls, and gives the microseconds of one.
Timer = Callable[[], float]


def prepare(device: str) -> None:
    """Sets up a process."""
    torch.backends.cudnn.benchmark = True
    # oparg does not round f32 to TF32.
    torch.backends.cudnn.allow_tf32 = False
    if device == "cuda":
        # The default stream cannot be captured, and a backward pass runs on the stream of its forward pass.
        torch.cuda.set_stream(torch.cuda.Stream())


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def host_time(calls: Sequence[Call], device: str) -> float:
    wait(device)
    start = time.perf_counter()
    for call in calls:
        call()
    wait(device)
    return (time.perf_counter() - start) * 1e6 / len(calls)


def graph_timer(calls: Sequence[Call], flush: torch.Tensor) -> Timer:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        # While all results are alive, each has its own buffer.
        results = [call() for call in calls]
    del results
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def timer() -> float:
        # A write would leave lines that the timed calls have to store.
        flush.sum()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) * 1e3 / len(calls)

    return timer


def in_turns(sides: Mapping[str, Sequence[Call]], device: str) -> dict[str, float]:
    """The median microseconds of a call of each side. A side's calls share no tensor, so each finds the cache cold."""
    timers: dict[str, Timer]
    if device == "cuda":
        flush = torch.zeros(FLUSH_BYTES // 4, device=device)
        timers = {name: graph_timer(calls, flush) for name, calls in sides.items()}
    else:
        timers = {name: partial(host_time, calls, device) for name, calls in sides.items()}
    # A graph's first replay uploads it.
    for timer in timers.values():
        timer()

    times: dict[str, list[float]] = {name: [] for name in timers}
    order, deadline = list(timers), time.perf_counter() + PATIENCE
    for turn in range(MAX_TURNS):
        if turn >= MIN_TURNS and time.perf_counter() > deadline:
            break
        for name in order:
            times[name].append(timers[name]())
        # The clock drifts with the power drawn, so no side always goes first.
        order.reverse()
    return {name: statistics.median(values) for name, values in times.items()}
