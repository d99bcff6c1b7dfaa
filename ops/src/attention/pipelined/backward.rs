//! Planning for the gradients.

use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner, TensorMap};
use oparg_tensor::{DataType, Result, TensorRef};

use super::schedule::{GROUP_ROWS, Jobs, Kept, Schedule, duration};
use super::{HEADERS, map, tile_size};
use crate::attention::backward::Backward;
use crate::attention::tiled::Variant;
use crate::support::rows::flat_grid;

static KERNEL: Kernel =
    Kernel::hip("differentiate_in_pipeline", include_str!("backward.hip")).headers(HEADERS).launch_early();
static ADD_SPLITS: Kernel = Kernel::hip("add_splits", include_str!("add_splits.hip")).headers(HEADERS).launch_early();

const GROUPS: usize = 2;
/// Starting and ending a job of keys takes about as long as so many queries; and longer if its sums are yet to be added.
const JOB_QUERIES: usize = 150;
const SPLIT_JOB_QUERIES: usize = 700;
/// The sets of statistics that come with the tiles, where those are many.
const STATISTICS_BYTES: usize = 4 << 10;
const ADDING_THREADS: usize = 256;

/// The gradients that one launch writes.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Queries,
    KeysAndValues,
    Keys,
    Values,
}

pub(in crate::attention) fn backward(plan: &mut Planner, call: &Backward, variant: Variant) -> Result<()> {
    let Backward { ref sizes, grads: [grad_query, grad_key, grad_value], .. } = *call;
    // With lengths, the kernels shift each row by up to 3.
    let columns = sizes.queries + if call.scoring.query_lengths.is_some() { 3 } else { 0 };
    let dims = [sizes.batch, sizes.heads, 2, columns.next_multiple_of(4)];
    let statistics = plan.temporary(DataType::F32, &dims)?.narrow(3, 0, columns)?;
    let launch = |plan: &mut Planner, pass, grads| launch(plan, call, variant, statistics, pass, grads);
    launch(plan, Pass::Queries, [grad_query; 2])?;

    let splits = count_splits(plan, call);
    let mut parts = [grad_key, grad_value];
    for part in parts.iter_mut().filter(|_| splits > 1) {
        *part = plan.temporary(DataType::F32, &[sizes.batch, splits * sizes.key_heads, sizes.keys, part.dims()[3]])?;
    }
    // A thread's registers hold 128 sums.
    let passes: &[_] = if tile_size(sizes) <= 128 { &[Pass::KeysAndValues] } else { &[Pass::Keys, Pass::Values] };
    passes.iter().try_for_each(|&pass| launch(plan, pass, parts))?;
    for (part, grad) in parts.into_iter().zip([grad_key, grad_value]).filter(|_| splits > 1) {
        let kernel = ADD_SPLITS.instantiate((grad.dtype(), plan.index_type(&[part, grad])));
        let grid = flat_grid((grad.len() / 4).div_ceil(ADDING_THREADS), ADDING_THREADS);
        // SAFETY: both allow vectors, and their dims are equal but for the heads.
        unsafe { plan.launch(kernel, grid, (op_input!(part), op_output!(grad), op_attr!(splits))) }?;
    }
    Ok(())
}

/// Where the keys' jobs are too few to share out evenly, each takes only some of the heads that share its keys.
fn count_splits(plan: &Planner, Backward { sizes, scoring, .. }: &Backward) -> usize {
    let group = sizes.heads / sizes.key_heads;
    let jobs = sizes.batch * sizes.key_heads * sizes.keys.div_ceil(GROUPS * GROUP_ROWS);
    let time = |&splits: &usize| {
        let fixed = if splits > 1 { SPLIT_JOB_QUERIES } else { JOB_QUERIES };
        duration(plan, scoring, splits * jobs, group / splits * sizes.queries, fixed)
    };
    (1..=group).filter(|&splits| group.is_multiple_of(splits)).min_by_key(time).unwrap_or(1)
}

/// `grads` are those of the factors and of the terms.
fn launch(
    plan: &mut Planner,
    call: &Backward,
    variant: Variant,
    statistics: TensorRef,
    pass: Pass,
    grads: [TensorRef; 2],
) -> Result<()> {
    let Backward { ref sizes, ref scoring, grad_out, inputs: [query, key, value], out, logsumexp, .. } = *call;
    let (size, for_keys, dtype) = (tile_size(sizes), pass != Pass::Queries, grads[0].dtype());
    let side = if size <= if for_keys { 64 } else { 128 } { 128 } else { 64 };
    let schedule = Schedule { groups: GROUPS, side };
    let own_stages = if size <= 128 { 2 } else { 1 };
    let staging_columns = match dtype {
        DataType::F32 if size.is_multiple_of(64) => size / 2,
        DataType::F32 => 32,
        _ => size,
    };
    let statistics_bytes = if for_keys && size < 256 { STATISTICS_BYTES } else { 0 };
    let bytes = DataType::F16.bytes(own_stages * 2 * schedule.height() * size) + statistics_bytes;
    let (own, others) = if for_keys { ([key, value], [query, grad_out]) } else { ([query, grad_out], [key, value]) };
    let jobs = Jobs::new(plan, grads[0], others, schedule, scoring);
    let kernel = KERNEL.instantiate((variant, size, dtype)).define("FOR_KEYS", u8::from(for_keys));
    let kernel = kernel.define("WRITES_FACTORS", pass != Pass::Values);
    let kernel = kernel.define("WRITES_TERMS", matches!(pass, Pass::KeysAndValues | Pass::Values));
    let (kernel, grid) = schedule.configure(plan, kernel, size, Kept { own_stages, staging_columns, bytes }, &jobs);

    let (own, others) = (own.map(|heads| map(heads, GROUP_ROWS, size)), others.map(|heads| map(heads, side, size)));
    let attrs = op_attr!(ByValue(jobs), sizes.heads / sizes.key_heads, sizes.heads / grads[0].dims()[1]);
    let grads = grads.map(|heads| map(heads, GROUP_ROWS, staging_columns));
    let (inputs, rest) = (op_input!(own[0], own[1], others[0], others[1]), (op_output!(grads[0], grads[1]), attrs));
    // SAFETY: each box is a panel of its tile, the tiles fit in shared memory, and the statistics go by their dims.
    unsafe {
        if for_keys {
            let statistics = TensorMap::new(statistics, &[1, 1, 2, side]);
            scoring.launch(plan, kernel, grid, (inputs, op_input!(statistics), rest))
        } else {
            let results = map(out, side, size);
            scoring.launch(plan, kernel, grid, (inputs, op_input!(results, logsumexp), op_output!(statistics), rest))
        }
    }
}
