"""What PyTorch records about a call, and would silently lose in one of oparg's: a trace, a tangent or a gradient."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd import forward_ad

from . import _registry
from ._tracing import tensors_in


def is_tracing() -> bool:
    """Whether `make_fx`, `torch.export` or `torch.jit.trace` is recording this thread's operators."""
    if torch._C._get_tracing_state():
        return True
    if not torch._C._len_torch_dispatch_stack() and not torch._C._len_torch_function_stack():
        return False
    key = torch._C._TorchDispatchModeKey.PROXY
    return torch._C._get_dispatch_mode(key) is not None or torch._ops._get_dispatch_mode_pre_dispatch(key) is not None


def has_tangent(tensor: torch.Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def refuse_tangents(name: str, tensors: Iterable[torch.Tensor]) -> None:
    if any(map(has_tangent, tensors)):
        raise ValueError(f"{name}: an argument has a tangent, which oparg's ops do not carry forward")


def refuse_gradients(name: str, tensors: Iterable[torch.Tensor], where: str = "for this op") -> None:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        raise ValueError(f"{name}: an argument requires a gradient, which oparg does not record {where}")


def guard_transforms(library: torch.library.Library, overload: Any, name: str, target: Any) -> None:
    """Checks a registered op's arguments under `torch.func`, which unwraps them before the op itself can.

    `target` is the overload that a call ends in.
    """
    # It came with PyTorch 2.9.
    if not hasattr(torch.library, "get_kernel"):
        return
    key = "FuncTorchDynamicLayerFrontMode"
    transform = torch.library.get_kernel(overload, key)

    def call(keys: Any, *positional: Any, **named: Any) -> Any:
        tensors = list(filter(torch._C._functorch.is_gradtrackingtensor, tensors_in([*positional, *named.values()])))
        if not _registry.has_users_gradient(target):
            refuse_gradients(name, tensors, "under torch.func")
        refuse_tangents(name, tensors)
        return transform.call_boxed(keys, *positional, **named)

    library.impl(overload, call, key, with_keyset=True)
