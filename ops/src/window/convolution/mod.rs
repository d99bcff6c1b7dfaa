//! Convolution and its gradients. This file checks the arguments; `correlation.rs` picks what computes them.

mod columns;
mod correlation;
mod direct;
mod phases;
mod slices;

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{Error, Geometry, Result, Tensor, TensorRef};

use self::correlation::Correlation;
use crate::support::dtypes::own_or_wide;
use crate::window::sliding::{DTYPES, Dims, Settings, Window, channels_last, padding, setting, spatial_rank};
use crate::{COPY, only};

/// Slides `weight` `[filters, channels / groups, taps…]` over `input` `[batch, channels, space…]`, and adds the
/// optional `bias` `[filters]`, as PyTorch's `conv1d`, `conv2d` and `conv3d` do.
///
/// A list has an entry for each spatial dim, one for all, or none for the default. `padding` may also give what goes
/// before each dim and then what goes after each. With `flip` the taps are reversed, as in a mathematical convolution.
///
/// Halves add up in f32, and may go to an f32 `out`. Impl modes are as for [`MATMUL`](crate::MATMUL).
pub static CONVOLUTION: Op = Op::new("convolution", plan_convolution).params(params![
    input: Tensor, weight: Tensor, bias: Tensor?, stride: Ints?, padding: Ints?, dilation: Ints?, groups: Int?,
    *, flip: Bool? => out: Tensor
]);

/// The gradient of [`CONVOLUTION`] for an input of dims `input_size`, as `torch.nn.grad.conv2d_input`. It is also the
/// transposed convolution of `grad_output`.
pub static CONVOLUTION_GRAD_INPUT: Op = Op::new("convolution_grad_input", plan_grad_input).params(params![
    input_size: Ints, weight: Tensor, grad_output: Tensor, stride: Ints?, padding: Ints?, dilation: Ints?, groups: Int?,
    *, flip: Bool? => out: Tensor
]);

/// The gradient of [`CONVOLUTION`] for a weight of dims `weight_size`, as `torch.nn.grad.conv2d_weight`.
pub static CONVOLUTION_GRAD_WEIGHT: Op = Op::new("convolution_grad_weight", plan_grad_weight).params(params![
    input: Tensor, weight_size: Ints, grad_output: Tensor, stride: Ints?, padding: Ints?, dilation: Ints?, groups: Int?,
    *, flip: Bool? => out: Tensor
]);

/// Declares an op's two functions. Its own arguments come before the settings that all three ops share.
macro_rules! functions {
    ($($op:ident $call:ident $phase_one:ident($($name:ident: $type:ty),*)
       = [$($input:ident),*] [$($size:ident)?];)*) => {$(
        #[doc = concat!("Phase one of [`", stringify!($op), "`].")]
        #[expect(clippy::too_many_arguments, reason = "they are the op's")]
        pub fn $phase_one(
            device: &Device, $($name: $type,)*
            stride: &[usize], padding: &[usize], dilation: &[usize], groups: usize, flip: bool, out: &Tensor,
        ) -> Result<Executor> {
            let attrs = op_attr!($($size,)? stride, padding, dilation, groups, flip);
            $op.get_workspace_size(device, (op_input!($($input),*), attrs, op_output!(out)))
        }

        #[doc = concat!("[`", stringify!($op), "`] in one call.")]
        #[expect(clippy::too_many_arguments, reason = "they are the op's")]
        pub fn $call(
            stream: &Stream, $($name: $type,)*
            stride: &[usize], padding: &[usize], dilation: &[usize], groups: usize, flip: bool,
        ) -> Result<Tensor> {
            let attrs = op_attr!($($size,)? stride, padding, dilation, groups, flip);
            only($op.run(stream, (op_input!($($input),*), attrs)))
        }
    )*};
}

functions! {
    CONVOLUTION convolution convolution_get_workspace_size
        (input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) = [input, weight, bias] [];
    CONVOLUTION_GRAD_INPUT convolution_grad_input convolution_grad_input_get_workspace_size
        (input_size: &[usize], weight: &Tensor, grad_output: &Tensor) = [weight, grad_output] [input_size];
    CONVOLUTION_GRAD_WEIGHT convolution_grad_weight convolution_grad_weight_get_workspace_size
        (input: &Tensor, weight_size: &[usize], grad_output: &Tensor) = [input, grad_output] [weight_size];
}

