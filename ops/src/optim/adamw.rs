//! The AdamW optimiser's step, fused over lists.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef, Tensor, TensorRef};

use crate::support::dtypes::{FLOATS, compute_type};
use crate::support::lists::{Lists, expect_len};
use crate::support::operand::OperandRef;

const CODE: &str = "const T param = x[0], grad = x[1], exp_avg = x[2], exp_avg_sq = x[3]; \
    const T decay = x[4], step_size = x[5], unbias = x[6]; \
    const T beta1 = x[7], rest1 = x[8], beta2 = x[9], rest2 = x[10], eps = x[11]; \
    y[1] = beta1 * exp_avg + rest1 * grad; \
    y[2] = beta2 * exp_avg_sq + rest2 * grad * grad; \
    y[0] = param - decay * param - step_size * y[1] / (sqrt(y[2]) * unbias + eps);";

/// One step of AdamW, as in `torch.optim.AdamW(fused=True)`. The four lists match in dims and dtype,
/// tensor by tensor. To update in place, give `params`, `exp_avgs` and `exp_avg_sqs` as the outputs too.
///
/// The scalars `lr` and `step`, which counts from 1, may change on each call without a new plan.
/// Absent attributes are PyTorch's defaults: `betas` (0.9, 0.999), `eps` 1e-8 and `weight_decay` 0.01.
pub static ADAMW: Op = Op::new("adamw", plan_adamw).params(params![
    params: Tensors, grads: Tensors, exp_avgs: Tensors, exp_avg_sqs: Tensors, lr: Scalar, step: Scalar,
    betas: Floats?, eps: Float?, weight_decay: Float?
    => params: Tensors, exp_avgs: Tensors, exp_avg_sqs: Tensors
]);

/// Phase one of [`ADAMW`], in place.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn adamw_get_workspace_size(
    device: &Device,
    params: &[&Tensor],
    grads: &[&Tensor],
    exp_avgs: &[&Tensor],
    exp_avg_sqs: &[&Tensor],
    lr: Scalar,
    step: Scalar,
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
) -> Result<Executor> {
    ADAMW.get_workspace_size(
        device,
        (
            op_input!(params, grads, exp_avgs, exp_avg_sqs, lr, step),
            op_attr!(betas, eps, weight_decay),
            op_output!(params, exp_avgs, exp_avg_sqs),
        ),
    )
}

/// [`ADAMW`] in one call, in place.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn adamw(
    stream: &Stream,
    params: &[&Tensor],
    grads: &[&Tensor],
    exp_avgs: &[&Tensor],
    exp_avg_sqs: &[&Tensor],
    lr: Scalar,
    step: Scalar,
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
) -> Result<()> {
    ADAMW
        .run(
            stream,
            (
                op_input!(params, grads, exp_avgs, exp_avg_sqs, lr, step),
                op_attr!(betas, eps, weight_decay),
                op_output!(params, exp_avgs, exp_avg_sqs),
            ),
        )
        .map(drop)
}

fn plan_adamw(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let params: Vec<TensorRef> = args.input(0)?;
    params.iter().try_for_each(|param| param.expect_dtype(FLOATS).map(drop))?;
    let matching = |index: usize, name: &str| {
        let list: Vec<TensorRef> = args.input(index)?;
        expect_len(name, &list, "params", params.len())?;
        list.iter().zip(&params).try_for_each(|(tensor, &param)| tensor.expect_like(param).map(drop))?;
        Ok(list)
    };
    let inputs = [&params[..], &matching(1, "grads")?, &matching(2, "exp_avgs")?, &matching(3, "exp_avg_sqs")?];
    let settings = Settings::read(args)?;
    let mut output = |index| plan.output_list(index, params.iter().map(|param| (param.dims(), param.dtype())));
    let lists = Lists { inputs: &inputs, outputs: &[&output(0)?, &output(1)?, &output(2)?] };
    for dtype in lists.dtypes() {
        let scalars = settings.scalars(plan, compute_type(dtype))?;
        lists.launch(plan, CODE, dtype, &scalars)?;
    }
    Ok(())
}

struct Settings {
    lr: ScalarRef,
    step: ScalarRef,
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
}

impl Settings {
    fn read(args: &PlanArgs) -> Result<Self> {
        let betas = match args.attr::<Option<Vec<f64>>>(0)?.as_deref() {
            None => [0.9, 0.999],
            Some(&[first, second]) if [first, second].iter().all(|beta| (0.0..1.0).contains(beta)) => [first, second],
            Some(betas) => {
                return Err(Error::invalid(format!("`betas` must be two numbers from 0 to under 1, but is {betas:?}")));
            }
        };
        let eps = at_least(0.0, "eps", args.attr::<Option<f64>>(1)?.unwrap_or(1e-8))?;
        let weight_decay = at_least(0.0, "weight_decay", args.attr::<Option<f64>>(2)?.unwrap_or(0.01))?;
        Ok(Self { lr: args.input(4)?, step: args.input(5)?, betas, eps, weight_decay })
    }

    /// The scalars of [`CODE`]. They are worked out in f64, where `1 - beta` keeps its digits.
    fn scalars(&self, plan: &mut Planner, compute: DataType) -> Result<[OperandRef; 8]> {
        let Self { lr, step, betas: [beta1, beta2], eps, weight_decay } = *self;
        let decay = plan.derive_scalar(compute, &[lr], move |given| {
            Ok((at_least(0.0, "lr", given[0].to_f64())? * weight_decay).into())
        })?;
        let step_size = plan.derive_scalar(compute, &[lr, step], move |given| {
            Ok((given[0].to_f64() / bias_correction(beta1, given[1])?).into())
        })?;
        let unbias = plan.derive_scalar(compute, &[step], move |given| {
            Ok(bias_correction(beta2, given[0])?.sqrt().recip().into())
        })?;
        let [decay, step_size, unbias] = [decay, step_size, unbias].map(OperandRef::Scalar);
        let [beta1, rest1, beta2, rest2, eps] =
            [beta1, 1.0 - beta1, beta2, 1.0 - beta2, eps].map(|value| OperandRef::Constant(value.into()));
        Ok([decay, step_size, unbias, beta1, rest1, beta2, rest2, eps])
    }
}

fn bias_correction(beta: f64, step: Scalar) -> Result<f64> {
    Ok(1.0 - beta.powf(at_least(1.0, "step", step.to_f64())?))
}

fn at_least(least: f64, name: &str, value: f64) -> Result<f64> {
    if value >= least {
        Ok(value)
    } else {
        Err(Error::invalid(format!("`{name}` must be at least {least}, but is {value}")))
    }
}
