//! The plan cache. Each thread has its own, since a miss costs less than sharing would on every hit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::KeyedPlan;
use super::describe::summary;
use super::probe::Probe;
use super::table::Table;
use super::{Local, with_local};
use crate::plan::bindings::Bindings;
use crate::winners::shared::{self, Revision};

/// The calling thread's plan cache.
#[derive(Debug)]
#[non_exhaustive]
pub struct PlanCache;

/// The counters and bounds of a thread's plan cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheStats {
    /// Calls that found their plan.
    pub hits: u64,
    /// Calls that made a plan.
    pub misses: u64,
    /// Plans dropped to stay within the bounds.
    pub evictions: u64,
    /// Plans held now.
    pub plans: usize,
    /// Host memory that those plans take.
    pub bytes: usize,
    /// The bound on `plans`.
    pub max_plans: usize,
    /// The bound on `bytes`.
    pub max_bytes: usize,
}

impl PlanCache {
    /// Its counters and bounds.
    pub fn stats() -> CacheStats {
        drop_orphans();
        with_local(|local| CacheStats { plans: local.cache.entries.len(), ..local.cache.stats })
    }

    /// Changes its bounds from 16,384 plans and 64 MiB. Zero turns caching off.
    pub fn set_limits(max_plans: usize, max_bytes: usize) {
        let evicted = with_local(|Local { cache, .. }| {
            (cache.stats.max_plans, cache.stats.max_bytes) = (max_plans, max_bytes);
            cache.make_room(0, 0)
        });
        drop(evicted);
    }

    /// Drops every plan. Executors keep theirs, and compiled kernels stay.
    pub fn clear() {
        let dropped = with_local(|Local { cache, .. }| {
            cache.stats.bytes = 0;
            (std::mem::take(&mut cache.entries), cache.last_miss.take())
        });
        drop(dropped);
    }

    /// Why the latest miss was one: how its key differs from the closest plan of the same op.
    pub fn explain_last_miss() -> Option<String> {
        with_local(|Local { cache, .. }| {
            let missed = cache.last_miss.as_ref()?;
            let others = cache
                .entries
                .iter()
                .filter(|entry| entry.plan.key.identity == missed.key.identity && !Arc::ptr_eq(&entry.plan, missed));
            let closest = others.rev().map(|entry| entry.plan.key.differences(&missed.key)).min_by_key(Vec::len);
            let reason = closest.map_or("this thread holds no other plan of this op".into(), summary);
            Some(format!("{}: {reason}", missed.key.op.name))
        })
    }
}

/// How many ops that were made at run time have been dropped, on any thread.
static DROPPED_OPS: AtomicU64 = AtomicU64::new(0);

/// Has every thread drop the plans of an op that is gone: this one now, and the others on their next miss.
pub(super) fn note_dropped_op() {
    DROPPED_OPS.fetch_add(1, Ordering::Release);
    drop_orphans();
}

fn drop_orphans() {
    drop(with_local(|local| local.cache.take_orphans()));
}

/// Has this thread plan anew each call that offers a choice.
pub(super) fn expire_plans_with_choices() {
    with_local(|Local { cache, .. }| {
        cache.entries.iter_mut().filter(|entry| entry.keep != Keep::Always).for_each(|entry| entry.keep = Keep::Never);
    });
}

/// For how long a plan may serve calls.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Always,
    /// It offered a choice, so other winners may give another plan.
    During(Revision),
    Never,
}

struct Entry {
    plan: Arc<KeyedPlan>,
    /// See [`crate::plan::overlap::relate`].
    order: Vec<u32>,
    bytes: usize,
    keep: Keep,
    /// Whether it was hit since the clock hand last passed.
    used: bool,
    /// Whether its op was made at run time. Kept here, so that a search for orphans reads no other plan.
    is_owned: bool,
}

impl Entry {
    #[inline(always)]
    fn is_expired(&self) -> bool {
        self.keep != Keep::Always && self.keep != Keep::During(shared::revision())
    }

