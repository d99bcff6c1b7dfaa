//! `--bench` and `--first-token`.

use std::time::Instant;

use oparg::{DataType, Device, Platform, Stream};

use crate::common::{Result, median_time};
use crate::model::Sequence;
use crate::warm_up;
use crate::weights::{Config, Weights};

const CACHED_POSITIONS: usize = 128;

/// Prints the seconds from `start` until the device was open, and until a short prompt has given a token.
pub(crate) fn time_first_token(device: &Device, dtype: DataType, warms_up: bool, start: Instant) -> Result<()> {
    println!("gpt2_device_open {:.2}", start.elapsed().as_secs_f64());
    let prompt = Vec::from_iter(0..8);
    let load = || Weights::random(device, dtype, Config::GPT2);
    let weights = if warms_up { warm_up::alongside(device, dtype, Config::GPT2, &prompt, load) } else { load() }?;
    let stream = device.stream()?;
    Sequence::start(&weights, &stream, &prompt)?.token()?;
    println!("gpt2_first_token {:.2}", start.elapsed().as_secs_f64());
    Ok(())
}

/// Prints the microseconds of one decode step, from its first call until the device is idle.
pub(crate) fn time_decode_step(device: &Device, dtype: DataType) -> Result<()> {
    let weights = Weights::random(device, dtype, Config::GPT2)?;
    let stream = device.stream()?;
    let sequence = Sequence::start(&weights, &stream, &Vec::from_iter(0..CACHED_POSITIONS as i64))?;
    let mut recording = stream.record(|stream| sequence.step(stream))?;

    let rounds = if device.info().platform == Platform::Host { 5 } else { 501 };
    let median = |stream: &Stream, step: &mut dyn FnMut() -> oparg::Result<()>| {
        median_time(stream, rounds, || sequence.set_token(CACHED_POSITIONS, 0), step)
    };
    println!("gpt2_plain {:.1}", median(&stream, &mut || sequence.step(&stream))?);
    let batching = device.stream()?.into_batching()?;
    println!("gpt2_batched {:.1}", median(&batching, &mut || sequence.step(&batching))?);
    println!("gpt2_recorded {:.1}", median(&stream, &mut || recording.replay(&stream))?);
    Ok(())
}
