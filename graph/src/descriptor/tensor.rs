//! The tensor descriptor.

use std::sync::Arc;

use bytemuck::pod_read_unaligned as read;
use oparg_tensor::{DataType, bf16, f16};

use super::attribute::{Given, Reply, foreign, one, read_only};
use super::error::{Result, refuse};
use super::{Attribute, Descriptor, Elements, Status};
use crate::{TensorAttributes, TensorValue};

#[derive(Clone, Debug, Default)]
pub(super) struct Tensor {
    pub(super) attributes: TensorAttributes,
    pub(super) ragged_offset: Option<Arc<Tensor>>,
    /// As it was set, since widening a half does not keep a NaN's bits.
    raw_value: Option<(DataType, Vec<u8>)>,
}

impl Tensor {
    pub(super) fn set(&mut self, attribute: Attribute, given: Given<'_>) -> Result<()> {
        let tensor = &mut self.attributes;
        match attribute {
            Attribute::TensorUniqueId => tensor.uid.0 = *one(given.integers()?)?,
            Attribute::TensorName => tensor.name = given.string()?,
            Attribute::TensorDataType => tensor.dtype = Some(*one(given.dtypes()?)?),
            Attribute::TensorDimensions => tensor.dims = given.integers()?.to_vec(),
            Attribute::TensorStrides => tensor.strides = given.integers()?.to_vec(),
            Attribute::TensorIsVirtual => tensor.is_virtual = *one(given.flags()?)?,
            Attribute::TensorByteAlignment => tensor.alignment = *one(given.integers()?)?,
            Attribute::TensorIsRuntimePassByValue => tensor.is_runtime_pass_by_value = *one(given.flags()?)?,
            Attribute::TensorValue => {
                let bytes = given.bytes()?;
                let Some(dtype) = tensor.dtype else { return refuse(Status::BadParam, "set TensorDataType first") };
                tensor.value = Some(decode(dtype, bytes)?);
                self.raw_value = Some((dtype, bytes.to_vec()));
            }
            Attribute::TensorRaggedOffset => {
                let offsets = one(given.descriptors()?)?.finalized_tensor()?;
                if offsets.ragged_offset.is_some() {
                    return refuse(Status::BadParam, format!("{} is ragged itself", offsets.attributes.label()));
                }
                tensor.ragged_offset = Some(offsets.attributes.uid);
                self.ragged_offset = Some(offsets.clone());
            }
            Attribute::TensorIsByValue => return read_only(),
            _ => return foreign("tensor"),
        }
        Ok(())
    }

    pub(super) fn check(&self) -> Result<()> {
        let TensorAttributes { dims, strides, dtype, .. } = &self.attributes;
        let complaint = match (*dtype, &self.raw_value) {
            _ if dims.is_empty() => "it needs TensorDimensions".into(),
            _ if strides.len() != dims.len() => {
                format!("it has {} TensorDimensions, but {} TensorStrides", dims.len(), strides.len())
            }
            (None, _) => "it needs TensorDataType".into(),
            (Some(dtype), Some((set_as, _))) if dtype != *set_as => {
                format!("it is {dtype}, but its TensorValue was set as {set_as}")
            }
            _ => return Ok(()),
        };
        refuse(Status::BadParam, format!("cannot finalize {}: {complaint}", self.attributes.label()))
    }

    pub(super) fn get(&self, attribute: Attribute, reply: Reply<'_, '_>) -> Result<()> {
        let tensor = &self.attributes;
        match attribute {
            Attribute::TensorUniqueId => reply.send(Elements::Int64(&[tensor.uid.0])),
            Attribute::TensorName => reply.send_string(&tensor.name),
            Attribute::TensorDataType => reply.send(Elements::DataType(tensor.dtype.as_slice())),
            Attribute::TensorDimensions => reply.send(Elements::Int64(&tensor.dims)),
            Attribute::TensorStrides => reply.send(Elements::Int64(&tensor.strides)),
            Attribute::TensorIsVirtual => reply.send(Elements::Boolean(&[tensor.is_virtual])),
            Attribute::TensorByteAlignment => reply.send(Elements::Int64(&[tensor.alignment])),
            Attribute::TensorIsRuntimePassByValue => reply.send(Elements::Boolean(&[tensor.is_runtime_pass_by_value])),
            Attribute::TensorValue => reply.send(Elements::Char(self.raw_value.as_ref().map_or(&[], |raw| &raw.1))),
            Attribute::TensorRaggedOffset => {
                reply.send(Elements::Descriptor(self.ragged_offset.as_ref().map(Descriptor::sharing).as_slice()))
            }
            Attribute::TensorIsByValue => {
                reply.send(Elements::Boolean(&[tensor.value.is_some() || tensor.is_runtime_pass_by_value]))
            }
            _ => foreign("tensor"),
        }
    }
}

fn decode(dtype: DataType, bytes: &[u8]) -> Result<TensorValue> {
    let decoder: fn(&[u8]) -> TensorValue = match dtype {
        DataType::F32 => |bytes| read::<f32>(bytes).into(),
        DataType::F16 => |bytes| read::<f16>(bytes).into(),
        DataType::BF16 => |bytes| read::<bf16>(bytes).into(),
        DataType::F64 => |bytes| read::<f64>(bytes).into(),
        DataType::I32 => |bytes| read::<i32>(bytes).into(),
        DataType::I64 => |bytes| read::<i64>(bytes).into(),
        DataType::Bool => |bytes| (bytes[0] != 0).into(),
        _ if TensorValue::Byte(0).dtypes().contains(&dtype) => |bytes| TensorValue::Byte(bytes[0]),
        _ => return refuse(Status::BadParam, format!("a tensor of {dtype} cannot hold a value")),
    };
    if bytes.len() != dtype.bytes(1) {
        return refuse(Status::BadParam, format!("{dtype} takes {} bytes, not {}", dtype.bytes(1), bytes.len()));
    }
    Ok(decoder(bytes))
}
