//! Scalar integer arithmetic, logic and comparisons.

use crate::isa::rules::{Type, leading_sign_bits, leading_zeros, trailing_zeros};
use crate::isa::source::Uniform;
use crate::isa::{Action, simply};
use crate::syntax::Syntax;
use crate::wave::{EXEC, M0, VCC, Wave};

/// What an operation sees. The values are extended to 64 bits as the instruction's type says.
#[derive(Clone, Copy)]
struct Inputs {
    a: u64,
    b: u64,
    /// What the destination holds.
    old: u64,
    scc: bool,
    /// 32 or 64.
    bits: u32,
    is_signed: bool,
}

impl Inputs {
    fn a_is_less(self) -> bool {
        if self.is_signed { (self.a as i64) < self.b as i64 } else { self.a < self.b }
    }

    /// A number of bits, or a bit's place.
    fn amount(self, value: u64) -> u32 {
        value as u32 & (self.bits - 1)
    }

    fn shifted_right(self) -> u64 {
        if self.is_signed { (self.a as i64 >> self.amount(self.b)) as u64 } else { self.a >> self.amount(self.b) }
    }

    fn field(self) -> u64 {
        let spare = 64 - (self.b as u32 >> 16 & 127).min(64);
        let top = self.shifted_right().unbounded_shl(spare);
        if self.is_signed { (top as i64).unbounded_shr(spare) as u64 } else { top.unbounded_shr(spare) }
    }

    fn inverted(self) -> u64 {
        !self.a & u64::MAX >> (64 - self.bits)
    }
}

type Compute = fn(Inputs) -> u64;

/// What becomes of the condition code.
#[derive(Clone, Copy)]
enum Condition {
    Kept,
    NotZero,
    /// The exact result does not fit the type: a carry, a borrow or an overflow.
    Overflowed,
    /// The first source was chosen, and differs from the second.
    ChoseFirst,
}

fn logic(stem: &str) -> Option<Compute> {
    Some(match stem {
        "and" => |x| x.a & x.b,
        "or" => |x| x.a | x.b,
        "xor" => |x| x.a ^ x.b,
        "andn1" => |x| !x.a & x.b,
        "andn2" => |x| x.a & !x.b,
        "orn1" => |x| !x.a | x.b,
        "orn2" => |x| x.a | !x.b,
        "nand" => |x| !(x.a & x.b),
        "nor" => |x| !(x.a | x.b),
        "xnor" => |x| !(x.a ^ x.b),
        _ => return None,
    })
}

