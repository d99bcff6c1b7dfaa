use oparg::DataType::{BF16, F32, I32, I64};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::formula::{assert_holds, is_tried};
use crate::harness::{Case, NUMBERS_AND_BOOL};

const SHAPES: &[&[usize]] = &[&[5, 300], &[3, 4, 5], &[37], &[2, 20, 3], &[3, 0]];
/// Long enough to be cut into parts, along rows and along columns.
const LONG_SHAPES: &[&[usize]] = &[&[9001], &[2, 8200], &[2100, 3], &[1030, 33]];

cases! {
    cumsum: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 1, call: check_any_dim };
    long_cumsum: Case { dtypes: &[F32], shapes: LONG_SHAPES, rounds: 1, call: check_long };
}

fn check_any_dim(trial: &mut Trial) -> Result<()> {
    let dims = if is_tried(trial, I32) { trial.shape } else { &[3, 0] };
    let axis = trial.random.below(dims.len());
    check(trial, dims, axis)
}

fn check_long(trial: &mut Trial) -> Result<()> {
    check(trial, trial.shape, trial.shape.iter().position(|&size| size > 1000).unwrap())
}

fn check(trial: &mut Trial, dims: &[usize], axis: usize) -> Result<()> {
    let (input, inner) = (trial.input(dims), dims[axis + 1..].iter().product::<usize>());
    let out = trial.output(if trial.dtype.is_float() { trial.dtype } else { I64 }, dims);
    trial.run(ops::cumsum_get_workspace_size(&trial.device, &input, axis as i64, None, &out))?;
    let mut values = input.array.values.clone();
    for at in (0..values.len()).filter(|at| at / inner % dims[axis] > 0) {
        values[at] += values[at - inner];
    }
    trial.expect(&out, &Array { dims: dims.into(), values });
    Ok(())
}

#[test]
fn infinity_stays_and_a_dtype_casts_first() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.tensor(&[4], &[1.75, 1.75, f32::INFINITY, -1.0])?;
        assert_holds(&ops::cumsum(stream, &input, 0, None)?, &[1.75, 3.5, f32::INFINITY, f32::INFINITY]);
        assert_holds(&ops::cumsum(stream, &input.narrow(0, 0, 2)?, -1, Some(I32))?, &[1, 2]);
        let (halves, whole) = (device.zeros(BF16, &[2])?, device.zeros(I64, &[2])?);
        assert_refused(ops::cumsum_get_workspace_size(device, &halves, 0, None, &whole), &["cumsum", "`out`", "i64"]);
        Ok(())
    });
}
