//! The gradients of layer norm and RMS norm, and what they share with those of batch norm.

use oparg_core::{OperandRef, op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Device, Executor, Out, Planner, Stream};
use oparg_tensor::{DataType, Error, Result, Scalar, Tensor, TensorRef};

use super::channels::{Channels, Moments, Pass, Terms};
use super::floats::are_usual;
use super::launch::default_eps;
use super::row_gradients::{MAX_COLUMNS, RowGradients};
use super::{ending_in, statistic_dims};
use crate::several;
use crate::support::coefficient::Coefficient;
use crate::support::dtypes::{FLOATS, wide_float};
use crate::support::views::{reshaped_input, reshaped_output};

/// The gradients of [`NATIVE_LAYER_NORM`](crate::NATIVE_LAYER_NORM), whose `mean` and `rstd` it takes. Without them, it
/// works them out again with `eps`, which may be a tensor of one element.
///
/// Each tensor may be any float. The gradients default to the dtypes of `input` and `weight`.
#[op(in_place(grad_input = grad_out), functions = false)]
pub fn layer_norm_backward(
    plan: &mut Planner,
    #[arg(dims(..input), dtypes(FLOATS))] grad_out: TensorRef,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..statistic_dims(input, &normalized_shape)?), dtypes(FLOATS))] mean: Option<TensorRef>,
    #[arg(dims(..statistic_dims(input, &normalized_shape)?), dtypes(FLOATS))] rstd: Option<TensorRef>,
    #[arg(dims(..normalized_shape), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, dtypes(FLOATS), default(1e-5))] eps: OperandRef,
    #[arg(like(input), dtype(grad_input || input), dtypes(FLOATS), follows())] grad_input: Out,
    #[arg(dims(..normalized_shape), dtype(grad_weight || weight || input), dtypes(FLOATS))] grad_weight: Option<Out>,
    #[arg(dims(..normalized_shape), dtype(grad_bias || weight || input), dtypes(FLOATS))] grad_bias: Option<Out>,
) -> Result<()> {
    let gradients = Gradients { input: grad_input, weight: grad_weight, bias: grad_bias };
    both_or_neither([mean, rstd], "`mean` and `rstd`")?;
    let columns = normalized_shape.iter().product();
    Backward { centered: true, columns, grad_out, input, mean, rstd, weight, eps: Some(eps) }.plan(plan, gradients)
}

/// Phase one of [`LAYER_NORM_BACKWARD`]. `saved` is `mean` and `rstd`.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn layer_norm_backward_get_workspace_size(
    device: &Device,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    saved: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    eps: f64,
    grad_input: &Tensor,
    grad_weight: Option<&Tensor>,
    grad_bias: Option<&Tensor>,
) -> Result<Executor> {
    let (mean, rstd) = saved.unzip();
    let inputs = op_input!(grad_out, input, mean, rstd, weight, Scalar::from(eps));
    let outputs = op_output!(grad_input, grad_weight, grad_bias);
    LAYER_NORM_BACKWARD.get_workspace_size(device, (inputs, op_attr!(normalized_shape), outputs))
}

/// [`LAYER_NORM_BACKWARD`] in one call. It returns the gradients of the input, the weight and the bias.
pub fn layer_norm_backward(
    stream: &Stream,
    grad_out: &Tensor,
    input: &Tensor,
    normalized_shape: &[usize],
    saved: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let (mean, rstd) = saved.unzip();
    let inputs = op_input!(grad_out, input, mean, rstd, weight, Scalar::from(eps));
    several(LAYER_NORM_BACKWARD.run(stream, (inputs, op_attr!(normalized_shape)))).map(Into::into)
}

