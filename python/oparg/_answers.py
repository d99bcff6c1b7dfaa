"""What a planner learns of its device and its kernels. They may gain fields, and so are no tuples."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    # "amd", "nvidia" or "host".
    platform: str
    architecture: str
    warp_size: int
    multiprocessors: int
    max_threads_per_block: int
    max_shared_memory: int
    # Those of "cooperative_launch", "clusters", "tensor_maps", "async_copy", "warp_mma", "warpgroup_mma", "mfma" and
    # "wmma" that it has.
    capabilities: frozenset[str]


@dataclass(frozen=True)
class KernelInfo:
    registers: int
    spilled_bytes: int
    static_shared_memory: int
    max_threads_per_block: int


@dataclass(frozen=True)
class Occupancy:
    blocks_per_multiprocessor: int
    resident_blocks: int
