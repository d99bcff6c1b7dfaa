//! The calls that `oparg.batch()` holds back on this thread. `oparg/_batch.py` decides when they must be submitted.

use std::cell::{Cell, RefCell};

use pyo3::prelude::*;

use crate::arrays::{Access, Arrays, Manner, Site};
use crate::errors::raise;

/// Held calls keep their arrays alive, so they are submitted once they have this many, or have allocated this much.
const MAX_ARRAYS: usize = 4096;
const MAX_BYTES: usize = 256 << 20;

#[derive(Default)]
struct Held {
    site: Option<&'static Site>,
    /// PyTorch takes memory that is freed to be past all its uses on the stream, which held calls are not yet on.
    arrays: Vec<Py<PyAny>>,
    allocated_bytes: usize,
}

thread_local! {
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
    static HELD: RefCell<Held> = RefCell::default();
}

#[inline]
pub(crate) fn is_holding() -> bool {
    IS_HOLDING.get()
}

/// Submits what is held, and says whether to hold the calls that follow. Gives what was said before.
#[pyfunction]
#[pyo3(signature = (is_on, /))]
pub(crate) fn hold_calls(py: Python<'_>, is_on: bool) -> PyResult<bool> {
    let was_on = IS_HOLDING.replace(is_on);
    flush(py).map(|()| was_on)
}

fn flush(py: Python<'_>) -> PyResult<()> {
    let held = HELD.take();
    held.site.map_or(Ok(()), |site| py.detach(|| site.flush()).map_err(raise))
}

/// How a call goes to its stream while calls are held. Outside a batch it would go in the `usual` manner.
#[inline(never)]
pub(crate) fn admit(py: Python<'_>, arrays: &Arrays, usual: Manner) -> PyResult<Manner> {
    let site = arrays.site(py)?;
    // Only PyTorch's code can be watched for reads.
    let can_hold = usual == Manner::Plain && arrays.is_torch_on_gpu();
    let has_room = |held: &Held| held.arrays.len() < MAX_ARRAYS && held.allocated_bytes < MAX_BYTES;
    if !can_hold || !HELD.with_borrow(|held| has_room(held) && held.site.is_none_or(|own| std::ptr::eq(own, site))) {
        flush(py)?;
    }
    if !can_hold {
        return Ok(usual);
    }
    HELD.with_borrow_mut(|held| {
        held.site = Some(site);
        for (array, tensor, _, access) in arrays.entries() {
            held.arrays.push(array.clone_ref(py));
            if access == Access::Fill {
                held.allocated_bytes += tensor.dtype().bytes(tensor.span());
            }
        }
    });
    Ok(Manner::Batched)
}
