use oparg::{DataType, Result, ops};

use crate::array::Array;
use crate::harness::{Case, NUMBERS_AND_BOOL};
use crate::trial::{Layout, Trial};

cases! {
    copy: Case { dtypes: NUMBERS_AND_BOOL, shapes: &[&[1003], &[5, 32], &[3, 1, 7], &[], &[3, 0], &[2, 3, 2, 3, 2]], rounds: 2, call: check_cast };
    transposing_copy: Case {
        dtypes: &[DataType::BF16, DataType::F32, DataType::U8, DataType::F64],
        shapes: &[&[136, 264], &[16, 3, 24], &[33, 65]],
        rounds: 2,
        call: check_transpose,
    };
}

fn check_cast(trial: &mut Trial) -> Result<()> {
    let to = [trial.dtype, DataType::F32, DataType::F16, DataType::BF16, DataType::I32][trial.random.below(5)];
    let (input, out) = (trial.input(trial.shape), trial.output(to, trial.shape));
    trial.run(ops::copy_get_workspace_size(&trial.device, &input, &out))?;
    trial.expect_within(&out, &input.array.rounded(to), 0.0);
    Ok(())
}

fn check_transpose(trial: &mut Trial) -> Result<()> {
    let out = trial.output(trial.dtype, trial.shape);
    trial.layout = if trial.layout == Layout::Reversed { Layout::Padded } else { Layout::Reversed };
    let values = Array::from_fn(trial.shape, |_| trial.random.below(256) as f64);
    let input = trial.input_from(trial.dtype, &values);
    trial.run(ops::copy_get_workspace_size(&trial.device, &input, &out))?;
    trial.expect_within(&out, &values, 0.0);
    Ok(())
}
