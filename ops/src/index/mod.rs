//! Ops that pick and join elements.

pub(crate) mod cat;
pub(crate) mod index_select;
pub(crate) mod nonzero;
