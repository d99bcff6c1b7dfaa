//! Joining tensors.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Kernel, Out, Planner, TensorType};
use oparg_tensor::{Error, Layout, Result, TensorRef};
use smallvec::SmallVec;

use crate::COPY;
use crate::support::any_dtype::memory_order;
use crate::support::dtypes::{WHOLE_BYTES, promote};
use crate::support::rows::as_rows;
use crate::support::views::{as_widest_bits, suggested_layout};

static KERNEL: Kernel = Kernel::hip("cat", include_str!("cat.hip")).launch_early();

/// How many tensors a launch can take. Both are powers of two; the larger fills 3 KiB of parameters.
const FEW: usize = 4;
const MANY: usize = 128;

/// Joins `tensors` along `dim`, in the dtype that holds them all. Their other dims must be equal.
///
/// As in PyTorch, a tensor of dims `[0]` may be among any others.
#[op]
pub fn cat(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] mut tensors: Vec<TensorRef>,
    #[default(0)] dim: i64,
    #[arg(like(joined(&tensors, dim)?), follows(shared_layout(&tensors)))] mut out: Out,
) -> Result<()> {
    tensors.retain(|tensor| tensor.dims() != [0]);
    let Some(lead) = tensors.first() else { return Ok(()) };
    let axis = lead.axis(dim)?;
    let differs = |tensor: &&TensorRef| (0..lead.rank()).any(|at| at != axis && tensor.dims()[at] != lead.dims()[at]);
    if let Some(&tensor) = tensors.iter().find(differs) {
        return Err(mismatch(tensor.into(), (*lead).into(), axis));
    }
    if out.is_empty() {
        return Ok(());
    }

    let order = memory_order(out);
    let axis = order.iter().take_while(|&&own| own != axis).count();
    for tensor in tensors.iter_mut().chain([&mut out]) {
        *tensor = tensor.permute(&order)?;
    }

    // Seen as rows, each tensor fills a range of the output's columns.
    let rows: usize = out.dims()[..axis].iter().product();
    let rows_of = |tensor: TensorRef| as_rows(tensor, tensor.len() / rows);
    if rows_of(out).is_none() {
        out = plan.contiguous_target(out)?;
    }
    let mut parts = SmallVec::<[TensorRef; FEW + 1]>::new();
    let flush = |plan: &mut Planner, parts: &mut SmallVec<_>, range: std::ops::Range<usize>| {
        if !range.is_empty() {
            let target = out.slice(axis, range, 1)?;
            parts.push(target.reshape(&[rows, target.len() / rows])?);
            join_rows(plan, parts)?;
            parts.clear();
        }
        Ok::<_, Error>(())
    };
    let (mut done, mut next) = (0, 0);
    for &tensor in tensors.iter().filter(|tensor| !tensor.is_empty()) {
        let len = tensor.dims()[axis];
        let part = rows_of(tensor).filter(|_| tensor.dtype() == out.dtype());
        if part.is_none() || parts.len() == MANY {
            flush(plan, &mut parts, done..next)?;
            done = next;
        }
        if let Some(part) = part {
            parts.push(part);
        } else {
            plan.call(&COPY, (op_input!(tensor), op_output!(out.narrow(axis, next, len)?)))?;
            done += len;
        }
        next += len;
    }
    flush(plan, &mut parts, done..next)
}

fn joined(tensors: &[TensorType], dim: i64) -> Result<TensorType> {
    let first = tensors.first().ok_or_else(|| Error::invalid("`tensors` must not be an empty list"))?;
    let dtype = tensors.iter().try_fold(first.dtype(), |dtype, tensor| promote(dtype, tensor.dtype()))?;
    // Among vectors an empty one changes no sum, so their sizes, which may be symbols, need not be asked about.
    let are_vectors = tensors.iter().all(|tensor| tensor.rank() == 1) && matches!(dim, 0 | -1);
    let mut parts = tensors.iter().filter(|tensor| are_vectors || tensor.dims() != [0]);
    let Some(lead) = parts.next() else { return TensorType::new(dtype, &[0.into()]) };
    let axis = lead.axis(dim).map_err(|error| error.context(lead))?;
    let mut dims = lead.dims().to_vec();
    for part in parts {
        if part.rank() != lead.rank() {
            return Err(mismatch(*part, *lead, axis));
        }
        dims[axis] = dims[axis] + part.dims()[axis];
    }
    TensorType::new(dtype, &dims)
}

fn mismatch(tensor: TensorType, lead: TensorType, axis: usize) -> Error {
    let (expected, found) = (lead.dims(), tensor.dims());
    Error::invalid(format!(
        "{tensor} must have the dims of {lead} {expected:?} except in dim {axis}, but has {found:?}"
    ))
}

/// Channels last only if every tensor is.
fn shared_layout(tensors: &[TensorRef]) -> Layout {
    let layouts = tensors.iter().map(|&tensor| suggested_layout(&[tensor]));
    layouts.reduce(|first, other| if first == other { first } else { Layout::Nd }).unwrap_or(Layout::Nd)
}

/// One launch. `views` are the parts and then their target, all as rows.
fn join_rows(plan: &mut Planner, views: &mut [TensorRef]) -> Result<()> {
    let width = as_widest_bits(views)?;
    let index = plan.index_type(views);
    let (out, parts) = views.split_last().expect("there is a target");
    let stride = |view: &TensorRef| if view.dims()[0] > 1 { view.strides()[0] / width } else { 0 };
    let (mut starts, mut strides, mut columns) = (SmallVec::<[usize; FEW]>::new(), SmallVec::<[usize; FEW]>::new(), 0);
    for part in parts {
        starts.push(columns);
        strides.push(stride(part));
        columns += part.dims()[1] / width;
    }

    // Without whole vectors, a GPU thread takes several elements, to keep enough loads in flight.
    let items = if width == 1 && plan.device().info().warp_size > 1 { 8 } else { 1 };
    let capacity = [2, FEW].into_iter().find(|&capacity| parts.len() <= capacity).unwrap_or(MANY);
    let kernel = KERNEL.instantiate((out.dtype(), width, items, capacity, index));
    let rows = out.dims()[0];
    // SAFETY: all views have `rows` rows of neighbouring elements, aligned for `width`, and `out` has the columns of all.
    unsafe {
        plan.launch(
            kernel,
            plan.grid_for((rows * columns).div_ceil(items)),
            (op_input!(parts), op_output!(*out), op_attr!(&starts[..], &strides[..], rows, columns, stride(out))),
        )
    }
}
