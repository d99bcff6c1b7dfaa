//! Communicators: the ranks that collectives go between, and the engines that carry them.

pub(crate) mod agreement;
pub(crate) mod handles;
mod health;
pub(crate) mod link;
mod over_mpi;
mod over_nccl;
mod staged;
pub(crate) mod transfer;
mod watchdog;

use std::ffi::{c_int, c_void};
use std::fmt;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use oparg_tensor::{Error, ErrorKind, Result};

use self::health::Health;
use self::link::Link;
use self::over_mpi::OverMpi;
use self::over_nccl::OverNccl;
use self::staged::Staged;
use self::transfer::{Engine, HostEngine, Pattern, Transfer};
use crate::driver::Handle;
use crate::driver::nccl::{ID_BYTES, Id};
use crate::{Device, environment};

/// One device's place among the *ranks* that run collective ops together: over RCCL or NCCL on a GPU, and over MPI on
/// the host. The manual's page `docs/collectives.md` has the rules.
///
/// Making one waits for the other ranks. Each constructor takes the `timeout` for that and for all later work; `None`
/// is `OPARG_COLLECTIVE_TIMEOUT` in seconds, or else ten minutes.
///
/// Its clones are the same communicator. Dropping the last waits for its queued work, and after that the executors and
/// recordings that use it are refused.
#[derive(Clone)]
pub struct Communicator(Arc<handles::Owner>);

impl Communicator {
    /// A new id, which one rank makes and gives to the others by any means. It serves one communicator of GPUs.
    pub fn new_id(device: &Device) -> Result<[u8; 128]> {
        check_is_gpu(device, "an id")?;
        if device.runs_nothing() { Ok([0; _]) } else { over_nccl::new_id(*device).map(|id| id.0) }
    }

    /// Joins the `size` GPUs that are given this id. On the device that a [`Bundle`](crate::Bundle) lends, it waits for
    /// nobody.
    pub fn from_id(device: &Device, id: &[u8], rank: usize, size: usize, timeout: Option<Duration>) -> Result<Self> {
        check_is_gpu(device, "an id")?;
        let refuse = |_| Error::invalid(format!("`id` must have {ID_BYTES} bytes, but has {}", id.len()));
        Self::join(*device, Id(id.try_into().map_err(refuse)?), rank, size, Health::new(timeout)?)
    }

    /// Joins all the processes of an MPI launch, such as `mpiexec -n 3`; without one, this process is the only rank.
    /// GPUs use MPI only to share an id.
    ///
    /// It starts MPI unless the program has, and then ends it when the process exits.
    pub fn from_mpi(device: &Device, timeout: Option<Duration>) -> Result<Self> {
        let health = Health::new(timeout)?;
        let world = over_mpi::world(health.timeout()).map_err(while_joining)?;
        // SAFETY: MPI is running, and this is its own communicator.
        unsafe { Self::duplicate(*device, world, health) }
    }

