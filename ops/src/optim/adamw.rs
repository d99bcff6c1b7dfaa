//! The AdamW optimiser's step, fused over lists.

use oparg_core::{OpArg, OperandRef, op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Grid, Kernel, Out, Planner};
use oparg_tensor::{DataType, Error, Result, Scalar, TensorRef};

use crate::support::coefficient::Coefficient;
use crate::support::dtypes::{FLOATS, NUMBERS, compute_type};
use crate::support::lists::Lists;

static RATES: Kernel = Kernel::hip("adamw_rates", include_str!("adamw.hip")).launch_early();

const CODE: &str = "const T param = x[0], grad = x[1], exp_avg = x[2], exp_avg_sq = x[3]; \
    const T decay = x[4], step_size = x[5], unbias = x[6]; \
    const T beta1 = x[7], rest1 = x[8], beta2 = x[9], rest2 = x[10], eps = x[11]; \
    y[1] = beta1 * exp_avg + rest1 * grad; \
    y[2] = beta2 * exp_avg_sq + rest2 * grad * grad; \
    y[0] = param - decay * param - step_size * y[1] / (sqrt(y[2]) * unbias + eps);";

/// One step of AdamW, as in `torch.optim.AdamW(fused=True)`. It updates `params`, `exp_avgs` and `exp_avg_sqs` in
/// place. The four lists match in dims, tensor by tensor. Each tensor has its parameter's dtype, or f32 for halves.
///
/// `lr` and `step`, which counts from 1, are numbers or tensors of one element, and may change on each call without a
/// new plan. A bad value in a tensor leaves `params` as they were, and fails the next wait for the stream.
#[op]
pub fn adamw(
    plan: &mut Planner,
    #[dtypes(FLOATS)] params: Vec<TensorRef>,
    grads: Vec<TensorRef>,
    exp_avgs: Vec<TensorRef>,
    exp_avg_sqs: Vec<TensorRef>,
    #[arg(dtypes(FLOATS), rust(Scalar))] lr: OperandRef,
    #[arg(dtypes(NUMBERS), rust(Scalar))] step: OperandRef,
    #[arg(default([0.9, 0.999]), rust([f64; 2]))] betas: Vec<f64>,
    #[default(1e-8)] eps: f64,
    #[default(0.01)] weight_decay: f64,
    #[updates(params)] new_params: Vec<Out>,
    #[updates(exp_avgs)] new_exp_avgs: Vec<Out>,
    #[updates(exp_avg_sqs)] new_exp_avg_sqs: Vec<Out>,
) -> Result<()> {
    for (name, list) in [("grads", &grads), ("exp_avgs", &exp_avgs), ("exp_avg_sqs", &exp_avg_sqs)] {
        expect_beside(&params, name, list)?;
    }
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

fn expect_beside(params: &[TensorRef], name: &str, list: &[TensorRef]) -> Result<()> {
    if list.len() != params.len() {
        let (expected, found) = (params.len(), list.len());
        return Err(Error::invalid(format!("`{name}` must have {expected} tensors, as `params` has, but has {found}")));
    }
    for (&tensor, &param) in list.iter().zip(params) {
        let dtype = if tensor.dtype() == compute_type(param.dtype()) { tensor.dtype() } else { param.dtype() };
        let checked = tensor.expect_dtype(&[dtype]).and_then(|tensor| tensor.expect_dims(param.dims()));
        checked.map_err(|error| error.context(format_args!("to match {param}")))?;
    }
    Ok(())
}

/// What the scalars of [`CODE`] that change from step to step are made of.
struct Rates {
    lr: OperandRef,
    step: OperandRef,
    beta1: f64,
    beta2: f64,
    weight_decay: f64,
}

impl Rates {
    fn derive(self, plan: &mut Planner, compute: DataType) -> Result<[OperandRef; 3]> {
        let Self { beta1, beta2, weight_decay, .. } = self;
        let (Some(lr), Some(step)) = (self.lr.scalar(), self.step.scalar()) else {
            return self.launch(plan, compute);
        };
        let decay = plan.derive_scalar(compute, &[lr], move |given| {
            Ok((at_least(0.0, "lr", given[0].to_f64())? * weight_decay).into())
        })?;
        let step_size = plan.derive_scalar(compute, &[lr, step], move |given| {
            Ok((given[0].to_f64() / bias_correction(beta1, given[1])?).into())
        })?;
        let unbias = plan.derive_scalar(compute, &[step], move |given| {
            Ok(bias_correction(beta2, given[0])?.sqrt().recip().into())
        })?;
        Ok([decay, step_size, unbias].map(OperandRef::Scalar))
    }

    /// Works them out on the device.
    fn launch(self, plan: &mut Planner, compute: DataType) -> Result<[OperandRef; 3]> {
        let (lr_type, step_type) = (self.lr.dtype(), self.step.dtype());
        let (lr, step) = (Coefficient::new(plan, self.lr, lr_type)?, Coefficient::new(plan, self.step, step_type)?);
        let rates = plan.temporary(compute, &[3])?;
        let fault = plan.fault("`lr` must be at least 0, and `step` at least 1")?;
        let inputs = op_input!(lr.tensor, lr.number, step.tensor, step.number);
        let arguments =
            (inputs, op_output!(rates), op_workspace!(fault), op_attr!(self.beta1, self.beta2, self.weight_decay));
        // SAFETY: one thread reads one element of each tensor, and writes three rates.
        unsafe { plan.launch(RATES.instantiate((compute, lr_type, step_type)), Grid::new(1, 1), arguments)? };
        let rate = |at| rates.narrow(0, at, 1)?.reshape(&[]).map(OperandRef::Tensor);
        Ok([rate(0)?, rate(1)?, rate(2)?])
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
