//! Vector instructions that touch no memory.

mod cross_lane;
mod destination;
mod dpp;
mod evaluation;
mod indexed;
mod packed;

use self::destination::{Destination, mask_of};
use self::dpp::Dpp;
pub(super) use self::evaluation::{Evaluation, Temporaries};
use super::rules::{self, Rule, Type};
use super::source::{Field, Source};
use super::{Action, simply};
use crate::syntax::{Operand, Place, Syntax};
use crate::wave::{EXEC, VCC};

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    match name.split_once('_') {
        None if name == "nop" => simply(|_| ()),
        Some(("pk", name)) => packed::bind(name, syntax),
        Some(("s", name)) => super::scalar::by_rule(name, syntax),
        Some(("cmpx", test)) => by_rule(&format!("cmp_{test}"), syntax, true),
        _ if name.starts_with("fma_mix") => packed::bind_mixed(name, syntax),
        _ if name == "mov_b32" => indexed::when_enabled(by_rule(name, syntax, false)?, syntax),
        _ => cross_lane::bind(name, syntax)
            .or_else(|| indexed::bind(name, syntax))
            .or_else(|| by_rule(name, syntax, false)),
    }
}

/// The operands are a vector register for any result, a scalar one for any flag, and the sources.
fn by_rule(name: &str, syntax: &Syntax<'_>, sets_exec: bool) -> Option<Action> {
    let rule = rules::find(name, syntax)?;
    let names_flag = rule.has_flag && !(sets_exec && syntax.generation.is_rdna());
    let first_source = usize::from(rule.result.is_some()) + usize::from(names_flag);
    let flag = if names_flag { Some(syntax.scalar(first_source - 1)?) } else { None };
    let destination = match rule.result {
        Some(kind) => Some(Destination::new(name, kind, rule.sources.len(), syntax)?),
        None => None,
    };
    let sources = sources(&rule, first_source, syntax)?;
    let evaluation = Evaluation::new(rule, sources, syntax);
    let dpp = Dpp::new(syntax);
    Some(Box::new(move |wave, context| {
        let active = dpp.as_ref().map_or(wave.exec(), |dpp| dpp.written_lanes(wave));
        let results = evaluation.run(wave, &mut context.temporaries, active, dpp.as_ref())?;
        if let Some(destination) = &destination {
            destination.write(wave, &results.words, active);
        }
        if flag.is_some() || sets_exec {
            let mask = mask_of(&results.flags) & active;
            for register in flag.into_iter().chain(sets_exec.then_some(EXEC)) {
                wave.set_mask(register, mask);
            }
        }
        Ok(())
    }))
}

/// The rule's sources, from the operands at `first` and after.
pub(super) fn sources(rule: &Rule, first: usize, syntax: &Syntax<'_>) -> Option<Vec<Source>> {
    if syntax.operands.len() > first + rule.sources.len() {
        return None;
    }
    let is_dot = syntax.name.starts_with("v_dot");
    let source = |(index, &kind): (usize, &Type)| {
        let operand = match (syntax.operand(first + index), kind) {
            (_, Type::Lane) => return Some(Source::LANES),
            (Some(operand), _) => operand,
            (None, Type::Mask) => Operand { place: Place::Scalar(VCC), registers: 2, ..syntax.operand(0)? },
            // An instruction such as `fmac` adds to its destination.
            (None, _) => syntax.operand(0)?,
        };
        let mut source = Source::new(operand, kind)?;
        if let Some(name) = syntax.modifier(["src0_sel", "src1_sel", "src2_sel"][index]) {
            source.field = Field::named(name)?;
        } else if kind == Type::Byte {
            let [odd, high_half, ..] = syntax.flags("op_sel", false).map(u32::from);
            source.field = Field::byte(syntax.number("byte_sel").map_or(2 * high_half + odd, |byte| byte as u32));
        } else if kind.is_short() && !(is_dot && index < 2) && syntax.flags("op_sel", false)[index] {
            source.field = Field::half(true);
        }
        Some(source)
    };
    rule.sources.iter().enumerate().map(source).collect()
}
