//! The norms that give or take statistics: the native ones, batch norm, and all gradients.

use oparg::DataType::{self, BF16, F16, F32, F64};
use oparg::testing::{Array, Data, Layout, Trial};
use oparg::{Result, Scalar, Tensor, bf16, op_attr, op_input, op_output, ops};
use oparg_testing::internal::tries_everything;

use self::Kind::{Batch, Layer, Rms};
use crate::common::{
    assert_close, assert_refused, execute, is_gpu, norms::Norm, on_each_device, on_first_device_and_gpu,
};
use crate::harness::{Case, FLOATS};

/// Rows, and then the normalized dims.
const ROWS: &[&[usize]] = &[&[5, 264], &[1100, 5], &[3, 5, 7], &[2, 4200], &[0, 8], &[9, 16]];
const BATCHES: &[&[usize]] = &[&[3, 5, 4, 6], &[700, 11], &[2, 3, 2500], &[2, 16, 3, 1, 5], &[0, 4, 2], &[5, 1, 9]];
const EPS: f64 = 1e-3;

cases! {
    native_layer_norm: Case { dtypes: FLOATS, shapes: ROWS, rounds: 1, call: |trial| native(trial, true) };
    native_rms_norm: Case { dtypes: FLOATS, shapes: ROWS, rounds: 1, call: |trial| native(trial, false) };
    layer_norm_backward: Case { dtypes: FLOATS, shapes: ROWS, rounds: 1, call: |trial| mixed(trial, Layer) };
    rms_norm_backward: Case { dtypes: FLOATS, shapes: ROWS, rounds: 1, call: |trial| mixed(trial, Rms) };
    batch_norm: Case { dtypes: FLOATS, shapes: BATCHES, rounds: 1, call: |trial| batch(trial, some_float) };
    batch_norm_backward: Case { dtypes: FLOATS, shapes: BATCHES, rounds: 1, call: |trial| mixed(trial, Batch) };
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Layer,
    Rms,
    Batch,
}

/// The reference for `input`, and the dims that the op takes its statistics and its parameters in.
fn reference(input: &Data, kind: Kind) -> (Norm, Vec<usize>, Vec<usize>) {
    let (dims, axis) = (input.dims(), usize::from(kind == Batch));
    let kept: Vec<_> = (0..dims.len()).map(|at| if at == axis { dims[at] } else { 1 }).collect();
    let parameters = if kind == Batch { &kept } else { &dims[1..] };
    let norm = Norm::new(&input.array.values, [dims, &kept, parameters], kind != Rms, EPS);
    if kind == Batch { (norm, vec![dims[1]], vec![dims[1]]) } else { (norm, kept, dims[1..].to_vec()) }
}

/// An input whose means are far from 0, where a relative tolerance would mean nothing.
fn off_center(trial: &mut Trial) -> Data {
    let array = Array::from_fn(trial.shape, |_| trial.random.between(-1.0, 3.0));
    trial.input_from(trial.dtype, &array)
}

fn wide(trial: &Trial) -> DataType {
    if trial.dtype == F64 { F64 } else { F32 }
}

type Pick = fn(&mut Trial) -> DataType;

fn own_float(trial: &mut Trial) -> DataType {
    trial.dtype
}

/// A float no wider than the trial computes in.
fn some_float(trial: &mut Trial) -> DataType {
    [F16, BF16, F32, wide(trial)][trial.random.below(4)]
}

fn parameter(trial: &mut Trial, dims: &[usize]) -> Option<Data> {
    let dtype = some_float(trial);
    (trial.random.below(4) > 0).then(|| trial.input_of(dtype, dims))
}

fn result(trial: &mut Trial, dims: &[usize]) -> Data {
    let dtype = some_float(trial);
    trial.output(dtype, dims)
}

fn values(data: &Option<Data>) -> Option<&[f64]> {
    data.as_ref().map(|data| &data.array.values[..])
}

fn given(trial: &mut Trial, dims: &[usize], values: &[f64]) -> Data {
    trial.input_from(wide(trial), &Array { dims: dims.into(), values: values.into() })
}

fn expect(trial: &mut Trial, output: &Data, values: Vec<f64>) {
    trial.expect(output, &Array { dims: output.dims().into(), values });
}

