//! Cooperative and cluster launches, and what a planner can ask about a kernel and a device.

use std::cell::Cell;

use oparg::DataType::F32;
use oparg::{
    Capability, Device, Grid, Instance, Kernel, KernelInfo, Op, OwnedOp, Planner, Result, Scalar, ScalarRef, TensorRef,
    op_attr, op_input, op_memset, op_output, op_workspace,
};

use crate::common::{assert_refused, on_each_device};
use crate::support::{assert_follows_its_arguments, assert_holds, compile_for, counting, run_and_compile};

/// Each round adds the next block's values to a block's own, through shared memory.
static ROTATE: Kernel = Kernel::hip(
    "rotate",
    "#include <oparg/grid.h>
    __global__ void rotate(const float* x, float scale, float* out, float* posted) {
        __shared__ float kept[64];
        const int block = blockIdx.y * gridDim.x + blockIdx.x, blocks = gridDim.x * gridDim.y;
        const int at = block * blockDim.x + threadIdx.x, next = (at + blockDim.x) % (blocks * blockDim.x);
        kept[threadIdx.x] = scale * x[at];
        for (int round = 0; round < 3; ++round) {
            posted[at] = kept[threadIdx.x];
            oparg::grid_sync();
            kept[threadIdx.x] += posted[next];
            oparg::grid_sync();
        }
        out[at] = kept[threadIdx.x];
    }",
);

fn rotate(plan: &mut Planner, x: TensorRef, scale: ScalarRef, grid: Grid) -> Result<()> {
    let (out, posted) = (plan.output(0, x.dims(), F32)?, plan.temporary(F32, x.dims())?);
    // SAFETY: each test gives one element for each thread.
    unsafe { plan.launch(&ROTATE, grid, (op_input!(x, scale), op_output!(out), op_workspace!(posted))) }
}

/// Three rounds give binomial weights.
fn rotated(x: &[f32], scale: f32, threads: usize) -> Vec<f32> {
    let term = |at: usize| (0..4).map(move |hop| [1.0, 3.0, 3.0, 1.0][hop] * scale * x[(at + hop * threads) % x.len()]);
    (0..x.len()).map(|at| term(at).sum()).collect()
}

#[test]
fn a_grid_barrier_orders_all_blocks() {
    let op = op!(|args, plan| {
        rotate(plan, args.input(0)?, args.input(1)?, Grid::xyz([3, 2, 1], [40, 1, 1]).cooperative())
    });
    let test = |_: &_, stream: &_| assert_follows_its_arguments(op, stream, 240, |x, scale| rotated(x, scale, 40));
    on_each_device(test);
    compile_for(&["gfx942", "gfx1100", "sm_90"], test);
}

#[test]
fn a_cooperative_grid_may_fill_the_device_but_no_more() {
    let op = op!([x: Tensor, scale: Scalar, extra: Int => out: Tensor], |args, plan| {
        let occupancy = plan.occupancy(&ROTATE, Grid::new(0, 64))?;
        let multiprocessors = plan.device().info().multiprocessors;
        assert_eq!(occupancy.resident_blocks, occupancy.blocks_per_multiprocessor * multiprocessors);
        let blocks = occupancy.resident_blocks + args.attr::<usize>(0)?;
        let x = args.input::<TensorRef>(0)?.narrow(0, 0, 64 * blocks)?;
        rotate(plan, x, args.input(1)?, Grid::new(blocks, 64).cooperative())
    });
    on_each_device(|device, stream| {
        let x = counting(device, &[1 << 19]);
        let call = |extra: usize| op.run(stream, (op_input!(x, Scalar::from(1.0)), op_attr!(extra)));
        let out = call(0)?.remove(0);
        assert_holds(&out, &rotated(&x.to_vec::<f32>()?[..out.len()], 1.0, 64));
        let limit = format!("only {} of these can be resident", out.len() / 64);
        assert_refused(call(1), &["kernel `rotate`", "a cooperative grid has", &limit]);
        Ok(())
    });
}

#[test]
fn blocks_of_a_cooperative_launch_can_spin_on_each_other() {
    static SPIN: Kernel = Kernel::hip(
        "spin",
        "__global__ void spin(float* out) {
            if (threadIdx.x != 0) return;
            atomicAdd(out, 1.0f);
            while (atomicAdd(out, 0.0f) < gridDim.x) {}
            out[1 + blockIdx.x] = atomicAdd(out, 0.0f);
        }",
    );
    let op = op!(|_, plan| {
        let out = plan.output(0, &[6], F32)?;
        // SAFETY: there is a counter, and an element for each block.
        unsafe { plan.launch(&SPIN, Grid::new(5, 2).cooperative(), (op_memset!(out), op_output!(out))) }
    });
    run_and_compile(&[], |_, stream| op.run(stream, ()).map(|out| assert_holds(&out[0], &[5.0; 6])));
}

