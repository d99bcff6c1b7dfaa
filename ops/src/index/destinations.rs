//! What the ops that write by index share. They see a source and an output as rows of equal length, in row-major order,
//! and give each row of the source a destination among those of the output.

use oparg_core::{ByValue, OperandRef, op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::offsets::{self, LongDivisor, Offsets, offsets_of};
use crate::sort::sorting::sorted_entries;
use crate::support::WALK_HEADER;
use crate::support::dtypes::compute_type;
use crate::support::entries::{self, entries, index_bits, word_type};
use crate::support::views::{as_widest_bits, reshaped_input, unsigned_of, vector_width};
use crate::{FILL, NONZERO};

const SOURCE: &str = include_str!("destinations.hip");
const HEADERS: &[(&str, &str)] = &[entries::HEADER, WALK_HEADER, offsets::HEADER];
static LOCATE: Kernel = Kernel::hip("locate", SOURCE).headers(HEADERS).launch_early();
static LOCATE_BY_MASK: Kernel = Kernel::hip("locate_by_mask", SOURCE).headers(HEADERS).launch_early();
static PUT_ROWS: Kernel = Kernel::hip("put_rows", SOURCE).headers(HEADERS).launch_early();
static ADD_ROWS: Kernel = Kernel::hip("add_rows", SOURCE).headers(HEADERS).launch_early();

/// A thread adds up at most 2 to this power of terms at each level.
const CHUNK_BITS: u32 = 5;
/// With more destinations than this for each row, sorting the rows is cheaper than a table of all destinations.
const MOST_WINNERS_EACH: usize = 64;

/// What becomes of the rows that have one destination.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    /// The last replaces it.
    Last,
    /// Their sum is added to it.
    Sum,
    /// Their mean is.
    Mean,
    /// It is multiplied by their product.
    Product,
}

/// One tensor of indices, with an element for each row of the source.
pub(super) struct Choice {
    pub ids: TensorRef,
    /// How many there are to choose from, and how many destinations lie between two of them.
    pub size: usize,
    pub stride: usize,
    /// Whether a negative index counts from the end.
    pub counts_from_end: bool,
    /// An index whose rows go nowhere.
    pub skipped: Option<usize>,
}

/// A source and an output, which are both rows of `columns`. The source is not empty.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub source: TensorRef,
    pub out: TensorRef,
    pub columns: usize,
    pub combine: Combine,
}

impl Transfer {
    /// A row's destination is the sum of its start and its `choices`. A bad index raises the fault `rule`.
    pub(super) fn by_indices(
        &self,
        plan: &mut Planner,
        starts: Offsets,
        choices: &[Choice],
        rule: &'static str,
    ) -> Result<()> {
        let ([rows, destinations], word) = (self.counts(), self.word());
        let (located, fault) = (entries(plan, word, 1, rows)?, plan.fault(rule)?);
        let has_winners = self.combine == Combine::Last && destinations / MOST_WINNERS_EACH <= rows;
        let winners = has_winners.then(|| plan.temporary(word, &[destinations])).transpose()?;
        winners.map(|winners| plan.zero(winners)).transpose()?;
        for (at, choice) in choices.iter().enumerate() {
            let skipped = choice.skipped.map_or(-1, |index| index as i64);
            let arguments = (
                op_input!(choice.ids),
                op_workspace!(located, winners.filter(|_| at + 1 == choices.len()), fault),
                op_attr!(offsets_of(choice.ids), starts, rows, destinations, choice.size, choice.stride),
                op_attr!(skipped, choice.counts_from_end, at == 0),
            );
            let kernel = LOCATE.instantiate((choice.ids.dtype(), word));
            // SAFETY: `ids` and `located` have an element for each row, and each destination is checked.
            unsafe { plan.launch(kernel, plan.grid_for(rows), arguments)? };
        }
        let located = if has_winners { located } else { sorted_entries(plan, located, index_bits(destinations + 1))? };
        self.finish(plan, located, winners)
    }

