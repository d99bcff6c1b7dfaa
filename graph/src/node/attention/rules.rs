//! What the tensors and settings of both directions must be.

use oparg_tensor::{DataType, Error, Result};

use super::{Sdpa, SdpaBackward};
use crate::Uid;
use crate::node::Rules;
use crate::tensor::Dims;
use crate::validate::{Class, Operands, Uids};

impl Sdpa {
    /// The sequences, and the most keys that one has. With pages, the tables give both.
    pub(crate) fn counts(&self, dims: impl Fn(Uid) -> Dims) -> [i64; 2] {
        let (queries, tables) = (dims(self.q), [self.page_table_k, self.page_table_v]);
        let Some(table) = tables[0].or(tables[1]).map(&dims) else { return [queries[0], dims(self.k)[2]] };
        let batch = if table.len() > 1 { table[0] } else { queries[0] };
        let room = |(pool, table): (Uid, Option<Uid>)| {
            let pages = table.map_or(1, |table| dims(table).iter().product::<i64>() / batch);
            pages.saturating_mul(dims(pool)[2])
        };
        let masks = [self.attn_mask, self.dropout_mask].into_iter().flatten();
        let masked = masks.filter_map(|mask| dims(mask).last().copied().filter(|&keys| keys > 1));
        let stated = self.max_seq_len_kv.map(i64::from).filter(|&keys| keys > 0);
        let bounds = [self.k, self.v].into_iter().zip(tables).map(room).chain(stated.or(masked.min()));
        [batch, bounds.min().unwrap_or(0)]
    }

    /// Gives the scores that the page tables imply.
    fn check_pages(&self, operands: &Operands, scores: Scores) -> Result<Scores> {
        let [batch, keys] = self.counts(|uid| operands.dims(uid));
        for (pool, table) in [(self.k, self.page_table_k), (self.v, self.page_table_v)] {
            let (uid, dims) = (table.unwrap_or(pool), operands.dims(table.unwrap_or(pool)));
            if if dims.len() > 1 { dims[0] != batch } else { dims[0] % batch != 0 } {
                return Err(operands.misfit(uid, format!("have a row for each of the {batch} sequences")));
            }
        }
        let [entries, heads, queries, _] = scores.dims;
        if entries != batch && (entries != 1 || self.seq_len_q.is_none() && queries % batch != 0) {
            let rule = format!("have a batch entry for each of the {batch} sequences, or one that they can share");
            return Err(operands.misfit(self.q, rule));
        }
        Ok(Scores { dims: [batch, heads, queries, keys], entries })
    }
}

/// The dims of the scores, `[B, H, Sq, Skv]`.
struct Scores {
    dims: [i64; 4],
    /// Those of `q`. Paged sequences may share one.
    entries: i64,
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
        Ok(Self { dims: [queries[0], queries[1], queries[2], keys[2]], entries: queries[0] })
    }

    fn check_rows(&self, operands: &mut Operands, statistics: impl Uids) -> Result<()> {
        let [_, heads, queries, _] = self.dims;
        operands.statistic(statistics, &[&[self.entries, heads, queries, 1], &[self.entries, heads, queries]])
    }

    fn check_masks(&self, operands: &Operands, masks: impl Uids, class: Class) -> Result<()> {
        operands.dtype(masks, class)?;
        match masks.uids().find(|&mask| !operands.broadcasts(mask, &self.dims)) {
            Some(mask) => Err(operands.misfit(mask, format!("broadcast to the scores' {:?}", self.dims))),
            None => Ok(()),
        }
    }

    fn check_block_mask(&self, operands: &Operands, mask: Option<Uid>) -> Result<()> {
        operands.dtype(mask, Class::Integer)?;
        let [batch, heads, queries, keys] = self.dims;
        let bytes = [batch, heads, (queries - 1) / 128 + 1, (keys - 1) / (8 * 128) + 1];
        match mask.filter(|&mask| !operands.broadcasts(mask, &bytes)) {
            Some(mask) => Err(operands.misfit(mask, format!("broadcast to {bytes:?}, with a bit for each block"))),
            None => Ok(()),
        }
    }

    /// Each has one element, or one for each batch entry and group of heads.
    fn check_factors(&self, operands: &Operands, factors: impl Uids) -> Result<()> {
        operands.dtype(factors, Class::Float)?;
        let [batch, heads, ..] = self.dims;
        let fits = |&factor: &Uid| match operands.dims(factor)[..] {
            [groups] => heads % groups == 0,
            [entries, groups, ref rest @ ..] => {
                [1, batch].contains(&entries) && heads % groups == 0 && rest.iter().all(|&dim| dim == 1)
            }
            [] => false,
        };
        match factors.uids().find(|factor| !fits(factor)) {
            Some(uid) => {
                Err(operands
                    .misfit(uid, format!("have one element, or dims [{batch}, n, 1, 1] where n divides {heads}")))
            }
            None => Ok(()),
        }
    }
}

