//! Reading a call's [key](super::key) from its arguments, without allocating.

use oparg_core::internal::{Tensors, Value, entries, value};
use oparg_core::{Group, Kind, OpArg, OpArgContext};
use oparg_tensor::internal::{Storage, binding, mix, scalar_bits};
use oparg_tensor::{Error, ErrorKind, Result, Tensor};

use super::key::{Header, Key, MAX_ARGUMENTS, TensorKey, is_stranger};
use crate::plan::bindings::{Bindings, BoundTensor};
use crate::plan::overlap::{self, Relation};
use crate::{Device, Op};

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
    /// The bits of the streams that every tensor's storage has.
    pub stamps: u64,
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
        scratch.encoded.clear();
        scratch.tensors.clear();
        assert!(bindings.slots.is_empty());
        let mut totals = Totals { hash: identity as u64, stamps: u64::MAX };
        let count = append_leading_tensors(args, &mut scratch.tensors, &mut bindings.slots, &mut totals);
        if count < args.len() {
            totals = append_rest(context, count, scratch, bindings, totals);
        }
        let Totals { hash, stamps } = totals;
        Self { hash: hash ^ hash >> 32, stamps, identity, device, starts, scratch }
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
        if self.scratch.tensors.len() != key.tensors.len() {
            return false;
        }
        for (tensor, known) in self.tensors().zip(&key.tensors) {
            if !known.fits(tensor, self.device) {
                return false;
            }
        }
        key.has_overlaps_of(&bindings.slots, order, &mut self.scratch.relations)
    }

    /// The whole key, or the reason why no key can match these arguments.
    #[inline(always)]
    pub(crate) fn into_key(self, op: &'static Op, bindings: &Bindings) -> Result<Box<Key>> {
        // With a copy made here, a hit keeps the probe in registers.
        let Self { hash, stamps, identity, device, starts, scratch } = self;
        Self { hash, stamps, identity, device, starts, scratch }.make_key(op, bindings)
    }

    #[cold]
    fn make_key(self, op: &'static Op, bindings: &Bindings) -> Result<Box<Key>> {
        let Self { hash, identity, device, .. } = self;
        let encoded = self.scratch.encoded.clone();
        let tensors = self.tensors().map(TensorKey::of).collect();
        if self.starts[Group::ALL.len()] as usize > MAX_ARGUMENTS || encoded.len() > u32::MAX as usize {
            return Err(Error::invalid("a call can have at most 2^20 arguments, of 32 GiB in all").context(op.name));
        }
        let first_output = self.starts[Group::Output as usize];
        // Each argument is one tensor unless a header says otherwise.
        let (mut first_written, mut rest) = (first_output as usize, &encoded[..]);
        while let Some(&header) = rest.split_off_first() {
            if header == STAND_IN {
                let message = "stand-ins and `Zeroed` lists are for a planner's launches, not for a call from outside";
                return Err(Error::new(ErrorKind::WrongType, message).context(op.name));
            }
            let payload = rest.split_off(..Header(header).payload_words()).unwrap_or_default();
            if Header(header).position() < first_output {
                first_written = first_written + Header(header).list_tensors(payload) - 1;
            }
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
            first_written,
            relations: Vec::new(),
        });
        if let Some((slot, tensor)) = self.tensors().enumerate().find(|(_, tensor)| is_stranger(tensor, device)) {
            return Err(key.refuse_device(slot, tensor));
        }
        if !overlap::are_plainly_apart(&bindings.slots, first_written) {
            let geometry = |slot: usize| &key.tensors[slot].geometry;
            overlap::relate(&bindings.slots, geometry, first_written, &mut Vec::new(), &mut key.relations);
        }
        Ok(key)
    }
}

/// See the fields of [`Probe`].
#[derive(Clone, Copy)]
struct Totals {
    hash: u64,
    stamps: u64,
}

