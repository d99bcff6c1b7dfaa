//! An op's parameters: the one declaration from which errors, C functions and Python functions are made.

use std::fmt;

use oparg_core::{Group, Kind, OpArg};
use oparg_tensor::{Error, ErrorKind, Result};

/// Declares an op's parameters for [`Op::params`](crate::Op::params), in the order that C and Python callers use.
///
/// Each is `name: Kind`, with a [`ParamKind`], and `?` after it if it may be absent. The outputs follow `=>`.
/// Inputs, attributes and outputs are each numbered among themselves. An output with the name of an input says that
/// the op updates that input in place: a Rust call gives it in both groups, and a C or Python call gives it once.
/// `dynamic` after an output says that its shape depends on the data: see
/// [`Planner::output_shape`](crate::Planner::output_shape). Python takes the parameters after a `*` only by keyword.
///
/// ```
/// # use oparg_runtime::{Param, params};
/// const NORM: &[Param] = params![input: Tensor, shape: Ints, weight: Tensor?, eps: Float? => out: Tensor];
/// assert_eq!((NORM[2].name(), NORM[2].index(), NORM[2].is_optional()), ("weight", 1, true));
///
/// const STEP: &[Param] = params![grad: Tensor, weight: Tensor, lr: Scalar => weight: Tensor];
/// assert!(STEP[1].is_updated() && STEP[3].is_updated());
///
/// const POOL: &[Param] = params![input: Tensor, *, size: Int, bias: Tensor? => out: Tensor];
/// assert!(POOL.iter().map(Param::is_keyword_only).eq([false, true, true, false]));
/// ```
#[macro_export]
macro_rules! params {
    // `$star`, `$never`, `$nor` and `$none` match nothing. They are there since only a variable can repeat.
    (
        $($(*, $([$star:tt])?)? $name:ident: $kind:ident $(? $([$never:tt])?)?),* $(,)?
        $(=> $($output:ident: $output_kind:ident $(? $([$nor:tt])?)? $(dynamic $([$none:tt])?)?),* $(,)?)?
    ) => {
        &const {
            let mut list = [
                $(
                    $crate::Param::__new(stringify!($name), $crate::ParamKind::$kind, false $($($never)? | true)?)
                        .__keyword_only(false $($($star)? | true)?),
                )*
                $($(
                    $crate::Param::__new(
                        stringify!($output), $crate::ParamKind::$output_kind, false $($($nor)? | true)?
                    ).__output(false $($($none)? | true)?),
                )*)?
            ];
            $crate::Param::__number(&mut list);
            list
        }
    };
}

/// What a parameter takes. The first five are inputs, which may change from call to call without a new plan, and the
/// rest are attributes. An output is a `Tensor` or `Tensors`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ParamKind {
    /// A tensor.
    Tensor,
    /// A list of tensors.
    Tensors,
    /// A `Scalar`.
    Scalar,
    /// A tensor or a `Scalar`.
    TensorOrScalar,
    /// A list of tensors, or a `Scalar`.
    TensorsOrScalar,
    /// An integer.
    Int,
    /// An `f64`.
    Float,
    /// A `bool`.
    Bool,
    /// A list of integers.
    Ints,
    /// A list of floating-point numbers.
    Floats,
    /// Text.
    Str,
    /// Opaque bytes.
    Bytes,
    /// A `DataType`.
    DataType,
}

impl ParamKind {
    /// What it takes, in words and as the kinds of arguments.
    #[inline]
    fn accepted(self) -> (&'static str, &'static [Kind]) {
        match self {
            Self::Tensor => ("a tensor", &[Kind::Tensor]),
            Self::Tensors => ("a list of tensors", &[Kind::TensorList]),
            Self::Scalar => ("a scalar", &[Kind::Scalar]),
            Self::TensorOrScalar => ("a tensor or a scalar", &[Kind::Tensor, Kind::Scalar]),
            Self::TensorsOrScalar => ("a list of tensors or a scalar", &[Kind::TensorList, Kind::Scalar]),
            Self::Int => ("an integer", &[Kind::Int, Kind::UInt]),
            Self::Float => ("a double", &[Kind::Double]),
            Self::Bool => ("a bool", &[Kind::Bool]),
            Self::Ints => ("a list of integers", &[Kind::IntList, Kind::UIntList]),
            Self::Floats => ("a list of floats", &[Kind::FloatList]),
            Self::Str => ("a string", &[Kind::String]),
            Self::Bytes => ("bytes", &[Kind::Bytes]),
            Self::DataType => ("a dtype", &[Kind::DataType]),
        }
    }
}

/// What a call gives for a parameter of this kind to leave it out.
#[inline]
pub fn absent(kind: ParamKind) -> OpArg<'static> {
    OpArg::absent(kind.accepted().1[0])
}

/// One parameter of an op. [`params!`] makes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    name: &'static str,
    group: Group,
    index: usize,
    kind: ParamKind,
    optional: bool,
    keyword_only: bool,
    updated: bool,
    /// The position of the optional input without which an updated input is only read.
    updated_with: Option<usize>,
    dynamic: bool,
    /// Whether typed functions take only a tensor for it, though a list of values may hold a scalar.
    typed_as_tensor: bool,
}

impl Param {
    /// Its name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// `Group::Input`, `Group::Attr` or `Group::Output`.
    pub const fn group(&self) -> Group {
        self.group
    }

