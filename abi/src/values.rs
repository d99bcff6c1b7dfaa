//! From the values of a call in C to a context.

use std::ffi::c_void;

use oparg_core::internal::{Value as Held, from_value};
use oparg_core::{Group, Kind, MemoryFormat, OpArg, OpArgContext};
use oparg_runtime::internal::outline;
use oparg_runtime::{Device, Op, Param, ParamKind};
use oparg_tensor::internal::{scalar_bits, scalar_from_bits};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, MAX_RANK, Result, Scalar, Tensor};
use smallvec::SmallVec;

use crate::abi::{IMPL_MODES, NO_DTYPE, TensorInfo, Value, ValueKind};
use crate::listing::{Slot, slots};
use crate::pointers::items;

/// What a handle among the values holds. It is given the handle, and the name of the argument for errors.
pub type Resolved = unsafe fn(*const c_void, &str) -> Result<OpArg<'static>>;

/// The dtype with this number.
#[inline]
pub fn dtype_of(number: i32) -> Result<DataType> {
    let dtype = usize::try_from(number).ok().and_then(|index| DataType::ALL.get(index));
    dtype.copied().ok_or_else(|| Error::new(ErrorKind::WrongType, format!("{number} is no opargDataType")))
}

/// The scalar of this dtype in the low bytes of `bits`.
#[inline]
pub fn scalar_of(dtype: DataType, bits: u64) -> Result<Scalar> {
    if dtype as u8 > DataType::F64 as u8 {
        return Err(Error::new(ErrorKind::WrongType, format!("a scalar cannot be of the dtype {dtype}")));
    }
    let bits = bits & (u64::MAX >> (64 - dtype.bits()));
    Ok(if dtype == DataType::Bool { (bits != 0).into() } else { scalar_from_bits(dtype, bits) })
}

impl TensorInfo {
    /// It points into `geometry`.
    pub fn new(data: *mut c_void, geometry: &Geometry) -> Self {
        let (dims, strides) = (geometry.dims().as_ptr().cast(), geometry.strides().as_ptr().cast());
        Self { data, dtype: geometry.dtype() as i32, rank: geometry.rank(), dims, strides }
    }

    /// # Safety
    /// Its arrays can be read.
    pub(crate) unsafe fn geometry(&self) -> Result<Geometry> {
        if self.rank > MAX_RANK {
            return Err(Error::invalid(format!("rank {} is over the limit of {MAX_RANK}", self.rank)));
        }
        let sizes = |pointer, name| {
            // SAFETY: the caller's promise.
            let sizes: &[i64] = unsafe { items(pointer, self.rank, name) }?;
            if sizes.iter().any(|&size| size < 0) {
                return Err(Error::invalid(format!("`{name}` must not be negative, but are {sizes:?}")));
            }
            Ok(bytemuck::cast_slice::<i64, usize>(sizes))
        };
        let (dtype, dims) = (dtype_of(self.dtype)?, sizes(self.dims, "dims")?);
        if self.strides.is_null() {
            return Geometry::contiguous(dtype, dims);
        }
        Geometry::strided(dtype, dims, sizes(self.strides, "strides")?)
    }

    /// The tensor that it describes.
    ///
    /// # Safety
    /// Its arrays can be read, and its memory is as `Device::wrap_untracked` needs.
    pub unsafe fn wrap(&self, device: &Device) -> Result<Tensor> {
        // SAFETY: the caller's promise.
        unsafe { device.wrap_untracked(self.data.expose_provenance() as u64, self.geometry()?) }
    }
}

/// A call from C.
pub(crate) struct Call<'c> {
    pub op: &'static Op,
    pub device: Device,
    pub values: &'c [Value],
    pub resolve: Resolved,
    /// Whether tensors may have no memory yet.
    pub only_shapes: bool,
    pub memory_format: MemoryFormat,
}

