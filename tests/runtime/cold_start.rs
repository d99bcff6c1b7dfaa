//! Cold kernels: each is compiled once, a plan's side by side, and a warm-up's all together.

use std::fs;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use oparg::{
    DataType, Device, ErrorKind, Grid, Kernel, Op, PlanArgs, Planner, Result, Tensor, TensorRef, WarmUp, op_attr,
    op_input, op_output, ops, params,
};

use crate::child;
use crate::common::{assert_refused, devices};
use crate::support::{floats, read};

/// Logs each build, and holds it until `$TOGETHER` have started or a minute has passed. So builds in turn fail.
const COMPILER: &str = r#"
case "$*" in *-shared*)
    echo built >> "$FOLDER/builds"
    for _ in $(seq 600); do
        [ "$(wc -l < "$FOLDER/builds")" -ge "$TOGETHER" ] && exec $REAL_COMPILER "$@"
        sleep 0.1
    done
    exit 1
esac
exec $REAL_COMPILER "$@"
"#;

/// Runs a test in a process that has an empty cache, and whose first `together` builds must overlap.
fn with_no_kernels(together: usize, test: impl FnOnce(&Device) -> Result<()>) {
    if child::is_child() {
        return test(&Device::new("host").unwrap()).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("compiler.sh");
    fs::write(&script, COMPILER).unwrap();
    let cores = std::thread::available_parallelism().unwrap().get();
    let mut process = child::command();
    process.env("OPARG_CXX", format!("sh {}", script.display())).env("REAL_COMPILER", child::system_compiler());
    process.env("FOLDER", folder.path()).env("OPARG_CACHE_DIR", folder.path().join("cache"));
    child::assert_passes(process.env("TOGETHER", together.min(cores).to_string()).spawn());
}

fn builds() -> usize {
    fs::read_to_string(format!("{}/builds", std::env::var("FOLDER").unwrap())).unwrap_or_default().lines().count()
}

static APPEND: Kernel = Kernel::hip(
    "append",
    "template <int DIGIT> __global__ void append(const float* x, float* y) {
        static_assert(DIGIT < 10, \"that is no digit\");
        *y = *x * 10 + DIGIT;
    }",
)
.without_prelude();

fn append(plan: &mut Planner, digit: i64, x: TensorRef, y: TensorRef) -> Result<()> {
    // SAFETY: one thread reads and writes the one element of each.
    unsafe { plan.launch(APPEND.instantiate(digit), Grid::new(1, 1), (op_input!(x), op_output!(y))) }
}

static PLANNER_RUNS: AtomicUsize = AtomicUsize::new(0);

/// Appends decimal digits to a number, each with a kernel of its own. A library call appends a zero.
static DIGITS: Op = Op::new("digits", plan_digits).params(params![x: Tensor, digits: Ints => out: Tensor]);

fn plan_digits(args: &PlanArgs<'_>, plan: &mut Planner) -> Result<()> {
    PLANNER_RUNS.fetch_add(1, Ordering::Relaxed);
    let (mut x, digits): (TensorRef, Vec<i64>) = (args.input(0)?, args.attr(0)?);
    let out = plan.output(0, &[1], DataType::F32)?;
    for (at, &digit) in digits.iter().enumerate() {
        let y = if at + 1 == digits.len() { out } else { plan.temporary(DataType::F32, &[1])? };
        plan.label(format_args!("digit {at}"));
        match digit {
            // SAFETY: on the host both addresses are those of one `f32`.
            0 => unsafe {
                plan.library_call("zero", (op_input!(x), op_output!(y)), |call| {
                    *call.address(1)?.cast::<f32>() = *call.address(0)?.cast::<f32>() * 10.0;
                    Ok(())
                })
            },
            _ => append(plan, digit, x, y),
        }?;
        x = y;
    }
    Ok(())
}

fn digits(device: &Device, digits: &[i64]) -> Result<f32> {
    let out = DIGITS.run(&device.stream()?, (op_input!(floats(device, &[0.0])), op_attr!(digits)))?;
    Ok(read(&out[0])[0])
}

#[test]
fn threads_that_meet_one_cold_kernel_share_its_build_and_its_error() {
    with_no_kernels(1, |device| {
        let all_at_once = |digit| {
            let start = Barrier::new(8);
            let call = || {
                start.wait();
                digits(device, &[digit])
            };
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(call)).map(|thread| thread.join().unwrap()))
        };
        assert_eq!((all_at_once(7).map(Result::unwrap), builds()), ([7.0; 8], 1));

        let alone = digits(device, &[10]).unwrap_err();
        let attempts = builds() - 1;
        assert!(alone.kind() == ErrorKind::Compile && alone.to_string().contains("that is no digit"), "{alone}");
        // An error is not remembered, so it is built once more. A thread that came very late would add another.
        assert!(all_at_once(10).into_iter().all(|outcome| outcome.is_err_and(|error| error.kind() == alone.kind())));
        assert!((2 * attempts..=3 * attempts).contains(&(builds() - 1)), "{} builds", builds());
        Ok(())
    });
}

