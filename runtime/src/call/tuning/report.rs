//! What tuning says of each choice.

use std::fmt;
use std::time::Duration;

use oparg_tensor::Error;

use crate::planner::choices::Choice;

/// What [`Tuning`](crate::Tuning) made of one choice. It displays as a table, whose text is for people and may change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TunedChoice {
    /// The op whose planner offered it.
    pub op: String,
    /// Its name there.
    pub name: String,
    /// The class of arguments that its winner serves.
    pub class: String,
    /// The default, and then the others.
    pub candidates: Vec<TunedCandidate>,
    /// The index of the winner, or why there is none.
    pub outcome: Result<usize, String>,
    /// The candidates of earlier choices that led to it.
    pub(super) given: Vec<String>,
    /// Whether the candidates' results were compared.
    pub(super) was_checked: bool,
}

/// One candidate of a [`TunedChoice`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TunedCandidate {
    /// Its `Debug` text.
    pub label: String,
    /// The median time of the op's steps with it, if it was timed.
    pub time: Option<Duration>,
    /// How it failed to plan, to run, or to agree with the default.
    pub rejection: Option<Error>,
}

impl TunedChoice {
    pub(super) fn untuned(choice: &Choice, reason: String) -> Self {
        let candidate = |label: &String| TunedCandidate { label: label.clone(), time: None, rejection: None };
        Self {
            op: choice.subject.op.clone(),
            name: choice.subject.choice.clone(),
            class: choice.subject.class.clone(),
            candidates: choice.labels.iter().map(candidate).collect(),
            outcome: Err(reason),
            given: Vec::new(),
            was_checked: false,
        }
    }
}

impl fmt::Display for TunedChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` of {}({})", self.name, self.op, self.class)?;
        if !self.given.is_empty() {
            write!(f, ", with {}", self.given.join(" and "))?;
        }
        if let Err(reason) = &self.outcome {
            write!(f, "\n  not tuned: {reason}")?;
        }
        let width = self.candidates.iter().map(|candidate| candidate.label.chars().count()).max().unwrap_or(0);
        let default_time = self.candidates.first().and_then(|default| default.time);
        for (index, TunedCandidate { label, time, rejection }) in self.candidates.iter().enumerate() {
            if let Some(rejection) = rejection {
                write!(f, "\n  {label:width$}  rejected: {}", rejection.to_string().replace('\n', "\n    "))?;
            } else if let Some((time, default_time)) = time.zip(default_time) {
                let speed = default_time.as_secs_f64().max(1e-9) / time.as_secs_f64().max(1e-9);
                write!(f, "\n  {label:width$}  {:>10.1} µs  {speed:>6.2}×", time.as_secs_f64() * 1e6)?;
                f.write_str(if index == 0 { "  default" } else { "" })?;
                f.write_str(if self.outcome == Ok(index) { "  winner" } else { "" })?;
            } else if self.was_checked {
                write!(f, "\n  {label:width$}  {}", if index == 0 { "default" } else { "agrees" })?;
            }
        }
        Ok(())
    }
}
