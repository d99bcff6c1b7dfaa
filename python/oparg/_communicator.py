"""`oparg.Communicator`."""

import sys
import weakref
from typing import Any

from ._native import Handled, Link

_by_handle: "weakref.WeakValueDictionary[int, Communicator]" = weakref.WeakValueDictionary()


class Communicator(Handled):
    """One device's place among the ranks that run collective ops together. Make one with a `from_` or `wrap_` method.

    A `device` is "cpu", a `torch.device`, or a name such as "cuda:1". A `timeout` is in seconds, and bounds the making
    and every later wait for other ranks; by default it is `OPARG_COLLECTIVE_TIMEOUT`, or else ten minutes.
    """

    handle: int
    """The number that stands for it in `torch.ops`."""
    rank: int
    size: int
    device: str

    def __init__(self, link: Link) -> None:
        self._link = link
        self.handle, self.rank, self.size, self.device = link.describe()
        _by_handle[self.handle] = self

    @classmethod
    def from_torch(cls, group: Any = None, device: Any = None, *, timeout: float | None = None) -> "Communicator":
        """Joins the ranks of a `torch.distributed` group, by default all of them.

        On the CPU the group itself carries the data. GPUs use it only to share an id, and get a communicator of their
        own. The default `device` is the current GPU if the group has NCCL or RCCL, and else the CPU.
        """
        from ._torch_group import Group

        own = Group(group, device)
        return cls(Link.over(_name(own.device), own, (own.rank, own.size), timeout))

    @classmethod
    def from_mpi(cls, device: Any = "cpu", *, timeout: float | None = None) -> "Communicator":
        """Joins all the processes of an MPI launch. It starts MPI unless the program has."""
        return cls(Link.from_mpi(_name(device), timeout))

    @staticmethod
    def new_id(device: Any) -> bytes:
        """A new id for `from_id`, which one rank makes and gives to the others by any means."""
        return Link.new_id(_name(device))

    @classmethod
    def from_id(cls, device: Any, id: bytes, rank: int, size: int, *, timeout: float | None = None) -> "Communicator":
        """Joins the `size` GPUs that are given this id."""
        if min(rank, size) < 0:
            raise ValueError(f"`rank` and `size` must not be negative, but are {rank} and {size}")
        return cls(Link.from_id(_name(device), id, (rank, size), timeout))

    @classmethod
    def wrap_mpi(cls, device: Any, handle: int, *, timeout: float | None = None) -> "Communicator":
        """Joins the ranks of a live `MPI_Comm`, such as mpi4py's `comm.handle`. It works on a duplicate."""
        # MPICH's is a C int, which may be negative.
        return cls(Link.wrap_mpi(_name(device), handle % 2**64, timeout))

    @classmethod
    def wrap_nccl(cls, device: Any, address: int, *, timeout: float | None = None) -> "Communicator":
        """Uses an `ncclComm_t`, which must outlive the result. After a failure it has been aborted."""
        return cls(Link.wrap_nccl(_name(device), address, timeout))

    def set_timeout(self, timeout: float) -> None:
        self._link.set_timeout(timeout)

    def check(self) -> None:
        """Raises its failure, if it has had one. Work that times out on a GPU is aborted, and then seems finished."""
        self._link.check()

    def close(self) -> None:
        """Waits for its queued work, and ends it. So does leaving a `with` block, or losing the last reference."""
        self._link.close()

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Communicator(rank {self.rank} of {self.size} on {self.device})"


def with_handle(handle: int, argument: str) -> Communicator:
    if (found := _by_handle.get(handle)) is None:
        raise ValueError(f"{argument} must be a communicator that is still alive, but is {handle}")
    return found


def _name(device: Any) -> str:
    """The runtime's name for a device. PyTorch calls AMD's GPUs "cuda" too."""
    kind, _, index = str(device).partition(":")
    torch = sys.modules.get("torch")
    if kind == "cuda" and torch is not None:
        return f"{'hip' if torch.version.hip else 'cuda'}:{index or torch.cuda.current_device()}"
    return "cpu" if kind == "cpu" else str(device)
