//! The launches behind block scaling, and behind casts to and from the dtypes under a byte.

use oparg_core::{op_attr, op_input, op_output, op_workspace};
use oparg_runtime::{Kernel, Planner};
use oparg_tensor::{DataType, MAX_RANK, Result, TensorRef};

use crate::support::any_dtype::{self, VECTOR_LENGTH, dtype_numbers, dtype_set, memory_order, with_defines};
use crate::support::dtypes::{largest, wide_float};
use crate::support::rows::grid_for;

const SOURCE: &str = include_str!("rescale.hip");
pub(crate) const ROUNDING_HEADER: (&str, &str) = ("rounding.h", include_str!("rounding.h"));
const HEADERS: &[(&str, &str)] = &[any_dtype::HEADERS[0], ROUNDING_HEADER, ("scaling.h", SCALING_HEADER)];
static RESCALE_KERNEL: Kernel = Kernel::hip("rescale", SOURCE).headers(HEADERS).launch_early();
static SCALES_KERNEL: Kernel = Kernel::hip("find_scales", SOURCE).headers(HEADERS).launch_early();
static PACK_KERNEL: Kernel = Kernel::hip("pack", SOURCE).headers(HEADERS).launch_early();

/// The fault that quantizing raises.
pub(crate) const NOT_FINITE: &str = "each block of `input` must hold 0 NaNs and infinities";

super::shared_enum! {
    SCALING_HEADER =
    /// What is done with each element and its scale.
    pub(crate) enum Scaling { None, Multiply, NegativeExponent, Divide, DivideAndRound, }
}

/// A tensor with one scale for each block of another.
#[derive(Clone, Copy)]
pub(crate) struct Scales<'a> {
    pub tensor: TensorRef,
    /// A block's size along each dim.
    pub block: &'a [usize],
}

/// An output that may be packed.
#[derive(Clone, Copy)]
pub(crate) struct Destination {
    pub tensor: TensorRef,
    /// Whether the caller gave it, so that the other bits of its bytes may belong to another view.
    pub is_given: bool,
}

impl Destination {
    /// Lets `write` fill a view with the dims in this `order`, which has a byte or more for each element.
    fn fill(
        self,
        plan: &mut Planner,
        order: &[usize],
        write: impl FnOnce(&mut Planner, TensorRef) -> Result<()>,
    ) -> Result<()> {
        let bits = self.tensor.dtype().bits();
        if bits >= 8 {
            return write(plan, self.tensor.permute(order)?);
        }
        let own_order = memory_order(self.tensor);
        let mut packed = [self.tensor.permute(&own_order)?];
        let codes = plan.temporary(DataType::U8, packed[0].dims())?;
        let place_of = |axis: &usize| own_order.iter().take_while(|&own| own != axis).count();
        write(plan, codes.permute(&order.iter().map(place_of).collect::<Vec<_>>())?)?;

        TensorRef::coalesce(&mut packed)?;
        let ([packed], groups) = (packed, self.tensor.span().div_ceil(4));
        let arguments = (op_input!(codes), op_output!(packed), op_attr!(bits, groups, self.is_given));
        // SAFETY: an output does not overlap itself, so the kernel finds each element once. One thread writes each
        // byte, and only if an element has bits in it.
        unsafe { plan.launch(with_defines(PACK_KERNEL.instantiate(DataType::U8)), plan.grid_for(groups), arguments) }
    }
}

/// A block's sizes in this order of dims, padded in front as views are.
fn padded(block: &[usize], order: &[usize]) -> [usize; MAX_RANK] {
    let mut padded = [1; MAX_RANK];
    padded[MAX_RANK - order.len()..].iter_mut().zip(order).for_each(|(size, &axis)| *size = block[axis]);
    padded
}

/// Writes each element of `input`, scaled and cast, to `out`. They have equal dims, which `scales` fits.
pub(crate) fn rescale(
    plan: &mut Planner,
    input: TensorRef,
    scaling: Scaling,
    scales: Option<Scales>,
    out: Destination,
) -> Result<()> {
    if input.is_empty() {
        return Ok(());
    }
    let (order, dtype) = (memory_order(out.tensor), out.tensor.dtype());
    let (input, scale) = (input.permute(&order)?, scales.map(|scales| scales.tensor.permute(&order)).transpose()?);
    let block = scales.map_or([1; MAX_RANK], |scales| padded(scales.block, &order));
    let columns = input.dims().last().copied().unwrap_or(1);
    let piece = if block[MAX_RANK - 1] == 1 { columns } else { columns.min(block[MAX_RANK - 1]) };
    let pieces = columns.div_ceil(piece);
    let vectors = input.len() / columns * pieces * piece.div_ceil(VECTOR_LENGTH);

    let tensors = [Some(input), scale, Some(out.tensor)];
    let [inputs, scales, outputs] =
        tensors.map(|tensor| dtype_set(plan, tensor.map_or(DataType::F32, |it| it.dtype())));
    let kernel = with_defines(RESCALE_KERNEL.instantiate((wide_float(tensors), inputs, scales, outputs)));
    let (grid, dtypes) = (grid_for(plan, vectors, VECTOR_LENGTH), dtype_numbers(tensors));
    let highest = largest(dtype);
    let lowest = match dtype {
        DataType::F8E8M0 => 0.0,
        _ if dtype.is_float() => -highest,
        // The cast saturates.
        _ => f64::NEG_INFINITY,
    };
    out.fill(plan, &order, |plan, out| {
        let attrs = op_attr!(&dtypes[..], &block[..], scaling as i32, lowest, highest, piece, pieces, vectors);
        // SAFETY: the vectors cover each row once, and `scale` has an element for each block.
        unsafe { plan.launch(kernel, grid, (op_input!(input, scale), op_output!(out), attrs)) }
    })
}

/// Fills `scale` with what makes each block of `input` fit the dtype `quantized`. Blocks extend along one dim.
pub(crate) fn find_scales(
    plan: &mut Planner,
    input: TensorRef,
    block: &[usize],
    quantized: DataType,
    scale: Destination,
) -> Result<()> {
    if input.is_empty() {
        return Ok(());
    }
    let fault = plan.fault(NOT_FINITE)?;
    let order = memory_order(input);
    let (input, block) = (input.permute(&order)?, padded(block, &order));
    let dtypes = dtype_numbers([Some(input), Some(scale.tensor)]);
    let (reach, largest_scale) = (largest(quantized), largest(scale.tensor.dtype()));
    scale.fill(plan, &order, |plan, scale| {
        let kernel = with_defines(SCALES_KERNEL.instantiate(wide_float([Some(input)])));
        let grid = grid_for(plan, scale.len(), input.len() / scale.len());
        let attrs = op_attr!(&dtypes[..], &block[..], reach, largest_scale);
        // SAFETY: `scale` has an element for each block, and the kernel cuts the last one short.
        unsafe { plan.launch(kernel, grid, (op_input!(input), op_output!(scale), op_workspace!(fault), attrs)) }
    })
}
