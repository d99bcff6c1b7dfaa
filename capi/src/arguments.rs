//! Tensors, lists, scalars and arrays.

use std::ffi::c_void;

use oparg::{Device, OpArg, Result, Scalar, Tensor};
use oparg_abi::internal::{Handle, Held, Status, TensorInfo, dtype_of, guard, items, scalar_of};

use crate::device::OpargDevice;
use crate::{create, destroy};

pub(crate) struct Placed {
    pub tensor: Tensor,
    pub device: Device,
}

pub(crate) struct List {
    tensors: Vec<Tensor>,
    /// That of the first.
    device: Option<Device>,
}

pub(crate) struct Number(pub Scalar);
pub(crate) struct Ints(Vec<i64>);
pub(crate) struct Floats(Vec<f64>);

macro_rules! handles {
    ($($alias:ident $held:ident $name:literal,)*) => {$(
        pub(crate) type $alias = Handle<$held>;

        impl Held for $held {
            const NAME: &'static str = $name;
        }
    )*};
}

handles! {
    OpargTensor Placed "opargTensor",
    OpargTensorList List "opargTensorList",
    OpargScalar Number "opargScalar",
    OpargIntArray Ints "opargIntArray",
    OpargFloatArray Floats "opargFloatArray",
}

pub(crate) type OpargDataType = i32;

/// What a handle of any of these kinds holds.
///
/// # Safety
/// As for [`Handle::try_get`], for as long as the result is used.
#[inline]
pub(crate) unsafe fn resolve(handle: *const c_void, name: &str) -> Result<OpArg<'static>> {
    // SAFETY: the caller's promise.
    unsafe {
        (OpargTensor::try_get(handle.cast()).map(|placed| OpArg::new(&placed.tensor)))
            .or_else(|| OpargScalar::try_get(handle.cast()).map(|number| OpArg::new(&number.0)))
            .or_else(|| OpargTensorList::try_get(handle.cast()).map(|list| OpArg::new(&list.tensors)))
            .or_else(|| OpargIntArray::try_get(handle.cast()).map(|array| OpArg::new(&array.0)))
            .or_else(|| OpargFloatArray::try_get(handle.cast()).map(|array| OpArg::new(&array.0)))
            .ok_or_else(|| OpargTensor::refuse(handle.cast(), name, "a tensor, a list, a scalar or an array"))
    }
}

/// The device of the first tensor behind these handles. With no tensor there is no work, and any device will do.
///
/// # Safety
/// Each is as [`Handle::try_get`] needs.
#[inline]
pub(crate) unsafe fn device_of(mut handles: impl Iterator<Item = *const c_void>) -> Result<Device> {
    // SAFETY: the caller's promise.
    let found = handles.find_map(|handle| unsafe {
        let tensor = OpargTensor::try_get(handle.cast()).map(|placed| placed.device);
        tensor.or_else(|| OpargTensorList::try_get(handle.cast())?.device)
    });
    found.map_or_else(|| Device::new("host"), Ok)
}

/// A view of your memory, whose first element is at `data`. `strides` count elements, and are NULL for row-major.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateTensor(
    device: *const OpargDevice,
    data: *mut c_void,
    dtype: OpargDataType,
    rank: usize,
    dims: *const i64,
    strides: *const i64,
    tensor: *mut *mut OpargTensor,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(tensor, "tensor", || {
            let device = Handle::get(device, "device")?.device;
            Ok(Placed { tensor: TensorInfo { data, dtype, rank, dims, strides }.wrap(&device)?, device })
        })
    }
}

/// Moves a tensor to other memory. Lists and executors keep the address that it had when they were given it.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargSetTensorAddress(tensor: *mut OpargTensor, data: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let Placed { tensor, device } = Handle::get_mut(tensor, "tensor")?;
        *tensor = device.wrap_untracked(data.expose_provenance() as u64, *tensor.geometry())?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyTensor(tensor: *mut OpargTensor) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(tensor, "tensor") }
}

/// A list of the views that these tensors are now. It and they can be destroyed in any order.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateTensorList(
    tensors: *const *mut OpargTensor,
    count: usize,
    list: *mut *mut OpargTensorList,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(list, "list", || {
            let handles = items(tensors, count, "tensors")?;
            let element = |(index, &handle): (usize, &*mut OpargTensor)| {
                let placed =
                    Handle::try_get(handle).map_or_else(|| Handle::get(handle, &format!("tensors[{index}]")), Ok);
                placed.map(|placed| placed.tensor.clone())
            };
            let device = handles.first().and_then(|&first| Handle::try_get(first)).map(|placed| placed.device);
            Ok(List { tensors: handles.iter().enumerate().map(element).collect::<Result<_>>()?, device })
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyTensorList(list: *mut OpargTensorList) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(list, "list") }
}

/// Copies one number from the host, of a dtype from OPARG_BOOL to OPARG_F64.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateScalar(
    value: *const c_void,
    dtype: OpargDataType,
    scalar: *mut *mut OpargScalar,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(scalar, "scalar", || {
            let dtype = dtype_of(dtype)?;
            let bytes = items::<u8>(value.cast(), dtype.bytes(1), "value")?;
            scalar_of(dtype, bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))).map(Number)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyScalar(scalar: *mut OpargScalar) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(scalar, "scalar") }
}

/// Copies `count` integers.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateIntArray(values: *const i64, count: usize, array: *mut *mut OpargIntArray) -> Status {
    // SAFETY: the header's rules.
    unsafe { create(array, "array", || Ok(Ints(items(values, count, "values")?.into()))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyIntArray(array: *mut OpargIntArray) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(array, "array") }
}

/// Copies `count` doubles.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateFloatArray(
    values: *const f64,
    count: usize,
    array: *mut *mut OpargFloatArray,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { create(array, "array", || Ok(Floats(items(values, count, "values")?.into()))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opargDestroyFloatArray(array: *mut OpargFloatArray) -> Status {
    // SAFETY: the header's rules.
    unsafe { destroy(array, "array") }
}
