//! What real kernels do that the dialect must take, or refuse clearly.

use oparg::{Capability, Device, ErrorKind, Grid, OwnedKernel, OwnedOp, Platform, Result};

use crate::common::{assert_refused, devices, emulated_gpus, is_gpu, skip_for_missing_tool, with_amd_gpus};
use crate::support::{assert_compiles_for_gpus, compile, counting, first_device_and_gpus, op_of, run};

fn op(source: &str) -> OwnedOp {
    op_of(&OwnedKernel::hip("k", source).without_prelude(), Grid::new(1, 64), 64)
}

#[track_caller]
pub(crate) fn assert_doubles_everywhere(op: &OwnedOp) {
    let doubled: Vec<_> = counting().iter().map(|x| 2.0 * x).collect();
    for device in first_device_and_gpus() {
        assert_eq!(run(op, device, &counting()).unwrap_or_else(|error| panic!("{error}")), doubled, "on {device}");
    }
    assert_compiles_for_gpus(op, &counting());
}

fn host() -> Device {
    Device::new("host").unwrap()
}

#[test]
fn no_macro_of_an_author_breaks_our_headers() {
    let names = "N P T Rank Index Value Type Size Mask Format Kernel Table Code Rows a b y value lane size count \
                 first bits index launch work block grid params type rows members";
    let defines: String = names.split_whitespace().map(|name| format!("#define {name} 3 + 4\n")).collect();
    let includes = ["hip/hip_runtime.h", "cuda_bf16.h", "cuda_fp8.h", "cooperative_groups.h", "array"];
    let includes = includes.map(|name| format!("#include <{name}>\n")).concat();
    let source = format!(
        "{defines}{includes}__global__ void k(const float* in, float* out) {{
            out[threadIdx.x] = Width * __ldcs(in + threadIdx.x) + (N) - Element;
        }}"
    );
    let kernel = [Platform::Host, Platform::Amd, Platform::Nvidia]
        .into_iter()
        .fold(OwnedKernel::hip("k", source), |kernel, platform| kernel.flag(platform, "-DWidth=2"));
    assert_doubles_everywhere(&op_of(kernel.instantiate(()).define("Element", 7), Grid::new(1, 64), 64));
}

#[test]
fn ndebug_counts_though_our_headers_were_read_early() {
    let source = "#define N 2\n#define NDEBUG\n#include <hip/hip_runtime.h>\n#define Value 0
        __global__ void k(const float* x, float* out) { assert(Value); out[threadIdx.x] = N * x[threadIdx.x]; }";
    assert_eq!(run(&op(source), &host(), &counting()).unwrap()[5], 10.0);
}