    /// As [`Communicator::from_mpi`], for the ranks of an `MPI_Comm`. It works on a duplicate.
    ///
    /// # Safety
    /// `raw` must be a live intracommunicator of the process's one MPI library, which must allow calls from each
    /// thread that will use the result.
    pub unsafe fn wrap_mpi(device: &Device, raw: usize, timeout: Option<Duration>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::duplicate(*device, raw, Health::new(timeout)?) }
    }

    /// Uses an `ncclComm_t` that someone else made, and waits for nobody.
    ///
    /// # Safety
    /// It must be of the RCCL or NCCL that oparg loads, outlive the result, and serve one thread at a time. When it
    /// [fails](Communicator::check) oparg aborts it, and its owner must then neither use nor destroy it.
    pub unsafe fn wrap_nccl(device: &Device, raw: *mut c_void, timeout: Option<Duration>) -> Result<Self> {
        check_is_gpu(device, "an `ncclComm_t`")?;
        if raw.is_null() {
            return Err(Error::invalid("the `ncclComm_t` must not be null"));
        }
        let health = Health::new(timeout)?;
        // SAFETY: the caller's promise.
        let (engine, rank, size) = unsafe { OverNccl::wrap(*device, Handle(raw.expose_provenance()), &health) }?;
        Self::new(*device, (rank, size), health, Box::new(engine))
    }

    /// The device whose tensors it takes.
    pub fn device(&self) -> &Device {
        &self.0.link.device
    }

    /// Which of the ranks this is, from 0.
    pub fn rank(&self) -> usize {
        self.0.link.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.0.link.size
    }

    /// Changes how long it waits for the other ranks, for work that is already planned or queued too.
    pub fn set_timeout(&self, timeout: Duration) -> Result<()> {
        self.0.link.health.set_timeout(timeout)
    }

    /// Gives its failure, if it has had one. All its later calls then fail too, and on a GPU so does every wait for the
    /// device until it is dropped.
    pub fn check(&self) -> Result<()> {
        self.0.link.check()
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.0.link
    }

    fn new(device: Device, place: (usize, usize), health: Arc<Health>, engine: Box<dyn Engine>) -> Result<Self> {
        Ok(handles::register(handles::next(), link(device, place, health, engine)?))
    }

    fn join(device: Device, id: Id, rank: usize, size: usize, health: Arc<Health>) -> Result<Self> {
        check_place(rank, size)?;
        let engine: Box<dyn Engine> = match device.runs_nothing() {
            true => Box::new(Nothing),
            false => {
                Box::new(OverNccl::join(device, id, rank as c_int, size as c_int, &health).map_err(while_joining)?)
            }
        };
        Self::new(device, (rank, size), health, engine)
    }

    /// # Safety
    /// As for [`Communicator::wrap_mpi`].
    unsafe fn duplicate(device: Device, raw: usize, health: Arc<Health>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let mpi = unsafe { OverMpi::duplicate(raw, health.timeout()) }.map_err(while_joining)?;
        Self::over(device, (mpi.rank, mpi.size), health, Box::new(mpi))
    }

    /// On the host `engine` carries the transfers. For GPUs it carries only an id.
    fn over(device: Device, place: (usize, usize), health: Arc<Health>, engine: Box<dyn HostEngine>) -> Result<Self> {
        let (rank, size) = place;
        if device.runs_nothing() {
            return Self::join(device, Id([0; _]), rank, size, health);
        }
        if device.driver().as_gpu().is_none() {
            let staged = Staged::new(device, rank, health.clone(), engine);
            return Self::new(device, place, health, Box::new(staged));
        }
        // If the first rank has no id it sends zeros, so that the others need not wait for their timeout.
        let made = (rank == 0).then(|| Self::new_id(&device)).transpose();
        let mut id = made.clone().ok().flatten().unwrap_or([0; _]);
        let input_bytes = if rank == 0 { ID_BYTES } else { 0 };
        let transfer = Transfer { pattern: Pattern::Broadcast { root: 0 }, input_bytes, output_bytes: ID_BYTES };
        let (staged, address) =
            (Staged::new(device, rank, health.clone(), engine), id.as_mut_ptr().expose_provenance());
        // SAFETY: staging copies the host's memory whatever the device, and a broadcast may be in place.
        let shared = unsafe { staged.run(&transfer, address as u64, address as u64, 0) };
        made.and(shared).map_err(while_joining)?;
        if id == [0; _] {
            return Err(while_joining(Error::new(ErrorKind::Driver, "rank 0 could not make an id")));
        }
        Self::join(device, Id(id), rank, size, health)
    }
}

/// A communicator over another library's ranks, as [`Communicator::from_mpi`] is over MPI's.
pub fn over(
    device: &Device,
    (rank, size): (usize, usize),
    timeout: Option<Duration>,
    engine: Box<dyn HostEngine>,
) -> Result<Communicator> {
    check_place(rank, size)?;
    Communicator::over(*device, (rank, size), Health::new(timeout)?, engine)
}

/// The number by which a communicator is an argument.
pub fn handle_of(communicator: &Communicator) -> i64 {
    communicator.0.handle
}

/// Whether its ranks are real GPUs, which reduce halves and take averages themselves.
pub fn is_on_gpus(communicator: &Communicator) -> bool {
    communicator.device().driver().as_gpu().is_some()
}

fn link(device: Device, (rank, size): (usize, usize), health: Arc<Health>, engine: Box<dyn Engine>) -> Result<Link> {
    let is_checked = environment::switch("OPARG_CHECK_COLLECTIVES", false)? && !device.runs_nothing();
    Ok(Link { device, rank, size, is_checked, health, engine: RwLock::new(Some(engine)) })
}

fn check_is_gpu(device: &Device, source: &str) -> Result<()> {
    match device.driver().as_gpu() {
        Some(_) => Ok(()),
        None => Err(Error::invalid(format!("{source} is for real GPUs, but the device is {device}: use MPI there"))),
    }
}

fn check_place(rank: usize, size: usize) -> Result<()> {
    if !(1..=c_int::MAX as usize).contains(&size) {
        return Err(Error::invalid(format!("`size` must be from 1 to {}, but is {size}", c_int::MAX)));
    }
    if rank >= size {
        return Err(Error::invalid(format!("`rank` must be below the size {size}, but is {rank}")));
    }
    Ok(())
}

fn while_joining(error: Error) -> Error {
    error.context("making a communicator")
}

/// The engine of a device that runs nothing.
struct Nothing;

impl Engine for Nothing {
    unsafe fn run(&self, _: &Transfer<'_>, _: u64, _: u64, _: usize) -> Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {} on {})", self.rank(), self.size(), self.device())
    }
}
