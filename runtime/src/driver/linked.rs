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
        hipGetDeviceProperties hipGetErrorName hipGetDevice hipSetDevice
        hipMalloc hipFree hipHostMalloc hipMemcpyHtoDAsync hipMemcpyDtoHAsync hipMemcpyDtoDAsync hipMemsetD8Async
        hipStreamCreateWithFlags hipStreamDestroy hipStreamSynchronize hipStreamWaitEvent hipStreamIsCapturing
        hipEventCreateWithFlags hipEventDestroy hipEventRecord hipEventQuery hipEventSynchronize hipEventElapsedTime
        hipModuleLoadData hipModuleUnload hipModuleGetFunction hipFuncGetAttribute hipModuleLaunchKernel
        hipStreamBeginCapture hipStreamEndCapture hipStreamGetCaptureInfo_v2 hipGraphInstantiateWithFlags
        hipGraphExecKernelNodeSetParams hipGraphLaunch hipGraphDestroy hipGraphExecDestroy
    }
}
