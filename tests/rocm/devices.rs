//! What HIP says of its GPUs, what its compiler takes, and kernels that fail.

use oparg::{Bundle, Device, ErrorKind, Grid, Platform, Result, op_input};
use oparg_runtime::inventory::TOOLS;

use crate::common::assert_refused;
use crate::{child, emulated, op_of};

fn is_rocm_7() -> bool {
    std::env::var("OPARG_HIP_LIBRARY").unwrap().ends_with(".so.7")
}

#[test]
fn compute_units_are_counted_alike_on_cdna_and_rdna() -> Result<()> {
    let Some(first) = emulated() else { return Ok(()) };
    assert_eq!(Device::new("auto")?, first);
    for (device, architecture, warp_size) in [(first, "gfx942", 64), (Device::new("hip:1")?, "gfx1100", 32)] {
        let info = device.info();
        assert_eq!((info.platform, &*info.architecture, info.warp_size), (Platform::Amd, architecture, warp_size));
        assert_eq!(info.model, format!("Emulated {architecture}"));
        assert_eq!((info.multiprocessors, info.max_shared_memory, info.total_memory), (12, 64 << 10, 1 << 30));
        assert_eq!((info.max_threads_per_block, info.max_block), (1024, [1024; 3]));
    }
    assert_refused(Device::new("hip:2"), &["there is no AMD GPU number 2", "reports 2"]);
    Ok(())
}

#[test]
fn the_count_holds_when_hip_is_told_not_to_pair_compute_units() {
    if child::is_child() {
        assert_eq!(Device::new("hip:1").unwrap().info().multiprocessors, 12);
    } else if emulated().is_some() {
        child::assert_passes(child::command().env("GPU_ENABLE_WGP_MODE", "0").spawn());
    }
}

