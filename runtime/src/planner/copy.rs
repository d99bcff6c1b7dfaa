//! Copies and clears. They are kernels rather than driver calls, so that they take any strides and
//! a replay can patch them like any other step.

use oparg_core::{op_input, op_output};
use oparg_tensor::internal::{Origin, origin, tensor_ref};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, TensorRef};

use super::{PlanArgs, Planner, is_same_view};
use crate::{Kernel, Op, params};

const SOURCE: &str = include_str!("copy.hip");
static COPY_KERNEL: Kernel = Kernel::hip("copy_strided", SOURCE).launch_early();
static TRANSPOSE_KERNEL: Kernel = Kernel::hip("copy_transposed", SOURCE).launch_early();
static ZERO_KERNEL: Kernel = Kernel::hip("fill_zero", SOURCE).launch_early();

/// A transposing copy gives each block of 256 threads this many squares along each side.
const TILE: usize = 16;

pub(crate) static COPY: Op =
    Op::new("copy", plan_copy).params(params![from: Tensor => to: Tensor]).in_place(&[("to", "from")]);

fn plan_copy(args: &PlanArgs<'_>, plan: &mut Planner) -> Result<()> {
    let from: TensorRef = args.input(0)?;
    let to = plan.output(0, from.dims(), from.dtype())?;
    if from.is_empty() || is_same_view(plan, &from, &to) {
        return Ok(());
    }
    let mut views = [to, from];
    as_unsigned(&mut views)?;
    let (rank, dtype, index) = (views[0].rank(), views[0].dtype(), plan.index_type(&views));

    let width = widest(dtype).min(8);
    let unit_axis = views[1].strides()[..rank - 1].iter().position(|&stride| stride == 1);
    if let Some(axis) = unit_axis.filter(|_| views[1].strides()[rank - 1] != 1) {
        let (to, from) = (views[0].transpose(axis, rank - 2)?, views[1].transpose(axis, rank - 2)?);
        if to.is_vectorizable(width) && from.transpose(rank - 2, rank - 1)?.is_vectorizable(width) {
            let tiles = |axis: usize| to.dims()[axis].div_ceil(width * TILE);
            let count =
                to.dims()[..rank - 2].iter().product::<usize>() * tiles(rank - 2) * tiles(rank - 1) * TILE * TILE;
            let index = if count < 1 << 31 { index } else { DataType::U64 };
            let kernel = TRANSPOSE_KERNEL.instantiate((dtype, width, rank, index));
            // SAFETY: both dims divide into squares of `width`, and the kernel skips squares outside them.
            return unsafe { plan.launch(kernel, plan.grid_for(count), (op_input!(from), op_output!(to))) };
        }
    }
    let (width, [to, from]) = as_vectors(views)?;
    let kernel = COPY_KERNEL.instantiate((dtype, width, rank_class(rank), index));
    // SAFETY: each element of the views starts `width` elements of the tensors that they came from.
    unsafe { plan.launch(kernel, plan.grid_for(to.len()), (op_input!(from), op_output!(to))) }
}

/// Coalesces the views and gives them an unsigned dtype, so that one kernel serves each element size.
fn as_unsigned(views: &mut [TensorRef]) -> Result<()> {
    TensorRef::coalesce(views)?;
    let unsigned = match views[0].dtype().bits() {
        16 => DataType::U16,
        32 => DataType::U32,
        64 => DataType::U64,
        _ => DataType::U8,
    };
    views.iter_mut().try_for_each(|view| view.reinterpret(unsigned).map(|cast| *view = cast))
}

fn widest(dtype: DataType) -> usize {
    16 / dtype.bytes(1)
}

/// A vector width that suits all views, and the views of each vector's first element.
fn as_vectors<const N: usize>(mut views: [TensorRef; N]) -> Result<(usize, [TensorRef; N])> {
    let width = Some(widest(views[0].dtype()))
        .filter(|&width| views.iter().all(|view| view.is_vectorizable(width)))
        .unwrap_or(1);
    for view in &mut views {
        let last = view.rank() - 1;
        *view = view.slice(last, 0..view.dims()[last], width)?;
    }
    Ok((width, views))
}

/// High ranks are rare, so they share one kernel.
fn rank_class(rank: usize) -> usize {
    if rank <= 4 { rank } else { MAX_RANK }
}

impl Planner {
    /// Adds a copy between tensors of equal dims and dtype, with any strides and any overlap. One of a view to
    /// itself adds no step.
    pub fn copy(&mut self, from: TensorRef, to: TensorRef) -> Result<()> {
        to.expect_like(from)?;
        self.call(&COPY, (op_input!(from), op_output!(to))).map(drop)
    }

    /// `tensor` itself if it is contiguous; else a copy in the workspace, to be read only.
    #[inline]
    pub fn contiguous(&mut self, tensor: TensorRef) -> Result<TensorRef> {
        if tensor.is_contiguous() { Ok(tensor) } else { self.copy_to_temporary(tensor) }
    }

    /// Adds a step that fills an output or temporary with zero bytes.
    pub fn zero(&mut self, tensor: TensorRef) -> Result<()> {
        if tensor.may_overlap_itself() {
            return Err(Error::invalid(format!("{tensor} cannot be zeroed, as its elements share memory")));
        }
        if tensor.is_empty() {
            return Ok(());
        }
        let mut views = [tensor];
        as_unsigned(&mut views)?;
        let index = self.index_type(&views);
        let (width, [view]) = as_vectors(views)?;
        let kernel = ZERO_KERNEL.instantiate((view.dtype(), width, rank_class(view.rank()), index));
        // SAFETY: each element of the view starts `width` elements of `tensor`.
        unsafe { self.launch(kernel, self.grid_for(view.len()), op_output!(view)) }
    }

    /// A temporary with the dims, dtype and name of `tensor`.
    pub(super) fn temporary_for(&mut self, tensor: &TensorRef) -> Result<TensorRef> {
        let temporary = self.temporary(tensor.dtype(), tensor.dims())?;
        Ok(tensor_ref(*temporary.geometry(), Origin { label: origin(tensor).label, ..*origin(&temporary) }))
    }

    pub(super) fn copy_to_temporary(&mut self, tensor: TensorRef) -> Result<TensorRef> {
        let copy = self.temporary_for(&tensor)?;
        self.copy(tensor, copy)?;
        // Writing to the copy would silently miss the original.
        Ok(tensor_ref(*copy.geometry(), Origin { writable: false, ..*origin(&copy) }))
    }
}