    #[inline(always)]
    fn hit(&mut self, probe: &mut Probe<'_>, bindings: &Bindings) -> Option<Arc<KeyedPlan>> {
        let key = &self.plan.key;
        if key.identity != probe.identity || self.is_expired() || !probe.matches(key, bindings, &mut self.order) {
            return None;
        }
        self.used = true;
        Some(self.plan.clone())
    }
}

pub(crate) struct Cache {
    entries: Table<Entry>,
    hand: usize,
    stats: CacheStats,
    last_miss: Option<Arc<KeyedPlan>>,
    /// What [`DROPPED_OPS`] was at the last search for orphans.
    dropped_ops: u64,
}

impl Default for Cache {
    fn default() -> Self {
        let stats =
            CacheStats { hits: 0, misses: 0, evictions: 0, plans: 0, bytes: 0, max_plans: 16_384, max_bytes: 64 << 20 };
        Self { entries: Table::default(), hand: 0, stats, last_miss: None, dropped_ops: 0 }
    }
}

type Evicted = SmallVec<[Arc<KeyedPlan>; 2]>;

impl Cache {
    pub(super) fn disabled() -> Self {
        let mut cache = Self::default();
        cache.stats.max_plans = 0;
        cache
    }

    #[inline(always)]
    pub(super) fn find(&mut self, probe: &mut Probe<'_>, bindings: &Bindings) -> Option<Arc<KeyedPlan>> {
        // Plans that differ only in their overlaps share a hash.
        let plan = self.entries.find_map(
            probe.hash,
            #[inline(always)]
            |_, entry| entry.hit(probe, bindings),
        )?;
        self.stats.hits += 1;
        Some(plan)
    }

    pub(super) fn insert(&mut self, plan: Arc<KeyedPlan>, keep: Keep) -> Evicted {
        let (hash, bytes) = (plan.key.hash, plan.heap_bytes() + Table::<Entry>::ITEM_BYTES);
        let fits = keep != Keep::Never && self.stats.max_plans > 0 && bytes <= self.stats.max_bytes;
        let mut evicted = self.take_orphans();
        // An expired plan of this call would only be in the way.
        while let Some(index) = self.entries.find_map(hash, |index, entry| entry.is_expired().then_some(index)) {
            evicted.push(self.remove(index));
        }
        if fits {
            evicted.extend(self.make_room(1, bytes));
        }
        evicted.extend(self.last_miss.replace(plan.clone()));
        self.stats.misses += 1;
        if fits {
            let is_owned = plan.owner.is_some();
            self.entries.push(hash, Entry { plan, order: Vec::new(), bytes, keep, used: true, is_owned });
            self.stats.bytes += bytes;
        }
        evicted
    }

    /// Removes the plans of ops that have been dropped.
    fn take_orphans(&mut self) -> Evicted {
        let (mut orphans, dropped_ops) = (Evicted::new(), DROPPED_OPS.load(Ordering::Acquire));
        if std::mem::replace(&mut self.dropped_ops, dropped_ops) == dropped_ops {
            return orphans;
        }
        // From the end, since a removal moves the last entry into the gap.
        for index in (0..self.entries.len()).rev() {
            if self.entries[index].is_owned && self.entries[index].plan.is_orphan() {
                orphans.push(self.remove(index));
            }
        }
        orphans.extend(self.last_miss.take_if(|plan| plan.is_orphan()));
        orphans
    }

    /// Evicts by the clock rule: a plan goes when the hand finds it unused for a whole turn.
    fn make_room(&mut self, plans: usize, bytes: usize) -> Evicted {
        let mut evicted = Evicted::new();
        let max_plans = self.stats.max_plans.min(Table::<Entry>::MAX_LEN);
        while self.entries.len() + plans > max_plans || self.stats.bytes + bytes > self.stats.max_bytes {
            self.hand = (self.hand + 1) % self.entries.len();
            if !std::mem::take(&mut self.entries[self.hand].used) {
                evicted.push(self.remove(self.hand));
                self.stats.evictions += 1;
            }
        }
        evicted
    }

    fn remove(&mut self, index: usize) -> Arc<KeyedPlan> {
        let entry = self.entries.swap_remove(index);
        self.stats.bytes -= entry.bytes;
        entry.plan
    }
}
