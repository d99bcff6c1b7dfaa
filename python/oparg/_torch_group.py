"""A group of `torch.distributed` as what carries a communicator's transfers on the CPU."""

import ctypes
import datetime
import time
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from ._native import dtype_names

_DTYPES = {own: getattr(torch, name, None) for own, name in dtype_names()}
# It keeps our messages apart from the program's own.
_TAG = 0x6F70
# A peer, and the start and the size of the bytes.
_Messages = Sequence[tuple[int, int, int]]


class Group:
    def __init__(self, group: Any, device: Any) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            raise RuntimeError("from_torch: call torch.distributed.init_process_group first")
        self.group: Any = dist.group.WORLD if group is None else group
        self.rank, self.size = dist.get_rank(self.group), dist.get_world_size(self.group)
        if self.rank < 0:
            raise ValueError("from_torch: this process must be a member of `group`, but is not")
        backends = dist.get_backend_config(self.group)
        has_gpus = "nccl" in backends and torch.cuda.is_available()
        self.device = ("cuda" if has_gpus else "cpu") if device is None else device
        self.takes_cpu = "cpu:" in backends
        if not self.takes_cpu and not str(self.device).startswith(("cuda", "hip")):
            raise ValueError(f"from_torch: for {self.device}, `group` must take CPU tensors, but has only {backends}")

    def run(self, method: str, buffers: Sequence[tuple[int, int]], timeout: float, **settings: Any) -> None:
        """Does one transfer. Each buffer is an address and a number of bytes."""
        deadline = time.monotonic() + timeout

        def wait(*works: Any) -> None:
            for work in works:
                # To PyTorch, a timeout of 0 is none.
                work.wait(datetime.timedelta(seconds=max(deadline - time.monotonic(), 0.002)))

        getattr(self, method)(wait, *(_bytes_at(*buffer) for buffer in buffers), **settings)

    def peer(self, rank: int) -> int:
        return int(dist.get_global_rank(self.group, rank))

    def reduce(self, wait: Any, input: torch.Tensor, output: torch.Tensor, dtype: str, op: str) -> None:
        """Where the output is smaller, it gets this rank's part."""
        kind = getattr(dist.ReduceOp, op.upper())
        wait(dist.all_reduce(input.view(_DTYPES[dtype]), kind, self.group, async_op=True))
        output.copy_(input if len(input) == len(output) else input.view(self.size, -1)[self.rank])

    def gather(self, wait: Any, input: torch.Tensor, output: torch.Tensor) -> None:
        wait(dist.all_gather(list(output.chunk(self.size)), input, self.group, async_op=True))

    def broadcast(self, wait: Any, _: torch.Tensor, output: torch.Tensor, root: int) -> None:
        # A group that takes only GPU tensors gets here with an id.
        carried = output if self.takes_cpu else output.to(str(self.device).replace("hip", "cuda"))
        wait(dist.broadcast(carried, self.peer(root), self.group, async_op=True))
        output.copy_(carried)

    def exchange(
        self, wait: Any, input: torch.Tensor, output: torch.Tensor, sends: _Messages, receives: _Messages
    ) -> None:
        sides: list[Any] = [(dist.irecv, output, receives), (dist.isend, input, sends)]
        works = [
            start(buffer[first : first + size], self.peer(peer), self.group, _TAG)
            for start, buffer, messages in sides
            for peer, first, size in messages
            if peer != self.rank
        ]
        wait(*works)


def _bytes_at(address: int, size: int) -> torch.Tensor:
    if size == 0:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)
