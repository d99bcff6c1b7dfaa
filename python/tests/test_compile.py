"""Ops as `torch.library` operators, under `torch.compile`."""

from collections.abc import Callable, Sequence
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import oparg
from oparg import ops, register_torch

add, cat, rms_norm = register_torch(ops.add), register_torch(ops.cat), register_torch(ops.rms_norm)


def count_compilations(
    function: Callable[..., Any], reference: Callable[..., Any], shapes: Sequence[Sequence[Any]], device: str
) -> int:
    """Inductor takes a C++ compiler many seconds on the CPU, so there it stops before that."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")
    compiled = torch.compile(function, fullgraph=True, dynamic=True, backend=counter)
    for sizes in shapes:
        tensors = [torch.randn(size, device=device) for size in sizes]
        copies = [tensor.clone() for tensor in tensors]
        assert_close((compiled(*tensors), tensors), (reference(*copies), copies), atol=1e-4, rtol=1e-4)
    return int(counter.frame_count)


def test_every_op_has_a_schema() -> None:
    for name in ops.__all__:
        assert register_torch(getattr(ops, name)) is getattr(torch.ops.oparg, name)
    assert str(add.default._schema) == "oparg::add(Tensor input, Tensor other, Scalar? alpha=None) -> Tensor"
    assert add.overloads()[:4] == ["default", "out", "scalar_other", "scalar_other_out"]
    written = [own.name for own in torch.ops.oparg.adamw.default._schema.arguments if own.alias_info]
    assert written == ["params", "exp_avgs", "exp_avg_sqs"]


def test_dynamic_shapes_compile_once(device: str) -> None:
    def function(x: Any, y: Any) -> Any:
        joined = cat([add(x, x, alpha=2), add(y, 1.5)], 0)
        return rms_norm(joined, [8], eps=1e-5).reshape(joined.shape[0] * 2, -1)

    def reference(x: Any, y: Any) -> Any:
        return F.rms_norm(torch.cat([3 * x, y + 1.5]), [8], eps=1e-5).reshape(-1, 4)

    assert count_compilations(function, reference, [[(3, 8), (5, 8)], [(12, 8), (2, 8)], [(6, 8), (7, 8)]], device) == 1


def test_windows_give_a_formula_and_sizes_that_must_match_give_a_guard(device: str) -> None:
    avg_pool, matmul = register_torch(ops.avg_pool), register_torch(ops.matmul)

    def function(x: Any, y: Any) -> Any:
        pooled = avg_pool(x, 3, 2, 1)
        return pooled.reshape(-1, pooled.shape[-1]), matmul(y, torch.ones(8, 8, device=device))

    def reference(x: Any, y: Any) -> Any:
        return F.avg_pool2d(x, 3, 2, 1).flatten(0, 2), y @ torch.ones(8, 8, device=device)

    shapes = [[(2, 3, 9, 12), (5, 8)], [(4, 2, 10, 7), (6, 8)], [(3, 5, 13, 14), (9, 8)]]
    assert count_compilations(function, reference, shapes, device) == 1


def test_out_and_updated_inputs_are_mutations(device: str) -> None:
    adamw = register_torch(ops.adamw)

    def function(weight: Any, grad: Any) -> Any:
        add(grad, grad, out=grad)
        adamw([weight], [grad], [torch.zeros_like(grad)], [torch.zeros_like(grad)], 0.5, 1, weight_decay=0.0)
        return weight + 1

    def reference(weight: Any, grad: Any) -> Any:
        return weight.sub_(0.5 * grad.mul_(2).sign()) + 1

    assert count_compilations(function, reference, [[(8,), (8,)], [(16,), (16,)]], device) == 1


def test_several_outputs_lists_and_data_dependent_shapes(device: str) -> None:
    add_rms_norm, foreach_add = register_torch(ops.add_rms_norm), register_torch(ops.foreach_add)
    masked_select = register_torch(ops.masked_select)

    def function(x: Any) -> Any:
        return add(masked_select(x, x > 0), 1.0), foreach_add(add_rms_norm(x, x, [8]), 1.0)

    def reference(x: Any) -> Any:
        return x[x > 0] + 1, [F.rms_norm(2 * x, [8]) + 1, 2 * x + 1]

    assert count_compilations(function, reference, [[(4, 8)], [(5, 8)]], device) == 1


def test_keyword_only_arguments(device: str) -> None:
    linear, layer_norm = register_torch(ops.linear), register_torch(ops.native_layer_norm)
    assert "bias=None, *, str? activation=None, Tensor(out_!) out)" in str(linear.out._schema)

    def function(x: Any, weight: Any) -> Any:
        out = torch.empty_like(x)
        linear(x, weight, activation="relu", out=out)
        return layer_norm(linear(x, weight, activation="relu"), [8], residual=out, sum_dtype=torch.float32)[0]

    def reference(x: Any, weight: Any) -> Any:
        return F.layer_norm(2 * F.linear(x, weight).relu(), [8])

    assert count_compilations(function, reference, [[(4, 8), (8, 8)]], device) == 1
    # PyTorch would refuse this if the schema took a tensor only by keyword.
    torch.library.register_autograd(register_torch(ops.attention, f"with_gradients_{device}").default, lambda *_: None)


def test_pytorch_s_own_checks_of_an_operator(device: str) -> None:
    x = torch.randn(4, 8, device=device)
    assert set(torch.library.opcheck(add.default, (x, x), {"alpha": 2}).values()) == {"SUCCESS"}
    assert set(torch.library.opcheck(add.out, (x, x), {"out": torch.empty_like(x)}).values()) == {"SUCCESS"}


def test_a_gradient_is_refused_until_one_is_registered() -> None:
    @oparg.op
    def negated(plan, x: oparg.Tensor):
        return plan.call(ops.neg, x)

    neg, x = register_torch(negated), torch.ones(8, requires_grad=True)
    for call in [neg, torch.compile(lambda x: neg(x), fullgraph=True, backend="aot_eager")]:
        with pytest.raises(Exception, match="requires a gradient"):
            call(x)
    torch.library.register_autograd(neg.default, lambda _, grad: neg(grad))
    assert_close(torch.autograd.grad(neg(x).sum(), x)[0], -torch.ones(8))


def test_only_an_op_is_registered() -> None:
    anything: Any = torch.add
    with pytest.raises(TypeError, match="`op` must be an oparg.Op"):
        oparg.register_torch(anything)


def test_adamw_s_default_overload_still_takes_scalars(device: str) -> None:
    adamw = register_torch(ops.adamw)
    assert "Scalar lr, Scalar step" in str(adamw.default._schema)
    for lr, step in [(0.5, 1), (torch.tensor(0.5, device=device), torch.tensor(1))]:
        weight, grad, *moments = torch.tensor([[1.0], [2.0], [0.0], [0.0]], device=device)
        adamw([weight], [grad], moments[:1], moments[1:], lr, step, weight_decay=0.0)
        assert_close(weight.item(), 0.5)
