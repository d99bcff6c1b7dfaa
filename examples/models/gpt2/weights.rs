//! The model's sizes and weights: from its files, or random.

use oparg::{DataType, Device, Geometry, Tensor, ops};
use serde_json::Value;

use crate::common::checkpoint::Checkpoint;
use crate::common::files::Files;
use crate::common::{Result, size_in};

#[derive(Clone, Copy)]
pub(crate) struct Config {
    pub layers: usize,
    pub heads: usize,
    pub width: usize,
    pub positions: usize,
    pub vocabulary: usize,
    pub eps: f64,
}

impl Config {
    pub(crate) const GPT2: Self =
        Self { layers: 12, heads: 12, width: 768, positions: 1024, vocabulary: 50257, eps: 1e-5 };

    /// Reads a `config.json`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes)?;
        let size = |name| size_in(&json, name);
        let heads = size("n_head")?;
        let width = size("n_embd")?;
        if !width.is_multiple_of(heads) {
            return Err(format!("`n_embd` must be a multiple of `n_head`, but they are {width} and {heads}").into());
        }
        let eps = json["layer_norm_epsilon"].as_f64().unwrap_or(Self::GPT2.eps);
        Ok(Self {
            layers: size("n_layer")?,
            heads,
            width,
            positions: size("n_positions")?,
            vocabulary: size("vocab_size")?,
            eps,
        })
    }
}

pub(crate) struct Affine {
    pub weight: Tensor,
    pub bias: Tensor,
}

pub(crate) struct Layer {
    pub attention_norm: Affine,
    pub attention_in: Affine,
    pub attention_out: Affine,
    pub mlp_norm: Affine,
    pub mlp_in: Affine,
    pub mlp_out: Affine,
}

pub(crate) struct Weights {
    pub config: Config,
    /// A row for each token. The logits use it too.
    pub tokens: Tensor,
    pub positions: Tensor,
    pub layers: Vec<Layer>,
    pub final_norm: Affine,
}

impl Weights {
    pub(crate) fn load(device: &Device, dtype: DataType, config: Config, files: &Files) -> Result<Self> {
        let checkpoint = Checkpoint::open(files, "transformer.")?;
        Self::new(device, dtype, config, |name, dims| checkpoint.tensor(device, name, dims))
    }

    /// The same values on every call, scaled so that each layer changes the logits.
    pub(crate) fn random(device: &Device, dtype: DataType, config: Config) -> Result<Self> {
        let mut state = 1u64;
        Self::new(device, dtype, config, |name, dims| {
            let (centre, spread) = match dims {
                [_] if name.ends_with("weight") => (1.0, 0.2),
                [_] => (0.0, 0.1),
                _ if name.starts_with("h.") => (0.0, (3.0 / dims[0] as f32).sqrt()),
                _ => (0.0, 0.1),
            };
            let next = |_| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
                centre + spread * ((state >> 32) as i32 as f32 / i32::MAX as f32)
            };
            Ok(device.tensor(dims, &(0..dims.iter().product::<usize>()).map(next).collect::<Vec<_>>())?)
        })
    }

    /// For a warm-up, in which the copies that would fill them do not run.
    pub(crate) fn unwritten(device: &Device, dtype: DataType, config: Config) -> Result<Self> {
        Self::new(device, dtype, config, |_, dims| {
            Ok(Tensor::without_storage(Geometry::contiguous(DataType::F32, dims)?))
        })
    }

    /// `stored(name, dims)` gives a tensor as a checkpoint holds it.
    fn new(
        device: &Device,
        dtype: DataType,
        config: Config,
        mut stored: impl FnMut(&str, &[usize]) -> Result<Tensor>,
    ) -> Result<Self> {
        let stream = device.stream()?;
        let width = config.width;
        let tokens = ops::copy(&stream, &stored("wte.weight", &[config.vocabulary, width])?, dtype)?;
        let positions = ops::copy(&stream, &stored("wpe.weight", &[config.positions, width])?, dtype)?;
        let mut affine = |name: &str, dims: &[usize]| -> Result<Affine> {
            // Checkpoints hold matrices as `[in, out]`, and `linear` is fastest with contiguous `[out, in]`.
            let last = dims.len() - 1;
            let weight = stored(&format!("{name}.weight"), dims)?.transpose(0, last)?;
            let bias = stored(&format!("{name}.bias"), &dims[last..])?;
            Ok(Affine { weight: ops::copy(&stream, &weight, dtype)?, bias: ops::copy(&stream, &bias, dtype)? })
        };
        let layer = |number| {
            let mut part = |name, dims: &[usize]| affine(&format!("h.{number}.{name}"), dims);
            Ok(Layer {
                attention_norm: part("ln_1", &[width])?,
                attention_in: part("attn.c_attn", &[width, 3 * width])?,
                attention_out: part("attn.c_proj", &[width, width])?,
                mlp_norm: part("ln_2", &[width])?,
                mlp_in: part("mlp.c_fc", &[width, 4 * width])?,
                mlp_out: part("mlp.c_proj", &[4 * width, width])?,
            })
        };
        let layers = (0..config.layers).map(layer).collect::<Result<_>>()?;
        let final_norm = affine("ln_f", &[width])?;
        // Other streams will read them.
        stream.synchronize()?;
        Ok(Self { config, tokens, positions, layers, final_norm })
    }

    pub(crate) fn dtype(&self) -> DataType {
        self.tokens.dtype()
    }
}
