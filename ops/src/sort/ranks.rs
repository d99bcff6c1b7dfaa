//! The ops that put elements in order.

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Dim, Grid, Kernel, Out, Planner, TensorType};
use oparg_tensor::{Error, Result, TensorRef};

use super::merging::tile_length;
use super::sorting::Ranking;
use crate::support::dtypes::{NUMBERS, NUMBERS_AND_BOOL};
use crate::support::entries::{HEADERS, entries, index_bits, selecting_threads};
use crate::support::rows::{axis_of, input_rows, move_to_end, output_rows};

static KEEP_FIRST: Kernel = Kernel::hip("keep_first", include_str!("keep_first.hip")).headers(HEADERS).launch_early();

/// A part of a row is worth selecting from if it has this many times the entries that are kept.
const LEAST_SHRINKING: usize = 4;
/// The lengths of parts. A shorter one would spend its time on the histogram.
const SHORTEST_PART: usize = 4096;
const LONGEST_PART: usize = 1 << 30;

/// The elements along `dim` in order, and the i64 index that each had. NaN is the largest.
///
/// Equal elements keep their order, whatever `stable` says.
#[op]
pub fn sort(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] input: TensorRef,
    #[default(-1)] dim: i64,
    #[default(false)] descending: bool,
    #[arg(keyword_only, default(true), rust(None))] stable: bool,
    #[like(input)] values: Out,
    #[arg(like(input), dtype(I64))] indices: Out,
) -> Result<()> {
    let _ = stable;
    rank(plan, input, dim, descending, Some(values), indices)
}

/// The indices of [`SORT`] alone.
#[op]
pub fn argsort(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] input: TensorRef,
    #[default(-1)] dim: i64,
    #[default(false)] descending: bool,
    #[arg(keyword_only, default(true), rust(None))] stable: bool,
    #[arg(like(input), dtype(I64))] out: Out,
) -> Result<()> {
    let _ = stable;
    rank(plan, input, dim, descending, None, out)
}

/// The `k` largest elements along `dim`, or else the smallest, and their i64 indices.
///
/// They are the first `k` of [`SORT`], and so in order, whatever `sorted` says.
#[op]
pub fn topk(
    plan: &mut Planner,
    #[dtypes(NUMBERS)] input: TensorRef,
    k: usize,
    #[default(-1)] dim: i64,
    #[default(true)] largest: bool,
    #[arg(default(true), rust(None))] sorted: bool,
    #[arg(dims(..top_dims(input, k, dim)?), dtype(input))] values: Out,
    #[arg(like(values), dtype(I64))] indices: Out,
) -> Result<()> {
    let _ = (k, sorted);
    rank(plan, input, dim, largest, Some(values), indices)
}

fn top_dims(input: TensorType, k: Dim, dim: i64) -> Result<Vec<Dim>> {
    let (mut dims, mut single) = (input.dims().to_vec(), Dim::from(1));
    let size = dims.get_mut(axis_of(input, dim)?).unwrap_or(&mut single);
    if k > *size {
        return Err(Error::invalid(format!("`k` must be at most {size}, the size of `dim` in {input}, but is {k}")));
    }
    *size = k;
    Ok(dims)
}

/// Fills the outputs with as many of the first elements in order as they hold along `dim`.
fn rank(
    plan: &mut Planner,
    input: TensorRef,
    dim: i64,
    is_descending: bool,
    values: Option<TensorRef>,
    indices: TensorRef,
) -> Result<()> {
    let axis = axis_of(input.into(), dim)?;
    if indices.is_empty() {
        return Ok(());
    }
    let [length, count] = [input, indices].map(|tensor| tensor.dims().get(axis).copied().unwrap_or(1));
    let input = input_rows(plan, move_to_end(input, axis)?, length)?;
    let mut as_rows = |out| output_rows(plan, move_to_end(out, axis)?, count);
    let ranking =
        Ranking { input, is_descending, values: values.map(&mut as_rows).transpose()?, indices: as_rows(indices)? };
    let candidates = candidates(plan, &ranking)?;
    ranking.finish(plan, candidates)
}

/// Shorter rows of entries that include all those wanted, if selecting them is faster than sorting the whole rows.
fn candidates(plan: &mut Planner, ranking: &Ranking) -> Result<Option<TensorRef>> {
    let (input, word, count) = (ranking.input, ranking.word(), ranking.indices.dims()[1]);
    let (rows, mut length) = (input.dims()[0], input.dims()[1]);
    let (least, index_bits) = (LEAST_SHRINKING * count, index_bits(length));
    let to_fill_device = (2 * plan.device().info().multiprocessors).div_ceil(rows);
    let mut given = None;
    while length > tile_length(word) && length >= least && least <= LONGEST_PART {
        let parts = to_fill_device.min(length / least.max(SHORTEST_PART)).max(length / LONGEST_PART).max(1);
        let kept = entries(plan, word, rows, parts * count)?;
        let grid = Grid::new(rows * parts, selecting_threads(plan, length / parts));
        let attrs = op_attr!(length, parts, count, index_bits, ranking.is_descending);
        let arguments = (op_input!(input, given), op_output!(kept), attrs);
        // SAFETY: each block reads its part of a row, which has under 2^32 entries, and writes at most `count`.
        unsafe { plan.launch(KEEP_FIRST.instantiate((input.dtype(), word)), grid, arguments)? };
        (given, length) = (Some(kept), parts * count);
    }
    Ok(given)
}
