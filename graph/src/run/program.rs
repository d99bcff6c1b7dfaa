//! A graph as stages to plan, in order.

use std::fmt;

use oparg_tensor::Result;

use super::RunOptions;
use super::fuse::{self, Stage};
use super::lower::{Lowering, matmul, pointwise, rule_for};
use crate::{Operation, ValidGraph};

pub(crate) struct Program {
    pub graph: ValidGraph,
    pub options: RunOptions,
    stages: Vec<Stage>,
}

impl Program {
    pub(crate) fn new(graph: ValidGraph, options: &RunOptions) -> Result<Self> {
        graph.check_support(options)?;
        Ok(Self { stages: fuse::stages(&graph, options.fusion), graph, options: options.clone() })
    }

    pub(crate) fn lower(&self, cx: &mut Lowering) -> Result<()> {
        self.stages.iter().try_for_each(|stage| {
            cx.plan.label(self.describe(stage));
            let lowered = self.lower_stage(stage, cx).and_then(|()| cx.finish_stage());
            lowered.map_err(|error| error.context(self.describe(stage)))
        })
    }

    fn lower_stage(&self, stage: &Stage, cx: &mut Lowering) -> Result<()> {
        let node = &self.graph.nodes[stage.main_node()];
        cx.compute = fuse::compute_type(&self.graph, node);
        match (stage, &node.operation) {
            (Stage::Pointwise { nodes, stored }, _) => pointwise::lower(cx, nodes, stored),
            (Stage::Epilogue(epilogue), Operation::Matmul(node)) => matmul::lower_with_epilogue(cx, node, epilogue),
            (Stage::Quantized(factors, epilogue), _) => matmul::lower_quantized(cx, *factors, epilogue),
            (&Stage::AddNorm { addends: [a, b], keep_sum, .. }, Operation::Layernorm(node)) => {
                node.lower_after_add(cx, a, b, keep_sum)
            }
            (&Stage::AddNorm { addends: [a, b], keep_sum, .. }, Operation::RmsNorm(node)) => {
                node.lower_after_add(cx, a, b, keep_sum)
            }
            (_, operation) => rule_for(operation).lower(cx),
        }
    }

    fn describe(&self, stage: &Stage) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            const SHOWN: usize = 8;
            let nodes = stage.nodes();
            if nodes.len() > 1 {
                f.write_str(match stage {
                    Stage::Epilogue(_) => "matmul with epilogue of ",
                    Stage::Quantized(..) => "quantized matmul of ",
                    Stage::AddNorm { .. } => "fused add and norm of ",
                    _ => "fused pointwise kernel of ",
                })?;
            }
            for (count, &position) in nodes.iter().take(SHOWN).enumerate() {
                let node = &self.graph.nodes[position];
                write!(f, "{}{}", if count == 0 { "" } else { ", " }, node.label(position))?;
                if let Operation::Pointwise(node) = &node.operation {
                    write!(f, " {}", node.operation)?;
                }
            }
            if nodes.len() > SHOWN { write!(f, " and {} more", nodes.len() - SHOWN) } else { Ok(()) }
        })
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stages.iter().enumerate().try_for_each(|(at, stage)| writeln!(f, "stage {at}: {}", self.describe(stage)))
    }
}
