//! The two phases, for ops and graphs alike. Compiling, running on the host and launching into a full queue all take
//! long, so other threads run meanwhile.

use oparg::{DataType, Device, Executor, Geometry, Stream, Tensor, Workspace};
use pyo3::prelude::*;

use crate::arrays::{Arrays, Manner, Site};
use crate::errors::{Label, raise};
use crate::{batch, recording};

/// Phase one.
#[inline]
pub(crate) fn plan(
    py: Python<'_>,
    arrays: &Arrays,
    phase_one: impl FnOnce(&Device, &[Tensor]) -> oparg::Result<Executor> + Send,
) -> PyResult<Executor> {
    let (site, tensors) = (arrays.site(py)?, arrays.tensors());
    py.detach(|| site.plan(|device| phase_one(device, tensors))).map_err(raise)
}

/// Both phases. A call that needs no workspace gives up the GIL only once.
#[inline]
pub(crate) fn run(
    py: Python<'_>,
    name: &'static str,
    arrays: &mut Arrays,
    phase_one: impl FnOnce(&Device, &[Tensor]) -> oparg::Result<Executor> + Send,
) -> PyResult<()> {
    if recording::is_on() {
        return recording::add(py, arrays, &plan(py, arrays, phase_one)?);
    }
    let _shown = arrays.profile(py, name)?;
    let (site, manner) = (arrays.site(py)?, manner(py, arrays, false)?);
    let tensors = arrays.tensors();
    let unfinished = py.detach(|| match site.plan(|device| phase_one(device, tensors))? {
        executor if executor.workspace_size() == 0 => {
            site.queue(manner, |stream| executor.execute(&Workspace::default(), stream)).map(|()| None)
        }
        executor => Ok(Some(executor)),
    });
    match unfinished.map_err(raise)? {
        Some(executor) => queue(py, arrays, Scratch::Bytes(executor.workspace_size()), |space, stream| {
            executor.execute(space, stream)
        }),
        None => arrays.report_use(py),
    }
}

/// The workspace of a call.
pub(crate) enum Scratch<'w> {
    /// It is still to be allocated.
    Bytes(usize),
    /// It is one of the call's arrays.
    Given(&'w Workspace),
}

/// Phase two of `executor`, which `work` carries out unless a recording takes it.
#[inline]
pub(crate) fn execute(
    py: Python<'_>,
    name: &'static str,
    arrays: &mut Arrays,
    (executor, scratch): (&Executor, Scratch<'_>),
    work: impl FnOnce(&Workspace, &Stream) -> oparg::Result<()> + Send,
) -> PyResult<()> {
    if recording::is_on() {
        return recording::add(py, arrays, executor);
    }
    let _shown = arrays.profile(py, name)?;
    queue(py, arrays, scratch, work)
}

#[inline]
pub(crate) fn queue(
    py: Python<'_>,
    arrays: &mut Arrays,
    scratch: Scratch<'_>,
    work: impl FnOnce(&Workspace, &Stream) -> oparg::Result<()> + Send,
) -> PyResult<()> {
    let (workspace, is_ours) = match scratch {
        Scratch::Given(workspace) => (workspace.clone(), false),
        Scratch::Bytes(0) => (Workspace::default(), false),
        Scratch::Bytes(bytes) => (workspace(py, arrays, bytes)?, !arrays.is_torch_on_gpu()),
    };
    let (site, manner) = (arrays.site(py)?, manner(py, arrays, is_ours)?);
    py.detach(|| site.queue(manner, |stream| work(&workspace, stream))).map_err(raise)?;
    arrays.report_use(py)
}

/// If it is PyTorch's, it joins the arrays.
pub(crate) fn workspace(py: Python<'_>, arrays: &mut Arrays, bytes: usize) -> PyResult<Workspace> {
    // Under a capture, only PyTorch's allocator keeps the memory for as long as the graph.
    if !arrays.is_torch_on_gpu() {
        return arrays.site(py)?.workspace(bytes).map_err(raise);
    }
    let geometry = Geometry::contiguous(DataType::U8, &[bytes]).map_err(raise)?;
    let (_, at) = arrays.allocate(py, &geometry, &Label::new("execute", "workspace"))?;
    Workspace::from_tensor(&arrays.tensors()[at]).map_err(raise)
}

#[inline]
fn manner(py: Python<'_>, arrays: &Arrays, has_our_workspace: bool) -> PyResult<Manner> {
    let manner = if arrays.has_owner || has_our_workspace { Manner::HoldsMemory } else { Manner::Plain };
    if batch::is_holding() { batch::admit(py, arrays, manner) } else { Ok(manner) }
}

/// Waits for a site's stream, and raises any error that its kernels found.
pub(crate) fn synchronize(py: Python<'_>, site: &Site) -> PyResult<()> {
    py.detach(|| site.synchronize()).map_err(raise)
}
