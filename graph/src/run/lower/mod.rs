//! Each node type as calls of ops.

mod attention;
mod batchnorm;
mod block_scale;
pub(crate) mod custom;
mod experts;
mod formulas;
pub(crate) mod matmul;
mod norm;
mod operands;
pub(crate) mod pointwise;
mod ragged;
mod reduction;
mod window;

use std::collections::HashMap;

use oparg_core::{op_input, op_output};
use oparg_ops::{COPY, elementwise};
use oparg_runtime::Planner;
use oparg_tensor::internal::decode;
use oparg_tensor::{DataType, Error, Geometry, Result, Scalar, ScalarRef, TensorRef};

use self::ragged::RaggedMemory;
use super::RunOptions;
use super::call::Given;
use super::program::Program;
use crate::{Operation, TensorAttributes, TensorValue, Uid, ValidGraph};

/// How a node type runs.
pub(crate) trait Lower {
    /// Refuses, by name, a feature that cannot run. It plans nothing.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Adds the node's steps.
    fn lower(&self, cx: &mut Lowering) -> Result<()>;
}

/// How a node of this type runs.
pub(crate) fn rule_for(operation: &Operation) -> &dyn Lower {
    match operation {
        Operation::Batchnorm(node) => node.as_ref(),
        Operation::BatchnormBackward(node) => node.as_ref(),
        Operation::BatchnormInference(node) => node.as_ref(),
        Operation::BatchnormInferenceVariance(node) => node.as_ref(),
        Operation::BlockScaleDequantize(node) => node.as_ref(),
        Operation::BlockScaleQuantize(node) => node.as_ref(),
        Operation::ConvolutionBwd(node) => node.as_ref(),
        Operation::ConvolutionFwd(node) => node.as_ref(),
        Operation::ConvolutionWrw(node) => node.as_ref(),
        Operation::CustomOp(node) => node.as_ref(),
        Operation::Layernorm(node) => node.as_ref(),
        Operation::LayernormBackward(node) => node.as_ref(),
        Operation::Matmul(node) => node.as_ref(),
        Operation::MoeGroupedMatmul(node) => node.as_ref(),
        Operation::MoeGroupedMatmulBwd(node) => node.as_ref(),
        Operation::Pointwise(node) => node.as_ref(),
        Operation::Reduction(node) => node.as_ref(),
        Operation::ResampleBwd(node) => node.as_ref(),
        Operation::ResampleFwd(node) => node.as_ref(),
        Operation::RmsNorm(node) => node.as_ref(),
        Operation::RmsNormBackward(node) => node.as_ref(),
        Operation::Sdpa(node) => node.as_ref(),
        Operation::SdpaBackward(node) => node.as_ref(),
    }
}

/// A graph's tensors, as one planning run sees them.
pub(crate) struct Lowering<'a> {
    pub plan: &'a mut Planner,
    pub graph: &'a ValidGraph,
    options: &'a RunOptions,
    /// The dtype of the node's arithmetic. A float is f32 or f64.
    pub compute: DataType,
    tensors: HashMap<Uid, TensorRef>,
    scalars: HashMap<Uid, ScalarRef>,
    /// Temporaries that stand for the stage's outputs of another dtype.
    casts: Vec<(TensorRef, TensorRef)>,
    /// The ragged tensors that the call binds. `tensors` has padded copies of those that a node has asked for.
    ragged: HashMap<Uid, RaggedMemory>,
    /// The stage's ragged outputs, whose padded copies are still to be stored.
    padded_outputs: Vec<Uid>,
}

impl<'a> Lowering<'a> {
    pub(crate) fn new(plan: &'a mut Planner, Program { graph, options, .. }: &'a Program) -> Self {
        let tensors = HashMap::new();
        let scalars = HashMap::new();
        let (casts, ragged, padded_outputs) = Default::default();
        Self { plan, graph, options, compute: DataType::F32, tensors, scalars, casts, ragged, padded_outputs }
    }

    pub(crate) fn bind(&mut self, uid: Uid, given: Given) -> Result<()> {
        match given {
            Given::Tensor(tensor) if self.attributes(uid)?.ragged_offset.is_some() => self.bind_ragged(uid, tensor)?,
            Given::Tensor(tensor) => {
                self.tensors.insert(uid, tensor);
            }
            Given::Scalar(scalar) => {
                self.scalars.insert(uid, scalar);
            }
            Given::Nothing | Given::Output(_) => {}
        }
        Ok(())
    }

