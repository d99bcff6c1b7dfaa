//! Between logical order and a tensor's strides, on the host. Unlike a copy kernel, it takes elements of any width and
//! strides that overlap.

use oparg_tensor::internal::{code_at, set_code};
use oparg_tensor::{Error, ErrorKind, Geometry, MAX_RANK, Result};

/// A buffer whose size came from outside, and so may not fit.
pub(crate) fn zeroed(bytes: usize) -> Result<Vec<u8>> {
    bytemuck::try_zeroed_vec(bytes)
        .map_err(|()| Error::new(ErrorKind::OutOfMemory, format!("{bytes} bytes do not fit in host memory")))
}

/// The offset of each element, in logical order.
fn offsets(geometry: &Geometry) -> impl Iterator<Item = usize> {
    let (mut position, mut next) = ([0; MAX_RANK], 0);
    (0..geometry.len()).map(move |_| {
        let offset = next;
        for (axis, (&dim, &stride)) in geometry.dims().iter().zip(geometry.strides()).enumerate().rev() {
            position[axis] += 1;
            if position[axis] < dim {
                next += stride;
                break;
            }
            position[axis] = 0;
            next -= (dim - 1) * stride;
        }
        offset
    })
}

/// The elements in logical order, from all the bytes between the first and the last.
pub(super) fn gather(geometry: &Geometry, span: Vec<u8>) -> Result<Vec<u8>> {
    if geometry.is_contiguous() {
        return Ok(span);
    }
    let dtype = geometry.dtype();
    let mut packed = zeroed(dtype.bytes(geometry.len()))?;
    for (index, offset) in offsets(geometry).enumerate() {
        set_code(dtype, &mut packed, index, code_at(dtype, &span, offset));
    }
    Ok(packed)
}

/// The inverse of [`gather`], with zeros in the gaps. Elements that share memory must be equal.
pub(super) fn scatter(geometry: &Geometry, packed: &[u8]) -> Result<Vec<u8>> {
    let dtype = geometry.dtype();
    let mut span = zeroed(dtype.bytes(geometry.span()))?;
    for (index, offset) in offsets(geometry).enumerate() {
        set_code(dtype, &mut span, offset, code_at(dtype, packed, index));
    }
    let was_overwritten = |&(index, offset): &_| code_at(dtype, &span, offset) != code_at(dtype, packed, index);
    match geometry.may_overlap_itself().then(|| offsets(geometry).enumerate().find(was_overwritten)).flatten() {
        None => Ok(span),
        Some((index, _)) => Err(Error::invalid(format!(
            "element {index} differs from a later one, but with dims {:?} and strides {:?} they share memory",
            geometry.dims(),
            geometry.strides()
        ))),
    }
}
