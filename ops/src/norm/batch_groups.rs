//! Batch norm of contiguous tensors on a GPU, where each block keeps to a group of channels.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Fields, Grid, Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::batch_walk::{MAX_THREADS, SINGLES_IN_BATCH, VECTORS_IN_BATCH, Walk};
use super::channels::Moments;
use super::floats;
use super::gradients::Gradients;
use super::stage::{self, Stage};
use crate::support::coefficient::Coefficient;
use crate::support::views::PACKED_HEADER;

const SOURCE: &str = include_str!("batch_groups.hip");
const HEADERS: &[(&str, &str)] = &[
    crate::support::divisor::HEADER,
    floats::HEADER,
    PACKED_HEADER,
    ("batch_passes.h", include_str!("batch_passes.h")),
    ("batch_walk.h", include_str!("batch_walk.h")),
    stage::HEADER,
];
static KERNEL: Kernel = Kernel::hip("normalize_groups", SOURCE).headers(HEADERS).launch_early();
static MERGE_KERNEL: Kernel = Kernel::hip("merge_sums", SOURCE).headers(HEADERS).launch_early();

/// The most sums that every block merges for itself. More take a launch of their own.
const MAX_MERGED_SUMS: usize = 4096;

/// Each channel's mean, what rounding took from that, and its reciprocal deviation.
type Statistics = [Option<TensorRef>; 3];

/// Normalizes by the running statistics.
pub(super) fn infer(
    plan: &mut Planner,
    input: TensorRef,
    moments: Moments,
    [weight, bias]: [Option<TensorRef>; 2],
    is_rstd: bool,
    out: TensorRef,
) -> Result<()> {
    let [mean, variance] = moments.running;
    let fields = fields(plan, &[("mean", mean), ("variance", variance), ("weight", weight), ("bias", bias)], &[])?;
    let fields = fields.attr("eps", floats::coefficient(moments.eps)).attr("is_rstd", is_rstd);
    launch(plan, Pass::Inference(fields), input, Some(out))
}

/// Normalizes by the batch's statistics, and writes those.
pub(super) fn train(
    plan: &mut Planner,
    input: TensorRef,
    moments: Moments,
    [weight, bias]: [Option<TensorRef>; 2],
    [mean, rest, rstd]: Statistics,
    out: Option<TensorRef>,
) -> Result<()> {
    let Moments { running, next, eps, momentum, .. } = moments;
    let inputs = [("running_mean", running[0]), ("running_var", running[1]), ("weight", weight), ("bias", bias)];
    let outputs = [("mean", mean), ("mean_rest", rest), ("rstd", rstd), ("next_mean", next[0]), ("next_var", next[1])];
    let fields = fields(plan, &inputs, &outputs)?;
    let fields = fields.attr("eps", floats::coefficient(eps)).attr("momentum", floats::coefficient(momentum));
    launch(plan, Pass::Training(fields), input, out)
}

pub(super) fn statistics(plan: &mut Planner, input: TensorRef, eps: Coefficient) -> Result<Statistics> {
    let mut temporary = || plan.temporary(DataType::F32, &[input.dims()[1]]).map(Some);
    let statistics = [temporary()?, temporary()?, temporary()?];
    train(plan, input, Moments::new(true, eps), [None; 2], statistics, None)?;
    Ok(statistics)
}

pub(super) fn differentiate(
    plan: &mut Planner,
    input: TensorRef,
    grad_out: TensorRef,
    weight: Option<TensorRef>,
    [mean, rest, rstd]: Statistics,
    gradients: Gradients,
) -> Result<()> {
    let outputs = [("grad_weight", gradients.weight), ("grad_bias", gradients.bias)];
    let mut fields = fields(plan, &[("weight", weight)], &outputs)?;
    for (name, statistic) in [("mean", mean), ("mean_rest", rest), ("rstd", rstd)] {
        fields = fields.input(name, floats::widened(plan, statistic)?);
    }
    launch(plan, Pass::Backward(fields, grad_out), input, Some(gradients.input))
}

