//! One choice of device, dtype, layout and shape: tried uncached, cached and in place.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use oparg_runtime::internal::{Races, find_races};
use oparg_runtime::{Device, PlanCache};
use oparg_tensor::{DataType, Error, ErrorKind, Result};

use crate::check::tries_everything;
use crate::{Layout, Trial};

/// What a trial starts from.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields mirror those of `Trial`")]
pub struct Choice {
    pub device: Device,
    pub dtype: DataType,
    pub layout: Layout,
    pub shape: &'static [usize],
    pub turn: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    Uncached,
    Cached,
    /// The values of [`Layout::Expanded`], each stored in a place of its own.
    Unexpanded,
    /// Indices among the trial's tensors.
    InPlace {
        output: usize,
        input: usize,
    },
}

impl Pass {
    /// The byte that fills guards and the workspace. The first makes a NaN in each float type. The second makes a large
    /// number, since a maximum ignores a NaN, and arithmetic may give one back with its bits unchanged.
    pub(crate) fn poison(self) -> u8 {
        if self == Self::Cached { 0x7B } else { 0xFF }
    }
}

pub(crate) enum Fault {
    Value(String),
    Stray(String),
    Unrepeatable(String),
    Race(String),
    Error(Error),
    Panic(String),
}

pub(crate) struct Failure {
    pub choice: Choice,
    pub fault: Fault,
    /// The pass and the arguments, a line each.
    pub call: Vec<String>,
}

/// The call that a check makes, and what it asks of it.
pub(crate) struct Subject<'s> {
    pub call: &'s dyn Fn(&mut Trial) -> Result<()>,
    pub same_bits: bool,
    /// Whether to save time by running large calls only once.
    pub sparing: bool,
    pub finds_races: bool,
}

impl Choice {
    /// Makes one uncached call, and gives its error.
    ///
    /// # Panics
    /// If a result is wrong.
    #[track_caller]
    pub fn try_once(self, call: impl FnOnce(&mut Trial) -> Result<()>) -> Result<()> {
        let mut trial = Trial::new(self, Pass::Uncached)?;
        call(&mut trial).map_err(|error| error.context(self))?;
        trial.finish()?;
        trial.fault.map_or(Ok(()), |fault| panic!("on {} with {self}: {fault}", self.device))
    }
}

impl Subject<'_> {
    pub(crate) fn attempt(&self, choice: Choice) -> Result<(), Box<Failure>> {
        const LARGE: usize = 4096;
        let first = match self.first_pass(choice) {
            Err(failure) if choice.layout == Layout::Expanded && self.excuses_expanded(&failure) => return Ok(()),
            first => first?,
        };
        let elements: usize = first.placed.iter().map(|placed| placed.tensor.len()).sum();
        let sparing = self.sparing && !tries_everything();
        if sparing && elements > LARGE {
            return Ok(());
        }
        // The first tensors stay alive, so that the next are at other addresses.
        let spoiled = first.placed.iter().try_for_each(|placed| placed.spoil());
        spoiled.map_err(|error| failure(choice, &first, Fault::Error(error)))?;
        let second = self.pass(choice, Pass::Cached)?;
        if let Some(fault) = difference(&first, &second).filter(|_| self.same_bits) {
            return Err(failure(choice, &second, fault));
        }
        let passes = in_place_passes(&first);
        let taken = |&(index, _): &(usize, &Pass)| !sparing || index == choice.turn % passes.len();
        for (_, &pass) in passes.iter().enumerate().filter(taken) {
            // An op may refuse to work in place.
            if let Err(failure) = self.pass(choice, pass)
                && failure.fault.error_kind() != Some(ErrorKind::InvalidArgument)
            {
                return Err(failure);
            }
        }
        Ok(())
    }

    /// Makes the call with an empty plan cache. If it has host kernels with shared memory, it first looks for races in
    /// them, which say more than the wrong values that they cause.
    fn first_pass(&self, choice: Choice) -> Result<Trial, Box<Failure>> {
        PlanCache::clear();
        if !self.finds_races {
            return self.pass(choice, Pass::Uncached);
        }
        let (outcome, races) = find_races(|| self.pass(choice, Pass::Uncached));
        if !matches!(races, Races::NothingToWatch) {
            PlanCache::clear();
        }
        match (races, outcome) {
            (Races::NothingToWatch, outcome) => outcome,
            (Races::NoneFound, _) => self.pass(choice, Pass::Uncached),
            (Races::Found(race), Ok(trial)) => Err(failure(choice, &trial, Fault::Race(race))),
            (Races::Found(race), Err(other)) => Err(Box::new(Failure { fault: Fault::Race(race), ..*other })),
        }
    }

    /// An op may refuse a stride of 0. And equal values may be too hard for it or its reference whatever their
    /// strides, as a variance of 0 is.
    fn excuses_expanded(&self, failure: &Failure) -> bool {
        match failure.fault.error_kind() {
            Some(kind) => matches!(kind, ErrorKind::InvalidArgument | ErrorKind::Unsupported),
            None if matches!(failure.fault, Fault::Stray(_) | Fault::Race(_)) => false,
            None => self.pass(failure.choice, Pass::Unexpanded).is_err(),
        }
    }

    fn pass(&self, choice: Choice, pass: Pass) -> Result<Trial, Box<Failure>> {
        let mut trial = Trial::new(choice, pass)
            .map_err(|error| Box::new(Failure { choice, fault: Fault::Error(error), call: Vec::new() }))?;
        let ended = catch_unwind(AssertUnwindSafe(|| (self.call)(&mut trial).and_then(|()| trial.finish())));
        let interruption = match ended {
            Ok(result) => result.err().map(Fault::Error),
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                Some(Fault::Panic(text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default().into()))
            }
        };
        match trial.fault.take().or(interruption) {
            Some(fault) => Err(failure(choice, &trial, fault)),
            None => Ok(trial),
        }
    }
}

