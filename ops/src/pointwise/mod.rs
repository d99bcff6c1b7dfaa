//! Ops that work on each element by itself.

pub(crate) mod arithmetic;
pub(crate) mod comparisons;
pub(crate) mod copy;
pub(crate) mod foreach;
pub(crate) mod formula;
pub(crate) mod unary;
