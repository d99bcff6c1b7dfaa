"""A tensor of a graph that is being built."""

from collections.abc import Sequence
from typing import Any

from ._native import Draft


class GraphTensor:
    """What a `GraphBuilder` gives. It can be a key of a call's bindings. Each setter returns the tensor."""

    def __init__(self, draft: Draft, uid: int) -> None:
        self._draft, self._uid = draft, uid

    def get_uid(self) -> int:
        return self._uid

    def get_name(self) -> str:
        return self._draft.describe(self._uid)[0]

    def get_dim(self) -> list[int]:
        return self._draft.describe(self._uid)[1]

    def get_stride(self) -> list[int]:
        return self._draft.describe(self._uid)[2]

    def get_data_type(self) -> str | None:
        """None while it is left to the graph's default."""
        return self._draft.describe(self._uid)[3]

    def set_output(self, is_output: bool = True) -> "GraphTensor":
        """A node's result stays inside the graph unless it is made an output."""
        return self._changed(is_virtual=not is_output)

    def set_name(self, name: str) -> "GraphTensor":
        return self._changed(name=name)

    def set_dim(self, dim: Sequence[int]) -> "GraphTensor":
        """Other dims also make it row-major."""
        return self._changed(dims=list(dim))

    def set_stride(self, stride: Sequence[int]) -> "GraphTensor":
        return self._changed(strides=list(stride))

    def set_data_type(self, data_type: object) -> "GraphTensor":
        return self._changed(dtype=data_type)

    def set_ragged_offset(self, offsets: "GraphTensor") -> "GraphTensor":
        """Has each batch entry start where `offsets` says."""
        return self._changed(ragged_offset=offsets._uid_in(self._draft))

    def _changed(self, **changes: Any) -> "GraphTensor":
        self._draft.change(self._uid, **changes)
        return self

    def _uid_in(self, draft: Draft) -> int:
        if draft is not self._draft:
            raise ValueError(f"GraphBuilder: {self!r} belongs to another graph")
        return self._uid

    def __index__(self) -> int:
        return self._uid

    def __repr__(self) -> str:
        return f"<oparg.GraphTensor {self._uid} {self.get_name()!r} of dims {self.get_dim()}>"
