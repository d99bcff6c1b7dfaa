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

/// Writes the input's gradient to `input`, given the output's in `output`.
pub(super) fn write_input(plan: &mut Planner, forward: &Correlation) -> Result<()> {
    let counts = forward.window.0.iter().map(|slide| slide.taps.min(tap_period(slide)) as usize);
    let count: usize = counts.clone().product();
    if count > MAX_PHASES {
        let rule = format!("the taps may differ modulo `stride` in at most {MAX_PHASES} ways, but do in {count}");
        return Err(Error::new(ErrorKind::Unsupported, rule));
    }
    let whole = Correlation { input: forward.output, output: forward.input, is_transposed: true, ..forward.clone() };
    whole.in_parts(plan, |plan, part, method| {
        let mut phases = vec![part.clone()];
        for (axis, count) in counts.clone().enumerate().skip(1) {
            let split =
                phases.iter().flat_map(|outer| (0..count).filter_map(move |tap| phase(outer, axis, tap).transpose()));
            phases = split.collect::<Result<_>>()?;
        }
        if phases.iter().map(|phase| phase.output.len()).sum::<usize>() < part.output.len() {
            plan.zero(part.output)?;
        }
        phases.iter().try_for_each(|phase| phase.write_output(plan, method, None))
    })
}

/// The distance between taps that reach the same inputs.
fn tap_period(slide: &Slide) -> i64 {
    let (mut common, mut rest) = (slide.stride, slide.dilation.abs());
    while rest != 0 {
        (common, rest) = (rest, common % rest);
    }
    slide.stride / common
}

/// The part of `outer` that `first_tap` reaches along `axis`, if any. There `outer` still has the forward slide.
fn phase(outer: &Correlation, axis: usize, first_tap: usize) -> Result<Option<Correlation>> {
    let (slide, size) = (outer.window.0[axis], outer.output.dims()[axis]);
    let (reached, period) = (slide.offset + first_tap as i64 * slide.dilation, tap_period(&slide));
    let first = reached.rem_euclid(slide.stride) as usize;
    if first >= size {
        return Ok(None);
    }
    let output = outer.output.slice(axis, first..size, slide.stride as usize)?;
    let filter = outer.filter.slice(axis, first_tap..slide.taps as usize, period as usize)?;
    let mut window = outer.window.clone();
    window.0[axis] = Slide {
        outputs: output.dims()[axis] as i64,
        taps: filter.dims()[axis] as i64,
        stride: 1,
        dilation: -slide.dilation * period / slide.stride,
        offset: -reached.div_euclid(slide.stride),
        padding_after: 0,
    };
    Ok(Some(Correlation { output, filter, window, ..*outer }))
}
