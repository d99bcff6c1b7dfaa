//! Attention for the newest positions of sequences whose keys and values are cached.

use oparg_core::{ImplMode, op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{DeviceInfo, Instance, Kernel, Out, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};
use smallvec::SmallVec;

use super::few_queries::{self, Cache};
use super::forward::Forward;
use super::scoring::{Band, Scale, Scoring};
use super::{HEADERS, MAX_HEAD_SIZE, Sizes, cores, merge};
use crate::support::dtypes::INDICES;
use crate::support::rows::flat_grid;
use crate::support::sums::MAX_F32_TERMS;
use crate::support::views::vector_width;

const SOURCE: &str = include_str!("decode.hip");
static IN_BLOCKS: Kernel = Kernel::hip("decode_in_blocks", SOURCE).headers(HEADERS).launch_early();
static APPEND: Kernel = Kernel::hip("append_and_count", SOURCE).headers(HEADERS).launch_early();
static SERIALLY: Kernel = Kernel::hip("decode_serially", SOURCE).headers(HEADERS).launch_early();

const MAX_THREADS: usize = 512;
/// One for each vector of the largest head that tiles take.
const APPEND_THREADS: usize = 32;
/// The most elements in a head of a cache that one block reads in a few passes.
const SHORT_HEAD: usize = 1 << 16;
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
/// cached ones. Without `key` and `value` the caches are only read, and `lengths` counts those positions.
///
/// A length that is negative or leaves no room is reported at the next wait. That sequence gives zeros, and its
/// caches stay as they were.
#[op]
pub fn decode_attention(
    plan: &mut Planner,
    #[arg(dims(batch, heads, queries, head_size), dtypes(F32, F16, BF16))] query: TensorRef,
    #[arg(dims(batch, key_heads, capacity, head_size), dtype(query))] key_cache: TensorRef,
    #[arg(dims(batch, key_heads, capacity, value_size), dtype(query))] value_cache: TensorRef,
    #[arg(dims(batch), dtypes(INDICES))] lengths: TensorRef,
    #[arg(dims(batch, key_heads, queries, head_size), dtype(query))] key: Option<TensorRef>,
    #[arg(dims(batch, key_heads, queries, value_size), dtype(query))] value: Option<TensorRef>,
    scale: Option<f64>,
    #[updates(key_cache, with = key)] key_cache_out: Option<Out>,
    #[updates(value_cache, with = value)] value_cache_out: Option<Out>,
    #[arg(dims(batch, heads, queries, value_size), dtype(query), follows(query))] out: Out,
) -> Result<()> {
    let sizes = Sizes::new(query, key_cache, value_cache)?;
    let (dtype, scale) = (query.dtype(), sizes.scale(scale));
    if sizes.heads == 0 {
        return Err(Error::invalid(format!("{query} must have at least one head, but has dims {:?}", query.dims())));
    }
    if !sizes.has_heads_up_to(MAX_HEAD_SIZE) {
        return Err(Error::invalid(format!(
            "the head sizes of {key_cache} and {value_cache} must be 1 to {MAX_HEAD_SIZE}, but are {} and {}",
            sizes.head_size, sizes.value_size
        )));
    }
    if let (Some(given), None) | (None, Some(given)) = (key, value) {
        return Err(Error::invalid(format!("`key` and `value` must be given together, but only {given} is")));
    }
    if out.is_empty() {
        return Ok(());
    }

    let mut views = SmallVec::<[_; 9]>::from_slice(&[lengths, query, key_cache, value_cache, out]);
    views.extend([key, value, key_cache_out, value_cache_out].into_iter().flatten());
    let (index, heads_per_key) = (plan.index_type(&views), sizes.heads / sizes.key_heads);
    let fault = plan.fault("`lengths` must be at least 0 and leave room in the caches for the new positions")?;
    // The kernels further down read a cache once for each query that shares it, but start sooner.
    let is_short = sizes.keys * sizes.head_size <= SHORT_HEAD && sizes.rows() <= plan.device().info().multiprocessors;
    let is_shared = heads_per_key * sizes.queries > 1;
    if (is_shared || !is_short) && cores::suit(plan, ImplMode::Default, &sizes, &views[1..])? {
        let band = Band { right: Some(0), is_bottom_right: true, ..Band::default() };
        let scoring = Scoring::new(&sizes, dtype, None, Scale::constant(scale), band)?;
        let cache = Cache { lengths, added: [key, value], targets: [key_cache_out, value_cache_out], fault };
        let (key, value) = (key_cache_out.unwrap_or(key_cache), value_cache_out.unwrap_or(value_cache));
        let call = Forward { sizes, scoring, query, key, value, out, logsumexp: None, max_score: None };
        return on_cores(plan, call, cache, index);
    }
    let inputs = op_input!(query, key_cache, value_cache, lengths, key, value);
    let outputs = op_output!(key_cache_out, value_cache_out, out);
    if plan.device().info().warp_size == 1 {
        let kernel = with_defines(SERIALLY.instantiate((dtype, lengths.dtype(), index)));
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
    let partials = merge::partials(plan, &sizes, splits)?;
    let kernel = with_defines(IN_BLOCKS.instantiate((dtype, lengths.dtype(), index, width, lanes, items)));
    let arguments = (inputs, outputs, op_workspace!(fault, partials), op_attr!(splits, heads_per_key, scale));
    // SAFETY: as above. Every view allows vectors of `width`, and `partials` has a row for each block.
    unsafe { plan.launch(kernel, flat_grid(blocks, threads), arguments) }?;
    partials.map_or(Ok(()), |partials| merge::merge_splits(plan, partials, out, [None; 2], None))
}

/// For a call that the kernels on the tile header take.
fn on_cores(plan: &mut Planner, call: Forward, cache: Cache, index: DataType) -> Result<()> {
    let (sizes, dtype) = (&call.sizes, call.query.dtype());
    if few_queries::takes_cache(plan.device().info(), sizes) {
        return few_queries::decode(plan, &call, (dtype, dtype, index, false), Some(cache));
    }
    let Cache { lengths, added: [key, value], targets: [key_cache, value_cache], fault } = cache;
    let counts = plan.temporary(DataType::I64, &[sizes.batch])?;
    let blocks = key.map_or(sizes.batch, |key| key.len() / sizes.head_size);
    let kernel = with_defines(APPEND.instantiate((dtype, lengths.dtype(), index, 8)));
    let (inputs, outputs) = (op_input!(lengths, key, value), op_output!(key_cache, value_cache, counts));
    let arguments = (inputs, outputs, op_workspace!(fault), op_attr!(sizes.keys));
    // SAFETY: the dims fit together, every view allows vectors, and the kernel checks each length.
    unsafe { plan.launch(kernel, flat_grid(blocks, APPEND_THREADS), arguments) }?;
    let scoring = call.scoring.with_lengths(plan, None, Some(counts))?;
    cores::forward(plan, &Forward { scoring, ..call })
}

fn with_defines(kernel: Instance) -> Instance {
    kernel.define("MAX_THREADS", MAX_THREADS).define("MAX_HEAD_SIZE", MAX_HEAD_SIZE).define("SUMS_AT", merge::SUMS_AT)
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
        // Further splits keep each thread's sum short.
        let splits = splits.max(sizes.keys.div_ceil(threads / lanes * MAX_F32_TERMS));
        Self { width, lanes, items: vectors / lanes, splits, threads }
    }
}
