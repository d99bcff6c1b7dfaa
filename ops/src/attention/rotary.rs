//! Rotary position embedding.

use oparg_core::{op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Out, Planner};
use oparg_tensor::{Error, Result, TensorRef};

use crate::elementwise;
use crate::support::dtypes::{FLOATS, compute_type};

/// Turns each pair `(a, b)` in the last dim of `input` into `(a * cos - b * sin, b * cos + a * sin)`.
///
/// `cos` and `sin` are alike, have the dtype of `input` or f32, and broadcast to its other dims. If their last dim
/// is `n`, the first `2 * n` elements of each row are rotated and the rest copied. Pair `i` is elements `i` and
/// `i + n` or, with `interleaved`, `2 * i` and `2 * i + 1`.
#[op(in_place(out = input))]
pub fn rotary_embedding(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[dtypes(F32, input)] cos: TensorRef,
    #[like(cos)] sin: TensorRef,
    #[arg(keyword_only, default(false))] interleaved: bool,
    #[like(input)] out: Out,
) -> Result<()> {
    let (columns, pairs) = match (input.dims(), cos.dims()) {
        (&[.., columns], &[.., pairs]) if pairs <= columns / 2 => (columns, pairs),
        (dims, table) => {
            return Err(Error::invalid(format!(
                "the last dim of {cos} must be at most half that of {input}, but they have dims {table:?} and {dims:?}"
            )));
        }
    };
    let (last, rotated) = (input.rank() - 1, 2 * pairs);

    let side = |tensor: TensorRef, side: usize| match interleaved {
        true => tensor.slice(last, side.min(rotated)..rotated, 2),
        false => tensor.narrow(last, side * pairs, pairs),
    };
    let (a, b, new_a, new_b) = (side(input, 0)?, side(input, 1)?, side(out, 0)?, side(out, 1)?);
    let code = "y[0] = x[0] * x[2] - x[1] * x[3]; y[1] = x[1] * x[2] + x[0] * x[3];";
    // SAFETY: the code is plain arithmetic.
    unsafe {
        elementwise(plan, code, compute_type(input.dtype()), (op_input!(a, b, cos, sin), op_output!(new_a, new_b)))?
    };
    if rotated == columns {
        return Ok(());
    }
    plan.copy(input.slice(last, rotated..columns, 1)?, out.slice(last, rotated..columns, 1)?)
}
