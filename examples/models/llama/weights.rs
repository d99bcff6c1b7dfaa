//! The model's weights: from its files, or random.

use oparg::{Communicator, DataType, Device, Stream, Tensor, ops};

use crate::common::Result;
use crate::common::checkpoint::Checkpoint;
use crate::common::files::Files;
use crate::config::Config;
use crate::parallel::{Share, World};

pub(crate) struct Linear {
    /// `[out, in]`.
    pub weight: Tensor,
    pub bias: Option<Tensor>,
}

/// Each half widens by a product whose rows are whole heads or single channels, and narrows by one whose columns are.
pub(crate) struct Layer {
    pub attention_norm: Tensor,
    /// The rows of the queries, then of the keys, then of the values.
    pub attention_in: Linear,
    pub attention_out: Linear,
    pub mlp_norm: Tensor,
    /// The rows of the gates, then of what they let through.
    pub mlp_in: Linear,
    pub mlp_out: Linear,
}

pub(crate) struct Weights {
    /// With `world`, it counts only this rank's heads and channels.
    pub config: Config,
    pub world: Option<Communicator>,
    /// A row for each token.
    pub tokens: Tensor,
    pub layers: Vec<Layer>,
    pub final_norm: Tensor,
    pub logits: Linear,
}

impl Weights {
    pub(crate) fn load(device: &Device, dtype: DataType, config: Config, files: &Files, world: World) -> Result<Self> {
        let checkpoint = Checkpoint::open(files, "model.")?;
        Self::shared(device, dtype, config, world, &|_, name, dims| checkpoint.tensor(device, name, dims))
    }

    /// The same values on every call and device, scaled so that each layer changes the logits.
    pub(crate) fn random(device: &Device, dtype: DataType, config: Config, world: World) -> Result<Self> {
        Self::shared(device, dtype, config, world, &|stream, name, dims| {
            let (centre, spread) = match dims {
                [_, columns] => (0.0, (3.0 / *columns as f64).sqrt()),
                _ => (1.0, 0.2),
            };
            let seed = name.bytes().fold(0i64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
            let (low, high) = ((centre - spread).into(), (centre + spread).into());
            Ok(ops::rand(stream, Some(dims), seed, 0, low, high, None)?)
        })
    }

    /// This rank's part of them.
    fn shared(device: &Device, dtype: DataType, config: Config, world: World, stored: Stored) -> Result<Self> {
        let Some(world) = world else { return Self::new(device, dtype, config, stored) };
        let share = Share::new(&config, world.rank(), world.size())?;
        let own: Stored = &|stream, name, dims| share.cut(device, name, dims, |whole| stored(stream, name, whole));
        Ok(Self { world: Some(world.clone()), ..Self::new(device, dtype, share.config(), own)? })
    }

    fn new(device: &Device, dtype: DataType, config: Config, stored: Stored) -> Result<Self> {
        let Config { width, mlp_width, vocabulary, has_attention_bias, has_mlp_bias, .. } = config;
        let (queries, keys) = (config.heads * config.head_size, config.key_heads * config.head_size);
        let loader = Loader { stream: device.stream()?, dtype, stored };
        let layer = |number| {
            let name = |part: &str| format!("layers.{number}.{part}");
            let inward = [("self_attn.q_proj", queries), ("self_attn.k_proj", keys), ("self_attn.v_proj", keys)];
            let gated = [(name("mlp.gate_proj"), mlp_width), (name("mlp.up_proj"), mlp_width)];
            Ok(Layer {
                attention_norm: loader.norm(name("input_layernorm"), width)?,
                attention_in: loader.linear(
                    &inward.map(|(part, rows)| (name(part), rows)),
                    width,
                    has_attention_bias,
                )?,
                attention_out: loader.linear(&[(name("self_attn.o_proj"), width)], queries, has_attention_bias)?,
                mlp_norm: loader.norm(name("post_attention_layernorm"), width)?,
                mlp_in: loader.linear(&gated, width, has_mlp_bias)?,
                mlp_out: loader.linear(&[(name("mlp.down_proj"), width)], mlp_width, has_mlp_bias)?,
            })
        };
        let layers = (0..config.layers).map(layer).collect::<Result<_>>()?;
        let by_token = |name: &str| loader.stacked(&[(name.into(), vocabulary)], "weight", &[width]);
        let tokens = by_token("embed_tokens")?;
        let logits = Linear { weight: if config.is_tied { tokens.clone() } else { by_token("lm_head")? }, bias: None };
        let final_norm = loader.norm("norm".into(), width)?;
        // Other streams will read them.
        loader.stream.synchronize()?;
        Ok(Self { config, world: None, tokens, layers, final_norm, logits })
    }

    pub(crate) fn dtype(&self) -> DataType {
        self.tokens.dtype()
    }
}

/// Gives the tensor of a name and some dims, as a checkpoint holds it.
type Stored<'a> = &'a dyn Fn(&Stream, &str, &[usize]) -> Result<Tensor>;

struct Loader<'a> {
    stream: Stream,
    dtype: DataType,
    stored: Stored<'a>,
}

impl Loader<'_> {
    fn norm(&self, name: String, width: usize) -> Result<Tensor> {
        self.stacked(&[(name, width)], "weight", &[])
    }

    /// One product for all these parts, each of which has a name and so many rows.
    fn linear(&self, parts: &[(String, usize)], columns: usize, has_bias: bool) -> Result<Linear> {
        let bias = has_bias.then(|| self.stacked(parts, "bias", &[])).transpose()?;
        Ok(Linear { weight: self.stacked(parts, "weight", &[columns])?, bias })
    }

    /// The parts' tensors of one `kind`, one below the other.
    fn stacked(&self, parts: &[(String, usize)], kind: &str, row_dims: &[usize]) -> Result<Tensor> {
        let (device, dims) = (self.stream.device(), |rows: usize| [&[rows], row_dims].concat());
        let load =
            |(name, rows): &(String, usize)| (self.stored)(&self.stream, &format!("{name}.{kind}"), &dims(*rows));
        let stored = parts.iter().map(load).collect::<Result<Vec<_>>>()?;
        let all = device.zeros(self.dtype, &dims(parts.iter().map(|(_, rows)| rows).sum()))?;
        let mut first = 0;
        for part in &stored {
            let copy = ops::copy_get_workspace_size(device, part, &all.narrow(0, first, part.dims()[0])?)?;
            copy.execute(&device.alloc(copy.workspace_size())?, &self.stream)?;
            first += part.dims()[0];
        }
        Ok(all)
    }
}
