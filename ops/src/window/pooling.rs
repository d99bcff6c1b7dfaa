//! Max and average pooling.

use std::fmt::Display;

use oparg_core::{op_attr, op_input, op_output};
use oparg_macros::op;
use oparg_runtime::{Dim, Kernel, Out, Planner, TensorType};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::patches;
use super::settings::{Settings, for_each_dim, spatial_rank};
use super::sliding::{
    DTYPES, Dims, HEADERS, USUAL_RANK, Window, channel_width, channels, channels_last, has_inner_channels,
};
use crate::support::dtypes::{compute_type, own_or_wide};
use crate::support::rows::grid_for;
use crate::support::sums::sum_type;
use crate::support::views::suggested_layout;
use crate::{AMAX, MEAN};

const SOURCE: &str = include_str!("pooling.hip");
static MAX_KERNEL: Kernel = Kernel::hip("max_pool", SOURCE).headers(HEADERS).launch_early();
static AVG_KERNEL: Kernel = Kernel::hip("avg_pool", SOURCE).headers(HEADERS).launch_early();

const FEWEST_BLOCK_TAPS: usize = 64;
/// The taps of [`as_blocks`].
const BLOCK_DIMS: [i64; 3] = [2, 4, 6];

/// The maximum of each window over `input` `[batch, channels, space…]`, or NaN if it holds one.
///
/// Lists are as for [`CONVOLUTION`](crate::CONVOLUTION), but an empty `stride` is `kernel_size`. Padding never wins,
/// unless `zero_padding` makes it compete as 0. The optional `indices`, i64 or i32, get the row-major offset in space
/// of each first maximum, or -1 for padding. A window of nothing else gives -inf, or the lowest i64.
#[op]
pub fn max_pool(
    plan: &mut Planner,
    #[dtypes(DTYPES)] input: TensorRef,
    #[rust(&[usize])] kernel_size: Vec<i64>,
    #[arg(default([]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[arg(default([1]), rust(&[usize]))] dilation: Vec<i64>,
    #[default(false)] ceil_mode: bool,
    #[arg(keyword_only, default(false))] zero_padding: bool,
    #[dims(..Pooling::new(input, [&kernel_size, &stride, &padding, &dilation])?.dims(input.dims(), ceil_mode)?)]
    #[arg(dtype(input), follows(suggested_layout(&[input])))]
    out: Out,
    #[arg(like(out), dtype(indices || I64), dtypes(I64, I32), follows(suggested_layout(&[input])))] indices: Option<
        Out,
    >,
) -> Result<()> {
    let window = Pooling::new(input.into(), [&kernel_size, &stride, &padding, &dilation])?.window(out)?;
    let (dtype, id) = (input.dtype(), indices.map_or(DataType::I64, |indices| indices.dtype()));
    if id == DataType::I32 && input.dims()[2..].iter().product::<usize>() > 1 << 31 {
        return Err(Error::invalid(format!("`indices` must be i64 for dims {:?}, but is i32", input.dims())));
    }
    let (input, out, indices) = (channels_last(input)?, channels_last(out)?, indices.map(channels_last).transpose()?);
    if let Some(blocks) = as_blocks(&window, input)?.filter(|_| indices.is_none()) {
        return plan.call(&AMAX, (op_input!(blocks), op_output!(out), op_attr!(BLOCK_DIMS))).map(drop);
    }
    if !zero_padding && patches::pooling::try_max(plan, &window, [input, out], indices)? {
        return Ok(());
    }

    let index = window.index_type(plan, &[input, out, indices.unwrap_or(out)]);
    let (width, is_vector) = channel_width(plan, &[input, out], channels(&out), out.len());
    let types = (dtype, compute_type(dtype), id);
    let kernel = MAX_KERNEL.instantiate((types, width, is_vector, out.rank(), index));
    let grid = grid_for(plan, out.len() / width, window.taps());
    let attrs = op_attr!(window.argument(), has_inner_channels(&input), zero_padding);
    // SAFETY: the outputs have the window's dims, vectors are aligned, and the kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(out, indices), attrs)) }
}

