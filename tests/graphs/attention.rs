//! `Sdpa` and `SdpaBackward`.

use oparg::DataType::{self, BF16, F16, F32, F64, I8};
use oparg::Result;
use oparg::graph::node::{DiagonalAlignment, Sdpa, SdpaBackward};
use oparg::graph::{GraphAttributes, GraphBuilder, GraphOp, RunOptions, TensorAttributes, Uid};

use crate::attention_reference::{Attention, Changes, broadcast_offset};
use crate::common::Random;
use crate::support::{Values, assert_outputs, check, graph_devices, random_inputs};

const NAMES: [&str; 3] = ["q", "k", "v"];

/// A graph with the inputs [`NAMES`].
pub(crate) fn start(io: DataType, compute: DataType, sizes: [usize; 8]) -> (GraphBuilder, [Uid; 3]) {
    let attributes = GraphAttributes::new().with_io_dtype(io).with_intermediate_dtype(F32).with_compute_dtype(compute);
    let mut graph = GraphBuilder::new(attributes);
    let inputs = [0, 1, 2].map(|at| graph.input(NAMES[at], &Attention::dims(sizes)[at].map(|dim| dim as i64)));
    (graph, inputs)
}

pub(crate) fn typed(graph: &mut GraphBuilder, name: &str, dtype: DataType, dims: &[i64]) -> Uid {
    graph.tensor(TensorAttributes::new(name, dims).with_dtype(dtype))
}

pub(crate) fn heads(inputs: &Values) -> [&[f64]; 3] {
    NAMES.map(|name| &inputs[name][..])
}

/// With no band, padding or bias, and the default scale.
pub(crate) fn plain(sizes: [usize; 8]) -> Attention<'static> {
    let (scale, lengths) = ((sizes[6] as f64).powf(-0.5), vec![[sizes[4], sizes[5]]; sizes[0]]);
    Attention {
        sizes,
        scale,
        left: None,
        right: None,
        bottom_right: false,
        lengths,
        bias: &|_| 0.0,
        changes: Changes::NONE,
    }
}

#[test]
fn a_band_gives_every_statistic_in_either_rank() -> Result<()> {
    let sizes = [1, 4, 1, 2, 77, 70, 6, 5];
    let (mut graph, [q, k, v]) = start(F32, F32, sizes);
    let (stats, max) = (graph.input("stats", &[1, 4, 77]), graph.input("max", &[1, 4, 77, 1]));
    let (sum_exp, scale) = (graph.input("sum_exp", &[1, 4, 77]), graph.constant("scale", 0.25f32));
    // The causal flag narrows the right bound.
    let node = Sdpa::new(q, k, v).causal_mask_bottom_right(true).left_bound(9).right_bound(4).scale(scale);
    let o = graph.add(node.stats(stats).max(max).sum_exp(sum_exp).dropout_probability(0.0))?.o;
    graph.output(o, "o")?;
    check(graph.finish()?, |inputs| {
        let band = Attention { scale: 0.25, left: Some(9), right: Some(0), bottom_right: true, ..plain(sizes) };
        let results = band.forward(heads(inputs));
        let total = |(&all, max): (&f64, &f64)| if all.is_finite() { (all - max).exp() } else { 0.0 };
        let sum_exp = results.logsumexp.iter().zip(&results.max_score).map(total).collect();
        vec![("o", results.out), ("stats", results.logsumexp), ("max", results.max_score), ("sum_exp", sum_exp)]
    });
    Ok(())
}

#[test]
fn dtypes_may_differ_and_lengths_need_no_flag() -> Result<()> {
    for compute in [F32, F64] {
        let sizes = [4, 2, 2, 1, 8, 7, 3, 4];
        let (mut graph, [q, k, v]) = start(F32, compute, sizes);
        graph.tensor_mut(k)?.dtype = Some(F16);
        let (mask, scale) = (typed(&mut graph, "mask", BF16, &[7]), typed(&mut graph, "scale", F16, &[1, 1]));
        let lengths = typed(&mut graph, "lengths", I8, &[2, 2]);
        let node = Sdpa::new(q, k, v).attn_mask(mask).scale(scale).seq_len_kv(lengths).right_bound(0);
        let o = graph.add(node.diagonal_alignment(DiagonalAlignment::BottomRight))?.o;
        graph.output(o, "o")?;
        let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
        let mut inputs = random_inputs(&op, &mut Random::new(1));
        inputs.insert("lengths".into(), vec![5.0, -2.0, 100.0, 1.0]);

        let (lengths, scale) = ([5, 0, 7, 1].map(|keys| [8, keys]).into(), inputs["scale"][0]);
        let bias = |at: &[usize]| inputs["mask"][at[3]];
        let padded = Attention { scale, lengths, bias: &bias, right: Some(0), bottom_right: true, ..plain(sizes) };
        let expected = Values::from([("o".into(), padded.forward(heads(&inputs)).out)]);
        graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    }
    Ok(())
}

