//! The planner's side of `cpu_tile.h`.

use oparg_runtime::Instance;

pub(super) const HEADER: (&str, &str) = ("cpu_tile.h", include_str!("cpu_tile.h"));

pub(super) const HEIGHT: usize = 128;
pub(super) const WIDTH: usize = 64;
/// The size of a `CpuTile`.
pub(super) const BYTES: usize = 512 * (HEIGHT + WIDTH) + 8 * HEIGHT * WIDTH;

pub(super) fn with_defines(kernel: Instance) -> Instance {
    kernel.define("HEIGHT", HEIGHT).define("WIDTH", WIDTH).define("BYTES", BYTES)
}
