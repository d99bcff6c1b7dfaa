"""Kernels that memory bounds."""

import functools
from collections.abc import Callable, Iterator

import torch
from rows import Measurement, Ratio, Row, ours
from timing import Call, device_time, random
from torch import Tensor
from torch.nn import functional

SHAPES = [(16384, 4096), (4096, 1023), (64, 131072), (1048576, 16)]
EPS = 1e-5

Shape = tuple[int, int]


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, EPS)


# For each row of `bench/kernels`: the tensors of the shape that it must move, its
# inputs, and the call.
KERNELS: dict[str, tuple[int, str, Callable[..., object]]] = {
    "add": (3, "full full", lambda x, y: x + y),
    "add_row": (2, "full row", lambda x, y: x + y),
    "transpose": (2, "full", lambda x: x.t().contiguous()),
    "gelu": (2, "full", lambda x: functional.gelu(x)),
    "softmax": (2, "full", lambda x: x.softmax(-1)),
    "layer_norm": (2, "full row row", layer_norm),
    "rms_norm": (2, "full row", rms_norm),
    "add_layer_norm": (
        4,
        "full full row row",
        lambda x, y, weight, bias: (total := x + y, layer_norm(total, weight, bias)),
    ),
    "add_rms_norm": (
        4,
        "full full row",
        lambda x, y, weight: (total := x + y, rms_norm(total, weight)),
    ),
    "sum_last": (1, "full", lambda x: x.sum(1)),
    "sum_first": (1, "full", lambda x: x.sum(0)),
    "cat": (2, "left right", lambda x, y: torch.cat([x, y], -1)),
}


@functools.cache
def kernel_time(name: str, shape: Shape, *, compiled: bool) -> float:
    tensors, inputs, function = KERNELS[name]
    rows, columns = shape
    dims = {
        "full": (rows, columns),
        "row": (columns,),
        "left": (rows, columns // 2),
        "right": (rows, columns - columns // 2),
    }
    if compiled:
        function = torch.compile(function, dynamic=False, fullgraph=True)

    def make_call() -> Call:
        arguments = [random(*dims[kind]) for kind in inputs.split()]
        return lambda: function(*arguments)

    return device_time(2 * rows * columns * tensors, make_call)


def measure_kernel(name: str, shape: Shape) -> Measurement:
    own, _, of_copy = ours("bench/kernels", name, f"{shape[0]}x{shape[1]}")
    peer = kernel_time(name, shape, compiled=False)
    if shape != SHAPES[0]:
        return own, peer, [Ratio("speed", peer / own, at_least=0.9)]
    floor = 0.75 if name.startswith("sum") else 0.85
    speed = Ratio("speed", peer / own, at_least=0.97)
    return own, peer, [speed, Ratio("of a copy", of_copy, at_least=floor)]


def measure_compiled(name: str) -> Measurement:
    own, eager, _ = measure_kernel(name, SHAPES[0])
    peer = kernel_time(name, SHAPES[0], compiled=True)
    speed = Ratio("speed beside the faster", min(peer, eager) / own, at_least=0.97)
    return own, peer, [speed]


def kernel_rows() -> Iterator[Row]:
    for shape in SHAPES:
        for name in KERNELS:
            label = f"{name} {shape[0]}x{shape[1]}"
            yield label, functools.partial(measure_kernel, name, shape)


def compiled_rows() -> Iterator[Row]:
    for name in KERNELS:
        yield name, functools.partial(measure_compiled, name)
