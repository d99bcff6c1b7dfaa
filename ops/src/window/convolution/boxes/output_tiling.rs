//! Chooses the boxes and tiles of an output.

use std::fmt;

use super::cost::{COLUMNS, ITEM_OVERHEAD, ROW_PENALTY, fastest, pass_time, step_time};
use super::loads::Phases;
use super::{DEPTH, EXACT_STEPS, LINE, MAX_BOX, MAX_EXACT_COLUMNS, box_counts};
use crate::support::sums::MAX_F32_TERMS;

/// The groups of a block, the strips of 64 rows that each takes, and the most columns that their registers hold.
const TILES: [[usize; 3]; 4] = [[1, 1, 128], [2, 1, 256], [3, 1, 192], [2, 2, 160]];
/// The steps that an exact sum should take in one item.
const MAX_EXACT_STEPS: usize = EXACT_STEPS * MAX_F32_TERMS;

pub(super) struct Problem<'a> {
    pub phases: &'a Phases,
    pub groups: usize,
    pub reads: usize,
    pub writes: usize,
    /// The output's elements, and the bytes of each.
    pub results: usize,
    pub result_bytes: usize,
    pub has_inner_channels: bool,
    pub is_exact: bool,
    pub multiprocessors: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub groups: usize,
    pub strips: usize,
    pub columns: usize,
    /// The box, along the images and each spatial dim.
    pub places: [usize; 4],
    /// The most taps that share a box of the input.
    pub sharers: usize,
    /// Into how many spans the channels are cut.
    pub splits: usize,
    /// Whether results go to the workspace, with their channels last, and from there to the output.
    pub is_staged: bool,
}

/// A winner of tuning serves other sizes too, so its label leaves out the box.
impl fmt::Debug for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let staged = if self.is_staged { ", staged" } else { "" };
        write!(f, "{} by {} in {} splits{staged}", self.rows(), self.columns, self.splits)
    }
}

impl Tiling {
    fn rows(&self) -> usize {
        self.groups * self.strips * DEPTH
    }

    /// The rows of the input's tile, which has room for those that further taps add.
    pub(super) fn input_rows(&self) -> usize {
        self.rows() + (self.rows() / 2).min(DEPTH)
    }

    /// The places in one row of a box.
    pub(super) fn row_places(&self) -> usize {
        self.places[0] * self.places[1] * self.places[3]
    }

    /// The rows that a box of the input has beyond the output's.
    pub(super) fn extra_rows(&self, phases: &Phases) -> usize {
        (self.sharers - 1) * phases.tap_distance() / phases.input_steps()[1]
    }

    fn input_places(&self, phases: &Phases) -> usize {
        (self.places[2] + self.extra_rows(phases)) * self.row_places()
    }
}

/// What a phase does for each 64 channels.
#[derive(Clone, Copy)]
struct Work {
    loads: usize,
    taps: usize,
}

/// Each size of at most `most` that cuts `extent` as evenly as its number of parts allows.
fn even_sizes(extent: usize, most: usize) -> impl DoubleEndedIterator<Item = usize> {
    (1..=extent.min(most)).filter(move |&size| extent.div_ceil(extent.div_ceil(size)) == size)
}

