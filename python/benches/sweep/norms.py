"""Batch norm, the norms over rows, and their gradients. Batch norm's parameters are f32, as under autocast."""

from functools import partial

import torch
from case import Call, Case, compiled, gradients, plain
from draw import Draw
from torch import Tensor
from torch.nn import functional

from oparg import ops

EPS = 1e-5
MOMENTUM = 0.1


def batch_norm(draw: Draw) -> Case:
    layout, is_training = draw.in_turn("NHWC", "NCHW"), draw.in_turn(True, False)
    dtype, dims = draw.dtype(), draw.feature_map()

    def inputs() -> list[Tensor]:
        mean, spread, weight, bias = (draw.tensor(dims[1:2], torch.float32) for _ in range(4))
        return [draw.tensor(dims, dtype, layout), mean, spread.exp(), weight, bias]

    def ours(x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        out = (..., ..., ..., mean, variance) if is_training else (..., None, None, None, None)
        results = ops.batch_norm(
            x, mean, variance, weight, bias, is_training, MOMENTUM, EPS, out=out, memory_format="preserve"
        )
        return [results[0], mean, variance]

    def eager(x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [functional.batch_norm(x, mean, variance, weight, bias, is_training, MOMENTUM, EPS), mean, variance]

    def native(x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [torch.native_batch_norm(x, weight, bias, mean, variance, is_training, MOMENTUM, EPS)[0], mean, variance]

    description = f"{layout} {list(dims)} {'training' if is_training else 'inference'}"
    return Case(description, dtype, inputs, plain(ours), {"eager": plain(eager), "native": plain(native)})


def batch_norm_backward(draw: Draw) -> Case:
    layout, dtype, dims = draw.in_turn("NHWC", "NCHW"), draw.dtype(), draw.feature_map()

    def inputs() -> list[Tensor]:
        maps = [draw.tensor(dims, dtype, layout) for _ in range(2)]
        return maps + [draw.tensor(dims[1:2], torch.float32) for _ in range(2)]

    def ours(grad_out: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> Call:
        _, mean, rstd, _, _ = ops.batch_norm(x, None, None, weight, bias, True, eps=EPS)
        return partial(ops.batch_norm_backward, grad_out, x, weight, mean=mean, rstd=rstd, memory_format="preserve")

    peers = {
        "eager": gradients(lambda x, *affine: functional.batch_norm(x, None, None, *affine, True, MOMENTUM, EPS)),
        "native": gradients(lambda x, *affine: torch.native_batch_norm(x, *affine, None, None, True, MOMENTUM, EPS)[0]),
    }
    return Case(f"{layout} {list(dims)}", dtype, inputs, ours, peers)


class Rows:
    """A batch of tokens, and the parameters of a norm over each."""

    def __init__(self, draw: Draw) -> None:
        self.draw, self.dtype, self.width = draw, draw.dtype(), draw.width()
        self.dims = [draw.rows(self.width), self.width]

    def inputs(self, matrices: int, vectors: int) -> list[Tensor]:
        return [self.draw.tensor(dims, self.dtype) for dims in [self.dims] * matrices + [[self.width]] * vectors]


def layer_norm_backward(draw: Draw) -> Case:
    rows = Rows(draw)

    def ours(grad_out: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> Call:
        _, mean, rstd, _ = ops.native_layer_norm(x, rows.width, weight, bias, EPS)
        return partial(ops.layer_norm_backward, grad_out, x, rows.width, mean, rstd, weight)

    peer = gradients(lambda x, weight, bias: functional.layer_norm(x, [rows.width], weight, bias, EPS))
    return Case(str(rows.dims), rows.dtype, partial(rows.inputs, 2, 2), ours, {"eager": peer})


def rms_norm_backward(draw: Draw) -> Case:
    rows = Rows(draw)

    def ours(grad_out: Tensor, x: Tensor, weight: Tensor) -> Call:
        _, rstd, _ = ops.native_rms_norm(x, rows.width, weight, eps=EPS)
        return lambda: ops.rms_norm_backward(grad_out, x, rows.width, rstd, weight, out=(..., ..., None))[:2]

    peer = gradients(lambda x, weight: functional.rms_norm(x, [rows.width], weight, EPS))
    return Case(str(rows.dims), rows.dtype, partial(rows.inputs, 2, 1), ours, {"eager": peer})


def row_norm(draw: Draw, name: str) -> Case:
    rows = Rows(draw)
    inputs = partial(rows.inputs, 1, 2 if name == "layer_norm" else 1)
    ours, theirs = getattr(ops, name), getattr(functional, name)
    peers = {"eager": plain(lambda x, *affine: theirs(x, [rows.width], *affine, EPS))}
    return Case(str(rows.dims), rows.dtype, inputs, plain(lambda x, *affine: ours(x, rows.width, *affine, EPS)), peers)


def add_rms_norm(draw: Draw) -> Case:
    rows = Rows(draw)

    def theirs(x: Tensor, residual: Tensor, weight: Tensor) -> list[Tensor]:
        total = x + residual
        return [functional.rms_norm(total, weight.shape, weight, EPS), total]

    ours = plain(lambda x, residual, weight: ops.add_rms_norm(x, residual, rows.width, weight, EPS))
    peers = {"eager": plain(theirs), "compiled": compiled(draw.device, theirs)}
    return Case(str(rows.dims), rows.dtype, partial(rows.inputs, 2, 1), ours, peers)