#[test]
fn the_gpus_take_what_the_host_takes() {
    assert_doubles_everywhere(&op("#include <hip/hip_fp16.h>
        float undecorated(float x) { return x; }
        __global__ void k(const float* x, float* out) {
            __shared__ float lanes[warpSize];
            const __half one = __float2half(1);
            float sum = undecorated(x[threadIdx.x]) * sizeof lanes / (4 * warpSize);
            sum *= max(one, one);
            if (one > 0 && isfinite(one)) out[threadIdx.x] = sum + min(x[threadIdx.x], 100);
        }"));
    let source = "__global__ void k(const float* x, float* out) { float part[int(x[3])]; out[0] = part[0] = 1; }";
    assert_refused(run(&op(source), &host(), &counting()), &["variable length array"]);
}

#[test]
fn a_kernel_may_bring_its_own_form_of_a_rare_built_in() {
    assert_doubles_everywhere(&op("#ifndef OPARG_NVIDIA
        __device__ float __ldcs(const float* address) { return *address; }
        #endif
        __global__ void k(const float* x, float* out) { __stcs(out + threadIdx.x, 2 * __ldcs(x + threadIdx.x)); }"));
}

#[test]
fn a_vector_attribute_works_or_is_an_error() {
    let copy = |attribute| {
        op(&format!(
            "typedef float Four __attribute__(({attribute}));
            __global__ void k(const float* x, float* out) {{
                if (threadIdx.x < 16) ((Four*)out)[threadIdx.x] = ((const Four*)x)[threadIdx.x];
            }}"
        ))
    };
    for (attribute, name) in [("ext_vector_type(4)", "`ext_vector_type`"), ("vector_size(16)", "`vector_size`")] {
        for device in first_device_and_gpus() {
            match run(&copy(attribute), device, &counting()) {
                Ok(out) => assert_eq!(out, counting(), "{attribute} on {device}"),
                refused => assert_refused(refused, &[name, "would ignore", "float4"]),
            }
        }
        compile(&copy(attribute), "gfx942", &counting()).transpose().unwrap();
        if let Some(outcome) = compile(&copy(attribute), "sm_90", &counting()) {
            assert_refused(outcome, &[name, "would ignore"]);
        }
    }
}

#[test]
fn what_only_a_toolkit_has_is_an_error_that_says_so() {
    let kernel = "__global__ void k(const float* x, float* out) {}";
    let cases = [
        (format!("#include <mma.h>\n{kernel}"), "`mma.h`"),
        (format!("#include <vector>\n{kernel}"), "`vector`"),
        (format!("{kernel}\nvoid launch(float* x) {{ k<<<1, 1>>>(x, x, x); }}"), "host code"),
    ];
    for (source, cause) in cases {
        let on_gpus = ["gfx942", "sm_90"].into_iter().filter_map(|name| compile(&op(&source), name, &counting()));
        for outcome in on_gpus.chain([run(&op(&source), &host(), &counting()).map(drop)]) {
            assert_refused(outcome, &[cause, "Kernel::toolkit"]);
        }
    }
}

#[test]
fn a_host_device_with_warps_takes_its_vendors_path() {
    let chooses = op("__global__ void k(const float* x, float* out) {
        #if defined(__HIP_PLATFORM_AMD__)
            out[0] = __AMDGCN_WAVEFRONT_SIZE;
        #elif defined(__HIP_PLATFORM_NVIDIA__) && defined(__CUDACC__)
            out[0] = 32;
        #else
            out[0] = 1;
        #endif
        }");
    // The host cannot compile this one's path for a GPU, so it takes the other.
    let has_instructions = op("__global__ void k(const float* x, float* out) {
        #if defined(__HIP_PLATFORM_AMD__)
            out[0] = __builtin_amdgcn_readfirstlane(7);
        #else
            out[0] = 7;
        #endif
        }");
    for device in devices() {
        assert_eq!(run(&chooses, device, &counting()).unwrap()[0], device.info().warp_size as f32, "on {device}");
        assert_eq!(run(&has_instructions, device, &counting()).unwrap()[0], 7.0, "on {device}");
    }
}

#[test]
fn a_warp_keeps_in_step_at_volatile_shared_memory() {
    let sums_each_warp = op("__global__ void k(const float* x, float* out) {
            __shared__ volatile float sums[128];
            const int t = threadIdx.x, at = t / warpSize * 2 * warpSize + t % warpSize;
            sums[at] = x[t];
            sums[at + warpSize] = 0;
            __syncthreads();
            for (int step = warpSize / 2; step > 0; step /= 2) sums[at] = sums[at] + sums[at + step];
            if (t == 0) out[0] = sums[0];
        }");
    for device in devices() {
        let expected: f32 = counting()[..device.info().warp_size].iter().sum();
        assert_eq!(run(&sums_each_warp, device, &counting()).unwrap()[0], expected, "on {device}");
    }
}

#[test]
fn a_vendors_own_instructions_work_on_its_gpus() {
    let reverses = op(r#"__global__ void k(const float* x, float* out) {
            __shared__ float tile[64];
        #if defined(__CUDA_ARCH__)
            const unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
            asm volatile("cp.async.ca.shared.global [%0], [%1], 4;\ncp.async.wait_all;" ::"r"(to), "l"(x + threadIdx.x) : "memory");
        #else
            using Four = float __attribute__((vector_size(16)));
            const Four eights = __builtin_amdgcn_mfma_f32_16x16x4f32(1.0f, 2.0f, Four{}, 0, 0, 0);
            tile[threadIdx.x] = x[threadIdx.x] + eights[0] - 8;
        #endif
            __syncthreads();
            out[threadIdx.x] = tile[63 - threadIdx.x];
        }"#);
    let reversed: Vec<_> = counting().into_iter().rev().collect();
    for gpu in devices().iter().filter(|device| is_gpu(device) && !device.info().supports(Capability::Wmma)) {
        assert_eq!(run(&reverses, gpu, &counting()).unwrap(), reversed);
    }
    for architecture in ["gfx942", "sm_90"] {
        compile(&reverses, architecture, &counting()).transpose().unwrap();
    }
    assert_refused(run(&reverses, &host(), &counting()), &["__builtin_amdgcn_mfma"]);
}

#[test]
fn pairs_of_halves_take_one_instruction() {
    let kernel = OwnedKernel::hip(
        "k",
        "#include <cuda_bf16.h>
        template <class Pair> __global__ void k(const Pair* x, Pair* out) { *out = __hfma2(x[0], x[1], x[2]) - x[3]; }",
    );
    let cases = [
        ("sm_90", "__half2", ["fma.rn.f16x2", "sub.rn.f16x2"]),
        ("sm_90", "__nv_bfloat162", ["fma.rn.bf16x2", "sub.rn.bf16x2"]),
        ("sm_80", "__nv_bfloat162", ["fma.rn.bf16x2", "fma.rn.bf16x2"]),
        ("gfx942", "__half2", ["v_pk_fma_f16", "v_pk_add_f16"]),
    ];
    for (architecture, pair, instructions) in cases {
        match oparg_runtime::internal::compile_report(&kernel.instantiate(pair), architecture, true) {
            Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
            report => {
                let assembly = report.unwrap().assembly;
                let converts = ["cvt.", "v_cvt_"].iter().any(|name| assembly.contains(name));
                assert!(instructions.iter().all(|name| assembly.contains(name)) && !converts, "{assembly}");
            }
        }
    }
}

#[test]
fn a_template_argument_may_be_a_macro() {
    let source = "#define N 2
        template <class U, int Gain> __global__ void k(const U* x, U* out) { out[threadIdx.x] = Gain * x[threadIdx.x]; }";
    let kernel = OwnedKernel::hip("k", source).instantiate(("T", "N")).define("T", "float");
    assert_doubles_everywhere(&op_of(kernel, Grid::new(1, 64), 64));
}

#[test]
fn min_and_max_of_two_kinds_of_integer_are_integers() -> Result<()> {
    let source = "__global__ void mixed(const long long* x, long long* out) {
        const int seven = x[0];
        out[0] = min(seven, blockDim.x + 7) / 2 * 2;
        out[1] = min(-seven, blockDim.x);
        out[2] = max(size_t(x[1]), seven);
        out[3] = x[min(short(seven), threadIdx.x)] + max(seven, 2ll) % 4;
    }";
    let (op, odd) = (op_of(&OwnedKernel::hip("mixed", source), Grid::new(1, 1), 4), (1i64 << 53) + 1);
    for device in with_amd_gpus().iter().filter(|device| is_gpu(device) || device.info().warp_size == 1) {
        assert_eq!(run(&op, device, &[7, odd])?, [6, 1, odd, 10], "on {device}");
    }
    assert_compiles_for_gpus(&op, &[7, odd]);
    Ok(())
}

/// Nothing else in this kernel asks for the rare built-ins.
#[test]
fn a_built_in_that_hiprtc_gets_wrong_is_replaced() -> Result<()> {
    let source = "__global__ void average(const int* x, int* out) { *out = __hadd(x[0], x[1]); }";
    let op = op_of(&OwnedKernel::hip("average", source), Grid::new(1, 1), 1);
    emulated_gpus().iter().take(1).try_for_each(|device| run(&op, device, &[0, 48]).map(|out| assert_eq!(out, [24])))
}

#[test]
fn a_host_function_with_a_device_twin_does_not_hide_the_fault() {
    let source = "__host__ inline int twin() { return 1; }
        __device__ inline int twin() { return 2; }
        int unmarked() { return 3; }
        __global__ void calls(const int*, int* out) { *out = twin() + unmarked(); }";
    let op = op_of(&OwnedKernel::hip("calls", source), Grid::new(1, 1), 1);
    if let Some(planned) = compile(&op, "gfx942", &[0]) {
        assert_refused(planned, &["unmarked", "__host__ function"]);
    }
}
