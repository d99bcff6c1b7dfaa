//! The forward pass: what the kernels take as it is, and the steps around them.

use oparg_core::{ImplMode, op_attr, op_input, op_output};
use oparg_runtime::Planner;
use oparg_tensor::{DataType, Result, Scalar, TensorRef};

use super::Attention;
use super::padded::Side;
use crate::attention::forward::Forward;
use crate::attention::modifiers::Modifiers;
use crate::attention::placed::{Placed, Placement};
use crate::attention::{Sizes, cast, few_queries, sliced};
use crate::support::dtypes::{compute_type, largest};
use crate::{VECTOR_NORM, elementwise};

/// What the forward pass writes, and how it scales that.
#[derive(Clone, Copy)]
pub struct Results {
    /// Dense or packed, and of any float dtype of whole bytes.
    pub out: Placed,
    /// The log-sum-exp and the highest score of each query, as `[entries, heads, positions]` in the compute type.
    pub statistics: [Option<TensorRef>; 2],
    /// Whether those lie as a packed `out` does, and are not dense.
    pub has_packed_statistics: bool,
    /// Whether the rows of a packed `out` that are no sequence's get zeros. Its offsets must then be in order.
    pub clears_other_rows: bool,
    /// The factors before and after each weight is rounded to the query's dtype. With neither it is not rounded.
    pub weight_scales: [Option<TensorRef>; 2],
    /// The result's last factor, as one element.
    pub out_scale: Option<TensorRef>,
    /// One element for the largest weight before its division by the total.
    pub amax_weights: Option<TensorRef>,
    /// One element for the largest magnitude in the result before `out_scale`.
    pub amax_out: Option<TensorRef>,
    /// For what random dropout keeps.
    pub kept: Option<TensorRef>,
}

impl Results {
    /// Only `out`.
    pub fn new(out: Placed) -> Self {
        Self {
            out,
            statistics: [None; 2],
            has_packed_statistics: false,
            clears_other_rows: false,
            weight_scales: [None; 2],
            out_scale: None,
            amax_weights: None,
            amax_out: None,
            kept: None,
        }
    }

    fn rounds_weights(&self) -> bool {
        self.weight_scales.iter().any(Option::is_some)
    }

    /// Whether a kernel for products of `dtype` can write `out` itself.
    fn is_written_directly(&self, dtype: DataType) -> bool {
        let own = self.out.tensor.dtype();
        self.out_scale.is_none() && (own == compute_type(dtype) || own == dtype && self.amax_out.is_none())
    }
}

impl Attention {
    /// Adds the steps of the forward pass.
    pub fn forward(mut self, plan: &mut Planner, mode: ImplMode, results: Results) -> Result<()> {
        let (sizes, dtype) = (self.sizes()?, self.product_dtype(&results));
        let needs_dense = sliced::is_needed(&sizes, dtype) || sizes.score_dims().contains(&0);
        let pads_keys = needs_dense || !self.key.lies_like(&self.value);
        let is_one_step = results.is_written_directly(dtype)
            && !results.rounds_weights()
            && results.amax_weights.or(results.amax_out).is_none();
        let stays_packed = is_one_step && !pads_keys && self.query.lies_like(&results.out);
        if !(stays_packed || self.query.is_dense() && results.out.is_dense()) {
            return self.through_padding(plan, mode, results);
        }
        if pads_keys {
            let mut side = Side::of_keys(&self);
            [self.key, self.value] =
                [side.read(plan, &self, self.key)?, side.read(plan, &self, self.value)?].map(Placed::dense);
            self.lengths[1] = side.lengths;
        }
        self.with_finishing(plan, mode, &sizes, results)
    }

    /// Both halves hold every fp8 value.
    fn product_dtype(&self, results: &Results) -> DataType {
        match (self.query.tensor.dtype(), results.out.tensor.dtype()) {
            (own, _) if own.bits() > 8 => own,
            (_, DataType::BF16) => DataType::BF16,
            _ => DataType::F16,
        }
    }

    fn through_padding(mut self, plan: &mut Planner, mode: ImplMode, results: Results) -> Result<()> {
        let mut side = Side::of_queries(&self);
        self.query = Placed::dense(side.read(plan, &self, self.query)?);
        self.lengths[0] = side.lengths;
        let out = side.stand_in(plan, results.out)?;
        let mut padded = Results { out: Placed::dense(out), has_packed_statistics: false, ..results };
        let mut moves = vec![(out, results.out)];
        for statistic in padded.statistics.iter_mut().flatten().filter(|_| results.has_packed_statistics) {
            let packed = Placed { tensor: *statistic, ..results.out };
            fill_unseen(plan, packed.tensor)?;
            *statistic = side.stand_in(plan, packed)?;
            moves.push((*statistic, packed));
        }
        self.forward(plan, mode, padded)?;
        if results.clears_other_rows && !results.out.is_dense() {
            plan.zero(results.out.tensor)?;
        }
        moves.into_iter().try_for_each(|(dense, placed)| side.write(plan, dense, placed))
    }

