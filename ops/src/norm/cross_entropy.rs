//! The cross entropy of logits and targets, and its gradient.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Dim, Grid, Kernel, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::softmax_long::POWERS_HEADER;
use crate::support::WALK_HEADER;
use crate::support::dtypes::{FLOATS, INDICES, compute_type, own_or_wide};
use crate::support::rows::{self, host_blocks, input_rows, move_to_end, output_rows};
use crate::support::views::{as_dtype, reshaped_input};
use crate::{COPY, DIV, MEAN, SUM};

const SOURCE: &str = include_str!("cross_entropy.hip");
const HEADERS: &[(&str, &str)] = &[rows::HEADERS[0], POWERS_HEADER, WALK_HEADER];
static FORWARD: Kernel = Kernel::hip("cross_entropy", SOURCE).headers(HEADERS).launch_early();
static BACKWARD: Kernel = Kernel::hip("cross_entropy_backward", SOURCE).headers(HEADERS).launch_early();
static TARGET_WEIGHTS: Kernel = Kernel::hip("target_weights", SOURCE).headers(HEADERS).launch_early();

/// The bytes of a row that each of its threads reads, unless the row is too long for that.
const BYTES_EACH: usize = 128;

/// The cross entropy of the logits `input`, `[batch, classes, space…]` or `[classes]`, as PyTorch's. That of halves may
/// go to an f32 `out`.
///
/// `target` has each position's class as i32 or i64, or has probabilities like `input`. `weight` has a factor for each
/// class. `reduction` is `"mean"`, `"sum"` or `"none"`. A position whose class is `ignore_index` counts for nothing. So
/// does one whose class is out of range, and the next wait for the stream then fails.
#[op]
pub fn cross_entropy(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[arg(dims(..target_dims(input, target)?), dtypes(INDICES, input))] target: TensorRef,
    #[arg(dims(classes_of(input)?), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, default(-100))] ignore_index: i64,
    #[default("mean")] reduction: &str,
    #[default(0.0)] label_smoothing: f64,
    #[arg(dims(..loss_dims(input, reduction)?), dtype(own_or_wide(input, out)))] out: Out,
) -> Result<()> {
    let loss = Loss::new(plan, input, target, weight, ignore_index, label_smoothing)?;
    let losses = plan.temporary(loss.wide, &[loss.rows()])?;
    let inputs = op_input!(loss.input, loss.target, loss.weight);
    let arguments = (inputs, op_output!(losses), op_workspace!(loss.fault), op_attr!(ignore_index, label_smoothing));
    // SAFETY: every tensor has these rows or classes, and a target is checked before it is read with.
    unsafe { plan.launch(FORWARD.instantiate(loss.types()), loss.grid(plan), arguments)? };
    let (op, losses) = match reduction {
        "none" => (&COPY, losses.reshape(out.dims())?),
        "sum" => (&SUM, losses),
        _ => match loss.total_weight(plan)? {
            None => (&MEAN, losses),
            Some(divisor) => {
                let sum = plan.call(&SUM, op_input!(losses))?[0];
                return plan.call(&DIV, (op_input!(sum, divisor), op_output!(out))).map(drop);
            }
        },
    };
    plan.call(op, (op_input!(losses), op_output!(out))).map(drop)
}

/// The gradient of [`CROSS_ENTROPY`] for its `input`, from that of its result and its arguments.
#[op(in_place(out = input))]
pub fn cross_entropy_backward(
    plan: &mut Planner,
    #[arg(dims(..loss_dims(input, reduction)?), dtypes(FLOATS))] grad_out: TensorRef,
    #[dtypes(FLOATS)] input: TensorRef,
    #[arg(dims(..target_dims(input, target)?), dtypes(INDICES, input))] target: TensorRef,
    #[arg(dims(classes_of(input)?), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, default(-100))] ignore_index: i64,
    #[default("mean")] reduction: &str,
    #[default(0.0)] label_smoothing: f64,
    #[like(input)] out: Out,
) -> Result<()> {
    let loss = Loss::new(plan, input, target, weight, ignore_index, label_smoothing)?;
    if out.is_empty() {
        return Ok(());
    }
    let (divisor, count) = if reduction == "mean" { (loss.total_weight(plan)?, loss.rows()) } else { (None, 1) };
    let grad_out = as_dtype(plan, grad_out, loss.wide)?;
    let grad_out = reshaped_input(plan, grad_out, &[grad_out.len()])?.broadcast_to(&[loss.rows()])?;
    let out = output_rows(plan, move_to_end(out, 1)?, loss.classes())?;
    let inputs = op_input!(loss.input, loss.target, loss.weight, grad_out, divisor);
    let attrs = op_attr!(ignore_index, label_smoothing, count as f64);
    let arguments = (inputs, op_output!(out), op_workspace!(loss.fault), attrs);
    // SAFETY: as in `cross_entropy`. In place, a thread writes only the elements that it alone reads.
    unsafe { plan.launch(BACKWARD.instantiate(loss.types()), loss.grid(plan), arguments) }
}

