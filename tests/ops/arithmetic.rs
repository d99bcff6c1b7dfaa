use oparg::{Result, Scalar, ops};

use crate::array::Array;
use crate::harness::{Case, NUMBERS_AND_BOOL};
use crate::trial::Trial;

const SHAPES: &[&[usize]] = &[&[1003], &[5, 32], &[3, 1, 7], &[], &[3, 0], &[2, 3, 2, 3, 16]];

cases! {
    add: Case { dtypes: NUMBERS_AND_BOOL, shapes: SHAPES, rounds: 2, call: check_add };
}

fn check_add(trial: &mut Trial) -> Result<()> {
    let (dims, dtype) = (trial.shape, trial.dtype);
    let other_dims: Vec<_> = dims.iter().map(|&dim| if trial.random.below(3) == 0 { 1 } else { dim }).collect();
    let (input, other, out) = (trial.input(dims), trial.input(&other_dims), trial.output(dtype, dims));
    let alpha = if dtype.is_float() {
        Scalar::from([-1.5, 1.0][trial.turn % 2])
    } else {
        Scalar::from(if dtype.is_integer() { 3 } else { 1 })
    };
    trial.run(ops::add_get_workspace_size(&trial.device, &input, &other, alpha, &out))?;
    trial.expect(
        &out,
        &Array::from_fn(dims, |at| input.array.at(at) + alpha.to_f64() * other.array.at(at)).rounded(dtype),
    );
    Ok(())
}
