//! Dense stand-ins for packed and paged tensors, where no kernel takes them as they are.

use oparg_runtime::Planner;
use oparg_tensor::{Result, TensorRef};

use super::Attention;
use crate::attention::placed::{PackedRows, Place, Placed, gather_pages};

/// One side's sequences: those of the queries, or those of the keys.
#[derive(Clone, Copy)]
pub(super) struct Side {
    batch: usize,
    longest: usize,
    pub lengths: Option<TensorRef>,
}

impl Side {
    pub(super) fn of_queries(call: &Attention) -> Self {
        Self { batch: call.counts[0], longest: call.counts[1], lengths: call.lengths[0] }
    }

    pub(super) fn of_keys(call: &Attention) -> Self {
        Self { batch: call.counts[0], longest: call.counts[2], lengths: call.lengths[1] }
    }

    /// A tensor as a dense one. The first that is not dense settles the side's lengths.
    pub(super) fn read(&mut self, plan: &mut Planner, call: &Attention, placed: Placed) -> Result<TensorRef> {
        let dense = self.stand_in(plan, placed)?;
        match placed.place {
            Place::Dense => {}
            Place::Packed(offsets) => {
                let rows = PackedRows::find(plan, placed.tensor.dims()[2], 2, offsets, self.lengths, self.longest)?;
                rows.gather(plan, placed.tensor, dense)?;
                self.lengths = Some(rows.counts);
            }
            Place::Paged(table) => self.lengths = Some(gather_pages(plan, call, placed.tensor, table, dense)?),
        }
        Ok(dense)
    }

    /// The tensor itself if it is dense, and else a temporary.
    pub(super) fn stand_in(&self, plan: &mut Planner, placed: Placed) -> Result<TensorRef> {
        if placed.is_dense() {
            return Ok(placed.tensor);
        }
        let dims = [&[self.batch, self.longest, placed.tensor.dims()[1]], &placed.tensor.dims()[3..]].concat();
        plan.temporary(placed.tensor.dtype(), &dims)?.transpose(1, 2)
    }

    /// Moves what a [stand-in](Self::stand_in) holds to its tensor.
    pub(super) fn write(&self, plan: &mut Planner, dense: TensorRef, placed: Placed) -> Result<()> {
        let Some(offsets) = placed.offsets() else { return Ok(()) };
        let rows = PackedRows::find(plan, placed.tensor.dims()[2], 2, offsets, self.lengths, self.longest)?;
        rows.scatter(plan, dense, placed.tensor)
    }
}
