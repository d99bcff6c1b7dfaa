use std::fmt;

use crate::Kind;
use crate::arg::kind;

pub(crate) const GROUPS: usize = 7;

/// Says that the group `Self` can hold arguments of the kind `K`. `T` is their type, for the compiler's message.
pub trait Holds<K, T: ?Sized> {}

pub trait GroupMarker {
    const GROUP: Group;
}

macro_rules! groups {
    ($($(#[$doc:meta])* $group:ident $name:literal [$($kind:ident)*] $refusal:literal,)*) => {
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
            #[inline]
            pub(crate) fn holds(self, kind: Kind) -> bool {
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
            impl<K: allowed_in::$group<T>, T: ?Sized> Holds<K, T> for marker::$group {}
            $(#[diagnostic::do_not_recommend] impl<T: ?Sized> allowed_in::$group<T> for kind::$kind {})*
        )*

        /// A trait of kinds for each group, so that each has its own message.
        mod allowed_in {
            $(
                #[diagnostic::on_unimplemented(
                    message = $refusal,
                    label = "a value here is in the wrong group",
                    note = "`op_attr!` holds arguments of every kind"
                )]
                pub trait $group<T: ?Sized> {}
            )*
        }
    };
}

// What is only read comes first: the runtime tells written tensors by their position.
groups! {
    /// `op_input!`: what is read. Addresses and scalar values may change from call to call.
    Input "input" [Tensor TensorList Scalar]
        "`op_input!` holds tensors, tensor lists and `Scalar`s, not `{T}`",
    /// `op_attr!`: values that a plan is specialised for.
    Attr "attribute" [
        Tensor TensorList Scalar String Bool Int UInt Float Double DataType
        IntList UIntList FloatList BoolList Bytes ImplMode MemsetWorkspace MemoryFormat
    ] "`op_attr!` cannot hold `{T}`",
    /// `op_option!`: an impl mode and a memory format.
    Option "option" [ImplMode MemoryFormat]
        "`op_option!` holds an `ImplMode` or a `MemoryFormat`, not `{T}`",
    /// `op_output!`: what is written.
    Output "output" [Tensor TensorList]
        "`op_output!` holds tensors and tensor lists, not `{T}`",
    /// `op_workspace!`: a kernel's scratch tensors.
    Workspace "workspace" [Tensor TensorList MemsetWorkspace]
        "`op_workspace!` holds tensors, tensor lists and `Zeroed` lists, not `{T}`",
    /// `op_outshape!`: a tensor for a data-dependent shape, and the index of the output it describes.
    OutShape "output shape" [Tensor Int UInt]
        "`op_outshape!` holds a tensor and the index of an output, not `{T}`",
    /// `op_memset!`: outputs to fill with zeros before a launch.
    Memset "memset" [Tensor TensorList]
        "`op_memset!` holds tensors and tensor lists, not `{T}`",
}

const _: () = assert!(Group::ALL.len() == GROUPS);
