//! GPT-2's forward pass.
//!
//! Every buffer is made once, and all that changes from token to token lives on the device. So each
//! decode step is the very same list of calls, and one recording serves them all.

use oparg::{DataType, Device, Executor, Result, Stream, Tensor, Workspace, ops};

use crate::weights::{Affine, Weights};

/// A text being continued.
pub(crate) struct Sequence<'w> {
    weights: &'w Weights,
    /// Each layer's keys and values, as `[1, heads, positions, head size]`.
    caches: Vec<[Tensor; 2]>,
    /// How many positions are cached, which is also the position of `token`.
    length: Tensor,
    /// The newest token, which the next step reads and replaces.
    token: Tensor,
    logits: Tensor,
    one: Tensor,
    decode: Activations,
    workspace: Workspace,
}

/// The tensors of one pass, with a row for each of its tokens.
struct Activations {
    tokens: Tensor,
    positions: Tensor,
    /// The residual stream, and what is to be added to it next.
    hidden: Tensor,
    update: Tensor,
    normed: Tensor,
    projected: Tensor,
    attended: Tensor,
    expanded: Tensor,
    /// The query, key and value in `projected`, and then `attended`, as `[1, heads, tokens, head size]`.
    by_head: [Tensor; 4],
}

impl Activations {
    fn new(device: &Device, weights: &Weights, tokens: Tensor, positions: Tensor) -> Result<Self> {
        let count = tokens.len();
        let width = weights.config.width;
        let heads = weights.config.heads;
        let rows = |columns| device.zeros(weights.dtype(), &[count, columns]);
        let projected = rows(3 * width)?;
        let attended = rows(width)?;
        let split = |rows: &Tensor, part: usize| {
            rows.narrow(1, part * width, width)?.reshape(&[1, count, heads, width / heads])?.transpose(1, 2)
        };
        let by_head = [split(&projected, 0)?, split(&projected, 1)?, split(&projected, 2)?, split(&attended, 0)?];
        let hidden = rows(width)?;
        let update = rows(width)?;
        let normed = rows(width)?;
        let expanded = rows(4 * width)?;
        Ok(Self { tokens, positions, hidden, update, normed, projected, attended, expanded, by_head })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// The whole prompt, into empty caches.
    Prefill,
    Decode,
}

impl<'w> Sequence<'w> {
    /// Runs the prompt, which chooses the first new token.
    pub(crate) fn start(weights: &'w Weights, stream: &Stream, prompt: &[i64]) -> Result<Self> {
        let device = stream.device();
        let config = weights.config;
        let dtype = weights.dtype();
        let cache = || device.zeros(dtype, &[1, config.heads, config.positions, config.width / config.heads]);
        let token = device.zeros(DataType::I64, &[1])?;
        let length = device.zeros(DataType::I64, &[1])?;
        let mut sequence = Self {
            weights,
            caches: weights.layers.iter().map(|_| Ok([cache()?, cache()?])).collect::<Result<_>>()?,
            decode: Activations::new(device, weights, token.clone(), length.clone())?,
            length,
            token,
            logits: device.zeros(dtype, &[1, config.vocabulary])?,
            one: device.tensor(&[1], &[1i64])?,
            workspace: device.alloc(0)?,
        };
        let dims = [prompt.len()];
        let positions = Vec::from_iter(0..prompt.len() as i64);
        let prefill =
            Activations::new(device, weights, device.tensor(&dims, prompt)?, device.tensor(&dims, &positions)?)?;

        // Phase one alone compiles every kernel, and finds the one workspace that serves all calls.
        let mut largest = 0;
        for (pass, activations) in [(Pass::Prefill, &prefill), (Pass::Decode, &sequence.decode)] {
            sequence.forward(device, pass, activations, |call| {
                largest = largest.max(call.workspace_size());
                Ok(())
            })?;
        }
        sequence.workspace = device.alloc(largest)?;
        sequence.forward(device, Pass::Prefill, &prefill, |call| call.execute(&sequence.workspace, stream))?;
        Ok(sequence)
    }

