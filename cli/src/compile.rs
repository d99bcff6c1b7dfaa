//! `oparg compile`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use oparg::{Error, Instance, OwnedKernel, Platform, Result};
use oparg_runtime::internal::{Report, compile_report};

use crate::output::{print, report};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// HIP or CUDA source
    file: PathBuf,
    /// A `__global__` function, with any namespaces and template arguments, as in 'ops::scale<float, 4>'
    #[arg(long, value_name = "NAME")]
    kernel: String,
    /// A GPU architecture, such as gfx942 or sm_90
    #[arg(long = "arch", value_name = "ARCHITECTURE")]
    architecture: String,
    /// Builds the whole file with hipcc or nvcc, and not as a portable kernel
    #[arg(long)]
    toolkit: bool,
    /// A folder to look for includes in; repeat it for more
    #[arg(short = 'I', value_name = "DIR")]
    folders: Vec<String>,
    /// Defines a macro, as 1 if it has no value; repeat it for more
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    defines: Vec<String>,
    /// Gives the compiler a flag, as in --flag=-std=c++20; repeat it for more
    #[arg(long = "flag", value_name = "FLAG", allow_hyphen_values = true)]
    flags: Vec<String>,
    /// Also prints the assembly: AMD's instructions, or NVIDIA's PTX
    #[arg(long)]
    assembly: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let compiled = instance(arguments).and_then(|it| compile_report(&it, &arguments.architecture, arguments.assembly));
    let compiled = compiled.map_err(|error| error.context(arguments.file.display()))?;
    if !compiled.warnings.is_empty() {
        report(format_args!("the compiler warns:\n{}", compiled.warnings));
    }
    print(&describe(arguments, &compiled))
}

/// The file's whole path, as text that an `#include` can hold.
fn includable(file: &Path) -> Result<String> {
    let whole = std::fs::read(file).and_then(|_| std::path::absolute(file));
    let whole = whole.map_err(|error| Error::invalid(format!("cannot read it: {error}")))?;
    let text = whole.to_str().filter(|text| !text.contains(['"', '\n', '\r']));
    text.map(Into::into).ok_or_else(|| Error::invalid("its path must be UTF-8, with no quote or line break"))
}

fn instance(arguments: &Arguments) -> Result<Instance> {
    let template = arguments.kernel.trim().strip_suffix('>').and_then(|text| text.split_once('<'));
    let name = template.map_or(arguments.kernel.as_str(), |(name, _)| name).trim();
    let path = includable(&arguments.file)?;
    let mut kernel = if arguments.toolkit {
        OwnedKernel::toolkit(name, path)
    } else {
        OwnedKernel::hip(name, format!("#include \"{path}\"\n"))
    };
    for folder in &arguments.folders {
        if !Path::new(folder).is_dir() {
            return Err(Error::invalid(format!("the include folder {folder:?} is not a folder")));
        }
        kernel = kernel.include_folder(folder);
    }
    for flag in &arguments.flags {
        kernel = kernel.flag(Platform::Amd, flag).flag(Platform::Nvidia, flag);
    }
    let mut instance = match template {
        Some((_, template_arguments)) => kernel.instantiate(template_arguments.to_owned()),
        None => kernel.instantiate(()),
    };
    for define in &arguments.defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        instance = instance.define(name.to_owned().leak(), value);
    }
    Ok(instance)
}

fn describe(arguments: &Arguments, compiled: &Report) -> String {
    let mut text = format!("{} for {}, by {}\n", arguments.kernel, arguments.architecture, compiled.compiler);
    let _ = writeln!(text, "parameters: {}", compiled.parameters.len());
    for (index, (type_name, bytes)) in compiled.parameters.iter().enumerate() {
        let _ = writeln!(text, "{index:>4}  {type_name} ({bytes} bytes)");
    }
    let resources = compiled.resources;
    let _ = writeln!(text, "registers: {} for each thread", resources.registers);
    let _ = writeln!(text, "spills and stack: {} bytes for each thread", resources.spilled_bytes);
    let _ = writeln!(text, "static shared memory: {} bytes", resources.static_shared_memory);
    let _ = writeln!(text, "threads in a block: at most {}", resources.max_threads_per_block);
    if arguments.assembly {
        let _ = writeln!(text, "\n{}", compiled.assembly.trim_end().replace('\t', "    "));
    }
    text
}
