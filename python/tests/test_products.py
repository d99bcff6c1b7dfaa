"""Quantized and grouped products beside PyTorch's."""

import pytest
import torch
from test_ops import normal
from torch.testing import assert_close

from oparg import ops

FP8 = torch.float8_e4m3fn


@pytest.mark.parametrize("has_row_scales", [False, True])
def test_fp8_is_scaled_mm(has_row_scales: bool, device: str) -> None:
    x, w = normal(16, 64).to(FP8), normal(32, 64).to(FP8)
    x_scale, w_scale = (normal(rows if has_row_scales else 1, 1).exp() for rows in (16, 32))
    found = ops.scaled_linear(*(tensor.to(device) for tensor in (x, w, x_scale, w_scale)))
    # Not every PyTorch takes row scales on the CPU.
    product = torch._scaled_mm(x, w.T, torch.ones(1), torch.ones(1), out_dtype=torch.float32)
    assert_close(found.cpu(), product * x_scale * w_scale.T, atol=1e-4, rtol=1e-5)


def test_bytes_hold_two_i4_weights_each(device: str) -> None:
    x, codes, scale = normal(3, 64), (normal(5, 64) * 5).clamp(-8, 7).to(torch.int8), normal(5, 2)
    packed = (codes[:, ::2] & 15 | codes[:, 1::2] << 4).view(torch.uint8).to(device)
    found = ops.scaled_linear(x.to(device), packed, weight_scale=scale.to(device), weight_dtype="i4")
    assert_close(found.cpu(), x @ (codes * scale.repeat_interleave(32, 1)).T, atol=1e-4, rtol=1e-5)
    with pytest.raises(TypeError, match="`weight_dtype` must be"):
        ops.scaled_linear(x.to(device), packed, weight_dtype="i8")


def test_a_grouped_product_and_its_gradients_are_grouped_mm_s(device: str) -> None:
    leaves = [normal(24, 8).requires_grad_(), normal(3, 8, 12).requires_grad_()]
    ends, grad = torch.tensor([4, 4, 24], dtype=torch.int32), normal(24, 12)
    out = torch._grouped_mm(leaves[0], leaves[1], ends)
    expected = [out, *torch.autograd.grad(out, leaves, grad)]
    x, w, ends, grad = (tensor.detach().to(device) for tensor in (*leaves, ends, grad))
    gradients = [ops.grouped_matmul(grad, w.mT, ends), ops.grouped_matmul_grad_weight(x, grad, ends)]
    assert_close([ops.grouped_matmul(x, w, ends), *gradients], expected, check_device=False)
