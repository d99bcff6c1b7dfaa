//! The one description of a node type's fields, which both formats, validation and printing walk.

use oparg_tensor::DataType;

use crate::Uid;
use crate::format::Stored;
use crate::text::quoted;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Input,
    Output,
    Setting,
}

/// What JSON does with a field that has its default value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    /// It is written, and must be there unless its type is an `Option`.
    Required,
    /// It is written, but may be missing.
    Defaulted,
    /// It is left out.
    Omitted,
}

/// A field of a node type. Its FlatBuffers slot is its position among the fields.
pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// Its name in files.
    pub(crate) key: &'static str,
    pub(crate) role: Role,
    pub(crate) presence: Presence,
    /// Whether JSON holds this enum's number, in place of its name.
    pub(crate) numbered: bool,
}

impl Field {
    pub(crate) const fn new(role: Role, name: &'static str, uid_key: &'static str) -> Self {
        let key = if matches!(role, Role::Setting) { name } else { uid_key };
        Self { name, key, role, presence: Presence::Required, numbered: false }
    }

    pub(crate) const fn key(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub(crate) const fn defaulted(self) -> Self {
        Self { presence: Presence::Defaulted, ..self }
    }

    pub(crate) const fn omitted(self) -> Self {
        Self { presence: Presence::Omitted, ..self }
    }

    pub(crate) const fn numbered(self) -> Self {
        Self { numbered: true, ..self }
    }
}

/// Where a node's JSON object keeps its fields.
#[derive(Clone, Copy)]
pub(crate) enum Nesting {
    /// All on the node.
    Flat,
    /// Tensors in `inputs` and `outputs`, settings on the node.
    Tensors,
    /// Tensors in `inputs` and `outputs`, settings in the object of this name.
    SettingsIn(&'static str),
}

impl Nesting {
    pub(crate) fn object_for(self, role: Role) -> Option<&'static str> {
        match (self, role) {
            (Self::Flat, _) | (Self::Tensors, Role::Setting) => None,
            (_, Role::Input) => Some("inputs"),
            (_, Role::Output) => Some("outputs"),
            (Self::SettingsIn(object), Role::Setting) => Some(object),
        }
    }
}

pub(crate) struct Description {
    pub(crate) name: &'static str,
    /// Its FlatBuffers table, which is also its JSON `type`.
    pub(crate) table: &'static str,
    /// Its FlatBuffers union tag.
    pub(crate) tag: u8,
    pub(crate) nesting: Nesting,
    pub(crate) fields: &'static [Field],
    /// Tensors that newer hipDNN versions keep in the next slots. They change the result, so they are refused.
    pub(crate) newer: &'static [&'static str],
}

/// A node type. Its values come in the order of its description's fields.
pub(crate) trait Described {
    fn description(&self) -> &'static Description;
    fn values(&self) -> Vec<&dyn Value>;
    fn values_mut(&mut self) -> Vec<&mut dyn Value>;
}

/// The type of a field.
pub(crate) trait Value: Stored {
    /// Whether it differs from its type's default.
    fn is_set(&self) -> bool;
    fn show(&self) -> String;

    fn uids(&self) -> &[Uid] {
        &[]
    }

    /// Itself, if it is a tensor that a node cannot do without.
    fn required_uid(&mut self) -> Option<&mut Uid> {
        None
    }
}

impl Value for Uid {
    fn is_set(&self) -> bool {
        true
    }

    fn show(&self) -> String {
        self.to_string()
    }

    fn uids(&self) -> &[Uid] {
        std::slice::from_ref(self)
    }

    fn required_uid(&mut self) -> Option<&mut Uid> {
        Some(self)
    }
}

macro_rules! values {
    ($($($type:ty),+ => |$this:ident| $show:expr, $uids:expr;)*) => {$($(
        impl Value for $type {
            fn is_set(&self) -> bool {
                *self != <$type>::default()
            }

            fn show(&self) -> String {
                let $this = self;
                $show
            }

            fn uids(&self) -> &[Uid] {
                #[allow(unused_variables)]
                let $this = self;
                $uids
            }
        }
    )+)*};
}

values! {
    bool, i32, i64, Vec<i32>, Vec<i64> => |value| format!("{value:?}"), &[];
    Option<bool>, Option<i32>, Option<i64>, Option<f32> => |value| shown(*value), &[];
    Option<DataType> => |dtype| dtype.map_or("unset", DataType::name).into(), &[];
    String => |text| quoted(text).to_string(), &[];
    Vec<u8> => |bytes| format!("{} bytes", bytes.len()), &[];
    Option<Uid> => |uid| shown(uid.map(|uid| uid.0)), uid.as_slice();
    Vec<Uid> => |uids| format!("{:?}", uids.iter().map(|uid| uid.0).collect::<Vec<_>>()), uids;
}

fn shown(value: Option<impl std::fmt::Debug>) -> String {
    value.map_or_else(|| "unset".into(), |value| format!("{value:?}"))
}

/// Describes a node type: its struct, constructor and setters, and its place in both formats. Append only.
macro_rules! node {
    (
        $(#[$doc:meta])*
        $name:ident($($argument:ident: $argument_type:ty),*) = $tag:literal, $table:literal, $nesting:expr;
        $($field:ident: $type:ty = $role:ident $(.$option:ident($($value:literal)?))*, $field_doc:literal;)*
        $(@newer $($newer:literal),*;)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $(#[doc = $field_doc] pub $field: $type,)*
        }

        #[allow(clippy::wrong_self_convention, reason = "a setter has its field's name")]
        impl $name {
            /// With every other field unset.
            pub fn new($($argument: $argument_type),*) -> Self {
                Self { $($argument: $argument.into(),)* ..Self::default() }
            }

            $(
                #[doc = concat!("Sets `", stringify!($field), "`. ", $field_doc)]
                #[must_use]
                pub fn $field(mut self, $field: impl Into<$type>) -> Self {
                    self.$field = $field.into();
                    self
                }
            )*
        }

        const _: () = {
            use $crate::node::describe::{Described, Description, Field, Nesting::*, Role, Value};

            impl $name {
                pub(crate) const DESCRIPTION: &'static Description = &Description {
                    name: stringify!($name),
                    table: $table,
                    tag: $tag,
                    nesting: $nesting,
                    fields: &[$(
                        Field::new(Role::$role, stringify!($field), concat!(stringify!($field), "_tensor_uid"))
                            $(.$option($($value)?))*
                    ),*],
                    newer: &[$($(concat!($newer, "_tensor_uid")),*)?],
                };
            }

            impl Described for $name {
                fn description(&self) -> &'static Description {
                    Self::DESCRIPTION
                }

                fn values(&self) -> Vec<&dyn Value> {
                    vec![$(&self.$field),*]
                }

                fn values_mut(&mut self) -> Vec<&mut dyn Value> {
                    vec![$(&mut self.$field),*]
                }
            }
        };
    };
}

pub(crate) use node;
