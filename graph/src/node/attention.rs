use oparg_tensor::{DataType, Error, Result};

use super::describe::node;
use super::{AttentionImplementation, DiagonalAlignment, Rules};
use crate::Uid;
use crate::validate::{Class, Operands, Uids};

node! {
    /// Scaled dot-product attention: `o = softmax(scale q kᵀ + attn_mask) v`, within a band about the diagonal.
    Sdpa(q: Uid, k: Uid, v: Uid) = 12, "SdpaAttributes", SettingsIn("attributes");
    q: Uid = Input, "`[B, H, Sq, D]`.";
    k: Uid = Input, "`[B, Hk, Skv, D]`, where `Hk` divides `H`.";
    v: Uid = Input, "`[B, Hv, Skv, Dv]`, where `Hv` divides `H`.";
    o: Uid = Output, "`[B, H, Sq, Dv]`.";
    attn_mask: Option<Uid> = Input, "Added to the scores. It broadcasts to `[B, H, Sq, Skv]`.";
    scale: Option<Uid> = Input, "The scores' factor, as a one-element tensor.";
    seq_len_q: Option<Uid> = Input, "The live queries in each batch entry.";
    seq_len_kv: Option<Uid> = Input, "The live keys in each batch entry.";
    seed: Option<Uid> = Input, "Dropout's seed.";
    offset: Option<Uid> = Input, "Dropout's offset in the random sequence.";
    dropout_mask: Option<Uid> = Input, "Which probabilities dropout keeps.";
    dropout_scale: Option<Uid> = Input, "The factor of those kept.";
    page_table_k: Option<Uid> = Input, "Makes `k` a pool of pages, and lists each batch entry's.";
    page_table_v: Option<Uid> = Input, "Makes `v` a pool of pages, and lists each batch entry's.";
    block_mask: Option<Uid> = Input, "Which 128 × 128 blocks of scores count.";
    sink_token: Option<Uid> = Input, "One more logit for each head.";
    descale_q: Option<Uid> = Input, "The factor of an fp8 `q`.";
    descale_k: Option<Uid> = Input, "The factor of an fp8 `k`.";
    descale_v: Option<Uid> = Input, "The factor of an fp8 `v`.";
    descale_s: Option<Uid> = Input, "The factor of fp8 probabilities.";
    scale_s: Option<Uid> = Input, "Scales the probabilities into fp8.";
    scale_o: Option<Uid> = Input, "Scales `o` into fp8.";
    stats: Option<Uid> = Output, "Each row's log-sum-exp: `[B, H, Sq]` or `[B, H, Sq, 1]`.";
    max: Option<Uid> = Output, "Each row's largest score, shaped as `stats` is.";
    sum_exp: Option<Uid> = Output, "Each row's sum of exponentials, shaped as `stats` is.";
    rng_dump: Option<Uid> = Output, "Dropout's random numbers.";
    amax_s: Option<Uid> = Output, "The largest probability.";
    amax_o: Option<Uid> = Output, "The largest magnitude in `o`.";
    generate_stats: Option<bool> = Setting, "If true, `stats` must be given.";
    alibi_mask: bool = Setting, "Whether ALiBi's bias is added.";
    padding_mask: bool = Setting, "If true, a length must be given. Lengths mask what is past them either way.";
    causal_mask: bool = Setting, "Masks the keys after the diagonal.";
    causal_mask_bottom_right: bool = Setting, "Masks the keys after the diagonal that ends at the last live query and key.";
    dropout_probability: Option<f32> = Setting, "The share of probabilities that dropout zeroes.";
    attn_scale_value: Option<f32> = Setting, "The scores' factor. With neither this nor `scale` it is `1 / √D`.";
    left_bound: Option<i64> = Setting, "How many keys before the diagonal are kept: all if unset or -1.";
    right_bound: Option<i64> = Setting, "How many keys after the diagonal are kept: all if unset or -1.";
    max_seq_len_kv: Option<i32> = Setting, "The most keys in a paged batch entry.";
    diagonal_alignment: DiagonalAlignment = Setting, "Where the diagonal lies.";
    mma_core_mode: Option<DataType> = Setting, "A hint for the dtype of the matrix products.";
    implementation: AttentionImplementation = Setting, "A hint for hipDNN.";
    @newer "cu_seq_len_q", "cu_seq_len_kv";
}

