//! The keywords that every op takes.

use oparg::{Group, ImplMode, MemoryFormat, OpArg, OpArgContext};
use pyo3::prelude::*;

use crate::errors::Label;

pub(crate) const KEYWORDS: [&str; 2] = ["impl_mode", "memory_format"];

const IMPL_MODES: [(&str, ImplMode); 3] = [
    ("default", ImplMode::Default),
    ("high_performance", ImplMode::HighPerformance),
    ("high_precision", ImplMode::HighPrecision),
];

/// PyTorch's two objects print as their names.
const MEMORY_FORMATS: [(&str, MemoryFormat); 4] = [
    ("contiguous", MemoryFormat::Contiguous),
    ("preserve", MemoryFormat::Preserve),
    ("torch.contiguous_format", MemoryFormat::Contiguous),
    ("torch.preserve_format", MemoryFormat::Preserve),
];

pub(crate) struct Options(ImplMode, MemoryFormat);

impl Options {
    /// `given` is in the order of [`KEYWORDS`].
    #[inline(never)]
    pub(crate) fn read(op: &'static str, given: &[Option<Bound<'_, PyAny>>]) -> PyResult<Self> {
        let label = |at: usize| Label::new(op, KEYWORDS[at]);
        Ok(Self(choose(&IMPL_MODES, &given[0], label(0))?, choose(&MEMORY_FORMATS, &given[1], label(1))?))
    }

    pub(crate) fn push_to<'a>(&'a self, context: &mut OpArgContext<'a>) -> oparg::Result<()> {
        context.push(Group::Option, OpArg::new(&self.0))?;
        context.push(Group::Option, OpArg::new(&self.1))
    }
}

fn choose<T: Copy + Default>(choices: &[(&str, T)], given: &Option<Bound<'_, PyAny>>, label: Label) -> PyResult<T> {
    let Some(given) = given.as_ref().filter(|given| !given.is_none()) else { return Ok(T::default()) };
    let text = given.str()?;
    if let Some(&(_, choice)) = choices.iter().find(|&&(name, _)| text == name) {
        return Ok(choice);
    }
    let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
    Err(label.value_error(format_args!("must be one of {}, but is {}", names.join(", "), given.repr()?)))
}