impl Problem<'_> {
    /// The fastest few, with the fastest first.
    pub(super) fn tilings(&self) -> Vec<Tiling> {
        let works: Vec<_> = (1..=self.phases.most_sharers()).map(|sharers| self.work(sharers)).collect();
        let chunks = self.reads.div_ceil(DEPTH);
        let most_splits = chunks.min((1 << 31) / (self.results + 1));
        let steps = chunks * works[0][0].taps;
        let fewest_splits = if self.is_exact { steps.div_ceil(MAX_EXACT_STEPS).min(most_splits) } else { 1 };
        let spans = even_sizes(chunks, chunks.div_ceil(fewest_splits));
        let splits: Vec<_> = spans.map(|span| chunks.div_ceil(span)).filter(|&count| count <= most_splits).collect();

        let mut timed = Vec::new();
        for ([groups, strips, most], is_staged) in TILES.into_iter().flat_map(|tile| [(tile, false), (tile, true)]) {
            let tile = Tiling { groups, strips, columns: 128, places: [1; 4], sharers: 1, splits: 1, is_staged };
            let tile = self.with_best_box(tile, &works);
            let most = if self.is_exact { MAX_EXACT_COLUMNS / strips } else { most };
            for columns in COLUMNS.into_iter().filter(|&columns| columns <= most && columns < self.writes + DEPTH) {
                for &splits in splits.iter().filter(|&&splits| is_staged || splits == 1) {
                    let tiling = Tiling { columns, splits, ..tile };
                    timed.push((self.time(&tiling, &works[tile.sharers - 1]), tiling));
                }
            }
        }
        fastest(timed)
    }

    fn work(&self, sharers: usize) -> Vec<Work> {
        let loads = self.phases.loads(sharers);
        loads
            .iter()
            .map(|own| Work { loads: own.len(), taps: own.iter().map(|load| load.taps as usize).sum() })
            .collect()
    }

    /// The most outputs along a spatial dim whose inputs fit in a box.
    fn most_places(&self, axis: usize) -> usize {
        (MAX_BOX - 1) / self.phases.input_steps()[axis] + 1
    }

    /// `works` has each phase's work, for each number of sharers.
    fn with_best_box(&self, tile: Tiling, works: &[Vec<Work>]) -> Tiling {
        let [images, layers, _, columns] = self.phases.extents;
        let mut best = (f64::INFINITY, tile);
        for width in even_sizes(columns, tile.rows().min(self.most_places(2))).rev() {
            for depth in even_sizes(layers, (tile.rows() / width).min(self.most_places(0))) {
                for count in even_sizes(images, tile.rows() / width / depth) {
                    let one_row = |sharers| Tiling { places: [count, depth, 1, width], sharers, ..tile };
                    for tiling in (1..=works.len()).filter_map(|sharers| self.heightened(one_row(sharers))) {
                        let time = self.time_of_boxes(&tiling, &works[tiling.sharers - 1]);
                        if time < best.0 {
                            best = (time, tiling);
                        }
                    }
                }
            }
        }
        best.1
    }

    /// With as many rows in its box as the tile holds, unless the input's box could not fit.
    fn heightened(&self, mut tiling: Tiling) -> Option<Tiling> {
        let (line, extra, rows) = (tiling.row_places(), tiling.extra_rows(self.phases), self.phases.extents[2]);
        if extra * line + tiling.rows() > tiling.input_rows() || extra >= self.most_places(1) {
            return None;
        }
        let most = (tiling.rows() / line).min(self.most_places(1) - extra);
        tiling.places[2] = rows.div_ceil(rows.div_ceil(most));
        Some(tiling)
    }

    fn boxes(&self, tiling: &Tiling) -> usize {
        box_counts(self.phases.extents, tiling.places).iter().product()
    }

    /// For one block that took them all.
    fn time_of_boxes(&self, tiling: &Tiling, works: &[Work]) -> f64 {
        let loaded = |work: Work| work.loads * tiling.input_places(self.phases) * self.reads.div_ceil(DEPTH);
        let time = |&work| self.item_time(tiling, work, self.multiprocessors) + ROW_PENALTY * loaded(work) as f64;
        self.boxes(tiling) as f64 * works.iter().map(time).sum::<f64>()
    }

    fn item_time(&self, tiling: &Tiling, Work { loads, taps }: Work, blocks: usize) -> f64 {
        let bytes = ((loads * tiling.input_places(self.phases) + taps * tiling.columns) * LINE) as f64 / taps as f64;
        let step = step_time(tiling.groups * tiling.strips, tiling.columns, bytes, blocks);
        // A last step of up to 32 channels takes half as long.
        let chunks = self.reads.div_ceil(DEPTH / 2) as f64 / 2.0;
        let span = if tiling.splits == 1 { chunks } else { (chunks / tiling.splits as f64).ceil() };
        let results = tiling.places[2] * tiling.row_places() * tiling.columns.min(self.writes);
        span * taps as f64 * step + ITEM_OVERHEAD + results as f64 * self.store_time(tiling)
    }

    fn stored_bytes(&self, tiling: &Tiling) -> usize {
        if tiling.splits > 1 { 4 } else { self.result_bytes }
    }

    /// For one result. A store takes a cycle for each sector of 32 bytes, and more for each run of neighbours.
    fn store_time(&self, tiling: &Tiling) -> f64 {
        let sectors = self.stored_bytes(tiling) as f64 / 32.0;
        if tiling.is_staged || self.has_inner_channels {
            return sectors;
        }
        let width = tiling.places[3];
        let has_whole_rows = width == self.phases.extents[3] && width == tiling.row_places();
        let run = if has_whole_rows { 16 } else { width.min(16) };
        sectors * self.phases.output_steps()[2] as f64 + 2.0 / run as f64
    }

    fn time(&self, tiling: &Tiling, works: &[Work]) -> f64 {
        let each_phase = self.boxes(tiling) * self.groups * self.writes.div_ceil(tiling.columns) * tiling.splits;
        let blocks = (each_phase * works.len()).min(self.multiprocessors);
        // Of the items before `end`, a block takes one from each round, and every other round runs backwards.
        let taken = |block: usize, end: usize| {
            let own = if (end / blocks).is_multiple_of(2) { block } else { blocks - 1 - block };
            end / blocks + usize::from(own < end % blocks)
        };
        let mut times = [0.0; 3];
        for (phase, &work) in works.iter().enumerate() {
            let each = self.item_time(tiling, work, blocks);
            for (time, block) in times.iter_mut().zip([0, blocks / 2, blocks - 1]) {
                *time += each * (taken(block, (phase + 1) * each_phase) - taken(block, phase * each_phase)) as f64;
            }
        }
        let moved = self.results * (tiling.splits * self.stored_bytes(tiling) + self.result_bytes);
        times.into_iter().fold(0.0, f64::max) + if tiling.is_staged { pass_time(moved) } else { 0.0 }
    }
}
