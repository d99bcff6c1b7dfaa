//! Reductions over any dims, and running sums.

mod cumsum;
mod norms;
mod stages;

use oparg_core::op_output;
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, TensorRef};
use smallvec::SmallVec;

pub use self::cumsum::*;
use self::stages::{Reducer, reduce};
use crate::elementwise;
use crate::support::dtypes::{FLOATS, NUMBERS, NUMBERS_AND_BOOL, compute_type, wide_float};
use crate::support::rows::axis_of;
use crate::support::views::reshaped_input;

ops!(SUM MEAN PROD AMAX AMIN ARGMAX ARGMIN VECTOR_NORM CUMSUM);

/// Declares reductions over a list of dims, each as `name: dtypes, form;`.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident: $dtypes:ident, $form:ident;)*) => {$(
        $(#[$doc])*
        #[op]
        pub fn $name(
            plan: &mut Planner,
            #[dtypes($dtypes)] input: TensorRef,
            #[default([])] dim: Vec<i64>,
            #[default(false)] keepdim: bool,
            #[arg(dims(..reduced_dims(input, &dim, keepdim)?), dtype(Form::$form.dtype(input, out)))] out: Out,
        ) -> Result<()> {
            Form::$form.plan(plan, input, &dim, out)
        }
    )*};
}

reductions! {
    /// The sum over the dims in `dim`, or over all if it is empty. With `keepdim` they stay, with size 1.
    ///
    /// Halves add up in f32, and integers and bool give i64. As for every reduction, each run gives the same bits,
    /// and a float result may go to an `out` of any float dtype, which rounds it once.
    sum: NUMBERS_AND_BOOL, Sum;
    /// The mean of floats, with arguments as for [`SUM`]. That of no elements is NaN.
    mean: FLOATS, Mean;
    /// The product, with arguments and types as for [`SUM`].
    prod: NUMBERS_AND_BOOL, Product;
    /// The largest element, or NaN if there is one, with arguments as for [`SUM`]. No reduced dim may be empty.
    amax: NUMBERS_AND_BOOL, Largest;
    /// As [`AMAX`], for the smallest element.
    amin: NUMBERS_AND_BOOL, Smallest;
}

/// The i64 index of the first maximum along `dim`, or in the flattened input if that is absent. NaN is the largest.
#[op]
pub fn argmax(
    plan: &mut Planner,
    #[dtypes(NUMBERS)] input: TensorRef,
    dim: Option<i64>,
    #[default(false)] keepdim: bool,
    #[arg(dims(..reduced_dims(input, dim.as_slice(), keepdim)?), dtype(I64))] out: Out,
) -> Result<()> {
    Form::FirstLargest.plan(plan, input, dim.as_slice(), out)
}

/// As [`ARGMAX`], for the first minimum. NaN is the smallest.
#[op]
pub fn argmin(
    plan: &mut Planner,
    #[dtypes(NUMBERS)] input: TensorRef,
    dim: Option<i64>,
    #[default(false)] keepdim: bool,
    #[arg(dims(..reduced_dims(input, dim.as_slice(), keepdim)?), dtype(I64))] out: Out,
) -> Result<()> {
    Form::FirstSmallest.plan(plan, input, dim.as_slice(), out)
}

/// The `ord`-norm of floats, as `torch.linalg.vector_norm`, with the other arguments as for [`SUM`].
///
/// An `ord` of infinity gives the largest magnitude, minus infinity the smallest, and 0 the count of nonzeros.
#[op]
pub fn vector_norm(
    plan: &mut Planner,
    #[dtypes(FLOATS)] input: TensorRef,
    #[default(2.0)] ord: f64,
    #[default([])] dim: Vec<i64>,
    #[default(false)] keepdim: bool,
    #[arg(dims(..reduced_dims(input, &dim, keepdim)?), dtype(out || input), dtypes(FLOATS))] out: Out,
) -> Result<()> {
    let of_nothing = (0.0..f64::INFINITY).contains(&ord).then_some("y[0] = 0;");
    let Some(out) = target(plan, input, &dim, out, of_nothing)? else { return Ok(()) };
    norms::vector_norm(plan, input, ord, out)
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Sum,
    Mean,
    Product,
    Largest,
    Smallest,
    FirstLargest,
    FirstSmallest,
}

