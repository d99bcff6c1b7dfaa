//! Nodes that only widen a matmul's factor. The `scaled_linear` op does that as it reads, so they need not run.

use std::collections::HashMap;

use oparg_tensor::DataType::{self, BF16, F8E8M0, F16, F32, F64};

use super::{Uses, compute_type, dtype_of};
use crate::node::{BlockScaleDequantize, Matmul, PointwiseMode};
use crate::{Operation, Uid};

/// What a matmul's factor is made from.
#[derive(Clone, Copy)]
pub(crate) struct Factor {
    pub codes: Uid,
    /// The position of the node that dequantizes or casts them.
    pub widener: Option<usize>,
}

pub(super) struct Widened(HashMap<Uid, Factor>);

impl Widened {
    /// Finds the virtual tensors that are made from codes, and that only such products read.
    pub(super) fn find(uses: &Uses) -> Self {
        let graph = uses.graph;
        let widened = uses.live.iter().filter_map(|&position| {
            let (codes, wide) = match &graph.nodes[position].operation {
                Operation::BlockScaleDequantize(node) if has_usable_scales(uses, node) => (node.x, node.y),
                Operation::Pointwise(node) if node.operation == PointwiseMode::Identity => (node.in_0, node.out_0),
                _ => return None,
            };
            let is_exact = is_code(dtype_of(graph, codes))
                && is_wide(dtype_of(graph, wide))
                && compute_type(graph, &graph.nodes[position]) == F32
                && uses.dims(codes) == uses.dims(wide);
            let is_private = uses.is_virtual(wide) && uses.readers(wide).iter().all(|&reader| can_scale(uses, reader));
            (is_exact && is_private).then_some((wide, Factor { codes, widener: Some(position) }))
        });
        Self(widened.collect())
    }

    /// The factors of the matmul at `position`, if one is quantized and the op takes both.
    pub(super) fn factors(&self, uses: &Uses, position: usize, node: &Matmul) -> Option<[Factor; 2]> {
        let factors =
            [node.a, node.b].map(|uid| self.0.get(&uid).copied().unwrap_or(Factor { codes: uid, widener: None }));
        let is_quantized = factors.iter().any(|factor| is_code(dtype_of(uses.graph, factor.codes)));
        (is_quantized && can_scale(uses, position)).then_some(factors)
    }
}

fn is_code(dtype: DataType) -> bool {
    dtype.bits() <= 8 && !matches!(dtype, F8E8M0 | DataType::Bool)
}

fn is_wide(dtype: DataType) -> bool {
    matches!(dtype, F16 | BF16 | F32)
}

/// Whether f32 is enough for them, and each serves one matrix or all along each batch dim.
fn has_usable_scales(uses: &Uses, node: &BlockScaleDequantize) -> bool {
    let mut batch = uses.dims(node.x).iter().zip(uses.dims(node.scale)).rev().skip(2);
    dtype_of(uses.graph, node.scale) != F64 && batch.all(|(&dim, &count)| count == dim || count == 1)
}

/// Whether a node is a matmul that the op can compute.
fn can_scale(uses: &Uses, position: usize) -> bool {
    let (graph, node) = (uses.graph, &uses.graph.nodes[position]);
    let Operation::Matmul(product) = &node.operation else { return false };
    let is_taken = |uid| is_code(dtype_of(graph, uid)) || is_wide(dtype_of(graph, uid));
    compute_type(graph, node) == F32
        && is_taken(product.a)
        && is_taken(product.b)
        && dtype_of(graph, product.c).is_float()
        && batches_broadcast(uses.dims(product.a), uses.dims(product.b))
}

/// Whether a matmul's batch dims are equal or 1, so that no entry must be repeated.
pub(crate) fn batches_broadcast<Dim: Copy + PartialEq + From<u8>>(a: &[Dim], b: &[Dim]) -> bool {
    a.iter().zip(b).rev().skip(2).all(|(&a, &b)| a == b || [a, b].contains(&Dim::from(1)))
}
