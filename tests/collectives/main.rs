//! Collectives: over MPI on the host, over a stand-in for RCCL under the real HIP, and over NCCL on a GPU.

#[path = "../common/capture.rs"]
mod capture;
#[path = "../common/child.rs"]
mod child;
#[path = "../common/mod.rs"]
mod common;
#[path = "../common/loopback.rs"]
mod loopback;

mod composite;
mod over_mpi;
mod over_nccl;
mod planning;
mod results;
mod stand_in;
mod two_devices;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use oparg::Result;

/// For what must succeed, even while the other ranks compile on a busy machine.
const PATIENT: Option<Duration> = Some(Duration::from_secs(300));
/// For what must time out.
const BRIEF: Duration = Duration::from_millis(300);

/// The path in an environment variable. Without it, the test is skipped.
fn tool(variable: &str) -> Option<OsString> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty());
    if path.is_none() {
        common::skip_for_missing_tool(&format!("{variable} is not set"));
    }
    path
}

#[track_caller]
fn assert_times_out<T>(work: impl FnOnce() -> Result<T>) {
    let began = Instant::now();
    common::assert_refused(work(), &["timed out after 300ms", "another rank has died"]);
    assert!((BRIEF..BRIEF * 100).contains(&began.elapsed()), "it took {:?}", began.elapsed());
}
