//! Llama's forward pass, for the new tokens of a batch of sequences.

use oparg::ops::{self, PagedAttentionOptions};
use oparg::{Device, Executor, Result, Tensor};

use crate::cache::Cache;
use crate::weights::{Layer, Linear, Weights};

/// Takes each call of a pass, once it is planned.
pub(crate) type Run<'a> = &'a mut dyn FnMut(Executor) -> Result<()>;

/// The tensors of one pass. Each has a row for each new token, and those of a sequence are together.
pub(crate) struct Rows {
    tokens: Tensor,
    /// `[rows, 1]`.
    positions: Tensor,
    /// Where each sequence's rows start, and the most that one has, unless all have equally many.
    uneven: Option<(Tensor, usize)>,
    /// The residual stream, and what is to be added to it next.
    hidden: Tensor,
    update: Tensor,
    /// After a pass, what the logits are made of.
    pub normed: Tensor,
    projected: Tensor,
    attended: Tensor,
    gated: Tensor,
    expanded: Tensor,
    /// Parts of `projected` by head: the queries, the keys, the values, and the queries and keys together.
    heads: [Tensor; 4],
    attended_heads: Tensor,
}

impl Rows {
    pub(crate) fn new(
        device: &Device,
        weights: &Weights,
        tokens: Tensor,
        positions: &Tensor,
        uneven: Option<(Tensor, usize)>,
    ) -> Result<Self> {
        let (count, config) = (tokens.len(), &weights.config);
        let (heads, key_heads, head_size) = (config.heads, config.key_heads, config.head_size);
        let rows = |columns| device.zeros(weights.dtype(), &[count, columns]);
        let (projected, attended) = (rows((heads + 2 * key_heads) * head_size)?, rows(heads * head_size)?);
        let all = projected.reshape(&[count, heads + 2 * key_heads, head_size])?;
        let part = |first, heads| all.narrow(1, first, heads);
        Ok(Self {
            tokens,
            positions: positions.unsqueeze(1)?,
            uneven,
            hidden: rows(config.width)?,
            update: rows(config.width)?,
            normed: rows(config.width)?,
            gated: rows(2 * config.mlp_width)?,
            expanded: rows(config.mlp_width)?,
            heads: [
                part(0, heads)?,
                part(heads, key_heads)?,
                part(heads + key_heads, key_heads)?,
                part(0, heads + key_heads)?,
            ],
            attended_heads: attended.reshape(&[count, heads, head_size])?,
            projected,
            attended,
        })
    }
}

/// The model, with all that it remembers of a batch.
pub(crate) struct Model<'w> {
    pub weights: &'w Weights,
    device: Device,
    cache: Cache,
    /// Each sequence's positions, with the new ones.
    lengths: Tensor,
    /// The cosines and sines of each position.
    angles: [Tensor; 2],
}

impl<'w> Model<'w> {
    /// For sequences that will grow to `final_lengths`.
    pub(crate) fn new(device: &Device, weights: &'w Weights, lengths: Tensor, final_lengths: &[usize]) -> Result<Self> {
        let (rope, head_size) = (weights.config.rope, weights.config.head_size);
        let frequencies: Vec<_> = (0..head_size / 2).map(|pair| rope.frequency(pair, head_size)).collect();
        let positions = final_lengths.iter().copied().max().unwrap_or(0);
        let table = |function: fn(f64) -> f64| {
            let row = |position| frequencies.iter().map(move |frequency| function(position as f64 * frequency) as f32);
            device.tensor(&[positions, frequencies.len()], &(0..positions).flat_map(row).collect::<Vec<_>>())
        };
        let (cache, angles) = (Cache::new(device, weights, final_lengths)?, [table(f64::cos)?, table(f64::sin)?]);
        Ok(Self { weights, device: *device, cache, lengths, angles })
    }

    /// From the rows' tokens to their `normed`, in ten calls for each layer.
    pub(crate) fn forward(&self, rows: &Rows, run: Run) -> Result<()> {
        let (device, weights) = (&self.device, self.weights);
        let (shape, eps) = ([weights.config.width], weights.config.eps);
        let Rows { tokens, hidden, update, normed, .. } = rows;
        // normed = norm(hidden += update)
        let add_and_norm = |weight| {
            ops::add_rms_norm_get_workspace_size(
                device,
                update,
                hidden,
                &shape,
                Some(weight),
                eps,
                normed,
                Some(hidden),
            )
        };

        run(ops::embedding_get_workspace_size(device, tokens, &weights.tokens, hidden)?)?;
        for (number, (layer, pools)) in weights.layers.iter().zip(&self.cache.layers).enumerate() {
            run(match number {
                0 => ops::rms_norm_get_workspace_size(device, hidden, &shape, Some(&layer.attention_norm), eps, normed),
                _ => add_and_norm(&layer.attention_norm),
            }?)?;
            self.attend(layer, pools, rows, run)?;
            run(add_and_norm(&layer.mlp_norm)?)?;
            self.feed_forward(layer, rows, run)?;
        }
        run(add_and_norm(&weights.final_norm)?)
    }

    /// From `normed` to `update`. Only the last product mixes heads.
    fn attend(&self, layer: &Layer, [keys, values]: &[Tensor; 2], rows: &Rows, run: Run) -> Result<()> {
        let (device, [cos, sin], [query, key, value, rotated]) = (&self.device, &self.angles, &rows.heads);
        let (table, lengths) = (&self.cache.page_table, &self.lengths);
        let mut options = PagedAttentionOptions::default();
        (options.query_offsets, options.max_queries) =
            rows.uneven.as_ref().map(|(offsets, most)| (offsets, *most)).unzip();
        let (offsets, out) = (options.query_offsets, &rows.attended_heads);

        run(self.linear(&rows.normed, &layer.attention_in, &rows.projected)?)?;
        run(ops::rotary_embedding_at_get_workspace_size(device, rotated, cos, sin, &rows.positions, false, rotated)?)?;
        run(ops::write_pages_get_workspace_size(
            device, key, value, keys, values, table, lengths, offsets, None, None,
        )?)?;
        run(ops::paged_attention_get_workspace_size(device, query, keys, values, table, lengths, &options, out)?)?;
        self.narrow(&rows.attended, &layer.attention_out, &rows.update, run)
    }

    /// From `normed` to `update`. Only the last product mixes channels.
    fn feed_forward(&self, layer: &Layer, rows: &Rows, run: Run) -> Result<()> {
        run(self.linear(&rows.normed, &layer.mlp_in, &rows.gated)?)?;
        run(ops::silu_and_mul_get_workspace_size(&self.device, &rows.gated, None, &rows.expanded)?)?;
        self.narrow(&rows.expanded, &layer.mlp_out, &rows.update, run)
    }

    /// A product over heads or channels, of which other ranks may have the rest.
    fn narrow(&self, input: &Tensor, linear: &Linear, out: &Tensor, run: Run) -> Result<()> {
        run(self.linear(input, linear, out)?)?;
        let Some(world) = &self.weights.world else { return Ok(()) };
        run(ops::all_reduce_get_workspace_size(&self.device, out, world, "sum", out)?)
    }

    pub(crate) fn linear(&self, input: &Tensor, Linear { weight, bias }: &Linear, out: &Tensor) -> Result<Executor> {
        ops::linear_get_workspace_size(&self.device, input, weight, bias.as_ref(), None, out)
    }
}
