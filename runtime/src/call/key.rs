//! The key of a plan, derived from the arguments and compared in full.
//!
//! Each argument gives a header word and perhaps a payload; each tensor gives its geometry and
//! alignment; and the tensors together give their overlaps.

use oparg_core::internal::{Value, entries, value};
use oparg_core::{Group, Kind, OpArg, OpArgContext};
use oparg_tensor::internal::{binding, mix, scalar_bits};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, Tensor};
use smallvec::SmallVec;

use super::bindings::Bindings;
use super::overlap::{self, Relation};
use crate::{Device, Op};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct TensorKey {
    pub geometry: Geometry,
    pub aligned: bool,
}

impl TensorKey {
    pub(crate) fn of(tensor: &Tensor) -> Self {
        Self { geometry: *tensor.geometry(), aligned: binding(tensor).aligned }
    }

    #[inline]
    pub(crate) fn fits(&self, tensor: &Tensor) -> bool {
        self.aligned == binding(tensor).aligned && self.geometry == *tensor.geometry()
    }
}

#[derive(Clone)]
pub(crate) struct Key {
    pub hash: u64,
    pub op: &'static Op,
    pub device: Device,
    /// Where each group starts among the arguments.
    pub starts: [u32; 8],
    pub words: SmallVec<[u64; 8]>,
    pub tensors: Vec<TensorKey>,
    /// The slots from this one on are written.
    pub first_written: usize,
    /// One for each slot, or none if nothing overlaps an output.
    pub relations: Vec<Relation>,
}

/// The first word of an argument.
#[derive(Clone, Copy)]
pub(crate) struct Header(pub u64);

impl Header {
    const ABSENT: u64 = 1 << 16;

    #[inline(always)]
    fn new(kind: Kind, detail: u8, payload_words: usize) -> Self {
        Self(kind as u64 | u64::from(detail) << 8 | (payload_words as u64) << 24)
    }

    pub(crate) fn kind(self) -> Kind {
        Kind::ALL[self.0 as u8 as usize]
    }

    /// The dtype of a scalar, number, list or dtype.
    pub(crate) fn dtype(self) -> DataType {
        DataType::ALL[(self.0 >> 8) as u8 as usize]
    }

    pub(crate) fn is_absent(self) -> bool {
        self.0 & Self::ABSENT != 0
    }

    pub(crate) fn payload_words(self) -> usize {
        (self.0 >> 24) as usize
    }
}

/// Buffers that one call after another builds its key in.
#[derive(Default)]
pub(crate) struct Scratch {
    words: Vec<u64>,
    /// Only a live [`Probe`] reads these, and it borrows the context that they came from.
    tensors: Vec<*const Tensor>,
    relations: Vec<Relation>,
}

/// The key of a call, read from its arguments in place.
pub(crate) struct Probe<'c> {
    pub hash: u64,
    op: &'static Op,
    device: Device,
    starts: &'c [u32; 8],
    scratch: &'c mut Scratch,
}

impl<'c> Probe<'c> {
    /// Reads the key's parts into `scratch`, and the rest into `bindings`.
    #[inline(always)]
    pub(crate) fn gather(
        op: &'static Op,
        device: Device,
        context: &'c OpArgContext<'_>,
        scratch: &'c mut Scratch,
        bindings: &mut Bindings,
    ) -> Result<Self> {
        let (args, starts) = entries(context);
        let Scratch { words, tensors, .. } = scratch;
        words.clear();
        tensors.clear();
        let mut stand_ins = false;
        for (index, arg) in args.iter().enumerate() {
            match *value(arg) {
                Value::Tensor(tensor) => {
                    words.push(Header::new(Kind::Tensor, 0, 0).0);
                    tensors.push(tensor);
                }
                Value::Scalar(scalar) if index < starts[Group::Input as usize + 1] as usize => {
                    words.push(Header::new(Kind::Scalar, scalar.dtype() as u8, 0).0);
                    bindings.scalars.push(scalar);
                }
                Value::Number(kind, dtype, bits) => words.extend([Header::new(kind, dtype as u8, 1).0, bits]),
                Value::Absent(kind) => words.push(Header::new(kind, 0, 0).0 | Header::ABSENT),
                _ => stand_ins |= !encode(arg, words, tensors),
            }
        }

        let mut hash =
            words.iter().fold(std::ptr::from_ref(op).addr() as u64 ^ device.id() as u64, |hash, &word| mix(hash, word));
        let mut strangers = 0;
        bindings.slots.extend(tensors.iter().map(|&tensor| {
            // SAFETY: the pointer was just taken from the context.
            let binding = binding(unsafe { &*tensor });
            hash = mix(hash, binding.fingerprint);
            strangers |= binding.device ^ device.id();
            super::bindings::Slot::new(binding)
        }));
        let probe = Self { hash: hash ^ hash >> 32, op, device, starts, scratch };
        if stand_ins || strangers != 0 {
            probe.check_unusual(stand_ins, bindings)?;
        }
        Ok(probe)
    }

