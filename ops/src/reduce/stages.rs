//! The stages of a reduction. Each shrinks one dim, and all but the last write to the workspace.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{DeviceInfo, Grid, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use crate::support::rows::{HEADERS, host_blocks, move_to_end};

const SOURCE: &str = include_str!("reduce.hip");
static ROWS_KERNEL: Kernel = Kernel::hip("reduce_rows", SOURCE).headers(HEADERS).launch_early();
static COLUMNS_KERNEL: Kernel = Kernel::hip("reduce_columns", SOURCE).headers(HEADERS).launch_early();

const MAX_THREADS: usize = 256;
/// So many blocks on each multiprocessor all run at once, and keep memory busy.
const BLOCKS_EACH: usize = 4;
/// The sums that a CPU keeps side by side along a row.
const HOST_LANES: usize = 16;
/// A thread with no more loads than this is done sooner than another stage would be.
const FEW_LOADS: usize = 32;
/// The most values that are added one after another, which bounds the rounding error.
const MAX_STEPS: usize = 256;

/// Tuning's candidates in the place of [`BLOCKS_EACH`], for cutting a long dim into parts.
#[derive(Clone, Copy, Debug)]
struct BlocksEach(usize);

/// Likewise for [`HOST_LANES`].
#[derive(Clone, Copy, Debug)]
struct Lanes(usize);

/// What to reduce with.
pub(crate) struct Reducer {
    /// Its names in `reduce.hip`: for the first stage, and for the later ones.
    pub names: [&'static str; 2],
    /// The type that it computes in.
    pub wide: DataType,
    /// Whether the result is the index of a value. Only one dim may then be reduced.
    pub finds_index: bool,
    /// What float results are divided by.
    pub divisor: f64,
    /// Whether float results are then replaced by their square roots.
    pub takes_root: bool,
}

/// Reduces `input`, which is not empty, along the dims where `out` has size 1. There is at least one.
pub(crate) fn reduce(plan: &mut Planner, reducer: &Reducer, input: TensorRef, out: TensorRef) -> Result<()> {
    let (mut views, mut origins) = ([input, out.broadcast_to(input.dims())?], None::<TensorRef>);
    let (mut name, mut is_first) = (reducer.names[0], true);
    loop {
        TensorRef::coalesce(&mut views)?;
        if !views[1].strides().contains(&0) {
            let last = views[0].rank();
            views = [views[0].unsqueeze(last)?, views[1].unsqueeze(last)?];
        }
        let [input, out] = views;
        let is_reduced = |axis: &usize| out.strides()[*axis] == 0 || out.dims()[*axis] == 1;
        let reduced = || (0..input.rank()).filter(is_reduced);
        // A long dim of neighbours reads fastest. Failing that, the longest dim leaves the least to do.
        let merit = |&axis: &usize| (input.strides()[axis] == 1 && input.dims()[axis] >= 64, input.dims()[axis]);
        let axis = reduced().max_by_key(merit).expect("one dim was added if none was reduced");

        let source = move_to_end(input, axis)?;
        let info = plan.device().info();
        let (length, has_rows) = (input.dims()[axis], axis + 1 == input.rank());
        // The first stage has nearly all the work, so only that is tuned.
        let has_lanes = is_first && has_rows && info.warp_size == 1 && input.strides()[axis] == 1 && length >= 64;
        let lanes = if has_lanes { plan.choose("lanes", &[HOST_LANES, 8, 32].map(Lanes))?.0 } else { HOST_LANES };
        let share = if has_rows { Share::rows(info, source, lanes) } else { Share::columns(info, source) };
        let blocks_each = if is_first { share.choose_blocks_each(plan, length)? } else { BLOCKS_EACH };
        let (span, parts) = share.split(info, length, blocks_each);
        let rest = out.narrow(axis, 0, parts)?;
        let (results, partials) = if reduced().all(|axis| rest.dims()[axis] == 1) {
            (Some(rest), None)
        } else {
            let indices = reducer.finds_index.then(|| plan.temporary(DataType::I64, rest.dims())).transpose()?;
            (indices, Some(plan.temporary(reducer.wide, rest.dims())?))
        };

        let arranged = |view: Option<TensorRef>| view.map(|view| move_to_end(view, axis)).transpose();
        let (to_results, to_partials) = (arranged(results)?, arranged(partials)?);
        let types = (input.dtype(), reducer.wide, out.dtype());
        let kernel =
            share.kernel.instantiate((name, types, share.width, share.batch)).define("MAX_THREADS", MAX_THREADS);
        let grid = Grid::xyz([share.blocks, parts, 1], share.threads);
        let attrs = op_attr!(share.count, span, reducer.divisor, reducer.takes_root);
        // SAFETY: the targets have the input's kept dims and one element for each part. `origins` is laid out as the
        // input is, and `Share` checked the width.
        unsafe { plan.launch(kernel, grid, (op_input!(source, origins), op_output!(to_results, to_partials), attrs))? };
        let Some(partials) = partials else { return Ok(()) };
        (views, origins, name, is_first) = ([partials, rest], results, reducer.names[1], false);
    }
}

/// How threads share the reduction of a view's last dim.
struct Share {
    kernel: &'static Kernel,
    /// Elements in a vector.
    width: usize,
    /// Loads that a thread has in flight.
    batch: usize,
    /// The results, or vectors of them.
    count: usize,
    blocks: usize,
    threads: [usize; 3],
    /// How far along the reduced dim a block gets with one load by each thread.
    step: usize,
}

impl Share {
    fn rows(info: &DeviceInfo, input: TensorRef, host_lanes: usize) -> Self {
        let (length, stride) = (input.dims()[input.rank() - 1], input.strides()[input.rank() - 1]);
        let (kernel, count, batch) = (&ROWS_KERNEL, input.len() / length, 4);
        let width = if info.warp_size == 1 { host_lanes } else { 16 / input.dtype().bytes(1) };
        let each = if stride == 1 { width } else { 1 };
        if info.warp_size == 1 {
            let blocks = host_blocks(count, length.min(MAX_STEPS * each));
            return Self { kernel, width, batch: 1, count, blocks, threads: [1; 3], step: each };
        }
        let across = length.div_ceil(each * batch).next_power_of_two().min(MAX_THREADS);
        let down = count.next_power_of_two().clamp(info.warp_size.div_ceil(across), MAX_THREADS / across);
        let blocks = count.div_ceil(down).min(1 << 21);
        Self { kernel, width, batch, count, blocks, threads: [across, down, 1], step: across * each }
    }

