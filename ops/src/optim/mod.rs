//! Optimisers' steps.

pub(crate) mod adamw;
