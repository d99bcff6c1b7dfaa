"""Products of quantized operands, and those of a mixture of experts."""

import itertools
from functools import partial

import torch
from case import Call, Case, plain
from draw import Draw
from products import draw_weight
from torch import Tensor

from oparg import ops

FP8 = torch.float8_e4m3fn
# The outputs and inputs of Llama-3-8B's projections.
LLAMA_WEIGHTS = ((4096, 4096), (6144, 4096), (14336, 4096), (28672, 4096), (4096, 14336))
GROUP = 128


def fp8_case(draw: Draw, rows: int, weight: tuple[int, int]) -> Case:
    """Both operands are fp8, with one scale each or one for each row."""
    has_row_scales, dtype = draw.in_turn(False, True), torch.bfloat16

    def inputs() -> list[Tensor]:
        operands = [draw.tensor(dims, dtype).to(FP8) for dims in [(rows, weight[1]), weight]]
        counts = (rows, weight[0]) if has_row_scales else (1, 1)
        return operands + [draw.tensor((count, 1), torch.float32).exp() for count in counts]

    ours = plain(partial(ops.scaled_linear, dtype=dtype))
    peer = plain(lambda x, w, x_scale, w_scale: torch._scaled_mm(x, w.T, x_scale, w_scale.T, out_dtype=dtype))
    description = f"{rows} rows, {weight[1]} to {weight[0]}, {'row' if has_row_scales else 'tensor'} scales"
    return Case(description, dtype, inputs, ours, {"scaled_mm": peer})


def linear_fp8(draw: Draw) -> Case:
    rows = draw.tiny(draw.in_turn(draw.size(16, 64, 16), draw.size(512, 4096, 256)), 16)
    return fp8_case(draw, rows, draw_weight(draw))


def fp8_square(draw: Draw) -> Case:
    side = draw.tiny(4096, 64)
    return fp8_case(draw, side, (side, side))


def llama_weight(draw: Draw) -> tuple[int, int]:
    outputs, inputs = draw.in_turn(*LLAMA_WEIGHTS)
    return draw.tiny(outputs, 64), draw.tiny(inputs, 2 * GROUP)


def fp8_few(draw: Draw) -> Case:
    return fp8_case(draw, draw.in_turn(1, draw.size(2, 16), 32), llama_weight(draw))


def i4_few(draw: Draw) -> Case:
    """Weights of i4 in groups. The peer is our own `linear` of the same weights, dequantized beforehand."""
    rows, weight, dtype = draw.in_turn(1, draw.size(2, 8), 16), llama_weight(draw), torch.bfloat16

    def inputs() -> list[Tensor]:
        packed = torch.randint(256, (weight[0], weight[1] // 2), dtype=torch.uint8, device=draw.device)
        scale = draw.tensor((weight[0], weight[1] // GROUP), dtype, scale=0.1)
        return [draw.tensor((rows, weight[1]), dtype), packed, scale]

    def peer(x: Tensor, packed: Tensor, scale: Tensor) -> Call:
        codes = torch.stack([packed << 4, packed], -1).view(torch.int8).flatten(1) >> 4
        return partial(ops.linear, x, codes * scale.repeat_interleave(GROUP, 1))

    ours = plain(lambda x, packed, scale: ops.scaled_linear(x, packed, None, scale, weight_dtype="i4"))
    return Case(f"{rows} rows, {weight[1]} to {weight[0]}", dtype, inputs, ours, {"our bf16": peer})


def draw_experts(draw: Draw) -> tuple[list[int], int, int]:
    """Where each of 64 uneven groups of rows ends, and an expert's inputs and outputs."""
    mean = draw.tiny(draw.in_turn(512, 128, 16), 16)
    # PyTorch's gradient needs each group to be whole vectors.
    sizes = [draw.size(mean // 4, mean * 3, 8) for _ in range(draw.tiny(64, 4))]
    inner, columns = (draw.tiny(draw.size(1024, 4096, 128), 32) for _ in range(2))
    return list(itertools.accumulate(sizes)), inner, columns


def grouped(draw: Draw) -> Case:
    (ends, inner, columns), is_turned, dtype = draw_experts(draw), draw.in_turn(True, False), torch.bfloat16

    def inputs() -> list[Tensor]:
        weight = draw.tensor((len(ends), columns, inner) if is_turned else (len(ends), inner, columns), dtype)
        offsets = torch.tensor(ends, dtype=torch.int32, device=draw.device)
        return [draw.tensor((ends[-1], inner), dtype), weight.mT if is_turned else weight, offsets]

    description = f"{ends[-1]} rows in {len(ends)} groups, {inner} to {columns}{', transposed' if is_turned else ''}"
    return Case(description, dtype, inputs, plain(ops.grouped_matmul), {"grouped_mm": plain(torch._grouped_mm)})


def grouped_grad_weight(draw: Draw) -> Case:
    (ends, inner, columns), dtype = draw_experts(draw), torch.bfloat16

    def inputs() -> list[Tensor]:
        offsets = torch.tensor(ends, dtype=torch.int32, device=draw.device)
        return [draw.tensor((ends[-1], inner), dtype), draw.tensor((ends[-1], columns), dtype), offsets]

    peer = plain(lambda x, grad_out, offsets: torch._grouped_mm(x.T, grad_out, offsets))
    description = f"{ends[-1]} rows in {len(ends)} groups, {inner} to {columns}"
    return Case(description, dtype, inputs, plain(ops.grouped_matmul_grad_weight), {"grouped_mm": peer})
