use oparg::DataType::{BF16, F32, I32, I64};
use oparg::testing::{Array, Data, Trial};
use oparg::{Result, ops};

use crate::common::{assert_close, assert_refused, on_first_device_and_gpu};
use crate::formula::is_tried;
use crate::harness::{Case, FLOATS};

const SHAPES: &[&[usize]] = &[&[9, 1003], &[70, 10], &[2, 5, 3, 2], &[37], &[2, 4200]];

cases! {
    cross_entropy: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, false) };
    cross_entropy_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, true) };
}

const IGNORED: i64 = -7;

/// A row's loss and its gradient, given each class's weight times its smoothed probability.
pub(crate) fn loss_and_gradient(logits: &[f64], shares: &[f64]) -> (f64, Vec<f64>) {
    let largest = logits.iter().copied().fold(f64::MIN, f64::max);
    let log_sum = logits.iter().map(|logit| (logit - largest).exp()).sum::<f64>().ln();
    let (logs, total) = (logits.iter().map(|logit| logit - largest - log_sum), shares.iter().sum::<f64>());
    let loss = logs.clone().zip(shares).map(|(log, share)| -log * share).sum();
    (loss, logs.zip(shares).map(|(log, share)| total * log.exp() - share).collect())
}

struct Call {
    input: Data,
    target: Data,
    weight: Option<Data>,
    smoothing: f64,
}

impl Call {
    /// Each position's loss, the gradient of their sum, and what their mean is divided by.
    fn reference(&self, classes: usize, space: usize) -> (Vec<f64>, Vec<f64>, f64) {
        let (logits, target) = (&self.input.array.values, &self.target.array.values);
        let weight = |class: usize| self.weight.as_ref().map_or(1.0, |weight| weight.array.values[class]);
        let (mut losses, mut gradient, mut divisor) = (vec![], vec![0.0; logits.len()], 0.0);
        for position in 0..logits.len() / classes {
            let place = |class: usize| (position / space * classes + class) * space + position % space;
            let index = (!self.target.dtype().is_float()).then(|| target[position] as i64);
            if index == Some(IGNORED) {
                losses.push(0.0);
                continue;
            }
            let chance =
                |class: usize| index.map_or_else(|| target[place(class)], |index| (index == class as i64).into());
            let share =
                |class| weight(class) * ((1.0 - self.smoothing) * chance(class) + self.smoothing / classes as f64);
            let (row, shares): (Vec<_>, Vec<_>) =
                (0..classes).map(|class| (logits[place(class)], share(class))).unzip();
            let (loss, slopes) = loss_and_gradient(&row, &shares);
            losses.push(loss);
            slopes.into_iter().enumerate().for_each(|(class, slope)| gradient[place(class)] = slope);
            divisor += index.map_or(1.0, |index| weight(index as usize));
        }
        (losses, gradient, divisor)
    }
}

