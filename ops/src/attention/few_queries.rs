//! Attention for a few queries against many keys, as in decoding. Each key head is read once for all that share it.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{DeviceInfo, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::forward::Forward;
use super::tiled::Variant;
use super::{HEADERS, Sizes, merge};
use crate::support::block_product::MAX_SPAN;
use crate::support::rows::flat_grid;

static KERNEL: Kernel = Kernel::hip("decode_on_cores", include_str!("few_queries.hip")).headers(HEADERS).launch_early();

const MAX_QUERIES: usize = 16;
const MAX_STRIPS: usize = 6;
/// The rows that a warp takes at once, and the fewest keys.
const STRIP_ROWS: usize = 16;
const SIDE: usize = 32;
/// A block reads so many tiles in the time that a launch to merge splits takes.
const MERGE_TILES: usize = 3;
/// The fewest splits that shorten the last wave of blocks, and the fewest tiles in each that repay its start.
const TAIL_SPLITS: usize = 4;
const TAIL_TILES: usize = 4;
/// Up to so many keys, a block spends more time on its start and its end than on them.
const FEW_KEYS: usize = 256;

/// What `decode_attention` has beyond a [`Forward`], whose key and value are then the caches.
#[derive(Clone, Copy)]
pub(super) struct Cache {
    pub lengths: TensorRef,
    /// The new keys and values.
    pub added: [Option<TensorRef>; 2],
    /// The caches, to write those to.
    pub targets: [Option<TensorRef>; 2],
    pub fault: TensorRef,
}

/// How a block's warps share its work, as in `tiled.h`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Schedule {
    strips: usize,
    bands: usize,
    parts: usize,
    side: usize,
    /// The template argument `Size`.
    size: usize,
}

impl Schedule {
    fn new(device: &DeviceInfo, sizes: &Sizes) -> Self {
        let widest = sizes.head_size.max(sizes.value_size);
        let parts = widest.div_ceil(128);
        // Registers bound the warps in a block.
        let (most_warps, tile_bytes) = match (is_roomy(device), parts) {
            (true, 1) => (12, 32 << 10),
            (true, _) => (8, 32 << 10),
            (false, _) => (4, 16 << 10),
        };
        let all_strips = rows(sizes).div_ceil(STRIP_ROWS);
        let strips = all_strips.div_ceil(all_strips.div_ceil((most_warps / parts).min(MAX_STRIPS)));
        // Many strips are bound by arithmetic, of which longer steps take less.
        let side = if strips >= 4 && most_warps > 8 { 2 * SIDE } else { SIDE };
        let most_bands = tile_bytes / DataType::F16.bytes(side * widest.next_power_of_two());
        let bands = most_bands.min(most_warps / (strips * parts)).min(4);
        // Four warps give one to each scheduler of a multiprocessor.
        let parts = parts.max(4 / (strips * bands));
        Self { strips, bands, parts, side, size: widest.next_multiple_of(SIDE * parts) }
    }

    fn height(self) -> usize {
        self.strips * STRIP_ROWS
    }

    fn tile_keys(self) -> usize {
        self.bands * self.side
    }

    fn tile_bytes(self) -> usize {
        DataType::F16.bytes(self.tile_keys() * self.size)
    }

    fn warps(self) -> usize {
        self.strips * self.bands * self.parts
    }

    /// The blocks for each of so many `jobs` over so many `keys`.
    fn splits(self, device: &DeviceInfo, jobs: usize, keys: usize, has_pages: bool) -> usize {
        let (units, tiles) = (device.multiprocessors, keys.div_ceil(self.tile_keys()).max(1));
        // One block on each multiprocessor keeps memory busy, and more only add to the merge. But it takes another if
        // their tiles are small, and another if they look up pages, so long as each has enough tiles.
        let is_small = self.tile_bytes() <= 16 << 10;
        let share_with = |each: usize| tiles.div_ceil((each * units / jobs).max(1));
        let shared_out = share_with(1 + usize::from(is_small) + usize::from(has_pages));
        let share = shared_out.max(share_with(1).min(TAIL_TILES));
        let mut splits = if tiles - share < MERGE_TILES { 1 } else { tiles.div_ceil(share) };

        // A last wave of few blocks leaves memory idle, so long ones are cut short. Registers bound a wave.
        let resident = (if self.size <= 64 { 12 } else { 8 } / self.warps()).max(1);
        let last_wave = (jobs - 1) % (resident * units) + 1;
        if splits == 1 && 3 * last_wave < (if is_small { 4 } else { 2 }) * units && tiles >= TAIL_SPLITS * TAIL_TILES {
            splits = (8 * units / jobs).clamp(TAIL_SPLITS, tiles / TAIL_TILES);
        }
        // Further splits keep each sum short.
        splits.max(keys.div_ceil(self.bands * MAX_SPAN))
    }

