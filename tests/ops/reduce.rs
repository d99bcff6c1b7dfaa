use oparg::DataType::{self, BF16, F32};
use oparg::testing::{Array, Trial, indices};
use oparg::{Result, Workspace, f16, op_input, ops};

use crate::common::{assert_refused, execute, is_gpu, on_each_device, on_first_device_and_gpu};
use crate::formula::is_tried;
use crate::harness::{Case, FLOATS, NUMBERS_AND_BOOL};

const SHAPES: &[&[usize]] =
    &[&[5, 1023], &[37, 16], &[3, 4, 5], &[], &[2, 3, 2, 3, 8], &[300, 24], &[3, 1, 7], &[0, 3]];
const NUMBERS: &[DataType] = NUMBERS_AND_BOOL.split_last().unwrap().1;
/// Long enough for two stages, along rows and along columns.
const LONG_SHAPES: &[&[usize]] = &[&[2, 35_001], &[4400, 8], &[2200, 5]];

cases! {
    sum: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "sum") };
    mean: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "mean") };
    prod: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "prod") };
    amax: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "amax") };
    amin: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "amin") };
    argmax: Case { dtypes: NUMBERS, shapes: SHAPES, rounds: 1, call: |trial| check_any(trial, "argmax") };
    argmin: Case { dtypes: NUMBERS, shapes: SHAPES, rounds: 1, call: check_argmin };
    long_mean: Case { dtypes: &[F32], shapes: LONG_SHAPES, rounds: 1, call: |trial| check_long(trial, "mean") };
    long_argmax: Case { dtypes: &[F32], shapes: LONG_SHAPES, rounds: 1, call: |trial| check_long(trial, "argmax") };
    sum_over_any_dims: Case { dtypes: &[BF16], shapes: &[&[3, 9, 2, 16]], rounds: 1, call: check_every_set };
}

fn check_any(trial: &mut Trial, op: &str) -> Result<()> {
    let rank = trial.shape.len();
    let mut axes: Vec<_> = (0..rank).filter(|_| trial.random.below(2) == 0).collect();
    if op.starts_with("arg") {
        axes.truncate(1);
    }
    if trial.shape.contains(&0) && op.starts_with('a') {
        axes = vec![1];
    }
    check(trial, op, &axes)
}

/// It has the kernels of `argmax`, which is tried in every dtype.
fn check_argmin(trial: &mut Trial) -> Result<()> {
    if !is_tried(trial, DataType::I32) {
        trial.shape = &[0, 3];
    }
    check_any(trial, "argmin")
}

fn check_long(trial: &mut Trial, op: &str) -> Result<()> {
    check(trial, op, &[usize::from(trial.shape[1] > trial.shape[0])])
}

fn check_every_set(trial: &mut Trial) -> Result<()> {
    (0..16).try_for_each(|set| check(trial, "sum", &(0..4).filter(|axis| set >> axis & 1 == 1).collect::<Vec<_>>()))
}

fn check(trial: &mut Trial, op: &str, axes: &[usize]) -> Result<()> {
    let (dims, dtype, keepdim) = (trial.shape, trial.dtype, trial.random.below(2) == 0);
    let is_reduced = |axis: usize| axes.is_empty() || axes.contains(&axis);
    let split = |reduced: bool| -> Vec<usize> {
        (0..dims.len()).map(|axis| if is_reduced(axis) == reduced { dims[axis] } else { 1 }).collect()
    };
    let (kept, gone) = (split(false), split(true));
    let length = gone.iter().product::<usize>();
    let input = if op == "prod" {
        // Few factors differ from 1, so that products stay in range.
        let factors = if dtype.is_float() {
            [-1.5, 0.75]
        } else if dtype.is_signed_integer() {
            [-3.0, 2.0]
        } else {
            [0.0, 3.0]
        };
        let values = Array::from_fn(dims, |_| *factors.get(trial.random.below(length / 2 + 2)).unwrap_or(&1.0));
        trial.input_from(dtype, &values)
    } else {
        trial.input(dims)
    };
    let mut expected = Array::from_fn(&kept, |at| {
        let add = |along: Vec<usize>| along.iter().zip(at).map(|(a, b)| a + b).collect::<Vec<_>>();
        let values: Vec<_> = indices(&gone).map(|along| input.array.at(&add(along))).collect();
        let largest = values.iter().copied().fold(f64::MIN, f64::max);
        let smallest = values.iter().copied().fold(f64::MAX, f64::min);
        match op {
            "sum" => values.iter().sum(),
            "mean" => values.iter().sum::<f64>() / length as f64,
            "prod" => values.iter().product(),
            "amax" => largest,
            "amin" => smallest,
            "argmin" => values.iter().position(|&value| value == smallest).unwrap() as f64,
            _ => values.iter().position(|&value| value == largest).unwrap() as f64,
        }
    });
    expected.dims = (0..dims.len()).filter(|&axis| keepdim || !is_reduced(axis)).map(|axis| kept[axis]).collect();

    let is_long = op.starts_with("arg") || !dtype.is_float() && matches!(op, "sum" | "prod");
    let out = trial.output(if is_long { DataType::I64 } else { dtype }, &expected.dims);
    let dim: Vec<_> = axes.iter().map(|&axis| axis as i64 - (trial.random.below(2) * dims.len()) as i64).collect();
    let device = &trial.device;
    trial.run(match op {
        "sum" => ops::sum_get_workspace_size(device, &input, &dim, keepdim, &out),
        "mean" => ops::mean_get_workspace_size(device, &input, &dim, keepdim, &out),
        "prod" => ops::prod_get_workspace_size(device, &input, &dim, keepdim, &out),
        "amax" => ops::amax_get_workspace_size(device, &input, &dim, keepdim, &out),
        "amin" => ops::amin_get_workspace_size(device, &input, &dim, keepdim, &out),
        "argmin" => ops::argmin_get_workspace_size(device, &input, dim.first().copied(), keepdim, &out),
        _ => ops::argmax_get_workspace_size(device, &input, dim.first().copied(), keepdim, &out),
    })?;
    trial.expect(&out, &expected);
    Ok(())
}

