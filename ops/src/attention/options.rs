//! The optional arguments of the ops, for Rust callers.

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

/// The optional arguments of [`EXTENDED_ATTENTION`](super::EXTENDED_ATTENTION), which describes them, and of its
/// backward op. That takes none of the factors for fp8.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ExtendedAttentionOptions<'a> {
    /// Those that `attention` has too.
    pub basic: AttentionOptions<'a>,
    /// The bound that scores are bent towards.
    pub softcap: Option<f64>,
    /// For each head, what a score loses with each position of distance.
    pub alibi_slopes: Option<&'a Tensor>,
    /// For each head, one more score that has no value.
    pub sinks: Option<&'a Tensor>,
    /// A bit for each block of 128 × 128 scores.
    pub block_mask: Option<&'a Tensor>,
    /// The share of weights that are zeroed at random.
    pub dropout_p: f64,
    /// Dropout's seed.
    pub seed: Option<Operand<'a>>,
    /// Dropout's first counter.
    pub offset: Option<Operand<'a>>,
    /// Factors of the weights.
    pub dropout_mask: Option<&'a Tensor>,
    /// The factor of the weights that dropout keeps.
    pub dropout_scale: Option<Operand<'a>>,
    /// The factor of the query.
    pub query_scale: Option<&'a Tensor>,
    /// The factor of the key.
    pub key_scale: Option<&'a Tensor>,
    /// The factor of the value.
    pub value_scale: Option<&'a Tensor>,
    /// The factor of the weights before they are rounded to fp8.
    pub weight_scale: Option<&'a Tensor>,
    /// Their factor afterwards.
    pub weight_descale: Option<&'a Tensor>,
    /// The factor of the result.
    pub out_scale: Option<&'a Tensor>,
}

impl ExtendedAttentionOptions<'_> {
    /// The inputs and attributes that both directions end with.
    pub(super) fn groups(&self) -> impl Groups<'_> {
        let dropout = op_input!(self.seed, self.offset, self.dropout_mask, self.dropout_scale);
        let inputs = (op_input!(self.alibi_slopes, self.sinks, self.block_mask), dropout);
        (self.basic.groups(), inputs, op_attr!(self.softcap, self.dropout_p))
    }

    /// The inputs that follow those in the forward pass.
    pub(super) fn scales(&self) -> impl Groups<'_> {
        let of_inputs = op_input!(self.query_scale, self.key_scale, self.value_scale);
        (of_inputs, op_input!(self.weight_scale, self.weight_descale, self.out_scale))
    }

    pub(super) fn has_scales(&self) -> bool {
        let of_inputs = self.query_scale.or(self.key_scale).or(self.value_scale);
        of_inputs.or(self.weight_scale).or(self.weight_descale).or(self.out_scale).is_some()
    }
}

/// The optional arguments of [`VARLEN_ATTENTION`](super::VARLEN_ATTENTION), which describes them, and of its backward
/// op. By default each query sees all keys of its sequence.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct VarlenAttentionOptions<'a> {
    /// The most queries that a sequence has.
    pub max_queries: Option<usize>,
    /// The most keys that a sequence has.
    pub max_keys: Option<usize>,
    /// The scores' factor.
    pub scale: Option<Operand<'a>>,
    /// How many keys before its diagonal a query sees.
    pub window_left: Option<usize>,
    /// How many keys after its diagonal a query sees. 0 is a causal mask.
    pub window_right: Option<usize>,
    /// The bound that scores are bent towards.
    pub softcap: Option<f64>,
    /// For each head, what a score loses with each position of distance.
    pub alibi_slopes: Option<&'a Tensor>,
    /// For each head, one more score that has no value.
    pub sinks: Option<&'a Tensor>,
    /// The share of weights that are zeroed at random.
    pub dropout_p: f64,
    /// Dropout's seed.
    pub seed: Option<Operand<'a>>,
    /// Dropout's first counter.
    pub offset: Option<Operand<'a>>,
}

impl VarlenAttentionOptions<'_> {
    /// The ops' last inputs, and their attributes.
    pub(super) fn groups(&self) -> impl Groups<'_> {
        let inputs = op_input!(self.scale, self.alibi_slopes, self.sinks, self.seed, self.offset);
        let counts = op_attr!(self.max_queries, self.max_keys);
        (inputs, counts, op_attr!(self.window_left, self.window_right, self.softcap, self.dropout_p))
    }
}

/// The optional arguments of [`PAGED_ATTENTION`](super::PAGED_ATTENTION), which describes them. By default each
/// sequence has equally many queries, and the mask is causal.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PagedAttentionOptions<'a> {
    /// Where each sequence's queries start, and where the last one's end.
    pub query_offsets: Option<&'a Tensor>,
    /// The most queries that a sequence has.
    pub max_queries: Option<usize>,
    /// The scores' factor.
    pub scale: Option<Operand<'a>>,
    /// Whether a query sees no key after its own.
    pub is_causal: bool,
    /// How many keys before its own a query sees.
    pub window_left: Option<usize>,
    /// The bound that scores are bent towards.
    pub softcap: Option<f64>,
    /// For each head, what a score loses with each position of distance.
    pub alibi_slopes: Option<&'a Tensor>,
    /// For each head, one more score that has no value.
    pub sinks: Option<&'a Tensor>,
    /// The factor of the cached keys.
    pub key_scale: Option<&'a Tensor>,
    /// The factor of the cached values.
    pub value_scale: Option<&'a Tensor>,
}

impl Default for PagedAttentionOptions<'_> {
    fn default() -> Self {
        Self {
            query_offsets: None,
            max_queries: None,
            scale: None,
            is_causal: true,
            window_left: None,
            softcap: None,
            alibi_slopes: None,
            sinks: None,
            key_scale: None,
            value_scale: None,
        }
    }
}

impl PagedAttentionOptions<'_> {
    /// The op's last inputs, and its attributes.
    pub(super) fn groups(&self) -> impl Groups<'_> {
        let by_head = op_input!(self.alibi_slopes, self.sinks, self.key_scale, self.value_scale);
        let attrs = op_attr!(self.max_queries, self.is_causal, self.window_left, self.softcap);
        (op_input!(self.query_offsets, self.scale), by_head, attrs)
    }
}