/// The mean of each window, with lists as for [`MAX_POOL`]. That of integers is truncated, and that of halves may go
/// to an f32 `out`.
///
/// Padding counts as zeros, unless `count_include_pad` is false; a window of nothing else then gives 0. A positive
/// `divisor_override` takes the place of the count.
#[op]
pub fn avg_pool(
    plan: &mut Planner,
    #[dtypes(DTYPES)] input: TensorRef,
    #[rust(&[usize])] kernel_size: Vec<i64>,
    #[arg(default([]), rust(&[usize]))] stride: Vec<i64>,
    #[arg(default([0]), rust(&[usize]))] padding: Vec<i64>,
    #[default(false)] ceil_mode: bool,
    #[default(true)] count_include_pad: bool,
    divisor_override: Option<i64>,
    #[dims(..Pooling::new(input, [&kernel_size, &stride, &padding, &[]])?.dims(input.dims(), ceil_mode)?)]
    #[arg(dtype(own_or_wide(input, out)), follows(suggested_layout(&[input])))]
    out: Out,
) -> Result<()> {
    let window = Pooling::new(input.into(), [&kernel_size, &stride, &padding, &[]])?.window(out)?;
    let divisor = checked_divisor(divisor_override)?;
    let (dtype, input, out) = (input.dtype(), channels_last(input)?, channels_last(out)?);
    if let Some(blocks) = as_blocks(&window, input)?.filter(|_| divisor_override.is_none() && dtype.is_float()) {
        return plan.call(&MEAN, (op_input!(blocks), op_output!(out), op_attr!(BLOCK_DIMS))).map(drop);
    }
    if patches::pooling::try_avg(plan, &window, [input, out], count_include_pad, divisor_override)? {
        return Ok(());
    }

    let index = window.index_type(plan, &[input, out]);
    let (width, is_vector) = channel_width(plan, &[input, out], channels(&out), out.len());
    let types = (dtype, sum_type(dtype, window.taps()), out.dtype());
    let kernel = AVG_KERNEL.instantiate((types, width, is_vector, out.rank(), index));
    let grid = grid_for(plan, out.len() / width, window.taps());
    let attrs = op_attr!(window.argument(), has_inner_channels(&input), count_include_pad, divisor);
    // SAFETY: `out` has the window's dims, vectors are aligned, and the kernel checks each place that it reads.
    unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(out), attrs)) }
}

/// The divisor as kernels take it: 0 stands for the number of taps that count.
pub(super) fn checked_divisor(divisor_override: Option<i64>) -> Result<i64> {
    match divisor_override {
        Some(divisor @ ..=0) => Err(Error::invalid(format!("`divisor_override` must be positive, but is {divisor}"))),
        divisor => Ok(divisor.unwrap_or(0)),
    }
}

/// Large windows that neither overlap nor reach padding are blocks, which a reduction shares among many threads. This
/// cuts each spatial dim of the input into its outputs and their taps.
fn as_blocks(window: &Window, input: TensorRef) -> Result<Option<TensorRef>> {
    if window.taps() < FEWEST_BLOCK_TAPS || input.rank() != USUAL_RANK || input.is_empty() {
        return Ok(None);
    }
    let (mut covered, mut dims) = (input, Dims::from_slice(&input.dims()[..1]));
    for (axis, slide) in window.0.iter().enumerate().skip(1) {
        let (outputs, taps) = (slide.outputs as usize, slide.taps as usize);
        let has_no_gaps = slide.dilation == 1 && (outputs == 1 || slide.stride == slide.taps);
        if !has_no_gaps || slide.offset != 0 || outputs * taps > input.dims()[axis] {
            return Ok(None);
        }
        covered = covered.narrow(axis, 0, outputs * taps)?;
        dims.extend([outputs, taps]);
    }
    dims.push(channels(&input));
    covered.reshape(&dims).map(Some)
}

/// The lists of a pooling op, checked.
pub(super) struct Pooling {
    taps: Dims,
    settings: Settings,
}

impl Pooling {
    fn new(input: TensorType, lists: [&[i64]; 4]) -> Result<Self> {
        Self::over(input, input.dims(), lists)
    }

    /// For an input of these `dims`, which errors call `name`.
    pub(super) fn over(name: impl Display, dims: &[Dim], lists: [&[i64]; 4]) -> Result<Self> {
        let [kernel_size, stride, padding, dilation] = lists;
        let count = spatial_rank(&name, dims)?;
        if dims[2..].contains(&0.into()) {
            return Err(Error::invalid(format!("{name} must have no empty spatial dim, but has {dims:?}")));
        }
        if kernel_size.is_empty() {
            return Err(Error::invalid("`kernel_size` must have an entry, but has none"));
        }
        let taps = for_each_dim("kernel_size", kernel_size, count)?;
        let stride = if stride.is_empty() { kernel_size } else { stride };
        Ok(Self { taps, settings: Settings::new(count, [stride, padding, dilation])? })
    }

    pub(super) fn dims(&self, input: &[Dim], ceil_mode: bool) -> Result<Vec<Dim>> {
        let taps: Vec<_> = self.taps.iter().map(|&taps| taps.into()).collect();
        self.settings.output_dims(input, &taps, ceil_mode)
    }

    pub(super) fn window(&self, out: TensorRef) -> Result<Window> {
        let Self { taps, settings } = self;
        let window = Window::new(out.dims(), taps, settings);
        if i64::try_from(window.taps()).is_err() {
            return Err(Error::invalid(format!("`kernel_size` must hold fewer than 2^63 elements, but is {taps:?}")));
        }
        Ok(window)
    }
}