impl Call<'_> {
    /// Lends its context to `work`.
    ///
    /// # Safety
    /// Every value is what `types.h` says of its kind.
    #[inline]
    pub(crate) unsafe fn with_context<R>(&self, work: impl FnOnce(&OpArgContext<'_>) -> Result<R>) -> Result<R> {
        let mut tensors = SmallVec::new();
        // SAFETY: the caller's promise.
        unsafe { self.wrap_tensors(&mut tensors) }.map_err(|error| error.context(self.op.name()))?;
        let mut context = OpArgContext::default();
        // SAFETY: as above.
        unsafe { self.fill(&mut context, &tensors) }.map_err(|error| error.context(self.op.name()))?;
        work(&context)
    }

    /// Appends the tensors that are given as plain structs.
    unsafe fn wrap_tensors(&self, tensors: &mut SmallVec<[Option<Tensor>; 8]>) -> Result<()> {
        for (position, value) in self.values.iter().enumerate() {
            let count = match value.kind {
                ValueKind::TENSOR => 1,
                ValueKind::TENSORS => value.count,
                _ => continue,
            };
            // SAFETY: the caller's promise.
            let mut append = || unsafe {
                for info in items::<TensorInfo>(value.pointer(), count, "pointer")? {
                    tensors.push(match info {
                        TensorInfo { dtype: NO_DTYPE, .. } if value.kind == ValueKind::TENSORS => None,
                        _ if self.only_shapes && info.data.is_null() => Some(Tensor::without_storage(info.geometry()?)),
                        _ => Some(info.wrap(&self.device)?),
                    });
                }
                Ok(())
            };
            append().map_err(|error| {
                slots(self.op).nth(position).map_or_else(|| self.miscounted(), |slot| at(slot, error))
            })?;
        }
        Ok(())
    }

    unsafe fn fill<'a>(&self, context: &mut OpArgContext<'a>, mut tensors: &'a [Option<Tensor>]) -> Result<()> {
        let mut values = self.values.iter();
        let mut next = |slot| {
            let value = values.next().ok_or_else(|| self.miscounted())?;
            // SAFETY: the caller's promise.
            unsafe { self.read(slot, value, &mut tensors) }
        };
        let mut updated = SmallVec::<[(&str, OpArg<'a>); 4]>::new();
        // A context can leave out only its last outputs.
        let mut first_omitted = usize::MAX;
        for param in self.op.parameters() {
            let (slot, is_output) = (Slot { param, is_shape: false }, param.group() == Group::Output);
            let arg = match updated.iter().find(|&&(name, _)| is_output && name == param.name()) {
                Some(_) if self.is_only_read(param, context) => Some(OpArg::absent(Kind::Tensor)),
                Some(&(_, input)) => Some(input),
                None => next(slot)?,
            };
            match arg {
                Some(arg) if !is_output || param.index() < first_omitted => {
                    context.push(param.group(), arg).map_err(|error| at(slot, error))?;
                    if param.is_updated() && !is_output {
                        updated.push((param.name(), arg));
                    }
                }
                _ => first_omitted = first_omitted.min(param.index()),
            }
        }
        for param in self.op.parameters().iter().filter(|param| param.is_dynamic()) {
            let slot = Slot { param, is_shape: true };
            if let Some(shape) = next(slot)?.filter(|shape| !shape.is_absent() && param.index() < first_omitted) {
                context.push(Group::OutShape, shape).map_err(|error| at(slot, error))?;
                context.push(Group::OutShape, number(Kind::Int, param.index() as i64))?;
            }
        }
        if self.memory_format != MemoryFormat::default() {
            context.push(Group::Option, from_value(Held::MemoryFormat(self.memory_format)))?;
        }
        match values.as_slice() {
            [] => Ok(()),
            &[Value { kind: ValueKind::IMPL_MODE, bits, .. }] => {
                let mode = IMPL_MODES.get(bits as usize);
                let mode = mode.ok_or_else(|| Error::invalid(format!("{} is no impl mode", bits.cast_signed())))?;
                context.push(Group::Option, from_value(Held::ImplMode(*mode)))
            }
            _ => Err(self.miscounted()),
        }
    }

    /// Whether the call lacks the input without which `updated` is not written.
    fn is_only_read(&self, updated: &Param, context: &OpArgContext<'_>) -> bool {
        let with = updated.__condition().map(|position| self.op.parameters()[position].index());
        with.is_some_and(|with| context.group(Group::Input)[with].is_absent())
    }

    /// `None` for an output that is left out. It takes plain tensors from the start of `tensors`.
    #[inline]
    unsafe fn read<'a>(
        &self,
        slot: Slot,
        value: &Value,
        tensors: &mut &'a [Option<Tensor>],
    ) -> Result<Option<OpArg<'a>>> {
        let param = slot.param;
        // SAFETY: the caller's promise.
        let arg = unsafe {
            match value.kind {
                ValueKind::HANDLE => (self.resolve)(value.pointer(), &slot.name())?,
                ValueKind::INFER => return self.check_inferred(slot).map(|()| None),
                ValueKind::NONE if !param.is_optional() => {
                    return Err(Error::invalid(format!("`{}` is required, but is null or absent", slot.name())));
                }
                _ => plain(param, value, tensors).map_err(|error| at(slot, error))?,
            }
        };
        Ok(Some(arg))
    }

    /// Phase one can do without an output only if the op does not make it.
    ///
    /// # Safety
    /// As for [`Call::with_context`].
    #[cold]
    unsafe fn check_inferred(&self, slot: Slot) -> Result<()> {
        let name = slot.name();
        if slot.param.group() != Group::Output {
            return Err(Error::new(ErrorKind::WrongType, format!("`{name}` is opargInferValue(), but is no output")));
        }
        let makes_none =
            |context: &OpArgContext<'_>| Ok(outline(self.op, self.device, context)?.omitted_outputs().is_empty());
        // SAFETY: the caller's promise.
        if self.only_shapes || unsafe { Call { only_shapes: true, ..*self }.with_context(makes_none) } == Ok(true) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "`{name}` is opargInferValue(), which is only for opargInferOutputs: phase one needs the output itself"
        )))
    }

    #[cold]
    fn miscounted(&self) -> Error {
        let names: Vec<_> = slots(self.op).map(Slot::name).collect();
        let (count, given) = (names.len(), self.values.len());
        Error::new(ErrorKind::WrongType, format!("it takes {count} values ({}), not {given}", names.join(", ")))
    }
}

