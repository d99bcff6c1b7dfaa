use oparg_tensor::{Error, Result};

use super::describe::node;
use super::{ReductionMode, Rules};
use crate::Uid;
use crate::validate::{Class, Operands};

node! {
    /// Reduces the dims that are 1 in the output and larger in the input.
    Reduction(mode: ReductionMode, input: Uid, output: Uid) = 18, "ReductionAttributes", Flat;
    mode: ReductionMode = Setting, "What it computes.";
    input: Uid = Input.key("in_tensor_uid"), "The input.";
    output: Uid = Output.key("out_tensor_uid"), "Of the input's rank. Its dims say what is reduced.";
    is_deterministic: bool = Setting.defaulted(), "Whether every run must give the same bits.";
}

impl Rules for Reduction {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        if self.mode == ReductionMode::Unset {
            return Err(Error::invalid("its mode is unset"));
        }
        operands.computes_in(Class::Number)?;
        let input = operands.dims(self.input);
        let output = operands.require_dims(self.output)?;
        let rule = if input.len() != output.len() {
            "the ranks must be equal"
        } else if input.iter().zip(&output).any(|(&from, &to)| to != from && to != 1) {
            "each output dim must be the input's, or 1"
        } else if input == output {
            "at least one dim must be reduced"
        } else {
            return Ok(());
        };
        Err(operands.clash(self.input, self.output, rule))
    }
}
