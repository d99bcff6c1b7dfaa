//! `gather`, and the ops that write by index.

use oparg::DataType::{self, BF16, Bool, F32, I8, I32, I64};
use oparg::testing::{Array, Data, Trial, indices};
use oparg::{Result, ops};
use oparg_testing::internal::{executes_kernels, tries_everything};

use crate::common::{assert_refused, execute, is_gpu, on_each_device, on_first_device_and_gpu};
use crate::formula::{assert_holds, is_tried};
use crate::harness::{Case, FLOATS, NUMBERS_AND_BOOL, is_quick};

const SHAPES: &[&[usize]] = &[&[5, 3, 8], &[37], &[6, 16], &[2, 3, 2, 5], &[400, 3]];
/// The dims of a weight, and then those of its indices.
const TABLES: &[&[usize]] = &[&[7, 16, 90], &[3, 5, 4, 300]];

cases! {
    gather: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_gather };
    scatter: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_scatter(trial, false) };
    scatter_add: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: |trial| check_scatter(trial, true) };
    index_put: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_index_put };
    embedding_backward: Case { dtypes: FLOATS, shapes: TABLES, rounds: 1, call: check_embedding };
}

/// Only the sort depends on the size of a warp, so the host's warps are left to the test of long runs.
fn has_elements(trial: &Trial, also: DataType) -> bool {
    is_tried(trial, also)
        && (is_quick(&trial.device) || is_gpu(&trial.device) || !executes_kernels(trial) || tries_everything())
}

fn random_ids(trial: &mut Trial, dims: &[usize], low: f64, count: usize) -> Data {
    let ids = Array::from_fn(dims, |_| low + trial.random.below(count) as f64);
    trial.input_from(if trial.dtype == F32 { I64 } else { I32 }, &ids)
}

/// An axis of the trial's shape, and an index for it that is smaller in the other dims.
fn random_index(trial: &mut Trial, also: DataType) -> (usize, Data) {
    let (shape, axis) = (trial.shape, trial.random.below(trial.shape.len()));
    let mut dims: Vec<_> = shape.iter().map(|&size| size - trial.random.below(2)).collect();
    dims[axis] = if has_elements(trial, also) { 1 + trial.random.below(50) } else { 0 };
    (axis, random_ids(trial, &dims, 0.0, shape[axis]))
}

fn indexed(at: &[usize], axis: usize, index: &Data) -> Vec<usize> {
    [&at[..axis], &[index.array.at(at) as usize], &at[axis + 1..]].concat()
}

fn put(array: &mut Array, at: &[usize], value: f64, adds: bool) {
    let flat = at.iter().zip(&array.dims).fold(0, |flat, (at, size)| flat * size + at);
    array.values[flat] = value + if adds { array.values[flat] } else { 0.0 };
}

fn check_gather(trial: &mut Trial) -> Result<()> {
    let (input, (axis, index)) = (trial.input(trial.shape), random_index(trial, I8));
    let out = trial.output(trial.dtype, index.dims());
    trial.run(ops::gather_get_workspace_size(&trial.device, &input, axis as i64, &index, &out))?;
    trial.expect_within(&out, &Array::from_fn(index.dims(), |at| input.array.at(&indexed(at, axis, &index))), 0.0);
    Ok(())
}

fn check_scatter(trial: &mut Trial, adds: bool) -> Result<()> {
    let (input, (axis, index)) = (trial.input(trial.shape), random_index(trial, if adds { I8 } else { F32 }));
    let src = trial.input(&index.dims().iter().map(|size| size + trial.turn % 2).collect::<Vec<_>>());
    let (out, device, dim) = (trial.output(trial.dtype, trial.shape), &trial.device, axis as i64);
    trial.run(match adds {
        true => ops::scatter_add_get_workspace_size(device, &input, dim, &index, &*src, &out),
        false => ops::scatter_get_workspace_size(device, &input, dim, &index, &*src, None, &out),
    })?;
    let mut expected = input.array.clone();
    indices(index.dims()).for_each(|at| put(&mut expected, &indexed(&at, axis, &index), src.array.at(&at), adds));
    trial.expect(&out, &expected.rounded(trial.dtype));
    Ok(())
}

/// The first index is a column and the second a row, which broadcast.
fn check_index_put(trial: &mut Trial) -> Result<()> {
    let (shape, adds) = (trial.shape, trial.random.below(2) == 0);
    let (count, rows) = (1 + trial.random.below(shape.len().min(2)), if has_elements(trial, F32) { 9 } else { 0 });
    let random = |axis: usize| random_ids(trial, [&[rows, 1][..], &[4]][axis], -(shape[axis] as f64), 2 * shape[axis]);
    let ids: Vec<_> = (0..count).map(random).collect();
    let dims = [&[rows, [1, 4][count - 1]], &shape[count..]].concat();
    let (input, values) = (trial.input(shape), trial.input(&dims[trial.turn % 2..]));
    let (out, tensors) = (trial.output(trial.dtype, shape), ids.iter().map(|ids| &ids.tensor).collect::<Vec<_>>());
    trial.run(ops::index_put_get_workspace_size(&trial.device, &input, &tensors, &*values, adds, &out))?;
    let mut expected = input.array.clone();
    for at in indices(&dims) {
        let picked = ids.iter().zip(shape).map(|(ids, &size)| ids.array.at(&at[..2]).rem_euclid(size as f64) as usize);
        put(&mut expected, &picked.chain(at[2..].iter().copied()).collect::<Vec<_>>(), values.array.at(&at), adds);
    }
    trial.expect(&out, &expected.rounded(trial.dtype));
    Ok(())
}

