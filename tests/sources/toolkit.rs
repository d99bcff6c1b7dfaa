//! Whole files, built by a vendor's compiler. Each runs on that vendor's GPU if there is one, and is compiled in any case.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use oparg::{
    Bundle, DataType, Device, ErrorKind, Grid, Kernel, OwnedKernel, OwnedOp, Platform, Result, TensorRef, op_attr,
    op_input, op_output,
};
use oparg_testing::internal::tries_everything;
use tempfile::TempDir;

use crate::child;
use crate::common::{assert_refused, devices, skip, skip_for_missing_tool};
use crate::includes::write;
use crate::support::{counting, op_of, run};

const VENDORS: [(Platform, &str); 2] = [(Platform::Amd, "gfx942"), (Platform::Nvidia, "sm_90")];

fn declare(folder: &Path, name: &str, source: &str) -> OwnedKernel {
    write(folder, "whole.cu", source);
    OwnedKernel::toolkit(name, folder.join("whole.cu").to_str().unwrap())
}

/// Plans the op, which compiles its kernel. `None` if the toolkit is missing.
fn plan(op: &OwnedOp, architecture: &str, dtype: DataType) -> Option<Result<()>> {
    let device = Device::new(&format!("null:{architecture}")).unwrap();
    match op.get_workspace_size(&device, op_input!(device.zeros(dtype, &[64]).unwrap())) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            // `scripts/tools` cannot always get AMD's.
            if architecture.starts_with("gfx") {
                skip(&error.to_string())
            } else {
                skip_for_missing_tool(&error.to_string())
            }
            None
        }
        planned => Some(planned.map(drop)),
    }
}

/// What the op gives on each GPU of the platform, or nothing if there is none.
fn results(op: &OwnedOp, (platform, architecture): (Platform, &str)) -> Vec<Vec<f32>> {
    let gpus = devices().iter().filter(|device| device.info().platform == platform);
    let results: Vec<_> = gpus.map(|gpu| run(op, gpu, &counting()).unwrap_or_else(|error| panic!("{error}"))).collect();
    if results.is_empty()
        && let Some(Err(error)) = plan(op, architecture, DataType::F32)
    {
        panic!("{error}");
    }
    results
}

#[test]
fn a_file_may_use_its_vendors_own_headers() {
    for (vendor, source) in
        VENDORS.into_iter().zip([include_str!("amd_libraries.hip"), include_str!("nvidia_libraries.cu")])
    {
        let folder = TempDir::new().unwrap();
        let op = op_of(&declare(folder.path(), "libraries::all", source), Grid::new(1, 64), 5);
        for out in results(&op, vendor) {
            // The sum of 0 to 63, that of 16 to 31, 17 in fp8, a product of matrices, and a random number.
            assert_eq!(out[..4], [2016.0, 376.0, 16.0, 8.0]);
            assert!(out[4] > 0.0 && out[4] <= 1.0, "{out:?}");
        }
    }
}

#[test]
fn the_manuals_file_works_whole() {
    let source = include_str!("../../docs/porting.md").split("```").nth(1).unwrap().strip_prefix("cpp").unwrap();
    assert!(source.contains(include_str!("../../docs/row_sums.hip")), "the page and the file beside it differ");
    let folder = TempDir::new().unwrap();
    let kernel = declare(folder.path(), "row_sums", source);
    let op = OwnedOp::new("row_sums", "x: Tensor => out: Tensor", move |args, plan| {
        let (x, out): (TensorRef, _) = (args.input(0)?, plan.output(0, &[2], DataType::F32)?);
        // SAFETY: `x` has two rows of 32.
        unsafe { plan.launch(kernel.instantiate(64), Grid::new(2, 64), (op_input!(x), op_output!(out), op_attr!(32))) }
    });
    let op = op.unwrap();
    for out in VENDORS.into_iter().flat_map(|vendor| results(&op, vendor)) {
        assert_eq!(out, [496.0, 1520.0]);
    }
    assert_refused(run(&op, &Device::new("host").unwrap(), &counting()), &["`row_sums<64>`", "not on the host"]);
}

