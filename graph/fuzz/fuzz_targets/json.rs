#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};

fuzz_target!(|bytes: &[u8]| -> Corpus {
    oparg_fuzz::check_graph(bytes);
    // Inputs that have turned into FlatBuffers are the other target's.
    if bytes.get(3) == Some(&0) { Corpus::Reject } else { Corpus::Keep }
});
