//! A runtime that lacks cooperative launches, and kernels that are dropped while they run.

use oparg::{Capability, Grid, Kernel, Op, OwnedKernel, OwnedOp, op_attr, params};

use crate::common::assert_refused;
use crate::stand_in::Setup;

const SOURCE: &str = r#"extern "C" __global__ void pair(char first, long long second) {}"#;

static KERNEL: Kernel = Kernel::hip("pair", SOURCE);

static COOPERATIVE: Op = Op::new("cooperative", |args, plan| {
    // SAFETY: it touches no memory.
    unsafe { plan.launch(&KERNEL, Grid::new(args.attr(0)?, 64).shared_memory(32).cooperative(), op_attr!(7, 9)) }
})
.params(params![blocks: Int]);

#[test]
fn a_runtime_without_cooperative_launches_refuses_them() {
    let setup = Setup { lacking: Some("hipModuleLaunchCooperativeKernel"), ..Setup::default() };
    setup.run_with_kernels(|_, device, _| {
        assert!(!device.info().supports(Capability::CooperativeLaunch));
        assert_refused(COOPERATIVE.get_workspace_size(device, op_attr!(1)), &["hip:0 has no cooperative launches"]);
        Ok(())
    });
}

#[test]
fn a_dropped_kernel_is_unloaded_only_once_its_launch_is_done() {
    Setup::default().run_with_kernels(|hip, _, stream| {
        let kernel = OwnedKernel::hip("pair", SOURCE);
        // SAFETY: it touches no memory.
        let op =
            OwnedOp::new("once", "", move |_, plan| unsafe { plan.launch(&kernel, Grid::new(1, 1), op_attr!(1, 2)) })?;
        op.run(stream, ())?;
        drop(op);
        assert_eq!(hip.count(c"module"), 1);
        stream.synchronize()?;
        assert_eq!(hip.count(c"module"), 0);
        Ok(())
    });
}
