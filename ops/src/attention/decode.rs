//! Attention for the newest positions of sequences whose keys and values are cached.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Device, DeviceInfo, Executor, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Tensor, TensorRef};
use smallvec::SmallVec;

use super::{HEADERS, MAX_HEAD_SIZE, Sizes, flat_grid};
use crate::only;
use crate::support::views::vector_width;

const SOURCE: &str = include_str!("decode.hip");
static IN_BLOCKS: Kernel = Kernel::hip("decode_in_blocks", SOURCE).headers(HEADERS).launch_early();
static MERGE_SPLITS: Kernel = Kernel::hip("merge_splits", SOURCE).headers(HEADERS).launch_early();
static SERIALLY: Kernel = Kernel::hip("decode_serially", SOURCE).headers(HEADERS).launch_early();

/// As in `decode.hip`.
const MAX_THREADS: usize = 512;
/// Up to this capacity, a second launch would cost more than splitting saves.
const MAX_UNSPLIT: usize = 2048;
/// The fewest positions of a full cache that are worth a block.
const MIN_SPLIT: usize = 512;
const MAX_SPLITS: usize = 64;

/// Causal attention for the last `Sq` positions of sequences, against their caches. It is made for a few positions.
///
/// `query` is `[B, H, Sq, D]`, `key_cache` is `[B, Hk, capacity, D]` and `value_cache` is `[B, Hk, capacity, Dv]`, with
/// heads and `scale` as for [`ATTENTION`](super::ATTENTION), and head sizes of up to 512. `lengths` is `[B]`,
/// i32 or i64, and says how many positions are cached already. It is read on the device, so one recording serves
/// every token, and it is left unchanged.
///
/// The optional `key` and `value` hold the queries' own `Sq` positions, which are attended to and written after the
/// cached ones. A call by name then gives the caches as outputs too, of which only
/// those positions are written. Without `key` and `value`, `lengths` counts those positions.
///
/// A length that is negative or leaves no room is reported at the next wait. That sequence gives zeros, and its
/// caches stay as they were.
pub static DECODE_ATTENTION: Op = Op::new("decode_attention", plan_decode).params(params![
    query: Tensor, key_cache: Tensor, value_cache: Tensor, lengths: Tensor, key: Tensor?, value: Tensor?, scale: Float?
    => key_cache: Tensor?, value_cache: Tensor?, out: Tensor
]);

/// Phase one of [`DECODE_ATTENTION`]. If `key` and `value` are given, the executor writes them to the caches.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn decode_attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key_cache: &Tensor,
    value_cache: &Tensor,
    lengths: &Tensor,
    key: Option<&Tensor>,
    value: Option<&Tensor>,
    scale: Option<f64>,
    out: &Tensor,
) -> Result<Executor> {
    let inputs = op_input!(query, key_cache, value_cache, lengths, key, value);
    DECODE_ATTENTION.get_workspace_size(
        device,
        (inputs, op_attr!(scale), op_output!(key.and(Some(key_cache)), value.and(Some(value_cache)), out)),
    )
}

/// [`DECODE_ATTENTION`] in one call. If `key` and `value` are given, it writes them to the caches.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn decode_attention(
    stream: &Stream,
    query: &Tensor,
    key_cache: &Tensor,
    value_cache: &Tensor,
    lengths: &Tensor,
    key: Option<&Tensor>,
    value: Option<&Tensor>,
    scale: Option<f64>,
) -> Result<Tensor> {
    let inputs = op_input!(query, key_cache, value_cache, lengths, key, value);
    only(
        DECODE_ATTENTION
            .run(stream, (inputs, op_attr!(scale), op_output!(key.and(Some(key_cache)), value.and(Some(value_cache))))),
    )
}

