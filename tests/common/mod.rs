//! What all the test programs share.
#![allow(dead_code, unreachable_pub, reason = "each test program uses its own part")]

pub mod norms;

use std::io::Write;

use oparg::{Device, ErrorKind, Executor, Platform, Result, Stream};
#[allow(unused_imports, reason = "each test program uses its own part")]
pub use oparg_testing::{Random, devices};

pub fn is_gpu(device: &Device) -> bool {
    device.info().platform != Platform::Host
}

/// Such a device has a GPU's code and a CPU's speed, so it is spared the sizes that only a real one finishes.
pub fn is_emulated(device: &Device) -> bool {
    device.name().starts_with("emulated:")
}

/// `None`, having said so, if there is no hiprtc.
pub fn open_emulated(architecture: &str) -> Option<Device> {
    match Device::new(&format!("emulated:{architecture}")) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip_for_missing_tool(&error.to_string());
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// The emulated devices that `OPARG_TEST_DEVICES` names; or else one of each family, and all three old ones with
/// `OPARG_TEST_FULL`.
pub fn emulated_gpus() -> Vec<Device> {
    let named: Vec<_> = devices().iter().copied().filter(is_emulated).collect();
    let usual = &["gfx942", "gfx1100", "gfx90a"][..2 + usize::from(oparg_testing::internal::tries_everything())];
    if named.is_empty() { usual.iter().copied().filter_map(open_emulated).collect() } else { named }
}

/// The devices under test, and [`emulated_gpus`] unless a GPU is among those.
pub fn with_amd_gpus() -> Vec<Device> {
    let mut all = devices().to_vec();
    if !all.iter().any(is_gpu) {
        all.extend(emulated_gpus());
    }
    all
}

/// Whether this was built by `scripts/with-asan`.
pub fn is_sanitized() -> bool {
    option_env!("RUSTFLAGS").is_some_and(|flags| flags.contains("sanitizer=address"))
}

/// Runs a test on each device, with a new stream.
#[track_caller]
pub fn on_each_device(test: impl Fn(&Device, &Stream) -> Result<()>) {
    for device in devices() {
        println!("on {device}");
        test(device, &device.stream().unwrap()).unwrap();
    }
}

/// Runs a test on the first device and on any GPU, for what does not depend on the warp size.
#[track_caller]
pub fn on_first_device_and_gpu(test: impl Fn(&Device, &Stream) -> Result<()>) {
    on_each_device(
        |device, stream| if *device == devices()[0] || is_gpu(device) { test(device, stream) } else { Ok(()) },
    );
}

/// Phase two, with a workspace of its own.
pub fn execute(executor: Result<Executor>, stream: &Stream) -> Result<()> {
    let executor = executor?;
    executor.execute(&stream.device().alloc(executor.workspace_size())?, stream)
}

/// Asserts that a call failed with a message that has all of `words`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("the call succeeded, but should have failed with {words:?}") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "the message lacks one of {words:?}: {error}");
}

/// Each value must be within `tolerance` of the one expected. NaNs and infinities must match.
#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (at, (&got, &want)) in found.iter().zip(expected).enumerate() {
        let close = got == want || got.is_nan() && want.is_nan() || (got - want).abs() <= tolerance;
        assert!(close, "element {at} is {got}, but should be {want}");
    }
}

/// Says that a test did not run. It writes past the test runner's capture, so that it shows.
pub fn skip(reason: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap_or("a test"));
}

/// As [`skip`], for a missing tool. With `OPARG_REQUIRE_TOOLS` set, as in CI, it fails instead.
#[track_caller]
pub fn skip_for_missing_tool(reason: &str) {
    assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "a required tool is missing: {reason}");
    skip(reason);
}