#[test]
fn sums_are_whole_at_every_warp_size() {
    on_each_device(|device, stream| {
        for (count, expected) in [(128, 8256.0), (33, 561.0), (65, 2145.0), (1024, 524_800.0)] {
            let input = device.tensor(&[count], &(1..=count).map(|value| value as f32).collect::<Vec<_>>())?;
            assert_eq!(ops::sum(stream, &input, &[], false)?.to_vec::<f32>()?, [expected]);
        }
        Ok(())
    });
}

#[test]
fn rows_may_outnumber_the_limit_of_a_grid_axis() {
    on_each_device(|device, stream| {
        let ones = device.tensor(&[65_536, 2], &vec![1f32; 131_072])?;
        assert_eq!(ops::sum(stream, &ones, &[1], false)?.to_vec::<f32>()?, vec![2.0; 65_536]);
        Ok(())
    });
}

#[test]
fn an_empty_dim_gives_the_identity_or_is_refused() {
    on_first_device_and_gpu(|device, stream| {
        let empty = device.zeros(F32, &[3, 0])?;
        let out = device.tensor(&[3], &[7f32; 3])?;
        execute(ops::sum_get_workspace_size(device, &empty, &[1], false, &out), stream)?;
        assert_eq!(out.to_vec::<f32>()?, [0.0; 3]);
        assert_eq!(ops::prod(stream, &empty, &[1], false)?.to_vec::<f32>()?, [1.0; 3]);
        assert!(ops::mean(stream, &empty, &[], false)?.to_vec::<f32>()?[0].is_nan());
        assert_eq!(ops::amax(stream, &empty, &[0], true)?.dims(), [1, 0]);
        assert_refused(ops::amin(stream, &empty, &[1], false), &["amin", "`input`", "empty dim", "[3, 0]"]);
        assert_refused(ops::argmax(stream, &empty, None, false), &["argmax", "empty dim"]);
        Ok(())
    });
}

#[test]
fn two_stage_sums_on_two_streams_share_no_scratch() {
    on_each_device(|device, _| {
        let rounds = if is_gpu(device) || device.info().warp_size == 1 { 200 } else { 2 };
        let sum_often = |value: f32, expected: f32| -> Result<()> {
            let (stream, input) = (device.stream()?, device.tensor(&[1 << 20], &vec![value; 1 << 20])?);
            let out = device.zeros(F32, &[])?;
            assert!(ops::sum_get_workspace_size(device, &input, &[], false, &out)?.workspace_size() > 0);
            let sums = (0..rounds).map(|_| ops::sum(&stream, &input, &[], false)).collect::<Result<Vec<_>>>()?;
            sums.iter().try_for_each(|sum| sum.to_vec::<f32>().map(|sum| assert_eq!(sum, [expected])))
        };
        std::thread::scope(|scope| {
            let twos = scope.spawn(|| sum_often(2.0, 2_097_152.0));
            sum_often(1.0, 1_048_576.0).and(twos.join().unwrap())
        })
    });
}

