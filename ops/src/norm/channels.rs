//! The launches behind batch norm and the gradients of every norm: totals for each channel, and a pass that uses them.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::any_dtype::{self, RUN_LENGTH, dtype_numbers, grid_for_runs};
use crate::support::coefficient::Coefficient;
use crate::support::rows::{self, host_blocks};
use crate::support::views::{reshaped_input, reshaped_output};

const SOURCE: &str = include_str!("channels.hip");
const HEADERS: &[(&str, &str)] = &[rows::HEADERS[0], any_dtype::HEADERS[0]];
static SUM_KERNEL: Kernel = Kernel::hip("sum_parts", SOURCE).headers(HEADERS).launch_early();
static MERGE_KERNEL: Kernel = Kernel::hip("merge_parts", SOURCE).headers(HEADERS).launch_early();
static APPLY_KERNEL: Kernel = Kernel::hip("apply_statistics", SOURCE).headers(HEADERS).launch_early();

/// The most threads in a block, as in `channels.hip`.
const THREADS: usize = 256;
/// A thread is given no fewer runs than this, unless there are no more.
const FEWEST_RUNS: usize = 4;
/// The most runs that are added one after another, which bounds the rounding error.
const MOST_RUNS: usize = 256;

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

    /// Each channel's mean and reciprocal deviation, with the input's dims. `copies` receive them too.
    pub(crate) fn statistics(
        &self,
        plan: &mut Planner,
        moments: Moments,
        copies: [Option<TensorRef>; 2],
    ) -> Result<[Option<TensorRef>; 2]> {
        // Moments are taken about each channel's first element, so that a large mean costs no precision.
        let pivot = self.input.select(3 - self.axis, 0)?.select(0, 0)?;
        let terms = Terms { mean: self.spread(plan, Some(pivot))?, ..Terms::default() };
        self.totals(plan, terms, Some(pivot), moments, copies)
    }

    /// Each channel's sums of `g` and of `g * (input - mean) * rstd`, where `g` is `gradient * weight`. They are
    /// returned as by [`Channels::statistics`].
    pub(crate) fn sums(
        &self,
        plan: &mut Planner,
        terms: Terms,
        copies: [Option<TensorRef>; 2],
    ) -> Result<[Option<TensorRef>; 2]> {
        let unused = Moments::new(true, Coefficient::constant(plan, 0.0, self.wide)?);
        self.totals(plan, terms, None, unused, copies)
    }

    fn totals(
        &self,
        plan: &mut Planner,
        terms: Terms,
        pivot: Option<TensorRef>,
        moments: Moments,
        copies: [Option<TensorRef>; 2],
    ) -> Result<[Option<TensorRef>; 2]> {
        let (channels, partials) = (self.count(), self.sum_parts(plan, terms)?);
        let mut flat = |output: Option<_>| output.map(|output| reshaped_output(plan, output, &[channels])).transpose();
        let (first, second) = (flat(copies[0])?, flat(copies[1])?);
        let Moments { centered, eps, momentum, running: [running_mean, running_var], next: [next_mean, next_var] } =
            moments;
        let results = plan.temporary(self.wide, &[2, channels])?;
        let dtypes = dtype_numbers([pivot, running_mean, running_var, first, second, next_mean, next_var]);
        let (parts, each) = (partials.dims()[1], self.input.len() / channels);
        let unbias = if each > 1 { each as f64 / (each - 1) as f64 } else { 1.0 };
        let (blocks, threads) = share(plan.device().info(), channels, parts, THREADS);
        let arguments = (
            op_input!(
                partials,
                pivot,
                running_mean,
                running_var,
                eps.tensor,
                eps.number,
                momentum.tensor,
                momentum.number
            ),
            op_output!(results, first, second, next_mean, next_var),
            op_attr!(dtypes, channels, parts, centered, unbias),
        );
        // SAFETY: every view has an element for each channel, which one thread reads and then writes.
        unsafe { plan.launch(MERGE_KERNEL.instantiate(self.wide), Grid::xyz([blocks, 1, 1], threads), arguments)? };
        Ok([self.spread(plan, Some(results.select(0, 0)?))?, self.spread(plan, Some(results.select(0, 1)?))?])
    }

    /// Returns the totals of each part of each channel.
    fn sum_parts(&self, plan: &mut Planner, Terms { mean, rstd, gradient, weight }: Terms) -> Result<TensorRef> {
        let (input, info, are_inner) = (self.input, plan.device().info(), self.axis == 2);
        let (lines, runs_in_line) = (input.dims()[0] * input.dims()[1], input.dims()[2].div_ceil(RUN_LENGTH));
        let groups = if are_inner { runs_in_line } else { self.count() };
        let runs = lines * runs_in_line / groups;
        // Where groups are neighbours in memory, a block takes many, so that it reads whole cache lines.
        let most_across = if are_inner { THREADS / groups.next_power_of_two().min(32) } else { THREADS };
        let (blocks, threads) = share(info, groups, runs, most_across);
        let steps = runs.div_ceil(threads[0]);
        let for_speed =
            if info.warp_size > 1 { (info.multiprocessors * 8 / blocks).min(steps / FEWEST_RUNS) } else { 1 };
        let span = steps.div_ceil(for_speed.max(steps.div_ceil(MOST_RUNS)).min(info.max_grid[1])) * threads[0];
        let parts = runs.div_ceil(span);

        let partials = plan.temporary(self.wide, &[self.count(), parts, 3])?;
        let dtypes = dtype_numbers([Some(input), mean, rstd, gradient, weight]);
        let arguments = (
            op_input!(input, mean, rstd, gradient, weight),
            op_output!(partials),
            op_attr!(dtypes, groups, runs, span),
        );
        let grid = Grid::xyz([blocks, parts, 1], threads);
        // SAFETY: every view has the input's dims, and one thread writes each part of each channel.
        unsafe { plan.launch(SUM_KERNEL.instantiate((self.wide, are_inner)), grid, arguments)? };
        Ok(partials)
    }

    /// Fills `out`, which has the input's dims. It may be the very same view as the input or the gradient.
    pub(crate) fn apply(&self, plan: &mut Planner, terms: Terms, pass: Pass, out: TensorRef) -> Result<()> {
        let (input, Terms { mean, rstd, gradient, weight }) = (self.input, terms);
        let ([shift, slope], variance_eps, weighs_sums) = match pass {
            Pass::Forward { bias, variance_eps } => ([bias, None], variance_eps, false),
            Pass::Backward { sums, lacks_weight } => (sums, None, lacks_weight),
        };
        let eps = variance_eps.map_or_else(|| Coefficient::constant(plan, 0.0, self.wide), Ok)?;
        let dtypes = dtype_numbers([Some(input), mean, rstd, gradient, weight, shift, slope, Some(out)]);
        let arguments = (
            op_input!(input, mean, rstd, gradient, weight, shift, slope, eps.tensor, eps.number),
            op_output!(out),
            op_attr!(dtypes, variance_eps.is_some(), weighs_sums, 1.0 / (input.len() / self.count()) as f64),
        );
        let runs = input.dims()[0] * input.dims()[1] * input.dims()[2].div_ceil(RUN_LENGTH);
        // SAFETY: every view has the input's dims, and one thread reads and then writes each run.
        unsafe { plan.launch(APPLY_KERNEL.instantiate(self.wide), grid_for_runs(plan, runs, RUN_LENGTH), arguments) }
    }
}

/// The blocks, and the threads of each, for `groups` of `runs` that up to `most_across` threads along x share.
fn share(info: &DeviceInfo, groups: usize, runs: usize, most_across: usize) -> (usize, [usize; 3]) {
    if info.warp_size == 1 {
        return (host_blocks(groups, runs.min(MOST_RUNS) * RUN_LENGTH), [1; 3]);
    }
    let across = runs.div_ceil(FEWEST_RUNS).next_power_of_two().min(most_across);
    let down = groups.next_power_of_two().clamp(info.warp_size.div_ceil(across), THREADS / across);
    (groups.div_ceil(down).min(1 << 21), [across, down, 1])
}
