//! Correlations of halves as products on matrix cores, whose threads gather the input as they go.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::correlation::Correlation;
use super::packing::{self, LAST, WIDTH, add_parts, can_pack, is_packed, packed_copy, padded_channels, parts_of_all};
use crate::support::block_product::{self, Blocks, takes_tiles};
use crate::support::views::vector_width;
use crate::window::sliding::{self, channels};

const SOURCE: &str = include_str!("implicit.hip");
const HEADERS: &[(&str, &str)] = &[sliding::HEADERS[0], block_product::HEADER];
static CORRELATE: Kernel = Kernel::hip("correlate_on_cores", SOURCE).headers(HEADERS).launch_early();
static SUM_FILTER: Kernel = Kernel::hip("sum_filter_on_cores", SOURCE).headers(HEADERS).launch_early();

pub(super) fn suits(plan: &mut Planner, correlation: &Correlation) -> Result<bool> {
    Ok(can_pack(correlation) && takes_tiles(plan, correlation.input.dtype())?)
}

/// Parts of the batch for which the packed copies of `views` stay within the budget.
fn batches(plan: &Planner, whole: &Correlation, views: &[TensorRef]) -> Result<Vec<Correlation>> {
    let halves = views.iter().map(|view| view.len() / channels(view) * padded_channels(view, whole.groups));
    packing::batches(plan, whole, halves.sum())
}

/// Calls `write` with correlations that together give the same output, and whose inputs are packed.
pub(super) fn with_packed_input(
    plan: &mut Planner,
    whole: &Correlation,
    mut write: impl FnMut(&mut Planner, &Correlation) -> Result<()>,
) -> Result<()> {
    if is_packed(&whole.input, whole.groups) {
        return write(plan, whole);
    }
    let filter = match whole.is_transposed {
        _ if whole.reads().is_multiple_of(WIDTH) => whole.filter,
        true => packed_copy(plan, whole.filter.transpose(0, LAST)?, whole.groups)?.transpose(0, LAST)?,
        false => packed_copy(plan, whole.filter, 1)?,
    };
    batches(plan, whole, &[whole.input])?.into_iter().try_for_each(|part| {
        let input = packed_copy(plan, part.input, part.groups)?;
        write(plan, &Correlation { input, filter, ..part })
    })
}

/// The template argument `Axes`.
fn sliding_axes(correlation: &Correlation) -> usize {
    let slide = &correlation.window.0[1];
    if (slide.outputs, slide.taps, slide.offset) == (1, 1, 0) { 2 } else { 3 }
}

/// For a packed input.
pub(super) fn write_output(plan: &mut Planner, correlation: &Correlation, bias: Option<TensorRef>) -> Result<()> {
    let Correlation { input, output, ref window, groups, .. } = *correlation;
    let (reads, writes, filter) = (correlation.reads(), correlation.writes(), filter_matrices(plan, correlation)?);
    let bias = bias.map(|bias| bias.reshape(&[groups, writes])).transpose()?;
    let blocks = Blocks::new(plan, [groups, window.places(), writes, window.taps() * reads], false)?;
    let index = window.index_type(plan, &[input, filter, output, bias.unwrap_or(output)]);
    let width = Some(vector_width(&[output])).filter(|&width| writes.is_multiple_of(width)).unwrap_or(1);
    let kernel = CORRELATE.instantiate((input.dtype(), output.dtype(), index, sliding_axes(correlation), width));
    let attrs = op_attr!(window.argument(), blocks.products, reads);
    let arguments = (op_input!(input, filter, bias), op_output!(output), attrs);
    // SAFETY: the output has the window's dims, vectors are aligned and stay in a group, and each place is checked.
    unsafe { plan.launch(blocks.with_defines(kernel), blocks.grid, arguments) }
}

/// The filter as `[groups, output channels, taps and input channels]`, in vectors.
fn filter_matrices(plan: &mut Planner, correlation: &Correlation) -> Result<TensorRef> {
    let filter = by_group(correlation.filter, correlation.groups)?;
    let filter = if correlation.is_transposed { filter.transpose(1, LAST + 1)? } else { filter };
    let dims = [correlation.groups, correlation.writes(), correlation.window.taps() * correlation.reads()];
    if let Some(matrices) = filter.reshape(&dims).ok().filter(|matrices| matrices.is_vectorizable(WIDTH)) {
        return Ok(matrices);
    }
    let copy = plan.temporary(filter.dtype(), filter.dims())?;
    plan.copy(filter, copy)?;
    copy.reshape(&dims)
}

/// A filter with its first dim cut in two.
fn by_group(filter: TensorRef, groups: usize) -> Result<TensorRef> {
    filter.reshape(&[&[groups, filter.dims()[0] / groups], &filter.dims()[1..]].concat())
}

pub(super) fn write_filter(plan: &mut Planner, whole: &Correlation) -> Result<()> {
    let (groups, gradient_rows) = (whole.groups, [whole.window.places(), channels(&whole.output)]);
    let packs_input = !is_packed(&whole.input, groups);
    let packs_output = !is_packed(&whole.output, groups) || whole.output.reshape(&gradient_rows).is_err();
    let copied: Vec<_> =
        packs_input.then_some(whole.input).into_iter().chain(packs_output.then_some(whole.output)).collect();
    let parts = parts_of_all(plan, &batches(plan, whole, &copied)?, |plan, part| {
        let input = if packs_input { packed_copy(plan, part.input, groups)? } else { part.input };
        let output = if packs_output { packed_copy(plan, part.output, groups)? } else { part.output };
        filter_parts(plan, &Correlation { input, output, ..part.clone() })
    })?;
    let parts = parts.narrow(2, 0, whole.writes())?.narrow(LAST + 2, 0, whole.reads())?;
    add_parts(plan, parts, by_group(whole.filter, groups)?)
}

/// Parts of the gradient, each [`by_group`] and in f32, for a packed input and output.
fn filter_parts(plan: &mut Planner, part: &Correlation) -> Result<TensorRef> {
    let Correlation { input, output, ref window, groups, .. } = *part;
    let (reads, writes, columns) = (part.reads(), part.writes(), window.taps() * part.reads());
    let gradients = output.reshape(&[window.places(), groups, writes])?.transpose(0, 1)?;
    let blocks = Blocks::new(plan, [groups, writes, columns, window.places()], true)?;
    let sums = plan.temporary(DataType::F32, &[blocks.splits * groups, writes, columns])?;
    let index = window.index_type(plan, &[input, gradients, sums]);
    let kernel = blocks.with_defines(SUM_FILTER.instantiate((input.dtype(), index, sliding_axes(part))));
    let attrs = op_attr!(window.argument(), blocks.products, reads);
    // SAFETY: vectors are aligned and stay in a group, `sums` has a result for each split, and each place is checked.
    unsafe { plan.launch(kernel, blocks.grid, (op_input!(input, gradients), op_output!(sums), attrs)) }?;
    sums.reshape(&[&[blocks.splits, groups, writes], &part.filter.dims()[1..LAST], &[reads]].concat())
}