/// Appends the arguments from `position` on.
#[inline(never)]
fn append_rest(
    context: &OpArgContext<'_>,
    mut position: usize,
    Scratch { encoded, tensors, .. }: &mut Scratch,
    Bindings { slots, scalars }: &mut Bindings,
    mut totals: Totals,
) -> Totals {
    let (args, starts) = entries(context);
    while let Some(arg) = args.get(position) {
        match *value(arg) {
            Value::Tensor(_) => {
                position += append_leading_tensors(&args[position..], tensors, slots, &mut totals);
                continue;
            }
            Value::Scalar(scalar) if position < starts[Group::Input as usize + 1] as usize => {
                encoded.push(Header::new(position, Kind::Scalar, scalar.dtype() as u8, 0).0);
                scalars.push(scalar);
            }
            Value::Number(kind, dtype, bits) => {
                encoded.extend([Header::new(position, kind, dtype as u8, 1).0, bits]);
                totals.hash = mix(totals.hash, bits);
            }
            Value::Tensors(list) => {
                totals = append_list(list, tensors, slots, totals);
                totals.hash = encode(position, arg, encoded, totals.hash);
            }
            _ => totals.hash = encode(position, arg, encoded, totals.hash),
        }
        position += 1;
    }
    totals
}

/// Appends the tensors that `args` starts with, and counts them.
#[inline(always)]
fn append_leading_tensors(
    args: &[OpArg<'_>],
    tensors: &mut Vec<*const Tensor>,
    slots: &mut Vec<BoundTensor>,
    totals: &mut Totals,
) -> usize {
    let tensor_at = |index| if let Value::Tensor(tensor) = *value(&args[index]) { Some(tensor) } else { None };
    append(args.len(), tensor_at, tensors, slots, totals)
}

#[inline(never)]
fn append_list(
    list: Tensors<'_>,
    tensors: &mut Vec<*const Tensor>,
    slots: &mut Vec<BoundTensor>,
    mut totals: Totals,
) -> Totals {
    match list {
        Tensors::Owned(list) => append(list.len(), |index| list.get(index), tensors, slots, &mut totals),
        Tensors::Borrowed(list) => append(list.len(), |index| Some(list[index]), tensors, slots, &mut totals),
        _ => {
            let mut present = (0..list.count()).filter_map(|index| list.at(index));
            append(list.count(), |_| present.next(), tensors, slots, &mut totals)
        }
    };
    totals
}

/// Appends at most `most` tensors, up to the first `None`, and counts them. A push for each would cost twice as much.
#[inline(always)]
fn append<'t>(
    most: usize,
    mut tensor_at: impl FnMut(usize) -> Option<&'t Tensor>,
    tensors: &mut Vec<*const Tensor>,
    slots: &mut Vec<BoundTensor>,
    totals: &mut Totals,
) -> usize {
    let (tensors_before, slots_before, mut count) = (tensors.len(), slots.len(), 0);
    tensors.reserve(most);
    slots.reserve(most);
    // SAFETY: both lists have room for `most` more, and their new elements are written in order.
    unsafe {
        let (new_tensors, new_slots) = (tensors.as_mut_ptr().add(tensors_before), slots.as_mut_ptr().add(slots_before));
        while count < most
            && let Some(tensor) = tensor_at(count)
        {
            let slot = BoundTensor::new(binding(tensor));
            totals.stamps &= slot.storage.as_ref().map_or(0, Storage::streams);
            totals.hash = mix(totals.hash, binding(tensor).fingerprint);
            new_tensors.add(count).write(tensor);
            new_slots.add(count).write(slot);
            count += 1;
        }
        tensors.set_len(tensors_before + count);
        slots.set_len(slots_before + count);
    }
    count
}

/// Adds the less common kinds to a key and its hash.
#[inline(never)]
fn encode(position: usize, arg: &OpArg<'_>, encoded: &mut Vec<u64>, hash: u64) -> u64 {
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
        Value::Tensors(list @ (Tensors::Owned(_) | Tensors::Borrowed(_))) => encoded.push(list.count() as u64),
        Value::Tensors(list) => {
            encoded.push(list.count() as u64);
            encoded.extend((0..list.count()).filter(|&index| list.at(index).is_none()).map(|hole| hole as u64));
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
