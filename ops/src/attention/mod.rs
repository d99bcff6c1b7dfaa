//! Attention over whole sequences, and against a KV cache. Tensors are `[batch, heads, positions, head size]`.

mod decode;
mod prefill;

use oparg_runtime::Grid;
use oparg_tensor::DataType::{self, BF16, F16, F32};
use oparg_tensor::{Error, Result, TensorRef};

pub use self::decode::*;
pub use self::prefill::*;

const HEADERS: &[(&str, &str)] =
    &[("attention.h", include_str!("attention.h")), ("serial.h", include_str!("serial.h"))];

const DTYPES: &[DataType] = &[F32, F16, BF16];

/// As in `attention.h`.
const MAX_HEAD_SIZE: usize = 512;

/// The sizes of a query, key and value that fit together.
struct Sizes {
    batch: usize,
    heads: usize,
    key_heads: usize,
    queries: usize,
    keys: usize,
    head_size: usize,
    value_size: usize,
}

impl Sizes {
    fn new(query: TensorRef, key: TensorRef, value: TensorRef) -> Result<Self> {
        let dtype = query.expect_dtype(DTYPES)?.dtype();
        let [batch, heads, queries, head_size] = dims_of(query)?;
        let ([_, key_heads, keys, _], [.., value_size]) = (dims_of(key)?, dims_of(value)?);
        key.expect_dtype(&[dtype])?.expect_dims(&[batch, key_heads, keys, head_size])?;
        value.expect_dtype(&[dtype])?.expect_dims(&[batch, key_heads, keys, value_size])?;
        if key_heads == 0 {
            return Err(Error::invalid(format!("{key} must have at least one head, but has dims {:?}", key.dims())));
        }
        if !heads.is_multiple_of(key_heads) || heads < key_heads {
            return Err(Error::invalid(format!(
                "the heads of {query} must be a multiple of those of {key}, but they have {heads} and {key_heads}"
            )));
        }
        Ok(Self { batch, heads, key_heads, queries, keys, head_size, value_size })
    }

    fn out_dims(&self) -> [usize; 4] {
        [self.batch, self.heads, self.queries, self.value_size]
    }

    /// Queries over all batches and heads.
    fn rows(&self) -> usize {
        self.batch * self.heads * self.queries
    }

    fn scale(&self, given: Option<f64>) -> f64 {
        given.unwrap_or(1.0 / (self.head_size as f64).sqrt())
    }

    /// Single-thread blocks, each with enough work to be worth handing to a core.
    fn serial_grid(&self) -> Grid {
        let products = self.rows().saturating_mul(self.keys.max(1)).saturating_mul(self.head_size);
        Grid::new(self.rows().min(products.div_ceil(1 << 17)).min(1 << 20), 1)
    }
}

fn dims_of(tensor: TensorRef) -> Result<[usize; 4]> {
    match *tensor.dims() {
        [batch, heads, positions, size @ 1..=MAX_HEAD_SIZE] => Ok([batch, heads, positions, size]),
        [_, _, _, size] => {
            Err(Error::invalid(format!("the head size of {tensor} must be 1 to {MAX_HEAD_SIZE}, but is {size}")))
        }
        _ => Err(Error::invalid(format!(
            "{tensor} must have dims [batch, heads, positions, head size], but has {:?}",
            tensor.dims()
        ))),
    }
}

/// Elements in 16 bytes, if all of these views can be moved in such vectors, and else 1.
fn vector_width(views: &[TensorRef]) -> usize {
    let widest = 16 / views[0].dtype().bytes(1);
    if views.iter().all(|view| view.is_vectorizable(widest)) { widest } else { 1 }
}

/// At least this many blocks, for `block_number`. They go on along y where x would reach 2^32 threads.
fn flat_grid(blocks: usize, threads: usize) -> Grid {
    let down = blocks.div_ceil(1 << 22);
    Grid::xyz([blocks.div_ceil(down), down, 1], [threads, 1, 1])
}
