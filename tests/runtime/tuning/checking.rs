//! What candidates run on, and which are rejected.

use oparg::{
    DataType, Kernel, OwnedOp, Result, TensorRef, TunedChoice, op_attr, op_input, op_output, op_workspace, ops,
};

use super::Way::*;
use super::{Log, doubling, host, tune_on, tuned, vector_op, way_taken, winners};
use crate::support::{counting, floats, launch_alone, read};

/// Why each candidate was rejected, or nothing.
fn rejections(choice: &TunedChoice) -> Vec<String> {
    choice.candidates.iter().map(|own| own.rejection.as_ref().map(ToString::to_string).unwrap_or_default()).collect()
}

#[track_caller]
fn assert_rejected(choice: &TunedChoice, reasons: &[&str]) {
    let found = rejections(choice);
    let fits = |(found, reason): (&String, &&str)| found.contains(reason) && found.is_empty() == reason.is_empty();
    assert!(found.len() == reasons.len() && found.iter().zip(reasons).all(fits), "{choice}");
}

#[test]
fn candidates_that_fail_or_disagree_are_rejected_whatever_the_inputs_hold() -> Result<()> {
    let device = host().0;
    for (name, value) in [("zeros", 0.0), ("old_bytes", 3e38), ("nans", f32::NAN), ("computed", 1.5)] {
        let op = doubling(name, &[Slow, Wrong, Short, Unplannable, Failing, Close]);
        let [choice] = &tune_on(&op.0, &floats(&device, &[value; 8]))?[..] else { panic!("there is one choice") };
        assert_rejected(choice, &["", "element 0 of `out` is", "element 7 of `out`", "shared memory", "unwell", ""]);
        assert_eq!(choice.outcome, Ok(5));
        assert!(choice.to_string().contains("Unplannable  rejected: "), "{choice}");
    }
    Ok(())
}

#[test]
fn the_calls_own_values_are_checked_too() -> Result<()> {
    let op = doubling("own_nan", &[Slow, DropsNan]);
    let choices = tune_on(&op.0, &floats(&host().0, &[1.0, 2.0, f32::NAN, 4.0]))?;
    assert_rejected(&choices[0], &["", "on the call's own data: element 2 of `out` is 0.0, but the default gives NaN"]);
    assert_eq!(way_taken(&op, 4), Slow);
    Ok(())
}

#[test]
fn copies_keep_strides_alignment_and_aliasing_and_start_each_run_afresh() -> Result<()> {
    let ((op, log), (device, stream)) = (doubling("in_place", &[Slow, Fast]), host());
    let whole = counting(&device, &[16]);
    let x = whole.as_strided(&[4], &[3], 1)?;
    let mut executor = None;
    let choices =
        tuned(|| op.get_workspace_size(&device, (op_input!(x), op_output!(x))).map(|own| executor = Some(own)))?;
    assert_eq!(choices[0].class, "x: f32[4] gaps unaligned => out: f32[4] gaps unaligned");
    assert_eq!(read(&whole), read(&counting(&device, &[16])));

    let runs = log.take();
    for [from, to] in runs.iter().map(|run| run.addresses) {
        assert!(from == to && from % 256 == x.address().unwrap() % 256 && Some(from) != x.address());
    }
    // Each candidate runs once on noise.
    assert!(runs.len() > 20 && runs.iter().filter(|run| run.input != [1.0, 4.0, 7.0, 10.0]).count() == 2);
    executor.unwrap().execute(&Default::default(), &stream)?;
    assert_eq!((read(&x), log.take_ways()), (vec![2.0, 8.0, 14.0, 20.0], vec![Fast]));
    Ok(())
}

#[test]
fn views_that_interleave_or_overlap_stay_so_and_the_callers_output_is_untouched() -> Result<()> {
    let device = host().0;
    for (name, skip, stride) in [("interleaved", 1, 2), ("shifted", 2, 1)] {
        let ((op, log), whole) = (doubling(name, &[Slow, Fast]), counting(&device, &[8]));
        let (x, out) = (whole.as_strided(&[4], &[stride], 0)?, whole.as_strided(&[4], &[stride], skip)?);
        let choices = tuned(|| op.get_workspace_size(&device, (op_input!(x), op_output!(out))).map(drop))?;
        assert_eq!((winners(&choices), read(&whole)), (vec![("way", "Fast")], read(&counting(&device, &[8]))));
        let last = log.take().pop().unwrap();
        assert_eq!(last.input, read(&x));
        // The plan reads an input that overlaps its output from the workspace.
        assert_eq!(last.addresses[0] + 4 * skip as u64 == last.addresses[1], name == "interleaved");
    }
    Ok(())
}

#[test]
fn a_candidate_cannot_live_off_what_another_left_in_the_workspace() -> Result<()> {
    let log = Log::default();
    let op = vector_op("leftovers", move |plan, x, out| {
        let (way, middle) = (plan.choose("way", &[Slow, Short])?, plan.temporary(x.dtype(), x.dims())?);
        log.step(plan, way, x, middle)?;
        log.step(plan, Fast, middle, out)
    });
    assert_rejected(&tune_on(&op, &floats(&host().0, &[0.0; 4]))?[0], &["", "element 3 of `out` is NaN"]);
    Ok(())
}

