//! The hardware's own registers: modes and clocks.

use std::sync::LazyLock;
use std::time::Instant;

use crate::isa::rules::Type;
use crate::isa::source::{Field, Uniform};
use crate::isa::{Action, simply};
use crate::memory::{PRIVATE_BASE, SHARED_BASE};
use crate::syntax::Syntax;
use crate::wave::{M0, Wave};

/// The bit of the mode register that makes `m0` offset vector registers.
pub(in crate::isa) const INDEXING: u32 = 1 << 27;

const MODE: u16 = 1;
const APERTURES: u16 = 15;
const CYCLES: u16 = 29;
const HIGH_CYCLES: u16 = 30;
const GET_REAL_TIME: u16 = 131;

/// In tens of nanoseconds, as the GPU's constant clock counts.
fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as u64 / 10
}

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let uniform = |index| Uniform::new(syntax.operand(index)?, Type::Word);
    let immediate = u32::from(syntax.immediate);
    let (register, shift) = (syntax.immediate & 63, immediate >> 6 & 31);
    let field = Field { shift, bits: ((immediate >> 11) + 1).min(32 - shift) };
    let set_mode = |field: Field, value: Uniform| {
        simply(move |wave| {
            wave.mode = wave.mode & !field.mask() | (value.read(wave) as u32) << field.shift & field.mask()
        })
    };
    match name {
        "setreg_b32" | "setreg_imm32_b32" if register == MODE => set_mode(field, uniform(1)?),
        "round_mode" => set_mode(Field { shift: 0, bits: 4 }, Uniform::Constant(immediate.into())),
        "denorm_mode" => set_mode(Field { shift: 4, bits: 4 }, Uniform::Constant(immediate.into())),
        "getreg_b32" => {
            let to = syntax.scalar(0)?;
            simply(move |wave| wave.scalar[to] = field.extract(read_register(wave, register), false))
        }
        "set_gpr_idx_on" => {
            let (index, sides) = (uniform(0)?, immediate >> 8 & 15);
            simply(move |wave| {
                wave.scalar[M0] = wave.scalar[M0] & !0xf0ff | index.read(wave) as u32 & 0xff | sides << 12;
                wave.mode |= INDEXING;
            })
        }
        "set_gpr_idx_off" => simply(|wave| wave.mode &= !INDEXING),
        "memtime" | "memrealtime" => syntax.scalar(0).and_then(|to| simply(move |wave| wave.set_pair(to, clock()))),
        "sendmsg_rtn_b64" if syntax.immediate & 0xff == GET_REAL_TIME => {
            syntax.scalar(0).and_then(|to| simply(move |wave| wave.set_pair(to, clock())))
        }
        // A trap asks for its queue's doorbell.
        "sendmsg_rtn_b32" => syntax.scalar(0).and_then(|to| simply(move |wave| wave.scalar[to] = 0)),
        _ => None,
    }
}

/// Those that say where a wave runs read as zero.
fn read_register(wave: &Wave, register: u16) -> u32 {
    match register {
        MODE => wave.mode,
        APERTURES => (SHARED_BASE >> 32 | PRIVATE_BASE >> 48) as u32,
        CYCLES => clock() as u32,
        HIGH_CYCLES => (clock() >> 32) as u32,
        _ => 0,
    }
}