    /// The size of the kernel's `Memory`.
    fn bytes(self, stages: usize, has_pages: bool) -> usize {
        let offsets = if has_pages { DataType::U64.bytes(2 * self.tile_keys()) } else { 0 };
        let tiles = stages * self.tile_bytes() + DataType::F16.bytes(self.height() * self.size) + offsets;
        tiles.max(DataType::F32.bytes(self.height() * self.bands * (merge::SUMS_AT + self.size)))
    }

    fn with_defines(self, kernel: Instance, stages: usize) -> Instance {
        let kernel = kernel.define("STRIPS", self.strips).define("BANDS", self.bands).define("PARTS", self.parts);
        let kernel = kernel.define("STRIP_ROWS", STRIP_ROWS).define("SIDE", self.side);
        kernel.define("STAGES", stages).define("SUMS_AT", merge::SUMS_AT)
    }
}

/// Whether it has the shared memory for larger tiles, and fills them without holding them in registers.
fn is_roomy(device: &DeviceInfo) -> bool {
    device.max_shared_memory >= 160 << 10 && device.warp_size == 32
}

/// The queries of all the heads that share a key head.
fn rows(sizes: &Sizes) -> usize {
    sizes.heads / sizes.key_heads * sizes.queries
}

pub(super) fn suits(sizes: &Sizes) -> bool {
    sizes.queries <= MAX_QUERIES && sizes.key_heads == sizes.value_heads
}

/// The queries of a sequence that cost no more than one does.
pub(super) fn in_one_strip(sizes: &Sizes) -> usize {
    (STRIP_ROWS / (sizes.heads / sizes.key_heads)).max(1)
}

/// Whether it takes a [`Cache`]. One block must be the only reader of each position that it appends.
pub(super) fn takes_cache(device: &DeviceInfo, sizes: &Sizes) -> bool {
    suits(sizes) && rows(sizes) <= Schedule::new(device, sizes).height()
}

/// For a call that [`suits`], and that the kernels on the tile header take.
pub(super) fn forward(plan: &mut Planner, call: &Forward, variant: Variant) -> Result<()> {
    decode(plan, call, variant, None)
}

/// As [`forward`], or with a `cache` that it [takes](takes_cache).
pub(super) fn decode(plan: &mut Planner, call: &Forward, variant: Variant, cache: Option<Cache>) -> Result<()> {
    let Forward { ref sizes, ref scoring, query, key, value, out, logsumexp, max_score } = *call;
    let (device, keys) = (*plan.device(), scoring.most_keys_seen());
    let info = device.info();
    let usual = Schedule::new(info, sizes);
    let jobs = sizes.batch * sizes.key_heads * rows(sizes).div_ceil(usual.height());
    // More of the smaller blocks run at once, so that one reads while another starts or ends.
    let small = Schedule { bands: usual.bands.div_ceil(2), ..usual };
    let is_crowded = keys <= FEW_KEYS && jobs > 2 * info.multiprocessors && is_roomy(info);
    let schedule = plan.choose("few_queries", &if is_crowded { [small, usual] } else { [usual, small] })?;
    let has_pages = scoring.placement.as_ref().is_some_and(|placement| placement.page_size.is_some());
    let follows = scoring.placement.as_ref().is_some_and(|placement| placement.follows_long_sequences);
    // At least one sequence is then likely to be long.
    let splits = schedule.splits(info, if follows { jobs - jobs / sizes.batch } else { jobs }, keys, has_pages);
    // A third stage pays where it keeps no other block off the multiprocessor.
    let has_room = schedule.tile_bytes() <= 16 << 10 || jobs * splits <= info.multiprocessors;
    let stages = if has_room && is_roomy(info) { 3 } else { 2 };

    let partials = merge::partials(plan, sizes, splits)?;
    let (lengths, fault) = cache.map(|cache| (cache.lengths, cache.fault)).unzip();
    let [new_key, new_value] = cache.map_or([None; 2], |cache| cache.added);
    let [key_cache, value_cache] = cache.map_or([None; 2], |cache| cache.targets);
    let kernel = KERNEL.instantiate((variant, schedule.size, lengths.map_or(DataType::I32, |given| given.dtype())));
    let kernel = kernel.define("FOLLOWS_LONG_SEQUENCES", u8::from(follows));
    let grid = flat_grid(jobs * splits + usize::from(follows), schedule.warps() * info.warp_size)
        .shared_memory(schedule.bytes(stages, has_pages));
    let inputs = op_input!(query, key, value, lengths, new_key, new_value);
    let results = op_output!(out, logsumexp, max_score, partials);
    let own = (inputs, op_output!(key_cache, value_cache), op_workspace!(fault), results, op_attr!(splits));
    // SAFETY: the dims fit together, every view of heads allows vectors, and the kernel goes by the dims and by checked
    // lengths. Each new position has one writer, and `partials` has a row for each query and split.
    unsafe { scoring.launch(plan, call.with_types(schedule.with_defines(kernel, stages)), grid, own) }?;
    let packed = scoring.placement.as_ref().filter(|_| call.has_packed_queries());
    partials.map_or(Ok(()), |partials| merge::merge_splits(plan, partials, out, [logsumexp, max_score], packed))
}
