//! Emulated GPUs behind HSA, the interface on which AMD's HIP runtime is built. It is for tests only.
//!
//! `scripts/with-hip` loads it ahead of `libhsa-runtime64`, whose functions it then replaces. Those that it lacks stay
//! the real library's, which was never started and says so.
//!
//! `OPARG_HSA_GPUS` lists the GPUs, as in `gfx942:sramecc+:xnack-,gfx1100`, and `OPARG_HSA_COMGR` is comgr's file.
//!
//! Numbers, layouts and signatures follow `hsa.h` and `hsa_ext_amd.h`. Most handles are pointers, so they appear here
//! as references, and a function ignores any trailing arguments that it does not declare.

mod agents;
mod executables;
mod handlers;
mod memory;
mod queues;
mod signals;
mod system;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
struct Status(u32);

impl Status {
    const SUCCESS: Self = Self(0);
    const INVALID_ARGUMENT: Self = Self(0x1001);
    const OUT_OF_RESOURCES: Self = Self(0x1008);
    const INVALID_CODE_OBJECT: Self = Self(0x1010);
    const INVALID_SYMBOL_NAME: Self = Self(0x1013);
    const EXCEPTION: Self = Self(0x1016);
}

/// Where HIP wants the answer to a question. Only HIP makes one, with room for the type that HSA gives that answer.
#[repr(transparent)]
struct Answer(*mut u8);

impl Answer {
    fn give<T>(self, value: T) -> Status {
        // SAFETY: each caller passes the type that the header names.
        unsafe { self.0.cast::<T>().write_unaligned(value) };
        Status::SUCCESS
    }

    fn give_bytes(self, bytes: &[u8]) -> Status {
        // SAFETY: each caller stays within the length that the header names.
        unsafe { self.0.copy_from(bytes.as_ptr(), bytes.len()) };
        Status::SUCCESS
    }
}

/// HIP's own pointer, which goes back to it with each callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct UserData(usize);

/// Shows HIP each item, until it has seen enough.
fn visit<T>(items: impl IntoIterator<Item = T>, callback: impl FnMut(T) -> Status) -> Status {
    items.into_iter().map(callback).find(|&status| status != Status::SUCCESS).unwrap_or(Status::SUCCESS)
}

/// Defines functions that have nothing to do here.
macro_rules! succeed {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $crate::Status {
            $crate::Status::SUCCESS
        }
    )*};
}
use succeed;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
