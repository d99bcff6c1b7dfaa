//! What varies between calls with one key: addresses and scalar values.

use oparg_tensor::Scalar;
use oparg_tensor::internal::{Binding, Storage};

/// Where one tensor argument is. A call's tensors are numbered in the order of their groups, and a tensor's
/// number is its *slot*.
#[derive(Clone)]
pub(crate) struct BoundTensor {
    pub start: u64,
    pub end: u64,
    pub storage: Option<Storage>,
}

impl BoundTensor {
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
    pub slots: Vec<BoundTensor>,
    /// The scalar inputs, then those that the plan derives from them.
    pub scalars: Vec<Scalar>,
}

impl Bindings {
    /// Should a storage's drop panic, the later ones are leaked. Providing for that would slow every call.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.scalars.clear();
        let len = self.slots.len();
        // SAFETY: the first `len` are initialised, and the list has forgotten them before they are dropped.
        unsafe {
            self.slots.set_len(0);
            for slot in &mut self.slots.spare_capacity_mut()[..len] {
                slot.assume_init_drop();
            }
        }
    }

    #[inline]
    pub(crate) fn push_tensor(&mut self, binding: &Binding) {
        self.slots.push(BoundTensor::new(binding));
    }

    /// Marks every storage as used by a stream. False if a slot has none.
    #[inline]
    pub(crate) fn stamp(&self, stream: u64) -> bool {
        self.slots.iter().all(|slot| slot.storage.as_ref().inspect(|storage| storage.stamp(stream)).is_some())
    }
}
