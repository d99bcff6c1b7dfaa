//! `oparg bundle`.

use std::path::{Path, PathBuf};

use oparg::graph::{Bindings, Graph, GraphOp, Port, RunOptions};
use oparg::{Bundle, Device, Error, Geometry, Result, Stream, Tensor, Tuning};

use crate::output::{check_target, print, write_file};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A GPU architecture, such as gfx942 or sm_90; repeat it for more
    #[arg(long = "arch", value_name = "ARCHITECTURE", required_unless_present = "list")]
    architectures: Vec<String>,
    /// JSON or FlatBuffers files
    #[arg(value_name = "GRAPH", required_unless_present = "list")]
    graphs: Vec<PathBuf>,
    /// The bundle to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// Plans each node alone, for callers who will
    #[arg(long)]
    no_fusion: bool,
    /// A tuning file, whose winners for these architectures go in with their kernels, as those of OPARG_TUNING_FILE do
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
    /// Checks a bundle and lists its kernels instead
    #[arg(long, value_name = "FILE", exclusive = true)]
    list: Option<PathBuf>,
}

pub(crate) fn run(Arguments { architectures, graphs, output, no_fusion, tuning, list }: Arguments) -> Result<()> {
    let Some(output) = output else { return print(&format!("{}\n", Bundle::from_file(list.unwrap_or_default())?)) };
    check_output(&output, &graphs, tuning.as_deref()).map_err(|error| error.context(output.display()))?;
    tuning.map(Tuning::load).transpose()?;
    let open = |path: &PathBuf| {
        let options = RunOptions::default().fusion(!no_fusion);
        let op = Graph::from_file(path)?.validate().and_then(|graph| GraphOp::new(graph, &options));
        op.map_err(|error| error.context(path.display()))
    };
    let ops = graphs.iter().map(open).collect::<Result<Vec<_>>>()?;
    let mut bundle = Bundle::new();
    for architecture in &architectures {
        bundle.add(architecture, |device| {
            let stream = device.stream()?;
            (ops.iter().zip(&graphs))
                .try_for_each(|(op, path)| call_every_way(op, &stream).map_err(|error| error.context(path.display())))
        })?;
    }
    write_file(&output, &bundle.to_bytes()).map_err(|error| error.context(output.display()))?;
    print(&format!("{bundle}\n"))
}

fn check_output(output: &Path, graphs: &[PathBuf], tuning: Option<&Path>) -> Result<()> {
    let named = std::env::var_os("OPARG_TUNING_FILE").map(PathBuf::from);
    let tuning = tuning.into_iter().chain(named.as_deref()).map(|file| ("tuning file", file));
    check_target(output, graphs.iter().map(|graph| ("graph", graph.as_path())).chain(tuning))?;
    // In `-o a.json b.json`, the bundle's name was forgotten.
    if output.is_file() && Graph::from_file(output).is_ok() {
        return Err(Error::invalid("it holds a graph, which the bundle would replace: give another path"));
    }
    Ok(())
}

/// A caller's tensors may have the graph's strides or be contiguous, and the outputs may be left to the op.
fn call_every_way(op: &GraphOp, stream: &Stream) -> Result<()> {
    let outputs = tensors(op.outputs(), stream.device())?;
    for inputs in tensors(op.inputs(), stream.device())? {
        for outputs in [&outputs[0][..], &outputs[1], &[]] {
            let ports = op.inputs().iter().zip(&inputs).chain(op.outputs().iter().zip(outputs));
            let bindings = ports.fold(Bindings::new(), |bindings, (port, tensor)| {
                if port.is_by_value { bindings.bind(port.uid, 1) } else { bindings.bind(port.uid, tensor) }
            });
            let allocated = op.run(stream, &bindings)?;
            inputs.iter().chain(outputs).chain(&allocated).try_for_each(|tensor| transfer(tensor, stream))?;
        }
    }
    Ok(())
}

/// A tensor for each port: as declared, and contiguous.
fn tensors(ports: &[Port], device: &Device) -> Result<[Vec<Tensor>; 2]> {
    let declared = ports.iter().map(|port| device.uninitialized(port.geometry)).collect::<Result<_>>()?;
    Ok([declared, ports.iter().map(|port| packed(&port.geometry, device)).collect::<Result<_>>()?])
}

fn packed(like: &Geometry, device: &Device) -> Result<Tensor> {
    device.uninitialized(Geometry::contiguous(like.dtype(), like.dims())?)
}

/// The copies that reading and writing the tensor would make, without the host memory that they would take.
fn transfer(tensor: &Tensor, stream: &Stream) -> Result<()> {
    if tensor.is_contiguous() || tensor.dtype().bits() < 8 {
        return Ok(());
    }
    let packed = packed(tensor.geometry(), stream.device())?;
    stream.copy(tensor, &packed)?;
    if tensor.may_overlap_itself() { Ok(()) } else { stream.copy(&packed, tensor) }
}
