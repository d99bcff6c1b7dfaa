//! Picking entries by index.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Device, Executor, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, Tensor, TensorRef};
use smallvec::SmallVec;

use crate::only;
use crate::support::dtypes::NUMBERS_AND_BOOL;
use crate::support::views::{reshaped_input, widen_to_words};

static KERNEL: Kernel = Kernel::hip("index_select", include_str!("index_select.hip")).launch_early();

const INDICES: &[DataType] = &[DataType::I32, DataType::I64];

/// The entries of `input` along `dim` that `index` names. `index` is i32 or i64, of rank 0 or 1.
///
/// An index that is negative or too large gives zeros, and the next wait for the stream fails.
pub static INDEX_SELECT: Op =
    Op::new("index_select", plan_index_select).params(params![input: Tensor, dim: Int, index: Tensor => out: Tensor]);

/// Phase one of [`INDEX_SELECT`].
pub fn index_select_get_workspace_size(
    device: &Device,
    input: &Tensor,
    dim: i64,
    index: &Tensor,
    out: &Tensor,
) -> Result<Executor> {
    INDEX_SELECT.get_workspace_size(device, (op_input!(input, index), op_attr!(dim), op_output!(out)))
}

/// [`INDEX_SELECT`] in one call.
pub fn index_select(stream: &Stream, input: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    only(INDEX_SELECT.run(stream, (op_input!(input, index), op_attr!(dim))))
}

/// The row of the matrix `weight` for each index in `input`, which is i32 or i64 and has any dims.
///
/// A bad index is treated as in [`INDEX_SELECT`].
pub static EMBEDDING: Op =
    Op::new("embedding", plan_embedding).params(params![input: Tensor, weight: Tensor => out: Tensor]);

/// Phase one of [`EMBEDDING`].
pub fn embedding_get_workspace_size(
    device: &Device,
    input: &Tensor,
    weight: &Tensor,
    out: &Tensor,
) -> Result<Executor> {
    EMBEDDING.get_workspace_size(device, (op_input!(input, weight), op_output!(out)))
}

/// [`EMBEDDING`] in one call.
pub fn embedding(stream: &Stream, input: &Tensor, weight: &Tensor) -> Result<Tensor> {
    only(EMBEDDING.run(stream, op_input!(input, weight)))
}

fn plan_index_select(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let index = args.input::<TensorRef>(1)?.expect_dtype(INDICES)?;
    if index.rank() > 1 {
        return Err(Error::invalid(format!("{index} must have rank 0 or 1, but has dims {:?}", index.dims())));
    }
    if input.rank() == 0 && index.len() != 1 {
        return Err(Error::invalid(format!(
            "{input} has rank 0, so {index} must have 1 element, but has {}",
            index.len()
        )));
    }
    let table = if input.rank() == 0 { input.unsqueeze(0)? } else { input };
    let axis = table.axis(args.attr(0)?).map_err(|error| error.context(input))?;
    let mut dims = SmallVec::<[usize; MAX_RANK]>::from_slice(table.dims());
    dims[axis] = index.len();
    let out = plan.output(0, &dims[..input.rank()], input.dtype())?;
    gather(plan, table, axis, index, out, "each `index` must be at least 0 and less than the size of `dim` in `input`")
}

fn plan_embedding(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(INDICES)?;
    let weight = args.input::<TensorRef>(1)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let &[_, columns] = weight.dims() else {
        return Err(Error::invalid(format!("{weight} must have rank 2, but has dims {:?}", weight.dims())));
    };
    let dims: SmallVec<[usize; MAX_RANK]> = input.dims().iter().copied().chain([columns]).collect();
    let out = plan.output(0, &dims, weight.dtype())?;
    gather(plan, weight, 0, input, out, "each index in `input` must be at least 0 and less than the rows of `weight`")
}

/// Fills `out` with the entries of `table` along `axis`. A bad one of `ids` raises the fault `rule`.
fn gather(
    plan: &mut Planner,
    table: TensorRef,
    axis: usize,
    ids: TensorRef,
    out: TensorRef,
    rule: &'static str,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (outer, inner) = (table.dims()[..axis].iter().product(), table.dims()[axis + 1..].iter().product());
    let table = reshaped_input(plan, table, &[outer, table.dims()[axis], inner])?;
    let ids = reshaped_input(plan, ids, &[ids.len()])?;
    let dims = [outer, ids.len(), inner];
    let mut views = [table, out.reshape(&dims).or_else(|_| plan.contiguous_target(out)?.reshape(&dims))?];
    let width = widen_to_words(&mut views)?;
    let ([table, out], fault) = (views, plan.fault(rule)?);
    let kernel = KERNEL.instantiate((out.dtype(), width, ids.dtype(), plan.index_type(&[table, ids, out])));
    // SAFETY: the views are aligned for `width`, and the kernel checks each index before it reads with it.
    unsafe {
        plan.launch(
            kernel,
            plan.grid_for(out.len() / width),
            (op_input!(table, ids), op_output!(out), op_workspace!(fault)),
        )
    }
}
