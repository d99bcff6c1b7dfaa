//! Inputs that an op updates, which a call gives once.

use oparg::{DataType, Op, Out, PlanArgs, Planner, Result, Scalar, TensorRef, op_input, op_output, ops, params};

use crate::common::{assert_refused, on_first_device_and_gpu};

/// Adds `x` to `cache`, and gives the old cache as `out`.
fn accumulate_at(args: &PlanArgs, plan: &mut Planner, [cache_index, out_index]: [usize; 2]) -> Result<()> {
    let (x, cache): (TensorRef, TensorRef) = (args.input(0)?, args.input(1)?);
    let new_cache = plan.output(cache_index, cache.dims(), cache.dtype())?;
    let out = plan.output(out_index, cache.dims(), cache.dtype())?;
    plan.copy(cache, out)?;
    plan.call(&ops::ADD, (op_input!(cache, x), op_output!(new_cache))).map(drop)
}

static CACHE_FIRST: Op = Op::new("cache_first", |args, plan| accumulate_at(args, plan, [0, 1]))
    .params(params![x: Tensor, cache: Tensor => cache: Tensor, out: Tensor]);
static CACHE_LAST: Op = Op::new("cache_last", |args, plan| accumulate_at(args, plan, [1, 0]))
    .params(params![x: Tensor, cache: Tensor => out: Tensor, cache: Tensor]);

#[test]
fn run_updates_an_input_that_is_not_given_as_an_output() {
    on_first_device_and_gpu(|device, stream| {
        for (op, out) in [(&CACHE_FIRST, 1), (&CACHE_LAST, 0)] {
            let (x, cache) = (device.tensor(&[2], &[1f32, 2.0])?, device.tensor(&[2], &[10f32, 20.0])?);
            op.run(stream, op_input!(x, cache))?;
            let made = op.run(stream, op_input!(x, cache))?;
            assert_eq!((made.len(), made[1 - out].address()), (2, cache.address()));
            assert_eq!((made[out].to_vec::<f32>()?, cache.to_vec::<f32>()?), (vec![11.0, 22.0], vec![12.0, 24.0]));
        }
        Ok(())
    });
}

#[test]
fn run_updates_lists_too() {
    on_first_device_and_gpu(|device, stream| {
        let [param, grad, first, second] = [1f32, 4.0, 0.0, 0.0].map(|value| device.tensor(&[1], &[value]).unwrap());
        let inputs = op_input!([&param], [&grad], [&first], [&second], Scalar::from(0.5), Scalar::from(1));
        ops::ADAMW.run(stream, inputs)?;
        // The first step moves a parameter by `lr`, after a decay of `lr * 0.01`.
        assert!((param.to_vec::<f32>()?[0] - 0.495).abs() < 1e-6 && (first.to_vec::<f32>()?[0] - 0.4).abs() < 1e-6);
        Ok(())
    });
}

#[test]
fn a_planner_that_calls_such_an_op_updates_it_or_is_refused() {
    let through_output = op!([x: Tensor => total: Tensor], |args, plan| {
        let x: TensorRef = args.input(0)?;
        let total = plan.output(0, x.dims(), x.dtype())?;
        plan.copy(x, total)?;
        plan.call(&CACHE_FIRST, op_input!(x, total)).map(drop)
    });
    let read_only = op!([x: Tensor], |args, plan| {
        let x: TensorRef = args.input(0)?;
        plan.call(&CACHE_FIRST, op_input!(x, x)).map(drop)
    });
    let lacks_out = op!([x: Tensor], |args, plan| {
        let (x, cache) = (args.input::<TensorRef>(0)?, plan.temporary(DataType::F32, &[2])?);
        plan.call(&CACHE_LAST, op_input!(x, cache)).map(drop)
    });
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2], &[1f32, 2.0])?;
        assert_eq!(through_output.run(stream, op_input!(x))?[0].to_vec::<f32>()?, [2.0, 4.0]);
        assert_refused(read_only.run(stream, op_input!(x)), &["`cache` is written", "`x`", "may only read"]);
        assert_refused(lacks_out.run(stream, op_input!(x)), &["it updates `cache`", "must give `out`"]);
        Ok(())
    });
}

/// Gives the last row of `cache`, after writing any `row` to its first.
#[oparg::op]
fn store(
    plan: &mut Planner,
    #[dims(rows, n)] cache: TensorRef,
    #[arg(dims(1, n), dtype(cache))] row: Option<TensorRef>,
    #[arg(dims(1, n), dtype(cache))] last: Out,
    #[arg(updates(cache, with = row), contiguous)] new_cache: Option<Out>,
) -> Result<()> {
    if let Some((row, new_cache)) = row.zip(new_cache) {
        plan.copy(row, new_cache.narrow(0, 0, 1)?)?;
    }
    plan.copy(cache.narrow(0, rows - 1, 1)?, last)
}

#[test]
fn a_strided_cache_keeps_what_is_not_written_and_an_unwritten_one_may_be_expanded() {
    on_first_device_and_gpu(|device, stream| {
        let (cache, row) = (device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?, device.tensor(&[1, 2], &[8f32, 9.0])?);
        assert_eq!(store(stream, &cache.transpose(0, 1)?, Some(&row))?.to_vec::<f32>()?, [2.0, 4.0]);
        assert_eq!(cache.to_vec::<f32>()?, [8.0, 2.0, 9.0, 4.0]);

        let expanded = row.broadcast_to(&[3, 2])?;
        assert_eq!(store(stream, &expanded, None)?.to_vec::<f32>()?, [8.0, 9.0]);
        assert_refused(store(stream, &expanded, Some(&row)), &["`cache` is written", "must not share memory"]);
        let declined =
            STORE.run(stream, (op_input!(cache, row), op_output!(device.zeros(DataType::F32, &[1, 2])?, None)));
        assert_refused(declined, &["`row` is written to `cache`"]);
        Ok(())
    });
}
