//! Instructions that move values between lanes, or between a lane and a scalar register.

use crate::isa::rules::Type;
use crate::isa::source::{Field, Uniform};
use crate::isa::{Action, simply};
use crate::syntax::Syntax;
use crate::wave::{Wave, lanes};

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let uniform = |index| Uniform::new(syntax.operand(index)?, Type::Word);
    match name {
        "readlane_b32" => {
            let (to, from, lane) = (syntax.scalar(0)?, syntax.vector(1)?, uniform(2)?);
            simply(move |wave| wave.scalar[to] = wave.vector[from][lane.read(wave) as usize % wave.size])
        }
        "readfirstlane_b32" => {
            let (to, from) = (syntax.scalar(0)?, syntax.vector(1)?);
            simply(move |wave| wave.scalar[to] = wave.vector[from][lanes(wave.exec()).next().unwrap_or(0)])
        }
        "writelane_b32" => {
            let (to, value, lane) = (syntax.vector(0)?, uniform(1)?, uniform(2)?);
            simply(move |wave| {
                let (lane, value) = (lane.read(wave) as usize % wave.size, value.read(wave));
                wave.vector[to][lane] = value as u32;
            })
        }
        "swap_b32" => swap([Field::WHOLE; 2], syntax),
        "swap_b16" => swap([syntax.operand(0)?, syntax.operand(1)?].map(|half| Field::half(half.is_high_half)), syntax),
        "permlane16_b32" | "permlanex16_b32" => {
            let (low, high, other_row) = (uniform(2)?, uniform(3)?, if name == "permlane16_b32" { 0 } else { 16 });
            gather(syntax, move |wave, lane| {
                let selectors = low.read(wave) | high.read(wave) << 32;
                (lane & !15 ^ other_row) + (selectors >> (4 * (lane & 15)) & 15) as usize
            })
        }
        "permlane16_var_b32" | "permlanex16_var_b32" => {
            let (selectors, other_row) = (syntax.vector(2)?, if name == "permlane16_var_b32" { 0 } else { 16 });
            gather(syntax, move |wave, lane| (lane & !15 ^ other_row) + (wave.vector[selectors][lane] & 15) as usize)
        }
        "permlane16_swap_b32" => swap_rows(16, syntax),
        "permlane32_swap_b32" => swap_rows(32, syntax),
        "permlane64_b32" => {
            let (to, from) = (syntax.vector(0)?, syntax.vector(1)?);
            simply(move |wave| {
                let values = wave.vector[from];
                if wave.size == 64 {
                    lanes(wave.exec()).for_each(|lane| wave.vector[to][lane] = values[lane ^ 32]);
                }
            })
        }
        _ => None,
    }
}

fn swap(fields: [Field; 2], syntax: &Syntax<'_>) -> Option<Action> {
    let registers = [syntax.vector(0)?, syntax.vector(1)?];
    simply(move |wave| {
        for lane in lanes(wave.exec()) {
            let values = [1, 0].map(|side| fields[side].extract(wave.vector[registers[side]][lane], false));
            for ((register, field), value) in registers.into_iter().zip(fields).zip(values) {
                let word = &mut wave.vector[register][lane];
                *word = *word & !field.mask() | value << field.shift;
            }
        }
    })
}

/// Each active lane takes the value of the lane that `source` gives.
fn gather(syntax: &Syntax<'_>, source: impl Fn(&Wave, usize) -> usize + Send + Sync + 'static) -> Option<Action> {
    let (to, from) = (syntax.vector(0)?, syntax.vector(1)?);
    let [reads_inactive, takes_zero, ..] = syntax.flags("op_sel", false);
    simply(move |wave| {
        let (values, exec) = (wave.vector[from], wave.exec());
        for lane in lanes(exec) {
            let source = source(wave, lane);
            if reads_inactive || exec >> source & 1 == 1 {
                wave.vector[to][lane] = values[source];
            } else if takes_zero {
                wave.vector[to][lane] = 0;
            }
        }
    })
}

/// Swaps the odd rows of the first register with the even rows of the second.
fn swap_rows(row: usize, syntax: &Syntax<'_>) -> Option<Action> {
    let (first, second) = (syntax.vector(0)?, syntax.vector(1)?);
    simply(move |wave| {
        let old = [wave.vector[first], wave.vector[second]];
        for lane in lanes(wave.exec()) {
            let (to, from) = if lane & row == 0 { (second, &old[0]) } else { (first, &old[1]) };
            wave.vector[to][lane] = from[lane ^ row];
        }
    })
}
