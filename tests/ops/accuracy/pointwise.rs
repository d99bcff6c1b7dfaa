//! Ops that work on each element alone, or only move elements.

use std::f64::consts::{PI, SQRT_2};

use oparg::ops::Operand;
use oparg::{DataType, Op, Result, op_input, ops};

use super::data::{every_magnitude, normal, rounded, uniform};
use super::{Meter, hold_to_bounds};
use crate::sort::order_of;
use crate::unary::erfc;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

type Unary = fn(f64) -> f64;
const UNARY: &[(&Op, Unary)] = &[
    (&ops::NEG, |x| -x),
    (&ops::ABS, f64::abs),
    (&ops::RELU, |x| x.max(0.0)),
    (&ops::LOGICAL_NOT, |x| (x == 0.0).into()),
    (&ops::EXP, f64::exp),
    (&ops::LOG, f64::ln),
    (&ops::SQRT, f64::sqrt),
    (&ops::RSQRT, |x| 1.0 / x.sqrt()),
    (&ops::ERF, |x| if x.abs() < 1e-5 { 2.0 * x / PI.sqrt() } else { 1.0 - erfc(x) }),
    (&ops::TANH, f64::tanh),
    (&ops::SIGMOID, sigmoid),
    (&ops::SILU, |x| x * sigmoid(x)),
    (&ops::GELU, |x| x * erfc(-x / SQRT_2) / 2.0),
];

type Binary = fn(f64, f64) -> f64;
const BINARY: &[(&Op, Binary)] = &[
    (&ops::ADD, |a, b| a + b),
    (&ops::SUB, |a, b| a - b),
    (&ops::MUL, |a, b| a * b),
    (&ops::DIV, |a, b| a / b),
    (&ops::POW, f64::powf),
    (&ops::MAXIMUM, f64::max),
    (&ops::MINIMUM, f64::min),
    (&ops::EQ, |a, b| (a == b).into()),
    (&ops::NE, |a, b| (a != b).into()),
    (&ops::LT, |a, b| (a < b).into()),
    (&ops::LE, |a, b| (a <= b).into()),
    (&ops::GT, |a, b| (a > b).into()),
    (&ops::GE, |a, b| (a >= b).into()),
    (&ops::LOGICAL_AND, |a, b| (a != 0.0 && b != 0.0).into()),
    (&ops::LOGICAL_OR, |a, b| (a != 0.0 || b != 0.0).into()),
    (&ops::LOGICAL_XOR, |a, b| ((a != 0.0) != (b != 0.0)).into()),
];

fn mapped(values: &[f64], function: impl Fn(f64) -> f64) -> Vec<f64> {
    values.iter().map(|&value| function(value)).collect()
}

#[test]
fn pointwise_ops_are_within_their_bounds() {
    hold_to_bounds("pointwise", |meter| {
        let (stream, values) = (meter.stream, every_magnitude(&mut meter.random));
        let x = meter.tensor(&[values.len()], &values)?;
        for &(op, reference) in UNARY {
            meter.relative(op.name(), &op.run(stream, op_input!(&x))?[0], &mapped(&values, reference))?;
        }
        let gelu_tanh = |x: f64| x * sigmoid(2.0 * (2.0 / PI).sqrt() * (x + 0.044715 * x.powi(3)));
        meter.relative("gelu", &ops::gelu(stream, &x, "tanh")?, &mapped(&values, gelu_tanh))?;
        let gated = ops::silu_and_mul(stream, &x, Some(&meter.tensor(&[values.len()], &vec![0.75; values.len()])?))?;
        meter.relative("silu_and_mul", &gated, &mapped(&values, |x| x * sigmoid(x) * 0.75))?;

        // Each value meets any other, a neighbour that all but cancels it, and zero.
        let shuffled = (0..values.len()).map(|_| values[meter.random.below(values.len())]).collect();
        for others in [shuffled, mapped(&values, |x| rounded(x * 1.000001)), vec![0.0; values.len()]] {
            let y = meter.tensor(&[others.len()], &others)?;
            let paired =
                |reference: Binary| -> Vec<_> { values.iter().zip(&others).map(|(&a, &b)| reference(a, b)).collect() };
            for &(op, reference) in BINARY {
                meter.relative(op.name(), &op.run(stream, op_input!(&x, &y))?[0], &paired(reference))?;
            }
            meter.relative(
                "foreach_add",
                &ops::foreach_add(stream, &[&x], &[&y], (-1).into())?[0],
                &paired(|a, b| a - b),
            )?;
            meter.relative("clamp", &ops::clamp(stream, &x, Some(Operand::from(&y)), None)?, &paired(f64::max))?;
            meter.relative("where", &ops::where_(stream, &ops::lt(stream, &x, &y)?, &x, &y)?, &paired(f64::min))?;
        }
        rotary_embedding(meter)?;
        adamw(meter)?;
        block_scaling(meter, &values)
    });
}

