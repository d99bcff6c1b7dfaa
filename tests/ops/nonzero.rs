use oparg::testing::{Array, Data, Trial, indices};
use oparg::{DataType, Executor, Result, op_input, op_output, ops};

use crate::common::{assert_refused, execute, on_each_device, on_first_device_and_gpu};
use crate::harness::{Case, NUMBERS_AND_BOOL};

const SHAPES: &[&[usize]] = &[&[1003], &[5, 32], &[3, 1, 7], &[], &[3, 0], &[2, 3, 2, 3, 5], &[67, 131]];

cases! {
    nonzero: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_nonzero };
    masked_select: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_masked_select };
}

/// An output full of sevens, so that a write past the kept elements shows.
fn sevens(trial: &mut Trial, dtype: DataType, dims: &[usize]) -> Data {
    trial.input_from(dtype, &Array::from_fn(dims, |_| 7.0))
}

/// Runs the call, and checks that `out` starts with `kept`, which has `count` rows.
fn expect_kept(
    trial: &mut Trial,
    executor: Result<Executor>,
    out: &Data,
    shape: &Data,
    count: usize,
    kept: &[f64],
) -> Result<()> {
    let (executor, dims) = (trial.run(executor)?, [&[count], &out.dims()[1..]].concat());
    let mut expected = out.array.clone();
    expected.values[..kept.len()].copy_from_slice(kept);
    trial.expect_within(out, &expected, 0.0);
    trial.expect_within(shape, &Array::from_fn(&[dims.len()], |at| dims[at[0]] as f64), 0.0);
    if oparg_testing::internal::executes_kernels(trial) {
        assert_eq!(executor.output_view(0, &trial.stream)?.dims(), dims);
    }
    Ok(())
}

fn check_nonzero(trial: &mut Trial) -> Result<()> {
    let dims = trial.shape;
    let values = Array::from_fn(dims, |_| [0.0, -0.0, 1.0, -128.0][trial.random.below(4)]);
    let input = trial.input_from(trial.dtype, &values);
    let (out, shape) = (sevens(trial, DataType::I64, &[input.len(), dims.len()]), trial.output(DataType::I64, &[2]));
    let positions: Vec<_> = indices(dims).filter(|at| values.at(at) != 0.0).collect();
    let kept: Vec<_> = positions.iter().flatten().map(|&at| at as f64).collect();
    let executor = ops::nonzero_get_workspace_size(&trial.device, &input, &out, &shape);
    expect_kept(trial, executor, &out, &shape, positions.len(), &kept)
}

fn check_masked_select(trial: &mut Trial) -> Result<()> {
    let dims = trial.shape;
    let mut both = [dims, dims];
    both[trial.turn % 2] = &dims[trial.random.below(2).min(dims.len())..];
    let (input, mask) = (trial.input(both[0]), trial.input_of(DataType::Bool, both[1]));
    let (out, shape) = (sevens(trial, trial.dtype, &[dims.iter().product()]), trial.output(DataType::I64, &[1]));
    let kept: Vec<_> = indices(dims).filter(|at| mask.array.at(at) != 0.0).map(|at| input.array.at(&at)).collect();
    let executor = ops::masked_select_get_workspace_size(&trial.device, &input, &mask, &out, &shape);
    expect_kept(trial, executor, &out, &shape, kept.len(), &kept)
}

#[test]
fn one_call_returns_only_what_was_kept() {
    on_each_device(|device, stream| {
        let input = device.tensor(&[2, 3], &[0.0, f32::NAN, -0.0, 1e-45, 0.0, -2.0])?;
        let positions = ops::nonzero(stream, &input)?;
        assert_eq!((positions.dims(), positions.to_vec::<i64>()?), (&[3, 2][..], vec![0, 1, 1, 0, 1, 2]));
        let mask = device.tensor(&[2, 1], &[false, true])?;
        assert_eq!(ops::masked_select(stream, &input, &mask)?.to_vec::<f32>()?, [1e-45, 0.0, -2.0]);

        assert_eq!(ops::nonzero(stream, &device.zeros(DataType::F32, &[4])?)?.dims(), [0, 1]);
        assert_eq!(ops::nonzero(stream, &device.zeros(DataType::F32, &[4, 0])?)?.dims(), [0, 2]);
        assert_eq!(ops::nonzero(stream, &device.tensor(&[], &[3.0f32])?)?.dims(), [1, 0]);
        Ok(())
    });
}

#[test]
fn keeps_order_over_more_spans_than_the_scan_has_threads() {
    on_each_device(|device, stream| {
        let flags: Vec<_> = (0..270_001).map(|at| at % 997 < 3).collect();
        let expected: Vec<_> = (0..).zip(&flags).filter_map(|(at, flag)| flag.then_some(at)).collect();
        assert_eq!(ops::nonzero(stream, &device.tensor(&[flags.len()], &flags)?)?.to_vec::<i64>()?, expected);
        Ok(())
    });
}

#[test]
fn refuses_wrong_masks_and_shape_tensors() {
    on_first_device_and_gpu(|device, stream| {
        let (input, out) = (device.zeros(DataType::F32, &[3])?, device.zeros(DataType::I64, &[3, 1])?);
        assert_refused(ops::masked_select(stream, &input, &input), &["`mask`", "bool", "f32"]);
        assert_refused(ops::masked_select(stream, &input, &device.zeros(DataType::Bool, &[2])?), &["[3]", "[2]"]);
        let plan = |dtype, len| ops::nonzero_get_workspace_size(device, &input, &out, &device.zeros(dtype, &[len])?);
        assert_refused(plan(DataType::I32, 2), &["output shape", "i64", "i32"]);
        assert_refused(plan(DataType::I64, 1), &["output shape", "[2]", "[1]"]);
        assert_refused(ops::NONZERO.get_workspace_size(device, (op_input!(input), op_output!(out))), &["op_outshape!"]);
        Ok(())
    });
}

#[test]
fn output_view_refuses_what_it_cannot_trim() {
    on_first_device_and_gpu(|device, stream| {
        let (input, out) = (device.tensor(&[3], &[1.0f32, 0.0, 1.0])?, device.zeros(DataType::I64, &[3, 1])?);
        let shape = device.zeros(DataType::I64, &[2])?;
        execute(ops::nonzero_get_workspace_size(device, &input, &out, &shape), stream)?;
        let executor = ops::nonzero_get_workspace_size(device, &input, &out, &shape)?;
        assert_eq!(executor.output_view(0, stream)?.to_vec::<i64>()?, [0, 2]);
        assert_refused(executor.output_view(1, stream), &["nonzero", "output 1", "no data-dependent shape"]);
        assert_refused(stream.record(|stream| executor.output_view(0, stream).map(drop)), &["nonzero", "record"]);
        assert_refused(stream.record(|stream| ops::nonzero(stream, &input).map(drop)), &["nonzero", "record"]);
        for dims in [[4i64, 1], [-1, 1], [1, 2]] {
            shape.write(&dims)?;
            assert_refused(executor.output_view(0, stream), &[&format!("{dims:?}"), "do not fit", "[3, 1]"]);
        }
        Ok(())
    });
}
