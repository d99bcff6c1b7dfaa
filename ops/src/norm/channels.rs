//! Batch norm and the gradients of every norm, for any dtypes and strides and for `host`: totals for each channel, and
//! a pass that uses them.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::any_dtype::{self, VECTOR_LENGTH, dtype_numbers};
use crate::support::coefficient::Coefficient;
use crate::support::rows::{self, grid_for, host_blocks};
use crate::support::views::{reshaped_input, reshaped_output};

const SOURCE: &str = include_str!("channels.hip");
const HEADERS: &[(&str, &str)] = &[rows::HEADERS[0], any_dtype::HEADERS[0]];
static SUM_KERNEL: Kernel = Kernel::hip("sum_parts", SOURCE).headers(HEADERS).launch_early();
static MERGE_KERNEL: Kernel = Kernel::hip("merge_parts", SOURCE).headers(HEADERS).launch_early();
static APPLY_KERNEL: Kernel = Kernel::hip("apply_statistics", SOURCE).headers(HEADERS).launch_early();

const MAX_THREADS: usize = 256;
/// A thread is given no fewer vectors than this, unless there are no more.
const FEWEST_VECTORS: usize = 4;
/// Nor more than this, which bounds the rounding error in f64 and spreads a long channel over a CPU's cores.
const MOST_VECTORS: usize = 256;

/// A tensor that is not empty, as `[outer, middle, inner]`, and which of those dims holds its channels.
#[derive(Clone, Copy)]
pub(crate) struct Channels {
    pub input: TensorRef,
    /// 1, or 2 if the outer dim has size 1.
    pub axis: usize,
    /// The type that it computes in.
    pub wide: DataType,
}

/// What the kernels read beside the input, each with its dims. They take an absent one as 0 or 1.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub mean: Option<TensorRef>,
    /// What rounding took from the mean. It matters where the mean is far larger than the deviation.
    pub mean_rest: Option<TensorRef>,
    pub rstd: Option<TensorRef>,
    pub gradient: Option<TensorRef>,
    pub weight: Option<TensorRef>,
}

/// How moments become statistics.
#[derive(Clone, Copy)]
pub(crate) struct Moments {
    /// Whether the deviation is taken about the mean, rather than about 0.
    pub centered: bool,
    pub eps: Coefficient,
    pub momentum: Coefficient,
    /// The running mean and variance, and where their updates go.
    pub running: [Option<TensorRef>; 2],
    pub next: [Option<TensorRef>; 2],
}

impl Moments {
    /// With no running statistics, so that the momentum is never used.
    pub(crate) fn new(centered: bool, eps: Coefficient) -> Self {
        Self { centered, eps, momentum: eps, running: [None; 2], next: [None; 2] }
    }
}

/// What the last pass writes.
pub(crate) enum Pass {
    /// The normalized input. With `variance_eps`, the terms' `rstd` holds variances.
    Forward { bias: Option<TensorRef>, variance_eps: Option<Coefficient> },
    /// The input's gradient, from what [`Channels::sums`] gave. `lacks_weight` says that it was not given the weight.
    Backward { sums: [Option<TensorRef>; 2], lacks_weight: bool },
}

impl Channels {
    fn count(&self) -> usize {
        self.input.dims()[self.axis]
    }

    /// A tensor with one element for each channel, repeated to the input's dims.
    pub(crate) fn spread(&self, plan: &mut Planner, tensor: Option<TensorRef>) -> Result<Option<TensorRef>> {
        let dims = &[self.count(), 1][..3 - self.axis];
        tensor.map(|tensor| reshaped_input(plan, tensor, dims)?.broadcast_to(self.input.dims())).transpose()
    }

    /// A mean and a reciprocal deviation that have one element for each channel, as terms.
    pub(crate) fn saved(&self, plan: &mut Planner, [mean, rstd]: [Option<TensorRef>; 2]) -> Result<Terms> {
        Ok(Terms { mean: self.spread(plan, mean)?, rstd: self.spread(plan, rstd)?, ..Terms::default() })
    }

