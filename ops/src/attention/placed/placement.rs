//! The planner's side of `placement.h`.

use oparg_core::{ByValue, op_attr, op_output};
use oparg_runtime::{Fields, Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::{Placed, integers, page_table, paged_lengths};
use crate::attention::{HEADERS, Sizes};

static LOCATE: Kernel = Kernel::hip("locate_sequences", include_str!("locate.hip")).headers(HEADERS).launch_early();

const THREADS: usize = 256;
/// The blocks that clear the rows outside every sequence, of which there are seldom many.
const CLEARING_BLOCKS: usize = 16;
/// The words of a `SequenceRows`, and of a `QueryTile`.
const SEQUENCE_WORDS: usize = 6;
const TILE_WORDS: usize = 2;
/// No kernel's tiles have fewer queries.
const LOWEST_TILE: usize = 16;

/// How a launch cuts up packed queries.
#[derive(Clone, Copy, Default)]
pub(in crate::attention) struct Tiling {
    /// The queries in a tile, or 0 for a launch that needs no list of tiles.
    pub height: usize,
    /// Sequences of up to so many queries are left to another launch.
    pub few_queries: usize,
}

/// The temporaries that `locate_sequences` fills, and what it reads.
#[derive(Clone)]
struct Located {
    packing: Fields,
    sequences: TensorRef,
    tiles: TensorRef,
    tile_count: TensorRef,
}

/// Where a forward call's sequences lie, if some are not dense.
#[derive(Clone)]
pub(in crate::attention) struct Placement {
    /// The rows of the result, if that and the queries are packed.
    pub packed_rows: Option<usize>,
    pub has_packed_keys: bool,
    pub page_size: Option<usize>,
    /// Whether the launch takes only the short sequences, and comes straight after the one for the others.
    pub follows_long_sequences: bool,
    /// The kernels' parameter.
    pub fields: Fields,
    /// The same, but for `most_queries`.
    common: Fields,
    located: Option<Located>,
    /// The result and its log-sum-exp, if their rows outside every sequence are to be cleared.
    cleared: [Option<TensorRef>; 2],
}

impl Placement {
    /// `query` lies like `out`, and `key` like `value`. The lengths are those of the queries and of the keys.
    pub(in crate::attention) fn new(
        plan: &mut Planner,
        sizes: &Sizes,
        [query, out, key, value]: [Placed; 4],
        lengths: [Option<TensorRef>; 2],
        has_packed_statistics: bool,
    ) -> Result<Self> {
        let mut common = Fields::new().attr("batch", sizes.batch).attr("has_packed_statistics", has_packed_statistics);
        for (name, placed) in [("key_table", key), ("value_table", value)] {
            let Some(table) = placed.table() else { continue };
            common = common.attr(name, page_table(plan, table, placed.tensor.dims()[0], placed.tensor.dims()[2])?);
        }
        if key.table().is_some() {
            common = common.attr("key_lengths", paged_lengths(plan, lengths[1], sizes.keys)?);
        }

        let packed_rows = out.offsets().map(|_| out.tensor.dims()[2]);
        let has_packed_keys = key.offsets().is_some();
        let mut located = None;
        if packed_rows.is_some() || has_packed_keys {
            let mut packing = Fields::new().attr("batch", sizes.batch);
            packing = packing.attr("query_lengths", integers(lengths[0])).attr("key_lengths", integers(lengths[1]));
            let longest = [sizes.queries, sizes.queries, sizes.keys, sizes.keys];
            let tensors = [("query", query), ("out", out), ("key", key), ("value", value)];
            for ((name, placed), longest) in tensors.into_iter().zip(longest) {
                let Some(offsets) = placed.offsets() else { continue };
                packing = packing.attr(name, offsets.fields(plan, placed.tensor.dims()[2], longest)?);
            }
            let most_tiles = packed_rows.map_or(1, |rows| most_tiles(sizes, rows, LOWEST_TILE));
            let sequences = plan.temporary(DataType::U32, &[sizes.batch, SEQUENCE_WORDS])?;
            let tiles = plan.temporary(DataType::U32, &[most_tiles, TILE_WORDS])?;
            let tile_count = plan.temporary(DataType::U32, &[1])?;
            common = common.input("sequences", sequences).input("tiles", tiles).input("tile_count", tile_count);
            located = Some(Located { packing, sequences, tiles, tile_count });
        }
        let page_size = key.table().map(|_| key.tensor.dims()[2]);
        let fields = common.clone().attr("most_queries", sizes.queries);
        Ok(Self {
            packed_rows,
            has_packed_keys,
            page_size,
            follows_long_sequences: false,
            fields,
            common,
            located,
            cleared: [None; 2],
        })
    }

    /// For offsets that are in order. Rows before the first sequence and after the last then get zeros, and -inf.
    pub(in crate::attention) fn clearing(self, out: TensorRef, logsumexp: Option<TensorRef>) -> Self {
        Self { cleared: [Some(out), logsumexp], ..self }
    }

    /// For the launch that takes the sequences of up to so many queries.
    pub(in crate::attention) fn for_few(&self, queries: usize) -> Self {
        Self { follows_long_sequences: true, fields: self.common.clone().attr("most_queries", queries), ..self.clone() }
    }

    pub(in crate::attention) fn with_defines(&self, kernel: Instance) -> Instance {
        with_defines(kernel, [self.packed_rows.is_some(), self.has_packed_keys, self.page_size.is_some()])
    }

    /// No fewer than the tiles of `height` queries that one head has over the whole batch.
    pub(in crate::attention) fn most_tiles(&self, sizes: &Sizes, height: usize) -> usize {
        most_tiles(sizes, self.packed_rows.unwrap_or(usize::MAX), height)
    }

    /// Adds the step that must come before the first kernel, if any tensor is packed.
    pub(in crate::attention) fn locate(
        &self,
        plan: &mut Planner,
        sizes: &Sizes,
        band: ByValue<[i64; 5]>,
        tiling: Tiling,
    ) -> Result<()> {
        let Some(Located { packing, sequences, tiles, tile_count }) = &self.located else { return Ok(()) };
        let height = if self.packed_rows.is_some() { tiling.height } else { 0 };
        let capacity = self.most_tiles(sizes, height.max(LOWEST_TILE));
        let lanes = THREADS / sizes.batch.next_power_of_two().min(THREADS);
        let [out, logsumexp] = self.cleared;
        let kernel = LOCATE.instantiate(out.map_or(DataType::F32, |out| out.dtype())).define("THREADS", THREADS);
        let grid = Grid::new(1 + out.map_or(0, |_| CLEARING_BLOCKS), THREADS);
        let attrs = op_attr!(packing, band, height, tiling.few_queries, capacity, lanes);
        let outputs = op_output!(sequences, tiles, tile_count, out, logsumexp);
        // SAFETY: there are offsets, lengths and a record for each sequence, and room for `capacity` tiles. The rows
        // that it clears are clamped to the views.
        unsafe { plan.launch(with_defines(kernel, [true, true, false]), grid, (attrs, outputs)) }
    }
}

fn with_defines(kernel: Instance, [packed_queries, packed_keys, pages]: [bool; 3]) -> Instance {
    let kernel = kernel.define("PLACED", 1).define("PACKED_QUERIES", u8::from(packed_queries));
    kernel.define("PACKED_KEYS", u8::from(packed_keys)).define("PAGES", u8::from(pages))
}

fn most_tiles(sizes: &Sizes, rows: usize, height: usize) -> usize {
    (sizes.batch * sizes.queries.div_ceil(height)).min(rows / height + sizes.batch)
}
