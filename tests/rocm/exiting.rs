//! Ending a process while HIP's handlers lag behind the GPU, as they do on a busy machine.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use libloading::os::unix::Library;
use oparg::{Device, Result};

use crate::{child, emulated};

const LAG: Duration = Duration::from_millis(300);
const CALLED: &str = "the last handler was called";

type Handler = extern "C" fn(i64, usize) -> bool;

/// Has HSA call `handler` as soon as it can.
fn call_soon(handler: Handler) {
    const EQUALS: c_int = 0;
    let (process, mut signal) = (Library::this(), 0);
    // SAFETY: the types are HSA's.
    let (create, watch) = unsafe {
        (
            process.get::<extern "C" fn(i64, u32, usize, &mut u64) -> c_int>("hsa_signal_create"),
            process.get::<extern "C" fn(u64, c_int, i64, Handler, usize) -> c_int>("hsa_amd_signal_async_handler"),
        )
    };
    assert_eq!(create.unwrap()(0, 0, 0, &mut signal), 0);
    assert_eq!(watch.unwrap()(signal, EQUALS, 0, handler, 0), 0);
}

fn transfer_ahead_of_the_handlers() -> Result<()> {
    static IS_LAGGING: AtomicBool = AtomicBool::new(false);
    extern "C" fn lag(_: i64, _: usize) -> bool {
        IS_LAGGING.store(true, SeqCst);
        thread::sleep(LAG);
        false
    }
    extern "C" fn report(_: i64, _: usize) -> bool {
        eprintln!("{CALLED}");
        false
    }
    extern "C" fn outlast_the_lag() {
        thread::sleep(2 * LAG);
    }
    // SAFETY: it may run at any time. It is registered before HIP is loaded, and so runs after HIP has ended.
    unsafe { libc::atexit(outlast_the_lag) };
    let x = Device::new("hip:0")?.tensor(&[1], &[0])?;
    call_soon(lag);
    while !IS_LAGGING.load(SeqCst) {
        thread::yield_now();
    }
    (0..2).try_for_each(|_| x.write_bytes(&[1; 4]))?;
    call_soon(report);
    Ok(())
}

#[test]
fn handlers_that_are_due_run_before_hip_deletes_its_devices() -> Result<()> {
    if child::is_child() {
        return transfer_ahead_of_the_handlers();
    }
    if emulated().is_some() {
        // The C library then overwrites what is freed, so that a late handler is sure to crash.
        let output = child::command().env("MALLOC_PERTURB_", "165").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && errors.contains(CALLED), "{}: {errors}", output.status);
    }
    Ok(())
}
