//! Describes PyTorch's tensors from their own fields. Its exchange table takes a fifth of a call's time for that.
//!
//! Nothing here knows what a dtype, a device or a flag looks like. The first tensor of each [`Kind`] goes through the
//! table. Only if that gives just what the fields do are later ones of the kind read directly.

use std::sync::OnceLock;

use dlpack_ffi::{DLDataType, DLDevice, DLTensor};
use pyo3::prelude::*;

use super::dlpack::{Exchange, View};
use super::layout::{Fields, Kind, Layout};
use super::place_of;
use crate::errors::Label;

const PLACE_BITS: u32 = 7;

struct Known {
    kind: Kind,
    device: DLDevice,
    dtype: DLDataType,
}

pub(super) struct Direct {
    layout: Layout,
    /// That of `torch.Tensor`. A subclass may have another.
    exchange: Exchange,
    /// Each kind may take one of two places, and keeps it.
    known: Box<[OnceLock<Known>; 1 << PLACE_BITS]>,
}

impl Direct {
    pub(super) fn new(layout: Layout, exchange: Exchange) -> Self {
        Self { layout, exchange, known: Box::new([const { OnceLock::new() }; _]) }
    }

    #[inline]
    fn places(&self, [flags, keys, deleter]: Kind) -> [&OnceLock<Known>; 2] {
        let place = place_of(flags ^ keys ^ deleter, PLACE_BITS);
        [&self.known[place], &self.known[place ^ 1]]
    }

    /// As [`Exchange::lend`].
    ///
    /// # Safety
    /// `tensor` is a `torch.Tensor`, and `exchange` is the table of its type.
    #[inline]
    pub(super) unsafe fn lend(&self, exchange: Exchange, tensor: &Bound<'_, PyAny>, label: &Label) -> PyResult<View> {
        // SAFETY: the caller's promise.
        if let Some(fields) = unsafe { self.layout.fields(tensor) }
            && exchange == self.exchange
            && let Some(known) =
                self.places(fields.kind).into_iter().find_map(|place| place.get().filter(|it| it.kind == fields.kind))
        {
            return Ok(View::of(describe(&fields, known)));
        }
        // SAFETY: likewise.
        unsafe { self.learn(exchange, tensor, label) }
    }

    /// # Safety
    /// As for [`Direct::lend`].
    #[inline(never)]
    unsafe fn learn(&self, exchange: Exchange, tensor: &Bound<'_, PyAny>, label: &Label) -> PyResult<View> {
        // SAFETY: the caller's promise. The fields are read afterwards, since lending ends a lazy copy's sharing.
        let (view, fields) = unsafe { (exchange.lend(tensor, label)?, self.layout.fields(tensor)) };
        if let Some(fields) = fields.filter(|_| exchange == self.exchange) {
            let lent = view.tensor();
            let known = Known { kind: fields.kind, device: lent.device, dtype: lent.dtype };
            let read = View::of(describe(&fields, &known));
            let parts = |view: &View| (view.address(), view.tensor().ndim, view.tensor().shape, view.tensor().strides);
            let free = self.places(fields.kind).into_iter().find(|place| place.get().is_none());
            if let Some(free) = free.filter(|_| parts(&read) == parts(&view)) {
                free.get_or_init(|| known);
            }
        }
        Ok(view)
    }
}

#[inline]
fn describe(fields: &Fields, &Known { device, dtype, .. }: &Known) -> DLTensor {
    let element_bytes = u64::from(dtype.bits) * u64::from(dtype.lanes) / 8;
    DLTensor {
        data: fields.data,
        device,
        ndim: fields.rank as i32,
        dtype,
        shape: fields.dims,
        strides: fields.strides,
        byte_offset: fields.offset.wrapping_mul(element_bytes),
    }
}