    fn attributes(&self, uid: Uid) -> Result<&'a TensorAttributes> {
        self.graph.tensor(uid).ok_or_else(|| Error::invalid(format!("there is no tensor {uid}")))
    }

    /// What the graph declares of a tensor. It takes no memory to ask.
    pub(crate) fn geometry(&self, uid: Uid) -> Result<Geometry> {
        self.attributes(uid)?.geometry()
    }

    /// Any input or output. A virtual tensor, or one passed by value, gets a place in the workspace. So does a
    /// ragged one, whose sequences are padded with zeros there.
    pub(crate) fn tensor(&mut self, uid: Uid) -> Result<TensorRef> {
        if let Some(&tensor) = self.tensors.get(&uid) {
            return Ok(tensor);
        }
        let geometry = self.geometry(uid)?;
        let tensor = self.temporary_like(&geometry, geometry.dtype())?;
        if self.ragged.contains_key(&uid) {
            self.tensors.insert(uid, tensor);
            self.pad_ragged(uid)?;
            return Ok(tensor);
        }
        if let Some(&number) = self.scalars.get(&uid).filter(|number| number.dtype() != geometry.dtype()) {
            let wide = self.plan.temporary(number.dtype(), geometry.dims())?;
            // SAFETY: the code is one assignment.
            unsafe { elementwise(self.plan, "y[0] = x[0];", wide.dtype(), (op_input!(number), op_output!(wide))) }?;
            self.plan.call(&COPY, (op_input!(wide), op_output!(tensor)))?;
            self.tensors.insert(uid, tensor);
            return Ok(tensor);
        }
        let filled = match self.attributes(uid)?.value {
            // A `Scalar` cannot hold an fp8 value, but can hold its bits.
            Some(TensorValue::Byte(bits)) if geometry.dtype().is_float() => {
                let bits = self.plan.derive_scalar(DataType::U8, &[], move |_| Ok(bits.into()))?;
                Some((bits, tensor.reinterpret(DataType::U8)?))
            }
            _ => self.scalar(uid)?.map(|scalar| (scalar, tensor)),
        };
        if let Some((value, out)) = filled {
            // SAFETY: the code is one assignment.
            unsafe { elementwise(self.plan, "y[0] = x[0];", out.dtype(), (op_input!(value), op_output!(out))) }?;
        }
        self.tensors.insert(uid, tensor);
        Ok(tensor)
    }

    /// A constant or a run-time scalar, in its own dtype. `None` for a tensor in memory, and for a dtype that
    /// no scalar has.
    pub(crate) fn scalar(&mut self, uid: Uid) -> Result<Option<ScalarRef>> {
        match (self.scalars.get(&uid), held_value(self.attributes(uid)?)) {
            (Some(&scalar), _) => Ok((scalar.dtype() == self.geometry(uid)?.dtype()).then_some(scalar)),
            (None, value) => {
                value.map(|value| self.plan.derive_scalar(value.dtype(), &[], move |_| Ok(value))).transpose()
            }
        }
    }

    /// An input as `dtype`, cast into the workspace if it has another.
    pub(crate) fn read_as(&mut self, uid: Uid, dtype: DataType) -> Result<TensorRef> {
        let tensor = self.tensor(uid)?;
        if tensor.dtype() == dtype {
            return Ok(tensor);
        }
        // What is repeated by a stride of 0 is cast once.
        let mut repeated = (0..tensor.rank()).filter(|&axis| tensor.strides()[axis] == 0);
        let distinct = repeated.try_fold(tensor, |view, axis| view.narrow(axis, 0, 1))?;
        let cast = self.temporary_like(&distinct, dtype)?;
        self.plan.call(&COPY, (op_input!(distinct), op_output!(cast)))?;
        cast.broadcast_to(tensor.dims())
    }

    /// An output as `dtype`. If it has another, this is a temporary that is cast to it after the node's last step.
    pub(crate) fn write_as(&mut self, uid: Uid, dtype: DataType) -> Result<TensorRef> {
        let tensor = self.tensor(uid)?;
        if tensor.dtype() == dtype {
            return Ok(tensor);
        }
        let cast = self.temporary_like(&tensor, dtype)?;
        self.casts.push((cast, tensor));
        Ok(cast)
    }

    /// A temporary without gaps, whose dims are those of `like` and lie in memory in the same order.
    pub(crate) fn temporary_like(&mut self, like: &Geometry, dtype: DataType) -> Result<TensorRef> {
        let order = memory_order(like.strides());
        let dims: Vec<_> = order.iter().map(|&axis| like.dims()[axis]).collect();
        self.plan.temporary(dtype, &dims)?.permute(&inverse(&order))
    }

    pub(super) fn finish_stage(&mut self) -> Result<()> {
        let mut casts = std::mem::take(&mut self.casts).into_iter();
        casts.try_for_each(|(from, to)| self.plan.call(&COPY, (op_input!(from), op_output!(to))).map(drop))?;
        std::mem::take(&mut self.padded_outputs).into_iter().try_for_each(|uid| self.store_ragged(uid))
    }
}

/// The dtype in which a run-time scalar of `dtype` is given. If that is another, it is rounded on the device.
pub(crate) fn scalar_type(dtype: DataType) -> DataType {
    match dtype.bits() {
        ..=8 if dtype.is_float() => DataType::F32,
        ..8 => DataType::I8,
        _ => dtype,
    }
}

/// The value that a run-time scalar has if a call leaves it out.
pub(crate) fn default_value(tensor: &TensorAttributes) -> Option<Scalar> {
    match (tensor.dtype?, tensor.value?) {
        (dtype, TensorValue::Byte(bits)) if dtype.is_float() => Some((decode(dtype, bits.into()) as f32).into()),
        _ => held_value(tensor),
    }
}

/// The value that a graph holds for a tensor, unless it is an fp8 value.
pub(crate) fn held_value(tensor: &TensorAttributes) -> Option<Scalar> {
    let dtype = tensor.dtype?;
    let value: Scalar = match tensor.value? {
        TensorValue::F32(value) | TensorValue::F16(value) | TensorValue::BF16(value) => value.into(),
        TensorValue::Byte(bits) if dtype == DataType::I8 => bits.cast_signed().into(),
        TensorValue::Byte(bits) => bits.into(),
        TensorValue::I32(value) => value.into(),
        TensorValue::F64(value) => value.into(),
        TensorValue::I64(value) => value.into(),
        TensorValue::Bool(value) => value.into(),
    };
    value.convert(dtype).ok()
}

/// The axes from the outermost in memory to the innermost. Repeated dims say nothing, and so mean row-major.
pub(crate) fn memory_order(strides: &[usize]) -> Vec<usize> {
    let mut order: Vec<_> = (0..strides.len()).collect();
    if !strides.contains(&0) {
        order.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    }
    order
}

/// The permutation that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(at, &axis)| inverse[axis] = at);
    inverse
}
