use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};

use oparg::testing::Trial;
use oparg::{DataType, Result, op_input, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::formula::{Gives, NUMBERS, assert_holds, case, check, shared_dims};
use crate::harness::{FLOATS, NUMBERS_AND_BOOL};
use oparg_testing::internal::{decode, encode};

cases! {
    neg: case(NUMBERS, |trial| check(trial, &ops::NEG, Gives::Same, |[x]| -x));
    abs: case(NUMBERS, |trial| check(trial, &ops::ABS, Gives::Same, |[x]| x.abs()));
    exp: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::EXP, Gives::Float, |[x]| x.exp()));
    log: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::LOG, Gives::Float, |[x]| x.ln()));
    sqrt: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::SQRT, Gives::Float, |[x]| x.sqrt()));
    rsqrt: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::RSQRT, Gives::Float, |[x]| x.sqrt().recip()));
    erf: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::ERF, Gives::Float, |[x]| 1.0 - erfc(x)));
    tanh: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::TANH, Gives::Float, |[x]| x.tanh()));
    sigmoid: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::SIGMOID, Gives::Float, |[x]| logistic(x)));
    relu: case(NUMBERS, |trial| check(trial, &ops::RELU, Gives::Same, |[x]| x.max(0.0)));
    silu: case(FLOATS, |trial| check(trial, &ops::SILU, Gives::Same, |[x]| x * logistic(x)));
    gelu: case(FLOATS, |trial| check(trial, &ops::GELU, Gives::Same, |[x]| exact_gelu(x)));
    gelu_tanh: case(FLOATS, check_gelu_tanh);
}

fn logistic(x: f64) -> f64 {
    (1.0 + (x / 2.0).tanh()) / 2.0
}

/// By the Maclaurin series of erf near zero, and by Laplace's continued fraction further out.
pub(crate) fn erfc(x: f64) -> f64 {
    if x < 0.0 {
        return 2.0 - erfc(-x);
    }
    if x < 2.0 {
        let (mut sum, mut power) = (0.0, x);
        for n in (0..40).map(f64::from) {
            sum += power / (2.0 * n + 1.0);
            power *= -x * x / (n + 1.0);
        }
        return 1.0 - FRAC_2_SQRT_PI * sum;
    }
    (-x * x).exp() / PI.sqrt() / (1..60).rev().fold(x, |below, n| x + f64::from(n) / 2.0 / below)
}

fn exact_gelu(x: f64) -> f64 {
    x * (erfc(-x / SQRT_2) / 2.0)
}

fn check_gelu_tanh(trial: &mut Trial) -> Result<()> {
    let dims = shared_dims(trial);
    let (input, out) = (trial.input(dims), trial.output(trial.dtype, dims));
    trial.run(ops::gelu_get_workspace_size(&trial.device, &input, "tanh", &out))?;
    let expected = input.array.map(|x| x / 2.0 * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh()));
    trial.expect(&out, &expected);
    Ok(())
}

#[test]
fn gelu_of_every_half_precision_value_is_nearly_correctly_rounded() {
    on_first_device_and_gpu(|device, stream| {
        let codes: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
        for dtype in [DataType::F16, DataType::BF16] {
            let out = ops::gelu(stream, &device.tensor_from_bytes(dtype, &[1 << 16], &codes)?, "none")?.to_bytes()?;
            for (x, got) in codes.chunks(2).zip(out.chunks(2)).map(|(x, got)| (decode(dtype, x), decode(dtype, got))) {
                // An error of 1e-4 before rounding is a fifth of f16's own, at most.
                let [a, b] = [1.0 - 1e-4, 1.0 + 1e-4].map(|error| decode(dtype, &encode(dtype, exact_gelu(x) * error)));
                let close = (a.min(b)..=a.max(b)).contains(&got) || (got - a).abs() < 1e-38;
                assert!(close || got.is_nan() && a.is_nan(), "gelu of the {dtype} {x:e} is {got:e}, not {a:e}");
            }
        }
        Ok(())
    });
}

#[test]
fn special_values_follow_pytorch() {
    on_first_device_and_gpu(|device, stream| {
        const NAN: f32 = f32::NAN;
        const INF: f32 = f32::INFINITY;
        let input = device.tensor(&[4], &[NAN, INF, -1000.0, 0.0])?;
        assert_holds(&ops::relu(stream, &input)?, &[NAN, INF, 0.0, 0.0]);
        assert_holds(&ops::neg(stream, &input)?, &[NAN, -INF, 1000.0, -0.0]);
        assert_holds(&ops::sigmoid(stream, &input)?, &[NAN, 1.0, 0.0, 0.5]);
        assert_holds(&ops::silu(stream, &input)?, &[NAN, INF, -0.0, 0.0]);
        assert_holds(&ops::gelu(stream, &input, "tanh")?, &[NAN, INF, -0.0, 0.0]);
        assert_holds(&ops::logical_not(stream, &input)?, &[false, false, false, true]);
        assert_holds(&ops::abs(stream, &device.tensor(&[2], &[i32::MIN, -7])?)?, &[i32::MIN, 7]);
        Ok(())
    });
}

#[test]
fn gelu_refuses_other_forms_and_integers() {
    on_first_device_and_gpu(|device, stream| {
        let (floats, ints) = (device.zeros(DataType::F32, &[2])?, device.zeros(DataType::I32, &[2])?);
        assert_refused(ops::gelu(stream, &floats, "fast"), &["gelu", "`approximate`", "\"tanh\"", "\"fast\""]);
        assert_refused(ops::GELU.run(stream, op_input!(&ints)), &["`input` must be one of f32, f16, bf16, f64", "i32"]);
        Ok(())
    });
}
