//! Both directions of attention.

use oparg_core::{Group, Groups, OpArg, OpArgContext, op_attr, op_input, op_output};
use oparg_ops::{ATTENTION, ATTENTION_BACKWARD, elementwise};
use oparg_runtime::Op;
use oparg_tensor::{DataType, Result, ScalarRef, TensorRef};

use super::{Lower, Lowering};
use crate::node::{DiagonalAlignment, Sdpa, SdpaBackward};
use crate::run::support::unsupported;
use crate::{Uid, ValidGraph};

/// The fields that both directions have, and that say how products become scores.
struct Scoring {
    attn_mask: Option<Uid>,
    lengths: [Option<Uid>; 2],
    scale: Option<Uid>,
    scale_value: Option<f32>,
    left: Option<i64>,
    right: Option<i64>,
    is_bottom_right: bool,
}

macro_rules! scoring {
    ($node:ident) => {{
        let is_causal = $node.causal_mask || $node.causal_mask_bottom_right;
        Scoring {
            attn_mask: $node.attn_mask,
            // Lengths mask what is past them, with or without `padding_mask`.
            lengths: [$node.seq_len_q, $node.seq_len_kv],
            scale: $node.scale,
            scale_value: $node.attn_scale_value,
            left: $node.left_bound.filter(|&bound| bound >= 0),
            right: if is_causal { Some(0) } else { $node.right_bound.filter(|&bound| bound >= 0) },
            is_bottom_right: $node.causal_mask_bottom_right
                || $node.diagonal_alignment == DiagonalAlignment::BottomRight,
        }
    }};
}

/// Returns from `check` if the node has one of the tensors of a feature.
macro_rules! refuse_tensors {
    ($node:ident { $($feature:literal: $($field:ident)+;)+ }) => {$($(
        if $node.$field.is_some() {
            return Err(unsupported(concat!($feature, " (", stringify!($field), ")")));
        }
    )+)+};
}

/// A seed and an offset do nothing without a probability.
fn check_settings(dropout_probability: Option<f32>, alibi_mask: bool) -> Result<()> {
    if let Some(share) = dropout_probability.filter(|&share| share > 0.0) {
        return Err(unsupported(format_args!("dropout (dropout_probability is {share})")));
    }
    if alibi_mask { Err(unsupported("ALiBi (alibi_mask)")) } else { Ok(()) }
}

fn check_inputs(graph: &ValidGraph, inputs: &[Uid]) -> Result<()> {
    let mut tensors = inputs.iter().filter_map(|&uid| graph.tensor(uid));
    match tensors.find(|tensor| tensor.dtype.is_some_and(|dtype| dtype.bits() <= 8)) {
        Some(tensor) => Err(unsupported(format_args!("attention on fp8 inputs ({})", tensor.label()))),
        None => Ok(()),
    }
}

impl Lower for Sdpa {
    /// `max_seq_len_kv` describes pages, and `mma_core_mode` and `implementation` are hints.
    fn check(&self, graph: &ValidGraph) -> Result<()> {
        refuse_tensors!(self {
            "dropout": dropout_mask dropout_scale rng_dump;
            "attention with paging, or paged keys and values": page_table_k page_table_v;
            "attention sinks": sink_token;
            "block masks": block_mask;
            "attention with fp8 scales": descale_q descale_k descale_v descale_s scale_s scale_o amax_s amax_o;
        });
        check_settings(self.dropout_probability, self.alibi_mask)?;
        check_inputs(graph, &[self.q, self.k, self.v])
    }

    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = working_dtype(cx, &[self.q, self.k, self.v, self.o])?;
        let query = cx.read_as(self.q, dtype)?;
        let key = cx.read_as(self.k, dtype)?;
        let value = cx.read_as(self.v, dtype)?;
        let out = cx.write_as(self.o, dtype)?;
        let mut statistic = |uid: Option<Uid>, is_needed: bool| match uid {
            Some(uid) => by_query(cx.write_as(uid, cx.compute)?).map(Some),
            None => is_needed.then(|| cx.plan.temporary(cx.compute, &out.dims()[..3])).transpose(),
        };
        let sum_exp = statistic(self.sum_exp, false)?;
        let logsumexp = statistic(self.stats, sum_exp.is_some())?;
        let max = statistic(self.max, sum_exp.is_some())?;
        let scoring = scoring!(self).read(cx, dtype)?;
        scoring.call(cx, &ATTENTION, (op_input!(query, key, value), op_output!(out, logsumexp, max)))?;
        let (Some(sum_exp), Some(logsumexp), Some(max)) = (sum_exp, logsumexp, max) else { return Ok(()) };
        let code = "y[0] = x[0] == -INFINITY ? 0 : exp(x[0] - x[1]);";
        // SAFETY: the code is plain arithmetic.
        unsafe { elementwise(cx.plan, code, cx.compute, (op_input!(logsumexp, max), op_output!(sum_exp))) }
    }
}

