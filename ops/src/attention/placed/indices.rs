//! The planner's side of `indices.h`.

use oparg_core::ByValue;
use oparg_runtime::{Fields, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use crate::support::divisor::Divisor;

/// The kernels count rows, pages and sequences in an `int`, and add a few.
const MAX_COUNT: usize = 1 << 29;

pub(in crate::attention) fn check_count(what: &str, count: usize) -> Result<()> {
    if count < MAX_COUNT {
        return Ok(());
    }
    Err(Error::invalid(format!("there must be fewer than {MAX_COUNT} {what}, but there are {count}")))
}

/// `Integers`, for an i32 or i64 vector or matrix.
pub(in crate::attention) fn integers(numbers: Option<TensorRef>) -> Fields {
    let stride = |axis: usize| numbers.and_then(|numbers| numbers.strides().get(axis).copied()).unwrap_or(0);
    let is_wide = numbers.is_some_and(|numbers| numbers.dtype() == DataType::I64);
    Fields::new().input("data", numbers).attr("strides", [stride(0), stride(1)]).attr("is_wide", is_wide)
}

/// Where the sequences of a packed tensor start.
#[derive(Clone, Copy)]
pub struct Offsets {
    /// A vector of i32 or i64, with one more element than there are sequences.
    pub numbers: TensorRef,
    /// A number times this counts elements.
    pub multiplier: usize,
    /// The elements from one row to the next.
    pub row_stride: usize,
    /// Whether a sequence that is too long is cut short, rather than reported.
    pub cuts_long_sequences: bool,
}

impl Offsets {
    /// Whose numbers count rows.
    pub fn of_rows(numbers: TensorRef) -> Self {
        Self { numbers, multiplier: 1, row_stride: 1, cuts_long_sequences: false }
    }

    /// For a tensor of so many `rows`, whose sequences have at most `longest`.
    pub(in crate::attention) fn fields(&self, plan: &mut Planner, rows: usize, longest: usize) -> Result<Fields> {
        check_count("packed rows", rows.max(longest))?;
        check_count("sequences", self.numbers.len())?;
        let fault = plan.fault(match self.cuts_long_sequences {
            true => "ragged offsets must be in order and at whole rows, and each sequence must lie within its tensor",
            false => {
                "offsets must be in order from 0 to the number of rows, and no further apart than the longest sequence"
            }
        })?;
        Ok(Fields::new()
            .attr("numbers", integers(Some(self.numbers)))
            .attr("multiplier", self.multiplier)
            .attr("row_stride", self.row_stride)
            .attr("rows", rows)
            .attr("longest", longest)
            .attr("cuts_long_sequences", self.cuts_long_sequences)
            .workspace("fault", fault))
    }
}

/// `PageTable`, for so many pages of `size` positions.
pub(in crate::attention) fn page_table(
    plan: &mut Planner,
    table: TensorRef,
    count: usize,
    size: usize,
) -> Result<Fields> {
    check_count("pages", count)?;
    check_count("sequences", table.dims()[0])?;
    check_count("positions in a row of the page table", size.saturating_mul(table.dims()[1].max(1)))?;
    let fault = plan.fault("each page number in use must be at least 0 and less than the number of pages")?;
    let fields = Fields::new().attr("numbers", integers(Some(table))).attr("count", count).workspace("fault", fault);
    Ok(fields.attr("size", ByValue(Divisor::new(size.max(1)))))
}

/// `PagedLengths`. Without `lengths`, each sequence is full.
pub(in crate::attention) fn paged_lengths(
    plan: &mut Planner,
    lengths: Option<TensorRef>,
    capacity: usize,
) -> Result<Fields> {
    let fault = plan.fault("each length of keys must be at least 0, and fit in its row of the page table")?;
    Ok(Fields::new().attr("numbers", integers(lengths)).attr("capacity", capacity).workspace("fault", fault))
}
