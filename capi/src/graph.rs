//! Graphs.

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use oparg::graph::{Bindings, Graph, GraphOp, Key, Port, RunOptions, Uid};
use oparg::ops::Operand;
use oparg::{Error, Result};
use oparg_abi::internal::{Handle, Held, Planned, Status, TensorInfo, c_string, guard, items, out, text};

use crate::arguments::{OpargScalar, OpargTensor, device_of};
use crate::calls::registry;
use crate::executor::OpargExecutor;
use crate::{create, destroy};

struct Loaded {
    op: GraphOp,
    /// The inputs, then the outputs. Each info points into its key and into `op`.
    ports: Vec<(CString, OpargPortInfo)>,
}

impl Held for Loaded {
    const NAME: &'static str = "opargGraph";
}

type OpargGraph = Handle<Loaded>;

/// See `oparg.h.in`.
#[repr(C)]
struct OpargPortInfo {
    key: *const c_char,
    uid: i64,
    is_output: bool,
    is_by_value: bool,
    is_optional: bool,
    tensor: TensorInfo,
}

/// See `oparg.h.in`.
#[repr(C)]
struct OpargBinding {
    key: *const c_char,
    uid: i64,
    handle: *const c_void,
}

fn describe(port: &Port, is_output: bool) -> (CString, OpargPortInfo) {
    let &Port { uid: Uid(uid), is_by_value, is_optional, .. } = port;
    let (key, tensor) = (c_string(&port.key), TensorInfo::new(null_mut(), &port.geometry));
    let info = OpargPortInfo { key: key.as_ptr(), uid, is_output, is_by_value, is_optional, tensor };
    (key, info)
}

/// Reads and validates a hipDNN graph from JSON or FlatBuffers. A custom-op node runs the registered op that its id
/// names, as "axpy" or "my_ops.axpy".
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateGraph(bytes: *const c_void, size: usize, graph: *mut *mut OpargGraph) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(graph, "graph", || {
            let graph = Graph::from_bytes(items(bytes.cast(), size, "bytes")?)?.validate()?;
            let options = (registry().by_name.iter())
                .fold(RunOptions::default(), |options, (name, known)| options.custom_op(name, known.op));
            let op = GraphOp::new(graph, &options)?;
            let inputs = op.inputs().iter().map(|port| describe(port, false));
            Ok(Loaded { ports: inputs.chain(op.outputs().iter().map(|port| describe(port, true))).collect(), op })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyGraph(graph: *mut OpargGraph) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(graph, "graph") }
}

/// How many inputs and outputs it has.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetGraphPortCount(graph: *const OpargGraph, count: *mut usize) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe { out(count, Handle::get(graph, "graph")?.ports.len(), "count").map(drop) })
}

/// One of them; the inputs come first. `*info` belongs to the graph, and lasts as long as it.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetGraphPort(
    graph: *const OpargGraph,
    index: usize,
    info: *mut *const OpargPortInfo,
) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let (info, ports) = unsafe { (out(info, null(), "info")?, &Handle::get(graph, "graph")?.ports) };
        let refuse = || Error::invalid(format!("`index` must be under {}, but is {index}", ports.len()));
        *info = &ports.get(index).ok_or_else(refuse)?.1;
        Ok(())
    })
}

/// # Safety
/// The header's rules, for as long as the result is used.
unsafe fn bound(bindings: &[OpargBinding]) -> Result<Bindings<'_>> {
    // SAFETY: the caller's promise.
    let pair = |&OpargBinding { key, uid, handle }| unsafe {
        let key = if key.is_null() { Key::Uid(Uid(uid)) } else { Key::Name(text(key, "key")?) };
        match (OpargTensor::try_get(handle.cast()), OpargScalar::try_get(handle.cast())) {
            (Some(placed), _) => Ok((key, Operand::Tensor(&placed.tensor))),
            (_, Some(number)) => Ok((key, Operand::Scalar(number.0))),
            _ => Err(OpargTensor::refuse(handle.cast(), "handle", "an opargTensor or an opargScalar").context(key)),
        }
    };
    bindings.iter().map(pair).collect()
}

/// Phase one of a graph, with every input and output bound. Phase two is opargExecute.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGraphGetWorkspaceSize(
    graph: *const OpargGraph,
    bindings: *const OpargBinding,
    count: usize,
    workspace_size: *mut usize,
    executor: *mut *mut OpargExecutor,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        Planned::deliver(workspace_size, executor, || {
            let (op, bindings) = (&Handle::get(graph, "graph")?.op, items(bindings, count, "bindings")?);
            let device = device_of(bindings.iter().map(|binding| binding.handle))?;
            Ok((None, device, op.get_workspace_size(&device, &bound(bindings)?)?))
        })
    })
}

/// Gives a repeatable executor of this graph all its bindings anew, by the rules of opargRebind.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargRebindGraph(
    executor: *mut OpargExecutor,
    graph: *const OpargGraph,
    bindings: *const OpargBinding,
    count: usize,
) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let (op, bindings) = (&Handle::get(graph, "graph")?.op, bound(items(bindings, count, "bindings")?)?);
        let planned = Handle::get_mut(executor, "executor")?;
        if let Some(other) = planned.op {
            return Err(Error::invalid(format!("the executor is of `{}`, not of a graph", other.name())));
        }
        op.rebind(planned.repeatable()?, &bindings)
    })
}
