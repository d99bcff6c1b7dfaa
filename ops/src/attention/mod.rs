//! Attention over whole sequences, and against a KV cache. Tensors are `[batch, heads, positions, head size]`.

mod cores;
mod dropout;
mod few_queries;
mod general;
mod merge;
mod modifiers;
mod options;
mod pipelined;
mod placed;
mod scoring;
mod sliced;
mod tiled;

use oparg_core::{op_attr, op_input};
use oparg_runtime::{Grid, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

pub use self::options::{AttentionOptions, ExtendedAttentionOptions, PagedAttentionOptions, VarlenAttentionOptions};

/// Attention with every feature and layout at once, for the graph crate. It is not part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use super::dropout::Dropout;
    pub use super::general::{Attention, Gradients, Results};
    pub use super::modifiers::Modifiers;
    pub use super::placed::{Offsets, PackedRows, Place, Placed};
    pub use super::scoring::Band;
}

ops! {
    pytorch: SCALED_DOT_PRODUCT_ATTENTION;
    forward: ATTENTION;
    backward: ATTENTION_BACKWARD;
    decode: DECODE_ATTENTION;
    extended: EXTENDED_ATTENTION EXTENDED_ATTENTION_BACKWARD;
    varlen: VARLEN_ATTENTION VARLEN_ATTENTION_BACKWARD;
    paged: PAGED_ATTENTION;
    write_pages: WRITE_PAGES;
    rotary: ROTARY_EMBEDDING ROTARY_EMBEDDING_AT;
}

const HEADERS: &[(&str, &str)] = &[
    ("attention.h", include_str!("attention.h")),
    ("cache.h", include_str!("cache.h")),
    crate::support::divisor::HEADER,
    ("dropout.h", include_str!("dropout.h")),
    ("indices.h", include_str!("placed/indices.h")),
    ("jobs.h", include_str!("pipelined/jobs.h")),
    ("modifier.h", modifiers::MODIFIER_HEADER),
    ("modifiers.h", include_str!("modifiers.h")),
    crate::support::philox::HEADER,
    ("pieces.h", include_str!("pipelined/pieces.h")),
    ("placement.h", include_str!("placed/placement.h")),
    crate::support::PREFETCH_HEADER,
    crate::support::SCAN_HEADER,
    ("scoring.h", include_str!("scoring.h")),
    ("serial.h", include_str!("serial.h")),
    ("splits.h", include_str!("splits.h")),
    ("tiled.h", include_str!("tiled.h")),
];

const FP8: &[DataType] = &[DataType::F8E4M3, DataType::F8E5M2, DataType::F8E4M3Fnuz, DataType::F8E5M2Fnuz];

/// The largest head size of the kernels that keep no scores in memory.
const MAX_HEAD_SIZE: usize = 512;

/// The sizes of a query, key and value that fit together. Packed or paged ones count as if they were padded.
#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    heads: usize,
    key_heads: usize,
    value_heads: usize,
    queries: usize,
    keys: usize,
    head_size: usize,
    value_size: usize,
}

impl Sizes {
    /// The tensors have rank 4, and their dims fit together but for the heads.
    fn new(query: TensorRef, key: TensorRef, value: TensorRef) -> Result<Self> {
        let [batch, heads, queries, head_size] = std::array::from_fn(|axis| query.dims()[axis]);
        let (key_heads, keys, value_heads, value_size) =
            (key.dims()[1], key.dims()[2], value.dims()[1], value.dims()[3]);
        for (shared, count) in [(key, key_heads), (value, value_heads)] {
            if !heads.is_multiple_of(count) {
                return Err(Error::invalid(format!(
                    "the heads of {query} must be a multiple of those of {shared}, but they have {heads} and {count}"
                )));
            }
        }
        Ok(Self { batch, heads, key_heads, value_heads, queries, keys, head_size, value_size })
    }

    fn row_dims(&self) -> [usize; 3] {
        [self.batch, self.heads, self.queries]
    }

    fn score_dims(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.keys]
    }

    /// Whether neither head size is 0 or over `most`.
    fn has_heads_up_to(&self, most: usize) -> bool {
        [self.head_size, self.value_size].iter().all(|size| (1..=most).contains(size))
    }

    fn out_dims(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.value_size]
    }

    /// Queries over all batches and heads.
    fn rows(&self) -> usize {
        self.batch * self.heads * self.queries
    }

    fn scale(&self, given: Option<f64>) -> f64 {
        given.unwrap_or(1.0 / (self.head_size.max(1) as f64).sqrt())
    }

    /// Single-thread blocks, each with enough work to be worth handing to a core.
    fn serial_grid(&self) -> Grid {
        let products = self.rows().saturating_mul(self.keys.max(1)).saturating_mul(self.head_size);
        Grid::new(self.rows().min(products.div_ceil(1 << 17)).min(1 << 20), 1)
    }
}

/// Itself, or a copy in the workspace.
fn cast(plan: &mut Planner, tensor: TensorRef, dtype: DataType) -> Result<TensorRef> {
    if tensor.dtype() == dtype {
        return Ok(tensor);
    }
    Ok(plan.call(&crate::COPY, (op_input!(tensor), op_attr!(dtype)))?[0])
}
