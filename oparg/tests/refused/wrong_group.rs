use oparg_core::{OpArgContext, op_input, op_memset, op_option, op_output, op_outshape, op_workspace};
use oparg_tensor::{Scalar, Tensor};

fn pack(tensor: &Tensor, scalar: Scalar) {
    OpArgContext::new(op_input!(tensor, 1.5f32));
    OpArgContext::new(op_output!(scalar));
    OpArgContext::new(op_workspace!(1024usize));
    OpArgContext::new(op_outshape!(tensor, "out"));
    OpArgContext::new(op_option!(tensor));
    OpArgContext::new(op_option!(None));
    OpArgContext::new((op_input!(tensor), op_memset!(true)));
}

fn main() {}
