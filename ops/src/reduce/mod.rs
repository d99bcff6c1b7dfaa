//! Reductions over any dims.

mod stages;

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, MAX_RANK, Result, Scalar, Tensor, TensorRef};
use smallvec::SmallVec;

use crate::reduce::stages::{Reducer, reduce};
use crate::support::dtypes::{FLOATS, NUMBERS_AND_BOOL, compute_type, wide_float};
use crate::support::operand::float_output;
use crate::support::rows::axis_of;
use crate::support::views::reshaped_input;
use crate::{elementwise, only};

/// Declares reductions, each as `STATIC one_call phase_one: form, kind and type of dim;`.
macro_rules! reductions {
    ($($(#[$doc:meta])* $op:ident $call:ident $phase_one:ident: $form:ident, $kind:ident $dim:ty;)*) => {$(
        $(#[$doc])*
        pub static $op: Op = Op::new(stringify!($call), |args, plan| plan_reduction(args, plan, Form::$form))
            .params(params![input: Tensor, dim: $kind?, keepdim: Bool? => out: Tensor]);

        #[doc = concat!("Phase one of [`", stringify!($op), "`].")]
        pub fn $phase_one(device: &Device, input: &Tensor, dim: $dim, keepdim: bool, out: &Tensor) -> Result<Executor> {
            $op.get_workspace_size(device, (op_input!(input), op_attr!(dim, keepdim), op_output!(out)))
        }

        #[doc = concat!("[`", stringify!($op), "`] in one call.")]
        pub fn $call(stream: &Stream, input: &Tensor, dim: $dim, keepdim: bool) -> Result<Tensor> {
            only($op.run(stream, (op_input!(input), op_attr!(dim, keepdim))))
        }
    )*};
}

reductions! {
    /// The sum over the dims in `dim`, or over all if it is empty or absent. With `keepdim` they stay, with size 1.
    ///
    /// Halves add up in f32, and integers and bool give i64. As for every reduction, each run gives the same bits,
    /// and a float result may go to an `out` of any float dtype, which rounds it once.
    SUM sum sum_get_workspace_size: Sum, Ints &[i64];
    /// The mean of floats, with arguments as for [`SUM`]. That of no elements is NaN.
    MEAN mean mean_get_workspace_size: Mean, Ints &[i64];
    /// The product, with arguments and types as for [`SUM`].
    PROD prod prod_get_workspace_size: Product, Ints &[i64];
    /// The largest element, or NaN if there is one, with arguments as for [`SUM`]. No reduced dim may be empty.
    AMAX amax amax_get_workspace_size: Largest, Ints &[i64];
    /// As [`AMAX`], for the smallest element.
    AMIN amin amin_get_workspace_size: Smallest, Ints &[i64];
    /// The i64 index of the first maximum along `dim`, or in the flattened input if that is absent. NaN is the largest.
    ARGMAX argmax argmax_get_workspace_size: FirstLargest, Int Option<i64>;
}

/// The `ord`-norm of floats, as `torch.linalg.vector_norm`, with the other arguments as for [`SUM`].
///
/// `ord` is 2 by default. Infinity gives the largest magnitude, minus infinity the smallest, and 0 the count of
/// nonzeros.
pub static VECTOR_NORM: Op = Op::new("vector_norm", plan_vector_norm)
    .params(params![input: Tensor, ord: Float?, dim: Ints?, keepdim: Bool? => out: Tensor]);

/// Phase one of [`VECTOR_NORM`].
pub fn vector_norm_get_workspace_size(
    device: &Device,
    input: &Tensor,
    ord: f64,
    dim: &[i64],
    keepdim: bool,
    out: &Tensor,
) -> Result<Executor> {
    VECTOR_NORM.get_workspace_size(device, (op_input!(input), op_attr!(ord, dim, keepdim), op_output!(out)))
}

/// [`VECTOR_NORM`] in one call.
pub fn vector_norm(stream: &Stream, input: &Tensor, ord: f64, dim: &[i64], keepdim: bool) -> Result<Tensor> {
    only(VECTOR_NORM.run(stream, (op_input!(input), op_attr!(ord, dim, keepdim))))
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Sum,
    Mean,
    Product,
    Largest,
    Smallest,
    FirstLargest,
}

fn plan_reduction(args: &PlanArgs, plan: &mut Planner, form: Form) -> Result<()> {
    let finds_index = form == Form::FirstLargest;
    let input = args.input::<TensorRef>(0)?.expect_dtype(match form {
        Form::Mean => FLOATS,
        Form::FirstLargest => &NUMBERS_AND_BOOL[..NUMBERS_AND_BOOL.len() - 1],
        _ => NUMBERS_AND_BOOL,
    })?;
    let dims = if finds_index { args.attr::<Option<i64>>(0)?.map(|dim| vec![dim]) } else { args.attr(0)? };
    let (name, of_nothing) = match form {
        Form::Sum => ("Add", Some("y[0] = 0;")),
        Form::Mean => ("Add", Some("y[0] = NAN;")),
        Form::Product => ("Multiply", Some("y[0] = 1;")),
        Form::Largest => ("Largest", None),
        Form::Smallest => ("Smallest", None),
        Form::FirstLargest => ("FirstLargest", None),
    };
    let widens = matches!(form, Form::Sum | Form::Product) && !input.dtype().is_float();
    let dtype = if widens { DataType::I64 } else { input.dtype() };
    let reduction = Reduction { input, dims, keepdim: args.attr(1)?, of_nothing };
    let Some(out) = reduction.output(args, plan, if finds_index { DataType::I64 } else { dtype })? else {
        return Ok(());
    };

    let divisor = if form == Form::Mean { (input.len() / out.len()) as f64 } else { 1.0 };
    let wide = if dtype.is_float() { wide_float([Some(input), Some(out)]) } else { dtype };
    let reducer = Reducer { names: [name; 2], wide, finds_index, divisor, takes_root: false };
    if finds_index && out.len() == 1 {
        let flat = reshaped_input(plan, input, &[input.len()])?;
        return reduce(plan, &reducer, flat, out.reshape(&[1])?);
    }
    reduce(plan, &reducer, input, out)
}

fn plan_vector_norm(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(FLOATS)?;
    let ord = args.attr::<Option<f64>>(0)?.unwrap_or(2.0);
    let of_nothing = (0.0..f64::INFINITY).contains(&ord).then_some("y[0] = 0;");
    let reduction = Reduction { input, dims: args.attr(1)?, keepdim: args.attr(2)?, of_nothing };
    let Some(out) = reduction.output(args, plan, input.dtype())? else { return Ok(()) };

    let wide = wide_float([Some(input), Some(out)]);
    let reducer = |names| Reducer { names, wide, finds_index: false, divisor: 1.0, takes_root: ord == 2.0 };
    // The rarer orders go through the workspace rather than have kernels of their own.
    let (name, term) = match ord {
        1.0 => return reduce(plan, &reducer(["AddMagnitudes", "Add"]), input, out),
        2.0 => return reduce(plan, &reducer(["AddSquares", "Add"]), input, out),
        f64::INFINITY => return reduce(plan, &reducer(["LargestMagnitude", "Largest"]), input, out),
        f64::NEG_INFINITY => ("Smallest", "y[0] = fabs(x[0]);"),
        0.0 => ("Add", "y[0] = x[0] != 0;"),
        _ => ("Add", "y[0] = pow(fabs(x[0]), x[1]);"),
    };
    let terms = plan.temporary(wide, input.dims())?;
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, term, wide, (op_input!(input, Scalar::from(ord)), op_output!(terms)))? };
    if ord == 0.0 || ord.is_infinite() {
        return reduce(plan, &reducer([name; 2]), terms, out);
    }
    let totals = plan.temporary(wide, out.dims())?;
    reduce(plan, &reducer([name; 2]), terms, totals)?;
    // SAFETY: as above.
    unsafe { elementwise(plan, term, wide, (op_input!(totals, Scalar::from(1.0 / ord)), op_output!(out))) }
}

