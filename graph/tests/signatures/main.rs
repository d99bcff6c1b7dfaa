//! Signatures: what they resolve to, and what is refused.

mod cases;
#[path = "../../../oparg/tests/compile_fail.rs"]
mod compile_fail;
mod errors;
