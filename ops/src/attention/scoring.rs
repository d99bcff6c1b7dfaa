//! Which keys a query sees, and how their product becomes a score. `scoring.h` is the kernels' side.

use std::ops::Range;

use oparg_core::{ByValue, Group, Groups, OpArg, OpArgContext, OperandRef};
use oparg_runtime::{Grid, Instance, Planner};
use oparg_tensor::{DataType, Result, Scalar, ScalarRef, TensorRef};

use super::modifiers::Modified;
use super::placed::Placement;
use super::{Sizes, cast};
use crate::support::coefficient::single;
use crate::support::dtypes::compute_type;

/// Wider than any sequence, and safe to add to a position.
const UNBOUNDED: i128 = 1 << 61;

/// The scores' factor: the first of these that there is.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    tensor: Option<TensorRef>,
    scalar: Option<ScalarRef>,
    constant: Scalar,
}

impl Scale {
    pub(super) fn constant(number: f64) -> Self {
        Self { tensor: None, scalar: None, constant: number.into() }
    }

    /// For inputs of `dtype`.
    pub(super) fn new(plan: &mut Planner, given: Option<OperandRef>, sizes: &Sizes, dtype: DataType) -> Result<Self> {
        let Some(given) = given else { return Ok(Self::constant(sizes.scale(None))) };
        Ok(Self { tensor: single(plan, given, compute_type(dtype))?, scalar: given.scalar(), ..Self::constant(1.0) })
    }

    /// Appends `SCALE_PARAMETERS`.
    pub(super) fn push_to<'a>(&'a self, arguments: &mut OpArgContext<'a>) -> Result<()> {
        arguments.push(Group::Input, OpArg::new(&self.tensor))?;
        arguments.push(Group::Input, self.scalar.as_ref().map_or(OpArg::new(&self.constant), OpArg::new))
    }
}

/// How far from its diagonal a query sees.
#[derive(Clone, Copy, Default)]
pub struct Band {
    /// How many keys before the diagonal, if not all.
    pub left: Option<usize>,
    /// How many keys after it, if not all.
    pub right: Option<usize>,
    /// Whether the diagonal ends at the last live query and key.
    pub is_bottom_right: bool,
    /// How far it is moved to the right from there.
    pub diagonal: i64,
}

#[derive(Clone)]
pub(super) struct Scoring {
    /// Broadcast to the scores' dims.
    pub mask: Option<TensorRef>,
    /// Contiguous i64, as is `key_lengths`.
    pub query_lengths: Option<TensorRef>,
    pub key_lengths: Option<TensorRef>,
    pub scale: Scale,
    pub band: Band,
    pub modifiers: Option<Modified>,
    pub placement: Option<Placement>,
    /// `Band` in `scoring.h`.
    pub packed_band: ByValue<[i64; 5]>,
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
        Ok(Self {
            mask,
            query_lengths: None,
            key_lengths: None,
            scale,
            band,
            modifiers: None,
            placement: None,
            packed_band,
        })
    }

    pub(super) fn with_lengths(
        self,
        plan: &mut Planner,
        queries: Option<TensorRef>,
        keys: Option<TensorRef>,
    ) -> Result<Self> {
        let mut as_i64 = |lengths| cast(plan, lengths, DataType::I64).and_then(|lengths| plan.contiguous(lengths));
        Ok(Self {
            query_lengths: queries.map(&mut as_i64).transpose()?,
            key_lengths: keys.map(as_i64).transpose()?,
            ..self
        })
    }

    pub(super) fn is_banded(&self) -> bool {
        self.band.left.or(self.band.right).is_some()
    }

    /// The template argument `Mask`, for inputs of `dtype`.
    pub(super) fn mask_type(&self, dtype: DataType) -> DataType {
        self.mask.map_or(dtype, |mask| mask.dtype())
    }

    /// The template argument `Index`, for these views and its own.
    pub(super) fn index_type(&self, plan: &Planner, views: impl IntoIterator<Item = TensorRef>) -> DataType {
        let others = self.modifiers.iter().flat_map(|modifiers| modifiers.views.iter().copied()).chain(self.mask);
        plan.index_type(&views.into_iter().chain(others).collect::<smallvec::SmallVec<[_; 12]>>())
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

    /// The most keys that all the queries of a batch entry see together.
    pub(super) fn most_keys_seen(&self) -> usize {
        let ByValue([queries, keys, left, right, _]) = self.packed_band;
        (queries + left + right).clamp(0, keys) as usize
    }

    /// Adds a launch whose parameters are `own` and then `SCORING_PARAMETERS`.
    ///
    /// # Safety
    /// As for [`Planner::launch`]. The kernel may rely on the fields' comments.
    pub(super) unsafe fn launch<'a>(
        &'a self,
        plan: &mut Planner,
        mut kernel: Instance,
        grid: Grid,
        own: impl Groups<'a>,
    ) -> Result<()> {
        let mut arguments = OpArgContext::new(own);
        for tensor in [&self.mask, &self.query_lengths, &self.key_lengths] {
            arguments.push(Group::Input, OpArg::new(tensor))?;
        }
        arguments.push(Group::Attr, OpArg::new(&self.packed_band))?;
        self.scale.push_to(&mut arguments)?;
        if let Some(modifiers) = &self.modifiers {
            kernel = modifiers.with_defines(kernel);
            arguments.push(Group::Attr, OpArg::new(&modifiers.fields))?;
        }
        if let Some(placement) = &self.placement {
            kernel = placement.with_defines(kernel);
            arguments.push(Group::Attr, OpArg::new(&placement.fields))?;
        }
        // SAFETY: the caller's promise.
        unsafe { plan.launch(kernel, grid, &arguments) }
    }
}
