use oparg::testing::{Array, Trial};
use oparg::{DataType, Result, ops};

use crate::common::{assert_refused, execute, on_first_device_and_gpu};
use crate::harness::{Case, FLOATS};

/// The input's dims, and then the number of pairs.
const SHAPES: &[&[usize]] = &[&[2, 3, 5, 32, 16], &[5, 48, 8], &[3, 2, 7, 3], &[6, 3], &[0, 8, 4], &[3, 4, 0]];

cases! {
    rotary_embedding: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check };
    rotary_embedding_at: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_positions };
}

fn check(trial: &mut Trial) -> Result<()> {
    let ((&pairs, dims), interleaved) = (trial.shape.split_last().unwrap(), trial.random.below(2) == 0);
    let last = dims.len() - 1;
    let table = [&dims[last.saturating_sub(1)..last], &[pairs]].concat();
    let table_dtype = [trial.dtype, DataType::F32][trial.random.below(2)];
    let (cos, sin) = (trial.input_of(table_dtype, &table), trial.input_of(table_dtype, &table));
    let (input, out) = (trial.input(dims), trial.output(trial.dtype, dims));
    trial.run(ops::rotary_embedding_get_workspace_size(&trial.device, &input, &cos, &sin, interleaved, &out))?;
    trial.expect(&out, &rotated(&input.array, [&cos.array, &sin.array], interleaved));
    Ok(())
}

fn check_positions(trial: &mut Trial) -> Result<()> {
    let ((&pairs, dims), interleaved) = (trial.shape.split_last().unwrap(), trial.random.below(2) == 0);
    let last = dims.len() - 1;
    let table_dtype = [trial.dtype, DataType::F32][trial.random.below(2)];
    let (cos, sin) = (trial.input_of(table_dtype, &[11, pairs]), trial.input_of(table_dtype, &[11, pairs]));
    // The heads of a token share its position.
    let by_token: Vec<_> = (0..last).map(|axis| if axis == 1 { 1 } else { dims[axis] }).collect();
    let picks = Array::from_fn(&by_token, |_| trial.random.below(11) as f64);
    let positions = trial.input_from([DataType::I32, DataType::I64][trial.turn % 2], &picks);
    let (input, out) = (trial.input(dims), trial.output(trial.dtype, dims));
    let device = trial.device;
    trial.run(ops::rotary_embedding_at_get_workspace_size(
        &device,
        &input,
        &cos,
        &sin,
        &positions,
        interleaved,
        &out,
    ))?;
    let [cos, sin] = [cos, sin].map(|table| {
        let looked_up = |at: &[usize]| table.array.at(&[picks.at(&at[..last]) as usize, at[last]]);
        Array::from_fn(&[&by_token[..], &[pairs]].concat(), looked_up)
    });
    trial.expect(&out, &rotated(&input.array, [&cos, &sin], interleaved));
    Ok(())
}

fn rotated(input: &Array, [cos, sin]: [&Array; 2], interleaved: bool) -> Array {
    let (last, pairs) = (input.dims.len() - 1, cos.dims[cos.dims.len() - 1]);
    Array::from_fn(&input.dims, |at| {
        let (column, of) = (at[last], |array: &Array, column: usize| array.at(&[&at[..last], &[column]].concat()));
        if column >= 2 * pairs {
            return input.at(at);
        }
        let (pair, partner) =
            if interleaved { (column / 2, column ^ 1) } else { (column % pairs, (column + pairs) % (2 * pairs)) };
        let sign = if partner > column { -1.0 } else { 1.0 };
        input.at(at) * of(cos, pair) + sign * of(input, partner) * of(sin, pair)
    })
}

#[test]
fn a_bad_position_is_reported_and_gives_zeros() {
    on_first_device_and_gpu(|device, stream| {
        let (cos, sin) = (device.tensor(&[2, 1], &[1f32, 0.0])?, device.tensor(&[2, 1], &[0f32, 1.0])?);
        let input = device.tensor(&[2, 3], &[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        for bad in [2, -1, 1i64 << 32] {
            let out = ops::rotary_embedding_at(stream, &input, &cos, &sin, &device.tensor(&[2], &[1, bad])?, false)?;
            assert_refused(stream.synchronize(), &["rotary_embedding_at", "`positions`", &format!("found {bad}")]);
            assert_eq!(out.to_vec::<f32>()?, [-2.0, 1.0, 3.0, 0.0, 0.0, 0.0]);
        }
        Ok(())
    });
}

#[test]
fn a_quarter_turn_is_the_same_in_place() {
    on_first_device_and_gpu(|device, stream| {
        let (cos, sin) = (device.tensor(&[2], &[0f32; 2])?, device.tensor(&[2], &[1f32; 2])?);
        for (interleaved, expected) in [(false, [-3.0, -4.0, 1.0, 2.0, 5.0]), (true, [-2.0, 1.0, -4.0, 3.0, 5.0])] {
            let x = device.tensor(&[5], &[1f32, 2.0, 3.0, 4.0, 5.0])?;
            assert_eq!(ops::rotary_embedding(stream, &x, &cos, &sin, interleaved)?.to_vec::<f32>()?, expected);
            let executor = ops::rotary_embedding_get_workspace_size(device, &x, &cos, &sin, interleaved, &x)?;
            assert_eq!(executor.workspace_size(), 0);
            execute(Ok(executor), stream)?;
            assert_eq!(x.to_vec::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let zeros = |dims: &[usize]| device.zeros(DataType::F32, dims);
        let rotate = |input, cos, sin| ops::rotary_embedding(stream, &zeros(input)?, &zeros(cos)?, &zeros(sin)?, false);
        assert_refused(rotate(&[2, 5], &[3], &[3]), &["rotary_embedding", "`cos`", "at most half", "[3]", "[2, 5]"]);
        assert_refused(rotate(&[], &[1], &[1]), &["`cos`", "`input`", "[]"]);
        assert_refused(rotate(&[2, 4], &[2], &[1]), &["`sin`", "[2]", "[1]"]);
        assert_refused(rotate(&[2, 4], &[3, 2], &[3, 2]), &["`cos`", "[3, 2]", "broadcast"]);
        let (input, halves) = (zeros(&[4])?, device.zeros(DataType::F16, &[2])?);
        assert_refused(ops::rotary_embedding(stream, &input, &halves, &halves, true), &["`cos` must be f32", "f16"]);
        Ok(())
    });
}