fn pair(both: &[Data; 2]) -> Option<(&Tensor, &Tensor)> {
    Some((&both[0], &both[1]))
}

fn native(trial: &mut Trial, centered: bool) -> Result<()> {
    let input = off_center(trial);
    let (norm, each_row, shape) = reference(&input, if centered { Layer } else { Rms });
    let (weight, bias, out) = (parameter(trial, &shape), parameter(trial, &shape), result(trial, input.dims()));
    let [mean, rstd] = [(); 2].map(|()| trial.output(wide(trial), &each_row));
    let (device, w, b) = (&trial.device, weight.as_deref(), bias.as_deref());
    trial.run(match centered {
        true => {
            ops::native_layer_norm_get_workspace_size(device, &input, &shape, w, b, EPS, &out, Some(&mean), Some(&rstd))
        }
        false => ops::native_rms_norm_get_workspace_size(device, &input, &shape, w, b, EPS, &out, Some(&rstd)),
    })?;
    expect(trial, &out, norm.forward(values(&weight), values(&bias)));
    expect(trial, &rstd, norm.rstd);
    if centered {
        expect(trial, &mean, norm.mean);
    }
    Ok(())
}

fn mixed(trial: &mut Trial, kind: Kind) -> Result<()> {
    backward(trial, kind, some_float)
}

/// `pick` gives the dtypes of the tensors that are as large as the input.
fn backward(trial: &mut Trial, kind: Kind, pick: Pick) -> Result<()> {
    let (input, dtype) = (off_center(trial), pick(trial));
    let (norm, each, shape) = reference(&input, kind);
    let (dy, weight) = (trial.input_of(dtype, input.dims()), parameter(trial, &shape));
    let statistics = [given(trial, &each, &norm.mean), given(trial, &each, &norm.rstd)];
    let saved = pair(&statistics).filter(|_| trial.random.below(2) == 0);
    let out_dtype = pick(trial);
    let outputs = [trial.output(out_dtype, input.dims()), result(trial, &shape), result(trial, &shape)];
    let (device, w, dx, dw, db) =
        (&trial.device, weight.as_deref(), &outputs[0], Some(&*outputs[1]), Some(&*outputs[2]));
    trial.run(match kind {
        Layer => ops::layer_norm_backward_get_workspace_size(device, &dy, &input, &shape, saved, w, EPS, dx, dw, db),
        Rms => {
            ops::rms_norm_backward_get_workspace_size(device, &dy, &input, &shape, saved.unzip().1, w, EPS, dx, dw, db)
        }
        Batch => ops::batch_norm_backward_get_workspace_size(device, &dy, &input, w, saved, EPS, dx, dw, db),
    })?;
    for (output, expected) in outputs.iter().zip(norm.backward(&dy.array.values, values(&weight))) {
        expect(trial, output, expected);
    }
    Ok(())
}

fn batch(trial: &mut Trial, pick: Pick) -> Result<()> {
    let input = off_center(trial);
    let (mut norm, each, _) = reference(&input, Batch);
    let (weight, bias) = (parameter(trial, &each), parameter(trial, &each));
    let variances = Array::from_fn(&each, |_| trial.random.between(0.5, 2.0));
    let running = [trial.input_of(BF16, &each), trial.input_from(F32, &variances)];
    let [old_mean, old_variance] = running.each_ref().map(|old| old.array.values.clone());
    let [saved, next] = [(); 2].map(|()| [result(trial, &each), result(trial, &each)]);
    for training in [true, false] {
        let out_dtype = pick(trial);
        let (out, w, b) = (trial.output(out_dtype, input.dims()), weight.as_deref(), bias.as_deref());
        let (device, old) = (&trial.device, pair(&running));
        let [saved, next] = [&saved, &next].map(|both| pair(both).filter(|_| training));
        trial.run(ops::batch_norm_get_workspace_size(
            device, &input, old, w, b, training, 0.25, EPS, &out, saved, next,
        ))?;
        let own = (norm.mean.clone(), norm.rstd.clone());
        if !training {
            norm.mean.clone_from(&old_mean);
            norm.rstd = old_variance.iter().map(|variance| 1.0 / (variance + EPS).sqrt()).collect();
        }
        expect(trial, &out, norm.forward(values(&weight), values(&bias)));
        (norm.mean, norm.rstd) = own;
    }
    let expected = match input.is_empty() {
        true => [vec![0.0; each[0]], vec![0.0; each[0]], old_mean, old_variance],
        false => {
            let [mean, variance] = norm.running(&old_mean, &old_variance, 0.25);
            [norm.mean, norm.rstd, mean, variance]
        }
    };
    saved.iter().chain(&next).zip(expected).for_each(|(output, expected)| expect(trial, output, expected));
    Ok(())
}

