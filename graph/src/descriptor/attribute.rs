//! The names of attributes, and their typed elements on the way in and out.

use oparg_tensor::DataType;

use super::error::{Result, refuse};
use super::{Descriptor, Status};

/// A `HIPDNN_ATTR_`. Each says which [`Elements`] it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attribute {
    /// One `Int64`, 0 by default.
    TensorUniqueId,
    /// A string.
    TensorName,
    /// One `DataType`. Required.
    TensorDataType,
    /// An `Int64` for each dim. Required.
    TensorDimensions,
    /// An `Int64` for each dim, in elements. Required.
    TensorStrides,
    /// One `Boolean`.
    TensorIsVirtual,
    /// The bytes of one element, as `Char`. Set the data type first.
    TensorValue,
    /// One `Boolean`, read-only: whether a value is set, or passed at run time.
    TensorIsByValue,
    /// One `Int64`, 16 by default.
    TensorByteAlignment,
    /// One finalized tensor `Descriptor`.
    TensorRaggedOffset,
    /// One `Boolean`.
    TensorIsRuntimePassByValue,
    /// Any number of finalized tensor `Descriptor`s.
    CustomOpInputs,
    /// Any number of finalized tensor `Descriptor`s.
    CustomOpOutputs,
    /// A string. Required.
    CustomOpId,
    /// Any bytes, as `Char`.
    CustomOpData,
    /// One `DataType`. Required.
    CustomOpComputeType,
    /// One `OperationType`, read-only.
    OperationType,
    /// A string.
    OperationName,
}

macro_rules! element_types {
    ($($name:ident($element:ty => $slot:ty) $doc:literal,)*) => {
        /// What to set an attribute to. The variants are hipDNN's `HIPDNN_TYPE_`s.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub enum Elements<'a> {
            $(#[doc = $doc] $name(&'a [$element]),)*
        }

        /// Where to put an attribute. An empty one asks only for its count.
        #[derive(Debug)]
        #[non_exhaustive]
        pub enum Buffer<'a> {
            $(#[doc = $doc] $name(&'a mut [$slot]),)*
        }

        impl Elements<'_> {
            fn type_name(self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name),)* }
            }
        }

        impl Reply<'_, '_> {
            pub(super) fn send(self, elements: Elements<'_>) -> Result<()> {
                match (elements, self.buffer) {
                    $((Elements::$name(from), Buffer::$name(to)) => copy(from, to, self.count),)*
                    $((_, Buffer::$name(_)) => wrong_type(elements.type_name(), stringify!($name)),)*
                }
            }
        }
    };
}

element_types! {
    Boolean(bool => bool) "Flags.",
    Int64(i64 => i64) "Integers.",
    Char(u8 => u8) "Bytes, or a UTF-8 string. A string's final NUL is optional on a set, and present on a get.",
    DataType(DataType => DataType) "Dtypes.",
    Descriptor(Descriptor => Option<Descriptor>) "Handles that share their tensors.",
    OperationType(i32 => i32) "hipDNN's numbers for kinds of operation: 16 is a custom op.",
}

fn wrong_type<T>(expected: &str, found: &str) -> Result<T> {
    refuse(Status::BadParam, format!("its type is {expected}, not {found}"))
}

/// The arguments of a get.
pub(super) struct Reply<'a, 'b> {
    pub(super) buffer: Buffer<'a>,
    pub(super) count: Option<&'b mut usize>,
}

impl Reply<'_, '_> {
    pub(super) fn send_string(self, text: &str) -> Result<()> {
        self.send(Elements::Char(&[text.as_bytes(), b"\0"].concat()))
    }
}

fn copy<T: Clone, Target: From<T>>(from: &[T], to: &mut [Target], count: Option<&mut usize>) -> Result<()> {
    if to.is_empty() && count.is_none() {
        return refuse(Status::BadParamNullPointer, "a size query needs somewhere to put the count");
    }
    if (1..from.len()).contains(&to.len()) {
        return refuse(Status::BadParam, format!("it has {} elements, but the buffer holds {}", from.len(), to.len()));
    }
    to.iter_mut().zip(from).for_each(|(slot, element)| *slot = element.clone().into());
    if let Some(count) = count {
        *count = from.len();
    }
    Ok(())
}

/// The argument of a set, which is checked only once the attribute is known to belong to the descriptor.
pub(super) struct Given<'a>(pub(super) Option<Elements<'a>>);

macro_rules! accessors {
    ($($method:ident: $name:ident($element:ty),)*) => {$(
        pub(super) fn $method(self) -> Result<&'a [$element]> {
            match self.0 {
                Some(Elements::$name(elements)) => Ok(elements),
                Some(other) => wrong_type(stringify!($name), other.type_name()),
                None => refuse(Status::BadParamNullPointer, "no elements were given"),
            }
        }
    )*};
}

impl<'a> Given<'a> {
    accessors! {
        flags: Boolean(bool),
        integers: Int64(i64),
        bytes: Char(u8),
        dtypes: DataType(DataType),
        descriptors: Descriptor(Descriptor),
    }

    pub(super) fn string(self) -> Result<String> {
        let bytes = self.bytes()?;
        match str::from_utf8(bytes.strip_suffix(b"\0").unwrap_or(bytes)) {
            Ok(text) if text.contains('\0') => refuse(Status::BadParam, "a string may have a NUL only at its end"),
            Ok(text) => Ok(text.into()),
            Err(error) => refuse(Status::BadParam, format!("a string must be UTF-8: {error}")),
        }
    }
}

pub(super) fn one<T>(elements: &[T]) -> Result<&T> {
    match elements {
        [only] => Ok(only),
        _ => refuse(Status::BadParam, format!("it takes 1 element, but {} were given", elements.len())),
    }
}

pub(super) fn read_only() -> Result<()> {
    refuse(Status::NotSupported, "it is read-only")
}

pub(super) fn foreign(descriptor: &str) -> Result<()> {
    refuse(Status::NotSupported, format!("a {descriptor} descriptor has no such attribute"))
}