fn classes_of(input: TensorType) -> Result<Dim> {
    match *input.dims() {
        [classes] | [_, classes, ..] if classes > 0 => Ok(classes),
        ref dims => Err(Error::invalid(format!("{input} must have at least one class, but has dims {dims:?}"))),
    }
}

/// The dims of `input` without its classes.
fn position_dims(input: TensorType) -> Result<Vec<Dim>> {
    classes_of(input)?;
    let mut dims = input.dims().to_vec();
    dims.remove(usize::from(input.rank() > 1));
    Ok(dims)
}

fn target_dims(input: TensorType, target: TensorType) -> Result<Vec<Dim>> {
    if target.dtype().is_float() { Ok(input.dims().into()) } else { position_dims(input) }
}

fn loss_dims(input: TensorType, reduction: &str) -> Result<Vec<Dim>> {
    match reduction {
        "none" => position_dims(input),
        "mean" | "sum" => Ok(Vec::new()),
        other => Err(Error::invalid(format!("`reduction` must be \"mean\", \"sum\" or \"none\", but is {other:?}"))),
    }
}

/// The arguments that both ops share, with a row for each position.
struct Loss {
    input: TensorRef,
    /// A row has one index, or each class's probability.
    target: TensorRef,
    weight: Option<TensorRef>,
    fault: TensorRef,
    ignore_index: i64,
    wide: DataType,
}

impl Loss {
    fn new(
        plan: &mut Planner,
        input: TensorRef,
        target: TensorRef,
        weight: Option<TensorRef>,
        ignore_index: i64,
        label_smoothing: f64,
    ) -> Result<Self> {
        if !(0.0..=1.0).contains(&label_smoothing) {
            return Err(Error::invalid(format!("`label_smoothing` must be from 0 to 1, but is {label_smoothing}")));
        }
        let (classes, wide) = (classes_of(input.into())?.value()? as usize, compute_type(input.dtype()));
        let target = match target.dtype().is_float() {
            true if ignore_index >= 0 => {
                return Err(Error::invalid(format!(
                    "`ignore_index` must be negative for probabilities, but is {ignore_index}"
                )));
            }
            true => input_rows(plan, move_to_end(target, 1)?, classes)?,
            false => reshaped_input(plan, target, &[target.len(), 1])?,
        };
        let weight = weight.map(|weight| as_dtype(plan, weight, wide).and_then(|weight| plan.contiguous(weight)));
        Ok(Self {
            input: input_rows(plan, move_to_end(input, 1)?, classes)?,
            target,
            weight: weight.transpose()?,
            fault: plan.fault("each `target` must be `ignore_index`, or at least 0 and less than the classes")?,
            ignore_index,
            wide,
        })
    }

    fn rows(&self) -> usize {
        self.input.dims()[0]
    }

    fn classes(&self) -> usize {
        self.input.dims()[1]
    }

    fn types(&self) -> (DataType, DataType, DataType) {
        (self.input.dtype(), self.wide, self.target.dtype())
    }

    fn grid(&self, plan: &Planner) -> Grid {
        let (info, rows) = (plan.device().info(), self.rows());
        if info.warp_size == 1 {
            return Grid::new(host_blocks(rows, self.classes()), 1);
        }
        // With many rows, smaller blocks leave fewer threads waiting at barriers.
        let most = if rows >= 4 * info.multiprocessors { 512 } else { 1024 };
        let across = self.input.dtype().bytes(self.classes()).div_ceil(BYTES_EACH).next_power_of_two().min(most);
        let down = (128 / across).max(1);
        Grid::xyz([rows.div_ceil(down).min(1 << 21), 1, 1], [across, down, 1])
    }

    /// What a mean over class indices is divided by. One over probabilities is divided by the rows.
    fn total_weight(&self, plan: &mut Planner) -> Result<Option<TensorRef>> {
        if self.target.dtype().is_float() {
            return Ok(None);
        }
        let weights = plan.temporary(self.wide, &[self.rows()])?;
        let attrs = op_attr!(self.ignore_index, self.classes());
        let arguments = (op_input!(self.target, self.weight), op_output!(weights), op_workspace!(self.fault), attrs);
        let kernel = TARGET_WEIGHTS.instantiate((self.wide, self.target.dtype()));
        // SAFETY: `weights` has an element for each row, and a target is checked before it is read with.
        unsafe { plan.launch(kernel, plan.grid_for(self.rows()), arguments)? };
        Ok(plan.call(&SUM, op_input!(weights))?.pop())
    }
}