    /// Each channel's mean and reciprocal deviation. `copies` receive them too.
    pub(crate) fn statistics(
        &self,
        plan: &mut Planner,
        moments: Moments,
        copies: [Option<TensorRef>; 2],
    ) -> Result<Terms> {
        let about = |plan: &mut Planner, pivot, moments, copies| {
            let terms = self.saved(plan, [Some(pivot), None])?;
            self.totals(plan, terms, Some(pivot), moments, copies)
        };
        // Sums in f64 about each channel's first element have digits to spare, even if that is an outlier.
        // An f64 input leaves none, so its pivot is the mean itself, from a first round.
        let mut pivot = self.input.select(3 - self.axis, 0)?.select(0, 0)?;
        if self.input.dtype() == DataType::F64 {
            pivot = about(plan, pivot, Moments::new(true, moments.eps), [None; 2])?[0];
        }
        let [mean, rstd, rest] = about(plan, pivot, moments, copies)?;
        // A half is far coarser than the mean's rounding.
        let rest = Some(rest).filter(|_| self.input.dtype() == self.wide);
        let terms = Terms { mean_rest: self.spread(plan, rest)?, ..self.saved(plan, [Some(mean), Some(rstd)])? };
        Ok(if moments.centered { terms } else { Terms { rstd: terms.rstd, ..Terms::default() } })
    }

    /// Each channel's sums of `g` and of `g * (input - mean) * rstd`, where `g` is `gradient * weight`. They have
    /// the input's dims, and `copies` receive them too.
    pub(crate) fn sums(
        &self,
        plan: &mut Planner,
        terms: Terms,
        copies: [Option<TensorRef>; 2],
    ) -> Result<[Option<TensorRef>; 2]> {
        let unused = Moments::new(true, Coefficient::constant(plan, 0.0, self.wide)?);
        let [first, second, _] = self.totals(plan, terms, None, unused, copies)?;
        Ok([self.spread(plan, Some(first))?, self.spread(plan, Some(second))?])
    }

    /// The three results of `merge_parts`.
    fn totals(
        &self,
        plan: &mut Planner,
        terms: Terms,
        pivot: Option<TensorRef>,
        moments: Moments,
        copies: [Option<TensorRef>; 2],
    ) -> Result<[TensorRef; 3]> {
        let (channels, partials) = (self.count(), self.sum_parts(plan, terms)?);
        let mut flat = |output: Option<_>| output.map(|output| reshaped_output(plan, output, &[channels])).transpose();
        let (first, second) = (flat(copies[0])?, flat(copies[1])?);
        let Moments { centered, eps, momentum, running: [running_mean, running_var], next: [next_mean, next_var] } =
            moments;
        let results = plan.temporary(self.wide, &[3, channels])?;
        let dtypes = dtype_numbers([pivot, running_mean, running_var, first, second, next_mean, next_var]);
        let (parts, count) = (partials.dims()[1], self.input.len() / channels);
        let (blocks, threads) = share(plan.device().info(), channels, parts, MAX_THREADS);
        let arguments = (
            op_input!(partials, pivot, running_mean, running_var),
            op_input!(eps.tensor, eps.number, momentum.tensor, momentum.number),
            op_output!(results, first, second, next_mean, next_var),
            op_attr!(dtypes, channels, parts, centered, count),
        );
        let kernel = with_defines(MERGE_KERNEL.instantiate(self.wide));
        // SAFETY: every view has an element for each channel, which one thread reads and then writes.
        unsafe { plan.launch(kernel, Grid::xyz([blocks, 1, 1], threads), arguments)? };
        Ok([results.select(0, 0)?, results.select(0, 1)?, results.select(0, 2)?])
    }

