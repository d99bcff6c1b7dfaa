use oparg_core::{Group, OpArg, OpArgContext, op_attr, op_input};
use oparg_tensor::Tensor;

fn dropped_tensor(tensor: Tensor) -> usize {
    let context = OpArgContext::new(op_input!(tensor));
    drop(tensor);
    context.len()
}

fn dropped_element(tensor: Tensor) -> usize {
    let context = OpArgContext::new(op_input!([&tensor]));
    drop(tensor);
    context.len()
}

fn temporary_tensor(tensor: &Tensor) -> usize {
    let context = OpArgContext::new(op_input!(tensor.clone()));
    context.len()
}

fn local_text() -> OpArgContext<'static> {
    let text = String::from("mean");
    OpArgContext::new(op_attr!(text.as_str()))
}

fn pushed_local(context: &mut OpArgContext<'_>) {
    let dims = vec![1i64];
    let _ = context.push(Group::Attr, OpArg::new(&dims));
}

fn main() {}
