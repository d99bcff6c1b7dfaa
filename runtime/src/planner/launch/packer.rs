//! Checks each argument against its kernel parameter, and writes it into the step's buffer.

use oparg_core::internal::{Numbers, StandIns, Value, value};
use oparg_core::{Group, Kind, OpArg};
use oparg_tensor::internal::{origin, scalar_from_bits};
use oparg_tensor::{DataType, Error, Result, Scalar, ScalarRef, TensorRef};

use super::TensorMap;
use super::fields::downcast;
use crate::Planner;
use crate::compile::signature::{Parameter, Pointee, Target, Type};
use crate::plan::{Action, Derived, Patch, Place, Source, Step, write_scalar};

/// Most steps have no more.
const FEW_PATCHES: usize = 8;

/// Builds one step, or bytes that steps will write to the workspace.
pub(super) struct Packer<'p> {
    pub planner: &'p mut Planner,
    pub bytes: Vec<u8>,
    pub patches: Vec<Patch>,
    pub first_use: u32,
    /// The temporaries that it reaches only through staged bytes. `None` if it has staged nothing.
    pub reached: Option<Vec<u32>>,
}

impl<'p> Packer<'p> {
    #[inline]
    pub(super) fn new(planner: &'p mut Planner, bytes: usize) -> Self {
        let first_use = planner.annotations.next_use();
        // glibc serves zeroed memory by a slow path.
        let mut zeros = std::hint::black_box(Vec::with_capacity(bytes));
        zeros.resize(bytes, 0);
        Self { planner, bytes: zeros, patches: Vec::with_capacity(FEW_PATCHES), first_use, reached: None }
    }

    #[inline]
    pub(super) fn finish(mut self, action: Action) {
        if self.reached.is_some() {
            self.keep_temporaries_until_now();
        }
        let Self { planner, bytes, patches, first_use, .. } = self;
        let fits = |patch: &Patch| patch.source != Source::Slot || usize::from(patch.at) + 8 <= bytes.len();
        assert!(patches.iter().all(fits), "a pointer lies inside its parameter");
        planner.steps.push(Step { action, bytes, patches, scope: planner.scope, first_use });
    }

    #[inline]
    pub(super) fn pack(&mut self, parameter: &Parameter, group: Group, arg: &OpArg<'_>) -> Result<()> {
        let at = parameter.offset;
        match (&parameter.ty, value(arg)) {
            (&Type::Pointer(target), Value::TensorRef(tensor)) => self.pointer(at, target, group, tensor),
            (&Type::View { target, rank, index }, Value::TensorRef(tensor)) => {
                self.pointer(at, target, group, tensor)?;
                self.view(at + 8, rank, index, tensor)
            }
            (&Type::Number(dtype), &Value::ScalarRef(scalar)) => self.scalar(at, scalar, dtype),
            _ => self.pack_other(parameter, group, arg),
        }
    }

