//! The descriptors through which NVIDIA's tensor memory accelerator reads and writes a tensor.

use std::ffi::c_int;

use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::gpu::{Gpu, Vendor};
use super::table::CudaTensorMap;

pub(crate) const BYTES: usize = size_of::<CudaTensorMap>();
pub(crate) const MAX_RANK: usize = 5;
/// The sizes in bytes that the driver has, each at the place of its number for it.
pub(crate) const SWIZZLES: [usize; 4] = [0, 32, 64, 128];
pub(crate) const L2_PROMOTIONS: [usize; 4] = [0, 64, 128, 256];

/// All of a descriptor but its address. Dims go from the innermost to the outermost.
pub(crate) struct Tiling {
    pub dtype: DataType,
    pub dims: Vec<u64>,
    /// In bytes, for each dim but the innermost.
    pub strides: Vec<u64>,
    pub tile: Vec<u32>,
    pub steps: Vec<u32>,
    /// Places in [`SWIZZLES`] and [`L2_PROMOTIONS`].
    pub swizzle: usize,
    pub l2_promotion: usize,
    pub fills_with_nan: bool,
}

fn dtype_number(dtype: DataType) -> c_int {
    match dtype {
        DataType::I16 | DataType::U16 => 1,
        DataType::U32 => 2,
        DataType::I32 => 3,
        DataType::U64 => 4,
        DataType::I64 => 5,
        DataType::F16 => 6,
        DataType::F32 => 7,
        DataType::F64 => 8,
        DataType::BF16 => 9,
        _ => 0,
    }
}

impl Gpu {
    /// A descriptor that is whole once the tensor's address is written over its first 8 bytes.
    ///
    /// The layout is not documented. So this encodes two addresses, and makes sure that nothing else differs.
    pub(crate) fn tensor_map(&self, tiling: &Tiling) -> Result<[u8; BYTES]> {
        // The device that runs nothing has no such call.
        let Vendor::Nvidia { calls, .. } = &self.vendor else { return Ok([0; BYTES]) };
        let Tiling { dtype, dims, strides, tile, steps, swizzle, l2_promotion, fills_with_nan } = tiling;
        assert!([strides.len() + 1, tile.len(), steps.len()] == [dims.len(); 3], "each list covers every dim");
        let encode = |address: u64| {
            let mut map = CudaTensorMap([0; BYTES]);
            // SAFETY: the lists have the lengths that the rank implies, and nothing reads memory at the address.
            let encoded = self.call("make a tensor map", |_| unsafe {
                (calls.encode_tensor_map)(
                    &mut map,
                    dtype_number(*dtype),
                    dims.len() as u32,
                    address,
                    dims.as_ptr(),
                    strides.as_ptr(),
                    tile.as_ptr(),
                    steps.as_ptr(),
                    0,
                    *swizzle as c_int,
                    *l2_promotion as c_int,
                    (*fills_with_nan).into(),
                )
            });
            encoded.map(|()| (map.0[..8] == address.to_le_bytes()).then_some(map.0))
        };
        match (encode(1 << 32)?, encode(0x7e5a_a5c3_3c10)?) {
            (Some(first), Some(second)) if first[8..] == second[8..] => Ok(first),
            _ => Err(Error::new(ErrorKind::Unavailable, "this driver's tensor maps do not start with their address")),
        }
    }
}
