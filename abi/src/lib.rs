//! Ops across a C boundary: [`export_ops!`] on one side and [`OpLibrary`] on the other. Use them through the `oparg`
//! crate.

mod abi;
mod batching;
mod communicators;
mod declarations;
mod executor;
mod export;
mod handle;
mod header;
mod listing;
mod load;
mod pointers;
mod proxy;
mod status;
mod values;

pub use load::OpLibrary;

/// What the macro and the C library need of this crate. It is no part of the public API.
#[doc(hidden)]
pub mod internal {
    pub use oparg_runtime::internal::collective::{find as find_communicator, handle_of};

    pub use crate::abi::{OpInfo, Shape, TensorInfo, Value, ValueKind};
    pub use crate::batching::{start_batching, stop_batching, with_stream};
    pub use crate::executor::{Planned, destroy_executor, execute, infer_geometries, infer_outputs, plan};
    pub use crate::export::{device_named, op_table};
    pub use crate::handle::{Handle, Held};
    pub use crate::header::{C_TYPES, c_comment, c_declaration, c_name, camel_case};
    pub use crate::listing::{Slot, slots};
    pub use crate::pointers::{c_text, items, out, text};
    pub use crate::status::{Status, c_string, guard, last_error};
    pub use crate::values::{Resolved, dtype_of, scalar_of};
}