/// Each output on top of each earlier input of its dtype and dims, except those that the op itself updates.
fn in_place_passes(trial: &Trial) -> Vec<Pass> {
    let mut passes = Vec::new();
    // A later call may still need an input.
    if trial.executions != 1 {
        return passes;
    }
    for (output, written) in trial.placed.iter().enumerate().filter(|(_, placed)| placed.is_output) {
        for (input, read) in trial.placed[..output].iter().enumerate() {
            let alike = read.tensor.dtype() == written.tensor.dtype() && read.tensor.dims() == written.tensor.dims();
            if alike
                && !read.tensor.may_overlap_itself()
                && !read.is_output
                && !read.compared
                && !read.tensor.is_empty()
            {
                passes.push(Pass::InPlace { output, input });
            }
        }
    }
    passes
}

fn difference(first: &Trial, second: &Trial) -> Option<Fault> {
    let mut pairs = first.found.iter().flatten().zip(second.found.iter().flatten());
    let (was, is) = pairs.find(|(was, is)| was.to_bits() != is.to_bits() && !(was.is_nan() && is.is_nan()))?;
    Some(Fault::Unrepeatable(format!("a result is {is}, but was {was} when the same call was first planned")))
}

fn failure(choice: Choice, trial: &Trial, fault: Fault) -> Box<Failure> {
    let mut call: Vec<_> = trial.placed.iter().map(ToString::to_string).chain(trial.notes.iter().cloned()).collect();
    match trial.pass {
        Pass::Uncached | Pass::Unexpanded => {}
        Pass::Cached => call
            .push("only when repeated, with the cached plan and another poison in the guards and the workspace".into()),
        Pass::InPlace { output, input } => {
            let [output, input] = [output, input].map(|at| trial.placed.get(at).map_or("?", |placed| &placed.name));
            call.push(format!("only in place, with `{output}` as the same tensor as `{input}`"));
        }
    }
    Box::new(Failure { choice, fault, call })
}

impl Fault {
    pub(crate) fn error_kind(&self) -> Option<ErrorKind> {
        if let Self::Error(error) = self { Some(error.kind()) } else { None }
    }

    /// Whether the two may have one cause. Errors and panics must differ in no more than their numbers, since a
    /// smaller shape can be one that the op or the reference does not take.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        let letters = |fault: &Self| fault.to_string().replace(|char: char| !char.is_alphabetic(), "");
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && (!matches!(self, Self::Error(_) | Self::Panic(_)) || letters(self) == letters(other))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(text) | Self::Stray(text) | Self::Unrepeatable(text) | Self::Race(text) => f.write_str(text),
            Self::Error(error) => write!(f, "it gave an error: {error}"),
            Self::Panic(text) => write!(f, "it panicked: {text}"),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, shape {:?}, {:?}", self.dtype, self.shape, self.layout)
    }
}
