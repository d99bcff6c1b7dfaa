//! Loads and stores.

use super::address::{Address, Location};
use crate::isa::source::Field;
use crate::isa::{Action, Context};
use crate::syntax::Syntax;
use crate::wave::{M0, Step, Stop, Wave, lanes};

/// What a lane moves, and which of its registers' bits.
#[derive(Clone, Copy)]
struct Data {
    register: usize,
    bytes: usize,
    is_signed: bool,
    /// For less than a word: all of the register, or the half that a `d16` form names.
    field: Field,
}

impl Data {
    /// `kind` ends the instruction's name, as in `dwordx2` or `d16_hi_u8`.
    fn new(kind: &str, register: usize) -> Option<Self> {
        let field = if kind.contains("d16") { Field::half(kind.contains("hi")) } else { Field::WHOLE };
        let size: String = kind.split('_').filter(|part| !matches!(*part, "d16" | "hi")).collect();
        let bytes = match &*size {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "dwordx2" | "b64" => 8,
            "dwordx3" | "b96" => 12,
            "dwordx4" | "b128" => 16,
            _ => return None,
        };
        Some(Self { register, bytes, is_signed: matches!(&*size, "sbyte" | "sshort" | "i8" | "i16"), field })
    }

    #[inline(always)]
    fn put<const BYTES: usize>(&self, wave: &mut Wave, lane: usize, bytes: &[u8; 16]) {
        let words = bytes.as_chunks::<4>().0;
        if BYTES < 4 {
            let value =
                Field { shift: 0, bits: 8 * BYTES as u32 }.extract(u32::from_le_bytes(words[0]), self.is_signed);
            let word = &mut wave.vector[self.register][lane];
            *word = *word & !self.field.mask() | value << self.field.shift & self.field.mask();
        }
        for (register, word) in wave.vector[self.register..][..BYTES / 4].iter_mut().zip(words) {
            register[lane] = u32::from_le_bytes(*word);
        }
    }

    #[inline(always)]
    fn get<const BYTES: usize>(&self, wave: &Wave, lane: usize) -> [u8; 16] {
        let mut bytes = [0; 16];
        for (register, word) in wave.vector[self.register..][..BYTES.div_ceil(4)].iter().zip(bytes.as_chunks_mut().0) {
            *word = (register[lane] >> self.field.shift).to_le_bytes();
        }
        bytes
    }
}

pub(super) fn bind(space: &str, kind: &str, stores: bool, syntax: &Syntax<'_>) -> Option<Action> {
    if kind.starts_with("2addr") {
        return bind_two(kind, stores, syntax);
    }
    if kind.starts_with("lds_") || syntax.has("lds") {
        return into_shared(Address::new(space, 0, syntax)?, Data::new(kind.trim_start_matches("lds_"), 0)?);
    }
    let address_is_first = stores && space != "buffer";
    let address = Address::new(space, usize::from(!address_is_first), syntax)?;
    by_size([(address, Data::new(kind, syntax.vector(usize::from(address_is_first))?)?)], stores)
}

/// The shared-memory instructions that have two offsets, which count elements.
pub(super) fn bind_two(name: &str, stores: bool, syntax: &Syntax<'_>) -> Option<Action> {
    let kind = name.rsplit_once('_')?.1;
    let part = |index: usize, modifier| {
        let mut data = Data::new(kind, syntax.vector(if stores { 1 + index } else { 0 })?)?;
        if !stores {
            data.register += index * data.bytes / 4;
        }
        let stride = data.bytes as i64 * if name.contains("st64") || name.contains("stride64") { 64 } else { 1 };
        let mut address = Address::new("ds", usize::from(!stores), syntax)?;
        address.offset = syntax.number(modifier).unwrap_or(0) * stride;
        Some((address, data))
    };
    by_size([part(0, "offset0")?, part(1, "offset1")?], stores)
}

fn by_size<const PARTS: usize>(parts: [(Address, Data); PARTS], stores: bool) -> Option<Action> {
    fn sized<const BYTES: usize, const PARTS: usize>(parts: [(Address, Data); PARTS], stores: bool) -> Option<Action> {
        if stores {
            Some(Box::new(move |wave, context| store::<BYTES>(&parts, wave, context)))
        } else {
            Some(Box::new(move |wave, context| load::<BYTES, PARTS>(&parts, wave, context)))
        }
    }
    match (parts[0].1.bytes, PARTS) {
        (1, 1) => sized::<1, PARTS>(parts, stores),
        (2, 1) => sized::<2, PARTS>(parts, stores),
        (4, _) => sized::<4, PARTS>(parts, stores),
        (8, _) => sized::<8, PARTS>(parts, stores),
        (12, 1) => sized::<12, PARTS>(parts, stores),
        (16, 1) => sized::<16, PARTS>(parts, stores),
        _ => None,
    }
}

fn load<const BYTES: usize, const PARTS: usize>(
    parts: &[(Address, Data); PARTS],
    wave: &mut Wave,
    context: &mut Context<'_>,
) -> Step {
    for lane in lanes(wave.exec()) {
        // All parts are read before any is put, since the address may be in one of their registers.
        let mut values = [[0; 16]; PARTS];
        for ((address, _), value) in parts.iter().zip(&mut values) {
            let location = address.locate(wave, lane, BYTES);
            context.read(wave, lane, location, &mut value[..BYTES]).map_err(|what| Stop::fault(Some(lane), what))?;
        }
        for ((_, data), value) in parts.iter().zip(&values) {
            data.put::<BYTES>(wave, lane, value);
        }
    }
    Ok(())
}

fn store<const BYTES: usize>(parts: &[(Address, Data)], wave: &mut Wave, context: &mut Context<'_>) -> Step {
    for (address, data) in parts {
        for lane in lanes(wave.exec()) {
            let (location, value) = (address.locate(wave, lane, BYTES), data.get::<BYTES>(wave, lane));
            context.write(wave, lane, location, &value[..BYTES]).map_err(|what| Stop::fault(Some(lane), what))?;
        }
    }
    Ok(())
}

/// A load that skips the registers: the lanes' values go one after another to where `m0` points in shared memory.
fn into_shared(address: Address, data: Data) -> Option<Action> {
    let (written, stride) = (data.bytes.max(4), if data.bytes > 4 { 16 } else { 4 });
    Some(Box::new(move |wave, context| {
        for lane in lanes(wave.exec()) {
            let fault = |what| Stop::fault(Some(lane), what);
            let (from, mut value) = (address.locate(wave, lane, data.bytes), [0; 16]);
            context.read(wave, lane, from, &mut value[..data.bytes]).map_err(fault)?;
            if data.is_signed && value[data.bytes - 1] >= 0x80 {
                value[data.bytes..].fill(0xff);
            }
            let to =
                (wave.scalar[M0] & 0x3_ffff).wrapping_add(address.offset as u32).wrapping_add(stride * lane as u32);
            context.write(wave, lane, Location::Shared(to), &value[..written]).map_err(fault)?;
        }
        Ok(())
    }))
}
