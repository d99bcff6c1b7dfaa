//! Runs a graph on values held as `f64`, and compares results. None of it uses a kernel.
#![allow(dead_code, unreachable_pub, reason = "each node type's tests use their own part")]

use std::collections::HashMap;

use oparg::graph::{Bindings, GraphOp, RunOptions, ValidGraph};
use oparg::{DataType, Device, Geometry, Result, Scalar, Tensor};
use oparg_testing::internal;

use crate::common::{Random, devices, execute, is_gpu, skip_for_missing_tool};

/// Each tensor's elements in logical order, by key.
pub type Values = HashMap<String, Vec<f64>>;

/// The first and the last of the test devices, which by default are `host` and `host-warp64`, and any GPU.
pub fn graph_devices() -> Vec<Device> {
    let hosts: Vec<_> = devices().iter().copied().filter(|device| !is_gpu(device)).collect();
    let ends = hosts.iter().enumerate().filter(|&(at, _)| at == 0 || at == hosts.len() - 1).map(|(_, host)| *host);
    ends.chain(devices().iter().copied().filter(is_gpu)).collect()
}

pub fn decode(dtype: DataType, bytes: &[u8]) -> Vec<f64> {
    bytes.chunks(dtype.bytes(1)).map(|bytes| internal::decode(dtype, bytes)).collect()
}

/// The nearest value of `dtype` to each, as bytes.
pub fn encode(dtype: DataType, values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|&value| internal::encode(dtype, value).into_iter().take(dtype.bytes(1))).collect()
}

pub fn rounded(dtype: DataType, values: &[f64]) -> Vec<f64> {
    decode(dtype, &encode(dtype, values))
}

/// Where each element is, in logical order.
fn offsets(geometry: &Geometry) -> Vec<usize> {
    let axes = geometry.dims().iter().zip(geometry.strides());
    axes.fold(vec![0], |outer, (&dim, &stride)| {
        outer.iter().flat_map(|outer| (0..dim).map(move |index| outer + index * stride)).collect()
    })
}

/// What fills the gaps of a tensor, and an output before it is written. As a float it is a NaN.
const POISON: u8 = 0xff;

/// A tensor with exactly this geometry, from its elements in logical order, and the buffer that it is a view of.
pub fn upload(device: &Device, geometry: &Geometry, logical: &[u8]) -> Result<(Tensor, Tensor)> {
    let (dtype, size) = (geometry.dtype(), geometry.dtype().bytes(1));
    let mut bytes = vec![if dtype == DataType::Bool { 1 } else { POISON }; size * geometry.span()];
    for (offset, element) in offsets(geometry).into_iter().zip(logical.chunks(size)) {
        bytes[size * offset..][..size].copy_from_slice(element);
    }
    let buffer = device.tensor_from_bytes(dtype, &[geometry.span()], &bytes)?;
    Ok((buffer.as_strided(geometry.dims(), geometry.strides(), 0)?, buffer))
}

