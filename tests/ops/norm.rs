use oparg::{DataType, Result, ops};

use crate::array::Array;
use crate::harness::{Case, FLOATS};
use crate::trial::Trial;

/// Rows, and then the normalized dims.
const SHAPES: &[&[usize]] = &[&[5, 768], &[37, 16], &[3, 1023], &[2, 3, 5], &[2, 16400], &[270, 264], &[0, 8], &[4, 1]];

cases! {
    layer_norm: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, true, false) };
    rms_norm: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, false, false) };
    add_layer_norm: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 2, call: |trial| check(trial, true, true) };
    add_rms_norm: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, false, true) };
}

fn check(trial: &mut Trial, centered: bool, adds: bool) -> Result<()> {
    let (dims, shape, dtype, eps) = (trial.shape, &trial.shape[1..], trial.dtype, 1e-3);
    let weight_dtype = if trial.random.below(4) == 0 { DataType::F32 } else { dtype };
    let (input, residual) = (trial.input(dims), trial.input(dims));
    let weight = (trial.random.below(4) > 0).then(|| trial.input_of(weight_dtype, shape));
    let bias = (centered && trial.random.below(4) > 0).then(|| trial.input_of(weight_dtype, shape));
    let (out, sum) =
        (trial.output(dtype, dims), (adds && trial.random.below(3) > 0).then(|| trial.output(dtype, dims)));
    let (device, w, b, s) = (&trial.device, weight.as_deref(), bias.as_deref(), sum.as_deref());
    trial.run(match (centered, adds) {
        (true, false) => ops::layer_norm_get_workspace_size(device, &input, shape, w, b, eps, &out),
        (false, false) => ops::rms_norm_get_workspace_size(device, &input, shape, w, eps, &out),
        (true, true) => ops::add_layer_norm_get_workspace_size(device, &input, &residual, shape, w, b, eps, &out, s),
        (false, true) => ops::add_rms_norm_get_workspace_size(device, &input, &residual, shape, w, eps, &out, s),
    })?;

    let added =
        Array::from_fn(dims, |at| input.array.at(at) + if adds { residual.array.at(at) } else { 0.0 }).rounded(dtype);
    let moments = |row: &[f64]| {
        let mean = if centered { row.iter().sum::<f64>() / row.len() as f64 } else { 0.0 };
        (mean, row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / row.len() as f64)
    };
    let rows: Vec<_> = added.values.chunks(shape.iter().product()).map(moments).collect();
    let expected = Array::from_fn(dims, |at| {
        let (mean, variance) = rows[at[0]];
        let normal = (added.at(at) - mean) / (variance + eps).sqrt();
        normal * weight.as_ref().map_or(1.0, |weight| weight.array.at(at))
            + bias.as_ref().map_or(0.0, |bias| bias.array.at(at))
    });
    trial.expect(&out, &expected);
    sum.iter().for_each(|sum| trial.expect(sum, &added));
    Ok(())
}
