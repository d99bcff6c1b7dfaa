//! Correlations as matrix products. The input is unfolded into a row for each output position and a column for each tap
//! and channel, a slice at a time, so that the workspace is bounded.

use oparg_core::{ImplMode, op_attr, op_input, op_option, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::correlation::Correlation;
use super::packing::add_parts;
use super::slices::slices;
use crate::support::dtypes::compute_type;
use crate::support::rows::{grid_for, move_to_end};
use crate::support::views::{as_widest_bits, reshaped_input};
use crate::window::sliding::{Dims, HEADERS, channels, has_inner_channels};
use crate::{ADD, COPY, LINEAR, MATMUL, elementwise};

static UNFOLD: Kernel = Kernel::hip("unfold", include_str!("unfold.hip")).headers(HEADERS).launch_early();

/// The libraries' fast kernels need rows that start at a multiple of this many bytes.
const ROW_ALIGNMENT: usize = 16;
/// The fewest positions in an image that make a matrix worth multiplying on its own.
const LARGE_IMAGE: usize = 128;
/// A product with more terms than this takes several calls of a library.
const LONGEST_SUM: usize = 1 << 17;
/// About the results that a block of a library's kernel takes along each side, and the fewest terms that repay one.
const BLOCK_SIDE: usize = 64;
const BLOCK_TERMS: usize = 256;

/// Whether the output is one product of the tensors as they are.
pub(super) fn output_is_plain(whole: &Correlation, has_bias: bool) -> bool {
    let images = if is_by_image(whole) { whole.output.dims()[0] } else { 1 };
    let fuses_bias = !is_by_image(whole) && has_inner_channels(&whole.output);
    (fuses_bias || !has_bias) && are_matrices(whole, images)
}

/// Likewise for the filter's gradient.
pub(super) fn filter_is_plain(whole: &Correlation) -> bool {
    whole.window.places() <= LONGEST_SUM && are_matrices(whole, 1)
}

fn are_matrices(whole: &Correlation, images: usize) -> bool {
    let is_matrix = |view: TensorRef| {
        let width = ROW_ALIGNMENT / view.dtype().bytes(1);
        let is_aligned = |rows: Result<TensorRef>| rows.is_ok_and(|rows| rows.is_vectorizable(width));
        matrices(view, 1, images).is_some_and(|rows| is_aligned(Ok(rows)) || is_aligned(rows.transpose(2, 3)))
    };
    whole.groups == 1 && whole.is_pointwise() && is_matrix(whole.input) && is_matrix(whole.output)
}

pub(super) fn write_output(plan: &mut Planner, whole: &Correlation, bias: Option<TensorRef>) -> Result<()> {
    let (dtype, groups, filter) = (whole.input.dtype(), whole.groups, filter_matrices(plan, whole)?);
    let by_image = is_by_image(whole);
    let images = |part: &Correlation| if by_image { part.output.dims()[0] } else { 1 };
    let fuses_bias = groups == 1 && !by_image && has_inner_channels(&whole.output) && whole.output.dtype() == dtype;
    let targets =
        |part: &Correlation| matrices(part.output, groups, images(part)).filter(|_| bias.is_none() || fuses_bias);
    let sums_dtype = if bias.is_some() { compute_type(dtype) } else { whole.output.dtype() };
    let staged = if targets(whole).is_some() { 0 } else { sums_dtype.bytes(channels(&whole.output)) };

    for part in slices(plan, whole, column_bytes(whole, images(whole)) + staged)? {
        let (output, columns) = (part.output, columns(plan, &part, images(&part))?);
        match (targets(&part), bias) {
            (Some(target), None) => multiply(plan, columns, filter, target, whole.mode)?,
            (Some(target), Some(bias)) => {
                let inputs = op_input!(columns, filter.select(0, 0)?.select(0, 0)?.transpose(0, 1)?, bias);
                plan.call(&LINEAR, (inputs, op_output!(target), op_option!(whole.mode)))?;
            }
            (None, _) => {
                let (sums, target) = stage(plan, sums_dtype, output, groups, images(&part))?;
                multiply(plan, columns, filter, target, whole.mode)?;
                match bias {
                    Some(bias) => plan.call(&ADD, (op_input!(sums, bias), op_output!(output))).map(drop)?,
                    None => plan.copy(sums, output)?,
                }
            }
        }
    }
    Ok(())
}

pub(super) fn write_filter(plan: &mut Planner, whole: &Correlation) -> Result<()> {
    let Correlation { input, filter, output, groups, .. } = *whole;
    let (wide, dims) = (compute_type(input.dtype()), [groups, 1, whole.writes(), whole.window.taps() * whole.reads()]);
    let staged = if matrices(output, groups, 1).is_some() { 0 } else { output.dtype().bytes(channels(&output)) };
    if let Some(own) = filter.reshape(&dims).ok().filter(|_| filter_is_plain(whole)) {
        let gradients = matrices(output, 1, 1).expect("a plain product has matrices").transpose(2, 3)?;
        let columns = columns(plan, whole, 1)?;
        return multiply(plan, gradients, columns, own, whole.mode);
    }
    let total = plan.temporary(wide, &dims)?;
    for (index, part) in slices(plan, whole, column_bytes(whole, 1) + staged)?.iter().enumerate() {
        let gradients = match matrices(part.output, groups, 1) {
            Some(gradients) => gradients,
            None => {
                let (copy, gradients) = stage(plan, output.dtype(), part.output, groups, 1)?;
                plan.copy(part.output, copy)?;
                gradients
            }
        };
        let (columns, sums) = (columns(plan, part, 1)?, if index == 0 { total } else { plan.temporary(wide, &dims)? });
        sum_over_places(plan, gradients, columns, sums, whole.mode)?;
        if index > 0 {
            // SAFETY: the code is plain arithmetic.
            unsafe { elementwise(plan, "y[0] = x[0] + x[1];", wide, (op_input!(total, sums), op_output!(total))) }?;
        }
    }
    let filter = if is_tap_major(whole) { filter } else { channels_second(filter)? };
    plan.call(&COPY, (op_input!(total.reshape(filter.dims())?), op_output!(filter))).map(drop)
}

/// A library keeps few of a GPU's blocks busy with few sums of very many terms. So those become a batch of spans.
fn sum_over_places(
    plan: &mut Planner,
    gradients: TensorRef,
    columns: TensorRef,
    sums: TensorRef,
    mode: ImplMode,
) -> Result<()> {
    let (info, places, [writes, reads]) = (plan.device().info(), columns.dims()[2], [2, 3].map(|at| sums.dims()[at]));
    let may_cut = info.warp_size > 1 && sums.dims()[0] == 1 && sums.dtype() == DataType::F32;
    let blocks = writes.div_ceil(BLOCK_SIDE) * reads.div_ceil(BLOCK_SIDE);
    let wanted = if may_cut { (4 * info.multiprocessors / blocks).min(places / BLOCK_TERMS) } else { 0 };
    let is_aligned = |spans: &usize| columns.dtype().bytes(places).is_multiple_of(spans * ROW_ALIGNMENT);
    let Some(spans) = (8.max(wanted / 4)..=wanted).rev().find(is_aligned) else {
        return multiply(plan, gradients.transpose(2, 3)?, columns, sums, mode);
    };
    let cut = |view: TensorRef| view.reshape(&[spans, places / spans, channels(&view)]);
    let parts = plan.temporary(DataType::F32, &[spans, writes, reads])?;
    multiply(plan, cut(gradients)?.transpose(1, 2)?, cut(columns)?, parts, mode)?;
    add_parts(plan, parts, sums.reshape(&[writes, reads])?)
}

/// A library may round partial sums to halves only where the caller asks for speed.
fn multiply(plan: &mut Planner, left: TensorRef, right: TensorRef, out: TensorRef, mode: ImplMode) -> Result<()> {
    let mode = if mode == ImplMode::HighPerformance { mode } else { ImplMode::HighPrecision };
    plan.call(&MATMUL, (op_input!(left, right), op_output!(out), op_option!(mode))).map(drop)
}

/// Whether to multiply each image on its own, which spares a copy of tensors whose channels are not innermost.
fn is_by_image(whole: &Correlation) -> bool {
    let places = whole.window.places() / whole.output.dims()[0];
    let is_aligned = whole.input.dtype().bytes(places).is_multiple_of(ROW_ALIGNMENT);
    whole.groups == 1 && !has_inner_channels(&whole.output) && places >= LARGE_IMAGE && is_aligned
}

/// Whether the channels of one tap are neighbouring columns, rather than the taps of one channel.
fn is_tap_major(correlation: &Correlation) -> bool {
    has_inner_channels(&correlation.input) && correlation.input.dtype().bytes(correlation.reads()) >= ROW_ALIGNMENT
}

fn channels_second(view: TensorRef) -> Result<TensorRef> {
    let last = view.rank() - 1;
    view.permute(&[0, last].into_iter().chain(1..last).collect::<Dims>())
}

/// A view as `[groups, images, positions, channels]`, if its strides allow that.
fn matrices(view: TensorRef, groups: usize, images: usize) -> Option<TensorRef> {
    let dims = [images, view.len() / channels(&view) / images, groups, channels(&view) / groups];
    view.reshape(&dims).and_then(|view| view.permute(&[2, 0, 1, 3])).ok()
}

/// A temporary of `count` matrices with aligned rows.
fn aligned(plan: &mut Planner, dtype: DataType, [count, rows, columns]: [usize; 3]) -> Result<TensorRef> {
    let padded = columns.next_multiple_of(ROW_ALIGNMENT / dtype.bytes(1));
    plan.temporary(dtype, &[count, rows, padded])?.narrow(2, 0, columns)
}

/// A temporary that is quick to copy to or from `like`, and its [`matrices`].
fn stage(
    plan: &mut Planner,
    dtype: DataType,
    like: TensorRef,
    groups: usize,
    images: usize,
) -> Result<(TensorRef, TensorRef)> {
    let (channels, places) = (channels(&like), like.len() / channels(&like));
    let rows = if has_inner_channels(&like) {
        aligned(plan, dtype, [1, places, channels])?
    } else {
        move_to_end(aligned(plan, dtype, [1, channels, places])?, 1)?
    };
    let view = rows.reshape(like.dims())?;
    Ok((view, matrices(view, groups, images).expect("its positions are evenly spaced")))
}

/// The filter as `[groups, 1, columns, output channels]`.
fn filter_matrices(plan: &mut Planner, whole: &Correlation) -> Result<TensorRef> {
    let Correlation { filter, groups, is_transposed, .. } = *whole;
    let (writes, taps) = (whole.writes(), whole.window.taps());
    let filter = reshaped_input(plan, filter, &[groups, filter.dims()[0] / groups, taps, channels(&filter)])?;
    let filter = if is_transposed { filter.transpose(1, 3)? } else { filter };
    let filter = if is_tap_major(whole) { filter } else { filter.transpose(2, 3)? };
    let dims = [groups, writes, taps * whole.reads()];
    let is_aligned = |rows: &TensorRef| {
        rows.strides()[1..].iter().any(|&stride| rows.dtype().bytes(stride).is_multiple_of(ROW_ALIGNMENT))
    };
    let rows = match filter.reshape(&dims).ok().filter(is_aligned) {
        Some(rows) => rows,
        None => {
            let rows = aligned(plan, filter.dtype(), dims)?;
            plan.copy(filter, rows.reshape(filter.dims())?)?;
            rows
        }
    };
    rows.transpose(1, 2)?.unsqueeze(1)
}

/// The input itself as columns, if each output position has one tap and that reads no padding.
fn pointwise(part: &Correlation, images: usize) -> Option<TensorRef> {
    let view = part.window.0.iter().enumerate().try_fold(part.input, |view, (axis, slide)| {
        let first = usize::try_from(slide.offset).ok().filter(|_| slide.taps == 1)?;
        let end = first + ((slide.outputs - 1) * slide.stride) as usize + 1;
        view.slice(axis, first..end, slide.stride as usize).ok()
    })?;
    matrices(view, part.groups, images).filter(|columns| columns.strides()[2..].contains(&1))
}

/// The workspace that [`columns`] takes for each output position.
fn column_bytes(whole: &Correlation, images: usize) -> usize {
    let unfolded = whole.input.dtype().bytes(channels(&whole.input).saturating_mul(whole.window.taps()));
    if pointwise(whole, images).is_some() { 0 } else { unfolded }
}

/// What each output position reads, as `[groups, images, positions, columns]`.
fn columns(plan: &mut Planner, part: &Correlation, images: usize) -> Result<TensorRef> {
    if let Some(columns) = pointwise(part, images) {
        return Ok(columns);
    }
    let Correlation { input, ref window, groups, .. } = *part;
    let (places, taps, reads, is_tap_major) = (window.places(), window.taps(), part.reads(), is_tap_major(part));
    let (rows, target) = if is_tap_major {
        let rows = aligned(plan, input.dtype(), [groups, places, taps * reads])?;
        (rows, rows.reshape(&[groups, places, taps, reads])?)
    } else {
        let rows = aligned(plan, input.dtype(), [groups, reads * taps, places])?.transpose(1, 2)?;
        (rows, rows.reshape(&[groups, places, reads, taps])?.transpose(2, 3)?)
    };
    let mut views = [input, target];
    let width = as_widest_bits(&mut views)?;
    let [input, target] = views;
    let kernel = UNFOLD.instantiate((input.dtype(), width, input.rank(), window.index_type(plan, &views)));
    let grid = grid_for(plan, target.len() / taps / width, taps);
    // SAFETY: the target has the window's positions and taps and the input's channels, vectors are aligned, and the
    // kernel checks each place that it reads.
    unsafe {
        plan.launch(kernel, grid, (op_input!(input), op_output!(target), op_attr!(window.argument(), is_tap_major)))
    }?;
    rows.reshape(&[groups, images, places / images, taps * reads])
}
