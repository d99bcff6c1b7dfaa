//! `SdpaBackward`.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_ops::elementwise;
use oparg_ops::internal::{Dropout, Gradients, Placed};
use oparg_tensor::{DataType, Result, TensorRef};

use super::{by_query, in_whole_bytes, operand, scoring, working_dtype};
use crate::node::SdpaBackward;
use crate::run::lower::{Lower, Lowering};

impl Lower for SdpaBackward {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = working_dtype(cx, &[self.q, self.k, self.v, self.o, self.d_o, self.dq, self.dk, self.dv])?;
        let mut read = |uid| cx.read_as(uid, dtype).map(Placed::dense);
        let (grad_out, heads, out) = (read(self.d_o)?, [read(self.q)?, read(self.k)?, read(self.v)?], read(self.o)?);
        let logsumexp = Placed::dense(by_query(cx.read_as(self.stats, cx.compute)?)?);
        let mut write = |uid| cx.write_as(uid, dtype).map(Placed::dense);
        let grads = [write(self.dq)?, write(self.dk)?, write(self.dv)?];
        let call = scoring!(self).read(cx, heads, [&[self.q, self.o, self.d_o], &[self.k, self.v]])?;

        let grad_sinks = self.dsink_token.map(|uid| cx.write_as(uid, cx.compute)).transpose()?;
        let by_head = |grad: TensorRef| {
            grad.reshape(&[grad.len()]).or_else(|_| cx.plan.contiguous_target(grad)?.reshape(&[grad.len()]))
        };
        let gradients = Gradients {
            grad_sinks: grad_sinks.map(by_head).transpose()?,
            out: Placed::dense(self.rescaled(cx, out.tensor, &call.modifiers.dropout)?),
            grad_out,
            logsumexp,
            grads,
            clears_other_rows: false,
            grad_mask: self.dbias.map(|uid| cx.write_as(uid, cx.compute)).transpose()?,
            kept: self.rng_dump.map(|uid| cx.write_as(uid, in_whole_bytes(cx, uid)?)).transpose()?,
        };
        call.backward(cx.plan, ImplMode::Default, gradients)
    }
}

impl SdpaBackward {
    /// hipDNN multiplies `o · d_o` by dropout's scale and by `dropout_scale_inv`, which should cancel.
    fn rescaled(&self, cx: &mut Lowering, out: TensorRef, dropout: &Dropout) -> Result<TensorRef> {
        let inverse = self.dropout_scale_inv.filter(|_| dropout.probability > 0.0 || dropout.mask.is_some());
        let Some(inverse) = operand(cx, inverse, cx.compute)? else { return Ok(out) };
        let usual = dropout.usual_scale();
        let usual = cx.plan.derive_scalar(DataType::F64, &[], move |_| Ok(usual.into()))?;
        let (scale, rescaled) = (dropout.scale.unwrap_or(usual.into()), cx.temporary_like(&out, out.dtype())?);
        let arguments = (op_input!(out, scale, inverse), op_output!(rescaled));
        // SAFETY: the code is plain arithmetic.
        unsafe { elementwise(cx.plan, "y[0] = x[0] * (x[1] * x[2]);", cx.compute, arguments) }?;
        Ok(rescaled)
    }
}