/// As [`LAYER_NORM_BACKWARD`], for [`NATIVE_RMS_NORM`](crate::NATIVE_RMS_NORM).
#[op(in_place(grad_input = grad_out))]
pub fn rms_norm_backward(
    plan: &mut Planner,
    #[arg(dims(..input), dtypes(FLOATS))] grad_out: TensorRef,
    #[arg(dtypes(FLOATS), like(ending_in(input, &normalized_shape)?))] input: TensorRef,
    normalized_shape: Vec<usize>,
    #[arg(dims(..statistic_dims(input, &normalized_shape)?), dtypes(FLOATS))] rstd: Option<TensorRef>,
    #[arg(dims(..normalized_shape), dtypes(FLOATS))] weight: Option<TensorRef>,
    #[arg(keyword_only, dtypes(FLOATS), rust(f64))] eps: Option<OperandRef>,
    #[arg(like(input), dtype(grad_input || input), dtypes(FLOATS), follows())] grad_input: Out,
    #[arg(dims(..normalized_shape), dtype(grad_weight || weight || input), dtypes(FLOATS))] grad_weight: Option<Out>,
    #[arg(dims(..normalized_shape), dtype(grad_bias || weight || input), dtypes(FLOATS))] grad_bias: Option<Out>,
) -> Result<()> {
    let gradients = Gradients { input: grad_input, weight: grad_weight, bias: grad_bias };
    let columns = normalized_shape.iter().product();
    Backward { centered: false, columns, grad_out, input, mean: None, rstd, weight, eps }.plan(plan, gradients)
}

/// The arguments of either backward op.
struct Backward {
    centered: bool,
    columns: usize,
    grad_out: TensorRef,
    input: TensorRef,
    mean: Option<TensorRef>,
    rstd: Option<TensorRef>,
    weight: Option<TensorRef>,
    eps: Option<OperandRef>,
}

impl Backward {
    fn plan(self, plan: &mut Planner, gradients: Gradients) -> Result<()> {
        let Self { centered, columns, grad_out, input, mean, rstd, weight, eps } = self;
        let wide = wide_float([Some(input), Some(grad_out)]);
        let eps = Coefficient::or(plan, eps, default_eps(wide), wide)?;
        if input.is_empty() {
            return gradients.zero(plan);
        }

        let dims = [1, input.len() / columns, columns];
        let large = [input, grad_out, gradients.input];
        let takes_one_pass = are_usual(plan, &large, &[mean, rstd, weight, gradients.weight, gradients.bias])
            && plan.index_type(&large) == DataType::U32
            && columns <= MAX_COLUMNS;
        if takes_one_pass && rstd.is_some() {
            let statistics = [mean, None, rstd];
            return RowGradients { input, grad_out, columns, weight, statistics }.launch(plan, gradients);
        }
        let rows = Channels { input: reshaped_input(plan, input, &dims)?, axis: 1, wide };
        if takes_one_pass {
            let Terms { mean, mean_rest, rstd, .. } = rows.statistics(plan, Moments::new(centered, eps), [None; 2])?;
            let of_rows = |spread: Option<TensorRef>| spread.map(|spread| spread.select(2, 0)).transpose();
            let statistics = [of_rows(mean)?, of_rows(mean_rest)?, of_rows(rstd)?];
            return RowGradients { input, grad_out, columns, weight, statistics }.launch(plan, gradients);
        }
        let columns = Channels { axis: 2, ..rows };
        let statistics = if rstd.is_some() {
            rows.saved(plan, [mean, rstd])?
        } else {
            rows.statistics(plan, Moments::new(centered, eps), [None; 2])?
        };
        let gradient = Some(reshaped_input(plan, grad_out, &dims)?);
        let terms = Terms { gradient, ..statistics };
        if gradients.weight.or(gradients.bias).is_some() {
            columns.sums(plan, terms, [gradients.bias, gradients.weight])?;
        }
        let terms = Terms { weight: columns.spread(plan, weight)?, ..terms };
        let [shift, slope] = rows.sums(plan, terms, [None; 2])?;
        let out = reshaped_output(plan, gradients.input, &dims)?;
        rows.apply(plan, terms, Pass::Backward { sums: [shift.filter(|_| centered), slope], lacks_weight: false }, out)
    }
}

/// The three outputs of a norm's backward op.
pub(crate) struct Gradients {
    pub input: TensorRef,
    pub weight: Option<TensorRef>,
    pub bias: Option<TensorRef>,
}

impl Gradients {
    /// Those of an empty input.
    pub(crate) fn zero(&self, plan: &mut Planner) -> Result<()> {
        [self.weight, self.bias].into_iter().flatten().try_for_each(|sum| plan.zero(sum))
    }
}

/// Whether both are present. One alone is an error.
pub(crate) fn both_or_neither(pair: [Option<TensorRef>; 2], names: &str) -> Result<bool> {
    match pair {
        [Some(only), None] | [None, Some(only)] => {
            Err(Error::invalid(format!("{names} must come both or neither, but there is only {only}")))
        }
        [first, _] => Ok(first.is_some()),
    }
}
