//! The numbers and spellings that files use for dtypes, value types and node types.

use oparg_tensor::DataType::{self, *};

use super::{Fault, Parsed};
use crate::text::quoted;
use crate::{Operation, TensorValue};

/// An enum's variants by their FlatBuffers numbers, each with its JSON spelling and then any others that are read.
pub(super) type Variants<T> = &'static [(T, &'static [&'static str])];

pub(super) const DTYPES: Variants<Option<DataType>> = &[
    (None, &["unset", "not_set"]),
    (Some(F32), &["float", "float32", "fp32", "f32"]),
    (Some(F16), &["half", "float16", "fp16", "f16"]),
    (Some(BF16), &["bfloat16", "bf16"]),
    (Some(F64), &["double", "float64", "fp64", "f64"]),
    (Some(U8), &["uint8", "u8"]),
    (Some(I32), &["int32", "i32"]),
    (Some(I8), &["int8", "i8"]),
    (Some(F8E4M3), &["fp8_e4m3", "float8_e4m3fn", "f8e4m3"]),
    (Some(F8E5M2), &["fp8_e5m2", "float8_e5m2", "f8e5m2"]),
    (Some(F8E8M0), &["fp8_e8m0", "float8_e8m0fnu", "f8e8m0"]),
    (Some(F4E2M1), &["fp4_e2m1", "float4_e2m1fn", "f4e2m1"]),
    (Some(F6E2M3), &["fp6_e2m3", "float6_e2m3fn", "f6e2m3"]),
    (Some(F6E3M2), &["fp6_e3m2", "float6_e3m2fn", "f6e3m2"]),
    (Some(I4), &["int4", "i4"]),
    (Some(I64), &["int64", "i64"]),
    (Some(Bool), &["boolean", "bool"]),
    (Some(F8E4M3Fnuz), &["fp8_e4m3_fnuz", "float8_e4m3fnuz", "f8e4m3fnuz"]),
    (Some(F8E5M2Fnuz), &["fp8_e5m2_fnuz", "float8_e5m2fnuz", "f8e5m2fnuz"]),
];

/// A zero of each type, from union tag 1 on.
pub(super) const VALUE_TYPES: Variants<TensorValue> = &[
    (TensorValue::F32(0.0), &["Float32Value"]),
    (TensorValue::F16(0.0), &["Float16Value"]),
    (TensorValue::BF16(0.0), &["BFloat16Value"]),
    (TensorValue::Byte(0), &["Float8Value"]),
    (TensorValue::I32(0), &["Int32Value"]),
    (TensorValue::F64(0.0), &["Float64Value"]),
    (TensorValue::I64(0), &["Int64Value"]),
    (TensorValue::Bool(false), &["BoolValue"]),
];

/// The node types that follow ours in newer versions of the union.
const NEWER_NODES: [&str; 4] = ["Gdn", "Kda", "Rope", "Softmax"];

pub(super) fn dtype_number(dtype: Option<DataType>) -> Parsed<usize> {
    let lacking = || Fault::new(format!("hipDNN's files have no dtype {}", dtype.map_or("", DataType::name)));
    DTYPES.iter().position(|&(other, _)| other == dtype).ok_or_else(lacking)
}

/// The position of a value's type in [`VALUE_TYPES`].
pub(super) fn value_type(value: TensorValue) -> usize {
    let is_other = |(zero, _): &&(TensorValue, _)| std::mem::discriminant(zero) != std::mem::discriminant(&value);
    VALUE_TYPES.iter().take_while(is_other).count()
}

pub(super) fn by_name<T: Copy>(variants: Variants<T>, name: &str) -> Parsed<T> {
    let found = variants.iter().find(|(_, spellings)| spellings.iter().any(|known| known.eq_ignore_ascii_case(name)));
    found.map(|&(variant, _)| variant).ok_or_else(|| unknown(quoted(name), variants.iter().map(|(_, names)| names[0])))
}

pub(super) fn by_number<T: Copy>(variants: Variants<T>, number: i64) -> Parsed<T> {
    let found = usize::try_from(number).ok().and_then(|number| variants.get(number));
    let choices = || variants.iter().enumerate().map(|(number, (_, names))| format!("{number} ({})", names[0]));
    found.map(|&(variant, _)| variant).ok_or_else(|| unknown(number, choices()))
}

/// An operation with no field set.
pub(super) fn operation_by_name(name: &str) -> Parsed<Operation> {
    if let Some((_, blank)) = Operation::TYPES.iter().find(|(known, _)| known.table.eq_ignore_ascii_case(name)) {
        return Ok(blank());
    }
    match NEWER_NODES.iter().find(|newer| format!("{newer}Attributes").eq_ignore_ascii_case(name)) {
        Some(newer) => Err(newer_node(newer)),
        None => Err(unknown(quoted(name), Operation::TYPES.iter().map(|(known, _)| known.table))),
    }
}

/// An operation with no field set.
pub(super) fn operation_by_tag(tag: u8) -> Parsed<Operation> {
    if let Some((_, blank)) = Operation::TYPES.iter().find(|(known, _)| known.tag == tag) {
        return Ok(blank());
    }
    match usize::from(tag).checked_sub(Operation::TYPES.len() + 1).and_then(|past| NEWER_NODES.get(past)) {
        Some(newer) => Err(newer_node(newer)),
        None => Err(Fault::newer(format_args!("the unknown node type {tag}"))),
    }
}

fn newer_node(name: &str) -> Fault {
    Fault::newer(format_args!("the node type {name}Attributes"))
}

fn unknown(found: impl std::fmt::Display, choices: impl Iterator<Item = impl Into<String>>) -> Fault {
    let choices: Vec<String> = choices.map(Into::into).collect();
    Fault::new(format!("{found} is unknown; the choices are {}", choices.join(", ")))
}
