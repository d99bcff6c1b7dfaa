//! The optional arguments of both directions, for Rust callers.

use oparg_core::{Groups, Operand, op_attr, op_input};
use oparg_tensor::Tensor;

/// The optional arguments of [`ATTENTION`](super::ATTENTION), which describes them, and of its backward op. By default
/// each query sees all keys.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AttentionOptions<'a> {
    /// Bools that say which keys take part, or floats that are added to the scores.
    pub attn_mask: Option<&'a Tensor>,
    /// The live queries of each batch entry.
    pub query_lengths: Option<&'a Tensor>,
    /// The live keys of each batch entry.
    pub key_lengths: Option<&'a Tensor>,
    /// The scores' factor.
    pub scale: Option<Operand<'a>>,
    /// How many keys before its diagonal a query sees.
    pub window_left: Option<usize>,
    /// How many keys after its diagonal a query sees.
    pub window_right: Option<usize>,
    /// Whether the diagonal ends at the last live query and key.
    pub bottom_right: bool,
    /// How far the diagonal is moved to the right.
    pub diagonal: i64,
}

impl AttentionOptions<'_> {
    /// The ops' last inputs, and their attributes.
    pub(super) fn groups(&self) -> impl Groups<'_> {
        let inputs = op_input!(self.attn_mask, self.query_lengths, self.key_lengths, self.scale);
        (inputs, op_attr!(self.window_left, self.window_right, self.bottom_right, self.diagonal))
    }
}