    /// Returns the totals of each part of each channel.
    fn sum_parts(&self, plan: &mut Planner, terms: Terms) -> Result<TensorRef> {
        let Terms { mean, mean_rest, rstd, gradient, weight } = terms;
        let (input, info, are_inner) = (self.input, plan.device().info(), self.axis == 2);
        let (lines, per_line) = (input.dims()[0] * input.dims()[1], input.dims()[2].div_ceil(VECTOR_LENGTH));
        let groups = if are_inner { per_line } else { self.count() };
        let vectors = lines * per_line / groups;
        // Where groups are neighbours in memory, a block takes many, so that it reads whole cache lines.
        let most_across = if are_inner { MAX_THREADS / groups.next_power_of_two().min(32) } else { MAX_THREADS };
        let (blocks, threads) = share(info, groups, vectors, most_across);
        let steps = vectors.div_ceil(threads[0]);
        let for_speed =
            if info.warp_size > 1 { (info.multiprocessors * 8 / blocks).min(steps / FEWEST_VECTORS) } else { 1 };
        let span = steps.div_ceil(for_speed.max(steps.div_ceil(MOST_VECTORS)).min(info.max_grid[1])) * threads[0];
        let parts = vectors.div_ceil(span);

        let partials = plan.temporary(DataType::F64, &[self.count(), parts, 2])?;
        let dtypes = dtype_numbers([Some(input), mean, rstd, gradient, weight]);
        let arguments = (
            op_input!(input, mean, mean_rest, rstd, gradient, weight),
            op_output!(partials),
            op_attr!(dtypes, groups, vectors, span),
        );
        let grid = Grid::xyz([blocks, parts, 1], threads);
        // SAFETY: every view has the input's dims, and one thread writes each part of each channel.
        unsafe { plan.launch(with_defines(SUM_KERNEL.instantiate((self.wide, are_inner))), grid, arguments)? };
        Ok(partials)
    }

    /// Fills `out`, which has the input's dims. It may be the very same view as the input or the gradient.
    pub(crate) fn apply(&self, plan: &mut Planner, terms: Terms, pass: Pass, out: TensorRef) -> Result<()> {
        let (input, Terms { mean, mean_rest, rstd, gradient, weight }) = (self.input, terms);
        let ([shift, slope], variance_eps, weighs_sums) = match pass {
            Pass::Forward { bias, variance_eps } => ([bias, None], variance_eps, false),
            Pass::Backward { sums, lacks_weight } => (sums, None, lacks_weight),
        };
        let eps = variance_eps.map_or_else(|| Coefficient::constant(plan, 0.0, self.wide), Ok)?;
        let dtypes = dtype_numbers([Some(input), mean, rstd, gradient, weight, shift, slope, Some(out)]);
        let arguments = (
            op_input!(input, mean, mean_rest, rstd, gradient, weight, shift, slope, eps.tensor, eps.number),
            op_output!(out),
            op_attr!(dtypes, variance_eps.is_some(), weighs_sums, 1.0 / (input.len() / self.count()) as f64),
        );
        let vectors = input.dims()[0] * input.dims()[1] * input.dims()[2].div_ceil(VECTOR_LENGTH);
        let grid = grid_for(plan, vectors, VECTOR_LENGTH);
        // SAFETY: every view has the input's dims, and one thread reads and then writes each vector.
        unsafe { plan.launch(with_defines(APPLY_KERNEL.instantiate(self.wide)), grid, arguments) }
    }
}

fn with_defines(kernel: Instance) -> Instance {
    any_dtype::with_defines(kernel).define("MAX_THREADS", MAX_THREADS)
}

/// The blocks, and the threads of each, for `groups` of `vectors` that up to `most_across` threads along x share.
fn share(info: &DeviceInfo, groups: usize, vectors: usize, most_across: usize) -> (usize, [usize; 3]) {
    if info.warp_size == 1 {
        return (host_blocks(groups, vectors.min(MOST_VECTORS) * VECTOR_LENGTH), [1; 3]);
    }
    let across = vectors.div_ceil(FEWEST_VECTORS).next_power_of_two().min(most_across);
    let down = groups.next_power_of_two().clamp(info.warp_size.div_ceil(across), MAX_THREADS / across);
    (groups.div_ceil(down).min(1 << 21), [across, down, 1])
}
