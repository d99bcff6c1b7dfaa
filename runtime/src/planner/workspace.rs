//! Places temporaries in the workspace, so that those whose lifetimes do not meet share bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use oparg_tensor::{Error, Result};

use crate::plan::Temporary;

/// Keeps temporaries on cache lines of their own, and suits the matrix libraries.
const ALIGNMENT: usize = 256;

struct Lifetime {
    bytes: usize,
    steps: Option<(usize, usize)>,
}

/// Gives each temporary its offset, with `guard` bytes to spare on both sides, and returns the size of the whole.
pub(super) fn assign(temporaries: &mut [Temporary], guard: usize) -> Result<usize> {
    if temporaries.is_empty() {
        return Ok(0);
    }
    let margin = |temporary: &Temporary| if temporary.bytes == 0 { 0 } else { guard };
    let guarded = |own: &Temporary| Lifetime { bytes: own.bytes + 2 * margin(own), steps: own.steps };
    let (offsets, size) = place(&temporaries.iter().map(guarded).collect::<Vec<_>>())?;
    for (temporary, offset) in temporaries.iter_mut().zip(offsets) {
        temporary.offset = offset + margin(temporary);
    }
    Ok(size)
}

/// The free ranges below `top`. None touches another, or `top`.
#[derive(Default)]
struct FreeSpace {
    /// Each hole's size, by its offset.
    holes: BTreeMap<usize, usize>,
    /// The same holes, as sizes and offsets.
    by_size: BTreeSet<(usize, usize)>,
    top: usize,
}

impl FreeSpace {
    /// Takes `bytes` from the smallest hole that has them, or else from the top, and gives their offset.
    fn take(&mut self, bytes: usize) -> Result<usize> {
        if let Some(&(size, start)) = self.by_size.range((bytes, 0)..).next() {
            self.remove_hole(start);
            if size > bytes {
                self.add_hole(start + bytes, size - bytes);
            }
            return Ok(start);
        }
        let start = self.top;
        let top = start.checked_add(bytes).filter(|&top| top <= 1 << 62);
        self.top = top.ok_or_else(|| Error::invalid("the workspace would pass 2^62 bytes"))?;
        Ok(start)
    }

    fn give_back(&mut self, mut start: usize, bytes: usize) {
        let end = start + bytes + self.remove_hole(start + bytes);
        if let Some((&before, &size)) = self.holes.range(..start).next_back()
            && before + size == start
        {
            self.remove_hole(before);
            start = before;
        }
        if end == self.top {
            self.top = start;
        } else {
            self.add_hole(start, end - start);
        }
    }

    fn add_hole(&mut self, start: usize, size: usize) {
        self.holes.insert(start, size);
        self.by_size.insert((size, start));
    }

    /// Gives its size, or 0 if no hole starts there.
    fn remove_hole(&mut self, start: usize) -> usize {
        let Some(size) = self.holes.remove(&start) else { return 0 };
        self.by_size.remove(&(size, start));
        size
    }
}

/// The offset of each temporary, and the size of the whole.
fn place(temporaries: &[Lifetime]) -> Result<(Vec<usize>, usize)> {
    let mut offsets = vec![0; temporaries.len()];
    // At each step, births come before deaths, and large before small.
    let mut events = Vec::new();
    for (index, &Lifetime { bytes, steps }) in
        temporaries.iter().enumerate().filter(|(_, temporary)| temporary.bytes > 0)
    {
        events.extend(
            steps
                .into_iter()
                .flat_map(|(first, last)| [(first, false, Reverse(bytes), index), (last, true, Reverse(bytes), index)]),
        );
    }
    events.sort_unstable();

    let mut space = FreeSpace::default();
    let mut size = 0;
    for (_, dies, Reverse(bytes), index) in events {
        let room = bytes.next_multiple_of(ALIGNMENT);
        if dies {
            space.give_back(offsets[index], room);
        } else {
            offsets[index] = space.take(room)?;
            size = size.max(offsets[index] + bytes);
        }
    }
    Ok((offsets, size))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn of_many_holes_the_smallest_that_fits_is_taken() {
        const HOLES: usize = 30_000;
        // Every second temporary dies at once, and leaves a hole of one or two units between two that live on.
        let units = |at: usize| if at.is_multiple_of(4) { 2 } else { 1 };
        let early = (0..2 * HOLES)
            .map(|at| Lifetime { bytes: units(at) * ALIGNMENT, steps: Some((at, 2 * HOLES + at % 2 * 9)) });
        let late = (0..HOLES / 2).map(|_| Lifetime { bytes: 1, steps: Some((2 * HOLES + 1, 2 * HOLES + 2)) });
        let (offsets, size) = place(&early.chain(late).collect::<Vec<_>>()).unwrap();
        assert_eq!(size, HOLES / 2 * 5 * ALIGNMENT);
        assert!(offsets[2 * HOLES..].iter().eq(offsets[2..2 * HOLES].iter().step_by(4)));
    }

    proptest! {
        #[test]
        fn temporaries_alive_at_once_share_no_byte(
            spans in prop::collection::vec((0..2000usize, 0..12usize, 0..5usize), 0..24),
        ) {
            let lifetime = |&(bytes, first, len)| Lifetime { bytes, steps: Some((first, first + len)) };
            let temporaries: Vec<_> = spans.iter().map(lifetime).collect();
            let (offsets, size) = place(&temporaries).unwrap();
            for (a, &(bytes, first, len)) in spans.iter().enumerate().filter(|(_, span)| span.0 > 0) {
                prop_assert!(offsets[a] % ALIGNMENT == 0 && offsets[a] + bytes <= size);
                for (b, &(other_bytes, other_first, other_len)) in spans[..a].iter().enumerate() {
                    let meet = first <= other_first + other_len && other_first <= first + len;
                    let apart = offsets[a] + bytes <= offsets[b] || offsets[b] + other_bytes <= offsets[a];
                    prop_assert!(apart || !meet || other_bytes == 0);
                }
            }
        }
    }
}
