//! Which Rust values are arguments, and how each becomes one.

use std::ffi::{CStr, CString};

use bytemuck::Pod;
use oparg_tensor::internal::scalar_bits;
use oparg_tensor::{DataType, Scalar, ScalarRef, Tensor, TensorRef};

use crate::arena::Space;
use crate::arg::kind::{self, Marker};
use crate::arg::{ByValue, ImplMode, Kind, MemoryFormat, Value, Zeroed};
use crate::lists::{Numbers, StandIns, Tensors};

/// A value that can be an argument: see the table in `docs/arguments.md`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an op argument",
    note = "arguments are tensors, `Scalar`s, numbers, bools, strings, `DataType`s, `ImplMode`s, bytes, and lists or `Option`s of them",
    note = "to pass a `bytemuck::Pod` struct, wrap it in `ByValue`"
)]
pub trait ArgValue: Lend {}

#[diagnostic::do_not_recommend]
impl<T: Lend + ?Sized> ArgValue for T {}

/// Makes an argument that borrows from the value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an op argument",
    note = "arguments are tensors, `Scalar`s, numbers, bools, strings, `DataType`s, `ImplMode`s, bytes, and lists or `Option`s of them",
    note = "to pass a `bytemuck::Pod` struct, wrap it in `ByValue`"
)]
pub trait Lend {
    /// What the argument is.
    type Kind: Marker;
    /// The argument.
    fn lend(&self) -> Value<'_>;
}

/// Makes an argument that lasts for `'a` from a value that may last only for `'r`, as a temporary
/// does. Data that the value owns is copied to the arena.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an op argument",
    note = "arguments are tensors, `Scalar`s, numbers, bools, strings, `DataType`s, `ImplMode`s, bytes, and lists or `Option`s of them",
    note = "to pass a `bytemuck::Pod` struct, wrap it in `ByValue`"
)]
pub trait Keep<'r, 'a>: Lend {
    /// The argument.
    fn keep(&'r self, arena: &Space<'a>) -> Value<'a>;
}

impl<T: Lend + ?Sized> Lend for &T {
    type Kind = T::Kind;
    #[inline(always)]
    fn lend(&self) -> Value<'_> {
        T::lend(self)
    }
}

impl<'x: 'a, 'a, T: Lend + ?Sized> Keep<'_, 'a> for &'x T {
    #[inline(always)]
    fn keep(&self, _: &Space<'a>) -> Value<'a> {
        T::lend(*self)
    }
}

impl<T: Lend> Lend for Option<T> {
    type Kind = T::Kind;
    #[inline(always)]
    fn lend(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Absent(T::Kind::KIND), T::lend)
    }
}

impl<'r, 'a, T: Keep<'r, 'a>> Keep<'r, 'a> for Option<T> {
    #[inline(always)]
    fn keep(&'r self, arena: &Space<'a>) -> Value<'a> {
        match self {
            Some(value) => value.keep(arena),
            None => Value::Absent(T::Kind::KIND),
        }
    }
}

/// Values that live in the argument itself.
macro_rules! inline_values {
    ($($kind:ident: $($rust:ty),* => |$value:ident| $make:expr;)*) => {$($(
        impl Lend for $rust {
            type Kind = kind::$kind;
            #[inline(always)]
            fn lend(&self) -> Value<'static> {
                let $value = *self;
                $make
            }
        }
        impl<'a> Keep<'_, 'a> for $rust {
            #[inline(always)]
            fn keep(&self, _: &Space<'a>) -> Value<'a> {
                let $value = *self;
                $make
            }
        }
    )*)*};
}

#[inline(always)]
fn number(kind: Kind, value: impl Into<Scalar>) -> Value<'static> {
    let scalar = value.into();
    Value::Number(kind, scalar.dtype(), scalar_bits(scalar))
}

