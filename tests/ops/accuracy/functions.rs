//! The functions of a math library, rounding, and ops on bits.

use oparg::DataType::F32;
use oparg::{op_input, ops};

use super::data::{every_magnitude, rounded, uniform};
use super::hold_to_bounds;
use crate::functions::{BINARY, BITWISE, DIVISIONS, UNARY};

#[test]
fn functions_are_within_their_bounds() {
    hold_to_bounds("functions", |meter| {
        let stream = meter.stream;
        let values = [every_magnitude(&mut meter.random), uniform(&mut meter.random, 1000, -1.0, 1.0)].concat();
        let others: Vec<_> = (0..values.len()).map(|_| values[meter.random.below(values.len())]).collect();
        let (x, y) = (meter.tensor(&[values.len()], &values)?, meter.tensor(&[others.len()], &others)?);
        // These two cross zero where nothing else is special.
        let least_scale = |name| if matches!(name, "lgamma" | "logaddexp") { 1.0 } else { 0.0 };
        for &(op, reference) in UNARY {
            let expected: Vec<_> = values.iter().map(|&x| reference([x])).collect();
            let scale = |at: usize| expected[at].abs().max(least_scale(op.name()));
            meter.record(op.name(), &op.run(stream, op_input!(&x))?[0], &expected, scale)?;
        }
        for &(op, reference) in BINARY.iter().chain(DIVISIONS) {
            let expected: Vec<_> = values.iter().zip(&others).map(|(&a, &b)| reference([a, b])).collect();
            let scale = |at: usize| expected[at].abs().max(least_scale(op.name()));
            meter.record(op.name(), &op.run(stream, op_input!(&x, &y))?[0], &expected, scale)?;
        }
        let expected: Vec<_> = (0..1_000_000).map(|at| rounded(-3.0 + 0.1 * f64::from(at))).collect();
        let found = ops::arange(stream, -3.0, Some(99_996.95), 0.1, Some(F32))?;
        meter.record("arange", &found, &expected, |at| expected[at].abs().max(3.0))?;

        let (whole, counts): (Vec<i32>, Vec<i32>) = (-500..500).map(|at| (at * 131, at % 13)).unzip();
        let (x, y) = (stream.device().tensor(&[1000], &whole)?, stream.device().tensor(&[1000], &counts)?);
        for &(op, reference) in BITWISE {
            let expected: Vec<_> = whole.iter().zip(&counts).map(|(&a, &b)| reference([a.into(), b.into()])).collect();
            meter.relative(op.name(), &op.run(stream, op_input!(&x, &y))?[0], &expected)?;
        }
        let flipped: Vec<_> = whole.iter().map(|&x| f64::from(!x)).collect();
        meter.relative("bitwise_not", &ops::bitwise_not(stream, &x)?, &flipped)
    });
}
