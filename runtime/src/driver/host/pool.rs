//! Spreads a launch's blocks over the cores.
//!
//! This is not rayon because the caller holds the device's lock: a rayon worker that waits takes
//! other jobs, and one that launched a kernel would deadlock.

use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, LazyLock, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use oparg_tensor::Result;

use crate::{environment, lock};

/// Waking other cores costs about this much, so shorter launches stay on the caller's.
const WORTH_SHARING: Duration = Duration::from_micros(40);

type Job = &'static (dyn Fn() + Sync);

struct Board {
    job: Option<Job>,
    /// Counts jobs, so that a worker takes each once.
    serial: u64,
    max_threads: usize,
    working: usize,
}

static BOARD: Mutex<Board> = Mutex::new(Board { job: None, serial: 0, max_threads: 0, working: 0 });
static POSTED: Condvar = Condvar::new();
static FINISHED: Condvar = Condvar::new();

fn threads_asked_for() -> Result<Option<NonZero<usize>>> {
    environment::parsed("OPARG_HOST_THREADS", "a positive integer", |text| text.parse().ok())
}

/// `OPARG_HOST_THREADS`, or else the number of cores.
pub(crate) fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        let asked = threads_asked_for().ok().flatten();
        asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    });
    *THREADS
}

/// Starts the workers, so that no launch has to. One that cannot start only costs speed.
pub(super) fn start() -> Result<()> {
    static START: Once = Once::new();
    threads_asked_for()?;
    START.call_once(|| {
        for number in 1..threads() {
            drop(std::thread::Builder::new().name("oparg-host".into()).spawn(move || serve(number)));
        }
    });
    Ok(())
}

/// Calls `work` on ranges that together cover `0..count` once, on the first `max_threads` threads.
pub(crate) fn run(count: u64, max_threads: usize, work: &(dyn Fn(Range<u64>) + Sync)) {
    if count <= 1 || threads() == 1 {
        return work(0..count);
    }
    let (started, mut done) = (Instant::now(), 0);
    // With few blocks, each may be long, and running the first alone would waste the other cores.
    while done < count && count > 2 * threads() as u64 && started.elapsed() < WORTH_SHARING {
        let end = count.min(2 * done + 1);
        work(done..end);
        done = end;
    }
    if done == count {
        return;
    }
    let chunk = (count - done).div_ceil(8 * threads() as u64);
    let next = AtomicU64::new(done);
    share(max_threads, &|| {
        loop {
            let start = next.fetch_add(chunk, Ordering::Relaxed);
            if start >= count {
                return;
            }
            work(start..count.min(start + chunk));
        }
    });
}

/// Takes the job off the board and waits for its workers, even when the caller unwinds.
struct Posted;

impl Drop for Posted {
    fn drop(&mut self) {
        let mut board = lock(&BOARD);
        board.job = None;
        drop(FINISHED.wait_while(board, |board| board.working > 0));
    }
}

/// Runs `job` here, and on every worker that is free in time.
fn share(max_threads: usize, job: &(dyn Fn() + Sync)) {
    let mut board = lock(&BOARD);
    let _posted = (board.job.is_none() && board.working == 0).then(|| {
        // SAFETY: `Posted` keeps this function from returning while a worker can reach the job.
        board.job = Some(unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Job>(job) });
        board.serial += 1;
        board.max_threads = max_threads;
        POSTED.notify_all();
        Posted
    });
    drop(board);
    job();
}

fn serve(number: usize) {
    let mut served = 0;
    let mut board = lock(&BOARD);
    loop {
        match board.job {
            Some(job) if board.serial != served && number < board.max_threads => {
                served = board.serial;
                board.working += 1;
                drop(board);
                // Part of a launch would be missing, with no way to tell the caller.
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).unwrap_or_else(|_| std::process::abort());
                board = lock(&BOARD);
                board.working -= 1;
                FINISHED.notify_all();
            }
            _ => board = POSTED.wait(board).unwrap_or_else(PoisonError::into_inner),
        }
    }
}
