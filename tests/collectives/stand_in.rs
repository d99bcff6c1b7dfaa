//! The path to RCCL and NCCL, with `stand_in.cpp` in their place, over the real HIP of `scripts/with-hip`.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;
use std::{env, fs, thread};

use oparg::DataType::{BF16, F16, F32};
use oparg::{Communicator, Device, Result, Stream, Tensor, ops};
use oparg_runtime::internal::collective::{HostEngine, Transfer, over};

use crate::capture::{Raw, capture, driver_function};
use crate::common::{assert_refused, execute, skip};
use crate::results::{Rank, expect, value};
use crate::{BRIEF, PATIENT, assert_times_out, child};

const VARIABLE: &str = "OPARG_RCCL_LIBRARY";
const SYSTEM_ERROR: i32 = 2;
const IN_PROGRESS: i32 = 7;

fn build(header: Option<&Path>) -> Vec<u8> {
    let (folder, compiler) = (tempfile::tempdir().unwrap(), child::system_compiler());
    fs::write(folder.path().join("stand_in.cpp"), include_str!("stand_in.cpp")).unwrap();
    // The headers need only the type of a stream from these. They have bf16 where the vendor's header does.
    fs::create_dir(folder.path().join("hip")).unwrap();
    for name in ["hip/hip_runtime.h", "hip/hip_fp16.h", "cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h"] {
        fs::write(folder.path().join(name), "#include <stddef.h>\n#define __CUDA_BF16_TYPES_EXIST__\n").unwrap();
    }
    let mut words = compiler.split_whitespace();
    let mut build = Command::new(words.next().unwrap());
    build.args(words).args(["-std=c++17", "-shared", "-fPIC", "-I.", "stand_in.cpp", "-o", "stand_in.so"]);
    build.args(header.map(|header| format!("-DHEADER={header:?}"))).arg(env::var_os("OPARG_HIP_LIBRARY").unwrap());
    let output = build.current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("stand_in.so")).unwrap()
}

/// Runs a test in a process of its own. With `header`, the stand-in is built on the real header in that variable.
fn with_stand_in(header: Option<&str>, environment: &[(&str, &str)], test: impl FnOnce() -> Result<()>) {
    static PLAIN: LazyLock<Vec<u8>> = LazyLock::new(|| build(None));
    if child::is_child() {
        // The stand-in needs HIP to be loaded.
        return Device::new("hip:0").and_then(|_| test()).unwrap();
    }
    if env::var_os("OPARG_HSA_GPUS").is_none() {
        return skip("it runs under scripts/with-hip");
    }
    let image = match header.map(|variable| (variable, env::var_os(variable).map(PathBuf::from))) {
        None => PLAIN.clone(),
        Some((_, Some(path))) => build(Some(&path)),
        Some((variable, None)) => return skip(&format!("{variable} is not set")),
    };
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("librccl.so");
    fs::write(&library, image).unwrap();
    child::assert_passes(child::command().env(VARIABLE, library).envs(environment.iter().copied()).spawn());
}

/// # Safety
/// `T` is the type of a function, or of a reference to a variable.
unsafe fn symbol<T: Copy>(name: &str) -> T {
    // SAFETY: the parent built the library, which stays loaded, and the caller vouches for the type.
    unsafe {
        *Box::leak(Box::new(libloading::Library::new(env::var_os(VARIABLE).unwrap()).unwrap())).get(name).unwrap()
    }
}

fn variable(name: &str) -> &'static AtomicI32 {
    // SAFETY: all the stand-in's variables are of this type.
    unsafe { symbol(name) }
}

/// How many communicators have been aborted, and how many destroyed.
fn ended() -> [i32; 2] {
    ["aborted", "destroyed"].map(|name| variable(name).load(SeqCst))
}

