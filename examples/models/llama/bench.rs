//! `--bench`.

use oparg::{DataType, Device, Platform};

use crate::batch::Batch;
use crate::common::{Result, median_time};
use crate::config::Config;
use crate::weights::Weights;

/// Prints the microseconds that four layers of Llama-3-8B take as plain calls on a batching stream, from the first call
/// until the device is idle. The vocabulary is too small to count. A host device gets a tiny model, and short texts.
pub(crate) fn time_layers(device: &Device, dtype: DataType) -> Result<()> {
    let (config, cached, prompt, rounds) = match device.info().platform {
        Platform::Host => (Config::tiny(), 8, 16, 3),
        _ => (Config { layers: 4, vocabulary: 256, ..Config::LLAMA_3_8B }, 1024, 2048, 101),
    };
    let (stream, weights) = (device.stream()?.into_batching()?, Weights::random(device, dtype, config, None)?);
    let text = |length: usize| Vec::from_iter((0..length).map(|at| (at % weights.config.vocabulary) as i64));
    for count in [1, 32] {
        let batch = Batch::new(device, &weights, &vec![text(cached); count], 1, None)?;
        batch.prefill(&stream)?;
        let time = median_time(&stream, rounds, || batch.set_lengths(&vec![cached; count]), || batch.step(&stream))?;
        println!("llama_decode_{count} {time:.1}");
    }
    let batch = Batch::new(device, &weights, &[text(prompt)], 0, None)?;
    println!("llama_prefill {:.1}", median_time(&stream, rounds, || Ok(()), || batch.prefill(&stream))?);
    Ok(())
}
