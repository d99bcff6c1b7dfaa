//! Results at the edges of each dtype's range, which are known exactly.

use oparg::DataType::{self, BF16, F16, F32, F64};
use oparg::{Result, Stream, Tensor, ops};

use super::values;
use crate::common::{on_each_device, on_first_device_and_gpu};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn tensor(stream: &Stream, dtype: DataType, dims: &[usize], values: &[f64]) -> Result<Tensor> {
    ops::copy(stream, &stream.device().tensor(dims, values)?, dtype)
}

/// The first elements of `found` must be `expected`, to within the rounding of its dtype.
#[track_caller]
fn assert_starts(stream: &Stream, found: &Tensor, expected: &[f64]) {
    let tolerance = match found.dtype() {
        F64 => 1e-14,
        F32 => 1e-6,
        _ => 1e-2,
    };
    let values = &values(stream, found).unwrap()[..expected.len()];
    let agree = |(&got, &want): (&f64, &f64)| {
        got == want || got.is_nan() && want.is_nan() || ((got - want) / want).abs() <= tolerance
    };
    assert!(values.iter().zip(expected).all(agree), "{} {values:?} should be {expected:?}", found.dtype());
}

#[test]
fn norms_hold_where_squares_leave_the_range() {
    on_each_device(|_, stream| {
        for (dtype, exponent) in [(F32, 66), (F32, 126), (F32, -100), (BF16, 66), (BF16, -100), (F64, 700), (F64, -700)]
        {
            let unit = 2f64.powi(exponent);
            // The second row needs no rescue, and shares a warp with the first.
            let x = tensor(stream, dtype, &[2, 4], &[unit, 2.0 * unit, unit, 2.0 * unit, 1.0, 2.0, 1.0, 2.0])?;
            // Where an op does not rescue a row, no result may be finite.
            let signs = |is_rescued: bool| match exponent {
                _ if is_rescued => [-1.0, 1.0],
                0.. => [NAN; 2],
                _ => [-INF, INF],
            };
            let expected = [signs(dtype != BF16).repeat(2), signs(true).repeat(2)].concat();
            assert_starts(stream, &ops::layer_norm(stream, &x, &[4], None, None, 0.0)?, &expected);
            let expected = [1.0, 2.0].map(|x| x / 2.5f64.sqrt()).repeat(4);
            assert_starts(stream, &ops::rms_norm(stream, &x, &[4], None, 0.0)?, &expected);

            let (out, ..) = ops::batch_norm(stream, &x.unsqueeze(0)?, None, None, None, true, 0.1, 0.0)?;
            assert_starts(stream, &out, &signs(dtype != F64));
        }
        let constant = tensor(stream, F32, &[4], &[3e38; 4])?;
        assert_starts(stream, &ops::layer_norm(stream, &constant, &[4], None, None, 1e-5)?, &[0.0; 4]);
        Ok(())
    });
}

#[test]
fn an_outlier_costs_doubles_no_digits() {
    on_first_device_and_gpu(|_, stream| {
        // The mean is exactly 0, so each result is its input over the deviation.
        let mut row = [0.1, -0.1].repeat(1 << 14);
        (row[0], row[1]) = (1e3, -1e3);
        let variance = (2e6 + (row.len() - 2) as f64 * 0.1 * 0.1) / row.len() as f64;
        let expected: Vec<_> = row[..4].iter().map(|x| x / variance.sqrt()).collect();
        let x = tensor(stream, F64, &[1, 1, row.len()], &row)?;
        let batch = ops::batch_norm(stream, &x, None, None, None, true, 0.1, 0.0)?.0;
        for found in [batch, ops::layer_norm(stream, &x, &[row.len()], None, None, 0.0)?] {
            let errors = values(stream, &found)?.into_iter().zip(&expected).map(|(got, want)| (got / want - 1.0).abs());
            assert!(errors.fold(0.0, f64::max) < 1e-13);
        }
        Ok(())
    });
}

