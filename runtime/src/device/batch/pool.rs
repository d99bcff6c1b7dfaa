//! Chooses how a segment reaches the driver: as a chain that it already is, as one that is patched, or launch by launch.
//!
//! A segment with no chain near it is remembered as a *wish*. When like ones come again, the wish adds up what a chain
//! of its own would have saved, and gets one once that repays the building.

use super::chain::{Chain, Retired};
use super::outlet::Outlet;
use super::outline::{BUILD_COST, Outline, PLAIN_COST};
use super::segment::Segment;

const MAX_CHAINS: usize = 128;
const MAX_WISHES: usize = 128;
/// Fewer launches than this take no longer one by one.
const MIN_CHAIN: usize = 3;
/// A full pool gives up only a chain that so many segments have had no use for. It would otherwise churn in a long loop.
const STALE_AFTER: u64 = 4096;
const HEAD_PLACES: usize = 1024;

struct Kept {
    chain: Chain,
    outline: Outline,
    /// The place of the chain that ran after it, the last time. Another may have that place by now.
    next: usize,
    /// The turn of its latest use.
    used: u64,
}

struct Wish {
    outline: Outline,
    saved: u32,
    used: u64,
}

pub(super) struct Pool {
    chains: Vec<Kept>,
    wishes: Vec<Wish>,
    /// How recent segments began. Each hash has one place, and a later one may take it.
    heads: Vec<u64>,
    turn: u64,
    /// The place of the chain that ran last.
    last: usize,
}

impl Pool {
    pub(super) fn new() -> Self {
        Self {
            chains: Vec::new(),
            wishes: Vec::with_capacity(MAX_WISHES),
            heads: vec![0; HEAD_PLACES],
            turn: 0,
            last: 0,
        }
    }

    /// Submits the first launches of a segment, and gives their count: all of them, unless `may_leave_some`.
    pub(super) fn submit(
        &mut self,
        outlet: &Outlet,
        segment: &Segment,
        may_leave_some: bool,
        retired: &mut Retired,
    ) -> usize {
        self.turn += 1;
        let (mut count, mut chosen) = (segment.len(), None);
        if count >= MIN_CHAIN && !outlet.skips(segment.steps[0].1) {
            chosen = self.predict(segment).or_else(|| {
                let mut outline = Outline::of(&segment.launches, count);
                if let Some(start) = may_leave_some.then(|| self.known_start(&outline)).flatten() {
                    (count, outline) = (start, Outline::of(&segment.launches, start));
                }
                self.choose(outlet, segment, outline, retired)
            });
        }
        if !chosen.is_some_and(|index| self.run(index, outlet, segment, retired)) {
            outlet.launch_each(segment, count);
        }
        count
    }

    /// The chain that came next the last time, if it is this segment already. A steady loop needs no more.
    fn predict(&self, segment: &Segment) -> Option<usize> {
        let next = self.chains.get(self.last)?.next;
        self.chains.get(next)?.chain.is(&segment.launches, segment.len()).then_some(next)
    }

    /// Where an earlier segment began, within one that is new. A loop with no flush in it would otherwise be cut at other
    /// places on each round.
    fn known_start(&self, outline: &Outline) -> Option<usize> {
        let mut known =
            self.chains.iter().map(|kept| &kept.outline).chain(self.wishes.iter().map(|wish| &wish.outline));
        if known.any(|other| other.len == outline.len && outline.is_near(other.distance(outline))) {
            return None;
        }
        outline.heads().rposition(|head| self.heads[head as usize % HEAD_PLACES] == head).filter(|&start| start > 0)
    }

