//! A key read back: its arguments, their names, and how it differs from another.

use std::ops::Range;

use oparg_core::internal::Numbers;
use oparg_core::{Group, Kind};
use oparg_tensor::internal::{Label, VECTOR_ALIGNMENT, scalar_from_bits};
use oparg_tensor::{Error, Tensor};

use super::key::{Header, Key};
use crate::plan::overlap::Relation;

/// One argument of a key.
pub(crate) struct Argument<'k> {
    pub group: Group,
    pub index: usize,
    pub header: Header,
    pub payload: &'k [u64],
    /// The slots of its tensors.
    pub slots: Range<usize>,
    /// Its place among the scalar inputs, if it is one.
    pub scalar: Option<usize>,
}

impl Argument<'_> {
    /// The position in the list of each of its slots; `None` for a plain tensor.
    pub(crate) fn elements(&self) -> impl Iterator<Item = (usize, Option<usize>)> {
        let is_list = self.header.kind() == Kind::TensorList;
        let holes = self.holes();
        let positions = (0..).filter(move |position| holes.binary_search(position).is_err());
        self.slots.clone().zip(positions.map(move |position| is_list.then_some(position as usize)))
    }

    /// As [`Self::elements`] for one slot, in a time that does not grow with the list.
    fn element(&self, slot: usize) -> Option<usize> {
        let skip = |position: usize, &hole: &u64| position + usize::from(hole as usize <= position);
        (self.header.kind() == Kind::TensorList).then(|| self.holes().iter().fold(slot - self.slots.start, skip))
    }

    fn holes(&self) -> &[u64] {
        self.payload.get(1..).unwrap_or_default()
    }

    fn value(&self) -> String {
        let (header, kind) = (self.header, self.header.kind());
        let bytes = || &bytemuck::cast_slice::<u64, u8>(&self.payload[1..])[..self.payload[0] as usize];
        match (kind, self.payload) {
            _ if header.is_absent() => format!("an absent {kind}"),
            (Kind::Tensor, _) => "a tensor".into(),
            (Kind::TensorList, [len]) => format!("a list of {len} tensors"),
            (Kind::TensorList, [len, holes @ ..]) => format!("a list of {len} tensors with holes at {holes:?}"),
            (Kind::Scalar, []) => format!("a scalar of dtype {}", header.dtype()),
            (Kind::DataType, _) => header.dtype().to_string(),
            (Kind::ImplMode, &[mode]) => ["default", "high performance", "high precision"][mode as usize].into(),
            (Kind::MemoryFormat, &[format]) => ["contiguous", "preserve"][format as usize].into(),
            (Kind::String, _) => format!("{:?}", String::from_utf8_lossy(bytes())),
            (Kind::Bytes, _) => format!("the bytes {:02x?}", bytes()),
            (_, &[bits]) => format!("the {kind} {:?}", scalar_from_bits(header.dtype(), bits)),
            _ => format!("the {kind} {:?}", Numbers(bytes()).iter(header.dtype()).collect::<Vec<_>>()),
        }
    }
}