#[test]
fn the_workspace_asked_for_is_enough_and_one_byte_less_is_refused() {
    on_each_device(|device, stream| {
        let (input, out) = (device.tensor(&[1 << 16], &vec![1f32; 1 << 16])?, device.tensor(&[], &[-1f32])?);
        let executor = ops::sum_get_workspace_size(device, &input, &[], false, &out)?;
        let size = executor.workspace_size();
        let buffer = device.tensor(&[size + 512], &vec![0xFFu8; size + 512])?;

        let short = Workspace::from_tensor(&buffer.narrow(0, 256, size - 1)?)?;
        assert_refused(executor.execute(&short, stream), &["workspace", &size.to_string()]);
        assert_eq!((out.to_vec::<f32>()?, buffer.to_bytes()?), (vec![-1.0], vec![0xFF; size + 512]));

        executor.execute(&Workspace::from_tensor(&buffer.narrow(0, 256, size)?)?, stream)?;
        assert_eq!(out.to_vec::<f32>()?, [65_536.0]);
        let bytes = buffer.to_bytes()?;
        assert_eq!([&bytes[..256], &bytes[256 + size..]], [[0xFF; 256]; 2]);
        Ok(())
    });
}

#[test]
fn halves_do_not_overflow_on_the_way() {
    on_each_device(|device, stream| {
        let large = f16::from_f32(60_000.0);
        assert_eq!(ops::mean(stream, &device.tensor(&[2], &[large; 2])?, &[], false)?.to_vec::<f16>()?, [large]);
        Ok(())
    });
}

#[test]
fn long_sums_stay_accurate_and_repeat_their_bits() {
    on_first_device_and_gpu(|device, stream| {
        let tenths = device.tensor(&[1 << 18, 4], &vec![0.1f32; 1 << 20])?;
        for (input, dim, count) in
            [(&tenths, &[][..], 1 << 20), (&tenths, &[0], 1 << 18), (&tenths.select(1, 0)?, &[], 1 << 18)]
        {
            let sums = ops::sum(stream, input, dim, false)?.to_vec::<f32>()?;
            assert!(sums.iter().all(|&sum| (f64::from(sum) / f64::from(count) - 0.1).abs() < 1e-6), "{sums:?}");
            assert_eq!(ops::sum(stream, input, dim, false)?.to_vec::<f32>()?, sums);
        }
        Ok(())
    });
}

#[test]
fn nan_wins_and_ties_go_to_the_first() {
    on_each_device(|device, stream| {
        let length = 40_000;
        let mut values = vec![f32::NEG_INFINITY; 3 * length];
        for (at, value) in [(20_001, 5.0), (20_002, 5.0), (39_000, 5.0)] {
            values[length + at] = value;
        }
        for (at, value) in [(3, f32::INFINITY), (17_000, f32::NAN), (38_000, f32::NAN)] {
            values[2 * length + at] = value;
        }
        let input = device.tensor(&[3, length], &values)?;
        assert_eq!(ops::argmax(stream, &input, Some(1), false)?.to_vec::<i64>()?, [0, 20_001, 17_000]);
        assert_eq!(ops::argmax(stream, &input, None, false)?.to_vec::<i64>()?, [97_000]);
        assert_eq!(format!("{:?}", ops::amax(stream, &input, &[1], false)?.to_vec::<f32>()?), "[-inf, 5.0, NaN]");
        assert_eq!(format!("{:?}", ops::amin(stream, &input, &[1], false)?.to_vec::<f32>()?), "[-inf, -inf, NaN]");
        Ok(())
    });
}

#[test]
fn broadcast_inputs_and_absent_attributes_work() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[3], &[1f32, 2.0, 4.0])?.broadcast_to(&[5, 3])?;
        assert_eq!(ops::sum(stream, &input, &[0], false)?.to_vec::<f32>()?, [5.0, 10.0, 20.0]);
        assert_eq!(ops::sum(stream, &input, &[1], false)?.to_vec::<f32>()?, [7.0; 5]);
        let total = ops::SUM.run(stream, op_input!(&input))?.remove(0);
        assert_eq!((total.rank(), total.to_vec::<f32>()?), (0, vec![35.0]));
        assert_eq!(ops::sum(stream, &total, &[-1], true)?.to_vec::<f32>()?, [35.0]);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (input, flags) = (device.zeros(DataType::I32, &[2, 3])?, device.zeros(DataType::Bool, &[2])?);
        assert_refused(ops::sum(stream, &input, &[2], false), &["sum", "`dim`", "dim 2 is out of range", "[2, 3]"]);
        assert_refused(ops::sum(stream, &input, &[1, -1], false), &["`dim`", "[1, -1] repeats dim 1"]);
        assert_refused(ops::mean(stream, &input, &[], false), &["`input`", "f32, f16, bf16, f64", "is i32"]);
        assert_refused(ops::argmax(stream, &flags, None, false), &["`input`", "is bool"]);
        assert_refused(ops::sum_get_workspace_size(device, &input, &[1], false, &flags), &["`out`", "i64"]);
        Ok(())
    });
}
