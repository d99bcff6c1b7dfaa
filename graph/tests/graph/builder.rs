use oparg_graph::node::*;
use oparg_graph::{GraphAttributes, TensorAttributes, Uid};
use oparg_tensor::DataType::*;
use oparg_tensor::{Geometry, Layout};

use crate::samples::{builder, samples};
use crate::support::assert_refused;

#[test]
fn every_node_type_infers_its_outputs() {
    let expected = [
        "BatchnormInference: y f16 [2, 6, 9, 8]",
        "Pointwise: out_0 f16 [2, 9, 8]",
        "BatchnormBackward: dx f16 [2, 6, 9, 8], dscale f16 [1, 6, 1, 1], dbias f16 [1, 6, 1, 1]",
        "Batchnorm: mean f32 [1, 6, 1, 1], next_running_mean f32 [1, 6, 1, 1], \
         next_running_variance f32 [1, 6, 1, 1], y f16 [2, 6, 9, 8]",
        "ConvolutionFwd: y f16 [2, 4, 8, 3]",
        "ConvolutionBwd: dx f16 [2, 6, 9, 8]",
        "ConvolutionWrw: dw f16 [4, 6, 3, 2]",
        "BatchnormInferenceVariance: y f16 [2, 6, 9, 8]",
        "Matmul: c f16 [4, 6, 3, 5]",
        "RmsNorm: inv_rms f32 [2, 6, 9, 1], y f16 [2, 6, 9, 8]",
        "Layernorm: mean f32 [2, 6, 1, 1], y f16 [2, 6, 9, 8]",
        "Sdpa: stats f32 [2, 6, 9, 1], o f16 [2, 6, 9, 4]",
        "BlockScaleDequantize: y f16 [2, 6, 9, 8]",
        "BlockScaleQuantize: y f16 [2, 6, 9, 8], scale f16 [2, 6, 3, 8]",
        "SdpaBackward: dbias f16 [9, 5], dq f16 [2, 6, 9, 8], dk f16 [2, 3, 5, 8], dv f16 [2, 2, 5, 4]",
        "CustomOp: outputs f16 [7]",
        "RmsNormBackward: dbias f16 [1, 1, 1, 8], dx f16 [2, 6, 9, 8], dscale f16 [1, 1, 1, 8]",
        "Reduction: output f16 [1, 6, 1, 1]",
        "ResampleFwd: index i32 [2, 6, 4, 2], y f16 [2, 6, 4, 2]",
        "LayernormBackward: dx f16 [2, 6, 9, 8], dscale f16 [8], dbias f16 [8]",
        "ResampleBwd: dx f16 [2, 4, 8, 12]",
        "MoeGroupedMatmul: output f16 [1, 6, 5]",
        "MoeGroupedMatmulBwd: dweight f16 [3, 8, 5] with strides [40, 1, 8]",
    ];
    let found = samples().into_iter().map(|graph| {
        let outputs = graph.outputs().map(|output| format!("{} {}", output.name, output.geometry().unwrap()));
        format!("{}: {}", graph.nodes[0].operation.kind(), outputs.collect::<Vec<_>>().join(", "))
    });
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn outputs_keep_their_inputs_layout() {
    let mut graph = builder();
    let x =
        graph.tensor(TensorAttributes::like("x", &Geometry::with_layout(F16, &[2, 3, 6, 5], Layout::Nhwc).unwrap()));
    let (w, bias) = (graph.input("w", &[4, 3, 3, 3]), graph.input("bias", &[4, 1, 1]));
    let convolved = graph.add(ConvolutionFwd::new(x, w)).unwrap().y;
    let biased = graph.pointwise(PointwiseMode::Add, &[bias, convolved]).unwrap();
    let columns = graph.reduce(ReductionMode::Avg, biased, &[2]).unwrap();
    let positive = graph.pointwise(PointwiseMode::CmpGt, &[biased, columns]).unwrap();
    let graph = graph.finish().unwrap();
    let geometry = |uid| graph.tensor(uid).unwrap().geometry().unwrap().to_string();
    assert_eq!(geometry(biased), "f32 [2, 4, 4, 3] with strides [48, 1, 12, 4]");
    assert_eq!(geometry(columns), "f32 [2, 4, 1, 3] with strides [12, 1, 12, 4]");
    assert_eq!(geometry(positive), "bool [2, 4, 4, 3] with strides [48, 1, 12, 4]");
}

#[test]
fn an_error_names_the_tensors_and_leaves_the_builder_as_it_was() {
    let mut graph = builder();
    let (a, b, stats) = (graph.input("a", &[1, 1, 2, 3]), graph.input("b", &[1, 1, 4, 5]), graph.placeholder());
    let (huge, tall) = (graph.input("huge", &[1 << 40, 1 << 40]), graph.input("tall", &[1 << 40, 1]));
    let wide = graph.input("wide", &[1, 1 << 40]);
    let before = format!("{:?}", graph.tensor_mut(stats).unwrap());
    assert_refused(graph.matmul(a, b), &["node 0 (Matmul)", "a (tensor 1 \"a\")", "[1, 1, 4, 5]"]);
    assert_refused(graph.add(Sdpa::new(a, a, a).stats(stats).attn_mask(b)), &["attn_mask", "broadcast"]);
    assert_refused(graph.matmul(a, Uid(99)), &["b is uid 99"]);
    assert_refused(graph.matmul(huge, huge), &["\"huge\"", "2^56"]);
    assert_refused(graph.matmul(tall, wide), &["c (tensor", "2^56"]);
    assert_refused(graph.pointwise(PointwiseMode::Add, &[a, b]), &["must broadcast"]);
    assert_refused(graph.pointwise(PointwiseMode::Add, &[]), &["add cannot take 0 inputs"]);
    assert_refused(graph.reduce(ReductionMode::Add, a, &[4]), &["no axis 4"]);
    assert_refused(graph.reduce(ReductionMode::Add, a, &[0]), &["at least one dim"]);
    assert_refused(graph.add(CustomOp::new("op").outputs([stats])), &["cannot be inferred"]);
    assert_eq!(format!("{:?}", graph.tensor_mut(stats).unwrap()), before);
    assert_eq!(graph.placeholder(), Uid(7));
}

#[test]
fn a_graph_prints_a_line_for_each_tensor_and_node() {
    let mut graph = builder();
    let (x, half) = (graph.input("x", &[2, 3]), graph.constant("half", 0.5f32));
    let scaled = graph.pointwise(PointwiseMode::Mul, &[x, half]).unwrap();
    let y = graph.add(Pointwise::new(PointwiseMode::ReluFwd, scaled).relu_upper_clip(6.0)).unwrap().out_0;
    graph.output(y, "y").unwrap().strides = vec![1, 2];
    let graph = graph.finish().unwrap();
    let expected = "graph
  tensor 1 \"x\": f16 [2, 3]
  tensor 2 \"half\": f32 [1] = 0.5
  tensor 3: f32 [2, 3], virtual
  tensor 4 \"y\": f16 [2, 3] with strides [1, 2]
  node: Pointwise(in_0: 1, in_1: 2, operation: mul) -> (out_0: 3) in f32
  node: Pointwise(in_0: 3, operation: relu_fwd, relu_upper_clip: 6.0) -> (out_0: 4) in f32";
    assert_eq!(graph.to_string(), expected);
    assert_eq!(graph.inputs().map(|tensor| tensor.uid).collect::<Vec<_>>(), [x]);
    assert_eq!(graph.outputs().map(|tensor| tensor.uid).collect::<Vec<_>>(), [y]);
}

#[test]
fn filling_attributes_overwrites_nothing() {
    let all = |of: &GraphAttributes| (of.name().to_owned(), of.compute_dtype(), of.intermediate_dtype(), of.io_dtype());
    assert_eq!(all(&GraphAttributes::new()), (String::new(), None, None, None));
    let first = GraphAttributes::new().with_name("first").with_compute_dtype(F64).with_io_dtype(I8);
    let second = GraphAttributes::new().with_name("second").with_compute_dtype(F32).with_intermediate_dtype(BF16);
    let filled = GraphAttributes::new().with_io_dtype(F16).fill_missing(&first).fill_missing(&second);
    assert_eq!(all(&filled), ("first".into(), Some(F64), Some(BF16), Some(F16)));
}
