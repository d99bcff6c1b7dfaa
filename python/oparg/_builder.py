"""Builds hipDNN graphs, with the names of cuDNN's Python front end."""

import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate

from ._graph_tensor import GraphTensor
from ._native import Draft, Graph, Op, describe_array

Operand = GraphTensor | float
_Sizes = Sequence[int] | None
_Method = Callable[Concatenate["GraphBuilder", ...], GraphTensor]


def _pointwise(mode: str, *inputs: str, **settings: str) -> _Method:
    """A method whose operands have these names. `settings` gives the field for each further keyword."""

    def method(self: "GraphBuilder", /, *operands: Operand, **options: Any) -> GraphTensor:
        rest = [options.pop(name) for name in inputs[len(operands) :] if name in options]
        if len(operands) + len(rest) != len(inputs):
            raise TypeError(f"GraphBuilder: {mode} takes the operands {', '.join(inputs)}")
        return self.pointwise(
            mode, *operands, *rest, **{settings.get(name, name): own for name, own in options.items()}
        )

    method.__doc__ = f"A pointwise `{mode}` of {', '.join(f'`{name}`' for name in inputs)}."
    return method


class GraphBuilder:
    """Builds a graph one node at a time, and infers the dims and strides of results.

    A dtype that is not set is the graph's: `io_data_type` for inputs and outputs, and `intermediate_data_type` for the
    rest. Every method that adds a node also takes `name`, `compute_data_type`, and any other field of that node.
    """

    def __init__(
        self,
        name: str = "",
        *,
        io_data_type: object = "float32",
        intermediate_data_type: object = "float32",
        compute_data_type: object = "float32",
    ) -> None:
        self._draft = Draft(name, io_data_type, intermediate_data_type, compute_data_type)

    def tensor(
        self,
        dim: Sequence[int],
        stride: _Sizes = None,
        data_type: object = None,
        *,
        name: str = "",
        is_pass_by_value: bool = False,
    ) -> GraphTensor:
        """An input, which is row-major by default. One that is passed by value is bound to a number on each call."""
        tensor = GraphTensor(self._draft, self._draft.add_tensor(list(dim), is_pass_by_value))
        return tensor._changed(name=name, strides=stride and list(stride), dtype=data_type)

    def tensor_like(self, array: Any, *, name: str = "") -> GraphTensor:
        """An input with the shape, strides and dtype of an array."""
        return self.tensor(*describe_array(array), name=name)

    def constant(self, value: float, data_type: object = None) -> GraphTensor:
        """A number that the graph holds. A number given in place of a tensor becomes one."""
        return GraphTensor(self._draft, self._draft.add_constant(value, data_type))

    def node(self, kind: str, /, **fields: Any) -> dict[str, GraphTensor]:
        """Adds a node of any type, with its fields named as in Rust, and returns its outputs by field.

        `...` asks for an optional output. Where a rule cannot infer an output's dims, give a tensor that has them.
        """
        name, compute = fields.pop("name", ""), fields.pop("compute_data_type", None)
        encoded = json.dumps({key: self._encoded(own) for key, own in fields.items() if own is not None})
        return {key: GraphTensor(self._draft, uid) for key, uid in self._draft.add_node(kind, encoded, name, compute)}

    def build(self, *, fusion: bool = True, custom_ops: dict[str, "Op[..., Any]"] | None = None) -> Graph:
        """Validates the graph so far, and gives it in a form that can be called and saved."""
        return Graph(self._draft.to_flatbuffer(), fusion=fusion, custom_ops=custom_ops)

    def _encoded(self, value: Any) -> Any:
        if isinstance(value, GraphTensor):
            return value._uid_in(self._draft)
        if value is ...:
            return self._draft.add_tensor(None, False)
        if isinstance(value, list | tuple | bytes):
            return [self._encoded(own) for own in value]
        return value if isinstance(value, str | int | float) else operator.index(value)

    def _add(self, kind: str, inputs: Mapping[str, Operand | None], /, **fields: Any) -> dict[str, GraphTensor]:
        """As `node`, but a number among `inputs` is a constant, and never a uid."""
        given = {key: own for key, own in inputs.items() if own is not None}
        tensors = {key: own if isinstance(own, GraphTensor) else self.constant(own) for key, own in given.items()}
        return self.node(kind, **tensors, **fields)

    def _result(self, dim: Sequence[int]) -> GraphTensor:
        return self.tensor(dim).set_output(False)

    def pointwise(self, mode: str, /, *inputs: Operand, **fields: Any) -> GraphTensor:
        """One of hipDNN's pointwise modes, by its name in graph files, of one to three operands."""
        return self._add("Pointwise", {f"in_{at}": own for at, own in enumerate(inputs)}, operation=mode, **fields)[
            "out_0"
        ]

    add = _pointwise("add", "a", "b")
    add_square = _pointwise("add_square", "a", "b")
    bias = _pointwise("add", "input", "bias")
    sub = _pointwise("sub", "a", "b")
    mul = _pointwise("mul", "a", "b")
    scale = _pointwise("mul", "input", "scale")
    div = _pointwise("div", "a", "b")
    max = _pointwise("max", "input0", "input1")
    min = _pointwise("min", "input0", "input1")
    cmp_eq = _pointwise("cmp_eq", "input", "comparison")
    cmp_neq = _pointwise("cmp_neq", "input", "comparison")
    cmp_gt = _pointwise("cmp_gt", "input", "comparison")
    cmp_ge = _pointwise("cmp_ge", "input", "comparison")
    cmp_lt = _pointwise("cmp_lt", "input", "comparison")
    cmp_le = _pointwise("cmp_le", "input", "comparison")
    logical_and = _pointwise("logical_and", "a", "b")
    logical_or = _pointwise("logical_or", "a", "b")
    logical_not = _pointwise("logical_not", "input")
    binary_select = _pointwise("binary_select", "input0", "input1", "mask")
    gen_index = _pointwise("gen_index", "input")
    identity = _pointwise("identity", "input")
    abs = _pointwise("abs", "input")
    neg = _pointwise("neg", "input")
    ceil = _pointwise("ceil", "input")
    floor = _pointwise("floor", "input")
    exp = _pointwise("exp", "input")
    log = _pointwise("log", "input")
    erf = _pointwise("erf", "input")
    sin = _pointwise("sin", "input")
    tan = _pointwise("tan", "input")
    sqrt = _pointwise("sqrt", "input")
    rsqrt = _pointwise("rsqrt", "input")
    reciprocal = _pointwise("reciprocal", "input")
    relu = _pointwise(
        "relu_fwd",
        "input",
        negative_slope="relu_lower_clip_slope",
        lower_clip="relu_lower_clip",
        upper_clip="relu_upper_clip",
    )
    elu = _pointwise("elu_fwd", "input")
    gelu = _pointwise("gelu_fwd", "input")
    gelu_approx_tanh = _pointwise("gelu_approx_tanh_fwd", "input")
    sigmoid = _pointwise("sigmoid_fwd", "input")
    softplus = _pointwise("softplus_fwd", "input")
    swish = _pointwise("swish_fwd", "input")
    tanh = _pointwise("tanh_fwd", "input")

    def matmul(self, A: GraphTensor, B: GraphTensor, **fields: Any) -> GraphTensor:
        return self._add("Matmul", {"a": A, "b": B}, **fields)["c"]

    def reduction(self, input: GraphTensor, mode: str, dim: Sequence[int], **fields: Any) -> GraphTensor:
        """`mode` is add, mul, min, max, amax, avg, norm1, norm2 or mul_no_zeros. `dim` is the result's dims."""
        return self._add("Reduction", {"input": input}, mode=mode, output=self._result(dim), **fields)["output"]

    def conv_fprop(self, image: GraphTensor, weight: GraphTensor, padding: _Sizes = None, **fields: Any) -> GraphTensor:
        """It also takes `stride` and `dilation`, and `pre_padding` and `post_padding` in place of `padding`."""
        return self._add("ConvolutionFwd", {"x": image, "w": weight}, **_padded(padding, fields))["y"]

    def conv_dgrad(
        self, loss: GraphTensor, filter: GraphTensor, dim: Sequence[int], padding: _Sizes = None, **fields: Any
    ) -> GraphTensor:
        """The gradient for an image of dims `dim`."""
        fields = _padded(padding, fields)
        return self._add("ConvolutionBwd", {"dy": loss, "w": filter}, dx=self._result(dim), **fields)["dx"]

    def conv_wgrad(
        self, image: GraphTensor, loss: GraphTensor, dim: Sequence[int], padding: _Sizes = None, **fields: Any
    ) -> GraphTensor:
        """The gradient for a filter of dims `dim`."""
        fields = _padded(padding, fields)
        return self._add("ConvolutionWrw", {"x": image, "dy": loss}, dw=self._result(dim), **fields)["dw"]

    def resample(
        self, input: GraphTensor, mode: str, window: Sequence[int], padding: _Sizes = None, **fields: Any
    ) -> GraphTensor:
        """`mode` is maxpool, avgpool_exclude_padding or avgpool_include_padding."""
        return self._add("ResampleFwd", {"x": input}, resample_mode=mode, window=window, **_padded(padding, fields))[
            "y"
        ]

    def layernorm(
        self, input: GraphTensor, scale: GraphTensor, bias: GraphTensor, epsilon: Operand = 1e-5, **fields: Any
    ) -> tuple[GraphTensor, GraphTensor, GraphTensor]:
        """The result, the mean and the inverse of the standard deviation."""
        inputs = {"x": input, "scale": scale, "bias": bias, "epsilon": epsilon}
        made = self._add("Layernorm", inputs, mean=..., inv_variance=..., **fields)
        return made["y"], made["mean"], made["inv_variance"]

    def rmsnorm(
        self,
        input: GraphTensor,
        scale: GraphTensor,
        bias: GraphTensor | None = None,
        epsilon: Operand = 1e-5,
        **fields: Any,
    ) -> tuple[GraphTensor, GraphTensor]:
        """The result, and the inverse of the root mean square."""
        made = self._add(
            "RmsNorm", {"x": input, "scale": scale, "bias": bias, "epsilon": epsilon}, inv_rms=..., **fields
        )
        return made["y"], made["inv_rms"]

    def batchnorm_inference(
        self,
        input: GraphTensor,
        mean: GraphTensor,
        inv_variance: GraphTensor,
        scale: GraphTensor,
        bias: GraphTensor,
        **fields: Any,
    ) -> GraphTensor:
        inputs = {"x": input, "mean": mean, "inv_variance": inv_variance, "scale": scale, "bias": bias}
        return self._add("BatchnormInference", inputs, **fields)["y"]

    def sdpa(
        self,
        q: GraphTensor,
        k: GraphTensor,
        v: GraphTensor,
        *,
        attn_scale: Operand | None = None,
        bias: GraphTensor | None = None,
        use_causal_mask: bool = False,
        generate_stats: bool = False,
        **fields: Any,
    ) -> tuple[GraphTensor, GraphTensor | None]:
        """The result, and each row's log-sum-exp if `generate_stats`. The scale defaults to 1 / √D."""
        fields["scale" if isinstance(attn_scale, GraphTensor) else "attn_scale_value"] = attn_scale
        fields = {"causal_mask": use_causal_mask, "stats": ... if generate_stats else None} | fields
        made = self._add("Sdpa", {"q": q, "k": k, "v": v, "attn_mask": bias}, generate_stats=generate_stats, **fields)
        return made["o"], made.get("stats")


def _padded(padding: _Sizes, fields: dict[str, Any]) -> dict[str, Any]:
    return {"pre_padding": padding, "post_padding": padding} | fields
