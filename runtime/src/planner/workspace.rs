//! Places temporaries in the workspace, so that those whose lifetimes do not meet share bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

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

    // Holes are offsets and sizes. None touches another, or `top`.
    let (mut holes, mut top, mut size) = (BTreeMap::<usize, usize>::new(), 0, 0);
    for (_, dies, Reverse(bytes), index) in events {
        let room = bytes.next_multiple_of(ALIGNMENT);
        if dies {
            let (mut start, end) = (offsets[index], offsets[index] + room);
            let end = end + holes.remove(&end).unwrap_or(0);
            if let Some((&before, _)) = holes.range(..start).next_back().filter(|&(before, len)| before + len == start)
            {
                holes.remove(&before);
                start = before;
            }
            if end == top {
                top = start
            } else {
                _ = holes.insert(start, end - start)
            }
            continue;
        }
        match holes.iter().filter(|&(_, &len)| len >= room).min_by_key(|&(_, &len)| len) {
            Some((&start, &len)) => {
                offsets[index] = start;
                holes.remove(&start);
                holes.extend((len > room).then_some((start + room, len - room)));
            }
            None => {
                offsets[index] = top;
                top = top
                    .checked_add(room)
                    .filter(|&top| top <= 1 << 62)
                    .ok_or_else(|| Error::invalid("the workspace would pass 2^62 bytes"))?;
            }
        }
        size = size.max(offsets[index] + bytes);
    }
    Ok((offsets, size))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
