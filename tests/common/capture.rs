//! Capturing a stream as a caller would, with either vendor's own functions.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libloading::os::unix::Library;
use oparg::{Device, Platform, Result, Stream};

pub(crate) type Raw = *mut c_void;

/// A function of the runtime that oparg has loaded, by HIP's name and CUDA's.
///
/// # Safety
/// `F` is the function's type.
pub(crate) unsafe fn driver_function<F: Copy>(device: &Device, names: [&str; 2]) -> F {
    let is_nvidia = device.info().platform == Platform::Nvidia;
    let files: &[&str] = if is_nvidia { &["libcuda.so.1"] } else { &["libamdhip64.so.7", "libamdhip64.so.6"] };
    // SAFETY: nothing new is loaded, and the caller vouches for the type.
    unsafe {
        let library =
            files.iter().find_map(|file| Library::open(Some(*file), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok());
        *library.unwrap().get(names[usize::from(is_nvidia)]).unwrap()
    }
}

/// Captures `calls`, and returns a function that replays them and waits. The caller keeps the captured tensors.
pub(crate) fn capture(stream: &Stream, calls: impl FnOnce() -> Result<()>) -> impl Fn() {
    /// It refuses every call of this thread that is unsafe under a capture.
    const THREAD_LOCAL: c_int = 1;
    let (device, raw, mut graph, mut executable) = (stream.device(), stream.raw(), null_mut(), null_mut());
    // SAFETY: the types are those of both vendors' headers.
    let (begin, end, instantiate, launch) = unsafe {
        (
            driver_function::<extern "C" fn(Raw, c_int) -> c_int>(
                device,
                ["hipStreamBeginCapture", "cuStreamBeginCapture_v2"],
            ),
            driver_function::<extern "C" fn(Raw, &mut Raw) -> c_int>(
                device,
                ["hipStreamEndCapture", "cuStreamEndCapture"],
            ),
            driver_function::<extern "C" fn(&mut Raw, Raw, u64) -> c_int>(
                device,
                ["hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags"],
            ),
            driver_function::<extern "C" fn(Raw, Raw) -> c_int>(device, ["hipGraphLaunch", "cuGraphLaunch"]),
        )
    };
    assert_eq!(begin(raw, THREAD_LOCAL), 0);
    calls().unwrap();
    assert_eq!(end(raw, &mut graph), 0, "a call ruined the capture");
    assert_eq!(instantiate(&mut executable, graph, 0), 0);
    move || {
        assert_eq!(launch(executable, raw), 0);
        stream.synchronize().unwrap();
    }
}