#[test]
fn integers_must_be_exact_and_bad_indices_neither_stop_tuning_nor_leave_a_fault() -> Result<()> {
    static KERNEL: Kernel = Kernel::hip(
        "gather",
        "__global__ void gather(const long long* index, long long* out, long long* fault, long long add, int limit) {
            if (index[0] < 0 || index[0] >= limit) oparg::report(fault, index[0]);
            out[0] = (1ll << 60) + index[0] + add;
        }",
    );
    let op = OwnedOp::new("integers", "index: Tensor => out: Tensor", |args, plan| {
        let (index, out): (TensorRef, _) = (args.input(0)?, plan.output(0, &[1], DataType::I64)?);
        let (fault, (add, limit)) =
            (plan.fault("no such row")?, plan.choose("way", &[(0, 1), (1, 1), (0, 0), (0, 2)])?);
        launch_alone(plan, &KERNEL, (op_input!(index), op_output!(out), op_workspace!(fault), op_attr!(add, limit)))
    })?;
    let (device, stream) = host();
    let index = device.tensor(&[1], &[-77i64])?;
    let choices = tuned(|| op.get_workspace_size(&device, op_input!(index)).map(drop))?;
    assert_rejected(
        &choices[0],
        &["", "is 1152921504606846977, but the default gives 1152921504606846976", "no such row", ""],
    );
    index.write(&[0i64])?;
    assert_eq!(op.run(&stream, op_input!(index))?[0].to_vec::<i64>()?, [1 << 60]);
    Ok(())
}

#[test]
fn what_must_be_positive_gets_positive_noise() -> Result<()> {
    let log = Log::default();
    let op = vector_op("roots", move |plan, x, out| {
        let (way, roots) = (plan.choose("way", &[Slow, Wrong])?, plan.call(&ops::SQRT, op_input!(x))?[0]);
        log.step(plan, way, roots, out)
    });
    let choices = tune_on(&op, &floats(&host().0, &[0.0; 16]))?;
    assert_rejected(&choices[0], &["", "on random data: element 0 "]);
    Ok(())
}

#[test]
fn a_call_that_is_too_large_to_copy_is_reported_and_planned_untuned() -> Result<()> {
    let ((op, log), device) = (doubling("large", &[Slow, Fast]), host().0);
    // The output is left out, so nothing of this size is allocated.
    let x = floats(&device, &[1.0]).broadcast_to(&[device.info().total_memory / 4 / 8])?;
    let choices = tuned(|| op.get_workspace_size(&device, op_input!(x)).map(drop))?;
    assert!(choices[0].to_string().contains("over an eighth of the device's memory") && log.take().is_empty());
    Ok(())
}

#[test]
fn only_the_filled_part_of_a_data_dependent_output_counts() -> Result<()> {
    let op = OwnedOp::new("filled", "x: Tensor => out: Tensor dynamic", |_, plan| {
        let (out, shape) = (plan.output(0, &[4], DataType::F32)?, plan.output_shape(0)?);
        let (filled, written) = plan.choose("way", &[(2, 2), (2, 4), (2, 1), (3, 3)])?;
        let fill = move |call: &oparg::LibraryCall| {
            // SAFETY: the device's memory is the host's, and the two have so many elements.
            unsafe {
                std::slice::from_raw_parts_mut(call.address(0)?.cast::<f32>(), written).fill(7.0);
                call.address(1)?.cast::<i64>().write(filled);
            }
            Ok(())
        };
        // SAFETY: it stays within the two.
        unsafe { plan.library_call("fill", op_output!(out, shape), fill) }
    })?;
    let (device, stream) = host();
    let choices =
        tuned(|| op.run(&stream, op_input!(floats(&device, &[1.0]))).map(|made| assert_eq!(read(&made[0]), [7.0; 2])))?;
    assert_rejected(&choices[0], &["", "", "element 1 of `out`", "is 3, but the default gives 2"]);
    Ok(())
}

#[test]
fn a_launch_whose_variable_outlives_it_counts_as_a_side_effect() -> Result<()> {
    static KERNEL: Kernel = Kernel::hip("count", "__device__ float runs; __global__ void count() { runs += 1; }");
    let op = vector_op("counter", |plan, _, out| {
        plan.choose("way", &[1, 2])?;
        launch_alone(plan, &KERNEL, op_attr!(oparg::Variables(oparg::Fields::new().output("runs", out))))
    });
    let (device, stream) = host();
    let choices =
        tuned(|| op.run(&stream, op_input!(floats(&device, &[0.0]))).map(|made| assert_eq!(read(&made[0]), [1.0])))?;
    assert!(choices[0].to_string().contains("side effects"), "{}", choices[0]);
    Ok(())
}

#[test]
fn a_default_that_fails_is_reported_and_fails_the_call_as_it_would_untuned() -> Result<()> {
    let (op, (device, stream)) = (doubling("unwell", &[Failing, Fast]).0, host());
    let choices = tuned(|| {
        crate::common::assert_refused(op.run(&stream, op_input!(counting(&device, &[4]))), &["unwell"]);
        Ok(())
    })?;
    assert!(choices[0].outcome.as_ref().is_err_and(|why| why.starts_with("the default does not run: ")), "{choices:?}");
    Ok(())
}