    /// For tensors that the kernels take as they lie.
    fn with_finishing(mut self, plan: &mut Planner, mode: ImplMode, sizes: &Sizes, results: Results) -> Result<()> {
        let (stored, dtype) = (self.query.tensor.dtype(), self.product_dtype(&results));
        let wide = compute_type(dtype);
        self.query.tensor = cast(plan, self.query.tensor, dtype)?;
        // Many queries read each key often, so it is converted once. A pool of pages may be far larger than the call.
        if self.key.table().is_none() && !few_queries::suits(sizes) {
            self.key.tensor = cast(plan, self.key.tensor, dtype)?;
            self.value.tensor = cast(plan, self.value.tensor, dtype)?;
        }
        let mut sums = results.out;
        if !results.is_written_directly(dtype) {
            sums.tensor = plan.temporary(wide, sums.tensor.dims())?;
        }

        let [logsumexp, mut max_score] = results.statistics;
        let needs_first_pass = results.rounds_weights() || results.amax_weights.and(self.modifiers.sinks).is_some();
        let peaks = needs_first_pass.then(|| self.find_peaks(plan, mode, sizes, sums)).transpose()?;
        if results.amax_weights.is_some() && max_score.is_none() {
            max_score = Some(plan.temporary(wide, &sizes.row_dims())?);
        }
        let mut call = self.call(plan, sizes, &Results { out: sums, statistics: [logsumexp, max_score], ..results })?;
        if let Some(peaks) = peaks.filter(|_| results.rounds_weights()) {
            let mut modifiers = self.modifiers.check(plan, sizes, self.band, [dtype, sums.tensor.dtype()])?;
            let rounded = if stored.bits() == 8 { stored } else { wide };
            modifiers.round_weights(plan, sizes, rounded, peaks, results.weight_scales)?;
            call.scoring.modifiers = Some(modifiers);
        }
        call.plan(plan, mode)?;

        if let Some((amax, highest)) = results.amax_weights.zip(max_score) {
            let (peaks, weights) = (peaks.unwrap_or(highest), plan.temporary(wide, highest.dims())?);
            let code = "y[0] = x[0] == -INFINITY ? 0 : exp(x[0] - x[1]);";
            // SAFETY: the code is plain arithmetic.
            unsafe { elementwise(plan, code, wide, (op_input!(peaks, highest), op_output!(weights))) }?;
            find_amax(plan, weights, amax)?;
        }
        results.amax_out.map(|amax| find_amax(plan, sums.tensor, amax)).transpose()?;
        if !results.is_written_directly(dtype) {
            scale_result(plan, sums.tensor, results.out_scale, results.out.tensor)?;
        }
        results.kept.map_or(Ok(()), |kept| self.modifiers.dropout.list_kept(plan, sizes, kept))
    }

    /// Each query's highest score but for a sink, from a pass whose result goes to `spare`.
    fn find_peaks(&self, plan: &mut Planner, mode: ImplMode, sizes: &Sizes, spare: Placed) -> Result<TensorRef> {
        let peaks = plan.temporary(compute_type(self.query.tensor.dtype()), &sizes.row_dims())?;
        let modifiers = Modifiers { sinks: None, dropout: Default::default(), ..self.modifiers };
        let results = Results { statistics: [None, Some(peaks)], ..Results::new(spare) };
        Self { modifiers, ..*self }.call(plan, sizes, &results)?.plan(plan, mode)?;
        Ok(peaks)
    }

    fn call(&self, plan: &mut Planner, sizes: &Sizes, results: &Results) -> Result<Forward> {
        let tensors = [self.query, results.out, self.key, self.value];
        let ([query, out, key, value], [logsumexp, max_score]) =
            (tensors.map(|placed| placed.tensor), results.statistics);
        let mut scoring = self.scoring(plan, sizes)?;
        scoring.modifiers = self.modifiers.check(plan, sizes, self.band, [query.dtype(), out.dtype()])?.if_any();
        if !tensors.iter().all(Placed::is_dense) {
            let placement = Placement::new(plan, sizes, tensors, self.lengths, results.has_packed_statistics)?;
            let packed_logsumexp = logsumexp.filter(|_| results.has_packed_statistics);
            let clears = results.clears_other_rows && !results.out.is_dense();
            scoring.placement = Some(if clears { placement.clearing(out, packed_logsumexp) } else { placement });
        }
        // Tiles cover only the live queries of packed sequences.
        let uncovered = [logsumexp.filter(|_| !results.has_packed_statistics), max_score].into_iter().flatten();
        uncovered.filter(|_| !self.query.is_dense()).try_for_each(|statistic| fill_unseen(plan, statistic))?;
        Ok(Forward { sizes: *sizes, scoring, query, key, value, out, logsumexp, max_score })
    }
}

/// The statistic of a query that sees nothing.
fn fill_unseen(plan: &mut Planner, statistic: TensorRef) -> Result<()> {
    // SAFETY: the code is one assignment.
    unsafe { elementwise(plan, "y[0] = -INFINITY;", statistic.dtype(), op_output!(statistic)) }
}

fn find_amax(plan: &mut Planner, values: TensorRef, amax: TensorRef) -> Result<()> {
    if values.is_empty() {
        return plan.zero(amax);
    }
    plan.call(&VECTOR_NORM, (op_input!(values), op_attr!(f64::INFINITY), op_output!(amax.reshape(&[])?))).map(drop)
}

/// fp8 results saturate.
fn scale_result(plan: &mut Planner, sums: TensorRef, factor: Option<TensorRef>, out: TensorRef) -> Result<()> {
    let wide = sums.dtype();
    let bound = if out.dtype().bits() <= 8 { largest(out.dtype()) } else { f64::INFINITY };
    let bound = plan.derive_scalar(DataType::F64, &[], move |_| Ok(Scalar::from(bound)))?;
    let code = |scaled: &str| format!("const T own = {scaled}; y[0] = own > x[1] ? x[1] : own < -x[1] ? -x[1] : own;");
    // SAFETY: the code is plain arithmetic.
    unsafe {
        match factor.map(|factor| factor.reshape(&[])).transpose()? {
            Some(factor) => {
                elementwise(plan, &code("x[0] * x[2]"), wide, (op_input!(sums, bound, factor), op_output!(out)))
            }
            None => elementwise(plan, &code("x[0]"), wide, (op_input!(sums, bound), op_output!(out))),
        }
    }
}