    /// Its place in its group.
    pub const fn index(&self) -> usize {
        self.index
    }

    /// What it takes.
    pub const fn kind(&self) -> ParamKind {
        self.kind
    }

    /// Whether it may be absent. For an output that means that a caller may decline it with `None`; any output may
    /// be left out, to be allocated.
    pub const fn is_optional(&self) -> bool {
        self.optional
    }

    /// Whether it is an input or an attribute after the `*`, which Python takes only by keyword.
    pub const fn is_keyword_only(&self) -> bool {
        self.keyword_only
    }

    /// Whether it is an input that the op updates in place, or the output of the same name that says so.
    pub const fn is_updated(&self) -> bool {
        self.updated
    }

    /// Whether it is an output whose shape depends on the data.
    pub const fn is_dynamic(&self) -> bool {
        self.dynamic
    }

    /// Checks what a call gives for it; `None` if the call leaves it out.
    #[inline]
    pub(crate) fn check(&self, given: Option<&OpArg<'_>>) -> Result<()> {
        let fits = match given {
            None => self.optional || self.group == Group::Output,
            Some(arg) if arg.is_absent() => self.optional,
            Some(arg) => self.kind.accepted().1.contains(&arg.kind()),
        };
        if fits { Ok(()) } else { Err(self.refuse(given)) }
    }

    #[cold]
    fn refuse(&self, given: Option<&OpArg<'_>>) -> Error {
        let (expected, _) = self.kind.accepted();
        let problem = match given {
            None => format!("is missing, and must be {expected}"),
            Some(arg) if arg.is_absent() => format!("must be {expected}, but is absent"),
            Some(arg) => format!("must be {expected}, but is of the kind {}", arg.kind()),
        };
        Error::new(ErrorKind::WrongType, format!("{} {} (`{}`) {problem}", self.group, self.index, self.name))
    }

    /// For [`params!`]: an input or an attribute, still to be numbered.
    #[doc(hidden)]
    pub const fn __new(name: &'static str, kind: ParamKind, optional: bool) -> Self {
        let group = if kind as u8 <= ParamKind::TensorsOrScalar as u8 { Group::Input } else { Group::Attr };
        Self {
            name,
            group,
            index: 0,
            kind,
            optional,
            keyword_only: false,
            updated: false,
            updated_with: None,
            dynamic: false,
            typed_as_tensor: false,
        }
    }

    /// For [`params!`]: the same, and whether a `*` is before it.
    #[doc(hidden)]
    pub const fn __keyword_only(self, keyword_only: bool) -> Self {
        Self { keyword_only, ..self }
    }

    /// For [`params!`]: the same, as an output.
    #[doc(hidden)]
    pub const fn __output(self, dynamic: bool) -> Self {
        assert!(matches!(self.kind, ParamKind::Tensor | ParamKind::Tensors), "an output is a `Tensor` or `Tensors`");
        assert!(!dynamic || matches!(self.kind, ParamKind::Tensor), "only a `Tensor` can be `dynamic`");
        Self { group: Group::Output, dynamic, ..self }
    }

    /// For `#[op]`: the same output, which updates its input only if the parameter at this position is present.
    #[doc(hidden)]
    pub const fn __updated_with(self, position: usize) -> Self {
        Self { updated_with: Some(position), ..self }
    }

    /// What [`Param::__updated_with`] was given, for that output or its input.
    #[doc(hidden)]
    pub const fn __condition(&self) -> Option<usize> {
        self.updated_with
    }

    /// For `#[op]`: the same, and whether it has `rust(&Tensor)`.
    #[doc(hidden)]
    pub const fn __typed_as_tensor(self, typed_as_tensor: bool) -> Self {
        Self { typed_as_tensor, ..self }
    }

    /// What a typed function takes for it.
    #[doc(hidden)]
    pub const fn __typed_kind(&self) -> ParamKind {
        if self.typed_as_tensor { ParamKind::Tensor } else { self.kind }
    }

    /// For [`params!`]: numbers each group, carries a `*` on, and pairs outputs with the inputs that they update.
    #[doc(hidden)]
    pub const fn __number(list: &mut [Self]) {
        let mut at = 0;
        while at < list.len() {
            let (this, mut earlier) = (list[at], 0);
            while earlier < at {
                let other = list[earlier];
                list[at].index += (other.group as u8 == this.group as u8) as usize;
                list[at].keyword_only |= other.keyword_only && !matches!(this.group, Group::Output);
                if same_text(other.name, this.name) {
                    assert!(
                        matches!((other.group, this.group), (Group::Input, Group::Output))
                            && other.kind as u8 == this.kind as u8,
                        "parameters may share a name only as an input and an output of one kind"
                    );
                    (list[earlier].updated, list[at].updated) = (true, true);
                    list[earlier].updated_with = this.updated_with;
                }
                earlier += 1;
            }
            at += 1;
        }
    }
}

pub(crate) const fn same_text(first: &str, second: &str) -> bool {
    let (first, second, mut at) = (first.as_bytes(), second.as_bytes(), 0);
    while at < first.len() && at < second.len() && first[at] == second[at] {
        at += 1;
    }
    at == first.len() && at == second.len()
}

/// As it is declared, such as `weight: Tensor?`.
impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (optional, dynamic) = (if self.optional { "?" } else { "" }, if self.dynamic { " dynamic" } else { "" });
        write!(f, "{}: {:?}{optional}{dynamic}", self.name, self.kind)
    }
}