    fn columns(info: &DeviceInfo, input: TensorRef) -> Self {
        let (length, inner) = (input.dims()[input.rank() - 1], input.rank() - 2);
        let widest = (16 / input.dtype().bytes(1)).min(8);
        let has_vectors = input.transpose(inner, inner + 1).is_ok_and(|view| view.is_vectorizable(widest));
        let (width, batch, neighbours) = if has_vectors { (widest, 4, 32) } else { (1, 16, 64) };
        let (kernel, count) = (&COLUMNS_KERNEL, input.len() / length / width);
        if info.warp_size == 1 {
            let blocks = host_blocks(count, length.min(MAX_STEPS) * width);
            return Self { kernel, width, batch: 1, count, blocks, threads: [1; 3], step: 1 };
        }
        let neighbours = (input.dims()[inner] / width).next_power_of_two().min(neighbours);
        let to_fill_device = (info.multiprocessors * BLOCKS_EACH * MAX_THREADS).div_ceil(count);
        let down = length.div_ceil(batch).min(to_fill_device).next_power_of_two().min(MAX_THREADS / neighbours);
        let across = count.next_power_of_two().min(MAX_THREADS / down);
        let blocks = count.div_ceil(across).min(1 << 21);
        Self { kernel, width, batch, count, blocks, threads: [across, down, 1], step: down }
    }

    /// Offers those that cut the reduced dim in other ways than the default does.
    fn choose_blocks_each(&self, plan: &mut Planner, length: usize) -> Result<usize> {
        let info = plan.device().info();
        if !self.may_fill_device(info, length) {
            return Ok(BLOCKS_EACH);
        }
        let split = |blocks_each| self.split(info, length, blocks_each);
        let others = [1, 2, 8, 16].into_iter().filter(|&other| split(other) != split(BLOCKS_EACH)).map(BlocksEach);
        Ok(plan.choose_lazily("parts", BlocksEach(BLOCKS_EACH), || Ok(others.collect()))?.0)
    }

    /// Whether the reduced dim is long enough to be cut for the sake of more blocks.
    fn may_fill_device(&self, info: &DeviceInfo, length: usize) -> bool {
        info.warp_size > 1 && length.div_ceil(self.step) > FEW_LOADS
    }

    /// The length and the number of the parts to cut the reduced dim into.
    fn split(&self, info: &DeviceInfo, length: usize, blocks_each: usize) -> (usize, usize) {
        let steps = length.div_ceil(self.step);
        let fills = self.may_fill_device(info, length);
        let for_speed =
            if fills { (info.multiprocessors * blocks_each / self.blocks).min(steps / self.batch) } else { 1 };
        let parts = for_speed.max(steps.div_ceil(MAX_STEPS)).min(info.max_grid[1]);
        let span = steps.div_ceil(parts) * self.step;
        (span, length.div_ceil(span))
    }
}
