"""The gradients of registered built-in ops, against finite differences."""

import math
import os

import pytest
import torch
from torch.testing import assert_close

from oparg import _gradients, ops, register_torch

FULL = os.environ.get("OPARG_TEST_FULL", "0") not in ("", "0")


class Random:
    """Stands for a tensor of doubles that needs a gradient."""

    def __init__(self, *shape, low=-2.0, high=2.0):
        self.shape, self.low, self.high = shape, low, high

    def make(self, device):
        return (
            torch.empty(self.shape, dtype=torch.float64, device=device).uniform_(self.low, self.high).requires_grad_()
        )


X, ROW, POSITIVE, UNIT = Random(2, 3), Random(3), Random(2, 3, low=0.5), Random(2, 3, low=-0.9, high=0.9)
IMAGE, FILTER, HEADS, SHARED = Random(1, 2, 4, 3), Random(2, 1, 2, 2), Random(1, 2, 3, 2), Random(1, 1, 3, 2)
MASK, CONSTANT = torch.tensor([True, False, True]), torch.tensor([0.5, 1.0, 2.0], dtype=torch.float64)
PICKS = torch.tensor([[2, 0], [1, 2]])

CALLS = [
    *[(name, [X], {}) for name in "copy neg abs exp erf tanh sigmoid relu silu gelu".split()],
    *[(name, [POSITIVE], {}) for name in "log sqrt rsqrt".split()],
    *[(name, [X, ROW], {}) for name in "add sub mul div maximum minimum".split()],
    *[(name, [X, [1]], {}) for name in "sum mean prod amax amin".split()],
    *[(name, [X, 0], {}) for name in "softmax log_softmax".split()],
    *[(name, [X], {}) for name in "square frac sin cos atan sinh cosh asinh exp2 expm1 erfc".split()],
    *[(name, [X], {}) for name in "ceil floor trunc round sign sort".split()],
    *[(name, [POSITIVE], {}) for name in "reciprocal log2 log10 log1p lgamma".split()],
    *[(name, [UNIT], {}) for name in "tan asin acos atanh erfinv".split()],
    *[(name, [X, ROW], {}) for name in "atan2 hypot logaddexp copysign fmax fmin remainder fmod".split()],
    ("acosh", [Random(3, low=1.5)], {}),
    ("embedding", [PICKS, Random(3, 2)], {}),
    ("gather", [X, 1, PICKS], {}),
    ("scatter", [X, 1, PICKS, Random(2, 4)], {}),
    ("scatter", [X, 1, PICKS, 1.5], {"reduce": "add"}),
    ("scatter_add", [X, 1, PICKS, X], {}),
    ("index_put", [Random(3, 3), [PICKS[0]], ROW], {}),
    ("index_put", [ROW, [MASK], Random(2), True], {}),
    ("cumsum", [X, 1], {}),
    ("topk", [X, 2], {}),
    ("cross_entropy", [X, PICKS[0], CONSTANT], {"label_smoothing": 0.25}),
    ("sub", [2.0, X, 3], {}),
    ("gelu", [X, "tanh"], {}),
    ("pow", [POSITIVE, ROW], {}),
    ("pow", [2.0, X], {}),
    ("clamp", [X, ROW, 1.0], {}),
    ("clamp", [X, None, ROW], {}),
    ("where", [MASK, X, ROW], {}),
    ("silu_and_mul", [X, X], {}),
    ("silu_and_mul", [Random(2, 4)], {}),
    ("mean", [X], {}),
    ("sum", [X, [0, -1], True], {}),
    ("sum", [Random()], {}),
    *[("vector_norm", [X, order, [1]], {}) for order in [2.0, 1.0, math.inf]],
    ("cat", [[X, Random(2, 1)], -1], {}),
    ("index_select", [X, 1, torch.tensor([2, 0, 2])], {}),
    ("masked_select", [X, MASK], {}),
    ("matmul", [Random(2, 2, 3), Random(3, 2)], {}),
    ("matmul", [ROW, Random(2, 3, 2)], {}),
    ("matmul", [Random(2, 2, 3), ROW], {}),
    ("matmul", [ROW, ROW], {}),
    ("linear", [Random(2, 2, 3), X, Random(2)], {}),
    ("linear", [ROW, X], {"activation": "silu"}),
    ("convolution", [IMAGE, FILTER, Random(2), [2], [1], [1], 2], {"flip": True}),
    ("convolution_grad_input", [[1, 2, 5, 4], FILTER, IMAGE, [1], [0], [1], 2], {}),
    ("max_pool", [IMAGE, [2], [1]], {}),
    ("avg_pool", [IMAGE, [2], [2], [1]], {}),
    ("layer_norm", [X, [3], ROW, ROW], {}),
    ("layer_norm", [X, [3]], {}),
    ("rms_norm", [X, [3], ROW], {}),
    ("add_layer_norm", [X, X, [3], ROW, ROW], {}),
    ("add_rms_norm", [X, X, [3], ROW], {}),
    ("native_layer_norm", [X, [3], ROW, ROW], {}),
    ("native_rms_norm", [X, [3], ROW], {"bias": ROW, "residual": X}),
    ("batch_norm", [Random(4, 3), None, None, ROW, ROW, True], {}),
    ("batch_norm", [Random(2, 3, 2), CONSTANT, CONSTANT, ROW, ROW], {}),
    ("attention", [HEADS, SHARED, SHARED, Random(3, 3)], {"window_right": 0}),
    ("scaled_dot_product_attention", [HEADS, SHARED, SHARED, None, 0.0, True], {}),
    ("scaled_dot_product_attention", [Random(3, 2), Random(2, 1, 1, 3, 2), Random(3, 2), Random(3)], {}),
    ("extended_attention", [HEADS, SHARED, SHARED], {"softcap": 2.0, "sinks": Random(2), "dropout_p": 0.3, "seed": 1}),
    ("varlen_attention", [*[Random(3, 1, 2)] * 3, torch.tensor([0, 1, 3]), torch.tensor([0, 2, 3])], {}),
    ("grouped_matmul", [Random(3, 2), Random(2, 2, 2), torch.tensor([1, 3])], {}),
    ("rotary_embedding_at", [Random(2, 2), CONSTANT[:, None], CONSTANT[:, None], PICKS[0]], {}),
    ("rotary_embedding", [Random(2, 6), CONSTANT, CONSTANT], {}),
]


