//! Nothing panics, and a tuning file that reads is written in a form that reads as the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use oparg_runtime::internal::rewrite_tuning_file;

fuzz_target!(|bytes: &[u8]| {
    if let Ok(once) = rewrite_tuning_file(bytes) {
        assert_eq!(rewrite_tuning_file(once.as_bytes()).unwrap(), once);
    }
});
