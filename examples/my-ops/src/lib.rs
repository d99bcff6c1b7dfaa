//! One op, for Rust, C and Python.

use oparg::{Kernel, Out, Planner, Result, ScalarRef, TensorRef, op, op_attr, op_input, op_output};

oparg::export_ops!(AXPY);

static KERNEL: Kernel = Kernel::hip("axpy", include_str!("axpy.hip"));

/// `alpha * x + y`. `out` may be `y`.
#[op(in_place(out = y))]
pub fn axpy(
    plan: &mut Planner,
    #[arg(dtypes(F32, F16, BF16), contiguous)] x: TensorRef,
    #[arg(like(x), contiguous)] y: TensorRef,
    alpha: ScalarRef,
    #[arg(like(x), contiguous)] out: Out,
) -> Result<()> {
    let arguments = (op_input!(x, y, alpha), op_output!(out), op_attr!(x.len()));
    // SAFETY: all three hold `x.len()` contiguous elements, and the kernel touches no more.
    unsafe { plan.launch(KERNEL.instantiate(x.dtype()), plan.grid_for(x.len()), arguments) }
}

#[cfg(test)]
mod tests {
    use oparg::DataType;
    use oparg::testing::{Array, Check};

    use super::*;

    /// On each device, with odd sizes, strides, misaligned and empty tensors, and in place.
    #[test]
    fn it_matches_a_reference() {
        Check::new(&AXPY, |[x, y, alpha]| [Array::from_fn(&x.dims, |at| alpha.at(at) * x.at(at) + y.at(at))])
            .dtypes(&[DataType::F32, DataType::F16, DataType::BF16])
            .run();
    }
}
