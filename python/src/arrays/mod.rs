//! The arrays of one call: their memory, the device and stream that they choose, and new arrays like them.
//!
//! Memory must stay valid until the queued work has finished. An array of any library but PyTorch leaves an owner
//! with the runtime, which drops it once the stream has passed. Owners are Python objects, so one that is dropped
//! without the GIL is put off until a thread has it.
//!
//! Holding PyTorch's tensors like that would keep every intermediate of a model alive for as long as the CPU is ahead
//! of the GPU. Its allocator hands out a freed block only on the stream that it came from, which is safe for work on
//! that stream. On any but the default stream we also call `record_stream`, since most tensors come from the default.

mod direct;
mod dlpack;
mod layout;
mod producer;
mod recent;
mod recorded_uses;
mod site;
mod torch;

use oparg::{Geometry, Tensor};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use self::dlpack::{Exchange, View};
use self::producer::Producer;
pub(crate) use self::site::{Manner, Place, Site, choose_cpu_device};
use self::torch::Torch;
pub(crate) use self::torch::{Allocated, describe};
use crate::dtypes;
use crate::errors::Label;

/// What a call does with an array.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Writes one that it has just allocated.
    Fill,
    /// Only asks where it is.
    Locate,
}

struct Held {
    array: Py<PyAny>,
    label: Label,
    access: Access,
    is_torch: bool,
}

#[derive(Default)]
pub(crate) struct Arrays {
    site: Option<&'static Site>,
    /// Present if the call is PyTorch's, so that new arrays are too.
    torch: Option<&'static Torch>,
    held: SmallVec<[Held; 4]>,
    /// One for each of `held`. They are large, so everything else names them by their positions here.
    tensors: SmallVec<[Tensor; 4]>,
    /// Whether any of them left an owner with the runtime.
    pub(crate) has_owner: bool,
}

pub(crate) fn is_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(!matches!(Producer::of(object)?, Producer::Nothing))
}

impl Arrays {
    /// None yet, for work that was planned at `site`. CPU arrays stay with its device, and others take their stream anew.
    pub(crate) fn at(site: &'static Site) -> Self {
        Self { site: Some(site).filter(|site| site.place == Place::Host), ..Self::default() }
    }