fn check(trial: &mut Trial, is_backward: bool) -> Result<()> {
    let (dtype, dims) = (trial.dtype, if is_tried(trial, BF16) { trial.shape } else { &[0, 3] });
    let mut positions = dims.to_vec();
    let (classes, space) = (positions.remove(usize::from(dims.len() > 1)), dims.iter().skip(2).product::<usize>());
    let mut fractions = |dims: &[usize]| Array::from_fn(dims, |_| trial.random.between(0.1, 1.0));
    let (chances, weights) = (fractions(dims), fractions(&[classes]));
    let ids = Array::from_fn(&positions, |at| match at.last() {
        Some(1) => IGNORED as f64,
        _ => trial.random.below(classes) as f64,
    });
    let call = Call {
        input: trial.input(dims),
        target: match dtype {
            F32 => trial.input_from(I64, &ids),
            _ if trial.turn.is_multiple_of(2) => trial.input_from(I32, &ids),
            _ => trial.input_from(dtype, &chances),
        },
        weight: (trial.random.below(2) == 0).then(|| trial.input_from(dtype, &weights)),
        smoothing: [0.0, 0.25][trial.random.below(2)],
    };
    let (losses, gradient, divisor) = call.reference(classes, space);
    let reduction = if dims[0] == 0 { "none" } else { ["mean", "sum", "none"][trial.random.below(3)] };
    let divisor = if reduction == "mean" { divisor } else { 1.0 };
    let loss = match reduction {
        "none" => Array { dims: positions, values: losses },
        _ => Array { dims: vec![], values: vec![losses.iter().sum::<f64>() / divisor] },
    };

    let (Call { input, target, weight, smoothing }, device) = (&call, trial.device);
    let weight = weight.as_deref();
    if !is_backward {
        let out = trial.output(dtype, &loss.dims);
        trial.run(ops::cross_entropy_get_workspace_size(
            &device, input, target, weight, IGNORED, reduction, *smoothing, &out,
        ))?;
        trial.expect(&out, &loss);
        return Ok(());
    }
    let (grad_out, out) = (trial.input(&loss.dims), trial.output(dtype, dims));
    trial.run(ops::cross_entropy_backward_get_workspace_size(
        &device, &grad_out, input, target, weight, IGNORED, reduction, *smoothing, &out,
    ))?;
    let scale =
        |at: usize| grad_out.array.values[(at / space / classes * space + at % space) % grad_out.len()] / divisor;
    let values = gradient.iter().enumerate().map(|(at, slope)| slope * scale(at)).collect();
    trial.expect(&out, &Array { dims: dims.into(), values });
    Ok(())
}

#[test]
fn masked_logits_and_ignored_or_bad_targets_count_for_nothing() {
    on_first_device_and_gpu(|device, stream| {
        let rows = [[f32::NEG_INFINITY, 3.0, 3.0], [f32::NAN; 3], [1.0, 2.0, 3.0]];
        let (input, one) = (device.tensor(&[3, 3], rows.as_flattened())?, device.tensor(&[], &[1f32])?);
        let target = device.tensor(&[3], &[1i64, -100, 3])?;
        let loss = ops::cross_entropy(stream, &input, &target, None, -100, "mean", 0.0)?;
        assert_refused(stream.synchronize(), &["cross_entropy", "`target`", "found 3"]);
        assert_close(&loss.to_vec()?, &[2f32.ln()], 1e-6);
        let gradient = ops::cross_entropy_backward(stream, &one, &input, &target, None, -100, "mean", 0.0)?;
        assert_refused(stream.synchronize(), &["cross_entropy_backward", "found 3"]);
        assert_close(&gradient.to_vec()?, &[0.0, -0.5, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], 1e-6);
        let of_none = ops::cross_entropy(stream, &input, &device.zeros(I64, &[3])?, None, 0, "mean", 0.0)?;
        assert_close(&of_none.to_vec()?, &[f32::NAN], 0.0);
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (input, ids) = (device.zeros(F32, &[2, 3])?, device.zeros(I64, &[2])?);
        let loss = |target, weight, ignored, reduction, smoothing| {
            ops::cross_entropy(stream, &input, target, weight, ignored, reduction, smoothing)
        };
        let (long, short) = (device.zeros(I64, &[3])?, device.zeros(F32, &[2])?);
        assert_refused(loss(&long, None, -1, "sum", 0.0), &["cross_entropy", "`target`", "[2]", "[3]"]);
        assert_refused(loss(&ids, Some(&short), -1, "sum", 0.0), &["`weight`", "[3]", "[2]"]);
        assert_refused(loss(&ids, None, -1, "max", 0.0), &["`reduction`", "\"max\""]);
        assert_refused(loss(&ids, None, -1, "sum", 1.5), &["`label_smoothing`", "1.5"]);
        assert_refused(loss(&input, None, 1, "sum", 0.0), &["`ignore_index`", "probabilities", "1"]);
        Ok(())
    });
}
