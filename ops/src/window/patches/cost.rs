//! How long a tiling takes, roughly. The numbers are counts of instructions or cycles, fitted to timings on Hopper.

use super::tiling::{FEW_WEIGHTS, Sizes, Tiling};

/// What a multiprocessor has.
const SCHEDULERS: f64 = 4.0;
const REGISTERS: usize = 64 << 10;
const SHARED_BYTES: usize = 228 << 10;
const MAX_BLOCKS: usize = 32;
/// Its share of the memory's bandwidth.
const BYTES_PER_CYCLE: f64 = 22.0;
/// The cycles from a block's start until its tile has arrived.
const LATENCY: f64 = 1850.0;

pub(super) fn cycles(tiling: &Tiling, units: usize) -> f64 {
    let (job, turns) = (tiling.job, tiling.turns as f64);
    let blocks = (tiling.groups() * tiling.parts()).div_ceil(units) as f64;
    let resident = resident_blocks(tiling) as f64;
    let (waves, warps) = ((blocks / resident).max(1.0), tiling.threads as f64 / 32.0 / SCHEDULERS);

    let last_sums = if job.reads_output { 500.0 + 9.0 * job.weights as f64 } else { 25.0 };
    let own = turns * instructions(tiling) + last_sums;
    // A scheduler with few warps often has none that is ready.
    let issuing = blocks * warps * own * (1.0 + 0.8 / (blocks.min(resident) * warps));
    let in_shared_memory = blocks * warps * turns * 2.0 * shared_accesses(tiling);
    let waiting = waves.midpoint(waves.ceil()) * (turns * LATENCY + 1.5 * own);
    let bytes: usize =
        [job.input, job.output].iter().chain(&job.indices).map(|view| view.dtype().bytes(view.len())).sum();
    let has_short_runs = !job.is_planar && job.input.dtype().bytes(tiling.sizes.channels) < 128;
    let moving = (bytes / units) as f64 / BYTES_PER_CYCLE * if has_short_runs { 1.15 } else { 1.0 };

    // These overlap, but never fully. Nothing overlaps the first tiles' arrival, or the adding of parts.
    let overlapped = [issuing, in_shared_memory, waiting, moving].into_iter().fold(0.0, f64::hypot);
    let partial_sums = if job.reads_output { tiling.parts() * job.output.dims()[3] * job.weights } else { 0 };
    overlapped + 0.7 * moving / (waves * turns) + 0.75 * (partial_sums / units) as f64
}

fn resident_blocks(tiling: &Tiling) -> usize {
    let ([down, across], columns) = (tiling.job.axes, tiling.sizes.patch[1]);
    let held = down.extent().div_ceil(down.stride) * columns + down.stride * across.inputs(columns);
    let registers = (24 + tiling.job.weights + held).next_multiple_of(8);
    let registers = registers.min(if tiling.job.weights <= FEW_WEIGHTS { 128 } else { 256 });
    (REGISTERS / registers / tiling.threads).min(SHARED_BYTES / (tiling.bytes() + 1024)).min(MAX_BLOCKS)
}

/// How many vectors a row of a patch reads, and how many it writes.
fn vectors(tiling: &Tiling) -> [usize; 2] {
    let ([input_width, output_width], columns) = (tiling.row_widths(), tiling.sizes.patch[1]);
    [tiling.line(columns) / input_width, columns / output_width]
}

/// Those of one thread, for one tile.
fn instructions(tiling: &Tiling) -> f64 {
    let (job, [rows, columns], [reads, writes]) = (tiling.job, tiling.sizes.patch, vectors(tiling));
    let [down, across] = job.axes;
    let each_output = match job.weights {
        0 => (2 * down.taps + across.taps * down.stride) * if job.indices.is_some() { 4 } else { 1 },
        weights => weights.div_ceil(down.spread * across.spread),
    };
    let each_line = 12 + across.inputs(columns) + reads * if job.is_planar { 2 } else { 1 };
    let staging = 9 * tiling.rooms()[..2].iter().sum::<usize>() / 16 / tiling.threads;
    let setup = 110 + if job.reads_output { 0 } else { 5 * job.weights };
    (rows * (columns * each_output + 2 * writes) + down.inputs(rows) * each_line + staging + setup) as f64
}

/// The passes through shared memory of one warp, for one tile.
fn shared_accesses(tiling: &Tiling) -> f64 {
    let (job, [rows, columns], [reads, writes]) = (tiling.job, tiling.sizes.patch, vectors(tiling));
    let ([down, across], [input_width, output_width]) = (job.axes, tiling.row_widths());
    let reading = passes(tiling, job.input.dims(), [down.advance(rows), across.advance(columns)], input_width);
    let writing = passes(tiling, job.output.dims(), [rows, columns], output_width);
    (down.inputs(rows) * reads * reading + rows * writes * writing) as f64
}

/// For one access by each lane, in patches that are `apart`. Only planar tiles have bank conflicts.
fn passes(tiling: &Tiling, dims: &[usize], apart: [usize; 2], width: usize) -> usize {
    let (Sizes { patches: [down, across], .. }, dtype) = (tiling.sizes, tiling.job.input.dtype());
    if !tiling.job.is_planar {
        return 1;
    }
    // A pass serves 128 bytes.
    let bytes = dtype.bytes(width).max(4);
    let (lanes, mut counts) = (128 / bytes, [0; 32]);
    for lane in 0..lanes {
        let row = lane / across / down * dims[1] + lane / across % down * apart[0];
        counts[dtype.bytes(row * dims[2] + lane % across * apart[1]) / bytes % lanes] += 1;
    }
    bytes / 4 * counts.into_iter().max().unwrap_or(1)
}
