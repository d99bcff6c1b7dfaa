//! Texts that are continued together.
//!
//! Every buffer is made once, and all that changes from token to token lives on the device. So each step is the very
//! same list of calls, which a batching stream submits cheaply.

use oparg::DataType::{F32, I64};
use oparg::{Device, Result, Stream, Tensor, Workspace, ops};

use crate::model::{Model, Rows, Run};
use crate::weights::Weights;

/// How tokens are drawn, where the likeliest is not simply taken.
#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    pub temperature: f64,
    /// 0 keeps all.
    pub top_k: i64,
    pub top_p: f64,
    pub seed: i64,
}

pub(crate) struct Batch<'w> {
    model: Model<'w>,
    sampling: Option<Sampling>,
    /// `[2, sequences]`: the position of each one's last cached token, and its length, which is one more.
    counts: Tensor,
    lengths: Tensor,
    one: Tensor,
    prompts: Rows,
    /// The row of each prompt's last token.
    last_rows: Tensor,
    decoding: Rows,
    /// Each sequence's newest token, which the next step reads and replaces.
    tokens: Tensor,
    logits: Tensor,
    workspace: Workspace,
}

impl<'w> Batch<'w> {
    /// For prompts, none of them empty, that will each get up to `added` more tokens. It runs nothing yet.
    pub(crate) fn new(
        device: &Device,
        weights: &'w Weights,
        prompts: &[Vec<i64>],
        added: usize,
        sampling: Option<Sampling>,
    ) -> Result<Self> {
        let (count, sizes) = (prompts.len(), Vec::from_iter(prompts.iter().map(Vec::len)));
        let vector = |values: Vec<i64>| device.tensor(&[values.len()], &values);
        let offsets = Vec::from_iter((0..=count).map(|sequence| sizes[..sequence].iter().sum::<usize>() as i64));
        let last_rows = vector(offsets[1..].iter().map(|end| end - 1).collect())?;
        let longest = sizes.iter().copied().max().unwrap_or(0);
        let uneven = sizes.iter().any(|&size| size < longest).then(|| vector(offsets)).transpose()?;
        let positions = vector(sizes.iter().flat_map(|&size| 0..size as i64).collect())?;

        let (counts, tokens) = (device.zeros(I64, &[2, count])?, device.zeros(I64, &[count])?);
        let lengths = counts.select(0, 1)?;
        let mut batch = Self {
            model: Model::new(
                device,
                weights,
                lengths.clone(),
                &Vec::from_iter(sizes.iter().map(|size| size + added)),
            )?,
            sampling,
            one: vector(vec![1])?,
            prompts: Rows::new(
                device,
                weights,
                vector(prompts.concat())?,
                &positions,
                uneven.map(|offsets| (offsets, longest)),
            )?,
            last_rows,
            decoding: Rows::new(device, weights, tokens.clone(), &counts.select(0, 0)?, None)?,
            counts,
            lengths,
            tokens,
            logits: device.zeros(weights.dtype(), &[count, weights.config.vocabulary])?,
            workspace: device.alloc(0)?,
        };
        batch.set_lengths(&sizes)?;

        // Phase one alone compiles every kernel, and finds the one workspace that serves all calls.
        let mut largest = 0;
        for calls in [Self::prefill_calls, Self::step_calls] {
            calls(&batch, device, &mut |call| {
                largest = largest.max(call.workspace_size());
                Ok(())
            })?;
        }
        batch.workspace = device.alloc(largest)?;
        Ok(batch)
    }

    /// Queues the calls that cache the prompts, and choose the first new token of each.
    pub(crate) fn prefill(&self, stream: &Stream) -> Result<()> {
        self.prefill_calls(stream.device(), &mut |call| call.execute(&self.workspace, stream))
    }

    /// Queues the calls that choose one more token of each sequence.
    pub(crate) fn step(&self, stream: &Stream) -> Result<()> {
        self.step_calls(stream.device(), &mut |call| call.execute(&self.workspace, stream))
    }

    fn prefill_calls(&self, device: &Device, run: Run) -> Result<()> {
        self.model.forward(&self.prompts, run)?;
        run(ops::index_select_get_workspace_size(
            device,
            &self.prompts.normed,
            0,
            &self.last_rows,
            &self.decoding.normed,
        )?)?;
        self.choose(device, run)
    }

    fn step_calls(&self, device: &Device, run: Run) -> Result<()> {
        run(ops::add_get_workspace_size(device, &self.counts, &self.one, 1.into(), &self.counts)?)?;
        self.model.forward(&self.decoding, run)?;
        self.choose(device, run)
    }

    fn choose(&self, device: &Device, run: Run) -> Result<()> {
        let Self { logits, tokens, lengths, .. } = self;
        run(self.model.linear(&self.decoding.normed, &self.model.weights.logits, logits)?)?;
        run(match self.sampling {
            // A sequence's length differs at each step, so it serves as the offset.
            Some(Sampling { temperature, top_k, top_p, seed }) => {
                ops::sample_get_workspace_size(device, logits, seed, lengths, temperature, top_k, top_p, tokens)?
            }
            None => ops::argmax_get_workspace_size(device, logits, Some(-1), false, tokens)?,
        })?;
        // Ranks whose logits differ in the last bit must still go on with the same tokens.
        let Some(world) = &self.model.weights.world else { return Ok(()) };
        run(ops::broadcast_get_workspace_size(device, tokens, world, 0, tokens)?)
    }

    /// Waits for the newest tokens.
    pub(crate) fn tokens(&self) -> Result<Vec<i64>> {
        self.tokens.to_vec()
    }

    pub(crate) fn set_tokens(&self, tokens: &[i64]) -> Result<()> {
        self.tokens.write(tokens)
    }

    /// Waits for the logits that chose them, row after row.
    pub(crate) fn logits(&self, stream: &Stream) -> Result<Vec<f32>> {
        ops::copy(stream, &self.logits, F32)?.to_vec()
    }

    /// Says how many positions of each sequence are cached, and so forgets any later ones.
    pub(crate) fn set_lengths(&self, lengths: &[usize]) -> Result<()> {
        let less = |by: i64| lengths.iter().map(move |&length| length as i64 - by);
        self.counts.write(&Vec::from_iter(less(1).chain(less(0))))
    }
}
