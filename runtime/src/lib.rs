//! Devices, kernels, planning and execution. Use them through the `oparg` crate.

mod bundle;
mod call;
mod compile;
mod debug;
mod device;
mod driver;
mod environment;
mod event;
mod executor;
mod kernel;
mod memory;
mod op;
mod param;
mod plan;
mod replay;
mod stream;
#[doc(hidden)]
pub mod survey;
mod tensor_file;

pub use bundle::Bundle;
pub use call::cache::{CacheStats, PlanCache};
pub use debug::StepProfile;
pub use device::{Device, DeviceInfo, Platform};
pub use event::Event;
pub use executor::Executor;
pub use kernel::{Instance, Kernel, TemplateArgs};
pub use memory::{MemoryStats, Workspace};
pub use op::Op;
pub use param::{Param, ParamKind};
pub use plan::{Grid, LibraryCall, PlanArgs, Planner};
pub use replay::{Recording, Repeatable};
pub use stream::Stream;
pub use tensor_file::TensorFile;

/// What the other oparg crates need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::call::outline;
    pub use crate::driver::host::sanitizer::IS_SANITIZED;
    pub use crate::memory::faults::{take_untracked_faults, watch_faults};
    pub use crate::param::absent;
    pub use crate::plan::{is_same_view, planned_group};
    pub use crate::replay::is_planned_for;
}

/// Locks a mutex whose data stays valid if a holder panics, as all of this crate's does.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
