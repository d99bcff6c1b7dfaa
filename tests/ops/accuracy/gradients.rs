//! Ops that add up gradients.

use oparg::{DataType, Result, ops};

use super::data::{hard_rows, magnitudes, normal};
use super::{Meter, hold_to_bounds};
use crate::pooling_gradients::{avg_gradient, max_gradient};
use crate::sliding::Sliding;

#[test]
fn gradients_are_within_their_bounds() {
    hold_to_bounds("gradients", |meter| {
        let (stream, window) = (meter.stream, Sliding::even(&[12, 12], 5, 1, 2));
        let gradients = hard_rows(&mut meter.random, 144);
        let (dims, sizes) = ([1, gradients.len() / 144, 12, 12], magnitudes(&gradients));
        let grad_out = meter.tensor(&dims, &gradients)?;

        let found = ops::avg_pool_backward(stream, &grad_out, &dims, &[5], &[1], &[2], false, false, None)?;
        let [expected, scales] = [&gradients, &sizes].map(|values| avg_gradient(&window, values, false, None));
        meter.record("avg_pool_backward", &found, &expected, |at| scales[at])?;

        let (_, offsets) = window.max_pool(&normal(&mut meter.random, gradients.len()), false, f64::NEG_INFINITY);
        let indices = stream.device().tensor(&dims, &offsets.iter().map(|&at| at as i32).collect::<Vec<_>>())?;
        let found = ops::max_pool_backward(stream, &grad_out, &indices, &dims, &[5], &[1], &[2], &[], false)?;
        let [expected, scales] = [&gradients, &sizes].map(|values| max_gradient(&window, values, &offsets));
        meter.record("max_pool_backward", &found, &expected, |at| scales[at])?;
        sums_by_index(meter)
    });
}

/// All the terms of a row go to one place.
fn sums_by_index(meter: &mut Meter) -> Result<()> {
    let (stream, len) = (meter.stream, meter.long(1 << 15));
    let terms = hard_rows(&mut meter.random, len);
    let ids: Vec<_> = (0..terms.len()).map(|at| (at / len) as i64).collect();
    let totals = |terms: &[f64]| terms.chunks(len).map(|row| row.iter().sum()).collect::<Vec<f64>>();
    let (sums, scales) = (totals(&terms), totals(&magnitudes(&terms)));
    let (src, index) = (meter.tensor(&[terms.len()], &terms)?, stream.device().tensor(&[ids.len()], &ids)?);
    let zeros = stream.device().zeros(DataType::F32, &[sums.len()])?;
    meter.record("scatter_add", &ops::scatter_add(stream, &zeros, 0, &index, &src)?, &sums, |at| scales[at])?;
    meter.record("index_put", &ops::index_put(stream, &zeros, &[&index], &src, true)?, &sums, |at| scales[at])?;
    let found = ops::embedding_backward(stream, &src.unsqueeze(1)?, &index, sums.len(), None, false)?;
    meter.record("embedding_backward", &found, &sums, |at| scales[at])
}
