"""Tracers, tangents, `torch.func` and autocast: a call gives what PyTorch would, or is refused."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from oparg import ops, register_torch

mul = register_torch(ops.mul)


class Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)


TRACERS: dict[str, Callable[..., Any]] = {
    "make_fx": lambda function, x: make_fx(function)(x),
    "symbolic": lambda function, x: make_fx(function, tracing_mode="symbolic")(x),
    "pre_dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "export": lambda function, x: torch.export.export(Module(function), (x,)).module(),
    "jit": lambda function, x: torch.jit.trace(function, (x,)),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_sees_a_registered_op_and_refuses_a_direct_call(tracer: str, device: str) -> None:
    trace, x, out = TRACERS[tracer], torch.ones(2, device=device), torch.empty(2, device=device)
    planned = ops.mul.get_workspace_size(x, 3.0)
    direct_calls = [
        lambda x: ops.mul(x, 3.0),
        lambda x: ops.mul(x, 3.0, out=out),
        lambda x: planned.execute() + x,
        lambda x: ops.fill(1.0, [2], torch.float32).to(device) + x,
    ]
    for call in direct_calls:
        with pytest.raises(ValueError, match="register_torch"):
            trace(call, x)
    assert trace(lambda x: mul(x, 3.0), x)(torch.tensor([10.0, 20.0], device=device)).tolist() == [30, 60]


def test_a_mode_that_does_not_trace_allows_a_direct_call() -> None:
    with FlopCounterMode(display=False), torch.device("cpu"):
        assert ops.mul(torch.ones(2), 3.0).tolist() == [3, 3]


@pytest.mark.parametrize("call", [ops.mul, mul])
def test_a_tangent_is_refused(call: Any, device: str) -> None:
    x = torch.ones(4, device=device)
    with forward_ad.dual_level(), torch.no_grad():
        dual = forward_ad.make_dual(x.clone(), x)
        for args, named in [((dual, 3.0), {}), ((x[:2], dual[:2]), {}), ((x, 3.0), {"out": dual})]:
            with pytest.raises(ValueError, match="has a tangent"):
                call(*args, **named)
        assert call(dual.detach(), 3.0).tolist() == [3] * 4
    with pytest.raises(ValueError, match="has a tangent"):
        torch.func.jvp(lambda x: call(x, 3.0) + x, (x,), (x,))


@pytest.mark.parametrize("call", [ops.mul, mul])
def test_torch_func_never_drops_a_gradient(call: Any) -> None:
    x = torch.ones(4)
    for transform in [torch.func.grad, torch.func.jacrev]:
        with pytest.raises(ValueError, match="requires a gradient"):
            transform(lambda x: (call(x, 3.0) + x).sum())(x)


def test_torch_func_allows_a_registered_op_on_constants() -> None:
    x, kept = torch.ones(4), []

    def function(own: Any) -> Any:
        kept.append(own.detach())
        return (mul(x, 3.0) * own + mul(own.detach(), 2.0)).sum()

    assert torch.func.grad(function)(x).tolist() == [3] * 4
    assert mul(kept[0], 2.0).tolist() == [2] * 4
    assert torch.func.jvp(function, (x,), (x,))[1] == 12


@pytest.mark.parametrize("transform", [torch.func.vmap, torch.func.functionalize])
def test_a_direct_call_refuses_the_wrapped_tensors_of_other_transforms(transform: Any) -> None:
    with pytest.raises((TypeError, ValueError), match="`input`"):
        transform(lambda x: ops.mul(x, 3.0))(torch.ones(2, 2))


def test_a_function_with_its_own_jvp_may_call_directly() -> None:
    class Triple(torch.autograd.Function):
        forward = staticmethod(lambda _, x: ops.mul(x, 3.0))
        jvp = staticmethod(lambda _, tangent: ops.mul(tangent, 3.0))

    with forward_ad.dual_level():
        found = Triple.apply(forward_ad.make_dual(torch.ones(2), torch.ones(2)))
        assert_close(forward_ad.unpack_dual(found).tangent, torch.full((2,), 3.0))


# Each op, its arguments from a half and an f32 tensor of [2, 2, 8, 8], and PyTorch's like function.
AUTOCAST: list[tuple[str, Callable[..., Any], Callable[..., Any]]] = [
    ("linear", lambda half, full: (half, full[0, 0], full[0, 0, 0]), F.linear),
    ("linear", lambda half, full: (full.double(), full[0, 0].double()), F.linear),
    ("matmul", lambda half, full: (full, full), torch.matmul),
    ("convolution", lambda half, full: (half, full), F.conv2d),
    ("scaled_dot_product_attention", lambda half, full: (half, full, full, full), F.scaled_dot_product_attention),
    ("softmax", lambda half, full: (half, 1), torch.softmax),
    ("log_softmax", lambda half, full: (half, 1), torch.log_softmax),
    ("layer_norm", lambda half, full: (half, [8]), F.layer_norm),
    ("sum", lambda half, full: (half,), torch.sum),
    ("prod", lambda half, full: (half, 1), torch.prod),
    ("vector_norm", lambda half, full: (half,), torch.linalg.vector_norm),
    ("exp", lambda half, full: (half,), torch.exp),
    ("pow", lambda half, full: (half, 2), torch.pow),
    ("avg_pool", lambda half, full: (half[None], 2), F.avg_pool3d),
    ("avg_pool", lambda half, full: (half, 2), F.avg_pool2d),
    ("add", lambda half, full: (half, full), torch.add),
]


@pytest.mark.parametrize(("name", "arguments", "reference"), AUTOCAST, ids=[row[0] for row in AUTOCAST])
def test_autocast_is_as_pytorch_s(name: str, arguments: Any, reference: Any, device: str) -> None:
    op, full = register_torch(getattr(ops, name)), torch.randn(2, 2, 8, 8, device=device)
    given = arguments(full.bfloat16(), full)
    with torch.autocast(device, torch.bfloat16):
        assert_close(op(*given), reference(*given), atol=3e-2, rtol=2e-2)


def test_autocast_is_compiled_and_leaves_out_alone(device: str) -> None:
    matmul, x = register_torch(ops.matmul), torch.randn(8, 8, device=device)
    out, expected = torch.empty_like(x), x @ x
    with torch.autocast(device, torch.bfloat16):
        assert_close(torch.compile(lambda x: matmul(x, x), fullgraph=True, backend="aot_eager")(x), x @ x)
        matmul(x, x, out=out)
    assert_close(out, expected)


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_user_s_own_autocast_rule_wins() -> None:
    matmul, x = register_torch(ops.matmul, "own_autocast"), torch.ones(8, 8)
    torch.library.register_autocast(matmul.default, "cpu", torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        assert matmul(x.bfloat16(), x).dtype == torch.float32