impl Form {
    /// A float result may go to an `out` of any float dtype.
    fn dtype(self, input: TensorType, out: Option<TensorType>) -> DataType {
        match self {
            _ if input.dtype().is_float() => out.unwrap_or(input).dtype(),
            Self::Sum | Self::Product => DataType::I64,
            _ => input.dtype(),
        }
    }

    fn plan(self, plan: &mut Planner, input: TensorRef, dim: &[i64], out: TensorRef) -> Result<()> {
        let (name, of_nothing) = match self {
            Self::Sum => ("Add", Some("y[0] = 0;")),
            Self::Mean => ("Add", Some("y[0] = NAN;")),
            Self::Product => ("Multiply", Some("y[0] = 1;")),
            Self::Largest => ("Largest", None),
            Self::Smallest => ("Smallest", None),
            Self::FirstLargest => ("FirstLargest", None),
            Self::FirstSmallest => ("FirstSmallest", None),
        };
        let (dtype, finds_index) =
            (self.dtype(input.into(), None), matches!(self, Self::FirstLargest | Self::FirstSmallest));
        if dtype.is_float() && !finds_index {
            out.expect_dtype(FLOATS)?;
        }
        let Some(out) = target(plan, input, dim, out, of_nothing)? else { return Ok(()) };

        let divisor = if self == Self::Mean { (input.len() / out.len()) as f64 } else { 1.0 };
        let wide = match self {
            _ if !dtype.is_float() => dtype,
            // In f32, a partial product could underflow though the whole does not.
            Self::Product => DataType::F64,
            _ => wide_float([Some(input), Some(out)]),
        };
        // The first stage reverses the order of the values that it passes on.
        let later_name = if finds_index { "FirstLargest" } else { name };
        let reducer = Reducer { names: [name, later_name], wide, finds_index, divisor, takes_root: false };
        if finds_index && out.len() == 1 {
            let flat = reshaped_input(plan, input, &[input.len()])?;
            return reduce(plan, &reducer, flat, out.reshape(&[1])?);
        }
        reduce(plan, &reducer, input, out)
    }
}

/// `out` with the rank of `input`. If `input` is empty, it fills `out` by the code `of_nothing`, and returns `None`.
fn target(
    plan: &mut Planner,
    input: TensorRef,
    dim: &[i64],
    out: TensorRef,
    of_nothing: Option<&'static str>,
) -> Result<Option<TensorRef>> {
    let axes = || Ok::<_, Error>(input.dims().iter().copied().zip(reduced_axes(input.into(), dim)?));
    if !input.is_empty() {
        let kept: SmallVec<[_; MAX_RANK]> =
            axes()?.map(|(size, is_reduced)| if is_reduced { 1 } else { size }).collect();
        return out.reshape(&kept).map(Some);
    }
    if let Some(code) = of_nothing {
        // SAFETY: the code is one assignment.
        unsafe { elementwise(plan, code, compute_type(out.dtype()), op_output!(out))? };
    } else if axes()?.any(|axis| axis == (0, true)) {
        let dims = input.dims();
        return Err(Error::invalid(format!(
            "{input} must have no empty dim among those reduced, but has dims {dims:?}"
        )));
    }
    Ok(None)
}

/// The shape rule of a reduction.
fn reduced_dims(input: TensorType, dim: &[i64], keepdim: bool) -> Result<Vec<Dim>> {
    let axes = input.dims().iter().zip(reduced_axes(input, dim)?);
    Ok(axes.filter_map(|(&size, is_reduced)| if is_reduced { keepdim.then(|| 1.into()) } else { Some(size) }).collect())
}

/// For each axis, whether `dims` names it. An empty list names all.
fn reduced_axes(input: TensorType, dims: &[i64]) -> Result<[bool; MAX_RANK]> {
    let mut reduced = [dims.is_empty(); MAX_RANK];
    for &dim in dims {
        let axis = axis_of(input, dim)?;
        if std::mem::replace(&mut reduced[axis], true) {
            return Err(Error::invalid(format!("`dim` must name each dim once, but {dims:?} repeats dim {axis}")));
        }
    }
    Ok(reduced)
}