    fn pack_other(&mut self, parameter: &Parameter, group: Group, arg: &OpArg<'_>) -> Result<()> {
        let Parameter { offset: at, size, ty } = *parameter;
        match (ty, *value(arg)) {
            (Type::TensorList { target, capacity }, Value::TensorRefs(list)) => {
                self.list(at, target, capacity, group, list)
            }
            (_, Value::ForKernel(..)) => match downcast::<TensorMap>(arg) {
                Some(map) => self.tensor_map(parameter, group, map),
                None => Err(Error::invalid("it cannot take `Fields` or `Variables`")),
            },
            (Type::Table(target), Value::TensorRefs(list)) => self.table(at, target, group, list),
            // The caller has made the table itself.
            (Type::Table(_), Value::TensorRef(tensor)) => {
                self.address(at, group, &tensor.expect_dtype(&[DataType::I64, DataType::U64])?)
            }
            (Type::Pointer(target), Value::Numbers(_, dtype, list)) => self.pointer_to_numbers(at, target, dtype, list),
            (Type::Pointer(target), Value::Bytes(bytes)) => self.pointer_to_bytes(at, target, bytes),
            // The buffer starts as zeros: a null pointer, and no elements.
            (Type::Pointer(_) | Type::View { .. }, Value::Absent(Kind::Tensor))
            | (Type::TensorList { .. }, Value::Absent(Kind::TensorList))
            | (Type::Table(_), Value::Absent(Kind::TensorList | Kind::Tensor)) => Ok(()),
            (
                Type::Array { .. } | Type::Pointer(_),
                Value::Absent(Kind::IntList | Kind::UIntList | Kind::FloatList | Kind::BoolList),
            ) => Ok(()),
            (Type::Array { element, capacity }, Value::Numbers(_, dtype, list)) => {
                self.array(at, element, capacity, dtype, list)
            }
            (Type::Struct | Type::Unknown, Value::Bytes(bytes))
            | (Type::Unknown, Value::Numbers(_, _, Numbers(bytes))) => {
                check_size(bytes.len(), size)?;
                self.bytes(at)[..size].copy_from_slice(bytes);
                Ok(())
            }
            (Type::Unknown, Value::TensorRef(tensor)) => {
                check_size(8, size).and_then(|()| self.address(at, group, tensor))
            }
            (Type::Unknown, Value::Absent(Kind::Tensor)) => check_size(8, size),
            (Type::Unknown, Value::ScalarRef(scalar)) => {
                check_size(scalar.dtype().bytes(1), size).and_then(|()| self.scalar(at, scalar, scalar.dtype()))
            }
            (_, other) => match (ty, constant(other)) {
                (Type::Number(dtype), Some(number)) => self.number(at, number, dtype),
                (Type::Unknown, Some(number)) => {
                    check_size(number.dtype().bytes(1), size).and_then(|()| self.number(at, number, number.dtype()))
                }
                _ if matches!(arg.kind(), Kind::String | Kind::ImplMode | Kind::MemoryFormat) => {
                    Err(Error::invalid(format!("{}s are for planners, and cannot be passed to a kernel", arg.kind())))
                }
                _ => Err(Error::invalid(format!(
                    "it cannot take the {}{} given",
                    if arg.is_absent() { "absent " } else { "" },
                    arg.kind()
                ))),
            },
        }
    }

    fn bytes(&mut self, at: usize) -> &mut [u8] {
        &mut self.bytes[at..]
    }

    pub(super) fn number(&mut self, at: usize, number: Scalar, dtype: DataType) -> Result<()> {
        write_scalar(self.bytes(at), number.convert(dtype)?);
        Ok(())
    }

    fn scalar(&mut self, at: usize, scalar: ScalarRef, dtype: DataType) -> Result<()> {
        let mut index = self.planner.scalar_index(scalar)?;
        if scalar.dtype() != dtype {
            let name = self.planner.scalar_names[index];
            // Zero fits every type, so this fails only where no value could be converted.
            scalar_from_bits(scalar.dtype(), 0)
                .convert(dtype)
                .map_err(|_| Error::invalid(format!("`{name}` is {}, which cannot become {dtype}", scalar.dtype())))?;
            let converted = self.planner.add_scalar(Derived::Converted { from: index, dtype, name }, dtype, name);
            index = self.planner.scalar_index(converted)?;
        }
        self.patches.push(Patch { offset: 0, index: index as u32, at: at as u16, source: Source::Scalar });
        Ok(())
    }

    pub(super) fn pointer(&mut self, at: usize, target: Target, group: Group, tensor: &TensorRef) -> Result<()> {
        let waived = origin(tensor).waived;
        if !can_point_to(target.pointee, tensor.dtype()) && !waived.pointee {
            let dtype = tensor.dtype();
            return Err(Error::invalid(format!("{tensor} holds {dtype}; if that is meant, pass its `untyped()`")));
        }
        if tensor.alignment() < target.alignment.min(16) {
            return Err(Error::invalid(format!(
                "it must be aligned to {} bytes, but {tensor} may be aligned to only {}",
                target.alignment,
                tensor.alignment()
            )));
        }
        let group =
            if waived.direction && (target.constant || !origin(tensor).writable) { Group::Input } else { group };
        match (group, target.constant) {
            (Group::Input | Group::Attr, false) if !waived.constness => Err(Error::invalid(format!(
                "{tensor} is an {group}, so it must go to a pointer to const; \
                 if the kernel only reads it, pass its `assume_read_only()`"
            ))),
            (Group::Output | Group::OutShape, true) => {
                Err(Error::invalid(format!("{tensor} is an {group}, which a pointer to const cannot write")))
            }
            _ => self.address(at, group, tensor),
        }
    }

