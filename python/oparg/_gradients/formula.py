"""What the formulas share."""

from collections.abc import Callable
from typing import Any

from .. import ops

Entry = dict[str | tuple[str, ...], Callable[..., Any]]


def call(name: str, *positional: Any, **named: Any) -> Any:
    """Calls a built-in op in its registered form, which a tracer can see."""
    from .._torch import register

    return register(getattr(ops, name))(*positional, **named)