    /// The chain that is to become these launches, unless plain ones cost less.
    fn choose(&mut self, outlet: &Outlet, segment: &Segment, outline: Outline, retired: &mut Retired) -> Option<usize> {
        let count = outline.len;
        if count < MIN_CHAIN {
            return None;
        }
        outline.heads().take(1).for_each(|head| self.heads[head as usize % HEAD_PLACES] = head);
        // Of equals, the one in latest use is taken, which leaves the others as they are.
        let mut nearest: Option<(u32, u64, usize)> = None;
        for (index, kept) in self.chains.iter().enumerate().filter(|(_, kept)| kept.outline.len == count) {
            let candidate = (kept.outline.distance(&outline), self.turn - kept.used, index);
            if nearest.is_none_or(|nearest| candidate < nearest) && kept.chain.can_become(&segment.launches, count) {
                nearest = Some(candidate);
            }
        }

        let cost = nearest.map_or(PLAIN_COST * count as u32, |(distance, ..)| distance);
        let granted = self.wish(&outline, cost).and_then(|distance| {
            // A chain for whatever comes must take kernels that cannot start early too, if there are such.
            let is_all_early = (0..count).all(|index| segment.launches.get(index).launch().early);
            self.build(outlet, segment, &outline, is_all_early || distance < PLAIN_COST * count as u32 / 4, retired)
        });
        let index = granted.or(nearest.map(|(.., index)| index))?;
        self.chains[index].outline = outline;
        Some(index)
    }

    /// Notes a segment that now has this cost. If that grants a wish, it gives the segment's distance from it.
    fn wish(&mut self, outline: &Outline, cost: u32) -> Option<u32> {
        if cost == 0 {
            return None;
        }
        let others = self.wishes.iter().enumerate().filter(|(_, wish)| wish.outline.len == outline.len);
        match others.map(|(index, wish)| (wish.outline.distance(outline), index)).min() {
            // A small saving may be chance.
            Some((distance, index)) if 4 * distance < 3 * cost => {
                let saved = self.wishes[index].saved + cost - distance;
                self.wishes[index] = Wish { outline: outline.clone(), saved, used: self.turn };
                (saved >= BUILD_COST * outline.len as u32).then(|| self.wishes.swap_remove(index)).map(|_| distance)
            }
            _ => {
                if self.wishes.len() == MAX_WISHES {
                    let oldest = (0..MAX_WISHES).min_by_key(|&index| self.wishes[index].used)?;
                    self.wishes.swap_remove(oldest);
                }
                self.wishes.push(Wish { outline: outline.clone(), saved: 0, used: self.turn });
                None
            }
        }
    }

    /// It keeps the other chains' places, unless it gives one.
    fn build(
        &mut self,
        outlet: &Outlet,
        segment: &Segment,
        outline: &Outline,
        may_overlap: bool,
        retired: &mut Retired,
    ) -> Option<usize> {
        let stale = match self.chains.len() {
            MAX_CHAINS => Some(self.chains.iter().position(|kept| self.turn - kept.used > STALE_AFTER)?),
            _ => None,
        };
        let chain = Chain::new(outlet, segment, outline.len, may_overlap).ok()?;
        if let Some(stale) = stale {
            self.chains.swap_remove(stale).chain.retire(outlet, retired);
        }
        self.chains.push(Kept { chain, outline: outline.clone(), next: 0, used: self.turn });
        Some(self.chains.len() - 1)
    }

    /// False if nothing was queued. A failure is not reported: plain launches then succeed, or name the call at fault.
    fn run(&mut self, index: usize, outlet: &Outlet, segment: &Segment, retired: &mut Retired) -> bool {
        if let Some(last) = self.chains.get_mut(self.last) {
            last.next = index;
        }
        (self.last, self.chains[index].used) = (index, self.turn);
        self.chains[index].chain.run(outlet, segment, retired).unwrap_or_else(|_| {
            self.chains.swap_remove(index).chain.retire(outlet, retired);
            false
        })
    }

    pub(super) fn clear(&mut self, outlet: &Outlet, retired: &mut Retired) {
        self.chains.drain(..).for_each(|kept| kept.chain.retire(outlet, retired));
    }
}
