use oparg::DataType::{self, BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8};
use oparg::ops::Operand;
use oparg::testing::{Array, Trial};
use oparg::{PlanCache, Result, Scalar, Tensor, op_input, op_output, ops};

use crate::common::{assert_refused, devices, execute, on_first_device_and_gpu};
use crate::formula::{Gives, NUMBERS, assert_holds, case, check, check_on, planned, shared_dims};
use crate::harness::{Case, NUMBERS_AND_BOOL};

const SHAPES: &[&[usize]] = &[&[1003], &[5, 32], &[3, 1, 7], &[], &[3, 0], &[2, 3, 2, 3, 16]];

cases! {
    add: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 2, call: check_add };
    sub: case(NUMBERS, |trial| check(trial, &ops::SUB, Gives::Same, |[a, b]| a - b));
    mul: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::MUL, Gives::Same, |[a, b]| a * b));
    div: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::DIV, Gives::Float, |[a, b]| a / b));
    maximum: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::MAXIMUM, Gives::Same, |[a, b]| a.max(b)));
    minimum: case(NUMBERS_AND_BOOL, |trial| check(trial, &ops::MINIMUM, Gives::Same, |[a, b]| a.min(b)));
    pow: case(NUMBERS, check_pow);
    clamp: case(NUMBERS, |trial| check(trial, &ops::CLAMP, Gives::Same, |[x, min, max]| x.max(min).min(max)));
}

fn check_add(trial: &mut Trial) -> Result<()> {
    let (dims, dtype) = (trial.shape, trial.dtype);
    let other_dims: Vec<_> = dims.iter().map(|&dim| if trial.random.below(3) == 0 { 1 } else { dim }).collect();
    let (input, other, out) = (trial.input(dims), trial.input(&other_dims), trial.output(dtype, dims));
    let alpha = if dtype.is_float() {
        Scalar::from([-1.5, 1.0][trial.turn % 2])
    } else {
        Scalar::from(if dtype.is_integer() { 3 } else { 1 })
    };
    trial.run(ops::add_get_workspace_size(&trial.device, &input, &other.tensor, alpha, &out))?;
    trial.expect(
        &out,
        &Array::from_fn(dims, |at| input.array.at(at) + alpha.to_f64() * other.array.at(at)).rounded(dtype),
    );
    Ok(())
}

fn check_pow(trial: &mut Trial) -> Result<()> {
    let dims = shared_dims(trial);
    // Halves, which an integer dtype truncates. The powers of integers then stay exact in f64.
    let exponents = Array::from_fn(dims, |_| trial.random.below(12) as f64 / 2.0);
    let inputs = [trial.input(dims), trial.input_from(trial.dtype, &exponents)];
    check_on(trial, &ops::POW, Gives::Same, inputs, |[base, exponent]| base.powf(exponent))
}

#[test]
fn dtypes_promote_as_in_pytorch() {
    let result = |input: &Tensor, other: Operand| {
        let planned = match other {
            Operand::Tensor(other) => ops::MUL.get_workspace_size(&devices()[0], op_input!(input, other)),
            Operand::Scalar(other) => ops::MUL.get_workspace_size(&devices()[0], op_input!(input, other)),
            _ => unreachable!(),
        };
        planned.unwrap().omitted_outputs()[0].1.dtype()
    };
    let empty = |dtype: DataType| planned(dtype, &[0]);
    for (a, b, both) in
        [(F16, BF16, F32), (I8, U8, I16), (I64, F16, F16), (Bool, U8, U8), (F32, F64, F64), (I32, I64, I64)]
    {
        assert_eq!(result(&empty(a), (&empty(b)).into()), both, "{a} with {b}");
    }
    for (a, b, both) in [(F16, F64, F16), (I8, I64, I8), (I32, F64, F64), (Bool, I16, I16)] {
        assert_eq!(result(&empty(a), (&planned(b, &[])).into()), both, "{a} with {b} of rank 0");
    }
    let (float, integer, truth) = (Operand::from(0.5), Operand::from(2i64), Operand::from(true));
    for (a, b, both) in
        [(BF16, float, BF16), (I64, float, F32), (U8, integer, U8), (Bool, integer, I64), (Bool, truth, Bool)]
    {
        assert_eq!(result(&empty(a), b), both, "{a} with {b:?}");
    }
}

