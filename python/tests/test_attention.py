"""The attention ops that PyTorch has no function for, beside their formulas in PyTorch."""

import torch
from torch import Tensor
from torch.nn import functional

from oparg import ops


def causal(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """For `[positions, heads, size]`, with the last query at the last key."""
    seen = torch.ones(len(query), len(key), dtype=torch.bool).tril(len(key) - len(query))
    heads = (tensor.transpose(0, 1) for tensor in (query, key, value))
    return functional.scaled_dot_product_attention(*heads, seen, enable_gqa=True).transpose(0, 1)


def test_a_soft_cap_alibi_sinks_and_dropout_have_pytorchs_gradients() -> None:
    torch.manual_seed(0)
    query, key, value, grad_out = (torch.randn(2, 3, 9, 4) for _ in range(4))
    slopes, sinks, kept = torch.rand(3), torch.randn(3), torch.empty(2, 3, 9, 9, dtype=torch.bool)
    options = {"softcap": 2.0, "alibi_slopes": slopes, "sinks": sinks, "dropout_p": 0.5, "seed": 0}
    out, logsumexp, *_ = ops.extended_attention(query, key, value, **options, out=(..., ..., None, None, None, kept))
    grads = ops.extended_attention_backward(grad_out, query, key, value, out, logsumexp, **options)
    # Philox4x32-10 is known to give 6627e8d5 e169c58d bc57ac4c 9b00dbd8 for a key and a counter of 0.
    assert kept[0, 0, 0, :4].tolist() == [True, False, False, False]

    leaves = [tensor.double().requires_grad_() for tensor in (query, key, value, sinks)]
    distances = (torch.arange(9) - torch.arange(9)[:, None]).abs()
    scores = 2 * torch.tanh(leaves[0] @ leaves[1].mT / 4) - slopes[:, None, None] * distances
    scores = torch.cat([scores, leaves[3][:, None, None].expand(2, 3, 9, 1)], -1)
    expected = (scores.softmax(-1)[..., :-1] * kept * 2) @ leaves[2]
    found = [out, *(grad for grad in grads if grad is not None)]
    wanted = [expected, *torch.autograd.grad(expected, leaves, grad_out.double())]
    torch.testing.assert_close(found, [tensor.float() for tensor in wanted])


def test_packed_and_paged_sequences_are_attended_one_by_one() -> None:
    torch.manual_seed(0)
    lengths, offsets = [5, 1, 3], torch.tensor([0, 5, 6, 9])
    query, key, value = torch.randn(9, 4, 8), torch.randn(9, 2, 8), torch.randn(9, 2, 8)
    expected = torch.cat(list(map(causal, query.split(lengths), key.split(lengths), value.split(lengths))))
    out, _ = ops.varlen_attention(query, key, value, offsets, offsets, window_right=0)
    torch.testing.assert_close(out, expected)

    caches = [torch.full((4, 2, 4, 8), torch.nan) for _ in range(2)]
    indices = torch.tensor([[3, 0], [2, -1], [1, -1]]), torch.tensor(lengths)
    ops.write_pages(key, value, *caches, *indices, offsets)
    torch.testing.assert_close(ops.paged_attention(query, *caches, *indices, offsets), expected)
    last = offsets[1:] - 1
    torch.testing.assert_close(ops.paged_attention(query[last], *caches, *indices), expected[last])
