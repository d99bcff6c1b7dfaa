//! The tensors that this thread last made over PyTorch's memory.
//!
//! Checking and hashing a new one takes longer than a warm plan does. These own no memory, so keeping them holds nothing.

use std::cell::RefCell;

use dlpack_ffi::DLDataType;
use oparg::{Device, Tensor};

use super::dlpack::View;
use super::place_of;

const PLACE_BITS: u32 = 8;

struct Made {
    device: Device,
    dtype: DLDataType,
    tensor: Tensor,
}

thread_local! {
    /// One place for each hash of an address. It is empty until it is first used.
    static MADE: RefCell<Vec<Option<Made>>> = const { RefCell::new(Vec::new()) };
}

/// Gives `take` a tensor that `view` describes, if there is one, and says which device it was made on.
///
/// # Safety
/// As for [`View::geometry`].
#[inline(always)]
pub(super) unsafe fn find(view: &View, take: impl FnOnce(&Tensor)) -> Option<Device> {
    // SAFETY: the caller's promise.
    let [Some(dims), Some(strides)] = (unsafe { view.lists() }) else { return None };
    let parts = |dtype: DLDataType| (dtype.code, dtype.bits, dtype.lanes);
    let is_it = |Made { dtype, tensor, .. }: &&Made| {
        tensor.address() == Some(view.address())
            && parts(*dtype) == parts(view.tensor().dtype)
            && tensor.dims().iter().eq(dims)
            && tensor.strides().iter().eq(strides)
    };
    let find = |made: &RefCell<Vec<Option<Made>>>| {
        let made = made.borrow();
        let found = made.get(place_of(view.address(), PLACE_BITS))?.as_ref().filter(is_it)?;
        take(&found.tensor);
        Some(found.device)
    };
    MADE.try_with(find).ok()?
}

/// `tensor` has the dims and strides of `view`.
pub(super) fn keep(view: &View, device: Device, tensor: &Tensor) {
    // A thread that is ending has no use for it.
    let _ = MADE.try_with(|made| {
        let mut made = made.borrow_mut();
        made.resize_with(1 << PLACE_BITS, || None);
        made[place_of(view.address(), PLACE_BITS)] =
            Some(Made { device, dtype: view.tensor().dtype, tensor: tensor.clone() });
    });
}
