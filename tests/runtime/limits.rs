//! The limits in `docs/limits.md` that no other test takes to their edge.

use oparg::{
    Device, Grid, Group, ImplMode, Kernel, OpArg, OpArgContext, PlanCache, Result, TensorRef, op_attr, op_input,
};

use crate::child;
use crate::common::assert_refused;

fn host() -> Device {
    Device::new("host").unwrap()
}

#[test]
fn a_call_takes_2_to_the_20_arguments() -> Result<()> {
    let (op, mut context) = (op!(|_, _| Ok(())), OpArgContext::default());
    (0..1 << 20).try_for_each(|_| context.push(Group::Option, OpArg::new(&ImplMode::HighPrecision)))?;
    op.get_workspace_size(&host(), &context)?;
    context.push(Group::Option, OpArg::new(&ImplMode::HighPrecision))?;
    assert_refused(op.get_workspace_size(&host(), &context), &["at most 2^20 arguments"]);
    Ok(())
}

#[test]
fn a_context_takes_32_macro_calls() {
    let four = || (op_attr!(1), op_attr!(2), op_attr!(3), op_attr!(4));
    let sixteen = || (four(), four(), four(), four());
    assert_eq!(OpArgContext::new((sixteen(), sixteen())).len(), 32);
}

#[test]
fn a_list_may_be_longer_than_16_bits_can_count() -> Result<()> {
    let op = op!([list: Tensors => out: Tensor], |args, plan| {
        let list = args.input::<Vec<TensorRef>>(0)?;
        plan.output(0, &[list.len()], list[99_999].dtype()).and_then(|out| plan.zero(out))
    });
    let tensor = host().tensor(&[1], &[1i8])?;
    assert_eq!(
        op.get_workspace_size(&host(), op_input!(vec![&tensor; 100_000]))?.omitted_outputs()[0].1.dims(),
        [100_000]
    );
    Ok(())
}

#[test]
fn a_process_has_1024_fault_messages() -> Result<()> {
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    let op = op!(|args, plan| plan.fault(args.attr::<&str>(0)?.to_owned().leak()).map(drop));
    let plan = |number: usize| op.get_workspace_size(&host(), op_attr!(number.to_string())).map(drop);
    (0..1024).try_for_each(plan)?;
    assert_refused(plan(1024), &["at most 1024 distinct fault messages"]);
    PlanCache::clear();
    plan(1023)
}

#[test]
fn a_library_call_takes_512_arguments() -> Result<()> {
    let op = op!([count: Int => out: Tensor?], |args, plan| {
        let (numbers, mut context) = ((0..args.attr(0)?).collect::<Vec<i64>>(), OpArgContext::default());
        numbers.iter().try_for_each(|number| context.push(Group::Attr, OpArg::new(number)))?;
        // SAFETY: it touches no memory.
        unsafe {
            plan.library_call("last", &context, |call| call.scalar(511).map(|last| assert_eq!(last, 511i64.into())))
        }
    });
    op.run(&host().stream()?, op_attr!(512))?;
    assert_refused(op.get_workspace_size(&host(), op_attr!(513)), &["513 arguments, over the limit of 512"]);
    Ok(())
}

#[test]
fn an_axis_has_fewer_than_2_to_the_32_threads() {
    static KERNEL: Kernel = Kernel::hip("nothing", "__global__ void nothing() {}");
    let op = op!([sizes: Ints => out: Tensor?], |args, plan| {
        let sizes: Vec<usize> = args.attr(0)?;
        // SAFETY: it does nothing.
        unsafe { plan.launch(&KERNEL, Grid::new(sizes[0], sizes[1]), ()) }
    });
    op.get_workspace_size(&host(), op_attr!([u32::MAX as usize / 255, 255])).unwrap();
    assert_refused(op.get_workspace_size(&host(), op_attr!([1usize << 24, 256])), &["limit of 2^32 threads"]);
}

#[test]
fn a_thread_keeps_16384_plans() -> Result<()> {
    let op = op!([number: Int => out: Tensor?], |_, _| Ok(()));
    let plan = |number: i32| op.get_workspace_size(&host(), op_attr!(number)).map(drop);
    let counts = || (PlanCache::stats().plans, PlanCache::stats().evictions);
    (0..16_384).try_for_each(plan)?;
    assert_eq!((counts(), PlanCache::stats().max_bytes), ((16_384, 0), 64 << 20));
    plan(-1)?;
    assert_eq!(counts(), (16_384, 1));
    Ok(())
}