fn operation(stem: &str, kind: &str) -> Option<(Condition, Compute)> {
    use Condition::{ChoseFirst, Kept, NotZero, Overflowed};
    Some(match stem {
        "mov" => (Kept, |x| x.a),
        "cmov" => (Kept, |x| if x.scc { x.a } else { x.old }),
        "cselect" => (Kept, |x| if x.scc { x.a } else { x.b }),
        "add" if kind == "u64" => (Kept, |x| x.a.wrapping_add(x.b)),
        "sub" if kind == "u64" => (Kept, |x| x.a.wrapping_sub(x.b)),
        "add" => (Overflowed, |x| x.a.wrapping_add(x.b)),
        "sub" => (Overflowed, |x| x.a.wrapping_sub(x.b)),
        "addc" => (Overflowed, |x| x.a + x.b + u64::from(x.scc)),
        "subb" => (Overflowed, |x| x.a.wrapping_sub(x.b + u64::from(x.scc))),
        "lshl1_add" => (Overflowed, |x| (x.a << 1) + x.b),
        "lshl2_add" => (Overflowed, |x| (x.a << 2) + x.b),
        "lshl3_add" => (Overflowed, |x| (x.a << 3) + x.b),
        "lshl4_add" => (Overflowed, |x| (x.a << 4) + x.b),
        "mul" => (Kept, |x| x.a.wrapping_mul(x.b)),
        "mul_hi" => (Kept, |x| x.a.wrapping_mul(x.b) >> 32),
        "min" => (ChoseFirst, |x| if x.a_is_less() { x.a } else { x.b }),
        "max" => (ChoseFirst, |x| if x.a_is_less() { x.b } else { x.a }),
        "abs" => (NotZero, |x| (x.a as i64).unsigned_abs()),
        "absdiff" => (NotZero, |x| (x.a.wrapping_sub(x.b) as i32).unsigned_abs().into()),
        "sext_i32" if kind == "i8" => (Kept, |x| x.a as i8 as u64),
        "sext_i32" => (Kept, |x| x.a as i16 as u64),

        "not" => (NotZero, |x| !x.a),
        "lshl" => (NotZero, |x| x.a << x.amount(x.b)),
        "lshr" | "ashr" => (NotZero, Inputs::shifted_right),
        "bfe" => (NotZero, Inputs::field),
        "bfm" => (Kept, |x| ((1 << x.amount(x.a)) - 1) << x.amount(x.b)),
        "brev" => (Kept, |x| x.a.reverse_bits() >> (64 - x.bits)),
        "bitset0" => (Kept, |x| x.old & !(1 << x.amount(x.a))),
        "bitset1" => (Kept, |x| x.old | 1 << x.amount(x.a)),
        "bitreplicate_b64" => (Kept, |x| (0..32).fold(0, |wide, bit| wide | ((x.a >> bit & 1) * 3) << (2 * bit))),
        "wqm" => (NotZero, |x| ((x.a | x.a >> 1 | x.a >> 2 | x.a >> 3) & 0x1111_1111_1111_1111) * 15),
        "quadmask" => {
            (NotZero, |x| (0..16).fold(0, |mask, quad| mask | u64::from(x.a >> (4 * quad) & 15 != 0) << quad))
        }
        "pack_ll_b32" => (Kept, |x| x.a & 0xffff | x.b << 16),
        "pack_lh_b32" => (Kept, |x| x.a & 0xffff | x.b & !0xffff),
        "pack_hl_b32" => (Kept, |x| x.a >> 16 | x.b << 16),
        "pack_hh_b32" => (Kept, |x| x.a >> 16 | x.b & !0xffff),

        "bcnt0_i32" => (NotZero, |x| x.inverted().count_ones().into()),
        "bcnt1_i32" => (NotZero, |x| x.a.count_ones().into()),
        "ff0_i32" => (Kept, |x| trailing_zeros(x.inverted()).into()),
        "ff1_i32" | "ctz_i32" => (Kept, |x| trailing_zeros(x.a).into()),
        "flbit" | "flbit_i32" | "cls" | "cls_i32" if kind.starts_with('i') => {
            (Kept, |x| leading_sign_bits(x.a as i64, x.bits).into())
        }
        "flbit_i32" | "clz_i32" => (Kept, |x| leading_zeros(x.a, x.bits).into()),
        _ => (NotZero, logic(stem)?),
    })
}

fn test(stem: &str) -> Option<fn(Inputs) -> bool> {
    Some(match stem {
        "cmp_eq" => |x| x.a == x.b,
        "cmp_lg" => |x| x.a != x.b,
        "cmp_lt" => Inputs::a_is_less,
        "cmp_ge" => |x| !x.a_is_less(),
        "cmp_le" => |x| x.a_is_less() || x.a == x.b,
        "cmp_gt" => |x| !x.a_is_less() && x.a != x.b,
        "bitcmp0" => |x| x.a >> x.amount(x.b) & 1 == 0,
        "bitcmp1" => |x| x.a >> x.amount(x.b) & 1 == 1,
        _ => return None,
    })
}

/// The type that ends an instruction's name.
#[derive(Clone, Copy)]
struct Width {
    bits: u32,
    is_signed: bool,
}

impl Width {
    fn extend(self, value: u64) -> u64 {
        match (self.bits, self.is_signed) {
            (64, _) => value,
            (_, true) => value as i32 as u64,
            (_, false) => (value as u32).into(),
        }
    }

