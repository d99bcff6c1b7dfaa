//! Planning by the winners, and finding them where that is asked for. All of it is on the way of a cache miss.

mod compare;
mod race;
mod report;
mod samples;
mod scratch;
mod search;
mod session;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use oparg_core::OpArgContext;
use oparg_tensor::Result;

pub use self::report::{TunedCandidate, TunedChoice};
use self::search::Search;
use self::session::Session;
pub use self::session::Tuning;
use super::cache::Keep;
use super::key::Key;
use super::{KeyedPlan, warm_up};
use crate::compile::bundle::installed;
use crate::planner::choices::{Choice, Choices};
use crate::winners::{DeviceClass, Labels, Subject, Winners, settings, shared};
use crate::{OwnedOp, Platform, lock};

/// What a thread is planning for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Call,
    Recording,
    /// The tensors may have no memory, and the scalars no values.
    Shapes,
    /// As `Shapes`, for another runtime that will rely on the workspace size.
    Promise,
    /// A call that a planner or a callback makes in the midst of tuning.
    Nested,
}

thread_local! {
    static PURPOSE: Cell<Purpose> = const { Cell::new(Purpose::Call) };
}

/// Runs `work` with this purpose, unless the thread already has one.
pub(crate) fn planning_for<T>(purpose: Purpose, work: impl FnOnce() -> T) -> T {
    let outer = PURPOSE.get();
    with_purpose(if outer == Purpose::Call { purpose } else { outer }, work)
}

fn with_purpose<T>(purpose: Purpose, work: impl FnOnce() -> T) -> T {
    struct Restore(Purpose);
    impl Drop for Restore {
        fn drop(&mut self) {
            PURPOSE.set(self.0);
        }
    }
    let _restore = Restore(PURPOSE.replace(purpose));
    work()
}

/// Runs `work`, which plans with made-up addresses for another runtime. That one keeps the workspace size, so the
/// choices that `work` meets are tuned now, on made-up data, or never.
pub fn promising_workspace<T>(work: impl FnOnce() -> T) -> T {
    planning_for(Purpose::Promise, work)
}

/// What this process will not tune again. Without it, two calls of a class that offer other candidates would each find
/// the other's winner stale, for ever.
static CLOSED: Mutex<BTreeSet<(DeviceClass, Subject)>> = Mutex::new(BTreeSet::new());

/// Held while a thread measures, so that no other disturbs it or repeats its work.
static MEASURING: Mutex<()> = Mutex::new(());

/// A call that can be planned again and again.
#[derive(Clone, Copy)]
pub(super) struct Request<'r, 'a> {
    pub key: &'r Key,
    pub owned: Option<&'r OwnedOp>,
    pub context: &'r OpArgContext<'a>,
}

impl Request<'_, '_> {
    /// A winner was found for one call of its class, and may not plan for another. It then gives way to the default.
    pub(super) fn plan_by(&self, mut winners: Option<Arc<Labels>>, is_tuning: bool) -> Result<Arc<KeyedPlan>> {
        loop {
            let mut choices = Choices::new(winners.clone(), is_tuning);
            let planned = KeyedPlan::new(self.key.clone(), self.owned, self.context, &mut choices);
            match (planned, &mut winners, choices.last_departure) {
                (Err(_), Some(winners), Some(subject)) => drop(Arc::make_mut(winners).remove(&subject)),
                (planned, ..) => return planned,
            }
        }
    }

    fn plan_for_tuning(&self) -> Result<Arc<KeyedPlan>> {
        self.plan_by(shared::labels(self.key.device.info()), true)
    }
}