impl Lower for SdpaBackward {
    fn check(&self, graph: &ValidGraph) -> Result<()> {
        refuse_tensors!(self { "dropout": dropout_mask dropout_scale dropout_scale_inv; });
        check_settings(self.dropout_probability, self.alibi_mask)?;
        check_inputs(graph, &[self.q, self.k, self.v, self.o, self.d_o])
    }

    fn lower(&self, cx: &mut Lowering) -> Result<()> {
        let dtype = working_dtype(cx, &[self.q, self.k, self.v, self.o, self.d_o, self.dq, self.dk, self.dv])?;
        let [d_o, q, k, v, o] = [self.d_o, self.q, self.k, self.v, self.o].map(|uid| cx.read_as(uid, dtype));
        let d_o = d_o?;
        let q = q?;
        let k = k?;
        let v = v?;
        let o = o?;
        let stats = by_query(cx.read_as(self.stats, cx.compute)?)?;
        let dq = cx.write_as(self.dq, dtype)?;
        let dk = cx.write_as(self.dk, dtype)?;
        let dv = cx.write_as(self.dv, dtype)?;
        let dbias = self.dbias.map(|uid| cx.write_as(uid, cx.compute)).transpose()?;
        let scoring = scoring!(self).read(cx, dtype)?;
        scoring.call(cx, &ATTENTION_BACKWARD, (op_input!(d_o, q, k, v, o, stats), op_output!(dq, dk, dv, dbias)))
    }
}

/// The ops take one dtype, and compute halves in f32. So halves stay as they are only if all of `tensors` agree.
fn working_dtype(cx: &Lowering, tensors: &[Uid]) -> Result<DataType> {
    let dtypes = tensors.iter().map(|&uid| Ok(cx.geometry(uid)?.dtype())).collect::<Result<Vec<_>>>()?;
    let stays = cx.compute == DataType::F32 && dtypes[0].bits() == 16 && dtypes.iter().all(|&dtype| dtype == dtypes[0]);
    Ok(if stays { dtypes[0] } else { cx.compute })
}

/// A statistic of either rank as `[B, H, Sq]`.
fn by_query(statistic: TensorRef) -> Result<TensorRef> {
    if statistic.rank() == 4 { statistic.select(3, 0) } else { Ok(statistic) }
}

/// A [`Scoring`] as the ops' optional arguments.
struct Options {
    /// The mask and both lengths.
    tensors: [Option<TensorRef>; 3],
    scale_tensor: Option<TensorRef>,
    scale_number: Option<ScalarRef>,
    left: Option<i64>,
    right: Option<i64>,
    is_bottom_right: bool,
}

impl Scoring {
    fn read(self, cx: &mut Lowering, dtype: DataType) -> Result<Options> {
        let mask = self.attn_mask.map(|uid| {
            let is_taken = cx.geometry(uid)?.dtype() == dtype;
            cx.read_as(uid, if is_taken { dtype } else { cx.compute })
        });
        let [query_lengths, key_lengths] = self.lengths.map(|uid| {
            let Some(uid) = uid else { return Ok(None) };
            let lengths = cx.read_as(uid, DataType::I64)?;
            cx.plan.contiguous(lengths)?.reshape(&[lengths.len()]).map(Some)
        });
        let scale_number = match (self.scale, self.scale_value) {
            (Some(uid), _) => cx.scalar(uid)?,
            (None, value) => {
                value.map(|value| cx.plan.derive_scalar(DataType::F32, &[], move |_| Ok(value.into()))).transpose()?
            }
        };
        let scale_tensor =
            self.scale.filter(|_| scale_number.is_none()).map(|uid| cx.read_as(uid, cx.compute)).transpose()?;
        let tensors = [mask.transpose()?, query_lengths?, key_lengths?];
        let Self { left, right, is_bottom_right, .. } = self;
        Ok(Options { tensors, scale_tensor, scale_number, left, right, is_bottom_right })
    }
}

impl Options {
    /// Calls `op` with these after its own inputs.
    fn call<'a>(&'a self, cx: &mut Lowering, op: &'static Op, own: impl Groups<'a>) -> Result<()> {
        let scale = self.scale_number.as_ref().map_or(OpArg::new(&self.scale_tensor), OpArg::new);
        let mut arguments = OpArgContext::new((own, op_attr!(self.left, self.right, self.is_bottom_right, 0i64)));
        for input in self.tensors.iter().map(OpArg::new).chain([scale]) {
            arguments.push(Group::Input, input)?;
        }
        cx.plan.call(op, &arguments).map(drop)
    }
}
