//! Steps that call a library, such as a vendor's matrix product.

use std::ffi::c_void;

use oparg_tensor::internal::scalar_from_bits;
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar};

use crate::Device;
use crate::compile::signature::{Parameter, Type};
use crate::driver::Handle;
use crate::driver::host::pool;

pub(crate) type Callback = dyn Fn(&LibraryCall<'_>) -> Result<()> + Send + Sync;

/// Each argument takes eight bytes of the step's buffer.
pub(crate) struct Library {
    pub name: &'static str,
    /// The dtype of each argument; `None` for a tensor.
    pub dtypes: Vec<Option<DataType>>,
    pub callback: Box<Callback>,
}

pub(crate) fn parameter(index: usize, dtype: Option<DataType>) -> Parameter {
    Parameter { offset: 8 * index, size: 8, ty: dtype.map_or(Type::Unknown, Type::Number) }
}

impl Library {
    pub(crate) fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.dtypes.iter().enumerate().map(|(index, &dtype)| parameter(index, dtype))
    }

    pub(super) fn call(&self, device: Device, arguments: &[u8], stream: Handle) -> Result<()> {
        let call = LibraryCall { dtypes: &self.dtypes, arguments: arguments.as_chunks().0, stream };
        device.driver().enter(&mut || (self.callback)(&call))
    }
}

/// What a library step is given on each call. Arguments are numbered in the order written.
pub struct LibraryCall<'c> {
    dtypes: &'c [Option<DataType>],
    arguments: &'c [[u8; 8]],
    stream: Handle,
}

impl LibraryCall<'_> {
    /// The device address of a tensor argument; null if it is absent.
    pub fn address(&self, index: usize) -> Result<*mut c_void> {
        match self.dtypes.get(index) {
            Some(None) => Ok(std::ptr::with_exposed_provenance_mut(usize::from_le_bytes(self.arguments[index]))),
            _ => Err(Error::new(ErrorKind::WrongType, format!("argument {index} is not a tensor"))),
        }
    }

    /// The value of a scalar or number argument.
    pub fn scalar(&self, index: usize) -> Result<Scalar> {
        match self.dtypes.get(index) {
            Some(&Some(dtype)) => Ok(scalar_from_bits(dtype, u64::from_le_bytes(self.arguments[index]))),
            _ => Err(Error::new(ErrorKind::WrongType, format!("argument {index} is not a scalar"))),
        }
    }

    /// The `hipStream_t` or `CUstream` to queue work on; null on a host device.
    pub fn stream(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.stream.0)
    }

    /// Calls `work` once for each of `0..count`, on the cores that run host kernels. It must not panic.
    pub fn parallel_for(&self, count: usize, work: impl Fn(usize) + Sync) {
        pool::run(count as u64, usize::MAX, &|range| range.for_each(|index| work(index as usize)));
    }
}
