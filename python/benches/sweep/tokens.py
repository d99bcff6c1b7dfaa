"""What a language model does around its products: the gate, the loss, and choosing tokens."""

from functools import partial

import torch
from case import Case, compiled, gradients, plain
from draw import Draw
from others import logits, simple, tokens
from torch import Tensor
from torch.nn import functional

from oparg import ops


def topk(draw: Draw) -> Case:
    """Of a vocabulary or of a router's experts. Only values are compared, since ties may have any order."""
    dims, k = draw.in_turn((logits(draw), 50), ([draw.rows(256), draw.choice(64, 128, 256)], 8))
    return simple(draw, f"{k} of", [dims], lambda x: ops.topk(x, k)[0], lambda x: torch.topk(x, k)[0])


def sample(draw: Draw) -> Case:
    dims, dtype = logits(draw), draw.in_turn(torch.float32, torch.bfloat16)
    top_k, top_p = draw.in_turn((50, 0.9), (0, 0.9))

    def inputs() -> list[Tensor]:
        # The two sides draw other numbers. So one token has just enough of the probability to be all that is kept.
        x = draw.tensor(dims, dtype, scale=2)
        favourites = torch.randint(dims[1], (dims[0], 1), device=draw.device)
        return [x.scatter(1, favourites, x.logsumexp(1, keepdim=True) + 3)]

    def theirs(x: Tensor) -> Tensor:
        values, order = x.topk(top_k) if top_k else x.sort(descending=True)
        chances = values.softmax(1, torch.float32)
        chances = chances.masked_fill(chances.cumsum(1) - chances >= top_p, 0)
        return order.gather(1, (chances / torch.empty_like(chances).exponential_()).argmax(1, keepdim=True))[:, 0]

    ours = partial(ops.sample, seed=1, top_k=top_k, top_p=top_p)
    return Case(f"{dims} {top_k=} {top_p=}", dtype, inputs, plain(ours), {"eager": plain(theirs)})


def targets(draw: Draw) -> tuple[list[int], Tensor]:
    """The dims of a batch's logits, and each row's class."""
    classes = draw.vocabulary()
    rows = draw.rows(classes)
    return [rows, classes], torch.arange(rows, device=draw.device) * 7919 % classes


def cross_entropy(draw: Draw) -> Case:
    dims, target = targets(draw)
    ours, theirs = partial(ops.cross_entropy, target=target), partial(functional.cross_entropy, target=target)
    case = simple(draw, "", [dims], ours, theirs)
    case.peers["compiled"] = compiled(draw.device, functional.cross_entropy, target)
    return case


def cross_entropy_backward(draw: Draw) -> Case:
    (dims, target), dtype = targets(draw), draw.dtype()
    return Case(
        str(dims),
        dtype,
        lambda: [draw.tensor([], dtype), draw.tensor(dims, dtype)],
        plain(partial(ops.cross_entropy_backward, target=target, reduction="sum")),
        {"eager": gradients(partial(functional.cross_entropy, target=target, reduction="sum"))},
    )


def silu_and_mul(draw: Draw) -> Case:
    rows, width = tokens(draw)

    def theirs(x: Tensor) -> Tensor:
        return functional.silu(x[:, :width]) * x[:, width:]

    case = simple(draw, "", [[rows, 2 * width]], ops.silu_and_mul, theirs)
    case.peers["compiled"] = compiled(draw.device, theirs)
    return case


def random(draw: Draw) -> Case:
    """The two sides draw other numbers, so the distributions are narrower than the tolerance."""
    if draw.in_turn(True, False):
        ours, theirs = partial(ops.rand, low=1, high=1.001), partial(Tensor.uniform_, **{"from": 1, "to": 1.001})
    else:
        ours, theirs = partial(ops.randn, mean=1, std=1e-4), partial(Tensor.normal_, mean=1, std=1e-4)
    return simple(draw, theirs.func.__name__, [tokens(draw)], lambda x: ours(size=None, seed=1, out=x), theirs)
