//! The general forward pass, and the choice of what computes it.

use oparg_core::{ImplMode, OperandRef, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Grid, Instance, Kernel, Out, Planner, Stream};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use super::modifiers::Modified;
use super::placed::Tiling;
use super::scoring::{Band, Scale, Scoring};
use super::{AttentionOptions, HEADERS, MAX_HEAD_SIZE, Sizes, cores, sliced};
use crate::several;
use crate::support::dtypes::{FLOATS, INDICES, compute_type};
use crate::support::rows::flat_grid;
use crate::support::sums::sum_type;
use crate::support::views::vector_width;

const SOURCE: &str = include_str!("forward.hip");
static IN_TILES: Kernel = Kernel::hip("attend_in_tiles", SOURCE).headers(HEADERS).launch_early();
static SERIALLY: Kernel = Kernel::hip("attend_serially", SOURCE).headers(HEADERS).launch_early();

/// A block's groups of threads, which each share some queries.
const GROUPS: usize = 8;
/// The threads in a group.
const LANES: usize = 16;
/// The keys in a tile, and the columns in a chunk: four for each lane.
const SIDE: usize = 4 * LANES;

/// `softmax(query · keyᵀ * scale + attn_mask) · value`, over the keys in a band about each query's diagonal.
///
/// `query` is `[B, H, Sq, D]`, `key` is `[B, Hk, Skv, D]`, `value` is `[B, Hv, Skv, Dv]` and `out` is `[B, H, Sq, Dv]`.
/// `H / Hk` neighbouring heads share a key head, and `H / Hv` a value head.
///
/// The optional `logsumexp` and `max_score` are `[B, H, Sq]`, in f32, or in f64 for f64 inputs. A query that sees no
/// key gives zeros, and -inf in both. Matrix cores round softmax weights to the inputs' dtype; the impl mode for high
/// precision keeps them in f32.
#[op(functions = false)]
pub fn attention(
    plan: &mut Planner,
    mode: ImplMode,
    #[arg(dims(batch, heads, queries, head_size), dtypes(FLOATS))] query: TensorRef,
    #[arg(dims(batch, key_heads, keys, head_size), dtype(query))] key: TensorRef,
    #[arg(dims(batch, value_heads, keys, value_size), dtype(query))] value: TensorRef,
    /// It broadcasts to `[B, H, Sq, Skv]`. Bools say which keys take part. Floats are added to the scores,
    /// and are f32 or of the dtype of `query`.
    attn_mask: Option<TensorRef>,
    /// `[B]`, i32 or i64: the live queries of each batch entry, clamped to `0..=Sq`. The others see no key.
    #[arg(keyword_only, dims(batch), dtypes(INDICES))]
    query_lengths: Option<TensorRef>,
    /// Likewise the live keys. What the others and their values hold has no effect.
    #[arg(dims(batch), dtypes(INDICES))]
    key_lengths: Option<TensorRef>,
    /// A number, or a float tensor of one element. The default is `1 / sqrt(D)`.
    #[dtypes(FLOATS)]
    scale: Option<OperandRef>,
    /// How many keys before its diagonal a query sees, if not all.
    window_left: Option<usize>,
    /// How many keys after its diagonal a query sees, if not all. 0 is a causal mask.
    window_right: Option<usize>,
    /// Whether the diagonal ends at the last live query and key, and does not start at the first.
    #[default(false)]
    bottom_right: bool,
    /// How many keys to the right the diagonal is moved from there, as in `torch.tril`.
    #[default(0)]
    diagonal: i64,
    #[arg(dims(batch, heads, queries, value_size), dtype(query), follows(query))] out: Out,
    #[arg(dims(batch, heads, queries), dtype(compute_type(query.dtype())))] logsumexp: Option<Out>,
    #[like(logsumexp)] max_score: Option<Out>,
) -> Result<()> {
    let sizes = Sizes::new(query, key, value)?;
    let band = Band { left: window_left, right: window_right, is_bottom_right: bottom_right, diagonal };
    let scale = Scale::new(plan, scale, &sizes, query.dtype())?;
    let scoring = Scoring::new(&sizes, query.dtype(), attn_mask, scale, band)?;
    let scoring = scoring.with_lengths(plan, query_lengths, key_lengths)?;
    Forward { sizes, scoring, query, key, value, out, logsumexp, max_score }.plan(plan, mode)
}

/// Phase one of [`ATTENTION`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn attention_get_workspace_size(
    device: &Device,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: &AttentionOptions,
    out: &Tensor,
    logsumexp: Option<&Tensor>,
    max_score: Option<&Tensor>,
) -> Result<Executor> {
    let outputs = op_output!(out, logsumexp, max_score);
    ATTENTION.get_workspace_size(device, (op_input!(query, key, value), options.groups(), outputs))
}

/// [`ATTENTION`] in one call. It returns `out` and `logsumexp`.
pub fn attention(
    stream: &Stream,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: &AttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let [out, logsumexp, _] = several(ATTENTION.run(stream, (op_input!(query, key, value), options.groups())))?;
    Ok((out, logsumexp))
}