fn rotary_embedding(meter: &mut Meter) -> Result<()> {
    let (input, angles) = (normal(&mut meter.random, 512), uniform(&mut meter.random, 256, 0.0, 1e4));
    let (cos, sin) = (mapped(&angles, |angle| rounded(angle.cos())), mapped(&angles, |angle| rounded(angle.sin())));
    let (x, table) = (meter.tensor(&[512], &input)?, |values| meter.tensor(&[256], values));
    let found = ops::rotary_embedding(meter.stream, &x, &table(&cos)?, &table(&sin)?, true)?;
    let turn =
        |(at, pair): (usize, &[f64])| [pair[0] * cos[at] - pair[1] * sin[at], pair[1] * cos[at] + pair[0] * sin[at]];
    let expected: Vec<_> = input.chunks(2).enumerate().flat_map(turn).collect();
    let (cos, sin) = (table(&cos)?.unsqueeze(0)?, table(&sin)?.unsqueeze(0)?);
    let length = |at: usize| input[at].hypot(input[at ^ 1]);
    meter.record("rotary_embedding", &found, &expected, length)?;
    let found =
        ops::rotary_embedding_at(meter.stream, &x, &cos, &sin, &meter.stream.device().tensor(&[], &[0])?, true)?;
    meter.record("rotary_embedding_at", &found, &expected, length)
}

/// A first step, whose bias corrections are the largest. The parameters are 0, so that they do not hide its error.
fn adamw(meter: &mut Meter) -> Result<()> {
    let grads: Vec<_> = (-15..18).map(|exponent| rounded(-1.7 * 10f64.powi(exponent))).collect();
    let (dims, device) = ([grads.len()], meter.stream.device());
    let zeros = || device.zeros(DataType::F32, &dims);
    let (params, means, squares, given) = (zeros()?, zeros()?, zeros()?, meter.tensor(&dims, &grads)?);
    let (lr, step) = (1e-3.into(), 1.into());
    ops::adamw(meter.stream, &[&params], &[&given], &[&means], &[&squares], lr, step, [0.9, 0.99999], 1e-8, 0.01)?;
    meter.relative("adamw", &params, &mapped(&grads, |grad| -1e-3 * grad / (grad.abs() + 1e-8)))?;
    meter.relative("adamw", &means, &mapped(&grads, |grad| 0.1 * grad))?;
    meter.relative("adamw", &squares, &mapped(&grads, |grad| 1e-5 * grad * grad))
}

fn block_scaling(meter: &mut Meter, values: &[f64]) -> Result<()> {
    let (stream, x) = (meter.stream, meter.tensor(&[values.len()], values)?);
    for exponent in [-200.0, -0.5, 3.0, 160.0] {
        let scale = meter.tensor(&[1], &[exponent])?;
        let found = ops::block_dequantize(stream, &x, &scale, &[values.len()], true, DataType::F32)?;
        meter.relative("block_dequantize", &found, &mapped(values, |x| x * f64::exp2(-exponent)))?;
    }
    // Below these, the scales would be subnormal.
    let values: Vec<_> = values.iter().copied().filter(|x| x.abs() > 1e-30).collect();
    let x = meter.tensor(&[values.len()], &values)?;
    let (_, scales) = ops::block_quantize(stream, &x, 32, 0, DataType::F8E4M3, DataType::F32)?;
    let expected: Vec<_> = values.chunks(32).map(|block| super::data::largest_magnitude(block) / 448.0).collect();
    meter.relative("block_quantize", &scales, &expected)
}

#[test]
fn ops_that_move_elements_are_exact() {
    hold_to_bounds("moves", |meter| {
        let (stream, values) = (meter.stream, every_magnitude(&mut meter.random));
        let (len, device) = (values.len(), stream.device());
        let x = meter.tensor(&[len], &values)?;
        meter.relative("copy", &ops::copy(stream, &x, DataType::F32)?, &values)?;
        meter.relative("cat", &ops::cat(stream, &[&x, &x], 0)?, &values.repeat(2))?;
        meter.relative("fill", &ops::fill(stream, values[9].into(), &[2], DataType::F32)?, &[values[9]; 2])?;

        let backwards = device.tensor(&[len], &(0..len as i64).rev().collect::<Vec<_>>())?;
        let reversed: Vec<_> = values.iter().rev().copied().collect();
        meter.relative("index_select", &ops::index_select(stream, &x, 0, &backwards)?, &reversed)?;
        meter.relative("embedding", &ops::embedding(stream, &backwards, &x.reshape(&[len, 1])?)?, &reversed)?;
        meter.relative("gather", &ops::gather(stream, &x, 0, &backwards)?, &reversed)?;
        meter.relative("scatter", &ops::scatter(stream, &x, 0, &backwards, &x, None)?, &reversed)?;

        let order = order_of(&values, true);
        let (sorted, places): (Vec<_>, Vec<_>) = order.iter().map(|&at| (values[at], at as f64)).unzip();
        meter.relative("sort", &ops::sort(stream, &x, 0, true)?.0, &sorted)?;
        meter.relative("argsort", &ops::argsort(stream, &x, 0, true)?, &places)?;
        meter.relative("topk", &ops::topk(stream, &x, 500, 0, true)?.0, &sorted[..500])?;

        let positive: Vec<_> = values.iter().copied().filter(|&value| value > 0.0).collect();
        meter.relative("masked_select", &ops::masked_select(stream, &x, &ops::gt(stream, &x, 0.0)?)?, &positive)?;
        meter.relative("nonzero", &ops::nonzero(stream, &x)?, &(0..len).map(|at| at as f64).collect::<Vec<_>>())
    });
}