/// Checks the fields that both directions have.
macro_rules! check_shared {
    ($node:ident, $operands:ident, $scores:expr) => {{
        check_settings(
            $node.causal_mask && $node.causal_mask_bottom_right,
            [("left_bound", $node.left_bound), ("right_bound", $node.right_bound)],
            $node.dropout_probability,
        )?;
        check_scale($node.scale, $node.attn_scale_value)?;
        if $node.padding_mask && $node.seq_len_q.or($node.seq_len_kv).is_none() {
            return Err(Error::invalid("padding_mask is true, but there is neither seq_len_q nor seq_len_kv"));
        }
        let scores = $scores;
        scores.check_rows($operands, $node.stats)?;
        scores.check_masks($operands, $node.attn_mask, Class::Float)?;
        scores.check_masks($operands, $node.dropout_mask, Class::Any)?;
        $operands.dtype([$node.seq_len_q, $node.seq_len_kv], Class::Integer)?;
        $operands.elements([$node.seq_len_q, $node.seq_len_kv], scores.dims[0])?;
        $operands.dtype($node.sink_token, Class::Float)?;
        $operands.elements($node.sink_token, scores.dims[1])?;
        $operands.suggest_dims($node.rng_dump, &scores.dims, None);
        scores.check_masks($operands, $node.rng_dump, Class::Any)?;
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
        let scores = check_shared!(self, operands, {
            let is_paged = page_tables != [None; 2];
            let scores = Scores::new(operands, [self.q, self.k, self.v, self.o], is_paged)?;
            if is_paged { self.check_pages(operands, scores)? } else { scores }
        });
        scores.check_rows(operands, [self.max, self.sum_exp])?;
        operands.dtype(page_tables, Class::Integer)?;
        scores.check_block_mask(operands, self.block_mask)?;
        scores
            .check_factors(operands, [self.descale_q, self.descale_k, self.descale_v, self.descale_s, self.scale_s])?;
        operands.scalar(self.scale_o, Class::Float)?;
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
        let scores = check_shared!(self, operands, Scores::new(operands, [self.q, self.k, self.v, self.o], false)?);
        for (gradient, of) in [(self.d_o, self.o), (self.dq, self.q), (self.dk, self.k), (self.dv, self.v)] {
            operands.dtype(gradient, Class::Float)?;
            operands.shape_like(gradient, &operands.dims(of), Some(of))?;
        }
        operands.scalar(self.dropout_scale_inv, Class::Float)?;
        match (self.sink_token, self.dsink_token) {
            (Some(sinks), gradient) => operands.statistic(gradient, &[&operands.dims(sinks)])?,
            (None, Some(gradient)) => return Err(operands.fault(gradient, "needs a sink_token")),
            (None, None) => {}
        }
        let bias = self.attn_mask.map_or(scores.dims[..].into(), |mask| operands.dims(mask));
        operands.suggest_dims(self.dbias, &bias, None);
        scores.check_masks(operands, self.dbias, Class::Float)
    }
}