inline_values! {
    Bool: bool => |value| number(Kind::Bool, value);
    Int: i8, i16, i32, i64, u64 => |value| number(Kind::Int, value);
    Int: isize => |value| number(Kind::Int, value as i64);
    Int: usize => |value| number(Kind::Int, value as u64);
    UInt: u8, u16, u32 => |value| number(Kind::UInt, value);
    Float: f32 => |value| number(Kind::Float, value);
    Double: f64 => |value| number(Kind::Double, value);
    Scalar: Scalar => |value| Value::Scalar(value);
    Scalar: ScalarRef => |value| Value::ScalarRef(value);
    DataType: DataType => |value| Value::DataType(value);
    ImplMode: ImplMode => |value| Value::ImplMode(value);
    MemoryFormat: MemoryFormat => |value| Value::MemoryFormat(value);
}

/// Values that are always borrowed.
macro_rules! borrowed_values {
    ($($kind:ident: $rust:ty => |$value:ident| $make:expr;)*) => {$(
        impl Lend for $rust {
            type Kind = kind::$kind;
            #[inline(always)]
            fn lend(&self) -> Value<'_> {
                let $value = self;
                $make
            }
        }
        impl<'r: 'a, 'a> Keep<'r, 'a> for $rust {
            #[inline(always)]
            fn keep(&'r self, _: &Space<'a>) -> Value<'a> {
                self.lend()
            }
        }
    )*};
}

borrowed_values! {
    Tensor: Tensor => |value| Value::Tensor(value);
    Tensor: TensorRef => |value| Value::TensorRef(value);
    String: str => |value| Value::Str(value);
    String: CStr => |value| Value::CStr(value);
    String: CString => |value| Value::CStr(value);
}

impl Lend for String {
    type Kind = kind::String;
    #[inline(always)]
    fn lend(&self) -> Value<'_> {
        Value::Str(self)
    }
}

impl<'a> Keep<'_, 'a> for String {
    #[inline(always)]
    fn keep(&self, arena: &Space<'a>) -> Value<'a> {
        // SAFETY: the bytes are those of a `str`.
        Value::Str(unsafe { str::from_utf8_unchecked(arena.copy(self.as_bytes())) })
    }
}

impl<T: Pod> Lend for ByValue<T> {
    type Kind = kind::Bytes;
    #[inline(always)]
    fn lend(&self) -> Value<'_> {
        Value::Bytes(bytemuck::bytes_of(&self.0))
    }
}

impl<'a, T: Pod> Keep<'_, 'a> for ByValue<T> {
    #[inline(always)]
    fn keep(&self, arena: &Space<'a>) -> Value<'a> {
        Value::Bytes(arena.copy(bytemuck::bytes_of(&self.0)))
    }
}

fn zeroed(list: Value<'_>) -> Value<'_> {
    match list {
        Value::Tensors(tensors) => Value::ZeroedTensors(tensors),
        Value::TensorRefs(tensors) => Value::ZeroedRefs(tensors),
        _ => Value::Absent(Kind::MemsetWorkspace),
    }
}

/// The kind of a list `L` that [`Zeroed`] can wrap.
#[diagnostic::on_unimplemented(message = "`Zeroed` wraps a list of tensors, not `{L}`")]
pub trait ListOfTensors<L> {}

impl<L> ListOfTensors<L> for kind::TensorList {}

impl<L: Lend<Kind: ListOfTensors<L>>> Lend for Zeroed<L> {
    type Kind = kind::MemsetWorkspace;
    fn lend(&self) -> Value<'_> {
        zeroed(self.0.lend())
    }
}

impl<'r, 'a, L: Keep<'r, 'a, Kind: ListOfTensors<L>>> Keep<'r, 'a> for Zeroed<L> {
    fn keep(&'r self, arena: &Space<'a>) -> Value<'a> {
        zeroed(self.0.keep(arena))
    }
}

/// An element of a list argument.
#[diagnostic::on_unimplemented(
    message = "a list of `{Self}` cannot be an op argument",
    note = "lists hold tensors, optional tensors, i32, i64, usize, u32, u64, f32, f64, bool or u8"
)]
pub trait ListItem: Sized {
    type Kind: Marker;
    fn lend_all(list: &[Self]) -> Value<'_>;
}

