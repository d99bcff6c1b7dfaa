//! Launches that are held back, with their arguments ready.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use oparg_tensor::Error;

use crate::compile::Function;
use crate::driver::{Handle, Launch};

/// The plan that a held launch is a step of. It keeps the kernel loaded.
pub(crate) trait Origin: Send + Sync {
    fn kernel(&self, step: usize) -> Arc<Function>;
    /// Names the call and the step in an error.
    fn blame(&self, step: usize, error: Error) -> Error;
}

/// Arguments must be aligned as this is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
struct Block([u8; 16]);

/// A [`Launch`] with no padding, so that launches can be compared and hashed as bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
struct Header {
    function: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    early: u32,
    argument_bytes: u64,
}

const HEADER_BLOCKS: usize = size_of::<Header>() / size_of::<Block>();

/// One launch's header, and then its arguments.
#[derive(Clone, Copy)]
pub(super) struct Packed<'s>(&'s [Block]);

impl<'s> Packed<'s> {
    fn header(self) -> &'s Header {
        bytemuck::from_bytes(self.header_bytes())
    }

    pub(super) fn header_bytes(self) -> &'s [u8] {
        &self.bytes()[..size_of::<Header>()]
    }

    pub(super) fn bytes(self) -> &'s [u8] {
        bytemuck::cast_slice(self.0)
    }

    pub(super) fn launch(self) -> Launch {
        let &Header { function, grid, block, shared, early, .. } = self.header();
        Launch { function: Handle(function as usize), grid, block, shared, early: early != 0 }
    }

    pub(super) fn arguments(self) -> &'s [u8] {
        &self.bytes()[size_of::<Header>()..][..self.header().argument_bytes as usize]
    }
}

/// Packed launches, one after another.
#[derive(Clone, Default)]
pub(super) struct Launches {
    blocks: Vec<Block>,
    /// Where each ends among the blocks.
    ends: Vec<usize>,
}

impl Launches {
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    pub(super) fn get(&self, index: usize) -> Packed<'_> {
        Packed(&self.blocks[self.start(index)..self.ends[index]])
    }

    /// The bytes of the first `count`.
    pub(super) fn bytes(&self, count: usize) -> &[u8] {
        bytemuck::cast_slice(&self.blocks[..self.start(count)])
    }

    /// Becomes a copy of the first `count` of `other`.
    pub(super) fn assign(&mut self, other: &Self, count: usize) {
        other.blocks[..other.start(count)].clone_into(&mut self.blocks);
        other.ends[..count].clone_into(&mut self.ends);
    }

    #[inline(always)]
    fn push(&mut self, launch: &Launch, arguments: &[u8]) {
        let Launch { function, grid, block, shared, early } = *launch;
        let argument_bytes = arguments.len() as u64;
        let header = Header { function: function.0 as u64, grid, block, shared, early: early.into(), argument_bytes };
        let count = HEADER_BLOCKS + arguments.len().div_ceil(size_of::<Block>());
        self.blocks.reserve(count);
        let end = self.blocks.len() + count;
        // SAFETY: there is room for `count` blocks. The header, the arguments and the zeros after them fill them all.
        unsafe {
            let start = self.blocks.as_mut_ptr().add(self.blocks.len());
            start.add(count - 1).write(Block::zeroed());
            start.cast::<Header>().write(header);
            start.add(HEADER_BLOCKS).cast::<u8>().copy_from_nonoverlapping(arguments.as_ptr(), arguments.len());
            self.blocks.set_len(end);
        }
        self.ends.push(end);
    }

    fn remove_first(&mut self, count: usize) {
        let blocks = self.start(count);
        self.blocks.drain(..blocks);
        self.ends.drain(..count);
        self.ends.iter_mut().for_each(|end| *end -= blocks);
    }
}

/// A plan, and the number of one of its steps.
pub(super) type Step = (Arc<dyn Origin>, usize);

/// Launches that go to the driver together.
#[derive(Default)]
pub(super) struct Segment {
    pub launches: Launches,
    /// One for each launch.
    pub steps: Vec<Step>,
    /// What the device's clock showed before the first was held.
    pub since: u64,
}

impl Segment {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.steps.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, launch: &Launch, arguments: &[u8], step: Step) {
        self.launches.push(launch, arguments);
        self.steps.push(step);
    }

    /// Removes the first `count`. Dropping a plan may run its author's code, so drop them under no lock.
    pub(super) fn remove_first(&mut self, count: usize, spent: &mut impl Extend<Step>) {
        self.launches.remove_first(count);
        spent.extend(self.steps.drain(..count));
    }
}
