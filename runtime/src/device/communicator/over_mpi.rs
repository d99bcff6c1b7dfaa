//! Transfers by MPI. Each is started without waiting and then polled, since a call that waits cannot time out.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use oparg_tensor::{DataType, Error, ErrorKind, Result};
use smallvec::SmallVec;

use super::health::{timed_out, within};
use super::transfer::{HostEngine, Pattern, Reduction, Transfer};
use crate::driver::mpi::{Calls, Mpi, launched_ranks};
use crate::lock;

/// For how long a wait only yields between its polls, and for how long it then sleeps.
const EAGER_WAIT: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(50);

static MPI: OnceLock<Mpi> = OnceLock::new();
/// Held for each call, since a program that started MPI itself may have asked it for no more than that.
static TURN: Mutex<()> = Mutex::new(());
/// Whether work was left unfinished, so that MPI cannot end in good order.
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

pub(super) fn library() -> Result<&'static Mpi> {
    if let Some(mpi) = MPI.get() {
        return Ok(mpi);
    }
    let found = Mpi::find()?;
    Ok(MPI.get_or_init(|| found))
}

fn check_not_finalized(mpi: &Mpi) -> Result<()> {
    if mpi.is_finalized() { Err(Error::new(ErrorKind::Unavailable, "the program has finalized MPI")) } else { Ok(()) }
}

/// Starts MPI unless the program has, and gives `MPI_COMM_WORLD`.
pub(super) fn world(timeout: Duration) -> Result<usize> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let mpi = library()?;
    STARTED.get_or_init(|| if mpi.is_initialized() { Ok(()) } else { start(mpi, timeout) }).clone()?;
    check_not_finalized(mpi)?;
    // SAFETY: MPI is running.
    let size: c_int = call(mpi, "count the ranks", |calls, out| unsafe { (calls.size)(mpi.world, out) })?;
    match launched_ranks().filter(|&launched| launched != size as usize) {
        None => Ok(mpi.world),
        Some(launched) => Err(Error::new(
            ErrorKind::Unavailable,
            format!(
                "{launched} ranks were launched, but the MPI library sees {size}: \
                 set OPARG_MPI_LIBRARY to the one that belongs to the launcher"
            ),
        )),
    }
}

fn start(mpi: &'static Mpi, timeout: Duration) -> Result<()> {
    /// The timeout, and the process that is to end MPI, which a forked one is not.
    static ENDING: OnceLock<(Duration, u32)> = OnceLock::new();
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // Ending MPI waits for all ranks. A rank that fails leaves without that, and so has the launcher stop the others.
    extern "C" fn finalize(status: c_int, _: *mut c_void) {
        let (Some(mpi), Some(&(timeout, starter))) = (MPI.get(), ENDING.get()) else { return };
        if status == 0 && starter == std::process::id() && !HAS_FAILED.load(Ordering::Relaxed) && !mpi.is_finalized() {
            // SAFETY: MPI is running, and the turn keeps our other threads out.
            drop(within(timeout, move || call(mpi, "end", |calls, _: &mut ()| unsafe { (calls.finalize)() })));
        }
    }
    // SAFETY: `world` comes here once.
    within(timeout, move || unsafe { mpi.initialize() })?;
    ENDING.get_or_init(|| (timeout, std::process::id()));
    // SAFETY: the handler ignores its argument.
    unsafe { on_exit(finalize, std::ptr::null_mut()) };
    Ok(())
}

fn call<T: Default>(mpi: &Mpi, action: &str, call: impl FnOnce(&Calls, &mut T) -> c_int) -> Result<T> {
    let _turn = lock(&TURN);
    mpi.get(action, call)
}

/// # Safety
/// Each is a request that has been started, and is not used again.
unsafe fn finish(mpi: &Mpi, requests: &mut [usize], timeout: Duration) -> Result<()> {
    let began = Instant::now();
    for request in requests {
        // SAFETY: the request is live until this says that it is done.
        while call(mpi, "finish", |calls, done| unsafe { (calls.test)(request, done, mpi.ignore_status) })? == 0 {
            match began.elapsed() {
                waited if waited > timeout => return Err(timed_out(timeout)),
                waited if waited > EAGER_WAIT => thread::sleep(NAP),
                _ => thread::yield_now(),
            }
        }
    }
    Ok(())
}

/// A duplicate of an `MPI_Comm`, so that our messages never meet the program's.
pub(super) struct OverMpi {
    mpi: &'static Mpi,
    raw: usize,
    pub rank: usize,
    pub size: usize,
}

