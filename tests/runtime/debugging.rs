//! Printed plans, `OPARG_DEBUG` and `OPARG_DUMP`, on ops with planted faults.

use std::fs;

use oparg::DataType::F32;
use oparg::{
    Device, Op, PlanArgs, Planner, Result, Scalar, TensorRef, op_attr, op_input, op_output, op_workspace, params,
};
use safetensors::SafeTensors;

use crate::child;
use crate::common::{assert_refused, devices, execute, is_emulated, is_gpu, on_first_device_and_gpu};
use crate::support::{AXPY, AXPY_FOUR_TIMES, axpy, counting, floats, read};

/// Fills the first `filled` of 4 elements of a temporary, stores to element `stray`, and copies it out.
static FAULTY: Op =
    Op::new("../faulty", plan_faulty).params(params![x: Tensor, filled: Int, stray: Int => out: Tensor]);
const REPORTS: i64 = -1;
const TRAPS: i64 = -2;

fn plan_faulty(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (x, filled, stray): (TensorRef, i64, i64) = (args.input(0)?, args.attr(0)?, args.attr(1)?);
    let (out, temporary) = (plan.output(0, &[4], F32)?, plan.temporary(F32, &[4])?);
    let cell = plan.fault("it was told to")?;
    plan.label("first\x1bhalf");
    probe!(
        plan,
        "__global__ void probe(const float* x, float* scratch, long long* cell, int filled, long long stray) {
            if (filled == -1) oparg::report(cell, 42);
            if (filled == -2) __trap();
            for (int i = 0; i < filled; ++i) scratch[i] = x[i];
            scratch[stray] = x[0];
        }",
        (op_input!(x), op_workspace!(temporary, cell), op_attr!(filled, stray))
    )?;
    plan.label("second half");
    plan.copy(temporary, out)
}

fn faulty(device: &Device, filled: i64, stray: i64) -> Result<Vec<f32>> {
    let x = floats(device, &[1.0, 2.0, 3.0, 4.0]);
    FAULTY.run(&device.stream()?, (op_input!(x), op_attr!(filled, stray)))?[0].to_vec()
}

/// Whether this is the child, which has the variable set. The parent has seen it pass.
fn in_child_with(name: &str, value: &str) -> bool {
    if !child::is_child() {
        child::assert_passes(child::command().env(name, value).spawn());
    }
    child::is_child()
}

#[test]
fn a_plan_prints_its_steps_arguments_and_workspace() -> Result<()> {
    let device = Device::new("host")?;
    let [x, y, out] = [(); 3].map(|()| counting(&device, &[8]));
    let arguments = (op_input!(x, y, Scalar::from(0.5)), op_output!(out));
    let executor = AXPY_FOUR_TIMES.get_workspace_size(&device, arguments)?;
    let text = executor.to_string();
    assert!(text.starts_with("axpy_four_times on host: 4 steps, 288 bytes of workspace\nstep 0: "), "{text}");
    let step = "
step 1: axpy_four_times > axpy
  kernel `axpy<float>` on grid [1, 1, 1], block [1, 1, 1]
    0  input `x`: f32 [8]
    1  input `y`: f32 [8], in temporary 0 at offset 0
    2  scalar `alpha`: f32 = 0.5
    3  output `out`: f32 [8], in temporary 1 at offset 256
    4  constant: i64 = 8
";
    let map = "
workspace map:
  temporary        offset         bytes  steps       holds
          0             0            32  0 to 1      f32 [8]
          1           256            32  1 to 2      f32 [8]
          2             0            32  2 to 3      f32 [8]";
    assert!(text.contains(step) && text.ends_with(map), "{text}");
    assert_eq!(executor.into_repeatable()?.to_string(), text);

    let text = FAULTY.get_workspace_size(&device, (op_input!(x), op_attr!(4, 0)))?.to_string();
    assert!(text.contains("step 0: ../faulty > first half\n"), "{text}");
    assert!(text.contains("step 1: ../faulty > second half > copy\n") && text.contains(", in `out`"), "{text}");
    Ok(())
}

