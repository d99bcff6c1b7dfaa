//! A window along one dim, in the form that kernels are compiled for.

use std::fmt;

use crate::window::sliding::Slide;

const MAX_EXTENT: i64 = 48;
const MAX_STRIDE: i64 = 8;

/// Tap `t` of output `o` reads place `offset + o * stride + t * dilation`, where the inputs are set `spread` apart.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub taps: usize,
    pub dilation: usize,
    pub stride: usize,
    pub spread: usize,
    pub offset: i64,
}

impl Axis {
    /// For a small window whose padding is narrower than it is. A flipped one is turned back.
    pub(super) fn new(slide: &Slide) -> Option<Self> {
        let Slide { taps, stride, dilation, .. } = *slide;
        let offset = slide.offset + (taps - 1) * dilation.min(0);
        let (extent, dilation) = ((taps - 1) * dilation.abs() + 1, if taps == 1 { 1 } else { dilation.abs() });
        let is_small = extent <= MAX_EXTENT && stride <= MAX_STRIDE.min(extent);
        let [taps, dilation, stride] = [taps, dilation, stride].map(|number| number as usize);
        let suits = is_small && -offset < extent && slide.padding_after < extent;
        suits.then_some(Self { taps, dilation, stride, spread: 1, offset })
    }

    /// The places from the first tap to the last.
    pub(super) fn extent(self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }

    /// The window that gives the input's gradient from the output's, with the taps in the opposite order.
    pub(crate) fn transposed(self) -> Self {
        Self { stride: 1, spread: self.stride, offset: 1 - self.extent() as i64 - self.offset, ..self }
    }

    /// The places that come before the first window's first input.
    fn skip(self) -> usize {
        (-self.offset).rem_euclid(self.spread as i64) as usize
    }

    /// That input.
    pub(super) fn origin(self) -> i64 {
        (self.offset + self.skip() as i64) / self.spread as i64
    }

    /// How many inputs so many neighbouring outputs reach.
    pub(super) fn inputs(self, outputs: usize) -> usize {
        ((outputs - 1) * self.stride + self.extent() - 1 - self.skip()) / self.spread + 1
    }

    /// How many inputs a patch of so many outputs lies after the one before.
    pub(super) fn advance(self, outputs: usize) -> usize {
        outputs / self.spread * self.stride
    }
}

/// The kernel's type.
impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { taps, dilation, stride, spread, .. } = self;
        write!(f, "Axis<{taps}, {dilation}, {stride}, {spread}, {}, {}>", self.skip(), self.origin())
    }
}
