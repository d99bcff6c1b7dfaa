"""What each rank of `test_collectives.py` runs."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import oparg
from oparg import Communicator, ops


@oparg.op
def row_parallel(
    plan: oparg.Planner, x: oparg.Tensor, weight: oparg.Tensor, communicator: Communicator | None = None
) -> oparg.Tensor:
    product = plan.call(ops.linear, x, weight)
    if communicator is not None and communicator.size > 1:
        product = plan.call(ops.all_reduce, product, communicator)
    return plan.call(ops.rms_norm, product, product.shape[-1:], eps=1e-6)


def data(rank: int, *shape: int) -> Any:
    return np.random.default_rng(rank).integers(-4, 5, shape).astype(np.float32)


def refusal(call: Callable[[], object]) -> str:
    try:
        call()
    except (RuntimeError, ValueError) as error:
        return str(error)
    raise AssertionError("the call succeeded")


def check_results(world: Communicator) -> None:
    rank, size, same = world.rank, world.size, np.testing.assert_array_equal
    every = np.stack([data(peer, 2 * size, 4) for peer in range(size)])
    own, rows = every[rank].copy(), slice(2 * rank, 2 * rank + 2)
    same(ops.all_reduce(own, world), every.sum(0))
    same(ops.all_reduce(own.astype(np.int64), world, "min"), every.min(0))
    same(ops.all_reduce(own > 0, world, "product"), (every > 0).all(0))
    same(ops.reduce_scatter(own, world, "max"), every.max(0)[rows])
    same(ops.all_gather(own, world), np.concatenate(list(every)))
    same(ops.broadcast(own, world, src=1), every[1])
    same(ops.all_to_all(own, world), np.concatenate(list(every[:, rows])))
    same(ops.send_recv(own, world, (rank + 1) % size, (rank - 1) % size), every[rank - 1])
    if rank == 0:
        ops.send(own, world, 1)
    elif rank == 1:
        same(ops.recv(world, 0, out=np.empty_like(own)), every[0])

    products = sum(data(peer, 2, 4) @ data(peer, 8, 4).T for peer in range(size))
    normed = products / np.sqrt((products**2).mean(-1, keepdims=True) + 1e-6)
    np.testing.assert_allclose(row_parallel(data(rank, 2, 4), data(rank, 8, 4), world), normed, atol=1e-5)

    with oparg.record() as recording:
        ops.all_reduce(own, world, out=own)
    recording.replay()
    recording.replay()
    same(own, size * every.sum(0))


def check_library(world: Communicator, path: str) -> None:
    """A library of ops has a runtime of its own, and borrows the communicator."""
    library, own = oparg.load(path), data(world.rank, world.size, 2)
    for name in ["all_reduce", "all_gather", "all_to_all"]:
        np.testing.assert_array_equal(getattr(library, name)(own, world), getattr(ops, name)(own, world))
    world.close()
    assert "communicator" in refusal(lambda: library.all_reduce(own, world))


def check_compiled(world: Communicator) -> None:
    import torch

    gather, send, recv = (oparg.register_torch(op) for op in [ops.all_gather, ops.send, ops.recv])

    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def step(x: torch.Tensor) -> Any:
        # Nothing uses a result of this, yet it must not be left out.
        if world.rank == 0:
            send(x, world.handle, 1)
        received = recv(world.handle, 0, [1, 2]) if world.rank == 1 else 0
        return gather(x, world.handle) + received

    expected = torch.arange(world.size)[:, None].expand(-1, 2) + 1.0 + (world.rank == 1)
    assert torch.equal(step(torch.full((1, 2), world.rank + 1.0)), expected)
    assert gather(torch.ones(3), world).shape == (3 * world.size,)


def over_mpi(library: str) -> None:
    world = Communicator.from_mpi()
    assert (world.size, world.device) == (3, "host")
    check_results(world)
    check_library(Communicator.from_mpi(), library)
    with Communicator.from_mpi() as closed:
        ops.all_reduce(data(0, 1), closed)
    assert "has been dropped" in refusal(lambda: ops.all_reduce(data(0, 1), closed))
    assert "still alive" in refusal(lambda: ops.all_reduce(data(0, 2), closed))


def over_gloo(file: str, rank: str, size: str) -> None:
    import torch.distributed as dist

    dist.init_process_group("gloo", init_method=f"file://{file}", rank=int(rank), world_size=int(size))
    world = Communicator.from_torch()
    assert (world.rank, world.size, world.device) == (int(rank), int(size), "host")
    check_results(world)
    check_compiled(world)

    last_alone = dist.new_group([world.size - 1])
    if world.rank == world.size - 1:
        np.testing.assert_array_equal(ops.broadcast(data(5, 3), Communicator.from_torch(last_alone)), data(5, 3))
    else:
        assert "must be a member" in refusal(lambda: Communicator.from_torch(last_alone))

    forsaken = Communicator.from_torch(dist.new_group(), timeout=0.3)
    if world.rank == 0:
        assert "timed out" in refusal(lambda: ops.all_reduce(data(0, 2), forsaken)).lower()
        assert "the communicator has failed" in refusal(forsaken.check)
    dist.barrier()


if __name__ == "__main__":
    entry: Any = {"mpi": over_mpi, "gloo": over_gloo}[sys.argv[1]]
    entry(*sys.argv[2:])
    print("a rank is done", flush=True)
