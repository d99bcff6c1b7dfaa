//! Copies to and from the form that products on matrix cores take.
//!
//! They read channels in vectors. A tensor whose channels are not so is *packed* first: copied, some images at a time,
//! with zeros after each group's channels.

use bytemuck::{Pod, Zeroable};
use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, MAX_RANK, Result, TensorRef};

use super::correlation::Correlation;
use super::slices::workspace_budget;
use crate::ADD;
use crate::support::divisor::{self, Divisor};
use crate::window::sliding::{self, USUAL_RANK, Window, channels, has_inner_channels};

const SOURCE: &str = include_str!("packing.hip");
const HEADERS: &[(&str, &str)] = &[sliding::HEADERS[0], divisor::HEADER];
static PACK: Kernel = Kernel::hip("pack", SOURCE).headers(HEADERS).launch_early();
static FOLD: Kernel = Kernel::hip("fold", SOURCE).headers(HEADERS).launch_early();
static ADD_PARTS: Kernel = Kernel::hip("add_parts", SOURCE).headers(HEADERS).launch_early();

/// The halves in a vector.
pub(super) const WIDTH: usize = 8;
pub(super) const LAST: usize = USUAL_RANK - 1;
/// The rows that a thread of `fold` takes.
const FOLD_ROWS: usize = 4;
/// The threads that keep a multiprocessor's loads in flight.
const BUSY_THREADS: usize = 512;

/// Whether a packed copy of each image would have few enough vectors to count in 31 bits.
pub(super) fn can_pack(whole: &Correlation) -> bool {
    let image = |view: TensorRef| view.len() / view.dims()[0];
    whole.input.rank() == USUAL_RANK && image(whole.input).max(image(whole.output)).max(whole.filter.len()) < 1 << 31
}

pub(super) fn is_packed(view: &TensorRef, groups: usize) -> bool {
    view.is_vectorizable(WIDTH) && (channels(view) / groups).is_multiple_of(WIDTH)
}

/// The channels of a packed copy.
pub(super) fn padded_channels(view: &TensorRef, groups: usize) -> usize {
    groups * (channels(view) / groups).next_multiple_of(WIDTH)
}

/// Which operand of a product a copy is for. The two sides' pieces of an f32 differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Packing {
    near_vectors: Divisor,
    space: [Divisor; 3],
    far_vectors: Divisor,
    group_vectors: Divisor,
    reads: Divisor,
    taps: [Divisor; 3],
    count: u32,
}

/// Fills `to`, a view of `[pieces, images, space…, groups, channels]` in vectors, with zeros wherever `from` ends. An
/// f32 becomes 3 or 6 pieces of bf16. With a `fold`, the channels of each place are all that this window reads there.
pub(super) fn pack(
    plan: &mut Planner,
    from: TensorRef,
    to: TensorRef,
    fold: Option<&Window>,
    side: Side,
) -> Result<()> {
    let dims = to.dims();
    let (pieces, groups, group_vectors) = (dims[0], dims[5], dims[6] / WIDTH);
    let vectors = groups * group_vectors;
    // Where a channel's places are neighbours, a warp reads runs of them, and still writes whole sectors.
    let near = if fold.is_some() || has_inner_channels(&from) { vectors } else { 2 - vectors % 2 };
    let space = [dims[2], dims[3].div_ceil(if fold.is_some() { FOLD_ROWS } else { 1 }), dims[4]];
    let count = dims[1] * space.iter().product::<usize>() * vectors;
    let packing = ByValue(Packing {
        near_vectors: Divisor::new(near),
        space: space.map(Divisor::new),
        far_vectors: Divisor::new(vectors / near),
        group_vectors: Divisor::new(group_vectors),
        reads: Divisor::new(channels(&from) / groups),
        taps: [1, 2, 3].map(|axis| Divisor::new(fold.map_or(1, |fold| fold.0[axis].taps as usize))),
        count: count as u32,
    });
    let (from, to) = match pieces {
        1 => (from.reinterpret(DataType::U16)?, to.reinterpret(DataType::U16)?),
        _ => (from, to),
    };
    let (types, form) = ((from.dtype(), to.dtype()), (pieces, pieces > 1 && side == Side::Left));
    let (views, grid) = ((op_input!(from), op_output!(to)), plan.grid_for(count));
    // SAFETY: the digits cover `to`, whose vectors are aligned, and the kernels check each place that they read.
    unsafe {
        match fold {
            Some(fold) => {
                let kernel = FOLD.instantiate((types, form, FOLD_ROWS));
                plan.launch(kernel, grid, (views, op_attr!(packing, fold.argument())))
            }
            None => {
                let kernel = PACK.instantiate((types, plan.index_type(&[from, to]), form));
                plan.launch(kernel, grid, (views, op_attr!(packing)))
            }
        }
    }
}

