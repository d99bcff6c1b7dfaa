//! Settling a plan's choices, one after another.

use std::ops::Range;
use std::sync::Arc;

use oparg_tensor::{Error, Result};

use super::samples::Samples;
use super::scratch::{Arguments, Scratch};
use super::session::Session;
use super::{Request, TunedChoice, is_open, race};
use crate::call::KeyedPlan;
use crate::planner::choices::{Choice, Choices};
use crate::winners::{DeviceClass, Labels, Subject, Winners, shared};

const SIDE_EFFECTS: &str = "its plan has side effects, so it cannot be run on copies";
const NO_CLOCK: &str = "an emulated device has no meaningful clock, so the candidates' results were only compared";

/// One way to plan the call.
#[derive(Clone)]
struct Trial {
    plan: Arc<KeyedPlan>,
    /// What it was planned by.
    labels: Labels,
    /// The choices that this search has decided on the way to it.
    decided: Vec<Subject>,
}

impl Trial {
    fn steps_of(&self, subject: &Subject) -> Range<usize> {
        let choice = self.plan.made_choices().iter().find(|choice| choice.subject == *subject);
        choice.and_then(|choice| choice.steps.clone()).unwrap_or(0..self.plan.steps.len())
    }
}

fn is_among(choice: &Choice, others: &[Choice]) -> bool {
    others.iter().any(|other| other.subject == choice.subject && other.labels == choice.labels)
}

pub(super) struct Search<'s, 'a> {
    session: &'s mut Session,
    request: Request<'s, 'a>,
    device: &'s DeviceClass,
    scratch: Scratch,
    samples: Samples,
    has_clock: bool,
}

impl<'s, 'a> Search<'s, 'a> {
    /// The winners of the call's open choices. An error says why none could be measured.
    pub(super) fn run(
        session: &'s mut Session,
        request: Request<'s, 'a>,
        arguments: Arguments,
        device: &'s DeviceClass,
    ) -> Result<Winners> {
        // Another thread may have tuned them while this one waited for its turn.
        let plan = request.plan_for_tuning()?;
        let mut found = Winners::new();
        if !plan.made_choices().iter().any(|choice| is_open(device, choice)) {
            return Ok(found);
        }
        if plan.has_side_effects() {
            return Err(Error::invalid(SIDE_EFFECTS));
        }
        let mut scratch = Scratch::new(&plan, &arguments)?;
        let samples = Samples::new(&mut scratch, &plan, &arguments)?;
        let has_clock = !plan.device.is_emulated();
        // Not a winner that has just failed to plan.
        let mut labels = shared::labels(plan.device.info()).map(Arc::unwrap_or_clone).unwrap_or_default();
        for choice in plan.made_choices().iter().filter(|choice| choice.winner.is_none()) {
            labels.remove(&choice.subject);
        }
        let first = Trial { plan, labels, decided: Vec::new() };
        let best = Self { session, request, device, scratch, samples, has_clock }.settle(first, &[], &[])?;
        for choice in
            best.plan.made_choices().iter().filter(|choice| has_clock && best.decided.contains(&choice.subject))
        {
            found.insert(device, &choice.subject, choice.taken());
        }
        Ok(found)
    }

    /// Decides each open choice of a trial, but for those `left` to the caller. `given` is for the report.
    fn settle(&mut self, mut best: Trial, left: &[Choice], given: &[String]) -> Result<Trial> {
        loop {
            let is_next = |choice: &&Choice| {
                is_open(self.device, choice) && !best.decided.contains(&choice.subject) && !is_among(choice, left)
            };
            let Some(choice) = best.plan.made_choices().iter().find(is_next).cloned() else { return Ok(best) };
            best = self.decide(best, &choice, left, given)?;
        }
    }

    fn decide(&mut self, mut default: Trial, choice: &Choice, left: &[Choice], given: &[String]) -> Result<Trial> {
        let Subject { op, choice: name, .. } = &choice.subject;
        default.decided.push(choice.subject.clone());
        let mut entrants = vec![Ok(default.clone())];
        for (number, label) in (2..).zip(&choice.labels[1..]) {
            let count = choice.labels.len();
            self.session.show_progress(format_args!("`{name}` of {op}: checking {label}, {number} of {count}"));
            entrants.push(self.try_candidate(&default, &choice.subject, label));
        }

        // A choice that only some candidates lead to is settled first, so that each competes at its best. One that all
        // share can wait for the winner, which keeps the work a sum and not a product.
        let is_shared = |own: &&Choice| entrants.iter().flatten().all(|other| is_among(own, other.plan.made_choices()));
        let left: Vec<_> = left.iter().chain(default.plan.made_choices().iter().filter(is_shared)).cloned().collect();
        for (entrant, label) in entrants.iter_mut().zip(&choice.labels) {
            if let Ok(trial) = entrant {
                *entrant = self.settle(trial.clone(), &left, &[given, &[format!("`{name}` = {label}")]].concat());
            }
        }

        let mut report =
            TunedChoice { given: given.into(), was_checked: true, ..TunedChoice::untuned(choice, NO_CLOCK.into()) };
        if self.has_clock {
            self.session.show_progress(format_args!("`{name}` of {op}: timing"));
            self.scratch.load(self.samples.for_timing())?;
            let plans = entrants.iter().map(|entrant| entrant.as_ref().map_err(Error::clone));
            let plans: Vec<_> =
                plans.map(|trial| trial.map(|own| (&*own.plan, own.steps_of(&choice.subject)))).collect();
            let (winner, times) = race::run(plans.len(), |index| {
                let (plan, steps) = plans[index].clone()?;
                self.scratch.time(plan, steps)
            })?;
            report.outcome = Ok(winner);
            for (candidate, time) in report.candidates.iter_mut().zip(times) {
                (candidate.time, candidate.rejection) = (time.as_ref().ok().copied(), time.err());
            }
        } else {
            for (candidate, entrant) in report.candidates.iter_mut().zip(&entrants) {
                candidate.rejection = entrant.as_ref().err().cloned();
            }
        }
        let winner = report.outcome.clone().unwrap_or(0);
        self.session.report(report);
        entrants.swap_remove(winner)
    }

    /// Plans with one more candidate, and checks its results.
    fn try_candidate(&mut self, default: &Trial, subject: &Subject, label: &str) -> Result<Trial> {
        let Request { key, owned, context } = self.request;
        let mut labels = default.labels.clone();
        labels.insert(subject.clone(), label.into());
        let mut choices = Choices::new(Some(Arc::new(labels.clone())), true);
        let plan = KeyedPlan::new(key.clone(), owned, context, &mut choices)?;
        if !plan.made_choices().iter().any(|choice| choice.subject == *subject && choice.taken() == label) {
            return Err(Error::invalid(
                "the plan does without it: its op failed, or its label is not the same each time",
            ));
        }
        if plan.has_side_effects() {
            return Err(Error::invalid(SIDE_EFFECTS));
        }
        self.samples.check(&mut self.scratch, &plan)?;
        Ok(Trial { plan, labels, decided: default.decided.clone() })
    }
}