    /// `mask` has an element for each destination, and no fewer than there are rows. Unless as many are true as there
    /// are rows, it raises the fault `rule`.
    pub(super) fn by_mask(&self, plan: &mut Planner, mask: TensorRef, rule: &'static str) -> Result<()> {
        let ([rows, destinations], word) = (self.counts(), self.word());
        let mask = reshaped_input(plan, mask, &[destinations])?;
        let found = plan.call(&NONZERO, op_input!(mask))?;
        let (located, fault) = (entries(plan, word, 1, rows)?, plan.fault(rule)?);
        let arguments = (op_input!(found[0], found[1]), op_workspace!(located, fault), op_attr!(rows, destinations));
        let kernel = LOCATE_BY_MASK.instantiate(word);
        // SAFETY: the positions and `located` have an element for each row.
        unsafe { plan.launch(kernel, plan.grid_for(rows), arguments)? };
        self.finish(plan, located, None)
    }

    /// The rows of the source and of the output.
    fn counts(&self) -> [usize; 2] {
        [self.source.len() / self.columns, self.out.len() / self.columns]
    }

    fn word(&self) -> DataType {
        let [rows, destinations] = self.counts();
        word_type(index_bits(destinations + 1) as usize, rows)
    }

    /// Without `winners`, the entries are sorted.
    fn finish(&self, plan: &mut Planner, located: TensorRef, winners: Option<TensorRef>) -> Result<()> {
        if self.combine == Combine::Last { self.put(plan, located, winners) } else { self.add(plan, located) }
    }

    fn put(&self, plan: &mut Planner, located: TensorRef, winners: Option<TensorRef>) -> Result<()> {
        let ([rows, destinations], bits) = (self.counts(), unsigned_of(self.out.dtype().bytes(1)));
        let mut views = [self.source.reinterpret(bits)?, self.out.reinterpret(bits)?];
        let width = if self.columns > 1 { as_widest_bits(&mut views)? } else { 1 };
        let ([source, out], vectors) = (views, views[0].len() / rows / width);
        let attrs =
            op_attr!(offsets_of(source), offsets_of(out), ByValue(LongDivisor::new(vectors)), rows, destinations);
        let arguments = (op_input!(source, located, winners), op_output!(out), attrs);
        let kernel = PUT_ROWS.instantiate((out.dtype(), width, self.word()));
        // SAFETY: vectors are aligned and lie within rows, each entry is checked, and one row wins each destination.
        unsafe { plan.launch(kernel, plan.grid_for(rows * vectors), arguments) }
    }

    fn add(&self, plan: &mut Planner, sorted: TensorRef) -> Result<()> {
        let (Self { source, out, columns, combine }, [rows, destinations]) = (*self, self.counts());
        let wide = if out.dtype().is_float() { compute_type(out.dtype()) } else { DataType::U64 };
        let width = if columns > 1 { vector_width(&[source, out]) } else { 1 };
        let levels = (index_bits(rows) - 1) / CHUNK_BITS;
        let chunks = |level: u32| rows.div_ceil(1 << (CHUNK_BITS * level));
        let partials = plan.temporary(wide, &[(1..=levels).map(chunks).sum(), columns])?;
        for level in (1..=levels).chain([0]) {
            let arguments = (
                op_input!(source, sorted),
                op_output!(partials, out),
                op_attr!(offsets_of(source), offsets_of(out), ByValue(LongDivisor::new(columns / width))),
                op_attr!(rows, destinations, level, levels, combine == Combine::Mean),
            );
            let types = (source.dtype(), wide, out.dtype());
            let kernel = ADD_ROWS.instantiate((types, width, self.word(), CHUNK_BITS, combine == Combine::Product));
            let grid = plan.grid_for(chunks(level) * (columns / width));
            // SAFETY: vectors are aligned and lie within rows, each entry is checked, `partials` has a row for each
            // chunk, and only the first entry of a run writes its destination.
            unsafe { plan.launch(kernel, grid, arguments)? };
        }
        Ok(())
    }
}

/// A tensor with the dtype of `out`: `given` itself, or one of rank 0 that holds the scalar.
pub(super) fn as_tensor(plan: &mut Planner, given: OperandRef, out: TensorRef) -> Result<TensorRef> {
    if let Some(tensor) = given.tensor() {
        return tensor.expect_dtype(&[out.dtype()]);
    }
    let single = plan.temporary(out.dtype(), &[])?;
    plan.call(&FILL, (op_input!(given), op_output!(single)))?;
    Ok(single)
}

/// The distance between neighbours along each of `dims`, in row-major order.
pub(super) fn dense_strides(dims: &[usize]) -> Vec<usize> {
    (1..=dims.len()).map(|next| dims[next..].iter().product()).collect()
}
