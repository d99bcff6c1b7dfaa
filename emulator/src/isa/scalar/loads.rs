//! Loads into scalar registers.

use crate::isa::Action;
use crate::isa::rules::Type;
use crate::isa::source::{Field, Uniform};
use crate::memory::{Access, Global};
use crate::syntax::{Place, Syntax};
use crate::wave::Stop;

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let kind = name.strip_prefix("load_")?;
    let (to, words, base) = (syntax.scalar(0)?, syntax.operand(0)?.registers, syntax.scalar(1)?);
    let (bytes, is_signed) = match kind {
        "u8" | "i8" => (1, kind == "i8"),
        "u16" | "i16" => (2, kind == "i16"),
        _ => (4 * words, false),
    };
    let offset = match syntax.operand(2)?.place {
        Place::Integer(offset) => Uniform::Constant(offset as u64),
        _ => Uniform::new(syntax.operand(2)?, Type::Word)?,
    };
    let more = syntax.number("offset").unwrap_or(0);
    Some(Box::new(move |wave, context| {
        let address = wave.pair(base).wrapping_add(offset.read(wave)).wrapping_add_signed(more);
        let address = address & !(bytes.min(4) as u64 - 1);
        let needed = needed_bytes(&mut context.global, address, bytes);
        let from = context.global.pointer(address, needed, Access::Read).map_err(|what| Stop::fault(None, what))?;
        let registers = &mut wave.scalar[to..][..words];
        registers.fill(0);
        // SAFETY: the source is within bounds, and the registers hold `bytes`, which is at least as many.
        unsafe { registers.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from, needed) };
        if is_signed {
            registers[0] = Field { shift: 0, bits: 8 * bytes as u32 }.extract(registers[0], true);
        }
        Ok(())
    }))
}

/// The compiler rounds a load up to whole words, three words up to four where they are aligned, and a load of
/// arguments or constants up to any size. It never uses the extra bytes, so they may lie past the end.
fn needed_bytes(global: &mut Global<'_>, address: u64, bytes: usize) -> usize {
    let room = global.room(address) as usize;
    let may_be_widened =
        || bytes - room < 4 || (bytes, room, address % 16) == (16, 12, 0) || global.is_constant(address);
    if room > 0 && room < bytes && may_be_widened() { room } else { bytes }
}
