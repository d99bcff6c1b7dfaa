//! Brings operands to the form that the kernels take: halves, with 64 channels or so side by side.
//!
//! - Small groups are *merged* into larger ones, whose filters are zero but for blocks along the diagonal.
//! - Where there are few channels, taps are *folded* into them: a copy has the channels of several taps at each place.
//! - An f32 becomes several *pieces* of bf16, which lengthen the inner dim.

use oparg_core::ImplMode;
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, TensorRef};

use super::DEPTH;
use crate::support::views::reshaped_input;
use crate::window::convolution::correlation::Correlation;
use crate::window::convolution::packing::{LAST, Side, WIDTH, is_packed, pack};
use crate::window::sliding::{Slide, Window, channels};

pub(super) struct Form {
    /// How many groups become one, and how many there then are.
    pub merged: usize,
    pub groups: usize,
    /// The taps along this axis and those after it are folded.
    first_folded: usize,
    pub pieces: usize,
}

/// Where the pieces of a copy go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inner {
    Channels,
    Images,
}

impl Form {
    pub(super) fn new(whole: &Correlation) -> Self {
        let (groups, reads, widest) = (whole.groups, whole.reads(), whole.reads().max(whole.writes()));
        let divisors = (1..=DEPTH / widest).filter(|&count| groups.is_multiple_of(count));
        let merged = divisors.max().unwrap_or(1);

        let (window, folds) = (&whole.window, groups == 1 && !whole.is_transposed && reads < WIDTH);
        let are_patches = window.0.iter().all(|slide| slide.taps <= slide.stride);
        let first_folded = match folds {
            true if are_patches || window.taps().saturating_mul(reads) <= DEPTH / 2 => 1,
            true => LAST - 1,
            false => LAST,
        };
        let pieces = match whole.input.dtype() {
            // These keep 16 bits, where TF32 would keep 11.
            DataType::F32 if whole.mode == ImplMode::HighPerformance => 3,
            DataType::F32 => 6,
            _ => 1,
        };
        Self { merged, groups: groups / merged, first_folded, pieces }
    }

    pub(super) fn folds(&self) -> bool {
        self.first_folded < LAST
    }

    /// What is left to slide over a folded input.
    pub(super) fn remaining_window(&self, whole: &Correlation) -> Window {
        let mut window = whole.window.clone();
        window.0[self.first_folded..].iter_mut().for_each(|slide| *slide = Slide::identity(slide.outputs as usize));
        window
    }

    /// The window that folds a view, whose last axes have `slides`.
    fn fold(&self, view: &TensorRef, slides: impl Fn(usize) -> Slide) -> Option<Window> {
        let slide = |axis| if axis < self.first_folded { Slide::identity(view.dims()[axis]) } else { slides(axis) };
        self.folds().then(|| Window((0..LAST).map(slide).collect()))
    }

    pub(super) fn input_fold(&self, whole: &Correlation) -> Option<Window> {
        self.fold(&whole.input, |axis| whole.window.0[axis])
    }

    /// The halves in a copy of a view, or 0 if the view serves as it is.
    pub(super) fn copied_halves(&self, view: &TensorRef, fold: Option<&Window>) -> usize {
        if self.pieces == 1 && fold.is_none() && is_packed(view, self.groups) {
            return 0;
        }
        copy_dims(view, self.groups, fold).into_iter().fold(self.pieces, usize::saturating_mul)
    }

    /// Whether all that the kernels index has fewer than 2^31 elements.
    pub(super) fn is_small_enough(&self, plan: &Planner, whole: &Correlation) -> bool {
        let Correlation { input, filter, output, .. } = *whole;
        let copies = [self.copied_halves(&input, self.input_fold(whole).as_ref()), self.copied_halves(&output, None)];
        let largest_filter = filter.len().saturating_mul(self.merged * self.pieces * 2 * WIDTH);
        whole.window.index_type(plan, &[input, filter, output]) == DataType::U32
            && copies.into_iter().all(|halves| halves / input.dims()[0] < 1 << 31)
            && largest_filter < 1 << 31
    }

    /// Images as the kernels take them.
    pub(super) fn images(
        &self,
        plan: &mut Planner,
        view: TensorRef,
        fold: Option<&Window>,
        (inner, side): (Inner, Side),
    ) -> Result<TensorRef> {
        match self.copied_halves(&view, fold) {
            0 => Ok(view),
            _ => self.copy(plan, view, self.groups, fold, (inner, side)),
        }
    }

    fn temporary(&self, plan: &mut Planner, like: &TensorRef, dims: &[usize]) -> Result<TensorRef> {
        plan.temporary(if self.pieces > 1 { DataType::BF16 } else { like.dtype() }, dims)
    }

    fn copy(
        &self,
        plan: &mut Planner,
        view: TensorRef,
        groups: usize,
        fold: Option<&Window>,
        (inner, side): (Inner, Side),
    ) -> Result<TensorRef> {
        let ([images, layers, rows, columns, _, own], pieces) = (copy_dims(&view, groups, fold), self.pieces);
        let (copy, to);
        if inner == Inner::Images {
            copy = self.temporary(plan, &view, &[pieces * images, layers, rows, columns, groups * own])?;
            to = copy.reshape(&[pieces, images, layers, rows, columns, groups, own])?;
        } else {
            copy = self.temporary(plan, &view, &[images, layers, rows, columns, groups * pieces * own])?;
            to =
                copy.reshape(&[images, layers, rows, columns, groups, pieces, own])?.permute(&[5, 0, 1, 2, 3, 4, 6])?;
        }
        pack(plan, view, to, fold, side).map(|()| copy)
    }

