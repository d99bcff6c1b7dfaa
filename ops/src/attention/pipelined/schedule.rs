//! How the work is cut into jobs and tiles, and what that makes of a block.

use bytemuck::{Pod, Zeroable};
use oparg_runtime::{Grid, Instance, Planner};
use oparg_tensor::{DataType, TensorRef};

use crate::attention::forward::Forward;
use crate::attention::scoring::Scoring;

/// The positions that a group of warps owns.
pub(super) const GROUP_ROWS: usize = 64;
const GROUP_WARPS: usize = 4;
/// Each queue and what follows the queues ends in barriers, and is padded to the tiles' alignment.
const PADDING_BYTES: usize = 3 << 10;
const MAX_STAGES: usize = 8;
/// What the heads of a section may stream past, so that it stays in the L2 cache.
const SECTION_BYTES: usize = 12 << 20;
/// Dealing back and forth evens out the jobs of a section only if it has a few for each block.
const SECTION_ROUNDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub groups: usize,
    /// The positions in a tile that streams past.
    pub side: usize,
}

/// What a block keeps in shared memory beside the tiles that stream past, which take the rest.
pub(super) struct Kept {
    /// With two, the next job's own tiles arrive during this one.
    pub own_stages: usize,
    pub staging_columns: usize,
    pub bytes: usize,
}

impl Schedule {
    pub(super) fn height(self) -> usize {
        self.groups * GROUP_ROWS
    }

    /// For tiles of `size` columns.
    pub(super) fn configure(
        self,
        plan: &Planner,
        kernel: Instance,
        size: usize,
        kept: Kept,
        jobs: &Jobs,
    ) -> (Instance, Grid) {
        let (info, stage_bytes) = (plan.device().info(), DataType::F16.bytes(self.side * size));
        let stages = ((info.max_shared_memory - PADDING_BYTES - kept.bytes) / stage_bytes).min(MAX_STAGES);
        let kernel = kernel.define("GROUPS", self.groups).define("SIDE", self.side).define("STAGES", stages);
        let kernel = kernel.define("OWN_STAGES", kept.own_stages).define("STAGING_COLUMNS", kept.staging_columns);
        let blocks = info.multiprocessors.min((jobs.batch * jobs.heads * jobs.tiles) as usize);
        let grid = Grid::new(blocks, (self.groups + 1) * GROUP_WARPS * info.warp_size);
        let bytes = PADDING_BYTES + kept.bytes + stages * stage_bytes;
        (kernel.define("BYTES", bytes), grid.shared_memory(bytes))
    }
}

/// Whether some jobs see far more than others, as under a causal mask.
pub(super) fn is_uneven(scoring: &Scoring) -> bool {
    scoring.band.left.is_some() != scoring.band.right.is_some()
}

/// About how long the busiest block takes, if each of `jobs` takes `fixed`, and the longest `work` more.
pub(super) fn duration(plan: &Planner, scoring: &Scoring, jobs: usize, work: usize, fixed: usize) -> usize {
    let units = plan.device().info().multiprocessors;
    if is_uneven(scoring) {
        (work + fixed).max(jobs.saturating_mul(work / 2 + fixed) / units + work / 4)
    } else {
        jobs.div_ceil(units).saturating_mul(work + fixed)
    }
}

/// `Jobs` in `jobs.h`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Jobs {
    batch: u32,
    heads: u32,
    tiles: u32,
    section: u32,
}

impl Jobs {
    /// For the positions of `own`, past which `others` stream.
    pub(super) fn new(
        plan: &Planner,
        own: TensorRef,
        others: [TensorRef; 2],
        schedule: Schedule,
        scoring: &Scoring,
    ) -> Self {
        let [batch, heads, positions] = std::array::from_fn(|axis| own.dims()[axis]);
        let counts = [batch, heads, positions.div_ceil(schedule.height())];
        Self::in_sections(plan, counts, others[0].len() + others[1].len(), scoring.is_banded())
    }

    /// For a forward call. Packed queries count as one batch entry, whose tiles the kernel finds in a list.
    pub(super) fn for_queries(plan: &Planner, call: &Forward, schedule: Schedule) -> Self {
        let Forward { sizes, scoring, key, value, .. } = call;
        // A pool of pages may hold far more than this call reads.
        let read = |heads: &TensorRef| heads.len().min(sizes.batch * sizes.keys * heads.dims()[1] * heads.dims()[3]);
        let batch = if call.has_packed_queries() { 1 } else { sizes.batch };
        let counts = [batch, sizes.heads, call.query_tiles(schedule.height()) / batch];
        Self::in_sections(plan, counts, read(key) + read(value), call.has_packed_queries() || scoring.is_banded())
    }

    /// So many elements stream past in all.
    fn in_sections(plan: &Planner, [batch, heads, tiles]: [usize; 3], elements: usize, is_uneven: bool) -> Self {
        let all_heads = batch * heads;
        let to_fit = DataType::F16.bytes(elements).div_ceil(SECTION_BYTES);
        let most = all_heads * tiles / (SECTION_ROUNDS * plan.device().info().multiprocessors);
        let section = if is_uneven { all_heads.div_ceil(to_fit.min(most).max(1)) } else { 1 };
        Self { batch: batch as u32, heads: heads as u32, tiles: tiles as u32, section: section as u32 }
    }
}
