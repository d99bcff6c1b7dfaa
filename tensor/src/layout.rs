use crate::{DataType, Error, Geometry, MAX_RANK, Result};

/// A named order of dims in memory. Dims themselves are always in logical order: N, C, then space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, of any rank.
    Nd,
    /// Row-major, of rank 4.
    Nchw,
    /// Channels last, of rank 4.
    Nhwc,
    /// Row-major, of rank 5.
    Ncdhw,
    /// Channels last, of rank 5.
    Ndhwc,
}

impl Layout {
    /// The logical dims from outermost to innermost, if the layout has this rank.
    fn order(self, rank: usize) -> Option<&'static [usize]> {
        const ROW_MAJOR: &[usize; MAX_RANK] = &[0, 1, 2, 3, 4, 5, 6, 7];
        match (self, rank) {
            (Self::Nd, _) | (Self::Nchw, 4) | (Self::Ncdhw, 5) => ROW_MAJOR.get(..rank),
            (Self::Nhwc, 4) => Some(&[0, 2, 3, 1]),
            (Self::Ndhwc, 5) => Some(&[0, 2, 3, 4, 1]),
            _ => None,
        }
    }
}

impl Geometry {
    /// Densely packed in the given layout.
    pub fn with_layout(dtype: DataType, dims: &[usize], layout: Layout) -> Result<Self> {
        let mut geometry = Self::contiguous(dtype, dims)?;
        let order = layout
            .order(dims.len())
            .ok_or_else(|| Error::invalid(format!("dims {dims:?} have the wrong rank for the layout {layout:?}")))?;
        let mut stride = 1;
        for &dim in order.iter().rev() {
            geometry.strides[dim] = stride;
            stride *= dims[dim].max(1);
        }
        Ok(geometry)
    }

    /// Whether the elements are densely packed in this layout. Dims of size 1 may have any stride.
    pub fn has_layout(&self, layout: Layout) -> bool {
        layout.order(self.rank()).is_some_and(|order| self.is_packed_in(order.iter().copied()))
    }
}
