//! The gated activation of a transformer's feed-forward layer.

use oparg_core::OpArg;
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{Error, Result, TensorRef};

use crate::support::dtypes::{FLOATS, wide_float};
use crate::support::elementwise::launch_code;

/// `silu(input) * other`, with broadcasting. Without `other`, the two are the halves of the last dim of `input`, as
/// one product with both weights leaves them.
#[op(in_place(out = input | other))]
pub fn silu_and_mul(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[dtype(input)] other: Option<TensorRef>,
    #[arg(dims(..gated_dims(input, other)?), dtype(out || input), dtypes(FLOATS), follows(input, other))] out: Out,
) -> Result<()> {
    let factors = match other {
        Some(other) => [input, other],
        None => {
            let (last, half) = (out.rank() - 1, out.dims()[out.rank() - 1]);
            [input.narrow(last, 0, half)?, input.narrow(last, half, half)?]
        }
    };
    let code = match out.dtype().bits() {
        16 => "y[0] = x[0] * logistic<true>(x[0]) * x[1];",
        _ => "y[0] = silu(x[0]) * x[1];",
    };
    launch_code(plan, code, wide_float([Some(input), Some(out)]), factors.iter().map(OpArg::new), &[out])
}

fn gated_dims(input: TensorType, other: Option<TensorType>) -> Result<Vec<Dim>> {
    match (input.dims(), other) {
        (_, Some(other)) => TensorType::broadcast(&[input, other]),
        (&[ref rows @ .., both], None) if both % 2 == 0 => Ok([rows, &[both / 2]].concat()),
        (dims, None) => {
            Err(Error::invalid(format!("without `other`, {input} must have an even last dim, but has dims {dims:?}")))
        }
    }
}
