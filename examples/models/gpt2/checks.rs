//! `--check` and `--self-test`.

use std::path::Path;

use oparg::{DataType, Device, Platform};

use crate::common::checks::{Reference, compare_with_host, expect_equal};
use crate::common::files::{Files, parse_file};
use crate::common::{Result, check_room};
use crate::model::Sequence;
use crate::tokenizer;
use crate::weights::{Config, Weights};

/// Compares the tokens and winning logits of the real model with those in a file.
pub(crate) fn match_file(device: &Device, dtype: DataType, files: &Files, path: &Path) -> Result<()> {
    let reference = parse_file(path, Reference::parse)?;
    let config = files.parse("config.json", Config::parse)?;
    reference.compare_texts(&tokenizer::load(files)?)?;
    check_room(reference.prompt_ids.len(), reference.new_ids.len(), config.positions)?;
    let weights = Weights::load(device, dtype, config, files)?;
    let stream = device.stream()?;
    let sequence = Sequence::start(&weights, &stream, &reference.prompt_ids)?;
    let mut step = stream.record(|stream| sequence.step(stream))?;

    let mut worst = 0f32;
    for number in 0..reference.new_ids.len() {
        if number > 0 {
            step.replay(&stream)?;
        }
        worst = worst.max(reference.compare(number, sequence.token()?, &sequence.logits(&stream)?)?);
    }
    println!("ok: {} tokens match on {device}, with logits within {worst:.1e}", reference.new_ids.len());
    Ok(())
}

/// Compares all logits with the host's: after the prompt, after plain steps, and after recorded ones.
pub(crate) fn match_host(device: &Device, dtype: DataType) -> Result<()> {
    // A host device that plays a GPU is too slow for the real sizes.
    let small = Config { layers: 2, heads: 2, width: 128, positions: 64, vocabulary: 1001, ..Config::GPT2 };
    let config = if device.info().platform == Platform::Host { small } else { Config::GPT2 };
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
        let error = compare_with_host(what, dtype, &logits, &on_host.logits(&host_stream)?)?;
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

#[test]
fn the_gpu_code_paths_match_the_host() -> Result<()> {
    match_host(&Device::new("host-warp32")?, DataType::F32)
}
