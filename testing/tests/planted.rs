//! Ops with planted bugs. A check must report the smallest call that shows each, and pass the mended op.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Grid, Kernel, Op, PlanArgs, Planner, params};
use oparg_tensor::{DataType, Error, Result, ScalarRef, TensorRef};
use oparg_testing::{Array, Check, Layout};

const SOURCE: &str = include_str!("planted.hip");

/// Declares an op whose attribute `bug` plants the bug.
macro_rules! op {
    ($planner:ident) => {
        Op::new(stringify!($planner), $planner).params(params![x: Tensor, bug: Bool => out: Tensor])
    };
}

/// Launches a kernel of `planted.hip` on one block.
macro_rules! launch {
    ($plan:ident, $kernel:literal, $threads:expr, $x:expr, $out:expr, $bug:expr) => {{
        static KERNEL: Kernel = Kernel::hip($kernel, SOURCE);
        let arguments = (op_input!($x), op_output!($out), op_attr!($x.len(), $bug));
        // SAFETY: the mended kernels stay inside their views, and the others inside a check's guard bytes.
        unsafe { $plan.launch(KERNEL.instantiate($x.dtype()), Grid::new(1, $threads), arguments) }
    }};
}

fn message(test: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(test)).expect_err("the check passed").downcast::<String>().unwrap()
}

#[track_caller]
fn assert_has(report: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| report.contains(part)), "the report lacks one of {parts:?}:\n{report}");
}

fn host() -> [Device; 1] {
    [Device::new("host").unwrap()]
}

/// The mended op must pass, and the other fail with a report that has all of `parts`.
#[track_caller]
fn assert_found(check: impl Fn() -> Check<'static>, parts: &[&str]) {
    check().attr("bug", false).run();
    assert_has(&message(|| check().attr("bug", true).run()), parts);
}