fn plan_convolution(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, weight) = operands(args)?;
    let shape = Shape::read(args, 0, ("`input`", input.dims()), ("`weight`", weight.dims()))?;
    let bias = args.input::<Option<TensorRef>>(2)?;
    let bias = bias.map(|bias| bias.expect_dtype(&[input.dtype()])?.expect_dims(&weight.dims()[..1])).transpose()?;
    let out = plan.output(0, &shape.output, own_or_wide(args, input.dtype())?)?;
    match bias {
        _ if !input.is_empty() && !out.is_empty() => {
            shape.correlation(args, input, weight, out)?.write_output(plan, bias)
        }
        Some(bias) => plan.call(&COPY, (op_input!(bias), op_output!(channels_last(out)?))).map(drop),
        None => plan.zero(out),
    }
}

fn plan_grad_input(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (weight, grad_output) = operands(args)?;
    let size = size(args, weight, "`input_size`")?;
    let shape = Shape::read(args, 1, ("`input_size`", size.dims()), ("`weight`", weight.dims()))?;
    grad_output.expect_dims(&shape.output)?;
    let out = plan.output(0, size.dims(), own_or_wide(args, weight.dtype())?)?;
    if out.is_empty() || grad_output.is_empty() {
        return plan.zero(out);
    }
    phases::write_input(plan, &shape.correlation(args, out, weight, grad_output)?)
}

fn plan_grad_weight(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, grad_output) = operands(args)?;
    let size = size(args, input, "`weight_size`")?;
    let shape = Shape::read(args, 1, ("`input`", input.dims()), ("`weight_size`", size.dims()))?;
    grad_output.expect_dims(&shape.output)?;
    let out = plan.output(0, size.dims(), own_or_wide(args, input.dtype())?)?;
    if input.is_empty() || grad_output.is_empty() {
        return plan.zero(out);
    }
    shape.correlation(args, input, out, grad_output)?.write_filter(plan)
}

/// The first two inputs, which have one dtype.
fn operands(args: &PlanArgs) -> Result<(TensorRef, TensorRef)> {
    let first = args.input::<TensorRef>(0)?.expect_dtype(DTYPES)?;
    let second = args.input::<TensorRef>(1)?.expect_dtype(&[first.dtype()]);
    Ok((first, second.map_err(|error| error.context(format_args!("to match {first}")))?))
}

/// The first attribute, if a tensor can have those dims.
fn size(args: &PlanArgs, like: TensorRef, name: &str) -> Result<Geometry> {
    Geometry::contiguous(like.dtype(), &args.attr::<Vec<usize>>(0)?).map_err(|error| error.context(name))
}

/// An argument's name, and the dims that it has or gives.
type Named<'a> = (&'a str, &'a [usize]);

/// What follows from the settings, and the dims of the input and the weight.
struct Shape {
    window: Window,
    groups: usize,
    output: Dims,
}

impl Shape {
    /// The settings are the attributes from `first` on.
    fn read(args: &PlanArgs, first: usize, (input_name, input): Named, (weight_name, weight): Named) -> Result<Self> {
        let refuse = |rule: &str| {
            Err(Error::invalid(format!("{rule}, but {input_name} is {input:?} and {weight_name} is {weight:?}")))
        };
        let count = spatial_rank(input_name, input)?;
        if weight.len() != input.len() || weight[2..].contains(&0) {
            return refuse("the weight must have the input's rank, and a tap along each spatial dim");
        }
        let groups = match args.attr::<Option<i64>>(first + 3)?.unwrap_or(1) {
            groups @ 1.. => groups as usize,
            groups => return Err(Error::invalid(format!("`groups` must be at least 1, but is {groups}"))),
        };
        if weight[1].checked_mul(groups) != Some(input[1]) {
            return refuse(&format!("the input must have `groups` ({groups}) times the weight's channels (dim 1)"));
        }
        if !weight[0].is_multiple_of(groups) {
            return refuse(&format!("`groups` ({groups}) must divide the weight's filters (dim 0)"));
        }
        let settings = Settings {
            taps: &weight[2..],
            stride: setting(args, first, "stride", count)?,
            padding: padding(args, first + 1, count)?,
            dilation: setting(args, first + 2, "dilation", count)?,
            ceil_mode: false,
        };
        let window = Window::new(input, &settings)?;
        let window = if args.attr::<Option<bool>>(first + 4)? == Some(true) { window.flipped() } else { window };
        Ok(Self { output: window.output_dims(input.len(), weight[0]), window, groups })
    }

    /// It takes the tensors in their forward roles.
    fn correlation(self, args: &PlanArgs, input: TensorRef, weight: TensorRef, out: TensorRef) -> Result<Correlation> {
        Ok(Correlation {
            input: channels_last(input)?,
            filter: channels_last(weight)?,
            output: channels_last(out)?,
            window: self.window,
            groups: self.groups,
            is_transposed: false,
            mode: args.impl_mode(),
        })
    }
}
