//! The `oparg` command.

mod bench;
mod bundle;
mod compile;
mod devices;
mod doctor;
mod graphs;
mod job;
mod memory;
mod output;
mod progress;
mod run;
mod tune;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::job::{InputOptions, JobOptions};

/// Lists devices, compiles kernels, and checks, converts and runs hipDNN graphs.
#[derive(Parser)]
#[command(name = "oparg", version, after_help = "Exits with 0 for success, 1 for bad input and 2 for bad usage.")]
enum Command {
    /// Lists every device with its properties, and says why a kind of GPU is missing
    Devices,
    /// Reads and validates a graph, and prints its inputs and outputs
    Check {
        /// A JSON or FlatBuffers file
        graph: PathBuf,
    },
    /// Writes a valid graph in another format
    Convert {
        /// A JSON or FlatBuffers file, whatever its name
        #[arg(value_name = "IN")]
        input: PathBuf,
        /// Gets JSON if it ends in .json, a Graphviz drawing if in .dot, and otherwise FlatBuffers
        #[arg(value_name = "OUT")]
        output: PathBuf,
    },
    /// Runs a graph, and writes or summarises its outputs
    Run {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        inputs: InputOptions,
        /// Gets the outputs, keyed as the inputs are [default: print a summary of each]
        #[arg(long, value_name = "OUT.safetensors")]
        outputs: Option<PathBuf>,
    },
    /// Prints a graph's fusions, steps and workspace map, without allocating its tensors
    Explain {
        #[command(flatten)]
        job: JobOptions,
    },
    /// Prints the time and rate of each step of a graph, and of the whole
    Bench {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        inputs: InputOptions,
        /// How many runs to time [default: as many as take a quarter of a second, up to 1000]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
        runs: Option<u32>,
    },
    /// Times the candidates of each choice in a graph's plan, and keeps the winners in a file
    Tune {
        #[command(flatten)]
        job: JobOptions,
        #[command(flatten)]
        inputs: InputOptions,
        /// The tuning file to add to [default: OPARG_TUNING_FILE, or else tuning.json in the kernel cache]
        #[arg(long, value_name = "FILE")]
        tuning: Option<PathBuf>,
    },
    /// Compiles the kernels of graphs into a file, for machines that have no compiler
    Bundle(bundle::Arguments),
    /// Compiles one kernel with no GPU, and prints its warnings, parameters, registers, spills and shared memory
    Compile(compile::Arguments),
    /// Reports on libraries, compilers and devices, and tests each device
    Doctor(doctor::Arguments),
    #[command(subcommand, hide = true)]
    DoctorStep(doctor::Step),
    /// Prints a C header for the ops of a library that was built with `export_ops!`. It runs the library's code
    Header {
        /// A shared library
        library: PathBuf,
    },
}

fn main() -> ExitCode {
    let command = Command::parse();
    // The doctor reports what its steps print.
    if !matches!(command, Command::Doctor(_) | Command::DoctorStep(_)) {
        progress::watch();
    }
    let result = match command {
        Command::Devices => devices::list(),
        Command::Check { graph } => graphs::check(&graph),
        Command::Convert { input, output } => graphs::convert(&input, &output),
        Command::Run { job, inputs, outputs } => run::run(&job, &inputs, outputs.as_deref()),
        Command::Explain { job } => run::explain(&job),
        Command::Bench { job, inputs, runs } => bench::bench(&job, &inputs, runs),
        Command::Tune { job, inputs, tuning } => tune::tune(&job, &inputs, tuning),
        Command::Bundle(arguments) => bundle::run(arguments),
        Command::Compile(arguments) => compile::run(&arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::DoctorStep(step) => return doctor::perform(step),
        Command::Header { library } => {
            // SAFETY: whoever names the library trusts its code.
            unsafe { oparg::OpLibrary::load(library) }.and_then(|library| output::print(&library.c_header()?))
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}
