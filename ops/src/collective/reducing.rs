//! Collectives that combine the ranks' elements.

use oparg_core::{op_input, op_output};
use oparg_macros::op;
use oparg_runtime::internal::collective::{Pattern, Reduction, is_on_gpus};
use oparg_runtime::{Communicator, Dim, Out, Planner, TensorType};
use oparg_tensor::DataType::{self, *};
use oparg_tensor::{Error, ErrorKind, Result, TensorRef};

use super::steps::{add_for_all, by_rank, described, share_of, split_axis, with_dim};
use crate::{COPY, elementwise};

const REDUCIBLE: &[DataType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, Bool];

/// Gives every rank the elementwise reduction of all the ranks' `input`.
///
/// `op` is "sum", "product", "min", "max", or for floats "avg". Integers wrap, and the sum of bools is their "or".
/// On the host, halves are combined in f32 and rounded once.
#[op(in_place(out = input))]
pub fn all_reduce(
    plan: &mut Planner,
    #[dtypes(REDUCIBLE)] input: TensorRef,
    communicator: Communicator,
    #[default("sum")] op: &str,
    #[like(input)] out: Out,
) -> Result<()> {
    let call = format!("all_reduce of {} by {op}", described(input.dtype(), input.dims()));
    // SAFETY: the two are alike, and are apart or the same.
    unsafe { reduce(plan, &communicator, Pattern::AllReduce, op, [input, out], &call) }
}

/// As [`ALL_REDUCE`], but `dim` is cut into an equal part for each rank, which gets only its own.
#[op]
pub fn reduce_scatter(
    plan: &mut Planner,
    #[dtypes(REDUCIBLE)] input: TensorRef,
    communicator: Communicator,
    #[default("sum")] op: &str,
    #[default(0)] dim: i64,
    #[arg(dims(..scattered_dims(input, dim, &communicator)?), dtype(input))] out: Out,
) -> Result<()> {
    let axis = dim.rem_euclid(input.rank() as i64) as usize;
    let call = format!("reduce_scatter of {} by {op} along dim {axis}", described(input.dtype(), input.dims()));
    let parts = by_rank(input, axis, communicator.size())?;
    // SAFETY: the input has a part like the output for each rank, and the two are apart.
    unsafe { reduce(plan, &communicator, Pattern::ReduceScatter, op, [parts, out], &call) }
}

fn scattered_dims(input: TensorType, dim: i64, communicator: &Communicator) -> Result<Vec<Dim>> {
    let axis = split_axis(input, dim)?;
    Ok(with_dim(input, axis, share_of(input, axis, communicator)?))
}

fn reduction_named(op: &str, dtype: DataType) -> Result<Reduction> {
    let Some(reduction) = Reduction::ALL.into_iter().find(|reduction| reduction.name() == op) else {
        let names = Reduction::ALL.map(Reduction::name);
        return Err(Error::invalid(format!("`op` must be one of {names:?}, but is {op:?}")));
    };
    match (reduction, dtype) {
        (Reduction::Average, _) if !dtype.is_float() => {
            Err(Error::new(ErrorKind::WrongType, format!("for \"avg\", `input` must be of floats, but is {dtype}")))
        }
        (Reduction::Sum, Bool) => Ok(Reduction::Max),
        _ => Ok(reduction),
    }
}

/// # Safety
/// As for [`add_for_all`].
unsafe fn reduce(
    plan: &mut Planner,
    communicator: &Communicator,
    pattern: fn(DataType, Reduction) -> Pattern<'static>,
    op: &str,
    [input, out]: [TensorRef; 2],
    call: &str,
) -> Result<()> {
    let (reduction, is_on_host) = (reduction_named(op, input.dtype())?, !is_on_gpus(communicator));
    let divides = reduction == Reduction::Average && is_on_host;
    // The engines lack these dtypes.
    let wide = match input.dtype() {
        I16 => I32,
        F16 | BF16 if is_on_host => F32,
        dtype => dtype,
    };
    let is_widened = wide != input.dtype();
    let mut tensors = [input, out];
    if is_widened {
        tensors[0] = plan.temporary(wide, input.dims())?;
        plan.call(&COPY, (op_input!(input), op_output!(tensors[0])))?;
    }
    if is_widened || divides {
        tensors[1] = plan.temporary(wide, out.dims())?;
    }
    let pattern = pattern(if wide == Bool { U8 } else { wide }, if divides { Reduction::Sum } else { reduction });
    // SAFETY: the caller's promise holds for the temporaries too.
    unsafe { add_for_all(plan, communicator, pattern, tensors.map(Some), call) }?;
    if divides {
        let ranks = plan.derive_scalar(wide, &[], {
            let size = communicator.size() as f64;
            move |_| Ok(size.into())
        })?;
        // SAFETY: the code is one assignment.
        unsafe { elementwise(plan, "y[0] = x[0] / x[1];", wide, (op_input!(tensors[1], ranks), op_output!(out))) }?;
    } else if is_widened {
        plan.call(&COPY, (op_input!(tensors[1]), op_output!(out)))?;
    }
    Ok(())
}
