//! u16, u32 and u64, at the values where a signed or a narrower type would go wrong. Rust's integers are the reference.

use oparg::{DataType, Scalar, op_input, ops};

use crate::common::{assert_refused, on_first_device_and_gpu};

macro_rules! arithmetic {
    ($($test:ident: $rust:ty;)*) => {$(
        #[test]
        fn $test() {
            const MAX: $rust = <$rust>::MAX;
            let (a, b): ([$rust; 4], [$rust; 4]) = ([MAX, MAX / 2 + 1, 3, 0], [MAX - 1, 2, MAX, 1]);
            let each = |f: fn($rust, $rust) -> $rust| [0, 1, 2, 3].map(|at| f(a[at], b[at]));
            on_first_device_and_gpu(|device, stream| {
                let (x, y) = (device.tensor(&[4], &a)?, device.tensor(&[4], &b)?);
                assert_eq!(ops::add(stream, &x, &y, 1.into())?.to_vec::<$rust>()?, each(<$rust>::wrapping_add));
                assert_eq!(ops::mul(stream, &x, &y)?.to_vec::<$rust>()?, each(<$rust>::wrapping_mul));
                assert_eq!(ops::maximum(stream, &x, &y)?.to_vec::<$rust>()?, each(<$rust>::max));
                assert_eq!(ops::lt(stream, &x, &y)?.to_vec::<bool>()?, [false, false, true, true]);
                assert_eq!(ops::amax(stream, &x, &[], false)?.to_vec::<$rust>()?, [MAX]);
                // 3 to the power of 2^bits is 1, so the third is the inverse of 3.
                assert_eq!(ops::pow(stream, &x, &y)?.to_vec::<$rust>()?, [1, 0, MAX / 3 * 2 + 1, 0]);
                Ok(())
            });
        }
    )*};
}

arithmetic! {
    u16_wraps_and_orders: u16;
    u32_wraps_and_orders: u32;
    u64_wraps_and_orders: u64;
}

#[test]
fn u64_compares_exactly_with_any_scalar_on_either_side() {
    let values = [0, 1 << 63, u64::MAX];
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[3], &values)?;
        for (scalar, number) in
            [(Scalar::from(-1), -1), (i64::MIN.into(), i64::MIN.into()), (u64::MAX.into(), (1i128 << 64) - 1)]
        {
            assert_eq!(ops::ge(stream, &x, scalar)?.to_vec::<bool>()?, values.map(|own| i128::from(own) >= number));
            let reversed = ops::GE.run(stream, op_input!(scalar, x))?.remove(0);
            assert_eq!(reversed.to_vec::<bool>()?, values.map(|own| number >= i128::from(own)));
        }
        assert_eq!(ops::fill(stream, 1e19.into(), &[1], DataType::U64)?.to_vec::<u64>()?, [10u64.pow(19)]);
        Ok(())
    });
}

#[test]
fn a_signed_operand_gives_a_type_that_holds_both_or_is_refused() {
    on_first_device_and_gpu(|device, stream| {
        let minus_one = device.tensor(&[1], &[-1i8])?;
        let sum = |x| ops::add(stream, &x, &minus_one, 1.into());
        assert_eq!(sum(device.tensor(&[1], &[u16::MAX])?)?.to_vec::<i32>()?, [65534]);
        assert_eq!(sum(device.tensor(&[1], &[u32::MAX])?)?.to_vec::<i64>()?, [4294967294]);
        assert_refused(sum(device.tensor(&[1], &[u64::MAX])?), &["u64 and i8 have no common dtype"]);
        Ok(())
    });
}
