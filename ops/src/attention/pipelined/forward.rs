//! Planning for the forward pass.

use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result};
use smallvec::SmallVec;

use super::schedule::{Jobs, Kept, Schedule, duration, is_uneven};
use super::{HEADERS, map, tile_size};
use crate::attention::forward::Forward;
use crate::attention::tiled::Variant;

static KERNEL: Kernel = Kernel::hip("attend_in_pipeline", include_str!("forward.hip")).headers(HEADERS).launch_early();

/// Starting and ending a job takes about as long as so many keys.
const JOB_KEYS: usize = 130;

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
        let jobs = sizes.batch * sizes.heads * sizes.queries.div_ceil(schedule.height());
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

pub(in crate::attention) fn forward(plan: &mut Planner, call: &Forward, variant: Variant) -> Result<()> {
    let Forward { ref sizes, ref scoring, query, key, value, out, logsumexp, max_score } = *call;
    let size = tile_size(sizes);
    let schedule = choose(plan, call, size)?;
    let (own_stages, staging_columns) = match size {
        ..=128 => (2, size),
        256 if schedule.side == 64 => (1, 128),
        _ => (1, 64),
    };
    let bytes = DataType::F16.bytes(schedule.height() * (own_stages * size + staging_columns));
    let (kept, jobs) =
        (Kept { own_stages, staging_columns, bytes }, Jobs::new(plan, out, [key, value], schedule, scoring));
    let (kernel, grid) = schedule.configure(plan, KERNEL.instantiate((variant, size)), size, kept, &jobs);

    let [keys, values] = [key, value].map(|heads| map(heads, schedule.side, size));
    let (queries, results) = (map(query, schedule.height(), size), map(out, 16, staging_columns));
    let own = (
        op_input!(queries, keys, values),
        op_output!(results, logsumexp, max_score),
        op_attr!(ByValue(jobs), sizes.heads / sizes.key_heads, sizes.heads / sizes.value_heads),
    );
    // SAFETY: each box is a panel of its tile, the tiles fit in shared memory, and the statistics go by their dims.
    unsafe { scoring.launch(plan, kernel, grid, own) }
}