    pub(super) fn address(&mut self, at: usize, group: Group, tensor: &TensorRef) -> Result<()> {
        let (origin, is_read) = (origin(tensor), matches!(group, Group::Input | Group::Attr));
        if !is_read && !origin.writable {
            return Err(Error::invalid(format!("{tensor} may only be read, but is in the {group} group")));
        }
        let (source, index) = match self.planner.base(tensor)?.place {
            Place::Slot(slot) => (Source::Slot, slot),
            Place::Faults => (Source::Faults, 0),
            Place::Temporary(index) => {
                let (step, lifetime) = (self.planner.steps.len(), &mut self.planner.temporaries[index as usize]);
                if is_read && lifetime.steps.is_none() && !tensor.is_empty() {
                    return Err(Error::invalid(format!("{tensor} is read before any step has written it")));
                }
                lifetime.steps = Some((lifetime.steps.map_or(step, |(first, _)| first), step));
                (Source::Workspace, index)
            }
        };
        self.planner.annotations.add_use(tensor, group);
        self.patches.push(Patch { offset: origin.offset as u64, index, at: at as u16, source });
        Ok(())
    }

    /// Writes dims and then strides. A lower rank is padded in front with dims of size 1.
    fn view(&mut self, at: usize, rank: usize, index: DataType, tensor: &TensorRef) -> Result<()> {
        let padding = rank
            .checked_sub(tensor.rank())
            .ok_or_else(|| Error::invalid(format!("{tensor} has rank {}", tensor.rank())))?;
        let (mut widest, mut len, mut span) = (0, 1, 1);
        for (&dim, &stride) in tensor.dims().iter().zip(tensor.strides()) {
            widest = widest.max(dim);
            len *= dim;
            span = if len == 0 { 0 } else { span + (dim - 1) * stride };
        }
        Scalar::from(widest.max(len).max(span) as u64)
            .convert(index)
            .map_err(|error| error.context(format_args!("{tensor} is too large for the index type")))?;
        let (bytes, width) = (self.bytes(at), index.bytes(1));
        for axis in 0..rank {
            let (dim, stride) =
                axis.checked_sub(padding).map_or((1, 0), |own| (tensor.dims()[own], tensor.strides()[own]));
            write_scalar(&mut bytes[axis * width..], scalar_from_bits(index, dim as u64));
            write_scalar(
                &mut bytes[(rank + axis) * width..],
                scalar_from_bits(index, if dim > 1 { stride as u64 } else { 0 }),
            );
        }
        Ok(())
    }

    fn list(&mut self, at: usize, target: Target, capacity: usize, group: Group, list: StandIns<'_>) -> Result<()> {
        let len = check_capacity(list.iter().len(), capacity)?;
        for (index, tensor) in list.iter().enumerate() {
            tensor.map_or(Ok(()), |tensor| self.pointer(at + 8 * index, target, group, tensor))?;
        }
        self.number(at + 8 * capacity, len, DataType::I32)
    }

    fn array(
        &mut self,
        at: usize,
        element: DataType,
        capacity: usize,
        dtype: DataType,
        list: Numbers<'_>,
    ) -> Result<()> {
        let len = check_capacity(list.iter(dtype).len(), capacity)?;
        self.numbers(at, element, dtype, list)?;
        self.number(at + element.bytes(capacity).next_multiple_of(4), len, DataType::I32)
    }

    /// Writes a list of `given` as one of `element`.
    pub(super) fn numbers(&mut self, at: usize, element: DataType, given: DataType, list: Numbers<'_>) -> Result<()> {
        list.iter(given).enumerate().try_for_each(|(index, number)| {
            self.number(at + element.bytes(index), number, element)
                .map_err(|error| error.context(format_args!("element {index}")))
        })
    }
}

pub(super) fn can_point_to(pointee: Pointee, dtype: DataType) -> bool {
    match pointee {
        Pointee::Of(own) => own == dtype,
        Pointee::Bytes => true,
        Pointee::Struct { holds: Some(own), .. } => dtype == own || dtype == DataType::U8,
        Pointee::Struct { size, holds: None } => size.is_multiple_of(dtype.bytes(1)),
        Pointee::Other => false,
    }
}

/// The value of an argument that is a number which the key decides.
pub(super) fn constant(value: Value<'_>) -> Option<Scalar> {
    match value {
        Value::Number(_, dtype, bits) => Some(scalar_from_bits(dtype, bits)),
        Value::Scalar(scalar) => Some(scalar),
        Value::DataType(dtype) => Some((dtype as i32).into()),
        _ => None,
    }
}

pub(super) fn check_size(given: usize, size: usize) -> Result<()> {
    if given == size { Ok(()) } else { Err(Error::invalid(format!("the argument has {given} bytes"))) }
}

fn check_capacity(len: usize, capacity: usize) -> Result<Scalar> {
    if len <= capacity {
        Ok((len as i32).into())
    } else {
        Err(Error::invalid(format!("the list has {len} elements: split it over several launches")))
    }
}
