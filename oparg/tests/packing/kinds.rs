use std::ffi::{CStr, CString};

use oparg_core::Group::Attr;
use oparg_core::{ByValue, ImplMode, Kind, MemoryFormat, OpArg, OpArgContext, TensorList, Zeroed, op_attr};
use oparg_tensor::{DataType, ErrorKind, Scalar, Tensor, bf16};

use crate::{kinds_in, tensors};

/// Checks each value's entry both as the macros pack it and as a single `OpArg`.
macro_rules! check_each {
    ($kind:ident, [$($value:expr),* $(,)?], |$arg:ident| $check:expr) => {$({
        let context = OpArgContext::new(op_attr!($value));
        let value = &$value;
        assert_eq!(context.len(), 1);
        for $arg in [context.group(Attr)[0], OpArg::new(value)] {
            assert_eq!($arg.kind(), Kind::$kind, "{}", stringify!($value));
            assert!($check, "{} became {:?}", stringify!($value), $arg);
        }
    })*};
}

fn same(list: TensorList<'_>, expected: &[Option<&Tensor>]) -> bool {
    let address = |tensor: Option<&Tensor>| tensor.map(std::ptr::from_ref);
    list.len() == expected.len()
        && list.iter().map(address).eq(expected.iter().copied().map(address))
        && (0..=list.len()).all(|index| address(list.get(index)) == address(expected.get(index).copied().flatten()))
}

#[test]
#[expect(clippy::approx_constant, reason = "any digits would do")]
fn thirteen_mixed_attributes_read_back_exactly() {
    let (scalar, owned) = (Scalar::from(1.5f32), String::from("second"));
    let context = OpArgContext::new(op_attr!(
        false,
        DataType::F16,
        scalar,
        [3, 4, 5],
        "first",
        &owned,
        c"third",
        3.14159f64,
        3.14f32,
        -1i32,
        1u32,
        -2i64,
        2u64
    ));
    let names: Vec<_> = kinds_in(&context, Attr).iter().map(Kind::to_string).collect();
    assert_eq!(
        names.join(", "),
        "bool, dtype, scalar, int list, string, string, string, double, float, int, uint, int, int"
    );
    assert_eq!(context.get(Attr, 0), Ok(false));
    assert_eq!(context.get(Attr, 1), Ok(DataType::F16));
    assert_eq!(context.get(Attr, 2), Ok(scalar));
    assert_eq!(context.get(Attr, 3), Ok(vec![3i64, 4, 5]));
    assert_eq!([4, 5, 6].map(|index| context.get::<&str>(Attr, index).unwrap()), ["first", "second", "third"]);
    assert_eq!(context.get(Attr, 7), Ok(3.14159f64));
    assert_eq!(context.get(Attr, 8), Ok(3.14f32));
    assert_eq!(context.get(Attr, 9), Ok(-1i32));
    assert_eq!(context.get(Attr, 10), Ok(1u32));
    assert_eq!(context.get(Attr, 11), Ok(-2i64));
    assert_eq!(context.get(Attr, 12), Ok(2u64));
}

#[test]
fn a_tensor_is_borrowed() {
    let [a] = tensors();
    check_each!(Tensor, [a, &a, Some(&a)], |arg| std::ptr::eq(arg.get::<&Tensor>().unwrap(), &a));
}

#[test]
fn a_tensor_list_has_the_same_objects_in_every_form() {
    let array: [Tensor; 2] = tensors();
    let ([a, b], vector) = (&array, array.to_vec());
    check_each!(
        TensorList,
        [
            array,
            &array,
            &array[..],
            Some(&array[..]),
            [a, b],
            vec![a, b],
            Some(vec![a, b]),
            [Some(a), Some(b)],
            vec![Some(a), Some(b)]
        ],
        |arg| same(arg.get().unwrap(), &[Some(a), Some(b)])
    );
    check_each!(TensorList, [vector, &vector], |arg| same(arg.get().unwrap(), &[vector.first(), vector.last()]));
    check_each!(TensorList, [[None, Some(b)], vec![None, Some(b)]], |arg| same(arg.get().unwrap(), &[None, Some(b)]));
    let holed = [Some(a.clone()), None];
    check_each!(TensorList, [holed, &holed[..]], |arg| same(arg.get().unwrap(), &[holed[0].as_ref(), None]));
    check_each!(TensorList, [&array[..0], Vec::<&Tensor>::new()], |arg| arg.get::<TensorList>().unwrap().is_empty());
    check_each!(MemsetWorkspace, [Zeroed(&array), Zeroed([a, b]), Zeroed(vec![a, b])], |arg| same(
        arg.get::<Zeroed<_>>().unwrap().0,
        &[Some(a), Some(b)]
    ));
}

