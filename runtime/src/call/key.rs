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

use oparg_core::internal::{Value, entries, value};
use oparg_core::{Group, Kind, OpArg, OpArgContext};
use oparg_tensor::internal::{binding, mix, scalar_bits};
use oparg_tensor::{DataType, Error, ErrorKind, Geometry, Result, Tensor};

use crate::plan::bindings::{Bindings, BoundTensor};
use crate::plan::overlap::{self, Relation};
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

    #[inline(always)]
    pub(crate) fn fits(&self, tensor: &Tensor) -> bool {
        self.aligned == binding(tensor).aligned && self.geometry == *tensor.geometry()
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
const MAX_ARGUMENTS: usize = 1 << 20;

impl Header {
    pub(crate) const TENSOR: Self = Self(Kind::Tensor as u64);
    const ABSENT: u64 = 1 << 11;

    #[inline(always)]
    fn new(position: usize, kind: Kind, dtype_code: u8, payload_words: usize) -> Self {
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

    pub(crate) fn payload_words(self) -> usize {
        (self.0 >> 32) as usize
    }
}

/// Buffers that one call after another builds its key in.
#[derive(Default)]
pub(crate) struct Scratch {
    encoded: Vec<u64>,
    /// Only a live [`Probe`] reads these, and it borrows the context that they came from.
    tensors: Vec<*const Tensor>,
    relations: Vec<Relation>,
}

/// The key of a call, read from its arguments in place.
pub(crate) struct Probe<'c> {
    pub hash: u64,
    pub identity: usize,
    device: Device,
    starts: &'c [u32; 8],
    scratch: &'c mut Scratch,
}

/// The header of what only a planner may pass. No key has it.
const STAND_IN: u64 = 31;

impl<'c> Probe<'c> {
    /// Reads the key's parts into `scratch`, and the rest into `bindings`, which are empty.
    #[inline(always)]
    pub(crate) fn gather(
        identity: usize,
        device: Device,
        context: &'c OpArgContext<'_>,
        scratch: &'c mut Scratch,
        bindings: &mut Bindings,
    ) -> Self {
        let (args, starts) = entries(context);
        let Scratch { encoded, tensors, .. } = scratch;
        encoded.clear();
        tensors.clear();
        let mut hash = identity as u64;
        let mut rest = args;
        while let [arg, ..] = rest {
            if matches!(value(arg), Value::Tensor(_)) {
                rest = &rest[append_leading_tensors(rest, tensors)..];
                continue;
            }
            let position = args.len() - rest.len();
            rest = &rest[1..];
            match *value(arg) {
                Value::Scalar(scalar) if position < starts[Group::Input as usize + 1] as usize => {
                    encoded.push(Header::new(position, Kind::Scalar, scalar.dtype() as u8, 0).0);
                    bindings.scalars.push(scalar);
                }
                Value::Number(kind, dtype, bits) => {
                    encoded.extend([Header::new(position, kind, dtype as u8, 1).0, bits]);
                    hash = mix(hash, bits);
                }
                _ => hash = encode(position, arg, encoded, tensors, hash),
            }
        }

        if bindings.slots.capacity() < tensors.len() {
            bindings.slots = Vec::with_capacity(tensors.len());
        }
        let slots = bindings.slots.as_mut_ptr();
        for (index, &tensor) in tensors.iter().enumerate() {
            // SAFETY: the pointer was just taken from the context.
            let binding = binding(unsafe { &*tensor });
            hash = mix(hash, binding.fingerprint);
            // SAFETY: the capacity was just checked.
            unsafe { slots.add(index).write(BoundTensor::new(binding)) };
        }
        // SAFETY: the loop wrote this many, from the start.
        unsafe { bindings.slots.set_len(tensors.len()) };
        Self { hash: hash ^ hash >> 32, identity, device, starts, scratch }
    }

    #[inline(always)]
    fn tensors(&self) -> std::iter::Copied<std::slice::Iter<'_, &'c Tensor>> {
        let pointers = &self.scratch.tensors;
        // SAFETY: `gather` made the pointers from references into a context that is borrowed for `'c`.
        unsafe { std::slice::from_raw_parts(pointers.as_ptr().cast::<&Tensor>(), pointers.len()) }.iter().copied()
    }

    /// Whether this is `key`, which is of the same op. `order` is the caller's to keep between calls: see
    /// [`overlap::relate`].
    #[inline(always)]
    pub(crate) fn matches(&mut self, key: &Key, bindings: &Bindings, order: &mut Vec<u32>) -> bool {
        let same_call = self.device == key.device && *self.starts == key.starts;
        let encoded = &self.scratch.encoded;
        if !same_call || encoded.len() != key.encoded.len() || !encoded.is_empty() && *encoded != key.encoded {
            return false;
        }
        // Equal starts and encodings mean equally many tensors.
        for (tensor, known) in self.tensors().zip(&key.tensors) {
            if !known.fits(tensor) || is_stranger(tensor, self.device) {
                return false;
            }
        }
        key.has_overlaps_of(&bindings.slots, order, &mut self.scratch.relations)
    }

    /// The whole key, or the reason why no key can match these arguments.
    #[cold]
    pub(crate) fn into_key(self, op: &'static Op, bindings: &Bindings) -> Result<Box<Key>> {
        let Self { hash, identity, device, .. } = self;
        let (encoded, tensors) = (self.scratch.encoded.clone(), self.tensors().map(TensorKey::of).collect());
        if self.starts[Group::ALL.len()] as usize > MAX_ARGUMENTS || encoded.len() > u32::MAX as usize {
            return Err(Error::invalid("a call can have at most 2^20 arguments, of 32 GiB in all").context(op.name));
        }
        let mut at = 0;
        while let Some(&header) = encoded.get(at) {
            if header == STAND_IN {
                let message = "stand-ins and `Zeroed` lists are for a planner's launches, not for a call from outside";
                return Err(Error::new(ErrorKind::WrongType, message).context(op.name));
            }
            at += 1 + Header(header).payload_words();
        }
        let starts = *self.starts;
        let mut key = Box::new(Key {
            hash,
            op,
            identity,
            device,
            starts,
            encoded,
            tensors,
            first_written: 0,
            relations: Vec::new(),
        });
        if let Some((slot, tensor)) = self.tensors().enumerate().find(|(_, tensor)| is_stranger(tensor, device)) {
            return Err(key.refuse_device(slot, tensor));
        }
        let last_read = key.arguments().take(starts[Group::Output as usize] as usize).last();
        key.first_written = last_read.map_or(0, |argument| argument.slots.end);
        let geometry = |slot: usize| &key.tensors[slot].geometry;
        overlap::relate(&bindings.slots, geometry, key.first_written, &mut Vec::new(), &mut key.relations);
        Ok(key)
    }
}

/// Appends the tensors that `args` starts with, and counts them. A push for each would cost twice as much.
#[inline(always)]
fn append_leading_tensors(args: &[OpArg<'_>], tensors: &mut Vec<*const Tensor>) -> usize {
    tensors.reserve(args.len());
    let (len, mut count) = (tensors.len(), 0);
    let free = tensors.spare_capacity_mut().as_mut_ptr();
    while let Some(&Value::Tensor(tensor)) = args.get(count).map(value) {
        // SAFETY: there is room for every argument.
        unsafe { (*free.add(count)).write(tensor) };
        count += 1;
    }
    // SAFETY: the loop wrote this many more.
    unsafe { tensors.set_len(len + count) };
    count
}

/// Whether a tensor is on another device. One without storage is on none.
#[inline(always)]
pub(crate) fn is_stranger(tensor: &Tensor, device: Device) -> bool {
    let own = binding(tensor).device;
    if own == device.id() {
        return false;
    }
    std::hint::cold_path();
    own != 0
}

impl Key {
    /// Whether tensors of this key's geometries, at these addresses, overlap as the key says.
    #[inline(always)]
    pub(crate) fn has_overlaps_of(
        &self,
        slots: &[BoundTensor],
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
        size_of_val(&*self.encoded)
            + size_of_val(&*self.tensors)
            + 2 * size_of_val(&*self.relations)
            + 4 * self.tensors.len()
    }
}

/// Adds the less common kinds to a key and its hash.
#[inline(never)]
fn encode(
    position: usize,
    arg: &OpArg<'_>,
    encoded: &mut Vec<u64>,
    tensors: &mut Vec<*const Tensor>,
    hash: u64,
) -> u64 {
    let at = encoded.len();
    if arg.is_absent() {
        encoded.push(Header::new(position, arg.kind(), 0, 0).0 | Header::ABSENT);
        return mix(hash, position as u64 + 1);
    }
    encoded.push(STAND_IN);
    let mut push_bytes = |bytes: &[u8]| {
        let (whole, rest) = bytes.as_chunks();
        encoded.push(bytes.len() as u64);
        encoded.extend(whole.iter().map(|&word| u64::from_le_bytes(word)));
        encoded.push(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    };
    let mut dtype_code = 0;
    match *value(arg) {
        // Its length, then the index of each hole.
        Value::Tensors(list) => {
            let first = tensors.len();
            encoded.push(list.count() as u64);
            list.append_to(tensors, |present| encoded.push((present - first + encoded.len() - at - 2) as u64));
        }
        Value::Str(text) => push_bytes(text.as_bytes()),
        Value::CStr(text) => push_bytes(text.to_bytes()),
        Value::Bytes(bytes) => push_bytes(bytes),
        Value::Numbers(_, dtype, list) => {
            dtype_code = dtype as u8;
            push_bytes(list.0);
        }
        Value::Scalar(scalar) => {
            dtype_code = scalar.dtype() as u8;
            encoded.push(scalar_bits(scalar));
        }
        Value::DataType(dtype) => dtype_code = dtype as u8,
        Value::ImplMode(mode) => encoded.push(mode as u64),
        Value::MemoryFormat(format) => encoded.push(format as u64),
        _ => return hash,
    }
    encoded[at] = Header::new(position, arg.kind(), dtype_code, encoded.len() - at - 1).0;
    encoded[at..].iter().fold(hash, |hash, &word| mix(hash, word))
}
