use oparg::DataType::{F32, I8, U8};
use oparg::testing::{Array, Trial};
use oparg::{Result, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::formula::{NUMBERS, assert_holds, case, has_turn};

cases! {
    arange: case(NUMBERS, check_arange);
}

fn check_arange(trial: &mut Trial) -> Result<()> {
    let length = if has_turn(trial, 30) { trial.shape[0].min(50) } else { 0 };
    let step = if trial.dtype.is_float() { -0.75 } else { -2.0 };
    let (out, end) = (trial.output(trial.dtype, &[length]), 101.0 + step * length as f64);
    trial.run(ops::arange_get_workspace_size(&trial.device, 101.0, Some(end), step, None, &out))?;
    trial.expect(&out, &Array::from_fn(&[length], |at| 101.0 + step * at[0] as f64));
    Ok(())
}

#[test]
fn the_numbers_choose_the_dtype_and_must_fit_it() {
    on_first_device_and_gpu(|_, stream| {
        let arange = |start, end, step, dtype| ops::arange(stream, start, end, step, dtype);
        assert_holds(&arange(3.0, None, 1.0, None)?, &[0i64, 1, 2]);
        assert_holds(&arange(1.0, Some(2.1), 0.5, None)?, &[1f32, 1.5, 2.0]);
        assert_refused(arange(1.0, Some(2.0), -1.0, Some(F32)), &["arange", "`step`", "from 1 to 2", "-1"]);
        assert_refused(arange(1.0, Some(1.0), 0.0, None), &["`step`", "is 0"]);
        assert_refused(arange(257.0, None, 1.0, Some(U8)), &["u8", "from 0 to 257"]);
        assert_refused(arange(0.5, Some(2.0), 1.0, Some(I8)), &["whole", "from 0.5"]);
        Ok(())
    });
}
