use oparg::DataType::{F32, I32, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::convolution::DTYPES;
use crate::harness::Case;
use crate::sliding::Sliding;

pub(crate) const SHAPES: &[&[usize]] = &[&[2, 3, 7, 5], &[1, 5, 11], &[2, 1, 4, 3, 5], &[1, 3, 1, 2], &[0, 3, 4, 4]];

cases! {
    max_pool: Case { dtypes: DTYPES, shapes: SHAPES, rounds: 1, call: check_max };
    avg_pool: Case { dtypes: DTYPES, shapes: SHAPES, rounds: 1, call: check_avg };
}

/// The settings are drawn this many times for each kernel.
const DRAWS: usize = 8;

pub(crate) fn window(trial: &mut Trial, max_dilation: usize) -> Sliding {
    let ceil_mode = trial.random.below(2) == 0;
    let window = Sliding { ceil_mode, ..Sliding::random(&mut trial.random, &trial.shape[2..], max_dilation) };
    println!("{window:?}");
    window
}

fn check_max(trial: &mut Trial) -> Result<()> {
    let (dtype, shape) = (trial.dtype, trial.shape);
    for draw in 0..DRAWS {
        // Few values make ties, with one another and with padding.
        let values = Array::from_fn(shape, |_| trial.random.below(5) as f64 - 3.0);
        let (window, input, zero_padding) = (window(trial, 3), trial.input_from(dtype, &values), draw % 2 == 0);
        let dims = window.output_dims(shape[0], shape[1]);
        let out = trial.output(dtype, &dims);
        let indices = (draw > 1).then(|| trial.output(if dtype == F32 { I32 } else { I64 }, &dims));
        trial.run(ops::max_pool_get_workspace_size(
            &trial.device,
            &input,
            &window.taps,
            &window.stride,
            &window.padding(),
            &window.dilation,
            window.ceil_mode,
            zero_padding,
            &out,
            indices.as_deref(),
        ))?;
        let lowest = if dtype.is_float() { f64::NEG_INFINITY } else { i64::MIN as f64 };
        let (maxima, offsets) = window.max_pool(&input.array.values, zero_padding, lowest);
        trial.expect_within(&out, &Array { dims: dims.clone(), values: maxima }, 0.0);
        if let Some(indices) = indices {
            trial.expect(&indices, &Array { dims, values: offsets });
        }
    }
    Ok(())
}

fn check_avg(trial: &mut Trial) -> Result<()> {
    let (dtype, shape) = (trial.dtype, trial.shape);
    for draw in 0..DRAWS {
        let (window, input) = (window(trial, 1), trial.input(shape));
        let (include_padding, divisor) = (draw % 2 == 0, (draw == 0).then_some(3));
        let out = trial.output(dtype, &window.output_dims(shape[0], shape[1]));
        trial.run(ops::avg_pool_get_workspace_size(
            &trial.device,
            &input,
            &window.taps,
            &window.stride,
            &window.padding(),
            window.ceil_mode,
            include_padding,
            divisor,
            &out,
        ))?;
        let means =
            Array { dims: out.dims().into(), values: window.avg_pool(&input.array.values, include_padding, divisor) };
        trial.expect(&out, &if dtype.is_float() { means } else { means.map(f64::trunc) });
    }
    Ok(())
}

#[test]
fn nan_wins_and_minus_infinity_has_an_index() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[1, 1, 6], &[f32::NAN, 1.0, 2.0, f32::NAN, f32::NEG_INFINITY, f32::NEG_INFINITY])?;
        let (out, indices) = ops::max_pool(stream, &input, &[2], &[], &[], &[], false, false)?;
        crate::common::assert_close(&out.to_vec()?, &[f32::NAN, f32::NAN, f32::NEG_INFINITY], 0.0);
        assert_eq!(indices.to_vec::<i64>()?, [0, 3, 4]);
        Ok(())
    });
}

#[test]
fn the_maximum_of_nothing_but_padding_is_the_lowest_integer() {
    on_first_device_and_gpu(|device, stream| {
        let (out, _) =
            ops::max_pool(stream, &device.tensor(&[1, 1, 1], &[-5i64])?, &[1], &[], &[1], &[], false, false)?;
        assert_eq!(out.to_vec::<i64>()?, [i64::MIN, -5, i64::MIN]);
        Ok(())
    });
}

#[test]
fn a_vast_window_visits_only_the_input() {
    on_first_device_and_gpu(|device, stream| {
        let (input, half) = (device.tensor(&[1, 1, 2, 2], &[1f32, 2.0, 3.0, 6.0])?, 1 << 28);
        let mean = ops::avg_pool(stream, &input, &[2 * half + 2], &[], &[half], false, false, None)?;
        assert_eq!(mean.to_vec::<f32>()?, [3.0]);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let pool = |dims: &[usize], size: &[usize], divisor| {
            ops::avg_pool(stream, &device.zeros(F32, dims)?, size, &[], &[], false, true, divisor)
        };
        assert_refused(pool(&[1, 1, 4], &[], None), &["avg_pool", "`kernel_size`", "none"]);
        assert_refused(pool(&[1, 1, 4], &[5], None), &["must fit", "spans 5 of 4"]);
        assert_refused(pool(&[1, 1, 4], &[2], Some(0)), &["`divisor_override`", "positive", "0"]);
        assert_refused(pool(&[1, 1, 0], &[1], None), &["`input`", "empty", "[1, 1, 0]"]);
        assert_refused(pool(&[4, 4], &[2], None), &["`input`", "spatial dims", "[4, 4]"]);
        Ok(())
    });
}
