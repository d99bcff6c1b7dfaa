//! What a batching stream gives the driver, and when.

use oparg::{DataType, Device, Result, Scalar, Stream, Tensor, op_input, op_output, ops};

use crate::common::{assert_refused, execute};
use crate::probe;
use crate::stand_in::{Setup, StandIn};

const GRAPHS: Setup = Setup { graphs: true, lacking: None, environment: &[] };

/// What has reached one stream since the last look.
#[derive(Debug, Default)]
struct Traffic {
    /// Every kernel, in order.
    kernels: Vec<String>,
    plain: usize,
    chains: usize,
    patches: usize,
    built: usize,
}

struct Batching<'h> {
    hip: &'h StandIn,
    stream: Stream,
    /// Asking for it again would flush.
    handle: String,
    out: Tensor,
}

impl<'h> Batching<'h> {
    fn new(hip: &'h StandIn, device: &Device) -> Result<Self> {
        let stream = device.stream()?.into_batching()?;
        Ok(Self { hip, handle: stream.raw().addr().to_string(), stream, out: probe::output(device)? })
    }

    /// Makes a call for each number, and describes their kernels.
    fn call(&self, numbers: impl IntoIterator<Item = usize>) -> Result<Vec<String>> {
        let call = |number: usize| {
            execute(probe::prepare(self.stream.device(), number as f64, &self.out), &self.stream)?;
            Ok(probe::described(number as f64, &self.out))
        };
        numbers.into_iter().map(call).collect()
    }

    fn traffic(&self) -> Traffic {
        let mut traffic = Traffic::default();
        for call in self.hip.take_all_calls() {
            let mut words = call.splitn(3, ' ');
            match (words.next(), words.next() == Some(&self.handle)) {
                (Some("hipModuleLaunchKernel"), true) => traffic.plain += 1,
                (Some("hipGraphLaunch"), true) => traffic.chains += 1,
                (name, _) => {
                    traffic.patches += usize::from(name == Some("hipGraphExecKernelNodeSetParams"));
                    traffic.built += usize::from(name == Some("hipGraphInstantiateWithFlags"));
                    continue;
                }
            }
            traffic.kernels.extend(call.split("mixed").skip(1).map(|rest| format!("mixed{}", rest.trim_end())));
        }
        traffic
    }

    /// Makes the calls and flushes, and checks that exactly their kernels were queued.
    fn round(&self, numbers: impl IntoIterator<Item = usize>) -> Result<Traffic> {
        let expected = self.call(numbers)?;
        self.stream.flush()?;
        let traffic = self.traffic();
        assert_eq!(traffic.kernels, expected);
        Ok(traffic)
    }
}

#[test]
fn a_sequence_that_repeats_becomes_chains_that_are_patched_only_where_it_differs() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        let batching = Batching::new(hip, device)?;
        let first = batching.round(0..100)?;
        assert_eq!((first.plain, first.built), (100, 0), "what comes once is not worth a chain");
        (0..4).try_for_each(|_| batching.round(0..100).map(drop))?;
        let same = batching.round(0..100)?;
        assert_eq!((same.plain, same.chains, same.patches, same.built), (0, 3, 0, 0));
        let changed = batching.round((0..100).map(|number| if number % 40 == 7 { 1000 } else { number }))?;
        assert_eq!((changed.plain, changed.patches, changed.built), (0, 3, 0));
        let new = batching.round(2000..2100)?;
        assert_eq!((new.plain, new.patches, new.built), (0, 100, 0));
        Ok(())
    });
}

#[test]
fn a_loop_with_no_flush_settles_into_chains_that_need_no_patch() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        let batching = Batching::new(hip, device)?;
        let mut expected = batching.call((0..40).flat_map(|_| 0..211))?;
        let mut kernels = batching.traffic().kernels;
        expected.extend(batching.call((0..5).flat_map(|_| 0..211))?);
        let settled = batching.traffic();
        assert!(
            (settled.patches, settled.built) == (0, 0) && settled.plain <= 10,
            "{:?}",
            (settled.patches, settled.plain)
        );
        batching.stream.flush()?;
        kernels.extend(settled.kernels.into_iter().chain(batching.traffic().kernels));
        assert!(kernels == expected);
        Ok(())
    });
}

#[test]
fn held_launches_and_chains_are_bounded_and_go_with_their_stream() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        let (batching, mut queued) = (Batching::new(hip, device)?, 0);
        for made in 1..200 {
            batching.call([made])?;
            queued += batching.traffic().kernels.len();
            assert!(made - queued < 64);
        }
        batching.stream.flush()?;
        batching.traffic();
        for sequence in 0..150 {
            for _ in 0..15 {
                // Another takes the nearest chain in between, so each sequence earns its own.
                batching.round(4 * sequence..4 * sequence + 4)?;
                batching.round(4 * sequence + 5000..4 * sequence + 5004)?;
            }
        }
        assert_eq!(hip.count(c"executable"), 128);
        drop(batching);
        assert_eq!([c"executable", c"graph"].map(|kind| hip.count(kind)), [0; 2]);
        Ok(())
    });
}