/// What the report of a stray write says. An emulated device stops the write before any guard can show it.
fn stray_write<'w>(device: &Device, step: &'w str, by_guards: &[&'w str]) -> Vec<&'w str> {
    if is_emulated(device) { vec![step, "out of bounds: it writes 4 bytes"] } else { [&[step], by_guards].concat() }
}

#[test]
fn debug_mode_names_the_step_at_fault() {
    if !in_child_with("OPARG_DEBUG", "1") {
        return;
    }
    on_first_device_and_gpu(|device, _| {
        let step = "../faulty > first half: step 0: kernel `probe`";
        assert_refused(
            faulty(device, 4, 4),
            &stray_write(device, step, &["past the end of temporary 0", "bytes 16 to 19"]),
        );
        assert_refused(
            faulty(device, 4, -300),
            &stray_write(device, step, &["before the start of temporary 0", "bytes -1200 to -1197"]),
        );
        assert_refused(faulty(device, REPORTS, 0), &[step, "it was told to, found 42"]);
        assert_eq!(faulty(device, 4, 0)?, [1.0, 2.0, 3.0, 4.0]);
        // Without poison, the workspace would still hold the right answer.
        let unwritten = faulty(device, 3, 0)?;
        assert!(unwritten[..3] == [1.0, 2.0, 3.0] && unwritten[3].is_nan(), "{unwritten:?}");
        Ok(())
    });
}

#[test]
fn debug_mode_checks_repeatables_and_replays() {
    if !in_child_with("OPARG_DEBUG", "1") {
        return;
    }
    on_first_device_and_gpu(|device, stream| {
        let [x, y, out] = [(); 3].map(|()| counting(device, &[4]));
        let executor = FAULTY.get_workspace_size(device, (op_input!(x), op_attr!(4, 5), op_output!(out)))?;
        let workspace = device.alloc(executor.workspace_size())?;
        let mut recording = stream.record(|recorder| executor.execute(&workspace, recorder))?;
        let words = stray_write(device, "step 0", &["past the end"]);
        assert_refused(recording.replay(stream), &words);
        assert_refused(executor.into_repeatable()?.execute(&workspace, stream), &words);

        // Its temporaries take turns with the same bytes, guards included.
        AXPY_FOUR_TIMES.run(stream, (op_input!(x, y, Scalar::from(0.5)), op_output!(out)))?;
        assert_eq!(read(&out), [0.0, 3.0, 6.0, 9.0]);
        Ok(())
    });
}

#[test]
fn debug_mode_names_a_kernel_that_traps_or_strays_far() {
    const CASE: &str = "OPARG_TEST_FAULT";
    if let Ok(case) = std::env::var(CASE) {
        let (device, fault) = case.split_once(' ').unwrap();
        let (filled, stray) = if fault == "trap" { (TRAPS, 0) } else { (4, 1 << 50) };
        return eprintln!("{}", faulty(&Device::new(device).unwrap(), filled, stray).unwrap_err());
    }
    for device in devices().iter().filter(|&device| *device == devices()[0] || is_gpu(device)) {
        for fault in ["trap", "stray"] {
            let output = child::command().env("OPARG_DEBUG", "1").env(CASE, format!("{device} {fault}")).output();
            let (status, errors) = output.map(|output| (output.status, output.stderr)).unwrap();
            let errors = String::from_utf8_lossy(&errors);
            println!("{errors}");
            assert!(errors.contains("../faulty > first half: step 0: kernel `probe`"), "{status}");
            // The host and HIP end the process, and other devices give an error.
            assert_eq!(status.success(), is_gpu(device) && !device.name().starts_with("hip:"));
        }
    }
}

#[test]
fn a_bad_setting_fails_the_first_plan() {
    const EXPECTED: &str = "OPARG_TEST_MESSAGE";
    if let Ok(message) = std::env::var(EXPECTED) {
        let (device, x) = (&devices()[0], counting(&devices()[0], &[4]));
        return assert_refused(axpy(device, &x, &x, 1.0, &counting(device, &[4])), &[&message]);
    }
    for (name, value, message) in [
        ("OPARG_DEBUG", "maybe", "OPARG_DEBUG must be 1 or 0, but is \"maybe\""),
        ("OPARG_DUMP", "/dev/null/dumps", "OPARG_DUMP: cannot make the folder \"/dev/null/dumps\""),
        ("OPARG_TRACE", "/dev/null/trace.json", "OPARG_TRACE: cannot write \"/dev/null/trace.json\""),
    ] {
        child::assert_passes(child::command().env(name, value).env(EXPECTED, message).spawn());
    }
}

#[test]
fn dumps_hold_each_chosen_step_in_logical_order() -> Result<()> {
    if child::is_child() {
        let (device, stream) = (&devices()[0], devices()[0].stream()?);
        let (x, out) = (counting(device, &[2, 3]).transpose(0, 1)?, device.zeros(F32, &[3, 2])?);
        let arguments = (op_input!(x, counting(device, &[3, 2]), Scalar::from(10.0)), op_output!(out));
        execute(AXPY.get_workspace_size(device, arguments), &stream)?;
        return faulty(device, 4, 0).map(drop);
    }
    let folder = tempfile::tempdir().unwrap();
    let dump = |ops: &str| {
        child::assert_passes(child::command().env("OPARG_DUMP", folder.path()).env("OPARG_DUMP_OPS", ops).spawn());
        let files = fs::read_dir(&folder).unwrap().map(Result::unwrap);
        let files = files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
        files.collect::<std::collections::BTreeMap<_, _>>()
    };
    let names = ["000000-axpy-000", "000000-axpy-001", "000001-___faulty-000", "000001-___faulty-001"];
    let names = names.map(|name| format!("{name}.safetensors"));
    let files = dump("");
    assert!(files.keys().eq(&names), "{:?}", files.keys());
    let tensor = |file: usize, key: &str| {
        let view = SafeTensors::deserialize(&files[&names[file]]).unwrap().tensor(key).unwrap();
        assert_eq!(view.shape(), [3, 2]);
        bytemuck::pod_read_unaligned::<[f32; 6]>(view.data())
    };
    for (file, key) in [(0, "in.x"), (0, "out.temporary 0"), (1, "in.temporary 0")] {
        assert_eq!(tensor(file, key), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    }
    assert_eq!(tensor(1, "out.out"), [0.0, 31.0, 12.0, 43.0, 24.0, 55.0]);
    let (_, header) = SafeTensors::read_metadata(&files[&names[1]]).unwrap();
    assert!(header.metadata().as_ref().unwrap()["step"].contains("scalar `alpha`: f32 = 10.0"));

    let mut later = dump("softmax,copy");
    assert!(files.iter().all(|(name, bytes)| later.remove(name).as_ref() == Some(bytes)));
    assert!(later.keys().eq(["000002-axpy-000.safetensors", "000003-___faulty-001.safetensors"]));
    Ok(())
}
