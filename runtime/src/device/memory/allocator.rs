//! A caching allocator. The driver's own calls are slow, and freeing stalls the whole GPU.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use oparg_tensor::internal::{Allocation, Source};
use oparg_tensor::{Error, Result};

use super::progress::SHARED_BIT;
use crate::device::State;
use crate::driver::Room;
use crate::{DeviceInfo, Platform, lock};

/// What a device's allocator holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Behind live tensors and workspaces.
    pub in_use: usize,
    /// Dropped, and kept for reuse.
    pub cached: usize,
}

/// Something that was dropped at `tick`, while `streams` might still have been using it.
struct Dropped<T> {
    item: T,
    streams: u64,
    tick: u64,
}

/// Goes through dropped things, oldest first, and asks no stream again once it is found busy.
struct Sweep<'d> {
    device: &'d State,
    /// A stream that need not have finished, since the next use is queued on it.
    exempt: u64,
    busy: u64,
}

impl<'d> Sweep<'d> {
    fn new(device: &'d State, exempt: u64) -> Self {
        Self { device, exempt, busy: 0 }
    }

    fn is_idle<T>(&mut self, dropped: &Dropped<T>) -> bool {
        let streams = dropped.streams & !self.exempt;
        if streams & self.busy != 0 {
            return false;
        }
        let behind = self.device.progress.first_behind(self.device.driver.as_ref(), streams, dropped.tick);
        self.busy |= behind.unwrap_or(0);
        behind.is_none()
    }
}

#[derive(Default)]
struct Pool {
    /// Addresses by size class, oldest first.
    blocks: BTreeMap<usize, VecDeque<Dropped<u64>>>,
    stats: MemoryStats,
}

pub(crate) struct Allocator {
    pool: Mutex<Pool>,
    /// The owners of foreign memory, and kernels to unload.
    owners: Mutex<Vec<Dropped<Box<dyn Any + Send>>>>,
    /// Idle blocks past this many bytes go back to the driver.
    cache_limit: usize,
}

/// Eight classes to each power of two, which wastes at most an eighth.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((1 << bytes.ilog2() >> 3).max(256))
}

/// The largest idle block that may stand in for one of `size`.
///
/// Without this each class would keep its own peak of blocks, and under changing shapes their sum is many times what
/// was ever in use. A large tensor may live for long, and what it wastes cannot be released.
fn largest_stand_in(size: usize) -> usize {
    size.saturating_add(size.min(1 << 20))
}

impl Allocator {
    pub(crate) fn new(info: &DeviceInfo) -> Self {
        let share = if info.platform == Platform::Host { 32 } else { 4 };
        Self { pool: Mutex::default(), owners: Mutex::default(), cache_limit: info.total_memory / share }
    }

    pub(crate) fn stats(&self) -> MemoryStats {
        lock(&self.pool).stats
    }

    /// With a `stream` bit, the block may still be in use by earlier work on that stream.
    pub(crate) fn allocate(&self, device: &State, bytes: usize, stream: u64) -> Result<Allocation> {
        if bytes == 0 {
            return Ok(Allocation { address: 0, bytes, source: Source::Block(0) });
        }
        let reused = lock(&self.pool).reuse(device, size_class(bytes), stream & !SHARED_BIT);
        let (address, size) = reused.map_or_else(|| self.grow(device, bytes), Ok)?;
        device.driver.mark_usable(address, bytes, size);
        Ok(Allocation { address, bytes, source: Source::Block(size) })
    }

    /// The address and size of a new block from the driver.
    fn grow(&self, device: &State, bytes: usize) -> Result<(u64, usize)> {
        self.drop_owners(device);
        let size = size_class(bytes);
        let address = device.with_room(|| device.driver.allocate(size));
        let stats = &mut lock(&self.pool).stats;
        let address = address.map_err(|error: Error| {
            error.context(format_args!(
                "allocating {bytes} bytes on {} with {} of {} in use",
                device.name, stats.in_use, device.info.total_memory
            ))
        })?;
        stats.in_use += size;
        Ok((address, size))
    }

