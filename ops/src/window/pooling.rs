//! Max and average pooling.

use oparg_core::{op_attr, op_input, op_output};
use oparg_runtime::{Device, Executor, Kernel, Op, PlanArgs, Planner, Stream, params};
use oparg_tensor::{DataType, Error, Result, Tensor, TensorRef};

use crate::only;
use crate::support::dtypes::{compute_type, own_or_wide};
use crate::window::sliding::{
    DTYPES, Dims, HEADERS, Settings, Window, channel_width, channels, channels_last, grid_for, has_inner_channels,
    padding, setting, spatial_rank,
};

const SOURCE: &str = include_str!("pooling.hip");
static MAX_KERNEL: Kernel = Kernel::hip("max_pool", SOURCE).headers(HEADERS).launch_early();
static AVG_KERNEL: Kernel = Kernel::hip("avg_pool", SOURCE).headers(HEADERS).launch_early();

/// The maximum of each window over `input` `[batch, channels, space…]`, or NaN if it holds one.
///
/// Lists are as for [`CONVOLUTION`](crate::CONVOLUTION), but `stride` is `kernel_size` by default. Padding never wins,
/// unless `zero_padding` makes it compete as 0. The optional `indices`, i64 or i32, get the row-major offset in space
/// of each first maximum, or -1 for padding. A window of nothing else gives -inf, or the lowest i64.
pub static MAX_POOL: Op = Op::new("max_pool", plan_max_pool).params(params![
    input: Tensor, kernel_size: Ints, stride: Ints?, padding: Ints?, dilation: Ints?, ceil_mode: Bool?,
    *, zero_padding: Bool? => out: Tensor, indices: Tensor?
]);

/// Phase one of [`MAX_POOL`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn max_pool_get_workspace_size(
    device: &Device,
    input: &Tensor,
    kernel_size: &[usize],
    stride: &[usize],
    padding: &[usize],
    dilation: &[usize],
    ceil_mode: bool,
    zero_padding: bool,
    out: &Tensor,
    indices: Option<&Tensor>,
) -> Result<Executor> {
    let attrs = op_attr!(kernel_size, stride, padding, dilation, ceil_mode, zero_padding);
    MAX_POOL.get_workspace_size(device, (op_input!(input), attrs, op_output!(out, indices)))
}

/// [`MAX_POOL`] in one call: the maxima, and their indices.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn max_pool(
    stream: &Stream,
    input: &Tensor,
    kernel_size: &[usize],
    stride: &[usize],
    padding: &[usize],
    dilation: &[usize],
    ceil_mode: bool,
    zero_padding: bool,
) -> Result<(Tensor, Tensor)> {
    let attrs = op_attr!(kernel_size, stride, padding, dilation, ceil_mode, zero_padding);
    let outputs: [Tensor; 2] = MAX_POOL.run(stream, (op_input!(input), attrs))?.try_into().expect("it has two outputs");
    Ok(outputs.into())
}

/// The mean of each window, with lists as for [`MAX_POOL`]. That of integers is truncated, and that of halves may go
/// to an f32 `out`.
///
/// Padding counts as zeros, unless `count_include_pad` is false; a window of nothing else then gives 0. A positive
/// `divisor_override` takes the place of the count.
pub static AVG_POOL: Op = Op::new("avg_pool", plan_avg_pool).params(params![
    input: Tensor, kernel_size: Ints, stride: Ints?, padding: Ints?, ceil_mode: Bool?, count_include_pad: Bool?,
    divisor_override: Int? => out: Tensor
]);

/// Phase one of [`AVG_POOL`].
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn avg_pool_get_workspace_size(
    device: &Device,
    input: &Tensor,
    kernel_size: &[usize],
    stride: &[usize],
    padding: &[usize],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: Option<i64>,
    out: &Tensor,
) -> Result<Executor> {
    let attrs = op_attr!(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override);
    AVG_POOL.get_workspace_size(device, (op_input!(input), attrs, op_output!(out)))
}

