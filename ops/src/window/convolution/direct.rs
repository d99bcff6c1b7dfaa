//! Correlations by our own kernels, for small groups and for integers.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{Result, TensorRef};

use super::correlation::Correlation;
use crate::support::dtypes::compute_type;
use crate::support::rows::grid_for;
use crate::support::sums::{MAX_F32_TERMS, sum_type};
use crate::window::sliding::{Dims, HEADERS, channel_width, has_inner_channels};
use crate::{COPY, SUM};

const SOURCE: &str = include_str!("direct.hip");
static CORRELATE: Kernel = Kernel::hip("correlate", SOURCE).headers(HEADERS).launch_early();
static MEND_EDGES: Kernel = Kernel::hip("mend_edges", SOURCE).headers(HEADERS).launch_early();
static SUM_FILTER: Kernel = Kernel::hip("sum_filter", SOURCE).headers(HEADERS).launch_early();

/// The partial sums that keep one multiprocessor busy.
const SUMS_EACH: usize = 1 << 13;
/// The fewest positions that repay a partial sum of their own.
const FEWEST_POSITIONS: usize = 64;
/// The channels that a thread of `mend_edges` looks at.
const MENDED_CHANNELS: usize = 16;
/// The most partial sums, which bounds the workspace.
const MAX_SUMS: usize = 1 << 23;

/// The output channels that a thread takes, as [`channel_width`] gives them.
fn width(plan: &Planner, correlation: &Correlation, sums: usize) -> (usize, bool) {
    let Correlation { input, output, groups, .. } = *correlation;
    if correlation.reads() * correlation.writes() == 1 {
        channel_width(plan, &[input, output], groups, sums)
    } else {
        channel_width(plan, &[output], correlation.writes(), sums)
    }
}

pub(super) fn write_output(plan: &mut Planner, correlation: &Correlation, bias: Option<TensorRef>) -> Result<()> {
    let Correlation { input, mut filter, output, ref window, is_transposed, .. } = *correlation;
    let (reads, writes, last) = (correlation.reads(), correlation.writes(), input.rank() - 1);
    let (width, is_vector) = width(plan, correlation, output.len());
    if width > 1 {
        let axis = if is_transposed && writes > 1 { last } else { 0 };
        let turned = filter.transpose(axis, last)?;
        if !turned.is_vectorizable(width) {
            let packed = plan.temporary(turned.dtype(), turned.dims())?;
            plan.copy(turned, packed)?;
            filter = packed.transpose(axis, last)?;
        }
    }
    let types = (input.dtype(), sum_type(input.dtype(), window.taps() * reads), output.dtype());
    let index = window.index_type(plan, &[input, filter, output, bias.unwrap_or(output)]);
    let kernel = CORRELATE.instantiate((types, width, is_vector, input.rank(), index));
    let grid = grid_for(plan, output.len() / width, window.taps() * reads);
    let attrs = op_attr!(window.argument(), reads, writes, has_inner_channels(&output), is_transposed);
    // SAFETY: the filter and the output have the window's dims, and vectors that are aligned and stay in a group. The
    // kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input, filter, bias), op_output!(output), attrs)) }
}

/// Corrects what a matrix product wrote for a transposed correlation, where its taps reach past the input.
pub(super) fn mend_edges(plan: &mut Planner, correlation: &Correlation) -> Result<()> {
    let Correlation { input, filter, output, ref window, .. } = *correlation;
    let (reads, writes) = (correlation.reads(), correlation.writes());
    let types = (input.dtype(), sum_type(input.dtype(), window.taps() * reads), output.dtype());
    let index = window.index_type(plan, &[input, filter, output]);
    let kernel = MEND_EDGES.instantiate((types, MENDED_CHANNELS, input.rank(), index));
    let grid = grid_for(plan, output.len().div_ceil(MENDED_CHANNELS), MENDED_CHANNELS);
    let attrs = op_attr!(window.argument(), reads, writes, has_inner_channels(&output));
    // SAFETY: the filter and the output have the window's dims, and the kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input, filter), op_output!(output), attrs)) }
}

pub(super) fn write_filter(plan: &mut Planner, correlation: &Correlation) -> Result<()> {
    let Correlation { input, filter, output, ref window, .. } = *correlation;
    let (wide, channels_inner) = (compute_type(input.dtype()), has_inner_channels(&output));
    let parts = parts(plan, correlation, channels_inner);
    let count: usize = parts.iter().product();
    let mut dims = Dims::from_slice(filter.dims());
    dims[0] *= count;
    let sums = if count == 1 { filter } else { plan.temporary(wide, &dims)? };

    let (width, is_vector) = width(plan, correlation, sums.len());
    let index = window.index_type(plan, &[input, output, sums]);
    let types = (input.dtype(), sum_type(input.dtype(), window.places() / count), sums.dtype());
    let kernel = SUM_FILTER.instantiate((types, width, is_vector, input.rank(), index));
    let grid = grid_for(plan, sums.len() / width, window.places() / count);
    let attrs = op_attr!(window.argument(), &parts[..], correlation.writes(), channels_inner);
    // SAFETY: `output` has the window's dims and aligned vectors, `sums` has a filter for each part, and the kernel
    // checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input, output), op_output!(sums), attrs)) }?;
    if count > 1 {
        let total = plan.call(&SUM, (op_input!(sums.reshape(&[count, filter.len()])?), op_attr!([0i64])))?[0];
        plan.call(&COPY, (op_input!(total.reshape(filter.dims())?), op_output!(filter)))?;
    }
    Ok(())
}

/// Into how many parts each dim of the output positions is dealt.
fn parts(plan: &Planner, correlation: &Correlation, channels_inner: bool) -> Dims {
    let (Correlation { filter, output, window, .. }, info) = (correlation, plan.device().info());
    let busy = if info.warp_size == 1 { 1 } else { info.multiprocessors * SUMS_EACH / filter.len() };
    let wanted = busy.min(window.places() / FEWEST_POSITIONS).max(window.places().div_ceil(MAX_F32_TERMS));
    let mut left = wanted.min(MAX_SUMS / filter.len()).max(1);
    let mut parts = Dims::from_slice(&output.dims()[..output.rank() - 1]);
    let deal = |size: &mut usize| {
        *size = size.div_ceil(size.div_ceil(left));
        left = (left / *size).max(1);
    };
    // Where neighbouring threads take neighbouring parts, those must be neighbours in memory.
    if channels_inner || info.warp_size == 1 {
        parts.iter_mut().for_each(deal);
    } else {
        parts.iter_mut().rev().for_each(deal);
    }
    parts
}
