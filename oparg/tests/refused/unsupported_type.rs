use oparg_core::{ByValue, OpArg, OpArgContext, Zeroed, op_attr, op_input, op_workspace};

struct Window;

fn main() {
    OpArgContext::new(op_attr!(Window));
    OpArgContext::new(op_attr!(1u128));
    OpArgContext::new(op_attr!(Some('x')));
    OpArgContext::new(op_attr!(["a", "b"]));
    OpArgContext::new(op_attr!(ByValue(true)));
    OpArgContext::new(op_workspace!(Zeroed([1u32])));
    OpArgContext::new((op_input!(), 1.5f32));
    OpArg::new(&Window);
    let _ = OpArg::new(&1).get::<Window>();
}
