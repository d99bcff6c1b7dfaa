//! The general forward pass, and the choice of what computes it.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_runtime::{Device, Executor, Grid, Instance, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Result, Tensor, TensorRef};

use super::options::with_options;
use super::scoring::Scoring;
use super::{AttentionOptions, HEADERS, MAX_HEAD_SIZE, Sizes, flash, flat_grid, sliced};
use crate::support::dtypes::compute_type;
use crate::support::views::vector_width;

const SOURCE: &str = include_str!("forward.hip");
static IN_TILES: Kernel = Kernel::hip("attend_in_tiles", SOURCE).headers(HEADERS).launch_early();
static SERIALLY: Kernel = Kernel::hip("attend_serially", SOURCE).headers(HEADERS).launch_early();

// As in `forward.hip`.
const GROUPS: usize = 8;
const THREADS: usize = 128;
const SIDE: usize = 64;

/// `softmax(query · keyᵀ * scale + attn_mask) · value`, over the keys in a band about each query's diagonal.
///
/// `query` is `[B, H, Sq, D]`, `key` is `[B, Hk, Skv, D]`, `value` is `[B, Hv, Skv, Dv]` and `out` is `[B, H, Sq, Dv]`.
/// `H / Hk` neighbouring heads share a key head, and `H / Hv` a value head. [`AttentionOptions`] describes the rest.
///
/// The optional `logsumexp` and `max_score` are `[B, H, Sq]`, in f32, or in f64 for f64 inputs. A query that sees no
/// key gives zeros, and -inf in both. Tensor cores round softmax weights to the inputs' dtype;
/// `ImplMode::HighPrecision` keeps them in f32.
pub static ATTENTION: Op = Op::new("attention", plan_attention).params(params![
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor?, *, query_lengths: Tensor?, key_lengths: Tensor?,
    scale: TensorOrScalar?, window_left: Int?, window_right: Int?, bottom_right: Bool?, diagonal: Int?
    => out: Tensor, logsumexp: Tensor?, max_score: Tensor?
]);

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
    let (heads, outputs) = (op_input!(query, key, value), op_output!(out, logsumexp, max_score));
    with_options!(options as inputs, attrs => ATTENTION.get_workspace_size(device, (heads, inputs, attrs, outputs)))
}

/// [`ATTENTION`] in one call. It returns `out` and `logsumexp`.
pub fn attention(
    stream: &Stream,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
    options: &AttentionOptions,
) -> Result<(Tensor, Tensor)> {
    let heads = op_input!(query, key, value);
    let outputs = with_options!(options as inputs, attrs => ATTENTION.run(stream, (heads, inputs, attrs)))?;
    let [out, logsumexp, _] = outputs.try_into().expect("the op has three outputs");
    Ok((out, logsumexp))
}

fn plan_attention(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (query, key, value): (TensorRef, TensorRef, TensorRef) = (args.input(0)?, args.input(1)?, args.input(2)?);
    let (sizes, dtype) = (Sizes::new(query, key, value)?, query.dtype());
    let scoring = Scoring::read(args, 3, plan, &sizes, dtype)?;
    let out = plan.output(0, &sizes.out_dims(), dtype)?;
    let logsumexp = plan.optional_output(1, &sizes.row_dims(), compute_type(dtype))?;
    let max_score = plan.optional_output(2, &sizes.row_dims(), compute_type(dtype))?;
    Forward { sizes, scoring, query, key, value, out, logsumexp, max_score }.plan(plan, args.impl_mode())
}

/// The arguments of [`ATTENTION`], once checked.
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
        if dtype == DataType::F64 || !sizes.has_heads_up_to(MAX_HEAD_SIZE) {
            return sliced::forward(plan, self);
        }
        let heads = [self.query, self.key, self.value, self.out];
        let index = self.scoring.index_type(plan, heads.into_iter().chain(self.logsumexp).chain(self.max_score));
        let types = (dtype, self.scoring.mask_type(dtype), index);
        let (kernel, grid) = if flash::suits(plan, mode, sizes, &heads) {
            flash::forward_kernel(plan, self, types)
        } else if plan.device().info().warp_size == 1 {
            (SERIALLY.instantiate(types), sizes.serial_grid())
        } else {
            tiled_kernel(sizes, types, vector_width(&heads))
        };
        let arguments =
            (op_input!(self.query, self.key, self.value), op_output!(self.out, self.logsumexp, self.max_score));
        // SAFETY: the dims fit together and each kernel goes by them and by clamped lengths, with vectors only where
        // every view allows them. Each element of an output has one writer.
        unsafe { self.scoring.launch(plan, kernel, grid, arguments) }
    }
}

fn tiled_kernel(sizes: &Sizes, types: (DataType, DataType, DataType), width: usize) -> (Instance, Grid) {
    // A thread holds `4 * rows * chunks` sums, so wider values leave room for fewer queries.
    let chunks = sizes.value_size.div_ceil(SIDE).next_power_of_two();
    let rows = (16 / chunks).min(8);
    let blocks = sizes.batch * sizes.heads * sizes.queries.div_ceil(GROUPS * rows);
    (IN_TILES.instantiate((types, width, rows, chunks)), flat_grid(blocks, THREADS))
}
