//! What each instruction does. Binding reads its text once, and gives a closure that waves then call.
//!
//! Each `bind` gives `None` for what it does not wholly understand.

mod access;
mod formats;
mod matrix;
mod rules;
mod scalar;
mod source;
mod vector;

use self::vector::Temporaries;
use crate::architecture::Generation;
use crate::dispatch::Run;
use crate::memory::{Global, Shared};
use crate::syntax::Syntax;
use crate::wave::{Step, Wave};

pub(crate) type Action = Box<dyn Fn(&mut Wave, &mut Context<'_>) -> Step + Send + Sync>;

/// What an instruction can reach beyond its wave.
pub(crate) struct Context<'r> {
    pub run: &'r Run<'r>,
    pub shared: Shared,
    global: Global<'r>,
    temporaries: Temporaries,
}

impl<'r> Context<'r> {
    pub(crate) fn new(run: &'r Run<'r>) -> Self {
        let shared = Shared::new(run.dispatch.shared_size as usize, run.checks.shared);
        Self { run, shared, global: Global::new(run), temporaries: Temporaries::new() }
    }
}

/// `word` is the instruction's first.
pub(crate) fn bind(text: &str, word: u32, generation: Generation) -> Option<Action> {
    if let Some((first, second)) = text.split_once(" :: ") {
        let register = Syntax::parse(first, word, generation).vector(0)?;
        return Some(dual(register, bind(first, word, generation)?, bind(second, word, generation)?));
    }
    let syntax = Syntax::parse(text, word, generation);
    let action = match syntax.name.split_once('_')? {
        ("s", name) => scalar::bind(name, &syntax),
        ("v", name) if name.contains("mfma") || name.contains("wmma") => matrix::bind(name, &syntax),
        ("v", name) => vector::bind(name, &syntax),
        (space, name) => access::bind(space, name, &syntax),
    };
    action.filter(|_| syntax.is_understood())
}

/// Two instructions issued as one. The second sees the first's `register` as it was before.
fn dual(register: usize, first: Action, second: Action) -> Action {
    Box::new(move |wave, context| {
        let mut other = wave.vector[register];
        first(wave, context)?;
        std::mem::swap(&mut wave.vector[register], &mut other);
        second(wave, context)?;
        wave.vector[register] = other;
        Ok(())
    })
}

/// An action that only changes its wave's registers.
fn simply(change: impl Fn(&mut Wave) + Send + Sync + 'static) -> Option<Action> {
    Some(Box::new(move |wave, _| {
        change(wave);
        Ok(())
    }))
}