node! {
    /// The gradients of [`Sdpa`], whose fields of the same names mean the same.
    SdpaBackward(q: Uid, k: Uid, v: Uid, o: Uid, d_o: Uid, stats: Uid)
        = 15, "SdpaBackwardAttributes", SettingsIn("parameters");
    q: Uid = Input, "The queries.";
    k: Uid = Input, "The keys.";
    v: Uid = Input, "The values.";
    o: Uid = Input, "The forward result.";
    d_o: Uid = Input.key("do_tensor_uid"), "Its gradient.";
    stats: Uid = Input, "Each row's log-sum-exp.";
    dq: Uid = Output, "Like `q`.";
    dk: Uid = Output, "Like `k`.";
    dv: Uid = Output, "Like `v`.";
    scale: Option<Uid> = Input, "The scores' factor, as a one-element tensor.";
    attn_mask: Option<Uid> = Input, "Added to the scores.";
    seq_len_q: Option<Uid> = Input, "The live queries in each batch entry.";
    seq_len_kv: Option<Uid> = Input, "The live keys in each batch entry.";
    seed: Option<Uid> = Input, "Dropout's seed.";
    offset: Option<Uid> = Input, "Dropout's offset in the random sequence.";
    dropout_mask: Option<Uid> = Input, "Which probabilities dropout keeps.";
    dropout_scale: Option<Uid> = Input, "The factor of those kept.";
    dropout_scale_inv: Option<Uid> = Input, "Its reciprocal.";
    dbias: Option<Uid> = Output, "The gradient of the scores, summed over the dims along which it broadcasts.";
    alibi_mask: bool = Setting, "Whether ALiBi's bias is added.";
    padding_mask: bool = Setting, "If true, a length must be given. Lengths mask what is past them either way.";
    causal_mask: bool = Setting, "Masks the keys after the diagonal.";
    causal_mask_bottom_right: bool = Setting, "Masks the keys after the diagonal that ends at the last live query and key.";
    dropout_probability: Option<f32> = Setting, "The share of probabilities that dropout zeroes.";
    attn_scale_value: Option<f32> = Setting, "The scores' factor.";
    left_bound: Option<i64> = Setting, "How many keys before the diagonal are kept.";
    right_bound: Option<i64> = Setting, "How many keys after the diagonal are kept.";
    diagonal_alignment: DiagonalAlignment = Setting, "Where the diagonal lies.";
    @newer "sink_token", "dsink_token", "rng_dump";
}

/// The dims of the scores, `[B, H, Sq, Skv]`. With pages, page tables give the batch and the number of keys.
struct Scores {
    dims: [i64; 4],
    paged: bool,
}

impl Scores {
    fn new(operands: &mut Operands, [q, k, v, o]: [Uid; 4], paged: bool) -> Result<Self> {
        operands.computes_in(Class::Float)?;
        operands.dtype([q, k, v, o], Class::Float)?;
        let queries = operands.with_rank(q, 4..=4)?;
        let keys = operands.with_rank(k, 4..=4)?;
        let values = operands.with_rank(v, 4..=4)?;
        for (uid, dims) in [(k, &keys), (v, &values)] {
            if !paged && dims[0] != queries[0] {
                return Err(operands.clash(q, uid, "the batch dims (dim 0) must be equal"));
            }
            if queries[1] % dims[1] != 0 {
                return Err(operands.clash(q, uid, "the key and value heads (dim 1) must divide the query heads"));
            }
        }
        if keys[3] != queries[3] {
            return Err(operands.clash(q, k, "the head sizes (dim 3) must be equal"));
        }
        if !paged && keys[2] != values[2] {
            return Err(operands.clash(k, v, "the sequence lengths (dim 2) must be equal"));
        }
        operands.shape_like(o, &[queries[0], queries[1], queries[2], values[3]], Some(q))?;
        Ok(Self { dims: [queries[0], queries[1], queries[2], keys[2]], paged })
    }

    fn check_rows(&self, operands: &mut Operands, statistics: impl Uids) -> Result<()> {
        let [batch, heads, queries, _] = self.dims;
        operands.statistic(statistics, &[&[batch, heads, queries, 1], &[batch, heads, queries]])
    }

    fn check_masks(&self, operands: &Operands, masks: impl Uids, class: Class) -> Result<()> {
        operands.dtype(masks, class)?;
        match masks.uids().find(|&mask| !self.paged && !operands.broadcasts(mask, &self.dims)) {
            Some(mask) => Err(operands.misfit(mask, format!("broadcast to the scores' {:?}", self.dims))),
            None => Ok(()),
        }
    }

