use oparg_core::{Group, OpArg, OpArgContext, op_attr};

fn entry() -> OpArg<'static> {
    let context = OpArgContext::new(op_attr!(String::from("in the arena")));
    context.group(Group::Attr)[0]
}

fn value() -> usize {
    let context = OpArgContext::new(op_attr!(String::from("in the arena")));
    let text: &str = context.get(Group::Attr, 0).unwrap();
    drop(context);
    text.len()
}

fn entry_across_a_push(context: &mut OpArgContext<'_>) -> usize {
    let entries = context.group(Group::Attr);
    let _ = context.push(Group::Attr, OpArg::new(&1));
    entries.len()
}

fn main() {}