#[test]
fn the_host_reports_a_grid_barrier_in_an_ordinary_launch() {
    let op = op!(|args, plan| rotate(plan, args.input(0)?, args.input(1)?, Grid::new(2, 1)));
    let host = Device::new("host").unwrap();
    let called = op.run(&host.stream().unwrap(), op_input!(counting(&host, &[2]), Scalar::from(1.0)));
    assert_refused(called, &["kernel `rotate`", "needs `Grid::cooperative`"]);
}

/// Each block reads the shared memory of the next one in its cluster.
static NEIGHBOURS: Kernel = Kernel::hip(
    "neighbours",
    "template <int Width> __global__ void ATTRIBUTE neighbours(const float* x, float scale, float* out) {
        __shared__ float own[2];
        const int at = 2 * (blockIdx.y * gridDim.x + blockIdx.x) + threadIdx.x;
        const unsigned rank = __clusterRelativeBlockRank();
        own[threadIdx.x] = scale * x[at];
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
        const float* next = (const float*)__cluster_map_shared_rank(own, (rank + 1) % __clusterSizeInBlocks());
        out[at] = next[threadIdx.x] + 1000 * rank + 10000 * __clusterIdx().x;
        __cluster_barrier_arrive();
        __cluster_barrier_wait();
    }",
);

fn neighbours(args: &oparg::PlanArgs, plan: &mut Planner, attribute: &str, grid: Grid) -> Result<()> {
    let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
    let (kernel, out) = (NEIGHBOURS.instantiate(2).define("ATTRIBUTE", attribute), plan.output(0, x.dims(), F32)?);
    // SAFETY: each test gives two elements for each block.
    unsafe { plan.launch(kernel, grid, (op_input!(x, scale), op_output!(out))) }
}

const FIXED: &str = "__cluster_dims__(Width, 4 / Width, 1)";

fn grid_of(along_x: usize) -> Grid {
    Grid::xyz([along_x, 2, 1], [2, 1, 1])
}

#[test]
fn blocks_of_a_cluster_share_memory_whether_the_grid_or_the_kernel_says_its_size() {
    let ops: [&Op; 3] = [
        op!(|args, plan| neighbours(args, plan, "", grid_of(6).cluster([2, 2, 1]))),
        op!(|args, plan| neighbours(args, plan, "", grid_of(6).cluster([2, 2, 1]).cooperative())),
        op!(|args, plan| neighbours(args, plan, FIXED, grid_of(6))),
    ];
    let reference = |x: &[f32], scale: f32| {
        let mut out = vec![0.0; 24];
        for cluster in 0..3 {
            let blocks = [0, 1, 6, 7].map(|block| 2 * cluster + block);
            for (rank, thread) in (0..4).flat_map(|rank| [(rank, 0), (rank, 1)]) {
                let next = x[2 * blocks[(rank + 1) % 4] + thread];
                out[2 * blocks[rank] + thread] = scale * next + (1000 * rank + 10000 * cluster) as f32;
            }
        }
        out
    };
    let test = |device: &Device, stream: &_| {
        let x = counting(device, &[24]);
        let refused = |attribute: &'static str, grid: Grid, words| {
            let planner = move |args: &oparg::PlanArgs, plan: &mut Planner| neighbours(args, plan, attribute, grid);
            let op = OwnedOp::new("probe", "x: Tensor, scale: Scalar => out: Tensor", planner).unwrap();
            assert_refused(op.get_workspace_size(device, op_input!(x, Scalar::from(1.0))), words);
        };
        if !device.info().supports(Capability::Clusters) {
            if device.info().platform == oparg::Platform::Host {
                refused("", grid_of(6).cluster([2, 1, 1]), &["has no clusters"]);
            }
            return Ok(());
        }
        ops.iter().try_for_each(|op| assert_follows_its_arguments(op, stream, 24, reference))?;
        refused("", grid_of(5).cluster([2, 1, 1]), &["clusters of [2, 1, 1] do not divide the grid of [5, 2, 1]"]);
        refused(FIXED, grid_of(5), &["clusters of [2, 2, 1] do not divide"]);
        refused(FIXED, grid_of(6).cluster([3, 1, 1]), &["`__cluster_dims__` of [2, 2, 1]", "[3, 1, 1]"]);
        refused("", grid_of(32).cluster([32, 1, 1]), &["has 32 blocks, but must have 1 to"]);
        refused("", grid_of(6).cluster([0, 1, 1]), &["has 0 blocks"]);
        Ok(())
    };
    on_each_device(test);
    compile_for(&["sm_90"], test);
}

#[test]
fn a_cluster_may_be_as_large_as_the_device_says() {
    let op = op!(|args, plan| {
        let blocks = plan.device().info().max_cluster_blocks;
        neighbours(args, plan, "", Grid::new(blocks, 2).cluster([blocks, 1, 1]))
    });
    run_and_compile(&[], |device, stream| {
        if !device.info().supports(Capability::Clusters) {
            return Ok(());
        }
        let count = 2 * device.info().max_cluster_blocks;
        let value = |x: &[f32], scale: f32, at: usize| scale * x[(at + 2) % count] + (at / 2 * 1000) as f32;
        assert_follows_its_arguments(op, stream, count, |x, scale| (0..count).map(|at| value(x, scale, at)).collect())
    });
}

