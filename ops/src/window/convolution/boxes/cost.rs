//! A model of the time that the kernels take, in an H100's cycles.

use super::{DEPTH, LINE};

/// The widths that a tile may have.
pub(super) const COLUMNS: [usize; 7] = [32, 64, 96, 128, 160, 192, 256];
/// How many of the fastest tilings are offered for tuning.
const CANDIDATES: usize = 6;

/// The bytes that move in a cycle: within shared memory, to one block, to all blocks, and through a small kernel.
const SHARED_RATE: f64 = 128.0;
const BLOCK_RATE: f64 = 60.0;
const CACHE_RATE: f64 = 5500.0;
const PASS_RATE: f64 = 2000.0;
/// What the barriers and instructions take of a step, of an item and of a launch.
const LEAST_STEP: f64 = 380.0;
pub(super) const ITEM_OVERHEAD: f64 = 700.0;
const LAUNCH: f64 = 3500.0;
/// Of boxes that take equally long, the one that loads the fewest rows leaves most to spare.
pub(super) const ROW_PENALTY: f64 = 0.5;

/// One step, in which `strips` of 64 rows are multiplied by `columns`, and each of `blocks` receives `bytes`.
pub(super) fn step_time(strips: usize, columns: usize, bytes: f64, blocks: usize) -> f64 {
    let products = (strips * 2 * columns) as f64;
    let shared = ((strips * (DEPTH + columns) * LINE) as f64 + bytes) / SHARED_RATE;
    let arrival = bytes / (CACHE_RATE / blocks as f64).min(BLOCK_RATE);
    products.max(shared).max(arrival).max(LEAST_STEP)
}

/// A further launch, which moves so many bytes.
pub(super) fn pass_time(bytes: usize) -> f64 {
    LAUNCH + bytes as f64 / PASS_RATE
}

/// The fastest few, with the fastest first.
pub(super) fn fastest<T>(mut timed: Vec<(f64, T)>) -> Vec<T> {
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    timed.into_iter().take(CANDIDATES).map(|(_, candidate)| candidate).collect()
}