    /// The host, for a call with no arrays.
    #[inline]
    pub(crate) fn site(&self, py: Python<'_>) -> PyResult<&'static Site> {
        self.site.map_or_else(|| Site::get(py, Place::Host, 0), Ok)
    }

    #[inline]
    pub(crate) fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Adds a tensor over the array's own memory, and gives its position. `self` must live until the work is queued.
    pub(crate) fn import(&mut self, array: &Bound<'_, PyAny>, label: &Label, access: Access) -> PyResult<usize> {
        let is_torch = match Producer::of(array)? {
            Producer::Torch(torch, exchange) => {
                self.import_torch(torch, exchange, array, label, access)?;
                true
            }
            other => {
                self.import_owned(other, array, label, access)?;
                false
            }
        };
        self.held.push(Held { array: array.clone().unbind(), label: *label, access, is_torch });
        Ok(self.tensors.len() - 1)
    }

    #[inline(always)]
    fn import_torch(
        &mut self,
        torch: &'static Torch,
        exchange: Option<Exchange>,
        array: &Bound<'_, PyAny>,
        label: &Label,
        access: Access,
    ) -> PyResult<()> {
        let py = array.py();
        if access != Access::Locate && !self.held.iter().any(|held| held.is_torch) {
            torch.refuse_tracers(py, label)?;
        }
        if matches!(access, Access::Read | Access::Write) {
            // SAFETY: its type is PyTorch's.
            unsafe { torch.check(array, label) }?;
        }
        let capsule = exchange.is_none().then(|| torch.export(array, label)).transpose()?;
        let view = match (&capsule, exchange) {
            // SAFETY: the array's type is PyTorch's, and the table is that type's.
            (_, Some(exchange)) => unsafe { torch.lend(exchange, array, label) },
            (capsule, None) => View::of_capsule(capsule.as_ref().unwrap_or(array), label),
        }?;
        // One tensor of PyTorch's speaks for all about the stream.
        let is_first = self.torch.replace(torch).is_none();
        let locate = |arrays: &mut Self, place| match arrays.site {
            Some(site) if !is_first && site.place == place => Ok(site),
            _ => arrays.settle(py, place, label, |ordinal, _| match exchange {
                Some(exchange) => exchange.current_stream(py, view.device()),
                None => torch.current_stream(py, ordinal),
            }),
        };
        // SAFETY: the view was just lent.
        let Some(made_on) = (unsafe { recent::find(&view, |tensor| self.tensors.push(tensor.clone())) }) else {
            // SAFETY: likewise.
            return unsafe { self.add(&view, None, label, locate) };
        };
        let device = locate(self, Place::of(view.device(), label)?)?.device;
        // Several devices can run CPU arrays.
        if let Some(tensor) = self.tensors.last_mut().filter(|_| device != made_on) {
            // SAFETY: as in `add`.
            let moved = unsafe { device.wrap_untracked(view.address(), *tensor.geometry()) };
            *tensor = moved.map_err(|error| label.raise(error))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn import_owned(
        &mut self,
        producer: Producer,
        array: &Bound<'_, PyAny>,
        label: &Label,
        access: Access,
    ) -> PyResult<()> {
        let py = array.py();
        let (view, owner, site) = match producer {
            Producer::Exchange(exchange) => {
                // SAFETY: the table is that of the array's type.
                let (view, owner) = unsafe { exchange.take(array, label) }?;
                let stream = |_, _| exchange.current_stream(py, view.device());
                let site = self.settle(py, Place::of(view.device(), label)?, label, stream)?;
                (view, owner, site)
            }
            Producer::Capsules => {
                let not_shared = |cause| label.not_shared(py, cause);
                let place = Place::of(dlpack::device_of(array).map_err(not_shared)?, label)?;
                let site = self.settle(py, place, label, |ordinal, settled| match settled {
                    Some(settled) => Ok(settled),
                    None => Torch::get(py).map_or(Ok(0), |torch| torch.current_stream(py, ordinal)),
                })?;
                let capsule = dlpack::export(array, site.dlpack_stream()).map_err(not_shared)?;
                (View::of_capsule(&capsule, label)?, capsule, site)
            }
            Producer::Nothing if array.is_instance_of::<crate::planner::Tensor>() => {
                return Err(label.type_error("is a planner's stand-in: a planner calls an op with `plan.call(op, …)`"));
            }
            Producer::Nothing => return Err(label.must_be("a tensor or another array with `__dlpack__`", array)),
            _ => {
                Torch::get(py).map_or(Ok(()), |torch| torch.refuse_tracers(py, label))?;
                return Err(label.must_be("a tensor with memory of its own", array));
            }
        };
        if view.is_read_only() && access == Access::Write {
            return Err(label.value_error("is written, but is read-only"));
        }
        let locate = |_: &mut Self, place| match place == site.place {
            true => Ok(site),
            false => Err(label.value_error("names one device in `__dlpack_device__`, and another in its capsule")),
        };
        // SAFETY: a managed tensor stays as it is for as long as its owner lives.
        unsafe { self.add(&view, Some(owner), label, locate) }
    }

    /// # Safety
    /// As for [`View::geometry`].
    #[inline(never)]
    unsafe fn add(
        &mut self,
        view: &View,
        owner: Option<Bound<'_, PyAny>>,
        label: &Label,
        locate: impl FnOnce(&mut Self, Place) -> PyResult<&'static Site>,
    ) -> PyResult<()> {
        let (dtype, packed) = view.dtypes(label)?;
        // SAFETY: the caller's promise.
        let geometry = unsafe { view.geometry(dtype) }.map_err(|error| label.raise(error))?;
        let device = locate(self, Place::of(view.device(), label)?)?.device;
        let is_plain = owner.is_none() && packed.is_none();
        self.has_owner |= owner.is_some();
        // SAFETY: the producer vouches for the memory, and the module's comment says why it stays valid.
        let mut tensor = unsafe {
            match owner {
                Some(owner) => device.wrap(view.address(), geometry, owner.unbind()),
                None => device.wrap_untracked(view.address(), geometry),
            }
        };
        if let Some(dtype) = packed {
            tensor = tensor.and_then(|bytes| bytes.reinterpret(dtype));
        }
        let tensor = tensor.map_err(|error| label.raise(error))?;
        if is_plain {
            recent::keep(view, device, &tensor);
        }
        self.tensors.push(tensor);
        Ok(())
    }

    /// The first array chooses the site, and the others must agree. On a GPU, `stream` gives the one that an array
    /// needs, from the device's ordinal and the stream chosen so far.
    #[inline]
    fn settle(
        &mut self,
        py: Python<'_>,
        place: Place,
        label: &Label,
        stream: impl FnOnce(i32, Option<usize>) -> PyResult<usize>,
    ) -> PyResult<&'static Site> {
        if let Some(site) = self.site.filter(|site| site.place != place) {
            return Err(label.value_error(format_args!("is on {}, but the call is on {}", place.name(), site.device)));
        }
        let handle = place.ordinal().map_or(Ok(0), |ordinal| stream(ordinal, self.site.map(|site| site.handle)))?;
        match self.site {
            Some(site) if site.handle == handle => Ok(site),
            Some(site) => Err(label.value_error(format_args!(
                "belongs to a library whose current stream is {handle:#x}, but the call is on {:#x}",
                site.handle
            ))),
            None => Ok(*self.site.insert(Site::get(py, place, handle)?)),
        }
    }

    /// Lets a dtype of PyTorch's make a call with no arrays PyTorch's.
    pub(crate) fn note_dtype(&mut self, dtype: &Bound<'_, PyAny>) -> PyResult<()> {
        if let (None, Some(torch)) = (self.site, Torch::get(dtype.py()))
            && torch.is_dtype(dtype)?
        {
            self.torch = Some(torch);
        }
        Ok(())
    }

    /// Whether memory for this call on a GPU can come from PyTorch's allocator.
    pub(crate) fn is_torch_on_gpu(&self) -> bool {
        self.torch.is_some() && self.site.is_some_and(|site| site.place != Place::Host)
    }

    /// A new array, PyTorch's if any argument is and else NumPy's, and the position of its tensor.
    pub(crate) fn allocate<'py>(
        &mut self,
        py: Python<'py>,
        geometry: &Geometry,
        label: &Label,
    ) -> PyResult<(Bound<'py, PyAny>, usize)> {
        let site = self.site(py)?;
        let array = match self.torch {
            Some(torch) => torch.empty(py, geometry, site, label)?,
            None if site.place == Place::Host => numpy_empty(py, geometry, label)?,
            None => return Err(label.type_error("must be given: on a GPU, oparg allocates only for PyTorch's tensors")),
        };
        let tensor = self.import(&array, label, Access::Fill)?;
        Ok((array, tensor))
    }

    /// The same arrays on the stream that is now current, if their memory is where it was.
    pub(crate) fn revisit(&self, py: Python<'_>) -> PyResult<Self> {
        let mut now = Self::at(self.site(py)?);
        self.entries()
            .try_for_each(|(array, then, label, access)| now.import_again(array.bind(py), label, access, then))?;
        Ok(now)
    }

    /// As [`Arrays::import`], for an array that a planned call took as the tensor `then`.
    pub(crate) fn import_again(
        &mut self,
        array: &Bound<'_, PyAny>,
        label: &Label,
        access: Access,
        then: &Tensor,
    ) -> PyResult<()> {
        let at = self.import(array, label, if access == Access::Fill { Access::Write } else { access })?;
        if self.tensors[at].address() != then.address() || self.tensors[at].geometry() != then.geometry() {
            return Err(label.value_error("has moved or changed its shape since the call was planned"));
        }
        Ok(())
    }

    /// Each array with its tensor, its name and what the call does with it.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Py<PyAny>, &Tensor, &Label, Access)> {
        self.held.iter().zip(&self.tensors).map(|(held, tensor)| (&held.array, tensor, &held.label, held.access))
    }