    fn inputs(self, wave: &Wave, [a, b]: [Uniform; 2], old: u64) -> Inputs {
        let (a, b) = (self.extend(a.read(wave)), self.extend(b.read(wave)));
        Inputs { a, b, old, scc: wave.scc, bits: self.bits, is_signed: self.is_signed }
    }

    fn source(self, syntax: &Syntax<'_>, index: usize) -> Option<Uniform> {
        let kind = match (self.bits, self.is_signed) {
            (64, true) => Type::Signed64,
            (64, false) => Type::Unsigned64,
            _ => Type::Word,
        };
        syntax.operand(index).map_or(Some(Uniform::Constant(0)), |operand| Uniform::new(operand, kind))
    }
}

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let (stem, kind) = name.rsplit_once('_')?;
    let width = Width { bits: if kind.ends_with("64") { 64 } else { 32 }, is_signed: kind.starts_with('i') };
    let source = |index| width.source(syntax, index);
    // The forms with a `k` have a constant of 16 bits.
    let short =
        Uniform::Constant(if width.is_signed { syntax.immediate as i16 as u64 } else { syntax.immediate.into() });
    if let Some(test) = test(&stem.replace("cmpk", "cmp")) {
        let sources = [source(0)?, if stem.starts_with("cmpk") { short } else { source(1)? }];
        return simply(move |wave| wave.scc = test(width.inputs(wave, sources, 0)));
    }
    let (register, is_pair) = (syntax.scalar(0)?, syntax.operand(0)?.registers == 2);
    if let Some((stem, how @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
        return change_exec(logic(stem)?, width, register, source(1)?, how == "saveexec");
    }
    let (stem, sources) = match stem {
        "movk" | "cmovk" => (stem.trim_end_matches('k'), [short; 2]),
        "addk" | "mulk" => (stem.trim_end_matches('k'), [source(0)?, short]),
        "movrels" | "movreld" => return move_indexed(register, syntax.scalar(1)?, width, stem == "movrels"),
        _ => (stem, [source(1)?, source(2)?]),
    };
    let (condition, compute) = operation(stem, kind)?;
    simply(move |wave| {
        let inputs = width.inputs(wave, sources, wave.pair(register));
        let result = compute(inputs);
        wave.scc = match condition {
            Condition::Kept => wave.scc,
            Condition::NotZero => width.extend(result) != 0,
            Condition::Overflowed => width.extend(result) != result,
            Condition::ChoseFirst => result != inputs.b,
        };
        write(wave, register, is_pair, result);
    })
}

fn write(wave: &mut Wave, register: usize, is_pair: bool, value: u64) {
    if is_pair {
        wave.set_pair(register, value);
    } else {
        wave.scalar[register] = value as u32;
    }
}

/// Combines a mask with the active lanes, and puts the old or the new ones in `register`.
fn change_exec(combine: Compute, width: Width, register: usize, mask: Uniform, saves_old: bool) -> Option<Action> {
    simply(move |wave| {
        let inputs = width.inputs(wave, [mask, Uniform::Pair(EXEC)], 0);
        let exec = width.extend(combine(inputs));
        write(wave, register, width.bits == 64, if saves_old { inputs.b } else { exec });
        write(wave, EXEC, width.bits == 64, exec);
        wave.scc = exec != 0;
    })
}

/// An index out of range reads `s0`, and writes nothing.
fn move_indexed(to: usize, from: usize, width: Width, offsets_source: bool) -> Option<Action> {
    simply(move |wave| {
        let offset = |register: usize| Some(register + wave.scalar[M0] as usize).filter(|&register| register < VCC);
        let (to, from) = if offsets_source { (Some(to), offset(from).unwrap_or(0)) } else { (offset(to), from) };
        if let Some(to) = to {
            write(wave, to, width.bits == 64, wave.pair(from));
        }
    })
}
