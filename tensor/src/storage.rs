use std::any::Any;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Result, Tensor};

/// The device behind a storage, as the runtime implements it.
pub trait Memory: Send + Sync {
    /// The device's name.
    fn device_name(&'static self) -> &'static str;
    /// Copies out the tensor's elements in logical order. `bytes` has their exact size.
    fn read(&'static self, tensor: &Tensor, bytes: &mut [u8]) -> Result<()>;
    /// The inverse of `read`.
    fn write(&'static self, tensor: &Tensor, bytes: &[u8]) -> Result<()>;
    /// Takes back memory that the streams in the mask `streams` may still be using.
    fn release(&'static self, allocation: Allocation, streams: u64);
}

/// A range of device memory.
pub struct Allocation {
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: usize,
    /// Where it goes back to.
    pub source: Source,
}

/// Where memory came from.
pub enum Source {
    /// The start of one of the device's own blocks, of this size.
    Block(usize),
    /// Someone else, who frees it when this is dropped.
    Foreign(Box<dyn Any + Send>),
}

/// A shared handle to device memory.
#[derive(Clone)]
pub struct Storage(Arc<Shared>);

struct Shared {
    /// One bit for each stream that has used this memory.
    streams: AtomicU64,
    /// Those of the batching streams that may still hold a call which writes it.
    held_writes: AtomicU64,
    address: u64,
    bytes: usize,
    // The mutex only makes the owner `Sync`; it is never locked.
    source: Mutex<Source>,
    memory: &'static dyn Memory,
}

impl Storage {
    /// Takes ownership of an allocation.
    ///
    /// # Safety
    /// The range must be readable and writable on `memory`'s device until it is released.
    pub unsafe fn new(memory: &'static dyn Memory, allocation: Allocation, streams: u64) -> Self {
        let Allocation { address, bytes, source } = allocation;
        let (streams, held_writes, source) = (streams.into(), 0.into(), source.into());
        Self(Arc::new(Shared { streams, held_writes, address, bytes, source, memory }))
    }

    /// Notes that the stream with this bit uses the memory.
    #[inline]
    pub fn stamp(&self, stream: u64) {
        // Testing first keeps the cache line shared between threads that read the same weights.
        if self.streams() & stream == 0 {
            self.0.streams.fetch_or(stream, Ordering::Relaxed);
        }
    }

    /// The bits of all streams that have used the memory.
    #[inline]
    pub fn streams(&self) -> u64 {
        self.0.streams.load(Ordering::Relaxed)
    }

    /// Notes that the batching stream with this bit holds a call which writes the memory.
    #[inline]
    pub fn note_held_write(&self, stream: u64) {
        if self.0.held_writes.load(Ordering::Relaxed) & stream == 0 {
            self.0.held_writes.fetch_or(stream, Ordering::Relaxed);
        }
    }

    /// Those of `streams` that were so noted, which the caller must now flush.
    #[inline]
    pub fn take_held_writes(&self, streams: u64) -> u64 {
        match self.0.held_writes.load(Ordering::Relaxed) & streams {
            0 => 0,
            _ => self.0.held_writes.fetch_and(!streams, Ordering::Relaxed) & streams,
        }
    }

    /// Whether both are handles to one storage.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The device that holds it.
    #[inline]
    pub fn memory(&self) -> &'static dyn Memory {
        self.0.memory
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.0.address
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.0.bytes
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let source = mem::replace(self.source.get_mut().unwrap_or_else(PoisonError::into_inner), Source::Block(0));
        self.memory.release(Allocation { address: self.address, bytes: self.bytes, source }, *self.streams.get_mut());
    }
}
