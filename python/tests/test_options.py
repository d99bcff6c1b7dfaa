"""The keywords that every op takes, and arguments that an op only sometimes writes."""

from typing import Any

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from oparg import ops

LOOSE: Any = ops

# Each takes an image, a filter, and the options.
CALLS: dict[str, Any] = {
    "neg": (lambda x, w, **o: ops.neg(x, **o), lambda x, w: -x),
    "gelu": (lambda x, w, **o: ops.gelu(x, **o), lambda x, w: F.gelu(x)),
    "add": (lambda x, w, **o: ops.add(x[:1, :, :1], x, **o), lambda x, w: x[:1, :, :1] + x),
    "sub": (lambda x, w, **o: ops.sub(1, x, **o), lambda x, w: 1 - x),
    "mul": (lambda x, w, **o: ops.mul(x.contiguous(), x, **o), lambda x, w: x.contiguous() * x),
    "copy": (lambda x, w, **o: ops.copy(x, torch.float64, **o), lambda x, w: x.double()),
    "cat": (lambda x, w, **o: ops.cat([x, x], 1, **o), lambda x, w: torch.cat([x, x], 1)),
    "convolution": (lambda x, w, **o: ops.convolution(x, w, **o), lambda x, w: F.conv2d(x, w)),
    "avg_pool": (lambda x, w, **o: ops.avg_pool(x, 2, **o), lambda x, w: F.avg_pool2d(x, 2)),
    "max_pool": (lambda x, w, **o: ops.max_pool(x, 2, **o)[1], lambda x, w: F.max_pool2d_with_indices(x, 2)[1]),
    "batch_norm": (
        lambda x, w, **o: ops.batch_norm(x, training=True, out=..., **o),
        # On a GPU, PyTorch also follows orders of dims other than channels last.
        lambda x, w: F.batch_norm(x.cpu(), None, None, training=True).to(x.device),
    ),
    "layer_norm": (lambda x, w, **o: ops.layer_norm(x, 6, **o), lambda x, w: F.layer_norm(x, [6])),
    "softmax": (lambda x, w, **o: ops.softmax(x, -1, **o), lambda x, w: x.softmax(-1)),
    "sum": (lambda x, w, **o: ops.sum(x, 0, True, **o), lambda x, w: x.sum(0, True)),
    "foreach_add": (
        lambda x, w, **o: ops.foreach_add([w, x], 1.0, **o)[1],
        lambda x, w: torch._foreach_add([w, x], 1.0)[1],
    ),
}


def channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("name", CALLS)
def test_preserve_format_gives_the_strides_of_pytorch(name: str, device: str) -> None:
    ours, theirs = CALLS[name]
    x, w = torch.randn(2, 3, 4, 6, device=device), torch.randn(5, 3, 2, 2, device=device)
    cropped = channels_last(torch.randn(2, 3, 5, 8, device=device))[:, :, 1:, 2:]
    permuted = torch.randn(6, 2, 4, 3, device=device).permute(1, 3, 2, 0)
    for pair in [(x, w), (channels_last(x), w), (x, channels_last(w)), (cropped, w), (permuted, w)]:
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            expected = theirs(*pair)
        assert_close(ours(*pair, memory_format=torch.preserve_format), expected, check_stride=True, atol=1e-5, rtol=0)
        assert ours(*pair).is_contiguous() and ours(*pair, memory_format=torch.contiguous_format).is_contiguous()


def test_numpy_keeps_its_order_too() -> None:
    x = np.arange(6, dtype="f").reshape(2, 3).T
    out = ops.neg(x, memory_format="preserve")
    assert out.flags.f_contiguous and np.array_equal(out, -x)


def test_an_impl_mode_is_taken_by_both_forms(device: str) -> None:
    a = torch.randn(64, 64, device=device)
    expected = (a.double() @ a.double()).float()
    assert_close(ops.matmul(a, a, impl_mode="high_precision"), expected, atol=1e-4, rtol=0)
    executor = ops.matmul.get_workspace_size(a, a, impl_mode="high_performance")
    assert_close(executor.execute(), expected, atol=0.1, rtol=0)


def test_a_wrong_option_is_named() -> None:
    x = torch.ones(2)
    with pytest.raises(ValueError, match="`impl_mode` must be one of default, high_performance.*'fast'"):
        LOOSE.neg(x, impl_mode="fast")
    with pytest.raises(ValueError, match="`memory_format` must be one of.*channels_last"):
        ops.neg(x, memory_format=torch.channels_last)


def test_caches_that_are_only_read_may_be_expanded_and_keep_their_versions(device: str) -> None:
    query, (keys, values) = torch.randn(3, 2, 1, 8, device=device), torch.randn(2, 1, 2, 5, 8, device=device)
    keys, values = keys.clone().expand(3, -1, -1, -1), values.clone().expand(3, -1, -1, -1)
    lengths = torch.full([3], 5, device=device)
    out = ops.decode_attention(query, keys, values, lengths)
    assert_close(out, F.scaled_dot_product_attention(query, keys, values))
    assert keys._version == values._version == 0
    with pytest.raises(ValueError, match="must not share memory"):
        ops.decode_attention(query, keys, values, lengths - 1, query, query)
