"""The operators that oparg has defined in `torch.library`."""

import contextlib
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class _Entry(NamedTuple):
    source: object
    is_redefinable: bool
    # Dropping it would remove the operator.
    library: torch.library.Library


_entries: dict[str, _Entry] = {}
# A gradient's formula registers the ops that it calls, on autograd's threads.
_lock = threading.RLock()


def define(
    namespace: str, name: str, source: object, is_redefinable: bool, fill: Callable[[torch.library.Library], object]
) -> Any:
    """Has `fill` define an operator for `source`, unless that is done. What was written in Python may be replaced."""
    for part, text in [("namespace", namespace), ("name", name)]:
        if not (text.isascii() and text.isidentifier()):
            raise ValueError(f"register_torch: `{part}` must be an identifier in ASCII, but is {text!r}")
    qualified = f"{namespace}::{name}"
    with _lock:
        earlier = _entries.get(qualified)
        if earlier is not None and earlier.source != source:
            if not (earlier.is_redefinable and is_redefinable):
                raise ValueError(
                    f"register_torch: another op is already registered as {qualified}: choose another namespace"
                )
            _remove(qualified)
        if qualified not in _entries:
            library = torch.library.Library(namespace, "FRAGMENT")
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(library._destroy)
                fill(library)
                on_failure.pop_all()
            _entries[qualified] = _Entry(source, is_redefinable, library)
    return getattr(getattr(torch.ops, namespace), name)


def _remove(qualified: str) -> None:
    library = _entries.pop(qualified).library
    # `register_autograd` and its like keep libraries of their own, which would refuse the new op's.
    defined = {name.replace("::", "/") for name in library._op_defs}
    for other in list(torch.library._keep_alive):
        if any(key.rpartition("/")[0] in defined for key in other._op_impls):
            torch.library._keep_alive.remove(other)
            other._destroy()
    library._destroy()
    # Compiled code has the old op's shapes in it.
    if "torch._dynamo" in sys.modules:
        torch.compiler.reset()


def _key(overload: Any, dispatch_key: str) -> str:
    return f"{overload.name().replace('::', '/')}/{dispatch_key}"


def allow_replacing(overload: Any, dispatch_key: str) -> None:
    """Lets a user register a kernel in place of one of ours, which PyTorch would otherwise refuse."""
    torch.library._impls.discard(_key(overload, dispatch_key))


def has_users_gradient(overload: Any) -> bool:
    return _key(overload, "Autograd") in torch.library._impls