/// [`AVG_POOL`] in one call.
#[expect(clippy::too_many_arguments, reason = "they are the op's")]
pub fn avg_pool(
    stream: &Stream,
    input: &Tensor,
    kernel_size: &[usize],
    stride: &[usize],
    padding: &[usize],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: Option<i64>,
) -> Result<Tensor> {
    let attrs = op_attr!(kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override);
    only(AVG_POOL.run(stream, (op_input!(input), attrs)))
}

/// The input, the window and the output's dims. The first three attributes are the same for both ops.
fn read(args: &PlanArgs, dilation_at: Option<usize>, ceil_mode_at: usize) -> Result<(TensorRef, Window, Dims)> {
    let input = args.input::<TensorRef>(0)?.expect_dtype(DTYPES)?;
    let count = spatial_rank(input, input.dims())?;
    if input.dims()[2..].contains(&0) {
        return Err(Error::invalid(format!("{input} must have no empty spatial dim, but has {:?}", input.dims())));
    }
    let taps = setting(args, 0, "kernel_size", count)?;
    let taps = taps.ok_or_else(|| Error::invalid("`kernel_size` must have an entry, but has none"))?;
    let settings = Settings {
        taps: &taps,
        stride: setting(args, 1, "stride", count)?.or_else(|| Some(taps.clone())),
        padding: padding(args, 2, count)?,
        dilation: dilation_at.map_or(Ok(None), |index| setting(args, index, "dilation", count))?,
        ceil_mode: args.attr::<Option<bool>>(ceil_mode_at)?.unwrap_or(false),
    };
    let window = Window::new(input.dims(), &settings)?;
    if i64::try_from(window.taps()).is_err() {
        return Err(Error::invalid(format!("`kernel_size` must hold fewer than 2^63 elements, but is {taps:?}")));
    }
    let dims = window.output_dims(input.rank(), input.dims()[1]);
    Ok((input, window, dims))
}

fn plan_max_pool(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, window, dims) = read(args, Some(3), 4)?;
    let zero_padding = args.attr::<Option<bool>>(5)?.unwrap_or(false);
    let is_narrow = args.given_output(1)?.is_some_and(|indices| indices.dtype() == DataType::I32);
    if is_narrow && input.dims()[2..].iter().product::<usize>() > 1 << 31 {
        return Err(Error::invalid(format!("`indices` must be i64 for dims {:?}, but is i32", input.dims())));
    }
    let (dtype, id) = (input.dtype(), if is_narrow { DataType::I32 } else { DataType::I64 });
    let (input, out) = (channels_last(input)?, channels_last(plan.output(0, &dims, dtype)?)?);
    let indices = plan.optional_output(1, &dims, id)?.map(channels_last).transpose()?;

    let width = channel_width(&[input, out], channels(&out));
    let index = window.index_type(plan, &[input, out, indices.unwrap_or(out)]);
    let kernel = MAX_KERNEL.instantiate(((dtype, compute_type(dtype), id), width, out.rank(), index));
    let grid = grid_for(plan, out.len() / width, window.taps());
    let attrs = op_attr!(window.argument(), has_inner_channels(&input), zero_padding);
    // SAFETY: the outputs have the window's dims, vectors are aligned, and the kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(out, indices), attrs)) }
}

fn plan_avg_pool(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (input, window, dims) = read(args, None, 3)?;
    let count_include_pad = args.attr::<Option<bool>>(4)?.unwrap_or(true);
    let divisor = args.attr::<Option<i64>>(5)?;
    if let Some(divisor @ ..=0) = divisor {
        return Err(Error::invalid(format!("`divisor_override` must be positive, but is {divisor}")));
    }
    let dtype = input.dtype();
    let (input, out) = (channels_last(input)?, channels_last(plan.output(0, &dims, own_or_wide(args, dtype)?)?)?);

    let (width, index) = (channel_width(&[input, out], channels(&out)), window.index_type(plan, &[input, out]));
    let kernel = AVG_KERNEL.instantiate(((dtype, compute_type(dtype), out.dtype()), width, out.rank(), index));
    let grid = grid_for(plan, out.len() / width, window.taps());
    let attrs = op_attr!(window.argument(), has_inner_channels(&input), count_include_pad, divisor.unwrap_or(0));
    // SAFETY: `out` has the window's dims, vectors are aligned, and the kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(out), attrs)) }
}
