//! Transfers by NCCL or RCCL.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};
use std::thread;

use oparg_tensor::{DataType, Error, Result};

use super::health::{Health, within};
use super::transfer::{Engine, Pattern, Reduction, Transfer};
use super::watchdog::Watchdog;
use crate::driver::Handle;
use crate::driver::nccl::{self, BYTE, Id, Nccl};
use crate::{Device, lock};

/// An `ncclComm_t`.
#[derive(Clone, Copy)]
pub(super) struct Raw {
    pub device: Device,
    pub nccl: &'static Nccl,
    pub handle: Handle,
    /// Whether it is ours to destroy.
    pub is_owned: bool,
}

impl Raw {
    /// What has gone wrong in the background, or `true` if it has yet to queue the last call's work.
    ///
    /// # Safety
    /// It has not been ended.
    pub(super) unsafe fn is_busy(self) -> Result<bool> {
        let mut status = 0;
        // SAFETY: the caller's promise. Any thread may ask at any time.
        self.nccl.check("give its status", unsafe { (self.nccl.calls.status)(self.handle, &mut status) })?;
        if status == nccl::IN_PROGRESS { Ok(true) } else { self.nccl.check("communicate", status).map(|()| false) }
    }

    /// Aborting stops its kernels, and the calls that other threads are waiting in.
    ///
    /// # Safety
    /// No call on it begins after this.
    pub(super) unsafe fn end(self, aborts: bool) {
        let end = if aborts { self.nccl.calls.abort } else { self.nccl.calls.destroy };
        // SAFETY: the caller's promise.
        let mut end = || self.nccl.check("end a communicator", unsafe { end(self.handle) });
        if aborts || self.is_owned {
            drop(self.device.despite_captures(|| self.device.driver().enter(&mut end)));
        }
    }
}

/// A new communicator, which is aborted if nobody takes it.
struct Unclaimed(Option<Raw>);

impl Drop for Unclaimed {
    fn drop(&mut self) {
        // SAFETY: nobody else has it.
        self.0.into_iter().for_each(|raw| unsafe { raw.end(true) });
    }
}

pub(super) fn new_id(device: Device) -> Result<Id> {
    let (nccl, mut id) = (Nccl::of(device.info().platform)?, Id([0; _]));
    // SAFETY: the pointer is to a local.
    device.enter(|| nccl.check("make an id", unsafe { (nccl.calls.new_id)(&mut id) }))?;
    Ok(id)
}

pub(super) struct OverNccl {
    raw: Raw,
    watchdog: Arc<Watchdog>,
    /// The library takes one thread at a time.
    turn: Mutex<()>,
}

impl OverNccl {
    pub(super) fn join(device: Device, id: Id, rank: c_int, size: c_int, health: &Arc<Health>) -> Result<Self> {
        let nccl = Nccl::of(device.info().platform)?;
        let mut joined = within(health.timeout(), move || {
            let mut handle = Handle(0);
            // SAFETY: the pointer is to a local.
            device.enter(|| nccl.check("join the ranks", unsafe { (nccl.calls.join)(&mut handle, size, id, rank) }))?;
            Ok(Unclaimed(Some(Raw { device, nccl, handle, is_owned: true })))
        })?;
        Self::new(joined.0.expect("it was just made"), health).inspect(|_| joined.0 = None)
    }

    /// Also gives its rank and size.
    ///
    /// # Safety
    /// As for [`Communicator::wrap_nccl`](super::Communicator::wrap_nccl).
    pub(super) unsafe fn wrap(device: Device, handle: Handle, health: &Arc<Health>) -> Result<(Self, usize, usize)> {
        let nccl = Nccl::of(device.info().platform)?;
        let [mut rank, mut size, mut ordinal] = [0; 3];
        for (ask, out) in
            [(nccl.calls.rank, &mut rank), (nccl.calls.size, &mut size), (nccl.calls.ordinal, &mut ordinal)]
        {
            // SAFETY: the caller vouches for the handle.
            nccl.check("describe a communicator", unsafe { ask(handle, out) })?;
        }
        if !device.name().ends_with(&format!(":{ordinal}")) {
            return Err(Error::invalid(format!("the communicator must be on {device}, but is on GPU {ordinal}")));
        }
        Ok((Self::new(Raw { device, nccl, handle, is_owned: false }, health)?, rank as usize, size as usize))
    }

