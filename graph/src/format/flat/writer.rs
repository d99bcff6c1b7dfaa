//! Writes tables whose slots are known only at run time.

use flatbuffers::{FlatBufferBuilder, Push, UnionWIPOffset, WIPOffset, field_index_to_field_offset};

use crate::format::{Parsed, check_size};

/// What a table holds in one slot, or a vector in one element.
#[derive(Clone, Copy)]
pub(crate) enum Encoded {
    Absent,
    Byte(u8),
    Word(u32),
    Long(u64),
    Offset(WIPOffset<UnionWIPOffset>),
    Triple([u32; 3]),
}

impl Encoded {
    fn alignment(self) -> usize {
        match self {
            Self::Absent => 0,
            Self::Byte(_) => 1,
            Self::Word(_) | Self::Offset(_) | Self::Triple(_) => 4,
            Self::Long(_) => 8,
        }
    }
}

pub(crate) struct Writer(FlatBufferBuilder<'static>);

impl Writer {
    /// The buffer whose root is the table that `write` gives.
    pub(crate) fn run(write: impl FnOnce(&mut Self) -> Parsed<Encoded>) -> Parsed<Vec<u8>> {
        let mut writer = Self(FlatBufferBuilder::new());
        if let Encoded::Offset(root) = write(&mut writer)? {
            writer.0.finish_minimal(root);
        }
        writer.check_room(0)?;
        let (mut bytes, start) = writer.0.collapse();
        bytes.drain(..start);
        Ok(bytes)
    }

    /// Scalars are stored even when they have their default, which one early version of the schema needs.
    pub(crate) fn table(&mut self, slots: &[Encoded]) -> Parsed<Encoded> {
        self.check_room(0)?;
        let start = self.0.start_table();
        // The widest go first, so that there is no padding between them.
        for alignment in [8, 4, 1] {
            for (index, &slot) in slots.iter().enumerate().filter(|(_, slot)| slot.alignment() == alignment) {
                self.push_field(field_index_to_field_offset(index as u16), slot);
            }
        }
        Ok(Encoded::Offset(self.0.end_table(start).as_union_value()))
    }

    /// A union's member that is a struct of one scalar.
    pub(crate) fn boxed(&mut self, scalar: Encoded) -> Encoded {
        match scalar {
            Encoded::Byte(bits) => self.push(bits),
            Encoded::Word(bits) => self.push(bits),
            Encoded::Long(bits) => self.push(bits),
            other => other,
        }
    }

    pub(crate) fn string(&mut self, text: &str) -> Parsed<Encoded> {
        self.check_room(text.len())?;
        Ok(Encoded::Offset(self.0.create_string(text).as_union_value()))
    }

    pub(crate) fn vector<T: Push<Output: 'static>>(&mut self, elements: &[T]) -> Parsed<Encoded> {
        self.check_room(size_of_val(elements))?;
        Ok(Encoded::Offset(self.0.create_vector(elements).as_union_value()))
    }

    fn push(&mut self, scalar: impl Push) -> Encoded {
        Encoded::Offset(self.0.push(scalar).as_union_value())
    }

    fn push_field(&mut self, field: u16, slot: Encoded) {
        match slot {
            Encoded::Absent => {}
            Encoded::Byte(bits) => self.0.push_slot_always(field, bits),
            Encoded::Word(bits) => self.0.push_slot_always(field, bits),
            Encoded::Long(bits) => self.0.push_slot_always(field, bits),
            Encoded::Offset(offset) => self.0.push_slot_always(field, offset),
            // The buffer grows towards its start, so a struct's last member goes in first.
            Encoded::Triple([first, second, third]) => {
                self.0.push(third);
                self.0.push(second);
                self.0.push_slot_always(field, first);
            }
        }
    }

    /// The builder panics at 2 GiB, so the limit on files is kept as it grows.
    fn check_room(&self, more: usize) -> Parsed<()> {
        Ok(check_size(self.0.unfinished_data().len() + more)?)
    }
}
