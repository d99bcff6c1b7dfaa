use std::f64::consts::TAU;

use oparg::DataType::{self, BF16, F32, F64, I8, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{assert_refused, execute, on_first_device_and_gpu};
use crate::formula::has_turn;
use crate::harness::{Case, FLOATS, NUMBERS_AND_BOOL};

const SHAPES: &[&[usize]] = &[&[203], &[5, 32], &[3, 1, 7], &[]];

cases! {
    rand: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_rand };
    randn: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_randn };
    randint: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_randint };
}

/// Philox4x32-10, as Salmon and others define it in "Parallel random numbers: as easy as 1, 2, 3".
pub(crate) fn philox(seed: u64, offset: u64, group: u64) -> [u32; 4] {
    let halves = |number: u64| [number as u32, (number >> 32) as u32];
    let ([mut a, mut b], [mut c, mut d], mut key) = (halves(offset), halves(group), halves(seed));
    for _ in 0..10 {
        let ([a_low, a_high], [c_low, c_high]) =
            (halves(0xD251_1F53 * u64::from(a)), halves(0xCD9E_8D57 * u64::from(c)));
        [a, b, c, d] = [c_high ^ b ^ key[0], c_low, a_high ^ d ^ key[1], a_low];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    [a, b, c, d]
}

/// The 64 bits of an element that takes two words.
pub(crate) fn long_word(seed: u64, offset: u64, at: usize) -> u64 {
    let words = philox(seed, offset, at as u64 / 2);
    u64::from(words[at % 2 * 2]) << 32 | u64::from(words[at % 2 * 2 + 1])
}

pub(crate) fn unit(dtype: DataType, seed: u64, offset: u64, at: usize) -> f64 {
    match dtype {
        F64 => (long_word(seed, offset, at) >> 11) as f64 / 2f64.powi(53),
        _ => f64::from(philox(seed, offset, at as u64 / 4)[at % 4] >> 8) / 2f64.powi(24),
    }
}

pub(crate) fn standard_normal(dtype: DataType, seed: u64, offset: u64, at: usize) -> f64 {
    let [first, second] = [at & !1, at | 1].map(|at| unit(dtype, seed, offset, at));
    let (sine, cosine) = (TAU * (second - 0.5)).sin_cos();
    (-2.0 * (1.0 - first).ln()).sqrt() * [cosine, sine][at % 2]
}

const SEED: u64 = 0xF123_4567_89AB_CDEF;
const OFFSET: u64 = 0x1_0000_0005;

fn dims_of(trial: &Trial, one_in: usize) -> &'static [usize] {
    if has_turn(trial, one_in) { trial.shape } else { &[3, 0] }
}

fn by_element(dims: &[usize], value: impl Fn(usize) -> f64) -> Array {
    Array { dims: dims.into(), values: (0..dims.iter().product()).map(value).collect() }
}

fn check_rand(trial: &mut Trial) -> Result<()> {
    let (dtype, dims) = (trial.dtype, dims_of(trial, 7));
    let (offset, out) = (trial.input_from(I64, &Array::from_fn(&[1], |_| OFFSET as f64)), trial.output(dtype, dims));
    let (low, high) = ((-1).into(), 3.into());
    trial.run(ops::rand_get_workspace_size(&trial.device, None, SEED as i64, &*offset, low, high, None, &out))?;
    let expected = by_element(dims, |at| 4.0 * unit(dtype, SEED, OFFSET, at) - 1.0).rounded(dtype);
    trial.expect_within(&out, &expected.map(|value| if value < 3.0 { value } else { -1.0 }), 0.0);
    Ok(())
}

fn check_randn(trial: &mut Trial) -> Result<()> {
    let (dtype, dims) = (trial.dtype, dims_of(trial, 7));
    let out = trial.output(dtype, dims);
    trial.run(ops::randn_get_workspace_size(
        &trial.device,
        None,
        SEED as i64,
        OFFSET as i64,
        1.into(),
        0.5.into(),
        None,
        &out,
    ))?;
    trial.expect(&out, &by_element(dims, |at| 1.0 + 0.5 * standard_normal(dtype, SEED, OFFSET, at)));
    Ok(())
}