/// The arguments that every reduction has.
struct Reduction {
    input: TensorRef,
    dims: Option<Vec<i64>>,
    keepdim: Option<bool>,
    /// The code that gives the result of no elements, if there is one.
    of_nothing: Option<&'static str>,
}

impl Reduction {
    /// States the output, and returns it with the input's rank. If the input is empty, it fills it and returns `None`.
    /// Where `dtype` is a float, a given output may be any.
    fn output(self, args: &PlanArgs, plan: &mut Planner, dtype: DataType) -> Result<Option<TensorRef>> {
        let Self { input, of_nothing, .. } = self;
        let reduced = reduced_axes(input, &self.dims.unwrap_or_default())?;
        let dims_with = |stand_in: Option<usize>| -> SmallVec<[usize; MAX_RANK]> {
            input
                .dims()
                .iter()
                .zip(reduced)
                .filter_map(|(&dim, gone)| if gone { stand_in } else { Some(dim) })
                .collect()
        };
        if of_nothing.is_none() && dims_with(Some(1)).iter().zip(input.dims()).any(|pair| pair == (&1, &0)) {
            return Err(Error::invalid(format!(
                "{input} must have no empty dim among those reduced, but has dims {:?}",
                input.dims()
            )));
        }
        let dims = dims_with((self.keepdim == Some(true)).then_some(1));
        let out =
            if dtype.is_float() { float_output(args, plan, 0, &dims, dtype) } else { plan.output(0, &dims, dtype) }?;
        if !input.is_empty() {
            return out.reshape(&dims_with(Some(1))).map(Some);
        }
        if let Some(code) = of_nothing {
            // SAFETY: the code is one assignment.
            unsafe { elementwise(plan, code, compute_type(dtype), op_output!(out))? };
        }
        Ok(None)
    }
}

/// For each axis, whether `dims` names it. An empty list names all.
fn reduced_axes(input: TensorRef, dims: &[i64]) -> Result<[bool; MAX_RANK]> {
    let mut reduced = [dims.is_empty(); MAX_RANK];
    for &dim in dims {
        let axis = axis_of(input, dim)?;
        if std::mem::replace(&mut reduced[axis], true) {
            return Err(Error::invalid(format!("`dim` must name each dim once, but {dims:?} repeats dim {axis}")));
        }
    }
    Ok(reduced)
}
