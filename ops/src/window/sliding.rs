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

pub(crate) const HEADERS: &[(&str, &str)] = &[("window.h", include_str!("window.h"))];

/// Floats, and the one integer that sums of others are kept in.
pub(crate) const DTYPES: &[DataType] = &[DataType::F32, DataType::F16, DataType::BF16, DataType::F64, DataType::I64];

/// The rank that serves up to three spatial dims.
pub(crate) const USUAL_RANK: usize = 5;

/// The fewest threads that keep a multiprocessor busy.
const BUSY_THREADS: usize = 256;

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

/// How many channels a thread takes at once, and whether all `views` can move those as a vector. They divide `group`.
///
/// Even channels that lie apart share the work on indices. `sums` says how many threads there would be with one each.
pub(crate) fn channel_width(plan: &Planner, views: &[TensorRef], group: usize, sums: usize) -> (usize, bool) {
    let (widest, info) = (16 / views[0].dtype().bytes(1), plan.device().info());
    let divides = |width: usize| width <= widest && group.is_multiple_of(width);
    let is_vector = |&width: &usize| divides(width) && views.iter().all(|view| view.is_vectorizable(width));
    if let Some(width) = [widest, 4].into_iter().find(is_vector) {
        return (width, true);
    }
    // AMD's compiler runs out of scalar registers for such channels.
    let takes_apart = info.warp_size > 1 && !is_like_amd(plan);
    let is_busy = |width: usize| takes_apart && sums / width >= info.multiprocessors * BUSY_THREADS;
    [8, 4, 2].into_iter().find(|&width| divides(width) && is_busy(width)).map_or((1, true), |width| (width, false))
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
    pub(crate) fn identity(outputs: usize) -> Self {
        Self { outputs: outputs as i64, taps: 1, stride: 1, dilation: 1, offset: 0, padding_after: 0 }
    }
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

    /// The kernel's `Window`.
    pub(crate) fn argument(&self) -> ByValue<[Slide; MAX_RANK - 1]> {
        ByValue(std::array::from_fn(|axis| self.0.get(axis).copied().unwrap_or(Slide::identity(1))))
    }
}