    /// Queues the calls that choose one more token.
    pub(crate) fn step(&self, stream: &Stream) -> Result<()> {
        self.forward(stream.device(), Pass::Decode, &self.decode, |call| call.execute(&self.workspace, stream))
    }

    /// Hands each call of a pass to `run`: seven for each layer when decoding.
    fn forward(
        &self,
        device: &Device,
        pass: Pass,
        activations: &Activations,
        mut run: impl FnMut(Executor) -> Result<()>,
    ) -> Result<()> {
        let Activations { tokens, positions, hidden, update, normed, projected, attended, expanded, by_head } =
            activations;
        let weights = self.weights;
        let [query, key, value, attended_by_head] = by_head;
        let count = tokens.len();
        // normed = norm(hidden += update)
        let add_and_norm = |Affine { weight, bias }: &Affine| {
            let shape = weight.dims();
            let eps = weights.config.eps;
            ops::add_layer_norm_get_workspace_size(
                device,
                update,
                hidden,
                shape,
                Some(weight),
                Some(bias),
                eps,
                normed,
                Some(hidden),
            )
        };
        let linear = |input, Affine { weight, bias }: &Affine, activation, out| {
            ops::linear_get_workspace_size(device, input, weight, Some(bias), activation, out)
        };

        run(ops::embedding_get_workspace_size(device, tokens, &weights.tokens, hidden)?)?;
        run(ops::embedding_get_workspace_size(device, positions, &weights.positions, update)?)?;
        for (layer, [keys, values]) in weights.layers.iter().zip(&self.caches) {
            run(add_and_norm(&layer.attention_norm)?)?;
            run(linear(normed, &layer.attention_in, None, projected)?)?;
            if pass == Pass::Prefill {
                run(ops::copy_get_workspace_size(device, key, &keys.narrow(2, 0, count)?)?)?;
                run(ops::copy_get_workspace_size(device, value, &values.narrow(2, 0, count)?)?)?;
                run(ops::scaled_dot_product_attention_get_workspace_size(
                    device,
                    query,
                    key,
                    value,
                    None,
                    true,
                    None,
                    attended_by_head,
                )?)?;
            } else {
                run(ops::decode_attention_get_workspace_size(
                    device,
                    query,
                    keys,
                    values,
                    &self.length,
                    Some(key),
                    Some(value),
                    None,
                    attended_by_head,
                )?)?;
            }
            run(linear(attended, &layer.attention_out, None, update)?)?;
            run(add_and_norm(&layer.mlp_norm)?)?;
            run(linear(normed, &layer.mlp_in, Some("gelu_tanh"), expanded)?)?;
            run(linear(expanded, &layer.mlp_out, None, update)?)?;
        }
        run(add_and_norm(&weights.final_norm)?)?;
        let last = normed.narrow(0, count - 1, 1)?;
        run(ops::linear_get_workspace_size(device, &last, &weights.tokens, None, None, &self.logits)?)?;
        run(ops::argmax_get_workspace_size(device, &self.logits, Some(-1), false, &self.token)?)?;
        run(ops::add_get_workspace_size(device, &self.length, &self.one, (count as i64).into(), &self.length)?)
    }

    /// Waits for the newest token.
    pub(crate) fn token(&self) -> Result<i64> {
        Ok(self.token.to_vec()?[0])
    }

    /// Waits for the logits that chose the newest token.
    pub(crate) fn logits(&self, stream: &Stream) -> Result<Vec<f32>> {
        ops::copy(stream, &self.logits, DataType::F32)?.to_vec()
    }

    /// Makes `token` the newest, at `position`, and forgets whatever was cached from there on.
    pub(crate) fn set_token(&self, position: usize, token: i64) -> Result<()> {
        self.length.write(&[position as i64])?;
        self.token.write(&[token])
    }
}
