//! Small kernels with real signatures and launches, from the folder that `OPARG_REAL_KERNELS` names. Each file states
//! its launch and its result.

use std::path::Path;

use oparg::DataType::F32;
use oparg::{
    ByValue, Capability, Device, Fields, Grid, OwnedKernel, OwnedOp, Planner, Result, Stream, TensorRef, Variables,
    op_attr, op_input, op_memset, op_output,
};

use crate::common::{assert_refused, on_each_device, skip};
use crate::support::{assert_holds, compile_for, counting};

/// Launches the kernel of one file, with `blocks` blocks.
fn launch(plan: &mut Planner, name: &str, kernel: &OwnedKernel, blocks: usize, x: TensorRef) -> Result<()> {
    let (out, grid) = (plan.output(0, &[64], F32)?, Grid::new(blocks, 64));
    let (both, written) = ((op_memset!(out), op_input!(x), op_output!(out)), op_output!(out));
    // SAFETY: each kernel stays within 64 elements in the launch that its file states.
    unsafe {
        match name {
            "params_struct" => {
                let params = Fields::new().input("x", x).output("out", out).attr("scale", 2).attr("n", 64);
                plan.launch(kernel, grid, op_attr!(params))
            }
            "struct_pointee" => plan.launch(kernel, Grid::new(blocks, 16), both),
            "pointer_array" => plan.launch(kernel, grid, (op_input!([x, x]), written)),
            "const_input" => plan.launch(kernel, grid, (op_input!(x.assume_read_only()), written)),
            "constant_memory" => {
                plan.launch(kernel, grid, (both, op_attr!(Variables(Fields::new().attr("gain", [2])))))
            }
            "tma_descriptor" => plan.launch(kernel, grid, (op_attr!(ByValue([0u8; 128])), written)),
            "grid_sync" => plan.launch(kernel, grid.cooperative(), both),
            "wgmma_sm90a" => plan.launch(kernel, Grid::new(blocks, 128), both),
            _ => plan.launch(kernel, grid, both),
        }
    }
}

fn run_file(folder: &Path, name: &'static str, blocks: usize, stream: &Stream) -> Result<oparg::Tensor> {
    let source = std::fs::read_to_string(folder.join(name).with_extension("hip")).unwrap();
    let kernel = OwnedKernel::hip("k", source).without_prelude();
    let op = OwnedOp::new(name, "x: Tensor => out: Tensor", move |args, plan| {
        launch(plan, name, &kernel, blocks, args.input(0)?)
    })?;
    let out = crate::support::floats(stream.device(), &[-1.0; 64]);
    op.run(stream, (op_input!(counting(stream.device(), &[64])), op_output!(out))).map(|_| out)
}

#[test]
fn each_gives_the_result_that_it_states() {
    let Some(folder) = std::env::var_os("OPARG_REAL_KERNELS") else {
        return skip("OPARG_REAL_KERNELS names no folder of kernels");
    };
    let test = |device: &Device, stream: &Stream| {
        let run = |name, blocks| run_file(folder.as_ref(), name, blocks, stream);
        let check = |name, blocks, count: usize, value: fn(usize) -> usize| {
            let expected: Vec<_> = (0..64).map(|at| if at < count { value(at) as f32 } else { 0.0 }).collect();
            run(name, blocks).map(|out| assert_holds(&out, &expected))
        };
        for name in ["params_struct", "pointer_array", "const_input", "constant_memory"] {
            check(name, 1, 64, |at| 2 * at)?;
        }
        check("struct_pointee", 1, 16, |at| 16 * at + 6)?;
        check("tma_descriptor", 1, 0, |_| 0)?;
        check("grid_sync", 8, 9, |_| 8)?;
        if device.info().supports(Capability::Clusters) {
            check("cluster", 4, 4, |at| at % 2)?;
            assert_refused(run("cluster", 3), &["do not divide"]);
        }
        if device.info().supports(Capability::WarpgroupMma) {
            check("wgmma_sm90a", 1, 64, |at| at)?;
        }
        Ok(())
    };
    on_each_device(test);
    compile_for(&["gfx942", "sm_90"], test);
}
