//! Choices that a planner leaves to measurement.

use std::fmt::Debug;

use oparg_tensor::{Error, Result};

use super::Planner;

impl Planner {
    /// One of `candidates`: the first, unless tuning has found another to be faster for calls like this one.
    pub fn choose<T: Clone + Debug>(&mut self, name: &str, candidates: &[T]) -> Result<T> {
        candidates.first().cloned().ok_or_else(|| Error::invalid(format!("the choice `{name}` has no candidates")))
    }
}
