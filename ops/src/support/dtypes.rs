//! Sets of dtypes, and PyTorch's rules for mixing them.

use oparg_runtime::TensorType;
use oparg_tensor::DataType::{self, *};
use oparg_tensor::{Error, ErrorKind, Result, TensorRef};

pub(crate) const FLOATS: &[DataType] = &[F32, F16, BF16, F64];
/// The dtypes that have arithmetic.
pub(crate) const NUMBERS_AND_BOOL: &[DataType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];
pub(crate) const NUMBERS: &[DataType] = NUMBERS_AND_BOOL.split_last().unwrap().1;
pub(crate) const INTEGERS_AND_BOOL: &[DataType] = NUMBERS_AND_BOOL.split_at(FLOATS.len()).1;
pub(crate) const INTEGERS: &[DataType] = NUMBERS.split_at(FLOATS.len()).1;
/// The dtypes whose elements can be moved one by one.
pub(crate) const WHOLE_BYTES: &[DataType] = DataType::ALL.split_at(F6E2M3 as usize).0;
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
pub(crate) fn promote(a: DataType, b: DataType) -> Result<DataType> {
    let [low, high] = if (category(a), a.bits()) <= (category(b), b.bits()) { [a, b] } else { [b, a] };
    let is_fp8 = |dtype: DataType| dtype.is_float() && dtype.bits() == 8;
    let signs_differ = high.is_integer() && low.is_integer() && a.is_signed_integer() != b.is_signed_integer();
    let common = match (low, high) {
        _ if a == b || low == Bool => Some(high),
        _ if is_fp8(a) || is_fp8(b) => None,
        (F16, BF16) | (BF16, F16) => Some(F32),
        _ if signs_differ => {
            let [signed, unsigned] = if a.is_signed_integer() { [a, b] } else { [b, a] };
            [I16, I32, I64].into_iter().find(|own| own.bits() >= signed.bits() && own.bits() > unsigned.bits())
        }
        _ => Some(high),
    };
    common.ok_or_else(|| Error::new(ErrorKind::WrongType, format!("{a} and {b} have no common dtype: cast one first")))
}

/// As `torch.result_type`: a tensor of rank 0 counts only if it is of a higher category, and so does a scalar.
pub(crate) fn result_type(operands: &[TensorType]) -> Result<DataType> {
    common_type(operands.iter().map(|operand| (operand.dtype(), (!operand.is_scalar()).then(|| operand.rank()))))
}

/// As [`result_type`], from each operand's dtype and, for a tensor, its rank.
pub(crate) fn common_type(operands: impl Iterator<Item = (DataType, Option<usize>)> + Clone) -> Result<DataType> {
    let (mut ranked, mut single, mut has_tensor) = (Bool, Bool, false);
    for (dtype, rank) in operands.clone() {
        let Some(rank) = rank else { continue };
        let common = if rank > 0 { &mut ranked } else { &mut single };
        *common = if *common == Bool || *common == dtype { dtype } else { promote(*common, dtype)? };
        has_tensor = true;
    }
    if !has_tensor {
        return Err(Error::new(ErrorKind::WrongType, "one operand must be a tensor, but all are scalars"));
    }
    let of_tensors = if category(single) > category(ranked) { promote(ranked, single)? } else { ranked };
    Ok(operands.filter(|(_, rank)| rank.is_none()).map(|(dtype, _)| dtype).fold(of_tensors, promote_with_scalar))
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