fn check_randint(trial: &mut Trial) -> Result<()> {
    let (dtype, dims) = (trial.dtype, dims_of(trial, 11));
    let (low, high) = if dtype.is_float() || dtype.is_signed_integer() { (-100, 27) } else { (0, 2) };
    let out = trial.output(dtype, dims);
    trial.run(ops::randint_get_workspace_size(
        &trial.device,
        low.into(),
        high.into(),
        None,
        SEED as i64,
        OFFSET as i64,
        None,
        &out,
    ))?;
    let value = |at| ((i128::from(long_word(SEED, OFFSET, at)) * i128::from(high - low)) >> 64) as f64 + f64::from(low);
    trial.expect_within(&out, &by_element(dims, value), 0.0);
    Ok(())
}

/// Known answers of the authors' library, Random123.
#[test]
fn the_reference_is_philox() {
    assert_eq!(philox(0, 0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(philox(u64::MAX, u64::MAX, u64::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    let digits_of_pi = philox(0x299f_31d0_a409_3822, 0x85a3_08d3_243f_6a88, 0x0370_7344_1319_8a2e);
    assert_eq!(digits_of_pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]);
}

#[test]
fn normal_numbers_have_the_normal_moments() {
    on_first_device_and_gpu(|_, stream| {
        let values = ops::randn(stream, Some(&[100_000]), 1, 0, 0.into(), 1.into(), None)?.to_vec::<f32>()?;
        let moment = |power| values.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / 1e5;
        for (power, expected, margin) in [(1, 0.0, 0.015), (2, 1.0, 0.02), (3, 0.0, 0.05), (4, 3.0, 0.13)] {
            assert!((moment(power) - expected).abs() < margin, "moment {power} is {}", moment(power));
        }
        Ok(())
    });
}

#[test]
fn a_recording_advances_its_offset() {
    on_first_device_and_gpu(|device, stream| {
        let (offset, out) = (device.zeros(I64, &[])?, device.zeros(F32, &[5])?);
        let mut step = stream.record(|stream| {
            execute(ops::rand_get_workspace_size(device, None, 9, &offset, 0.into(), 1.into(), None, &out), stream)?;
            execute(ops::add_get_workspace_size(device, &offset, 1, 1.into(), &offset), stream)
        })?;
        for replay in 0..3 {
            step.replay(stream)?;
            assert_eq!(out.to_vec::<f32>()?, [0, 1, 2, 3, 4].map(|at| unit(F32, 9, replay, at) as f32));
        }
        Ok(())
    });
}

#[test]
fn bad_ranges_and_seeds_are_refused() {
    on_first_device_and_gpu(|device, stream| {
        let size = Some(&[0][..]);
        assert_refused(ops::rand(stream, size, 0, 0, 2.into(), 1.into(), None), &["rand", "`low`", "2 and 1"]);
        assert_refused(ops::rand(stream, None, 0, 0, 0.into(), 1.into(), None), &["`out` or `size`"]);
        assert_refused(ops::rand(stream, size, 0.5, 0, 0.into(), 1.into(), None), &["`seed`", "f64"]);
        let pair = device.zeros(I64, &[2])?;
        assert_refused(ops::rand(stream, size, 0, &pair, 0.into(), 1.into(), None), &["`offset`", "one element"]);
        assert_refused(ops::randn(stream, size, 0, 0, 0.into(), (-1).into(), None), &["`std`", "-1"]);
        for (low, high, dtype) in [(3, 3, I64), (0, 129, I8), (0, 258, BF16), (-(1 << 25), 0, F32)] {
            let refused = ops::randint(stream, low.into(), high.into(), size, 0, 0, Some(dtype));
            assert_refused(refused, &["randint", dtype.name(), &format!("{low} and {high}")]);
        }
        Ok(())
    });
}
