//! Cuts a correlation into parts whose temporaries have a bounded size.

use oparg_runtime::{Planner, Platform};
use oparg_tensor::Result;

use super::correlation::Correlation;

/// Slices grow rather than pass about this number, since each adds steps to the plan.
const MAX_SLICES: usize = 4096;

/// The bytes that the temporaries of one slice may take.
pub(super) fn workspace_budget(plan: &Planner) -> usize {
    if plan.device().info().platform == Platform::Host { 4 << 20 } else { 128 << 20 }
}

/// Boxes of output positions that need `bytes_each` of workspace. In row-major order, each has no gaps.
pub(super) fn slices(plan: &Planner, whole: &Correlation, bytes_each: usize) -> Result<Vec<Correlation>> {
    let budget = workspace_budget(plan);
    let mut inner = whole.window.places();
    let most = budget.checked_div(bytes_each).unwrap_or(inner).max(inner.div_ceil(MAX_SLICES));
    let mut parts = vec![whole.clone()];
    for (axis, slide) in whole.window.0.iter().enumerate() {
        if inner <= most {
            break;
        }
        let size = slide.outputs as usize;
        inner /= size;
        let len = size.div_ceil(size.div_ceil((most / inner).max(1)));
        let cut = |outer| (0..size).step_by(len).map(move |first| narrow(outer, axis, first, len.min(size - first)));
        parts = parts.iter().flat_map(cut).collect::<Result<_>>()?;
    }
    Ok(parts)
}

fn narrow(outer: &Correlation, axis: usize, first: usize, len: usize) -> Result<Correlation> {
    let mut window = outer.window.clone();
    let slide = &mut window.0[axis];
    (slide.outputs, slide.offset) = (len as i64, slide.offset + first as i64 * slide.stride);
    Ok(Correlation { output: outer.output.narrow(axis, first, len)?, window, ..*outer })
}