    pub(crate) fn release(&self, device: &State, allocation: Allocation, streams: u64) {
        let size = match allocation.source {
            Source::Block(0) => return,
            Source::Block(size) => size,
            Source::Foreign(owner) => return self.drop_when_idle(device, owner, streams),
        };
        let tick = device.progress.tick();
        let mut pool = lock(&self.pool);
        device.driver.mark_usable(allocation.address, 0, size);
        pool.blocks.entry(size).or_default().push_back(Dropped { item: allocation.address, streams, tick });
        pool.stats.in_use -= size;
        pool.stats.cached += size;
        if pool.stats.cached > self.cache_limit {
            drop(pool);
            self.shrink_to(device, self.cache_limit / 2);
        }
    }

    /// Drops `owner` once these streams have finished what is queued now.
    pub(crate) fn drop_when_idle(&self, device: &State, owner: Box<dyn Any + Send>, streams: u64) {
        let tick = device.progress.tick();
        lock(&self.owners).push(Dropped { item: owner, streams, tick });
        self.drop_owners(device);
    }

    /// Drops the owners of foreign memory that no stream uses any more.
    pub(crate) fn drop_owners(&self, device: &State) {
        let mut sweep = Sweep::new(device, 0);
        // An owner's `Drop` may do anything, so it runs after the lock is gone.
        let idle: Vec<_> = lock(&self.owners).extract_if(.., |owner| sweep.is_idle(owner)).collect();
        drop(idle);
    }

    pub(crate) fn release_all(&self, device: &State) {
        device.progress.drain(device.driver.as_ref(), u64::MAX);
        self.drop_owners(device);
        self.shrink_to(device, 0);
    }

    fn shrink_to(&self, device: &State, limit: usize) {
        // Freeing stalls a GPU, so it happens after the lock is gone.
        let surplus = lock(&self.pool).take_surplus(device, limit);
        for (address, size) in surplus {
            // SAFETY: the block came from this driver at this size, and no stream uses it.
            unsafe { device.driver.free(address, size) };
        }
    }
}

impl Room for State {
    fn release_cached_memory(&self) {
        self.allocator.release_all(self);
    }
}

impl Pool {
    /// Takes the smallest block that serves for `size`. Gives its address and its own size.
    fn reuse(&mut self, device: &State, size: usize, stream: u64) -> Option<(u64, usize)> {
        // A stream's own blocks need no call to the driver, and the newest are in the GPU's cache.
        const NEWEST: usize = 8;
        let (address, size) = self.blocks.range_mut(size..=largest_stand_in(size)).find_map(|(&size, blocks)| {
            let own = (0..blocks.len()).rev().take(NEWEST).find(|&index| blocks[index].streams & !stream == 0);
            // This must see them all, or one slow stream's blocks would hide the rest and the cache would keep growing.
            let mut sweep = Sweep::new(device, stream);
            let index = own.or_else(|| blocks.iter().position(|block| sweep.is_idle(block)))?;
            Some((blocks.remove(index)?.item, size))
        })?;
        self.stats.cached -= size;
        self.stats.in_use += size;
        Some((address, size))
    }

    /// Removes idle blocks, the largest first, until `limit` bytes are left. Gives their addresses and sizes.
    fn take_surplus(&mut self, device: &State, limit: usize) -> Vec<(u64, usize)> {
        let mut surplus = Vec::new();
        for (&size, blocks) in self.blocks.iter_mut().rev() {
            // Within a size, blocks are in the order that they were dropped.
            let mut sweep = Sweep::new(device, 0);
            blocks.retain(|block| {
                let unwanted = self.stats.cached > limit && sweep.is_idle(block);
                if unwanted {
                    surplus.push((block.item, size));
                    self.stats.cached -= size;
                }
                !unwanted
            });
        }
        surplus
    }
}
