//! The gradients of layer norm and RMS norm on a GPU, in one pass over the rows.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::floats;
use super::gradients::Gradients;
use super::stage::{self, Stage};
use crate::support::rows::{input_rows, output_rows};
use crate::support::views::PACKED_HEADER;

const SOURCE: &str = include_str!("row_gradients.hip");
const HEADERS: &[(&str, &str)] = &[stage::HEADER, floats::HEADER, PACKED_HEADER, crate::support::PREFETCH_HEADER];
static KERNEL: Kernel = Kernel::hip("differentiate_rows", SOURCE).headers(HEADERS).launch_early();
static SUM_KERNEL: Kernel = Kernel::hip("sum_terms", SOURCE).headers(HEADERS).launch_early();

/// Longer rows would have too many parts for each to merge the sums of all.
pub(super) const MAX_COLUMNS: usize = 1 << 22;
/// A multiprocessor has the registers for about this many threads.
const MAX_THREADS: usize = 512;
/// The most elements of a row that a thread holds, in vectors and one by one.
const MAX_HELD: usize = 16;
const MAX_SINGLES: usize = 12;
/// The most rows whose terms a thread adds up in f32, which bounds the rounding error.
const MAX_STEPS: usize = 256;

/// With no more rows than this for each multiprocessor, the terms cost as much as the pass over the rows.
const FEW_ROWS: usize = 16;
/// With no more elements than this for each, half of them finish sooner, as they leave half the terms.
const FEW_ELEMENTS: usize = 20 << 10;
/// The columns that a block adds up, and its threads.
const SUM_COLUMNS: usize = 32;
const SUM_THREADS: usize = 256;

/// The inputs, none of which is empty or f64. The first two have one dtype, which `grad_input` has too.
pub(super) struct RowGradients {
    pub input: TensorRef,
    pub grad_out: TensorRef,
    pub columns: usize,
    pub weight: Option<TensorRef>,
    /// Each row's mean, what rounding took from that, and its reciprocal deviation. RMS norm has only the last.
    pub statistics: [Option<TensorRef>; 3],
}

impl RowGradients {
    pub(super) fn launch(self, plan: &mut Planner, gradients: Gradients) -> Result<()> {
        let columns = self.columns;
        let (input, gradient) = (input_rows(plan, self.input, columns)?, input_rows(plan, self.grad_out, columns)?);
        let out = output_rows(plan, gradients.input, columns)?;
        let [means, rests, rstds] = self.statistics.map(|statistic| floats::widened(plan, statistic));
        let (means, rests, rstds) = (means?, rests?, rstds?);
        let weight = floats::input(plan, self.weight)?;

        let fits = |&width: &usize| [input, gradient, out].iter().all(|view| view.is_vectorizable(width));
        let size = input.dtype().bytes(1);
        let width = [16 / size, 8 / size].into_iter().find(fits).unwrap_or(1);
        let rows = input.dims()[0];
        let Share { items, blocks, parts, threads } = Share::new(plan, rows, columns / width, width)?;

        let lanes = threads[0].min(plan.device().info().warp_size);
        let dims = [blocks, columns.next_multiple_of(lanes * width)];
        let mut terms_for = |wanted: Option<_>| wanted.map(|_| plan.temporary(DataType::F32, &dims)).transpose();
        let terms @ [weight_terms, bias_terms] = [terms_for(gradients.weight)?, terms_for(gradients.bias)?];
        let summaries = (parts > 1).then(|| plan.temporary(DataType::F32, &[rows, parts, 2])).transpose()?;
        let mut launch = |stage: Stage| {
            let kernel =
                KERNEL.instantiate((input.dtype(), width, items, lanes, gradients.bias.is_some(), stage as i32));
            let arguments = (
                op_input!(input, gradient, means, rests, rstds),
                op_output!(out, summaries, weight_terms, bias_terms),
                op_attr!(weight.clone(), 1.0 / columns as f64),
            );
            let grid = Grid::xyz([blocks, parts, 1], threads);
            // SAFETY: the views have rows of whole aligned vectors, each of which one thread reads and then writes.
            // The statistics have an element for each row, and the terms have a row for each block along x.
            unsafe { plan.launch(kernel.define("MAX_THREADS", MAX_THREADS), grid, arguments) }
        };
        let stages: &[_] = if parts > 1 { &[Stage::OnlySum, Stage::MergeAndApply] } else { &[Stage::SumAndApply] };
        stages.iter().try_for_each(|&stage| launch(stage))?;

        sum_terms(plan, terms, gradients, columns, if width == 8 { lanes } else { 1 })
    }
}

/// Writes the parameters' gradients. `lanes` gives the order of the terms: see `place_of_four`.
fn sum_terms(
    plan: &mut Planner,
    terms: [Option<TensorRef>; 2],
    to: Gradients,
    columns: usize,
    lanes: usize,
) -> Result<()> {
    let wanted = terms.iter().flatten().count();
    if wanted == 0 {
        return Ok(());
    }
    let width = if columns.is_multiple_of(4) { 4 } else { 1 };
    let (kernel, across) = (SUM_KERNEL.instantiate(width).define("MAX_THREADS", SUM_THREADS), SUM_COLUMNS / width);
    let grid = Grid::xyz([columns.div_ceil(SUM_COLUMNS), wanted, 1], [across, SUM_THREADS / across, 1]);
    let attrs = op_attr!(floats::output(plan, to.weight)?, floats::output(plan, to.bias)?, columns, lanes);
    // SAFETY: each target that is present has its terms, and an element for each column. Their rows are whole vectors.
    unsafe { plan.launch(kernel, grid, (op_input!(terms[0], terms[1]), attrs)) }
}

/// How many of the multiprocessors get blocks.
#[derive(Clone, Copy, Debug)]
struct OneIn(usize);

/// How threads share the rows.
struct Share {
    /// The vectors of a row that each thread holds.
    items: usize,
    /// Blocks that take different rows.
    blocks: usize,
    /// Blocks on each row.
    parts: usize,
    threads: [usize; 3],
}

impl Share {
    fn new(plan: &mut Planner, rows: usize, vectors: usize, width: usize) -> Result<Self> {
        let info = plan.device().info();
        let items = if width == 1 { MAX_SINGLES } else { MAX_HELD / width };
        let parts = vectors.div_ceil(items * MAX_THREADS);
        let across = match vectors.div_ceil(items * parts) {
            few if few <= info.warp_size => few.next_power_of_two(),
            many => many.next_multiple_of(info.warp_size),
        };
        // Small blocks wait less for each other, but large ones leave fewer terms to add up.
        let each = rows.div_ceil(info.multiprocessors);
        let threads = if across > MAX_THREADS / 4 && each <= FEW_ROWS { MAX_THREADS } else { MAX_THREADS / 2 };
        let down = each.min(threads / across).max(1).next_multiple_of(info.warp_size.div_ceil(across));
        let is_small = rows * vectors * width <= FEW_ELEMENTS * info.multiprocessors;
        let divisors = if is_small { [2, 1, 4] } else { [1, 2, 4] };
        let multiprocessors = info.multiprocessors / plan.choose("spread", &divisors.map(OneIn))?.0;
        let resident = (multiprocessors * (MAX_THREADS / (across * down)) / parts).max(1);
        let groups = rows.div_ceil(down);
        let blocks = groups.div_ceil(MAX_STEPS).next_multiple_of(resident).min(groups);
        Ok(Self { items, blocks, parts, threads: [across, down, 1] })
    }
}
