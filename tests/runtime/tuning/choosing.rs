//! Which candidate a plan takes, and on which threads.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use oparg::{DataType, Device, Geometry, PlanCache, Result, Tensor, Tuning, op_input, op_output};

use super::Way::*;
use super::{Log, doubling, host, tune_on, tuned, vector_op, way_taken, winners};
use crate::child;
use crate::common::{assert_refused, execute, skip_for_missing_tool};
use crate::support::{counting, read};

#[test]
fn the_default_serves_until_a_faster_one_is_found_and_that_serves_its_whole_class() -> Result<()> {
    let (op, (device, _)) = (doubling("classes", &[Slow, Slower, Fast]), host());
    assert_eq!(way_taken(&op, 48), Slow);
    let lines = Rc::new(RefCell::new(Vec::new()));
    let shown = lines.clone();
    let tuning = Tuning::start(None)?.on_progress(move |line| shown.borrow_mut().push(line.to_owned()));
    assert_refused(Tuning::start(None), &["tuning already"]);
    assert_eq!(way_taken(&op, 48), Fast);
    let [choice] = &tuning.finish()[..] else { panic!("there is one choice") };
    assert_eq!((&*choice.op, &*choice.class, &choice.outcome), ("classes", "x: f32[64] => out: f32[64]", &Ok(2)));
    let milliseconds: Vec<_> = choice.candidates.iter().map(|own| own.time.unwrap().as_millis()).collect();
    assert!(milliseconds[0] >= 4 && milliseconds[1] >= 24 && milliseconds[2] < 4, "{choice}");
    assert_eq!(lines.borrow()[1..], ["`way` of classes: checking Fast, 3 of 3", "`way` of classes: timing"]);

    // Other sizes, and a length that vectors do not fit, are other classes.
    assert_eq!([36, 64, 32, 68, 47].map(|len| way_taken(&op, len)), [Fast, Fast, Slow, Slow, Slow]);
    let x = counting(&device, &[64]);
    assert!(tune_on(&op.0, &x)?.is_empty() && op.1.take().is_empty());
    assert!(op.0.get_workspace_size(&device, op_input!(x))?.to_string().contains("tuned: `way` of classes is Fast"));
    let other = Device::new("host-warp32")?;
    op.0.run(&other.stream()?, op_input!(counting(&other, &[64])))?;
    assert_eq!(op.1.take_ways(), [Slow]);
    Ok(())
}

#[test]
fn a_default_that_is_fastest_stays_and_a_choice_needs_a_candidate() -> Result<()> {
    let (op, x) = (doubling("stays", &[Fast, Slow]), counting(&host().0, &[4]));
    assert_eq!(winners(&tune_on(&op.0, &x)?), [("way", "Fast")]);
    assert!(tune_on(&op.0, &x)?.is_empty() && tune_on(&doubling("single", &[Slow]).0, &x)?.is_empty());
    assert_refused(tune_on(&doubling("none", &[]).0, &x), &["none: the choice `way` has no candidates"]);
    Ok(())
}

#[test]
fn a_thread_that_has_cached_the_default_comes_to_use_the_winner_and_then_hits_again() {
    // Another test's winners would add misses.
    if !child::is_child() {
        return child::assert_passes(child::command().spawn());
    }
    let (op, turn) = (doubling("threads", &[Slow, Fast]), Barrier::new(2));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (device, stream) = host();
            let [x, out] = [(); 2].map(|()| counting(&device, &[4]));
            let plan = || op.0.get_workspace_size(&device, (op_input!(x), op_output!(out)));
            let mut early = plan().unwrap().into_repeatable().unwrap();
            turn.wait();
            turn.wait();
            (0..3).for_each(|_| execute(plan(), &stream).unwrap());
            let stats = PlanCache::stats();
            assert_eq!((stats.misses, stats.hits, stats.plans), (2, 2, 1));
            // An executor keeps its plan, and so its workspace size.
            early.rebind((op_input!(out), op_output!(x))).unwrap();
            early.execute(&Default::default(), &stream).unwrap();
        });
        turn.wait();
        let tuned = tune_on(&op.0, &counting(&host().0, &[4]));
        op.1.take();
        turn.wait();
        tuned.unwrap();
    });
    assert_eq!(op.1.take_ways(), [Fast, Fast, Fast, Slow]);
}

