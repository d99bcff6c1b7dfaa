//! Reads a FlatBuffer, putting every byte through the `flatbuffers` crate's verifier first.

use bytemuck::Pod;
use flatbuffers::{InvalidFlatbuffer, Verifiable, Verifier, VerifierOptions, field_index_to_field_offset};

use super::Flat;
use crate::format::{Fault, Parsed, Within, check_size};
use crate::limits::{self, MAX_EXPANSION, MAX_FILE_BYTES};

/// Lets a tiny file share as much as it likes.
const FREE_EXPANSION: usize = 64 << 10;

impl From<InvalidFlatbuffer> for Fault {
    fn from(error: InvalidFlatbuffer) -> Self {
        match error {
            InvalidFlatbuffer::ApparentSizeTooLarge => too_shared(),
            _ => damaged(error.to_string().lines().next().unwrap_or_default().trim_end_matches('.')),
        }
    }
}

fn damaged(cause: &str) -> Fault {
    Fault::new(format!("the FlatBuffer is cut short or damaged: {cause}"))
}

fn too_shared() -> Fault {
    Fault::new(format!("the FlatBuffer's shared offsets expand it past the limit of {MAX_EXPANSION} times its size"))
}

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    verifier: Verifier<'a, 'a>,
    /// The memory left for lists and nodes, which can take far more than the bytes that the verifier counts.
    room: usize,
}

/// Where each of a table's first slots is, if it is there.
pub(crate) struct Table(Vec<Option<usize>>);

impl Table {
    pub(crate) fn slot(&self, slot: usize) -> Option<usize> {
        self.0[slot]
    }
}

impl<'a> Reader<'a> {
    /// Runs `read`, which finds the root table's offset at position 0.
    pub(crate) fn run<T>(bytes: &[u8], read: impl FnOnce(&mut Reader, usize) -> Parsed<T>) -> Parsed<T> {
        check_size(bytes.len())?;
        // The verifier counts bytes each time they are visited, which bounds the time and the strings.
        let max_apparent_size = (bytes.len() * MAX_EXPANSION + FREE_EXPANSION).min(4 * MAX_FILE_BYTES);
        let options = VerifierOptions { max_apparent_size, max_tables: usize::MAX, ..VerifierOptions::default() };
        read(&mut Reader { bytes, verifier: Verifier::new(&options, bytes), room: max_apparent_size }, 0)
    }

    pub(crate) fn reserve(&mut self, bytes: usize) -> Parsed<()> {
        self.room = self.room.checked_sub(bytes).ok_or_else(too_shared)?;
        Ok(())
    }

    pub(crate) fn scalar<T: Pod>(&mut self, at: usize) -> Parsed<T> {
        self.verifier.in_buffer::<T>(at)?;
        Ok(bytemuck::pod_read_unaligned(&self.bytes[at..at + size_of::<T>()]))
    }

    /// Where the offset at `at` points.
    pub(crate) fn follow(&mut self, at: usize) -> Parsed<usize> {
        match self.verifier.get_uoffset(at)? {
            0 => Err(damaged("an offset is 0")),
            offset => Ok(at + offset as usize),
        }
    }

    /// The table that the offset at `at` points to. Slots past `slots` belong to newer schemas, and are skipped.
    pub(crate) fn table(&mut self, at: usize, slots: usize) -> Parsed<Table> {
        let start = self.follow(at)?;
        if self.scalar::<i32>(start)? == 0 {
            return Err(damaged("a table has no vtable"));
        }
        let mut table = self.verifier.visit_table(start)?;
        let mut positions = Vec::with_capacity(slots);
        for slot in 0..slots {
            positions.push(table.deref(field_index_to_field_offset(slot as u16))?);
        }
        table.finish();
        Ok(Table(positions))
    }

    pub(crate) fn optional<T: Flat>(&mut self, table: &Table, slot: usize, name: &str) -> Parsed<Option<T>> {
        table.slot(slot).map(|at| T::read(self, at)).transpose().at_key(name)
    }

    pub(crate) fn field<T: Flat + Default>(&mut self, table: &Table, slot: usize, name: &str) -> Parsed<T> {
        self.optional(table, slot, name).map(Option::unwrap_or_default)
    }

    /// The union whose tag is in `slot`, unless the tag is 0. `read` gets the tag and the place of its offset.
    pub(crate) fn union<T>(
        &mut self,
        table: &Table,
        slot: usize,
        name: &str,
        read: impl FnOnce(&mut Self, u8, usize) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        match (self.field(table, slot, name)?, table.slot(slot + 1)) {
            (0, _) => Ok(None),
            (tag, Some(at)) => read(self, tag, at).map(Some),
            (_, None) => Err(damaged("a union has a tag but no value")),
        }
        .at_key(name)
    }

    pub(crate) fn string(&mut self, at: usize) -> Parsed<String> {
        let start = self.follow(at)?;
        <&str>::run_verifier(&mut self.verifier, start)?;
        Ok(String::from_utf8_lossy(self.bytes(at)?).into_owned())
    }

    /// A vector of bytes, in place.
    pub(crate) fn bytes(&mut self, at: usize) -> Parsed<&'a [u8]> {
        let (start, length) = self.extent(at, 1)?;
        Ok(&self.bytes[start..start + length])
    }

    pub(crate) fn vector<T: Flat>(&mut self, at: usize) -> Parsed<Vec<T>> {
        let (start, length) = self.extent(at, T::SIZE)?;
        limits::check(length, T::MAX_COUNT, "entries")?;
        self.reserve(length * size_of::<T>())?;
        let mut elements = Vec::with_capacity(length);
        for index in 0..length {
            elements.push(T::read(self, start + index * T::SIZE).at_index(index)?);
        }
        Ok(elements)
    }

    /// A vector's start and length. Its alignment is left to each element, as C++ does not align an empty one.
    fn extent(&mut self, at: usize, element_size: usize) -> Parsed<(usize, usize)> {
        let header = self.follow(at)?;
        let start = header + size_of::<u32>();
        let length = self.verifier.get_uoffset(header)? as usize;
        self.verifier.range_in_buffer(start, length * element_size)?;
        Ok((start, length))
    }
}
