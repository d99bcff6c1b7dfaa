//! All of a graph's inputs at once: from a file, at random, or without storage.

use std::collections::HashSet;

use oparg_ops::Operand;
use oparg_runtime::{Device, TensorFile};
use oparg_tensor::internal::{decode, encoder, scalar_from_bits, set_code};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, Scalar, Tensor};

use super::lower::scalar_type;
use super::ranges::Ranges;
use super::{Bindings, GraphOp, Port};
use crate::Uid;

/// A tensor or a number for each input of a graph. Tensors have the strides that the graph declares.
#[derive(Clone, Debug)]
pub struct GraphInputs(Vec<(Uid, Input)>);

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all inputs are tensors")]
enum Input {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl GraphInputs {
    /// Takes each input from the tensor that has its [`Port::key`], and ignores the file's other tensors. The error
    /// names the inputs that are missing or have the wrong dtype or dims.
    pub fn from_tensor_file(op: &GraphOp, file: &TensorFile, device: &Device) -> Result<Self> {
        const MAX_NAMED: usize = 20;
        let keys: HashSet<_> = file.keys().collect();
        let ports = || op.inputs().iter().filter(|port| !port.is_optional || keys.contains(&*port.key));
        let faults: Vec<_> = ports().filter_map(|port| file.values(&port.key, &port.geometry).err()).collect();
        match &faults[..] {
            [] => {}
            [only] => return Err(only.clone()),
            [first, ..] => {
                let lines: String = faults.iter().take(MAX_NAMED).map(|fault| format!("\n  {fault}")).collect();
                let more = if faults.len() > MAX_NAMED { "\n  …" } else { "" };
                let message = format!("{} inputs do not fit the graph:{lines}{more}", faults.len());
                return Err(Error::new(first.kind(), message));
            }
        }
        Self::each(ports(), |port| match port.is_by_value {
            true if scalar_type(port.geometry.dtype()) != port.geometry.dtype() => {
                let (dtype, value) = (port.geometry.dtype(), file.values(&port.key, &port.geometry)?.sum());
                Ok(scalar(dtype, encoder(dtype)(value)))
            }
            true => file.scalar(&port.key, &port.geometry).map(Input::Scalar),
            false => file.tensor(&port.key, &port.geometry, device).map(Input::Tensor),
        })
    }

    /// Small finite values that suit the nodes which read them, such as positive variances, sequence lengths within
    /// the sequence, numbers of pages that exist and ragged offsets in order. A seed gives the same values on every device, though not in every release. Run-time scalars that
    /// have a default keep it.
    pub fn random(op: &GraphOp, seed: u64, device: &Device) -> Result<Self> {
        let ranges = Ranges::of(op.graph());
        let mut random = fastrand::Rng::with_seed(seed);
        Self::each(required(op), |&Port { uid, ref geometry, is_by_value, .. }| {
            let dtype = geometry.dtype();
            let (low, high) = ranges.get(uid, dtype);
            let encode = encoder(dtype);
            let mut draw = |_| encode(low + (high - low) * random.f64());
            if is_by_value {
                return Ok(scalar(dtype, draw(0)));
            }
            if let Some(step) = ranges.offset_step(uid) {
                let gap = (geometry.span() - 1) / (geometry.len() - 1);
                return filled(geometry, device, |index| encode((index / gap.max(1) * step) as f64)).map(Input::Tensor);
            }
            filled(geometry, device, draw).map(Input::Tensor)
        })
    }

    /// Tensors that can be planned with, but not executed. Run-time scalars are zero, or their default.
    pub fn without_storage(op: &GraphOp) -> Self {
        let input = |port: &Port| match port.is_by_value {
            true => scalar(port.geometry.dtype(), 0),
            false => Input::Tensor(Tensor::without_storage(port.geometry)),
        };
        Self(required(op).map(|port| (port.uid, input(port))).collect())
    }

    /// Binds them all. Outputs can be bound to the result.
    pub fn bindings(&self) -> Bindings<'_> {
        let operands = self.0.iter().map(|(uid, input)| match input {
            Input::Tensor(tensor) => (*uid, Operand::Tensor(tensor)),
            Input::Scalar(scalar) => (*uid, Operand::Scalar(*scalar)),
        });
        operands.collect()
    }

    fn each<'p>(ports: impl Iterator<Item = &'p Port>, mut make: impl FnMut(&Port) -> Result<Input>) -> Result<Self> {
        ports.map(|port| Ok((port.uid, make(port)?))).collect::<Result<_>>().map(Self)
    }
}

fn required(op: &GraphOp) -> impl Iterator<Item = &Port> {
    op.inputs().iter().filter(|port| !port.is_optional)
}

/// The number that has this code.
fn scalar(dtype: DataType, code: u64) -> Input {
    let given = scalar_type(dtype);
    Input::Scalar(scalar_from_bits(given, if given == dtype { code } else { encoder(given)(decode(dtype, code)) }))
}

/// Fills memory rather than elements, so that strides may overlap.
fn filled(geometry: &Geometry, device: &Device, mut draw: impl FnMut(usize) -> u64) -> Result<Tensor> {
    let dtype = geometry.dtype();
    let span = geometry.span();
    let mut bytes = bytemuck::try_zeroed_vec(dtype.bytes(span))
        .map_err(|()| Error::new(ErrorKind::OutOfMemory, format!("{geometry} does not fit in host memory")))?;
    (0..span).for_each(|index| set_code(dtype, &mut bytes, index, draw(index)));
    device.tensor_from_bytes(dtype, &[span], &bytes)?.as_strided(geometry.dims(), geometry.strides(), 0)
}
