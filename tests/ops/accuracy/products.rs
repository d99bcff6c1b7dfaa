//! Matrix products and convolutions, on every path that computes them.

use oparg::{Result, ops};
use oparg_testing::internal::tries_everything;

use super::data::{rounded, transposed, uniform};
use super::{Meter, has_warps_of_fibers, hold_to_bounds};
use crate::sliding::{Convolution, Role, Sliding};

/// Factors whose products are all positive, as drift needs. Those of the first row are all equal, which is the worst
/// case, and the last row starts with an outlier.
fn factors(meter: &mut Meter, rows: usize, len: usize) -> Vec<f64> {
    let mut values = uniform(&mut meter.random, rows * len, 0.0, 1.0);
    values[(rows - 1) * len] = 1000.0;
    values[..len].fill(rounded(0.3));
    values
}

#[test]
fn products_are_within_their_bounds() {
    hold_to_bounds("products", |meter| {
        for sizes in
            [[1, 2, 1000], [1, 2, meter.long(1 << 20)], [3, 40, meter.long(1 << 14)], [6, 5, meter.long(1 << 18)]]
        {
            matrices(meter, sizes)?;
        }
        let long = meter.long(1 << 16);
        // The direct kernels and then matrix products, each with a long sum for the output, the weight and the input.
        let direct = [(1, 1, long, long - 1), (1, 1, long, 2), (1, 64, 200, 100)];
        let unfolded = [(9, 9, long / 32, long / 32), (9, 9, long / 32, 1), (1, long / 4, 2, 2)];
        for (reads, writes, space, taps) in direct.into_iter().chain(unfolded) {
            let window = Sliding::even(&[space], taps, 1, 1);
            convolutions(meter, Convolution { window, batch: 1, groups: 1, reads, writes, flip: false })?;
        }
        Ok(())
    });
}

fn matrices(meter: &mut Meter, [m, n, k]: [usize; 3]) -> Result<()> {
    meter.case = format!("{m} by {n} by {k}");
    let (stream, left, right) = (meter.stream, factors(meter, m, k), factors(meter, n, k));
    let dot = |row: &[f64], column: &[f64]| row.iter().zip(column).map(|(a, b)| a * b).sum::<f64>();
    let expected: Vec<_> = left.chunks(k).flat_map(|row| right.chunks(k).map(|column| dot(row, column))).collect();
    let (a, weight) = (meter.tensor(&[m, k], &left)?, meter.tensor(&[n, k], &right)?);
    meter.relative("matmul", &ops::matmul(stream, &a, &meter.tensor(&[k, n], &transposed(&right, k))?)?, &expected)?;
    let biased: Vec<_> = expected.iter().map(|sum| sum + 2.0).collect();
    let bias = meter.tensor(&[n], &vec![2.0; n])?;
    meter.relative("linear", &ops::linear(stream, &a, &weight, Some(&bias), Some("relu"))?, &biased)?;
    // Emulated warps are too slow for long sums in these.
    if k > 1000 && has_warps_of_fibers(stream.device()) && !tries_everything() {
        return Ok(());
    }
    let found = ops::scaled_linear(stream, &a, &weight, None, None, Some(&bias), None, None, None, Some("relu"), None)?;
    meter.relative("scaled_linear", &found, &biased)?;

    let [all_rows, all_terms] = [m, k].map(|end| stream.device().tensor(&[1], &[end as i64]));
    let turned = weight.transpose(0, 1)?;
    let found = ops::grouped_matmul(stream, &a, &turned.unsqueeze(0)?, &all_rows?, None, None, false)?;
    meter.relative("grouped_matmul", &found, &expected)?;
    let found = ops::grouped_matmul_grad_weight(stream, &a.transpose(0, 1)?, &turned, &all_terms?, false)?;
    meter.relative("grouped_matmul_grad_weight", &found, &expected)
}

fn convolutions(meter: &mut Meter, convolution: Convolution) -> Result<()> {
    meter.case = format!("{:?}", convolution.dims());
    let (stream, dims, padding) = (meter.stream, convolution.dims(), convolution.window.padding());
    let [input, weight, gradient] = dims.each_ref().map(|dims| factors(meter, 2, dims.iter().product::<usize>()));
    // The first half of each is constant, and the second is not.
    for half in 0..2 {
        let [input, weight, gradient] =
            [&input, &weight, &gradient].map(|all| all.chunks(all.len() / 2).nth(half).unwrap());
        let (x, w, dy) =
            (meter.tensor(&dims[0], input)?, meter.tensor(&dims[1], weight)?, meter.tensor(&dims[2], gradient)?);
        let found = ops::convolution(stream, &x, &w, None, &[], &padding, &[], 1, false)?;
        meter.relative("convolution", &found, &convolution.result(Role::Output, [input, weight]))?;
        let found = ops::convolution_grad_input(stream, &dims[0], &w, &dy, &[], &padding, &[], 1, false)?;
        meter.relative("convolution_grad_input", &found, &convolution.result(Role::Input, [weight, gradient]))?;
        let found = ops::convolution_grad_weight(stream, &x, &dims[1], &dy, &[], &padding, &[], 1, false)?;
        meter.relative("convolution_grad_weight", &found, &convolution.result(Role::Weight, [input, gradient]))?;
    }
    Ok(())
}
