//! The norms and their gradients.

use oparg::{Result, Tensor, ops};

use super::data::{hard_rows, largest_magnitude, normal, transposed};
use super::{Meter, hold_to_bounds};
use crate::common::norms::Norm;

/// Hard rows, and a gradient for them.
struct Rows {
    len: usize,
    values: Vec<f64>,
    gradient: Vec<f64>,
}

impl Rows {
    fn dims(&self) -> [usize; 2] {
        [self.values.len() / self.len, self.len]
    }

    fn reference(&self, parameters: &[usize], centered: bool, eps: f64) -> Norm {
        Norm::new(&self.values, [&self.dims(), &[self.dims()[0], 1], parameters], centered, eps)
    }
}

impl Meter<'_> {
    fn normalized(&mut self, op: &'static str, found: &Tensor, expected: &[f64]) -> Result<()> {
        self.record(op, found, expected, |at| expected[at].abs().max(1.0))
    }

    fn statistics(&mut self, op: &'static str, [mean, rstd]: [&Tensor; 2], norm: &Norm) -> Result<()> {
        self.record(op, mean, &norm.mean, |at| norm.mean[at].abs().max(norm.variance[at].sqrt()))?;
        self.relative(op, rstd, &norm.rstd)
    }

    /// `found` are the gradients of the input, the weight and the bias.
    fn gradients(&mut self, op: &'static str, found: (Tensor, Tensor, Tensor), norm: &Norm, rows: &Rows) -> Result<()> {
        let [input, weight, bias] = norm.backward(&rows.gradient, None);
        let largest = largest_magnitude(&rows.gradient);
        self.record(op, &found.0, &input, |at| norm.rstd[at / rows.len] * largest)?;
        let typical = (rows.values.len() as f64 / weight.len() as f64).sqrt() * largest;
        self.record(op, &found.1, &weight, |at| weight[at].abs().max(typical))?;
        self.record(op, &found.2, &bias, |at| bias[at].abs().max(typical))
    }
}

#[test]
fn norms_are_within_their_bounds() {
    hold_to_bounds("norms", |meter| {
        // Without `eps`, only the data gives the tiny rows a scale.
        for (len, eps) in [(37, 1e-5), (1024, 0.0), (meter.long(1 << 15).max(9000), 1e-5)] {
            meter.case = format!("rows of {len}");
            let mut values = hard_rows(&mut meter.random, len);
            if eps == 0.0 {
                // This row is constant, and would be 0 over 0.
                values.drain(len..2 * len);
            }
            let rows = Rows { len, gradient: normal(&mut meter.random, values.len()), values };
            row_norms(meter, &rows, eps)?;
            batch_norm(meter, &rows, eps)?;
        }
        Ok(())
    });
}

fn row_norms(meter: &mut Meter, rows: &Rows, eps: f64) -> Result<()> {
    let (stream, shape) = (meter.stream, &[rows.len]);
    let (x, dy) = (meter.tensor(&rows.dims(), &rows.values)?, meter.tensor(&rows.dims(), &rows.gradient)?);
    let zeros = stream.device().zeros(x.dtype(), x.dims())?;

    let norm = rows.reference(shape, true, eps);
    let expected = norm.forward(None, None);
    meter.normalized("layer_norm", &ops::layer_norm(stream, &x, shape, None, None, eps)?, &expected)?;
    let (out, sum) = ops::add_layer_norm(stream, &x, &zeros, shape, None, None, eps)?;
    meter.normalized("add_layer_norm", &out, &expected)?;
    meter.relative("add_layer_norm", &sum, &rows.values)?;
    let (out, mean, rstd) = ops::native_layer_norm(stream, &x, shape, None, None, eps)?;
    meter.normalized("native_layer_norm", &out, &expected)?;
    meter.statistics("native_layer_norm", [&mean, &rstd], &norm)?;
    let found = ops::layer_norm_backward(stream, &dy, &x, shape, None, None, eps)?;
    meter.gradients("layer_norm_backward", found, &norm, rows)?;

    let norm = rows.reference(shape, false, eps);
    let expected = norm.forward(None, None);
    meter.normalized("rms_norm", &ops::rms_norm(stream, &x, shape, None, eps)?, &expected)?;
    meter.normalized("add_rms_norm", &ops::add_rms_norm(stream, &x, &zeros, shape, None, eps)?.0, &expected)?;
    let (out, rstd) = ops::native_rms_norm(stream, &x, shape, None, None, eps)?;
    meter.normalized("native_rms_norm", &out, &expected)?;
    meter.relative("native_rms_norm", &rstd, &norm.rstd)?;
    let found = ops::rms_norm_backward(stream, &dy, &x, shape, None, None, eps)?;
    meter.gradients("rms_norm_backward", found, &norm, rows)
}

/// Each row is a channel, which lies first or last in memory.
fn batch_norm(meter: &mut Meter, rows: &Rows, eps: f64) -> Result<()> {
    let (stream, [channels, len]) = (meter.stream, rows.dims());
    let norm = rows.reference(&[channels, 1], true, eps);
    let (expected, dy) = (norm.forward(None, None), meter.tensor(&[1, channels, len], &rows.gradient)?);
    let channels_last = meter.tensor(&[1, len, channels], &transposed(&rows.values, len))?.transpose(1, 2)?;
    for x in [meter.tensor(&[1, channels, len], &rows.values)?, channels_last] {
        let (out, saved, _) = ops::batch_norm(stream, &x, None, None, None, true, 0.1, eps)?;
        let (mean, rstd) = saved.unwrap();
        meter.normalized("batch_norm", &out, &expected)?;
        meter.statistics("batch_norm", [&mean, &rstd], &norm)?;
        meter.gradients(
            "batch_norm_backward",
            ops::batch_norm_backward(stream, &dy, &x, None, None, eps)?,
            &norm,
            rows,
        )?;
    }

    // Here the outputs and the gradient have their channels last too.
    let [x, dy] = [&rows.values, &rows.gradient].map(|values| meter.tensor(&[len, channels], &transposed(values, len)));
    let (x, dy) = (x?, dy?);
    let out = ops::batch_norm(stream, &x, None, None, None, true, 0.1, eps)?.0;
    meter.normalized("batch_norm", &out.transpose(0, 1)?, &expected)?;
    let (grad_input, grad_weight, grad_bias) = ops::batch_norm_backward(stream, &dy, &x, None, None, eps)?;
    meter.gradients("batch_norm_backward", (grad_input.transpose(0, 1)?, grad_weight, grad_bias), &norm, rows)
}
