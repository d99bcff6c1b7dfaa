//! Scheduling needs no kernels, so it is tried on far more graphs than can be run.

use std::collections::HashSet;

use oparg_tensor::DataType::F32;
use proptest::prelude::*;

use super::{Stage, stages};
use crate::node::{PointwiseMode, RmsNorm};
use crate::{GraphAttributes, GraphBuilder, Uid, ValidGraph};

fn build(recipe: &[(u8, usize, usize, bool)]) -> ValidGraph {
    let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(F32).with_intermediate_dtype(F32));
    let epsilon = graph.constant("", 1f32);
    let mut squares = vec![graph.input("", &[4, 4])];
    let mut rows = vec![graph.input("", &[1, 4])];
    for &(kind, near, far, is_output) in recipe {
        let a = squares[squares.len().saturating_sub(1 + near)];
        let b = squares[far % squares.len()];
        let row = rows[far % rows.len()];
        let result = match kind {
            0 | 1 => graph.pointwise(PointwiseMode::Add, &[a, b]),
            2 => graph.pointwise(PointwiseMode::Add, &[a, row]),
            3 => graph.pointwise(PointwiseMode::ReluFwd, &[a]),
            4 => graph.matmul(a, b),
            5 => graph.add(RmsNorm::new(a, row, epsilon)).map(|node| node.y),
            6 => graph.pointwise(PointwiseMode::Neg, &[row]),
            _ => graph.matmul(row, a),
        };
        let result = result.unwrap();
        graph.tensor_mut(result).unwrap().is_virtual = !is_output;
        if kind < 6 { squares.push(result) } else { rows.push(result) }
    }
    graph.finish().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_stage_finds_its_inputs_stored(
        recipe in prop::collection::vec((0..8u8, 0..3usize, 0..64usize, prop::bool::weighted(0.3)), 1..24),
    ) {
        let graph = build(&recipe);
        let mut in_memory = HashSet::<Uid>::new();
        let mut ran = HashSet::new();
        for stage in stages(&graph, true) {
            let mut own = Vec::new();
            for &node in stage.nodes() {
                prop_assert!(ran.insert(node), "node {} runs twice in\n{}", node, graph);
                for (_, uid) in graph.nodes[node].operation.inputs() {
                    let is_ready = graph.writer(uid).is_none() || in_memory.contains(&uid) || own.contains(&uid);
                    prop_assert!(is_ready, "node {} reads tensor {} too soon in\n{}", node, uid, graph);
                }
                own.extend(graph.nodes[node].operation.outputs().map(|(_, uid)| uid));
            }
            in_memory.extend(match stage {
                Stage::Pointwise { stored, .. } => stored,
                Stage::Epilogue(epilogue) => vec![epilogue.out],
                Stage::AddNorm { keep_sum: false, .. } => own.split_off(1),
                _ => own,
            });
        }
        prop_assert!(graph.outputs().all(|output| in_memory.contains(&output.uid)), "an output is lost in\n{}", graph);
    }
}