    /// Shows a call as `name` in PyTorch's profiler, if that is on, until the result is dropped.
    #[inline]
    pub(crate) fn profile<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<torch::Profiled<'py>>> {
        self.torch.map_or(Ok(None), |torch| torch.profile(py, name))
    }

    /// Tells PyTorch about the work that was queued.
    #[inline]
    pub(crate) fn report_use(&self, py: Python<'_>) -> PyResult<()> {
        let (Some(torch), Some(site)) = (self.torch, self.site) else { return Ok(()) };
        let arrays = self.held.iter().zip(&self.tensors);
        for (held, tensor) in arrays.filter(|(held, _)| held.is_torch && held.access != Access::Fill) {
            if site.handle != 0 {
                torch.record_stream(held.array.bind(py), tensor.address().unwrap_or(0), site)?;
            }
            if held.access == Access::Write {
                // SAFETY: its type is PyTorch's.
                unsafe { torch.mark_written(held.array.bind(py)) }?;
            }
        }
        Ok(())
    }
}

fn numpy_empty<'py>(py: Python<'py>, geometry: &Geometry, label: &Label) -> PyResult<Bound<'py, PyAny>> {
    let (numpy, name) = (py.import("numpy")?, dtypes::python_name(geometry.dtype()));
    // A package such as ml_dtypes teaches NumPy these names, but not how to lend such an array.
    let dtype = geometry.dtype();
    if dtype == oparg::DataType::BF16 || dtype.bits() < if dtype.is_float() { 16 } else { 8 } {
        return Err(label.type_error(format_args!("would be {name}, which NumPy cannot hold")));
    }
    let dims = PyTuple::new(py, geometry.dims())?;
    if geometry.is_contiguous() {
        return numpy.call_method1("empty", (dims, name));
    }
    let strides = PyTuple::new(py, geometry.strides().iter().map(|&stride| geometry.dtype().bytes(stride)))?;
    numpy.call_method1("ndarray", (dims, name, numpy.call_method1("empty", (geometry.span(), name))?, 0, strides))
}

/// One of `2^bits` places in a table, by Fibonacci hashing.
#[inline]
fn place_of(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}
