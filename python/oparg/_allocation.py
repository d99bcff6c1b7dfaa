"""New tensors from PyTorch's allocator."""

from collections.abc import Callable
from typing import Any

import torch

Allocator = Callable[[tuple[int, ...], tuple[int, ...], Any], Any]


def allocator(ordinal: int | None, is_tested_version: bool) -> Allocator:
    """A function of dims, strides and a dtype, for one GPU or for the CPU."""
    device = torch.device("cpu" if ordinal is None else f"cuda:{ordinal}")

    def through_the_dispatcher(dims: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
        return torch.empty_strided(dims, strides, dtype=dtype, device=device)

    if not is_tested_version:
        return through_the_dispatcher
    # What PyTorch's compiler allocates with. It takes a fraction of the time, and always uses the current GPU.
    direct: Allocator = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    if ordinal is None or torch.cuda.device_count() == 1:
        return direct

    def on_several_gpus(dims: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
        return (direct if torch._C._cuda_getDevice() == ordinal else through_the_dispatcher)(dims, strides, dtype)

    return on_several_gpus
