//! Mistakes in an `#[op]` function, and what the compiler says about them.

#[path = "../../oparg/tests/compile_fail.rs"]
mod refused;
