//! Scattering along the last dim on a GPU, where each row's places compete only among themselves.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Fields, Grid, Kernel, Planner};
use oparg_tensor::{Result, TensorRef};

use super::{BAD_INDEX, offsets};
use crate::support::views::unsigned_of;

static KERNEL: Kernel =
    Kernel::hip("scatter_rows", include_str!("scatter_rows.hip")).headers(&[offsets::HEADER]).launch_early();

/// The places that a block owns, in 32 KiB.
const MAX_STRETCH: usize = 8192;
/// Every block of a row reads all its indices. Beyond this many, reaching the places at random costs less.
const MAX_STRETCHES: usize = 16;
/// Shorter rows would leave most of a block idle.
const MIN_SIZE: usize = 128;
/// With more places than this for each index, looking through them takes longest.
const MOST_PLACES_EACH: usize = 64;
const THREADS: usize = 256;

fn row_length(rows: TensorRef) -> usize {
    rows.dims()[rows.rank() - 1]
}

/// `index` is not empty.
pub(super) fn suits(plan: &Planner, index: TensorRef, out: TensorRef) -> bool {
    let (info, count, size) = (plan.device().info(), row_length(index), row_length(out));
    let blocks = index.len() / count * size.div_ceil(MAX_STRETCH);
    // Few blocks would take long to go through many indices.
    let most = if 2 * blocks < info.multiprocessors { MAX_STRETCH } else { MAX_STRETCH * MAX_STRETCHES };
    info.warp_size > 1
        && (MIN_SIZE..=MAX_STRETCH * MAX_STRETCHES).contains(&size)
        && (size / MOST_PLACES_EACH..=most).contains(&count)
        && blocks < 1 << 22
}

/// For a call that [`suits`]. `source` has the dims of `index`, and no dim of `out` but the last is smaller.
pub(super) fn put(plan: &mut Planner, index: TensorRef, source: TensorRef, out: TensorRef) -> Result<()> {
    let (last, count, size) = (index.rank() - 1, row_length(index), row_length(out));
    let stretches = size.div_ceil(MAX_STRETCH);
    let [of_ids, of_source, of_out] = [index, source, out].map(|rows| {
        let starts = offsets::offsets(&index.dims()[..last], &rows.strides()[..last]);
        Fields::new().attr("starts", starts).attr("stride", rows.strides()[last])
    });
    let bits = unsigned_of(out.dtype().bytes(1));
    let (source, out, fault) = (source.reinterpret(bits)?, out.reinterpret(bits)?, plan.fault(BAD_INDEX)?);
    let kernel = KERNEL.instantiate((bits, index.dtype())).define("MAX_STRETCH", MAX_STRETCH);
    let attrs = op_attr!(of_ids, of_source, of_out, count, size, size.div_ceil(stretches));
    let arguments = (op_input!(index, source), op_output!(out), op_workspace!(fault), attrs);
    // SAFETY: the offsets are those of the tensors' own rows, each index is checked, and each place has one block.
    unsafe { plan.launch(kernel, Grid::new(index.len() / count * stretches, THREADS), arguments) }
}
