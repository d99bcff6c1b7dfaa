//! The gradients. Their kernels take dense tensors, so packed ones are padded first.

use oparg_core::{ImplMode, op_attr, op_input, op_output};
use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use super::Attention;
use super::padded::Side;
use crate::attention::backward::Backward;
use crate::attention::modifiers::Modifiers;
use crate::attention::placed::Placed;
use crate::{COPY, SUM, elementwise};

/// What the backward pass reads and writes beyond the forward pass's inputs. All heads have one dtype.
#[derive(Clone, Copy)]
pub struct Gradients {
    /// The forward pass's result.
    pub out: Placed,
    /// Its gradient.
    pub grad_out: Placed,
    /// `[entries, heads, positions]`, in the compute type.
    pub logsumexp: Placed,
    /// Those of the query, the key and the value.
    pub grads: [Placed; 3],
    /// Whether their packed rows that are no sequence's get zeros.
    pub clears_other_rows: bool,
    /// It broadcasts to the scores.
    pub grad_mask: Option<TensorRef>,
    /// Like the sinks.
    pub grad_sinks: Option<TensorRef>,
    /// For what random dropout keeps.
    pub kept: Option<TensorRef>,
}

impl Attention {
    /// Adds the steps of the backward pass, for a call without pages or factors of its inputs.
    pub fn backward(mut self, plan: &mut Planner, mode: ImplMode, gradients: Gradients) -> Result<()> {
        let sizes = self.sizes()?;
        let (mut queries, mut keys) = (Side::of_queries(&self), Side::of_keys(&self));
        let inputs = [
            queries.read(plan, &self, self.query)?,
            keys.read(plan, &self, self.key)?,
            keys.read(plan, &self, self.value)?,
        ];
        let out = queries.read(plan, &self, gradients.out)?;
        let grad_out = queries.read(plan, &self, gradients.grad_out)?;
        let logsumexp = queries.read(plan, &self, gradients.logsumexp)?;
        [self.query, self.key, self.value] = inputs.map(Placed::dense);
        self.lengths = [queries.lengths, keys.lengths];

        let sides = [queries, keys, keys];
        let mut grads = inputs;
        for ((grad, side), placed) in grads.iter_mut().zip(&sides).zip(gradients.grads) {
            *grad = side.stand_in(plan, placed)?;
        }
        let mut scoring = self.scoring(plan, &sizes)?;
        self.modifiers.check(plan, &sizes, self.band, [out.dtype(); 2])?;
        // The log-sum-exp counts the sinks already.
        let modifiers = Modifiers { sinks: None, ..self.modifiers };
        scoring.modifiers = modifiers.check(plan, &sizes, self.band, [out.dtype(); 2])?.if_any();
        let grad_mask = gradients.grad_mask;
        Backward { sizes, scoring, grad_out, inputs, out, logsumexp, grads, grad_mask }.plan(plan, mode)?;

        for ((grad, side), placed) in grads.into_iter().zip(&sides).zip(gradients.grads) {
            if gradients.clears_other_rows && !placed.is_dense() {
                plan.zero(placed.tensor)?;
            }
            side.write(plan, grad, placed)?;
        }
        if let Some((sinks, grad_sinks)) = self.modifiers.sinks.zip(gradients.grad_sinks) {
            differentiate_sinks(plan, sinks, [out, grad_out, logsumexp], grad_sinks)?;
        }
        gradients.kept.map_or(Ok(()), |kept| self.modifiers.dropout.list_kept(plan, &sizes, kept))
    }
}

/// A sink takes its weight from the result, so each query adds `-weight * (out · grad_out)`. `sinks` is `[heads]`.
fn differentiate_sinks(
    plan: &mut Planner,
    sinks: TensorRef,
    [out, grad_out, logsumexp]: [TensorRef; 3],
    grad_sinks: TensorRef,
) -> Result<()> {
    let wide = logsumexp.dtype();
    let terms = plan.temporary(wide, out.dims())?;
    let (sinks, logsumexp) = (sinks.unsqueeze(1)?.unsqueeze(2)?, logsumexp.unsqueeze(3)?);
    // Padding has results of zero, and may hold anything else.
    let code = "y[0] = x[0] == 0 || x[2] == -INFINITY ? 0 : -exp(x[3] - x[2]) * x[0] * x[1];";
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(plan, code, wide, (op_input!(out, grad_out, logsumexp, sinks), op_output!(terms))) }?;
    let sums = plan.call(&SUM, (op_input!(terms), op_attr!([0i64, 2, 3])))?[0];
    plan.call(&COPY, (op_input!(sums), op_output!(grad_sinks))).map(drop)
}