#[cold]
fn at(slot: Slot, error: Error) -> Error {
    error.context(format_args!("`{}`", slot.name()))
}

fn number(kind: Kind, value: impl Into<Scalar>) -> OpArg<'static> {
    let scalar = value.into();
    from_value(Held::Number(kind, scalar.dtype(), scalar_bits(scalar)))
}

/// # Safety
/// The value is what `types.h` says of its kind, for `'a`, and `tensors` starts with its tensors.
unsafe fn plain<'a>(param: &Param, value: &Value, tensors: &mut &'a [Option<Tensor>]) -> Result<OpArg<'a>> {
    // SAFETY: the caller's promise.
    let bytes = || unsafe { items::<u8>(value.pointer(), value.count, "pointer") };
    Ok(match value.kind {
        ValueKind::NONE => OpArg::absent(if param.group() == Group::Attr { Kind::Int } else { Kind::Tensor }),
        ValueKind::NUMBER => {
            let scalar = scalar_of(dtype_of(value.dtype)?, value.bits)?;
            match param.kind() {
                ParamKind::Int if scalar.dtype() == DataType::U64 => number(Kind::Int, scalar),
                ParamKind::Int => number(Kind::Int, scalar.get::<i64>()?),
                ParamKind::Float => number(Kind::Double, scalar.to_f64()),
                ParamKind::Bool => number(Kind::Bool, scalar.get::<bool>()?),
                _ => from_value(Held::Scalar(scalar)),
            }
        }
        ValueKind::TENSOR => OpArg::new(tensors.split_off_first().unwrap_or(&None)),
        ValueKind::TENSORS => OpArg::new(tensors.split_off(..value.count).unwrap_or_default()),
        // SAFETY: the caller's promise.
        ValueKind::INTS => OpArg::new(unsafe { items::<i64>(value.pointer(), value.count, "pointer") }?),
        // SAFETY: the caller's promise.
        ValueKind::FLOATS => OpArg::new(unsafe { items::<f64>(value.pointer(), value.count, "pointer") }?),
        ValueKind::STRING => OpArg::new(str::from_utf8(bytes()?).map_err(|_| Error::invalid("it is not UTF-8"))?),
        ValueKind::BYTES => OpArg::new(bytes()?),
        ValueKind::DTYPE => from_value(Held::DataType(dtype_of(value.dtype)?)),
        ValueKind(other) => {
            return Err(Error::new(ErrorKind::WrongType, format!("it cannot be a value of the kind {other}")));
        }
    })
}
