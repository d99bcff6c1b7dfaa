//! The gradients of max and average pooling.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_macros::op;
use oparg_runtime::{Dim, Grid, Kernel, Out, Planner};
use oparg_tensor::{DataType, Result, TensorRef};

use super::pooling::{Pooling, checked_divisor};
use super::sliding::{HEADERS, Slide, Window, channel_width, channels, channels_last, has_inner_channels};
use crate::support::dtypes::{FLOATS, INDICES, own_or_wide};
use crate::support::rows::grid_for;
use crate::support::sums::sum_type;
use crate::support::views::suggested_layout;

const SOURCE: &str = include_str!("pooling_gradients.hip");
static MAX_KERNEL: Kernel = Kernel::hip("max_pool_backward", SOURCE).headers(HEADERS).launch_early();
static AVG_KERNEL: Kernel = Kernel::hip("avg_pool_backward", SOURCE).headers(HEADERS).launch_early();

/// The gradient of [`MAX_POOL`](crate::MAX_POOL) for an input of dims `input_size`, from the `indices` that it gave and
/// its lists. That of halves may go to an f32 `out`.
///
/// An index of -1, or of a place outside its own window, passes nothing on. One outside the input also fails the next
/// wait for the stream.
#[op]
pub fn max_pool_backward(
    plan: &mut Planner,
    #[dtypes(FLOATS)]
    #[dims(..pooled_dims(&input_size, [&kernel_size, &stride, &padding, &dilation], ceil_mode)?)]
    grad_out: TensorRef,
    #[arg(dims(..grad_out), dtypes(INDICES))] indices: TensorRef,
    input_size: Vec<usize>,
    #[rust(&[usize])] kernel_size: Vec<i64>,
    #[arg(default([]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[arg(default([1]), rust(&[usize]))] dilation: Vec<i64>,
    #[default(false)] ceil_mode: bool,
    #[arg(dims(..input_size), dtype(own_or_wide(grad_out, out)), follows(suggested_layout(&[grad_out])))] out: Out,
) -> Result<()> {
    let lists = [&kernel_size[..], &stride, &padding, &dilation];
    let (walk, indices) = (Walk::new(plan, [grad_out, indices, out], lists)?, channels_last(indices)?);
    let fault = plan.fault("each of `indices` must be at least -1 and less than the input's size in space")?;
    let types = (grad_out.dtype(), walk.wide, out.dtype(), indices.dtype());
    let kernel = MAX_KERNEL.instantiate((types, walk.width, walk.is_vector, walk.out.rank(), walk.index));
    let image_size: usize = input_size[2..].iter().product();
    let attrs = op_attr!(walk.window.argument(), walk.sites.argument(), has_inner_channels(&walk.out), image_size);
    let arguments = (op_input!(walk.grad_out, indices), op_output!(walk.out), op_workspace!(fault), attrs);
    // SAFETY: the inputs have the window's dims, vectors are aligned, and indices are only compared.
    unsafe { plan.launch(kernel, walk.grid, arguments) }
}

/// The gradient of [`AVG_POOL`](crate::AVG_POOL) for an input of dims `input_size`, with its other arguments. That of
/// halves may go to an f32 `out`.
#[op]
pub fn avg_pool_backward(
    plan: &mut Planner,
    #[dtypes(FLOATS)]
    #[dims(..pooled_dims(&input_size, [&kernel_size, &stride, &padding, &[]], ceil_mode)?)]
    grad_out: TensorRef,
    input_size: Vec<usize>,
    #[rust(&[usize])] kernel_size: Vec<i64>,
    #[arg(default([]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    divisor_override: Option<i64>,
    #[arg(dims(..input_size), dtype(own_or_wide(grad_out, out)), follows(suggested_layout(&[grad_out])))] out: Out,
) -> Result<()> {
    let divisor = checked_divisor(divisor_override)?;
    let walk = Walk::new(plan, [grad_out, grad_out, out], [&kernel_size, &stride, &padding, &[]])?;
    let types = (grad_out.dtype(), walk.wide, out.dtype());
    let kernel = AVG_KERNEL.instantiate((types, walk.width, walk.is_vector, walk.out.rank(), walk.index));
    let channels_inner = has_inner_channels(&walk.out);
    let attrs = op_attr!(walk.window.argument(), walk.sites.argument(), channels_inner, count_include_pad, divisor);
    // SAFETY: `grad_out` has the window's dims, and vectors are aligned.
    unsafe { plan.launch(kernel, walk.grid, (op_input!(walk.grad_out), op_output!(walk.out), attrs)) }
}

fn pooled_dims(input_size: &[Dim], lists: [&[i64]; 4], ceil_mode: bool) -> Result<Vec<Dim>> {
    Pooling::over("`input_size`", input_size, lists)?.dims(input_size, ceil_mode)
}

/// How threads share the input's gradient.
struct Walk {
    grad_out: TensorRef,
    out: TensorRef,
    window: Window,
    /// Its outputs are the positions of `out`.
    sites: Window,
    wide: DataType,
    index: DataType,
    width: usize,
    is_vector: bool,
    grid: Grid,
}

impl Walk {
    /// The tensors are the output's gradient, another with its dims that the kernel reads, and the input's gradient.
    fn new(plan: &Planner, [grad_out, beside, out]: [TensorRef; 3], lists: [&[i64]; 4]) -> Result<Self> {
        let input_size: Vec<Dim> = out.dims().iter().map(|&dim| dim.into()).collect();
        let window = Pooling::over("`input_size`", &input_size, lists)?.window(grad_out)?;
        let views @ [grad_out, _, out] = [channels_last(grad_out)?, channels_last(beside)?, channels_last(out)?];
        let sites = Window(out.dims()[..out.rank() - 1].iter().map(|&size| Slide::identity(size)).collect());
        let overlaps =
            |slide: &Slide| (((slide.taps - 1) * slide.dilation) / slide.stride + 1).min(slide.outputs) as usize;
        let terms = window.0.iter().map(overlaps).product();
        let is_padding_vast = window.0.iter().any(|slide| slide.padding_after - slide.offset >= 1 << 31);
        let (width, is_vector) = channel_width(plan, &views, channels(&out), out.len());
        Ok(Self {
            wide: sum_type(grad_out.dtype(), terms),
            index: if is_padding_vast { DataType::U64 } else { window.index_type(plan, &views) },
            grid: grid_for(plan, out.len() / width, terms),
            grad_out,
            out,
            window,
            sites,
            width,
            is_vector,
        })
    }
}
