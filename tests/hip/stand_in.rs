//! Builds `stand_in.cpp`, and runs tests in processes that take it for the HIP runtime.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use oparg::{Device, Result, Stream};

use crate::child;

static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), child::system_compiler());
    fs::write(folder.path().join("stand_in.cpp"), include_str!("stand_in.cpp")).unwrap();
    fs::write(folder.path().join("stand_in_libraries.h"), include_str!("stand_in_libraries.h")).unwrap();
    let mut words = compiler.split_whitespace();
    let mut build = Command::new(words.next().unwrap());
    build.args(words).args(["-std=c++17", "-shared", "-fPIC", "stand_in.cpp", "-o", "stand_in.so"]);
    let output = build.current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("stand_in.so")).unwrap()
});

/// How a test's process differs from the default.
#[derive(Default)]
pub(crate) struct Setup {
    pub graphs: bool,
    /// A function that the library must not export, as in an older release.
    pub lacking: Option<&'static str>,
    /// Variables to set. The value [`ITSELF`] stands for the stand-in's path.
    pub environment: &'static [(&'static str, &'static str)],
}

pub(crate) const ITSELF: &str = "the stand-in";

impl Setup {
    pub(crate) fn run(self, test: impl FnOnce(&StandIn) -> Result<()>) {
        if child::is_child() {
            // SAFETY: the parent built this library from `stand_in.cpp`.
            let library = unsafe { libloading::Library::new(env::var_os("OPARG_HIP_LIBRARY").unwrap()) }.unwrap();
            let hip = StandIn(library);
            test(&hip).unwrap();
            return assert_eq!(hip.last_error(), 0, "an error was left for the next library to find");
        }
        let mut image = IMAGE.clone();
        if let Some(name) = self.lacking {
            let starts: Vec<_> = (0..image.len()).filter(|&at| image[at..].starts_with(name.as_bytes())).collect();
            starts.into_iter().for_each(|at| image[at] = b'_');
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("libamdhip64.so");
        fs::write(&path, image).unwrap();
        let mut command = child::command();
        command.env("OPARG_DRIVER_GRAPHS", if self.graphs { "1" } else { "" });
        for &(name, value) in self.environment {
            command.env(name, if value == ITSELF { path.as_os_str() } else { value.as_ref() });
        }
        child::assert_passes(command.env("OPARG_HIP_LIBRARY", path).spawn());
    }

    /// For a test that compiles kernels. It gets `hip:0` and a stream.
    pub(crate) fn run_with_kernels(self, test: impl FnOnce(&StandIn, &Device, &Stream) -> Result<()>) {
        if crate::hiprtc().is_some() {
            self.run(|hip| {
                let device = Device::new("hip:0")?;
                test(hip, &device, &device.stream()?)
            });
        }
    }
}

pub(crate) struct StandIn(libloading::Library);

impl StandIn {
    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: the caller's promise.
        *unsafe { self.0.get(name) }.unwrap()
    }

    /// Every call since the last look, each as its name and details.
    pub(crate) fn take_all_calls(&self) -> Vec<String> {
        // SAFETY: the type is right, and the text lasts until the next such call.
        let text =
            unsafe { CStr::from_ptr(self.function::<extern "C" fn() -> *const c_char>("stand_in_take_calls")()) };
        text.to_str().unwrap().lines().map(|line| line.trim_end().into()).collect()
    }

    /// As [`StandIn::take_all_calls`], for those whose names start with one of `names`.
    pub(crate) fn take_calls(&self, names: &[&str]) -> Vec<String> {
        self.take_all_calls().into_iter().filter(|call| names.iter().any(|name| call.starts_with(name))).collect()
    }

    /// How many handles or blocks of a kind are alive.
    pub(crate) fn count(&self, kind: &CStr) -> usize {
        // SAFETY: the type is right.
        unsafe { self.function::<extern "C" fn(*const c_char) -> usize>("stand_in_count")(kind.as_ptr()) }
    }

    /// Lets a stream finish its work, without oparg being told.
    pub(crate) fn finish(&self, stream: &Stream) {
        // SAFETY: the type is right.
        unsafe { self.function::<extern "C" fn(*mut c_void)>("stand_in_finish")(stream.raw()) }
    }

    /// Runs `work` under a capture that oparg did not begin.
    pub(crate) fn capturing<T>(&self, stream: &Stream, work: impl FnOnce() -> T) -> T {
        const RELAXED: c_int = 2;
        // SAFETY: the types are right.
        let (begin, end) = unsafe {
            (
                self.function::<extern "C" fn(*mut c_void, c_int) -> c_int>("hipStreamBeginCapture"),
                self.function::<extern "C" fn(*mut c_void, &mut usize) -> c_int>("hipStreamEndCapture"),
            )
        };
        assert_eq!(begin(stream.raw(), RELAXED), 0);
        let outcome = work();
        assert_eq!(end(stream.raw(), &mut 0), 0);
        outcome
    }

    pub(crate) fn fail_next(&self, call: &CStr) {
        // SAFETY: the type is right.
        unsafe { self.function::<extern "C" fn(*const c_char)>("stand_in_fail_next")(call.as_ptr()) }
    }

    /// Runs `work` with its `nth` call, counted from 1, failing. Also returns that call, unless it made fewer.
    pub(crate) fn failing_nth<T>(&self, nth: usize, status: c_int, work: impl FnOnce() -> T) -> (T, Option<String>) {
        // SAFETY: the type is right.
        let fail_nth = unsafe { self.function::<extern "C" fn(usize, c_int) -> *const c_char>("stand_in_fail_nth") };
        fail_nth(nth, status);
        let outcome = work();
        // SAFETY: the text lasts until the next such call.
        let failed = unsafe { CStr::from_ptr(fail_nth(0, status)) }.to_str().unwrap();
        (outcome, (!failed.is_empty()).then(|| failed.into()))
    }

    /// Makes the stand-in for hiprtc give this code object for any source.
    pub(crate) fn compile_to(&self, code: &[u8]) {
        // SAFETY: the type is right.
        unsafe { self.function::<extern "C" fn(*const u8, usize)>("stand_in_compile_to")(code.as_ptr(), code.len()) }
    }

    /// What the thread's next `hipGetLastError` would give.
    pub(crate) fn last_error(&self) -> c_int {
        // SAFETY: the type is right.
        unsafe { self.function::<extern "C" fn() -> c_int>("stand_in_last_error")() }
    }

    /// Sets the thread's current device, as another library would, and returns what it was.
    pub(crate) fn swap_current_device(&self, device: c_int) -> c_int {
        // SAFETY: the type is right, and the pointer is to a variable of this thread.
        unsafe { self.function::<extern "C" fn() -> *mut c_int>("stand_in_current_device")().replace(device) }
    }
}

/// How the stand-in logs a call on a stream.
pub(crate) fn call_on(stream: &Stream, name: &str, details: &str) -> String {
    format!("{name} {} {details}", stream.raw().addr()).trim_end().into()
}
