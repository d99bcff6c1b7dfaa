//! The tilings that suit a job, and the choice among them.

use oparg_runtime::Planner;
use oparg_tensor::Result;

use super::cost;
use super::tiling::{FEW_WEIGHTS, Job, MAX_THREADS, Sizes, Tiling};
use crate::support::sums::MAX_F32_TERMS;

/// The bits of a `Reader`'s mask.
const MAX_LINE: usize = 63;
/// The rows of a patch.
const MAX_ROWS: usize = 32;
/// Tuning tries so many, in the order of their estimates.
const RANKS: [usize; 4] = [0, 1, 2, 3];

impl Tiling {
    /// The one that should be fastest, if any fits.
    pub(crate) fn choose(plan: &mut Planner, job: Job) -> Result<Option<Self>> {
        let info = plan.device().info();
        let (warp, units, most_bytes) = (info.warp_size, info.multiprocessors, info.max_shared_memory.min(64 << 10));
        let tiling = |sizes: Sizes| {
            let threads = (sizes.patches[0] * sizes.patches[1] * sizes.channels).next_multiple_of(warp);
            Self { job, sizes, threads, turns: 1 }
        };
        let best_for = |patch: [usize; 2]| {
            let fitting = job.tiles(patch).into_iter().map(tiling).filter(|tiling| tiling.bytes() <= most_bytes);
            let timed = fitting.flat_map(|tiling| tiling.with_turns(units)).map(|own| (cost::cycles(&own, units), own));
            timed.min_by(|a, b| a.0.total_cmp(&b.0))
        };
        let mut ranked: Vec<_> = job.patches().filter_map(best_for).collect();
        if ranked.is_empty() {
            return Ok(None);
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Some(ranked[plan.choose("patches", &RANKS[..ranked.len().min(RANKS.len())])?].1))
    }

    /// With as many turns as leave a multiprocessor various numbers of blocks.
    fn with_turns(self, units: usize) -> impl Iterator<Item = Self> {
        let counts: &[usize] = if self.job.reads_output { &[1, 2, 3, 4, 5, 6, 8, 12] } else { &[1] };
        let most = if self.job.reads_output { MAX_F32_TERMS / (self.sizes.patch[0] * self.sizes.patch[1]) } else { 1 };
        counts.iter().map(move |blocks| {
            let parts = (blocks * units / self.groups()).max(1);
            Self { turns: self.places().div_ceil(parts).min(most), ..self }
        })
    }
}

impl Job {
    fn patches(&self) -> impl Iterator<Item = [usize; 2]> {
        let ([down, across], height) = (self.axes, self.output.dims()[1]);
        // Each width is a kernel of its own. The wider ones need more registers.
        let columns: &[usize] = match (down.extent(), across.stride) {
            (_, 3..) => &[1, 2],
            (1, 1) => &[8, 14, 16],
            (1..=5, 2) => &[4, 8],
            (1..=7, 1) if self.weights <= FEW_WEIGHTS => &[4, 5, 6, 7, 8],
            _ => &[4],
        };
        let mut columns: Vec<_> = columns.iter().map(|columns| columns.next_multiple_of(across.spread)).collect();
        columns.dedup();
        columns.into_iter().filter(move |&columns| across.inputs(columns) <= MAX_LINE).flat_map(move |columns| {
            even_parts(height.div_ceil(down.spread), MAX_ROWS / down.spread)
                .map(move |rows| [rows * down.spread, columns])
        })
    }

    fn tiles(&self, patch: [usize; 2]) -> Vec<Sizes> {
        let (dims, mut all) = (self.output.dims(), Vec::new());
        let [down, across] = [dims[1].div_ceil(patch[0]), dims[2].div_ceil(patch[1])];
        if !self.is_planar {
            for channels in [32, 64] {
                for across in even_parts(across, MAX_THREADS / channels) {
                    let downs = even_parts(down, MAX_THREADS / channels / across);
                    all.extend(downs.map(|down| Sizes { patch, patches: [down, across], channels }));
                }
            }
            return all;
        }
        // A tile's outputs must be one run: whole planes, whole rows, or a part of one row.
        for threads in [MAX_THREADS / 4, MAX_THREADS / 2, MAX_THREADS] {
            if down * across <= threads {
                let channels = even_part(dims[3], threads / (down * across));
                all.push(Sizes { patch, patches: [down, across], channels });
            } else if across <= threads {
                all.push(Sizes { patch, patches: [even_part(down, threads / across), across], channels: 1 });
            } else if patch[0] == 1 {
                all.push(Sizes { patch, patches: [1, even_part(across, threads)], channels: 1 });
            }
        }
        all
    }
}

/// The smallest size that cuts `whole` into as few parts as `most` does.
fn even_part(whole: usize, most: usize) -> usize {
    whole.div_ceil(whole.div_ceil(most))
}

/// All such sizes up to `most`.
fn even_parts(whole: usize, most: usize) -> impl Iterator<Item = usize> {
    (1..=most).filter(move |&size| even_part(whole, size) == size)
}