#[test]
fn arguments_are_checked_against_the_vendors_types() {
    let folder = TempDir::new().unwrap();
    let kernel = declare(
        folder.path(),
        "k",
        "#define N 1\n#define T float\ntemplate <class U> static __global__ void k(const U* x, U* out) {}",
    );
    for (_, architecture) in VENDORS {
        for dtype in [DataType::F8E5M2].into_iter().chain(tries_everything().then_some(DataType::BF16)) {
            let op = op_of(kernel.instantiate(dtype), Grid::new(1, 1), 1);
            let Some(planned) = plan(&op, architecture, dtype) else { break };
            planned.unwrap_or_else(|error| panic!("{error}"));
            assert_refused(plan(&op, architecture, DataType::F32).unwrap(), &[&format!("const {dtype}*"), "f32"]);
        }
    }
}

#[test]
fn a_missing_toolkit_or_file_is_named() {
    static ABSENT: Kernel = Kernel::toolkit("k", "/nonexistent/k.cu");
    let op = OwnedOp::new("absent", "x: Tensor => out: Tensor", |_, plan| {
        // SAFETY: there is no kernel to run.
        unsafe { plan.launch(&ABSENT, Grid::new(1, 1), ()) }
    });
    let op = op.unwrap();
    if !child::is_child() {
        plan(&op, "sm_90", DataType::F32)
            .into_iter()
            .for_each(|it| assert_refused(it, &["cannot read /nonexistent/k.cu"]));
        return child::assert_passes(
            child::command().envs(["OPARG_HIPCC", "OPARG_NVCC"].map(|name| (name, "/nonexistent/cc"))).spawn(),
        );
    }
    for (architecture, words) in
        [("gfx942", ["install ROCm's hipcc", "OPARG_HIPCC"]), ("sm_90", ["install the CUDA toolkit", "OPARG_NVCC"])]
    {
        assert_refused(run(&op, &Device::new(&format!("null:{architecture}")).unwrap(), &counting()), &words);
    }
}

/// The child's nvcc is a script that counts its compiles, and its cache is empty.
#[test]
fn the_cache_and_bundles_follow_every_included_file() {
    if !child::is_child() {
        let Ok(nvcc) = std::env::var("OPARG_NVCC") else { return skip_for_missing_tool("OPARG_NVCC is not set") };
        let folder = TempDir::new().unwrap();
        write(
            folder.path(),
            "nvcc",
            &format!("#!/bin/sh\n[ \"$1\" = --version ] || echo >>\"$0.runs\"\nexec {nvcc} \"$@\"\n"),
        );
        fs::set_permissions(folder.path().join("nvcc"), fs::Permissions::from_mode(0o700)).unwrap();
        let mut command = child::command();
        command.env("OPARG_NVCC", folder.path().join("nvcc")).env("OPARG_CACHE_DIR", folder.path().join("cache"));
        return child::assert_passes(command.spawn());
    }
    let compiles = || fs::read(std::env::var("OPARG_NVCC").unwrap() + ".runs").unwrap().len();
    let folder = tempfile::Builder::new().prefix("a $(b) `c' ").tempdir().unwrap();
    let source = "#define HEADER <types.h>\n#include HEADER\n__global__ void k(const Real* x, Real* out) {}";
    let kernel = declare(folder.path(), "k", source);
    // Each is a new kernel, as in a new process.
    let op =
        || op_of(&kernel.clone().include_folder(folder.path().join("include").to_str().unwrap()), Grid::new(1, 1), 1);
    for (real, dtype, expected) in
        [("float", DataType::F32, 1), ("float", DataType::F32, 1), ("double", DataType::F64, 2)]
    {
        write(folder.path(), "include/types.h", &format!("using Real = {real};"));
        plan(&op(), "sm_90", dtype).unwrap().unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(compiles(), expected);
    }

    let mut bundle = Bundle::new();
    bundle
        .add("sm_90", |device| op().get_workspace_size(device, op_input!(device.zeros(DataType::F64, &[1])?)).map(drop))
        .unwrap();
    assert!(bundle.to_string().contains("k in whole.cu"), "{bundle}");
    // SAFETY: it was just made.
    unsafe { Bundle::from_bytes(&bundle.to_bytes()).unwrap().install() };
    write(folder.path(), "whole.cu", "__global__ void k(const int* x, int* out) {}");
    plan(&op(), "sm_90", DataType::I32).unwrap().unwrap();
    fs::remove_dir_all(folder.path()).unwrap();
    plan(&op(), "sm_90", DataType::F64).unwrap().unwrap();
    assert_eq!(compiles(), 3);
}