/// Makes one call for each dtype and shape, on the devices that have kernels of their own for a single dtype.
fn on_warps(inputs: &[(DataType, &'static [usize])], call: fn(&mut Trial) -> Result<()>) {
    let case = Case { dtypes: &[], shapes: &[], rounds: 1, call };
    on_each_device(|device, _| {
        // A host device is slow, so those with warps take turns.
        let warp = device.info().warp_size;
        let takes = |turn: &usize| is_gpu(device) || warp > 1 && (tries_everything() || turn % 2 == warp / 64);
        for turn in (0..inputs.len()).filter(takes) {
            case.try_with(*device, turn, inputs[turn].0, Layout::Contiguous, inputs[turn].1)?;
        }
        Ok(())
    });
}

const GROUPED_BATCHES: &[(DataType, &[usize])] = &[
    // Channels last: with so many parts that a launch of its own merges them, and with a short last group.
    (BF16, &[2200, 128]),
    (F32, &[9, 44]),
    // Vectors that cross from one channel to the next.
    (F16, &[6, 16, 7, 7]),
    (BF16, &[37, 8, 13, 13]),
    // Planes of whole vectors, and of single elements.
    (F32, &[5, 3, 4000]),
    (F16, &[3, 5, 301]),
];

#[test]
fn batches_of_one_dtype_are_right_however_blocks_share_them() {
    on_warps(GROUPED_BATCHES, |trial| batch(trial, own_float));
}

#[test]
fn gradients_of_such_batches_are_right() {
    on_warps(GROUPED_BATCHES, |trial| backward(trial, Batch, own_float));
}

#[test]
fn gradients_of_rows_of_one_dtype_are_right_however_blocks_share_them() {
    // Blocks that take rows in turn, rows that take several blocks, and blocks that take several rows at once.
    on_warps(&[(BF16, &[135, 4104]), (F32, &[3, 8400]), (F16, &[700, 24])], |trial| backward(trial, Layer, own_float));
    on_warps(&[(F16, &[2, 6201]), (BF16, &[270, 1036])], |trial| backward(trial, Rms, own_float));
}

#[test]
fn the_reference_gradient_is_the_slope_of_the_reference() {
    let (x, dy, weight) = ([0.3, -1.0, 2.0, 0.5, 0.1, -0.7], [1.0, 0.5, -2.0, 0.2, 0.9, 0.4], [2.0, -1.0, 0.5]);
    for (statistics, centered) in [([2, 1], true), ([2, 1], false), ([1, 3], true)] {
        let norm = |x: &[f64]| Norm::new(x, [&[2, 3], &statistics, &[3]], centered, 0.1);
        let loss = |at: usize, step: f64| {
            let moved: Vec<_> = (0..6).map(|own| x[own] + if own == at { step } else { 0.0 }).collect();
            norm(&moved).forward(Some(&weight), None).iter().zip(dy).map(|(y, dy)| y * dy).sum::<f64>()
        };
        for (at, dx) in norm(&x).backward(&dy, Some(&weight))[0].iter().enumerate() {
            assert!((dx - (loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6).abs() < 1e-7);
        }
    }
}

#[test]
fn a_large_mean_does_not_cancel_a_channels_variance() {
    on_each_device(|device, stream| {
        let values: Vec<_> = (0..4000).map(|at| 1e6 + (at / 2 % 2) as f32).collect();
        let pairs = device.tensor(&[2000, 2], &values)?;
        for input in [pairs.clone(), pairs.reshape(&[2, 2, 1000])?] {
            let (mean, rstd) = ops::batch_norm(stream, &input, None, None, None, true, 0.1, 0.0)?.1.unwrap();
            assert_close(&mean.to_vec()?, &[1_000_000.5; 2], 0.0);
            assert_close(&rstd.to_vec()?, &[2.0; 2], 1e-5);
        }
        Ok(())
    });
}

#[test]
fn one_call_gives_the_statistics_that_its_arguments_make() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[2, 1], &[1f32, 5.0])?;
        let (mean, variance) = (device.tensor(&[1], &[1f32])?, device.tensor(&[1], &[16f32])?);
        let call = |running, training| ops::batch_norm(stream, &input, running, None, None, training, 0.5, 0.0);
        let read = |pair: (Tensor, Tensor)| [pair.0, pair.1].map(|tensor| tensor.to_vec::<f32>().unwrap()[0]);

        let (out, saved, next) = call(Some((&mean, &variance)), false)?;
        assert_close(&out.to_vec()?, &[0.0, 1.0], 1e-6);
        assert!(saved.is_none() && next.is_none());
        assert!(matches!(call(None, true)?, (_, Some(_), None)));
        // The batch's mean is 3, and its variance 4, or 8 unbiased.
        let (_, saved, next) = call(Some((&mean, &variance)), true)?;
        assert_close(&[read(saved.unwrap()), read(next.unwrap())].concat(), &[3.0, 0.5, 2.0, 12.0], 1e-6);
        Ok(())
    });
}

