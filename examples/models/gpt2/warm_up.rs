//! Compiles the model's kernels on all cores while its weights load.

use std::thread;

use oparg::{DataType, Device, WarmUp};

use crate::common::Result;
use crate::model::Sequence;
use crate::weights::{Config, Weights};

/// Runs `load`, and meanwhile readies all that it and a sequence with this prompt will need.
pub(crate) fn alongside(
    device: &Device,
    dtype: DataType,
    config: Config,
    prompt: &[i64],
    load: impl FnOnce() -> Result<Weights>,
) -> Result<Weights> {
    let warm_up = || -> Result<()> {
        let warm_up = WarmUp::start()?;
        // Every layer needs the same kernels.
        let weights = Weights::unwritten(device, dtype, Config { layers: 1, ..config })?;
        Sequence::start(&weights, &device.stream()?, prompt)?;
        Ok(warm_up.finish()?)
    };
    thread::scope(|scope| {
        let warming = scope.spawn(warm_up);
        let weights = load()?;
        warming.join().expect("the warm-up does not panic")?;
        Ok(weights)
    })
}
