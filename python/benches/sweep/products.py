"""Matrix products with a transformer's weights."""

from collections.abc import Callable

import torch
from case import Case, Side, plain
from draw import Draw
from torch import Tensor
from torch.nn import functional

from oparg import ops


def libraries(product: Callable[..., Tensor]) -> dict[str, Side]:
    def with_cublaslt(*inputs: Tensor) -> Tensor:
        before = torch.backends.cuda.preferred_blas_library()
        torch.backends.cuda.preferred_blas_library("cublaslt")
        try:
            return product(*inputs)
        finally:
            torch.backends.cuda.preferred_blas_library(before)

    return {"eager": plain(product), "cublaslt": plain(with_cublaslt)}


def draw_weight(draw: Draw) -> tuple[int, int]:
    """The outputs and inputs of one of a layer's projections."""
    width = draw.width()
    hidden = draw.tiny(draw.size(width * 8 // 3, width * 4, 256), 160)
    return draw.choice((width, width), (width * 3 // 2, width), (hidden, width), (2 * hidden, width), (width, hidden))


def linear_case(draw: Draw, rows: int, weight: tuple[int, int], *, has_bias: bool) -> Case:
    dtype = draw.half()
    all_dims = [(rows, weight[1]), weight, *([weight[:1]] if has_bias else [])]
    return Case(
        f"{rows} rows, {weight[1]} to {weight[0]}{' with bias' if has_bias else ''}",
        dtype,
        lambda: [draw.tensor(dims, dtype) for dims in all_dims],
        plain(ops.linear),
        libraries(functional.linear),
    )


def linear_few(draw: Draw) -> Case:
    rows = draw.in_turn(1, draw.size(2, 4), draw.size(5, 8), draw.size(9, 16))
    return linear_case(draw, rows, draw_weight(draw), has_bias=draw.choice(False, False, True))


def linear_logits(draw: Draw) -> Case:
    weight = (draw.vocabulary(), min(draw.width(), 4096))
    return linear_case(draw, draw.in_turn(1, draw.size(2, 16)), weight, has_bias=False)


def linear(draw: Draw) -> Case:
    rows = draw.tiny(draw.in_turn(draw.size(17, 256), draw.length(512, 4096)), 19)
    return linear_case(draw, rows, draw_weight(draw), has_bias=draw.in_turn(False, True))


def matmul(draw: Draw) -> Case:
    """One product for each of several experts."""
    experts, rows, dtype = draw.tiny(draw.size(4, 32), 2), draw.tiny(draw.length(64, 1024), 19), draw.half()
    inner, columns = (draw.tiny(draw.size(768, 4096, 128), 32) for _ in range(2))
    all_dims = [[experts, rows, inner], [experts, inner, columns]]
    return Case(
        f"{all_dims[0]} by {all_dims[1]}",
        dtype,
        lambda: [draw.tensor(dims, dtype) for dims in all_dims],
        plain(ops.matmul),
        libraries(torch.matmul),
    )
