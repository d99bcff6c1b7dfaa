//! Devices, kernels, planning and execution. Use them through the `oparg` crate.

// The layers, lowest first. Each imports only from those before it, as `tests/layers.rs` checks.
mod environment;

mod trace;

mod driver;

mod winners;

mod compile;

mod device;

mod plan;

mod planner;

mod call;

pub use call::cache::{CacheStats, PlanCache};
pub use call::debug::StepProfile;
pub use call::executor::Executor;
pub use call::owned_op::OwnedOp;
pub use call::replay::{Recording, Repeatable};
pub use call::tuning::{TunedCandidate, TunedChoice, Tuning};
pub use call::warm_up::WarmUp;
pub use compile::bundle::Bundle;
pub use compile::kernel::{Instance, Kernel, TemplateArgs};
pub use compile::owned_kernel::OwnedKernel;
pub use compile::resources::KernelInfo;
pub use device::Device;
pub use device::communicator::Communicator;
pub use device::event::Event;
#[doc(hidden)]
pub use device::inventory;
pub use device::memory::{MemoryStats, Workspace};
pub use device::stream::Stream;
pub use device::tensor_file::TensorFile;
pub use driver::{Capability, DeviceInfo, Platform};
pub use plan::library::LibraryCall;
pub use planner::declare::Out;
pub use planner::declare::dim::Dim;
pub use planner::declare::tensor_type::TensorType;
pub use planner::param::{Param, ParamKind};
pub use planner::{Fields, Grid, Occupancy, Op, PlanArgs, Planner, TensorMap, Variables};

/// What the other oparg crates need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::call::fronts::{LeftOut, attachment, bind_left_out, duplicate, left_out};
    pub use crate::call::offline::compile_report;
    pub use crate::call::outline;
    pub use crate::call::owned_op::{AnyOp, with_closure};
    pub use crate::call::replay::{is_planned_for, rebind_as};
    pub use crate::call::tuning::promising_workspace;
    pub use crate::compile::kernel::add_template_argument;
    pub use crate::compile::progress::{CompileProgress, compile_progress};
    pub use crate::compile::report::Report;
    pub use crate::compile::watching::{Races, find_races};
    pub use crate::device::lent::LentStream;
    pub use crate::device::memory::faults::{take_untracked_faults, watch_faults};
    pub use crate::driver::host::sanitizer::IS_SANITIZED;
    pub use crate::driver::library::{add_python_path, load_failure};
    pub use crate::planner::declare::{Declaration, apply_rules, description};
    pub use crate::planner::param::absent;
    pub use crate::planner::{attachment_of, is_same_view, planned_group, stand_in_address, with_field};
    pub use crate::winners::format::rewrite_tuning_file;
    pub use crate::winners::settings::default_tuning_file;

    /// For the collective ops, and for the fronts that bring engines of their own.
    pub mod collective {
        pub use crate::device::communicator::agreement::Claims;
        pub use crate::device::communicator::handles::{Lent, borrow_from, find, run};
        pub use crate::device::communicator::transfer::{Engine, HostEngine, Message, Pattern, Reduction, Transfer};
        pub use crate::device::communicator::{handle_of, is_on_gpus, over};
        pub use crate::planner::add_collective;
    }
}

/// All that the code written by `#[op]` names. It is no part of the public API.
#[doc(hidden)]
pub mod __op {
    pub use oparg_core::{Operand, OperandRef, op_attr, op_input, op_output, op_outshape};
    pub use oparg_tensor::{DataType, Result, Scalar, ScalarRef, Tensor, TensorRef};

    pub use crate::call::one_call::run;
    pub use crate::planner::declare::Declared;
    pub use crate::planner::declare::checks::*;
    pub use crate::planner::declare::notes::Notes;
    pub use crate::planner::declare::rules::Rules;
    pub use crate::planner::declare::stand_ins::*;
    pub use crate::{Communicator, Device, Dim, Executor, Op, Param, ParamKind, PlanArgs, Planner, Stream, TensorType};
}

/// Locks a mutex whose data stays valid if a holder panics, as all of this crate's does.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