#[test]
fn a_new_alpha_hits_the_cache_and_takes_effect() {
    on_first_device_and_gpu(|device, stream| {
        let (a, b) = (device.tensor(&[2], &[1f32, 1.0])?, device.tensor(&[2], &[10f32, 20.0])?);
        assert_holds(&ops::add(stream, &a, &b, 1.into())?, &[11f32, 21.0]);
        let misses = PlanCache::stats().misses;
        assert_holds(&ops::add(stream, &a, &b, 2.into())?, &[21f32, 41.0]);
        assert_eq!(PlanCache::stats().misses, misses);
        assert_holds(&ops::ADD.run(stream, op_input!(&a, &b))?[0], &[11f32, 21.0]);
        assert_holds(&ops::sub(stream, &b, 3, 0.5.into())?, &[8.5f32, 18.5]);
        Ok(())
    });
}

#[test]
fn integers_wrap() {
    on_first_device_and_gpu(|device, stream| {
        let (extremes, bytes) = (device.tensor(&[2], &[i32::MAX, i32::MIN])?, device.tensor(&[2], &[0u8, 200])?);
        assert_holds(&ops::add(stream, &extremes, &extremes, 2.into())?, &[i32::MAX - 2, i32::MIN]);
        assert_holds(&ops::add(stream, &bytes, -1, 1.into())?, &[255u8, 199]);
        assert_holds(&ops::add(stream, &bytes, 356, 1.into())?, &[100u8, 44]);
        assert_holds(
            &ops::mul(stream, &device.tensor(&[2], &[i64::MAX, 1 << 60 | 1])?, 3)?,
            &[i64::MAX - 2, 3 << 60 | 3],
        );
        Ok(())
    });
}

#[test]
fn alpha_wraps_too() {
    on_first_device_and_gpu(|device, stream| {
        let (a, b) = (device.tensor(&[2], &[5u8, 1])?, device.tensor(&[2], &[3u8, 2])?);
        assert_eq!(ops::add(stream, &a, &b, (-1).into())?.to_vec::<u8>()?, [2, 255]);
        Ok(())
    });
}

#[test]
fn an_output_may_have_any_dtype_that_the_result_casts_to() {
    on_first_device_and_gpu(|device, stream| {
        let (input, out) = (device.tensor(&[2], &[100i8, 3])?, device.zeros(F64, &[2])?);
        execute(ops::mul_get_workspace_size(device, &input, 2, &out), stream)?;
        // The product wraps in i8 before it is cast.
        assert_holds(&out, &[-56.0, 6.0]);
        assert_refused(
            ops::div_get_workspace_size(device, &input, 2, &input),
            &["div", "`out` must be a float", "f32", "i8"],
        );
        assert_refused(ops::mul_get_workspace_size(device, &input, 2, &planned(Bool, &[2])), &["`out`", "i8", "bool"]);
        Ok(())
    });
}

