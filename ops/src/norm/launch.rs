//! The launch behind layer norm and RMS norm.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, Scalar, TensorRef};
use smallvec::SmallVec;

use super::share;
use crate::support::coefficient::Coefficient;
use crate::support::rows::{self, input_rows, output_rows};

static KERNEL: Kernel = Kernel::hip("normalize", include_str!("norm.hip")).headers(rows::HEADERS).launch_early();

#[derive(Clone, Copy)]
pub(crate) enum Epsilon {
    /// It is in the plan's key, and so costs a call nothing.
    Fixed(f64),
    Input(Coefficient),
}

/// The checked arguments of a norm. All tensors hold floats.
pub(crate) struct Norm {
    pub centered: bool,
    /// The elements that are normalized together.
    pub columns: usize,
    /// The type that it computes in, and that of `eps` and `statistics`.
    pub wide: DataType,
    pub input: TensorRef,
    pub residual: Option<TensorRef>,
    /// What `input + residual` is rounded to, and the dtype of `sum`.
    pub sum_dtype: DataType,
    pub weight: Option<TensorRef>,
    pub bias: Option<TensorRef>,
    pub eps: Epsilon,
    pub out: TensorRef,
    pub sum: Option<TensorRef>,
    /// The mean and the reciprocal deviation, which are contiguous.
    pub statistics: [Option<TensorRef>; 2],
}

impl Norm {
    pub(crate) fn launch(self, plan: &mut Planner) -> Result<()> {
        let Self { centered, columns, wide, statistics: [mean, rstd], eps, .. } = self;
        if self.input.is_empty() {
            return [mean, rstd].into_iter().flatten().try_for_each(|statistic| plan.zero(statistic));
        }
        let input = input_rows(plan, self.input, columns)?;
        let mut read = |tensor: Option<_>| tensor.map(|tensor| input_rows(plan, tensor, columns)).transpose();
        let (residual, weight, bias) = (read(self.residual)?, read(self.weight)?, read(self.bias)?);
        let out = output_rows(plan, self.out, columns)?;
        let sum = self.sum.map(|sum| output_rows(plan, sum, columns)).transpose()?;
        let views: SmallVec<[_; 6]> =
            [Some(input), residual, weight, bias, Some(out), sum].into_iter().flatten().collect();
        let share = share::choose(plan, &views)?;

        let dtype_of = |tensor: Option<TensorRef>| tensor.unwrap_or(input).dtype();
        let parameter_types = (dtype_of(weight.or(bias)), dtype_of(bias.or(weight)));
        let types = (input.dtype(), dtype_of(residual), self.sum_dtype, parameter_types, out.dtype(), wide);
        let eps_tensor = if let Epsilon::Input(eps) = eps { eps.tensor } else { None };
        let has_extras = mean.or(rstd).or(eps_tensor).is_some() || !centered && bias.is_some();
        let kernel = KERNEL.instantiate((types, share.width, share.items, centered, residual.is_some(), has_extras));
        let kernel = kernel.define("MAX_THREADS", share.max_threads());
        let (outputs, attrs) = (op_output!(out, sum, mean, rstd), op_attr!(columns, 1.0 / columns as f64));
        // SAFETY: every view has rows of `columns` neighbouring elements, aligned for `share.width`. The statistics
        // have an element for each row, and `eps_tensor` has one.
        unsafe {
            match eps {
                Epsilon::Fixed(eps) => {
                    let inputs = op_input!(input, residual, weight, bias, eps_tensor, Scalar::from(eps));
                    plan.launch(kernel, share.grid, (inputs, outputs, attrs))
                }
                Epsilon::Input(eps) => {
                    let inputs = op_input!(input, residual, weight, bias, eps_tensor, eps.number);
                    plan.launch(kernel, share.grid, (inputs, outputs, attrs))
                }
            }
        }
    }
}

/// PyTorch's default for RMS norm.
pub(crate) fn default_eps(wide: DataType) -> f64 {
    if wide == DataType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