#[test]
fn a_plans_kernels_compile_side_by_side_and_its_planner_runs_once() {
    with_no_kernels(3, |device| {
        let x = floats(device, &[0.0]);
        let shown = || {
            oparg::PlanCache::clear();
            DIGITS.get_workspace_size(device, (op_input!(x), op_attr!([1, 0, 2, 1, 3]))).map(|call| call.to_string())
        };
        let cold = shown()?;
        assert_eq!((builds(), PLANNER_RUNS.load(Ordering::Relaxed)), (3, 1));
        assert_eq!(cold, shown()?);
        assert_eq!([digits(device, &[1, 0, 2, 1, 3])?, digits(device, &[2, 4, 0, 1])?], [10213.0, 2401.0]);
        Ok(())
    });
}

#[test]
fn a_planner_gets_the_error_of_a_cold_launch_and_can_try_another_way() {
    let op = op!([x: Tensor => out: Tensor], |args, plan| {
        let (x, out) = (args.input(0)?, plan.output(0, &[1], DataType::F32)?);
        let between = plan.temporary(DataType::F32, &[1])?;
        append(plan, 11, x, between).or_else(|_| append(plan, 5, x, between))?;
        let wrong = plan.temporary(DataType::I32, &[1])?;
        append(plan, 6, between, wrong).or_else(|_| append(plan, 8, between, out))
    });
    let device = &devices()[0];
    assert_eq!(read(&op.run(&device.stream().unwrap(), op_input!(floats(device, &[1.0]))).unwrap()[0]), [158.0]);
}

#[test]
fn a_warm_up_compiles_the_kernels_of_many_calls_together_and_runs_none() {
    with_no_kernels(3, |device| {
        let (stream, x, out) = (device.stream()?, floats(device, &[0.0]), floats(device, &[-1.0]));
        let calls = || -> Result<()> {
            for digit in [1, 2, 1, 3] {
                DIGITS.run(&stream, (op_input!(x), op_attr!([digit]), op_output!(out)))?;
            }
            Ok(())
        };
        // The second time, all three are loaded and planned already.
        for _ in 0..2 {
            out.write(&[-1f32])?;
            let warm_up = WarmUp::start()?;
            calls()?;
            warm_up.finish()?;
            assert_eq!((builds(), read(&out)), (3, vec![-1.0]));
            calls()?;
            assert_eq!((builds(), read(&out)), (3, vec![3.0]));
        }
        Ok(())
    });
}

#[test]
fn what_a_warm_up_planned_never_runs() -> Result<()> {
    let device = &devices()[0];
    let (stream, x, out) = (device.stream()?, floats(device, &[2.0]), floats(device, &[-1.0]));
    let plan = || DIGITS.get_workspace_size(device, (op_input!(x), op_attr!([9]), op_output!(out)));
    let (earlier, workspace) = (plan()?, Default::default());

    let warm_up = WarmUp::start()?;
    assert_refused(WarmUp::start(), &["warming up already"]);
    let (executor, mut repeatable) = (plan()?, plan()?.into_repeatable()?);
    executor.execute(&workspace, &stream)?;
    repeatable.execute(&workspace, &stream)?;
    drop(warm_up);

    assert_refused(executor.execute(&workspace, &stream), &["digits", "planned during a warm-up"]);
    assert_refused(repeatable.execute(&workspace, &stream), &["planned during a warm-up"]);
    assert_refused(stream.record(|stream| executor.execute(&workspace, stream)), &["planned during a warm-up"]);
    assert_eq!(read(&out), [-1.0]);
    earlier.execute(&workspace, &stream)?;
    assert_eq!(read(&out), [29.0]);
    Ok(())
}

#[test]
fn a_warm_up_checks_calls_gives_their_outputs_and_reports_a_kernel_that_fails() -> Result<()> {
    let device = &devices()[0];
    let (stream, x) = (device.stream()?, floats(device, &[1.0, 0.0, 3.0]));
    let warm_up = WarmUp::start()?;
    assert_refused(ops::mul(&stream, &x, &floats(device, &[0.0; 2])), &["mul", "broadcast"]);
    assert_eq!(ops::nonzero(&stream, &x)?.dims(), [3, 1]);
    assert_eq!(ops::neg(&stream, &Tensor::without_storage(*x.geometry()))?.dims(), [3]);
    let odd = x.slice(0, 0..3, 2)?;
    odd.write(&[5f32, 6.0])?;
    assert_eq!([read(&x), read(&odd)], [vec![5.0, 0.0, 6.0], vec![5.0, 6.0]]);
    DIGITS.run(&stream, (op_input!(x.narrow(0, 0, 1)?), op_attr!([12])))?;
    assert_refused(warm_up.finish(), &["append<12>", "that is no digit"]);
    Ok(())
}
