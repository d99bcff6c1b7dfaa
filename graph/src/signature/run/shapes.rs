//! Checks a call's tensors against a signature, and works out the dims of the others.

use oparg_tensor::{Error, Geometry, Result};

use super::{Computation, Operand, Step};
use crate::run::call::{Frame, Given};
use crate::signature::{Layout, OpKind};
use crate::text::quoted;

#[derive(Clone, Default)]
pub(super) struct Shape {
    /// At the tensor's own rank.
    pub dims: Vec<usize>,
    /// As its op gives them.
    pub produced: Vec<usize>,
}

/// `dims` at another rank: ones are put before them, or the leading ones are multiplied together. 0 is any rank.
pub(super) fn at_rank(dims: &[usize], rank: usize) -> Vec<usize> {
    match dims.len().checked_sub(rank) {
        _ if rank == 0 => dims.to_vec(),
        None => [&vec![1; rank - dims.len()], dims].concat(),
        Some(extra) => [&[dims[..=extra].iter().product()], &dims[extra + 1..]].concat(),
    }
}

pub(super) fn infer(computation: &Computation, frame: &Frame) -> Result<Vec<Shape>> {
    let tensors = &computation.tensors;
    let mut shapes = vec![Shape::default(); tensors.len()];
    for ((tensor, given), shape) in tensors.iter().zip(&frame.given).zip(&mut shapes) {
        if let Given::Tensor(given) = given {
            check(tensor, given)?;
            shape.dims = given.dims().to_vec();
        }
    }
    for step in &computation.steps {
        let output = &tensors[step.output];
        let in_step =
            |error: Error| error.context(format_args!("the {} to {}", step.kind.name(), quoted(&output.name)));
        let produced = produced(computation, step, &shapes).map_err(in_step)?;
        // It refuses a product of dims that overflows.
        Geometry::contiguous(output.dtype, &produced).map_err(in_step)?;
        let dims = at_rank(&produced, output.rank);
        if let Given::Output(given) = &frame.given[step.output] {
            check(output, given)?;
            if given.dims() != dims {
                return Err(misfit(output, format!("must have dims {dims:?}, but has {:?}", given.dims())));
            }
        }
        shapes[step.output] = Shape { dims, produced };
    }
    Ok(shapes)
}

fn misfit(tensor: &Operand, complaint: String) -> Error {
    Error::invalid(format!("{} {complaint}", quoted(&tensor.name)))
}

fn check(tensor: &Operand, given: &Geometry) -> Result<()> {
    let dims = given.dims();
    let strides = given.strides();
    if tensor.rank != 0 && given.rank() != tensor.rank {
        return Err(misfit(tensor, format!("must have rank {}, but has dims {dims:?}", tensor.rank)));
    }
    let inner = match tensor.layout {
        Layout::Auto => None,
        Layout::RowMajor => given.rank().checked_sub(1),
        Layout::ColumnMajor => given.rank().checked_sub(2),
    };
    if inner.is_some_and(|axis| dims[axis] > 1 && strides[axis] != 1) && !given.is_empty() {
        let layout = tensor.layout.name();
        return Err(misfit(tensor, format!("must be {layout}, but its dims {dims:?} have strides {strides:?}")));
    }
    Ok(())
}

fn produced(computation: &Computation, step: &Step, shapes: &[Shape]) -> Result<Vec<usize>> {
    let dims = |input: usize| &shapes[step.inputs[input]].dims[..];
    let clash = |rule: &str| {
        let [lhs, rhs] = [0, 1].map(|input| quoted(&computation.tensors[step.inputs[input]].name));
        Error::invalid(format!("{rule}, but {lhs} has dims {:?} and {rhs} has {:?}", dims(0), dims(1)))
    };
    match step.kind {
        OpKind::Add | OpKind::Mul => broadcast(dims(0), dims(1)).ok_or_else(|| clash("dims must be equal or 1")),
        OpKind::Gemm { .. } => {
            let (Some((lhs, &[m, k])), Some((rhs, &[rhs_k, n]))) =
                (dims(0).split_last_chunk(), dims(1).split_last_chunk())
            else {
                return Err(clash("both must have rank 2 or more"));
            };
            if k != rhs_k {
                return Err(clash("they must be [.., M, K] and [.., K, N]"));
            }
            for (input, from_end) in step.inputs.iter().zip([1, 2]) {
                check_scales(computation, *input, from_end, shapes)?;
            }
            let batch = broadcast(lhs, rhs).ok_or_else(|| clash("batch dims must be equal or 1"))?;
            Ok([batch, vec![m, n]].concat())
        }
        _ => Ok(dims(0).to_vec()),
    }
}

/// For a Gemm's input whose K is the dim `from_end`, counting the last as 1.
fn check_scales(computation: &Computation, input: usize, from_end: usize, shapes: &[Shape]) -> Result<()> {
    let tensor = &computation.tensors[input];
    let Some((scale, group)) = tensor.quantization else { return Ok(()) };
    let mut wanted = shapes[input].dims.clone();
    let found = &shapes[scale].dims;
    let k = wanted.len() - from_end;
    wanted[k] = wanted[k].div_ceil(group);
    let wanted = at_rank(&wanted, found.len());
    if wanted != *found {
        let rule = format!("has a scale for each {group} elements along K of {}", quoted(&tensor.name));
        return Err(misfit(
            &computation.tensors[scale],
            format!("{rule}: its dims must be {wanted:?}, but are {found:?}"),
        ));
    }
    Ok(())
}

fn broadcast(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let rank = a.len().max(b.len());
    let pairs = at_rank(a, rank).into_iter().zip(at_rank(b, rank));
    pairs.map(|(a, b)| if a == 1 { Some(b) } else { (b == 1 || a == b).then_some(a) }).collect()
}
