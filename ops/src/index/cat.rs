//! Joining tensors.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Error, MAX_RANK, Result, Tensor, TensorRef};
use smallvec::SmallVec;

use crate::support::dtypes::{NUMBERS_AND_BOOL, promote};
use crate::support::rows::as_rows;
use crate::support::views::widen_to_words;
use crate::{COPY, only};

static KERNEL: Kernel = Kernel::hip("cat", include_str!("cat.hip")).launch_early();

/// How many tensors a launch can take. Both are powers of two; the larger fills 3 KiB of parameters.
const FEW: usize = 4;
const MANY: usize = 128;

/// Joins `tensors` along `dim`, in the dtype that holds them all. Their other dims must be equal.
///
/// As in PyTorch, a tensor of dims `[0]` may be among any others.
pub static CAT: Op = Op::new("cat", plan_cat).params(params![tensors: Tensors, dim: Int? => out: Tensor]);

/// Phase one of [`CAT`].
pub fn cat_get_workspace_size(device: &Device, tensors: &[&Tensor], dim: i64, out: &Tensor) -> Result<Executor> {
    CAT.get_workspace_size(device, (op_input!(tensors), op_attr!(dim), op_output!(out)))
}

/// [`CAT`] in one call.
pub fn cat(stream: &Stream, tensors: &[&Tensor], dim: i64) -> Result<Tensor> {
    only(CAT.run(stream, (op_input!(tensors), op_attr!(dim))))
}

fn plan_cat(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let mut tensors: Vec<TensorRef> = args.input(0)?;
    let first = tensors.first().ok_or_else(|| Error::invalid("`tensors` must not be an empty list"))?;
    let dtype = tensors.iter().try_fold(first.dtype(), |dtype, tensor| {
        tensor.expect_dtype(NUMBERS_AND_BOOL).map(|own| promote(dtype, own.dtype()))
    })?;
    tensors.retain(|tensor| tensor.dims() != [0]);
    let Some(lead) = tensors.first() else { return plan.output(0, &[0], dtype).map(drop) };
    let axis = lead.axis(args.attr::<Option<i64>>(0)?.unwrap_or(0)).map_err(|error| error.context(lead))?;
    let dims = joined_dims(&tensors, axis)?;
    let mut out = plan.output(0, &dims, dtype)?;
    if out.is_empty() {
        return Ok(());
    }

    // Seen as rows, each tensor fills a range of the output's columns.
    let rows: usize = dims[..axis].iter().product();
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
        let part = rows_of(tensor).filter(|_| tensor.dtype() == dtype);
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

fn joined_dims(tensors: &[TensorRef], axis: usize) -> Result<SmallVec<[usize; MAX_RANK]>> {
    let lead = tensors[0];
    let mut dims = SmallVec::from_slice(lead.dims());
    for tensor in &tensors[1..] {
        if tensor.rank() != lead.rank() || (0..lead.rank()).any(|at| at != axis && tensor.dims()[at] != dims[at]) {
            return Err(Error::invalid(format!(
                "{tensor} must have the dims of {lead} {:?} except in dim {axis}, but has {:?}",
                lead.dims(),
                tensor.dims()
            )));
        }
        dims[axis] = usize::saturating_add(dims[axis], tensor.dims()[axis]);
    }
    Ok(dims)
}

/// One launch. `views` are the parts and then their target, all as rows.
fn join_rows(plan: &mut Planner, views: &mut [TensorRef]) -> Result<()> {
    let width = widen_to_words(views)?;
    let index = plan.index_type(views);
    let (out, parts) = views.split_last().expect("there is a target");
    let stride = |view: &TensorRef| if view.dims()[0] > 1 { view.strides()[0] / width } else { 0 };
    let (mut starts, mut strides, mut columns) = (SmallVec::<[usize; FEW]>::new(), SmallVec::<[usize; FEW]>::new(), 0);
    for part in parts {
        starts.push(columns);
        strides.push(stride(part));
        columns += part.dims()[1] / width;
    }

    // Without whole vectors, a GPU thread takes several words, to keep enough loads in flight.
    let items = if width == 1 && plan.device().info().warp_size > 1 { 8 } else { 1 };
    let capacity = [2, FEW].into_iter().find(|&capacity| parts.len() <= capacity).unwrap_or(MANY);
    let kernel = KERNEL.instantiate((out.dtype(), width, items, capacity, index));
    let rows = out.dims()[0];
    // SAFETY: all views have `rows` rows of neighbouring words, aligned for `width`, and `out` has the columns of all.
    unsafe {
        plan.launch(
            kernel,
            plan.grid_for((rows * columns).div_ceil(items)),
            (op_input!(parts), op_output!(*out), op_attr!(&starts[..], &strides[..], rows, columns, stride(out))),
        )
    }
}
