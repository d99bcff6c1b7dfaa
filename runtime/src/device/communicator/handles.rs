//! A communicator is an argument by its *handle*, a number that is never used again. So it is in a call's key, and C
//! and Python pass it as any integer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use oparg_core::internal::{Keep, Lend, Read, Space, Value, kind};
use oparg_core::{Kind, OpArg};
use oparg_tensor::{DataType, Error, Result};

use super::link::Link;
use super::transfer::{Engine, Transfer};
use super::{Communicator, Health};
use crate::driver::Handle;
use crate::{Device, lock};

/// It starts high, so that a rank or a dim in a communicator's place is refused.
static NEXT: AtomicI64 = AtomicI64::new(1_000_001);
static LIVE: Mutex<BTreeMap<i64, Weak<Owner>>> = Mutex::new(BTreeMap::new());

/// A communicator of the program that has loaded this library of ops: its device, rank, size and engine.
pub type Lent = (Device, usize, usize, Box<dyn Engine>);

type Lender = Box<dyn Fn(i64) -> Result<Lent> + Send + Sync>;

static LENDER: OnceLock<Lender> = OnceLock::new();
/// What stands for those here. The lender refuses the transfers of one that it has dropped.
static BORROWED: Mutex<Vec<Communicator>> = Mutex::new(Vec::new());

/// What the clones of a communicator share.
pub(super) struct Owner {
    pub handle: i64,
    pub link: Arc<Link>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        lock(&LIVE).remove(&self.handle);
        self.link.close();
    }
}

pub(super) fn next() -> i64 {
    NEXT.fetch_add(1, Ordering::Relaxed)
}

pub(super) fn register(handle: i64, link: Link) -> Communicator {
    let owner = Arc::new(Owner { handle, link: Arc::new(link) });
    lock(&LIVE).insert(handle, Arc::downgrade(&owner));
    Communicator(owner)
}

fn find_own(handle: i64) -> Option<Communicator> {
    lock(&LIVE).get(&handle)?.upgrade().map(Communicator)
}

/// The communicator that has this handle.
pub fn find(handle: i64) -> Result<Communicator> {
    if let Some(own) = find_own(handle) {
        return Ok(own);
    }
    let refuse = || Error::invalid(format!("it must be a communicator that is still alive, but is {handle}"));
    let (lender, mut borrowed) = (LENDER.get().ok_or_else(refuse)?, lock(&BORROWED));
    if let Some(just_borrowed) = find_own(handle) {
        return Ok(just_borrowed);
    }
    let (device, rank, size, engine) = lender(handle)?;
    let communicator = register(handle, super::link(device, (rank, size), Health::new(None)?, engine)?);
    borrowed.push(communicator.clone());
    Ok(communicator)
}

/// Has a library of ops ask its loader about the handles that it does not know.
pub fn borrow_from(lender: impl Fn(i64) -> Result<Lent> + Send + Sync + 'static) {
    LENDER.get_or_init(|| Box::new(lender));
    // Its own handles must differ from the loader's.
    NEXT.fetch_max(1 << 40, Ordering::Relaxed);
}

/// Queues a transfer for a library of ops.
///
/// # Safety
/// As for [`Engine::run`].
pub unsafe fn run(handle: i64, transfer: &Transfer<'_>, addresses: [u64; 2], stream: usize) -> Result<()> {
    let link = find(handle)?.0.link.clone();
    // SAFETY: the caller's promise.
    unsafe { link.run(transfer, None, addresses, Handle(stream)) }
}

impl Communicator {
    #[inline]
    fn as_value(&self) -> Value<'static> {
        Value::Number(Kind::Int, DataType::I64, self.0.handle as u64)
    }
}

impl Lend for Communicator {
    type Kind = kind::Int;
    #[inline]
    fn lend(&self) -> Value<'static> {
        self.as_value()
    }
}

impl<'a> Keep<'_, 'a> for Communicator {
    #[inline]
    fn keep(&self, _: &Space<'a>) -> Value<'a> {
        self.as_value()
    }
}

impl Read<'_> for Communicator {
    fn read(arg: &OpArg<'_>) -> Result<Self> {
        find(arg.get()?)
    }
}
