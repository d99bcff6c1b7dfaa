//! What `run`, `explain`, `bench` and `tune` share: a graph, a device, and the graph's tensors there.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use oparg::graph::{GraphInputs, GraphOp, RunOptions};
use oparg::{Device, Executor, Result, Tensor, TensorFile, Workspace};

use crate::graphs::read;
use crate::memory::Demand;
use crate::output::report;

#[derive(Args)]
pub(crate) struct JobOptions {
    /// A JSON or FlatBuffers file
    pub graph: PathBuf,
    /// hip:N, cuda:N, host, host-warp32, host-warp64, emulated:gfx942 and the like, or auto [default: OPARG_DEVICE, or else auto]
    #[arg(long, value_name = "D")]
    device: Option<String>,
    /// Plans each node alone
    #[arg(long)]
    no_fusion: bool,
}

#[derive(Args)]
pub(crate) struct InputOptions {
    /// The inputs, by tensor name, or by uid where a name is empty or repeated [default: random ones]
    #[arg(long, value_name = "IN.safetensors")]
    pub inputs: Option<PathBuf>,
    /// Chooses the random inputs
    #[arg(long, value_name = "N", default_value_t = 0, conflicts_with = "inputs")]
    seed: u64,
}

pub(crate) struct Job {
    path: PathBuf,
    pub op: GraphOp,
    pub device: Device,
}

/// A job with all its memory.
pub(crate) struct Loaded {
    pub executor: Executor,
    pub workspace: Workspace,
    pub outputs: Vec<Tensor>,
}

impl Job {
    pub(crate) fn open(options: &JobOptions) -> Result<Self> {
        let path = options.graph.clone();
        let op = GraphOp::new(read(&path)?, &RunOptions::default().fusion(!options.no_fusion))
            .map_err(|error| error.context(path.display()))?;
        Ok(Self { path, op, device: options.device.as_deref().map_or_else(Device::from_env, Device::new)? })
    }

    /// Plans without allocating any tensor.
    pub(crate) fn plan(&self) -> Result<Executor> {
        let outputs: Vec<_> = self.op.outputs().iter().map(|port| Tensor::without_storage(port.geometry)).collect();
        self.bind(&GraphInputs::without_storage(&self.op), &outputs)
    }

    /// Checks that everything will fit, and only then allocates it.
    pub(crate) fn load(&self, options: &InputOptions, reads_outputs: bool) -> Result<Loaded> {
        let demand = Demand::new(&self.op, options.inputs.as_deref(), reads_outputs);
        let check =
            |workspace| demand.check(&self.device, workspace).map_err(|error| error.context(self.path.display()));
        // Planning compiles, which a graph that cannot fit need not wait for.
        check(0)?;
        check(self.plan()?.workspace_size())?;

        let inputs = match &options.inputs {
            Some(path) => {
                let file = TensorFile::from_file(path)?;
                let path = path.display();
                let known: HashSet<_> = self.op.inputs().iter().map(|port| port.key.as_str()).collect();
                let unused: Vec<_> = file.keys().filter(|key| !known.contains(key)).collect();
                if !unused.is_empty() {
                    report(format_args!("{path}: {}", ignored(&unused)));
                }
                GraphInputs::from_tensor_file(&self.op, &file, &self.device).map_err(|error| error.context(path))?
            }
            None => GraphInputs::random(&self.op, options.seed, &self.device)?,
        };
        let outputs = self.op.outputs().iter().map(|port| self.device.uninitialized(port.geometry));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let executor = self.bind(&inputs, &outputs)?;
        Ok(Loaded { workspace: self.device.alloc(executor.workspace_size())?, executor, outputs })
    }

    fn bind(&self, inputs: &GraphInputs, outputs: &[Tensor]) -> Result<Executor> {
        let outputs = self.op.outputs().iter().zip(outputs);
        let bindings = outputs.fold(inputs.bindings(), |bindings, (port, tensor)| bindings.bind(port.uid, tensor));
        self.op.get_workspace_size(&self.device, &bindings).map_err(|error| error.context(self.path.display()))
    }
}

/// The warning for the keys of a file that the graph does not read.
fn ignored(keys: &[&str]) -> String {
    const SHOWN: usize = 5;
    if let [key] = keys {
        return format!("{key:?} is no input of the graph, and is ignored");
    }
    let shown: Vec<_> = keys.iter().take(SHOWN).map(|key| format!("{key:?}")).collect();
    let more = if keys.len() > SHOWN { ", …" } else { "" };
    let count = keys.len();
    format!(
        "{count} tensors are no input of the graph, and are ignored: {}{more}. `oparg check` lists its inputs",
        shown.join(", ")
    )
}