fn check_embedding(trial: &mut Trial) -> Result<()> {
    let (table, tokens) = (&trial.shape[..2], if has_elements(trial, BF16) { &trial.shape[2..] } else { &[0] });
    let (input, grad_out) = (random_ids(trial, tokens, 0.0, table[0]), trial.input(&[tokens, &table[1..]].concat()));
    let (padding, scales) = ((trial.random.below(2) == 0).then_some(-2), trial.random.below(2) == 0);
    let out = trial.output(trial.dtype, table);
    trial.run(ops::embedding_backward_get_workspace_size(
        &trial.device,
        &grad_out,
        &input,
        table[0],
        padding,
        scales,
        &out,
    ))?;
    let expected = Array::from_fn(table, |at| {
        let counts =
            |&token: &usize| input.array.values[token] == at[0] as f64 && (padding.is_none() || at[0] + 2 != table[0]);
        let terms: Vec<_> =
            (0..input.len()).filter(counts).map(|token| grad_out.array.values[token * table[1] + at[1]]).collect();
        terms.iter().sum::<f64>() / if scales { terms.len().max(1) as f64 } else { 1.0 }
    });
    trial.expect(&out, &expected);
    Ok(())
}

#[test]
fn long_runs_of_one_index_add_up_and_their_last_wins() {
    on_each_device(|device, stream| {
        let count = if is_quick(device) { 70_001 } else { 2500 };
        let ids: Vec<i64> = (0..count).map(|at| [2, 0, 2, 2, at % 997][at as usize % 5]).collect();
        let values: Vec<_> = (0..count).map(|at| (at % 251) as f32).collect();
        let (index, src) = (device.tensor(&[ids.len()], &ids)?, device.tensor(&[ids.len()], &values)?);
        // The larger output has too many places for a table of winners.
        for size in [1000, 70 * ids.len()] {
            let (mut sums, mut last) = (vec![0.0; 1000], vec![0.0; 1000]);
            for (&id, &value) in ids.iter().zip(&values) {
                (sums[id as usize], last[id as usize]) = (sums[id as usize] + value, value);
            }
            let zeros = device.zeros(F32, &[size])?;
            assert_eq!(ops::scatter_add(stream, &zeros, 0, &index, &src)?.narrow(0, 0, 1000)?.to_vec::<f32>()?, sums);
            assert_eq!(ops::scatter(stream, &zeros, 0, &index, &src, None)?.narrow(0, 0, 1000)?.to_vec::<f32>()?, last);
        }
        Ok(())
    });
}

#[test]
fn each_long_row_keeps_the_last_element_for_each_place_and_skips_a_bad_index() {
    on_each_device(|device, stream| {
        let (rows, count, size, bad) = (3, 2100, 8300, 1 << 32);
        let id_at = |at: usize| if at == 5 { bad } else { (at * at % 1009 * 9 % size) as i64 };
        let ids: Vec<_> = (0..rows * count).map(id_at).collect();
        let values: Vec<_> = (0..rows * count).map(|at| 1.0 + at as f32).collect();
        let mut expected = vec![0.0; (rows + 1) * size];
        for (at, &id) in ids.iter().enumerate().filter(|&(_, &id)| id != bad) {
            expected[at / count * size + id as usize] = values[at];
        }
        let (index, src) = (device.tensor(&[rows, count], &ids)?, device.tensor(&[rows, count], &values)?);
        let out = ops::scatter(stream, &device.zeros(F32, &[rows + 1, size])?, 1, &index, &src, None)?;
        assert_refused(stream.synchronize(), &["scatter", &format!("found {bad}")]);
        assert!(out.to_vec::<f32>()? == expected);
        Ok(())
    });
}

