//! The AdamW optimiser's step, fused over lists.

use oparg_core::OpArg;
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef, TensorRef};

use crate::support::dtypes::{FLOATS, compute_type};
use crate::support::lists::Lists;

const CODE: &str = "const T param = x[0], grad = x[1], exp_avg = x[2], exp_avg_sq = x[3]; \
    const T decay = x[4], step_size = x[5], unbias = x[6]; \
    const T beta1 = x[7], rest1 = x[8], beta2 = x[9], rest2 = x[10], eps = x[11]; \
    y[1] = beta1 * exp_avg + rest1 * grad; \
    y[2] = beta2 * exp_avg_sq + rest2 * grad * grad; \
    y[0] = param - decay * param - step_size * y[1] / (sqrt(y[2]) * unbias + eps);";

/// One step of AdamW, as in `torch.optim.AdamW(fused=True)`. It updates `params`, `exp_avgs` and `exp_avg_sqs` in
/// place. The four lists match in dims and dtype, tensor by tensor.
///
/// `lr` and `step`, which counts from 1, may change on each call without a new plan.
#[op]
pub fn adamw(
    plan: &mut Planner,
    #[dtypes(FLOATS)] params: Vec<TensorRef>,
    #[like(params)] grads: Vec<TensorRef>,
    #[like(params)] exp_avgs: Vec<TensorRef>,
    #[like(params)] exp_avg_sqs: Vec<TensorRef>,
    lr: ScalarRef,
    step: ScalarRef,
    #[arg(default([0.9, 0.999]), rust([f64; 2]))] betas: Vec<f64>,
    #[default(1e-8)] eps: f64,
    #[default(0.01)] weight_decay: f64,
    #[updates(params)] new_params: Vec<Out>,
    #[updates(exp_avgs)] new_exp_avgs: Vec<Out>,
    #[updates(exp_avg_sqs)] new_exp_avg_sqs: Vec<Out>,
) -> Result<()> {
    let [beta1, beta2] = match betas[..] {
        [first, second] if betas.iter().all(|beta| (0.0..1.0).contains(beta)) => [first, second],
        _ => return Err(Error::invalid(format!("`betas` must be two numbers from 0 to under 1, but is {betas:?}"))),
    };
    let weight_decay = at_least(0.0, "weight_decay", weight_decay)?;
    // These are worked out in f64, where `1 - beta` keeps its digits.
    let constants = [beta1, 1.0 - beta1, beta2, 1.0 - beta2, at_least(0.0, "eps", eps)?].map(Scalar::from);
    let inputs = [&params[..], &grads, &exp_avgs, &exp_avg_sqs];
    let lists = Lists { inputs: &inputs, outputs: &[&new_params, &new_exp_avgs, &new_exp_avg_sqs] };
    for dtype in lists.dtypes() {
        let rates = Rates { lr, step, beta1, beta2, weight_decay }.derive(plan, compute_type(dtype))?;
        let scalars: Vec<_> = rates.iter().map(OpArg::new).chain(constants.iter().map(OpArg::new)).collect();
        lists.launch(plan, CODE, dtype, &scalars)?;
    }
    Ok(())
}

/// What the scalars of [`CODE`] that change from step to step are made of.
struct Rates {
    lr: ScalarRef,
    step: ScalarRef,
    beta1: f64,
    beta2: f64,
    weight_decay: f64,
}

impl Rates {
    fn derive(self, plan: &mut Planner, compute: DataType) -> Result<[ScalarRef; 3]> {
        let Self { lr, step, beta1, beta2, weight_decay } = self;
        let decay = plan.derive_scalar(compute, &[lr], move |given| {
            Ok((at_least(0.0, "lr", given[0].to_f64())? * weight_decay).into())
        })?;
        let step_size = plan.derive_scalar(compute, &[lr, step], move |given| {
            Ok((given[0].to_f64() / bias_correction(beta1, given[1])?).into())
        })?;
        let unbias = plan.derive_scalar(compute, &[step], move |given| {
            Ok(bias_correction(beta2, given[0])?.sqrt().recip().into())
        })?;
        Ok([decay, step_size, unbias])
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
