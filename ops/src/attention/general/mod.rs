//! Attention with any mix of features and layouts. The ops beyond plain `attention`, and graphs, all come through here.

mod backward;
mod forward;
mod padded;

use oparg_core::OperandRef;
use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

pub use self::backward::Gradients;
pub use self::forward::Results;
use super::Sizes;
use super::modifiers::Modifiers;
use super::placed::Placed;
use super::scoring::{Band, Scale, Scoring};

/// What both directions take. The dims fit together, but for the heads.
#[derive(Clone, Copy)]
pub struct Attention {
    /// Dense or packed.
    pub query: Placed,
    /// It has the query's dtype, or is fp8.
    pub key: Placed,
    /// It has the key's dtype.
    pub value: Placed,
    /// The sequences, and the most queries and keys that one has.
    pub counts: [usize; 3],
    /// It broadcasts to the scores of the padded sequences.
    pub attn_mask: Option<TensorRef>,
    /// The live queries and keys of each sequence, as i32 or i64. Packed ones may leave them to their offsets.
    pub lengths: [Option<TensorRef>; 2],
    /// The scores' factor, if not `1 / sqrt(head size)`.
    pub scale: Option<OperandRef>,
    /// Which keys a query sees.
    pub band: Band,
    /// What else is done to scores and weights.
    pub modifiers: Modifiers,
}

impl Attention {
    /// With no option set. It takes its counts from tensors that are dense.
    pub fn new([query, key, value]: [Placed; 3]) -> Self {
        let counts = [query.tensor.dims()[0], query.tensor.dims()[2], key.tensor.dims()[2]];
        let (band, modifiers) = Default::default();
        Self { query, key, value, counts, attn_mask: None, lengths: [None; 2], scale: None, band, modifiers }
    }

    fn sizes(&self) -> Result<Sizes> {
        let [batch, queries, keys] = self.counts;
        Ok(Sizes { batch, queries, keys, ..Sizes::new(self.query.tensor, self.key.tensor, self.value.tensor)? })
    }

    /// Without modifiers or a placement, and with the lengths of dense sides alone.
    fn scoring(&self, plan: &mut Planner, sizes: &Sizes) -> Result<Scoring> {
        let dtype = self.query.tensor.dtype();
        let scale = Scale::new(plan, self.scale, sizes, dtype)?;
        let [query_lengths, key_lengths] = self.lengths;
        Scoring::new(sizes, dtype, self.attn_mask, scale, self.band)?.with_lengths(
            plan,
            query_lengths.filter(|_| self.query.is_dense()),
            key_lengths.filter(|_| self.key.is_dense()),
        )
    }
}
