//! Communicators.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use oparg::{Communicator, Device, Error, Result};
use oparg_abi::internal::{Handle, Status, find_communicator, guard, handle_of, items, out};

use crate::device::OpargDevice;

type OpargCommunicator = i64;

const ID_BYTES: usize = 128;

/// Those that have not been destroyed.
fn held() -> MutexGuard<'static, BTreeMap<i64, Communicator>> {
    static HELD: Mutex<BTreeMap<i64, Communicator>> = Mutex::new(BTreeMap::new());
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn find(communicator: OpargCommunicator) -> Result<Communicator> {
    find_communicator(communicator).map_err(|error| error.context("`communicator`"))
}

fn duration(seconds: f64) -> Result<Duration> {
    let refuse = |_| Error::invalid(format!("`timeout` must be a number of seconds, but is {seconds}"));
    Duration::try_from_secs_f64(seconds).map_err(refuse)
}

/// The body of a function that creates one.
///
/// # Safety
/// The header's rules.
unsafe fn create(
    device: *const OpargDevice,
    timeout: f64,
    communicator: *mut OpargCommunicator,
    make: impl FnOnce(&Device, Option<Duration>) -> Result<Communicator>,
) -> Status {
    guard(|| {
        // SAFETY: the caller's promise.
        let (handle, device) =
            unsafe { (out(communicator, 0, "communicator")?, Handle::get(device, "device")?.device) };
        let made = make(&device, (timeout != 0.0).then(|| duration(timeout)).transpose()?)?;
        *handle = handle_of(&made);
        held().insert(*handle, made);
        Ok(())
    })
}

/// Writes a new id of OPARG_COMMUNICATOR_ID_BYTES, which one rank makes and gives to the others. It is for GPUs.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargNewCommunicatorId(device: *const OpargDevice, id: *mut c_void) -> Status {
    // SAFETY: the header's rules.
    guard(|| unsafe {
        let id = out(id.cast(), [0; ID_BYTES], "id")?;
        *id = Communicator::new_id(&Handle::get(device, "device")?.device)?;
        Ok(())
    })
}

/// Joins the `size` GPUs that are given this id, over RCCL or NCCL. `timeout` is in seconds, and bounds this and all
/// later waits for other ranks; 0 means OPARG_COLLECTIVE_TIMEOUT, or else ten minutes. See docs/collectives.md.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateCommunicator(
    device: *const OpargDevice,
    id: *const c_void,
    rank: usize,
    size: usize,
    timeout: f64,
    communicator: *mut OpargCommunicator,
) -> Status {
    // SAFETY: the header's rules.
    unsafe {
        create(device, timeout, communicator, |device, timeout| {
            Communicator::from_id(device, items(id.cast(), ID_BYTES, "id")?, rank, size, timeout)
        })
    }
}

/// Joins all the processes of an MPI launch, on any device. It starts MPI unless the program has, and then ends it when
/// the process exits.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargCreateMpiCommunicator(
    device: *const OpargDevice,
    timeout: f64,
    communicator: *mut OpargCommunicator,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { create(device, timeout, communicator, Communicator::from_mpi) }
}

/// Joins the ranks of an MPI_Comm, given as `(size_t)comm`. It works on a duplicate.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargWrapMpiCommunicator(
    device: *const OpargDevice,
    comm: usize,
    timeout: f64,
    communicator: *mut OpargCommunicator,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { create(device, timeout, communicator, |device, timeout| Communicator::wrap_mpi(device, comm, timeout)) }
}

/// Uses an ncclComm_t, which must outlive the result. If opargCheckCommunicator reports a failure, it has been aborted:
/// neither use nor destroy it.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargWrapNcclCommunicator(
    device: *const OpargDevice,
    comm: *mut c_void,
    timeout: f64,
    communicator: *mut OpargCommunicator,
) -> Status {
    // SAFETY: the header's rules.
    unsafe { create(device, timeout, communicator, |device, timeout| Communicator::wrap_nccl(device, comm, timeout)) }
}

/// Waits for its queued work. After this, the executors that use it are refused.
#[unsafe(no_mangle)]
extern "C" fn opargDestroyCommunicator(communicator: OpargCommunicator) -> Status {
    guard(|| {
        let removed = held().remove(&communicator);
        if removed.is_some() || communicator == 0 { Ok(()) } else { find(communicator).map(drop) }
    })
}

/// Which of the ranks this is, and how many there are.
#[unsafe(no_mangle)]
unsafe extern "C" fn opargGetCommunicatorRank(
    communicator: OpargCommunicator,
    rank: *mut usize,
    size: *mut usize,
) -> Status {
    guard(|| {
        // SAFETY: the header's rules.
        let (rank, size) = unsafe { (out(rank, 0, "rank")?, out(size, 0, "size")?) };
        (*rank, *size) = find(communicator).map(|found| (found.rank(), found.size()))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn opargSetCommunicatorTimeout(communicator: OpargCommunicator, timeout: f64) -> Status {
    guard(|| find(communicator)?.set_timeout(duration(timeout)?))
}

/// Reports its failure, if it has had one. Ask after a wait that was not opargSynchronize: work that times out is
/// aborted, and then seems to be finished.
#[unsafe(no_mangle)]
extern "C" fn opargCheckCommunicator(communicator: OpargCommunicator) -> Status {
    guard(|| find(communicator)?.check())
}