/// A contiguous packed copy of halves.
pub(super) fn packed_copy(plan: &mut Planner, view: TensorRef, groups: usize) -> Result<TensorRef> {
    let (outer, padded) = (&view.dims()[..LAST], padded_channels(&view, groups));
    let copy = plan.temporary(view.dtype(), &[&[1], outer, &[groups, padded / groups]].concat())?;
    pack(plan, view, copy, None, Side::Left)?;
    copy.reshape(&[outer, &[padded]].concat())
}

/// Parts of the batch whose copies, of `halves` in all, each stay within the budget; or else single images.
pub(super) fn batches(plan: &Planner, whole: &Correlation, halves: usize) -> Result<Vec<Correlation>> {
    let count = whole.input.dims()[0];
    let each = count.div_ceil(halves.div_ceil(workspace_budget(plan) / 2).max(1));
    let part = |first: usize| {
        let (len, mut window) = (each.min(count - first), whole.window.clone());
        window.0[0].outputs = len as i64;
        let (input, output) = (whole.input.narrow(0, first, len)?, whole.output.narrow(0, first, len)?);
        Ok(Correlation { input, output, window, ..*whole })
    };
    (0..count).step_by(each).map(part).collect()
}

/// Writes the sum of `parts` along their first dim to `out`, in a fixed order. Their last dim has a stride of 1.
pub(super) fn add_parts(plan: &mut Planner, parts: TensorRef, out: TensorRef) -> Result<()> {
    let (info, last, count) = (plan.device().info(), out.rank() - 1, parts.dims()[0]);
    let sector = 32 / parts.dtype().bytes(1);
    let width = [sector, sector / 2].into_iter().find(|&width| parts.is_vectorizable(width)).unwrap_or(1);
    let starts = |view: TensorRef| view.slice(last, 0..view.dims()[last], width);
    let mut views = [starts(out)?, starts(parts.select(0, 0)?)?];
    TensorRef::coalesce(&mut views)?;
    let [targets, first] = views;

    let wanted = (info.multiprocessors * BUSY_THREADS / targets.len()).min(count / 2);
    let sharers = 1usize << wanted.clamp(1, info.warp_size).ilog2();
    let rank = if targets.rank() <= 3 { 3 } else { MAX_RANK };
    let types = (parts.dtype(), out.dtype(), plan.index_type(&[parts, out]));
    let kernel = ADD_PARTS.instantiate((types, rank, width, out.is_vectorizable(width)));
    let steps = (if count > 1 { parts.strides()[0] } else { 0 }, if width > 1 { out.strides()[last] } else { 0 });
    let arguments = (op_input!(first), op_output!(targets), op_attr!(count, steps.0, steps.1, sharers));
    // SAFETY: each element of the views starts `width` elements of `out` and of every part, and vectors are aligned.
    unsafe { plan.launch(kernel, plan.grid_for(targets.len() * sharers), arguments) }
}

/// The parts of all `batches` as those of one. `parts_of` gives one batch's, in f32.
pub(super) fn parts_of_all(
    plan: &mut Planner,
    batches: &[Correlation],
    mut parts_of: impl FnMut(&mut Planner, &Correlation) -> Result<TensorRef>,
) -> Result<TensorRef> {
    if let [only] = batches {
        return parts_of(plan, only);
    }
    let mut total = None;
    for batch in batches {
        let parts = parts_of(plan, batch)?;
        let sums = plan.temporary(DataType::F32, &parts.dims()[1..])?;
        add_parts(plan, parts, sums)?;
        match total {
            Some(total) => drop(plan.call(&ADD, (op_input!(total, sums), op_output!(total)))?),
            None => total = Some(sums),
        }
    }
    total.expect("a batch is not empty").unsqueeze(0)
}
