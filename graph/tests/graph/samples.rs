//! A small valid graph for each node type.

use oparg_graph::node::*;
use oparg_graph::{GraphAttributes, GraphBuilder, Node, Operation, TensorAttributes, Uid, ValidGraph};
use oparg_tensor::DataType;

pub(crate) fn builder() -> GraphBuilder {
    GraphBuilder::new(GraphAttributes::new().with_io_dtype(DataType::F16).with_intermediate_dtype(DataType::F32))
}

/// One node named "it", given `I` inputs with these dims and `O` placeholders.
fn sample<const I: usize, const O: usize, T: Into<Operation>>(
    inputs: [&[i64]; I],
    node: impl FnOnce([Uid; I], [Uid; O], &mut GraphBuilder) -> T,
) -> ValidGraph {
    let mut graph = builder();
    let (inputs, outputs) = (inputs.map(|dims| graph.input("", dims)), [(); O].map(|()| graph.placeholder()));
    let node = Node::new(node(inputs, outputs, &mut graph)).with_name("it");
    let outputs: Vec<_> = graph.add_node(node).unwrap().operation.outputs().collect();
    for (name, uid) in outputs {
        graph.output(uid, name).unwrap();
    }
    graph.finish().unwrap()
}

/// In the order of their union tags.
pub(crate) fn samples() -> Vec<ValidGraph> {
    let (x, c, one): (&[i64], &[i64], &[i64]) = (&[2, 6, 9, 8], &[1, 6, 1, 1], &[1]);
    let (w, y): (&[i64], &[i64]) = (&[4, 6, 3, 2], &[2, 4, 4, 4]);
    let (row, rows): (&[i64], &[i64]) = (&[1, 1, 1, 8], &[2, 6, 9, 1]);
    let (k, v, o): (&[i64], &[i64], &[i64]) = (&[2, 3, 5, 8], &[2, 2, 5, 4], &[2, 6, 9, 4]);
    vec![
        sample([x, c, c, c, c], |[x, m, v, s, b], [], _| BatchnormInference::new(x, m, v, s, b)),
        sample([&[2, 1, 8], &[9, 8]], |[a, b], [], _| Pointwise::new(PointwiseMode::Add, a).in_1(b)),
        sample([x, x, c, c, c], |[dy, x, s, m, v], [], _| BatchnormBackward::new(dy, x, s).mean(m).inv_variance(v)),
        sample([x, c, c, one, c, c, one], |[x, s, b, e, m, v, momentum], [mean, next_m, next_v], _| {
            let running = Batchnorm::new(x, s, b, e).prev_running_mean(m).prev_running_variance(v).momentum(momentum);
            running.mean(mean).next_running_mean(next_m).next_running_variance(next_v)
        }),
        sample([x, &[4, 3, 3, 2]], |[x, w], [], _| {
            ConvolutionFwd::new(x, w).pre_padding([2, 0]).post_padding([1, 0]).stride([1, 3]).dilation([2, 1])
        }),
        sample([y, w], |[dy, w], [], _| ConvolutionBwd::new(dy, w).stride([2, 2])),
        sample([x, y], |[x, dy], [], _| ConvolutionWrw::new(x, dy).stride([2, 2])),
        sample([x, c, c, c, c, one], |[x, m, v, s, b, e], [], _| BatchnormInferenceVariance::new(x, m, v, s, b, e)),
        sample([&[2, 6, 3, 4], &[4, 1, 4, 5]], |[a, b], [], _| Matmul::new(a, b)),
        sample([x, row, one, row], |[x, s, e, b], [r], _| RmsNorm::new(x, s, e).bias(b).inv_rms(r)),
        sample([x, &[9, 8], &[9, 8], one], |[x, s, b, e], [m], _| Layernorm::new(x, s, b, e).mean(m)),
        sample([x, k, v, &[9, 5], one], |[q, k, v, mask, scale], [stats], _| {
            Sdpa::new(q, k, v).attn_mask(mask).scale(scale).stats(stats).causal_mask(true)
        }),
        sample([x, &[2, 6, 3, 2]], |[x, s], [], _| BlockScaleDequantize::new(x, s, &[4, 4])),
        sample([x], |[x], [], _| BlockScaleQuantize::new(x, 4).axis(2)),
        sample([x, k, v, o, o, &[2, 6, 9], &[9, 5]], |[q, k, v, o, d_o, stats, mask], [dbias], _| {
            SdpaBackward::new(q, k, v, o, d_o, stats).attn_mask(mask).dbias(dbias)
        }),
        sample([x], |[x], [], graph| {
            let y = graph.tensor(TensorAttributes::new("", &[7]));
            CustomOp::new("plugin.op").inputs([x]).outputs([y]).data([0, 255])
        }),
        sample([x, x, row, rows], |[dy, x, s, r], [db], _| RmsNormBackward::new(dy, x, s, r).dbias(db)),
        sample([x], |[x], [], graph| Reduction::new(ReductionMode::Max, x, graph.input("", c))),
        sample([x], |[x], [index], _| ResampleFwd::new(ResampleMode::MaxPool, x, &[2, 3]).index(index)),
        sample([x, x, &[8], one], |[dy, x, s, e], [], _| LayernormBackward::new(dy, x, s).epsilon(e)),
        sample([y], |[dy], [], graph| ResampleBwd::new(ResampleMode::MaxPool, dy, &[2, 3]).index(integers(graph, y))),
        sample([&[1, 6, 8], &[3, 8, 5]], |[token, weight], [], graph| {
            let [offsets, index, ks] = [[6, 1, 1], [1, 6, 1], [1, 6, 1]].map(|dims| integers(graph, &dims));
            let node = MoeGroupedMatmul::new(token, weight, offsets).mode(MoeGroupedMatmulMode::Scatter);
            node.token_index(index).token_ks(ks).top_k(2)
        }),
        sample([&[1, 6, 5], &[1, 6, 8]], |[doutput, token], [], graph| {
            MoeGroupedMatmulBwd::new(doutput, token, integers(graph, &[3, 1, 1]))
        }),
    ]
}

fn integers(graph: &mut GraphBuilder, dims: &[i64]) -> Uid {
    graph.tensor(TensorAttributes::new("", dims).with_dtype(DataType::I32))
}
