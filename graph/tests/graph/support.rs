use std::fmt::Debug;
use std::io::Write;

use oparg_graph::Graph;

/// Says so where the test harness does not capture it.
pub(crate) fn skip(reason: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", std::thread::current().name().unwrap_or("a test"));
}

/// FlatBuffers, then JSON, then FlatBuffers again. `Debug` lets NaNs compare equal, and the bytes check their bits.
#[track_caller]
pub(crate) fn assert_round_trips(graph: &Graph) {
    let bytes = graph.to_flatbuffer().unwrap();
    let from_flatbuffer = Graph::from_bytes(&bytes).unwrap();
    assert_eq!(format!("{from_flatbuffer:?}"), format!("{graph:?}"));
    let from_json = Graph::from_bytes(from_flatbuffer.to_json().unwrap().as_bytes()).unwrap();
    assert_eq!(format!("{from_json:?}"), format!("{graph:?}"));
    assert_eq!(from_json.to_flatbuffer().unwrap(), bytes);
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: oparg_tensor::Result<T>, parts: &[&str]) {
    let message = outcome.expect_err(&format!("no error with {parts:?}")).to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}
