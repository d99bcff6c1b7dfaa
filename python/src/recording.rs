//! The class `Recording`, and the calls that `oparg.record()` is gathering on this thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use oparg::{Executor, Tensor, Workspace};
use oparg_runtime::internal::duplicate;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::arrays::{Access, Arrays, Site};
use crate::errors::{Label, raise};
use crate::job::{self, Scratch};

const NAME: &str = "recording";

/// An array that recorded calls use.
struct Used {
    array: Py<PyAny>,
    label: Label,
    is_written: bool,
    /// What it was when a call took it.
    tensor: Tensor,
}

#[derive(Default)]
struct Gathered {
    site: Option<&'static Site>,
    calls: Vec<Executor>,
    /// By the address of the Python object, and that of its memory.
    used: HashMap<(usize, Option<u64>), Used>,
}

thread_local! {
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static GATHERED: RefCell<Gathered> = RefCell::default();
}

#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.get()
}

/// Takes a call in place of running it.
#[cold]
pub(crate) fn add(py: Python<'_>, arrays: &Arrays, executor: &Executor) -> PyResult<()> {
    let site = arrays.site(py)?;
    GATHERED.with_borrow_mut(|gathered| {
        let first = *gathered.site.get_or_insert(site);
        if first.device != site.device {
            let (own, first) = (site.device, first.device);
            return Err(PyValueError::new_err(format!("{NAME}: this call is on {own}, but the first was on {first}")));
        }
        for (array, tensor, &label, access) in arrays.entries() {
            let new = || Used { array: array.clone_ref(py), label, is_written: false, tensor: tensor.clone() };
            let used = gathered.used.entry((array.as_ptr().addr(), tensor.address())).or_insert_with(new);
            used.is_written |= access != Access::Read;
        }
        gathered.calls.push(duplicate(executor));
        Ok(())
    })
}

fn bytes_of(tensor: &Tensor) -> Range<u64> {
    let start = tensor.address().unwrap_or(0);
    start..start + tensor.dtype().bytes(tensor.span()) as u64
}

/// Whether a call that this thread has recorded so far writes anything between these addresses.
#[pyfunction]
#[pyo3(signature = (start, end, /))]
pub(crate) fn is_written_by_recorded_call(start: u64, end: u64) -> bool {
    let overlaps = |bytes: Range<u64>| bytes.start.max(start) < bytes.end.min(end);
    GATHERED
        .with_borrow(|gathered| gathered.used.values().any(|used| used.is_written && overlaps(bytes_of(&used.tensor))))
}

struct Recorded {
    site: &'static Site,
    recording: oparg::Recording,
    /// With the workspace, if that is PyTorch's.
    arrays: Arrays,
    has_our_workspace: bool,
}

/// The calls of an `oparg.record()` block, which replay as one. It keeps their arrays alive.
#[pyclass(module = "oparg")]
#[derive(Default)]
pub(crate) struct Recording {
    /// `None` if the block made no call.
    recorded: Option<Recorded>,
    is_finished: bool,
}

#[pyfunction]
pub(crate) fn start_recording() -> PyResult<Recording> {
    match IS_ON.replace(true) {
        true => Err(PyRuntimeError::new_err("this thread is already recording")),
        false => Ok(Recording::default()),
    }
}

/// Ends the gathering, and gives the calls to `recording`. With none, they are dropped.
#[pyfunction]
#[pyo3(signature = (recording, /))]
pub(crate) fn finish_recording(py: Python<'_>, recording: Option<PyRefMut<'_, Recording>>) -> PyResult<()> {
    IS_ON.set(false);
    let (Gathered { site, calls, used }, Some(mut recording)) = (GATHERED.take(), recording) else { return Ok(()) };
    if let Some(site) = site {
        let mut arrays = Arrays::at(site);
        for Used { array, label, is_written, tensor } in used.values() {
            arrays.import_again(
                array.bind(py),
                label,
                if *is_written { Access::Write } else { Access::Read },
                tensor,
            )?;
        }
        // The calls run in turn, so they share it.
        let bytes = calls.iter().map(Executor::workspace_size).max().unwrap_or(0);
        let workspace = if bytes == 0 { Workspace::default() } else { job::workspace(py, &mut arrays, bytes)? };
        let record = || {
            let stream = site.device.stream()?;
            stream.record(|stream| calls.iter().try_for_each(|call| call.execute(&workspace, stream)))
        };
        let has_our_workspace = bytes > 0 && !arrays.is_torch_on_gpu();
        recording.recorded =
            Some(Recorded { site, recording: py.detach(record).map_err(raise)?, arrays, has_our_workspace });
    }
    recording.is_finished = true;
    Ok(())
}

