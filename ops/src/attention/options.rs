//! The optional arguments of both directions, for Rust callers.

use oparg_tensor::Tensor;

use crate::Operand;

/// The optional arguments of [`ATTENTION`](super::ATTENTION) and its backward op. By default each query sees all keys.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AttentionOptions<'a> {
    /// It broadcasts to `[B, H, Sq, Skv]`. Bools say which keys take part. Floats are added to the scores, and are f32
    /// or of the dtype of `query`.
    pub attn_mask: Option<&'a Tensor>,
    /// `[B]`, i32 or i64: the live queries of each batch entry, clamped to `0..=Sq`. The others see no key.
    pub query_lengths: Option<&'a Tensor>,
    /// Likewise the live keys. What the others and their values hold has no effect.
    pub key_lengths: Option<&'a Tensor>,
    /// A number, or a float tensor of one element. The default is `1 / sqrt(D)`.
    pub scale: Option<Operand<'a>>,
    /// How many keys before its diagonal a query sees, if not all.
    pub window_left: Option<usize>,
    /// How many keys after its diagonal a query sees, if not all. 0 is a causal mask.
    pub window_right: Option<usize>,
    /// Whether the diagonal ends at the last live query and key, and does not start at the first.
    pub bottom_right: bool,
    /// How many keys to the right the diagonal is moved from there, as in `torch.tril`.
    pub diagonal: i64,
}

/// Evaluates `call` with names for the inputs and the attributes that `options` holds.
macro_rules! with_options {
    ($options:ident as $inputs:ident, $attrs:ident => $call:expr) => {{
        let $crate::AttentionOptions { attn_mask, query_lengths, key_lengths, scale, .. } = *$options;
        let $crate::AttentionOptions { window_left, window_right, bottom_right, diagonal, .. } = *$options;
        let $attrs = oparg_core::op_attr!(window_left, window_right, bottom_right, diagonal);
        $crate::support::operand::with_operands!(?scale => {
            let $inputs = oparg_core::op_input!(attn_mask, query_lengths, key_lengths, scale);
            $call
        })
    }};
}

pub(super) use with_options;