#[test]
fn threads_that_tune_at_once_measure_a_choice_once() {
    let op = doubling("at_once", &[Slow, Fast]);
    let tune = || tune_on(&op.0, &counting(&host().0, &[4])).unwrap().len();
    let reports = std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(tune)).map(|thread| thread.join().unwrap()));
    assert_eq!((reports.iter().sum::<usize>(), way_taken(&op, 4)), (1, Fast));
}

#[test]
fn each_nested_op_is_timed_by_its_own_steps_and_its_winner_serves_it_everywhere() -> Result<()> {
    let (first, second) = (doubling("first", &[Slow, Fast]), doubling("second", &[Fast, Slow]));
    let (inner, log) = ([first.0.clone(), second.0.clone()], Log::default());
    let outer = vector_op("outer", move |plan, x, out| {
        let mut value = plan.temporary(x.dtype(), x.dims())?;
        log.step(plan, Slow, x, value)?;
        for op in [&inner[0], &inner[1], &inner[0]] {
            value = plan.call_owned(op, op_input!(value))?[0];
        }
        log.step(plan, Fast, value, out)
    });
    let (device, stream) = host();
    let choices = tune_on(&outer, &counting(&device, &[4]))?;
    assert_eq!(
        choices.iter().map(|own| (&*own.op, own.outcome.clone())).collect::<Vec<_>>(),
        [("first", Ok(1)), ("second", Ok(0))]
    );
    assert!(choices[0].candidates[1].time.unwrap().as_millis() < 4, "{}", choices[0]);
    first.1.take();
    assert_eq!(read(&outer.run(&stream, op_input!(counting(&device, &[4])))?[0]), [0.0, 32.0, 64.0, 96.0]);
    assert_eq!((first.1.take_ways(), way_taken(&first, 4)), (vec![Fast, Fast], Fast));
    Ok(())
}

#[test]
fn a_candidate_competes_with_the_best_of_the_choices_that_it_leads_to() -> Result<()> {
    let log = Log::default();
    let own = log.clone();
    let op = vector_op("dependent", move |plan, x, out| {
        // With its own default, the second method is the slower.
        let ways = if plan.choose("method", &[1, 2])? == 1 { [Slow, Slower] } else { [Slower, Fast] };
        let way = plan.choose("way", &ways)?;
        plan.choose("independent", &[Fast, Unplannable]).and_then(|last| own.step(plan, last, x, out))?;
        own.step(plan, way, x, out)
    });
    let choices = tune_on(&op, &counting(&host().0, &[4]))?;
    assert_eq!(winners(&choices), [("way", "Slow"), ("way", "Fast"), ("method", "2"), ("independent", "Fast")]);
    assert!(choices[1].to_string().contains(", with `method` = 2\n"), "{}", choices[1]);
    assert_eq!(way_taken(&(op, log), 4), Fast);
    Ok(())
}

#[test]
fn a_winner_that_is_not_offered_or_does_not_plan_gives_way_to_the_default() -> Result<()> {
    let op = doubling("stale", &[Slow, Small]);
    tune_on(&op.0, &counting(&host().0, &[5]))?;
    assert_eq!([6, 7].map(|len| way_taken(&op, len)), [Small, Slow]);
    assert_eq!(way_taken(&doubling("stale", &[Slow, Fast]), 5), Slow);
    assert_eq!(way_taken(&doubling("stale", &[Slow, Fast, Small]), 5), Small);
    Ok(())
}

