//! Planning for the kernels that use tensor cores.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_runtime::{Grid, Instance, Kernel, Planner, Platform};
use oparg_tensor::{DataType, Result, TensorRef};

use super::backward::Backward;
use super::forward::Forward;
use super::{HEADERS, Sizes, flat_grid};

const SOURCE: &str = include_str!("flash.hip");
static FORWARD: Kernel = Kernel::hip("flash_forward", SOURCE).headers(HEADERS).launch_early();
static DELTAS: Kernel = Kernel::hip("flash_deltas", SOURCE).headers(HEADERS).launch_early();
static BACKWARD: Kernel = Kernel::hip("flash_backward", SOURCE).headers(HEADERS).launch_early();

const THREADS: usize = 128;
/// The positions in a tile.
const SIDE: usize = 64;

fn with_defines(kernel: Instance) -> Instance {
    kernel.define("THREADS", THREADS).define("SIDE", SIDE)
}

/// Whether these kernels can take a call with these views of heads. `host-warp32` runs them, so that they are tested.
pub(super) fn suits(plan: &Planner, mode: ImplMode, sizes: &Sizes, heads: &[TensorRef]) -> bool {
    let device = plan.device().info();
    let has_instructions = match device.platform {
        Platform::Nvidia => {
            let digits = device.architecture.trim_matches(|letter: char| !letter.is_ascii_digit());
            digits.parse().is_ok_and(|number: u32| number >= 80)
        }
        platform => platform == Platform::Host && device.warp_size == 32,
    };
    has_instructions
        && mode != ImplMode::HighPrecision
        && sizes.has_heads_up_to(128)
        && heads.iter().all(|view| view.dtype().bits() == 16 && view.is_vectorizable(8))
}

/// The columns of a tile.
fn tile_size(sizes: &Sizes) -> usize {
    sizes.head_size.max(sizes.value_size).next_multiple_of(64)
}

fn tile_bytes(sizes: &Sizes, rows: usize) -> usize {
    rows * (tile_size(sizes) + 8) * 2
}

pub(super) fn forward_kernel(
    plan: &Planner,
    call: &Forward,
    types: (DataType, DataType, DataType),
) -> (Instance, Grid) {
    let (sizes, is_masked) = (&call.sizes, call.scoring.mask.is_some());
    let blocks = |strips: usize| sizes.batch * sizes.heads * sizes.queries.div_ceil(strips * SIDE);
    // Two strips use each loaded key twice, but halve the blocks, and leave no registers for a mask.
    let is_tall = !is_masked && sizes.queries > SIDE && blocks(2) >= 2 * plan.device().info().multiprocessors;
    let strips = if is_tall { 2 } else { 1 };
    let grid = flat_grid(blocks(strips), THREADS).shared_memory(tile_bytes(sizes, (strips + 2) * SIDE));
    (with_defines(FORWARD.instantiate((types, is_masked, tile_size(sizes), strips))), grid)
}

/// For a call that [`suits`], with no `grad_mask`, and as many key heads as value heads.
pub(super) fn backward(plan: &mut Planner, call: &Backward) -> Result<()> {
    let Backward { ref sizes, ref scoring, grad_out, inputs: [query, key, value], out, logsumexp, grads, .. } = *call;
    let index = scoring.index_type(plan, [grad_out, query, key, value, out, logsumexp].into_iter().chain(grads));
    let (dtype, deltas) = (query.dtype(), plan.temporary(DataType::F32, &sizes.row_dims())?);
    let grid = flat_grid(sizes.rows().div_ceil(THREADS / 8), THREADS);
    let kernel = with_defines(DELTAS.instantiate((dtype, index)));
    // SAFETY: both inputs allow vectors, and `deltas` has an element for each of their rows.
    unsafe { plan.launch(kernel, grid, (op_input!(out, grad_out), op_output!(deltas))) }?;

    for (grad_factors, grad_terms) in [(grads[1], Some(grads[2])), (grads[0], None)] {
        let types = (dtype, scoring.mask_type(dtype), index);
        let kernel = BACKWARD.instantiate((types, scoring.mask.is_some(), tile_size(sizes), grad_terms.is_some()));
        let blocks = sizes.batch * grad_factors.dims()[1] * grad_factors.dims()[2].div_ceil(SIDE);
        let grid =
            flat_grid(blocks, THREADS).shared_memory(tile_bytes(sizes, 4 * SIDE) + DataType::F32.bytes(2 * SIDE));
        let inputs = op_input!(grad_out, query, key, value, logsumexp, deltas);
        // SAFETY: the dims fit together, every view of heads allows vectors, and the kernel goes by the dims and by
        // clamped lengths. Each element of a gradient has one writer.
        unsafe { scoring.launch(plan, with_defines(kernel), grid, (inputs, op_output!(grad_factors, grad_terms))) }?;
    }
    Ok(())
}
