//! Typed argument packing: the macros, [`OpArg`] and [`OpArgContext`]. Use them through the `oparg` crate.

mod access;
mod arena;
mod arg;
mod context;
mod group;
mod lists;
mod macros;
mod operand;
mod pack;
mod value;

pub use access::FromArg;
pub use arg::{ByValue, ImplMode, Kind, MemoryFormat, OpArg, Zeroed};
pub use context::OpArgContext;
pub use group::Group;
pub use lists::TensorList;
pub use operand::{Operand, OperandRef};
pub use pack::{Arguments, Groups};
pub use value::ArgValue;

/// What the macros and the other oparg crates need of this one. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::access::Read;
    pub use crate::arena::Space;
    pub use crate::arg::{Value, from_value, kind, value};
    pub use crate::context::entries;
    pub use crate::group::marker;
    pub use crate::lists::{Numbers, StandIns, Tensors};
    pub use crate::pack::{Item, Packed, is_bare_none};
    pub use crate::value::{Keep, Lend};
}
