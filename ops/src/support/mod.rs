//! What several families of ops share.

pub(crate) mod any_dtype;
pub(crate) mod coefficient;
pub(crate) mod dtypes;
pub(crate) mod elementwise;
pub(crate) mod lists;
pub(crate) mod rescale;
pub(crate) mod rows;
pub(crate) mod views;
