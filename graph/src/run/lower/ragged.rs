//! Ragged tensors while planning. Attention reads and writes them in place, and other nodes get padded copies.

use oparg_core::{op_attr, op_input, op_output};
use oparg_ops::COPY;
use oparg_ops::internal::{Offsets, PackedRows, Place, Placed};
use oparg_tensor::{DataType, Error, Result, TensorRef};

use super::Lowering;
use crate::Uid;
use crate::run::ragged::Ragged;

/// More rows than a virtual tensor's offsets can point past.
const ANY_ROWS: usize = 1 << 28;

/// A ragged tensor that the call binds.
#[derive(Clone, Copy)]
pub(super) struct RaggedMemory {
    layout: Ragged,
    /// A vector with all its elements.
    elements: TensorRef,
    /// Whether it is an output that no node has got yet.
    is_unwritten: bool,
}

impl RaggedMemory {
    /// `elements`, or a copy of them, as one batch entry with all the rows.
    fn packed(&self, elements: TensorRef) -> Result<TensorRef> {
        let mut dims = self.layout.declared.dims().to_vec();
        (dims[0], dims[self.layout.axis]) = (1, self.layout.rows_in(elements.len()));
        elements.as_strided(&dims, self.layout.declared.strides(), 0)
    }
}

impl Lowering<'_> {
    pub(super) fn bind_ragged(&mut self, uid: Uid, tensor: TensorRef) -> Result<()> {
        let attributes = self.attributes(uid)?;
        let Some(layout) = Ragged::of(self.graph, attributes)? else { return Ok(()) };
        let (declared, is_output) = (layout.declared, self.graph.writer(uid).is_some());
        let agrees = |axis: usize| declared.dims()[axis] == 1 || declared.strides()[axis] == tensor.strides()[axis];
        let is_as_declared = tensor.dims() == declared.dims() && (1..declared.rank()).all(agrees);
        if !(is_as_declared && (tensor.is_dense() || !is_output) || tensor.rank() == 1 && tensor.is_contiguous()) {
            return Err(Error::invalid(format!(
                "{} is ragged, so it must be a contiguous vector of its memory, or have dims {:?} and strides {:?}{}, \
                 but has dims {:?} and strides {:?}",
                attributes.label(),
                declared.dims(),
                declared.strides(),
                if is_output { " that leave no gaps" } else { "" },
                tensor.dims(),
                tensor.strides()
            )));
        }
        let elements = tensor.as_strided(&[tensor.span()], &[1], 0)?;
        self.ragged.insert(uid, RaggedMemory { layout, elements, is_unwritten: is_output });
        Ok(())
    }

    /// Fills the padded copy of a tensor that is read, or notes that of an output for the stage's end.
    pub(super) fn pad_ragged(&mut self, uid: Uid) -> Result<()> {
        let (memory, padded) = (self.ragged[&uid], self.tensors[&uid]);
        if memory.is_unwritten {
            self.padded_outputs.push(uid);
            return Ok(());
        }
        let elements = self.in_whole_bytes(memory.elements)?;
        let packed = memory.packed(elements)?;
        let rows = self.find_rows(&memory.layout, packed.dims()[memory.layout.axis])?;
        if packed.dtype() == padded.dtype() {
            return rows.gather(self.plan, packed, padded);
        }
        let wide = self.temporary_like(&padded, packed.dtype())?;
        rows.gather(self.plan, packed, wide)?;
        self.plan.call(&COPY, (op_input!(wide), op_output!(padded))).map(drop)
    }

    /// Stores the live rows of an output's padded copy. Later nodes read it anew, with zeros for the rest.
    pub(super) fn store_ragged(&mut self, uid: Uid) -> Result<()> {
        let Some((memory, padded)) = self.mark_written(uid).zip(self.tensors.remove(&uid)) else { return Ok(()) };
        let (elements, padded) = (self.in_whole_bytes(memory.elements)?, self.in_whole_bytes(padded)?);
        let packed = memory.packed(elements)?;
        self.find_rows(&memory.layout, packed.dims()[memory.layout.axis])?.scatter(self.plan, padded, packed)?;
        if elements.dtype() == memory.elements.dtype() {
            return Ok(());
        }
        self.plan.call(&COPY, (op_input!(elements), op_output!(memory.elements))).map(drop)
    }

    /// The heads of an attention node where they lie, if they are ragged and have this dtype.
    pub(super) fn packed_heads(&mut self, uid: Uid, dtype: DataType) -> Result<Option<Placed>> {
        let is_usable = |memory: &&RaggedMemory| memory.elements.dtype() == dtype;
        let Some(&memory) = self.ragged.get(&uid).filter(is_usable) else { return Ok(None) };
        self.mark_written(uid);
        Ok(Some(Placed {
            tensor: memory.packed(memory.elements)?,
            place: Place::Packed(self.offsets(&memory.layout)?),
        }))
    }

    /// If the tensor is ragged, the rows of each batch entry.
    pub(super) fn ragged_lengths(&mut self, uid: Uid) -> Result<Option<TensorRef>> {
        let Some(layout) = Ragged::of(self.graph, self.attributes(uid)?)? else { return Ok(None) };
        let rows = self.ragged.get(&uid).map_or(ANY_ROWS, |memory| layout.rows_in(memory.elements.len()));
        Ok(Some(self.find_rows(&layout, rows)?.counts))
    }

    /// A tensor's elements as a vector of i32 or i64.
    pub(super) fn indices(&mut self, uid: Uid) -> Result<TensorRef> {
        let is_narrow = self.geometry(uid)?.dtype() == DataType::I32;
        let indices = self.read_as(uid, if is_narrow { DataType::I32 } else { DataType::I64 })?;
        self.reshaped(indices, &[indices.len()])
    }

    /// An input with other dims, copied first if its strides do not allow that.
    pub(super) fn reshaped(&mut self, input: TensorRef, dims: &[usize]) -> Result<TensorRef> {
        input.reshape(dims).or_else(|_| self.plan.contiguous(input)?.reshape(dims))
    }

    fn mark_written(&mut self, uid: Uid) -> Option<RaggedMemory> {
        let memory = self.ragged.get_mut(&uid)?;
        memory.is_unwritten = false;
        Some(*memory)
    }

    fn offsets(&mut self, layout: &Ragged) -> Result<Offsets> {
        let (multiplier, row_stride) = (layout.multiplier, layout.row_stride());
        Ok(Offsets { numbers: self.indices(layout.offsets)?, multiplier, row_stride, cuts_long_sequences: true })
    }

    fn find_rows(&mut self, layout: &Ragged, rows: usize) -> Result<PackedRows> {
        // Lengths that a later node makes cannot be used yet.
        let is_ready = |&uid: &Uid| self.graph.writer(uid).is_none() || self.tensors.contains_key(&uid);
        let lengths = layout.lengths.filter(is_ready).map(|uid| self.indices(uid)).transpose()?;
        let lengths = lengths.filter(|lengths| lengths.len() == layout.declared.dims()[0]);
        let offsets = self.offsets(layout)?;
        PackedRows::find(self.plan, rows, layout.axis, offsets, lengths, layout.longest())
    }

    /// Itself, or a wider copy if several elements share a byte.
    fn in_whole_bytes(&mut self, tensor: TensorRef) -> Result<TensorRef> {
        if tensor.dtype().bits() >= 8 {
            return Ok(tensor);
        }
        Ok(self.plan.call(&COPY, (op_input!(tensor), op_attr!(super::scalar_type(tensor.dtype()))))?[0])
    }
}
