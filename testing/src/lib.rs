//! Tests an op against a reference, and finds its smallest failing call. Use it as `oparg::testing`.

mod array;
mod attempt;
mod check;
mod derived;
mod devices;
mod layout;
mod narrow;
mod placed;
mod random;
mod shrink;
mod trial;

pub use array::{Array, indices};
pub use check::Check;
pub use devices::devices;
pub use layout::Layout;
pub use random::Random;
pub use trial::{Data, Trial};

/// What oparg's own tests need of this crate. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::array::{decode, encode};
    pub use crate::attempt::Choice;
    pub use crate::check::{in_turns, seed, tries_everything, try_run};
    pub use crate::derived::{expect_rounded, named, note, scalar_for};
    pub use crate::trial::executes_kernels;
}
