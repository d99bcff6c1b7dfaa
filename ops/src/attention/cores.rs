//! Attention on matrix cores: which kernels take a call, and the steps of its gradients.

use oparg_core::{ImplMode, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::backward::Backward;
use super::forward::Forward;
use super::{HEADERS, Sizes, few_queries, flash, tiled};
use crate::support::block_product::takes_tiles;
use crate::support::rows::flat_grid;

static DELTAS: Kernel = Kernel::hip("flash_deltas", include_str!("deltas.hip")).headers(HEADERS).launch_early();

const DELTA_THREADS: usize = 128;

#[derive(Clone, Copy)]
pub(super) enum Cores {
    /// The kernels that are written for NVIDIA's instructions.
    Flash,
    /// Those that are written on the tile header.
    Tiled,
}

impl Cores {
    /// For a call with these views of heads.
    pub(super) fn choose(
        plan: &mut Planner,
        mode: ImplMode,
        sizes: &Sizes,
        heads: &[TensorRef],
    ) -> Result<Option<Self>> {
        let is_in_vectors = heads.iter().all(|view| view.dtype().bits() == 16 && view.is_vectorizable(8));
        if mode == ImplMode::HighPrecision || !is_in_vectors || !sizes.has_heads_up_to(tiled::MAX_HEAD_SIZE) {
            return Ok(None);
        }
        if !flash::is_modelled(plan, sizes) && takes_tiles(plan, heads[0].dtype())? {
            return Ok(Some(Self::Tiled));
        }
        Ok(flash::suits(plan, sizes).then_some(Self::Flash))
    }

    pub(super) fn forward(self, plan: &mut Planner, call: &Forward) -> Result<()> {
        let (sizes, (dtype, mask, index)) = (&call.sizes, call.types(plan));
        let variant = (dtype, mask, index, call.scoring.mask.is_some());
        let (kernel, grid) = match self {
            Self::Flash => flash::forward(plan, sizes, variant),
            Self::Tiled if few_queries::suits(sizes) => return few_queries::forward(plan, call, variant),
            Self::Tiled => tiled::forward(plan, sizes, variant)?,
        };
        // SAFETY: every view of heads allows vectors.
        unsafe { call.launch(plan, kernel, grid) }
    }

    /// For a call with no `grad_mask`, and as many key heads as value heads.
    pub(super) fn backward(self, plan: &mut Planner, call: &Backward) -> Result<()> {
        let Backward { ref sizes, ref scoring, grad_out, inputs: [query, key, value], out, logsumexp, grads, .. } =
            *call;
        let index = scoring.index_type(plan, [grad_out, query, key, value, out, logsumexp].into_iter().chain(grads));
        let (dtype, deltas) = (query.dtype(), plan.temporary(DataType::F32, &sizes.row_dims())?);
        let grid = flat_grid(sizes.rows().div_ceil(DELTA_THREADS / 8), DELTA_THREADS);
        let kernel = DELTAS.instantiate((dtype, index)).define("THREADS", DELTA_THREADS);
        // SAFETY: both inputs allow vectors, and `deltas` has an element for each of their rows.
        unsafe { plan.launch(kernel, grid, (op_input!(out, grad_out), op_output!(deltas))) }?;

        let variant = (dtype, scoring.mask_type(dtype), index, scoring.mask.is_some());
        for (grad_factors, grad_terms) in [(grads[1], Some(grads[2])), (grads[0], None)] {
            let (kernel, grid) = match self {
                Self::Flash => flash::backward(sizes, variant, grad_terms.is_some()),
                Self::Tiled => tiled::backward(plan, sizes, variant, grad_terms.is_some()),
            };
            let inputs = op_input!(grad_out, query, key, value, logsumexp, deltas);
            // SAFETY: the dims fit together, every view of heads allows vectors, and the kernel goes by the dims and by
            // clamped lengths. Each element of a gradient has one writer.
            unsafe { scoring.launch(plan, kernel, grid, (inputs, op_output!(grad_factors, grad_terms))) }?;
        }
        Ok(())
    }
}
