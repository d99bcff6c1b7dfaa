//! Ops whose window slides over space.

pub(crate) mod convolution;
pub(crate) mod pooling;
pub(crate) mod sliding;
