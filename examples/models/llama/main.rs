//! Continues texts with a Llama, all in one batch. `--help` lists the options, and `OPARG_DEVICE` chooses the device.
//!
//! Start reading at `model.rs`: it is the whole forward pass, in oparg's ops.

mod batch;
mod bench;
mod cache;
mod checks;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod model;
mod parallel;
mod weights;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::{ArgAction, ArgGroup, ArgMatches, Command, arg, value_parser};
use oparg::{DataType, Device, Platform};

use crate::batch::{Batch, Sampling};
use crate::common::files::Files;
use crate::common::tokenizer::Tokenizer;
use crate::common::{Result, check_room, chosen_dtype, exit_code};
use crate::config::Config;
use crate::parallel::{World, is_first, output};
use crate::weights::Weights;

const SAMPLING: [&str; 4] = ["temperature", "top-k", "top-p", "seed"];

fn command() -> Command {
    let others = ["check", "self-test", "bench"];
    Command::new("llama")
        .about("Continues texts with a Llama: greedily, unless a sampling option is given. OPARG_DEVICE chooses the device.")
        .args([
            arg!(--prompt <TEXT> "A text to continue. Repeat it for a batch").action(ArgAction::Append).allow_hyphen_values(true),
            arg!(--tokens <N> "How many tokens to add to each, unless it ends first")
                .value_parser(value_parser!(u32).range(1..))
                .default_value("32")
                .conflicts_with_all(others),
            arg!(--model <NAME> "A model on the Hugging Face hub, or a folder with its files")
                .value_parser(value_parser!(PathBuf))
                .default_value("HuggingFaceTB/SmolLM2-135M-Instruct")
                .conflicts_with_all(["self-test", "bench"]),
            arg!(--dtype <DTYPE> "The type of weights and activations [default: bf16, or f32 on the CPU and with --check]")
                .value_parser(["f32", "bf16", "f16"]),
            arg!(--temperature <T> "Sample, with logits divided by this [default: 1]").value_parser(value_parser!(f64)),
            arg!(--"top-k" <K> "Sample among so many of the likeliest tokens").value_parser(value_parser!(i64).range(1..)),
            arg!(--"top-p" <P> "Sample among the likeliest tokens that reach this share").value_parser(value_parser!(f64)),
            arg!(--seed <N> "Sample with this seed [default: 0]").value_parser(value_parser!(i64)),
            arg!(--"tensor-parallel" "Share the layers among the processes of an MPI launch").conflicts_with("bench"),
            arg!(--check <FILE> "Compare with a JSON file of prompt, prompt_ids, new_ids, new_text and top_logits")
                .value_parser(value_parser!(PathBuf)),
            arg!(--"self-test" "Compare the device's logits with the host's, using random weights"),
            arg!(--bench "Print the microseconds that four layers of Llama-3-8B take, using random weights"),
        ])
        .group(ArgGroup::new("task").arg("prompt").args(others).required(true))
        .group(ArgGroup::new("sampling").args(SAMPLING).multiple(true).conflicts_with_all(others))
}

fn main() -> ExitCode {
    exit_code(run(&command().get_matches()))
}

fn run(options: &ArgMatches) -> Result<()> {
    let world = options.get_flag("tensor-parallel").then(parallel::join).transpose()?;
    let world = world.as_ref();
    let device = world.map_or_else(Device::from_env, |world| Ok(*world.device()))?;
    let is_exact = device.info().platform == Platform::Host || options.contains_id("check");
    let dtype = chosen_dtype(options).unwrap_or(if is_exact { DataType::F32 } else { DataType::BF16 });
    let files = Files::named(options.get_one::<PathBuf>("model").expect("it has a default"))?;
    if let Some(prompts) = options.get_many::<String>("prompt") {
        let count = *options.get_one::<u32>("tokens").expect("it has a default");
        continue_texts(&device, dtype, &files, &Vec::from_iter(prompts), count as usize, sampling(options), world)
    } else if let Some(path) = options.get_one::<PathBuf>("check") {
        checks::match_file(&device, dtype, &files, path, world)
    } else if options.get_flag("bench") {
        bench::time_layers(&device, dtype)
    } else {
        checks::match_host(&device, dtype, world)
    }
}

fn sampling(options: &ArgMatches) -> Option<Sampling> {
    SAMPLING.iter().any(|name| options.contains_id(name)).then(|| Sampling {
        temperature: options.get_one("temperature").copied().unwrap_or(1.0),
        top_k: options.get_one("top-k").copied().unwrap_or(0),
        top_p: options.get_one("top-p").copied().unwrap_or(1.0),
        seed: options.get_one("seed").copied().unwrap_or(0),
    })
}

fn load_tokenizer(files: &Files, config: &Config) -> Result<Tokenizer> {
    Ok(Tokenizer::new(files.parse("tokenizer.json", |bytes| tokenizers::from_bytes(bytes))?, config.ends.clone()))
}

/// Prints what follows each prompt. The first comes as it is made, and with several each starts with its number.
fn continue_texts(
    device: &Device,
    dtype: DataType,
    files: &Files,
    prompts: &[&String],
    count: usize,
    sampling: Option<Sampling>,
    world: World,
) -> Result<()> {
    let config = files.parse("config.json", Config::parse)?;
    let tokenizer = load_tokenizer(files, &config)?;
    let prompts = prompts.iter().map(|prompt| tokenizer.encode(prompt)).collect::<Result<Vec<_>>>()?;
    prompts.iter().try_for_each(|prompt| check_room(prompt.len(), count, config.positions))?;
    let weights = Weights::load(device, dtype, config, files, world)?;
    let (stream, batch) = (device.stream()?.into_batching()?, Batch::new(device, &weights, &prompts, count, sampling)?);
    let start_text = |row: usize| {
        if prompts.len() > 1 {
            write!(output(world), "[{}]", row + 1)?;
        }
        tokenizer.printer(&prompts[row], output(world))
    };

    batch.prefill(&stream)?;
    stream.synchronize()?;
    let (mut first, mut texts) = (start_text(0)?, vec![Vec::new(); prompts.len()]);
    let (start, mut steps) = (Instant::now(), 0);
    loop {
        // A text that has ended keeps its place in the batch, but gets no more tokens.
        for (row, token) in batch.tokens()?.into_iter().enumerate() {
            if texts[row].len() == steps && !tokenizer.is_end_of_text(token) {
                texts[row].push(token);
            }
        }
        texts[0].get(steps).map_or(Ok(()), |&token| first.add(token))?;
        if steps + 1 == count || texts.iter().all(|text| text.len() <= steps) {
            break;
        }
        batch.step(&stream)?;
        steps += 1;
    }
    let seconds = start.elapsed().as_secs_f64();
    first.finish()?;
    for (row, text) in texts.iter().enumerate().skip(1) {
        let mut printer = start_text(row)?;
        text.iter().try_for_each(|&token| printer.add(token))?;
        printer.finish()?;
    }
    if steps > 0 && is_first(world) {
        eprintln!("{:.1} steps a second after the first, in {dtype} on {device}", steps as f64 / seconds);
    }
    Ok(())
}
