//! A node's tensors in the dtypes that ops take.

use oparg_core::{Group, OpArg, OpArgContext};
use oparg_runtime::Op;
use oparg_tensor::DataType::{self, BF16, F16, F32, F64, I64};
use oparg_tensor::{Result, ScalarRef, TensorRef};

use super::Lowering;
use crate::Uid;

/// Whether the ops compute on this dtype as it is.
pub(super) fn is_plain_float(dtype: DataType) -> bool {
    dtype.is_float() && dtype.bits() >= 16
}

/// An input of an op.
#[derive(Clone, Copy)]
pub(super) enum Input {
    Tensor(Option<TensorRef>),
    Scalar(ScalarRef),
}

impl From<Option<TensorRef>> for Input {
    fn from(tensor: Option<TensorRef>) -> Self {
        Self::Tensor(tensor)
    }
}

impl Input {
    pub(super) fn arg(&self) -> OpArg<'_> {
        match self {
            Self::Tensor(tensor) => OpArg::new(tensor),
            Self::Scalar(scalar) => OpArg::new(scalar),
        }
    }
}

impl Lowering<'_> {
    /// The one dtype in which an op that sums takes `inputs`, so that its arithmetic is no narrower than the compute type.
    pub(super) fn factor_dtype(&self, inputs: &[Uid]) -> Result<DataType> {
        let dtypes: Vec<_> = inputs.iter().map(|&uid| Ok(self.geometry(uid)?.dtype())).collect::<Result<_>>()?;
        // f16 and bf16 are exact for every dtype of at most 8 bits, except that f16 lacks the range of e8m0.
        let fits =
            |half: &DataType| dtypes.iter().all(|own| own == half || own.bits() <= 8 && *own != DataType::F8E8M0);
        Ok(match self.compute {
            F64 => F64,
            F32 => [BF16, F16].into_iter().find(fits).unwrap_or(F32),
            _ => I64,
        })
    }

    /// The output `uid` for sums of `factors`. Those of halves are rounded only to the output's own dtype.
    pub(super) fn sums(&mut self, uid: Uid, factors: DataType) -> Result<TensorRef> {
        let is_widened = matches!(factors, F16 | BF16) && self.geometry(uid)?.dtype() != factors;
        self.write_as(uid, if is_widened { F32 } else { factors })
    }

    /// A tensor's own dtype if that is a plain float, and else the compute type.
    pub(super) fn float_dtype(&self, uid: Uid) -> Result<DataType> {
        Ok(Some(self.geometry(uid)?.dtype()).filter(|&dtype| is_plain_float(dtype)).unwrap_or(self.compute))
    }

    /// The input that decides an op's precision: in f64 if that is the compute type.
    pub(super) fn leading_input(&mut self, uid: Uid) -> Result<TensorRef> {
        self.read_as(uid, if self.compute == F64 { self.compute } else { self.float_dtype(uid)? })
    }

    /// An input as a plain float, with `dims`, which differ from its own only in ones.
    pub(super) fn float_input(&mut self, uid: impl Into<Option<Uid>>, dims: &[usize]) -> Result<Option<TensorRef>> {
        uid.into().map(|uid| self.read_as(uid, self.float_dtype(uid)?)?.reshape(dims)).transpose()
    }

    /// As [`Self::float_input`], for an output.
    pub(super) fn float_output(&mut self, uid: impl Into<Option<Uid>>, dims: &[usize]) -> Result<Option<TensorRef>> {
        uid.into().map(|uid| self.write_as(uid, self.float_dtype(uid)?)?.reshape(dims)).transpose()
    }

    /// The outputs of a backward node, whose parameters have `dims`.
    pub(super) fn gradients(
        &mut self,
        dx: Uid,
        dscale: Uid,
        dbias: Option<Uid>,
        dims: &[usize],
    ) -> Result<[Option<TensorRef>; 3]> {
        let dx = self.write_as(dx, self.float_dtype(dx)?)?;
        Ok([Some(dx), self.float_output(dscale, dims)?, self.float_output(dbias, dims)?])
    }

    /// One number, such as an epsilon: by value, or in a tensor.
    pub(super) fn coefficient(&mut self, uid: impl Into<Option<Uid>>) -> Result<Input> {
        let uid = uid.into();
        match uid.map(|uid| self.scalar(uid)).transpose()?.flatten() {
            Some(scalar) => Ok(Input::Scalar(scalar)),
            None => self.float_input(uid, &[1]).map(Input::Tensor),
        }
    }

    /// Calls an op whose inputs may be scalars.
    pub(super) fn call(
        &mut self,
        op: &'static Op,
        inputs: &[Input],
        attrs: &[OpArg],
        outputs: &[Option<TensorRef>],
    ) -> Result<()> {
        let mut context = OpArgContext::default();
        inputs.iter().try_for_each(|input| context.push(Group::Input, input.arg()))?;
        attrs.iter().try_for_each(|&attr| context.push(Group::Attr, attr))?;
        outputs.iter().try_for_each(|output| context.push(Group::Output, OpArg::new(output)))?;
        self.plan.call(op, &context).map(drop)
    }
}
