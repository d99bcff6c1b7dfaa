//! A few hashes that tell how alike two lists of launches are. They only guide choices: a chain compares in full.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::MAX_SEGMENT;
use super::segment::Launches;

// What the driver takes for one launch, in hundredths of a plain one.
pub(super) const PLAIN_COST: u32 = 100;
pub(super) const BUILD_COST: u32 = 200;
const NEW_ARGUMENTS_COST: u32 = 20;
const NEW_KERNEL_COST: u32 = 70;

/// So many launches tell where a segment starts.
const HEAD: usize = 4;

fn hash(bytes: &[u8]) -> u64 {
    FixedState::default().hash_one(bytes)
}

#[derive(Clone)]
pub(super) struct Outline {
    pub len: usize,
    /// For each launch, a hash of its kernel and grid, and one of those with its arguments. Zeros follow.
    shapes: [u16; MAX_SEGMENT],
    wholes: [u16; MAX_SEGMENT],
}

impl Outline {
    pub(super) fn of(launches: &Launches, len: usize) -> Self {
        let mut outline = Self { len, shapes: [0; _], wholes: [0; _] };
        for index in 0..len {
            let packed = launches.get(index);
            outline.shapes[index] = hash(packed.header_bytes()) as u16;
            outline.wholes[index] = hash(packed.bytes()) as u16;
        }
        outline
    }

    /// What it costs to patch a chain of one into the other, which is as long.
    pub(super) fn distance(&self, other: &Self) -> u32 {
        let differing = |own: &[u16; _], others: &[u16; MAX_SEGMENT]| {
            u32::from(own.iter().zip(others).map(|(own, other)| u16::from(own != other)).sum::<u16>())
        };
        NEW_ARGUMENTS_COST * differing(&self.wholes, &other.wholes)
            + (NEW_KERNEL_COST - NEW_ARGUMENTS_COST) * differing(&self.shapes, &other.shapes)
    }

    /// Whether a chain that costs this much to patch still has most of it.
    pub(super) fn is_near(&self, distance: u32) -> bool {
        2 * distance <= NEW_ARGUMENTS_COST * self.len as u32
    }

    /// For each launch in turn, a hash of the few from there on.
    pub(super) fn heads(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
        self.wholes[..self.len].windows(HEAD).map(|head| hash(bytemuck::cast_slice(head)))
    }
}
