//! The nodes of a mixture of experts.

use oparg::DataType::{self, BF16, F8E4M3, F16, F32, F64, I32};
use oparg::Result;
use oparg::graph::node::MoeGroupedMatmulMode::{self, Gather, Scatter};
use oparg::graph::node::{MoeGroupedMatmul, MoeGroupedMatmulBwd};
use oparg::graph::{GraphOp, RunOptions, TensorAttributes};

use crate::common::{Random, assert_refused};
use crate::matmul::product;
use crate::norm::{builder, tensor};
use crate::support::{Values, assert_outputs, graph_devices, random_inputs, run};

const K: usize = 7;
const N: usize = 5;
/// Two experts take turns at four groups of six rows. The first row is in none, and the second group is empty.
const STARTS: [f64; 4] = [1.0, 3.0, 3.0, 4.0];
const EXPERTS: [Option<usize>; 6] = [None, Some(0), Some(0), Some(0), Some(1), Some(1)];
const TOKENS: [f64; 6] = [0.0, 2.0, 1.0, 0.0, 2.0, 1.0];
const KS: [f64; 6] = [0.0, 1.0, 0.0, 1.0, 0.0, 1.0];

fn forward(mode: MoeGroupedMatmulMode, [token, weight, out, compute]: [DataType; 4]) -> Result<(GraphOp, Values)> {
    let mut graph = builder(out, compute);
    let token = tensor(&mut graph, "token", &[1, if mode == Gather { 3 } else { 6 }, K as i64], token);
    let weight = graph.tensor(TensorAttributes::new("weight", &[2, 7, 5]).with_strides(&[35, 1, 7]).with_dtype(weight));
    let mut node = MoeGroupedMatmul::new(token, weight, tensor(&mut graph, "starts", &[4, 1, 1], I32)).mode(mode);
    if mode != MoeGroupedMatmulMode::None {
        node = node.token_index(tensor(&mut graph, "tokens", &[1, 6, 1], I32));
    }
    if mode == Scatter {
        node = node.token_ks(tensor(&mut graph, "ks", &[1, 6, 1], I32)).top_k(2);
    }
    let output = graph.add(node)?.output;
    graph.output(output, "output")?;
    let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
    let mut inputs = random_inputs(&op, &mut Random::new(2));
    inputs.extend([("starts".into(), STARTS.into()), ("tokens".into(), TOKENS.into()), ("ks".into(), KS.into())]);
    Ok((op, inputs))
}

#[test]
fn rows_stay_or_are_gathered_or_scattered() -> Result<()> {
    let forms = [
        (MoeGroupedMatmulMode::None, [F32, F8E4M3, F64, F64]),
        (Gather, [BF16, BF16, BF16, F32]),
        (Scatter, [F32, F16, F32, F32]),
    ];
    for (mode, dtypes) in forms {
        let (op, inputs) = forward(mode, dtypes)?;
        let mut expected = vec![0.0; 6 * N];
        for (row, expert) in EXPERTS.iter().enumerate().filter_map(|(row, expert)| Some((row, (*expert)?))) {
            let from = if mode == Gather { TOKENS[row] as usize } else { row };
            let to = if mode == Scatter { (2.0 * TOKENS[row] + KS[row]) as usize } else { row };
            let sums = product(&inputs["token"][from * K..][..K], &inputs["weight"][expert * K * N..][..K * N], K);
            expected[to * N..][..N].copy_from_slice(&sums);
        }
        let expected = [("output".into(), expected)].into();
        graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    }
    Ok(())
}

#[test]
fn bad_routing_is_an_error() -> Result<()> {
    let (op, inputs) = forward(Scatter, [F32, F16, F32, F32])?;
    for (name, value, rule) in
        [("starts", 7.0, "`offsets`"), ("tokens", 3.0, "`out_index`"), ("ks", 2.0, "`out_index`")]
    {
        let mut inputs = inputs.clone();
        inputs.get_mut(name).unwrap()[3] = value;
        assert_refused(run(&op, &graph_devices()[0], &inputs), &["grouped_matmul", rule]);
    }
    Ok(())
}

#[test]
fn each_experts_gradient_sums_its_own_rows() -> Result<()> {
    let mut graph = builder(F32, F32);
    let (doutput, token) = (graph.input("doutput", &[1, 6, N as i64]), graph.input("token", &[1, 6, K as i64]));
    let starts = tensor(&mut graph, "starts", &[3, 1, 1], I32);
    let dweight = graph.add(MoeGroupedMatmulBwd::new(doutput, token, starts))?.dweight;
    assert_eq!(graph.output(dweight, "dweight")?.strides, [35, 1, 7]);
    let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
    let mut inputs = random_inputs(&op, &mut Random::new(3));
    inputs.insert("starts".into(), vec![0.0, 2.0, 2.0]);
    let one = |at: usize| {
        let rows = [0..2, 2..2, 2..6][at / (K * N)].clone();
        rows.map(|row| inputs["token"][row * K + at / N % K] * inputs["doutput"][row * N + at % N]).sum()
    };
    let expected = [("dweight".into(), (0..3 * K * N).map(one).collect())].into();
    graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    Ok(())
}
