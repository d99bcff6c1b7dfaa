use oparg::DataType::{BF16, F32, I32, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{Random, assert_refused, on_each_device, on_first_device_and_gpu};
use crate::formula::is_tried;
use crate::harness::{Case, FLOATS, is_quick};
use crate::random::philox;
use crate::sort::order_of;

const SHAPES: &[&[usize]] = &[&[12, 301], &[3, 4, 7], &[12, 2500], &[1]];

cases! {
    sample: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_sample };
}

/// A temperature, a `top_k` and a `top_p`.
type Settings = (f64, usize, f64);
const SETTINGS: [Settings; 7] =
    [(1.0, 0, 1.0), (0.5, 5, 1.0), (2.0, 0, 0.75), (0.25, 40, 0.875), (0.0, 0, 1.0), (1.0, 9999, 0.0), (8.0, 3, 0.5)];

/// The token at a random fraction of the kept probability, by a stable sort.
pub(crate) fn drawn(logits: &[f64], (temperature, top_k, top_p): Settings, [high, low, ..]: [u32; 4]) -> usize {
    let mut order = order_of(logits, true);
    if temperature == 0.0 {
        return order[0];
    }
    order.truncate(if top_k == 0 { logits.len() } else { top_k });
    let running = |sum: &mut f64, &token: &usize| {
        *sum += ((logits[token] - logits[order[0]]) / temperature).exp();
        Some(*sum)
    };
    let sums: Vec<_> = order.iter().scan(0.0, running).collect();
    let kept = sums.iter().find(|&&sum| sum >= top_p * sums[sums.len() - 1]).unwrap();
    let fraction = (f64::from(high) + f64::from(low) / 2f64.powi(32)) / 2f64.powi(32);
    order[sums.iter().position(|&sum| sum > fraction * kept).unwrap()]
}

fn check_sample(trial: &mut Trial) -> Result<()> {
    let dims = if is_tried(trial, BF16) { trial.shape } else { &[0, 5] };
    let (rows, tokens) = (&dims[..dims.len() - 1], dims[dims.len() - 1]);
    // Few values make ties at each cut.
    let steps = [4096.0, 2.0][trial.turn % 2];
    let logits = Array::from_fn(dims, |at| match (at[dims.len() - 1] % 9, trial.random.between(-6.0, 6.0)) {
        (8, _) => f64::NEG_INFINITY,
        (_, value) => (value * steps).round() / steps,
    });
    let logits = trial.input_from(trial.dtype, &logits);
    let by_row = |value: &dyn Fn(usize) -> f64| Array {
        dims: rows.into(),
        values: (0..rows.iter().product()).map(value).collect(),
    };
    let settings = |row: usize| SETTINGS[row % SETTINGS.len()];
    let temperature = trial.input_from(F32, &by_row(&|row| settings(row).0));
    let top_k = trial.input_from(I64, &by_row(&|row| settings(row).1 as f64));
    let top_p = trial.input_from(F32, &by_row(&|row| settings(row).2));
    let out = trial.output(if trial.dtype == F32 { I64 } else { I32 }, rows);
    trial.run(ops::sample_get_workspace_size(&trial.device, &logits, 7, 3, &*temperature, &*top_k, &*top_p, &out))?;
    let token =
        |row: usize| drawn(&logits.array.values[row * tokens..][..tokens], settings(row), philox(7, 3, row as u64));
    trial.expect(&out, &by_row(&|row| token(row) as f64));
    Ok(())
}

#[test]
fn draws_from_a_large_vocabulary_with_a_seed_for_each_row() {
    on_each_device(|device, stream| {
        let (tokens, mut random) = (if is_quick(device) { 262_147 } else { 16_387 }, Random::new(1));
        // The second row's likeliest tokens are with few threads, so that too many are left after narrowing.
        let boost = |at: usize| if at >= tokens && at % 4096 < 64 { 60.0 } else { 0.0 };
        let value = |at| boost(at) + (0..3).map(|_| random.between(-9.0, 9.0) as f32).sum::<f32>();
        let values: Vec<_> = (0..2 * tokens).map(value).collect();
        let (logits, seeds) = (device.tensor::<f32>(&[2, tokens], &values)?, device.tensor(&[2], &[11i64, 12])?);
        let wide: Vec<_> = values.iter().copied().map(f64::from).collect();
        for (offset, settings @ (temperature, top_k, top_p)) in
            (0u64..).zip(SETTINGS[2..4].iter().chain(&[(8.0, 50, 0.9)]))
        {
            let found = ops::sample(stream, &logits, &seeds, offset as i64, *temperature, *top_k as i64, *top_p)?;
            let token = |(row, seed)| drawn(row, *settings, philox(seed, offset, 0)) as i64;
            assert_eq!(found.to_vec::<i64>()?, wide.chunks(tokens).zip(11..).map(token).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn tokens_come_as_often_as_their_probabilities_say() {
    on_first_device_and_gpu(|device, stream| {
        let logits = device.tensor(&[5], &[0.1f32, 0.4, 0.05, 0.3, 0.15].map(f32::ln))?.broadcast_to(&[4000, 5])?;
        let found = ops::sample(stream, &logits, 5, 0, 1.0, 4, 0.8)?.to_vec::<i64>()?;
        for (token, share) in (0..).zip([0.0, 0.4, 0.0, 0.3, 0.15]) {
            let (count, expected) = (found.iter().filter(|&&own| own == token).count() as f64, 4000.0 * share / 0.85);
            assert!((count - expected).abs() <= 3.0 * f64::sqrt(expected), "{token} came {count} times");
        }
        Ok(())
    });
}

#[test]
fn bad_rows_and_settings_are_reported() {
    on_first_device_and_gpu(|device, stream| {
        for bad in [[1.0, f32::NAN], [1.0, f32::INFINITY], [f32::NEG_INFINITY; 2]] {
            let out = ops::sample(stream, &device.tensor(&[2, 2], &[[0.0, 99.0], bad].concat())?, 0, 0, 1.0, 0, 1.0)?;
            assert_refused(stream.synchronize(), &["sample", "`logits`", "found 1"]);
            assert_eq!(out.to_vec::<i64>()?, [1, 0]);
        }
        let (logits, pair) = (device.zeros(F32, &[3, 2])?, device.tensor(&[2], &[1f32, 1.0])?);
        let out = ops::sample(stream, &logits, 0, 0, 1.0, 0, &device.tensor(&[3], &[1f32, 1.0, 1.5])?)?;
        assert_refused(out.to_vec::<i64>(), &["`top_p`", "found 2"]);
        assert_refused(ops::sample(stream, &logits, 0, 0, -1.0, 0, 1.0), &["`temperature`", "-1"]);
        assert_refused(ops::sample(stream, &logits, 0, 0, 1.0, -2, 1.0), &["`top_k`", "-2"]);
        assert_refused(ops::sample(stream, &logits, 0, 0, 1.0, 0, f64::NAN), &["`top_p`", "NaN"]);
        assert_refused(ops::sample(stream, &logits, 0, 0, &pair, 0, 1.0), &["`temperature`", "[2]", "[3]"]);
        assert_refused(ops::sample(stream, &logits.narrow(1, 0, 0)?, 0, 0, 1.0, 0, 1.0), &["`logits`", "[3, 0]"]);
        Ok(())
    });
}
