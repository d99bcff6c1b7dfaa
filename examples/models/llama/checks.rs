//! `--check` and `--self-test`.

use std::io::Write;
use std::path::Path;

use oparg::{DataType, Device, Platform};

use crate::batch::Batch;
use crate::common::checks::{Reference, compare_with_host};
use crate::common::files::{Files, parse_file};
use crate::common::{Result, check_room};
use crate::config::Config;
use crate::load_tokenizer;
use crate::parallel::{World, output};
use crate::weights::Weights;

/// Compares the tokens and winning logits of a real model with those in a file. A second, longer prompt in the batch has
/// half of the new tokens already, and must give the rest.
pub(crate) fn match_file(device: &Device, dtype: DataType, files: &Files, path: &Path, world: World) -> Result<()> {
    let reference = parse_file(path, Reference::parse)?;
    let config = files.parse("config.json", Config::parse)?;
    reference.compare_texts(&load_tokenizer(files, &config)?)?;
    let count = reference.new_ids.len();
    check_room(reference.prompt_ids.len(), count, config.positions)?;
    let weights = Weights::load(device, dtype, config, files, world)?;
    let given = [0, count / 2];
    let prompts = given.map(|given| [&reference.prompt_ids, &reference.new_ids[..given]].concat());
    let (stream, batch) = (device.stream()?.into_batching()?, Batch::new(device, &weights, &prompts, count, None)?);

    let mut worst = 0f32;
    for step in 0..count {
        if step == 0 { batch.prefill(&stream) } else { batch.step(&stream) }?;
        let (tokens, logits) = (batch.tokens()?, batch.logits(&stream)?);
        for (row, logits) in logits.chunks(weights.config.vocabulary).enumerate() {
            if given[row] + step < count {
                worst = worst.max(reference.compare(given[row] + step, tokens[row], logits)?);
            }
        }
    }
    writeln!(output(world), "ok: {count} tokens match on {device}, with logits within {worst:.1e}")?;
    Ok(())
}

/// Compares all logits with the host's, after the prompts and after each of a few steps.
pub(crate) fn match_host(device: &Device, dtype: DataType, world: World) -> Result<()> {
    const STEPS: usize = 3;
    let (config, sizes) = match device.info().platform {
        Platform::Host => (Config::tiny(), [63, 1, 9]),
        _ => (Config { layers: 2, width: 1024, mlp_width: 2048, vocabulary: 5001, ..Config::LLAMA_3_8B }, [255, 1, 70]),
    };
    // Each rank has a part of some biases, and only one may add the others.
    let config = Config { has_attention_bias: world.is_some(), has_mlp_bias: world.is_some(), ..config };
    let prompts = sizes.map(|size| Vec::from_iter((size..2 * size).map(|at| at * 7919 % config.vocabulary as i64)));
    let host = Device::new("host")?;
    let (weights, host_weights) =
        (Weights::random(device, dtype, config.clone(), world)?, Weights::random(&host, dtype, config, None)?);
    let (stream, batch) = (device.stream()?.into_batching()?, Batch::new(device, &weights, &prompts, STEPS, None)?);
    let (host_stream, on_host) = (host.stream()?, Batch::new(&host, &host_weights, &prompts, STEPS, None)?);
    for step in 0..=STEPS {
        let (what, run): (_, fn(_, _) -> _) =
            if step == 0 { ("prefill", Batch::prefill) } else { ("a step", Batch::step) };
        run(&batch, &stream)?;
        run(&on_host, &host_stream)?;
        let error = compare_with_host(what, dtype, &batch.logits(&stream)?, &on_host.logits(&host_stream)?)?;
        writeln!(output(world), "ok: {what} in {dtype} on {device} is within {error:.1e} of the host")?;
        // The host follows the device's choices, since rounding may break a near tie either way.
        on_host.set_tokens(&batch.tokens()?)?;
    }
    Ok(())
}

#[test]
fn sampling_follows_its_seed_and_with_one_candidate_is_greedy() -> Result<()> {
    use crate::batch::Sampling;

    let host = Device::new("host")?;
    let (stream, weights) = (host.stream()?, Weights::random(&host, DataType::F32, Config::tiny(), None)?);
    let generate = |sampling| -> Result<Vec<_>> {
        let batch = Batch::new(&host, &weights, &[vec![1, 2, 3], vec![4]], 5, sampling)?;
        batch.prefill(&stream)?;
        (0..5).map(|_| Ok(batch.step(&stream).and_then(|()| batch.tokens())?)).collect()
    };
    let drawn = |top_k, seed| generate(Some(Sampling { temperature: 1.0, top_k, top_p: 1.0, seed }));
    assert_eq!(drawn(1, 7)?, generate(None)?);
    assert_eq!(drawn(0, 7)?, drawn(0, 7)?);
    assert_ne!(drawn(0, 7)?, drawn(0, 8)?);
    Ok(())
}
