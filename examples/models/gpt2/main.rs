//! Continues a text with GPT-2, greedily. `--help` lists the options, and `OPARG_DEVICE` chooses the device.
//!
//! Start reading at `model.rs`: it is the whole forward pass, in oparg's ops.

mod bench;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod model;
mod tokenizer;
mod warm_up;
mod weights;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{ArgGroup, ArgMatches, Command, arg, value_parser};
use oparg::{DataType, Device};

use crate::common::files::Files;
use crate::common::{Result, check_room, chosen_dtype, exit_code};
use crate::model::Sequence;
use crate::weights::{Config, Weights};

fn command() -> Command {
    let path = || value_parser!(PathBuf);
    Command::new("gpt2")
        .about("Continues a text with GPT-2, greedily. OPARG_DEVICE chooses the device.")
        .args([
            arg!(--prompt <TEXT> "The text to continue").allow_hyphen_values(true),
            arg!(--tokens <N> "How many tokens to add, unless the text ends first")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("32")
                .conflicts_with_all(["check", "self-test", "bench", "first-token"]),
            arg!(--model <DIR> "A folder with the model's files, in place of openai-community/gpt2 from the hub")
                .value_parser(path())
                .conflicts_with_all(["self-test", "bench", "first-token"]),
            arg!(--dtype <DTYPE> "The type of weights and activations [default: f32, or bf16 with --bench]")
                .value_parser(["f32", "bf16", "f16"]),
            arg!(--check <FILE> "Compare with a JSON file of prompt, prompt_ids, new_ids, new_text and top_logits")
                .value_parser(path()),
            arg!(--"self-test" "Compare the device's logits with the host's, using random weights"),
            arg!(--bench "Print the microseconds that a decode step takes, using random weights"),
            arg!(--"first-token" "Print the seconds from the start until the first token, using random weights"),
            arg!(--"no-warm-up" "With --first-token, compile each call's kernels when it is first made")
                .conflicts_with_all(["prompt", "check", "self-test", "bench"]),
        ])
        .group(ArgGroup::new("task").args(["prompt", "check", "self-test", "bench", "first-token"]).required(true))
}

fn main() -> ExitCode {
    exit_code(run(&command().get_matches()))
}

fn run(options: &ArgMatches) -> Result<()> {
    let start = Instant::now();
    let dtype = chosen_dtype(options);
    let device = Device::from_env()?;
    let files = match options.get_one::<PathBuf>("model") {
        Some(folder) => Files::Folder(folder.clone()),
        None => Files::named("openai-community/gpt2".as_ref())?,
    };
    if options.get_flag("bench") {
        return bench::time_decode_step(&device, dtype.unwrap_or(DataType::BF16));
    }
    let dtype = dtype.unwrap_or(DataType::F32);
    if let Some(prompt) = options.get_one::<String>("prompt") {
        let count = *options.get_one::<u32>("tokens").expect("it has a default");
        continue_text(&device, dtype, &files, prompt, count as usize)
    } else if let Some(path) = options.get_one::<PathBuf>("check") {
        checks::match_file(&device, dtype, &files, path)
    } else if options.get_flag("first-token") {
        bench::time_first_token(&device, dtype, !options.get_flag("no-warm-up"), start)
    } else {
        checks::match_host(&device, dtype)
    }
}

fn continue_text(device: &Device, dtype: DataType, files: &Files, prompt: &str, count: usize) -> Result<()> {
    let config = files.parse("config.json", Config::parse)?;
    let tokenizer = tokenizer::load(files)?;
    let prompt = tokenizer.encode(prompt)?;
    check_room(prompt.len(), count, config.positions)?;
    let weights = warm_up::alongside(device, dtype, config, &prompt, || Weights::load(device, dtype, config, files))?;
    let stream = device.stream()?;
    let sequence = Sequence::start(&weights, &stream, &prompt)?;
    let mut step = stream.record(|stream| sequence.step(stream))?;

    let mut printer = tokenizer.printer(&prompt, std::io::stdout().lock())?;
    let mut token = sequence.token()?;
    let mut steps = 0;
    let start = Instant::now();
    while !tokenizer.is_end_of_text(token) {
        printer.add(token)?;
        if steps + 1 == count {
            break;
        }
        step.replay(&stream)?;
        token = sequence.token()?;
        steps += 1;
    }
    printer.finish()?;
    if steps > 0 {
        let rate = steps as f64 / start.elapsed().as_secs_f64();
        eprintln!("{rate:.1} tokens a second after the first, in {dtype} on {device}");
    }
    Ok(())
}
