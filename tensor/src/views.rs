//! View arithmetic, shared by tensors and their stand-ins.

use std::ops::Range;

use crate::{DataType, Error, Geometry, MAX_RANK, Result};

/// A view's geometry, and how many elements after its parent's first it starts.
pub(crate) type View = (Geometry, usize);

impl Geometry {
    #[inline(always)]
    fn check_axis(&self, axis: usize) -> Result<()> {
        if axis < self.rank() {
            return Ok(());
        }
        self.axis(i64::try_from(axis).unwrap_or(i64::MAX)).map(drop)
    }

    fn with_axes(&self, axes: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut geometry = Self::scalar(self.dtype);
        axes.for_each(|axis| geometry.push_axis(axis));
        geometry
    }

    #[inline(always)]
    pub(crate) fn sliced(&self, axis: usize, range: Range<usize>, step: usize) -> Result<View> {
        self.check_axis(axis)?;
        if step == 0 {
            return Err(Error::invalid("a slice's step must be at least 1"));
        }
        if range.start > range.end || range.end > self.dims[axis] {
            return Err(Error::invalid(format!("{range:?} is out of range for dim {axis} of {:?}", self.dims())));
        }
        let mut view = *self;
        view.dims[axis] = range.len().div_ceil(step);
        if view.dims[axis] > 1 {
            view.strides[axis] *= step;
        }
        Ok((view, if view.is_empty() { 0 } else { range.start * self.strides[axis] }))
    }

