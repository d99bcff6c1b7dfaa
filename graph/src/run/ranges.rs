//! The range from which each random input is drawn, so that it means something to the nodes that read it.

use std::collections::HashMap;

use oparg_tensor::DataType;

use super::ragged::Ragged;
use crate::node::PointwiseMode;
use crate::{Operation, Uid, ValidGraph};

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Positive,
    Between(f64, f64),
}

pub(super) struct Ranges {
    needs: HashMap<Uid, Need>,
    offset_steps: HashMap<Uid, usize>,
}

impl Ranges {
    pub(super) fn of(graph: &ValidGraph) -> Self {
        let mut needs = HashMap::new();
        // Nearly every node gives positive results for positive inputs, so a need passes back to the graph's inputs.
        for operation in graph.nodes.iter().rev().map(|node| &node.operation) {
            let inherited = operation.outputs().any(|(_, uid)| needs.contains_key(&uid)).then_some(Need::Positive);
            for (field, uid) in operation.inputs() {
                let Some(need) = need(graph, operation, field).or(inherited) else { continue };
                let known = needs.entry(uid).or_insert(need);
                *known = match (*known, need) {
                    // A length that two nodes share must suit the shorter sequence.
                    (Need::Between(_, old), Need::Between(_, new)) if new < old => need,
                    (Need::Positive, _) => need,
                    (known, _) => known,
                };
            }
        }
        let mut offset_steps = HashMap::new();
        for ragged in graph.tensors.iter().filter_map(|tensor| Ragged::of(graph, tensor).ok().flatten()) {
            let step = offset_steps.entry(ragged.offsets).or_insert(usize::MAX);
            *step = ragged.even_step().min(*step);
        }
        Self { needs, offset_steps }
    }

    /// If the tensor holds ragged offsets, how far apart they should be.
    pub(super) fn offset_step(&self, uid: Uid) -> Option<usize> {
        self.offset_steps.get(&uid).copied()
    }

    /// The lowest and highest value, before rounding to the dtype.
    pub(super) fn get(&self, uid: Uid, dtype: DataType) -> (f64, f64) {
        match (self.needs.get(&uid), dtype) {
            (_, DataType::Bool) => (0.0, 1.0),
            (Some(&Need::Between(low, high)), _) => (low, high),
            (Some(Need::Positive), _) | (_, DataType::F8E8M0) if dtype.is_float() => (0.5, 1.5),
            (Some(Need::Positive), _) => (1.0, 4.0),
            _ if dtype.is_float() => (-1.0, 1.0),
            _ if dtype.is_signed_integer() => (-4.0, 4.0),
            _ => (0.0, 8.0),
        }
    }
}

fn need(graph: &ValidGraph, operation: &Operation, field: &str) -> Option<Need> {
    use PointwiseMode::{Div, Log, Reciprocal, Rsqrt, Sqrt};
    let exactly = |value| Some(Need::Between(value, value));
    let dim = |field: &str, axis: usize| {
        let (_, uid) = operation.inputs().find(|&(name, _)| name == field)?;
        Some(*graph.tensor(uid)?.dims.get(axis)? as f64)
    };
    match (operation, field) {
        (_, "variance" | "inv_variance" | "prev_running_variance" | "inv_rms") => Some(Need::Positive),
        (_, "epsilon") => exactly(1e-5),
        (_, "momentum") => exactly(0.1),
        (Operation::Sdpa(node), "seq_len_q" | "seq_len_kv") => {
            let [batch, keys] = node.counts(|uid| graph.dims(uid));
            // Paged sequences may share one batch entry of queries.
            let queries = (dim("q", 2)? * dim("q", 0)? / batch as f64).floor();
            let most = if field == "seq_len_q" { queries } else { keys as f64 };
            Some(Need::Between(most.min(1.0), most))
        }
        (_, "page_table_k") => Some(Need::Between(0.0, dim("k", 0)? - 1.0)),
        (_, "page_table_v") => Some(Need::Between(0.0, dim("v", 0)? - 1.0)),
        (_, "descale_q" | "descale_k" | "descale_v" | "descale_s" | "scale_s" | "scale_o") => Some(Need::Positive),
        (_, "dropout_scale" | "dropout_scale_inv") => exactly(1.0),
        (_, "dropout_mask") => Some(Need::Between(0.0, 1.0)),
        (_, "seq_len_q") => Some(Need::Between(1.0, dim("q", 2)?)),
        (_, "seq_len_kv") => Some(Need::Between(1.0, dim("k", 2)?)),
        (Operation::Sdpa(_) | Operation::SdpaBackward(_), "scale") => exactly(dim("q", 3)?.powf(-0.5)),
        // About the log-sum-exp of a row of small scores.
        (Operation::SdpaBackward(_), "stats") => dim("k", 2).map(|keys| Need::Between(keys.ln(), keys.ln() + 0.5)),
        (Operation::BlockScaleDequantize(_), "scale") => Some(Need::Positive),
        (Operation::Pointwise(node), _) => {
            matches!((node.operation, field), (Log | Sqrt | Rsqrt | Reciprocal, _) | (Div, "in_1"))
                .then_some(Need::Positive)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use oparg_tensor::DataType::{F32, I32};

    use super::*;
    use crate::node::{BatchnormInferenceVariance, Sdpa};
    use crate::{GraphAttributes, GraphBuilder, TensorAttributes};

    #[test]
    fn inputs_suit_every_node_that_they_reach() -> oparg_tensor::Result<()> {
        let mut graph = GraphBuilder::new(GraphAttributes::new().with_io_dtype(F32).with_intermediate_dtype(F32));
        let [x, keys] = [9, 5].map(|len| graph.input("", &[1, 2, len, 4]));
        let [spread, other] = [(); 2].map(|()| graph.input("", &[1, 2, 1, 1]));
        let epsilon = graph.input("", &[1]);
        let length = graph.tensor(TensorAttributes::new("", &[1]).with_dtype(I32));
        let variance = graph.pointwise(PointwiseMode::Add, &[spread, spread])?;
        let y = graph.add(BatchnormInferenceVariance::new(x, other, variance, other, other, epsilon))?.y;
        let o = graph.add(Sdpa::new(y, keys, keys).seq_len_q(length).seq_len_kv(length).padding_mask(true))?.o;
        graph.output(o, "o")?;

        let ranges = Ranges::of(&graph.finish()?);
        let found = [x, other, spread, epsilon].map(|uid| ranges.get(uid, F32));
        assert_eq!(found, [(-1.0, 1.0), (-1.0, 1.0), (0.5, 1.5), (1e-5, 1e-5)]);
        assert_eq!(ranges.get(length, I32), (1.0, 5.0));
        Ok(())
    }
}
