//! Rotary position embedding.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Tensor, TensorRef};

use crate::support::dtypes::{FLOATS, compute_type};
use crate::{elementwise, only};

/// Turns each pair `(a, b)` in the last dim of `input` into `(a * cos - b * sin, b * cos + a * sin)`.
///
/// `cos` and `sin` are alike, have the dtype of `input` or f32, and broadcast to its other dims. If their last dim
/// is `n`, the first `2 * n` elements of each row are rotated and the rest copied. Pair `i` is elements `i` and
/// `i + n` or, with `interleaved`, `2 * i` and `2 * i + 1`.
pub static ROTARY_EMBEDDING: Op = Op::new("rotary_embedding", plan_rotary_embedding)
    .params(params![input: Tensor, cos: Tensor, sin: Tensor, *, interleaved: Bool? => out: Tensor])
    .in_place(&[("out", "input")]);

/// Phase one of [`ROTARY_EMBEDDING`].
pub fn rotary_embedding_get_workspace_size(
    device: &Device,
    input: &Tensor,
    cos: &Tensor,
    sin: &Tensor,
    interleaved: bool,
    out: &Tensor,
) -> Result<Executor> {
    ROTARY_EMBEDDING.get_workspace_size(device, (op_input!(input, cos, sin), op_attr!(interleaved), op_output!(out)))
}

/// [`ROTARY_EMBEDDING`] in one call.
pub fn rotary_embedding(
    stream: &Stream,
    input: &Tensor,
    cos: &Tensor,
    sin: &Tensor,
    interleaved: bool,
) -> Result<Tensor> {
    only(ROTARY_EMBEDDING.run(stream, (op_input!(input, cos, sin), op_attr!(interleaved))))
}

fn plan_rotary_embedding(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let table_dtypes = [DataType::F32, input.dtype()];
    let cos = args.input::<TensorRef>(1)?.expect_dtype(&table_dtypes[usize::from(input.dtype() == DataType::F32)..])?;
    let sin = args.input::<TensorRef>(2)?.expect_like(cos)?;
    let interleaved = args.attr::<Option<bool>>(0)?.unwrap_or(false);
    let (columns, pairs) = match (input.dims(), cos.dims()) {
        (&[.., columns], &[.., pairs]) if pairs <= columns / 2 => (columns, pairs),
        (dims, table) => {
            return Err(Error::invalid(format!(
                "the last dim of {cos} must be at most half that of {input}, but they have dims {table:?} and {dims:?}"
            )));
        }
    };
    let (out, last, rotated) = (plan.output(0, input.dims(), input.dtype())?, input.rank() - 1, 2 * pairs);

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
