//! Ops that keep some elements, so that their outputs' shapes depend on the data.

use oparg_core::{op_attr, op_input, op_output, op_outshape, op_workspace};
use oparg_runtime::{Device, Executor, Grid, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use crate::only;
use crate::support::dtypes::NUMBERS_AND_BOOL;
use crate::support::elementwise::broadcast_dims;
use crate::support::views::{reshaped_input, word};

const SOURCE: &str = include_str!("nonzero.hip");
static COUNT: Kernel = Kernel::hip("count_flags", SOURCE).launch_early();
static SCAN: Kernel = Kernel::hip("scan_counts", SOURCE).launch_early();
static SCATTER_POSITIONS: Kernel = Kernel::hip("scatter_positions", SOURCE).launch_early();
static SCATTER_VALUES: Kernel = Kernel::hip("scatter_values", SOURCE).launch_early();

/// Enough warps to fill a GPU, and few enough for one block to scan their counts.
const MAX_SPANS: usize = 8192;
const GPU_THREADS: usize = 256;

/// The position of each element of `input` that is not zero, as the rows of an i64 matrix, in row-major order.
pub static NONZERO: Op = Op::new("nonzero", plan_nonzero).params(params![input: Tensor => out: Tensor dynamic]);

/// Phase one of [`NONZERO`]. `out` has a row for every element of `input`, and `shape` is an i64 tensor
/// of dims `[2]`. After phase two, [`Executor::output_view`] gives the rows that were filled.
pub fn nonzero_get_workspace_size(device: &Device, input: &Tensor, out: &Tensor, shape: &Tensor) -> Result<Executor> {
    NONZERO.get_workspace_size(device, (op_input!(input), op_output!(out), op_outshape!(shape, 0)))
}

/// [`NONZERO`] in one call. It waits for the stream.
pub fn nonzero(stream: &Stream, input: &Tensor) -> Result<Tensor> {
    only(NONZERO.run(stream, op_input!(input)))
}

/// The elements of `input` where the bool `mask` is true, in row-major order. The two broadcast together.
pub static MASKED_SELECT: Op =
    Op::new("masked_select", plan_masked_select).params(params![input: Tensor, mask: Tensor => out: Tensor dynamic]);

/// Phase one of [`MASKED_SELECT`]. `out` is a vector with room for every element, and `shape` is an i64
/// tensor of dims `[1]`. After phase two, [`Executor::output_view`] gives the part that was filled.
pub fn masked_select_get_workspace_size(
    device: &Device,
    input: &Tensor,
    mask: &Tensor,
    out: &Tensor,
    shape: &Tensor,
) -> Result<Executor> {
    MASKED_SELECT.get_workspace_size(device, (op_input!(input, mask), op_output!(out), op_outshape!(shape, 0)))
}

/// [`MASKED_SELECT`] in one call. It waits for the stream.
pub fn masked_select(stream: &Stream, input: &Tensor, mask: &Tensor) -> Result<Tensor> {
    only(MASKED_SELECT.run(stream, op_input!(input, mask)))
}

fn plan_nonzero(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let out = plan.output(0, &[input.len(), input.rank()], DataType::I64)?;
    let Spans { flags, bits, length, places, grid } = Spans::count(plan, input, input.rank())?;
    if out.is_empty() {
        return Ok(());
    }
    let kernel = SCATTER_POSITIONS.instantiate((flags.dtype(), input.rank()));
    // SAFETY: an element's place is at most its index, and `out` has a row for each element.
    unsafe {
        plan.launch(kernel, grid, (op_input!(flags, places), op_output!(out), op_attr!(bits, length, input.dims())))
    }
}

fn plan_masked_select(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(NUMBERS_AND_BOOL)?;
    let mask = args.input::<TensorRef>(1)?.expect_dtype(&[DataType::Bool])?;
    let dims = broadcast_dims(&[input, mask])?;
    let (input, mask) = (input.broadcast_to(&dims)?, mask.broadcast_to(&dims)?);
    let out = plan.output(0, &[input.len()], input.dtype())?;
    let Spans { flags, bits, length, places, grid } = Spans::count(plan, mask, 1)?;
    let input = line_of_words(plan, input)?;
    let (kernel, out) = (SCATTER_VALUES.instantiate(input.dtype()), out.reinterpret(input.dtype())?);
    // SAFETY: an element's place is at most its index, and `flags`, `input` and `out` are equally long.
    unsafe { plan.launch(kernel, grid, (op_input!(flags, places, input), op_output!(out), op_attr!(bits, length))) }
}

fn line_of_words(plan: &mut Planner, input: TensorRef) -> Result<TensorRef> {
    reshaped_input(plan, input, &[input.len()])?.reinterpret(word(input.dtype().bytes(1)))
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
    /// Adds the steps that count the nonzero `flags` and write the shape of output 0, which has `columns`.
    fn count(plan: &mut Planner, flags: TensorRef, columns: usize) -> Result<Self> {
        let shape = plan.output_shape(0)?;
        // A float's sign does not count, since -0.0 is zero.
        let bits = u64::MAX >> (64 - flags.dtype().bits() + usize::from(flags.dtype().is_float()));
        let (flags, warp) = (line_of_words(plan, flags)?, plan.device().info().warp_size);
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
