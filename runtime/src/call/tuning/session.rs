//! A thread's request for tuning, and where its results go.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::path::{self, Path, PathBuf};
use std::rc::{Rc, Weak};

use oparg_tensor::{Error, Result};

use super::TunedChoice;
use crate::call::cache::expire_plans_with_choices;
use crate::planner::choices::Choice;
use crate::winners::settings::{self, Settings};
use crate::winners::{Subject, Winners, file, shared};

/// While this lives, phase one on its thread measures the candidates of each [choice](crate::Planner::choose) that has
/// no winner yet. Every thread then plans by the winners. The manual's page `docs/tuning.md` has the rules.
///
/// ```
/// # use oparg_runtime::Tuning;
/// let tuning = Tuning::start(None)?;
/// // The calls to tune go here.
/// for choice in tuning.finish() {
///     println!("{choice}");
/// }
/// # Ok::<(), oparg_tensor::Error>(())
/// ```
#[must_use = "tuning ends when this is dropped"]
pub struct Tuning(Rc<RefCell<Session>>);

type Progress = Box<dyn FnMut(&str)>;

#[derive(Default)]
pub(super) struct Session {
    file: Option<PathBuf>,
    /// What the file is known to hold.
    saved: Winners,
    progress: Option<Progress>,
    /// `None` where the environment asked, so that nobody would read it.
    results: Option<Vec<TunedChoice>>,
    /// What could not be tuned, each with the identity of the outermost op. Within another op it still may be.
    given_up: BTreeSet<(usize, Subject)>,
    /// What has been reported as put off.
    put_off: BTreeSet<Subject>,
}

thread_local! {
    static STARTED: RefCell<Weak<RefCell<Session>>> = const { RefCell::new(Weak::new()) };
    static FROM_ENVIRONMENT: RefCell<Option<Rc<RefCell<Session>>>> = const { RefCell::new(None) };
}

/// The thread's session, if it is to tune. `loaded` is what the environment's file held.
#[inline]
pub(super) fn current(settings: &Settings, loaded: Option<&Winners>) -> Option<Rc<RefCell<Session>>> {
    let started = STARTED.try_with(|started| started.borrow().upgrade()).ok().flatten();
    if started.is_some() || !settings.tunes {
        return started;
    }
    let new = || {
        let saved = loaded.cloned().unwrap_or_default();
        Rc::new(RefCell::new(Session { file: settings.file.clone(), saved, ..Session::default() }))
    };
    FROM_ENVIRONMENT.try_with(|session| session.borrow_mut().get_or_insert_with(new).clone()).ok()
}

impl Tuning {
    /// Starts tuning on this thread. The winners in `file` are loaded, and each new one is added to it; it is made if
    /// it is not there. With `None` that is the file in `OPARG_TUNING_FILE`, and without one winners last as long as
    /// the process.
    pub fn start(file: Option<&Path>) -> Result<Self> {
        if STARTED.with_borrow(|started| started.strong_count() > 0) {
            return Err(Error::invalid("this thread is tuning already"));
        }
        let settings = settings::get()?;
        settings.load(true)?;
        let mut session = Session { results: Some(Vec::new()), ..Session::default() };
        if let Some(path) = file.or(settings.file.as_deref()) {
            // An absolute path outlasts a change of the working folder.
            let absolute =
                path::absolute(path).map_err(|error| Error::invalid(format!("the path {path:?}: {error}")))?;
            session.saved = file::update(path, |_| {})?;
            session.file = Some(absolute);
            shared::change(|all| all.replace_with(&session.saved));
        }
        expire_plans_with_choices();
        let session = Rc::new(RefCell::new(session));
        STARTED.set(Rc::downgrade(&session));
        Ok(Self(session))
    }

    /// Has `show` called with a line of text before each candidate is planned, and before the candidates are timed.
    pub fn on_progress(self, show: impl FnMut(&str) + 'static) -> Self {
        self.0.borrow_mut().progress = Some(Box::new(show));
        self
    }

    /// Ends it, and gives what became of each choice that had no winner.
    pub fn finish(self) -> Vec<TunedChoice> {
        self.0.try_borrow_mut().ok().and_then(|mut session| session.results.take()).unwrap_or_default()
    }

    /// Has every thread plan by the winners in a file, as `OPARG_TUNING_FILE` does. It measures nothing, and never
    /// writes the file.
    pub fn load(file: impl AsRef<Path>) -> Result<()> {
        let winners = file::read(file.as_ref())?;
        settings::get()?.load(false)?;
        shared::change(|all| all.replace_with(&winners));
        Ok(())
    }
}

impl fmt::Debug for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuning").finish_non_exhaustive()
    }
}

impl Session {
    pub(super) fn show_progress(&mut self, text: fmt::Arguments<'_>) {
        if let Some(show) = &mut self.progress {
            show(&text.to_string());
        }
    }

    pub(super) fn report(&mut self, choice: TunedChoice) {
        match &mut self.results {
            Some(results) => results.push(choice),
            None if choice.outcome.is_err() || choice.candidates.iter().any(|own| own.rejection.is_some()) => {
                // There is nowhere left to report a failure of this.
                let _ = writeln!(std::io::stderr(), "oparg: tuning {choice}");
            }
            None => {}
        }
    }

    /// Reports, once, a choice that a later call may tune.
    pub(super) fn put_off(&mut self, choice: &Choice, reason: &str) {
        if self.put_off.insert(choice.subject.clone()) {
            self.report(TunedChoice::untuned(choice, reason.into()));
        }
    }

    pub(super) fn give_up(&mut self, identity: usize, subject: &Subject) {
        self.given_up.insert((identity, subject.clone()));
    }

    pub(super) fn has_given_up(&self, identity: usize, subject: &Subject) -> bool {
        self.given_up.contains(&(identity, subject.clone()))
    }

    /// Brings `winners` into the file by `merge`, unless they are there.
    pub(super) fn save(&mut self, winners: &Winners, merge: fn(&mut Winners, &Winners)) -> Result<()> {
        let is_saved = winners.iter().all(|(device, subject, label)| self.saved.get(device, subject) == Some(label));
        if let Some(path) = self.file.as_ref().filter(|_| !is_saved) {
            file::update(path, |stored| merge(stored, winners))?;
            self.saved.replace_with(winners);
        }
        Ok(())
    }
}
