//! The checks that `dims`, `dtype`, `dtypes` and `like` stand for, and what those attributes may hold.
#![expect(missing_docs, reason = "only what `#[op]` writes names these")]

use oparg_tensor::internal::{Label, refuse_dtype};
use oparg_tensor::{DataType, Error, MAX_RANK, Result};
use smallvec::SmallVec;

use super::dim::Dim;
use super::tensor_type::TensorType;

pub(super) type Dims = SmallVec<[Dim; MAX_RANK]>;

/// A parameter's tensors and scalars: one, none or a list.
pub trait Types {
    fn types(&self) -> &[TensorType];

    /// A scalar is converted to what the kernel takes, so no check applies to it.
    fn tensors(&self) -> impl Iterator<Item = &TensorType> {
        self.types().iter().filter(|tensor| !tensor.is_scalar())
    }
}

impl Types for TensorType {
    fn types(&self) -> &[TensorType] {
        std::slice::from_ref(self)
    }
}

impl Types for Vec<TensorType> {
    fn types(&self) -> &[TensorType] {
        self
    }
}

impl<T: Types> Types for Option<T> {
    fn types(&self) -> &[TensorType] {
        self.as_ref().map_or(&[], T::types)
    }
}

/// A dtype, and the tensor that it is taken from.
#[derive(Clone, Copy)]
pub struct DataTypeSource(pub(super) DataType, Option<Label>);

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot stand here",
    note = "`like` takes a tensor, or a list for a list, and `dtype` takes a tensor or a `DataType`",
    note = "what may be absent needs something after it, as in `weight || input`"
)]
pub trait Has<T> {
    fn get(&self) -> T;
}

