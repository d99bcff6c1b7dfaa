//! Choices that a planner leaves to measurement.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use oparg_tensor::{Error, Result};

use super::{PlanArgs, Planner, shape_class};
use crate::winners::{Labels, Subject};

/// What decides the choices of one planning run, and what came of them.
#[derive(Default)]
pub(crate) struct Choices {
    winners: Option<Arc<Labels>>,
    /// Whether the choices that have no winner are wanted too, with their candidates.
    is_tuning: bool,
    /// Each subject once, in the order met. Unless it is tuning, only those that have a winner.
    pub made: Vec<Choice>,
    /// Whether other winners might give another plan.
    pub was_offered: bool,
    pub has_side_effects: bool,
    /// The latest whose winner is not its default. It is kept when its op fails.
    pub last_departure: Option<Subject>,
}

#[derive(Clone)]
pub(crate) struct Choice {
    pub subject: Subject,
    /// The candidates' labels, the default first.
    pub labels: Vec<String>,
    /// The index of the winner, if one of the candidates is that.
    pub winner: Option<usize>,
    /// The steps of the op that made it, once that op is planned.
    pub steps: Option<Range<usize>>,
}

impl Choice {
    /// The label of the candidate that the plan has.
    pub(crate) fn taken(&self) -> &str {
        &self.labels[self.winner.unwrap_or(0)]
    }
}

impl Choices {
    pub(crate) fn new(winners: Option<Arc<Labels>>, is_tuning: bool) -> Self {
        Self { winners, is_tuning, ..Self::default() }
    }

    pub(crate) fn is_tuning(&self) -> bool {
        self.is_tuning
    }

    /// Forgets what came of a run.
    pub(super) fn start_again(&mut self) {
        *self = Self::new(self.winners.take(), self.is_tuning);
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let text = |own: &Choice| own.subject.class.len() + own.labels.iter().map(String::len).sum::<usize>();
        size_of::<Self>() + size_of_val(&*self.made) + self.made.iter().map(text).sum::<usize>()
    }

    fn find(&self, subject: &Subject) -> Option<&Choice> {
        self.made.iter().find(|choice| choice.subject == *subject)
    }

    /// Gives up the winners, which a finished plan should not keep alive.
    pub(crate) fn finish(&mut self) {
        self.winners = None;
    }

    /// The class of an op's inputs and attributes, unless its choices can only take their defaults.
    #[inline]
    pub(super) fn class_of(&self, args: &PlanArgs<'_>) -> Option<String> {
        let has_op = |winners: &Arc<Labels>| {
            let first = Subject { op: args.op.name.into(), choice: String::new(), class: String::new() };
            winners.range(first..).next().is_some_and(|(subject, _)| subject.op == args.op.name)
        };
        (self.is_tuning || self.winners.as_ref().is_some_and(has_op)).then(|| shape_class::of_inputs(args))
    }

    /// Notes the steps of an op that has been planned, in its own choices: the open ones from `first_choice` on.
    #[inline]
    pub(super) fn close(&mut self, first_choice: usize, steps: Range<usize>) {
        for choice in &mut self.made[first_choice..] {
            choice.steps.get_or_insert(steps.clone());
        }
    }
}

impl Planner {
    /// One of `candidates`: the first, unless [tuning](crate::Tuning) has found another to be faster for calls like
    /// this one. Each must give a correct plan, or else make the planner fail.
    ///
    /// A winner is kept by its `Debug` text, which should be the same in every run. Within one op's planner, choices of
    /// one `name` share their winner.
    pub fn choose<T: Clone + Debug>(&mut self, name: &str, candidates: &[T]) -> Result<T> {
        match candidates {
            [] => Err(Error::invalid(format!("the choice `{name}` has no candidates"))),
            [only] => Ok(only.clone()),
            [default, others @ ..] => self.choose_lazily(name, default.clone(), || Ok(others.to_vec())),
        }
    }

    /// As [`Planner::choose`], for candidates that take time to find. `others` runs only while the choice is tuned, or
    /// where its winner is not `default`.
    pub fn choose_lazily<T: Debug>(
        &mut self,
        name: &str,
        default: T,
        others: impl FnOnce() -> Result<Vec<T>>,
    ) -> Result<T> {
        self.choices.was_offered = true;
        let Some(subject) = self.subject(name) else { return Ok(default) };
        let stored = self.choices.winners.as_ref().and_then(|winners| winners.get(&subject));
        if stored.is_none() && !self.choices.is_tuning {
            return Ok(default);
        }
        let mut labels = vec![format!("{default:?}")];
        let mut candidates = vec![default];
        if stored != labels.first() {
            if stored.is_some() {
                self.choices.last_departure = Some(subject.clone());
            }
            for candidate in others()? {
                let label = format!("{candidate:?}");
                if !labels.contains(&label) {
                    labels.push(label);
                    candidates.push(candidate);
                }
            }
        }
        let winner = labels.iter().position(|label| Some(label) == stored);
        if (winner.is_some() || labels.len() > 1) && self.choices.find(&subject).is_none() {
            self.choices.made.push(Choice { subject, labels, winner, steps: None });
        }
        Ok(candidates.swap_remove(winner.unwrap_or(0)))
    }

    /// Says that this op's steps do more than write its outputs and workspace: they count their runs, say, or wait for
    /// another device. Tuning then never runs the plan, though its choices still take the winners that are known.
    pub fn note_side_effects(&mut self) {
        self.choices.has_side_effects = true;
    }

    fn subject(&self, name: &str) -> Option<Subject> {
        let class = shape_class::with_outputs(self.frame.input_class.as_ref()?, self.frame.telling_outputs());
        Some(Subject { op: self.frame.op.name.into(), choice: name.into(), class })
    }
}
