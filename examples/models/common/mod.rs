//! What the examples share: files, checkpoints, tokenizers, checks and timing.

pub(crate) mod checkpoint;
pub(crate) mod checks;
pub(crate) mod files;
pub(crate) mod tokenizer;

use std::process::ExitCode;
use std::time::Instant;

use clap::ArgMatches;
use oparg::{DataType, Stream};
use serde_json::Value;

pub(crate) type Error = Box<dyn std::error::Error + Send + Sync>;
pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Prints any error.
pub(crate) fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The value of `--dtype`.
pub(crate) fn chosen_dtype(options: &ArgMatches) -> Option<DataType> {
    let name = options.get_one::<String>("dtype")?;
    DataType::ALL.iter().copied().find(|dtype| dtype.name() == name)
}

/// A size in a `config.json`.
pub(crate) fn size_in(config: &Value, name: &str) -> Result<usize> {
    let size = config[name].as_u64().filter(|size| (1..1 << 31).contains(size));
    Ok(size.ok_or_else(|| format!("`{name}` must be a size, but is {}", config[name]))? as usize)
}

/// Checks that a prompt of this many tokens can be continued by `added` more, in a model of so many `positions`.
pub(crate) fn check_room(prompt: usize, added: usize, positions: usize) -> Result<()> {
    if prompt == 0 {
        return Err("the prompt is empty".into());
    }
    if prompt + added > positions {
        return Err(
            format!("the prompt's {prompt} tokens and {added} more exceed the model's {positions} positions").into()
        );
    }
    Ok(())
}

/// The median microseconds from the start of `work` until the stream is idle. `prepare` comes before, and is not timed.
pub(crate) fn median_time(
    stream: &Stream,
    rounds: usize,
    prepare: impl Fn() -> oparg::Result<()>,
    mut work: impl FnMut() -> oparg::Result<()>,
) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        prepare()?;
        let start = Instant::now();
        work()?;
        stream.synchronize()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[rounds / 2].as_secs_f64() * 1e6)
}
