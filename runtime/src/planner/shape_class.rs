//! The text that calls share if one winner is to serve them all. Tuning files rely on it staying as it is.

use std::cmp::Reverse;

use oparg_core::internal::{Value, value};
use oparg_core::{Group, ImplMode, OpArg};
use oparg_tensor::TensorRef;
use oparg_tensor::internal::{VECTOR_ALIGNMENT, origin, scalar_from_bits};
use sha2::{Digest, Sha256};

use super::PlanArgs;

/// A longer class, as of a list of tensors, ends in a hash.
const MAX_CHARS: usize = 400;

/// The inputs and attributes that are present, and any impl mode.
pub(super) fn of_inputs(args: &PlanArgs<'_>) -> String {
    let mut parts = Vec::new();
    for group in [Group::Input, Group::Attr] {
        for (param, arg) in args.op.group(group).zip(args.group(group)) {
            parts.extend(argument(arg).map(|text| format!("{}: {text}", param.name())));
        }
    }
    match args.impl_mode() {
        ImplMode::HighPerformance => parts.push("high performance".into()),
        ImplMode::HighPrecision => parts.push("high precision".into()),
        _ => {}
    }
    parts.join(", ")
}

/// The whole class.
pub(super) fn with_outputs<'t>(inputs: &str, outputs: impl Iterator<Item = &'t TensorRef>) -> String {
    let outputs: Vec<_> = outputs.map(|output| format!("{}: {}", origin(output).label.0, tensor(output))).collect();
    let class = if outputs.is_empty() { inputs.into() } else { format!("{inputs} => {}", outputs.join(", ")) };
    match class.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}… {:.16}", &class[..end], format!("{:x}", Sha256::digest(&class))),
        None => class,
    }
}

fn argument(arg: &OpArg<'_>) -> Option<String> {
    Some(match *value(arg) {
        Value::TensorRef(own) => tensor(own),
        Value::TensorRefs(own) => list(own.iter().map(|own| own.map_or("none".into(), tensor))),
        // Each language has its own dtype for a plain number, and its value is no part of a plan.
        Value::ScalarRef(_) => "scalar".into(),
        Value::Scalar(scalar) => scalar.to_string(),
        Value::Number(_, dtype, bits) => scalar_from_bits(dtype, bits).to_string(),
        Value::Numbers(_, dtype, numbers) => list(numbers.iter(dtype)),
        Value::Str(text) => format!("\"{text}\""),
        Value::CStr(text) => format!("\"{}\"", text.to_string_lossy()),
        Value::Bytes(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        Value::DataType(dtype) => dtype.to_string(),
        _ => return None,
    })
}

/// Its dtype, its dims rounded up to powers of two, and each way in which it is not plain.
fn tensor(tensor: &TensorRef) -> String {
    let (dims, strides) = (tensor.dims(), tensor.strides());
    let rounded = dims.iter().map(|&dim| if dim == 0 { 0 } else { dim.next_power_of_two() });
    let mut text = format!("{}{}", tensor.dtype(), list(rounded));
    let (repeated, mut moving): (Vec<_>, Vec<_>) =
        (0..dims.len()).filter(|&axis| dims[axis] > 1).partition(|&axis| strides[axis] == 0);
    moving.sort_by_key(|&axis| Reverse(strides[axis]));
    if !moving.is_sorted() {
        text += &format!(" order{}", list(moving.iter()));
    }
    if !repeated.is_empty() {
        text += &format!(" repeated{}", list(repeated.iter()));
    }
    let Some((&inner, outer)) = moving.split_last().filter(|_| !tensor.is_empty()) else { return text };
    if moving.iter().map(|&axis| dims[axis]).product::<usize>() != tensor.span() {
        text += " gaps";
    }
    let is_whole = |elements: usize| (elements * tensor.dtype().bits()).is_multiple_of(8 * VECTOR_ALIGNMENT);
    let has_vectors = strides[inner] == 1 && is_whole(dims[inner]) && outer.iter().all(|&axis| is_whole(strides[axis]));
    if !has_vectors || tensor.alignment() < VECTOR_ALIGNMENT {
        text += " unaligned";
    }
    text
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    format!("[{}]", items.map(|item| item.to_string()).collect::<Vec<_>>().join(","))
}
