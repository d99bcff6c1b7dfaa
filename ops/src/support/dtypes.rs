//! Sets of dtypes, and PyTorch's rules for mixing them.

use oparg_runtime::TensorType;
use oparg_tensor::DataType::{self, *};
use oparg_tensor::TensorRef;

pub(crate) const FLOATS: &[DataType] = &[F32, F16, BF16, F64];
/// The dtypes that PyTorch does arithmetic on.
pub(crate) const NUMBERS_AND_BOOL: &[DataType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, Bool];
/// Those, but for bool.
pub(crate) const NUMBERS: &[DataType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8];
/// What indices and lengths may be.
pub(crate) const INDICES: &[DataType] = &[I32, I64];
/// Every dtype but bool.
pub(crate) const ALL_NUMBERS: &[DataType] = DataType::ALL.split_at(I8 as usize).1;
/// Floats of every width.
pub(crate) const ALL_FLOATS: &[DataType] = DataType::ALL.split_at(I4 as usize).0.split_at(F16 as usize).1;

/// The type that float arithmetic on these tensors is done in.
pub(crate) fn wide_float(tensors: impl IntoIterator<Item = Option<TensorRef>>) -> DataType {
    if tensors.into_iter().flatten().any(|tensor| tensor.dtype() == F64) { F64 } else { F32 }
}

/// The largest finite value of `dtype`, as the nearest `f64`.
pub(crate) fn largest(dtype: DataType) -> f64 {
    match dtype {
        F16 => oparg_tensor::f16::MAX.into(),
        BF16 => oparg_tensor::bf16::MAX.into(),
        F32 => f32::MAX.into(),
        F64 => f64::MAX,
        F8E4M3 => 448.0,
        F8E4M3Fnuz => 240.0,
        F8E5M2 | F8E5M2Fnuz => 57344.0,
        F8E8M0 => (1u128 << 127) as f64,
        F6E2M3 => 7.5,
        F6E3M2 => 28.0,
        F4E2M1 => 6.0,
        _ => (u64::MAX >> (64 - dtype.bits()) >> u8::from(dtype.is_signed_integer())) as f64,
    }
}

/// The type that arithmetic on `dtype` is done in.
pub(crate) fn compute_type(dtype: DataType) -> DataType {
    if dtype.is_float() && dtype != F64 { F32 } else { dtype }
}

/// The dtype of `input`, or its compute type if the caller gave an `out` of that.
pub(crate) fn own_or_wide(input: TensorType, out: Option<TensorType>) -> DataType {
    out.map(|out| out.dtype()).filter(|&given| given == compute_type(input.dtype())).unwrap_or(input.dtype())
}

fn category(dtype: DataType) -> u8 {
    u8::from(dtype != Bool) + u8::from(dtype.is_float())
}

/// The smallest dtype that holds both, as `torch.promote_types`.
pub(crate) fn promote(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (F16, BF16) | (BF16, F16) => F32,
        (I8, U8) | (U8, I8) => I16,
        _ => std::cmp::max_by_key(a, b, |&dtype| (category(dtype), dtype.bits())),
    }
}

/// As `torch.result_type`: a tensor of rank 0 counts only if it is of a higher category, and so does a scalar.
pub(crate) fn result_type(operands: &[TensorType]) -> DataType {
    let of = |has_dims: bool| {
        let tensors = operands.iter().filter(|tensor| !tensor.is_scalar() && (tensor.rank() > 0) == has_dims);
        tensors.map(TensorType::dtype).reduce(promote)
    };
    let of_tensors = match (of(true), of(false)) {
        (Some(ranked), Some(single)) if category(single) > category(ranked) => promote(ranked, single),
        (ranked, single) => ranked.or(single).unwrap_or(F32),
    };
    operands.iter().filter(|operand| operand.is_scalar()).map(TensorType::dtype).fold(of_tensors, promote_with_scalar)
}

/// The dtype of a tensor of `dtype` met with a scalar: as with a Python number, only its category counts.
pub(crate) fn promote_with_scalar(dtype: DataType, scalar: DataType) -> DataType {
    match scalar {
        _ if can_cast(scalar, dtype) => dtype,
        _ if scalar.is_float() => F32,
        _ => I64,
    }
}

/// As `torch.can_cast`: a float may not become an integer, nor either a bool.
pub(crate) fn can_cast(from: DataType, to: DataType) -> bool {
    category(from) <= category(to)
}
