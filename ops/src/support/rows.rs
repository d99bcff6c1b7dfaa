//! Planning for kernels that pass over each row several times. `rows.h` is their side of it.

use oparg_runtime::{Grid, Planner, TensorType};
use oparg_tensor::{MAX_RANK, Result, TensorRef};

pub(crate) const HEADERS: &[(&str, &str)] = &[("rows.h", include_str!("rows.h"))];

/// The most threads on a row that is held in registers.
const MAX_HOLDING_THREADS: usize = 512;
/// The threads on a longer row.
const READING_THREADS: usize = 1024;

/// `tensor` as rows of `columns` neighbouring elements, if it can be viewed so. It is not empty.
pub(crate) fn as_rows(tensor: TensorRef, columns: usize) -> Option<TensorRef> {
    tensor.reshape(&[tensor.len() / columns, columns]).ok().filter(|rows| columns == 1 || rows.strides()[1] == 1)
}

/// An input as rows, copied first if its strides do not allow that.
pub(crate) fn input_rows(plan: &mut Planner, input: TensorRef, columns: usize) -> Result<TensorRef> {
    as_rows(input, columns).map_or_else(|| plan.contiguous(input)?.reshape(&[input.len() / columns, columns]), Ok)
}

/// An output as rows, copied back afterwards if its strides do not allow that.
pub(crate) fn output_rows(plan: &mut Planner, output: TensorRef, columns: usize) -> Result<TensorRef> {
    as_rows(output, columns)
        .map_or_else(|| plan.contiguous_target(output)?.reshape(&[output.len() / columns, columns]), Ok)
}

/// `tensor` with dim `axis` last, and the others in their order.
pub(crate) fn move_to_end(tensor: TensorRef, axis: usize) -> Result<TensorRef> {
    if axis + 1 >= tensor.rank() {
        return Ok(tensor);
    }
    let mut order: [usize; MAX_RANK] = std::array::from_fn(|at| at);
    order[axis..tensor.rank()].rotate_left(1);
    tensor.permute(&order[..tensor.rank()])
}

/// The index of a dim that may be counted from the end. As in PyTorch, rank 0 counts as rank 1.
pub(crate) fn axis_of(tensor: TensorType, dim: i64) -> Result<usize> {
    match (tensor.rank(), dim) {
        (0, 0 | -1) => Ok(0),
        _ => tensor.axis(dim).map_err(|error| error.context(format_args!("`dim` of {tensor}"))),
    }
}

/// How many single-thread blocks should share these rows on `host`.
pub(crate) fn host_blocks(rows: usize, columns: usize) -> usize {
    rows.min(rows.saturating_mul(columns).div_ceil(1 << 13)).min(1 << 20)
}

/// A grid for `oparg::indices(count)`, where each index stands for about `steps` steps of work.
pub(crate) fn grid_for(plan: &Planner, count: usize, steps: usize) -> Grid {
    if plan.device().info().warp_size == 1 { Grid::new(host_blocks(count, steps), 1) } else { plan.grid_for(count) }
}

/// At least this many blocks. They go on along y where x would reach 2^32 threads.
pub(crate) fn flat_grid(blocks: usize, threads: usize) -> Grid {
    let down = blocks.div_ceil(1 << 22);
    Grid::xyz([blocks.div_ceil(down), down, 1], [threads, 1, 1])
}

/// How threads share rows.
pub(crate) struct RowShare {
    /// Elements in a vector.
    pub width: usize,
    /// Vectors that each thread holds in registers. With 0, every pass reads the row again.
    pub items: usize,
    pub grid: Grid,
}

impl RowShare {
    /// For views of equally long rows, of which the first has them all.
    pub(crate) fn new(plan: &Planner, views: &[TensorRef]) -> Self {
        Self::with_registers(plan, views, false)
    }

    /// The kernel's launch bound.
    pub(crate) fn max_threads(&self) -> usize {
        if self.items > 0 { MAX_HOLDING_THREADS } else { READING_THREADS }
    }

    /// With `has_spare_registers`, a thread may hold 32 elements that are loaded one by one.
    pub(crate) fn with_registers(plan: &Planner, views: &[TensorRef], has_spare_registers: bool) -> Self {
        let (rows, columns) = (views[0].dims()[0], views[0].dims()[1]);
        let warp = plan.device().info().warp_size;
        let widest = 16 / views[0].dtype().bytes(1);
        let width = if views.iter().all(|view| view.is_vectorizable(widest)) { widest } else { 1 };
        let vectors = columns / width;
        if warp == 1 {
            return Self { width, items: 0, grid: Grid::new(host_blocks(rows, columns), 1) };
        }
        // More items keep more loads in flight, but leave multiprocessors idle when rows are few.
        let is_busy = rows >= 2 * plan.device().info().multiprocessors;
        let items = match vectors {
            _ if vectors <= warp || !is_busy && vectors <= MAX_HOLDING_THREADS => 1,
            _ if width == 1 && has_spare_registers && is_busy && vectors > 16 * warp => 32,
            _ if width == 1 && vectors >= 8 * warp => 8,
            _ if vectors >= 8 * warp => 4,
            // One warp on a row needs no barrier, which pays once the rows are too many to run all at once.
            _ if (2 * warp + 1..=4 * warp).contains(&vectors) && rows >= 20 * plan.device().info().multiprocessors => 4,
            _ => 2,
        };
        Self::holding(warp, [rows, vectors], width, items)
    }

    /// For a GPU whose threads each hold `items` vectors, or none if a row would then take too many threads.
    pub(crate) fn holding(warp: usize, [rows, vectors]: [usize; 2], width: usize, items: usize) -> Self {
        let (items, across) = match vectors.div_ceil(items) {
            threads if threads <= warp => (items, threads.next_power_of_two()),
            threads if threads <= MAX_HOLDING_THREADS => (items, threads.next_multiple_of(warp)),
            _ => (0, READING_THREADS),
        };
        let down = (128 / across).max(1);
        Self { width, items, grid: Grid::xyz([rows.div_ceil(down).min(1 << 21), 1, 1], [across, down, 1]) }
    }
}