#[test]
fn lazy_candidates_are_listed_only_to_tune_or_to_find_a_winner() -> Result<()> {
    let (log, listings) = (Log::default(), Arc::new(AtomicUsize::new(0)));
    let (own, count) = (log.clone(), listings.clone());
    let op = vector_op("lazy", move |plan, x, out| {
        let [default, other] = if x.len() == 4 { [Slow, Fast] } else { [Fast, Slow] };
        let way = plan.choose_lazily("way", default, || {
            count.fetch_add(1, Ordering::Relaxed);
            Ok(vec![other])
        })?;
        own.step(plan, way, x, out)
    });
    let op = (op, log);
    let call = |len| {
        listings.store(0, Ordering::Relaxed);
        (way_taken(&op, len), listings.load(Ordering::Relaxed))
    };
    assert_eq!(call(4), (Slow, 0));
    [4, 8].into_iter().try_for_each(|len| tune_on(&op.0, &counting(&host().0, &[len])).map(drop))?;
    assert_eq!([4, 8, 16].map(call), [(Fast, 1), (Fast, 0), (Fast, 0)]);
    Ok(())
}

#[test]
fn a_recording_or_a_call_without_memory_is_not_measured_but_a_later_call_is() -> Result<()> {
    let (op, (device, stream)) = (doubling("later", &[Slow, Fast]), host());
    let [x, out] = [(); 2].map(|()| counting(&device, &[4]));
    let bare = Tensor::without_storage(Geometry::contiguous(DataType::F32, &[4])?);
    let choices = tuned(|| {
        op.0.get_workspace_size(&device, (op_input!(bare), op_output!(bare.clone())))?;
        let call = |stream: &_| op.0.run(stream, (op_input!(x), op_output!(out))).map(drop);
        let mut recording = stream.record(|stream| call(stream).and(call(stream)))?;
        assert!(op.1.take().is_empty());
        call(&stream)?;
        assert_eq!(op.1.take_ways().last(), Some(&Fast));
        recording.replay(&stream)
    })?;
    assert_eq!(op.1.take_ways(), [Slow, Slow]);
    let outcomes: Vec<_> = choices.into_iter().map(|choice| choice.outcome).collect();
    assert_eq!(outcomes, [Err("calls are being recorded".into()), Ok(1)]);
    Ok(())
}

#[test]
fn a_plan_with_side_effects_is_never_run_but_takes_known_winners() -> Result<()> {
    let (inner, (device, stream)) = (doubling("pure", &[Slow, Fast]), host());
    let (called, x) = (inner.0.clone(), counting(&device, &[4]));
    let outer = vector_op("effects", move |plan, x, out| {
        plan.note_side_effects();
        plan.call_owned(&called, (op_input!(x), op_output!(out))).map(drop)
    });
    let choices = tuned(|| {
        outer.run(&stream, op_input!(x))?;
        assert_eq!(inner.1.take_ways(), [Slow]);
        assert_eq!(way_taken(&inner, 4), Fast);
        outer.run(&stream, op_input!(x)).map(drop)
    })?;
    assert!(choices[0].to_string().contains("not tuned: its plan has side effects"), "{}", choices[0]);
    assert_eq!((choices.len(), inner.1.take_ways()), (2, vec![Fast]));
    Ok(())
}

#[test]
fn an_emulated_device_checks_the_candidates_and_keeps_the_default() -> Result<()> {
    let device = match Device::new("emulated:gfx942") {
        Ok(device) => device,
        Err(error) => {
            skip_for_missing_tool(&error.to_string());
            return Ok(());
        }
    };
    let ((op, log), x) = (doubling("emulated", &[Slow, Fast, Wrong]), counting(&device, &[4]));
    let [choice] = &tune_on(&op, &x)?[..] else { panic!("there is one choice") };
    assert!(choice.outcome.as_ref().is_err_and(|reason| reason.contains("no meaningful clock")), "{choice}");
    let verdicts: Vec<_> = choice.candidates.iter().map(|own| (own.time, own.rejection.is_some())).collect();
    assert_eq!(verdicts, [(None, false), (None, false), (None, true)]);
    assert!(choice.to_string().contains("Fast   agrees"), "{choice}");
    log.take();
    op.run(&device.stream()?, op_input!(x))?;
    assert_eq!(log.take_ways(), [Slow]);
    Ok(())
}
