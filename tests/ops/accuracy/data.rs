//! Hard data. Every value is exactly an f32.

use std::f64::consts::TAU;

use crate::common::Random;

pub(super) fn rounded(value: f64) -> f64 {
    f64::from(value as f32)
}

pub(super) fn uniform(random: &mut Random, len: usize, low: f64, high: f64) -> Vec<f64> {
    (0..len).map(|_| rounded(random.between(low, high))).collect()
}

pub(super) fn normal(random: &mut Random, len: usize) -> Vec<f64> {
    let mut draw = || (-2.0 * (1.0 - random.between(0.0, 1.0)).ln()).sqrt() * random.between(0.0, TAU).cos();
    (0..len).map(|_| rounded(draw())).collect()
}

pub(super) fn magnitudes(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.abs()).collect()
}

pub(super) fn largest_magnitude(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |largest, value| value.abs().max(largest))
}

/// Rows of `len` elements, one after another, of each kind that is hard to add up. A short row also comes with an
/// outlier in each place.
pub(super) fn hard_rows(random: &mut Random, len: usize) -> Vec<f64> {
    let noise = normal(random, len);
    let changes: [fn(f64) -> f64; 5] = [|x| x + 1e4, |_| 0.1, |x| x.abs() * 1e20, |x| x * 1e30, |x| (x + 3.0) * 1e-30];
    let mut rows: Vec<_> = changes.iter().flat_map(|change| noise.iter().map(|&x| rounded(change(x)))).collect();
    let places = if len < 100 { (0..len).collect() } else { vec![0, len / 2, len - 1] };
    for place in places {
        rows.extend(noise.iter().enumerate().map(|(at, &x)| if at == place { 1000.0 } else { x }));
    }
    rows
}

/// Values of every magnitude and both signs, and many in the ranges where activations have their tails.
pub(super) fn every_magnitude(random: &mut Random) -> Vec<f64> {
    let powers = (-149..127).flat_map(|exponent| [2f64.powi(exponent), -(2f64.powi(exponent))]);
    let mut values: Vec<_> = powers.map(|power| rounded(power * random.between(1.0, 2.0))).collect();
    values.extend(uniform(random, 1000, -15.0, 15.0));
    values.extend(uniform(random, 1000, -110.0, 110.0));
    values
}

/// A row-major matrix with `columns`, turned over.
pub(super) fn transposed(values: &[f64], columns: usize) -> Vec<f64> {
    (0..columns).flat_map(|column| values[column..].iter().step_by(columns).copied()).collect()
}
