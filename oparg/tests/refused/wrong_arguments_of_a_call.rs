use oparg_core::{Arguments, op_attr, op_input};
use oparg_tensor::Tensor;

fn call<'a>(_: impl Arguments<'a>) {}

fn pack(tensor: &Tensor) {
    call((op_input!(tensor, 2i64), op_attr!()));
    call((op_input!(tensor), op_attr!('x')));
    call(tensor);
}

fn main() {}
