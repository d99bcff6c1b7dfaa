//! Loaded kernels by instance. Threads that ask for the same cold one share one build.

use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use hashbrown::HashMap;
use oparg_tensor::Result;

use super::Function;
use super::variant::Variant;
use crate::{Instance, lock};

type Build = OnceLock<Result<Arc<Function>>>;

#[derive(Default)]
pub(super) struct Functions {
    loaded: RwLock<HashMap<InstanceKey, Arc<Function>>>,
    /// A build leaves this when it ends, so a later call tries a failed one again.
    under_way: Mutex<HashMap<InstanceKey, Arc<Build>>>,
}

impl Functions {
    #[inline]
    pub(super) fn get(&self, probe: &InstanceProbe<'_>) -> Option<Arc<Function>> {
        self.loaded.read().unwrap_or_else(PoisonError::into_inner).get(probe).cloned()
    }

    /// Runs `build`, or waits for the thread that does. No lock is held meanwhile, so other kernels compile too.
    #[cold]
    pub(super) fn build_once(
        &self,
        probe: &InstanceProbe<'_>,
        build: impl FnOnce() -> Result<Function>,
    ) -> Result<Arc<Function>> {
        let shared = {
            let mut under_way = lock(&self.under_way);
            // A build may have ended since the caller looked.
            if let Some(function) = self.get(probe) {
                return Ok(function);
            }
            under_way.entry(probe.to_key()).or_default().clone()
        };
        let build_and_keep = || {
            let built = build().map(Arc::new);
            if let Ok(function) = &built {
                self.loaded.write().unwrap_or_else(PoisonError::into_inner).insert(probe.to_key(), function.clone());
            }
            lock(&self.under_way).remove(probe);
            built
        };
        shared.get_or_init(build_and_keep).clone()
    }
}

/// An instance on one device. It does not keep an owned kernel alive.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct InstanceKey {
    kernel: usize,
    compiler: usize,
    variant: Variant,
}

/// Finds an [`InstanceKey`] without the copy that making one takes. The two hash alike.
#[derive(PartialEq, Hash)]
pub(crate) struct InstanceProbe<'i> {
    kernel: usize,
    compiler: usize,
    variant: &'i Variant,
}

impl<'i> InstanceProbe<'i> {
    /// `compiler` is the address of the compiler that loads it.
    pub(super) fn new(instance: &'i Instance, compiler: usize) -> Self {
        Self { kernel: std::ptr::from_ref(instance.kernel).addr(), compiler, variant: &instance.variant }
    }

    pub(crate) fn to_key(&self) -> InstanceKey {
        InstanceKey { kernel: self.kernel, compiler: self.compiler, variant: self.variant.clone() }
    }
}

impl hashbrown::Equivalent<InstanceKey> for InstanceProbe<'_> {
    fn equivalent(&self, key: &InstanceKey) -> bool {
        (self.kernel, self.compiler, self.variant) == (key.kernel, key.compiler, &key.variant)
    }
}
