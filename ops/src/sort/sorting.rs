//! The one form of a sort, and the choice of its method. `sorting.h` is the kernels' side.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::{digits, merging};
use crate::support::entries::{self, entries, word_type};
use crate::support::{SCAN_HEADER, WALK_HEADER};

pub(super) const HEADERS: &[(&str, &str)] =
    &[entries::HEADER, SCAN_HEADER, WALK_HEADER, ("sorting.h", include_str!("sorting.h"))];

static BY_COUNTING: Kernel =
    Kernel::hip("sort_by_counting", include_str!("counting.hip")).headers(HEADERS).launch_early();

/// A multiprocessor compares about so many pairs in the time that one launch of the merge sort takes.
const PAIRS_EACH: usize = 100_000;
/// A warp compares with so many entries at once, however short the row is.
const LEAST_COMPARED: usize = 512;
/// The entries that a warp places by counting.
const OWN: usize = 4;
const THREADS: usize = 256;

/// An op's tensors, as rows that are not empty. Those of `input` are of neighbouring elements.
#[derive(Clone, Copy)]
pub(super) struct Ranking {
    pub input: TensorRef,
    pub is_descending: bool,
    pub values: Option<TensorRef>,
    /// It gets as many of the first indices as it has columns.
    pub indices: TensorRef,
}

impl Ranking {
    pub(super) fn word(&self) -> DataType {
        word_type(self.input.dtype().bits(), self.input.dims()[1])
    }

    /// Fills the outputs from rows of `candidates`, or else from all the input's entries.
    pub(super) fn finish(self, plan: &mut Planner, candidates: Option<TensorRef>) -> Result<()> {
        let source = candidates.unwrap_or(self.input);
        let key_bits = candidates.is_none().then_some(self.input.dtype().bits() as u32);
        let (word, rows, length) = (self.word(), source.dims()[0], source.dims()[1]);
        Sort { word, rows, length, given: candidates, key_bits, ranking: Some(self) }.plan(plan).map(drop)
    }
}

/// A sorted copy of rows of entries, which are not empty and are in the order of their indices.
pub(crate) fn sorted_entries(plan: &mut Planner, given: TensorRef, key_bits: u32) -> Result<TensorRef> {
    let (word, rows, length) = (given.dtype(), given.dims()[0], given.dims()[1]);
    let sorted = Sort { word, rows, length, given: Some(given), key_bits: Some(key_bits), ranking: None }.plan(plan)?;
    Ok(sorted.expect("without outputs the last step writes entries"))
}

#[derive(Clone, Copy)]
pub(super) struct Sort {
    pub word: DataType,
    pub rows: usize,
    pub length: usize,
    /// The entries, unless they are those of the input.
    pub given: Option<TensorRef>,
    /// The bits of a key, if the entries are in the order of their indices.
    key_bits: Option<u32>,
    ranking: Option<Ranking>,
}

/// The values, indices and entries that a step writes.
pub(super) type Targets = [Option<TensorRef>; 3];

impl Sort {
    /// The last step writes the outputs, or else the entries that this returns.
    fn plan(&self, plan: &mut Planner) -> Result<Option<TensorRef>> {
        let info = plan.device().info();
        let pairs = (self.rows * self.length).saturating_mul(self.length.max(LEAST_COMPARED));
        let launches = 1 + self.merges() as usize;
        match self.key_bits {
            _ if info.warp_size == 1 => merging::sort(plan, self),
            _ if pairs <= launches * PAIRS_EACH * info.multiprocessors => self.by_counting(plan),
            Some(bits) if digits::suits(self, bits) => digits::sort(plan, self, bits),
            _ => merging::sort(plan, self),
        }
    }

    /// Those that a merge sort makes after sorting its tiles.
    pub(super) fn merges(&self) -> u32 {
        self.length.div_ceil(merging::tile_length(self.word)).next_power_of_two().ilog2()
    }

    pub(super) fn input(&self) -> Option<TensorRef> {
        self.ranking.map(|ranking| ranking.input)
    }

    pub(super) fn is_descending(&self) -> bool {
        self.ranking.is_some_and(|ranking| ranking.is_descending)
    }

    /// The template arguments of a kernel that reads `input`.
    pub(super) fn types(&self, input: Option<TensorRef>) -> (DataType, DataType) {
        (input.map_or(DataType::U32, |input| input.dtype()), self.word)
    }

    pub(super) fn targets(&self, plan: &mut Planner, is_last: bool) -> Result<Targets> {
        match self.ranking {
            Some(ranking) if is_last => Ok([ranking.values, Some(ranking.indices), None]),
            _ => Ok([None, None, Some(entries(plan, self.word, self.rows, self.length)?)]),
        }
    }

    fn by_counting(&self, plan: &mut Planner) -> Result<Option<TensorRef>> {
        let (input, [values, indices, sorted]) = (self.input(), self.targets(plan, true)?);
        let threads = self.rows * self.length.div_ceil(OWN) * plan.device().info().warp_size;
        let attrs = op_attr!(self.rows, self.length, self.is_descending());
        let arguments = (op_input!(input, self.given), op_output!(values, indices, sorted), attrs);
        let kernel = BY_COUNTING.instantiate(self.types(input)).define("OWN", OWN);
        // SAFETY: every tensor has `rows`, entries have `length` in each, and places and indices are clamped.
        unsafe { plan.launch(kernel, Grid::new(threads.div_ceil(THREADS), THREADS), arguments) }?;
        Ok(sorted)
    }
}
