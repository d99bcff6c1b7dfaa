//! An op's parameters as Python sees them, and the matching of a call's arguments to them.

use oparg::{Group, OwnedOp, Param};
use oparg_runtime::internal::AnyOp;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smallvec::{SmallVec, smallvec};

use crate::errors::Label;
use crate::options::KEYWORDS as OPTIONS;

/// What the caller gave for each of [`Signature::arguments`], then for `out`, and then, if it gave any, for [`OPTIONS`].
pub(crate) type Given<'py> = SmallVec<[Option<Bound<'py, PyAny>>; 8]>;

pub(crate) struct Signature {
    /// The name and the parameters. To plan a call, use [`Signature::callee`].
    pub(crate) op: &'static oparg::Op,
    /// Present if its planner is written in Python. Each plan then says what the results are.
    pub(crate) owned: Option<OwnedOp>,
    /// The inputs and attributes.
    pub(crate) arguments: &'static [Param],
    /// How many of them may be given by position.
    positional: usize,
    /// For a planner in Python, only the updated inputs.
    pub(crate) outputs: &'static [Param],
    /// How many outputs are not updated inputs. Those are what `out` takes, and what a call returns.
    pub(crate) results: usize,
    /// In the order of [`Given`]. They are interned, as the keywords in source code are, so addresses tell them apart.
    keywords: Vec<Py<PyString>>,
}

impl Signature {
    pub(crate) fn new(py: Python<'_>, callee: AnyOp<'_>) -> PyResult<Self> {
        let (op, owned) = (callee.declaration(), if let AnyOp::Owned(op) = callee { Some(op.clone()) } else { None });
        let params = op.parameters();
        let (arguments, mut outputs) = params.split_at(params.partition_point(|param| param.group() != Group::Output));
        let takes_out = outputs.iter().any(|output| !output.is_updated());
        if owned.is_some() {
            outputs = &outputs[..outputs.partition_point(Param::is_updated)];
        }
        let results = outputs.iter().filter(|output| !output.is_updated()).count();
        let is_reserved = py.import("keyword")?.getattr("iskeyword")?;
        let mut keywords = Vec::new();
        for name in arguments.iter().map(Param::name) {
            // An op that was released with a parameter named `memory_format` keeps that name, and lacks the option.
            let is_taken =
                name == "out" && takes_out || name == "impl_mode" || is_reserved.call1((name,))?.is_truthy()?;
            keywords.push(PyString::intern(py, &format!("{name}{}", if is_taken { "_" } else { "" })).unbind());
        }
        keywords.extend(takes_out.then(|| PyString::intern(py, "out").unbind()));
        let positional = arguments.partition_point(|param| !param.is_keyword_only());
        Ok(Self { op, owned, arguments, positional, outputs, results, keywords })
    }

    #[inline]
    pub(crate) fn callee(&self) -> AnyOp<'_> {
        self.owned.as_ref().map_or(AnyOp::Static(self.op), AnyOp::Owned)
    }

    /// The outputs that `out` takes, each with its position among the parameters.
    pub(crate) fn result_params(&self) -> impl Iterator<Item = (usize, &'static Param)> + use<> {
        (self.arguments.len()..).zip(self.outputs).filter(|(_, output)| !output.is_updated())
    }

    /// What the caller gave for `out`, unless that is `None`.
    #[inline]
    pub(crate) fn out<'g, 'py>(&self, given: &'g Given<'py>) -> Option<&'g Bound<'py, PyAny>> {
        given[self.arguments.len()].as_ref().filter(|out| !out.is_none())
    }

    pub(crate) fn check_out_length(&self, out: &Bound<'_, PyAny>, results: usize) -> PyResult<()> {
        match out.len()? {
            count if count == results => Ok(()),
            count => {
                let label = Label::new(self.op.name(), "out");
                Err(label.type_error(format_args!("must hold {results} outputs, but holds {count}")))
            }
        }
    }

    /// Each parameter with its name in Python.
    pub(crate) fn named(&self) -> impl Iterator<Item = (String, &'static Param)> {
        let arguments = self.keywords.iter().map(ToString::to_string).zip(self.arguments);
        arguments.chain(self.outputs.iter().map(|output| (output.name().into(), output)))
    }

    pub(crate) fn label(&self, param: &Param) -> Label {
        Label::new(self.op.name(), param.name())
    }

    #[inline]
    pub(crate) fn bind<'py>(
        &self,
        positional: impl ExactSizeIterator<Item = Bound<'py, PyAny>>,
        named: impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    ) -> PyResult<Given<'py>> {
        let (most, count) = (self.positional, positional.len());
        if count > most {
            return Err(self.refuse(format_args!("it takes at most {most} positional arguments, but got {count}")));
        }
        let mut given: Given<'py> = smallvec![None; self.arguments.len() + 1];
        given.iter_mut().zip(positional).for_each(|(slot, argument)| *slot = Some(argument));
        for (keyword, argument) in named {
            let at = self
                .keywords
                .iter()
                .position(|own| own.is(&keyword))
                .or_else(|| self.keywords.iter().position(|own| keyword.eq(own).unwrap_or(false)));
            let at = at.map_or_else(|| self.place_of_option(&keyword, &mut given), Ok)?;
            if given[at].replace(argument).is_some() {
                return Err(self.refuse(format_args!("`{keyword}` is given twice")));
            }
        }
        match self.arguments.iter().zip(&given).find(|(param, given)| given.is_none() && !param.is_optional()) {
            Some((missing, _)) => Err(self.refuse(format_args!("`{}` is missing", missing.name()))),
            None => Ok(given),
        }
    }

    #[inline(never)]
    fn place_of_option<'py>(&self, keyword: &Bound<'py, PyAny>, given: &mut Given<'py>) -> PyResult<usize> {
        let number = OPTIONS.iter().position(|option| keyword.eq(option).unwrap_or(false));
        let number = number.ok_or_else(|| self.refuse(format_args!("it has no parameter `{keyword}`")))?;
        given.resize(self.arguments.len() + 1 + OPTIONS.len(), None);
        Ok(self.arguments.len() + 1 + number)
    }

    pub(crate) fn bind_objects<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Given<'py>> {
        self.bind(positional.iter(), named.into_iter().flatten())
    }

    #[cold]
    fn refuse(&self, reason: std::fmt::Arguments<'_>) -> PyErr {
        let (name, mut names) = (self.op.name(), self.keywords.iter().map(ToString::to_string).collect::<Vec<_>>());
        if self.positional < names.len() {
            names.insert(self.positional, "*".into());
        }
        PyTypeError::new_err(format!("{name}: {reason}; the call is {name}({})", names.join(", ")))
    }
}
