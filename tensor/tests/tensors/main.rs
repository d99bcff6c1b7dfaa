//! Dtypes, scalars, geometries and views.

mod geometry;
mod numbers;
mod views;

use oparg_tensor::Result;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "the message lacks {words:?}: {error}");
}
