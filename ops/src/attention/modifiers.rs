//! What a call may do to its scores and weights beyond a mask. `modifiers.h` is the kernels' side.

use oparg_runtime::{Fields, Instance, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::dropout::Dropout;
use super::scoring::Band;
use super::{Sizes, cast};
use crate::support::dtypes::{compute_type, largest};
use crate::support::shared_enum;

/// A bit of a block mask stands for so many queries and keys.
const MASK_BLOCK: usize = 128;
/// Up to this, a quick tanh moves no score by as much as rounding its weight to a half does.
const MAX_COARSE_CAP: f64 = 256.0;

shared_enum! {
    MODIFIER_HEADER =
    /// What a kernel is compiled with.
    pub(super) enum Modifier {
        SoftCap,
        /// The soft cap may be approximate.
        Coarse,
        Alibi,
        BlockMask,
        Sinks,
        /// Factors of the query, the key or the value.
        Scales,
        RandomDropout,
        DropoutMask,
        RoundedWeights,
    }
}

/// As `extended_attention` describes them. Numbers by head are `[heads]` or `[batch, heads]`.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs, reason = "they are the op's parameters")]
pub struct Modifiers {
    pub softcap: Option<f64>,
    pub alibi_slopes: Option<TensorRef>,
    /// Whether ALiBi adds `slope * (key - query)`, as hipDNN does, whatever the diagonal is.
    pub is_alibi_signed: bool,
    pub sinks: Option<TensorRef>,
    pub block_mask: Option<TensorRef>,
    pub dropout: Dropout,
    pub query_scale: Option<TensorRef>,
    pub key_scale: Option<TensorRef>,
    pub value_scale: Option<TensorRef>,
}

/// [`Modifiers`] as kernels take them.
#[derive(Clone)]
pub(super) struct Modified {
    /// A sum of `1 << Modifier`.
    set: u32,
    pub fields: Fields,
    /// Those of the fields that an `Index` must reach.
    pub views: Vec<TensorRef>,
    pub dropout_mask: DataType,
    weight: DataType,
}

impl Modified {
    fn has(&self, modifier: Modifier) -> bool {
        self.set >> modifier as u32 & 1 == 1
    }

    pub(super) fn add(&mut self, modifier: Modifier, change: impl FnOnce(Fields) -> Fields) {
        self.set |= 1 << modifier as u32;
        self.fields = change(std::mem::take(&mut self.fields));
    }

    pub(super) fn add_view(&mut self, modifier: Modifier, name: &str, view: TensorRef) {
        self.views.push(view);
        self.add(modifier, |fields| fields.input(name, view));
    }

    pub(super) fn has_soft_cap(&self) -> bool {
        self.has(Modifier::SoftCap)
    }

    /// Whether it looks nothing up for single scores or weights.
    pub(super) fn has_plain_weights(&self) -> bool {
        use Modifier::*;
        ![BlockMask, RandomDropout, DropoutMask, RoundedWeights].into_iter().any(|modifier| self.has(modifier))
    }

    pub(super) fn with_defines(&self, kernel: Instance) -> Instance {
        let kernel = kernel.define("MODIFIED", self.set).define("MASK_BLOCK", MASK_BLOCK);
        kernel.define("DROPOUT_MASK", self.dropout_mask as u32).define("WEIGHT", self.weight as u32)
    }

    /// Rounds each weight to `dtype`, between two `factors`. `peaks` has each query's highest score, in the compute type.
    pub(super) fn round_weights(
        &mut self,
        plan: &mut Planner,
        sizes: &Sizes,
        dtype: DataType,
        peaks: TensorRef,
        factors: [Option<TensorRef>; 2],
    ) -> Result<()> {
        self.weight = dtype;
        self.add_view(Modifier::RoundedWeights, "peaks", peaks);
        self.add(Modifier::RoundedWeights, |fields| fields.attr("largest_weight", largest(dtype)));
        for (name, factor) in ["weight_scale", "weight_descale"].into_iter().zip(factors) {
            let Some(factor) = factor else { continue };
            self.add_view(
                Modifier::RoundedWeights,
                name,
                by_head(plan, [sizes.batch, sizes.heads], factor, peaks.dtype())?,
            );
        }
        Ok(())
    }

    /// `None` if it changes nothing.
    pub(super) fn if_any(self) -> Option<Self> {
        (self.set != 0).then_some(self)
    }
}

impl Modifiers {
    /// For products of `dtype`, and results of `result`.
    pub(super) fn check(
        &self,
        plan: &mut Planner,
        sizes: &Sizes,
        band: Band,
        [dtype, result]: [DataType; 2],
    ) -> Result<Modified> {
        let wide = compute_type(dtype);
        let fields = Fields::new().attr("heads", sizes.heads);
        let mut all = Modified { set: 0, fields, views: Vec::new(), dropout_mask: wide, weight: wide };
        if let Some(cap) = self.softcap {
            if !(cap > 0.0 && (cap as f32).is_normal()) {
                return Err(Error::invalid(format!("`softcap` must be positive and finite, but is {cap}")));
            }
            all.add(Modifier::SoftCap, |fields| fields.attr("soft_cap", cap));
            all.set |= u32::from(result.bits() == 16 && cap <= MAX_COARSE_CAP) << Modifier::Coarse as u32;
        }
        let numbers = [
            (Modifier::Alibi, "alibi_slopes", self.alibi_slopes),
            (Modifier::Sinks, "sinks", self.sinks),
            (Modifier::Scales, "query_scale", self.query_scale),
            (Modifier::Scales, "key_scale", self.key_scale),
            (Modifier::Scales, "value_scale", self.value_scale),
        ];
        for (modifier, name, numbers) in numbers {
            let Some(numbers) = numbers else { continue };
            all.add_view(modifier, name, by_head(plan, [sizes.batch, sizes.heads], numbers, wide)?);
        }
        if self.alibi_slopes.is_some() {
            let is_from_the_end = band.is_bottom_right && !self.is_alibi_signed;
            all.add(Modifier::Alibi, |fields| {
                fields.attr("is_alibi_signed", self.is_alibi_signed).attr("is_alibi_from_the_end", is_from_the_end)
            });
        }
        if let Some(bits) = self.block_mask {
            let blocks = [sizes.queries.div_ceil(MASK_BLOCK), sizes.keys.div_ceil(8 * MASK_BLOCK)];
            let bits = bits.broadcast_to(&[sizes.batch, sizes.heads, blocks[0], blocks[1]])?;
            if !bits.is_empty() {
                all.add_view(Modifier::BlockMask, "block_mask", bits);
            }
        }
        self.dropout.add_to(plan, sizes, wide, &mut all)?;
        Ok(all)
    }
}

/// Numbers as `[batch, groups of heads]`, in the dtype `wide`.
pub(super) fn by_head(
    plan: &mut Planner,
    [batch, heads]: [usize; 2],
    numbers: TensorRef,
    wide: DataType,
) -> Result<TensorRef> {
    let (entries, groups) = match *numbers.dims() {
        _ if numbers.len() == 1 => (1, 1),
        [groups] => (1, groups),
        [entries, groups] => (entries, groups),
        _ => (0, 0),
    };
    if groups == 0 || !heads.is_multiple_of(groups) || entries != 1 && entries != batch {
        return Err(Error::invalid(format!(
            "{numbers} must have one element, or dims [n] or [{batch}, n] where n divides the {heads} heads, but has dims {:?}",
            numbers.dims()
        )));
    }
    cast(plan, numbers, wide)?.reshape(&[entries, groups])?.broadcast_to(&[batch, groups])
}