/// As [`Keep`], for the elements of a list.
#[diagnostic::on_unimplemented(
    message = "a list of `{Self}` cannot be an op argument",
    note = "lists hold tensors, optional tensors, i32, i64, usize, u32, u64, f32, f64, bool or u8"
)]
pub trait KeepItems<'r, 'a>: ListItem {
    fn keep_all(list: &'r [Self], arena: &Space<'a>) -> Value<'a>;
}

macro_rules! list_items {
    ($($how:ident $kind:ident: $(<$life:lifetime>)? [$rust:ty] => |$list:ident| $make:expr;)*) => {$(
        impl$(<$life>)? ListItem for $rust {
            type Kind = kind::$kind;
            #[inline(always)]
            fn lend_all($list: &[Self]) -> Value<'_> {
                $make
            }
        }
        list_items!(@$how $($life)? [$rust]);
    )*};
    (@copied $($life:lifetime)? [$rust:ty]) => {
        impl<'a $(, $life: 'a)?> KeepItems<'_, 'a> for $rust {
            #[inline(always)]
            fn keep_all(list: &[Self], arena: &Space<'a>) -> Value<'a> {
                Self::lend_all(arena.copy(list))
            }
        }
    };
    (@borrowed [$rust:ty]) => {
        impl<'r: 'a, 'a> KeepItems<'r, 'a> for $rust {
            #[inline(always)]
            fn keep_all(list: &'r [Self], _: &Space<'a>) -> Value<'a> {
                Self::lend_all(list)
            }
        }
    };
}

#[inline(always)]
fn numbers<T: bytemuck::NoUninit>(kind: Kind, dtype: DataType, list: &[T]) -> Value<'_> {
    Value::Numbers(kind, dtype, Numbers(bytemuck::cast_slice(list)))
}

list_items! {
    borrowed TensorList: [Tensor] => |list| Value::Tensors(Tensors::Owned(list));
    borrowed TensorList: [Option<Tensor>] => |list| Value::Tensors(Tensors::OwnedWithHoles(list));
    copied TensorList: <'x> [&'x Tensor] => |list| Value::Tensors(Tensors::Borrowed(list));
    copied TensorList: <'x> [Option<&'x Tensor>] => |list| Value::Tensors(Tensors::BorrowedWithHoles(list));
    copied TensorList: [TensorRef] => |list| Value::TensorRefs(StandIns::Full(list));
    copied TensorList: [Option<TensorRef>] => |list| Value::TensorRefs(StandIns::WithHoles(list));
    copied IntList: [i32] => |list| numbers(Kind::IntList, DataType::I32, list);
    copied IntList: [i64] => |list| numbers(Kind::IntList, DataType::I64, list);
    copied IntList: [usize] => |list| numbers(Kind::IntList, DataType::U64, list);
    copied UIntList: [u32] => |list| numbers(Kind::UIntList, DataType::U32, list);
    copied UIntList: [u64] => |list| numbers(Kind::UIntList, DataType::U64, list);
    copied FloatList: [f32] => |list| numbers(Kind::FloatList, DataType::F32, list);
    copied FloatList: [f64] => |list| numbers(Kind::FloatList, DataType::F64, list);
    copied BoolList: [bool] => |list| numbers(Kind::BoolList, DataType::Bool, list);
    copied Bytes: [u8] => |list| Value::Bytes(list);
}

macro_rules! containers {
    ($([$($generics:tt)*] $container:ty;)*) => {$(
        impl<T: ListItem, $($generics)*> Lend for $container {
            type Kind = T::Kind;
            #[inline(always)]
            fn lend(&self) -> Value<'_> {
                T::lend_all(self)
            }
        }
        impl<'r, 'a, T: KeepItems<'r, 'a>, $($generics)*> Keep<'r, 'a> for $container {
            #[inline(always)]
            fn keep(&'r self, arena: &Space<'a>) -> Value<'a> {
                T::keep_all(self, arena)
            }
        }
    )*};
}

containers! {
    [] [T];
    [] Vec<T>;
    [const N: usize] [T; N];
}
