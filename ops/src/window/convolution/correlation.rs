//! The one form that every convolution is brought to, and the choice of what computes it.

use oparg_core::ImplMode;
use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use super::{boxes, columns, direct, implicit, phases};
use crate::window::sliding::{Window, channels};

/// With no more pairs of channels than this in a group, a matrix product does not repay the making of its operand.
const SMALL_GROUP: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Direct,
    /// A library's product, of the input itself or of an unfolded copy.
    Columns,
    Implicit,
    Boxes,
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
    /// Whether the filter is `[input channels, taps…, output channels of a group]` instead. Until it is cut into
    /// [`phases`], such a correlation keeps the window that leads from its output to its input.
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

    /// Whether each output place reads the same place of the input, and no other.
    pub(super) fn is_pointwise(&self) -> bool {
        let is_still = self.window.0.iter().all(|slide| (slide.taps, slide.offset) == (1, 0) && slide.stride == 1);
        let last = self.input.rank() - 1;
        is_still && self.input.dims()[..last] == self.output.dims()[..last]
    }

    /// `is_plain` says that one call of a library would do it all, with no copy.
    fn method(&self, plan: &mut Planner, of_filter: bool, is_plain: bool) -> Result<Method> {
        if boxes::suits(plan, self) {
            let mut methods = [Method::Columns, Method::Boxes];
            if boxes::beat_library(self, of_filter, is_plain) {
                methods.reverse();
            }
            return plan.choose("method", &methods);
        }
        if self.reads() * self.writes() <= SMALL_GROUP || !self.input.dtype().is_float() {
            return Ok(Method::Direct);
        }
        Ok(if !is_plain && implicit::suits(plan, self)? { Method::Implicit } else { Method::Columns })
    }

    pub(super) fn write_output(&self, plan: &mut Planner, bias: Option<TensorRef>) -> Result<()> {
        match self.method(plan, false, columns::output_is_plain(self, bias.is_some()))? {
            Method::Direct => phases::each(plan, self, |plan, phase| direct::write_output(plan, phase, bias)),
            Method::Columns => self.as_products(plan, |plan, phase| columns::write_output(plan, phase, bias)),
            Method::Implicit => implicit::with_packed_input(plan, self, |plan, part| {
                part.as_products(plan, |plan, phase| implicit::write_output(plan, phase, bias))
            }),
            Method::Boxes => boxes::write_output(plan, self, bias),
        }
    }

    /// Writes each phase with `multiply`, which takes what lies outside the input for zeros.
    fn as_products(&self, plan: &mut Planner, multiply: impl Fn(&mut Planner, &Self) -> Result<()>) -> Result<()> {
        phases::each(plan, self, |plan, phase| {
            multiply(plan, phase)?;
            if phase.is_transposed && phase.reaches_padding() { direct::mend_edges(plan, phase) } else { Ok(()) }
        })
    }

    fn reaches_padding(&self) -> bool {
        self.window.0.iter().zip(self.input.dims()).any(|(slide, &size)| {
            let extent = (slide.taps - 1) * slide.dilation;
            let last_start = slide.offset + (slide.outputs - 1) * slide.stride;
            slide.offset + extent.min(0) < 0 || last_start + extent.max(0) >= size as i64
        })
    }

    /// Writes the input's gradient to `input`, given the output's in `output`. It is not transposed.
    pub(super) fn write_input(&self, plan: &mut Planner) -> Result<()> {
        Self { input: self.output, output: self.input, is_transposed: true, ..self.clone() }.write_output(plan, None)
    }

    /// Writes the filter's gradient to `filter`, given the output's in `output`. It is not transposed.
    pub(super) fn write_filter(&self, plan: &mut Planner) -> Result<()> {
        match self.method(plan, true, columns::filter_is_plain(self))? {
            Method::Direct => direct::write_filter(plan, self),
            Method::Columns => columns::write_filter(plan, self),
            Method::Implicit => implicit::write_filter(plan, self),
            Method::Boxes => boxes::write_filter(plan, self),
        }
    }
}
