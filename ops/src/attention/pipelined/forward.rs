//! Planning for the forward pass.

use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result};
use smallvec::SmallVec;

use super::schedule::{Jobs, Kept, Schedule, duration, is_uneven};
use super::{HEADERS, map, tile_size};
use crate::attention::forward::Forward;
use crate::attention::placed::Tiling;
use crate::attention::tiled::Variant;

static KERNEL: Kernel = Kernel::hip("attend_in_pipeline", include_str!("forward.hip")).headers(HEADERS).launch_early();

/// Starting and ending a job takes about as long as so many keys.
const JOB_KEYS: usize = 130;
/// The rows in a band of `pieces.h`, and the fewest in a piece.
const BAND_ROWS: usize = 16;

/// Whether the kernel has all that a call needs.
pub(in crate::attention) fn takes(call: &Forward) -> bool {
    let page_size = call.scoring.placement.as_ref().and_then(|placement| placement.page_size);
    let is_modified_and_masked = call.scoring.modifiers.is_some() && call.scoring.mask.is_some();
    let has_whole_bands = page_size.is_none_or(|size| size.is_multiple_of(BAND_ROWS));
    call.has_plain_weights() && call.key.dtype() == call.query.dtype() && has_whole_bands && !is_modified_and_masked
}

/// For tiles of `size` columns: the groups and sides that fit a thread's registers, each with the relative time that an
/// H100 takes for one group and key.
fn candidates(size: usize) -> &'static [[usize; 3]] {
    match size {
        64 => &[[3, 128, 100], [3, 96, 105], [2, 128, 116], [1, 128, 170]],
        ..=128 => &[[2, 128, 100], [2, 96, 105], [1, 128, 150]],
        _ => &[[2, 96, 100], [2, 64, 108], [1, 96, 140]],
    }
}

fn choose(plan: &mut Planner, call: &Forward, size: usize) -> Result<Schedule> {
    let Forward { sizes, scoring, .. } = call;
    let estimate = |&[groups, side, rate]: &[usize; 3]| {
        let schedule = Schedule { groups, side };
        let jobs = sizes.heads * call.query_tiles(schedule.height());
        let seen = match scoring.band.left.zip(scoring.band.right) {
            Some((left, right)) => left.saturating_add(right).saturating_add(schedule.height()).min(sizes.keys),
            None => sizes.keys,
        };
        // Each job's share of the diagonal is partly masked, and its tiles may not end there.
        let diagonal = schedule.height() / 2 + if schedule.height().is_multiple_of(side) { 0 } else { side / 2 };
        let fixed = JOB_KEYS + if is_uneven(scoring) { diagonal } else { 0 };
        (duration(plan, scoring, jobs, seen.next_multiple_of(side), fixed).saturating_mul(groups * rate), schedule)
    };
    let mut estimates: SmallVec<[_; 4]> = candidates(size).iter().map(estimate).collect();
    estimates.sort_by_key(|&(time, _)| time);
    plan.choose(
        "schedule of the pipeline",
        &estimates.iter().map(|&(_, schedule)| schedule).collect::<SmallVec<[_; 4]>>(),
    )
}

/// It leaves out the packed sequences of up to `few_queries`.
pub(in crate::attention) fn forward(
    plan: &mut Planner,
    call: &Forward,
    variant: Variant,
    few_queries: usize,
) -> Result<()> {
    let Forward { ref sizes, ref scoring, query, key, value, out, logsumexp, max_score } = *call;
    // A single row of a narrower panel could not be copied.
    let size = tile_size(sizes).next_multiple_of(if scoring.placement.is_some() { 64 } else { 1 });
    let schedule = choose(plan, call, size)?;
    let (own_stages, staging_columns) = match size {
        ..=128 => (2, size),
        256 if schedule.side == 64 => (1, 128),
        _ => (1, 64),
    };
    let bytes = DataType::F16.bytes(schedule.height() * (own_stages * size + staging_columns));
    let kept = Kept { own_stages, staging_columns, bytes };
    let jobs = Jobs::for_queries(plan, call, schedule);
    let (kernel, grid) = schedule.configure(plan, KERNEL.instantiate((variant, size)), size, kept, &jobs);

    let page_size = scoring.placement.as_ref().and_then(|placement| placement.page_size);
    let piece_rows = page_size.map_or(schedule.side, |rows| 1 << (rows | schedule.side).trailing_zeros());
    let [keys, values] = [key, value].map(|heads| map(heads, piece_rows, size));
    let (queries, results) = (map(query, schedule.height(), size), map(out, 16, staging_columns));
    let maps = (op_input!(queries, keys, values), op_output!(results));
    let rest = (
        op_output!(logsumexp, max_score),
        op_attr!(ByValue(jobs), sizes.heads / sizes.key_heads, sizes.heads / sizes.value_heads),
    );
    if scoring.placement.is_none() {
        // SAFETY: each box is a panel of its tile, the tiles fit in shared memory, and the statistics go by their dims.
        return unsafe { scoring.launch(plan, kernel, grid, (maps, rest)) };
    }
    call.locate(plan, Tiling { height: schedule.height(), few_queries })?;
    let kernel = kernel.define("PIECE_ROWS", piece_rows).define("BAND_ROWS", BAND_ROWS);
    let [bands, rows] = [BAND_ROWS, 1].map(|rows| map(value, rows, size));
    // SAFETY: as above. Pieces, bands and rows divide a tile, and the kernel writes only the checked rows of a sequence.
    unsafe { scoring.launch(plan, kernel, grid, (maps, op_input!(bands, rows), op_output!(out), rest)) }
}
