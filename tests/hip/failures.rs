//! Each call to the driver, the compiler and the matrix library fails in turn.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};

use oparg::{
    DataType, Device, ErrorKind, Geometry, Group, Kernel, PlanCache, Result, Scalar, Stream, Workspace, op_input,
    op_output, ops,
};

use crate::bundle_files::stored_entries;
use crate::common::execute;
use crate::probe;
use crate::stand_in::{ITSELF, Setup, StandIn};

const LAUNCH_FAILURE: c_int = 719;
const OUT_OF_MEMORY: c_int = 2;

/// The cache cannot be a folder, so every kernel is compiled, and nothing that the stand-in gives is kept.
const OWN_COMPILER: Setup = Setup {
    graphs: true,
    lacking: None,
    environment: &[("OPARG_HIPRTC_LIBRARY", ITSELF), ("OPARG_CACHE_DIR", "/dev/null/cache")],
};

/// Calls whose failure a caller need not hear of: they give something back, or serve a `Drop` or the allocator's
/// search for an idle block, which go on by other means.
const MAY_GO_UNREPORTED: &[&str] = &[
    "hipEventCreateWithFlags",
    "hipEventDestroy",
    "hipEventQuery",
    "hipEventRecord",
    "hipFree",
    "hipGetDevice",
    "hipGraphDestroy",
    "hipGraphExecDestroy",
    "hipSetDevice",
    "hipStreamDestroy",
    "hipStreamIsCapturing",
    "hipStreamSynchronize",
];

/// Calls that take memory, and so get a second try once the cache is released.
const RETRIED: &[&str] = &[
    "hipEventCreateWithFlags",
    "hipFuncGetAttribute",
    "hipGraphInstantiateWithFlags",
    "hipHostMalloc",
    "hipMalloc",
    "hipModuleGetFunction",
    "hipModuleLoadData",
    "hipStreamCreateWithFlags",
];

const KINDS: [&CStr; 9] =
    [c"block", c"stream", c"event", c"graph", c"node", c"executable", c"mapped", c"program", c"descriptor"];

/// What is alive once all that can be given back has been.
fn alive(hip: &StandIn, device: &Device) -> ([usize; KINDS.len()], oparg::MemoryStats) {
    PlanCache::clear();
    // A failure that nobody has seen yet is reported here, once.
    device.synchronize().or_else(|_| device.synchronize()).unwrap();
    device.release_cached_memory();
    (KINDS.map(|kind| hip.count(kind)), device.memory_stats())
}

/// Fails each call of a scenario with each status, and returns the calls' names. `prepare` makes a scenario,
/// which runs twice: with the failure, and then without.
fn sweep<Scenario: Fn() -> Result<()>>(
    hip: &StandIn,
    device: &Device,
    may_go_unreported: &[&str],
    prepare: impl Fn() -> Scenario,
) -> BTreeSet<String> {
    // Every call then has to select the device, and put the caller's back.
    hip.swap_current_device(1);
    prepare()().unwrap();
    let (before, mut names) = (alive(hip, device), BTreeSet::new());
    for status in [LAUNCH_FAILURE, OUT_OF_MEMORY] {
        for nth in 1.. {
            let (scenario, modules) = (prepare(), hip.count(c"module"));
            let (outcome, failed) = hip.failing_nth(nth, status, &scenario);
            let Some(call) = failed else {
                outcome.unwrap();
                break;
            };
            let (name, place) = (call.as_str(), format!("call {nth}, {call}, with status {status}"));
            let is_retried = status == OUT_OF_MEMORY && RETRIED.contains(&name);
            match outcome {
                Ok(()) => assert!(
                    is_retried || [MAY_GO_UNREPORTED, may_go_unreported].concat().contains(&name),
                    "{place} went unreported"
                ),
                Err(error) => {
                    let kind = match status {
                        _ if name.starts_with("hiprtc") => ErrorKind::Compile,
                        OUT_OF_MEMORY if !name.starts_with("hipblas") => ErrorKind::OutOfMemory,
                        _ => ErrorKind::Driver,
                    };
                    assert!(error.kind() == kind && !is_retried, "{place} gave {error:?}");
                }
            }
            assert_eq!((hip.last_error(), hip.swap_current_device(1)), (0, 1), "after {place}");
            assert_eq!(alive(hip, device), before, "{KINDS:?} after {place}");
            scenario().unwrap_or_else(|error| panic!("after {place}: {error}"));
            assert!(hip.count(c"module") <= modules + 1, "{place} leaked a module");
            alive(hip, device);
            hip.take_all_calls();
            names.insert(call);
        }
    }
    names
}

