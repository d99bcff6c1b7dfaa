//! What varies between calls with one key: addresses and scalar values.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use oparg_tensor::Scalar;
use oparg_tensor::internal::{Binding, Storage};

/// How many executors a thread can hold at once before a new one allocates.
const MAX_SPARE: usize = 1024;

/// Where one tensor argument is. A call's tensors are numbered in the order of their groups.
#[derive(Clone)]
pub(crate) struct Slot {
    pub start: u64,
    pub end: u64,
    pub storage: Option<Storage>,
}

impl Slot {
    #[inline]
    pub(crate) fn new(binding: &Binding) -> Self {
        Self { start: binding.start, end: binding.end, storage: binding.storage.clone() }
    }

    #[inline]
    pub(crate) fn intersects(&self, start: u64, end: u64) -> bool {
        self.start < end && start < self.end
    }
}

#[derive(Clone, Default)]
pub(crate) struct Bindings {
    pub slots: Vec<Slot>,
    /// The scalar inputs, then those that the plan derives from them.
    pub scalars: Vec<Scalar>,
}

impl Bindings {
    #[cold]
    pub(super) fn boxed() -> Box<Self> {
        Box::default()
    }

    #[inline]
    pub(crate) fn push_tensor(&mut self, binding: &Binding) {
        self.slots.push(Slot::new(binding));
    }

    /// Marks every storage as used by a stream. False if a slot has none.
    #[inline]
    pub(crate) fn stamp(&self, stream: u64) -> bool {
        self.slots.iter().all(|slot| slot.storage.as_ref().inspect(|storage| storage.stamp(stream)).is_some())
    }
}

/// Bindings whose buffers go back to the thread for the next call.
pub(crate) struct Pooled(ManuallyDrop<Box<Bindings>>);

impl Pooled {
    #[inline]
    pub(super) fn new(bindings: Box<Bindings>) -> Self {
        Self(ManuallyDrop::new(bindings))
    }
}

impl Deref for Pooled {
    type Target = Bindings;

    #[inline]
    fn deref(&self) -> &Bindings {
        &self.0
    }
}

impl DerefMut for Pooled {
    #[inline]
    fn deref_mut(&mut self) -> &mut Bindings {
        &mut self.0
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let mut bindings = unsafe { ManuallyDrop::take(&mut self.0) };
        bindings.slots.clear();
        bindings.scalars.clear();
        super::with_local(|local| {
            if local.spare.len() < MAX_SPARE {
                local.spare.push(bindings);
            }
        });
    }
}
