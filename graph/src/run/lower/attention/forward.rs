//! `Sdpa`. Its `mma_core_mode` and `implementation` are hints.

use oparg_core::{ImplMode, op_attr, op_input, op_output};
use oparg_ops::internal::{Attention, Offsets, Place, Placed, Results};
use oparg_ops::{SUM, elementwise};
use oparg_tensor::DataType::{self, F8E8M0, F32, I64, U8};
use oparg_tensor::{Result, TensorRef};

use super::{by_query, in_whole_bytes, scoring, working_dtype};
use crate::Uid;
use crate::node::Sdpa;
use crate::run::lower::{Lower, Lowering};

impl Lower for Sdpa {
    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let [batch, keys] = self.counts(|uid| cx.graph.dims(uid)).map(|count| count as usize);
        let declared = cx.geometry(self.q)?;
        let shares_entry = declared.dims()[0] != batch;
        let [query_dtype, key_dtype, out_dtype] = self.dtypes(cx)?;

        let mut heads =
            |uid, dtype, is_output| match (!shares_entry).then(|| cx.packed_heads(uid, dtype)).transpose()?.flatten() {
                Some(packed) => Ok(packed),
                None if is_output => cx.write_as(uid, dtype).map(Placed::dense),
                None => cx.read_as(uid, dtype).map(Placed::dense),
            };
        let (query, out) = (heads(self.q, query_dtype, false)?, heads(self.o, out_dtype, true)?);
        let key = cached_heads(cx, self.k, key_dtype, self.page_table_k, [batch, keys])?;
        let value = cached_heads(cx, self.v, key_dtype, self.page_table_v, [batch, keys])?;
        let sides: [&[_]; 2] = [if shares_entry { &[] } else { &[self.q, self.o] }, &[self.k, self.v]];
        let mut call = scoring!(self).read(cx, [query, key, value], sides)?;
        call.counts = [batch, declared.dims()[2], keys];
        call.modifiers.block_mask = self.block_mask.map(|uid| cx.read_as(uid, U8)).transpose()?;
        call.modifiers.query_scale = factor(cx, self.descale_q)?;
        call.modifiers.key_scale = factor(cx, self.descale_k)?;
        call.modifiers.value_scale = factor(cx, self.descale_v)?;

        let mut statistic = |uid: Option<Uid>, is_needed: bool| match uid {
            Some(uid) => by_query(cx.write_as(uid, cx.compute)?).map(Some),
            None => is_needed.then(|| cx.plan.temporary(cx.compute, &declared.dims()[..3])).transpose(),
        };
        let sum_exp = statistic(self.sum_exp, false)?;
        let statistics = [statistic(self.stats, sum_exp.is_some())?, statistic(self.max, sum_exp.is_some())?];
        let mut results = Results {
            statistics,
            weight_scales: [factor(cx, self.scale_s)?, factor(cx, self.descale_s)?],
            out_scale: factor(cx, self.scale_o)?,
            amax_weights: self.amax_s.map(|uid| cx.write_as(uid, cx.compute)).transpose()?,
            amax_out: self.amax_o.map(|uid| cx.write_as(uid, cx.compute)).transpose()?,
            kept: self.rng_dump.map(|uid| cx.write_as(uid, in_whole_bytes(cx, uid)?)).transpose()?,
            ..Results::new(out)
        };
        if shares_entry {
            pack_queries(cx, &mut call, &mut results)?;
        }
        call.forward(cx.plan, ImplMode::Default, results)?;

        let (Some(sum_exp), [Some(logsumexp), Some(max)]) = (sum_exp, statistics) else { return Ok(()) };
        let code = "y[0] = x[0] == -INFINITY ? 0 : exp(x[0] - x[1]);";
        // SAFETY: the code is plain arithmetic.
        unsafe { elementwise(cx.plan, code, cx.compute, (op_input!(logsumexp, max), op_output!(sum_exp))) }
    }
}

