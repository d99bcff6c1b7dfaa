//! What only the real HIP runtime and its compiler show. `scripts/with-hip` runs it.

#[path = "../common/capture.rs"]
mod capture;
#[path = "../common/child.rs"]
mod child;
#[path = "../common/mod.rs"]
mod common;

mod devices;
mod exiting;
mod machine_code;
mod matrix_library;
mod streams;
mod tuning;

use oparg::{Device, Grid, OwnedKernel, OwnedOp, TensorRef, op_input, op_output};

/// `hip:0`, which is a gfx942. `hip:1` is a gfx1100. Without them the test is skipped.
fn emulated() -> Option<Device> {
    if std::env::var_os("OPARG_HSA_GPUS").is_none() {
        common::skip("it runs under scripts/with-hip");
        return None;
    }
    Some(Device::new("hip:0").unwrap())
}

/// An op that runs these statements on `const int* x` and `int* out`, which has as many elements.
fn op_of(statements: &str, grid: Grid) -> OwnedOp {
    let kernel = OwnedKernel::hip("probe", format!("__global__ void probe(const int* x, int* out) {{ {statements} }}"));
    let op = OwnedOp::new("probe", "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let out = plan.output(0, x.dims(), x.dtype())?;
        // SAFETY: each test gives its kernel the elements that it touches, and the emulator stops one that strays.
        unsafe { plan.launch(&kernel, grid, (op_input!(x), op_output!(out))) }
    });
    op.unwrap()
}