/// Sweeps a scenario on `hip:0`, and checks that it reached the calls that it is meant to.
fn check(reached: &[&str], scenario: fn(&Device, &Stream) -> Result<()>) {
    OWN_COMPILER.run(|hip| {
        hip.compile_to(stored_entries()[0][6]);
        let device = Device::new("hip:0")?;
        let names = sweep(hip, &device, &[], || {
            // A kernel that the device has not seen, for the scenarios that use it.
            probe::KERNEL.set(Box::leak(Box::new(Kernel::hip("mixed", probe::SOURCE))));
            || scenario(&device, &device.stream()?).and_then(|()| device.synchronize())
        });
        assert!(reached.iter().all(|&name| names.contains(name)), "only {names:?}");
        Ok(())
    });
}

#[test]
fn opening() {
    Setup { graphs: true, ..Setup::default() }.run(|hip| {
        for nth in 1.. {
            match hip.failing_nth(nth, LAUNCH_FAILURE, || Device::new("hip:1")) {
                (opened, None) => {
                    assert!(nth > 15);
                    return opened?.zeros(DataType::F32, &[1]).map(drop);
                }
                (opened, Some(call)) => crate::common::assert_refused(opened.map(|_| call), &["hip:1", "719"]),
            }
            assert_eq!((KINDS.map(|kind| hip.count(kind)), hip.last_error()), ([0; _], 0));
        }
        unreachable!("opening makes only so many calls")
    });
}

#[test]
fn allocation_and_transfers() {
    let reached = ["hipMalloc", "hipFree", "hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync", "hipMemcpyDtoDAsync"];
    check(&reached, |device, stream| {
        let (from, to) = (device.tensor(&[3], &[1i32, 2, 3])?, device.zeros(DataType::I32, &[4])?);
        stream.copy(&from, &to.narrow(0, 1, 3)?)?;
        assert_eq!(to.to_vec::<i32>()?, [0, 1, 2, 3]);
        to.write(&[4, 5, 6, 7])?;
        drop(device.alloc(1000)?);
        device.release_cached_memory();
        Ok(())
    });
}

#[test]
fn compiling_loading_and_launching() {
    let reached = ["hiprtcCreateProgram", "hiprtcGetCode", "hipModuleLoadData", "hipModuleLaunchKernel"];
    check(&reached, |_, stream| {
        static OP: oparg::Op = probe::op(probe::rightly);
        OP.run(stream, op_input!(Scalar::from(1.0)))?[0].to_bytes().map(drop)
    });
}

#[test]
fn streams_events_and_the_reuse_of_busy_memory() {
    check(&["hipStreamWaitEvent", "hipEventElapsedTime", "hipEventQuery", "hipStreamDestroy"], |device, stream| {
        let (other, start) = (device.stream()?, stream.event()?);
        for _ in 0..2 {
            execute(probe::prepare(device, 1.0, &probe::output(device)?), stream)?;
        }
        let end = stream.event()?;
        other.wait_for(&end)?;
        end.is_reached()?;
        end.elapsed_since(&start)?;
        execute(probe::prepare(device, 1.0, &probe::output(device)?), &other)
    });
}

#[test]
fn a_repeatable() {
    check(&["hipStreamEndCapture", "hipGraphExecKernelNodeSetParams", "hipGraphLaunch"], |device, stream| {
        let mut repeatable = probe::prepare(device, 1.0, &probe::output(device)?)?.into_repeatable()?;
        repeatable.execute(&Workspace::default(), stream)?;
        repeatable.set(Group::Output, 0, &probe::output(device)?)?;
        repeatable.execute(&Workspace::default(), stream)
    });
}

#[test]
fn a_recording() {
    check(&["hipStreamBeginCapture", "hipGraphInstantiateWithFlags", "hipGraphExecDestroy"], |device, stream| {
        let (old, new) = (probe::output(device)?, probe::output(device)?);
        let mut recording = stream.record(|stream| {
            probe::PROBE.run(stream, op_input!(Scalar::from(1.0)))?;
            probe::PROBE.run(stream, (op_input!(Scalar::from(2.0)), op_output!(old))).map(drop)
        })?;
        recording.replay(stream)?;
        recording.rebind(&[(&old, &new)])?;
        recording.replay(stream)
    });
}