    fn new(raw: Raw, health: &Arc<Health>) -> Result<Self> {
        Ok(Self { raw, watchdog: Watchdog::start(raw, health.clone())?, turn: Mutex::new(()) })
    }

    /// # Safety
    /// As for [`Engine::run`], with the device current and the turn held.
    #[inline]
    unsafe fn queue(&self, transfer: &Transfer<'_>, input: u64, output: u64, stream: Handle) -> Result<()> {
        let (Raw { nccl, handle, .. }, calls) = (self.raw, &self.raw.nccl.calls);
        // SAFETY: the caller's promise, and the counts are those of the transfer.
        let status = unsafe {
            match transfer.pattern {
                Pattern::AllReduce(dtype, reduction) | Pattern::ReduceScatter(dtype, reduction) => {
                    let (count, (code, operation)) = (transfer.output_bytes / dtype.bytes(1), codes(dtype, reduction)?);
                    let is_scattered = matches!(transfer.pattern, Pattern::ReduceScatter(..));
                    let reduce = if is_scattered { calls.reduce_scatter } else { calls.all_reduce };
                    reduce(input, output, count, code, operation, handle, stream)
                }
                Pattern::AllGather => (calls.all_gather)(input, output, transfer.input_bytes, BYTE, handle, stream),
                Pattern::Broadcast { root } => {
                    let input = if transfer.input_bytes == 0 { output } else { input };
                    (calls.broadcast)(input, output, transfer.output_bytes, BYTE, root as c_int, handle, stream)
                }
                Pattern::Exchange { ref sends, ref receives } => {
                    nccl.check("start a group", (calls.start_group)())?;
                    let sends = sends.iter().map(|message| (calls.send, input, message));
                    let receives = receives.iter().map(|message| (calls.receive, output, message));
                    let mut statuses = sends.chain(receives).map(|(call, base, message)| {
                        call(base + message.start as u64, message.bytes, BYTE, message.peer as c_int, handle, stream)
                    });
                    // The group is ended even after a failure, or the thread's later calls would join it.
                    let failure = statuses.find(|&status| status != 0 && status != nccl::IN_PROGRESS);
                    let ended = (calls.end_group)();
                    failure.unwrap_or(ended)
                }
            }
        };
        if status != nccl::IN_PROGRESS {
            return nccl.check("queue a transfer", status);
        }
        // A wrapped communicator may be one that does not block. What comes next on the stream must come after it.
        // SAFETY: the watchdog gives a call time to notice a failure before it aborts.
        while self.watchdog.health.check().and_then(|()| unsafe { self.raw.is_busy() })? {
            thread::yield_now();
        }
        Ok(())
    }
}

#[inline]
fn codes(dtype: DataType, reduction: Reduction) -> Result<(c_int, c_int)> {
    let operation = [nccl::SUM, nccl::PRODUCT, nccl::MIN, nccl::MAX, nccl::AVERAGE][reduction as usize];
    Ok((nccl::dtype_code(dtype).ok_or_else(|| Error::invalid(format!("it cannot reduce {dtype}")))?, operation))
}

impl Engine for OverNccl {
    unsafe fn run(&self, transfer: &Transfer<'_>, input: u64, output: u64, stream: usize) -> Result<()> {
        let (_turn, stream) = (lock(&self.turn), Handle(stream));
        // SAFETY: the caller's promise.
        let mut queue = || unsafe { self.queue(transfer, input, output, stream) };
        self.watchdog.watch(stream, || self.raw.device.driver().enter(&mut queue))
    }
}

impl Drop for OverNccl {
    fn drop(&mut self) {
        self.watchdog.close();
    }
}
