//! The `hip-sys` feature: the same tables, filled from symbols linked at build time.

use std::ffi::c_void;
use std::ptr::NonNull;

/// Only addresses are taken from `hip-sys`. Its enums and structs are older than current ROCm's.
pub(super) fn symbol(name: &str) -> Option<NonNull<c_void>> {
    macro_rules! linked {
        ($($function:ident)*) => {
            match name {
                $(stringify!($function) => NonNull::new(hip_sys::hiprt::$function as *mut c_void),)*
                _ => None,
            }
        };
    }
    linked! {
        hipInit hipGetDeviceCount hipDeviceGet hipDeviceGetName hipDeviceGetAttribute hipDeviceTotalMem
        hipGetDeviceProperties hipGetErrorName hipGetLastError hipGetDevice hipSetDevice
        hipMalloc hipFree hipHostMalloc hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemsetD8Async
        hipStreamCreateWithFlags hipStreamDestroy hipStreamSynchronize hipStreamWaitEvent hipStreamIsCapturing
        hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery hipEventSynchronize hipEventElapsedTime
        hipModuleLoadData hipModuleUnload hipModuleGetFunction hipFuncGetAttribute hipModuleLaunchKernel
        hipStreamBeginCapture hipStreamEndCapture hipStreamGetCaptureInfo_v2 hipGraphInstantiateWithFlags
        hipGraphExecKernelNodeSetParams hipGraphLaunch hipGraphDestroy hipGraphExecDestroy
        hipThreadExchangeStreamCaptureMode hipModuleGetGlobal hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    }
}

#[cfg(test)]
mod tests {
    use oparg_tensor::ErrorKind;

    use super::symbol;
    use crate::driver::table::{Common, Graphs, HIP, HipOnly, HipProperties};

    #[test]
    fn every_table_loads_from_the_linked_symbols() {
        // SAFETY: nothing is called.
        let errors = unsafe {
            [
                Common::load(&symbol, HIP).err(),
                Graphs::load(&symbol, HIP).err(),
                HipOnly::load(&symbol, 0).err(),
                HipProperties::load(&symbol, 1).err(),
            ]
        };
        assert_eq!(errors, [const { None }; 4]);
    }

    #[test]
    fn the_linked_runtime_says_that_a_device_is_missing() {
        let error = crate::driver::open::hip(999).map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert!(["there is no", "AMD GPU"].iter().all(|words| error.to_string().contains(words)), "{error}");
    }
}