/// `hip:0` and `hip:1`, each on a thread.
fn on_two_gpus(test: impl Fn(&Rank<'_>) -> Result<()> + Sync) -> Result<()> {
    let id = Communicator::new_id(&Device::new("hip:0")?)?;
    let run = |rank| {
        let world = Communicator::from_id(&Device::new(&format!("hip:{rank}"))?, &id, rank, 2, PATIENT)?;
        test(&Rank::new(&world)?)
    };
    thread::scope(|scope| {
        [0, 1].map(|rank| scope.spawn(move || run(rank))).into_iter().try_for_each(|rank| rank.join().unwrap())
    })
}

/// The only rank, which soon times out, and a tensor to reduce.
fn alone() -> Result<(Communicator, Stream, Tensor)> {
    let device = Device::new("hip:0")?;
    let world = Communicator::from_id(&device, &Communicator::new_id(&device)?, 0, 1, PATIENT)?;
    world.set_timeout(BRIEF)?;
    Ok((world, device.stream()?, device.tensor(&[2], &[1f32, 2.0])?))
}

fn reduce(world: &Communicator, stream: &Stream, x: &Tensor) -> Result<()> {
    execute(ops::all_reduce_get_workspace_size(world.device(), x, world, "sum", x), stream)
}

fn check_every_constant() -> Result<()> {
    on_two_gpus(|own| {
        own.check_plain()?;
        own.check_average_of_halves()?;
        [F16, BF16].into_iter().try_for_each(|dtype| own.check_reductions(dtype))
    })?;
    assert_eq!(ended(), [0, 2]);
    Ok(())
}

#[test]
fn the_symbols_and_constants_are_those_of_rccls_header() {
    with_stand_in(Some("OPARG_RCCL_HEADER"), &[], check_every_constant);
}

#[test]
fn the_symbols_and_constants_are_those_of_nccls_header() {
    with_stand_in(Some("OPARG_NCCL_HEADER"), &[], check_every_constant);
}

#[test]
fn two_gpus_of_one_process_get_their_results() {
    with_stand_in(None, &[], || {
        check_every_constant()?;
        on_two_gpus(|own| own.check_strided())
    });
}

/// In the place of MPI or a group of PyTorch's, it does one broadcast from the first rank.
struct Postbox(Arc<OnceLock<Vec<u8>>>);

impl HostEngine for Postbox {
    unsafe fn run(&self, _: &Transfer<'_>, input: &mut [u8], output: &mut [u8], _: Duration) -> Result<()> {
        output.copy_from_slice(if input.is_empty() { self.0.wait() } else { self.0.get_or_init(|| input.into()) });
        Ok(())
    }
}

#[test]
fn gpus_get_their_id_from_the_hosts_engine_or_hear_that_there_is_none() {
    let total = |rank: usize, post: &Arc<_>| {
        let world =
            over(&Device::new(&format!("hip:{rank}"))?, (rank, 2), PATIENT, Box::new(Postbox(Arc::clone(post))))?;
        let own = Rank::new(&world)?;
        ops::all_reduce(&own.stream, &own.tensor(F32, &[1], |_| 1.0 + rank as f64)?, &world, "sum")?.to_vec::<f32>()
    };
    let on_both = || {
        let post = &Arc::default();
        thread::scope(|scope| [0, 1].map(|rank| scope.spawn(move || total(rank, post))).map(|own| own.join().unwrap()))
    };
    with_stand_in(None, &[], || {
        assert_eq!(on_both(), [Ok(vec![3.0]), Ok(vec![3.0])]);
        variable("next_status").store(SYSTEM_ERROR, SeqCst);
        let [first, second] = on_both();
        assert_refused(first, &["RCCL failed to make an id"]);
        assert_refused(second, &["rank 0 could not make an id"]);
        Ok(())
    });
}

#[test]
fn the_check_names_gpus_that_disagree() {
    with_stand_in(None, &[("OPARG_CHECK_COLLECTIVES", "1"), ("OPARG_DRIVER_GRAPHS", "1")], || {
        on_two_gpus(|own| {
            own.check_plain()?;
            let odd = ops::all_gather(&own.stream, &own.values(F32, &[2 + own.rank])?, own.world, 0);
            assert_refused(odd, &["the ranks disagree", "all_gather of f32 [2]", "all_gather of f32 [3]"]);
            Ok(())
        })
    });
}

#[test]
fn a_rank_that_never_comes_times_out_the_making_and_then_a_call() {
    with_stand_in(None, &[], || {
        let device = Device::new("hip:0")?;
        assert_times_out(|| Communicator::from_id(&device, &Communicator::new_id(&device)?, 0, 2, Some(BRIEF)));
        on_two_gpus(|own| {
            if own.rank == 0 {
                own.world.set_timeout(BRIEF)?;
                assert_times_out(|| ops::recv(&own.stream, own.world, 1, Some(&[2]), None));
            }
            Ok(())
        })?;
        assert_eq!(ended(), [1, 1]);
        Ok(())
    });
}

#[test]
fn every_way_to_wait_for_a_stuck_stream_ends_in_an_error() {
    with_stand_in(None, &[], || {
        variable("stalls").store(1, SeqCst);
        type Wait = fn(Communicator, &Stream, &Tensor) -> Result<()>;
        let waits: [Wait; 5] = [
            |_world, stream, _| stream.synchronize(),
            |_world, stream, _| stream.event()?.synchronize(),
            |_world, stream, _| stream.device().synchronize(),
            |_world, _, x| x.to_vec::<f32>().map(drop),
            |world, stream, _| {
                drop(world);
                stream.synchronize()
            },
        ];
        for wait in waits {
            let (world, stream, x) = alone()?;
            reduce(&world, &stream, &x)?;
            assert_times_out(|| wait(world, &stream, &x));
            // Without the communicator, the device serves again.
            stream.synchronize()?;
        }
        assert_eq!(ended(), [5, 0]);
        Ok(())
    });
}

#[test]
fn a_wait_that_oparg_cannot_see_ends_too() {
    with_stand_in(None, &[], || {
        variable("stalls").store(1, SeqCst);
        // On a stream of oparg's own, only one call in 32 is watched so.
        for calls in [1, 32] {
            let (world, own, x) = alone()?;
            let (mut raw, device) = (own.raw(), world.device());
            // SAFETY: the types are HIP's, and the new stream is never destroyed.
            let (wait, lent) = unsafe {
                let create: extern "C" fn(&mut Raw) -> c_int = driver_function(device, ["hipStreamCreate", ""]);
                assert!(calls == 32 || create(&mut raw) == 0);
                let wait: extern "C" fn(Raw) -> c_int = driver_function(device, ["hipStreamSynchronize", ""]);
                (wait, device.wrap_stream_untracked(raw)?)
            };
            assert_times_out(|| {
                (0..calls).try_for_each(|_| reduce(&world, &lent, &x))?;
                assert_eq!(wait(raw), 0);
                world.check()
            });
        }
        Ok(())
    });
}

#[test]
fn a_long_wait_for_other_work_is_no_failure() {
    extern "C" fn take_long(_: *mut c_void) {
        thread::sleep(3 * BRIEF);
    }
    with_stand_in(None, &[], || {
        let (world, stream, x) = alone()?;
        world.set_timeout(PATIENT.unwrap())?;
        reduce(&world, &stream, &x)?;
        stream.synchronize()?;
        world.set_timeout(BRIEF)?;
        // SAFETY: the type is HIP's.
        let queue: extern "C" fn(Raw, extern "C" fn(*mut c_void), usize) -> c_int =
            unsafe { driver_function(world.device(), ["hipLaunchHostFunc", ""]) };
        assert_eq!(queue(stream.raw(), take_long, 0), 0);
        stream.synchronize()?;
        world.check()
    });
}

#[test]
fn the_librarys_own_failures_are_reported_and_stay() {
    with_stand_in(None, &[], || {
        let device = Device::new("hip:0")?;
        let id = Communicator::new_id(&device)?;
        variable("next_status").store(SYSTEM_ERROR, SeqCst);
        let joined = Communicator::from_id(&device, &id, 0, 1, PATIENT);
        assert_refused(joined, &["making a communicator: RCCL failed to join the ranks: system error (2)"]);
        // A failure within a group still ends it, or the stand-in would abort at the second.
        for _ in 0..2 {
            let (world, stream, x) = alone()?;
            variable("next_status").store(SYSTEM_ERROR, SeqCst);
            assert_refused(ops::all_to_all(&stream, &x, &world, None, None), &["all_to_all", "system error"]);
            assert_refused(reduce(&world, &stream, &x), &["the communicator has failed", "system error"]);
        }
        let (world, stream, x) = alone()?;
        world.set_timeout(PATIENT.unwrap())?;
        variable("stalls").store(1, SeqCst);
        reduce(&world, &stream, &x)?;
        variable("background_status").store(SYSTEM_ERROR, SeqCst);
        assert_refused(stream.synchronize(), &["RCCL failed to communicate: system error"]);
        drop(world);
        assert_eq!(ended(), [3, 0]);
        Ok(())
    });
}

#[test]
fn a_wrapped_communicator_stays_its_owners_and_may_be_one_that_does_not_block() {
    #[repr(C)]
    struct Id([u8; 128]);
    with_stand_in(None, &[], || {
        let (device, mut raw) = (Device::new("hip:0")?, std::ptr::null_mut());
        // SAFETY: the type is RCCL's.
        let join: extern "C" fn(&mut Raw, c_int, Id, c_int) -> c_int = unsafe { symbol("ncclCommInitRank") };
        assert_eq!(join(&mut raw, 1, Id(Communicator::new_id(&device)?), 0), 0);
        // SAFETY: it is alive to the end.
        let wrap = |device: &Device| unsafe { Communicator::wrap_nccl(device, raw, PATIENT) };
        assert_refused(wrap(&Device::new("hip:1")?), &["must be on hip:1, but is on GPU 0"]);
        let (world, stream, x) = (wrap(&device)?, device.stream()?, device.tensor(&[2], &[1f32, 2.0])?);
        assert_eq!(ops::all_reduce(&stream, &x, &world, "sum")?.to_vec::<f32>()?, [1.0, 2.0]);
        variable("next_status").store(IN_PROGRESS, SeqCst);
        variable("busy_polls").store(1000, SeqCst);
        reduce(&world, &stream, &x)?;
        assert!(variable("busy_polls").load(SeqCst) <= 0);
        drop(world);
        assert_eq!(ended(), [0, 0]);
        Ok(())
    });
}

#[test]
fn graphs_hold_collectives_and_are_refused_once_the_communicator_is_dropped() {
    with_stand_in(None, &[("OPARG_DRIVER_GRAPHS", "1")], || {
        let (world, stream, _) = alone()?;
        world.set_timeout(PATIENT.unwrap())?;
        let (device, own) = (*world.device(), Rank::new(&world)?);
        let (x, outputs) = (own.values(F32, &[4])?, [device.zeros(F32, &[4])?, device.zeros(F32, &[4])?]);
        let copy =
            |out, stream: &Stream| execute(ops::all_reduce_get_workspace_size(&device, &x, &world, "sum", out), stream);

        // The last of these leaves a mark, which the watchdog asks about during the capture.
        (0..32).try_for_each(|_| reduce(&world, &stream, &x))?;
        capture(&stream, || copy(&outputs[0], &stream).map(|()| thread::sleep(BRIEF)))();
        let mut recording = stream.record(|stream| copy(&outputs[1], stream))?;
        // A replay does not call the library.
        variable("next_status").store(SYSTEM_ERROR, SeqCst);
        recording.replay(&stream)?;
        recording.replay(&stream)?;
        outputs.iter().for_each(|out| expect(out, &[4], |at| value(0, at)));
        drop(own);
        drop(world);
        assert_refused(recording.replay(&stream), &["its communicator has been dropped"]);
        Ok(())
    });
}
