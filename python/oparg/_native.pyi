import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, final

_P = ParamSpec("_P")
_R_co = TypeVar("_R_co", covariant=True)

__version__: str

class _Array(Protocol):
    def __dlpack_device__(self) -> tuple[Any, ...]: ...

class Op(Generic[_P, _R_co]):
    """An operator. Calling it runs both phases, and allocates the outputs that `out` does not give."""

    @property
    def name(self) -> str: ...
    @property
    def __signature__(self) -> inspect.Signature: ...
    @property
    def _parameters(self) -> list[tuple[str, str, bool, bool, bool, bool, bool]]: ...
    @property
    def _description(self) -> str: ...
    def _apply_rules(self, arguments: str) -> str: ...
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...
    def get_workspace_size(self, *args: _P.args, **kwargs: _P.kwargs) -> Executor[_R_co]:
        """Phase one: checks the arguments of a call, allocates the outputs that `out` does not give, and plans it."""
    def _infer(self, device: str, args: dict[str, object]) -> list[tuple[int, list[int], str, list[int]]]: ...

@final
class Executor(Generic[_R_co]):
    """A planned call. It keeps its arrays alive, and can run any number of times."""

    @property
    def workspace_size(self) -> int: ...
    def execute(self, workspace: _Array | None = None) -> _R_co:
        """Queues the work on the current stream, and returns what the one-call form would."""

@final
class Port:
    """A tensor that a graph reads or writes."""

    @property
    def key(self) -> str: ...
    @property
    def uid(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def is_by_value(self) -> bool: ...
    @property
    def is_optional(self) -> bool: ...

@final
class Graph:
    """A hipDNN graph, from the bytes or the path of its JSON or FlatBuffer, that runs as one op."""

    def __new__(
        cls,
        source: bytes | str | os.PathLike[str],
        /,
        *,
        fusion: bool = True,
        custom_ops: dict[str, Op[..., Any]] | None = None,
    ) -> Graph: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    def __call__(self, bindings: Mapping[Any, _Array | float], /) -> dict[str, Any]: ...
    def get_workspace_size(self, bindings: Mapping[Any, _Array | float], /) -> Executor[dict[str, Any]]: ...

@final
class StandIn:
    def __new__(cls, shape: Sequence[int], dtype: object, strides: Sequence[int] | None) -> StandIn: ...

def built_in_ops() -> list[Op[..., Any]]: ...
def dtype_names() -> list[tuple[str, str]]: ...
def finish_tuning() -> list[str]: ...
def load_tuning(path: str | os.PathLike[str], /) -> None:
    """Has every thread plan by the winners in a tuning file. It measures nothing, and never writes the file."""

def start_tuning(path: str | os.PathLike[str] | None, /) -> None: ...
def load_ops(path: str | os.PathLike[str]) -> tuple[str, list[Op[..., Any]]]: ...
def synchronize(tensor: _Array, /) -> None:
    """Waits for the stream on which an op would now run on `tensor`, and raises any error that its kernels found."""