/// HIP refuses a launch of more blocks than it finds room for, so ours must be its own number.
#[test]
fn the_largest_cooperative_grid_on_rdna_is_one_that_hip_takes() -> Result<()> {
    let Some(_) = emulated() else { return Ok(()) };
    let device = Device::new("hip:1")?;
    let (stream, x) = (device.stream()?, device.tensor(&[1], &[0])?);
    let run = |blocks| op_of("out[0] = gridDim.x;", Grid::new(blocks, 1024).cooperative()).run(&stream, op_input!(x));
    let refusal = run(1000).unwrap_err().to_string();
    let most = refusal.split_once("but only ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(run(most)?[0].to_vec::<i32>()?, [most as i32]);
    Ok(())
}

#[test]
fn a_new_thread_can_run_on_the_second_gpu() -> Result<()> {
    let Some(_) = emulated() else { return Ok(()) };
    let (device, op) = (Device::new("hip:1")?, op_of("out[0] = x[0] + warpSize;", Grid::new(1, 1)));
    let (stream, x) = (device.stream()?, device.tensor(&[1], &[100])?);
    let outputs = std::thread::scope(|scope| scope.spawn(|| op.run(&stream, op_input!(x))).join().unwrap())?;
    assert_eq!(outputs[0].to_vec::<i32>()?, [132]);
    Ok(())
}

#[test]
fn narrow_masks_and_a_constant_warp_size_work_on_each_release() -> Result<()> {
    let Some(first) = emulated() else { return Ok(()) };
    let statements = "
        __shared__ int held[warpSize];
        held[threadIdx.x] = x[threadIdx.x];
        __syncwarp(0xffffffff);
        const int own = held[15 - threadIdx.x];
        out[threadIdx.x] = __shfl_xor_sync(0xffff, own, 1) + 100 * __shfl_sync(-1, own, 3) + 10000 * __AMDGCN_WAVEFRONT_SIZE;";
    for (device, wave) in [(first, 64), (Device::new("hip:1")?, 32)] {
        let x = device.tensor(&[16], &Vec::from_iter(0..16))?;
        let found = op_of(statements, Grid::new(1, 16)).run(&device.stream()?, op_input!(x))?[0].to_vec::<i32>()?;
        assert_eq!(found, Vec::from_iter((0..16).map(|lane| 15 - (lane ^ 1) + 1200 + 10000 * wave)));
    }
    Ok(())
}

#[test]
fn a_reduction_gives_each_lane_its_groups_result() -> Result<()> {
    let Some(first) = emulated() else { return Ok(()) };
    let statements = "
        const int at = blockIdx.x * 64 + threadIdx.x, lanes = min(1 << blockIdx.x, oparg::warp_size);
        out[at] = oparg::warp_reduce(x[at], oparg::Sum(), lanes) - (oparg::warp_reduce((long long)x[at] << 32, oparg::Max(), lanes) >> 32);";
    let values: Vec<i32> = (0..7 * 64).map(|at| at * 7919 % 1009).collect();
    for device in [first, Device::new("hip:1")?] {
        let x = device.tensor(&[values.len()], &values)?;
        let found = op_of(statements, Grid::new(7, 64)).run(&device.stream()?, op_input!(x))?[0].to_vec::<i32>()?;
        for (at, found) in found.into_iter().enumerate() {
            let lanes = device.info().warp_size.min(1 << (at / 64));
            let group = &values[at / lanes * lanes..][..lanes];
            assert_eq!(found, group.iter().sum::<i32>() - group.iter().max().unwrap(), "at {at} on {device}");
        }
    }
    Ok(())
}

#[test]
fn a_reduction_that_one_lane_uses_still_covers_the_wave() -> Result<()> {
    let Some(first) = emulated() else { return Ok(()) };
    let statements = "
        const long long sum = oparg::warp_reduce((long long)x[threadIdx.x], oparg::Sum());
        if (threadIdx.x == 0) out[0] = sum + (sum >> 32);";
    let values: Vec<i32> = (1..=64).collect();
    for device in [first, Device::new("hip:1")?] {
        let x = device.tensor(&[64], &values)?;
        let found = op_of(statements, Grid::new(1, 64)).run(&device.stream()?, op_input!(x))?[0].to_vec::<i32>()?;
        assert_eq!(found[0], values[..device.info().warp_size].iter().sum::<i32>(), "on {device}");
    }
    Ok(())
}

#[test]
fn the_compiler_is_named_for_its_release_and_asked_what_it_knows() -> Result<()> {
    let Some(_) = emulated() else { return Ok(()) };
    let (name, _) = TOOLS.iter().find(|(tool, _)| *tool == "hiprtc").unwrap().1()?;
    assert_eq!(name, if is_rocm_7() { "hiprtc of ROCm 7.2" } else { "hiprtc of ROCm 6.3" });
    let op = op_of("out[0] = 1;", Grid::new(1, 1));
    for architecture in ["gfx950", "gfx1101", "gfx1151", "gfx1200"] {
        let calls = |device: &Device| op.get_workspace_size(device, op_input!(device.tensor(&[1], &[0])?)).map(drop);
        let added = Bundle::new().add(architecture, calls);
        if architecture == "gfx950" && !is_rocm_7() {
            assert_eq!(added.as_ref().unwrap_err().kind(), ErrorKind::Unavailable);
            assert_refused(added, &["hiprtc of ROCm 6.3 does not know gfx950"]);
        } else {
            added?;
        }
    }
    Ok(())
}

fn assert_debugging_names_the_step(statements: &str) {
    if child::is_child() {
        let device = Device::new("hip:0").unwrap();
        let x = device.tensor(&[1], &[1 << 28]).unwrap();
        op_of(statements, Grid::new(1, 1)).run(&device.stream().unwrap(), op_input!(x)).unwrap();
    } else if emulated().is_some() {
        let output = child::command().env("OPARG_DEBUG", "1").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains("probe: step 0"), "{errors}");
    }
}

#[test]
fn debugging_names_a_step_that_traps() {
    assert_debugging_names_the_step("if (x[0]) __trap();");
}

#[test]
fn debugging_names_a_step_that_reads_a_bad_address() {
    assert_debugging_names_the_step("out[0] = x[-(long long)x[0] * 1024];");
}
