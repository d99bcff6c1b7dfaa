use std::fmt;

use crate::Kind;
use crate::arg::kind;

pub(crate) const GROUPS: usize = 7;

/// Says that the group `Self` can hold arguments of the kind `K`.
#[diagnostic::on_unimplemented(
    message = "the `{Self}` group cannot hold a value of the kind `{K}`",
    label = "a value in this call is in the wrong group",
    note = "`op_input!` holds tensors, tensor lists and `Scalar`s; `op_output!` and `op_memset!` hold tensors and tensor lists",
    note = "`op_workspace!` also holds `Zeroed` lists; `op_outshape!` holds a tensor and an output's index; `op_option!` holds an `ImplMode`",
    note = "anything else goes in `op_attr!`"
)]
pub trait Holds<K> {}

pub trait GroupMarker {
    const GROUP: Group;
}

macro_rules! groups {
    ($($(#[$doc:meta])* $group:ident $name:literal [$($kind:ident)*],)*) => {
        /// The role of an argument. Each has its macro.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Group {
            $($(#[$doc])* $group,)*
        }

        impl Group {
            /// Every group.
            pub const ALL: &'static [Self] = &[$(Self::$group),*];

            /// Whether arguments of this kind can be in the group.
            pub fn holds(self, kind: Kind) -> bool {
                match self { $(Self::$group => matches!(kind, $(Kind::$kind)|*),)* }
            }
        }

        impl fmt::Display for Group {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$group => $name,)* })
            }
        }

        /// The groups as types.
        pub mod marker {
            $($(#[$doc])* #[derive(Clone, Copy)] pub struct $group;)*
        }

        $(
            impl GroupMarker for marker::$group {
                const GROUP: Group = Group::$group;
            }
            $(#[diagnostic::do_not_recommend] impl Holds<kind::$kind> for marker::$group {})*
        )*
    };
}

// What is only read comes first: the runtime tells written tensors by their position.
groups! {
    /// `op_input!`: what is read. Addresses and scalar values may change from call to call.
    Input "input" [Tensor TensorList Scalar],
    /// `op_attr!`: values that a plan is specialised for.
    Attr "attribute" [
        Tensor TensorList Scalar String Bool Int UInt Float Double DataType
        IntList UIntList FloatList BoolList Bytes ImplMode MemsetWorkspace
    ],
    /// `op_option!`: an impl mode.
    Option "option" [ImplMode],
    /// `op_output!`: what is written.
    Output "output" [Tensor TensorList],
    /// `op_workspace!`: a kernel's scratch tensors.
    Workspace "workspace" [Tensor TensorList MemsetWorkspace],
    /// `op_outshape!`: a tensor for a data-dependent shape, and the index of the output it describes.
    OutShape "output shape" [Tensor Int UInt],
    /// `op_memset!`: outputs to fill with zeros before a launch.
    Memset "memset" [Tensor TensorList],
}

const _: () = assert!(Group::ALL.len() == GROUPS);
