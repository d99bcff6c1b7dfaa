//! The memory that PyTorch already knows one stream to use.
//!
//! `record_stream` costs more than the rest of a call's arguments, and holds until the memory is freed. So an address
//! need not be recorded again while the storage that it was recorded for is alive.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use super::place_of;

const PLACE_BITS: u32 = 9;
/// Remembering costs as much as recording, so a place whose entry was never of use is left empty this many times.
const PATIENCE: u8 = 16;

#[derive(Default)]
struct Entry {
    address: u64,
    storage: Option<Py<PyWeakrefReference>>,
    was_useful: bool,
    turns_to_skip: u8,
}

/// A table with one place for each hash of an address. It is empty until it is first used.
#[derive(Default)]
pub(super) struct RecordedUses(Mutex<Vec<Entry>>);

impl RecordedUses {
    /// No Python code may run while it is held.
    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if entries.is_empty() {
            entries.resize_with(1 << PLACE_BITS, Entry::default);
        }
        entries
    }

    #[inline]
    pub(super) fn has(&self, py: Python<'_>, address: u64) -> bool {
        let entry = &mut self.entries()[place_of(address, PLACE_BITS)];
        let is_alive = |storage: &Py<PyWeakrefReference>| storage.bind(py).upgrade().is_some();
        let is_known = entry.address == address && entry.storage.as_ref().is_some_and(is_alive);
        entry.was_useful |= is_known;
        is_known
    }

    pub(super) fn add(&self, tensor: &Bound<'_, PyAny>, address: u64) -> PyResult<()> {
        {
            let entry = &mut self.entries()[place_of(address, PLACE_BITS)];
            if entry.storage.take().is_some() && !entry.was_useful {
                entry.turns_to_skip = PATIENCE;
            }
            if let Some(left) = entry.turns_to_skip.checked_sub(1) {
                entry.turns_to_skip = left;
                return Ok(());
            }
        }
        let storage = PyWeakrefReference::new(&tensor.call_method0(intern!(tensor.py(), "untyped_storage"))?)?;
        self.entries()[place_of(address, PLACE_BITS)] =
            Entry { address, storage: Some(storage.unbind()), ..Entry::default() };
        Ok(())
    }
}
