use oparg::DataType::{self, BF16, F32, F64, I8, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{Random, assert_refused, is_gpu, on_each_device, on_first_device_and_gpu};
use crate::formula::{NUMBERS, assert_holds, is_tried};
use crate::harness::{Case, NUMBERS_AND_BOOL, is_quick};

const SHAPES: &[&[usize]] = &[&[2, 4200], &[70, 33], &[3, 4, 5], &[1], &[2100, 2], &[3, 0]];

cases! {
    sort: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check(trial, "sort", F64) };
    argsort: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check(trial, "argsort", I8) };
    topk: Case { dtypes: NUMBERS, shapes: SHAPES, rounds: 1, call: |trial| check(trial, "topk", BF16) };
}

/// The indices of a stable sort, for values without NaN.
pub(crate) fn order_of(values: &[f64], is_descending: bool) -> Vec<usize> {
    let sign = if is_descending { -1.0 } else { 1.0 };
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| (sign * values[a]).partial_cmp(&(sign * values[b])).unwrap());
    order
}

fn check(trial: &mut Trial, op: &str, also: DataType) -> Result<()> {
    let dims = if is_tried(trial, also) { trial.shape } else { &[3, 0] };
    let longest = (0..dims.len()).max_by_key(|&axis| dims[axis]).unwrap();
    let axis = if dims.len() == 3 { trial.random.below(3) } else { longest };
    let (input, is_descending) = (trial.input(dims), trial.random.below(2) == 0);
    let mut kept = dims.to_vec();
    if op == "topk" {
        kept[axis] = 1 + trial.random.below(dims[axis].min(60));
    }
    let inner = dims[axis + 1..].iter().product::<usize>();
    let element = |line: usize, at: usize| input.array.values[(line / inner * dims[axis] + at) * inner + line % inner];
    let line_order = |line| order_of(&(0..dims[axis]).map(|at| element(line, at)).collect::<Vec<_>>(), is_descending);
    let orders: Vec<_> = (0..input.len() / dims[axis]).map(line_order).collect();
    let expected = |value: &dyn Fn(usize, usize) -> f64| {
        let line_of = |flat: usize| flat / inner / kept[axis] * inner + flat % inner;
        let each = |flat| value(line_of(flat), orders[line_of(flat)][flat / inner % kept[axis]]);
        Array { dims: kept.clone(), values: (0..kept.iter().product()).map(each).collect() }
    };

    let (values, indices) = ((op != "argsort").then(|| trial.output(trial.dtype, &kept)), trial.output(I64, &kept));
    let (device, dim) = (&trial.device, axis as i64 - (trial.turn % 2 * dims.len()) as i64);
    trial.run(match (op, &values) {
        (_, None) => ops::argsort_get_workspace_size(device, &input, dim, is_descending, &indices),
        ("sort", Some(values)) => ops::sort_get_workspace_size(device, &input, dim, is_descending, values, &indices),
        (_, Some(values)) => {
            ops::topk_get_workspace_size(device, &input, kept[axis], dim, is_descending, values, &indices)
        }
    })?;
    trial.expect(&indices, &expected(&|_, index| index as f64));
    if let Some(values) = values {
        trial.expect_within(&values, &expected(&element), 0.0);
    }
    Ok(())
}

#[test]
fn long_rows_with_many_ties_keep_their_order() {
    on_each_device(|device, stream| {
        let mut random = Random::new(3);
        for (rows, length) in [(1, if is_quick(device) { 300_007 } else { 17_001 }), (3, 4097), (37, 100), (300, 3)] {
            let values: Vec<_> = (0..rows * length).map(|_| random.below(length / 3 + 1) as f64 - 20.0).collect();
            let input =
                device.tensor(&[rows, length], &values.iter().map(|&value| value as f32).collect::<Vec<_>>())?;
            let orders: Vec<_> = values.chunks(length).map(|row| order_of(row, true)).collect();
            let first = |k: usize| orders.iter().flat_map(|order| &order[..k]).map(|&at| at as i64).collect::<Vec<_>>();
            assert!(ops::argsort(stream, &input, 1, true)?.to_vec::<i64>()? == first(length), "rows of {length}");
            for k in [1, length / 100, length / 5] {
                assert!(ops::topk(stream, &input, k, 1, true)?.1.to_vec::<i64>()? == first(k), "{k} of {length}");
            }
        }
        Ok(())
    });
}

#[test]
fn long_rows_of_short_keys_keep_their_order() {
    on_each_device(|device, stream| {
        let (mut random, length) =
            (Random::new(4), if is_quick(device) && is_gpu(device) { 9_000_001 } else { 16_500 });
        // The largest key is also what pads a tile.
        let keys: Vec<_> = (0..2 * length).map(|_| (32767 - 131 * random.below(500) as i32) as i16).collect();
        let (values, indices) = ops::sort(stream, &device.tensor(&[2, length], &keys)?, 1, false)?;
        let mut order: Vec<_> = (0..2 * length).collect();
        order.sort_by_key(|&at| (at / length, keys[at]));
        assert!(indices.to_vec::<i64>()? == Vec::from_iter(order.iter().map(|at| (at % length) as i64)));
        assert!(values.to_vec::<i16>()? == Vec::from_iter(order.iter().map(|&at| keys[at])));
        Ok(())
    });
}

#[test]
fn nan_is_the_largest_and_zeros_are_equal_but_keep_their_signs() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[6], &[0.0, -f32::NAN, f32::INFINITY, -0.0, f32::NAN, f32::NEG_INFINITY])?;
        let (values, indices) = ops::sort(stream, &input, 0, false)?;
        assert_holds(&values, &[f32::NEG_INFINITY, 0.0, -0.0, f32::INFINITY, f32::NAN, f32::NAN]);
        assert_holds(&indices, &[5i64, 0, 3, 2, 1, 4]);
        assert_holds(&ops::topk(stream, &input, 5, 0, true)?.1, &[1i64, 4, 2, 0, 3]);
        assert_holds(&ops::sort(stream, &device.tensor(&[], &[7f32])?, -1, true)?.0, &[7f32]);
        assert_refused(ops::topk(stream, &input, 7, 0, true), &["topk", "`k`", "at most 6", "7"]);
        assert_refused(ops::sort(stream, &device.zeros(F32, &[2])?, 1, true), &["sort", "`dim`", "1"]);
        Ok(())
    });
}
