//! An op's declaration, made at run time from text in the form that `params!` takes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use oparg_core::Group;
use oparg_tensor::{Error, Result};

use crate::{Op, Param, ParamKind, lock};

const KINDS: [ParamKind; 13] = {
    use ParamKind::*;
    [Tensor, Tensors, Scalar, TensorOrScalar, TensorsOrScalar, Int, Float, Bool, Ints, Floats, Str, Bytes, DataType]
};

/// All of an op but its planner.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpText {
    pub name: String,
    pub params: String,
    /// Pairs of an output and an input.
    pub in_place: Vec<(String, String)>,
}

/// One parameter, as it is written.
struct Written<'t> {
    name: &'t str,
    kind: ParamKind,
    optional: bool,
    keyword_only: bool,
    is_output: bool,
    dynamic: bool,
}

impl OpText {
    /// The op that it declares, whose planner is still to be given.
    ///
    /// Stand-ins carry their parameters' names, and an author may keep them. So those names must last for ever, and
    /// equal texts share one op.
    pub(crate) fn intern(&self) -> Result<&'static Op> {
        static INTERNED: Mutex<BTreeMap<OpText, &'static Op>> = Mutex::new(BTreeMap::new());
        let mut interned = lock(&INTERNED);
        if let Some(op) = interned.get(self) {
            return Ok(op);
        }
        let op = Box::leak(Box::new(self.to_op()?));
        interned.insert(self.clone(), op);
        Ok(op)
    }

    /// The op that it declares, with names that are never freed.
    pub(crate) fn to_op(&self) -> Result<Op> {
        if !is_identifier(&self.name) {
            return Err(Error::invalid(format!("an op's name must be an identifier, found {:?}", self.name)));
        }
        let written = self.parse().map_err(|error| error.context(&self.name))?;
        let lasting = |text: &str| &*String::from(text).leak();
        let param = |written: &Written<'_>| {
            let param = Param::__new(lasting(written.name), written.kind, written.optional);
            if written.is_output { param.__output(written.dynamic) } else { param.__keyword_only(written.keyword_only) }
        };
        let params = written.iter().map(param).collect::<Vec<_>>().leak();
        Param::__number(params);
        let in_place = self.in_place.iter().map(|(output, input)| (lasting(output), lasting(input)));
        let op = Op::new(lasting(&self.name), |_, _| Err(Error::invalid("it has no planner")));
        Ok(op.params(params).in_place(in_place.collect::<Vec<_>>().leak()))
    }

    /// Refuses with an error all that `params!` and [`Op::in_place`] refuse with a panic.
    fn parse(&self) -> Result<Vec<Written<'_>>> {
        let (read, outputs) = self.params.split_once("=>").unwrap_or((&self.params, ""));
        let (mut list, mut keyword_only) = (Vec::new(), false);
        for item in items(read) {
            match item {
                "*" => keyword_only = true,
                _ => list.push(Written { keyword_only, ..Written::parse(item, false)? }),
            }
        }
        for item in items(outputs) {
            list.push(Written::parse(item, true)?);
        }
        let mut latest = HashMap::new();
        for param in &list {
            let may_share = |earlier: &Written<'_>| !earlier.is_output && param.is_output && earlier.kind == param.kind;
            if latest.insert(param.name, param).is_some_and(|earlier| !may_share(earlier)) {
                return Err(Error::invalid(format!(
                    "two parameters are named `{}`, which only an input and an output of one kind may be",
                    param.name
                )));
            }
        }
        let declares = |group, name: &str| list.iter().any(|param| param.group() == group && param.name == name);
        for (output, input) in &self.in_place {
            if !declares(Group::Output, output) || !declares(Group::Input, input) {
                return Err(Error::invalid(format!(
                    "`in_place` takes pairs of an output and an input, found ({output:?}, {input:?})"
                )));
            }
        }
        Ok(list)
    }
}

impl<'t> Written<'t> {
    fn parse(item: &'t str, is_output: bool) -> Result<Self> {
        let refuse = |rule: &str| Error::invalid(format!("{rule}, found {item:?}"));
        let parts = item.split_once(':').map(|(name, kind)| (name.trim(), kind));
        let (name, kind) =
            parts.filter(|(name, _)| is_identifier(name)).ok_or_else(|| refuse("a parameter is `name: Kind`"))?;
        let (kind, dynamic) = without_suffix(kind, "dynamic");
        let (kind, optional) = without_suffix(kind, "?");
        let kind = KINDS.into_iter().find(|known| format!("{known:?}") == kind);
        let kind = kind.ok_or_else(|| refuse(&format!("a parameter's kind is one of {KINDS:?}")))?;
        if is_output && !matches!(kind, ParamKind::Tensor | ParamKind::Tensors) {
            return Err(refuse("an output is a `Tensor` or `Tensors`"));
        }
        if dynamic && !(is_output && kind == ParamKind::Tensor) {
            return Err(refuse("only an output that is a `Tensor` can be `dynamic`"));
        }
        Ok(Self { name, kind, optional, keyword_only: false, is_output, dynamic })
    }

    fn group(&self) -> Group {
        if self.is_output { Group::Output } else { Param::__new("", self.kind, false).group() }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The text without the suffix, and whether it had it.
fn without_suffix<'t>(text: &'t str, suffix: &str) -> (&'t str, bool) {
    let stem = text.trim().strip_suffix(suffix);
    (stem.unwrap_or(text).trim(), stem.is_some())
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_numeric()) && text.chars().all(|own| own.is_alphanumeric() || own == '_')
}