    pub(crate) fn selected(&self, axis: usize, index: usize) -> Result<View> {
        self.check_axis(axis)?;
        if index >= self.dims[axis] {
            return Err(Error::invalid(format!("index {index} is out of range for dim {axis} of {:?}", self.dims())));
        }
        let view = self.with_axes(self.axes().enumerate().filter(|&(at, _)| at != axis).map(|(_, kept)| kept));
        Ok((view, if view.is_empty() { 0 } else { index * self.strides[axis] }))
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> Result<View> {
        if order.len() != self.rank() || !(0..self.rank()).all(|axis| order.contains(&axis)) {
            return Err(Error::invalid(format!("{order:?} is not a permutation of the dims of {:?}", self.dims())));
        }
        Ok((self.with_axes(order.iter().map(|&axis| (self.dims[axis], self.strides[axis]))), 0))
    }

    pub(crate) fn transposed(&self, a: usize, b: usize) -> Result<View> {
        self.check_axis(a.max(b))?;
        let mut view = *self;
        view.dims.swap(a, b);
        view.strides.swap(a, b);
        Ok((view, 0))
    }

    pub(crate) fn unsqueezed(&self, axis: usize) -> Result<View> {
        if axis > self.rank() || self.rank() == MAX_RANK {
            return Err(Error::invalid(format!(
                "cannot insert dim {axis} into {:?} (the largest rank is {MAX_RANK})",
                self.dims()
            )));
        }
        let axes = self.axes().take(axis).chain([(1, 1)]).chain(self.axes().skip(axis));
        Ok((self.with_axes(axes), 0))
    }

    pub(crate) fn broadcast(&self, dims: &[usize]) -> Result<View> {
        if self.has_dims(dims) {
            return Ok((*self, 0));
        }
        let refuse = || Error::invalid(format!("dims {:?} do not broadcast to {dims:?}", self.dims()));
        let added = dims.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut view = Self::contiguous(self.dtype, dims)?;
        view.strides = [0; MAX_RANK];
        for (axis, (dim, stride)) in (added..).zip(self.axes()) {
            if dim == dims[axis] {
                view.strides[axis] = stride;
            } else if dim != 1 {
                return Err(refuse());
            }
        }
        Ok((view, 0))
    }

    pub(crate) fn reshaped(&self, dims: &[usize]) -> Result<View> {
        let mut view = Self::contiguous(self.dtype, dims)?;
        if view.len() != self.len() {
            return Err(Error::invalid(format!(
                "{self} has {} elements, but dims {dims:?} hold {}",
                self.len(),
                view.len()
            )));
        }
        if self.is_contiguous() {
            return Ok((view, 0));
        }
        // From the innermost dim out, cut each new dim from a run of evenly spaced elements.
        let mut old = self.axes().rev().filter(|&(dim, _)| dim > 1);
        let (mut run, mut stride) = (1, 1);
        for (axis, &dim) in dims.iter().enumerate().rev() {
            while run % dim != 0 {
                match old.next() {
                    Some(next) if run == 1 => (run, stride) = next,
                    Some((outer, outer_stride)) if outer_stride == run * stride => run *= outer,
                    _ => return Err(Error::invalid(format!("{self} cannot be viewed as {dims:?} without a copy"))),
                }
            }
            view.strides[axis] = stride;
            run /= dim;
            stride *= dim;
        }
        Ok((view, 0))
    }

    pub(crate) fn reinterpreted(&self, dtype: DataType) -> Result<Self> {
        let (old, new) = (self.dtype.bits(), dtype.bits());
        let mut view = Self { dtype, ..*self };
        if old == new {
            return Ok(view);
        }
        let refuse = || {
            Error::invalid(format!(
                "{self} cannot be viewed as {dtype}: its rows must be contiguous and a whole number of elements"
            ))
        };
        let scale = |count: usize| (count * old).is_multiple_of(new).then(|| count * old / new).ok_or_else(refuse);
        let last = self.rank().checked_sub(1).ok_or_else(refuse)?;
        if self.strides[last] != 1 && self.dims[last] > 1 {
            return Err(refuse());
        }
        (view.dims[last], view.strides[last]) = (scale(self.dims[last])?, 1);
        for axis in (0..last).filter(|&axis| self.dims[axis] > 1) {
            view.strides[axis] = scale(self.strides[axis])?;
        }
        Self::strided(dtype, view.dims(), view.strides())
    }

    /// How many bytes `elements` elements take, when a view can start there.
    #[inline]
    pub(crate) fn byte_offset(&self, elements: usize) -> Result<usize> {
        match elements.checked_mul(self.dtype.bits()) {
            Some(bits) if bits.is_multiple_of(8) => Ok(bits / 8),
            Some(_) => {
                Err(Error::invalid(format!("a view of {} must start on a byte, not at element {elements}", self.dtype)))
            }
            None => Err(Error::invalid(format!("the offset {elements} is too large"))),
        }
    }
}

/// The view methods of a type that has a `geometry` and `fn view(&self, Result<View>) -> Result<Self>`.
macro_rules! view_methods {
    () => {
        /// The `len` entries of dim `axis` that begin at `start`.
        pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Result<Self> {
            self.view(self.geometry.sliced(axis, start..start.saturating_add(len), 1))
        }

        /// Every `step`th entry of dim `axis` within `range`.
        pub fn slice(&self, axis: usize, range: std::ops::Range<usize>, step: usize) -> Result<Self> {
            self.view(self.geometry.sliced(axis, range, step))
        }

        /// One entry of dim `axis`, with that dim removed.
        pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
            self.view(self.geometry.selected(axis, index))
        }

        /// The dims reordered: dim `i` of the view is dim `order[i]` of this.
        pub fn permute(&self, order: &[usize]) -> Result<Self> {
            self.view(self.geometry.permuted(order))
        }

        /// Two dims swapped.
        pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
            self.view(self.geometry.transposed(a, b))
        }

        /// With a dim of size 1 inserted at `axis`.
        pub fn unsqueeze(&self, axis: usize) -> Result<Self> {
            self.view(self.geometry.unsqueezed(axis))
        }

        /// Repeated to `dims` by NumPy's rule, with strides of 0.
        pub fn broadcast_to(&self, dims: &[usize]) -> Result<Self> {
            self.view(self.geometry.broadcast(dims))
        }

        /// The same elements in the same order under other dims. It fails where that needs a copy.
        pub fn reshape(&self, dims: &[usize]) -> Result<Self> {
            self.view(self.geometry.reshaped(dims))
        }

        /// Its dtype, dims and strides.
        #[inline]
        pub fn geometry(&self) -> &Geometry {
            &self.geometry
        }
    };
}

pub(crate) use view_methods;
