#![doc = include_str!("../README.md")]

pub use oparg_abi::{OpLibrary, export_ops};
pub use oparg_core::{
    ArgValue, Arguments, ByValue, FromArg, Group, Groups, ImplMode, Kind, OpArg, OpArgContext, TensorList, Zeroed,
    op_attr, op_input, op_memset, op_option, op_output, op_outshape, op_workspace,
};
#[cfg(feature = "graph")]
#[doc(inline)]
pub use oparg_graph as graph;
#[doc(inline)]
pub use oparg_ops as ops;
pub use oparg_runtime::{
    Bundle, CacheStats, Device, DeviceInfo, Event, Executor, Grid, Instance, Kernel, LibraryCall, MemoryStats, Op,
    OwnedKernel, OwnedOp, Param, ParamKind, PlanArgs, PlanCache, Planner, Platform, Recording, Repeatable, StepProfile,
    Stream, TemplateArgs, TensorFile, Workspace, params,
};
pub use oparg_tensor::{
    DataType, Element, Error, ErrorKind, Geometry, Layout, MAX_RANK, Result, Scalar, ScalarRef, Tensor, TensorRef,
    bf16, f16,
};

/// Tests an op against a reference, and finds its smallest failing call. Start from [`Check`](testing::Check).
#[cfg(feature = "testing")]
pub mod testing {
    pub use oparg_testing::{Array, Check, Data, Layout, Random, Trial, devices, indices};
}

/// Runs the code in the manual as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/arguments.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/limits.md")]
#[doc = include_str!("../docs/running.md")]
#[doc = include_str!("../docs/shipping.md")]
#[doc = include_str!("../docs/debugging.md")]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/graphs.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/running-graphs.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/descriptors.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/signatures.md"))]
#[cfg_attr(feature = "testing", doc = include_str!("../docs/testing.md"))]
mod manual {}
