//! Ops that add up gradients.

use oparg::ops;

use super::data::{hard_rows, magnitudes, normal};
use super::hold_to_bounds;
use crate::pooling_gradients::{avg_gradient, max_gradient};
use crate::sliding::Sliding;

#[test]
fn pooling_gradients_are_within_their_bounds() {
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
        meter.record("max_pool_backward", &found, &expected, |at| scales[at])
    });
}
