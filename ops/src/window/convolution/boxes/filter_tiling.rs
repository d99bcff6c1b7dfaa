//! Chooses the boxes and tiles of a filter's gradient.

use super::cost::{COLUMNS, ITEM_OVERHEAD, ROW_PENALTY, fastest, pass_time, step_time};
use super::{DEPTH, LINE, MAX_BOX, MAX_EXACT_COLUMNS, box_counts};
use crate::support::block_product::MAX_SPAN;
use crate::window::convolution::correlation::Correlation;

/// The units of an item, each of which a group of warps takes.
pub(super) const UNITS: usize = 3;
/// The most that so many groups have registers for.
const MAX_COLUMNS: usize = 192;

/// The places of one step.
#[derive(Clone, Copy)]
pub(super) struct Boxes {
    /// Along the images and each spatial dim.
    pub places: [usize; 4],
    pub counts: [usize; 4],
    /// The rows that a box of the input has beyond the output's, if an item's units share it.
    pub extra_rows: Option<usize>,
}

impl Boxes {
    /// Each is a part of one row.
    pub(super) fn along_rows(part: &Correlation) -> Self {
        Self::new(part, [1, 1, 1, DEPTH], None)
    }

    fn new(part: &Correlation, places: [usize; 4], extra_rows: Option<usize>) -> Self {
        let extents = std::array::from_fn(|axis| part.output.dims()[axis]);
        Self { places, counts: box_counts(extents, places), extra_rows }
    }

    pub(super) fn best(part: &Correlation, multiprocessors: usize) -> Self {
        let rows = part.window.0[2];
        let may_share = rows.taps % UNITS as i64 == 0 && rows.dilation > 0 && rows.dilation % rows.stride == 0;
        let extra = may_share.then(|| (UNITS - 1) * (rows.dilation / rows.stride) as usize);
        let divisors = |count: usize| (0..=count.ilog2()).map(|power| 1 << power);
        let mut all = Vec::new();
        for rows in divisors(DEPTH) {
            for layers in divisors(DEPTH / rows) {
                for images in divisors(DEPTH / rows / layers) {
                    let places = [images, layers, rows, DEPTH / rows / layers / images];
                    all.push(Self::new(part, places, extra.filter(|&extra| extra < (UNITS - 1) * rows)));
                }
            }
        }
        let fits = |boxes: &Self| {
            let mut axes = boxes.input_places().into_iter().zip(&part.window.0);
            axes.all(|(count, slide)| (count - 1) * (slide.stride as usize) < MAX_BOX)
        };
        let time = |boxes: &Self| {
            boxes.steps() as f64 * (boxes.step_time(128, multiprocessors) + ROW_PENALTY * boxes.loaded_rows() as f64)
        };
        all.into_iter().filter(fits).min_by(|a, b| time(a).total_cmp(&time(b))).expect("a box of images fits")
    }

    pub(super) fn steps(&self) -> usize {
        self.counts.iter().product()
    }

    pub(super) fn input_places(&self) -> [usize; 4] {
        let [images, layers, rows, columns] = self.places;
        [images, layers, rows + self.extra_rows.unwrap_or(0), columns]
    }

    /// The rows of the input's tile that a step fills.
    pub(super) fn loaded_rows(&self) -> usize {
        self.extra_rows.map_or(UNITS * DEPTH, |_| self.input_places().iter().product())
    }

    fn step_time(&self, columns: usize, blocks: usize) -> f64 {
        step_time(UNITS, columns, ((self.loaded_rows() + columns) * LINE) as f64, blocks)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tile {
    pub columns: usize,
    pub splits: usize,
}

pub(super) fn row_tiles(part: &Correlation) -> usize {
    (part.window.taps() * part.reads().div_ceil(DEPTH)).div_ceil(UNITS)
}

/// The fastest few, with the fastest first.
pub(super) fn tiles(part: &Correlation, boxes: &Boxes, is_exact: bool, multiprocessors: usize) -> Vec<Tile> {
    let (steps, writes) = (boxes.steps(), part.writes());
    let results = part.groups * writes * part.window.taps() * part.reads();
    let most_splits = (1 << 31) / (results + 1);
    let fewest_splits = steps.div_ceil(MAX_SPAN / DEPTH).min(most_splits);
    let even = |splits: usize| steps.div_ceil(steps.div_ceil(splits.clamp(fewest_splits, most_splits)));
    let most = if is_exact { MAX_EXACT_COLUMNS } else { MAX_COLUMNS };

    let mut timed = Vec::new();
    for columns in COLUMNS.into_iter().filter(|&columns| columns <= most && columns < writes + DEPTH) {
        let tiles = part.groups * row_tiles(part) * writes.div_ceil(columns);
        // The splits worth trying fill the device some number of times, or half of it.
        let filling = |rounds: usize| rounds * multiprocessors / tiles;
        let first = (tiles * fewest_splits).div_ceil(multiprocessors);
        let wanted = [0, filling(first) / 2].into_iter().chain((first..first + 4).map(filling));
        let mut counts: Vec<_> = wanted.map(even).collect();
        counts.dedup();
        for splits in counts {
            let blocks = (tiles * splits).min(multiprocessors);
            let stores = (UNITS * DEPTH * columns) as f64 / 8.0;
            let each = steps.div_ceil(splits) as f64 * boxes.step_time(columns, blocks) + ITEM_OVERHEAD + stores;
            let adding = if splits > 1 { pass_time(results * (4 * splits + 2)) } else { 0.0 };
            timed.push(((tiles * splits).div_ceil(blocks) as f64 * each + adding, Tile { columns, splits }));
        }
    }
    fastest(timed)
}