#[test]
fn none_keeps_its_kind_and_reads_only_as_an_option() {
    macro_rules! absent {
        ($($kind:ident $given:ty => $read:ty;)*) => {$(
            check_each!($kind, [None::<$given>], |arg| {
                arg.is_absent() && arg.get::<Option<$read>>().unwrap().is_none() && arg.get::<$read>().is_err()
            });
        )*};
    }
    absent! {
        Tensor &Tensor => &Tensor;
        TensorList Vec<&Tensor> => TensorList;
        Scalar Scalar => Scalar;
        Scalar &Scalar => Scalar;
        String &str => &str;
        String String => &str;
        String &CStr => &str;
        Int i64 => i64;
        Double f64 => f64;
        IntList &[i64] => Vec<i64>;
        UIntList Vec<u32> => Vec<u32>;
        FloatList [f32; 2] => Vec<f32>;
        BoolList &[bool] => Vec<bool>;
        Bytes &[u8] => &[u8];
    }
}

#[test]
fn a_scalar_keeps_its_dtype_and_value() {
    for scalar in [Scalar::from(u64::MAX), (-0.0f64).into(), bf16::MAX.into(), true.into()] {
        check_each!(Scalar, [scalar, &scalar, Some(scalar), Some(&scalar)], |arg| arg.get() == Ok(scalar));
    }
}

#[test]
fn strings_of_every_type_read_as_str() {
    let (owned, c_owned) = (String::from("größe"), CString::new("größe").unwrap());
    check_each!(
        String,
        ["größe", owned, &owned, owned.clone(), c"größe", c_owned, Some("größe"), Some(owned.clone()), Some(c"größe")],
        |arg| arg.get() == Ok("größe")
    );
    check_each!(String, ["", String::new(), c""], |arg| arg.get() == Ok(Some("")));
    check_each!(String, [c"\xff"], |arg| arg.get::<&str>().unwrap_err().to_string().contains("not UTF-8"));
}

