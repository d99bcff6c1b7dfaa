//! Pointwise nodes that join a heavier one: a matmul's bias and activation, and the add before a norm.

use std::collections::{HashMap, HashSet};

use oparg_tensor::DataType::{self, BF16, F16, F32, F64};

use super::quantized::{Factor, Widened};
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

impl Epilogue {
    /// That of a matmul which nothing joins.
    fn alone(position: usize, node: &Matmul) -> Self {
        Self { nodes: vec![position], bias: None, activation: None, out: node.c }
    }
}

#[derive(Default)]
pub(super) struct Found {
    /// Each by the position of the node in whose place it runs.
    pub stages: HashMap<usize, Stage>,
    pub claimed: HashSet<usize>,
}

impl Found {
    fn add(&mut self, place: usize, stage: Stage) {
        self.claimed.extend(stage.nodes());
        self.stages.insert(place, stage);
    }
}

pub(super) fn find(uses: &Uses) -> Found {
    let (mut found, widened) = (Found::default(), Widened::find(uses));
    for &position in &uses.live {
        let pattern = match &uses.graph.nodes[position].operation {
            Operation::Matmul(node) => match widened.factors(uses, position, node) {
                Some(factors) => {
                    let (place, stage) = quantized(uses, position, node, factors, &found.claimed);
                    found.add(place, stage);
                    continue;
                }
                None => linear(uses, position, node),
            },
            Operation::Layernorm(node) => add_norm(uses, position, node.x),
            Operation::RmsNorm(node) => add_norm(uses, position, node.x),
            _ => None,
        };
        let is_free = |stage: &Stage| !stage.nodes().iter().any(|node| found.claimed.contains(node));
        if let Some((place, stage)) = pattern.filter(|(_, stage)| is_free(stage)) {
            found.add(place, stage);
        }
    }
    found
}

fn quantized(
    uses: &Uses,
    position: usize,
    node: &Matmul,
    factors: [Factor; 2],
    claimed: &HashSet<usize>,
) -> (usize, Stage) {
    let epilogues = [F32, F16, BF16].into_iter().filter_map(|dtype| epilogue(uses, position, node, dtype));
    let free = epilogues.filter(|fused| !fused.nodes.iter().any(|node| claimed.contains(node)));
    let mut fused = free.max_by_key(|fused| fused.nodes.len()).unwrap_or_else(|| Epilogue::alone(position, node));
    let place = fused.nodes[fused.nodes.len() - 1];
    fused.nodes.extend(factors.iter().filter_map(|factor| factor.widener));
    fused.nodes.dedup();
    (place, Stage::Quantized(factors, fused))
}

fn linear(uses: &Uses, position: usize, node: &Matmul) -> Option<(usize, Stage)> {
    let graph = uses.graph;
    let dtype = dtype_of(graph, node.a);
    let compute = compute_type(graph, &graph.nodes[position]);
    let is_one_matrix = uses.dims(node.b).iter().rev().skip(2).all(|&dim| dim == 1);
    let is_native = matches!((dtype, compute), (F16 | BF16 | F32, F32) | (F64, F64));
    if !is_native || !is_one_matrix || dtype_of(graph, node.b) != dtype {
        return None;
    }
    let fused = epilogue(uses, position, node, dtype)?;
    Some((*fused.nodes.last()?, Stage::Epilogue(fused)))
}

/// The bias and the activation that follow a matmul, if there is either, and the bias and the result are `dtype`.
fn epilogue(uses: &Uses, position: usize, node: &Matmul, dtype: DataType) -> Option<Epilogue> {
    let graph = uses.graph;
    let dims = uses.dims(node.c);
    let compute = compute_type(graph, &graph.nodes[position]);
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

    let mut fused = Epilogue::alone(position, node);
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
    (fused.nodes.len() > 1 && dtype_of(graph, fused.out) == dtype).then_some(fused)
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
