//! Ops that normalise rows or channels, and their gradients.

pub(crate) mod batch_norm;
pub(crate) mod channels;
pub(crate) mod gradients;
pub(crate) mod launch;
pub(crate) mod layer_norm;
pub(crate) mod native;
pub(crate) mod softmax;
