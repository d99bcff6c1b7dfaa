//! Sequences that are packed end to end, or kept in pages.

mod indices;
mod placement;
mod rows;

use oparg_tensor::TensorRef;

pub use self::indices::Offsets;
pub(super) use self::indices::{check_count, integers, page_table, paged_lengths};
pub(super) use self::placement::{Placement, Tiling};
pub use self::rows::PackedRows;
pub(super) use self::rows::gather_pages;

/// Where the sequences of a tensor lie.
#[derive(Clone, Copy)]
pub enum Place {
    /// Each has a batch entry.
    Dense,
    /// They share the only batch entry.
    Packed(Offsets),
    /// Each batch entry is a page. This matrix has a row of page numbers for each sequence.
    Paged(TensorRef),
}

/// A tensor of `[entries, heads, positions, columns]`, and where its sequences lie.
#[derive(Clone, Copy)]
pub struct Placed {
    /// The whole of it.
    pub tensor: TensorRef,
    /// Its sequences.
    pub place: Place,
}

impl Placed {
    /// With a batch entry for each sequence.
    pub fn dense(tensor: TensorRef) -> Self {
        Self { tensor, place: Place::Dense }
    }

    /// Whether each sequence has a batch entry.
    pub fn is_dense(&self) -> bool {
        matches!(self.place, Place::Dense)
    }

    pub(super) fn offsets(&self) -> Option<Offsets> {
        if let Place::Packed(offsets) = self.place { Some(offsets) } else { None }
    }

    pub(super) fn table(&self) -> Option<TensorRef> {
        if let Place::Paged(table) = self.place { Some(table) } else { None }
    }

    /// Whether one kernel can read both alike.
    pub(super) fn lies_like(&self, other: &Self) -> bool {
        match (self.place, other.place) {
            (Place::Dense, Place::Dense) | (Place::Packed(_), Place::Packed(_)) => true,
            (Place::Paged(_), Place::Paged(_)) => self.tensor.dims()[2] == other.tensor.dims()[2],
            _ => false,
        }
    }
}
