//! The one form that every convolution is brought to, and the choice of what computes it.

use oparg_core::ImplMode;
use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use super::{columns, direct};
use crate::window::sliding::{Window, channels};

/// With no more pairs of channels than this in a group, a matrix product does not repay the making of its operand.
const SMALL_GROUP: usize = 64;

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

    fn is_direct(&self) -> bool {
        self.reads() * self.writes() <= SMALL_GROUP || !self.input.dtype().is_float()
    }

    pub(super) fn write_output(&self, plan: &mut Planner, bias: Option<TensorRef>) -> Result<()> {
        if self.is_direct() {
            return direct::write_output(plan, self, bias);
        }
        columns::write_output(plan, self, bias)?;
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
        if self.is_direct() { direct::write_filter(plan, self) } else { columns::write_filter(plan, self) }
    }
}
