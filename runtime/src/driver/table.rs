//! The raw driver calls, constants and structs of both vendors.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::Handle;
use super::library::function_table;

/// An integer, since new releases add codes.
pub(crate) type Status = c_int;

pub(crate) const HIP: usize = 0;
pub(crate) const CUDA: usize = 1;

function_table! {
    /// The calls that differ between HIP and CUDA in name alone.
    Common {
        init ["hipInit", "cuInit"] (c_uint) -> Status;
        device_count ["hipGetDeviceCount", "cuDeviceGetCount"] (*mut c_int) -> Status;
        device_get ["hipDeviceGet", "cuDeviceGet"] (*mut c_int, c_int) -> Status;
        device_name ["hipDeviceGetName", "cuDeviceGetName"] (*mut c_char, c_int, c_int) -> Status;
        device_attribute ["hipDeviceGetAttribute", "cuDeviceGetAttribute"] (*mut c_int, c_int, c_int) -> Status;
        total_memory ["hipDeviceTotalMem", "cuDeviceTotalMem_v2"] (*mut usize, c_int) -> Status;
        allocate ["hipMalloc", "cuMemAlloc_v2"] (*mut u64, usize) -> Status;
        free ["hipFree", "cuMemFree_v2"] (u64) -> Status;
        allocate_mapped ["hipHostMalloc", "cuMemHostAlloc"] (*mut u64, usize, c_uint) -> Status;
        copy_to_device ["hipMemcpyHtoDAsync", "cuMemcpyHtoDAsync_v2"] (u64, u64, usize, Handle) -> Status;
        copy_to_host ["hipMemcpyDtoHAsync", "cuMemcpyDtoHAsync_v2"] (u64, u64, usize, Handle) -> Status;
        copy_within ["hipMemcpyDtoDAsync", "cuMemcpyDtoDAsync_v2"] (u64, u64, usize, Handle) -> Status;
        fill ["hipMemsetD8Async", "cuMemsetD8Async"] (u64, u8, usize, Handle) -> Status;
        stream_create ["hipStreamCreateWithFlags", "cuStreamCreate"] (*mut Handle, c_uint) -> Status;
        stream_destroy ["hipStreamDestroy", "cuStreamDestroy_v2"] (Handle) -> Status;
        stream_synchronize ["hipStreamSynchronize", "cuStreamSynchronize"] (Handle) -> Status;
        stream_wait ["hipStreamWaitEvent", "cuStreamWaitEvent"] (Handle, Handle, c_uint) -> Status;
        stream_is_capturing ["hipStreamIsCapturing", "cuStreamIsCapturing"] (Handle, *mut c_int) -> Status;
        exchange_capture_mode ["hipThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode"]
            (*mut c_int) -> Status;
        event_create ["hipEventCreateWithFlags", "cuEventCreate"] (*mut Handle, c_uint) -> Status;
        event_destroy ["hipEventDestroy", "cuEventDestroy_v2"] (Handle) -> Status;
        event_record ["hipEventRecord", "cuEventRecord"] (Handle, Handle) -> Status;
        event_query ["hipEventQuery", "cuEventQuery"] (Handle) -> Status;
        event_synchronize ["hipEventSynchronize", "cuEventSynchronize"] (Handle) -> Status;
        event_elapsed ["hipEventElapsedTime", "cuEventElapsedTime"] (*mut f32, Handle, Handle) -> Status;
        module_load ["hipModuleLoadData", "cuModuleLoadData"] (*mut Handle, *const u8) -> Status;
        module_unload ["hipModuleUnload", "cuModuleUnload"] (Handle) -> Status;
        module_function ["hipModuleGetFunction", "cuModuleGetFunction"] (*mut Handle, Handle, *const c_char) -> Status;
        module_variable ["hipModuleGetGlobal", "cuModuleGetGlobal_v2"]
            (*mut u64, *mut usize, Handle, *const c_char) -> Status;
        occupancy ["hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", "cuOccupancyMaxActiveBlocksPerMultiprocessor"]
            (*mut c_int, Handle, c_int, usize) -> Status;
        function_attribute ["hipFuncGetAttribute", "cuFuncGetAttribute"] (*mut c_int, c_int, Handle) -> Status;
        launch ["hipModuleLaunchKernel", "cuLaunchKernel"]
            (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const c_void, *const usize)
            -> Status;
    }
}

function_table! {
    /// Stream capture and graphs.
    Graphs {
        begin_capture ["hipStreamBeginCapture", "cuStreamBeginCapture_v2"] (Handle, c_int) -> Status;
        end_capture ["hipStreamEndCapture", "cuStreamEndCapture"] (Handle, *mut Handle) -> Status;
        capture_info ["hipStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v2"]
            (Handle, *mut c_int, *mut u64, *mut Handle, *mut *const Handle, *mut usize) -> Status;
        instantiate ["hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags"]
            (*mut Handle, Handle, u64) -> Status;
        set_kernel ["hipGraphExecKernelNodeSetParams", "cuGraphExecKernelNodeSetParams"]
            (Handle, Handle, *const c_void) -> Status;
        launch ["hipGraphLaunch", "cuGraphLaunch"] (Handle, Handle) -> Status;
        destroy ["hipGraphDestroy", "cuGraphDestroy"] (Handle) -> Status;
        destroy_executable ["hipGraphExecDestroy", "cuGraphExecDestroy"] (Handle) -> Status;
    }
}

function_table! {
    HipOnly {
        error_name ["hipGetErrorName"] (Status) -> *const c_char;
        take_last_error ["hipGetLastError"] () -> Status;
        get_device ["hipGetDevice"] (*mut c_int) -> Status;
        set_device ["hipSetDevice"] (c_int) -> Status;
    }
}

