//! The checks from which a node type builds its rules. The same rules check a graph and infer a builder's outputs.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::Positions;
use crate::tensor::{Dims, packed_strides};
use crate::{Node, TensorAttributes, Uid};

/// A set of dtypes.
#[derive(Clone, Copy)]
pub(crate) enum Class {
    Any,
    Number,
    Float,
    Integer,
    Only(DataType),
}

impl Class {
    /// `dtype`, if it is set and outside the class.
    fn outsider(self, dtype: Option<DataType>) -> Option<DataType> {
        dtype.filter(|&dtype| match self {
            Self::Any => false,
            Self::Number => dtype == DataType::Bool,
            Self::Float => !dtype.is_float(),
            Self::Integer => !dtype.is_integer(),
            Self::Only(only) => dtype != only,
        })
    }
}

impl Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "any type",
            Self::Number => "a floating-point or integer type",
            Self::Float => "a floating-point type",
            Self::Integer => "an integer type",
            Self::Only(dtype) => dtype.name(),
        })
    }
}

/// The tensors that a rule applies to: one, an optional one, or several of either.
pub(crate) trait Uids: Copy {
    fn uids(self) -> impl Iterator<Item = Uid>;
}

impl Uids for Uid {
    fn uids(self) -> impl Iterator<Item = Uid> {
        std::iter::once(self)
    }
}

impl Uids for Option<Uid> {
    fn uids(self) -> impl Iterator<Item = Uid> {
        self.into_iter()
    }
}

impl Uids for &[Uid] {
    fn uids(self) -> impl Iterator<Item = Uid> {
        self.iter().copied()
    }
}

impl<T: Uids, const N: usize> Uids for [T; N] {
    fn uids(self) -> impl Iterator<Item = Uid> {
        self.into_iter().flat_map(T::uids)
    }
}

pub(crate) fn together(a: Option<Uid>, b: Option<Uid>, names: &str) -> Result<()> {
    if a.is_some() == b.is_some() { Ok(()) } else { Err(Error::invalid(format!("{names} come both or neither"))) }
}

/// A node's view of the graph's tensors. All of its own exist, and have sound dims; in a builder, its outputs may
/// have none yet, and any dtype may be unset.
pub(crate) struct Operands<'a> {
    pub(crate) node: &'a Node,
    pub(crate) tensors: &'a mut [TensorAttributes],
    pub(crate) positions: &'a Positions,
}

