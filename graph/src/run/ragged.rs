//! Ragged tensors: each batch entry starts at its own offset, and has its own number of rows.

use oparg_tensor::{Error, Geometry, Result};

use crate::{Operation, TensorAttributes, Uid, ValidGraph};

/// The dim that counts positions in the tensors of attention.
const POSITIONS: usize = 2;

/// How a ragged tensor lies in its memory.
#[derive(Clone, Copy)]
pub(crate) struct Ragged {
    /// Its dims are the largest, and its batch stride is not used.
    pub declared: Geometry,
    /// The dim that counts rows.
    pub axis: usize,
    pub offsets: Uid,
    pub multiplier: usize,
    /// The rows of each batch entry, if an attention node says.
    pub lengths: Option<Uid>,
    is_written: bool,
}

impl Ragged {
    pub(crate) fn of(graph: &ValidGraph, tensor: &TensorAttributes) -> Result<Option<Self>> {
        let Some(offsets) = tensor.ragged_offset else { return Ok(None) };
        let declared = tensor.geometry()?;
        let roles: Vec<_> = graph.nodes.iter().filter_map(|node| lengths_of(&node.operation, tensor.uid)).collect();
        // hipDNN has ragged tensors only in attention. In others, the rows are what is outermost in memory.
        let outermost =
            (1..declared.rank()).rev().max_by_key(|&axis| (declared.dims()[axis] > 1, declared.strides()[axis]));
        let axis = if declared.rank() == 4 || !roles.is_empty() { POSITIONS } else { outermost.unwrap_or(1) };
        if declared.strides()[axis] == 0 {
            let strides = declared.strides();
            let complaint = format!("it is ragged along dim {axis}, which needs a stride, but has strides {strides:?}");
            return Err(Error::invalid(complaint).context(tensor.label()));
        }
        let (multiplier, lengths) = (tensor.ragged_offset_multiplier as usize, roles.into_iter().flatten().next());
        Ok(Some(Self { declared, axis, offsets, multiplier, lengths, is_written: graph.writer(tensor.uid).is_some() }))
    }

    pub(crate) fn longest(&self) -> usize {
        self.declared.dims()[self.axis]
    }

    pub(crate) fn row_stride(&self) -> usize {
        self.declared.strides()[self.axis]
    }

    /// The dims and strides of a row.
    fn row_axes(&self) -> impl Iterator<Item = (usize, usize)> {
        let others = (1..self.declared.rank()).filter(|&axis| axis != self.axis);
        others.map(|axis| (self.declared.dims()[axis], self.declared.strides()[axis]))
    }

    fn row_span(&self) -> usize {
        1 + self.row_axes().map(|(dim, stride)| (dim - 1) * stride).sum::<usize>()
    }

    /// The rows that start within so many elements, and end there too.
    pub(crate) fn rows_in(&self, elements: usize) -> usize {
        elements.checked_sub(self.row_span()).map_or(0, |spare| spare / self.row_stride() + 1)
    }

    /// A tensor with room for the longest sequences: the declared one if that serves, and else a vector.
    pub(crate) fn room(&self) -> Result<Geometry> {
        let (declared, rows) = (self.declared, self.declared.dims()[0] * self.longest());
        // The gaps of an output are not the op's to write.
        if self.rows_in(declared.span()) >= rows && (!self.is_written || declared.is_dense()) {
            return Ok(declared);
        }
        let elements = (rows - 1).saturating_mul(self.row_stride()).saturating_add(self.row_span());
        Geometry::contiguous(declared.dtype(), &[elements.max(declared.span())])
    }

    /// The step between offsets that gives each batch entry equally many rows, and as many as there is room for.
    pub(crate) fn even_step(&self) -> usize {
        let (batch, batch_stride, row_stride) =
            (self.declared.dims()[0], self.declared.strides()[0], self.row_stride());
        let outer = self.row_axes().filter(|&(dim, stride)| dim > 1 && stride > row_stride).map(|(_, stride)| stride);
        let elements = match outer.min() {
            Some(_) if batch_stride >= self.row_span() && batch_stride.is_multiple_of(row_stride) => batch_stride,
            Some(stride) => (stride / row_stride / batch).min(self.longest()) * row_stride,
            None => self.longest() * row_stride,
        };
        elements / self.multiplier
    }
}

/// If the node is an attention that has this tensor for its heads or statistics, the lengths that it gives those.
fn lengths_of(operation: &Operation, uid: Uid) -> Option<Option<Uid>> {
    let [queries, keys] = match operation {
        Operation::Sdpa(node) => [node.seq_len_q, node.seq_len_kv],
        Operation::SdpaBackward(node) => [node.seq_len_q, node.seq_len_kv],
        _ => return None,
    };
    match operation.tensors().find(|&(_, own)| own == uid)?.0.name {
        "q" | "o" | "d_o" | "dq" | "stats" | "max" | "sum_exp" => Some(queries),
        "k" | "v" | "dk" | "dv" => Some(keys),
        _ => None,
    }
}