#[test]
fn a_repeated_index_moves_rows_and_a_scalar_fills() {
    on_first_device_and_gpu(|device, stream| {
        let (zeros, src) = (device.zeros(F32, &[3, 2])?, device.tensor(&[3, 2], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?);
        let index = device.tensor(&[3, 1], &[2i64, 0, 2])?.broadcast_to(&[3, 2])?;
        assert_holds(&ops::scatter_add(stream, &zeros, 0, &index, &src)?, &[3f32, 4.0, 0.0, 0.0, 6.0, 8.0]);
        assert_holds(&ops::scatter(stream, &src, 0, &index, 9, None)?, &[9f32, 9.0, 3.0, 4.0, 9.0, 9.0]);
        assert_holds(
            &ops::scatter(stream, &src, 0, &index, &src, Some("multiply"))?,
            &[3f32, 8.0, 3.0, 4.0, 25.0, 72.0],
        );
        assert_refused(ops::scatter(stream, &src, 0, &index, 9, Some("mean")), &["`reduce`", "\"mean\""]);
        Ok(())
    });
}

#[test]
fn writing_in_place_copies_nothing() {
    on_first_device_and_gpu(|device, stream| {
        let (cache, row) = (device.zeros(F32, &[3, 1])?, device.tensor(&[1], &[1i64])?);
        for (rows, value) in [(row.clone(), 5), (row.narrow(0, 0, 0)?, 6)] {
            let executor = ops::index_put_get_workspace_size(device, &cache, &[&rows], value, false, &cache)?;
            assert!(!executor.to_string().contains("copy"), "{executor}");
            execute(Ok(executor), stream)?;
            assert_holds(&cache, &[0f32, 5.0, 0.0]);
        }
        Ok(())
    });
}

#[test]
fn a_mask_takes_one_row_for_all_or_one_for_each() {
    on_first_device_and_gpu(|device, stream| {
        let (input, mask) = (device.tensor(&[3, 1], &[1f32, 2.0, 3.0])?, device.tensor(&[3], &[true, false, true])?);
        assert_holds(&ops::index_put(stream, &input, &[&mask], 5, true)?, &[6f32, 2.0, 8.0]);
        assert_holds(&ops::index_put(stream, &input, &[&mask], &input.narrow(0, 1, 2)?, false)?, &[2f32, 2.0, 3.0]);
        let unchanged = ops::index_put(stream, &input, &[&mask], &input, true)?;
        assert_refused(stream.synchronize(), &["index_put", "mask", "`values`", "found 2"]);
        assert_holds(&unchanged, &[1f32, 2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn a_bad_index_is_reported_and_never_used() {
    on_first_device_and_gpu(|device, stream| {
        let (input, src) = (device.tensor(&[2], &[1f32, 2.0])?, device.tensor(&[2], &[10f32, 20.0])?);
        for bad in [2, -3, 1 << 32, i64::MIN] {
            let index = device.tensor(&[2], &[bad, 0])?;
            let reported = |op: &str, out: oparg::Tensor, expected: [f32; 2]| {
                assert_refused(stream.synchronize(), &[op, &format!("found {bad}")]);
                assert_holds(&out, &expected);
            };
            reported("gather", ops::gather(stream, &input, 0, &index)?, [0.0, 1.0]);
            reported("scatter", ops::scatter(stream, &input, 0, &index, &src, None)?, [20.0, 2.0]);
            reported("scatter_add", ops::scatter_add(stream, &input, 0, &index, &src)?, [21.0, 2.0]);
            reported("index_put", ops::index_put(stream, &input, &[&index], &src, false)?, [20.0, 2.0]);
            let gradient = ops::embedding_backward(stream, &src.reshape(&[2, 1])?, &index, 2, None, false)?;
            reported("embedding_backward", gradient, [20.0, 0.0]);
        }
        Ok(())
    });
}

#[test]
fn wrong_dims_and_dtypes_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (matrix, wide) = (device.zeros(F32, &[2, 3])?, device.zeros(I64, &[2, 4])?);
        let (ids, mask) = (device.zeros(I64, &[2])?, device.zeros(Bool, &[3])?);
        assert_refused(ops::gather(stream, &matrix, 0, &wide), &["gather", "`index`", "[2, 3]", "[2, 4]"]);
        assert_refused(ops::gather(stream, &matrix, 0, &ids), &["`index`", "rank", "[2]"]);
        assert_refused(
            ops::scatter(stream, &matrix, 1, &wide, &matrix, None),
            &["scatter", "`index`", "`src`", "[2, 4]"],
        );
        assert_refused(ops::scatter(stream, &matrix, 1, &wide, &wide, None), &["`src`", "f32", "i64"]);
        assert_refused(ops::index_put(stream, &matrix, &[&ids; 3], 0, false), &["`indices`", "1 to 2", "has 3"]);
        assert_refused(
            ops::index_put(stream, &matrix, &[&ids], &matrix.transpose(0, 1)?, false),
            &["`values`", "[3, 2]"],
        );
        assert_refused(ops::index_put(stream, &matrix, &[&mask], 0, false), &["`indices", "first dims", "[3]"]);
        assert_refused(ops::index_put(stream, &matrix, &[&ids, &mask], 0, false), &["`indices", "i64", "bool"]);
        assert_refused(ops::embedding_backward(stream, &matrix, &ids, 4, Some(4), false), &["`padding_idx`", "4 rows"]);
        Ok(())
    });
}
