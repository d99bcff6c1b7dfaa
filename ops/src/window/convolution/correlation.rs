//! The one form that every convolution is brought to, and the choice of what computes it.

use oparg_core::ImplMode;
use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use super::{columns, direct, implicit};
use crate::window::sliding::{Window, channels};

/// With no more pairs of channels than this in a group, a matrix product does not repay the making of its operand.
const SMALL_GROUP: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Direct,
    /// A library's product, of an unfolded copy.
    Columns,
    Implicit,
}

/// `output[place, k] = Σ input[window(place, tap), c] * filter[k, tap, c]`, over the taps and the channels of `k`'s
/// group. No view is empty, and the one that is to be written may have a wider dtype than the others.
#[derive(Clone)]
pub(super) struct Correlation {
    /// `[batch, space…, channels]`
    pub input: TensorRef,
    /// `[output channels, taps…, input channels of a group]`
    pub filter: TensorRef,
    /// `[batch, space…, channels]`
    pub output: TensorRef,
    pub window: Window,
    pub groups: usize,
    /// Whether the filter is `[input channels, taps…, output channels of a group]` instead.
    pub is_transposed: bool,
    pub mode: ImplMode,
}

impl Correlation {
    /// The input channels of a group.
    pub(super) fn reads(&self) -> usize {
        channels(&self.input) / self.groups
    }

    /// The output channels of a group.
    pub(super) fn writes(&self) -> usize {
        channels(&self.output) / self.groups
    }

    fn method(&self, plan: &mut Planner) -> Result<Method> {
        if self.reads() * self.writes() <= SMALL_GROUP || !self.input.dtype().is_float() {
            return Ok(Method::Direct);
        }
        Ok(if implicit::suits(plan, self)? { Method::Implicit } else { Method::Columns })
    }

    /// Chooses a method, and calls `write` with correlations that suit it and together give this one's output.
    pub(super) fn in_parts(
        &self,
        plan: &mut Planner,
        mut write: impl FnMut(&mut Planner, &Self, Method) -> Result<()>,
    ) -> Result<()> {
        match self.method(plan)? {
            Method::Implicit => {
                implicit::with_packed_input(plan, self, |plan, part| write(plan, part, Method::Implicit))
            }
            method => write(plan, self, method),
        }
    }

    /// For what [`Correlation::in_parts`] gives, or a phase of that.
    pub(super) fn write_output(&self, plan: &mut Planner, method: Method, bias: Option<TensorRef>) -> Result<()> {
        match method {
            Method::Direct => return direct::write_output(plan, self, bias),
            Method::Columns => columns::write_output(plan, self, bias)?,
            Method::Implicit => implicit::write_output(plan, self, bias)?,
        }
        if self.is_transposed && self.reaches_padding() { direct::mend_edges(plan, self) } else { Ok(()) }
    }

    fn reaches_padding(&self) -> bool {
        self.window.0.iter().zip(self.input.dims()).any(|(slide, &size)| {
            let extent = (slide.taps - 1) * slide.dilation;
            let last_start = slide.offset + (slide.outputs - 1) * slide.stride;
            slide.offset + extent.min(0) < 0 || last_start + extent.max(0) >= size as i64
        })
    }

    /// Writes the filter's gradient to `filter`, given the output's in `output`. It is not transposed.
    pub(super) fn write_filter(&self, plan: &mut Planner) -> Result<()> {
        match self.method(plan)? {
            Method::Direct => direct::write_filter(plan, self),
            Method::Columns => columns::write_filter(plan, self),
            Method::Implicit => implicit::write_filter(plan, self),
        }
    }
}