#[diagnostic::do_not_recommend]
impl Has<TensorType> for TensorType {
    fn get(&self) -> TensorType {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl Has<Vec<TensorType>> for Vec<TensorType> {
    fn get(&self) -> Vec<TensorType> {
        self.clone()
    }
}

#[diagnostic::do_not_recommend]
impl Has<DataTypeSource> for TensorType {
    fn get(&self) -> DataTypeSource {
        DataTypeSource(self.dtype, Some(self.label))
    }
}

#[diagnostic::do_not_recommend]
impl Has<DataTypeSource> for DataType {
    fn get(&self) -> DataTypeSource {
        DataTypeSource(*self, None)
    }
}

pub fn if_present<T>(side: &Option<impl Has<T>>) -> Option<T> {
    side.as_ref().map(Has::get)
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` is no set of dtypes",
    note = "`dtypes` takes `DataType`s, slices of them, and tensors, which stand for their own"
)]
pub trait DataTypes {
    fn dtypes(&self) -> &[DataType];
}

impl DataTypes for DataType {
    fn dtypes(&self) -> &[DataType] {
        std::slice::from_ref(self)
    }
}

impl DataTypes for TensorType {
    fn dtypes(&self) -> &[DataType] {
        self.dtype.dtypes()
    }
}

impl DataTypes for [DataType] {
    fn dtypes(&self) -> &[DataType] {
        self
    }
}

impl<T: DataTypes + ?Sized> DataTypes for &T {
    fn dtypes(&self) -> &[DataType] {
        T::dtypes(self)
    }
}

impl<const N: usize> DataTypes for [DataType; N] {
    fn dtypes(&self) -> &[DataType] {
        self
    }
}

/// As listed, so some may be there twice.
#[derive(Default)]
pub struct DataTypeSet(SmallVec<[DataType; 32]>);

impl DataTypeSet {
    #[inline]
    pub fn add(&mut self, listed: &impl DataTypes) {
        self.0.extend_from_slice(listed.dtypes());
    }

    #[cold]
    pub(super) fn distinct(&self) -> Vec<DataType> {
        (0..self.0.len()).filter(|&at| !self.0[..at].contains(&self.0[at])).map(|at| self.0[at]).collect()
    }
}

#[inline]
pub fn expect_dtypes(parameter: &impl Types, allowed: &DataTypeSet) -> Result<()> {
    match parameter.tensors().find(|tensor| !allowed.0.contains(&tensor.dtype)) {
        Some(tensor) => Err(refuse_dtype(tensor.label, tensor.dtype, &allowed.distinct())),
        None => Ok(()),
    }
}

pub fn expect_dtype(parameter: &impl Types, DataTypeSource(dtype, source): DataTypeSource) -> Result<()> {
    let Some(tensor) = parameter.tensors().find(|tensor| tensor.dtype != dtype) else { return Ok(()) };
    let error = refuse_dtype(tensor.label, tensor.dtype, &[dtype]);
    Err(match source {
        Some(source) => error.context(format_args!("to match {source}")),
        None => error,
    })
}

pub fn expect_like(parameter: &impl Types, other: &TensorType) -> Result<()> {
    expect_dtype(parameter, other.get())?;
    let check = |tensor| expect_dims(tensor, other.dims(), "");
    parameter.tensors().try_for_each(check).map_err(|error| error.context(format_args!("to match {other}")))
}

/// `form` is how they were declared.
fn expect_dims(tensor: &TensorType, dims: &[Dim], form: &str) -> Result<()> {
    if tensor.rank() == dims.len() && tensor.dims().iter().zip(dims).all(|(own, &dim)| own.can_equal(dim)) {
        return Ok(());
    }
    let names = if form.contains(char::is_alphabetic) { format!(", as its dims are {form}") } else { String::new() };
    Err(Error::invalid(format!("{tensor} must have dims {dims:?}, but has {:?}{names}", tensor.dims())))
}

/// The value of one entry of `dims`.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// `_` or `..`.
    Any,
    One(Dim),
    Several(&'a [Dim]),
}

#[diagnostic::on_unimplemented(message = "`{Self}` is no dim", note = "for several dims, put `..` before it")]
pub trait OneDim {
    fn part(&self) -> Part<'static>;
}

macro_rules! one_dim {
    ($($rust:ty),*) => {$(
        impl OneDim for $rust {
            fn part(&self) -> Part<'static> {
                Part::One(Dim::from(*self))
            }
        }
    )*};
}

one_dim!(Dim, usize, i32, i64);

/// A name that only absent tensors have is checked against nothing.
impl OneDim for Option<Dim> {
    fn part(&self) -> Part<'static> {
        self.map_or(Part::Any, Part::One)
    }
}

#[diagnostic::on_unimplemented(message = "`{Self}` is no list of dims", note = "`..` takes a tensor, or `Dim`s")]
pub trait SeveralDims {
    fn part(&self) -> Part<'_>;
}

impl SeveralDims for TensorType {
    fn part(&self) -> Part<'_> {
        Part::Several(self.dims())
    }
}

impl SeveralDims for [Dim] {
    fn part(&self) -> Part<'_> {
        Part::Several(self)
    }
}

impl<const N: usize> SeveralDims for [Dim; N] {
    fn part(&self) -> Part<'_> {
        Part::Several(self)
    }
}

impl SeveralDims for Vec<Dim> {
    fn part(&self) -> Part<'_> {
        Part::Several(self)
    }
}

impl<T: SeveralDims + ?Sized> SeveralDims for &T {
    fn part(&self) -> Part<'_> {
        T::part(self)
    }
}

impl SeveralDims for Option<Vec<Dim>> {
    fn part(&self) -> Part<'_> {
        self.as_deref().map_or(Part::Any, Part::Several)
    }
}

/// An input's `dims` without their values.
pub struct Form {
    /// Such as `[.., n]`.
    pub text: &'static str,
    pub parts: usize,
    /// The part that stands for any number of dims.
    pub spread: Option<usize>,
}

impl Form {
    /// The dims of `tensor` that one part stands for.
    fn dims_at<'t>(&self, tensor: &'t TensorType, part: usize) -> Result<&'t [Dim]> {
        let singles = self.parts - usize::from(self.spread.is_some());
        let spare = tensor.rank().checked_sub(singles).filter(|&spare| spare == 0 || self.spread.is_some());
        let Some(spare) = spare else {
            let (more, form, dims) = (if self.spread.is_some() { " or more" } else { "" }, self.text, tensor.dims());
            return Err(Error::invalid(format!(
                "{tensor} must have rank {singles}{more}, as {form}, but has dims {dims:?}"
            )));
        };
        let (start, len) = match self.spread {
            Some(spread) if part == spread => (part, spare),
            Some(spread) if part > spread => (part - 1 + spare, 1),
            _ => (part, 1),
        };
        Ok(&tensor.dims()[start..start + len])
    }

    pub fn one(&self, tensor: &TensorType, part: usize) -> Result<Dim> {
        Ok(self.dims_at(tensor, part)?[0])
    }

    pub fn several(&self, tensor: &TensorType, part: usize) -> Result<Vec<Dim>> {
        self.dims_at(tensor, part).map(Vec::from)
    }

    pub fn expect(&self, parameter: &impl Types, parts: &[Part<'_>]) -> Result<()> {
        parameter
            .tensors()
            .try_for_each(|tensor| expect_dims(tensor, &join(parts, |part| self.dims_at(tensor, part))?, self.text))
    }
}

/// The dims that `parts` stand for. `any` gives those of a part that has no value.
pub(super) fn join<'t>(parts: &[Part<'_>], any: impl Fn(usize) -> Result<&'t [Dim]>) -> Result<Dims> {
    let mut dims = Dims::new();
    for (at, &part) in parts.iter().enumerate() {
        match part {
            Part::Any => dims.extend_from_slice(any(at)?),
            Part::One(dim) => dims.push(dim),
            Part::Several(several) => dims.extend_from_slice(several),
        }
    }
    Ok(dims)
}
