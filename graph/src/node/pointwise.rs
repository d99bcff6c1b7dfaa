use oparg_tensor::{DataType, Error, Result};

use super::describe::node;
use super::{PointwiseMode, Rules};
use crate::Uid;
use crate::tensor::Dims;
use crate::validate::{Class, Operands};

node! {
    /// A function of one to three elements. Each input broadcasts to the output, aligned at the last dim.
    Pointwise(operation: PointwiseMode, in_0: Uid) = 2, "PointwiseAttributes", SettingsIn("inputs");
    operation: PointwiseMode = Setting, "The function.";
    relu_lower_clip: Option<f32> = Setting, "Where ReLU bends, 0 if unset.";
    relu_upper_clip: Option<f32> = Setting, "ReLU's largest result.";
    relu_lower_clip_slope: Option<f32> = Setting, "ReLU's slope below the bend, 0 if unset.";
    axis: Option<i64> = Setting.key("axis_tensor_uid"), "The axis that `GenIndex` counts along.";
    in_0: Uid = Input, "The first input.";
    in_1: Option<Uid> = Input, "The second input.";
    in_2: Option<Uid> = Input, "The third input.";
    out_0: Uid = Output, "The result.";
    swish_beta: Option<f32> = Setting, "Swish's beta, 1 if unset.";
    elu_alpha: Option<f32> = Setting, "ELU's alpha, 1 if unset.";
    softplus_beta: Option<f32> = Setting, "Softplus's beta, 1 if unset.";
}

impl PointwiseMode {
    /// How many inputs it takes.
    pub(crate) fn arity(self) -> usize {
        use PointwiseMode::*;
        match self {
            BinarySelect => 3,
            Add | AddSquare | Div | Max | Min | Mul | Sub | LogicalAnd | LogicalOr => 2,
            CmpEq | CmpGe | CmpGt | CmpLe | CmpLt | CmpNeq => 2,
            EluBwd | GeluApproxTanhBwd | GeluBwd | ReluBwd | SigmoidBwd | SoftplusBwd | SwishBwd | TanhBwd => 2,
            _ => 1,
        }
    }

    /// Whether its result is true or false.
    pub(crate) fn is_predicate(self) -> bool {
        use PointwiseMode::*;
        matches!(self, CmpEq | CmpGe | CmpGt | CmpLe | CmpLt | CmpNeq | LogicalAnd | LogicalNot | LogicalOr)
    }

    /// The compute dtypes in which it has a meaning.
    fn domain(self) -> Class {
        use PointwiseMode::*;
        match self {
            _ if self.is_predicate() => Class::Any,
            Identity | BinarySelect => Class::Any,
            Abs | Add | AddSquare | Ceil | Div | Floor | GenIndex | Max | Min | Mul | Neg | Sub => Class::Number,
            ReluFwd | ReluBwd => Class::Number,
            _ => Class::Float,
        }
    }
}

impl Rules for Pointwise {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        let mode = self.operation;
        if mode == PointwiseMode::Unset {
            return Err(Error::invalid("its operation is unset"));
        }
        let inputs = [Some(self.in_0), self.in_1, self.in_2];
        let arity = mode.arity();
        if let Some(wrong) = (0..inputs.len()).find(|&at| inputs[at].is_some() != (at < arity)) {
            let count = ["one input", "two inputs", "three inputs"][arity - 1];
            let state = inputs[wrong];
            let state = if state.is_some() { "set" } else { "missing" };
            return Err(Error::invalid(format!("{mode} takes {count}, but in_{wrong} is {state}")));
        }
        operands.computes_in(mode.domain()).map_err(|error| error.context(mode))?;
        if mode.is_predicate() {
            operands.suggest_dtype(self.out_0, DataType::Bool);
        }

        let inputs = inputs.into_iter().flatten();
        if operands.dims(self.out_0).is_empty() {
            let dims = inputs.clone().map(|input| operands.dims(input)).fold(Dims::new(), broadcast);
            let model = inputs.clone().find(|&input| operands.dims(input) == dims);
            operands.shape_like(self.out_0, &dims, model)?;
        }
        let output = operands.dims(self.out_0);
        if let Some(input) = inputs.clone().find(|&input| !operands.broadcasts(input, &output)) {
            return Err(operands.clash(input, self.out_0, "each input must broadcast to the output"));
        }
        if mode == PointwiseMode::GenIndex {
            operands.axis(self.out_0, self.axis.ok_or_else(|| Error::invalid("gen_index needs an axis"))?)?;
        }
        Ok(())
    }
}

/// The larger of each pair of dims, aligned at the last.
fn broadcast(a: Dims, b: Dims) -> Dims {
    let (mut longer, shorter) = if a.len() < b.len() { (b, a) } else { (a, b) };
    longer.iter_mut().rev().zip(shorter.iter().rev()).for_each(|(dim, &other)| *dim = other.max(*dim));
    longer
}
