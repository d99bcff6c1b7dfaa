//! The device time, in microseconds, of fused graphs. The sizes are meant for a GPU.
//!
//! Arguments filter the rows by name. `scripts/peer` sets PyTorch beside the products.

mod common;

use common::device_time::{Bench, is_wanted};
use oparg::DataType::{self, BF16, F32};
use oparg::graph::node::PointwiseMode::*;
use oparg::graph::{Bindings, GraphAttributes, GraphBuilder, GraphOp, RunOptions, Uid};
use oparg::{Executor, Result, Tensor};

const ROWS: usize = 16384;
const SIDE: usize = 4096;

fn graph_op(intermediate: DataType, build: impl Fn(&mut GraphBuilder) -> Result<Uid>) -> Result<GraphOp> {
    let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(BF16).with_intermediate_dtype(intermediate));
    let result = build(&mut graph)?;
    graph.output(result, "y")?;
    GraphOp::new(graph.finish()?, &RunOptions::default())
}

fn plan(bench: &Bench, op: &GraphOp) -> Result<Executor> {
    let ports = || op.inputs().iter().chain(op.outputs());
    let tensors = ports().map(|port| bench.random(BF16, port.geometry.dims())).collect::<Result<Vec<Tensor>>>()?;
    op.get_workspace_size(&bench.device, &ports().map(|port| port.uid).zip(&tensors).collect::<Bindings>())
}

fn bytes(op: &GraphOp) -> usize {
    op.inputs().iter().chain(op.outputs()).map(|port| BF16.bytes(port.geometry.len())).sum()
}

/// `relu(gelu(x scale + bias) gain + residual)`, with a scale and a bias for each column.
fn layer_chain(graph: &mut GraphBuilder) -> Result<Uid> {
    let [x, residual] = ["x", "residual"].map(|name| graph.input(name, &[ROWS as i64, SIDE as i64]));
    let [scale, bias] = ["scale", "bias"].map(|name| graph.input(name, &[SIDE as i64]));
    let gain = graph.constant("gain", 0.5f32);
    let nodes = [(Mul, Some(scale)), (Add, Some(bias)), (GeluFwd, None), (Mul, Some(gain)), (Add, Some(residual))];
    let mut nodes = nodes.into_iter().chain([(ReluFwd, None)]);
    nodes.try_fold(x, |x, (mode, other)| graph.pointwise(mode, &Vec::from_iter([x].into_iter().chain(other))))
}

fn unary_chain(graph: &mut GraphBuilder, modes: [oparg::graph::node::PointwiseMode; 6]) -> Result<Uid> {
    let x = graph.input("x", &[ROWS as i64, SIDE as i64]);
    modes.into_iter().try_fold(x, |x, mode| graph.pointwise(mode, &[x]))
}

fn chains(bench: &Bench) -> Result<()> {
    let copied = 2 * BF16.bytes(ROWS * SIDE);
    let pair = |_| Ok([bench.random(BF16, &[ROWS, SIDE])?, bench.random(BF16, &[ROWS, SIDE])?]);
    let pairs = (0..bench.sets(copied)).map(pair).collect::<Result<Vec<_>>>()?;
    let copy = bench.time(pairs.len(), || pairs.iter().try_for_each(|[from, to]| bench.stream.copy(from, to)))?;
    let light = |graph: &mut _| unary_chain(graph, [Neg, Exp, Neg, Abs, ReluFwd, Identity]);
    let two = |graph: &mut _| unary_chain(graph, [Neg, TanhFwd, Abs, Neg, SigmoidFwd, ReluFwd]);
    let heavy = |graph: &mut _| unary_chain(graph, [Neg, TanhFwd, SigmoidFwd, Exp, Sqrt, Log]);
    println!("{:<24} {:>10} {:>8} {:>8}", "six nodes", "µs", "of copy", "launches");
    for (name, op) in [
        ("layer, f32 between", graph_op(F32, layer_chain)?),
        ("layer, bf16 between", graph_op(BF16, layer_chain)?),
        ("one transcendental", graph_op(F32, light)?),
        ("two transcendentals", graph_op(F32, two)?),
        ("five transcendentals", graph_op(F32, heavy)?),
    ] {
        let seconds = bench.time_call(bytes(&op), || plan(bench, &op))?;
        let of_copy = bytes(&op) as f64 / seconds / (copied as f64 / copy);
        let launches = format!("{:?}", plan(bench, &op)?).matches("kernel `").count();
        println!("{name:<24} {:>10.2} {of_copy:>8.3} {launches:>8}", seconds * 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    let bench = Bench::from_env()?;
    if is_wanted("chains") {
        chains(&bench)?;
    }
    for (name, mode) in [("matmul_gelu", GeluFwd), ("matmul_gelu_tanh", GeluApproxTanhFwd)] {
        let op = graph_op(F32, |graph| {
            let [a, b] = ["a", "b"].map(|name| graph.input(name, &[SIDE as i64; 2]));
            let bias = graph.input("bias", &[SIDE as i64]);
            let product = graph.matmul(a, b)?;
            let biased = graph.pointwise(Add, &[product, bias])?;
            graph.pointwise(mode, &[biased])
        })?;
        if is_wanted(name) {
            println!("{name} {:.2}", bench.time_call(bytes(&op), || plan(&bench, &op))? * 1e6);
        }
    }
    Ok(())
}