/// Plans a call that the cache lacks, and says for how long the cache may keep the plan.
pub(super) fn plan(key: Key, owned: Option<&OwnedOp>, context: &OpArgContext<'_>) -> Result<(Arc<KeyedPlan>, Keep)> {
    let (name, device, purpose) = (key.op.name, key.device, PURPOSE.get());
    let settings = settings::get().map_err(|error| error.context(name))?;
    let loaded = settings.load(false).map_err(|error| error.context(name))?;
    if device.info().platform != Platform::Host && !device.0.compiler.is_collecting() {
        installed::read_winners();
    }
    let session = session::current(settings, loaded).filter(|_| !device.runs_nothing() && !warm_up::takes(&key));
    let mut revision = shared::revision();
    // It may not while tuning waits for a call that it can measure.
    let mut may_keep = true;
    let plan = match (session, shared::labels(device.info())) {
        (None, None) => KeyedPlan::new(key, owned, context, &mut Choices::default())?,
        (Some(session), _) if purpose != Purpose::Nested => {
            let request = Request { key: &key, owned, context };
            let mut plan = request.plan_for_tuning()?;
            if plan.choices.is_some() {
                let tuned = with_purpose(Purpose::Nested, || tune(&mut session.borrow_mut(), request, &plan, purpose));
                may_keep = tuned.map_err(|error| error.context(name))?;
                if revision != shared::revision() {
                    revision = shared::revision();
                    plan = request.plan_for_tuning()?;
                }
            }
            plan
        }
        (session, winners) => {
            let plan = Request { key: &key, owned, context }.plan_by(winners, false)?;
            may_keep = session.is_none() || plan.choices.is_none();
            plan
        }
    };
    let keep = match plan.choices {
        _ if !may_keep || plan.is_for_warm_up() => Keep::Never,
        Some(_) => Keep::During(revision),
        None => Keep::Always,
    };
    Ok((plan, keep))
}

/// Whether a choice is still to be tuned.
fn is_open(device: &DeviceClass, choice: &Choice) -> bool {
    choice.winner.is_none() && !lock(&CLOSED).contains(&(device.clone(), choice.subject.clone()))
}

fn close<'c>(device: &DeviceClass, subjects: impl Iterator<Item = &'c Subject>) {
    lock(&CLOSED).extend(subjects.map(|subject| (device.clone(), subject.clone())));
}

/// Tunes the open choices of `plan`. False if that is put off.
fn tune(session: &mut Session, request: Request<'_, '_>, plan: &KeyedPlan, purpose: Purpose) -> Result<bool> {
    let device = DeviceClass::of(request.key.device.info());
    let is_done = tune_open(session, request, plan, purpose, &device)?;
    if purpose == Purpose::Promise {
        close(&device, request.plan_for_tuning()?.made_choices().iter().map(|choice| &choice.subject));
    }
    // The file is to serve these calls on its own, so it also gets the winners that came from elsewhere.
    let mut known = Winners::new();
    for choice in plan.made_choices().iter().filter(|choice| choice.winner.is_some()) {
        known.insert(&device, &choice.subject, choice.taken());
    }
    session.save(&known, Winners::fill_from)?;
    Ok(is_done || purpose == Purpose::Promise)
}

fn tune_open(
    session: &mut Session,
    request: Request<'_, '_>,
    plan: &KeyedPlan,
    purpose: Purpose,
    device: &DeviceClass,
) -> Result<bool> {
    let identity = request.key.identity;
    let is_wanted = |choice: &&Choice| is_open(device, choice) && !session.has_given_up(identity, &choice.subject);
    let open: Vec<_> = plan.made_choices().iter().filter(is_wanted).collect();
    if open.is_empty() {
        return Ok(true);
    }
    let arguments = scratch::Arguments::of(request, plan, purpose == Purpose::Promise);
    // With no memory or with a refused scalar, the call itself will not run either.
    let Some(arguments) = arguments.filter(|_| purpose != Purpose::Shapes) else { return Ok(false) };
    if purpose == Purpose::Recording || request.key.device.is_capturing() {
        let reason =
            if purpose == Purpose::Recording { "calls are being recorded" } else { "a stream is being captured" };
        open.iter().for_each(|choice| session.put_off(choice, reason));
        return Ok(false);
    }

    let _measuring = lock(&MEASURING);
    match request.key.device.despite_captures(|| Search::run(session, request, arguments, device)) {
        Ok(found) if !found.is_empty() => {
            close(device, found.iter().map(|(_, subject, _)| subject));
            shared::change(|all| all.replace_with(&found));
            session.save(&found, Winners::replace_with)?;
        }
        Ok(_) => open.iter().for_each(|choice| session.give_up(identity, &choice.subject)),
        Err(error) => {
            for choice in open {
                session.give_up(identity, &choice.subject);
                session.report(TunedChoice::untuned(choice, error.to_string()));
            }
        }
    }
    Ok(true)
}
