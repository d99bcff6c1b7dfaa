//! `--check` and `--self-test`.

use std::fmt::Debug;
use std::path::Path;

use oparg::{DataType, Device, Platform};
use serde_json::Value;

use crate::Result;
use crate::files::{Files, parse_file};
use crate::model::Sequence;
use crate::tokenizer::Tokenizer;
use crate::weights::{Config, Weights};

const LOGIT_TOLERANCE: f32 = 2e-3;

/// What another implementation made of a prompt.
struct Reference {
    prompt: String,
    prompt_ids: Vec<i64>,
    new_ids: Vec<i64>,
    new_text: String,
    top_logits: Vec<f32>,
}

impl Reference {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(bytes)?;
        macro_rules! read_fields {
            ($($name:ident),*) => {
                Self {$(
                    $name: serde_json::from_value(json[stringify!($name)].clone())
                        .map_err(|error| format!("`{}`: {error}", stringify!($name)))?,
                )*}
            };
        }
        let reference = read_fields!(prompt, prompt_ids, new_ids, new_text, top_logits);
        if reference.new_ids.is_empty() || reference.new_ids.len() != reference.top_logits.len() {
            return Err("`new_ids` and `top_logits` must be equally long, and not empty".into());
        }
        Ok(reference)
    }
}

fn expect_equal<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Result<()> {
    if found == expected { Ok(()) } else { Err(format!("{what}: expected {expected:?}, found {found:?}").into()) }
}

/// Compares the tokens and winning logits of the real model with those in a file.
pub(crate) fn match_file(device: &Device, dtype: DataType, files: &Files, path: &Path) -> Result<()> {
    let reference = parse_file(path, Reference::parse)?;
    let config = files.parse("config.json", Config::parse)?;
    let tokenizer = Tokenizer::load(files)?;
    expect_equal("the prompt's tokens", &tokenizer.encode(&reference.prompt)?, &reference.prompt_ids)?;
    config.check_room(reference.prompt_ids.len(), reference.new_ids.len())?;
    let weights = Weights::load(device, dtype, config, files)?;
    let stream = device.stream()?;
    let sequence = Sequence::start(&weights, &stream, &reference.prompt_ids)?;
    let mut step = stream.record(|stream| sequence.step(stream))?;

    let mut worst = 0f32;
    for (number, (&token, &expected)) in reference.new_ids.iter().zip(&reference.top_logits).enumerate() {
        if number > 0 {
            step.replay(&stream)?;
        }
        expect_equal(&format!("new token {number}"), sequence.token()?, token)?;
        let logit = sequence.logits(&stream)?[token as usize];
        if logit.is_nan() || (logit - expected).abs() > LOGIT_TOLERANCE {
            return Err(format!("the logit of new token {number}: expected {expected}, found {logit}").into());
        }
        worst = worst.max((logit - expected).abs());
    }
    let text = tokenizer.decode(&reference.new_ids)?;
    expect_equal("the new text", &text, &reference.new_text)?;
    println!("ok: {} tokens match on {device}, with logits within {worst:.1e}", reference.new_ids.len());
    Ok(())
}

/// Compares all logits with the host's: after the prompt, after plain steps, and after recorded ones.
pub(crate) fn match_host(device: &Device, dtype: DataType) -> Result<()> {
    // A host device that plays a GPU is too slow for the real sizes.
    let small = Config { layers: 2, heads: 2, width: 128, positions: 64, vocabulary: 1001, ..Config::GPT2 };
    let config = if device.info().platform == Platform::Host { small } else { Config::GPT2 };
    let tolerance = match dtype {
        DataType::BF16 => 0.2,
        DataType::F16 => 0.03,
        _ => 1e-3,
    };
    let prompt: Vec<_> = (1..=19).map(|at| at * 7919 % config.vocabulary as i64).collect();
    let host = Device::new("host")?;
    let weights = Weights::random(device, dtype, config)?;
    let host_weights = Weights::random(&host, dtype, config)?;
    let stream = device.stream()?;
    let host_stream = host.stream()?;
    let sequence = Sequence::start(&weights, &stream, &prompt)?;
    let on_host = Sequence::start(&host_weights, &host_stream, &prompt)?;
    let mut recording = stream.record(|stream| sequence.step(stream))?;

    let compare = |what: &str| -> Result<()> {
        let logits = sequence.logits(&stream)?;
        let error = relative_error(&logits, &on_host.logits(&host_stream)?);
        if error.is_nan() || error > tolerance {
            return Err(format!(
                "{what}: logits differ from the host's by {error:.1e} of their size, over {tolerance}"
            )
            .into());
        }
        let best = (0..logits.len()).rev().max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
        expect_equal(&format!("{what}: the chosen token"), Some(sequence.token()? as usize), best)?;
        println!("ok: {what} in {dtype} on {device} is within {error:.1e} of the host");
        Ok(())
    };
    compare("prefill")?;
    for (position, is_recorded) in (prompt.len()..).zip([false, false, true, true, true, false]) {
        // The host follows the device's choices, since rounding may break a near tie either way.
        on_host.set_token(position, sequence.token()?)?;
        on_host.step(&host_stream)?;
        if is_recorded { recording.replay(&stream) } else { sequence.step(&stream) }?;
        compare(if is_recorded { "a recorded step" } else { "a plain step" })?;
    }
    Ok(())
}

/// The largest difference, over the root mean square of `expected`. It is NaN if any value is.
fn relative_error(found: &[f32], expected: &[f32]) -> f32 {
    let size = (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    let differences = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs());
    differences.max_by(f32::total_cmp).unwrap_or(f32::NAN) / size
}

#[test]
fn the_gpu_code_paths_match_the_host() -> Result<()> {
    match_host(&Device::new("host-warp32")?, DataType::F32)
}
