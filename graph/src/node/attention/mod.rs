mod rules;

use oparg_tensor::DataType;

use super::describe::node;
use super::{AttentionImplementation, DiagonalAlignment};
use crate::Uid;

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
    rng_dump: Option<Uid> = Output, "1 for each probability that random dropout keeps, and 0 for the others.";
    amax_s: Option<Uid> = Output, "The largest `exp(score - max)`.";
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
    sink_token: Option<Uid> = Input.omitted(), "One more logit for each head.";
    dsink_token: Option<Uid> = Output.omitted(), "Its gradient.";
    rng_dump: Option<Uid> = Output.omitted(), "1 for each probability that random dropout keeps, and 0 for the others.";
}
