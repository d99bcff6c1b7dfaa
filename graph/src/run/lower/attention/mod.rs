//! Both directions of attention.

mod backward;
mod forward;

use oparg_core::{OperandRef, op_attr, op_input, op_output};
use oparg_ops::elementwise;
use oparg_ops::internal::{Attention, Band, Dropout, Modifiers, Placed};
use oparg_tensor::{DataType, Result, TensorRef};

use super::Lowering;
use crate::Uid;

/// The fields that both directions have, and that say how products become weights.
struct Scoring {
    attn_mask: Option<Uid>,
    /// They mask what is past them, with or without `padding_mask`.
    lengths: [Option<Uid>; 2],
    scale: Option<Uid>,
    scale_value: Option<f32>,
    band: Band,
    has_alibi: bool,
    sinks: Option<Uid>,
    dropout_probability: Option<f32>,
    /// The seed, the offset, the mask and the scale.
    dropout: [Option<Uid>; 4],
}

macro_rules! scoring {
    ($node:ident) => {{
        let is_causal = $node.causal_mask || $node.causal_mask_bottom_right;
        let bound = |bound: Option<i64>| bound.and_then(|bound| usize::try_from(bound).ok());
        super::Scoring {
            attn_mask: $node.attn_mask,
            lengths: [$node.seq_len_q, $node.seq_len_kv],
            scale: $node.scale,
            scale_value: $node.attn_scale_value,
            band: oparg_ops::internal::Band {
                left: bound($node.left_bound),
                right: if is_causal { Some(0) } else { bound($node.right_bound) },
                is_bottom_right: $node.causal_mask_bottom_right
                    || $node.diagonal_alignment == $crate::node::DiagonalAlignment::BottomRight,
                diagonal: 0,
            },
            has_alibi: $node.alibi_mask,
            sinks: $node.sink_token,
            dropout_probability: $node.dropout_probability,
            dropout: [$node.seed, $node.offset, $node.dropout_mask, $node.dropout_scale],
        }
    }};
}
use scoring;

impl Scoring {
    /// The call on these heads. `sides` are the node's tensors that have a row for each query, and for each key: where
    /// it has no lengths, the first of them that is ragged gives those.
    fn read(self, cx: &mut Lowering, heads: [Placed; 3], sides: [&[Uid]; 2]) -> Result<Attention> {
        let mut call = Attention::new(heads);
        let query = heads[0].tensor;
        if let Some(uid) = self.attn_mask {
            let is_taken = cx.geometry(uid)?.dtype() == query.dtype() && query.dtype().bits() > 8;
            call.attn_mask = Some(cx.read_as(uid, if is_taken { query.dtype() } else { cx.compute })?);
        }
        for (side, lengths) in call.lengths.iter_mut().enumerate() {
            *lengths = self.lengths[side].map(|uid| cx.indices(uid)).transpose()?;
            // Packed heads bring their own.
            for &uid in sides[side].iter().filter(|_| heads[side].is_dense()) {
                *lengths = lengths.map_or_else(|| cx.ragged_lengths(uid), |known| Ok(Some(known)))?;
            }
        }
        let constant =
            self.scale_value.map(|value| cx.plan.derive_scalar(DataType::F32, &[], move |_| Ok(value.into())));
        call.scale = operand(cx, self.scale, cx.compute)?.or(constant.transpose()?.map(OperandRef::Scalar));
        call.band = self.band;

        let heads = query.dims()[1];
        let sinks = self.sinks.map(|uid| cx.read_as(uid, cx.compute).and_then(|sinks| cx.reshaped(sinks, &[heads])));
        call.modifiers = Modifiers {
            sinks: sinks.transpose()?,
            alibi_slopes: self.has_alibi.then(|| alibi_slopes(cx, heads)).transpose()?,
            is_alibi_signed: true,
            dropout: self.read_dropout(cx)?,
            ..Modifiers::default()
        };
        Ok(call)
    }

    /// A mask takes the place of random dropout, unless there is a seed too.
    fn read_dropout(&self, cx: &mut Lowering) -> Result<Dropout> {
        let [seed, offset, mask, scale] = self.dropout;
        let is_random = mask.is_none() || seed.is_some();
        Ok(Dropout {
            probability: self.dropout_probability.filter(|_| is_random).map_or(0.0, f64::from),
            seed: operand(cx, seed, DataType::I64)?,
            offset: operand(cx, offset, DataType::I64)?,
            mask: mask.map(|uid| cx.read_as(uid, in_whole_bytes(cx, uid)?)).transpose()?,
            scale: operand(cx, scale, cx.compute)?,
        })
    }
}

/// One number: by value, or in a tensor of `dtype`.
fn operand(cx: &mut Lowering, uid: Option<Uid>, dtype: DataType) -> Result<Option<OperandRef>> {
    let Some(uid) = uid else { return Ok(None) };
    Ok(Some(match cx.scalar(uid)? {
        Some(number) => OperandRef::Scalar(number),
        None => OperandRef::Tensor(cx.read_as(uid, dtype)?.reshape(&[])?),
    }))
}

/// The slopes of the paper. Its first `n`, the largest power of two that fits, are the powers of `2^(-8 / n)`, and the
/// rest lie between them.
fn alibi_slopes(cx: &mut Lowering, heads: usize) -> Result<TensorRef> {
    let (slopes, first) = (cx.plan.temporary(cx.compute, &[heads])?, 1usize << heads.ilog2());
    let first = cx.plan.derive_scalar(DataType::F64, &[], move |_| Ok((first as f64).into()))?;
    let code = "y[0] = exp2(-8 * (x[1] < x[0] ? x[1] + 1 : x[1] - x[0] + T(0.5)) / x[0]);";
    // SAFETY: the code is plain arithmetic.
    unsafe { elementwise(cx.plan, code, cx.compute, (op_input!(first), op_attr!(0usize), op_output!(slopes))) }?;
    Ok(slopes)
}

/// A tensor's own dtype, or the compute type if that is packed.
fn in_whole_bytes(cx: &Lowering, uid: Uid) -> Result<DataType> {
    Ok(Some(cx.geometry(uid)?.dtype()).filter(|dtype| dtype.bits() >= 8).unwrap_or(cx.compute))
}

/// The kernels take one dtype, and compute halves in f32. So halves stay as they are only if all of `tensors` agree.
fn working_dtype(cx: &Lowering, tensors: &[Uid]) -> Result<DataType> {
    let dtypes = tensors.iter().map(|&uid| Ok(cx.geometry(uid)?.dtype())).collect::<Result<Vec<_>>>()?;
    let stays = cx.compute == DataType::F32 && dtypes[0].bits() == 16 && dtypes.iter().all(|&dtype| dtype == dtypes[0]);
    Ok(if stays { dtypes[0] } else { cx.compute })
}

/// A statistic of either rank as `[B, H, Sq]`.
fn by_query(statistic: TensorRef) -> Result<TensorRef> {
    if statistic.rank() == 4 { statistic.select(3, 0) } else { Ok(statistic) }
}
