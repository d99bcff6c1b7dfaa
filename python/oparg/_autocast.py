"""What `torch.autocast` does to the arguments of the built-in ops: the same as to those of PyTorch's like ops."""

from collections.abc import Callable
from typing import Any

import torch

from . import _registry

# The dispatch key of each type of device. A ROCm GPU is "cuda" too.
_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

# On either device these run in the dtype that autocast was given.
_NARROWED = {"matmul", "linear", "convolution", "scaled_dot_product_attention", "attention"}
# These run in f32. On the CPU, PyTorch does the same for pooling in three dims.
_WIDENED = {
    "cpu": {"prod"},
    "cuda": {"exp", "log", "pow", "rsqrt", "sum", "prod", "vector_norm", "softmax", "log_softmax"}
    | {"layer_norm", "native_layer_norm", "add_layer_norm", "rms_norm", "native_rms_norm", "add_rms_norm"},
}
_POOLS = {"avg_pool", "max_pool"}
# Each is one number, which gains nothing from rounding.
_KEPT = {"scale", "eps"}


def register(library: torch.library.Library, overload: Any, name: str) -> None:
    """Adds the kernels for an overload of the built-in op `name`, where autocast changes it."""
    for device, key in _KEYS.items():
        if name in _NARROWED or name in _WIDENED[device] or (device == "cpu" and name in _POOLS):
            kernel = _kernel(overload, name, device)
            library.impl(overload, kernel, key)
            # With these two, a user's own `register_autocast` replaces the kernel and is not refused.
            overload.py_impl(getattr(torch._C.DispatchKey, key))(kernel)
            _registry.allow_replacing(overload, key)


def _kernel(overload: Any, name: str, device: str) -> Callable[..., Any]:
    names, is_pool = [parameter.name for parameter in overload._schema.arguments], name in _POOLS
    own_key = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEYS[device]))

    def cast(parameter: str, argument: Any) -> Any:
        if not isinstance(argument, torch.Tensor) or argument.device.type != device or parameter in _KEPT:
            return argument
        if not argument.is_floating_point() or argument.dtype == torch.float64 or (is_pool and argument.dim() != 5):
            return argument
        return argument.to(torch.get_autocast_dtype(device) if name in _NARROWED else torch.float32)

    def call(*positional: Any, **named: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(own_key):
            return overload(*map(cast, names, positional), **named)

    return call
