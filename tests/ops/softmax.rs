use oparg::testing::{Array, Layout, Trial};
use oparg::{DataType, Result, ops};

use crate::common::{
    assert_close, assert_refused, execute, is_emulated, is_gpu, on_each_device, on_first_device_and_gpu,
};
use crate::harness::{Case, FLOATS};

const SHAPES: &[&[usize]] = &[&[5, 768], &[37, 16], &[3, 1023], &[2, 3, 5], &[2, 16400], &[270, 521], &[0, 8], &[]];

cases! {
    softmax: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, false) };
    log_softmax: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, true) };
}

fn check(trial: &mut Trial, log: bool) -> Result<()> {
    let dims = trial.shape;
    let dim = if dims.len() == 3 || dims.first() == Some(&37) { trial.random.below(2) as i64 } else { -1 };
    let values = Array::from_fn(dims, |_| trial.random.between(95.0, 101.0));
    let (input, out) = (trial.input_from(trial.dtype, &values), trial.output(trial.dtype, dims));
    let plan = if log { ops::log_softmax_get_workspace_size } else { ops::softmax_get_workspace_size };
    trial.run(plan(&trial.device, &input, dim, &out))?;

    let axis = usize::try_from(dim).unwrap_or(dims.len().max(1) - 1);
    let (length, inner) = (*dims.get(axis).unwrap_or(&1), dims.iter().skip(axis + 1).product::<usize>());
    let row_of = |flat: usize| flat / (length * inner) * inner + flat % inner;
    let (mut expected, mut sums) = (input.array.map(f64::exp), vec![0.0; values.values.len() / length]);
    expected.values.iter().enumerate().for_each(|(flat, power)| sums[row_of(flat)] += power);
    expected.values.iter_mut().enumerate().for_each(|(flat, power)| *power /= sums[row_of(flat)]);
    trial.expect(&out, &if log { expected.map(f64::ln) } else { expected }.rounded(trial.dtype));
    Ok(())
}

#[test]
fn masked_elements_give_zeros() {
    on_each_device(|device, stream| {
        for masked in [4094, 19_998] {
            let row = |masked_value: f32, open: f32| [vec![masked_value; masked], vec![open; 2]].concat();
            let input = device.tensor(&[masked + 2], &row(f32::NEG_INFINITY, 0.0))?;
            assert_eq!(ops::softmax(stream, &input, 0)?.to_vec::<f32>()?, row(0.0, 0.5));
            assert_close(&ops::log_softmax(stream, &input, 0)?.to_vec()?, &row(f32::NEG_INFINITY, 0.5f32.ln()), 1e-6);
        }
        Ok(())
    });
}

#[test]
fn a_row_with_no_finite_maximum_gives_nans() {
    on_each_device(|device, stream| {
        for length in [4096, 20_000] {
            let rows = [
                (f32::NEG_INFINITY, f32::NEG_INFINITY),
                (0.0, f32::NAN),
                (f32::NEG_INFINITY, f32::NAN),
                (0.0, f32::INFINITY),
            ];
            let values: Vec<_> =
                rows.iter().flat_map(|&(most, last)| [vec![most; length - 1], vec![last]].concat()).collect();
            let input = device.tensor(&[rows.len(), length], &values)?;
            for op in [ops::softmax, ops::log_softmax] {
                assert_close(&op(stream, &input, 1)?.to_vec()?, &vec![f32::NAN; values.len()], 0.0);
            }
        }
        Ok(())
    });
}

#[test]
fn works_in_place_and_far_from_zero() {
    on_each_device(|device, stream| {
        for length in [4096, 20_000] {
            let values = device.tensor(&[2, length], &[vec![-1e30f32; length], vec![1e30; length]].concat())?;
            execute(ops::softmax_get_workspace_size(device, &values, -1, &values), stream)?;
            assert_close(&values.to_vec()?, &vec![1.0 / length as f32; 2 * length], 1e-10);
        }
        Ok(())
    });
}

#[test]
fn parts_too_long_for_registers_work() {
    on_each_device(|device, stream| {
        // With an odd length, the last element is in no vector.
        let length = (1 << 21) + 1;
        let mut values = vec![f32::NEG_INFINITY; length];
        let open = [0, 5000, 1 << 20, length - 1];
        open.iter().for_each(|&at| values[at] = 3.0);
        let out = ops::softmax(stream, &device.tensor(&[length], &values)?, 0)?.to_vec::<f32>()?;
        let nonzero: Vec<_> = out.into_iter().enumerate().filter(|&(_, value)| value != 0.0).collect();
        assert_eq!(nonzero, open.map(|at| (at, 0.25)));
        Ok(())
    });
}

#[test]
fn long_rows_may_start_anywhere_in_a_vector() {
    on_each_device(|device, _| {
        // There are enough rows for clusters, and for a GPU also enough to give each block its own.
        let shapes: &[&[usize]] = &[&[17, 16_411], &[300, 16_411], &[300, 50_257]];
        let case = Case { dtypes: &[], shapes, rounds: 1, call: |trial| check(trial, trial.dtype == DataType::F16) };
        for (turn, shape) in shapes.iter().enumerate().take(if is_gpu(device) && !is_emulated(device) { 3 } else { 1 })
        {
            let dtype = [DataType::BF16, DataType::F16][(turn + device.info().warp_size / 32) % 2];
            case.try_with(*device, turn, dtype, Layout::Contiguous, shape)?;
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (floats, integers) = (device.zeros(DataType::F32, &[2, 3])?, device.zeros(DataType::I32, &[2])?);
        assert_refused(ops::softmax(stream, &floats, -3), &["softmax", "`dim`", "dim -3 is out of range", "[2, 3]"]);
        assert_refused(ops::log_softmax(stream, &integers, 0), &["`input`", "f32, f16, bf16, f64", "is i32"]);
        Ok(())
    });
}

#[test]
fn halves_may_go_to_f32_with_all_its_digits() {
    let call = |trial: &mut oparg::testing::Trial| {
        let (x, columns) = (trial.input(trial.shape), trial.shape[1]);
        let (out, normed) = (trial.output(DataType::F32, trial.shape), trial.output(DataType::F32, trial.shape));
        let total = |row: usize, term: fn(f64) -> f64| (0..columns).map(|at| term(x.array.at(&[row, at]))).sum::<f64>();
        let [powers, squares] =
            [f64::exp, |x| x * x].map(|term| Array::from_fn(&trial.shape[..1], |at| total(at[0], term)));
        trial.run(ops::softmax_get_workspace_size(&trial.device, &x, -1, &out))?;
        trial.run(ops::rms_norm_get_workspace_size(&trial.device, &x, &[columns], None, 0.0, &normed))?;
        trial.expect_within(&out, &Array::from_fn(x.dims(), |at| x.array.at(at).exp() / powers.values[at[0]]), 1e-5);
        let scaled = |at: &[usize]| x.array.at(at) / (squares.values[at[0]] / columns as f64).sqrt();
        trial.expect_within(&normed, &Array::from_fn(x.dims(), scaled), 1e-5);
        Ok(())
    };
    oparg::testing::Check::with("softmax", call)
        .dtypes(&[DataType::BF16])
        .shapes(&[&[3, 520], &[2, 37]])
        .rounds(1)
        .run();
}
