//! Which keys a query sees, and how their product becomes a score. `scoring.h` is the kernels' side.

use std::ops::Range;

use oparg_core::{ByValue, Group, Groups, OpArg, OpArgContext, op_attr, op_input};
use oparg_runtime::{Grid, Instance, PlanArgs, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::Sizes;
use crate::COPY;
use crate::support::dtypes::{FLOATS, compute_type};
use crate::support::operand::OperandRef;

/// Wider than any sequence, and safe to add to a position.
const UNBOUNDED: i128 = 1 << 61;

/// The scores' factor: the tensor if there is one, and else the number.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    tensor: Option<TensorRef>,
    number: OperandRef,
}

impl Scale {
    pub(super) fn constant(number: f64) -> Self {
        Self { tensor: None, number: OperandRef::Constant(number.into()) }
    }

    /// Appends `SCALE_PARAMETERS`.
    pub(super) fn push_to<'a>(&'a self, arguments: &mut OpArgContext<'a>) -> Result<()> {
        arguments.push(Group::Input, OpArg::new(&self.tensor))?;
        arguments.push(Group::Input, self.number.arg())
    }
}

/// How far from its diagonal a query sees.
#[derive(Clone, Copy, Default)]
pub(super) struct Band {
    pub left: Option<usize>,
    pub right: Option<usize>,
    pub is_bottom_right: bool,
    pub diagonal: i64,
}

pub(super) struct Scoring {
    /// Broadcast to the scores' dims.
    pub mask: Option<TensorRef>,
    /// Contiguous i64, as is `key_lengths`.
    pub query_lengths: Option<TensorRef>,
    pub key_lengths: Option<TensorRef>,
    pub scale: Scale,
    pub band: Band,
    /// `Band` in `scoring.h`.
    packed_band: ByValue<[i64; 5]>,
}

impl Scoring {
    pub(super) fn new(
        sizes: &Sizes,
        dtype: DataType,
        mask: Option<TensorRef>,
        scale: Scale,
        band: Band,
    ) -> Result<Self> {
        let mask_dtypes = &[dtype, DataType::F32, DataType::Bool][usize::from(dtype == DataType::F32)..];
        let mask = mask.map(|mask| mask.expect_dtype(mask_dtypes)?.broadcast_to(&sizes.score_dims())).transpose()?;
        // Moving the diagonal takes from one bound what it gives to the other, so either may become negative.
        let moved = |bound: Option<usize>, by: i128| bound.map_or(UNBOUNDED, |bound| bound as i128 + by);
        let (left, right) = (moved(band.left, -i128::from(band.diagonal)), moved(band.right, band.diagonal.into()));
        let fields = [sizes.queries as i128, sizes.keys as i128, left, right, band.is_bottom_right.into()];
        let packed_band = ByValue(fields.map(|field| field.clamp(-UNBOUNDED, UNBOUNDED) as i64));
        Ok(Self { mask, query_lengths: None, key_lengths: None, scale, band, packed_band })
    }

    /// Reads the arguments that `AttentionOptions` lists, whose inputs start at `first`.
    pub(super) fn read(
        args: &PlanArgs,
        first: usize,
        plan: &mut Planner,
        sizes: &Sizes,
        dtype: DataType,
    ) -> Result<Self> {
        let mut lengths = |index: usize| {
            let Some(lengths) = args.input::<Option<TensorRef>>(index)? else { return Ok(None) };
            let lengths = lengths.expect_dtype(&[DataType::I32, DataType::I64])?.expect_dims(&[sizes.batch])?;
            contiguous_as(plan, lengths, DataType::I64).map(Some)
        };
        let (query_lengths, key_lengths) = (lengths(first + 1)?, lengths(first + 2)?);
        let scale = match OperandRef::optional(args, first + 3, FLOATS)? {
            None => Scale::constant(sizes.scale(None)),
            Some(OperandRef::Tensor(tensor)) if tensor.len() != 1 => {
                return Err(Error::invalid(format!(
                    "{tensor} must have one element, but has dims {:?}",
                    tensor.dims()
                )));
            }
            Some(OperandRef::Tensor(tensor)) => {
                Scale { tensor: Some(contiguous_as(plan, tensor, compute_type(dtype))?), ..Scale::constant(1.0) }
            }
            Some(number) => Scale { tensor: None, number },
        };
        let is_bottom_right = args.attr::<Option<bool>>(2)?.unwrap_or(false);
        let diagonal = args.attr::<Option<i64>>(3)?.unwrap_or(0);
        let band = Band { left: args.attr(0)?, right: args.attr(1)?, is_bottom_right, diagonal };
        Ok(Self { query_lengths, key_lengths, ..Self::new(sizes, dtype, args.input(first)?, scale, band)? })
    }

    /// The template argument `Mask`, for inputs of `dtype`.
    pub(super) fn mask_type(&self, dtype: DataType) -> DataType {
        self.mask.map_or(dtype, |mask| mask.dtype())
    }

    /// The template argument `Index`, for these views and the mask.
    pub(super) fn index_type(&self, plan: &Planner, views: impl IntoIterator<Item = TensorRef>) -> DataType {
        plan.index_type(&views.into_iter().chain(self.mask).collect::<smallvec::SmallVec<[_; 12]>>())
    }

    /// A range with every key that one of `queries` sees, whatever the lengths are.
    pub(super) fn keys_of(&self, queries: &Range<usize>) -> Range<usize> {
        let ByValue([all_queries, all_keys, left, right, is_bottom_right]) = self.packed_band;
        let fewest = |lengths: Option<TensorRef>, all: i64| if lengths.is_some() { 0 } else { all };
        let least = is_bottom_right * (fewest(self.key_lengths, all_keys) - all_queries);
        let most = is_bottom_right * (all_keys - fewest(self.query_lengths, all_queries));
        let key = |query: usize, offset: i64| (query as i64).saturating_add(offset).clamp(0, all_keys) as usize;
        key(queries.start, least - left)..key(queries.end, most + right)
    }

    /// Adds a launch whose parameters are `own` and then `SCORING_PARAMETERS`.
    ///
    /// # Safety
    /// As for [`Planner::launch`]. The kernel may rely on the fields' comments.
    pub(super) unsafe fn launch<'a>(
        &'a self,
        plan: &mut Planner,
        kernel: Instance,
        grid: Grid,
        own: impl Groups<'a>,
    ) -> Result<()> {
        let mut arguments = OpArgContext::new(own);
        for tensor in [&self.mask, &self.query_lengths, &self.key_lengths] {
            arguments.push(Group::Input, OpArg::new(tensor))?;
        }
        arguments.push(Group::Attr, OpArg::new(&self.packed_band))?;
        self.scale.push_to(&mut arguments)?;
        // SAFETY: the caller's promise.
        unsafe { plan.launch(kernel, grid, &arguments) }
    }
}

fn contiguous_as(plan: &mut Planner, tensor: TensorRef, dtype: DataType) -> Result<TensorRef> {
    if tensor.dtype() == dtype {
        return plan.contiguous(tensor);
    }
    Ok(plan.call(&COPY, (op_input!(tensor), op_attr!(dtype)))?[0])
}