fn doubling(op: &'static Op) -> Check<'static> {
    Check::new(op, |[x]| [x.map(|x| 2.0 * x)]).devices(&host()).dtypes(&[DataType::F32])
}

fn summing(op: &'static Op, term: fn(f64) -> f64) -> Check<'static> {
    let reference = move |[x]: [&Array; 1]| [Array::from_fn(&[], |_| x.values.iter().copied().map(term).sum())];
    Check::new(op, reference).devices(&host()).dtypes(&[DataType::F32])
}

fn contiguous_pair(args: &PlanArgs, plan: &mut Planner) -> Result<(TensorRef, TensorRef, bool)> {
    let x = plan.contiguous(args.input(0)?)?;
    Ok((x, plan.contiguous_output(0, x.dims(), x.dtype())?, args.attr(0)?))
}

#[test]
fn a_missed_tail() {
    static OP: Op = op!(in_fours);
    fn in_fours(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_in_fours", 1, x, out, bug)
    }
    assert_found(|| doubling(&OP), &["in_fours fails on host.", "f32, shape [5], Contiguous", "`out` at [4] is NaN"]);
}

#[test]
fn an_assumed_warp_size() {
    static OP: Op = op!(count);
    fn count(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let x = plan.contiguous(args.input(0)?)?;
        let (out, threads) = (plan.contiguous_output(0, &[], x.dtype())?, plan.device().info().warp_size);
        launch!(plan, "count_by_votes", threads, x, out, args.attr::<bool>(0)?)
    }
    let devices = ["host", "host-warp32", "host-warp64"].map(|name| Device::new(name).unwrap());
    assert_found(
        || summing(&OP, |_| 1.0).devices(&devices).shapes(&[&[5, 32], &[1003]]),
        &["fails on host-warp64.", "f32, shape [33], Contiguous", "is 32.0, but should be 33.0"],
    );
}

#[test]
fn an_ignored_stride() {
    static OP: Op = op!(unstrided);
    fn unstrided(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let given = args.input(0)?;
        let x = if args.attr(0)? { given } else { plan.contiguous(given)? };
        let out = plan.contiguous_output(0, x.dims(), x.dtype())?;
        launch!(plan, "double_in_fours", 1, x, out, false)
    }
    assert_found(|| doubling(&OP), &["shape [2, 1], Padded", "x: f32 [2, 1] with strides [16, 1]", "at [1, 0] is NaN"]);
}

#[test]
fn a_stride_of_zero_taken_for_one() {
    static KERNEL: Kernel = Kernel::hip("double_strided", SOURCE);
    static OP: Op = op!(strided);
    fn strided(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let given: TensorRef = args.input(0)?;
        let x = if given.rank() == 1 { given } else { plan.contiguous(given)?.reshape(&[given.len()])? };
        let out = plan.contiguous_output(0, given.dims(), given.dtype())?;
        let stride = if args.attr(0)? { x.strides()[0].max(1) } else { x.strides()[0] };
        let arguments = (op_input!(x), op_output!(out), op_attr!(x.len(), stride));
        // SAFETY: the mended kernel stays inside its views, and the other inside a check's guard bytes.
        unsafe { plan.launch(KERNEL.instantiate(x.dtype()), Grid::new(1, 1), arguments) }
    }
    assert_found(|| doubling(&OP), &["shape [2], Expanded", "x: f32 [2] with strides [0]", "`out` at [1] is NaN"]);
}

#[test]
fn an_op_may_refuse_a_stride_of_zero_or_be_inexact_on_equal_values() {
    static OP: Op = op!(refusing);
    fn refusing(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let given: TensorRef = args.input(0)?;
        if args.attr(0)? && given.strides().contains(&0) {
            return Err(Error::invalid("`x` must have no stride of 0"));
        }
        let (x, out, _) = contiguous_pair(args, plan)?;
        launch!(plan, "double_in_fours", 1, x, out, false)
    }
    doubling(&OP).shapes(&[&[9]]).attr("bug", true).run();
    let off_where_equal = |[x]: [&Array; 1]| [x.map(|value| 2.0 * value + f64::from(x.values[0] == x.values[1]))];
    Check::new(&OP, off_where_equal).devices(&host()).dtypes(&[DataType::F32]).shapes(&[&[9]]).attr("bug", false).run();
}

#[test]
fn fp8_inputs_and_outputs_are_compared_by_value() {
    static KERNEL: Kernel = Kernel::hip("scale_and_cast", SOURCE);
    static OP: Op = op!(quantize);
    fn quantize(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let x = plan.contiguous(args.input(0)?)?;
        let out = plan.contiguous_output(0, x.dims(), DataType::F8E4M3)?;
        let arguments = (op_input!(x), op_output!(out), op_attr!(x.len(), args.attr::<bool>(0)?));
        // SAFETY: both tensors hold `x.len()` contiguous elements.
        unsafe { plan.launch(KERNEL.instantiate((x.dtype(), out.dtype())), Grid::new(1, 1), arguments) }
    }
    for dtype in [DataType::F32, DataType::F8E5M2] {
        let check = || Check::new(&OP, |[x]| [x.map(|x| 1.5 * x)]).devices(&host()).dtypes(&[dtype]);
        assert_found(check, &["out: f8e4m3", "but should be"]);
    }
}

#[test]
fn elements_of_under_a_byte_are_packed_lowest_bits_first() {
    let cases = [
        (DataType::F4E2M1, [0.5, -6.0, 1.0, 3.0], &[0xF1, 0x52][..]),
        (DataType::I4, [1.0, -1.0, 7.0, -8.0], &[0xF1, 0x87]),
        (DataType::F6E2M3, [0.125, 0.0, 0.0, -7.5], &[0x01, 0x00, 0xFC]),
    ];
    for (dtype, values, bytes) in cases {
        let check = |written: &'static [u8]| {
            let values = Array { dims: vec![4], values: values.into() };
            let call = Check::with("packing", move |trial| {
                // The host reads and writes only packed elements that have no gaps.
                if trial.layout != Layout::Misaligned {
                    trial.layout = Layout::Contiguous;
                }
                assert_eq!(trial.input_from(dtype, &values).to_bytes()?, bytes);
                let out = trial.output(dtype, &[4]);
                out.write_bytes(&written[..bytes.len()])?;
                trial.expect(&out, &values);
                Ok(())
            });
            call.devices(&host()).dtypes(&[dtype]).shapes(&[&[]]).run();
        };
        check(bytes);
        assert_has(&message(|| check(&[0; 3])), &["`output 0` at [0] is 0"]);
    }
}

fn through_workspace(args: &PlanArgs, plan: &mut Planner, kernel: &'static Kernel) -> Result<()> {
    let x = plan.contiguous(args.input(0)?)?;
    let (out, cell) = (plan.contiguous_output(0, &[], x.dtype())?, plan.temporary(x.dtype(), &[1])?);
    if !args.attr::<bool>(0)? {
        plan.zero(cell)?;
    }
    let arguments = (op_input!(x), op_output!(out, cell), op_attr!(x.len()));
    // SAFETY: the kernels read `x.len()` elements, and write one of each output.
    unsafe { plan.launch(kernel.instantiate(x.dtype()), Grid::new(1, 1), arguments) }
}

#[test]
fn an_unzeroed_workspace() {
    static KERNEL: Kernel = Kernel::hip("sum_in_cell", SOURCE);
    static OP: Op = op!(sum);
    fn sum(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        through_workspace(args, plan, &KERNEL)
    }
    assert_found(|| summing(&OP, |x| x).tolerance(1e-3), &["f32, shape [], Contiguous", "`out` at [] is NaN"]);
}

#[test]
fn an_unzeroed_workspace_whose_nan_is_ignored() {
    static KERNEL: Kernel = Kernel::hip("peak_in_cell", SOURCE);
    static OP: Op = op!(peak);
    fn peak(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        through_workspace(args, plan, &KERNEL)
    }
    let reference =
        |[x]: [&Array; 1]| [Array::from_fn(&[], |_| x.values.iter().fold(0.0, |peak, x| x.abs().max(peak)))];
    assert_found(
        || Check::new(&OP, reference).devices(&host()).dtypes(&[DataType::F32]),
        &["shape [], Contiguous", "only when repeated"],
    );
}

#[test]
fn a_write_past_the_end() {
    static OP: Op = op!(overrun);
    fn overrun(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_in_pairs", 1, x, out, bug)
    }
    assert_found(|| doubling(&OP), &["shape [], Contiguous", "a write missed the elements of `out`, at offset 1"]);
}

#[test]
fn a_missing_bound_in_a_whole_block() {
    static OP: Op = op!(unbounded);
    fn unbounded(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_unbounded", 1024, x, out, bug)
    }
    assert_found(|| doubling(&OP), &["shape [], Contiguous", "a write missed the elements of `out`, at offset 1"]);
}

#[test]
fn a_stray_update_that_leaves_a_nan_as_it_was() {
    static OP: Op = Op::new("update", update).params(params![x: Tensor, bug: Bool => x: Tensor]);
    fn update(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_from_before", 1, x, out, bug)
    }
    let parts = ["shape [], Contiguous", "only when repeated", "a write missed the elements of `x`, at offset -1"];
    assert_found(|| doubling(&OP), &parts);
}

#[test]
fn a_write_to_an_input() {
    static OP: Op = op!(spoiling);
    fn spoiling(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_and_spoil", 1, x, out, bug)
    }
    assert_found(|| doubling(&OP), &["shape [3], Contiguous", "a write changed the input `x`, at offset 2"]);
}

#[test]
fn an_unsafe_claim_to_work_in_place() {
    static MENDED: Op = op!(reverse);
    static CLAIMING: Op = op!(reverse).in_place(&[("out", "x")]);
    fn reverse(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "reverse", 1, x, out, bug)
    }
    let reference =
        |[x]: [&Array; 1]| [Array { dims: x.dims.clone(), values: x.values.iter().rev().copied().collect() }];
    let check = |op| Check::new(op, reference).attr("bug", false).devices(&host()).dtypes(&[DataType::F32]).run();
    check(&MENDED);
    assert_has(&message(|| check(&CLAIMING)), &["shape [2], Contiguous", "with `out` as the same tensor as `x`"]);
}

