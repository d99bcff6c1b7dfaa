//! The planner's side of `entries.h` and `selection.h`.

use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, TensorRef};

use super::{SCAN_HEADER, WALK_HEADER};

pub(crate) const HEADER: (&str, &str) = ("entries.h", include_str!("entries.h"));
pub(crate) const HEADERS: &[(&str, &str)] =
    &[HEADER, ("selection.h", include_str!("selection.h")), SCAN_HEADER, WALK_HEADER];

/// The type of both halves of an entry, in a row of `length` elements whose keys have `key_bits`.
pub(crate) fn word_type(key_bits: usize, length: usize) -> DataType {
    if key_bits <= 32 && length < u32::MAX as usize { DataType::U32 } else { DataType::U64 }
}

/// A temporary for rows of entries, whose dims are `[rows, length, 2]`.
pub(crate) fn entries(plan: &mut Planner, word: DataType, rows: usize, length: usize) -> Result<TensorRef> {
    plan.temporary(word, &[rows, length, 2])
}

/// The bits that any index below `length` fits, and at least one.
pub(crate) fn index_bits(length: usize) -> u32 {
    length.next_power_of_two().ilog2().max(1)
}

/// The threads of a block that selects among `length` entries.
pub(crate) fn selecting_threads(plan: &Planner, length: usize) -> usize {
    match length {
        _ if plan.device().info().warp_size == 1 => 1,
        ..16384 => 256,
        _ => 1024,
    }
}