type Named<'a> = &'a [(&'a str, Option<TensorRef>)];

/// Those that have an element for each channel.
fn fields(plan: &mut Planner, inputs: Named, outputs: Named) -> Result<Fields> {
    let mut fields = Fields::new();
    for &(name, tensor) in inputs {
        fields = fields.attr(name, floats::input(plan, tensor)?);
    }
    for &(name, tensor) in outputs {
        fields = fields.attr(name, floats::output(plan, tensor)?);
    }
    Ok(fields)
}

/// A struct of `batch_passes.h`, with its fields.
enum Pass {
    Inference(Fields),
    Training(Fields),
    /// With the output's gradient.
    Backward(Fields, TensorRef),
}

/// Runs `pass` over contiguous tensors of one dtype and of under 2^31 elements, whose dims are `[rows, channels,
/// inner]`. Without `out`, it gives only each channel's own results.
fn launch(plan: &mut Planner, pass: Pass, input: TensorRef, out: Option<TensorRef>) -> Result<()> {
    let (name, fields, gradient, has_sums) = match pass {
        Pass::Inference(fields) => ("Inference", fields, None, false),
        Pass::Training(fields) => ("Training", fields, None, true),
        Pass::Backward(fields, gradient) => ("Backward", fields, Some(gradient), true),
    };
    let tensors: Vec<_> = [Some(input), gradient, out].into_iter().flatten().collect();
    let walk = Walk::new(plan, &tensors, has_sums)?;
    let (channels, Walk { width, group, parts, .. }) = (input.dims()[1], walk);
    let count = (input.len() / channels) as f64;
    let over_one_less = count / (count - 1.0).max(1.0);
    let count = Fields::new().attr("value", count).attr("reciprocal", 1.0 / count).attr("over_one_less", over_one_less);

    let launch = |plan: &mut Planner, stage: Stage, partials: Option<TensorRef>, origins: Option<TensorRef>| {
        let kernel = with_defines(KERNEL.instantiate((name, input.dtype(), width, group > 1, stage as i32)));
        let (grid, parts) = (walk.grid(), partials.map_or(0, |partials| partials.dims()[1]));
        let attrs = op_attr!(fields.clone(), walk.shape(), count.clone(), parts);
        // SAFETY: a group's part of a row is whole aligned vectors, of which one thread reads and then writes each.
        // The fields have an element for each channel, and `partials` has a pair for each part that is written.
        unsafe { plan.launch(kernel, grid, (op_input!(input, gradient), op_output!(out, partials, origins), attrs)) }
    };
    if !has_sums {
        return launch(plan, Stage::OnlyApply, None, None);
    }
    if parts == 1 {
        return launch(plan, Stage::SumAndApply, None, None);
    }
    let mut partials = plan.temporary(DataType::F64, &[channels, parts, 2])?;
    let origins = Some(plan.temporary(DataType::F32, &[channels])?);
    launch(plan, Stage::OnlySum, Some(partials), origins)?;
    if parts * group > MAX_MERGED_SUMS {
        let merged = plan.temporary(DataType::F64, &[channels, 1, 2])?;
        let (kernel, warp) = (with_defines(MERGE_KERNEL.instantiate(())), plan.device().info().warp_size);
        let arguments = (op_input!(partials), op_output!(merged), op_attr!(channels, parts));
        // SAFETY: each warp reads the parts of one channel, and writes its pair.
        unsafe { plan.launch(kernel, Grid::new(channels.div_ceil(2), 2 * warp), arguments)? };
        partials = merged;
    }
    launch(plan, Stage::MergeAndApply, Some(partials), origins)
}

fn with_defines(kernel: Instance) -> Instance {
    let kernel = kernel.define("VECTORS_IN_BATCH", VECTORS_IN_BATCH).define("SINGLES_IN_BATCH", SINGLES_IN_BATCH);
    kernel.define("MAX_THREADS", MAX_THREADS)
}
