//! The HIP column, against bindings generated from ROCm's headers.

use std::mem::offset_of;

use cubecl_hip_sys::*;

use super::*;

macro_rules! assert_same {
    ($($ours:expr => $theirs:expr,)*) => {$(
        assert_eq!($ours as i64, $theirs as i64, "{}", stringify!($theirs));
    )*};
}

#[test]
fn status_codes_and_flags_are_hips() {
    assert_same! {
        ERROR_INVALID_VALUE => hipError_t_hipErrorInvalidValue,
        ERROR_OUT_OF_MEMORY => hipError_t_hipErrorOutOfMemory,
        ERROR_NO_DEVICE => hipError_t_hipErrorNoDevice,
        ERROR_NOT_READY => hipError_t_hipErrorNotReady,
        STREAM_NON_BLOCKING => hipStreamNonBlocking,
        EVENT_DISABLE_TIMING => hipEventDisableTiming,
        HOST_MEMORY_MAPPED => hipHostMallocMapped,
        CAPTURE_MODE_RELAXED => hipStreamCaptureMode_hipStreamCaptureModeRelaxed,
        FUNCTION_MAX_THREADS => hipFunction_attribute_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
        FUNCTION_STATIC_SHARED => hipFunction_attribute_HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    }
}

#[test]
fn device_attributes_are_hips() {
    assert_same! {
        WARP_SIZE[HIP] => hipDeviceAttribute_t_hipDeviceAttributeWarpSize,
        MULTIPROCESSORS[HIP] => hipDeviceAttribute_t_hipDeviceAttributeMultiprocessorCount,
        MAX_THREADS[HIP] => hipDeviceAttribute_t_hipDeviceAttributeMaxThreadsPerBlock,
        MAX_SHARED[HIP] => hipDeviceAttribute_t_hipDeviceAttributeMaxSharedMemoryPerBlock,
        COOPERATIVE_LAUNCH[HIP] => hipDeviceAttribute_t_hipDeviceAttributeCooperativeLaunch,
        MAX_BLOCK[HIP][0] => hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimX,
        MAX_BLOCK[HIP][1] => hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimY,
        MAX_BLOCK[HIP][2] => hipDeviceAttribute_t_hipDeviceAttributeMaxBlockDimZ,
        MAX_GRID[HIP][0] => hipDeviceAttribute_t_hipDeviceAttributeMaxGridDimX,
        MAX_GRID[HIP][1] => hipDeviceAttribute_t_hipDeviceAttributeMaxGridDimY,
        MAX_GRID[HIP][2] => hipDeviceAttribute_t_hipDeviceAttributeMaxGridDimZ,
    }
}

#[test]
fn a_kernel_node_has_hips_layout() {
    assert_same! {
        size_of::<HipKernelNode>() => size_of::<hipKernelNodeParams>(),
        align_of::<HipKernelNode>() => align_of::<hipKernelNodeParams>(),
        offset_of!(HipKernelNode, block) => offset_of!(hipKernelNodeParams, blockDim),
        offset_of!(HipKernelNode, extra) => offset_of!(hipKernelNodeParams, extra),
        offset_of!(HipKernelNode, function) => offset_of!(hipKernelNodeParams, func),
        offset_of!(HipKernelNode, grid) => offset_of!(hipKernelNodeParams, gridDim),
        offset_of!(HipKernelNode, parameters) => offset_of!(hipKernelNodeParams, kernelParams),
        offset_of!(HipKernelNode, shared) => offset_of!(hipKernelNodeParams, sharedMemBytes),
    }
}

#[test]
fn the_architecture_is_read_from_its_place_in_the_properties() {
    assert_eq!(HIP_ARCH_NAME_OFFSET[0], offset_of!(hipDeviceProp_tR0600, gcnArchName));
    assert!(size_of::<HipPropertyBytes>() >= size_of::<hipDeviceProp_tR0600>());
    assert!(align_of::<HipPropertyBytes>() >= align_of::<hipDeviceProp_tR0600>());
}

#[test]
#[cfg(feature = "hip-sys")]
fn the_architecture_is_read_from_its_place_in_the_properties_before_rocm_6() {
    assert_eq!(HIP_ARCH_NAME_OFFSET[1], offset_of!(hip_sys::hiprt::hipDeviceProp_t, gcnArchName));
}