#[test]
fn the_dtype_and_alignment_shrink_only_as_far_as_the_bug_allows() {
    static OP: Op = op!(picky);
    fn picky(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        let given: TensorRef = args.input(0)?;
        let (x, out, bug) = contiguous_pair(args, plan)?;
        launch!(plan, "double_in_fours", 1, x, out, bug && given.dtype().bits() == 16 && given.alignment() < 16)
    }
    // Taking turns, the first failure is that of bf16.
    let check = |dtypes| doubling(&OP).dtypes(dtypes).shapes(&[&[7, 11]]).attr("bug", true).rounds(3).run();
    let report = message(|| check(&[DataType::F32, DataType::F16, DataType::BF16]));
    assert_has(&report, &["is f16, shape [5], Misaligned", "x: f16 [5], misaligned = ["]);
}

#[test]
fn results_that_vary_fail_unless_that_is_allowed() {
    static OP: Op = Op::new("scale", scale).params(params![x: Tensor, factor: Scalar => out: Tensor]);
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    fn scale(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
        static KERNEL: Kernel = Kernel::hip("scale", SOURCE);
        let (x, factor): (_, ScalarRef) = (plan.contiguous(args.input(0)?)?, args.input(1)?);
        let arguments = (op_input!(x, factor), op_output!(plan.contiguous_output(0, x.dims(), x.dtype())?));
        // SAFETY: both tensors hold `x.len()` contiguous elements.
        unsafe { plan.launch(KERNEL.instantiate(x.dtype()), Grid::new(1, 1), (arguments, op_attr!(x.len()))) }
    }
    Check::new(&OP, |[x, factor]| [x.map(|x| x * factor.at(&[]))]).devices(&host()).dtypes(&[DataType::F32]).run();

    let check = || {
        let varying = Check::with("scale", |trial| {
            let (x, out) = (trial.input(trial.shape), trial.output(trial.dtype, trial.shape));
            let factor = oparg_tensor::Scalar::from(1.0 + (CALLS.fetch_add(1, Ordering::Relaxed) % 2) as f64 * 1e-6);
            trial.run(OP.get_workspace_size(&trial.device, (op_input!(x.tensor, factor), op_output!(out.tensor))))?;
            trial.expect(&out, &x.array);
            Ok(())
        });
        varying.devices(&host()).dtypes(&[DataType::F32])
    };
    check().nondeterministic().run();
    assert_has(&message(|| check().run()), &["input 0: f32 []", "when the same call was first planned"]);
}

#[test]
fn an_error_does_not_shrink_into_another() {
    let refusing = Check::with("refusing", |trial| match trial.shape {
        [_, columns] if *columns > 6 => Err(Error::invalid(format!("{columns} columns are too many"))),
        _ => Err(Error::invalid("it must be a wide matrix")),
    });
    let report = message(|| refusing.devices(&host()).shapes(&[&[9, 100]]).run());
    assert_has(&report, &["shape [1, 7]", "7 columns are too many"]);
}

#[test]
fn a_check_that_would_test_nothing_fails() {
    static OP: Op = op!(nothing);
    fn nothing(_: &PlanArgs, _: &mut Planner) -> Result<()> {
        Ok(())
    }
    assert_has(&message(|| Check::with("idle", |_| Ok(())).devices(&host()).run()), &["compared nothing"]);
    assert_has(&message(|| doubling(&OP).shapes(&[]).run()), &["needs a device, a dtype, a shape"]);
    assert_has(&message(|| doubling(&OP).attr("bag", true).run()), &["no", "`bag`", "bug: Bool"]);
    assert_has(&message(|| Check::new(&OP, |[x, _]| [x.clone()]).run()), &["takes 2 arrays and gives 1"]);
}
