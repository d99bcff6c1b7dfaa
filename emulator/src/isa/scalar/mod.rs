//! Instructions that a wave runs once for all its lanes.

mod arithmetic;
mod control;
mod loads;
mod modes;

pub(super) use self::modes::INDEXING;
use super::vector::{self, Evaluation};
use super::{Action, rules};
use crate::syntax::Syntax;

pub(super) fn bind(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    // RDNA's names become CDNA's.
    let renamings = [("_not1", "n2"), ("_not0", "n1"), ("add_co_ci", "addc"), ("sub_co_ci", "subb"), ("_co_", "_")];
    let name = renamings.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
    if name.contains("_f32") || name.contains("_f16") {
        return by_rule(&name, syntax);
    }
    let families = [control::bind, modes::bind, loads::bind, arithmetic::bind];
    families.iter().find_map(|bind| bind(&name, syntax))
}

/// Arithmetic on floats, which is that of one lane of a vector instruction.
pub(super) fn by_rule(name: &str, syntax: &Syntax<'_>) -> Option<Action> {
    let rule = rules::find(name, syntax)?;
    let register = if rule.result.is_some() { Some(syntax.scalar(0)?) } else { None };
    let sources = vector::sources(&rule, usize::from(register.is_some()), syntax)?;
    let evaluation = Evaluation::new(rule, sources, syntax);
    Some(Box::new(move |wave, context| {
        let results = evaluation.run(wave, &mut context.temporaries, 1, None)?;
        match register {
            Some(register) => wave.scalar[register] = results.words[0][0],
            None => wave.scc = results.flags[0] != 0,
        }
        Ok(())
    }))
}
