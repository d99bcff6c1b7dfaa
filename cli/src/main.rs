//! The `oparg` command.

mod devices;
mod graphs;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Lists devices, and checks and converts hipDNN graphs.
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
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Devices => devices::list(),
        Command::Check { graph } => graphs::check(&graph),
        Command::Convert { input, output } => graphs::convert(&input, &output),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            ExitCode::FAILURE
        }
    }
}
