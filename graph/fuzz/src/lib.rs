//! What both fuzz targets ask of any bytes.

use oparg_graph::Graph;

/// Nothing panics, and a graph that reads comes back the same through both formats.
pub fn check_graph(bytes: &[u8]) {
    let Ok(graph) = Graph::from_bytes(bytes) else { return };
    let flatbuffer = graph.to_flatbuffer().unwrap();
    let json = Graph::from_bytes(&flatbuffer).unwrap().to_json().unwrap();
    let copy = Graph::from_bytes(json.as_bytes()).unwrap();
    assert_eq!(copy.to_flatbuffer().unwrap(), flatbuffer);
    // A NaN is unequal to itself.
    assert!(copy == graph || json.contains("NaN"));
    assert_eq!(copy.to_string(), graph.to_string());

    if let Ok(valid) = graph.validate() {
        let once = valid.to_flatbuffer().unwrap();
        assert_eq!(valid.into_graph().validate().unwrap().to_flatbuffer().unwrap(), once);
    }
}
