use oparg::testing::{Array, Trial};
use oparg::{DataType, Geometry, Result, Tensor, ops};

use crate::common::{assert_refused, execute, on_each_device, on_first_device_and_gpu};
use crate::harness::{Case, NUMBERS_AND_BOOL};

cases! {
    cat: Case {
        dtypes: NUMBERS_AND_BOOL,
        shapes: &[&[37], &[5, 16], &[3, 2, 7], &[3, 0], &[2, 3, 2, 16], &[70, 131]],
        rounds: 2,
        call: check,
    };
}

fn check(trial: &mut Trial) -> Result<()> {
    let (mut dims, axis) = (trial.shape.to_vec(), trial.random.below(trial.shape.len()));
    let (mut parts, mut sources) = (Vec::new(), Vec::new());
    for part in 0..[2, 3, 1, 7][trial.turn % 4] {
        dims[axis] = trial.shape[axis] * [1, 2, 0, 1][part % 4];
        parts.push(trial.input(&dims));
        sources.extend((0..dims[axis]).map(|at| (part, at)));
    }
    dims[axis] = sources.len();
    let out = trial.output(trial.dtype, &dims);
    let tensors: Vec<_> = parts.iter().map(|part| &part.tensor).collect();
    let dim = axis as i64 - (trial.random.below(2) * dims.len()) as i64;
    trial.run(ops::cat_get_workspace_size(&trial.device, &tensors, dim, &out))?;
    let expected = Array::from_fn(&dims, |at| {
        let (mut own, (part, along)) = (at.to_vec(), sources[at[axis]]);
        own[axis] = along;
        parts[part].array.at(&own)
    });
    trial.expect_within(&out, &expected, 0.0);
    Ok(())
}

#[test]
fn joins_more_tensors_than_one_launch_can_take() {
    on_each_device(|device, stream| {
        let tensors = (0..600).map(|value| device.tensor(&[1], &[value])).collect::<Result<Vec<_>>>()?;
        let joined = ops::cat(stream, &tensors.iter().collect::<Vec<_>>(), 0)?;
        assert_eq!(joined.to_vec::<i32>()?, (0..600).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn joins_long_rows_of_whole_vectors() {
    on_each_device(|device, stream| {
        let (rows, left, right) = (3, 4004, 9000);
        let values: Vec<_> = (0..(rows * (left + right)) as i32).collect();
        let whole = device.tensor(&[rows, left + right], &values)?;
        let joined = ops::cat(stream, &[&whole.narrow(1, 0, left)?, &whole.narrow(1, left, right)?], -1)?;
        assert_eq!(joined.to_vec::<i32>()?, values);
        Ok(())
    });
}

#[test]
fn promotes_dtypes_and_skips_empty_vectors() {
    on_first_device_and_gpu(|device, stream| {
        let (floats, ints) = (device.tensor(&[2, 1], &[0.5f32, 1.5])?, device.tensor(&[2, 2], &[1i64, 2, 3, 4])?);
        let empty = device.zeros(DataType::F16, &[0])?;
        let joined = ops::cat(stream, &[&empty, &floats, &ints, &floats], 1)?;
        assert_eq!(joined.to_vec::<f32>()?, [0.5, 1.0, 2.0, 0.5, 1.5, 3.0, 4.0, 1.5]);
        assert_eq!(ops::cat(stream, &[&empty, &empty], 0)?.dims(), [0]);
        Ok(())
    });
}

#[test]
fn swaps_the_halves_of_its_own_output() {
    on_first_device_and_gpu(|device, stream| {
        let out = device.tensor(&[4], &[1, 2, 3, 4])?;
        let halves = [&out.narrow(0, 2, 2)?, &out.narrow(0, 0, 2)?];
        execute(ops::cat_get_workspace_size(device, &halves, 0, &out), stream)?;
        assert_eq!(out.to_vec::<i32>()?, [3, 4, 1, 2]);
        Ok(())
    });
}

#[test]
fn reaches_elements_that_31_bits_cannot() {
    on_each_device(|device, stream| {
        let far = device.uninitialized(Geometry::strided(DataType::U8, &[3, 1], &[1 << 30, 1])?)?;
        (0..3).try_for_each(|row| far.select(0, row)?.write(&[row as u8 + 1]))?;
        assert_eq!(ops::cat(stream, &[&far, &far], 1)?.to_vec::<u8>()?, [1, 1, 2, 2, 3, 3]);
        assert_eq!(ops::index_select(stream, &far, 0, &device.tensor(&[2], &[2i64, 0])?)?.to_vec::<u8>()?, [3, 1]);
        Ok(())
    });
}

#[test]
fn refuses_what_cannot_be_joined() {
    on_first_device_and_gpu(|device, stream| {
        let zeros = |dims: &[usize]| device.zeros(DataType::F32, dims);
        let matrix = zeros(&[2, 3])?;
        assert_refused(ops::cat(stream, &[], 0), &["cat", "`tensors`", "empty"]);
        assert_refused(ops::cat(stream, &[&matrix, &zeros(&[2, 4])?], 0), &["`tensors[1]`", "[2, 3]", "[2, 4]"]);
        assert_refused(ops::cat(stream, &[&matrix, &zeros(&[2])?], 1), &["`tensors[1]`", "[2]"]);
        assert_refused(ops::cat(stream, &[&matrix], 2), &["dim 2", "out of range"]);
        assert_refused(ops::cat(stream, &[&zeros(&[])?], 0), &["`tensors[0]`", "dims []"]);
        assert_refused(ops::cat(stream, &[&device.zeros(DataType::I4, &[2])?], 0), &["f16, bf16, f32", "i4"]);
        Ok(())
    });
}

#[test]
fn fp8_is_joined_picked_chosen_and_filled() {
    on_first_device_and_gpu(|device, stream| {
        let x = ops::copy(stream, &device.tensor(&[3], &[0.5f32, -448.0, 3.0])?, DataType::F8E4M3)?;
        let (index, mask) = (device.tensor(&[2], &[2, 1])?, device.tensor(&[3], &[true, false, true])?);
        let values = |made: Result<Tensor>| {
            assert_eq!(made.as_ref().unwrap().dtype(), DataType::F8E4M3);
            ops::copy(stream, &made?, DataType::F32)?.to_vec::<f32>()
        };
        assert_eq!(values(ops::cat(stream, &[&x, &x.narrow(0, 1, 1)?], 0))?, [0.5, -448.0, 3.0, -448.0]);
        assert_eq!(values(ops::index_select(stream, &x, 0, &index))?, [3.0, -448.0]);
        assert_eq!(values(ops::embedding(stream, &index, &x.unsqueeze(1)?))?, [3.0, -448.0]);
        assert_eq!(values(ops::masked_select(stream, &x, &mask))?, [0.5, 3.0]);
        assert_eq!(values(ops::where_(stream, &mask, &x, 2.0))?, [0.5, 2.0, 3.0]);
        assert_eq!(values(ops::fill(stream, 1.5.into(), &[1], DataType::F8E4M3))?, [1.5]);
        assert_refused(ops::cat(stream, &[&x, &device.zeros(DataType::F32, &[1])?], 0), &["f8e4m3 and f32"]);
        Ok(())
    });
}