#[test]
fn small_results_do_not_cancel_in_any_dtype() {
    on_each_device(|_, stream| {
        for (dtype, gap) in [(F32, 18.0), (BF16, 18.0), (F64, 50.0)] {
            let x = tensor(stream, dtype, &[3], &[0.0, -gap, -gap])?;
            assert_starts(stream, &ops::log_softmax(stream, &x, 0)?, &[-2.0 * f64::exp(-gap), -gap]);
        }
        // -10 times the chance that a standard normal value exceeds 10.
        let found = values(stream, &ops::gelu(stream, &tensor(stream, F64, &[1], &[-10.0])?, "none")?)?;
        assert!((found[0] / -7.619_853_024_160_526e-23 - 1.0).abs() < 1e-13);
        Ok(())
    });
}

#[test]
fn vector_norms_hold_where_powers_leave_the_range() {
    on_first_device_and_gpu(|_, stream| {
        for (dtype, exponent, ord) in
            [(BF16, 100, 2.0), (BF16, -100, 2.0), (F64, 700, 3.0), (F64, 700, -3.0), (F16, 4, 64.0)]
        {
            let unit = 2f64.powi(exponent);
            let found = ops::vector_norm(stream, &tensor(stream, dtype, &[2], &[unit, -unit])?, ord, &[], false)?;
            assert_starts(stream, &found, &[unit * f64::exp2(1.0 / ord)]);
        }
        for (row, ord, expected) in
            [([0.0, 0.0], 3.0, 0.0), ([1.0, INF], 3.0, INF), ([0.0, 1.0], -3.0, 0.0), ([NAN, 1.0], 3.0, NAN)]
        {
            assert_starts(
                stream,
                &ops::vector_norm(stream, &tensor(stream, F32, &[2], &row)?, ord, &[], false)?,
                &[expected],
            );
        }
        Ok(())
    });
}

/// The expected values are PyTorch's. Few channels take the direct kernels, and more take matrix products.
#[test]
fn padding_means_the_same_on_every_path() {
    on_first_device_and_gpu(|_, stream| {
        for (dtype, channels) in [(F32, 1), (F32, 8), (F32, 9), (F32, 40), (BF16, 8), (BF16, 16)] {
            let ones = |dims: [usize; 3], first: f64| {
                let mut values = vec![1.0; dims.iter().product()];
                values[0] = first;
                tensor(stream, dtype, &dims, &values)
            };
            let (planes, filters) = ([1, channels, 3], [channels, channels, 3]);
            let (x, weight, whole) = (ones(planes, 1.0)?, ones(filters, INF)?, 3.0 * channels as f64);
            let found = ops::convolution(stream, &x, &weight, None, &[], &[1], &[], 1, false)?;
            assert_starts(stream, &found, &[NAN, INF, INF]);
            let found =
                ops::convolution_grad_weight(stream, &x, &filters, &ones(planes, INF)?, &[], &[1], &[], 1, false)?;
            assert_starts(stream, &found, &[NAN, INF, INF]);
            // The gradient has no padding, so the last input never meets the infinite tap.
            let found = ops::convolution_grad_input(stream, &planes, &weight, &x, &[], &[1], &[], 1, false)?;
            assert_starts(stream, &found, &[INF, INF, whole * 2.0 / 3.0]);
            let found = ops::convolution_grad_input(stream, &[1, channels, 6], &weight, &x, &[2], &[1], &[], 1, false)?;
            assert_starts(stream, &found, &[whole / 3.0, INF, whole / 3.0, INF, whole / 3.0, whole / 3.0]);
        }
        Ok(())
    });
}

#[test]
fn a_fused_relu_keeps_nan_on_every_path() {
    on_first_device_and_gpu(|_, stream| {
        for (dtype, rows) in [(F32, 1), (F32, 64), (BF16, 64)] {
            let x = tensor(stream, dtype, &[rows, 64], &vec![NAN; rows * 64])?;
            let weight = tensor(stream, dtype, &[64, 64], &[1.0; 64 * 64])?;
            assert_starts(stream, &ops::linear(stream, &x, &weight, None, Some("relu"))?, &[NAN]);
        }
        Ok(())
    });
}
