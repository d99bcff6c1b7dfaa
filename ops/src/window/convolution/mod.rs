//! Convolution and its gradients. This file checks the arguments; `correlation.rs` picks what computes them.

mod boxes;
mod columns;
mod correlation;
mod depthwise;
mod direct;
mod implicit;
mod packing;
mod phases;
mod slices;

use oparg_core::{ImplMode, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Dim, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use self::correlation::Correlation;
use super::settings::{Settings, spatial_rank};
use super::sliding::{DTYPES, Window, channels_last};
use crate::COPY;
use crate::support::dtypes::own_or_wide;
use crate::support::views::suggested_layout;

/// Slides `weight` `[filters, channels / groups, taps…]` over `input` `[batch, channels, space…]`, and adds the
/// optional `bias` `[filters]`, as PyTorch's `conv1d`, `conv2d` and `conv3d` do.
///
/// A list has an entry for each spatial dim, one for all, or none for the default. `padding` may also give what goes
/// before each dim and then what goes after each. With `flip` the taps are reversed, as in a mathematical convolution.
///
/// Halves add up in f32, and may go to an f32 `out`. Impl modes are as for [`MATMUL`](crate::MATMUL).
#[op]
pub fn convolution(
    plan: &mut Planner,
    mode: ImplMode,
    #[dtypes(DTYPES)] input: TensorRef,
    #[dtype(input)] weight: TensorRef,
    #[dtype(input)] bias: Option<TensorRef>,
    #[arg(default([1]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[arg(default([1]), rust(&[usize]))] dilation: Vec<i64>,
    #[arg(default(1), rust(usize))] groups: i64,
    #[arg(keyword_only, default(false))] flip: bool,
    #[dims(..output_dims(("`input`", input.dims()), ("`weight`", weight.dims()), [&stride, &padding, &dilation], groups)?)]
    #[arg(dtype(own_or_wide(input, out)), follows(suggested_layout(&[input, weight])))]
    out: Out,
) -> Result<()> {
    let sliding = Sliding { lists: [&stride, &padding, &dilation], groups, flip, mode };
    match bias.map(|bias| bias.expect_dims(&weight.dims()[..1])).transpose()? {
        _ if !input.is_empty() && !out.is_empty() => {
            let whole = sliding.correlation(input, weight, out)?;
            if depthwise::try_output(plan, &whole, bias)? {
                return Ok(());
            }
            whole.write_output(plan, bias)
        }
        Some(bias) => plan.call(&COPY, (op_input!(bias), op_output!(channels_last(out)?))).map(drop),
        None => plan.zero(out),
    }
}

/// The gradient of [`CONVOLUTION`] for an input of dims `input_size`, as `torch.nn.grad.conv2d_input`. It is also the
/// transposed convolution of `grad_output`.
#[op]
pub fn convolution_grad_input(
    plan: &mut Planner,
    mode: ImplMode,
    input_size: Vec<usize>,
    #[dtypes(DTYPES)] weight: TensorRef,
    #[dtype(weight)]
    #[dims(..output_dims(
        given("`input_size`", &input_size)?, ("`weight`", weight.dims()), [&stride, &padding, &dilation], groups,
    )?)]
    grad_output: TensorRef,
    #[arg(default([1]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[arg(default([1]), rust(&[usize]))] dilation: Vec<i64>,
    #[arg(default(1), rust(usize))] groups: i64,
    #[arg(keyword_only, default(false))] flip: bool,
    #[arg(dims(..input_size), dtype(own_or_wide(weight, out)), follows(suggested_layout(&[grad_output, weight])))]
    out: Out,
) -> Result<()> {
    if out.is_empty() || grad_output.is_empty() {
        return plan.zero(out);
    }
    let sliding = Sliding { lists: [&stride, &padding, &dilation], groups, flip, mode };
    let forward = sliding.correlation(out, weight, grad_output)?;
    if depthwise::try_input(plan, &forward)? { Ok(()) } else { forward.write_input(plan) }
}

/// The gradient of [`CONVOLUTION`] for a weight of dims `weight_size`, as `torch.nn.grad.conv2d_weight`.
#[op]
pub fn convolution_grad_weight(
    plan: &mut Planner,
    mode: ImplMode,
    #[dtypes(DTYPES)] input: TensorRef,
    weight_size: Vec<usize>,
    #[dtype(input)]
    #[dims(..output_dims(
        ("`input`", input.dims()), given("`weight_size`", &weight_size)?, [&stride, &padding, &dilation], groups,
    )?)]
    grad_output: TensorRef,
    #[arg(default([1]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[arg(default([1]), rust(&[usize]))] dilation: Vec<i64>,
    #[arg(default(1), rust(usize))] groups: i64,
    #[arg(keyword_only, default(false))] flip: bool,
    #[arg(dims(..weight_size), dtype(own_or_wide(input, out)), follows(suggested_layout(&[input])))] out: Out,
) -> Result<()> {
    if input.is_empty() || grad_output.is_empty() {
        return plan.zero(out);
    }
    let sliding = Sliding { lists: [&stride, &padding, &dilation], groups, flip, mode };
    let forward = sliding.correlation(input, out, grad_output)?;
    if depthwise::try_filter(plan, &forward)? { Ok(()) } else { forward.write_filter(plan) }
}

/// An argument's name, and the dims that it has or gives.
type Named<'a> = (&'a str, &'a [Dim]);

/// Dims that an attribute gives, if a tensor can have them.
fn given<'a>(name: &'a str, dims: &'a [Dim]) -> Result<Named<'a>> {
    TensorType::new(DataType::U8, dims).map(|_| (name, dims)).map_err(|error| error.context(name))
}

/// The shape rule of a convolution. `lists` are its stride, padding and dilation.
fn output_dims(
    (input_name, input): Named,
    (weight_name, weight): Named,
    lists: [&[i64]; 3],
    groups: i64,
) -> Result<Vec<Dim>> {
    let refuse = |rule: &str| {
        Err(Error::invalid(format!("{rule}, but {input_name} is {input:?} and {weight_name} is {weight:?}")))
    };
    let count = spatial_rank(input_name, input)?;
    if weight.len() != input.len() || weight[2..].contains(&0.into()) {
        return refuse("the weight must have the input's rank, and a tap along each spatial dim");
    }
    if groups < 1 {
        return Err(Error::invalid(format!("`groups` must be at least 1, but is {groups}")));
    }
    if weight[1] * groups != input[1] {
        return refuse(&format!("the input must have `groups` ({groups}) times the weight's channels (dim 1)"));
    }
    if weight[0] % groups != 0 {
        return refuse(&format!("`groups` ({groups}) must divide the weight's filters (dim 0)"));
    }
    let mut dims = Settings::new(count, lists)?.output_dims(input, &weight[2..], false)?;
    dims[1] = weight[0];
    Ok(dims)
}

/// The arguments that all three ops have, which [`output_dims`] has checked.
struct Sliding<'a> {
    lists: [&'a [i64]; 3],
    groups: i64,
    flip: bool,
    mode: ImplMode,
}

impl Sliding<'_> {
    /// It takes the tensors in their forward roles.
    fn correlation(self, input: TensorRef, weight: TensorRef, out: TensorRef) -> Result<Correlation> {
        let window = Window::new(out.dims(), &weight.dims()[2..], &Settings::new(input.rank() - 2, self.lists)?);
        Ok(Correlation {
            input: channels_last(input)?,
            filter: channels_last(weight)?,
            output: channels_last(out)?,
            window: if self.flip { window.flipped() } else { window },
            groups: self.groups as usize,
            is_transposed: false,
            mode: self.mode,
        })
    }
}
