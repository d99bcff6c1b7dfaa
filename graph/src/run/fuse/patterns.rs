//! Pointwise nodes that join a heavier one: a matmul's bias and activation, and the add before a norm.

use std::collections::{HashMap, HashSet};

use oparg_tensor::DataType::{BF16, F16, F32, F64};

use super::{Stage, Uses, compute_type, dtype_of};
use crate::node::{Matmul, Pointwise, PointwiseMode};
use crate::{Operation, Uid};

/// A matmul and what follows it, as the `linear` op takes them.
pub(crate) struct Epilogue {
    pub nodes: Vec<usize>,
    pub bias: Option<Uid>,
    pub activation: Option<&'static str>,
    pub out: Uid,
}

#[derive(Default)]
pub(super) struct Found {
    /// Each by the position of the node in whose place it runs.
    pub stages: HashMap<usize, Stage>,
    pub claimed: HashSet<usize>,
}

pub(super) fn find(uses: &Uses) -> Found {
    let mut found = Found::default();
    for &position in &uses.live {
        let pattern = match &uses.graph.nodes[position].operation {
            Operation::Matmul(node) => epilogue(uses, position, node),
            Operation::Layernorm(node) => add_norm(uses, position, node.x),
            Operation::RmsNorm(node) => add_norm(uses, position, node.x),
            _ => None,
        };
        let is_free = |stage: &Stage| !stage.nodes().iter().any(|node| found.claimed.contains(node));
        if let Some((place, stage)) = pattern.filter(|(_, stage)| is_free(stage)) {
            found.claimed.extend(stage.nodes());
            found.stages.insert(place, stage);
        }
    }
    found
}

fn epilogue(uses: &Uses, position: usize, node: &Matmul) -> Option<(usize, Stage)> {
    let graph = uses.graph;
    let dims = uses.dims(node.c);
    let dtype = dtype_of(graph, node.a);
    let compute = compute_type(graph, &graph.nodes[position]);
    let is_one_matrix = uses.dims(node.b).iter().rev().skip(2).all(|&dim| dim == 1);
    let is_native = matches!((dtype, compute), (F16 | BF16 | F32, F32) | (F64, F64));
    if !is_native || !is_one_matrix || dtype_of(graph, node.b) != dtype {
        return None;
    }
    // The one node that reads a result, if no rounding that matters lies between the two.
    let next = |result: Uid| {
        let &[reader] = uses.readers(result) else { return None };
        let passes = uses.is_virtual(result) && [dtype, compute].contains(&dtype_of(graph, result));
        let fits = |next: &&Pointwise| {
            passes && uses.dims(next.out_0) == dims && compute_type(graph, &graph.nodes[reader]) == compute
        };
        Some((reader, uses.pointwise(reader).filter(fits)?))
    };
    let bias_of = |add: &Pointwise| {
        let bias = if add.in_0 == node.c { add.in_1? } else { add.in_0 };
        let is_row = uses.dims(bias).iter().rev().skip(1).all(|&dim| dim == 1);
        (add.operation == PointwiseMode::Add && bias != node.c && is_row && dtype_of(graph, bias) == dtype)
            .then_some(bias)
    };

    let mut fused = Epilogue { nodes: vec![position], bias: None, activation: None, out: node.c };
    if let Some((reader, add)) = next(fused.out)
        && let Some(bias) = bias_of(add)
    {
        fused.nodes.push(reader);
        fused.bias = Some(bias);
        fused.out = add.out_0;
    }
    if let Some((reader, last)) = next(fused.out).filter(|(_, last)| dtype_of(graph, last.out_0) == dtype)
        && let Some(name) = activation(last)
    {
        fused.nodes.push(reader);
        fused.activation = Some(name);
        fused.out = last.out_0;
    }
    let place = *fused.nodes.last()?;
    (place != position && dtype_of(graph, fused.out) == dtype).then_some((place, Stage::Epilogue(fused)))
}

fn activation(node: &Pointwise) -> Option<&'static str> {
    match node.operation {
        PointwiseMode::ReluFwd if node.is_plain_relu() => Some("relu"),
        PointwiseMode::GeluFwd => Some("gelu"),
        PointwiseMode::GeluApproxTanhFwd => Some("gelu_tanh"),
        PointwiseMode::SwishFwd if node.swish_beta.is_none_or(|beta| beta == 1.0) => Some("silu"),
        _ => None,
    }
}

fn add_norm(uses: &Uses, norm: usize, sum: Uid) -> Option<(usize, Stage)> {
    let graph = uses.graph;
    let position = graph.writer(sum)?;
    let add = uses.pointwise(position).filter(|add| add.operation == PointwiseMode::Add)?;
    let addends = [add.in_0, add.in_1?];
    let is_like_sum = |uid| uses.dims(uid) == uses.dims(sum) && matches!(dtype_of(graph, uid), F16 | BF16 | F32 | F64);
    let others = || graph.nodes[norm].operation.inputs().skip(1).map(|(_, uid)| uid);
    if !addends.into_iter().chain([sum]).all(is_like_sum)
        || compute_type(graph, &graph.nodes[position]) != compute_type(graph, &graph.nodes[norm])
        || others().any(|uid| uid == sum)
    {
        return None;
    }
    // The add can wait for the norm if nothing needs the sum sooner. Else the norm must be able to come forward, which
    // it surely can if no node writes its parameters.
    let readers = uses.readers(sum);
    let place = match readers.first() {
        Some(&first) if first == norm && readers.len() == 1 => norm,
        _ if others().all(|uid| graph.writer(uid).is_none()) => position,
        Some(&first) if first == norm => norm,
        _ => return None,
    };
    let keep_sum = !uses.is_virtual(sum) || readers.len() > 1;
    Some((place, Stage::AddNorm { nodes: [position, norm], addends, keep_sum }))
}
