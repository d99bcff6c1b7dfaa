//! Reductions, pooling and softmax.

use oparg::{DataType, Result, Tensor, ops};

use super::data::{hard_rows, largest_magnitude, magnitudes, normal, rounded, transposed, uniform};
use super::{Meter, hold_to_bounds};
use crate::cross_entropy::loss_and_gradient;
use crate::sort::order_of;

/// The rows as a matrix twice: with the elements of a row as neighbours, and with those of a column.
fn both_layouts(meter: &Meter, rows: &[f64], len: usize) -> Result<[Tensor; 2]> {
    let count = rows.len() / len;
    Ok([meter.tensor(&[count, len], rows)?, meter.tensor(&[len, count], &transposed(rows, len))?.transpose(0, 1)?])
}

fn per_row(rows: &[f64], len: usize, reduce: impl Fn(&[f64]) -> f64) -> Vec<f64> {
    rows.chunks(len).map(reduce).collect()
}

fn running_sums(rows: &[f64], len: usize) -> Vec<f64> {
    let mut sums = rows.to_vec();
    (0..sums.len()).filter(|at| at % len > 0).for_each(|at| sums[at] += sums[at - 1]);
    sums
}

fn highest(row: &[f64]) -> f64 {
    row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn first_highest(row: &[f64]) -> usize {
    let peak = highest(row);
    row.iter().position(|&value| value == peak).unwrap()
}

fn norm(row: &[f64], ord: f64) -> f64 {
    let unit = largest_magnitude(row);
    row.iter().map(|value| (value.abs() / unit).powf(ord)).sum::<f64>().powf(1.0 / ord) * unit
}

#[test]
fn reductions_are_within_their_bounds() {
    hold_to_bounds("reductions", |meter| {
        let stream = meter.stream;
        for len in [37, meter.long(1 << 16)] {
            meter.case = format!("rows of {len}");
            let rows = hard_rows(&mut meter.random, len);
            let sums = per_row(&rows, len, |row| row.iter().sum());
            let scales = per_row(&magnitudes(&rows), len, |row| row.iter().sum());
            let means: Vec<_> = sums.iter().map(|sum| sum / len as f64).collect();
            let (peaks, places) = (per_row(&rows, len, highest), per_row(&rows, len, |row| first_highest(row) as f64));
            let lowest = per_row(&rows, len, |row| row.iter().copied().fold(f64::INFINITY, f64::min));
            let lows = per_row(&rows, len, |row| order_of(row, false)[0] as f64);
            let [running, running_scales] = [&rows, &magnitudes(&rows)].map(|rows| running_sums(rows, len));
            let norms = [1.0, 2.0, 0.5, 30.0, -2.0].map(|ord| (ord, per_row(&rows, len, |row| norm(row, ord))));
            for x in both_layouts(meter, &rows, len)? {
                meter.record("sum", &ops::sum(stream, &x, &[1], false)?, &sums, |at| scales[at])?;
                meter.record("mean", &ops::mean(stream, &x, &[1], false)?, &means, |at| scales[at] / len as f64)?;
                meter.relative("amax", &ops::amax(stream, &x, &[1], false)?, &peaks)?;
                meter.relative("amin", &ops::amin(stream, &x, &[1], false)?, &lowest)?;
                meter.relative("argmax", &ops::argmax(stream, &x, Some(1), false)?, &places)?;
                meter.relative("argmin", &ops::argmin(stream, &x, Some(1), false)?, &lows)?;
                meter.record("cumsum", &ops::cumsum(stream, &x, 1, None)?, &running, |at| running_scales[at])?;
                for (ord, expected) in &norms {
                    meter.relative("vector_norm", &ops::vector_norm(stream, &x, *ord, &[1], false)?, expected)?;
                }
                let planes = x.unsqueeze(0)?;
                let pooled = ops::avg_pool(stream, &planes, &[len], &[], &[], false, true, None)?;
                meter.record("avg_pool", &pooled, &means, |at| scales[at] / len as f64)?;
                meter.relative(
                    "max_pool",
                    &ops::max_pool(stream, &planes, &[len], &[], &[], &[], false, false)?.0,
                    &peaks,
                )?;
            }

            // Taken in order, the first two factors underflow in f32 and the last two overflow.
            let mut factors = uniform(&mut meter.random, len, 0.999, 1.001);
            factors[..2].fill(rounded(1e-30));
            factors[len - 2..].fill(rounded(1e30));
            let found = ops::prod(stream, &meter.tensor(&[len], &factors)?, &[], false)?;
            meter.relative("prod", &found, &[factors.iter().product()])?;
        }
        Ok(())
    });
}

/// The powers other than the largest are summed apart, so that f64 does not cancel either.
fn log_softmax(row: &[f64]) -> Vec<f64> {
    let top = first_highest(row);
    let others = row.iter().enumerate().filter(|&(at, _)| at != top);
    let norm = others.map(|(_, value)| (value - row[top]).exp()).sum::<f64>().ln_1p();
    row.iter().map(|value| value - row[top] - norm).collect()
}

#[test]
fn softmax_is_within_its_bounds() {
    hold_to_bounds("softmax", |meter| {
        for len in [3, 1000, meter.long(1 << 16).max(20_000)] {
            meter.case = format!("rows of {len}");
            let mut rows = hard_rows(&mut meter.random, len);
            // One element, or a tie of two, that leaves the others far in the tail.
            for (places, lead) in [([0, 0], 30.0), ([len - 1, len - 1], 70.0), ([0, len - 1], 30.0)] {
                let mut row = normal(&mut meter.random, len);
                places.into_iter().for_each(|place| row[place] = lead);
                rows.extend(row);
            }
            let logs: Vec<_> = rows.chunks(len).flat_map(log_softmax).collect();
            let x = meter.tensor(&[rows.len() / len, len], &rows)?;
            meter.relative("log_softmax", &ops::log_softmax(meter.stream, &x, 1)?, &logs)?;
            let powers: Vec<_> = logs.iter().map(|log| log.exp()).collect();
            meter.relative("softmax", &ops::softmax(meter.stream, &x, 1)?, &powers)?;
            cross_entropy(meter, &x, &rows)?;
        }
        Ok(())
    });
}

/// Each row's class is the first.
fn cross_entropy(meter: &mut Meter, x: &Tensor, rows: &[f64]) -> Result<()> {
    let (stream, count, len) = (meter.stream, x.dims()[0], x.dims()[1]);
    let (target, ones) = (stream.device().zeros(DataType::I64, &[count])?, meter.tensor(&[count], &vec![1.0; count])?);
    for smoothing in [0.0, 0.125] {
        let mut shares = vec![smoothing / len as f64; len];
        shares[0] += 1.0 - smoothing;
        let (losses, gradients): (Vec<_>, Vec<_>) = rows.chunks(len).map(|row| loss_and_gradient(row, &shares)).unzip();
        let found = ops::cross_entropy(stream, x, &target, None, -1, "none", smoothing)?;
        meter.record("cross_entropy", &found, &losses, |at| losses[at].max(1.0))?;
        let found = ops::cross_entropy_backward(stream, &ones, x, &target, None, -1, "none", smoothing)?;
        meter.record("cross_entropy_backward", &found, &gradients.concat(), |_| 1.0)?;
    }
    Ok(())
}
