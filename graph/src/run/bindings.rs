//! Tensors and scalars by name or uid, and their check against what a graph or a signature takes.

use std::collections::HashMap;
use std::fmt;

use oparg_ops::Operand;
use oparg_tensor::{DataType, Error, ErrorKind, Result, Scalar, Tensor};
use smallvec::SmallVec;

use crate::Uid;
use crate::text::{listed, quoted};

/// Which tensor or scalar is meant. Pass a `&str` or a [`Uid`] where one is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Key<'a> {
    /// A signature's name, or a graph's [`Port::key`](crate::Port::key).
    Name(&'a str),
    /// A graph's uid.
    Uid(Uid),
}

impl<'a> From<&'a str> for Key<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a String> for Key<'a> {
    fn from(name: &'a String) -> Self {
        Self::Name(name)
    }
}

impl From<Uid> for Key<'_> {
    fn from(uid: Uid) -> Self {
        Self::Uid(uid)
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => quoted(name).fmt(f),
            Self::Uid(uid) => write!(f, "uid {uid}"),
        }
    }
}

/// The tensors and scalars of one call of a graph or a signature.
#[derive(Clone, Debug, Default)]
pub struct Bindings<'a> {
    // A `SmallVec` would make the borrows invariant, and hold them until it is dropped.
    first: [Option<(Key<'a>, Operand<'a>)>; INLINE],
    rest: Vec<(Key<'a>, Operand<'a>)>,
}

/// A call with no more arguments than this allocates nothing.
const INLINE: usize = 16;

impl<'a> Bindings<'a> {
    /// With nothing bound.
    pub fn new() -> Self {
        Self::default()
    }

    /// Binds a `&Tensor`, or a number for what is passed by value. The call checks it.
    #[must_use]
    pub fn bind(mut self, key: impl Into<Key<'a>>, value: impl Into<Operand<'a>>) -> Self {
        let pair = (key.into(), value.into());
        match self.first.iter_mut().find(|place| place.is_none()) {
            Some(free) => *free = Some(pair),
            None => self.rest.push(pair),
        }
        self
    }
}

impl<'a, K: Into<Key<'a>>, V: Into<Operand<'a>>> FromIterator<(K, V)> for Bindings<'a> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        pairs.into_iter().fold(Self::new(), |bindings, (key, value)| bindings.bind(key, value))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Input,
    /// With the value that it has if a call leaves it out.
    Scalar(Option<Scalar>),
    Output,
    /// An output that is stored only if a call binds it.
    Intermediate,
    /// A tensor that a call may bind, but that nothing reads.
    Unused,
}

/// One thing that a call can bind.
pub(crate) struct Bindable {
    pub key: String,
    pub uid: Option<Uid>,
    pub role: Role,
    pub dtype: DataType,
    /// `None` where they vary from call to call.
    pub dims: Option<Box<[usize]>>,
}

pub(super) struct Interface {
    pub slots: Vec<Bindable>,
    by_name: HashMap<String, usize>,
    by_uid: HashMap<Uid, usize>,
}

/// A call's arguments in the order of the slots.
#[derive(Default)]
pub(super) struct Sorted<'a> {
    pub inputs: SmallVec<[&'a Tensor; INLINE]>,
    pub scalars: SmallVec<[Scalar; INLINE]>,
    pub outputs: SmallVec<[&'a Tensor; INLINE]>,
    /// The slot of each of `outputs`.
    pub output_slots: SmallVec<[usize; INLINE]>,
    /// The outputs that the call leaves to be allocated.
    pub omitted: SmallVec<[usize; INLINE]>,
}

impl Interface {
    pub(super) fn new(slots: Vec<Bindable>) -> Self {
        let by_name = slots.iter().zip(0..).map(|(slot, at)| (slot.key.clone(), at)).collect();
        let by_uid = slots.iter().zip(0..).filter_map(|(slot, at)| Some((slot.uid?, at))).collect();
        Self { slots, by_name, by_uid }
    }

    pub(super) fn sort<'a>(&self, bindings: &Bindings<'a>) -> Result<Sorted<'a>> {
        let mut given = SmallVec::<[Option<Operand<'a>>; INLINE]>::from_elem(None, self.slots.len());
        for &(key, value) in bindings.first.iter().flatten().chain(&bindings.rest) {
            let at = self.find(key)?;
            if given[at].replace(value).is_some() {
                return Err(Error::invalid(format!("{} is bound twice", self.slots[at])));
            }
        }
        let mut sorted = Sorted::default();
        for (at, (slot, given)) in self.slots.iter().zip(given).enumerate() {
            match (slot.role, given) {
                (Role::Scalar(_), Some(Operand::Scalar(scalar))) | (Role::Scalar(Some(scalar)), None) => {
                    sorted.scalars.push(scalar.convert(slot.dtype).map_err(|error| error.context(slot))?);
                }
                (Role::Scalar(_), Some(_)) => return Err(slot.wrong_type("a number", "a tensor")),
                (Role::Input | Role::Scalar(_), None) => return Err(slot.unbound()),
                (Role::Output, None) => sorted.omitted.push(at),
                (Role::Intermediate | Role::Unused, None) => {}
                (Role::Input, Some(given)) => sorted.inputs.push(slot.check(given)?),
                (Role::Unused, Some(given)) => _ = slot.check(given)?,
                (Role::Output | Role::Intermediate, Some(given)) => {
                    sorted.outputs.push(slot.check(given)?);
                    sorted.output_slots.push(at);
                }
            }
        }
        Ok(sorted)
    }

    fn find(&self, key: Key<'_>) -> Result<usize> {
        let found = match key {
            Key::Name(name) => self.by_name.get(name),
            Key::Uid(uid) => self.by_uid.get(&uid),
        };
        found.copied().ok_or_else(|| {
            let known = listed(self.slots.iter().map(|slot| &*slot.key));
            Error::invalid(format!("{key} is not among its inputs and outputs, which are {known}"))
        })
    }
}

impl Bindable {
    fn check<'a>(&self, given: Operand<'a>) -> Result<&'a Tensor> {
        let Operand::Tensor(tensor) = given else { return Err(self.wrong_type("a tensor", "a number")) };
        if tensor.dtype() != self.dtype {
            return Err(self.wrong_type(self.dtype.name(), tensor.dtype().name()));
        }
        match &self.dims {
            Some(dims) if **dims != *tensor.dims() => {
                Err(Error::invalid(format!("{self} must have dims {dims:?}, but has {:?}", tensor.dims())))
            }
            _ => Ok(tensor),
        }
    }

    fn wrong_type(&self, wanted: &str, found: &str) -> Error {
        Error::new(ErrorKind::WrongType, format!("{self} must be {wanted}, but is {found}"))
    }

    pub(super) fn unbound(&self) -> Error {
        Error::invalid(format!("{self} is not bound"))
    }
}

impl fmt::Display for Bindable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = match self.role {
            Role::Input => "input",
            Role::Scalar(_) => "scalar",
            Role::Output => "output",
            Role::Intermediate | Role::Unused => "tensor",
        };
        write!(f, "the {role} {}", quoted(&self.key))
    }
}