impl OverMpi {
    /// # Safety
    /// `original` is a live `MPI_Comm` of the library that is found, or its null.
    pub(super) unsafe fn duplicate(original: usize, timeout: Duration) -> Result<Self> {
        let mpi = library()?;
        check_not_finalized(mpi)?;
        if !mpi.is_initialized() {
            return Err(Error::invalid("MPI must be initialized before its communicator is wrapped, but is not"));
        }
        if original == 0 || original == mpi.null_communicator {
            return Err(Error::invalid("the MPI communicator must not be null"));
        }
        // MPI may write it as late as when the work is done, so after a failure it is leaked.
        let made = Box::into_raw(Box::new(0));
        // SAFETY: the caller vouches for the original, and the duplicate is used only once it is made.
        unsafe {
            let request = call(mpi, "duplicate a communicator", |calls, out| (calls.duplicate)(original, made, out))?;
            finish(mpi, &mut [request], timeout).inspect_err(|_| HAS_FAILED.store(true, Ordering::Relaxed))?;
            let raw = *Box::from_raw(made);
            call(mpi, "ask for errors", |calls, _: &mut ()| (calls.set_error_handler)(raw, mpi.errors_return))?;
            let rank: c_int = call(mpi, "give the rank", |calls, out| (calls.rank)(raw, out))?;
            let size: c_int = call(mpi, "count the ranks", |calls, out| (calls.size)(raw, out))?;
            Ok(Self { mpi, raw, rank: rank as usize, size: size as usize })
        }
    }

    /// The count, datatype and operation of a reduction that gives so many bytes.
    fn reduction(&self, bytes: usize, dtype: DataType, reduction: Reduction) -> Result<(c_int, usize, usize)> {
        let mpi = self.mpi;
        let refuse = || Error::invalid(format!("MPI has no {} of {dtype}", reduction.name()));
        let &(_, datatype) = mpi.dtypes.iter().find(|(own, _)| *own == dtype).ok_or_else(refuse)?;
        let operation = [mpi.sum, mpi.product, mpi.min, mpi.max].get(reduction as usize).copied().ok_or_else(refuse)?;
        Ok((count(bytes / dtype.bytes(1))?, datatype, operation))
    }

    /// # Safety
    /// As for [`HostEngine::run`].
    unsafe fn start(
        &self,
        transfer: &Transfer<'_>,
        input: *const u8,
        output: *mut u8,
    ) -> Result<SmallVec<[usize; 16]>> {
        const TAG: c_int = 0;
        let (&Self { mpi, raw, .. }, byte, mut requests) = (self, self.mpi.byte, SmallVec::new());
        let mut start = |action, start: &dyn Fn(&Calls, &mut usize) -> c_int| {
            call(mpi, action, start).map(|request| requests.push(request))
        };
        // SAFETY: the caller vouches for the buffers, and the counts are those of the transfer.
        unsafe {
            match transfer.pattern {
                Pattern::AllReduce(dtype, reduction) | Pattern::ReduceScatter(dtype, reduction) => {
                    let (count, datatype, operation) = self.reduction(transfer.output_bytes, dtype, reduction)?;
                    let is_scattered = matches!(transfer.pattern, Pattern::ReduceScatter(..));
                    let reduce = if is_scattered { mpi.calls.reduce_scatter } else { mpi.calls.all_reduce };
                    start("reduce", &|_, out| reduce(input, output, count, datatype, operation, raw, out))?;
                }
                Pattern::AllGather => {
                    let each = count(transfer.input_bytes)?;
                    start("gather", &|calls, out| (calls.all_gather)(input, each, byte, output, each, byte, raw, out))?;
                }
                Pattern::Broadcast { root } => {
                    let bytes = count(transfer.output_bytes)?;
                    start("broadcast", &|calls, out| (calls.broadcast)(output, bytes, byte, root as c_int, raw, out))?;
                }
                Pattern::Exchange { ref sends, ref receives } => {
                    for message in receives.iter().filter(|message| message.peer != self.rank) {
                        let (to, bytes, peer) = (output.add(message.start), count(message.bytes)?, message.peer as _);
                        start("receive", &|calls, out| (calls.receive)(to, bytes, byte, peer, TAG, raw, out))?;
                    }
                    for message in sends.iter().filter(|message| message.peer != self.rank) {
                        let (from, bytes, peer) = (input.add(message.start), count(message.bytes)?, message.peer as _);
                        start("send", &|calls, out| (calls.send)(from, bytes, byte, peer, TAG, raw, out))?;
                    }
                }
            }
        }
        Ok(requests)
    }
}

fn count(items: usize) -> Result<c_int> {
    let refuse = |_| Error::invalid(format!("MPI moves at most {} items at once, but there are {items}", c_int::MAX));
    items.try_into().map_err(refuse)
}

impl HostEngine for OverMpi {
    unsafe fn run(
        &self,
        transfer: &Transfer<'_>,
        input: &mut [u8],
        output: &mut [u8],
        timeout: Duration,
    ) -> Result<()> {
        check_not_finalized(self.mpi)?;
        // SAFETY: the caller's promise.
        let done = unsafe {
            self.start(transfer, input.as_ptr(), output.as_mut_ptr())
                .and_then(|mut requests| finish(self.mpi, &mut requests, timeout))
        };
        done.inspect_err(|_| HAS_FAILED.store(true, Ordering::Relaxed))
    }
}

impl Drop for OverMpi {
    fn drop(&mut self) {
        if !HAS_FAILED.load(Ordering::Relaxed) && !self.mpi.is_finalized() {
            // SAFETY: this is the duplicate's last use.
            drop(call(self.mpi, "free a communicator", |calls, _: &mut ()| unsafe { (calls.free)(&mut self.raw) }));
        }
    }
}
