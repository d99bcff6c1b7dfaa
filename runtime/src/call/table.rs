//! The hash table under the plan cache.
//!
//! Its items lie in one dense list, which the clock hand goes through, and those of a bucket are chained. A search takes
//! a third of the instructions that a general table and a list beside it would.

use std::ops::{Index, IndexMut};

/// Ends a chain. No item has this index.
const END: usize = u32::MAX as usize;
/// With this many buckets for each item, a search seldom meets another item.
const SPREAD: usize = 4;

pub(super) struct Table<T> {
    /// The first item of each bucket. There are none, or a power of two.
    buckets: Vec<u32>,
    links: Vec<Link<T>>,
}

struct Link<T> {
    hash: u64,
    next: u32,
    item: T,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { buckets: Vec::new(), links: Vec::new() }
    }
}

impl<T> Table<T> {
    /// What it takes for each item.
    pub(super) const ITEM_BYTES: usize = size_of::<Link<T>>() + SPREAD * size_of::<u32>();
    pub(super) const MAX_LEN: usize = END;

    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.links.iter().map(|link| &link.item)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.links.iter_mut().map(|link| &mut link.item)
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> usize {
        hash as usize & self.buckets.len().wrapping_sub(1)
    }

    /// The first result that `test` gives for an item with this hash, and its index.
    #[inline(always)]
    pub(super) fn find_map<R>(&mut self, hash: u64, mut test: impl FnMut(usize, &mut T) -> Option<R>) -> Option<R> {
        let mut index = *self.buckets.get(self.bucket(hash))? as usize;
        loop {
            let link = self.links.get_mut(index)?;
            if link.hash == hash
                && let Some(found) = test(index, &mut link.item)
            {
                return Some(found);
            }
            index = link.next as usize;
        }
    }

    /// It must have fewer than [`Table::MAX_LEN`] items.
    pub(super) fn push(&mut self, hash: u64, item: T) {
        self.links.push(Link { hash, next: END as u32, item });
        if self.buckets.len() >= SPREAD * self.len() {
            return self.chain(self.len() - 1);
        }
        self.buckets = vec![END as u32; (SPREAD * self.len()).next_power_of_two()];
        (0..self.len()).for_each(|index| self.chain(index));
    }

    /// Removes an item, and moves the last into its place.
    pub(super) fn swap_remove(&mut self, index: usize) -> T {
        *self.pointer_to(index) = self.links[index].next;
        let last = self.len() - 1;
        if index != last {
            *self.pointer_to(last) = index as u32;
        }
        self.links.swap_remove(index).item
    }

    fn chain(&mut self, index: usize) {
        let bucket = self.bucket(self.links[index].hash);
        self.links[index].next = std::mem::replace(&mut self.buckets[bucket], index as u32);
    }

    /// The place in its chain that names an item.
    fn pointer_to(&mut self, index: usize) -> &mut u32 {
        let bucket = self.bucket(self.links[index].hash);
        let mut earlier = self.buckets[bucket] as usize;
        if earlier == index {
            return &mut self.buckets[bucket];
        }
        while self.links[earlier].next as usize != index {
            earlier = self.links[earlier].next as usize;
        }
        &mut self.links[earlier].next
    }
}

impl<T> Index<usize> for Table<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        &self.links[index].item
    }
}

impl<T> IndexMut<usize> for Table<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.links[index].item
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_finds_what_a_search_of_a_plain_list_finds(
            // A hash to push, or an index to remove. Many of these hashes share a bucket.
            changes in prop::collection::vec((0..3u8, 0..40u64), 0..200),
        ) {
            let (mut table, mut list) = (Table::default(), Vec::new());
            for (item, (kind, number)) in changes.into_iter().enumerate() {
                let hash = (number % 5) | ((number / 10) << 20);
                if kind == 0 && !list.is_empty() {
                    let index = number as usize % list.len();
                    let (_, removed) = list.swap_remove(index);
                    prop_assert_eq!(table.swap_remove(index), removed);
                } else {
                    table.push(hash, item);
                    list.push((hash, item));
                }
                let mut found = Vec::new();
                table.find_map(hash, |index, &mut item| {
                    found.push((index, (hash, item)));
                    None::<()>
                });
                found.sort_unstable();
                prop_assert!(found.into_iter().eq(list.iter().copied().enumerate().filter(|(_, own)| own.0 == hash)));
            }
        }
    }
}