fn info_of(device: &Device, kernel: Instance) -> Result<KernelInfo> {
    thread_local!(static FOUND: Cell<Option<KernelInfo>> = const { Cell::new(None) });
    let op =
        OwnedOp::new("ask", "", move |_, plan| plan.kernel_info(kernel.clone()).map(|info| FOUND.set(Some(info))))?;
    op.get_workspace_size(device, ()).map(|_| FOUND.take().unwrap())
}

#[test]
fn a_kernels_registers_spills_and_shared_memory_are_read_from_its_binary() {
    static KERNEL: Kernel = Kernel::hip(
        "uses",
        "template <int Shared, int Local, int Live> __global__ void __launch_bounds__(128) uses(float* out, int at) {
            __shared__ float shared[Shared];
            float local[Local], live[Live];
            for (int i = 0; i < Local; ++i) local[i] = out[i];
            if (Local > 1) local[at] = 0;
        #pragma unroll
            for (int i = 0; i < Live; ++i) live[i] = ((volatile float*)out)[i + threadIdx.x];
            shared[threadIdx.x] = local[Local > 1 ? threadIdx.x : 0];
            __syncthreads();
        #pragma unroll
            for (int i = 0; i < Live; ++i) ((volatile float*)out)[i] = live[i] * shared[at];
        }",
    );
    run_and_compile(&["gfx942", "sm_80", "sm_90"], |device, _| {
        let [lean, heavy] = [(100, 1, 1), (300, 500, 64)].map(|sizes| info_of(device, KERNEL.instantiate(sizes)));
        let (lean, heavy) = (lean?, heavy?);
        if device.info().platform == oparg::Platform::Host {
            assert_eq!((heavy.registers, heavy.max_threads_per_block), (0, 1024));
            return Ok(());
        }
        assert_eq!((lean.static_shared_memory, heavy.static_shared_memory), (400, 1200), "on {device}");
        assert_eq!((lean.spilled_bytes, lean.max_threads_per_block), (0, 128), "on {device}");
        assert!((2000..2100).contains(&heavy.spilled_bytes), "{heavy:?} on {device}");
        assert!((1..32).contains(&lean.registers) && heavy.registers > 64, "{lean:?} {heavy:?} on {device}");
        Ok(())
    });
}

#[test]
fn flags_can_differ_by_architecture() {
    const SOURCE: &str = "__global__ void __launch_bounds__(BASE + EXTRA) bounded() {}";
    static KERNEL: Kernel = Kernel::hip("bounded", SOURCE)
        .without_prelude()
        .flags(&[(oparg::Platform::Nvidia, "-DBASE=64")])
        .architecture_flags(&[("sm_80", "-DEXTRA=32"), ("sm_90a", "-DEXTRA=64")]);
    let owned = oparg::OwnedKernel::hip("bounded", SOURCE).without_prelude().flag(oparg::Platform::Nvidia, "-DBASE=64");
    let owned = owned.architecture_flag("sm_80", "-DEXTRA=32").architecture_flag("sm_90", "-DEXTRA=64");
    for (architecture, threads) in [("sm_80", 96), ("sm_90", 128)] {
        compile_for(&[architecture], |device, _| {
            assert_eq!(info_of(device, KERNEL.instantiate(()))?.max_threads_per_block, threads);
            assert_eq!(info_of(device, owned.instantiate(()))?.max_threads_per_block, threads);
            Ok(())
        });
    }
}

#[test]
fn devices_say_what_they_can_do() {
    use Capability::{AsyncCopy, Clusters, Mfma, TensorMaps, WarpMma, WarpgroupMma, Wmma};
    let all = [Clusters, TensorMaps, AsyncCopy, WarpMma, WarpgroupMma, Mfma, Wmma];
    let cases: [(_, &[_]); 9] = [
        ("null:sm_75", &[]),
        ("null:sm_89", &[AsyncCopy, WarpMma]),
        ("null:sm_90a", &[Clusters, TensorMaps, AsyncCopy, WarpMma, WarpgroupMma]),
        ("null:sm_120", &[Clusters, TensorMaps, AsyncCopy, WarpMma]),
        ("null:gfx90a", &[Mfma]),
        ("null:gfx1030", &[]),
        ("null:gfx1201", &[Wmma]),
        ("host-warp32", &[Clusters]),
        ("host-warp64", &[]),
    ];
    for (name, expected) in cases {
        let info = Device::new(name).unwrap().info();
        assert_eq!(all.into_iter().filter(|&own| info.supports(own)).collect::<Vec<_>>(), expected, "on {name}");
    }
    assert_eq!(Device::new("null:sm_90a").unwrap().info().architecture, "sm_90");
    assert_eq!(Device::new("null:gfx90a").unwrap().info().architecture, "gfx90a");
}