    fn check_lengths(&self, operands: &Operands, lengths: [Option<Uid>; 2]) -> Result<()> {
        operands.dtype(lengths, Class::Integer)?;
        if self.paged { Ok(()) } else { operands.elements(lengths, self.dims[0]) }
    }
}

/// Checks the fields that both directions have.
macro_rules! check_shared {
    ($node:ident, $operands:ident, $paged:expr) => {{
        check_settings(
            $node.causal_mask && $node.causal_mask_bottom_right,
            [("left_bound", $node.left_bound), ("right_bound", $node.right_bound)],
            $node.dropout_probability,
        )?;
        check_scale($node.scale, $node.attn_scale_value)?;
        if $node.padding_mask && $node.seq_len_q.or($node.seq_len_kv).is_none() {
            return Err(Error::invalid("padding_mask is true, but there is neither seq_len_q nor seq_len_kv"));
        }
        let scores = Scores::new($operands, [$node.q, $node.k, $node.v, $node.o], $paged)?;
        scores.check_rows($operands, $node.stats)?;
        scores.check_masks($operands, $node.attn_mask, Class::Float)?;
        scores.check_masks($operands, $node.dropout_mask, Class::Any)?;
        scores.check_lengths($operands, [$node.seq_len_q, $node.seq_len_kv])?;
        $operands.scalar([$node.scale, $node.dropout_scale], Class::Float)?;
        $operands.scalar([$node.seed, $node.offset], Class::Integer)?;
        scores
    }};
}

fn check_settings(both_causal: bool, bounds: [(&str, Option<i64>); 2], dropout: Option<f32>) -> Result<()> {
    if both_causal {
        return Err(Error::invalid("causal_mask and causal_mask_bottom_right cannot both be true"));
    }
    for (name, bound) in bounds {
        if let Some(bound @ ..-1) = bound {
            return Err(Error::invalid(format!("{name} must be -1 or more, but is {bound}")));
        }
    }
    match dropout.filter(|share| !(0.0..=1.0).contains(share)) {
        Some(share) => Err(Error::invalid(format!("dropout_probability must be from 0 to 1, but is {share}"))),
        None => Ok(()),
    }
}

fn check_scale(tensor: Option<Uid>, value: Option<f32>) -> Result<()> {
    match value {
        Some(_) if tensor.is_some() => Err(Error::invalid("scale and attn_scale_value cannot both be given")),
        Some(value) if !value.is_finite() => {
            Err(Error::invalid(format!("attn_scale_value must be finite, but is {value}")))
        }
        _ => Ok(()),
    }
}

impl Rules for Sdpa {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        if self.generate_stats == Some(true) && self.stats.is_none() {
            return Err(Error::invalid("generate_stats is true, but there is no stats tensor"));
        }
        let page_tables = [self.page_table_k, self.page_table_v];
        let scores = check_shared!(self, operands, page_tables != [None; 2]);
        scores.check_rows(operands, [self.max, self.sum_exp])?;
        operands.dtype(page_tables, Class::Integer)?;
        operands.elements(self.sink_token, scores.dims[1])?;
        let factors = [self.descale_q, self.descale_k, self.descale_v, self.descale_s, self.scale_s, self.scale_o];
        operands.dtype(factors, Class::Float)?;
        operands.dtype(self.sink_token, Class::Float)?;
        operands.suggest_dims(self.rng_dump, &scores.dims, None);
        scores.check_masks(operands, self.rng_dump, Class::Any)?;
        operands.suggest_dims([self.amax_s, self.amax_o], &[1; 4], None);
        operands.suggest_dtype([self.amax_s, self.amax_o], DataType::F32);
        operands.scalar([self.amax_s, self.amax_o], Class::Float)
    }

    fn complete(&mut self, _operands: &Operands) {
        self.generate_stats = self.generate_stats.or(self.stats.map(|_| true));
    }
}

impl Rules for SdpaBackward {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let scores = check_shared!(self, operands, false);
        for (gradient, of) in [(self.d_o, self.o), (self.dq, self.q), (self.dk, self.k), (self.dv, self.v)] {
            operands.dtype(gradient, Class::Float)?;
            operands.shape_like(gradient, &operands.dims(of), Some(of))?;
        }
        operands.scalar(self.dropout_scale_inv, Class::Float)?;
        let bias = self.attn_mask.map_or(scores.dims[..].into(), |mask| operands.dims(mask));
        operands.suggest_dims(self.dbias, &bias, None);
        scores.check_masks(operands, self.dbias, Class::Float)
    }
}
