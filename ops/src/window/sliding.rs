//! A window that slides over space, for convolution and pooling. `window.h` is the kernels' side of it.
//!
//! Both work on views of `[batch, space…, channels]`, whatever the strides. Dims of size 1 fill the space up to one of
//! two ranks, so that few kernels are compiled.

use bytemuck::{Pod, Zeroable};
use oparg_core::ByValue;
use oparg_runtime::Planner;
use oparg_tensor::{DataType, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

use super::settings::Settings;
use crate::support::rows::move_to_end;
use crate::support::views::is_like_amd;

pub(crate) type Dims = SmallVec<[usize; MAX_RANK]>;

pub(crate) const HEADERS: &[(&str, &str)] =
    &[("window.h", include_str!("window.h")), ("along_rows.h", include_str!("along_rows.h"))];

/// Floats, and the one integer that sums of others are kept in.
pub(crate) const DTYPES: &[DataType] = &[DataType::F32, DataType::F16, DataType::BF16, DataType::F64, DataType::I64];

/// The rank that serves up to three spatial dims.
pub(crate) const USUAL_RANK: usize = 5;

fn filled_rank(rank: usize) -> usize {
    if rank <= USUAL_RANK { USUAL_RANK } else { MAX_RANK }
}

/// A tensor of `[batch, channels, space…]` as kernels take it.
pub(crate) fn channels_last(tensor: TensorRef) -> Result<TensorRef> {
    (tensor.rank()..filled_rank(tensor.rank())).try_fold(move_to_end(tensor, 1)?, |view, _| view.unsqueeze(1))
}

pub(crate) fn channels(view: &TensorRef) -> usize {
    view.dims()[view.rank() - 1]
}

/// Whether no dim of a view has closer neighbours than its channels do.
pub(crate) fn has_inner_channels(view: &TensorRef) -> bool {
    let own = view.strides()[view.rank() - 1];
    channels(view) > 1 && view.dims().iter().zip(view.strides()).all(|(&dim, &stride)| dim == 1 || stride >= own)
}

/// How many channels a thread takes at once: a number that divides `group`, and in which all `views` can be moved.
pub(crate) fn channel_width(views: &[TensorRef], group: usize) -> usize {
    let widest = 16 / views[0].dtype().bytes(1);
    let suits = |&width: &usize| group.is_multiple_of(width) && views.iter().all(|view| view.is_vectorizable(width));
    [widest, 4].into_iter().filter(|&width| width <= widest).find(suits).unwrap_or(1)
}

/// Along one dim, tap `t` of output `o` reads the input at `offset + o * stride + t * dilation`.
/// The dilation of a flipped window is negative.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Slide {
    pub outputs: i64,
    pub taps: i64,
    pub stride: i64,
    pub dilation: i64,
    pub offset: i64,
    pub padding_after: i64,
}

impl Slide {
    /// Each output reads the input at its own index.
    fn identity(outputs: usize) -> Self {
        Self { outputs: outputs as i64, taps: 1, stride: 1, dilation: 1, offset: 0, padding_after: 0 }
    }
}

/// The `Window`, `Width` and `Step` of `for_each_site`.
pub(crate) struct Vectors {
    pub window: Window,
    pub width: usize,
    pub step: usize,
}

/// A slide for each dim of a view but its channels.
#[derive(Clone)]
pub(crate) struct Window(pub SmallVec<[Slide; MAX_RANK]>);

impl Window {
    /// The window that gives an `output` of `[batch, channels, space…]`.
    pub(crate) fn new(output: &[usize], taps: &[usize], settings: &Settings) -> Self {
        let Settings { stride, padding: [before, after], dilation } = settings;
        let mut slides = SmallVec::from_elem(Slide::identity(1), 1 + filled_rank(output.len()) - output.len());
        slides[0] = Slide::identity(output[0]);
        slides.extend(output[2..].iter().enumerate().map(|(axis, &outputs)| Slide {
            outputs: outputs as i64,
            taps: taps[axis] as i64,
            stride: stride[axis] as i64,
            dilation: dilation[axis] as i64,
            offset: -(before[axis] as i64),
            padding_after: after[axis] as i64,
        }));
        Self(slides)
    }

    /// With the taps in the opposite order.
    pub(crate) fn flipped(mut self) -> Self {
        for slide in &mut self.0 {
            slide.offset += (slide.taps - 1) * slide.dilation;
            slide.dilation = -slide.dilation;
        }
        self
    }

    /// The number of output positions.
    pub(crate) fn places(&self) -> usize {
        self.0.iter().map(|slide| slide.outputs as usize).product()
    }

    pub(crate) fn taps(&self) -> usize {
        self.0.iter().map(|slide| slide.taps as usize).fold(1, usize::saturating_mul)
    }

    /// An index type for `views` in which no place that the window reaches wraps back into the input.
    pub(crate) fn index_type(&self, plan: &Planner, views: &[TensorRef]) -> DataType {
        let reach = |slide: &Slide| {
            slide.offset.abs() + (slide.outputs - 1) * slide.stride + (slide.taps - 1) * slide.dilation.abs()
        };
        if self.0.iter().all(|slide| reach(slide) < 1 << 31) { plan.index_type(views) } else { DataType::U64 }
    }

    /// Deals out the outputs of a kernel whose threads can take `width` channels. Where that is only one, a thread takes
    /// several outputs along a row instead, if the device can load their inputs at once.
    pub(crate) fn vectors(&self, plan: &Planner, [input, output]: [TensorRef; 2], width: usize) -> Result<Vectors> {
        let (row, mut window) = (input.rank() - 2, self.clone());
        let Slide { outputs, stride, .. } = self.0[row];
        let fits = self.0.iter().zip(input.dims()).all(|(slide, &size)| slide.taps as usize <= size);
        let suits = is_like_amd(plan) && input.strides()[row] == 1 && stride <= 2 && fits;
        let along = channel_width(&[output.transpose(row, row + 1)?], outputs as usize);
        if width > 1 || !suits || along == 1 {
            return Ok(Vectors { window, width, step: 0 });
        }
        let width = along.min(8 / stride as usize);
        window.0[row].outputs /= width as i64;
        Ok(Vectors { window, width, step: stride as usize })
    }

    /// The kernel's `Window`.
    pub(crate) fn argument(&self) -> ByValue<[Slide; MAX_RANK - 1]> {
        ByValue(std::array::from_fn(|axis| self.0.get(axis).copied().unwrap_or(Slide::identity(1))))
    }
}
