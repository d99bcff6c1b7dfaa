//! What must not compile, and what the compiler says about it. `TRYBUILD=overwrite` renews the messages.

use std::io::Write;
use std::process::Command;

#[test]
fn misuse_does_not_compile_and_the_message_says_why() {
    // The compiler's own wording changes between releases.
    let expected = concat!("rustc ", env!("CARGO_PKG_RUST_VERSION"), ".");
    let version = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into())).arg("--version").output().unwrap();
    if !version.stdout.starts_with(expected.as_bytes()) {
        assert!(std::env::var_os("OPARG_REQUIRE_TOOLS").is_none(), "a required tool is missing: {expected}x");
        let _ = writeln!(std::io::stderr(), "SKIPPED compile_fail: the messages are those of {expected}x");
        return;
    }
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