    #[inline]
    fn tensors(&self) -> impl ExactSizeIterator<Item = &'c Tensor> {
        // SAFETY: `gather` took the pointers from a context that is borrowed for `'c`.
        self.scratch.tensors.iter().map(|&tensor| unsafe { &*tensor })
    }

    /// Tensors without storage are fine; those of another device are not.
    #[cold]
    fn check_unusual(&self, stand_ins: bool, bindings: &Bindings) -> Result<()> {
        if stand_ins {
            let message =
                "stand-ins and `Zeroed` lists are for a planner's launches and calls, not for a call from outside";
            return Err(Error::new(ErrorKind::WrongType, message).context(self.op.name));
        }
        match self
            .tensors()
            .enumerate()
            .find_map(|(slot, tensor)| Some((slot, tensor.device_name().filter(|&name| name != self.device.name())?)))
        {
            Some((slot, name)) => Err(self.to_key(bindings).refuse_device(slot, name)),
            None => Ok(()),
        }
    }

    /// Whether this is `key`. `order` is the caller's to keep between calls: see [`overlap::relate`].
    #[inline(always)]
    pub(crate) fn matches(&mut self, key: &Key, bindings: &Bindings, order: &mut Vec<u32>) -> bool {
        let words = &self.scratch.words;
        let same = std::ptr::eq(self.op, key.op)
            && self.device == key.device
            && *self.starts == key.starts
            && words.len() == key.words.len()
            && words.iter().zip(&key.words).all(|(ours, theirs)| ours == theirs)
            && self.tensors().zip(&key.tensors).all(|(tensor, known)| known.fits(tensor));
        same && key.has_overlaps_of(&bindings.slots, order, &mut self.scratch.relations)
    }

    #[cold]
    pub(crate) fn into_key(self, bindings: &Bindings) -> Key {
        self.to_key(bindings)
    }

    fn to_key(&self, bindings: &Bindings) -> Key {
        let Self { hash, op, device, .. } = *self;
        let (words, tensors) = (SmallVec::from_slice(&self.scratch.words), self.tensors().map(TensorKey::of).collect());
        let mut key =
            Key { hash, op, device, starts: *self.starts, words, tensors, first_written: 0, relations: Vec::new() };
        key.first_written = key
            .arguments()
            .take(key.starts[Group::Output as usize] as usize)
            .last()
            .map_or(0, |argument| argument.slots.end);
        overlap::relate(
            &bindings.slots,
            |slot| &key.tensors[slot].geometry,
            key.first_written,
            &mut Vec::new(),
            &mut key.relations,
        );
        key
    }
}

impl Key {
    /// Whether tensors of this key's geometries, at these addresses, overlap as the key says.
    #[inline]
    pub(crate) fn has_overlaps_of(
        &self,
        slots: &[super::bindings::Slot],
        order: &mut Vec<u32>,
        found: &mut Vec<Relation>,
    ) -> bool {
        overlap::relate(
            &slots[..self.tensors.len()],
            |slot| &self.tensors[slot].geometry,
            self.first_written,
            order,
            found,
        );
        found.len() == self.relations.len() && (found.is_empty() || *found == self.relations)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.words)
            + size_of_val(&*self.tensors)
            + 2 * size_of_val(&*self.relations)
            + 4 * self.tensors.len()
    }
}

/// Adds the less common kinds to a key. False for what only planners may pass.
#[inline(never)]
fn encode(arg: &OpArg<'_>, words: &mut Vec<u64>, tensors: &mut Vec<*const Tensor>) -> bool {
    let at = words.len();
    words.push(0);
    let mut push_bytes = |bytes: &[u8]| {
        let (whole, rest) = bytes.as_chunks();
        words.push(bytes.len() as u64);
        words.extend(whole.iter().map(|&word| u64::from_le_bytes(word)));
        words.push(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    };
    let mut detail = 0;
    match *value(arg) {
        // Its length, then the index of each hole.
        Value::Tensors(list) => {
            let first = tensors.len();
            words.push(list.count() as u64);
            list.append_to(tensors, |present| words.push((present - first + words.len() - at - 2) as u64));
        }
        Value::Str(text) => push_bytes(text.as_bytes()),
        Value::CStr(text) => push_bytes(text.to_bytes()),
        Value::Bytes(bytes) => push_bytes(bytes),
        Value::Numbers(_, dtype, list) => {
            detail = dtype as u8;
            push_bytes(list.0);
        }
        Value::Scalar(scalar) => {
            detail = scalar.dtype() as u8;
            words.push(scalar_bits(scalar));
        }
        Value::DataType(dtype) => detail = dtype as u8,
        Value::ImplMode(mode) => words.push(mode as u64),
        _ => return false,
    }
    words[at] = Header::new(arg.kind(), detail, words.len() - at - 1).0;
    true
}