#[test]
fn extremes_and_bounds_pass_nan_on() {
    on_first_device_and_gpu(|device, stream| {
        const NAN: f32 = f32::NAN;
        let (a, b) = (device.tensor(&[4], &[NAN, 1.0, -5.0, 7.0])?, device.tensor(&[4], &[0.0, NAN, 2.0, 2.0])?);
        assert_holds(&ops::maximum(stream, &a, &b)?, &[NAN, NAN, 2.0, 7.0]);
        assert_holds(&ops::minimum(stream, &a, &b)?, &[NAN, NAN, -5.0, 2.0]);
        assert_holds(&ops::clamp(stream, &a, Some((&b).into()), None)?, &[NAN, NAN, 2.0, 7.0]);
        assert_holds(&ops::clamp(stream, &a, None, Some((&b).into()))?, &[NAN, NAN, -5.0, 2.0]);
        let clamped = |min: f32, max: f32| ops::clamp(stream, &a, Some(min.into()), Some(max.into()));
        assert_holds(&clamped(-1.0, 3.0)?, &[NAN, 1.0, -1.0, 3.0]);
        let misses = PlanCache::stats().misses;
        assert_holds(&clamped(4.0, 3.0)?, &[NAN, 3.0, 3.0, 3.0]);
        assert_holds(&clamped(NAN, 3.0)?, &[NAN; 4]);
        assert_eq!(PlanCache::stats().misses, misses);
        Ok(())
    });
}

#[test]
fn powers_of_scalars_and_negative_powers() {
    on_first_device_and_gpu(|device, stream| {
        let floats = device.tensor(&[2], &[4f32, 0.25])?;
        for (exponent, expected) in
            [(2.0, [16.0, 0.0625]), (3.0, [64.0, 0.015625]), (0.5, [2.0, 0.5]), (-1.5, [0.125, 8.0])]
        {
            let powers = ops::pow(stream, &floats, exponent)?.to_vec::<f32>()?;
            assert!(powers.iter().zip(expected).all(|(got, want)| (got / want - 1.0).abs() < 1e-6), "{powers:?}");
        }
        let (bases, exponents) =
            (device.tensor(&[6], &[1i64, -1, -1, 2, 0, 3])?, device.tensor(&[6], &[-3i64, -3, -2, -1, 0, 39])?);
        assert_holds(&ops::pow(stream, &bases, &exponents)?, &[1, -1, 1, 0, 1, 3i64.pow(39)]);
        assert_holds(&ops::pow(stream, &bases, 2)?, &[1i64, 1, 1, 4, 0, 9]);
        assert_refused(ops::pow(stream, &bases, -2), &["pow", "`exponent` must not be negative", "-2"]);
        Ok(())
    });
}

#[test]
fn errors_name_the_argument_and_the_rule() {
    let (device, ints, truths) = (&devices()[0], planned(I32, &[3]), planned(Bool, &[3]));
    assert_refused(
        ops::add_get_workspace_size(device, &ints, &ints, 0.5.into(), &ints),
        &["add", "`alpha` must be an integer for i32", "f64"],
    );
    assert_refused(
        ops::sub_get_workspace_size(device, &ints, &truths, 1.into(), &ints),
        &["sub", "`other`", "one of f32", "is bool"],
    );
    assert_refused(
        ops::mul_get_workspace_size(device, &ints, &planned(I32, &[2]), &ints),
        &["broadcast", "`input` [3]", "`other` [2]"],
    );
    assert_refused(
        ops::mul_get_workspace_size(device, &ints, 2, &planned(I32, &[1, 3])),
        &["`out` must have dims [3]"],
    );
    assert_refused(ops::clamp_get_workspace_size(device, &ints, None, None, &ints), &["clamp", "`min` or `max`"]);
    assert_refused(
        ops::MUL.get_workspace_size(device, (op_input!(&ints), op_output!(&ints))),
        &["`other`", "missing", "scalar"],
    );
}

#[test]
fn the_first_operand_may_be_a_scalar() {
    on_first_device_and_gpu(|device, stream| {
        let (two, x) = (Scalar::from(2), device.tensor(&[2], &[4f32, -1.0])?);
        for (op, expected) in [(&ops::SUB, [-2.0, 3.0]), (&ops::DIV, [0.5, -2.0]), (&ops::POW, [16.0, 0.5])] {
            assert_eq!(op.run(stream, op_input!(two, x))?[0].to_vec::<f32>()?, expected);
        }
        assert_refused(ops::SUB.run(stream, op_input!(two, two)), &["one operand must be a tensor"]);
        Ok(())
    });
}
