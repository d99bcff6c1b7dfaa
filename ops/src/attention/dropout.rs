//! Dropout of attention's weights. `dropout.h` is the kernels' side.

use oparg_core::{OperandRef, op_attr, op_output};
use oparg_runtime::{Fields, Kernel, Planner};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::modifiers::{Modified, Modifier};
use super::{HEADERS, Sizes};
use crate::support::coefficient::Coefficient;
use crate::support::philox::seed_bits;

static LIST_KEPT: Kernel = Kernel::hip("list_kept", include_str!("list_kept.hip")).headers(HEADERS).launch_early();

/// Which weights are zeroed, at random, by a mask, or both.
#[derive(Clone, Copy, Default)]
pub struct Dropout {
    /// The share that is zeroed at random.
    pub probability: f64,
    /// An integer, 0 by default.
    pub seed: Option<OperandRef>,
    /// Likewise.
    pub offset: Option<OperandRef>,
    /// Factors that broadcast to the scores.
    pub mask: Option<TensorRef>,
    /// The factor of the weights that stay, if not `1 / (1 - probability)`.
    pub scale: Option<OperandRef>,
}

impl Dropout {
    /// The factor of the weights that stay, where no `scale` is given.
    pub fn usual_scale(&self) -> f64 {
        if self.probability < 1.0 { 1.0 / (1.0 - self.probability) } else { 0.0 }
    }

    pub(super) fn add_to(&self, plan: &mut Planner, sizes: &Sizes, wide: DataType, all: &mut Modified) -> Result<()> {
        let share = self.probability;
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid(format!("`dropout_p` must be from 0 to 1, but is {share}")));
        }
        if let Some(mask) = self.mask {
            all.dropout_mask = mask.dtype();
            all.add_view(Modifier::DropoutMask, "dropout_mask", mask.broadcast_to(&sizes.score_dims())?);
        }
        if share > 0.0 {
            let random = self.fields(plan, sizes)?;
            all.add(Modifier::RandomDropout, |fields| fields.attr("dropout", random));
        }
        if share > 0.0 || self.mask.is_some() {
            let Coefficient { tensor, number } = Coefficient::or(plan, self.scale, self.usual_scale(), wide)?;
            let fields = std::mem::take(&mut all.fields);
            all.fields = fields.input("dropout_scale_tensor", tensor).input("dropout_scale", number);
        }
        Ok(())
    }

    /// `Dropout` in `dropout.h`.
    fn fields(&self, plan: &mut Planner, sizes: &Sizes) -> Result<Fields> {
        // It is worked out in f32, as hipDNN does, so that the very same weights stay.
        let threshold = ((self.probability as f32 - 0.5) * 2f32.powi(32)) as i32;
        let mut fields = Fields::new().attr("threshold", threshold);
        for (name, given) in [("seed", self.seed), ("offset", self.offset)] {
            let Coefficient { tensor, number } = match given {
                Some(given) => seed_bits(plan, name, given)?,
                None => {
                    Coefficient { tensor: None, number: plan.derive_scalar(DataType::I64, &[], |_| Ok(0i64.into()))? }
                }
            };
            fields = fields.input(&format!("{name}_tensor"), tensor).input(name, number);
        }
        Ok(fields.attr("groups", sizes.keys.div_ceil(4)).attr("queries", sizes.queries))
    }

    /// Writes 1 for each weight that random dropout keeps, and 0 for the others. `kept` broadcasts to the scores.
    pub(super) fn list_kept(&self, plan: &mut Planner, sizes: &Sizes, kept: TensorRef) -> Result<()> {
        kept.broadcast_to(&sizes.score_dims())?;
        let kernel = LIST_KEPT.instantiate((kept.dtype(), plan.index_type(&[kept])));
        let (random, drops) = (self.fields(plan, sizes)?, self.probability > 0.0);
        // SAFETY: it goes by the dims of `kept`.
        unsafe {
            plan.launch(kernel, plan.grid_for(kept.len()), (op_attr!(random, drops, sizes.heads), op_output!(kept)))
        }
    }
}