    /// The filter as `[groups, taps, rows, columns]`, to go with [`Form::images`] of the input on the left.
    pub(super) fn filter(&self, plan: &mut Planner, whole: &Correlation) -> Result<TensorRef> {
        let filter = if self.merged > 1 { self.with_zero_blocks(plan, whole)? } else { whole.filter };
        let (groups, rows, taps) = (self.groups, filter.dims()[0] / self.groups, self.remaining_window(whole).taps());
        let matrices = |view: TensorRef| view.reshape(&[groups, rows, taps, channels(&view)])?.transpose(1, 2);
        let has_whole_vectors = is_packed(&filter, 1) && (self.merged * whole.reads()).is_multiple_of(WIDTH);
        if let (1, true, Ok(matrices)) = (self.pieces, has_whole_vectors, matrices(filter)) {
            return Ok(matrices);
        }
        if !whole.is_transposed {
            let fold = self.fold(&filter, |axis| Slide { taps: filter.dims()[axis] as i64, ..Slide::identity(1) });
            return matrices(self.copy(plan, filter, 1, fold.as_ref(), (Inner::Channels, Side::Right))?);
        }
        // The inner dim is the rows, so they get the pieces and the zeros that the input's channels get.
        let from = reshaped_input(plan, filter, &[groups, rows, 1, taps, channels(&filter)])?.transpose(0, 1)?;
        let (rows, columns) = (rows.next_multiple_of(WIDTH), channels(&filter).next_multiple_of(WIDTH));
        let copy = self.temporary(plan, &filter, &[groups, self.pieces, rows, 1, taps, 1, columns])?;
        pack(plan, from, copy.permute(&[1, 2, 0, 3, 4, 5, 6])?, None, Side::Right)?;
        copy.reshape(&[groups, self.pieces * rows, taps, columns])?.transpose(1, 2)
    }

    /// The filter of the merged groups.
    fn with_zero_blocks(&self, plan: &mut Planner, whole: &Correlation) -> Result<TensorRef> {
        let (filter, own) = (whole.filter, self.by_block(whole.filter)?);
        let merged =
            plan.temporary(filter.dtype(), &[&filter.dims()[..LAST], &[self.merged * channels(&filter)]].concat())?;
        plan.zero(merged)?;
        let diagonal = self.diagonal(merged.unsqueeze(0)?, filter.dims())?.select(0, 0)?;
        plan.copy(own, diagonal).map(|()| merged)
    }

    /// A filter with its first dim cut into the merged groups, the groups in each, and their rows.
    pub(super) fn by_block(&self, filter: TensorRef) -> Result<TensorRef> {
        let rows = filter.dims()[0] / self.groups / self.merged;
        filter.reshape(&[&[self.groups, self.merged, rows], &filter.dims()[1..]].concat())
    }

    /// Filters of `dims`, each [`Form::by_block`], within contiguous ones that are merged, folded and padded.
    pub(super) fn diagonal(&self, filters: TensorRef, dims: &[usize]) -> Result<TensorRef> {
        let (rows, reads, row_step) = (dims[0] / self.groups / self.merged, dims[LAST], filters.strides()[1]);
        let mut tap_steps = [0; 3];
        let mut step = reads;
        for axis in (1..LAST).rev() {
            if axis + 1 == self.first_folded {
                step = channels(&filters);
            }
            tap_steps[axis - 1] = step;
            step *= dims[axis];
        }
        let outer_steps = [filters.strides()[0], self.merged * rows * row_step, rows * row_step + reads, row_step];
        let dims = [&[filters.dims()[0], self.groups, self.merged, rows], &dims[1..]].concat();
        filters.as_strided(&dims, &[&outer_steps[..], &tap_steps, &[1]].concat(), 0)
    }
}

/// The images, space, groups and channels of one piece of a copy.
fn copy_dims(view: &TensorRef, groups: usize, fold: Option<&Window>) -> [usize; 6] {
    let size = |axis: usize| fold.map_or(view.dims()[axis], |fold| fold.0[axis].outputs as usize);
    let own = channels(view) / groups * fold.map_or(1, Window::taps);
    [size(0), size(1), size(2), size(3), groups, own.next_multiple_of(WIDTH)]
}

/// A pointwise correlation with its places along one dim, or along two, if the strides allow that. Boxes then fit it.
pub(super) fn flattened(part: Correlation) -> Correlation {
    let with_images = |images: usize| {
        let places = part.window.places() / images;
        let flat = |view: TensorRef| view.reshape(&[images, 1, 1, places, channels(&view)]).ok();
        let window = Window([images, 1, 1, places].into_iter().map(Slide::identity).collect());
        Some(Correlation { input: flat(part.input)?, output: flat(part.output)?, window, ..part })
    };
    let flat = part.is_pointwise().then(|| with_images(1).or_else(|| with_images(part.input.dims()[0])));
    flat.flatten().unwrap_or(part)
}
