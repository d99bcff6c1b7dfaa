//! `--bench`: the time of one decode step, from its first call until the device is idle.

use std::time::Instant;

use oparg::{DataType, Device, Platform};

use crate::Result;
use crate::model::Sequence;
use crate::weights::{Config, Weights};

const CACHED_POSITIONS: usize = 128;

pub(crate) fn time_decode_step(device: &Device, dtype: DataType) -> Result<()> {
    let weights = Weights::random(device, dtype, Config::GPT2)?;
    let stream = device.stream()?;
    let sequence = Sequence::start(&weights, &stream, &Vec::from_iter(0..CACHED_POSITIONS as i64))?;
    let mut recording = stream.record(|stream| sequence.step(stream))?;

    let rounds = if device.info().platform == Platform::Host { 5 } else { 501 };
    let median = |step: &mut dyn FnMut() -> oparg::Result<()>| -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..rounds {
            sequence.set_token(CACHED_POSITIONS, 0)?;
            let start = Instant::now();
            step()?;
            stream.synchronize()?;
            times.push(start.elapsed());
        }
        times.sort();
        Ok(times[rounds / 2].as_secs_f64() * 1e6)
    };
    println!("gpt2_plain {:.1}", median(&mut || sequence.step(&stream))?);
    println!("gpt2_recorded {:.1}", median(&mut || recording.replay(&stream))?);
    Ok(())
}
