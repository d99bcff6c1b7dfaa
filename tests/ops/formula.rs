//! What the tests of elementwise ops share.

use oparg::testing::{Array, Data, Trial, devices};
use oparg::{DataType, Element, Group, Op, OpArg, OpArgContext, Result, Tensor};
use oparg_testing::internal::{executes_kernels, tries_everything};

use crate::common::is_gpu;
use crate::harness::{Case, NUMBERS_AND_BOOL};

pub(crate) const NUMBERS: &[DataType] = NUMBERS_AND_BOOL.split_last().unwrap().1;

/// A case for an op whose kernel `add` has already tried in every layout and rank.
pub(crate) const fn case(dtypes: &'static [DataType], call: fn(&mut Trial) -> Result<()>) -> Case {
    Case { dtypes, shapes: &[&[203], &[5, 32], &[3, 1, 7]], rounds: 1, call }
}

/// The dims for a trial of such a case. Each one compiles a kernel, so the three host devices share out the floats
/// and half of the other dtypes. For the rest a device gets an empty tensor, which checks types and compiles nothing.
pub(crate) fn shared_dims(trial: &Trial) -> &'static [usize] {
    if has_turn(trial, if trial.dtype.is_float() { 3 } else { 6 }) { trial.shape } else { &[3, 0] }
}

/// Whether a trial should get elements, where the host devices give them to only `one_in` so many.
pub(crate) fn has_turn(trial: &Trial, one_in: usize) -> bool {
    takes_all(trial) || trial.turn.is_multiple_of(one_in)
}

fn takes_all(trial: &Trial) -> bool {
    !executes_kernels(trial) || is_gpu(&trial.device) || tries_everything()
}

/// Whether a trial should get elements, for ops that share kernels: on the host devices f32 does, and on the first one
/// more dtype.
pub(crate) fn is_tried(trial: &Trial, also: DataType) -> bool {
    takes_all(trial) || trial.dtype == DataType::F32 || trial.dtype == also && trial.device == devices()[0]
}

/// The dtype of an op's result.
#[derive(Clone, Copy)]
pub(crate) enum Gives {
    Same,
    Float,
    Bool,
}

/// Checks `op` on `N` random tensors.
pub(crate) fn check<const N: usize>(
    trial: &mut Trial,
    op: &'static Op,
    gives: Gives,
    reference: impl Fn([f64; N]) -> f64,
) -> Result<()> {
    let dims = shared_dims(trial);
    let inputs = std::array::from_fn(|_| trial.input(dims));
    check_on(trial, op, gives, inputs, reference)
}

/// Checks `op` on these tensors, of which the first has the dims of the result.
pub(crate) fn check_on<const N: usize>(
    trial: &mut Trial,
    op: &'static Op,
    gives: Gives,
    inputs: [Data; N],
    reference: impl Fn([f64; N]) -> f64,
) -> Result<()> {
    let dtype = match gives {
        Gives::Bool => DataType::Bool,
        Gives::Float if !trial.dtype.is_float() => DataType::F32,
        Gives::Same | Gives::Float => trial.dtype,
    };
    let (out, mut context) = (trial.output(dtype, inputs[0].dims()), OpArgContext::default());
    inputs.iter().try_for_each(|input| context.push(Group::Input, OpArg::new(&input.tensor)))?;
    assert_eq!(op.get_workspace_size(&trial.device, &context)?.omitted_outputs()[0].1.dtype(), dtype);
    context.push(Group::Output, OpArg::new(&out.tensor))?;
    trial.run(op.get_workspace_size(&trial.device, &context))?;
    let expected = Array::from_fn(out.dims(), |at| reference(inputs.each_ref().map(|input| input.array.at(at))));
    trial.expect(&out, &expected.rounded(dtype));
    Ok(())
}

/// A tensor that can be planned with. If it is empty, that compiles nothing.
pub(crate) fn planned(dtype: DataType, dims: &[usize]) -> Tensor {
    Tensor::without_storage(oparg::Geometry::contiguous(dtype, dims).unwrap())
}

/// Compares dtype and values, by their text, so that NaN equals NaN and -0 differs from 0.
#[track_caller]
pub(crate) fn assert_holds<T: Element + std::fmt::Debug>(tensor: &Tensor, expected: &[T]) {
    assert_eq!(format!("{:?}", tensor.to_vec::<T>().unwrap()), format!("{expected:?}"));
}
