//! The model's sizes and settings.

use std::f64::consts::TAU;

use serde_json::Value;

use crate::common::{Result, size_in};

#[derive(Clone)]
pub(crate) struct Config {
    pub layers: usize,
    pub width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub mlp_width: usize,
    pub vocabulary: usize,
    pub positions: usize,
    pub eps: f64,
    pub rope: Rope,
    /// Whether the logits use the tokens' embeddings.
    pub is_tied: bool,
    pub has_attention_bias: bool,
    pub has_mlp_bias: bool,
    /// The tokens that end a text.
    pub ends: Vec<i64>,
}

/// How fast each pair of a head's columns turns.
#[derive(Clone, Copy)]
pub(crate) struct Rope {
    theta: f64,
    /// What the slow pairs are slowed down by.
    factor: f64,
    /// Llama 3 slows a pair down fully if it makes fewer turns than the first of these within the original context, and
    /// not at all if it makes more than the second. The third is that context.
    ramp: Option<[f64; 3]>,
}

impl Config {
    pub(crate) const LLAMA_3_8B: Self = Self {
        layers: 32,
        width: 4096,
        heads: 32,
        key_heads: 8,
        head_size: 128,
        mlp_width: 14336,
        vocabulary: 128_256,
        positions: 8192,
        eps: 1e-5,
        rope: Rope { theta: 500_000.0, factor: 1.0, ramp: None },
        is_tied: false,
        has_attention_bias: false,
        has_mlp_bias: false,
        ends: Vec::new(),
    };

    /// Small enough for a host device that plays a GPU.
    pub(crate) fn tiny() -> Self {
        Self {
            layers: 2,
            width: 64,
            heads: 4,
            key_heads: 2,
            head_size: 16,
            mlp_width: 96,
            vocabulary: 201,
            ..Self::LLAMA_3_8B
        }
    }

    /// Reads a `config.json`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes)?;
        for (name, known) in [("model_type", "llama"), ("hidden_act", "silu")] {
            if !json[name].is_null() && json[name] != known {
                return Err(format!("`{name}` must be \"{known}\", but is {}", json[name]).into());
            }
        }
        let size = |name| size_in(&json, name);
        let size_or = |name, usual| if json[name].is_null() { Ok(usual) } else { size(name) };
        let (width, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let (key_heads, head_size) = (size_or("num_key_value_heads", heads)?, size_or("head_dim", width / heads)?);
        if !heads.is_multiple_of(key_heads) || head_size == 0 || head_size % 2 != 0 {
            let found = format!("there are {heads} and {key_heads}, of {head_size}");
            return Err(format!("the key heads must divide the heads, and have an even size, but {found}").into());
        }
        let ends = json["eos_token_id"].as_array().map_or(std::slice::from_ref(&json["eos_token_id"]), Vec::as_slice);
        Ok(Self {
            layers: size("num_hidden_layers")?,
            width,
            heads,
            key_heads,
            head_size,
            mlp_width: size("intermediate_size")?,
            vocabulary: size("vocab_size")?,
            positions: size_or("max_position_embeddings", 2048)?,
            eps: json["rms_norm_eps"].as_f64().unwrap_or(1e-6),
            rope: Rope::parse(&json)?,
            is_tied: json["tie_word_embeddings"] == true,
            has_attention_bias: json["attention_bias"] == true,
            has_mlp_bias: json["mlp_bias"] == true,
            ends: ends.iter().filter_map(Value::as_i64).collect(),
        })
    }
}

impl Rope {
    /// Newer files keep all of it in `rope_parameters`.
    fn parse(config: &Value) -> Result<Self> {
        let own = &config[if config["rope_parameters"].is_object() { "rope_parameters" } else { "rope_scaling" }];
        let number = |name: &str| {
            let number = own[name].as_f64().filter(|&number| number > 0.0);
            number.ok_or_else(|| format!("the rope's `{name}` must be a positive number, but is {}", own[name]))
        };
        let theta = own["rope_theta"].as_f64().or(config["rope_theta"].as_f64()).unwrap_or(10_000.0);
        let (factor, ramp) = match own["rope_type"].as_str().or(own["type"].as_str()).unwrap_or("default") {
            "default" => (1.0, None),
            "linear" => (number("factor")?, None),
            "llama3" => {
                let context = number("original_max_position_embeddings")?;
                (number("factor")?, Some([number("low_freq_factor")?, number("high_freq_factor")?, context]))
            }
            other => return Err(format!("the rope's type must be default, linear or llama3, but is {other}").into()),
        };
        Ok(Self { theta, factor, ramp })
    }

    /// The radians that a pair turns from one position to the next.
    pub(crate) fn frequency(&self, pair: usize, head_size: usize) -> f64 {
        let plain = self.theta.powf(-2.0 * pair as f64 / head_size as f64);
        let kept = self
            .ramp
            .map_or(0.0, |[low, high, context]| ((plain * context / TAU - low) / (high - low)).clamp(0.0, 1.0));
        plain * (kept + (1.0 - kept) / self.factor)
    }
}

#[test]
fn reads_a_llama_3_config() -> Result<()> {
    let text = r#"{"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8, "num_hidden_layers": 32,
        "intermediate_size": 14336, "vocab_size": 128256, "eos_token_id": [128001, 128009], "rope_theta": 500000.0,
        "rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192}}"#;
    let config = Config::parse(text.as_bytes())?;
    assert_eq!((config.head_size, &config.ends[..]), (128, &[128_001, 128_009][..]));
    // A pair that is kept, one on the ramp and one that is slowed down, as transformers has them.
    for (pair, expected) in [(10, 0.128_687_38), (31, 0.000_856_751_46), (50, 4.411_534_5e-6)] {
        assert!((config.rope.frequency(pair, 128) / expected - 1.0).abs() < 1e-6, "pair {pair}");
    }
    let unknown = Config::parse(text.replace("llama3", "yarn").as_bytes());
    assert!(unknown.is_err_and(|error| error.to_string().contains("but is yarn")));
    Ok(())
}
