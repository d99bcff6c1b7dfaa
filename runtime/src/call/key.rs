//! The key of a plan, derived from the arguments and compared in full.
//!
//! Each tensor gives its geometry and alignment, and together they give their overlaps. Any other
//! argument is encoded as a 64-bit [`Header`] and perhaps a payload of more such words:
//!
//! | argument | payload |
//! |---|---|
//! | absent, a scalar input, a dtype | none |
//! | a number, a scalar attribute, a mode | its bits |
//! | a list of tensors | its length, then the position of each hole |
//! | text, bytes, a list of numbers | the count of bytes, then the bytes, padded with 1 to 8 zeros |

use oparg_core::Kind;
use oparg_tensor::internal::{ShortPattern, binding};
use oparg_tensor::{DataType, Geometry, Tensor};

use crate::plan::bindings::BoundTensor;
use crate::plan::overlap::{self, Relation};
use crate::{Device, Op};

#[derive(Clone, Copy)]
pub(crate) struct TensorKey {
    pattern: ShortPattern,
    pub geometry: Geometry,
    pub aligned: bool,
}

impl TensorKey {
    #[inline(always)]
    pub(crate) fn of(tensor: &Tensor) -> Self {
        let binding = binding(tensor);
        Self { pattern: ShortPattern::new(&binding.short_form), geometry: *tensor.geometry(), aligned: binding.aligned }
    }

    /// Whether a tensor can take its place in a call for `device`, which is that of its key.
    #[inline(always)]
    pub(crate) fn fits(&self, tensor: &Tensor, device: Device) -> bool {
        if self.pattern.matches(&binding(tensor).short_form) {
            return true;
        }
        std::hint::cold_path();
        self.aligned == binding(tensor).aligned && self.geometry == *tensor.geometry() && !is_stranger(tensor, device)
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub hash: u64,
    pub op: &'static Op,
    /// The address of the op; or of the `OwnedOp`, since several of those may share one declaration.
    pub identity: usize,
    pub device: Device,
    /// Where each group starts among the arguments.
    pub starts: [u32; 8],
    /// The header and payload of each argument that is not a plain tensor.
    pub encoded: Vec<u64>,
    pub tensors: Vec<TensorKey>,
    /// The slots from this one on are written.
    pub first_written: usize,
    /// One for each slot, or none if nothing overlaps an output.
    pub relations: Vec<Relation>,
}

/// The first word of an argument. A plain tensor has none: it is whatever position no header names.
///
/// ```text
///  63               32 31        12    11    10     5 4    0
/// ┌───────────────────┬────────────┬────────┬────────┬──────┐
/// │ words of payload  │  position  │ absent │ dtype  │ kind │
/// └───────────────────┴────────────┴────────┴────────┴──────┘
/// ```
#[derive(Clone, Copy)]
pub(crate) struct Header(pub u64);

/// The most arguments that a header's 20 bits can number.
pub(super) const MAX_ARGUMENTS: usize = 1 << 20;

impl Header {
    pub(crate) const TENSOR: Self = Self(Kind::Tensor as u64);
    pub(super) const ABSENT: u64 = 1 << 11;

    #[inline(always)]
    pub(super) fn new(position: usize, kind: Kind, dtype_code: u8, payload_words: usize) -> Self {
        Self(kind as u64 | u64::from(dtype_code) << 5 | (position as u64) << 12 | (payload_words as u64) << 32)
    }

    pub(crate) fn kind(self) -> Kind {
        Kind::ALL[self.0 as usize & 31]
    }

    /// The dtype of a scalar, number, list or dtype.
    pub(crate) fn dtype(self) -> DataType {
        DataType::ALL[self.0 as usize >> 5 & 63]
    }

    pub(crate) fn is_absent(self) -> bool {
        self.0 & Self::ABSENT != 0
    }

    pub(crate) fn position(self) -> u32 {
        self.0 as u32 >> 12
    }

    /// How many tensors it has if it is a list, holes left out. Otherwise none.
    pub(crate) fn list_tensors(self, payload: &[u64]) -> usize {
        match (self.kind(), payload) {
            (Kind::TensorList, [len, holes @ ..]) => *len as usize - holes.len(),
            _ => 0,
        }
    }

    pub(crate) fn payload_words(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// Whether a tensor is on another device. One without storage is on none.
#[inline(always)]
pub(crate) fn is_stranger(tensor: &Tensor, device: Device) -> bool {
    let own = binding(tensor).device;
    own != device.id() && own != 0
}

impl Key {
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let tensors = |key: &Self| Vec::from_iter(key.tensors.iter().map(|tensor| (tensor.geometry, tensor.aligned)));
        (self.identity, self.device, self.starts) == (other.identity, other.device, other.starts)
            && (&self.encoded, &self.relations) == (&other.encoded, &other.relations)
            && tensors(self) == tensors(other)
    }

    /// Whether tensors of this key's geometries, at these addresses, overlap as the key says. If not, `found` has how
    /// they do.
    #[inline(always)]
    pub(crate) fn has_overlaps_of(
        &self,
        slots: &[BoundTensor],
        order: &mut Vec<u32>,
        found: &mut Vec<Relation>,
    ) -> bool {
        let slots = &slots[..self.tensors.len()];
        if self.relations.is_empty() && overlap::are_plainly_apart(slots, self.first_written) {
            return true;
        }
        self.compare_overlaps(slots, order, found)
    }

    #[inline(never)]
    fn compare_overlaps(&self, slots: &[BoundTensor], order: &mut Vec<u32>, found: &mut Vec<Relation>) -> bool {
        overlap::relate(slots, |slot| &self.tensors[slot].geometry, self.first_written, order, found);
        found.len() == self.relations.len() && (found.is_empty() || *found == self.relations)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.encoded)
            + size_of_val(&*self.tensors)
            + 2 * size_of_val(&*self.relations)
            + 4 * self.tensors.len()
    }
}
