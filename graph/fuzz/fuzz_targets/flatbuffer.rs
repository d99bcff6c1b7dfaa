#![no_main]

use libfuzzer_sys::fuzz_target;
use oparg_graph::knob::{EngineConfig, Knob};

fuzz_target!(|bytes: &[u8]| {
    oparg_fuzz::check_graph(bytes);
    if let Ok(knob) = Knob::from_flatbuffer(bytes) {
        let written = knob.to_flatbuffer().unwrap();
        assert_eq!(Knob::from_flatbuffer(&written).unwrap().to_flatbuffer().unwrap(), written);
        let _ = knob.check(&knob.default_value);
    }
    if let Ok(config) = EngineConfig::from_flatbuffer(bytes) {
        let written = config.to_flatbuffer().unwrap();
        assert_eq!(EngineConfig::from_flatbuffer(&written).unwrap().to_flatbuffer().unwrap(), written);
    }
});
