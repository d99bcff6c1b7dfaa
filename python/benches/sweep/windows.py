"""Convolutions, their gradients, and pooling."""

from functools import partial
from typing import Any

import torch
from case import Call, Case, gradients, plain
from draw import Draw
from torch import Tensor
from torch.nn import functional

from oparg import ops


def convolution_case(draw: Draw, direction: str, *, is_depthwise: bool = False) -> Case:
    layout, dtype = draw.in_turn("NHWC", "NCHW"), draw.dtype()
    batch, channels, side, _ = draw.feature_map()
    filters, groups = channels, 1
    form = "depthwise" if is_depthwise else draw.in_turn("3x3", "1x1", "halving", "other")
    if form == "other":
        # No model needs the gradient of its images.
        form = draw.choice("grouped", "decoder", *([] if direction == "input" else ["stem", "patches"]))
    match form:
        case "depthwise":
            groups, taps, stride = channels, draw.in_turn(3, 7, 5), draw.choice(1, 1, 2)
        case "3x3":
            taps, stride = 3, 1
        case "1x1":
            taps, stride = 1, 1
            channels, filters = draw.choice((channels, 4 * channels), (4 * channels, channels))
        case "halving":
            taps, stride, filters = 3, 2, 2 * channels
        case "stem":
            taps, stride, channels, filters = draw.choice(3, 7), 2, 3, draw.choice(32, 64)
            side = draw.tiny(draw.size(192, 384, 32), 16)
        case "patches":
            taps = stride = draw.choice(14, 16)
            channels, filters, side = (
                3,
                draw.tiny(draw.size(384, 1280, 128), 16),
                taps * draw.tiny(draw.size(14, 32), 2),
            )
        case "grouped":
            taps, stride, groups = 3, 1, channels // 8
        case _:
            # A diffusion model's layers have few images, and large ones.
            taps, stride, batch, side = 3, 1, draw.size(1, 4), draw.tiny(draw.size(32, 128, 16), 8)
            channels = filters = draw.tiny(draw.size(128, 640, 64), 16)
    padding = 0 if form == "patches" else taps // 2
    out_side = (side + 2 * padding - taps) // stride + 1
    x_dims, w_dims = (batch, channels, side, side), (filters, channels // groups, taps, taps)
    settings: dict[str, Any] = {"stride": [stride] * 2, "padding": [padding] * 2, "dilation": [1, 1], "groups": groups}

    def inputs() -> list[Tensor]:
        all_dims = [x_dims, w_dims, (batch, filters, out_side, out_side)]
        return [draw.tensor(dims, dtype, layout, scale=0.25) for dims in all_dims]

    def ours(x: Tensor, w: Tensor, grad_out: Tensor) -> Tensor:
        if direction == "input":
            return ops.convolution_grad_input(x_dims, w, grad_out, **settings, memory_format="preserve")
        if direction == "weight":
            return ops.convolution_grad_weight(x, w_dims, grad_out, **settings, memory_format="preserve")
        return ops.convolution(x, w, **settings, memory_format="preserve")

    def theirs(x: Tensor, w: Tensor, grad_out: Tensor) -> Tensor:
        if direction == "forward":
            return functional.conv2d(x, w, **settings)
        wanted = [direction == "input", direction == "weight", False]
        results = torch.ops.aten.convolution_backward(
            grad_out, x, w, None, **settings, transposed=False, output_padding=[0, 0], output_mask=wanted
        )
        return results[wanted.index(True)]

    def cudnn(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
        return torch.cudnn_convolution(x, w, **settings, benchmark=True, deterministic=False, allow_tf32=False)

    peers = {"eager": plain(theirs)}
    # Only for these does PyTorch choose between cuDNN and a kernel of its own, and let a caller choose too.
    if is_depthwise and direction == "forward":
        peers["cudnn"] = plain(cudnn)
    description = f"{layout} {list(x_dims)} to {filters}, {taps}x{taps} stride {stride} groups {groups}"
    return Case(description, dtype, inputs, plain(ours), peers, has_search=True)


def pool_case(draw: Draw, name: str, windows: list[tuple[int, int, int]], **options: Any) -> Case:
    layout, dtype, dims = draw.in_turn("NHWC", "NCHW"), draw.dtype(), draw.feature_map()
    taps, stride, padding = draw.in_turn(*windows)
    settings = {"kernel_size": taps, "stride": stride, "padding": padding}
    return Case(
        f"{layout} {list(dims)} {taps}x{taps} stride {stride}",
        dtype,
        lambda: [draw.tensor(dims, dtype, layout)],
        plain(partial(getattr(ops, name), **settings, **options, memory_format="preserve")),
        {"eager": plain(partial(getattr(functional, f"{name}2d"), **settings))},
    )


def max_pool(draw: Draw) -> Case:
    return pool_case(draw, "max_pool", [(3, 2, 1), (2, 2, 0), (5, 1, 2)], out=...)


def avg_pool(draw: Draw) -> Case:
    return pool_case(draw, "avg_pool", [(2, 2, 0), (3, 1, 1)])


def pool_backward(draw: Draw, name: str) -> Case:
    layout, dtype, dims = draw.in_turn("NHWC", "NCHW"), draw.dtype(), list(draw.feature_map())
    # PyTorch 2.11 gives a wrong gradient for padded averages in NHWC.
    padding = 0 if (name, layout) == ("avg_pool", "NHWC") else 1
    window = draw.in_turn((3, 2, padding), (2, 2, 0))

    def forward(x: Tensor) -> Any:
        return getattr(functional, f"{name}2d")(x, *window)

    def inputs() -> list[Tensor]:
        x = draw.tensor(dims, dtype, layout)
        return [torch.randn_like(forward(x)), x]

    def ours(grad_out: Tensor, x: Tensor) -> Call:
        indices = ops.max_pool(x, *window, memory_format="preserve")[1:] if name == "max_pool" else []
        return partial(getattr(ops, f"{name}_backward"), grad_out, *indices, dims, *window, memory_format="preserve")

    description = f"{layout} {dims} {window[0]}x{window[0]} stride {window[1]}"
    return Case(description, dtype, inputs, ours, {"eager": gradients(forward)})
