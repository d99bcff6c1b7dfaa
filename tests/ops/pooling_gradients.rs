use oparg::DataType::{F32, I32, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::formula::has_turn;
use crate::harness::{Case, FLOATS};
use crate::pooling::window;
use crate::sliding::{Reached, Sliding};

const SHAPES: &[&[usize]] = &[&[2, 3, 7, 5], &[1, 8, 11], &[2, 1, 4, 3, 5], &[1, 8, 1, 2]];

cases! {
    max_pool_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_max };
    avg_pool_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_avg };
}

/// The settings are drawn this many times for each kernel.
const DRAWS: usize = 8;

fn input_dims(trial: &Trial) -> Vec<usize> {
    [&[if has_turn(trial, 7) { trial.shape[0] } else { 0 }], &trial.shape[1..]].concat()
}

/// Adds each gradient at its index.
pub(crate) fn max_gradient(window: &Sliding, grad_out: &[f64], indices: &[f64]) -> Vec<f64> {
    let (outputs, space) = (window.windows().len(), window.space.iter().product::<usize>());
    let mut sums = vec![0.0; grad_out.len() / outputs * space];
    for at in (0..grad_out.len()).filter(|&at| indices[at] >= 0.0) {
        sums[at / outputs * space + indices[at] as usize] += grad_out[at];
    }
    sums
}

/// Shares each gradient among its window.
pub(crate) fn avg_gradient(window: &Sliding, grad_out: &[f64], counts_padding: bool, divisor: Option<i64>) -> Vec<f64> {
    let (windows, space) = (window.windows(), window.space.iter().product::<usize>());
    let mut sums = vec![0.0; grad_out.len() / windows.len() * space];
    for (at, (gradient, taps)) in grad_out.iter().zip(windows.iter().cycle()).enumerate() {
        let counts = |tap: &&Reached| matches!(tap, Reached::Input(_)) || counts_padding && **tap == Reached::Padding;
        let divisor = divisor.unwrap_or(taps.iter().filter(counts).count() as i64) as f64;
        for &tap in taps {
            if let Reached::Input(offset) = tap {
                sums[at / windows.len() * space + offset] += gradient / divisor;
            }
        }
    }
    sums
}

fn check_max(trial: &mut Trial) -> Result<()> {
    let (dtype, dims) = (trial.dtype, input_dims(trial));
    for draw in 0..DRAWS {
        let (window, input) = (window(trial, 3), Array::from_fn(&dims, |_| trial.random.between(-2.0, 1.0)));
        let pooled = window.output_dims(dims[0], dims[1]);
        let (_, offsets) = window.max_pool(&input.values, draw % 2 == 0, f64::NEG_INFINITY);
        let indices = Array { dims: pooled.clone(), values: offsets };
        let (grad_out, indices) =
            (trial.input(&pooled), trial.input_from(if dtype == F32 { I32 } else { I64 }, &indices));
        let out = trial.output(dtype, &dims);
        trial.run(ops::max_pool_backward_get_workspace_size(
            &trial.device,
            &grad_out,
            &indices,
            &dims,
            &window.taps,
            &window.stride,
            &window.padding(),
            &window.dilation,
            window.ceil_mode,
            &out,
        ))?;
        let values = max_gradient(&window, &grad_out.array.values, &indices.array.values);
        trial.expect(&out, &Array { dims: dims.clone(), values });
    }
    Ok(())
}

fn check_avg(trial: &mut Trial) -> Result<()> {
    let dims = input_dims(trial);
    for draw in 0..DRAWS {
        let (window, counts_padding, divisor) = (window(trial, 1), draw % 2 == 0, (draw == 0).then_some(3));
        let (grad_out, out) = (trial.input(&window.output_dims(dims[0], dims[1])), trial.output(trial.dtype, &dims));
        trial.run(ops::avg_pool_backward_get_workspace_size(
            &trial.device,
            &grad_out,
            &dims,
            &window.taps,
            &window.stride,
            &window.padding(),
            window.ceil_mode,
            counts_padding,
            divisor,
            &out,
        ))?;
        let values = avg_gradient(&window, &grad_out.array.values, counts_padding, divisor);
        trial.expect(&out, &Array { dims: dims.clone(), values });
    }
    Ok(())
}

#[test]
fn an_index_outside_the_input_is_reported_and_wrong_dims_are_refused() {
    on_first_device_and_gpu(|device, stream| {
        let grad_out = device.tensor(&[1, 1, 3], &[1f32, 2.0, 3.0])?;
        let backward = |indices: [i32; 3], length| {
            let indices = device.tensor(&[1, 1, 3], &indices)?;
            ops::max_pool_backward(stream, &grad_out, &indices, &[1, 1, length], &[2], &[], &[], &[], false)
        };
        let out = backward([1, 6, -1], 6)?;
        assert_refused(stream.synchronize(), &["max_pool_backward", "`indices`", "found 6"]);
        assert_eq!(out.to_vec::<f32>()?, [0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
        assert_refused(backward([0; 3], 8), &["`grad_out`", "[1, 1, 4]", "[1, 1, 3]"]);
        assert_refused(backward([0; 3], 0), &["`input_size`", "empty"]);
        Ok(())
    });
}
