//! TMA descriptors, and the instructions that only `sm_90a` has.

use oparg::DataType::F32;
use oparg::{
    Capability, Device, Fields, Grid, Kernel, Op, PlanArgs, Planner, Result, Scalar, ScalarRef, Stream, TensorMap,
    TensorRef, op_attr, op_input, op_output,
};

use crate::common::{assert_refused, devices, skip};
use crate::support::{assert_follows_its_arguments, assert_holds, compile_for, counting};

/// Each block loads a tile of 4 × 8, scales it, and stores it.
const SOURCE: &str = r#"
    struct alignas(64) Map { unsigned long long opaque[16]; };
    struct Job { float scale; Map to; };

    __device__ void scale_tile(const Map* from, const Job& job) {
        __shared__ alignas(128) float tile[32];
        __shared__ unsigned long long barrier;
        const unsigned data = __cvta_generic_to_shared(tile), flag = __cvta_generic_to_shared(&barrier);
        const int column = 8 * blockIdx.x, row = 4 * blockIdx.y;
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;" : : "r"(flag) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 128;" : : "r"(flag) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     : : "r"(data), "l"(from), "r"(column), "r"(row), "r"(flag) : "memory");
        for (int done = 0; !done;) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                         : "=r"(done) : "r"(flag) : "memory");
        }
        for (int i = 0; i < 32; ++i) tile[i] = job.scale * tile[i] + 1;
        asm volatile("fence.proxy.async; cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     : : "l"(&job.to), "r"(column), "r"(row), "r"(data) : "memory");
    }
    __global__ void by_value(const __grid_constant__ Map from, const __grid_constant__ Job job) {
        scale_tile(&from, job);
    }
    __global__ void by_pointer(const Map* from, const __grid_constant__ Job job) { scale_tile(from, job); }
"#;

static BY_VALUE: Kernel = Kernel::hip("by_value", SOURCE).without_prelude();
static BY_POINTER: Kernel = Kernel::hip("by_pointer", SOURCE).without_prelude();

/// Reads 6 rows of 12 out of an 8 × 16 input, and writes all of an 8 × 16 output.
fn plan_tiles(kernel: &'static Kernel, args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
    let from = TensorMap::new(x.reshape(&[8, 16])?.narrow(0, 1, 6)?.narrow(1, 4, 12)?, &[4, 8]).l2_promotion(128);
    let to = TensorMap::new(plan.output(0, &[128], F32)?.reshape(&[8, 16])?, &[4, 8]);
    let job = Fields::new().input("scale", scale).output("to", to);
    // SAFETY: the descriptors keep every copy inside its view.
    unsafe { plan.launch(kernel, Grid::xyz([2, 2, 1], [1; 3]), (op_input!(from), op_attr!(job))) }
}

fn on_gpus_with(capability: Capability, test: impl Fn(&Device, &Stream) -> Result<()>) {
    let able: Vec<_> = devices().iter().filter(|device| device.info().supports(capability)).collect();
    if able.is_empty() {
        skip(&format!("no device has {capability:?}, so it only compiles"));
    }
    able.into_iter().for_each(|device| test(device, &device.stream().unwrap()).unwrap());
    compile_for(&["sm_90"], test);
}

#[test]
fn a_tensor_map_follows_its_view_as_a_parameter_a_field_and_through_a_pointer() {
    let ops: [&Op; 2] =
        [op!(|args, plan| plan_tiles(&BY_VALUE, args, plan)), op!(|args, plan| plan_tiles(&BY_POINTER, args, plan))];
    let reference = |x: &[f32], scale: f32| {
        let read =
            |row: usize, column: usize| if row < 6 && column < 12 { x[16 * (row + 1) + column + 4] } else { 0.0 };
        (0..128).map(|at| scale * read(at / 16, at % 16) + 1.0).collect()
    };
    on_gpus_with(Capability::TensorMaps, |_, stream| {
        ops.iter().try_for_each(|op| assert_follows_its_arguments(op, stream, 128, reference))
    });
}

#[test]
fn a_tensor_map_that_breaks_a_rule_is_refused_by_that_rule() {
    let op = op!(|args, plan| {
        let x: TensorRef = args.input(0)?;
        let map = match args.attr(0)? {
            "rank" => TensorMap::new(x, &[8]),
            "transposed" => TensorMap::new(x.transpose(0, 1)?, &[4, 4]),
            "misaligned" => TensorMap::new(x.narrow(1, 1, 8)?, &[4, 8]),
            "stride" => TensorMap::new(x.as_strided(&[4, 8], &[9, 1], 0)?, &[4, 8]),
            "large" => TensorMap::new(x, &[257, 8]),
            "narrow" => TensorMap::new(x, &[4, 2]),
            "wide" => TensorMap::new(x, &[4, 16]).swizzle(32),
            "swizzle" => TensorMap::new(x, &[4, 4]).swizzle(48),
            "steps" => TensorMap::new(x, &[4, 4]).steps(&[9, 1]),
            _ => TensorMap::new(x, &[4, 8]),
        };
        probe!(plan, "struct Map { char bytes[128]; }; __global__ void probe(Map) {}", op_input!(map))
    });
    let host = Device::new("host").unwrap();
    let x = counting(&host, &[8, 16]);
    let refused = |how: &str, words| assert_refused(op.get_workspace_size(&host, (op_input!(x), op_attr!(how))), words);
    refused("rank", &["parameter 0", "of its view's rank", "`a` is"]);
    refused("transposed", &["a last stride of 1"]);
    refused("misaligned", &["aligned to 16 bytes"]);
    refused("stride", &["multiples of 16 bytes"]);
    refused("large", &["1 to 256"]);
    refused("narrow", &["rows are a multiple of 16 bytes"]);
    refused("wide", &["fit in its swizzle"]);
    refused("swizzle", &["[0, 32, 64, 128], found 48"]);
    refused("steps", &["steps of 1 to 8"]);
    refused("", &["host has no tensor maps"]);
}

#[test]
fn hoppers_own_instructions_need_no_flag() {
    static KERNEL: Kernel = Kernel::hip(
        "fenced",
        r#"__global__ void fenced(const float* x, float scale, float* out) {
            asm volatile("wgmma.fence.sync.aligned;");
            if (threadIdx.x == 0) *out = scale * x[1];
        }"#,
    );
    let op = op!(|args, plan| {
        let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
        let out = plan.output(0, &[1], F32)?;
        // SAFETY: one thread writes one element.
        unsafe { plan.launch(&KERNEL, Grid::new(1, 128), (op_input!(x, scale), op_output!(out))) }
    });
    on_gpus_with(Capability::WarpgroupMma, |device, stream| {
        op.run(stream, op_input!(counting(device, &[2]), Scalar::from(3.0))).map(|out| assert_holds(&out[0], &[3.0]))
    });
}