function_table! {
    /// ROCm 5.2 lacks it.
    HipCooperative {
        launch ["hipModuleLaunchCooperativeKernel"]
            (Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const u8) -> Status;
    }
}

function_table! {
    /// `hipDeviceProp_t` changed in ROCm 6, and the call's symbol with it.
    HipProperties {
        get ["hipGetDevicePropertiesR0600", "hipGetDeviceProperties"] (*mut HipPropertyBytes, c_int) -> Status;
    }
}

/// Room for either layout of `hipDeviceProp_t`.
#[repr(C, align(8))]
pub(crate) struct HipPropertyBytes(pub [u8; 4096]);

/// The offset of `gcnArchName`, for each column of [`HipProperties`].
pub(crate) const HIP_ARCH_NAME_OFFSET: [usize; 2] = [1160, 396];

function_table! {
    CudaOnly {
        error_name ["cuGetErrorName"] (Status, *mut *const c_char) -> Status;
        driver_version ["cuDriverGetVersion"] (*mut c_int) -> Status;
        retain_primary_context ["cuDevicePrimaryCtxRetain"] (*mut Handle, c_int) -> Status;
        get_context ["cuCtxGetCurrent"] (*mut Handle) -> Status;
        set_context ["cuCtxSetCurrent"] (Handle) -> Status;
        set_function_attribute ["cuFuncSetAttribute"] (Handle, c_int, c_int) -> Status;
        resident_clusters ["cuOccupancyMaxActiveClusters"] (*mut c_int, Handle, *const CudaLaunchConfig) -> Status;
        record_event_with ["cuEventRecordWithFlags"] (Handle, Handle, c_uint) -> Status;
        encode_tensor_map ["cuTensorMapEncodeTiled"]
            (*mut CudaTensorMap, c_int, u32, u64, *const u64, *const u64, *const u32, *const u32,
             c_int, c_int, c_int, c_int) -> Status;
        launch_with ["cuLaunchKernelEx"] (*const CudaLaunchConfig, Handle, *const c_void, *const usize) -> Status;
    }
}

function_table! {
    /// From CUDA 12.4.
    CudaParameters {
        info ["cuFuncGetParamInfo"] (Handle, usize, *mut usize, *mut usize) -> Status;
    }
}

// The vendors agree on these.
pub(crate) const ERROR_INVALID_VALUE: Status = 1;
pub(crate) const ERROR_OUT_OF_MEMORY: Status = 2;
pub(crate) const ERROR_NO_DEVICE: Status = 100;
pub(crate) const ERROR_NOT_READY: Status = 600;
pub(crate) const STREAM_NON_BLOCKING: c_uint = 1;
pub(crate) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(crate) const HOST_MEMORY_MAPPED: c_uint = 2;
pub(crate) const CAPTURE_MODE_RELAXED: c_int = 2;
pub(crate) const FUNCTION_MAX_THREADS: c_int = 0;
pub(crate) const FUNCTION_STATIC_SHARED: c_int = 1;
pub(crate) const LAUNCH_BUFFER_POINTER: usize = 1;
pub(crate) const LAUNCH_BUFFER_SIZE: usize = 2;

// These have a column for each vendor.
pub(crate) const LAUNCH_END: [usize; 2] = [3, 0];
pub(crate) const WARP_SIZE: [c_int; 2] = [87, 10];
pub(crate) const MULTIPROCESSORS: [c_int; 2] = [63, 16];
pub(crate) const MAX_THREADS: [c_int; 2] = [56, 1];
pub(crate) const COOPERATIVE_LAUNCH: [c_int; 2] = [10, 95];
/// On NVIDIA, the most that a kernel can opt in to.
pub(crate) const MAX_SHARED: [c_int; 2] = [74, 97];
pub(crate) const MAX_BLOCK: [[c_int; 3]; 2] = [[26, 27, 28], [2, 3, 4]];
pub(crate) const MAX_GRID: [[c_int; 3]; 2] = [[29, 30, 31], [5, 6, 7]];

pub(crate) const CUDA_COMPUTE_CAPABILITY: [c_int; 2] = [75, 76];
pub(crate) const CUDA_FUNCTION_MAX_DYNAMIC_SHARED: c_int = 8;
pub(crate) const CUDA_FUNCTION_ALLOW_LARGE_CLUSTERS: c_int = 14;
/// Makes a captured wait or record a node of its own, which acts on the event at each replay.
pub(crate) const CUDA_EVENT_EXTERNAL: c_uint = 1;
pub(crate) const CUDA_LAUNCH_COOPERATIVE: c_int = 2;
pub(crate) const CUDA_LAUNCH_CLUSTER: c_int = 4;
pub(crate) const CUDA_LAUNCH_PROGRAMMATIC_SERIALIZATION: c_int = 6;

#[repr(C)]
pub(crate) struct HipKernelNode {
    pub block: [c_uint; 3],
    pub extra: *const usize,
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub parameters: *const c_void,
    pub shared: c_uint,
}

#[repr(C)]
pub(crate) struct CudaKernelNode {
    pub function: Handle,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared: c_uint,
    pub parameters: *const c_void,
    pub extra: *const usize,
}

#[repr(C)]
pub(crate) struct CudaLaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared: c_uint,
    pub stream: Handle,
    pub attributes: *const CudaLaunchAttribute,
    pub attribute_count: c_uint,
}

#[repr(C)]
pub(crate) struct CudaLaunchAttribute {
    pub id: c_int,
    pub value: [u64; 8],
}

#[repr(C, align(128))]
pub(crate) struct CudaTensorMap(pub [u8; 128]);

#[cfg(test)]
mod tests;
