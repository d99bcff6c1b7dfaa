//! The input's gradient, as correlations of the output's.
//!
//! The inputs that lie a stride apart are all reached by the same taps. Each such phase is a correlation of its own,
//! with a stride of 1. So no product is wasted on a gap, and each element is one sum that is rounded once.

use oparg_runtime::Planner;
use oparg_tensor::{Error, ErrorKind, Result};

use super::correlation::Correlation;
use crate::window::sliding::Slide;

/// Each phase adds steps to the plan.
const MAX_PHASES: usize = 1 << 16;

/// Along one dim, the outputs and the taps that `slide` counts.
#[derive(Clone, Copy)]
pub(super) struct Phase {
    pub first_output: usize,
    pub output_step: usize,
    pub first_tap: usize,
    pub tap_step: usize,
    pub slide: Slide,
}

/// The distance between taps that lie a whole number of strides apart.
pub(super) fn tap_period(slide: &Slide) -> i64 {
    let (mut common, mut rest) = (slide.stride, slide.dilation.abs());
    while rest != 0 {
        (common, rest) = (rest, common % rest);
    }
    slide.stride / common
}

/// At least the number of phases.
pub(super) fn count(whole: &Correlation) -> usize {
    let counts = whole.window.0.iter().map(|slide| slide.taps.min(tap_period(slide)) as usize);
    if whole.is_transposed { counts.product() } else { 1 }
}

/// A correlation that is not transposed has one phase.
pub(super) fn along(whole: &Correlation, axis: usize) -> Vec<Phase> {
    let (slide, size) = (whole.window.0[axis], whole.output.dims()[axis] as i64);
    if !whole.is_transposed {
        return vec![Phase { first_output: 0, output_step: 1, first_tap: 0, tap_step: 1, slide }];
    }
    let period = tap_period(&slide);
    let phase = |first_tap: i64| {
        let reached = slide.offset + first_tap * slide.dilation;
        let first = reached.rem_euclid(slide.stride);
        (first < size).then(|| Phase {
            first_output: first as usize,
            output_step: slide.stride as usize,
            first_tap: first_tap as usize,
            tap_step: period as usize,
            slide: Slide {
                outputs: (size - first - 1) / slide.stride + 1,
                taps: (slide.taps - first_tap - 1) / period + 1,
                stride: 1,
                dilation: -slide.dilation * period / slide.stride,
                offset: -reached.div_euclid(slide.stride),
                padding_after: 0,
            },
        })
    };
    (0..slide.taps.min(period)).filter_map(phase).collect()
}

/// Whether some output is reached by no tap.
pub(super) fn leave_gaps(whole: &Correlation) -> bool {
    let reached = |axis: usize| along(whole, axis).iter().map(|phase| phase.slide.outputs as usize).sum::<usize>();
    (0..whole.window.0.len()).any(|axis| reached(axis) < whole.output.dims()[axis])
}

/// Calls `write` with each phase, and fills the gaps with zeros.
pub(super) fn each(
    plan: &mut Planner,
    whole: &Correlation,
    mut write: impl FnMut(&mut Planner, &Correlation) -> Result<()>,
) -> Result<()> {
    let count = count(whole);
    if count > MAX_PHASES {
        let rule = format!("the taps may differ modulo `stride` in at most {MAX_PHASES} ways, but do in {count}");
        return Err(Error::new(ErrorKind::Unsupported, rule));
    }
    let mut parts = vec![whole.clone()];
    for axis in 1..whole.window.0.len() {
        let phases = along(whole, axis);
        let narrowed = parts.iter().flat_map(|outer| phases.iter().map(move |phase| narrow(outer, axis, phase)));
        parts = narrowed.collect::<Result<_>>()?;
    }
    if leave_gaps(whole) {
        plan.zero(whole.output)?;
    }
    parts.iter().try_for_each(|part| write(plan, part))
}

fn narrow(outer: &Correlation, axis: usize, phase: &Phase) -> Result<Correlation> {
    let output = outer.output.slice(axis, phase.first_output..outer.output.dims()[axis], phase.output_step)?;
    let filter = outer.filter.slice(axis, phase.first_tap..outer.filter.dims()[axis], phase.tap_step)?;
    let mut window = outer.window.clone();
    window.0[axis] = phase.slide;
    Ok(Correlation { output, filter, window, ..*outer })
}
