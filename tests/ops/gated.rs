use oparg::testing::{Array, Trial};
use oparg::{DataType, Result, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::formula::{case, has_turn};
use crate::harness::FLOATS;

cases! {
    silu_and_mul: case(FLOATS, check_silu_and_mul);
}

fn check_silu_and_mul(trial: &mut Trial) -> Result<()> {
    let dims = if has_turn(trial, 5) { trial.shape } else { &[3, 0] };
    let (last, is_joined) = (dims.len() - 1, trial.turn.is_multiple_of(2));
    let input = trial.input(&[&dims[..last], &[dims[last] * if is_joined { 2 } else { 1 }]].concat());
    let (other, out) = ((!is_joined).then(|| trial.input(dims)), trial.output(trial.dtype, dims));
    trial.run(ops::silu_and_mul_get_workspace_size(&trial.device, &input, other.as_deref(), &out))?;
    let expected = Array::from_fn(dims, |at| {
        let gate = input.array.at(at);
        let factor = match &other {
            Some(other) => other.array.at(at),
            None => input.array.at(&[&at[..last], &[dims[last] + at[last]]].concat()),
        };
        gate / (1.0 + (-gate).exp()) * factor
    });
    trial.expect(&out, &expected);
    Ok(())
}

#[test]
fn one_tensor_must_have_two_halves() {
    on_first_device_and_gpu(|device, stream| {
        let odd = device.zeros(DataType::F32, &[2, 3])?;
        assert_refused(ops::silu_and_mul(stream, &odd, None), &["silu_and_mul", "`input`", "even", "[2, 3]"]);
        Ok(())
    });
}
