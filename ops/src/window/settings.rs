//! What a caller says of a window, and the dims that follow from it.

use oparg_runtime::Dim;
use oparg_tensor::{Error, MAX_RANK, Result};

use super::sliding::Dims;

/// Each list has an entry for each spatial dim.
pub(crate) struct Settings {
    pub stride: Dims,
    /// Before and after.
    pub padding: [Dims; 2],
    pub dilation: Dims,
}

impl Settings {
    /// For `count` spatial dims.
    pub(crate) fn new(count: usize, [stride, padding, dilation]: [&[i64]; 3]) -> Result<Self> {
        let stride = for_each_dim("stride", stride, count)?;
        let list = in_range("padding", padding, 0)?;
        let padding = match list.len() {
            0 | 1 => [0, 1].map(|_| Dims::from_elem(list.first().copied().unwrap_or(0), count)),
            len if len == count => [list.clone(), list],
            len if len == 2 * count => [list[..count].into(), list[count..].into()],
            _ => {
                return Err(Error::invalid(format!(
                    "`padding` must have one entry, or one or two for each of {count} spatial dims, but is {list:?}"
                )));
            }
        };
        Ok(Self { stride, padding, dilation: for_each_dim("dilation", dilation, count)? })
    }

    /// The dims of the output, for an `input` of `[batch, channels, space…]`. With `ceil_mode` a last window counts that
    /// starts in the input and reaches past the padding.
    pub(crate) fn output_dims(&self, input: &[Dim], taps: &[Dim], ceil_mode: bool) -> Result<Vec<Dim>> {
        let mut dims = input.to_vec();
        for (axis, size) in dims[2..].iter_mut().enumerate() {
            let (stride, start_limit) = (self.stride[axis], *size + self.padding[0][axis]);
            let padded = start_limit + self.padding[1][axis];
            let reach = (taps[axis] - 1) * self.dilation[axis] + 1;
            *size = (padded - reach) / stride + 1;
            if ceil_mode {
                *size = size.max(((padded - reach).div_ceil(stride) + 1).min(start_limit.div_ceil(stride)));
            }
            if *size < 1 {
                return Err(Error::invalid(format!(
                    "the window must fit the padded input, but along dim {} of {input:?} it spans {reach} of {padded}",
                    axis + 2
                )));
            }
        }
        Ok(dims)
    }
}

/// The number of spatial dims in a tensor of these dims.
pub(crate) fn spatial_rank(name: impl std::fmt::Display, dims: &[Dim]) -> Result<usize> {
    if !(3..=MAX_RANK).contains(&dims.len()) {
        let most = MAX_RANK - 2;
        return Err(Error::invalid(format!(
            "{name} must have a batch, channels and 1 to {most} spatial dims, but has dims {dims:?}"
        )));
    }
    Ok(dims.len() - 2)
}

/// A positive entry for each of `count` dims, from a list that has those, one for all, or none for 1.
pub(crate) fn for_each_dim(name: &str, list: &[i64], count: usize) -> Result<Dims> {
    let list = in_range(name, list, 1)?;
    match list.len() {
        0 | 1 => Ok(Dims::from_elem(list.first().copied().unwrap_or(1), count)),
        len if len == count => Ok(list),
        _ => Err(Error::invalid(format!(
            "`{name}` must have one entry, or one for each of {count} spatial dims, but is {list:?}"
        ))),
    }
}

fn in_range(name: &str, list: &[i64], least: i64) -> Result<Dims> {
    if list.iter().any(|entry| !(least..=i32::MAX.into()).contains(entry)) {
        return Err(Error::invalid(format!("`{name}` must be from {least} to {}, but is {list:?}", i32::MAX)));
    }
    Ok(list.iter().map(|&entry| entry as usize).collect())
}
