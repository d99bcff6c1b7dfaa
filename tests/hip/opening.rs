//! Finding libraries and devices.

use std::os::fd::AsRawFd;

use oparg::{Device, ErrorKind};

use crate::common::assert_refused;
use crate::stand_in::Setup;
use crate::{child, probe, tool};

const NO_LIBRARIES: [(&str, &str); 2] =
    [("OPARG_HIP_LIBRARY", "/nonexistent/hip.so"), ("OPARG_CUDA_LIBRARY", "/nonexistent/cuda.so")];

fn with_environment(variables: &[(&str, &str)], test: impl FnOnce()) {
    if child::is_child() { test() } else { child::assert_passes(child::command().envs(variables.to_vec()).spawn()) }
}

#[test]
fn the_real_runtime_has_every_symbol_and_says_that_there_is_no_gpu() {
    if tool("OPARG_HIP_LIBRARY").is_some() {
        with_environment(&[("OPARG_DRIVER_GRAPHS", "1"), ("HIP_VISIBLE_DEVICES", "-1")], || {
            // Devices are counted only once every table has loaded.
            assert_refused(Device::new("hip:0"), &["device `hip:0`", "there is no", "AMD GPU", "hipError"]);
            assert_eq!(Device::new("hip:0").unwrap_err().kind(), ErrorKind::Unavailable);
        });
    }
}

#[test]
fn a_missing_library_is_named_and_auto_falls_back_to_the_host() {
    with_environment(&NO_LIBRARIES, || {
        assert_refused(Device::new("hip:0"), &["`hip:0`", "libamdhip64", "/nonexistent/hip.so", "OPARG_HIP_LIBRARY"]);
        assert_refused(Device::new("cuda:0"), &["`cuda:0`", "libcuda.so.1", "NVIDIA driver", "OPARG_CUDA_LIBRARY"]);
        assert_eq!(["hip:0", "cuda:0"].map(|name| Device::new(name).unwrap_err().kind()), [ErrorKind::Unavailable; 2]);
        assert_eq!(Device::new("auto").unwrap().name(), "host");
    });
}

#[test]
fn a_bad_count_of_threads_is_refused() {
    with_environment(&[("OPARG_HOST_THREADS", "0")], || {
        assert_refused(Device::new("host"), &["OPARG_HOST_THREADS must be a positive integer, but is \"0\""]);
    });
}

#[test]
fn a_switch_that_is_neither_1_nor_0_is_refused() {
    Setup { environment: &[("OPARG_DRIVER_GRAPHS", "off")], ..Setup::default() }.run(|_| {
        assert_refused(Device::new("hip:0"), &["OPARG_DRIVER_GRAPHS must be 1 or 0, but is \"off\""]);
        Ok(())
    });
}

#[test]
fn a_missing_run_time_compiler_is_named() {
    let missing = [("OPARG_HIPRTC_LIBRARY", "/nonexistent/a.so"), ("OPARG_NVRTC_LIBRARY", "/nonexistent/b.so")];
    with_environment(&missing, || {
        for (name, library, (variable, _)) in
            [("null:gfx942", "libhiprtc", missing[0]), ("null:sm_90", "libnvrtc", missing[1])]
        {
            let device = Device::new(name).unwrap();
            let planned = probe::prepare(&device, 1.0, &probe::output(&device).unwrap());
            assert_refused(planned, &["compiler is missing", library, variable]);
        }
    });
}

#[test]
fn a_bad_name_is_refused_with_the_good_ones() {
    for name in ["", "gpu", "hip", "hip:", "hip:-1", "hip:00", "hip:+0", "cuda:x", "cuda:4294967296", "host:0", "HOST"]
    {
        assert_refused(Device::new(name), &[&format!("device `{name}`"), "auto, hip:N, cuda:N, host"]);
    }
}

#[test]
fn the_environment_names_the_default_device() {
    with_environment(&[("OPARG_DEVICE", "host-warp64")], || {
        assert_eq!(Device::from_env(), Device::new("host-warp64"));
    });
}

#[test]
fn an_empty_default_device_means_auto() {
    with_environment(&[("OPARG_DEVICE", ""), NO_LIBRARIES[0], NO_LIBRARIES[1]], || {
        assert_eq!(Device::from_env().unwrap().name(), "host");
    });
}

#[test]
fn a_missing_default_device_is_an_error_and_not_the_host() {
    with_environment(&[("OPARG_DEVICE", "hip:0"), NO_LIBRARIES[0]], || {
        assert_refused(Device::from_env(), &["OPARG_DEVICE", "`hip:0`", "libamdhip64"]);
    });
}

#[test]
fn auto_says_when_it_passes_over_a_gpu_that_does_not_open() {
    // A real NVIDIA GPU would open, or be the one that is named.
    let environment = &[NO_LIBRARIES[1], ("CUDA_VISIBLE_DEVICES", "")];
    Setup { environment, ..Setup::default() }.run(|hip| {
        let errors = tempfile::NamedTempFile::new().unwrap();
        // SAFETY: both descriptors are open.
        unsafe { libc::dup2(errors.as_raw_fd(), libc::STDERR_FILENO) };
        hip.fail_next(c"hipDeviceTotalMem");
        assert_eq!(Device::new("auto")?.name(), "host");
        let said = std::fs::read_to_string(&errors).unwrap();
        assert!(
            ["takes the CPU", "`hip:0`", "hipErrorLaunchFailure"].iter().all(|words| said.contains(words)),
            "{said}"
        );
        Ok(())
    });
}

#[test]
fn a_limit_that_the_runtime_gives_unsigned_stays_positive() {
    Setup::default().run(|_| {
        let info = Device::new("hip:0")?.info();
        assert_eq!((info.max_block, info.max_grid), ([1024, 512, 256], [(1 << 31) - 1, 65535, 4095]));
        Ok(())
    });
}

#[test]
fn a_runtime_before_rocm_6_gives_its_architecture_in_the_older_struct() {
    Setup { lacking: Some("hipGetDevicePropertiesR0600"), ..Setup::default() }.run(|hip| {
        assert_eq!(Device::new("hip:0")?.info().architecture, "gfx942");
        assert_eq!(hip.take_calls(&["hipGetDeviceProperties"]), ["hipGetDeviceProperties"]);
        Ok(())
    });
}

#[test]
fn a_missing_symbol_is_named() {
    Setup { lacking: Some("hipGraphLaunch"), graphs: true, environment: &[] }.run(|_| {
        assert_refused(Device::new("hip:0"), &["too old", "hipGraphLaunch"]);
        Ok(())
    });
}
