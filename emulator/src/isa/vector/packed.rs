//! Instructions that work on two values in each lane, and those that mix f16 with f32.

use half::f16;

use super::Evaluation;
use super::destination::{Destination, Rest};
use crate::isa::Action;
use crate::isa::rules::{self, Type};
use crate::isa::source::{Field, Source};
use crate::syntax::{Operand, Place, Syntax};
use crate::wave::DISCARD;

/// `name` is that of the instruction for one value, as in `add_f16`.
pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let (low, high) = (one_half(name, false, syntax)?, one_half(name, true, syntax)?);
    let is_wide = syntax.operand(0)?.registers == 2;
    let destination = Destination::whole(syntax.vector(0)?, is_wide);
    Some(Box::new(move |wave, context| {
        let active = wave.exec();
        let first = low.run(wave, &mut context.temporaries, active, None)?.words[0];
        let words = &mut high.run(wave, &mut context.temporaries, active, None)?.words;
        if is_wide {
            *words = [first, words[0]];
        } else {
            words[0].iter_mut().zip(first).for_each(|(word, first)| *word = *word << 16 | first & 0xffff);
        }
        destination.write(wave, words, active);
        Ok(())
    }))
}

fn one_half(name: &str, is_high: bool, syntax: &Syntax<'_>) -> Option<Evaluation> {
    let rule = rules::find(name, syntax)?;
    let selected = syntax.flags(if is_high { "op_sel_hi" } else { "op_sel" }, is_high);
    let negated = syntax.flags(if is_high { "neg_hi" } else { "neg_lo" }, false);
    if name == "mov_b32" {
        // Each half has a source of its own.
        let index = usize::from(is_high);
        let operand = word_of(syntax.operand(1 + index)?, syntax.flags("op_sel", false)[index]);
        return Some(Evaluation::new(rule, vec![Source::new(operand, Type::Word)?], syntax));
    }
    let source = |(index, &kind): (usize, &Type)| {
        let operand = Operand { negated: negated[index], ..syntax.operand(1 + index).or(syntax.operand(0))? };
        if !kind.is_short() {
            return Source::new(word_of(operand, selected[index]), kind);
        }
        let mut source = Source::new(operand, kind)?;
        if selected[index] {
            source.field = Field::half(true);
        }
        Some(source)
    };
    let sources = rule.sources.iter().enumerate().map(source).collect::<Option<_>>()?;
    Some(Evaluation::new(rule, sources, syntax))
}

/// One word of an operand of two.
fn word_of(operand: Operand, is_high: bool) -> Operand {
    let place = match operand.place {
        _ if !is_high => operand.place,
        Place::Vector(register) => Place::Vector(register + 1),
        Place::Scalar(register) if register != DISCARD => Place::Scalar(register + 1),
        Place::Integer(value) => Place::Integer(value >> 32),
        _ => Place::Integer(0),
    };
    Operand { place, registers: 1, ..operand }
}

/// An f32 multiply-add, any of whose sources, and whose result, may be half of a register.
pub(super) fn bind_mixed(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let (is_half, is_high) = (syntax.flags("op_sel_hi", false), syntax.flags("op_sel", false));
    let source = |index: usize| {
        let mut source =
            Source::new(syntax.operand(1 + index)?, if is_half[index] { Type::Half } else { Type::Single })?;
        if is_half[index] {
            (source.field, source.widens) = (Field::half(is_high[index]), true);
        }
        Some(source)
    };
    let sources = (0..3).map(source).collect::<Option<_>>()?;
    let evaluation = Evaluation::new(rules::find("fma_f32", syntax)?, sources, syntax);
    let field = match name {
        "fma_mix_f32" => Field::WHOLE,
        "fma_mixlo_f16" => Field::half(false),
        "fma_mixhi_f16" => Field::half(true),
        _ => return None,
    };
    let destination = Destination { register: syntax.vector(0)?, is_wide: false, field, rest: Rest::Kept };
    let dpp = super::Dpp::new(syntax);
    Some(Box::new(move |wave, context| {
        let active = dpp.as_ref().map_or(wave.exec(), |dpp| dpp.written_lanes(wave));
        let words = &mut evaluation.run(wave, &mut context.temporaries, active, dpp.as_ref())?.words;
        if field != Field::WHOLE {
            words[0].iter_mut().for_each(|word| *word = f16::from_f32(f32::from_bits(*word)).to_bits().into());
        }
        destination.write(wave, words, active);
        Ok(())
    }))
}
