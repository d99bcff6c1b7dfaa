//! Where each lane's access goes, and making it.

use crate::isa::Context;
use crate::isa::rules::Type;
use crate::isa::source::Uniform;
use crate::memory::{Access, PRIVATE_BASE, SHARED_BASE, within};
use crate::syntax::Syntax;
use crate::wave::Wave;

#[derive(Clone, Copy)]
pub(super) enum Location {
    Global(u64),
    Shared(u32),
    Private(u32),
    /// Only so many bytes are within the buffer. The rest read as zero, and are not written.
    Clipped(u64, usize),
}

#[derive(Clone, Copy)]
enum Form {
    /// A pair of vector registers, which may point into an aperture.
    Flat(usize),
    Global(usize),
    /// A pair of scalar registers, and a vector register to add.
    Based(usize, usize),
    Scratch(Option<usize>, Uniform),
    Shared(usize),
    Buffer(Buffer),
}

#[derive(Clone, Copy)]
struct Buffer {
    /// The first of the four scalar registers that describe it.
    resource: usize,
    index: Option<usize>,
    offset: Option<usize>,
    /// An offset that is not checked against its size.
    unchecked: Uniform,
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    form: Form,
    pub offset: i64,
}

impl Address {
    /// `vector` is the index of the operand that has each lane's part. The scalar parts come last.
    pub(super) fn new(space: &str, vector: usize, syntax: &Syntax<'_>) -> Option<Self> {
        let last = syntax.operands.len().checked_sub(1)?;
        let uniform = || Uniform::new(syntax.operand(last)?, Type::Word);
        let register = syntax.vector(vector);
        let form = match (space, syntax.scalar(last)) {
            ("flat", _) => Form::Flat(register?),
            ("global", Some(base)) => Form::Based(base, register?),
            ("global", None) => Form::Global(register?),
            ("scratch", _) => Form::Scratch(register, uniform().unwrap_or(Uniform::Constant(0))),
            ("ds", _) => Form::Shared(register?),
            ("buffer", _) => {
                let index = register.filter(|_| syntax.has("idxen"));
                let offset = register.filter(|_| syntax.has("offen")).map(|first| first + usize::from(index.is_some()));
                Form::Buffer(Buffer { resource: syntax.scalar(vector + 1)?, index, offset, unchecked: uniform()? })
            }
            _ => return None,
        };
        Some(Self { form, offset: syntax.number("offset").unwrap_or(0) })
    }

    #[inline(always)]
    pub(super) fn locate(&self, wave: &Wave, lane: usize, bytes: usize) -> Location {
        let word = |register: usize| wave.vector[register][lane];
        let offset = self.offset as u64;
        match self.form {
            Form::Global(register) => Location::Global(wave.lane_pair(register, lane).wrapping_add(offset)),
            Form::Based(base, register) => {
                Location::Global(wave.pair(base).wrapping_add(word(register).into()).wrapping_add(offset))
            }
            Form::Shared(register) => Location::Shared(word(register).wrapping_add(offset as u32)),
            Form::Scratch(register, base) => {
                Location::Private(register.map_or(0, word).wrapping_add(base.read(wave).wrapping_add(offset) as u32))
            }
            Form::Flat(register) => {
                let start = wave.lane_pair(register, lane);
                let address = start.wrapping_add(offset);
                match start >> 32 << 32 {
                    SHARED_BASE => Location::Shared(address as u32),
                    PRIVATE_BASE => Location::Private(address as u32),
                    _ => Location::Global(address),
                }
            }
            Form::Buffer(ref buffer) => buffer.locate(wave, lane, offset as u32, bytes),
        }
    }
}

impl Buffer {
    fn locate(&self, wave: &Wave, lane: usize, offset: u32, bytes: usize) -> Location {
        let word = |register: Option<usize>| register.map_or(0, |register| wave.vector[register][lane]);
        let (first, records) = (wave.pair(self.resource), u64::from(wave.scalar[self.resource + 2]));
        let (offset, unchecked) = (word(self.offset).wrapping_add(offset), self.unchecked.read(wave));
        if first == PRIVATE_BASE {
            // gfx90a's scratch memory. Its scalar offset counts the bytes of all lanes.
            return Location::Private(offset.wrapping_add((unchecked / wave.size as u64) as u32));
        }
        let (base, stride) = (first & ((1 << 48) - 1), first >> 48 & 0x3fff);
        let (index, offset) = (u64::from(word(self.index)), u64::from(offset));
        let address = base + unchecked + index * stride + offset;
        let room = match (stride, self.index) {
            (0, _) | (_, None) => (records * stride.max(1)).saturating_sub(offset) as usize,
            _ if index < records => bytes,
            _ => 0,
        };
        if room >= bytes { Location::Global(address) } else { Location::Clipped(address, room / 4 * 4) }
    }
}

/// The bytes at `offset` of a lane's scratch memory.
pub(super) fn private(
    wave: &mut Wave,
    lane: usize,
    offset: u32,
    bytes: usize,
    access: Access,
) -> Result<&mut [u8], String> {
    let start = within(offset, bytes, wave.private_size, access, "scratch")?;
    Ok(&mut wave.private[lane * wave.private_size + start..][..bytes])
}

impl Context<'_> {
    #[inline(always)]
    pub(super) fn read(&mut self, wave: &mut Wave, lane: usize, at: Location, to: &mut [u8]) -> Result<(), String> {
        match at {
            Location::Global(address) => self.read_global(address, to),
            Location::Shared(offset) => self.shared.read(wave.index, offset, to),
            Location::Private(offset) => {
                private(wave, lane, offset, to.len(), Access::Read).map(|from| to.copy_from_slice(from))
            }
            Location::Clipped(_, 0) => Ok(()),
            Location::Clipped(address, bytes) => self.read_global(address, &mut to[..bytes]),
        }
    }

    #[inline(always)]
    pub(super) fn write(&mut self, wave: &mut Wave, lane: usize, at: Location, from: &[u8]) -> Result<(), String> {
        match at {
            Location::Global(address) => self.write_global(address, from),
            Location::Shared(offset) => self.shared.write(wave.index, offset, from),
            Location::Private(offset) => {
                private(wave, lane, offset, from.len(), Access::Write).map(|to| to.copy_from_slice(from))
            }
            Location::Clipped(_, 0) => Ok(()),
            Location::Clipped(address, bytes) => self.write_global(address, &from[..bytes]),
        }
    }

    #[inline(always)]
    fn read_global(&mut self, address: u64, to: &mut [u8]) -> Result<(), String> {
        let from = self.global.pointer(address, to.len(), Access::Read)?;
        // SAFETY: the range is within bounds, which the dispatch's caller vouches for.
        unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from, to.len()) };
        Ok(())
    }

    #[inline(always)]
    fn write_global(&mut self, address: u64, from: &[u8]) -> Result<(), String> {
        let to = self.global.pointer(address, from.len(), Access::Write)?;
        // SAFETY: as above.
        unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        Ok(())
    }
}