impl Recording {
    fn recorded(&mut self) -> PyResult<Option<&mut Recorded>> {
        match (self.is_finished, is_on()) {
            (true, false) => Ok(self.recorded.as_mut()),
            (true, true) => Err(PyRuntimeError::new_err("a recording cannot be used while another is being made")),
            (false, _) => Err(PyRuntimeError::new_err("a recording can be used only once its block has ended well")),
        }
    }
}

#[pymethods]
impl Recording {
    /// Queues all the calls on the current stream.
    fn replay(&mut self, py: Python<'_>) -> PyResult<()> {
        let Some(Recorded { recording, arrays, has_our_workspace, .. }) = self.recorded()? else { return Ok(()) };
        let mut arrays = arrays.revisit(py)?;
        arrays.has_owner |= *has_our_workspace;
        let _shown = arrays.profile(py, NAME)?;
        job::queue(py, &mut arrays, Scratch::Bytes(0), |_, stream| recording.replay(stream))
    }

    /// For each pair `(old, new)`, makes every use of `old` a use of `new`, all at once.
    ///
    /// If `old` has no gaps, the views within it move along. `new` must match it in dtype, shape, strides and alignment,
    /// and no call may gain or lose an overlap. After an error nothing has changed.
    #[pyo3(signature = (*pairs))]
    fn rebind(&mut self, py: Python<'_>, pairs: Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)>) -> PyResult<()> {
        let Some(recorded) = self.recorded()? else {
            return pairs.is_empty().then_some(()).ok_or_else(|| PyValueError::new_err("the recording has no calls"));
        };
        let (mut olds, mut arrays) = (Arrays::at(recorded.site), Arrays::at(recorded.site));
        let mut stays = vec![true; recorded.arrays.tensors().len()];
        for (index, (old, new)) in (0..).zip(&pairs) {
            let at = olds.import(old, &Label::new(NAME, "old").element(index), Access::Locate)?;
            let mut access = Access::Read;
            for (stays, (_, tensor, _, own)) in stays.iter_mut().zip(recorded.arrays.entries()) {
                if moves_with(tensor, &olds.tensors()[at]) {
                    *stays = false;
                    access = if own == Access::Read { access } else { Access::Write };
                }
            }
            arrays.import(new, &Label::new(NAME, "new").element(index), access)?;
        }
        for ((array, tensor, label, access), _) in recorded.arrays.entries().zip(stays).filter(|(_, stays)| *stays) {
            arrays.import_again(array.bind(py), label, access, tensor)?;
        }
        let moves: Vec<_> = olds.tensors().iter().zip(arrays.tensors()).collect();
        recorded.recording.rebind(&moves).map_err(raise)?;
        recorded.arrays = arrays;
        Ok(())
    }

    /// The recorded calls.
    fn __str__(&self) -> String {
        self.recorded.as_ref().map_or("[]".into(), |recorded| format!("{:#?}", recorded.recording))
    }
}

/// The rule of `oparg::Recording::rebind`.
fn moves_with(tensor: &Tensor, old: &Tensor) -> bool {
    let (own, whole) = (bytes_of(tensor), bytes_of(old));
    (own.start, tensor.geometry()) == (whole.start, old.geometry())
        || old.is_dense() && whole.start <= own.start && own.end <= whole.end
}