#[test]
fn running_statistics_update_in_place_by_a_momentum_in_a_tensor() {
    on_first_device_and_gpu(|device, stream| {
        let (input, absent) = (device.tensor(&[2, 1], &[1f32, 3.0])?, None::<&Tensor>);
        let [mean, variance, momentum, eps] =
            [4f32, 10.0, 0.5, 3.0].map(|value| device.tensor(&[1], &[value]).unwrap());
        let inputs = op_input!(&input, &mean, &variance, absent, absent, &momentum, &eps);
        let outputs = op_output!(&input, absent, absent, &mean, &variance);
        execute(ops::BATCH_NORM.get_workspace_size(device, (inputs, op_attr!(true), outputs)), stream)?;
        assert_close(&[input.to_vec()?, mean.to_vec()?, variance.to_vec()?].concat(), &[-0.5, 0.5, 3.0, 6.0], 1e-6);
        Ok(())
    });
}

#[test]
fn a_residual_sum_is_rounded_to_its_own_dtype() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[2], &[bf16::from_f32(1024.0); 2])?;
        let (residual, absent) = (device.tensor(&[2], &[bf16::NEG_ONE, bf16::ONE])?, None::<&Tensor>);
        for (dtype, expected) in [(F32, [-1.0, 1.0]), (BF16, [0.0; 2])] {
            let inputs = op_input!(&input, absent, absent, Scalar::from(1e-9), &residual);
            let outputs = ops::NATIVE_LAYER_NORM.run(stream, (inputs, op_attr!([2i64], dtype)))?;
            assert_eq!(outputs[0].to_vec::<bf16>()?, expected.map(bf16::from_f32));
            assert_eq!(outputs[3].dtype(), dtype);
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (input, row) = (device.zeros(F32, &[2, 4])?, device.zeros(F32, &[4])?);
        assert_refused(ops::batch_norm(stream, &row, None, None, None, true, 0.1, EPS), &["`input`", "rank 2", "[4]"]);
        assert_refused(ops::batch_norm(stream, &input, None, None, None, false, 0.1, EPS), &["`running_mean`"]);
        assert_refused(ops::batch_norm_backward(stream, &row, &input, None, None, EPS), &["`grad_out`", "[2, 4]"]);
        assert_refused(
            ops::rms_norm_backward(stream, &input, &input, &[4], Some(&row), None, EPS),
            &["`rstd`", "[2, 1]"],
        );
        let absent = None::<&Tensor>;
        assert_refused(ops::BATCH_NORM_BACKWARD.run(stream, op_input!(&input, &input, absent, &row)), &["only `mean`"]);
        let arguments = (op_input!(&input, absent, absent, &row), op_attr!([4i64]));
        assert_refused(ops::NATIVE_RMS_NORM.run(stream, arguments), &["`eps`", "one element", "[4]"]);
        Ok(())
    });
}
