//! Replay, which on AMD uses the runtime's graphs only when asked to.

use oparg::{Device, Recording, Result, Stream, Tensor, Workspace};

use crate::common::{assert_refused, execute};
use crate::probe::{self, described};
use crate::stand_in::{Setup, StandIn, call_on};

const GRAPHS: Setup = Setup { graphs: true, lacking: None, environment: &[] };
const LAUNCHES: &[&str] = &["hipGraph", "hipStreamBeginCapture", "hipModuleLaunchKernel"];

fn record_two(device: &Device, stream: &Stream, outputs: [&Tensor; 2]) -> Result<Recording> {
    stream.record(|stream| outputs.into_iter().try_for_each(|out| execute(probe::prepare(device, 1.0, out), stream)))
}

fn graph_objects(hip: &StandIn) -> [usize; 2] {
    [c"graph", c"executable"].map(|kind| hip.count(kind))
}

#[test]
fn by_default_replay_is_plain_launches_and_needs_no_graph_symbols() {
    Setup { lacking: Some("hipGraphLaunch"), ..Setup::default() }.run_with_kernels(|hip, device, stream| {
        let (a, b) = (probe::output(device)?, probe::output(device)?);
        probe::prepare(device, 2.0, &a)?.into_repeatable()?.execute(&Workspace::default(), stream)?;
        record_two(device, stream, [&a, &b])?.replay(stream)?;
        let expected = [(2.0, &a), (1.0, &a), (1.0, &b)];
        assert_eq!(
            hip.take_calls(LAUNCHES),
            expected.map(|(c, out)| call_on(stream, "hipModuleLaunchKernel", &described(c, out)))
        );
        Ok(())
    });
}

#[test]
fn a_failed_capture_is_ended_and_leaks_nothing() {
    GRAPHS.run_with_kernels(|hip, device, stream| {
        let (out, streams) = (probe::output(device)?, hip.count(c"stream"));
        for call in [
            c"hipStreamBeginCapture",
            c"hipModuleLaunchKernel",
            c"hipStreamGetCaptureInfo_v2",
            c"hipGraphInstantiateWithFlags",
        ] {
            hip.fail_next(call);
            assert_refused(record_two(device, stream, [&out, &out]), &["hipErrorLaunchFailure"]);
            assert_eq!((graph_objects(hip), hip.count(c"stream")), ([0, 0], streams), "{call:?}");
        }
        Ok(())
    });
}
