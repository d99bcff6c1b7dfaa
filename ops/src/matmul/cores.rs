//! Products of halves by our own kernel, on matrix cores.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, Result};

use super::product::{Activation, Product, as_stored, is_by_rows};
use crate::support::block_product::{self, Blocks};
use crate::support::views::vector_width;

const HEADERS: &[(&str, &str)] = &[("activations.h", include_str!("../support/activations.h")), block_product::HEADER];

static KERNEL: Kernel = Kernel::hip("multiply_on_cores", include_str!("cores.hip")).headers(HEADERS).launch_early();

/// For any sizes and strides.
pub(super) fn multiply(plan: &mut Planner, product: &Product) -> Result<()> {
    // The kernel takes a bias for each column, and stores rows fastest.
    let is_turned = match product.bias {
        Some(bias) => bias.strides()[1] != 0 && bias.dims()[1] > 1,
        None => !is_by_rows(&product.out),
    };
    let product = if is_turned { product.transposed()? } else { *product };
    let sizes @ [batch, m, n, _] = product.sizes();
    let blocks = Blocks::new(plan, sizes, true)?;
    if blocks.splits == 1 {
        return launch(plan, &blocks, &product);
    }
    let out = plan.temporary(DataType::F32, &[blocks.splits * batch, m, n])?;
    launch(plan, &blocks, &Product { bias: None, activation: Activation::None, out, ..product })?;
    let sums = blocks.add_splits(plan, out, &[batch, m, n])?;
    if product.has_epilogue() || product.out.dtype() != sums.dtype() {
        product.finish(plan, sums)
    } else {
        plan.copy(sums, product.out)
    }
}

fn launch(plan: &mut Planner, blocks: &Blocks, product: &Product) -> Result<()> {
    let (left, right, out) = (as_stored(product.left)?, as_stored(product.right)?, product.out);
    let bias = product.bias.map(|bias| bias.select(0, 0)?.select(0, 0)).transpose()?;
    let types = (left.dtype(), out.dtype(), plan.index_type(&[left, right, out, bias.unwrap_or(out)]));
    let directions = (is_by_rows(&product.left), is_by_rows(&product.right));
    let kernel = KERNEL.instantiate((types, vector_width(&[left, right]), directions, vector_width(&[out])));
    let kernel = blocks.with_defines(kernel).define("ACTIVATION", product.activation.function(out.dtype()));
    // SAFETY: the kernel checks every index against the views' dims, and vectors are whole and aligned.
    unsafe {
        plan.launch(kernel, blocks.grid, (op_input!(left, right, bias), op_output!(out), op_attr!(blocks.products)))
    }
}
