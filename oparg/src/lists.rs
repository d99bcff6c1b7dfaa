//! Borrowed lists, in whichever form the caller had them.

use oparg_tensor::internal::scalar_from_bits;
use oparg_tensor::{DataType, Scalar, Tensor, TensorRef};

/// A list of tensors.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "one variant for each element type")]
pub enum Tensors<'a> {
    Owned(&'a [Tensor]),
    OwnedWithHoles(&'a [Option<Tensor>]),
    Borrowed(&'a [&'a Tensor]),
    BorrowedWithHoles(&'a [Option<&'a Tensor>]),
}

impl<'a> Tensors<'a> {
    /// The number of elements, holes included.
    #[inline]
    pub fn count(self) -> usize {
        match self {
            Self::Owned(list) => list.len(),
            Self::OwnedWithHoles(list) => list.len(),
            Self::Borrowed(list) => list.len(),
            Self::BorrowedWithHoles(list) => list.len(),
        }
    }

    /// The element at `index`, which must be in range.
    #[inline]
    pub fn at(self, index: usize) -> Option<&'a Tensor> {
        match self {
            Self::Owned(list) => Some(&list[index]),
            Self::OwnedWithHoles(list) => list[index].as_ref(),
            Self::Borrowed(list) => Some(list[index]),
            Self::BorrowedWithHoles(list) => list[index],
        }
    }
}

/// A list of stand-ins.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "one variant for each element type")]
pub enum StandIns<'a> {
    Full(&'a [TensorRef]),
    WithHoles(&'a [Option<TensorRef>]),
}

impl<'a> StandIns<'a> {
    /// Each element, or `None` for a hole.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Option<&'a TensorRef>> {
        let len = match self {
            Self::Full(list) => list.len(),
            Self::WithHoles(list) => list.len(),
        };
        (0..len).map(move |index| match self {
            Self::Full(list) => Some(&list[index]),
            Self::WithHoles(list) => list[index].as_ref(),
        })
    }
}

/// The bytes of a list of numbers.
#[derive(Clone, Copy, Debug)]
pub struct Numbers<'a>(pub &'a [u8]);

impl Numbers<'_> {
    /// The elements, which have this dtype.
    pub fn iter(self, dtype: DataType) -> impl ExactSizeIterator<Item = Scalar> {
        self.0.chunks_exact(dtype.bytes(1)).map(move |element| {
            scalar_from_bits(dtype, element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        })
    }
}

/// The tensors of a list argument: the same objects that were packed.
#[derive(Clone, Copy, Debug)]
pub struct TensorList<'a>(pub(crate) Tensors<'a>);

impl<'a> TensorList<'a> {
    /// The number of elements, holes included.
    pub fn len(&self) -> usize {
        self.0.count()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tensor at `index`, or `None` for a hole or past the end.
    pub fn get(&self, index: usize) -> Option<&'a Tensor> {
        (index < self.len()).then(|| self.0.at(index)).flatten()
    }

    /// Each element, or `None` for a hole.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&'a Tensor>> + use<'a> {
        let list = self.0;
        (0..list.count()).map(move |index| list.at(index))
    }
}
