"""Block scaling to and from fp8, beside what `torch.compile` makes of its formulas."""

from functools import partial

import torch
from case import Case, compiled, plain
from draw import Draw
from torch import Tensor

from oparg import ops

FP8 = torch.float8_e4m3fn
LARGEST = 448.0


def quantized(x: Tensor, block: int, is_power_of_two: bool) -> tuple[Tensor, Tensor]:
    blocks = x.float().unflatten(1, (-1, block))
    scale = blocks.abs().amax(2, keepdim=True) / LARGEST
    stored = scale
    if is_power_of_two:
        # An e8m0 is the exponent of an f32, which any bit of the fraction rounds up.
        exponent = (scale.view(torch.int32) + 0x7FFFFF) >> 23
        scale, stored = (exponent << 23).view(torch.float32), exponent.to(torch.uint8)
    return (blocks / scale).clamp(-LARGEST, LARGEST).to(FP8).flatten(1), stored.squeeze(2)


def dequantized(x: Tensor, scale: Tensor, block: tuple[int, int], dtype: torch.dtype) -> Tensor:
    blocks = x.float().view(scale.shape[0], block[0], scale.shape[1], block[1])
    return (blocks * scale[:, None, :, None]).to(dtype).view(x.shape)


def block_quantize(draw: Draw) -> Case:
    block, scale_dtype = draw.in_turn((128, torch.float32), (32, torch.float8_e8m0fnu))
    is_power_of_two, dtype, width = scale_dtype != torch.float32, draw.half(), max(draw.width(), 256)
    dims = [draw.rows(width), width]

    def ours(x: Tensor) -> tuple[Tensor, Tensor]:
        out, scale = ops.block_quantize(x, block, dtype=FP8, scale_dtype=scale_dtype)
        return out, scale.view(torch.uint8) if is_power_of_two else scale

    return Case(
        f"{dims} in blocks of {block}, {'e8m0' if is_power_of_two else 'f32'} scales",
        dtype,
        lambda: [draw.tensor(dims, dtype)],
        plain(ours),
        {"compiled": compiled(draw.device, quantized, block, is_power_of_two)},
        # Our scale is rounded up, so a value at a tie may go to its other neighbour.
        tolerance=0.03,
    )


def block_dequantize(draw: Draw) -> Case:
    block, dtype = draw.in_turn((1, 128), (128, 128), (1, 32)), draw.half()
    dims = [draw.tiny(draw.size(1024, 16384, 128), 256), max(draw.width(), 256)]

    def inputs() -> list[Tensor]:
        scale = draw.tensor((dims[0] // block[0], dims[1] // block[1]), torch.float32).exp()
        return [draw.tensor(dims, dtype).to(FP8), scale]

    ours = plain(partial(ops.block_dequantize, block_size=block, dtype=dtype))
    peers = {"compiled": compiled(draw.device, dequantized, block, dtype)}
    return Case(f"{dims} in blocks of {list(block)}", dtype, inputs, ours, peers)