def prepared(args, named, device):
    """The tensors that need a gradient, and a function from those to the call's arguments."""
    leaves, layout = torch.utils._pytree.tree_flatten((args, named))
    leaves = [own.to(device) if isinstance(own, torch.Tensor) else own for own in leaves]

    def fill(*tensors):
        given = iter(tensors)
        return layout.unflatten([next(given) if isinstance(own, Random) else own for own in leaves])

    return [own.make(device) for own in leaves if isinstance(own, Random)], fill


@pytest.mark.parametrize(("name", "args", "named"), CALLS, ids=[row[0] for row in CALLS])
def test_gradcheck(name, args, named, device):
    op, (tensors, fill) = register_torch(getattr(ops, name)), prepared(args, named, device)

    def call(*tensors):
        args, named = fill(*tensors)
        results = op(*args, **named)
        # The fast mode loses count of results that have no gradient.
        return tuple(own for own in results if own.requires_grad) if isinstance(results, tuple) else results

    assert torch.autograd.gradcheck(call, tensors, fast_mode=True, nondet_tol=1e-12)


# Tracing takes a second for each, so these stand for the kinds of formula.
TRACED = (
    "add mul sum cat matmul linear convolution max_pool add_rms_norm batch_norm scaled_dot_product_attention".split()
)


@pytest.mark.parametrize("name", sorted({row[0] for row in CALLS}) if FULL else TRACED)
def test_opcheck(name, device):
    _, args, named = next(row for row in CALLS if row[0] == name)
    tensors, fill = prepared(args, named, device)
    torch.library.opcheck(register_torch(getattr(ops, name)).default, *fill(*tensors))


def test_every_formula_is_checked():
    assert {name for name, entry in _gradients._ENTRIES.items() if entry} == {row[0] for row in CALLS}


def test_zeros_and_ties_get_pytorch_s_gradients():
    x = torch.tensor([[0.0, 2.0, 2.0], [0.0, 0.0, 3.0]], requires_grad=True)
    for name, args in [("prod", [1]), ("amax", [1]), ("maximum", [x.detach().flip(1)]), ("pow", [0])]:
        found, expected = register_torch(getattr(ops, name))(x, *args), getattr(torch, name)(x, *args)
        assert_close(torch.autograd.grad(found.sum(), x), torch.autograd.grad(expected.sum(), x))


def test_only_what_a_formula_needs_is_saved():
    x = torch.ones(2, requires_grad=True)
    total, power = register_torch(ops.add)(x, x), register_torch(ops.exp)(x)
    total += 1
    assert torch.autograd.grad(total.sum(), x)[0].tolist() == [2, 2]
    power += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        power.sum().backward()


def test_a_gradient_is_never_dropped():
    x = torch.ones(2, 2, requires_grad=True)
    assert not register_torch(ops.eq)(x, x).requires_grad
    with pytest.raises(ValueError, match="`cos` requires a gradient, but has none"):
        register_torch(ops.rotary_embedding)(x, x[:, :1], x[:, :1].detach())
    with pytest.raises(ValueError, match="requires a gradient"):
        register_torch(ops.block_quantize)(x, 2)
    with pytest.raises(ValueError, match="requires a gradient"):
        register_torch(ops.neg)(x, out=torch.empty(2, 2))
    with pytest.raises(ValueError, match="layer_norm_backward: .*requires a gradient"):
        torch.autograd.grad(register_torch(ops.layer_norm)(x, [2]).square().sum(), x, create_graph=True)


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_user_s_own_gradient_wins():
    neg, x = register_torch(ops.neg, "own_gradient"), torch.ones(2, requires_grad=True)
    torch.library.register_autograd(neg.default, lambda _, grad: 7 * grad)
    assert torch.autograd.grad(neg(x).sum(), x)[0].tolist() == [7, 7]