impl Sdpa {
    /// Those in which the kernels get the query, the keys and values, and the result.
    fn dtypes(&self, cx: &Lowering) -> Result<[DataType; 3]> {
        let [q, k, v, o] = [self.q, self.k, self.v, self.o].map(|uid| cx.geometry(uid).map(|own| own.dtype()));
        let (q, k, v, o) = (q?, k?, v?, o?);
        let is_fp8 = |dtype: DataType| dtype.bits() == 8 && dtype != F8E8M0;
        let is_taken = |dtype: DataType| is_fp8(dtype) || matches!(dtype.bits(), 16 | 32);
        let out = if is_taken(o) { o } else { cx.compute };
        if cx.compute == F32 && k == v && is_fp8(k) {
            return Ok([if is_taken(q) { q } else { F32 }, k, out]);
        }
        // A pool of pages is too large to be cast for the result's sake.
        let is_paged = self.page_table_k.or(self.page_table_v).is_some();
        let common = working_dtype(cx, &[self.q, self.k, self.v, if is_paged { self.q } else { self.o }])?;
        Ok([common, common, if is_paged || is_fp8(o) { out } else { common }])
    }
}

/// The keys or the values, for so many sequences of up to so many positions.
fn cached_heads(
    cx: &mut Lowering,
    uid: Uid,
    dtype: DataType,
    table: Option<Uid>,
    [batch, keys]: [usize; 2],
) -> Result<Placed> {
    let Some(table) = table else {
        return match cx.packed_heads(uid, dtype)? {
            Some(packed) => Ok(packed),
            None => cx.read_as(uid, dtype)?.narrow(2, 0, keys).map(Placed::dense),
        };
    };
    let is_narrow = cx.geometry(table)?.dtype() == DataType::I32;
    let numbers = cx.read_as(table, if is_narrow { DataType::I32 } else { I64 })?;
    let numbers = cx.reshaped(numbers, &[batch, numbers.len() / batch])?;
    Ok(Placed { tensor: cx.read_as(uid, dtype)?, place: Place::Paged(numbers) })
}

/// Numbers by head, without their trailing dims of 1.
fn factor(cx: &mut Lowering, uid: Option<Uid>) -> Result<Option<TensorRef>> {
    let Some(uid) = uid else { return Ok(None) };
    let numbers = cx.read_as(uid, cx.compute)?;
    numbers.reshape(&numbers.dims()[..numbers.rank().min(2)]).map(Some)
}

/// For paged sequences whose queries follow each other in one batch entry. Without lengths they have equally many.
fn pack_queries(cx: &mut Lowering, call: &mut Attention, results: &mut Results) -> Result<()> {
    let [batch, rows, _] = call.counts;
    let lengths = match call.lengths[0].take() {
        Some(lengths) => lengths,
        None => {
            let lengths = cx.plan.temporary(I64, &[batch])?;
            let each = cx.plan.derive_scalar(I64, &[], move |_| Ok(((rows / batch) as i64).into()))?;
            // SAFETY: the code is one assignment.
            unsafe { elementwise(cx.plan, "y[0] = x[0];", I64, (op_input!(each), op_output!(lengths))) }?;
            lengths
        }
    };
    // Each offset is the sum of the lengths before it.
    let terms = cx.plan.temporary(I64, &[batch + 1, batch])?;
    let code = "y[0] = x[2] < x[1] && x[0] > 0 ? x[0] : 0;";
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(cx.plan, code, I64, (op_input!(lengths), op_attr!(0usize, 1usize), op_output!(terms))) }?;
    let place = Place::Packed(Offsets::of_rows(cx.plan.call(&SUM, (op_input!(terms), op_attr!([1i64])))?[0]));
    (call.query.place, results.out.place) = (place, place);
    (results.has_packed_statistics, results.clears_other_rows) = (true, true);
    Ok(())
}
