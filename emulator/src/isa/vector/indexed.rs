//! Moves whose registers are offset by `m0`, by which a kernel indexes an array that it keeps in registers.

use super::destination::blend;
use crate::isa::Action;
use crate::isa::rules::Type;
use crate::isa::scalar::INDEXING;
use crate::isa::source::Uniform;
use crate::syntax::Syntax;
use crate::wave::{ACCUMULATORS, M0, Wave};

#[derive(Clone, Copy)]
struct Move {
    to: usize,
    from: Result<usize, Uniform>,
}

impl Move {
    fn new(syntax: &Syntax<'_>) -> Option<Self> {
        let from = match syntax.vector(1) {
            Some(register) => Ok(register),
            None => Err(Uniform::new(syntax.operand(1)?, Type::Word)?),
        };
        Some(Self { to: syntax.vector(0)?, from })
    }

    /// The compiler may index out of range where it discards the result. That reads `v0`, and writes nothing.
    fn run(self, wave: &mut Wave, index: usize, offsets_source: bool, offsets_destination: bool) {
        let offset = |register: usize, applies: bool| {
            Some(register + if applies { index } else { 0 }).filter(|&register| register < ACCUMULATORS)
        };
        let values = match self.from {
            Ok(register) => wave.vector[offset(register, offsets_source).unwrap_or(0)],
            Err(uniform) => [uniform.read(wave) as u32; 64],
        };
        if let Some(to) = offset(self.to, offsets_destination) {
            let (active, size) = (wave.exec(), wave.size);
            blend(&mut wave.vector[to], &values, active, size);
        }
    }
}

/// RDNA has instructions for it.
pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let sides = name.strip_prefix("movrel")?.strip_suffix("_b32").filter(|sides| ["s", "d", "sd"].contains(sides))?;
    let (indexed, source, destination) = (Move::new(syntax)?, sides.contains('s'), sides.contains('d'));
    crate::isa::simply(move |wave| indexed.run(wave, wave.scalar[M0] as usize, source, destination))
}

/// CDNA has a mode, which the compiler turns on only around plain moves.
pub(super) fn when_enabled(plain: Action, syntax: &Syntax<'_>) -> Option<Action> {
    const FIRST_SOURCE: u32 = 1 << 12;
    const DESTINATION: u32 = 1 << 15;
    let indexed = Move::new(syntax)?;
    Some(Box::new(move |wave, context| {
        if wave.mode & INDEXING == 0 {
            return plain(wave, context);
        }
        let control = wave.scalar[M0];
        indexed.run(wave, control as usize & 0xff, control & FIRST_SOURCE != 0, control & DESTINATION != 0);
        Ok(())
    }))
}