#[test]
fn a_query_sees_no_later_key_when_lengths_are_shorter_than_the_dims() -> Result<()> {
    let (mut graph, [q, k, v]) = start(F32, F32, [1, 1, 1, 1, 2, 4, 1, 1]);
    let [queries, keys] = ["queries", "keys"].map(|name| typed(&mut graph, name, I8, &[1]));
    let node = Sdpa::new(q, k, v).seq_len_q(queries).seq_len_kv(keys).right_bound(0);
    let o = graph.add(node.diagonal_alignment(DiagonalAlignment::BottomRight))?.o;
    graph.output(o, "o")?;
    let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
    let inputs = [
        ("q", vec![0.0; 2]),
        ("k", vec![0.0; 4]),
        ("v", vec![10.0, 20.0, 30.0, 40.0]),
        ("queries", vec![2.0]),
        ("keys", vec![2.0]),
    ];
    let inputs = Values::from(inputs.map(|(name, values)| (name.into(), values)));
    let expected = Values::from([("o".into(), vec![10.0, 15.0])]);
    graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    Ok(())
}

#[test]
fn a_bottom_right_band_follows_each_entrys_lengths_in_both_directions() -> Result<()> {
    let sizes = [3, 4, 2, 1, 19, 23, 5, 6];
    let (mut graph, [q, k, v]) = start(F32, F32, sizes);
    let [queries, keys] = ["queries", "keys"].map(|name| typed(&mut graph, name, I8, &[3]));
    let d_o = graph.input("do", &[3, 4, 19, 6]);
    let stats = graph.placeholder();
    let node = Sdpa::new(q, k, v).seq_len_q(queries).seq_len_kv(keys).stats(stats);
    let o = graph.add(node.causal_mask_bottom_right(true).left_bound(3))?.o;
    let node = SdpaBackward::new(q, k, v, o, d_o, stats).seq_len_q(queries).seq_len_kv(keys);
    let node = graph.add(node.causal_mask_bottom_right(true).left_bound(3))?;
    for (uid, name) in [(o, "o"), (node.dq, "dq"), (node.dk, "dk"), (node.dv, "dv")] {
        graph.output(uid, name)?;
    }
    let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
    let mut inputs = random_inputs(&op, &mut Random::new(2));
    inputs.insert("queries".into(), vec![5.0, 19.0, 12.0]);
    inputs.insert("keys".into(), vec![23.0, 7.0, 12.0]);

    let lengths = vec![[5, 23], [19, 7], [12, 12]];
    let band = Attention { left: Some(3), right: Some(0), bottom_right: true, lengths, ..plain(sizes) };
    let out = band.forward(heads(&inputs)).out;
    let [dq, dk, dv, _] = band.backward(heads(&inputs), &out, &inputs["do"], &[1]);
    let expected = [("o", out), ("dq", dq), ("dk", dk), ("dv", dv)];
    let expected = Values::from(expected.map(|(name, values)| (name.into(), values)));
    graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    Ok(())
}

#[test]
fn the_backward_node_takes_the_forward_nodes_results() -> Result<()> {
    let (sizes, bias_dims) = ([2, 4, 2, 1, 19, 23, 5, 6], [4, 1, 23]);
    let (mut graph, [q, k, v]) = start(F32, F32, sizes);
    let (d_o, mask) = (graph.input("do", &[2, 4, 19, 6]), graph.input("mask", &bias_dims.map(|dim| dim as i64)));
    let (stats, dbias) = (graph.placeholder(), graph.placeholder());
    let o = graph.add(Sdpa::new(q, k, v).attn_mask(mask).causal_mask(true).attn_scale_value(0.5).stats(stats))?.o;
    let node = SdpaBackward::new(q, k, v, o, d_o, stats).attn_mask(mask).causal_mask(true).attn_scale_value(0.5);
    let node = graph.add(node.dbias(dbias))?;
    let names = ["dq", "dk", "dv", "dbias"];
    for (uid, name) in [node.dq, node.dk, node.dv, dbias].into_iter().zip(names) {
        graph.output(uid, name)?;
    }
    check(graph.finish()?, |inputs| {
        let bias = |at: &[usize]| inputs["mask"][broadcast_offset(&bias_dims, at)];
        let causal = Attention { scale: 0.5, right: Some(0), bias: &bias, ..plain(sizes) };
        let out = causal.forward(heads(inputs)).out;
        names.into_iter().zip(causal.backward(heads(inputs), &out, &inputs["do"], &bias_dims)).collect()
    });
    Ok(())
}
