//! What reaches the runtime for cooperative launches, a kernel's variables, and kernels that are dropped.

use oparg::DataType::F32;
use oparg::{
    Capability, Fields, Grid, Kernel, Op, OwnedKernel, OwnedOp, TensorRef, Variables, op_attr, op_input, params,
};

use crate::common::{assert_refused, execute};
use crate::stand_in::{Setup, call_on};

const SOURCE: &str = r#"
    namespace filter { __constant__ float taps[4]; }
    extern "C" __global__ void pair(char first, long long second) { __builtin_amdgcn_s_sleep(1); }"#;

static KERNEL: Kernel = Kernel::hip("pair", SOURCE);

static COOPERATIVE: Op = Op::new("cooperative", |args, plan| {
    // SAFETY: it touches no memory.
    unsafe { plan.launch(&KERNEL, Grid::new(args.attr(0)?, 64).shared_memory(32).cooperative(), op_attr!(7, 9)) }
})
.params(params![blocks: Int]);

#[test]
fn a_cooperative_launch_is_checked_by_occupancy_and_stays_out_of_graphs() {
    Setup { graphs: true, ..Setup::default() }.run_with_kernels(|hip, device, stream| {
        assert_refused(COOPERATIVE.get_workspace_size(device, op_attr!(609)), &["609 blocks, but only 608"]);
        assert_eq!(hip.take_calls(&["hipModuleOcc"]), ["hipModuleOccupancyMaxActiveBlocksPerMultiprocessor 64 32"]);
        let mut repeatable = COOPERATIVE.get_workspace_size(device, op_attr!(608))?.into_repeatable()?;
        repeatable.execute(&device.alloc(0)?, stream)?;
        let launch = "pair grid 608,1,1 block 64,1,1 shared 32 with 7 9";
        assert_eq!(
            hip.take_calls(&["hipModuleLaunch", "hipGraph"]),
            [call_on(stream, "hipModuleLaunchCooperativeKernel", launch)]
        );
        Ok(())
    });
}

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
fn launches_that_set_variables_take_turns_across_streams() {
    static FILTER: Op = Op::new("filter", |args, plan| {
        let variables = Variables(Fields::new().input("filter::taps", args.input::<TensorRef>(0)?));
        // SAFETY: it touches no memory.
        unsafe { plan.launch(&KERNEL, Grid::new(1, 1), op_attr!(1, variables, 2)) }
    })
    .params(params![taps: Tensor]);
    Setup::default().run_with_kernels(|hip, device, first| {
        let second = &device.stream()?;
        let taps = [device.zeros(F32, &[3])?, device.zeros(F32, &[3])?];
        let executors = taps.each_ref().map(|taps| FILTER.get_workspace_size(device, op_input!(taps)));
        hip.take_all_calls();
        executors.into_iter().zip([first, second]).try_for_each(|(executor, stream)| execute(executor, stream))?;
        let launch = "pair grid 1,1,1 block 1,1,1 shared 0 bytes 01000000000000000200000000000000";
        let turn = |stream| {
            let copy = "hipMemcpyDtoDAsync 12 to _ZN6filter4tapsE".to_owned();
            vec![copy, call_on(stream, "hipModuleLaunchKernel", launch), call_on(stream, "hipEventRecord", "")]
        };
        assert_eq!(
            hip.take_calls(&["hipMemcpy", "hipModule", "hipEvent", "hipStreamWait"]),
            [turn(first), vec![call_on(second, "hipStreamWaitEvent", "")], turn(second)].concat()
        );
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