fn plan_decode(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (query, key_cache, value_cache): (TensorRef, TensorRef, TensorRef) =
        (args.input(0)?, args.input(1)?, args.input(2)?);
    let dtype = query.expect_dtype(&[DataType::F32, DataType::F16, DataType::BF16])?.dtype();
    let sizes = Sizes::new(query, key_cache, value_cache)?;
    value_cache.expect_dims(&[sizes.batch, sizes.key_heads, sizes.keys, sizes.value_size])?;
    if sizes.heads == 0 {
        return Err(Error::invalid(format!("{query} must have at least one head, but has dims {:?}", query.dims())));
    }
    if !sizes.has_heads_up_to(MAX_HEAD_SIZE) {
        return Err(Error::invalid(format!(
            "the head sizes of {key_cache} and {value_cache} must be 1 to {MAX_HEAD_SIZE}, but are {} and {}",
            sizes.head_size, sizes.value_size
        )));
    }
    let lengths =
        args.input::<TensorRef>(3)?.expect_dtype(&[DataType::I32, DataType::I64])?.expect_dims(&[sizes.batch])?;
    let (key, value): (Option<TensorRef>, Option<TensorRef>) = (args.input(4)?, args.input(5)?);
    if let (Some(given), None) | (None, Some(given)) = (key, value) {
        return Err(Error::invalid(format!("`key` and `value` must be given together, but only {given} is")));
    }
    let mut cache_out = |index: usize, new: Option<TensorRef>, cache: TensorRef| {
        // C and Python give the caches as outputs whether or not there is anything to write.
        let output = args.given_output(index)?.map(|_| plan.output(index, cache.dims(), dtype)).transpose()?;
        let Some(new) = new else { return Ok(None) };
        new.expect_dtype(&[dtype])?.expect_dims(&[sizes.batch, sizes.key_heads, sizes.queries, cache.dims()[3]])?;
        let missing = || Error::invalid(format!("{new} is written to {cache}, which must then be output {index} too"));
        output.map(Some).ok_or_else(missing)
    };
    let (key_cache_out, value_cache_out) = (cache_out(0, key, key_cache)?, cache_out(1, value, value_cache)?);
    let (out, scale) = (plan.output(2, &sizes.out_dims(), dtype)?, sizes.scale(args.attr(0)?));
    if out.is_empty() {
        return Ok(());
    }

    let mut views = SmallVec::<[_; 9]>::from_slice(&[lengths, query, key_cache, value_cache, out]);
    views.extend([key, value, key_cache_out, value_cache_out].into_iter().flatten());
    let (index, heads_per_key) = (plan.index_type(&views), sizes.heads / sizes.key_heads);
    let fault = plan.fault("`lengths` must be at least 0 and leave room in the caches for the new positions")?;
    let inputs = op_input!(query, key_cache, value_cache, lengths, key, value);
    let outputs = op_output!(key_cache_out, value_cache_out, out);
    if plan.device().info().warp_size == 1 {
        let kernel = SERIALLY.instantiate((dtype, lengths.dtype(), index));
        // SAFETY: the dims fit together, and the kernel checks each length. It reads the caches only before that
        // length and writes them only from there on, with one writer for each element.
        return unsafe {
            plan.launch(
                kernel,
                sizes.serial_grid(),
                (inputs, outputs, op_workspace!(fault), op_attr!(heads_per_key, scale)),
            )
        };
    }

    let Share { width, lanes, items, splits, threads } = Share::new(plan.device().info(), &sizes, &views[1..]);
    let blocks = sizes.rows() * splits;
    let partials = (splits > 1).then(|| plan.temporary(DataType::F32, &[blocks, 2 + sizes.value_size])).transpose()?;
    let kernel = IN_BLOCKS.instantiate((dtype, lengths.dtype(), index, width, lanes, items));
    let arguments = (inputs, outputs, op_workspace!(fault, partials), op_attr!(splits, heads_per_key, scale));
    // SAFETY: as above. Every view allows vectors of `width`, and `partials` has a row for each block.
    unsafe { plan.launch(kernel, flat_grid(blocks, threads), arguments) }?;
    let Some(partials) = partials else { return Ok(()) };
    let (kernel, grid) = (MERGE_SPLITS.instantiate((dtype, index)), plan.grid_for(out.len()));
    // SAFETY: `partials` has `splits` rows for each row of `out`.
    unsafe { plan.launch(kernel, grid, (op_input!(partials), op_output!(out), op_attr!(splits))) }
}

/// How the threads of a GPU share a query's keys.
struct Share {
    /// Elements in a vector.
    width: usize,
    /// Threads that share a position.
    lanes: usize,
    /// Vectors of that position for each of them.
    items: usize,
    /// Blocks for each query.
    splits: usize,
    threads: usize,
}

impl Share {
    fn new(device: &DeviceInfo, sizes: &Sizes, views: &[TensorRef]) -> Self {
        let width = vector_width(views);
        let vectors = (sizes.head_size.max(sizes.value_size) / width).next_power_of_two().max(4);
        let lanes = vectors.min(device.warp_size);
        let blocks_to_fill = (2 * device.multiprocessors / sizes.rows()).clamp(1, MAX_SPLITS);
        let splits = if sizes.keys <= MAX_UNSPLIT { 1 } else { blocks_to_fill.min(sizes.keys / MIN_SPLIT) };
        // Few blocks are bound by latency, so they are large enough to ask for a short cache all at once.
        let most = if sizes.rows() > 4 * device.multiprocessors { MAX_THREADS / 4 } else { MAX_THREADS };
        let threads = (sizes.keys.min(MAX_THREADS) * vectors / 4).clamp(1, most).next_multiple_of(device.warp_size);
        Self { width, lanes, items: vectors / lanes, splits, threads }
    }
}
