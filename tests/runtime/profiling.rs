//! `Executor::profile`, `tracing` spans and `OPARG_TRACE`.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use oparg::{Device, Executor, Result, Scalar, Tensor, op_input, op_output};
use serde_json::Value;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::child;
use crate::common::{assert_refused, devices, execute, on_first_device_and_gpu};
use crate::support::{AXPY, AXPY_FOUR_TIMES, counting, read};

fn four_steps(device: &Device) -> Result<(Executor, Tensor)> {
    let [x, y, out] = [(); 3].map(|()| counting(device, &[1000]));
    Ok((AXPY_FOUR_TIMES.get_workspace_size(device, (op_input!(x, y, Scalar::from(0.5)), op_output!(out)))?, out))
}

#[test]
fn a_profile_runs_the_plan_and_describes_each_step() {
    on_first_device_and_gpu(|device, stream| {
        let (executor, out) = four_steps(device)?;
        let workspace = device.alloc(executor.workspace_size())?;
        let steps = executor.profile(&workspace, stream)?;
        assert_eq!((steps.len(), read(&out)[7]), (4, 21.0));
        for step in steps {
            assert_eq!(step.origin, ["axpy_four_times", "axpy"]);
            assert!(step.kernel == "axpy<float>" && step.bytes == 12_000 && step.time > Duration::ZERO, "{step:?}");
        }
        assert_refused(stream.record(|recorder| executor.profile(&workspace, recorder).map(drop)), &["recording"]);

        // The copy works in vectors, and must count neither just their first elements nor the gaps between rows.
        let (x, y) = (counting(device, &[8, 256]).narrow(1, 0, 64)?, counting(device, &[8, 64]));
        let executor = AXPY.get_workspace_size(device, (op_input!(x, y, Scalar::from(1.0)), op_output!(y)))?;
        assert_eq!(executor.profile(&device.alloc(executor.workspace_size())?, stream)?[0].bytes, 2 * 8 * 64 * 4);
        Ok(())
    });
}

#[test]
fn a_subscriber_sees_plans_that_are_older_than_it() -> Result<()> {
    // A subscriber's level is the whole process's.
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    let (device, log) = (&devices()[0], tempfile::NamedTempFile::new().unwrap());
    let (stream, old) = (device.stream()?, four_steps(device)?.0);
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_span_events(FmtSpan::NEW);
    subscriber.with_ansi(false).with_writer(log.reopen().unwrap()).init();
    execute(Ok(old), &stream)?;
    let (x, y) = (counting(device, &[2, 3]).transpose(0, 1)?, counting(device, &[3, 2]));
    AXPY.get_workspace_size(device, op_input!(x, y, Scalar::from(1.0)))?;

    let log = fs::read_to_string(&log).unwrap();
    for span in [
        format!("execute{{op=\"axpy_four_times\" device=\"{device}\"}}:step{{index=3 kernel=\"axpy<float>\"}}"),
        format!("plan{{op=\"axpy\" device=\"{device}\"}}:compile{{kernel=copy_strided<"),
    ] {
        assert!(log.contains(&span), "{log}");
    }
    Ok(())
}

#[test]
fn a_trace_has_host_and_device_time_for_each_step_of_each_thread() {
    const THREADS: usize = 3;
    const RUNS: usize = 50;
    if child::is_child() {
        let work = || -> Result<()> {
            let (device, stream) = (&devices()[0], devices()[0].stream()?);
            let mut repeatable = four_steps(device)?.0.into_repeatable()?;
            let workspace = device.alloc(repeatable.workspace_size())?;
            (0..RUNS).try_for_each(|_| repeatable.execute(&workspace, &stream))
        };
        return std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(|| work().unwrap()))));
    }
    // Another writer has the file that is asked for.
    let folder = tempfile::tempdir().unwrap();
    let (asked, file) = (folder.path().join("trace.json"), folder.path().join("trace.json.1"));
    fs::write(&asked, "taken").unwrap();
    let other = fs::File::open(&asked).unwrap();
    other.lock().unwrap();
    child::assert_passes(child::command().env("OPARG_TRACE", &asked).spawn());
    assert_eq!(fs::read(&asked).unwrap(), b"taken");
    let events: Vec<Value> = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let of = |category: &'static str| events.iter().filter(move |event| event["cat"] == category);
    let counts = ["plan", "execute", "host", "device"].map(|category| of(category).count());
    assert_eq!(counts, [1, RUNS, 4 * RUNS, 4 * RUNS].map(|count| THREADS * count));
    assert!(of("compile").any(|event| event["name"] == "compile axpy<float>"));

    let tracks = |category| of(category).map(|event| &event["tid"]).collect::<HashSet<_>>();
    assert!(tracks("host").len() == THREADS && tracks("host").is_disjoint(&tracks("device")));
    for event in of("host").chain(of("device")) {
        assert!(event["ph"] == "X" && event["ts"].as_f64() > Some(0.0) && event["dur"].as_f64() >= Some(0.0));
        assert!(event["name"] == "axpy<float>" && event["args"]["op"] == "axpy_four_times > axpy", "{event}");
        assert!(events.iter().any(|named| named["name"] == "thread_name" && named["tid"] == event["tid"]));
    }
}
