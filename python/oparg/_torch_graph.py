"""Graphs as `torch.library` operators."""

import keyword
from typing import Any

import torch

from . import _recording, _registry, _tracing
from ._native import Graph, Port


def register(graph: Graph, namespace: str | None, name: str | None) -> Any:
    """The operator takes the graph's inputs in order, and returns its one output or a tuple of several."""
    if name is None and not _is_name(graph.name):
        raise ValueError(f"register_torch: give the graph a `name`, since its own, {graph.name!r}, is no identifier")
    own_name = name or graph.name
    return _registry.define(
        namespace or "oparg", own_name, graph, True, lambda library: _fill(library, own_name, graph)
    )


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def _fill(library: torch.library.Library, name: str, graph: Graph) -> None:
    inputs, outputs = graph.inputs, graph.outputs
    # A key is the file's text, which may not reach the schema.
    has_names = all(_is_name(port.key) for port in inputs)
    required = max((at for at, port in enumerate(inputs) if not port.is_optional), default=-1)

    def parameter(at: int, port: Port) -> str:
        kind = "Tensor" if not port.is_by_value else "Scalar?" if port.is_optional else "Scalar"
        return f"{kind} {port.key if has_names else f'input_{at}'}{'=None' if at > required else ''}"

    def packed(results: list[Any]) -> Any:
        return results[0] if len(results) == 1 else tuple(results)

    def run(*args: Any) -> Any:
        made = graph({port.uid: own for port, own in zip(inputs, args, strict=False) if own is not None})
        return packed([torch.as_tensor(made[port.key]) for port in outputs])

    def trace(*args: Any) -> Any:
        _recording.refuse_gradients(name, _tracing.tensors_in(args))
        for port, own in zip(inputs, args, strict=False):
            if isinstance(own, torch.Tensor) and list(own.shape) != port._torch_layout[0]:
                raise ValueError(f"{name}: `{port.key}` must have the shape {port.shape}, but has {tuple(own.shape)}")
        device = _tracing.device_of({"args": args})
        return packed(
            [torch.empty_strided(*own._torch_layout, dtype=getattr(torch, own.dtype), device=device) for own in outputs]
        )

    returns = "Tensor" if len(outputs) == 1 else f"({', '.join(['Tensor'] * len(outputs))})"
    library.define(f"{name}({', '.join(parameter(at, port) for at, port in enumerate(inputs))}) -> {returns}")
    overload = getattr(getattr(torch.ops, library.ns), name).default
    library.impl(overload, run, "CompositeExplicitAutograd")
    torch.library.register_fake(overload, trace, lib=library)
    _recording.guard_transforms(library, overload, name, overload)
