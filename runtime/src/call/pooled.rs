//! Reusing the buffers of bindings, so that a warm call allocates nothing.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

use crate::plan::bindings::Bindings;

/// How many executors a thread can hold at once before a new one allocates.
const MAX_SPARE: usize = 1024;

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
