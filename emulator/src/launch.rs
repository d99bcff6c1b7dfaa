//! A launch as HIP makes it: the hidden arguments, and the memory that they point to.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use crate::host_call::HostCalls;
use crate::loader::Hidden;
use crate::memory::{PRIVATE_BASE, SHARED_BASE};
use crate::{Checks, Dispatch, Kernel, Module, Result};

/// What a kernel gets beyond its own frame when the compiler cannot tell how deep its calls go.
const DYNAMIC_STACK: u32 = 16 << 10;

/// A grid, in HIP's terms.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// In blocks.
    pub grid: [u32; 3],
    /// In threads.
    pub block: [u32; 3],
    /// The bytes of shared memory beyond the kernel's own.
    pub dynamic_shared: u32,
    /// Whether blocks may wait for each other at a barrier across the grid.
    pub cooperative: bool,
}

impl Module {
    /// Runs `kernel` with these explicit arguments. What it prints goes to standard output.
    ///
    /// # Safety
    /// As for [`Module::dispatch`].
    pub unsafe fn launch(&self, kernel: &Kernel, launch: &Launch, arguments: &[u8], checks: &Checks<'_>) -> Result<()> {
        let grid: [u64; 3] = std::array::from_fn(|axis| u64::from(launch.grid[axis]) * u64::from(launch.block[axis]));
        let host_calls = kernel.hidden.iter().any(|hidden| hidden.kind == "hostcall_buffer").then(HostCalls::new);
        let grid_barrier = grid_barrier(launch);

        let mut bytes = arguments.to_vec();
        bytes.resize(kernel.kernarg_size as usize, 0);
        for Hidden { kind, bytes: place } in &kernel.hidden {
            let axis = kind.bytes().last().map_or(0, |letter| usize::from(letter.wrapping_sub(b'x')) % 3);
            let value = match kind.as_str() {
                "block_count_x" | "block_count_y" | "block_count_z" => launch.grid[axis].into(),
                "group_size_x" | "group_size_y" | "group_size_z" => launch.block[axis].into(),
                "grid_dims" => 3,
                "dynamic_lds_size" => launch.dynamic_shared.into(),
                "shared_base" => SHARED_BASE >> 32,
                "private_base" => PRIVATE_BASE >> 32,
                "multigrid_sync_arg" if launch.cooperative => addresses(&grid_barrier).start,
                "hostcall_buffer" => host_calls.as_ref().map_or(0, |calls| calls.range().start),
                _ => 0,
            };
            bytes[place.clone()].copy_from_slice(&value.to_le_bytes()[..place.len()]);
        }
        let kernarg: Vec<_> = bytes.chunks(16).map(aligned).collect();

        let dispatch = Dispatch {
            descriptor: kernel.descriptor,
            kernarg: addresses(&kernarg).start,
            grid,
            block: launch.block,
            shared_size: kernel.shared_size.saturating_add(launch.dynamic_shared),
            private_size: kernel.private_size.saturating_add(if kernel.has_dynamic_stack { DYNAMIC_STACK } else { 0 }),
            cooperative: launch.cooperative,
        };
        let own = [Some(addresses(&grid_barrier)), host_calls.as_ref().map(HostCalls::range)];
        let bounds = |address| {
            own.iter().flatten().find(|range| range.contains(&address)).cloned().or_else(|| checks.bounds?(address))
        };
        let checks = Checks { bounds: checks.bounds.and(Some(&bounds)), ..*checks };
        // SAFETY: the arguments and the added ranges live until this returns, and the caller vouches for the rest.
        unsafe { self.dispatch_with(&dispatch, &checks, host_calls.as_ref()) }
    }
}

/// Up to 16 bytes of arguments, where a kernel may write to them.
fn aligned(bytes: &[u8]) -> std::cell::Cell<u128> {
    let mut whole = [0; 16];
    whole[..bytes.len()].copy_from_slice(bytes);
    u128::from_ne_bytes(whole).into()
}

pub(crate) fn addresses<T>(items: &[T]) -> Range<u64> {
    let start = items.as_ptr().expose_provenance() as u64;
    start..start + size_of_val(items) as u64
}

/// What the device library reads for a barrier across the grid. Its words are: a barrier across devices; this grid's
/// number and the count of grids; the threads of earlier grids, and of all; the barrier's state; the count of blocks.
fn grid_barrier(launch: &Launch) -> [AtomicU64; 6] {
    let product = |dims: [u32; 3]| dims.iter().fold(1, |product: u64, &dim| product.wrapping_mul(dim.into()));
    let blocks = product(launch.grid);
    [0, 1 << 32, 0, blocks.wrapping_mul(product(launch.block)), 0, blocks].map(AtomicU64::new)
}
