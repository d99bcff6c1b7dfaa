//! Random numbers and sampling, against the same Philox words.

use oparg::DataType::F32;
use oparg::ops;

use super::data::hard_rows;
use super::hold_to_bounds;
use crate::random::{long_word, philox, standard_normal, unit};
use crate::sample::drawn;

#[test]
fn random_ops_are_within_their_bounds() {
    hold_to_bounds("random", |meter| {
        let (stream, count) = (meter.stream, 1 << 16);
        let size = Some(&[count][..]);
        let each = |value: fn(usize) -> f64| (0..count).map(value).collect::<Vec<_>>();
        let found = ops::rand(stream, size, 1, 2, 0.into(), 1.into(), None)?;
        meter.relative("rand", &found, &each(|at| unit(F32, 1, 2, at)))?;
        let found = ops::randint(stream, 0.into(), (1 << 24).into(), size, 1, 2, Some(F32))?;
        meter.relative("randint", &found, &each(|at| (long_word(1, 2, at) >> 40) as f64))?;
        let (found, normal) =
            (ops::randn(stream, size, 1, 2, 0.into(), 1.into(), None)?, each(|at| standard_normal(F32, 1, 2, at)));
        meter.record("randn", &found, &normal, |at| normal[at].abs().max(1.0))?;

        let rows = hard_rows(&mut meter.random, 1000);
        let found = ops::sample(stream, &meter.tensor(&[rows.len() / 1000, 1000], &rows)?, 1, 2, 0.75, 900, 0.96875)?;
        let token = |(logits, row)| drawn(logits, (0.75, 900, 0.96875), philox(1, 2, row)) as f64;
        meter.relative("sample", &found, &rows.chunks(1000).zip(0..).map(token).collect::<Vec<_>>())
    });
}
