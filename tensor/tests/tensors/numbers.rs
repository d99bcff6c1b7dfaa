use oparg_tensor::DataType::{self, *};
use oparg_tensor::{ErrorKind, Scalar, bf16, f16};

use crate::assert_refused;

fn names(is_wanted: impl Fn(DataType) -> bool) -> String {
    DataType::ALL.iter().filter(|&&dtype| is_wanted(dtype)).map(DataType::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn dtypes_have_their_sizes_in_bits() {
    for (bits, expected) in [
        (4, "f4e2m1 i4"),
        (6, "f6e2m3 f6e3m2"),
        (8, "bool i8 u8 f8e4m3 f8e5m2 f8e4m3fnuz f8e5m2fnuz f8e8m0"),
        (16, "i16 u16 f16 bf16"),
        (32, "i32 u32 f32"),
        (64, "i64 u64 f64"),
    ] {
        assert_eq!(names(|dtype| dtype.bits() == bits), expected);
    }
    assert_eq!([I4.bytes(3), F6E2M3.bytes(4), F6E2M3.bytes(5), F64.bytes(3), F64.bytes(0)], [2, 3, 4, 24, 0]);
}

#[test]
fn every_dtype_but_bool_is_an_integer_or_a_float() {
    assert_eq!(names(DataType::is_signed_integer), "i8 i16 i32 i64 i4");
    assert_eq!(names(DataType::is_integer), "i8 i16 i32 i64 u8 u16 u32 u64 i4");
    assert_eq!(names(|dtype| dtype.is_float() == dtype.is_integer()), "bool");
}

#[test]
fn a_scalar_holds_each_plain_dtype_exactly() {
    macro_rules! round_trips {
        ($($dtype:ident $value:expr),*) => {$(
            let scalar = Scalar::from($value);
            assert_eq!((scalar.dtype(), scalar.get()), ($dtype, Ok($value)));
        )*};
    }
    round_trips!(Bool true, I8 i8::MIN, I16 i16::MIN, I32 i32::MIN, I64 i64::MIN + 1);
    round_trips!(U8 u8::MAX, U16 u16::MAX, U32 u32::MAX, U64 u64::MAX);
    round_trips!(F16 f16::MIN, BF16 bf16::MIN_POSITIVE_SUBNORMAL, F32 0.1f32, F64 0.1f64);
}

#[test]
fn scalars_are_equal_by_dtype_and_bits() {
    assert_ne!(Scalar::from(0.0f32), Scalar::from(-0.0f32));
    assert_ne!(Scalar::from(1i32), Scalar::from(1u32));
    assert_eq!(Scalar::from(f64::NAN), Scalar::from(f64::NAN));
}

#[test]
fn an_integer_converts_only_where_it_fits() {
    assert_eq!(Scalar::from(-128i64).convert(I8), Ok(Scalar::from(-128i8)));
    assert_eq!(Scalar::from(-1i8).get(), Ok(-1i64));
    assert_eq!(Scalar::from(true).get(), Ok(1u16));
    assert_eq!(Scalar::from(1u64).get(), Ok(true));
    assert_refused(Scalar::from(128u8).convert(I8), "128 does not fit i8");
    assert_refused(Scalar::from(-1i8).convert(U64), "-1 does not fit u64");
    assert_refused(Scalar::from(u64::MAX).convert(I64), "18446744073709551615 does not fit i64");
    assert_refused(Scalar::from(2).convert(Bool), "2 does not fit bool");
    assert_refused(Scalar::from(256).convert(Bool), "256 does not fit bool");
}

#[test]
fn anything_rounds_to_the_nearest_float() {
    assert_eq!(Scalar::from(0.1f64).get(), Ok(0.1f32));
    assert_eq!(Scalar::from(-3i8).get(), Ok(-3f32));
    assert_eq!(Scalar::from(true).get(), Ok(1f32));
    assert_eq!(Scalar::from(u64::MAX).to_f64(), 18446744073709551616.0);
    assert_eq!(Scalar::from(2049).get::<f16>().map(f16::to_f32), Ok(2048.0));
    assert_eq!(Scalar::from(259).get::<bf16>().map(bf16::to_f32), Ok(260.0));
    assert_eq!(Scalar::from(1e5).get(), Ok(f16::INFINITY));
    assert_eq!(Scalar::from(-0.0f64).convert(F32), Ok(Scalar::from(-0.0f32)));
    // Just past a tie, which a detour through f64 would turn into the tie itself.
    assert_eq!(Scalar::from((1i64 << 60) + (1 << 36) + 1).get::<f32>().map(|x| x as i64), Ok((1 << 60) + (1 << 37)));
}

#[test]
fn a_float_never_becomes_an_integer_and_nothing_becomes_a_storage_type() {
    assert_refused(Scalar::from(2.0f32).convert(I32), "the f32 2.0 cannot become i32");
    for dtype in [F8E4M3, F8E8M0, F6E2M3, F4E2M1, I4] {
        assert_eq!(Scalar::from(1).convert(dtype).unwrap_err().kind(), ErrorKind::WrongType);
    }
}