/// The arguments of [`ATTENTION`] or one like it, once checked. The key and value may be fp8 beside a wider query, and
/// `out` may have the query's compute type.
#[derive(Clone)]
pub(super) struct Forward {
    pub sizes: Sizes,
    pub scoring: Scoring,
    pub query: TensorRef,
    pub key: TensorRef,
    pub value: TensorRef,
    pub out: TensorRef,
    pub logsumexp: Option<TensorRef>,
    pub max_score: Option<TensorRef>,
}

impl Forward {
    pub(super) fn plan(&self, plan: &mut Planner, mode: ImplMode) -> Result<()> {
        let (sizes, dtype) = (&self.sizes, self.query.dtype());
        if [Some(self.out), self.logsumexp, self.max_score].iter().flatten().all(|output| output.is_empty()) {
            return Ok(());
        }
        if sliced::is_needed(sizes, dtype) {
            return sliced::forward(plan, self);
        }
        let heads = [self.query, self.key, self.value, self.out];
        if cores::suit(plan, mode, sizes, &heads)? {
            return cores::forward(plan, self);
        }
        let (kernel, grid) = if plan.device().info().warp_size == 1 {
            self.locate(plan, Tiling::default())?;
            (with_defines(SERIALLY.instantiate(self.types(plan))), sizes.serial_grid())
        } else {
            tiled_kernel(plan, self, vector_width(&heads))?
        };
        // SAFETY: there are vectors only where every view allows them.
        unsafe { self.launch(plan, kernel, grid) }
    }

    /// The template arguments `T`, `Mask` and `Index`.
    pub(super) fn types(&self, plan: &Planner) -> (DataType, DataType, DataType) {
        let views =
            [self.query, self.key, self.value, self.out].into_iter().chain(self.logsumexp).chain(self.max_score);
        let index = if self.sizes.rows() < 1 << 31 { self.scoring.index_type(plan, views) } else { DataType::U64 };
        (self.query.dtype(), self.scoring.mask_type(self.query.dtype()), index)
    }

    /// Defines `STORED` and `RESULT`, where they are not `T`.
    pub(super) fn with_types(&self, kernel: Instance) -> Instance {
        let others = [("STORED", self.key.dtype()), ("RESULT", self.out.dtype())];
        let others = others.into_iter().filter(|&(_, dtype)| dtype != self.query.dtype());
        others.fold(kernel, |kernel, (name, dtype)| kernel.define(name, dtype as u32))
    }

    /// Whether it needs none of what only the general kernels do to weights and results.
    pub(super) fn has_plain_weights(&self) -> bool {
        self.out.dtype() == self.query.dtype()
            && self.scoring.modifiers.as_ref().is_none_or(Modified::has_plain_weights)
    }

    pub(super) fn has_packed_queries(&self) -> bool {
        self.scoring.placement.as_ref().is_some_and(|placement| placement.packed_rows.is_some())
    }

    /// No fewer than the tiles of `height` queries that one head has over the whole batch.
    pub(super) fn query_tiles(&self, height: usize) -> usize {
        match &self.scoring.placement {
            Some(placement) => placement.most_tiles(&self.sizes, height),
            None => self.sizes.batch * self.sizes.queries.div_ceil(height),
        }
    }

    /// Must come once, before the first launch.
    pub(super) fn locate(&self, plan: &mut Planner, tiling: Tiling) -> Result<()> {
        let Some(placement) = &self.scoring.placement else { return Ok(()) };
        placement.locate(plan, &self.sizes, self.scoring.packed_band, tiling)
    }

    /// # Safety
    /// The views must allow whatever vectors the kernel moves.
    pub(super) unsafe fn launch(&self, plan: &mut Planner, kernel: Instance, grid: Grid) -> Result<()> {
        let arguments =
            (op_input!(self.query, self.key, self.value), op_output!(self.out, self.logsumexp, self.max_score));
        // SAFETY: the dims fit together and each kernel goes by them and by clamped lengths. Each element of an output
        // has one writer.
        unsafe { self.scoring.launch(plan, self.with_types(kernel), grid, arguments) }
    }
}

fn with_defines(kernel: Instance) -> Instance {
    kernel.define("GROUPS", GROUPS).define("LANES", LANES).define("MAX_HEAD_SIZE", MAX_HEAD_SIZE)
}

fn tiled_kernel(plan: &mut Planner, call: &Forward, width: usize) -> Result<(Instance, Grid)> {
    let (sizes, types) = (&call.sizes, call.types(plan));
    // A thread holds `4 * rows * chunks` sums, so wider values leave room for fewer queries.
    let chunks = sizes.value_size.div_ceil(SIDE).next_power_of_two();
    let rows = (16 / chunks).min(8);
    let blocks = sizes.heads * call.query_tiles(GROUPS * rows);
    call.locate(plan, Tiling { height: GROUPS * rows, few_queries: 0 })?;
    let kernel = IN_TILES.instantiate((types, sum_type(types.0, sizes.keys / SIDE), width, rows, chunks));
    Ok((with_defines(kernel), flat_grid(blocks, GROUPS * LANES)))
}
