//! Convolution in patches, where each channel is a group of its own.
//!
//! Each function takes the tensors in their forward roles, and says whether the call suited it.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::correlation::Correlation;
use crate::window::patches::{Axis, HEADERS, Images, Job, Tiling};
use crate::window::sliding::channels;

static DEPTHWISE: Kernel = Kernel::hip("depthwise", include_str!("depthwise.hip")).headers(HEADERS).launch_early();
static SUM_FILTER: Kernel =
    Kernel::hip("sum_depthwise_filter", include_str!("depthwise_filter.hip")).headers(HEADERS).launch_early();
static ADD_PARTS: Kernel = Kernel::hip("add_parts", include_str!("add_parts.hip")).launch_early();

/// A thread keeps a channel's weights in registers.
const MAX_WEIGHTS: usize = 121;

fn images(plan: &Planner, forward: &Correlation, leader: TensorRef) -> Option<Images> {
    let Correlation { input, filter, output, ref window, groups, .. } = *forward;
    let is_depthwise = channels(&input) == groups && channels(&output) == groups;
    let suits = is_depthwise && window.taps() <= MAX_WEIGHTS && plan.index_type(&[filter]) == DataType::U32;
    Images::new(plan, window, leader, &[input, output]).filter(|_| suits)
}

fn is_flipped(forward: &Correlation) -> bool {
    forward.window.0.iter().any(|slide| slide.dilation < 0)
}

pub(super) fn try_output(plan: &mut Planner, forward: &Correlation, bias: Option<TensorRef>) -> Result<bool> {
    try_sliding(plan, forward, bias, false)
}

/// Writes the input's gradient to `input`, given the output's in `output`.
pub(super) fn try_input(plan: &mut Planner, forward: &Correlation) -> Result<bool> {
    try_sliding(plan, forward, None, true)
}

fn try_sliding(
    plan: &mut Planner,
    forward: &Correlation,
    bias: Option<TensorRef>,
    is_transposed: bool,
) -> Result<bool> {
    let [from, to] = if is_transposed { [forward.output, forward.input] } else { [forward.input, forward.output] };
    let Some(images) = images(plan, forward, to) else { return Ok(false) };
    let axes = if is_transposed { images.axes.map(Axis::transposed) } else { images.axes };
    let (input, output, weights) = (images.input(plan, from)?, images.view(to)?, forward.window.taps());
    let job = Job { axes, is_planar: images.is_planar, input, output, reads_output: false, indices: None, weights };
    let Some(tiling) = Tiling::choose(plan, job)? else { return Ok(false) };

    let filter = plan.contiguous(forward.filter)?;
    let bias = bias.map(|bias| plan.contiguous(bias)).transpose()?;
    let template = (input.dtype(), output.dtype(), is_flipped(forward) != is_transposed, is_transposed);
    let kernel = tiling.with_defines(DEPTHWISE.instantiate(template));
    let arguments = (op_input!(input, filter, bias), op_output!(output), op_attr!(tiling.argument()));
    // SAFETY: tiles are clipped to the views, which have the layout and the vectors that the tiling was made for.
    unsafe { plan.launch(kernel, tiling.grid(), arguments) }?;
    Ok(true)
}

/// Writes the filter's gradient to `filter`, given the output's in `output`.
pub(super) fn try_filter(plan: &mut Planner, forward: &Correlation) -> Result<bool> {
    let Some(images) = images(plan, forward, forward.input) else { return Ok(false) };
    let (Images { axes, is_planar, .. }, weights) = (images, forward.window.taps());
    let (input, output) = (images.view(forward.input)?, images.input(plan, forward.output)?);
    let job = Job { axes, is_planar, input, output, reads_output: true, indices: None, weights };
    let Some(tiling) = Tiling::choose(plan, job)? else { return Ok(false) };

    let (kernel, places) = (tiling.with_defines(SUM_FILTER.instantiate(input.dtype())), tiling.places());
    let parts = tiling.parts();
    let sums = plan.temporary(DataType::F32, &[parts, forward.groups, weights])?;
    let arguments = (op_input!(input, output), op_output!(sums), op_attr!(tiling.argument(), places, parts));
    // SAFETY: tiles are clipped to the views, which have the layout and the vectors that the tiling was made for. Each
    // block has its own part and channels of `sums`.
    unsafe { plan.launch(kernel, tiling.grid(), arguments) }?;

    let filter = forward.filter.reshape(&[forward.groups, axes[0].taps, axes[1].taps])?;
    // A thread has eight loads in flight.
    let lanes = parts.div_ceil(8).next_power_of_two().min(32);
    let across = (256 / lanes).max(32);
    let grid = Grid::xyz([filter.len().div_ceil(across), 1, 1], [across, lanes, 1]);
    let arguments = (op_input!(sums), op_output!(filter), op_attr!(parts, is_flipped(forward)));
    // SAFETY: `sums` has each of the filter's entries for each part, and a block has at most 1,024 threads.
    unsafe { plan.launch(ADD_PARTS.instantiate(filter.dtype()), grid, arguments) }?;
    Ok(true)
}
