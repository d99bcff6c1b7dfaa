use crate::Array;

/// How a trial's tensors lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, and aligned to 16 bytes.
    Contiguous,
    /// Contiguous, but one element off a 16-byte boundary.
    Misaligned,
    /// Aligned rows with gaps between them.
    Padded,
    /// Column-major.
    Reversed,
    /// Every second element.
    Stepped,
    /// Another of these for each tensor.
    Mixed,
    /// An input has a stride of 0 along each axis where its values repeat, and a random one repeats along one axis.
    /// Outputs are contiguous.
    Expanded,
}

impl Layout {
    /// Every layout that holds any values, and so all but [`Layout::Expanded`]. The simplest is first.
    pub const ALL: &'static [Self] =
        &[Self::Contiguous, Self::Misaligned, Self::Padded, Self::Reversed, Self::Stepped, Self::Mixed];

    pub(crate) fn strides(self, array: &Array) -> Vec<usize> {
        let dims = &array.dims;
        let mut inner_first: Vec<_> = (0..dims.len()).collect();
        if self != Self::Reversed {
            inner_first.reverse();
        }
        if self == Self::Expanded {
            inner_first.retain(|&axis| !array.repeats_along(axis));
        }
        let mut strides = vec![0; dims.len()];
        let mut stride = if self == Self::Stepped { 2 } else { 1 };
        for (depth, axis) in inner_first.into_iter().enumerate() {
            strides[axis] = stride;
            stride *= dims[axis].max(1);
            if depth == 0 && self == Self::Padded {
                stride = (stride + 1).next_multiple_of(16);
            }
        }
        strides
    }
}
