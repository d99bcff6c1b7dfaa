//! A correlation's output, or the input's gradient.
//!
//! An item of work is a tile: a box of one phase's places, by some output channels. For each 64 input channels it goes
//! through that phase's [loads](super::loads), with one step for each of their taps. Where tiles are too few to keep
//! the device busy, the input channels are split among items, whose results are then added.

use bytemuck::{Pod, Zeroable};
use oparg_core::{ByValue, op_attr, op_input, op_output};
use oparg_runtime::{Instance, Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::loads::{Load, MAX_LOADS, MAX_PHASES, Phases};
use super::operands::{Form, Inner, flattened};
use super::output_tiling::{Problem, Tiling};
use super::{Blocks, DEPTH, HEADERS, LINE, box_counts, box_map, map};
use crate::support::divisor::Divisor;
use crate::window::convolution::correlation::Correlation;
use crate::window::convolution::packing::{Side, add_parts, batches};
use crate::window::convolution::phases::leave_gaps;
use crate::window::sliding::has_inner_channels;

static KERNEL: Kernel = Kernel::hip("correlate_boxes", include_str!("output.hip")).headers(HEADERS).launch_early();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Phase {
    first_load: u32,
    end_load: u32,
    first_output: [u32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Schedule {
    column_tiles: Divisor,
    groups: Divisor,
    boxes: [Divisor; 4],
    splits: Divisor,
    places: [Divisor; 4],
    input_steps: [u32; 3],
    output_steps: [u32; 3],
    items: u32,
    span: u32,
    reads: u32,
    writes: u32,
    tap_distance: u32,
    tap_rows: u32,
    terms: Terms,
    phases: [Phase; MAX_PHASES],
    loads: [Load; MAX_LOADS],
}

/// Which of the terms that a tile multiplies belong to its sums.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    has_strays: u32,
    piece_reads: u32,
    own_reads: u32,
    own_writes: u32,
}

pub(in super::super) fn write_output(plan: &mut Planner, whole: &Correlation, bias: Option<TensorRef>) -> Result<()> {
    let form = Form::new(whole);
    let filter = form.filter(plan, whole)?;
    let bias = bias.map(|bias| plan.contiguous(bias)).transpose()?;
    let copied = form.copied_halves(&whole.input, form.input_fold(whole).as_ref());
    for part in batches(plan, whole, copied)? {
        let input = form.images(plan, part.input, form.input_fold(&part).as_ref(), (Inner::Channels, Side::Left))?;
        let window = form.remaining_window(&part);
        let part = flattened(Correlation { input, filter, window, groups: form.groups, ..part });
        let piece_reads = part.reads() / form.pieces;
        let terms = Terms {
            has_strays: (whole.is_transposed || whole.groups > 1).into(),
            piece_reads: piece_reads as u32,
            own_reads: (if form.merged > 1 { whole.reads() } else { piece_reads }) as u32,
            own_writes: whole.writes() as u32,
        };
        write_part(plan, &part, bias, terms, whole.input.dtype())?;
    }
    Ok(())
}

/// For operands in the kernel's [`Form`], which were given as `dtype`.
fn write_part(
    plan: &mut Planner,
    part: &Correlation,
    bias: Option<TensorRef>,
    terms: Terms,
    dtype: DataType,
) -> Result<()> {
    let Correlation { input, filter, output, is_transposed, .. } = *part;
    let Some(phases) = Phases::new(part) else { return plan.zero(output) };
    let problem = Problem {
        phases: &phases,
        groups: part.groups,
        reads: part.reads(),
        writes: part.writes(),
        results: output.len(),
        result_bytes: output.dtype().bytes(1),
        has_inner_channels: has_inner_channels(&output),
        is_exact: dtype == DataType::F32,
        multiprocessors: plan.device().info().multiprocessors,
    };
    let tiling = plan.choose("tile", &problem.tilings())?;
    let results = match tiling.is_staged {
        true if tiling.splits > 1 => plan.temporary(DataType::F32, &[&[tiling.splits], output.dims()].concat())?,
        true => plan.temporary(output.dtype(), output.dims())?.unsqueeze(0)?,
        false => output.unsqueeze(0)?,
    };
    if leave_gaps(part) {
        plan.zero(results)?;
    }

    let mut places = tiling.places;
    places[2] += tiling.extra_rows(&phases);
    let input_map = box_map(input, places, phases.input_steps(), DEPTH)?;
    let filter_box = if is_transposed { [1, 1, DEPTH, tiling.columns] } else { [1, 1, tiling.columns, DEPTH] };
    let width = 16 / results.dtype().bytes(1);
    let in_vectors = results.is_vectorizable(width) && part.writes().is_multiple_of(width);
    let blocks = Blocks { groups: tiling.groups, columns: tiling.columns, is_exact: problem.is_exact };
    let kernel = blocks.with_defines(KERNEL.instantiate((input.dtype(), dtype, results.dtype(), in_vectors)));
    let kernel = with_queues(kernel, blocks.room(plan), &tiling).define("IS_TRANSPOSED", is_transposed);
    let schedule = schedule(&problem, &tiling, terms);
    let inputs = op_input!(input_map, map(filter, &filter_box), input, filter, bias);
    let grid = blocks.grid(plan, schedule.items as usize);
    // SAFETY: boxes fit in their tiles, which fit in shared memory. The copy engine checks what it reads, and the
    // kernel each place that it reads itself or writes. Vectors are aligned and stay in a group.
    unsafe { plan.launch(kernel, grid, (inputs, op_output!(results), op_attr!(ByValue(schedule)))) }?;
    if tiling.is_staged { add_parts(plan, results, output) } else { Ok(()) }
}

/// Shares the memory out so that the filter's queue, whose stages are used up sooner, has about twice as many.
fn with_queues(kernel: Instance, room: usize, tiling: &Tiling) -> Instance {
    let (input, filter) = (tiling.input_rows() * LINE, tiling.columns * LINE);
    let inputs = (room / (input + 2 * filter)).max(3);
    kernel
        .define("STRIPS", tiling.strips)
        .define("INPUT_ROWS", tiling.input_rows())
        .define("INPUT_STAGES", inputs)
        .define("FILTER_STAGES", (room - inputs * input) / filter)
        .define("MAX_LOADS", MAX_LOADS)
        .define("MAX_PHASES", MAX_PHASES)
}

fn schedule(problem: &Problem, tiling: &Tiling, terms: Terms) -> Schedule {
    let phases = problem.phases;
    let (boxes, column_tiles) = (box_counts(phases.extents, tiling.places), problem.writes.div_ceil(tiling.columns));
    let items = column_tiles * problem.groups * boxes.iter().product::<usize>() * tiling.splits * phases.all.len();
    let mut schedule = Schedule {
        column_tiles: Divisor::new(column_tiles),
        groups: Divisor::new(problem.groups),
        boxes: boxes.map(Divisor::new),
        splits: Divisor::new(tiling.splits),
        places: tiling.places.map(Divisor::new),
        input_steps: phases.input_steps().map(|step| step as u32),
        output_steps: phases.output_steps().map(|step| step as u32),
        items: items as u32,
        span: problem.reads.div_ceil(tiling.splits).next_multiple_of(DEPTH) as u32,
        reads: problem.reads as u32,
        writes: problem.writes as u32,
        tap_distance: phases.tap_distance() as u32,
        tap_rows: (phases.tap_distance() / phases.input_steps()[1] * tiling.row_places()) as u32,
        terms,
        ..Schedule::zeroed()
    };
    let mut end = 0;
    for (index, loads) in phases.loads(tiling.sharers).iter().enumerate() {
        let first = end;
        end += loads.len();
        schedule.loads[first..end].copy_from_slice(loads);
        let first_output = phases.all[index].map(|along| along.first_output as u32);
        schedule.phases[index] = Phase { first_load: first as u32, end_load: end as u32, first_output };
    }
    schedule
}
