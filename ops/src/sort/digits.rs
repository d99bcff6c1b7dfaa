//! The steps of a radix sort.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::sorting::{HEADERS, Sort};

const SOURCE: &str = include_str!("digits.hip");
static COUNT_DIGITS: Kernel = Kernel::hip("count_digits", SOURCE).headers(HEADERS).launch_early();
static ADD_COUNTS: Kernel = Kernel::hip("add_counts", SOURCE).headers(HEADERS).launch_early();
static MOVE_BY_DIGIT: Kernel = Kernel::hip("move_by_digit", SOURCE).headers(HEADERS).launch_early();

const DIGIT_BITS: u32 = 8;
const DIGITS: usize = 1 << DIGIT_BITS;
/// What a block orders in shared memory.
const TILE_BYTES: usize = 32 << 10;

/// Whether it is faster than merging. Two of its rounds take about as long as three merges.
pub(super) fn suits(sort: &Sort, key_bits: u32) -> bool {
    sort.length < 1 << 31 && 2 * sort.merges() > 3 * key_bits.div_ceil(DIGIT_BITS)
}

pub(super) fn sort(plan: &mut Planner, sort: &Sort, key_bits: u32) -> Result<Option<TensorRef>> {
    let (Sort { word, rows, length, mut given, .. }, input) = (*sort, sort.input());
    let tile = TILE_BYTES / word.bytes(2);
    let tiles = length.div_ceil(tile);
    let with_defines = |kernel: Instance| kernel.define("DIGIT_BITS", DIGIT_BITS).define("TILE", tile);
    let [count_digits, move_by_digit] =
        [&COUNT_DIGITS, &MOVE_BY_DIGIT].map(|kernel| move || with_defines(kernel.instantiate(sort.types(input))));
    let counts = plan.temporary(DataType::U32, &[rows, DIGITS, tiles])?;
    let totals = plan.temporary(DataType::U32, &[rows, DIGITS])?;
    let (by_tiles, by_digits) = (Grid::new(rows * tiles, DIGITS), Grid::new(rows * DIGITS, DIGITS));
    for shift in (0..key_bits).step_by(DIGIT_BITS as usize) {
        let [values, indices, moved] = sort.targets(plan, shift + DIGIT_BITS >= key_bits)?;
        let is_descending = sort.is_descending();
        let attrs = || op_attr!(length, shift, is_descending);
        // SAFETY: every tensor has `rows`, entries have `length` in each, and places and indices are clamped.
        unsafe {
            plan.launch(count_digits(), by_tiles, (op_input!(input, given), op_output!(counts), attrs()))?;
            let add_counts = with_defines(ADD_COUNTS.instantiate(()));
            plan.launch(add_counts, by_digits, (op_output!(counts, totals), op_attr!(tiles)))?;
            let arguments = (op_input!(input, given, counts, totals), op_output!(values, indices, moved), attrs());
            plan.launch(move_by_digit(), by_tiles, arguments)?;
        }
        given = moved;
    }
    Ok(given)
}
