use oparg_tensor::{Error, Result};

use super::Rules;
use super::describe::node;
use crate::Uid;
use crate::validate::Operands;

node! {
    /// An op that the graph's user supplies. Its outputs' dims cannot be inferred.
    CustomOp(id: &str) = 16, "CustomOpAttributes", Flat;
    id: String = Setting.key("custom_op_id"), "Which op it is, by convention `plugin.operation`.";
    inputs: Vec<Uid> = Input.key("input_tensor_uids"), "What it reads.";
    outputs: Vec<Uid> = Output.key("output_tensor_uids"), "What it writes.";
    data: Vec<u8> = Setting, "Bytes that only the op understands.";
}

impl Rules for CustomOp {
    fn check(&self, operands: &mut Operands) -> Result<()> {
        if self.id.is_empty() {
            return Err(Error::invalid("its custom_op_id is empty"));
        }
        self.outputs.iter().try_for_each(|&output| operands.require_dims(output).map(drop))
    }
}