impl Operands<'_> {
    fn position(&self, uid: Uid) -> usize {
        self.positions.get(uid).expect("a node's uids are checked before its rules run")
    }

    fn get(&self, uid: Uid) -> &TensorAttributes {
        &self.tensors[self.position(uid)]
    }

    fn get_mut(&mut self, uid: Uid) -> &mut TensorAttributes {
        let position = self.position(uid);
        &mut self.tensors[position]
    }

    /// As `x (tensor 3 "image")`.
    fn label(&self, uid: Uid) -> String {
        let field = self.node.operation.tensors().find(|&(_, other)| other == uid);
        format!("{} ({})", field.map_or("", |(field, _)| field.name), self.get(uid).label())
    }

    pub(crate) fn fault(&self, uid: Uid, complaint: impl Display) -> Error {
        Error::invalid(format!("{} {complaint}", self.label(uid)))
    }

    pub(crate) fn misfit(&self, uid: Uid, rule: impl Display) -> Error {
        self.fault(uid, format!("must {rule}, but has dims {:?}", self.get(uid).dims))
    }

    /// For a rule that two tensors break together.
    pub(crate) fn clash(&self, a: Uid, b: Uid, rule: impl Display) -> Error {
        let found = |uid| format!("{} has dims {:?}", self.label(uid), self.get(uid).dims);
        Error::invalid(format!("{rule}, but {} and {}", found(a), found(b)))
    }

    pub(crate) fn dims(&self, uid: Uid) -> Dims {
        Dims::from_slice(&self.get(uid).dims)
    }

    /// The dims of an output for which nothing implies them.
    pub(crate) fn require_dims(&self, uid: Uid) -> Result<Dims> {
        let dims = self.dims(uid);
        if dims.is_empty() { Err(self.fault(uid, "needs dims, which cannot be inferred")) } else { Ok(dims) }
    }

    pub(crate) fn with_rank(&self, uid: Uid, ranks: RangeInclusive<usize>) -> Result<Dims> {
        let dims = self.dims(uid);
        match (ranks.start(), ranks.end()) {
            _ if ranks.contains(&dims.len()) => Ok(dims),
            (least, most) if least == most => Err(self.misfit(uid, format!("have rank {least}"))),
            (least, most) => Err(self.misfit(uid, format!("have a rank from {least} to {most}"))),
        }
    }

    pub(crate) fn axis(&self, uid: Uid, axis: i64) -> Result<usize> {
        let dims = &self.get(uid).dims;
        let found = usize::try_from(axis).ok().filter(|&axis| axis < dims.len());
        found.ok_or_else(|| self.fault(uid, format!("has dims {dims:?}, so it has no axis {axis}")))
    }

    pub(crate) fn broadcasts(&self, uid: Uid, to: &[i64]) -> bool {
        let dims = &self.get(uid).dims;
        dims.len() <= to.len() && dims.iter().rev().zip(to.iter().rev()).all(|(&dim, &to)| dim == to || dim == 1)
    }

    /// Gives `dims` to those that have none, laid out in the order of `model` or else row-major.
    pub(crate) fn suggest_dims(&mut self, tensors: impl Uids, dims: &[i64], model: Option<Uid>) {
        let order = Dims::from_slice(model.map_or(&[], |model| &self.get(model).strides));
        self.suggest_ordered(tensors, dims, &order);
    }

    /// Likewise, in the order of a tensor whose strides are `order`.
    pub(crate) fn suggest_ordered(&mut self, tensors: impl Uids, dims: &[i64], order: &[i64]) {
        for uid in tensors.uids() {
            if self.get(uid).dims.is_empty() {
                let strides = packed_strides(dims, order);
                let tensor = self.get_mut(uid);
                tensor.dims = dims.to_vec();
                if tensor.strides.is_empty() {
                    tensor.strides = strides;
                }
            }
        }
    }

    /// Each must have one of `choices`, and is given the first if it has no dims.
    pub(crate) fn shape_among(&mut self, tensors: impl Uids, choices: &[&[i64]], model: Option<Uid>) -> Result<()> {
        self.suggest_dims(tensors, choices[0], model);
        let Some(uid) = tensors.uids().find(|&uid| !choices.contains(&&self.get(uid).dims[..])) else { return Ok(()) };
        let mut choices: Vec<_> = choices.iter().map(|dims| format!("{dims:?}")).collect();
        choices.dedup();
        Err(self.misfit(uid, format!("have dims {}", choices.join(" or "))))
    }

    pub(crate) fn shape_like(&mut self, tensors: impl Uids, dims: &[i64], model: Option<Uid>) -> Result<()> {
        self.shape_among(tensors, &[dims], model)
    }

    pub(crate) fn shape(&mut self, tensors: impl Uids, dims: &[i64]) -> Result<()> {
        self.shape_like(tensors, dims, None)
    }

    /// Floats with one of these shapes, which stay in `f32` unless the builder's user says otherwise.
    pub(crate) fn statistic(&mut self, tensors: impl Uids, choices: &[&[i64]]) -> Result<()> {
        self.suggest_dtype(tensors, DataType::F32);
        self.dtype(tensors, Class::Float)?;
        self.shape_among(tensors, choices, None)
    }

    pub(crate) fn elements(&self, tensors: impl Uids, count: i64) -> Result<()> {
        let elements = |uid| self.get(uid).dims.iter().copied().fold(1, i64::saturating_mul);
        match tensors.uids().find(|&uid| elements(uid) != count) {
            Some(uid) if count == 1 => Err(self.misfit(uid, "have one element")),
            Some(uid) => Err(self.misfit(uid, format!("have {count} elements"))),
            None => Ok(()),
        }
    }

    pub(crate) fn scalar(&self, tensors: impl Uids, class: Class) -> Result<()> {
        self.dtype(tensors, class)?;
        self.elements(tensors, 1)
    }

    /// Gives `dtype` to those among the node's outputs that have none.
    pub(crate) fn suggest_dtype(&mut self, tensors: impl Uids, dtype: DataType) {
        for uid in tensors.uids() {
            if self.get(uid).dtype.is_none() && self.node.operation.outputs().any(|(_, output)| output == uid) {
                self.get_mut(uid).dtype = Some(dtype);
            }
        }
    }

    pub(crate) fn dtype(&self, tensors: impl Uids, class: Class) -> Result<()> {
        match tensors.uids().find_map(|uid| Some((uid, class.outsider(self.get(uid).dtype)?))) {
            Some((uid, dtype)) => Err(wrong_type(&self.label(uid), class, dtype)),
            None => Ok(()),
        }
    }

    pub(crate) fn computes_in(&self, class: Class) -> Result<()> {
        class
            .outsider(self.node.compute_dtype)
            .map_or(Ok(()), |dtype| Err(wrong_type("the compute type", class, dtype)))
    }

    pub(crate) fn all_floats(&self) -> Result<()> {
        self.computes_in(Class::Float)?;
        self.node.operation.tensors().try_for_each(|(_, uid)| self.dtype(uid, Class::Float))
    }

    /// Sums of products take two floats and give a float, or take two integers and give any number.
    pub(crate) fn product_dtypes(&self, a: Uid, b: Uid, result: Uid) -> Result<()> {
        self.computes_in(Class::Number)?;
        self.dtype([a, b, result], Class::Number)?;
        match self.get(a).dtype {
            Some(dtype) if dtype.is_float() => {
                self.computes_in(Class::Float).and(self.dtype([b, result], Class::Float))
            }
            Some(_) => self.dtype(b, Class::Integer),
            None => Ok(()),
        }
        .map_err(|error| error.context(format_args!("to match {}", self.label(a))))
    }
}

fn wrong_type(what: &str, class: Class, found: DataType) -> Error {
    Error::new(ErrorKind::WrongType, format!("{what} must be {class}, but is {found}"))
}
