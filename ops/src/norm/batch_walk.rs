//! How a GPU's threads share batch norm's tensors. `batch_walk.h` is the kernel's side of it.

use oparg_core::ByValue;
use oparg_runtime::{Fields, Grid, Planner};
use oparg_tensor::{Result, TensorRef};

use crate::support::divisor::Divisor;

pub(super) const MAX_THREADS: usize = 256;
/// The loads of each tensor that a thread has in flight, of vectors and of single elements.
pub(super) const VECTORS_IN_BATCH: usize = 4;
pub(super) const SINGLES_IN_BATCH: usize = 16;
/// The least that memory moves at once, and enough neighbouring bytes for its full speed.
const SECTOR_BYTES: usize = 32;
const FAST_BYTES: usize = 256;
/// A thread with no more vectors than this is done sooner than a second launch would be.
const FEW_STEPS: usize = 8;

/// Whether one block takes a whole group of channels.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Groups {
    Whole,
    Shared,
}

#[derive(Clone, Copy)]
pub(super) struct Walk {
    /// Rows, channels and inner.
    dims: [usize; 3],
    warp: usize,
    /// Elements in a vector.
    pub width: usize,
    /// Channels in a group.
    pub group: usize,
    /// The threads of a block that have vectors.
    threads: usize,
    /// Blocks on each group.
    pub parts: usize,
}

impl Walk {
    /// For contiguous tensors of equal dims and dtype. With `has_sums`, each channel is summed before it is written.
    pub(super) fn new(plan: &mut Planner, tensors: &[TensorRef], has_sums: bool) -> Result<Self> {
        let (size, multiprocessors) = (tensors[0].dtype().bytes(1), plan.device().info().multiprocessors);
        if !has_sums {
            let walk = Self::with_groups_of(plan, tensors, FAST_BYTES, MAX_THREADS / 2);
            return Ok(Self { parts: walk.steps().div_ceil(walk.batch()).min(1 << 15), ..walk });
        }

        // A block that has a whole group needs no second launch, which makes up for narrow groups if they are small.
        let whole = Self::with_groups_of(plan, tensors, SECTOR_BYTES, MAX_THREADS);
        let is_wide = whole.across() * whole.width * size >= FAST_BYTES / 2;
        let nearly_fills_device = whole.groups() + 8 >= 2 * multiprocessors;
        let pays = if nearly_fills_device { is_wide } else { whole.steps() <= FEW_STEPS };
        let order = if pays { [Groups::Whole, Groups::Shared] } else { [Groups::Shared, Groups::Whole] };
        if plan.choose("groups", &order)? == Groups::Whole {
            return Ok(whole);
        }
        let walk = Self::with_groups_of(plan, tensors, FAST_BYTES, MAX_THREADS);
        // Lanes with channels of their own take twice the registers.
        let resident = multiprocessors * if walk.group > 1 { 2 } else { 4 };
        Ok(Self { parts: (resident / walk.groups()).clamp(1, walk.steps().div_ceil(VECTORS_IN_BATCH)), ..walk })
    }

    /// With one block on each group, which has about this many `bytes` of a row unless one channel has more.
    fn with_groups_of(plan: &Planner, tensors: &[TensorRef], bytes: usize, most_threads: usize) -> Self {
        let dims @ [rows, channels, inner] = [0, 1, 2].map(|axis| tensors[0].dims()[axis]);
        let (size, warp) = (tensors[0].dtype().bytes(1), plan.device().info().warp_size);
        // The fewest channels that are whole vectors.
        let least_group = |width: usize| width >> inner.trailing_zeros().min(width.ilog2());
        let fits = |&width: &usize| {
            let least = least_group(width);
            tensors.iter().all(|tensor| tensor.alignment() >= width * size)
                && channels.is_multiple_of(least)
                && (least == 1 || least * inner / width <= MAX_THREADS)
        };
        let width = [16 / size, 8 / size].into_iter().find(fits).unwrap_or(1);

        let groups = channels.div_ceil(bytes.div_ceil(inner * size));
        let unit = if inner == 1 { SECTOR_BYTES / size } else { least_group(width) };
        let group = channels.div_ceil(groups).next_multiple_of(unit).min(channels);
        let across = group * inner / width;
        let threads = (rows * across).div_ceil(2).min(most_threads).next_multiple_of(warp);
        let threads = if group > 1 { (threads / across).max(1) * across } else { threads };
        Self { dims, warp, width, group, threads, parts: 1 }
    }

    fn groups(&self) -> usize {
        self.dims[1].div_ceil(self.group)
    }

    /// A group's vectors in a row.
    fn across(&self) -> usize {
        self.group * self.dims[2] / self.width
    }

    /// The vectors of each thread.
    fn steps(&self) -> usize {
        (self.dims[0] * self.across()).div_ceil(self.threads * self.parts)
    }

    fn batch(&self) -> usize {
        if self.width == 1 { SINGLES_IN_BATCH } else { VECTORS_IN_BATCH }
    }

    /// Each channel of a group needs a thread.
    fn block_size(&self) -> usize {
        self.threads.max(self.group).next_multiple_of(self.warp)
    }

    pub(super) fn grid(&self) -> Grid {
        Grid::xyz([self.groups(), self.parts, 1], [self.block_size(), 1, 1])
    }

    /// The header's `Shape`.
    pub(super) fn shape(&self) -> Fields {
        let [rows, channels, inner] = self.dims;
        let team = self.warp.min(1 << (self.block_size() / self.group).ilog2());
        let divisor = |value| ByValue(Divisor::new(value));
        Fields::new()
            .attr("rows", rows)
            .attr("channels", channels)
            .attr("inner", divisor(inner))
            .attr("group", self.group)
            .attr("across", divisor(self.across()))
            .attr("threads", self.threads)
            .attr("batches", self.steps().div_ceil(self.batch()))
            .attr("team", divisor(team))
    }
}
