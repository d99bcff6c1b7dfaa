"""What a planner learns of its device and its kernels."""

from typing import NamedTuple


class DeviceInfo(NamedTuple):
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


class KernelInfo(NamedTuple):
    registers: int
    spilled_bytes: int
    static_shared_memory: int
    max_threads_per_block: int


class Occupancy(NamedTuple):
    blocks_per_multiprocessor: int
    resident_blocks: int
