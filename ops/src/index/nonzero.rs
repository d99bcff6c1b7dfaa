//! Ops that keep some elements, so that their outputs' shapes depend on the data.

use oparg_core::{op_attr, op_input, op_output, op_outshape, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Grid, Kernel, Out, Planner, TensorType};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::dtypes::{NUMBERS_AND_BOOL, WHOLE_BYTES};
use crate::support::views::{reshaped_input, unsigned_of};

const SOURCE: &str = include_str!("nonzero.hip");
static COUNT: Kernel = Kernel::hip("count_flags", SOURCE).launch_early();
static SCAN: Kernel = Kernel::hip("scan_counts", SOURCE).launch_early();
static SCATTER_POSITIONS: Kernel = Kernel::hip("scatter_positions", SOURCE).launch_early();
static SCATTER_VALUES: Kernel = Kernel::hip("scatter_values", SOURCE).launch_early();

/// Enough warps to fill a GPU, and few enough for one block to scan their counts.
const MAX_SPANS: usize = 8192;
const GPU_THREADS: usize = 256;

/// The position of each element of `input` that is not zero, as the rows of an i64 matrix, in row-major order.
///
/// Its largest size has a row for every element of `input`.
#[op]
pub fn nonzero(
    plan: &mut Planner,
    #[dtypes(NUMBERS_AND_BOOL)] input: TensorRef,
    #[arg(dynamic, dims(input.len(), input.rank()), dtype(I64))] out: Out,
) -> Result<()> {
    let Spans { flags, bits, length, places, grid } = Spans::count(plan, input, input.rank(), out_shape)?;
    if out.is_empty() {
        return Ok(());
    }
    let kernel = SCATTER_POSITIONS.instantiate((flags.dtype(), input.rank()));
    // SAFETY: an element's place is at most its index, and `out` has a row for each element.
    unsafe {
        plan.launch(kernel, grid, (op_input!(flags, places), op_output!(out), op_attr!(bits, length, input.dims())))
    }
}

/// The elements of `input` where the bool `mask` is true, in row-major order. The two broadcast together.
///
/// Its largest size is a vector with room for every element.
#[op]
pub fn masked_select(
    plan: &mut Planner,
    #[dtypes(WHOLE_BYTES)] input: TensorRef,
    #[dtypes(Bool)] mask: TensorRef,
    #[arg(dynamic, dims(broadcast(input, mask)?.len()), dtype(input))] out: Out,
) -> Result<()> {
    let both = broadcast(input.into(), mask.into())?;
    let dims = both.dims().iter().map(|dim| Ok(dim.value()? as usize)).collect::<Result<Vec<_>>>()?;
    let (input, mask) = (input.broadcast_to(&dims)?, mask.broadcast_to(&dims)?);
    let Spans { flags, bits, length, places, grid } = Spans::count(plan, mask, 1, out_shape)?;
    let input = flat_bits(plan, input)?;
    let (kernel, out) = (SCATTER_VALUES.instantiate(input.dtype()), out.reinterpret(input.dtype())?);
    // SAFETY: an element's place is at most its index, and `flags`, `input` and `out` are equally long.
    unsafe { plan.launch(kernel, grid, (op_input!(flags, places, input), op_output!(out), op_attr!(bits, length))) }
}

fn broadcast(input: TensorType, mask: TensorType) -> Result<TensorType> {
    TensorType::new(input.dtype(), &TensorType::broadcast(&[input, mask])?)
}

fn flat_bits(plan: &mut Planner, input: TensorRef) -> Result<TensorRef> {
    reshaped_input(plan, input, &[input.len()])?.reinterpret(unsigned_of(input.dtype().bytes(1)))
}

/// Flags, cut into one span for each warp.
struct Spans {
    flags: TensorRef,
    /// A flag is set if any of these bits is.
    bits: u64,
    length: usize,
    /// How many flags are set before each span.
    places: TensorRef,
    grid: Grid,
}

impl Spans {
    /// Adds the steps that count the nonzero `flags` and write the `shape` of an output that has `columns`.
    fn count(plan: &mut Planner, flags: TensorRef, columns: usize, shape: TensorRef) -> Result<Self> {
        // A float's sign does not count, since -0.0 is zero.
        let bits = u64::MAX >> (64 - flags.dtype().bits() + usize::from(flags.dtype().is_float()));
        let (flags, warp) = (flat_bits(plan, flags)?, plan.device().info().warp_size);
        let (threads, shortest) = if warp == 1 { (1, 1 << 13) } else { (GPU_THREADS, 16 * warp) };
        let length = flags.len().div_ceil(MAX_SPANS).max(1).next_multiple_of(shortest);
        let spans = flags.len().div_ceil(length);
        let (places, grid) =
            (plan.temporary(DataType::U64, &[spans])?, Grid::new(spans.div_ceil(threads / warp), threads));
        // SAFETY: `places` has an element for each span, and warps without a span do nothing.
        unsafe {
            plan.launch(
                COUNT.instantiate(flags.dtype()),
                grid,
                (op_input!(flags), op_output!(places), op_attr!(bits, length)),
            )?;
            plan.launch(
                SCAN.instantiate(threads),
                Grid::new(1, threads),
                (op_workspace!(places), op_outshape!(shape, 0), op_attr!(spans, columns)),
            )?;
        }
        Ok(Self { flags, bits, length, places, grid })
    }
}
