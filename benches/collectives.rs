//! The host's time for an all-reduce, beside the bare call to NCCL on the same communicator.
//!
//! On NVIDIA the ranks are two processes that share the GPU, over loopback. RCCL allows no such thing, so on AMD there
//! is one rank. Neither says anything of how fast data moves.

#[expect(dead_code, reason = "only the driver's functions are needed")]
#[path = "../tests/common/capture.rs"]
mod capture;
mod common;
#[path = "../tests/common/loopback.rs"]
mod loopback;

use std::ffi::c_int;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, io};

use capture::Raw;
use common::Contender;
use libloading::os::unix::Library;
use oparg::{Communicator, DataType, Device, Platform, Result, Stream, Workspace, ops};

const LEN: usize = 1024;
/// The GPU switches between the two processes for each call, which takes milliseconds.
const BATCH: u64 = 8;
const SECOND_RANK: &str = "--second-rank";

#[repr(C)]
struct Id([u8; 128]);

/// Times only the calls, and then lets the device catch up.
fn queued<'a>(name: &'static str, stream: &'a Stream, mut call: impl FnMut() + 'a) -> Contender<'a> {
    let run = move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| call());
        let time = start.elapsed();
        stream.synchronize().unwrap();
        time
    };
    Contender { name, run: Box::new(run) }
}

fn measure(device: &Device, id: [u8; 128], rank: c_int, size: c_int) -> Result<()> {
    let names = ["libnccl.so.2", "librccl.so.1", "librccl.so"];
    // SAFETY: oparg has loaded the library, and the types are those of its header.
    let (join, all_reduce) = unsafe {
        let loaded = |name| Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok();
        let library = names.into_iter().find_map(loaded).expect("the library has its usual name");
        type AllReduce = extern "C" fn(u64, u64, usize, c_int, c_int, Raw, Raw) -> c_int;
        let join: extern "C" fn(&mut Raw, c_int, Id, c_int) -> c_int = *library.get("ncclCommInitRank").unwrap();
        (join, *library.get::<AllReduce>("ncclAllReduce").unwrap())
    };
    let mut raw = std::ptr::null_mut();
    assert_eq!(device.enter(|| Ok(join(&mut raw, size, Id(id), rank)))?, 0);
    let (own, mut stream) = (device.stream()?, std::ptr::null_mut());
    // SAFETY: the communicator is never destroyed, and the streams and tensors outlive the work.
    let (world, lent) = unsafe {
        let create: extern "C" fn(&mut Raw, u32) -> c_int =
            capture::driver_function(device, ["hipStreamCreateWithFlags", "cuStreamCreate"]);
        assert_eq!(device.enter(|| Ok(create(&mut stream, 1)))?, 0);
        (Communicator::wrap_nccl(device, raw, None)?, device.wrap_stream(stream)?)
    };
    let (input, out) = (device.zeros(DataType::F32, &[LEN])?, device.zeros(DataType::F32, &[LEN])?);
    let plan = || ops::all_reduce_get_workspace_size(device, &input, &world, "sum", &out).unwrap();
    let (executor, workspace) = (plan(), Workspace::default());
    let (from, to, queue) = (input.address().unwrap(), out.address().unwrap(), own.raw());
    let (float, sum) = (7, 0);
    let mut contenders = vec![
        queued("ncclAllReduce", &own, || assert_eq!(all_reduce(from, to, LEN, float, sum, raw, queue), 0)),
        queued("both phases", &own, || plan().execute(&workspace, &own).unwrap()),
        queued("phase two", &own, || executor.execute(&workspace, &own).unwrap()),
        queued("both phases, on the caller's stream", &lent, || plan().execute(&workspace, &lent).unwrap()),
    ];
    common::print_ratios(&format!("all-reduce of {LEN} floats among {size} ranks"), BATCH, &mut contenders);
    Ok(())
}

fn main() -> Result<()> {
    let is_second = env::args().any(|argument| argument == SECOND_RANK);
    for (name, value) in loopback::variables(is_second.into()) {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(name, value) };
    }
    let device = Device::from_env()?;
    let mut id = match Communicator::new_id(&device) {
        Ok(id) => id,
        Err(error) => {
            println!("SKIPPED: {error}");
            return Ok(());
        }
    };
    if device.info().platform == Platform::Amd {
        return measure(&device, id, 0, 1);
    }
    if is_second {
        io::stdin().read_exact(&mut id).unwrap();
        return measure(&device, id, 1, 2);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let mut second = command.arg(SECOND_RANK).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    second.stdin.take().unwrap().write_all(&id).unwrap();
    let measured = measure(&device, id, 0, 2);
    assert!(second.wait().unwrap().success());
    measured
}
