"""Runs cases in other processes, so that they compile at once and a crash or a hang ends only its own case."""

import contextlib
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait

import timing
import torch
from catalog import Recipe
from measure import Outcome, measure, summary, warm

# A process that has used the GPU cannot be forked. This forks one that has only imported PyTorch.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch"])


def serve(connection: Connection, device: str) -> None:
    # The workers already take the cores.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    torch.set_num_threads(1)
    # Each back end of attention warns of each case that it does not take.
    warnings.simplefilter("ignore", UserWarning)
    timing.prepare(device)
    while True:
        task = connection.recv()
        try:
            outcome = task()
            torch.cuda.empty_cache()
        except Exception as error:
            outcome = Outcome("crashed", summary(error))
        connection.send(outcome)


class Worker:
    """A process that does one task at a time. After a crash its GPU context may be lost, so another takes its place."""

    def __init__(self, device: str, timeout: float) -> None:
        self.device, self.timeout = device, timeout
        self.start()

    def start(self) -> None:
        self.connection, other_end = PROCESSES.Pipe()
        self.process = PROCESSES.Process(target=serve, args=(other_end, self.device), daemon=True)
        self.process.start()
        other_end.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()

    def begin(self, task: Callable[[], Outcome]) -> None:
        self.deadline = time.monotonic() + self.timeout
        # `finish` reports a process that has ended.
        with contextlib.suppress(ConnectionError):
            self.connection.send(task)

    def time_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def finish(self) -> Outcome:
        outcome = Outcome("timed out", f"it took over {self.timeout:g} s")
        try:
            if self.connection.poll(self.time_left()):
                outcome = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            outcome = Outcome("crashed", f"its process ended with status {self.process.exitcode}")
        if outcome.status in ("crashed", "timed out"):
            self.stop()
            self.start()
        return outcome


def warm_all(recipes: Sequence[Recipe], workers: Sequence[Worker]) -> Iterator[tuple[Recipe, Worker, Outcome]]:
    waiting, idle = list(reversed(recipes)), list(workers)
    busy: dict[Worker, Recipe] = {}
    while waiting or busy:
        while waiting and idle:
            worker = idle.pop()
            busy[worker] = waiting.pop()
            worker.begin(partial(warm, busy[worker]))
        ready = wait([worker.connection for worker in busy], min(worker.time_left() for worker in busy))
        for worker in [worker for worker in busy if worker.connection in ready or not worker.time_left()]:
            yield busy.pop(worker), worker, worker.finish()
            idle.append(worker)


def run(
    recipes: Sequence[Recipe], jobs: int, timeout: float, *, is_profiled: bool = False
) -> Iterator[tuple[Recipe, Outcome]]:
    """Warms all cases at once, and then measures each while the other workers rest."""
    workers = [Worker(recipes[0].device, timeout) for _ in range(min(jobs, len(recipes)))]
    try:
        start, homes = time.monotonic(), {}
        for recipe, worker, outcome in warm_all(recipes, workers):
            if outcome.status != "ok":
                yield recipe, outcome
            else:
                # cuDNN keeps what it compiles and loads in its process. Searches load many kernels, so they share one.
                homes[recipe] = workers[0] if recipe.case().has_search else worker
        print(f"Compiled in {time.monotonic() - start:.0f} s", file=sys.stderr)
        for recipe in filter(homes.__contains__, recipes):
            homes[recipe].begin(partial(measure, recipe, is_profiled=is_profiled))
            yield recipe, homes[recipe].finish()
    finally:
        for worker in workers:
            worker.stop()