impl Key {
    pub(crate) fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        let (mut encoded, mut slot, mut scalars, mut group) = (&self.encoded[..], 0, 0, 0);
        (0..self.starts[Group::ALL.len()]).map(move |position| {
            while position >= self.starts[group + 1] {
                group += 1;
            }
            let (mut header, mut payload) = (Header::TENSOR, &[][..]);
            if let [first, rest @ ..] = encoded
                && Header(*first).position() == position
            {
                header = Header(*first);
                (payload, encoded) = rest.split_at(header.payload_words());
            }
            let (tensors, is_scalar) = match header.kind() {
                _ if header.is_absent() => (0, false),
                Kind::Tensor => (1, false),
                Kind::TensorList => (header.list_tensors(payload), false),
                kind => (0, kind == Kind::Scalar && payload.is_empty()),
            };
            slot += tensors;
            scalars += usize::from(is_scalar);
            let index = (position - self.starts[group]) as usize;
            Argument {
                group: Group::ALL[group],
                index,
                header,
                payload,
                slots: slot - tensors..slot,
                scalar: is_scalar.then(|| scalars - 1),
            }
        })
    }

    /// The name of the tensor in a slot.
    #[cold]
    pub(crate) fn label(&self, slot: usize) -> Label {
        let Some(argument) = self.arguments().find(|argument| argument.slots.contains(&slot)) else {
            return Label("an output", None);
        };
        self.op.label(argument.group, argument.index, argument.element(slot))
    }

    fn overlap(&self, slot: usize) -> String {
        match self.relations.get(slot).copied().unwrap_or_default().decode() {
            None => "apart from the outputs".into(),
            Some((output, true)) => format!("the same view as {}", self.label(output)),
            Some((_, false)) => "overlapping an output".into(),
        }
    }

    /// Each way in which `new` differs from this key of the same op.
    pub(crate) fn differences(&self, new: &Key) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare = |what: &dyn Fn() -> String, old: String, new: String| {
            if old != new {
                found.push(format!("{} changed from {old} to {new}", what()));
            }
        };
        compare(&|| "the device".into(), self.device.to_string(), new.device.to_string());
        for (group, name) in Group::ALL.iter().enumerate() {
            let [old, new] = [self, new].map(|key| (key.starts[group + 1] - key.starts[group]).to_string());
            compare(&|| format!("the number of {name} arguments"), old, new);
        }
        for (was, is) in self.arguments().zip(new.arguments()).filter(|_| self.starts == new.starts) {
            let name = |element| match was.group {
                Group::Input | Group::Output | Group::Attr => self.op.label(was.group, was.index, element).to_string(),
                group => format!("{group} {}", was.index),
            };
            let (old_value, new_value) = (was.value(), is.value());
            // Two NaNs print alike.
            let bits = if old_value == new_value && was.payload != is.payload { " with other bits" } else { "" };
            compare(&|| name(None), old_value, new_value + bits);
            for ((old_slot, element), new_slot) in was.elements().zip(is.slots) {
                let (old, now) = (&self.tensors[old_slot], &new.tensors[new_slot]);
                let is_same = old.geometry == now.geometry && old.aligned == now.aligned;
                if is_same && self.relations.is_empty() && new.relations.is_empty() {
                    continue;
                }
                let alignment =
                    |aligned| format!("{}aligned to {VECTOR_ALIGNMENT} bytes", if aligned { "" } else { "not " });
                let [old_geometry, new_geometry] = [old, now].map(|tensor| tensor.geometry);
                let part = |part: &'static str| move || format!("the {part} of {}", name(element));
                compare(&part("dtype"), old_geometry.dtype().to_string(), new_geometry.dtype().to_string());
                compare(&part("dims"), format!("{:?}", old_geometry.dims()), format!("{:?}", new_geometry.dims()));
                if old_geometry.dims() == new_geometry.dims()
                    || !(old_geometry.is_contiguous() && new_geometry.is_contiguous())
                {
                    compare(
                        &part("strides"),
                        format!("{:?}", old_geometry.strides()),
                        format!("{:?}", new_geometry.strides()),
                    );
                }
                compare(&|| name(element), alignment(old.aligned), alignment(now.aligned));
                compare(&|| name(element), self.overlap(old_slot), new.overlap(new_slot));
            }
        }
        found
    }

    /// The error for a rebind to arguments whose key is `new`.
    #[cold]
    pub(crate) fn refuse_change(&self, new: &Key) -> Error {
        Error::invalid(format!(
            "{}: a rebind must keep the plan's key, but {}",
            self.op.name,
            summary(self.differences(new))
        ))
    }

    #[cold]
    pub(crate) fn refuse_overlaps(&self, relations: &[Relation]) -> Error {
        self.refuse_change(&Key { relations: relations.into(), ..self.clone() })
    }

    #[cold]
    pub(crate) fn refuse_device(&self, slot: usize, tensor: &Tensor) -> Error {
        let found = tensor.device_name().unwrap_or_default();
        Error::invalid(format!(
            "{}: {} is on {found}, but the call is for {}",
            self.op.name,
            self.label(slot),
            self.device
        ))
    }
}

/// The first few differences, as one line.
pub(super) fn summary(mut differences: Vec<String>) -> String {
    const SHOWN: usize = 4;
    if differences.len() > SHOWN {
        let more = differences.split_off(SHOWN).len();
        differences.push(format!("and {more} more"));
    }
    differences.join("; ")
}
