"""`oparg.GraphBuilder`."""

import json

import pytest
import torch
import torch.nn.functional as F
from python_ops import axpy
from torch.testing import assert_close

import oparg


def linear_graph(x, w, name=""):
    builder = oparg.GraphBuilder(name, io_data_type=torch.float32)
    X, W = builder.tensor_like(x, name="x"), builder.tensor_like(w, name="w")
    gain = builder.tensor([1], name="gain", is_pass_by_value=True)
    y = builder.relu(builder.bias(input=builder.matmul(A=X, B=W, name="product"), bias=0.5), negative_slope=0.25)
    builder.mul(y, gain).set_output(True).set_name("y")
    return builder.build(), X


def test_a_graph_is_built_called_and_saved_as_hipdnn_s_files(tmp_path, device):
    x, w = torch.randn(3, 4, device=device), torch.randn(5, 4, device=device).T
    graph, X = linear_graph(x, w)
    expected = 2 * F.leaky_relu(x @ w + 0.5, 0.25)
    assert_close(graph({X: x, "w": w, "gain": 2.0})["y"], expected)
    for name in ["linear.json", "linear.fb"]:
        graph.save(tmp_path / name)
        assert_close(oparg.Graph(tmp_path / name)({"x": x, "w": w, "gain": 2.0})["y"], expected)
    saved = json.loads((tmp_path / "linear.json").read_text())
    assert [node["type"] for node in saved["nodes"]] == ["MatmulAttributes"] + ["PointwiseAttributes"] * 3
    assert saved["nodes"][0]["name"] == "product" and saved["tensors"][1]["strides"] == [1, 4]
    repeatable = graph.repeatable({"x": x, "w": w, "gain": 1.0})
    repeatable.rebind({"x": x, "w": w, "gain": 4.0})
    assert_close(repeatable.execute()["y"], 2 * expected)


def test_every_pointwise_method_names_a_mode():
    builder = oparg.GraphBuilder()
    x = builder.tensor([2])
    methods = {
        name: own for name, own in vars(oparg.GraphBuilder).items() if (own.__doc__ or "").startswith("A pointwise")
    }
    for name, method in methods.items():
        operands = [x] * (method.__doc__.count("`") // 2 - 1)
        assert method(builder, *operands, **{"axis": 0} if name == "gen_index" else {}).get_dim() == [2]
    assert len(methods) > 40


def test_layers_match_pytorch_s():
    builder, image, weight = oparg.GraphBuilder(), torch.randn(1, 2, 6, 6), torch.randn(2, 2, 3, 3)
    X, W = builder.tensor_like(image, name="x"), builder.tensor_like(weight, name="w")
    row, channel = builder.tensor([1, 1, 1, 6], name="row"), builder.tensor([1, 2, 1, 1], name="channel")
    Y, y = builder.conv_fprop(X, W, [1, 1], stride=[2, 2]), F.conv2d(image, weight, None, 2, 1)
    ones = torch.ones(6)
    results = [
        (Y, y),
        (builder.conv_dgrad(Y, W, image.shape, [1, 1], stride=[2, 2]), F.conv_transpose2d(y, weight, None, 2, 1, 1)),
        (
            builder.conv_wgrad(X, Y, weight.shape, [1, 1], stride=[2, 2]),
            torch.nn.grad.conv2d_weight(image, weight.shape, y, 2, 1),
        ),
        (builder.resample(X, "maxpool", [2, 2]), F.max_pool2d(image, 2)),
        (builder.reduction(X, "avg", [1, 2, 1, 1]), image.mean((2, 3), True)),
        (builder.layernorm(X, row, row)[0], F.layer_norm(image, [6], ones, ones)),
        (builder.rmsnorm(X, row, epsilon=0.5)[0], F.rms_norm(image, [6], eps=0.5)),
        (builder.batchnorm_inference(X, *[channel] * 4), 4 * (image - 2) + 2),
        (
            builder.sdpa(X, X, X, use_causal_mask=True)[0],
            F.scaled_dot_product_attention(image, image, image, is_causal=True),
        ),
    ]
    for at, (result, _) in enumerate(results):
        result.set_output().set_name(f"result {at}")
    found = builder.build()({X: image, W: weight, row: ones.view(1, 1, 1, 6), channel: torch.full((1, 2, 1, 1), 2.0)})
    for result, expected in results:
        assert_close(found[result.get_name()], expected, atol=1e-4, rtol=1e-4)


def test_a_custom_node_runs_an_op_written_in_python():
    @oparg.op
    def triple(plan, x: oparg.Tensor, data: bytes, base: oparg.Scalar = 1.0):
        return plan.call(axpy, x, x, base * data[0])

    builder = oparg.GraphBuilder()
    y = builder.tensor([3], name="y")
    builder.node("CustomOp", id="test.triple", inputs=[builder.tensor([3], name="x")], outputs=[y], data=b"\2")
    graph = builder.build(custom_ops={"test.triple": triple})
    del triple
    assert graph({"x": torch.ones(3)})["y"].tolist() == [3] * 3


def test_mistakes_are_refused_and_leave_the_builder_usable():
    builder = oparg.GraphBuilder()
    x, y = builder.tensor([2, 3], name="x"), builder.tensor([4, 5])
    for mistake, error, message in [
        (lambda: builder.matmul(x, y), ValueError, r"node 0 \(Matmul\)"),
        (lambda: builder.add(x, oparg.GraphBuilder().tensor([2, 3])), ValueError, "belongs to another graph"),
        (lambda: builder.add(x, torch.ones(2, 3)), TypeError, "this graph's tensors, or a number"),
        (lambda: builder.add(x), TypeError, "takes the operands a, b"),
        (lambda: builder.relu(x, slope=1), ValueError, 'no field "slope"'),
        (lambda: builder.pointwise("cosh", x), ValueError, "cosh"),
        (lambda: builder.node("Softmax"), ValueError, "no node type"),
    ]:
        with pytest.raises(error, match=message):
            mistake()
    builder.neg(x).set_output().set_name("y")
    assert builder.build()({"x": torch.ones(2, 3)})["y"].sum() == -6


def test_a_graph_is_registered_and_compiled(device):
    x, w = torch.randn(3, 4, device=device), torch.randn(4, 5, device=device)
    with pytest.raises(ValueError, match="give the graph a `name`"):
        oparg.register_torch(linear_graph(x, w, "a(b)")[0])
    op = oparg.register_torch(linear_graph(x, w, "leaky_linear")[0])
    assert str(op.default._schema) == "oparg::leaky_linear(Tensor x, Tensor w, Scalar gain) -> Tensor"
    compiled = torch.compile(lambda x: op(x, w, 2.0) + 1, fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), 2 * F.leaky_relu(x @ w + 0.5, 0.25) + 1)
    torch.library.opcheck(op.default, (x, w, 2.0))
