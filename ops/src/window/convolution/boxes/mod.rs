//! Correlations as products on Hopper, whose copy engine gathers the operands.
//!
//! It copies a *box* of images, rows and columns, with 64 channels at each place. A tap shifts the box, what lies
//! outside the input reads as the padding's zeros, and a stride is a step. In shared memory a box's rows are outermost.
//! So taps that lie one below another are overlapping bands of one box, which is a few rows higher and is copied once.

mod cost;
mod filter;
mod filter_tiling;
mod loads;
mod operands;
mod output;
mod output_tiling;

use oparg_runtime::{Grid, Instance, Planner, TensorMap};
use oparg_tensor::{DataType, Result, TensorRef};

pub(super) use self::filter::write_filter;
use self::operands::Form;
pub(super) use self::output::write_output;
use super::correlation::Correlation;
use super::packing::can_pack;
use super::phases;
use crate::support::block_product::is_like_hopper;
use crate::support::divisor;
use crate::window::sliding::channels;

const HEADERS: &[(&str, &str)] =
    &[("blocks.h", include_str!("blocks.h")), ("output.h", include_str!("output.h")), divisor::HEADER];

/// The terms of one step along the inner dim, and the rows of one group's product.
const DEPTH: usize = 64;
/// The bytes of a tile's row of [`DEPTH`] halves.
const LINE: usize = 2 * DEPTH;
/// The copy engine's limits, along each dim.
const MAX_STEP: i64 = 8;
const MAX_BOX: usize = 256;
/// Sums of pieces of f32 are *exact*: they move to a total after so many steps. That takes twice the registers, and
/// leaves room for so many columns.
const EXACT_STEPS: usize = 6;
const MAX_EXACT_COLUMNS: usize = 128;
/// Fewer channels, or pairs of channels in a group, are left to the direct kernels.
const FEWEST_CHANNELS: usize = 8;
const FEWEST_PAIRS: usize = 16;
/// The products that repay cutting one f32 into pieces, where a library could take it whole.
const PRODUCTS_FOR_PIECES: usize = 160;

pub(super) fn suits(plan: &Planner, whole: &Correlation) -> bool {
    let info = plan.device().info();
    let has_engine = is_like_hopper(info);
    let is_wide = channels(&whole.input).max(channels(&whole.output)) >= FEWEST_CHANNELS
        && whole.reads() * whole.writes() >= FEWEST_PAIRS;
    let has_dtype = matches!(whole.input.dtype(), DataType::F16 | DataType::BF16 | DataType::F32);
    if !has_engine || !is_wide || !has_dtype || !can_pack(whole) {
        return false;
    }
    let form = Form::new(whole);
    let window = form.remaining_window(whole);
    let is_near = window.0.iter().all(|slide| {
        let reach = slide.offset.abs() + (slide.taps - 1) * slide.dilation.abs();
        slide.stride <= MAX_STEP && reach < i16::MAX.into()
    });
    is_near
        && window.taps() <= loads::MAX_LOADS
        && phases::count(whole) <= loads::MAX_PHASES
        && form.is_small_enough(plan, whole)
}

/// Whether to take the boxes rather than a library, for what [`suits`] them. With `is_plain`, that needs no copy.
pub(super) fn beat_library(whole: &Correlation, of_filter: bool, is_plain: bool) -> bool {
    let (form, Correlation { input, filter, output, .. }) = (Form::new(whole), whole);
    if form.pieces == 1 {
        return !is_plain;
    }
    let other = if of_filter { output.len() } else { filter.len() };
    let cut = form.copied_halves(input, form.input_fold(whole).as_ref()) / form.pieces + other;
    let products = output.len().saturating_mul(whole.window.taps() * whole.reads());
    // For the rest, the library's operand is many times the input.
    let unfolds_little = whole.is_pointwise() || form.folds();
    !unfolds_little || products / cut >= PRODUCTS_FOR_PIECES
}

fn box_counts(extents: [usize; 4], places: [usize; 4]) -> [usize; 4] {
    std::array::from_fn(|axis| extents[axis].div_ceil(places[axis]))
}

/// For boxes of `places` along the images and each spatial dim, which lie `steps` apart in space.
fn box_map(view: TensorRef, places: [usize; 4], steps: [usize; 3], channels: usize) -> Result<TensorMap> {
    let [images, layers, rows, columns] = places;
    let extent = |count: usize, axis: usize| (count - 1) * steps[axis] + 1;
    let dims = [extent(rows, 1), images, extent(layers, 0), extent(columns, 2), channels];
    Ok(map(view.permute(&[2, 0, 1, 3, 4])?, &dims).steps(&[steps[1], 1, steps[0], steps[2], 1]))
}

/// For a tile whose columns are the last of `dims`.
fn map(view: TensorRef, dims: &[usize]) -> TensorMap {
    let (&columns, outer) = dims.split_last().expect("a box has dims");
    let panel = if columns.is_multiple_of(DEPTH) { DEPTH } else { DEPTH / 2 };
    TensorMap::new(view, &[outer, &[panel]].concat()).swizzle(2 * panel).l2_promotion(LINE)
}

/// What `blocks.h` needs to know.
struct Blocks {
    groups: usize,
    columns: usize,
    is_exact: bool,
}

impl Blocks {
    /// The shared memory for the queues' stages: all but a tile of 16 rows for each warp, and the barriers.
    fn room(&self, plan: &Planner) -> usize {
        plan.device().info().max_shared_memory - self.groups * DEPTH * LINE - 2048
    }

    fn with_defines(&self, kernel: Instance) -> Instance {
        let kernel = kernel.define("GROUPS", self.groups).define("COLUMNS", self.columns);
        kernel.define("IS_EXACT", self.is_exact).define("EXACT_STEPS", EXACT_STEPS)
    }

    fn grid(&self, plan: &Planner, items: usize) -> Grid {
        let info = plan.device().info();
        let threads = (self.groups + 1) * 4 * info.warp_size;
        Grid::new(items.min(info.multiprocessors), threads).shared_memory(info.max_shared_memory)
    }
}