/// Runs both phases with the graph's own strides and a poisoned workspace. Inputs are bytes in logical order.
pub fn run_on_bytes(op: &GraphOp, device: &Device, input: impl Fn(&str) -> Option<Vec<u8>>) -> Result<Values> {
    let (mut tensors, mut scalars, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    for port in op.inputs() {
        let (Some(bytes), dtype) = (input(&port.key), port.geometry.dtype()) else { continue };
        if port.is_by_value {
            let value = decode(dtype, &bytes)[0];
            scalars.push((port.uid, if dtype.is_float() { Scalar::from(value) } else { (value as i64).into() }));
        } else {
            tensors.push((port.uid, upload(device, &port.geometry, &bytes)?.0));
        }
    }
    for port in op.outputs() {
        let (tensor, buffer) = upload(device, &port.geometry, &[])?;
        tensors.push((port.uid, tensor));
        buffers.push(buffer);
    }
    let bindings: Bindings = tensors.iter().map(|(uid, tensor)| (*uid, tensor)).collect();
    let bindings = scalars.into_iter().fold(bindings, |bindings, (uid, scalar)| bindings.bind(uid, scalar));
    let (executor, stream) = (op.get_workspace_size(device, &bindings)?, device.stream()?);
    match executor.workspace_size() {
        0 => execute(Ok(executor), &stream)?,
        size => {
            let poisoned = device.tensor(&[size], &vec![POISON; size])?;
            executor.execute(&oparg::Workspace::from_tensor(&poisoned)?, &stream)?;
        }
    }
    stream.synchronize()?;
    let read = |(port, buffer): (&oparg::graph::Port, Tensor)| {
        let all = decode(port.geometry.dtype(), &buffer.to_bytes()?);
        Ok((port.key.clone(), offsets(&port.geometry).into_iter().map(|offset| all[offset]).collect()))
    };
    op.outputs().iter().zip(buffers).map(read).collect()
}

pub fn run(op: &GraphOp, device: &Device, inputs: &Values) -> Result<Values> {
    let dtype = |key: &str| op.inputs().iter().find(|port| port.key == key).unwrap().geometry.dtype();
    run_on_bytes(op, device, |key| inputs.get(key).map(|values| encode(dtype(key), values)))
}

/// For each input, values between -2 and 2 that its dtype holds exactly; for an integer, between -9 and 9.
pub fn random_inputs(op: &GraphOp, random: &mut Random) -> Values {
    let mut draw = |dtype: DataType| match dtype {
        DataType::Bool => random.below(2) as f64,
        DataType::U8 => random.below(10) as f64,
        _ if dtype.is_integer() => random.below(19) as f64 - 9.0,
        _ => random.between(-2.0, 2.0),
    };
    let values = |port: &oparg::graph::Port| {
        let dtype = port.geometry.dtype();
        (port.key.clone(), rounded(dtype, &(0..port.geometry.len()).map(|_| draw(dtype)).collect::<Vec<_>>()))
    };
    op.inputs().iter().map(values).collect()
}

/// Integers, booleans and fp8 must be equal.
pub fn tolerance(dtype: DataType) -> f64 {
    match dtype {
        DataType::F64 => 1e-12,
        DataType::F32 => 2e-5,
        DataType::F16 => 2e-3,
        DataType::BF16 => 1.6e-2,
        _ => 0.0,
    }
}

/// Says where `found` is further from `expected` than `tolerance × (|expected| + rms(expected))`.
pub fn compare(found: &[f64], expected: &[f64], tolerance: f64) -> Result<(), String> {
    if found.len() != expected.len() {
        return Err(format!("{} elements, but {} are expected", found.len(), expected.len()));
    }
    let finite: Vec<_> = expected.iter().filter(|value| value.is_finite()).collect();
    let rms = (finite.iter().map(|&value| value * value).sum::<f64>() / finite.len().max(1) as f64).sqrt();
    let agrees = |(&found, &expected): (&f64, &f64)| match expected.is_finite() {
        true => (found - expected).abs() <= tolerance * (expected.abs() + rms),
        false => found == expected || found.is_nan() && expected.is_nan(),
    };
    match found.iter().zip(expected).position(|pair| !agrees(pair)) {
        Some(at) => Err(format!("element {at} is {}, but {} is expected", found[at], expected[at])),
        None => Ok(()),
    }
}

/// Asserts that every output is as expected, within its dtype's tolerance.
#[track_caller]
pub fn assert_outputs(op: &GraphOp, device: &Device, inputs: &Values, expected: &Values) {
    let found = run(op, device, inputs).unwrap_or_else(|error| panic!("on {device}: {error}\n{}", op.graph()));
    for port in op.outputs() {
        if let Err(fault) = compare(&found[&port.key], &expected[&port.key], tolerance(port.geometry.dtype())) {
            panic!("on {device}, in {:?}: {fault}\n{}\n{op}", port.key, op.graph());
        }
    }
}

/// Runs a graph on random inputs on each of [`graph_devices`]. `reference` gives every output, by key.
#[track_caller]
pub fn check(graph: ValidGraph, reference: impl Fn(&Values) -> Vec<(&'static str, Vec<f64>)>) -> GraphOp {
    let op = GraphOp::new(graph, &RunOptions::default()).unwrap();
    let inputs = random_inputs(&op, &mut Random::new(7));
    let expected = reference(&inputs).into_iter().map(|(key, values)| (key.to_owned(), values)).collect();
    graph_devices().iter().for_each(|device| assert_outputs(&op, device, &inputs, &expected));
    op
}

/// Plans a graph for both vendors, on devices that compile but run nothing.
#[track_caller]
pub fn assert_compiles_for_gpus(op: &GraphOp) {
    let ports = op.inputs().iter().chain(op.outputs());
    let tensors: Vec<_> = ports.map(|port| (port.uid, Tensor::without_storage(port.geometry))).collect();
    let bindings = tensors.iter().map(|(uid, tensor)| (*uid, tensor)).collect();
    for target in ["null:gfx942", "null:sm_90"] {
        match op.get_workspace_size(&Device::new(target).unwrap(), &bindings) {
            Err(error) if error.kind() == oparg::ErrorKind::Unavailable => {
                skip_for_missing_tool(&format!("{target} has no compiler"))
            }
            planned => _ = planned.unwrap(),
        }
    }
}