#[test]
fn a_batching_stream() {
    OWN_COMPILER.run(|hip| {
        hip.compile_to(stored_entries()[0][6]);
        let device = Device::new("hip:0")?;
        // Where a chain fails, plain launches take its place.
        let for_chains = [
            "hipStreamBeginCapture",
            "hipStreamGetCaptureInfo_v2",
            "hipStreamEndCapture",
            "hipGraphInstantiateWithFlags",
            "hipGraphExecKernelNodeSetParams",
            "hipGraphLaunch",
            "hipStreamCreateWithFlags",
            "hipModuleLaunchKernel",
        ];
        let scenario = || {
            let (stream, out) = (device.stream()?.into_batching()?, probe::output(&device)?);
            for round in [0.0, 0.0, 0.0, 1.0] {
                (0..3).try_for_each(|_| execute(probe::prepare(&device, round, &out), &stream))?;
                stream.flush()?;
            }
            stream.synchronize()
        };
        let names = sweep(hip, &device, &for_chains, || scenario);
        assert!(for_chains.iter().all(|&name| names.contains(name)), "only {names:?}");
        Ok(())
    });
}

#[test]
fn a_replay_that_failed_while_it_was_patched_is_patched_in_full_by_the_next() {
    OWN_COMPILER.run(|hip| {
        hip.compile_to(stored_entries()[0][6]);
        let device = Device::new("hip:0")?;
        let (stream, mut outputs) = (device.stream()?, [probe::output(&device)?, probe::output(&device)?]);
        let twice = |stream: &_| (0..2).try_for_each(|_| execute(probe::prepare(&device, 1.0, &outputs[0]), stream));
        let mut recording = stream.record(twice)?;
        for nth in 1.. {
            recording.rebind(&[(&outputs[0], &outputs[1])])?;
            outputs.reverse();
            if hip.failing_nth(nth, LAUNCH_FAILURE, || recording.replay(&stream)).1.is_none() {
                break;
            }
            recording.replay(&stream)?;
            let launch = hip.take_calls(&["hipGraphLaunch"]).pop().unwrap();
            assert_eq!(launch.matches(&probe::described(1.0, &outputs[0])).count(), 2, "after call {nth}");
        }
        Ok(())
    });
}

#[test]
fn running_out_of_memory_for_anything_releases_the_cache() {
    OWN_COMPILER.run(|hip| {
        hip.compile_to(stored_entries()[0][6]);
        let device = Device::new("hip:0")?;
        let (out, mut streams) = (probe::output(&device)?, Vec::new());
        hip.failing_nth(0, OUT_OF_MEMORY, || ());
        for call in RETRIED {
            drop(device.alloc(1 << 20)?);
            hip.fail_next(&std::ffi::CString::new(*call).unwrap());
            streams.push(device.stream()?);
            let held = (streams[0].event()?, device.alloc(2 << 20)?);
            let op = probe::op_with(Kernel::hip("mixed", probe::SOURCE), probe::rightly);
            op.get_workspace_size(&device, (op_input!(Scalar::from(1.0)), op_output!(out)))?.into_repeatable()?;
            assert_eq!(device.memory_stats().cached, 0, "after {call}");
            drop(held);
            device.release_cached_memory();
        }
        Ok(())
    });
}

#[test]
fn the_matrix_library() {
    let setup = Setup { environment: &[("OPARG_HIPBLASLT_LIBRARY", ITSELF)], ..Setup::default() };
    setup.run_with_kernels(|hip, device, stream| {
        let x = device.uninitialized(Geometry::contiguous(DataType::F32, &[2, 16, 16])?)?;
        // Lack of memory gets a second try, once the cache is released.
        hip.failing_nth(0, OUT_OF_MEMORY, || ());
        hip.fail_next(c"hipblasLtCreate");
        ops::matmul(stream, &x, &x)?;
        assert_eq!(hip.take_calls(&["hipblasLtCreate"]).len(), 1 + 4);

        // Where the library cannot describe a product, our own kernel computes it.
        let describing = ["MatrixLayout", "MatmulDesc", "MatmulPreference"]
            .map(|kind| ["Create", "SetAttribute"].map(|verb| format!("hipblasLt{kind}{verb}")));
        let mut falls_back: Vec<_> = describing.as_flattened().iter().map(String::as_str).collect();
        falls_back.push("hipblasLtMatmulAlgoGetHeuristic");
        let names = sweep(hip, device, &falls_back, || || ops::matmul(&device.stream()?, &x, &x).map(drop));
        assert!(falls_back.iter().chain(&["hipblasLtMatmul"]).all(|&name| names.contains(name)), "only {names:?}");
        Ok(())
    });
}
