#![doc = include_str!("../README.md")]

pub use oparg_abi::{OpLibrary, export_ops};
pub use oparg_core::{
    ArgValue, Arguments, ByValue, FromArg, Group, Groups, ImplMode, Kind, MemoryFormat, OpArg, OpArgContext,
    OperandRef, TensorList, Zeroed, op_attr, op_input, op_memset, op_option, op_output, op_outshape, op_workspace,
};
#[cfg(feature = "graph")]
#[doc(inline)]
pub use oparg_graph as graph;
/// Declares an op from one function, whose body is its planner. The manual's page `docs/declaring.md` has every attribute.
///
/// ```
/// use oparg::{Out, Planner, Result, TensorRef, op};
///
/// /// Each matrix of a batch, transposed.
/// #[op]
/// pub fn transpose(
///     plan: &mut Planner,
///     #[dims(..batch, rows, columns)] x: TensorRef,
///     #[arg(dims(..batch, columns, rows), dtype(x))] out: Out,
/// ) -> Result<()> {
///     plan.copy(x.transpose(batch.len(), batch.len() + 1)?, out)
/// }
/// ```
///
/// That gives the static [`Op`] `TRANSPOSE`, phase one as `transpose_get_workspace_size(&device, &x, &out)`, and both
/// phases as `transpose(&stream, &x)`.
///
/// | on a parameter | says |
/// |---|---|
/// | `dims(…)`, `dtype(…)`, `like(…)` | what an input must have, or what an output gets, in terms of [`TensorType`] and [`Dim`] |
/// | `dtypes(…)` | the dtypes that it may have |
/// | `contiguous` | that the body gets it contiguous |
/// | `default(…)`, `keyword_only`, `rust(…)` | how callers give it |
/// | `when(…)`, `dynamic`, `follows(…)` | whether an output is made, that its shape depends on data, and its strides |
/// | `updates(input)` | that an output is that input, written in place |
/// | `arg(…, …)` | several of these |
///
/// The options are `#[op(in_place(out = x | y))]` and `#[op(functions = false)]`.
pub use oparg_macros::op;
#[doc(inline)]
pub use oparg_ops as ops;
#[doc(hidden)]
pub use oparg_runtime::__op;
pub use oparg_runtime::{
    Bundle, CacheStats, Capability, Communicator, Device, DeviceInfo, Dim, Event, Executor, Fields, Grid, Instance,
    Kernel, KernelInfo, LibraryCall, MemoryStats, Occupancy, Op, Out, OwnedKernel, OwnedOp, Param, ParamKind, PlanArgs,
    PlanCache, Planner, Platform, Recording, Repeatable, StepProfile, Stream, TemplateArgs, TensorFile, TensorMap,
    TensorType, TunedCandidate, TunedChoice, Tuning, Variables, WarmUp, Workspace, params,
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
#[doc = include_str!("../docs/declaring.md")]
#[doc = include_str!("../docs/kernels.md")]
#[doc = include_str!("../docs/launching.md")]
#[doc = include_str!("../docs/limits.md")]
#[doc = include_str!("../docs/running.md")]
#[doc = include_str!("../docs/tuning.md")]
#[doc = include_str!("../docs/shipping.md")]
#[doc = include_str!("../docs/debugging.md")]
#[doc = include_str!("../docs/collectives.md")]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/graphs.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/running-graphs.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/descriptors.md"))]
#[cfg_attr(feature = "graph", doc = include_str!("../docs/signatures.md"))]
#[cfg_attr(feature = "testing", doc = include_str!("../docs/porting.md"))]
#[cfg_attr(feature = "testing", doc = include_str!("../docs/testing.md"))]
mod manual {}