#[test]
fn whatever_could_observe_a_held_call_submits_it_first() {
    type Observer = fn(&Batching<'_>, &Stream) -> Result<()>;
    const OBSERVERS: &[(&str, Observer)] = &[
        ("a flush", |own, _| own.stream.flush()),
        ("a wait", |own, _| own.stream.synchronize()),
        ("the device's wait", |own, _| own.stream.device().synchronize()),
        ("a read", |own, _| own.out.to_bytes().map(drop)),
        ("a write", |own, _| own.out.write(&[0f32; 4])),
        ("an event", |own, _| own.stream.event().map(drop)),
        ("a wait for an event", |own, other| own.stream.wait_for(&other.event()?)),
        ("the raw handle", |own, _| Ok(_ = own.stream.raw())),
        ("releasing memory", |own, _| {
            own.stream.device().release_cached_memory();
            Ok(())
        }),
        ("a replay", |own, other| other.record(|_| Ok(()))?.replay(&own.stream)),
    ];
    for graphs in [true, false] {
        Setup { graphs, ..Setup::default() }.run_with_kernels(|hip, device, other| {
            let batching = Batching::new(hip, device)?;
            for (name, observe) in OBSERVERS {
                let expected = batching.call(0..2)?;
                assert!(batching.traffic().kernels.is_empty());
                observe(&batching, other)?;
                assert_eq!(batching.traffic().kernels, expected, "after {name}");
            }
            batching.call(0..2)?;
            drop(batching);
            assert_eq!(hip.take_calls(&["hipModuleLaunchKernel"]).len(), 2, "after a drop");
            Ok(())
        });
    }
}

#[test]
fn another_streams_use_submits_what_it_could_observe_and_nothing_else() {
    GRAPHS.run_with_kernels(|hip, device, other| {
        let batching = Batching::new(hip, device)?;
        let [weights, own, others] = [(); 3].map(|()| device.zeros(DataType::F32, &[4]).unwrap());
        let negate = |x: &Tensor, out: &Tensor, stream| execute(ops::neg_get_workspace_size(device, x, out), stream);
        // The stand-in takes two streams at one tensor for a race, so the other's launch is refused.
        let is_flushed_by = |x: &Tensor, out: &Tensor| -> Result<bool> {
            negate(&weights, &own, &batching.stream)?;
            let executor = ops::neg_get_workspace_size(device, x, out);
            let mut recording = other.record(|stream| execute(executor, stream))?;
            batching.traffic();
            hip.fail_next(c"hipGraphLaunch");
            assert_refused(recording.replay(other), &["launch a graph"]);
            let is_flushed = batching.traffic().plain == 1;
            device.synchronize().map(|()| is_flushed)
        };
        assert!(!is_flushed_by(&weights, &others)?);
        assert!(is_flushed_by(&own, &others)?);
        assert!(is_flushed_by(&others, &weights)?);

        negate(&weights, &own, &batching.stream)?;
        batching.traffic();
        hip.fail_next(c"hipMemcpyDtoDAsync");
        assert_refused(other.copy(&own, &others), &["copy memory"]);
        assert_eq!(batching.traffic().plain, 1);
        Ok(())
    });
}

#[test]
fn memory_that_a_held_call_names_is_not_reused() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        let stream = device.stream()?.into_batching()?;
        let named = probe::PROBE.run(&stream, op_input!(Scalar::from(1.0)))?[0].address();
        let others = [probe::output(device)?, probe::output(device)?];
        assert!(others.iter().all(|other| other.address() != named));
        assert_eq!(hip.take_calls(&["hipModuleLaunchKernel"]), [""; 0], "allocating is no reason to flush");
        hip.finish(&stream);
        assert_eq!(probe::output(device)?.address(), named);
        Ok(())
    });
}

#[test]
fn a_refused_launch_names_its_call_and_costs_no_other() {
    static TWICE: oparg::Op = probe::op(|args, plan| {
        let (c, out): (oparg::ScalarRef, _) = (args.input(0)?, plan.output(0, &[4], DataType::F32)?);
        (0..2).try_for_each(|_| plan.call(&probe::PROBE, (op_input!(c), op_output!(out))).map(drop))
    });
    for graphs in [true, false] {
        Setup { graphs, ..Setup::default() }.run_with_kernels(|hip, device, _| {
            let batching = Batching::new(hip, device)?;
            let mut expected = batching.call([1])?;
            TWICE.run(&batching.stream, (op_input!(Scalar::from(2.0)), op_output!(batching.out)))?;
            // The stand-in logs the launch that it refuses.
            expected.push(probe::described(2.0, &batching.out));
            expected.extend(batching.call([3])?);
            batching.traffic();
            // Each launch first asks for the current device.
            let (flushed, failed) = hip.failing_nth(4, 719, || batching.stream.flush());
            assert_eq!(failed.as_deref(), Some("hipModuleLaunchKernel"));
            assert_refused(flushed, &["probe > probe: step 0", "`mixed`", "719"]);
            assert_eq!(batching.traffic().kernels, expected);
            batching.stream.synchronize()
        });
    }
}

#[test]
fn a_chain_that_fails_loses_no_call() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        for call in [c"hipStreamBeginCapture", c"hipGraphInstantiateWithFlags", c"hipGraphExecKernelNodeSetParams"] {
            let batching = Batching::new(hip, device)?;
            hip.fail_next(call);
            (0..12).try_for_each(|round| batching.round(round..round + 10).map(drop))?;
            assert_eq!(hip.failing_nth(0, 719, || batching.round(0..10)).0?.chains, 1, "after {call:?}");
        }
        assert_eq!([c"executable", c"graph"].map(|kind| hip.count(kind)), [0; 2]);
        Ok(())
    });
}

#[test]
fn nothing_is_held_under_a_capture() {
    GRAPHS.run_with_kernels(|hip, device, _| {
        let batching = Batching::new(hip, device)?;
        let (expected, traffic) = hip.capturing(&batching.stream, || (batching.call(0..3), batching.traffic()));
        assert_eq!(traffic.kernels, expected?);
        Ok(())
    });
}