#[test]
fn integers_are_exact_and_read_as_any_type_that_they_fit() {
    macro_rules! extremes {
        ($($kind:ident $rust:ident),*) => {$(
            for value in [$rust::MIN, 1, $rust::MAX] {
                extremes!(@read $kind value: i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
            }
        )*};
        (@read $kind:ident $value:ident: $($read:ident)*) => {
            check_each!($kind, [$value], |arg| $(arg.get::<$read>().ok() == $read::try_from($value as i128).ok())&&*)
        };
    }
    extremes!(Int i8, Int i16, Int i32, Int i64, Int isize, Int u64, Int usize, UInt u8, UInt u16, UInt u32);
    let error = OpArg::new(&u64::MAX).get::<i64>().unwrap_err();
    assert_eq!(error.to_string(), "18446744073709551615 does not fit i64");
}

#[test]
fn floats_keep_their_bits() {
    for bits in [0x8000_0000, 0x7fa0_1234, 1] {
        check_each!(Float, [f32::from_bits(bits)], |arg| arg.get().map(f32::to_bits) == Ok(bits));
        check_each!(FloatList, [[f32::from_bits(bits)]], |arg| arg.get::<Vec<f32>>().unwrap()[0].to_bits() == bits);
    }
    for bits in [1 << 63, 0x7ff4_0000_0000_1234, 1] {
        check_each!(Double, [f64::from_bits(bits)], |arg| arg.get().map(f64::to_bits) == Ok(bits));
    }
}

#[test]
fn bools_dtypes_and_modes_read_back() {
    for value in [false, true] {
        check_each!(Bool, [value], |arg| arg.get() == Ok(value));
    }
    for &dtype in DataType::ALL {
        check_each!(DataType, [dtype], |arg| arg.get() == Ok(dtype));
    }
    for mode in [ImplMode::Default, ImplMode::HighPerformance, ImplMode::HighPrecision] {
        check_each!(ImplMode, [mode], |arg| arg.get() == Ok(mode));
    }
}

#[test]
fn number_lists_come_as_arrays_slices_vectors_and_options() {
    macro_rules! lists {
        ($($kind:ident $array:expr;)*) => {$(
            let array = $array;
            check_each!($kind, [array, &array, &array[..], array.to_vec(), Some(array), Some(&array[..])], |arg| {
                arg.get() == Ok(array.to_vec())
            });
            check_each!($kind, [&array[..0]], |arg| arg.get() == Ok(Some(array[..0].to_vec())));
        )*};
    }
    lists! {
        IntList [i32::MIN, -1, i32::MAX];
        IntList [i64::MIN, -1, i64::MAX];
        IntList [0, usize::MAX];
        UIntList [0, u32::MAX];
        UIntList [0, u64::MAX];
        FloatList [0.1f32, f32::MAX];
        FloatList [0.1f64, f64::MAX];
        BoolList [true, false, true];
    }
    check_each!(IntList, [[3, 4, 5]], |arg| arg.get() == Ok(vec![3u8, 4, 5]));
    check_each!(FloatList, [[0.5]], |arg| arg.get() == Ok(vec![0.5f64]));
    check_each!(IntList, [[1, -1]], |arg| arg.get::<Vec<usize>>().is_err());
}

#[test]
fn bytes_and_plain_structs_are_bytes() {
    #[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Window(u16, u16);
    let bytes = [1u8, 2, 3, 4];
    check_each!(Bytes, [&bytes[..], bytes, bytes.to_vec(), ByValue(Window(0x0201, 0x0403))], |arg| {
        arg.get() == Ok(&bytes[..]) && arg.get::<ByValue<Window>>().unwrap().0 == Window(0x0201, 0x0403)
    });
    let error = OpArg::new(&bytes).get::<ByValue<u64>>().unwrap_err();
    assert_eq!(error.to_string(), "expected 8 bytes, found 4");
}

#[test]
fn the_wrong_accessor_is_an_error_and_never_a_reinterpretation() {
    let [a] = tensors();
    let context = OpArgContext::new(op_attr!(
        a,
        [&a],
        Scalar::from(1),
        "1",
        true,
        1,
        1u8,
        1f32,
        1f64,
        DataType::I8,
        [1],
        [1u32],
        [1f32],
        [true],
        [1u8],
        ImplMode::HighPerformance,
        Zeroed([&a]),
        MemoryFormat::Preserve
    ));
    assert_eq!(kinds_in(&context, Attr), Kind::ALL);
    macro_rules! reads_only {
        ($($rust:ty => $($kind:ident)*;)*) => {$(
            for arg in context.group(Attr) {
                let expected = (![$(Kind::$kind),*].contains(&arg.kind())).then_some(ErrorKind::WrongType);
                let found = [arg.get::<$rust>().err(), arg.get::<Option<$rust>>().err()];
                assert_eq!(found.map(|error| Some(error?.kind())), [expected; 2], "{arg:?} as {}", stringify!($rust));
            }
        )*};
    }
    reads_only! {
        &Tensor => Tensor;
        TensorList => TensorList;
        Scalar => Scalar;
        &str => String;
        bool => Bool;
        i64 => Int UInt;
        u8 => Int UInt;
        f32 => Float;
        f64 => Double;
        DataType => DataType;
        Vec<i64> => IntList UIntList;
        Vec<u8> => IntList UIntList;
        Vec<f32> => FloatList;
        Vec<f64> => FloatList;
        Vec<bool> => BoolList;
        &[u8] => Bytes;
        ByValue<u8> => Bytes;
        ImplMode => ImplMode;
        MemoryFormat => MemoryFormat;
        Zeroed<TensorList> => MemsetWorkspace;
    }
    assert_eq!(context.get::<f64>(Attr, 7).unwrap_err().to_string(), "attribute 7: expected double, found float");
    assert!(OpArg::new(&[0.1f64]).get::<Vec<f32>>().is_err());
}
