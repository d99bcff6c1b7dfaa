//! What PyTorch's tensors need beyond DLPack. The module is only ever looked up, never imported.

use oparg::{DataType, Geometry};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

use super::Site;
use super::direct::Direct;
use super::dlpack::{Exchange, View};
use super::layout::Layout;
use crate::dtypes;
use crate::errors::{Label, raise};

pub(super) struct Torch {
    module: Py<PyAny>,
    tensor: Py<PyAny>,
    /// `None` if it could not be found.
    layout: Option<Layout>,
    direct: Option<Direct>,
    /// `torch.autograd.forward_ad`.
    forward_ad: Py<PyAny>,
    /// Whether a dispatch mode is on, and `torch._C._is_tracing`. They are used only beside `layout`.
    tracer_signs: Option<(Flag, Py<PyAny>)>,
    is_profiling: Flag,
    /// Each dtype that PyTorch can hold.
    dtypes: Vec<(DataType, Py<PyAny>)>,
}

/// A variable of one of PyTorch's modules, which every call reads. Its dict is quicker to ask than the module.
struct Flag(Py<PyDict>, Py<PyString>);

impl Flag {
    fn new(py: Python<'_>, module: &str, name: &str) -> PyResult<Self> {
        Ok(Self(py.import(module)?.dict().unbind(), PyString::intern(py, name).unbind()))
    }

    #[inline]
    fn is_set(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.bind(py).get_item(&self.1)?.map_or(Ok(false), |value| value.is_truthy())
    }
}

/// A range in PyTorch's profiler, which ends when it is dropped.
pub(crate) struct Profiled<'py>(Bound<'py, PyAny>);

impl Drop for Profiled<'_> {
    fn drop(&mut self) {
        let py = self.0.py();
        if let Err(error) = self.0.call_method1("__exit__", (py.None(), py.None(), py.None())) {
            error.write_unraisable(py, Some(&self.0));
        }
    }
}

impl Torch {
    /// `None` until the user imports it.
    #[inline]
    pub(super) fn get(py: Python<'_>) -> Option<&'static Self> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || Self::find(py)).ok()
    }

    #[cold]
    fn find(py: Python<'_>) -> PyResult<Self> {
        let module = py.import("sys")?.getattr("modules")?.get_item("torch")?;
        let (tensor, layout) = (module.getattr("Tensor")?.unbind(), Layout::find(py).ok());
        let exchange = Exchange::of(tensor.bind(py).cast()?);
        let direct = layout.zip(exchange).map(|(layout, exchange)| Direct::new(layout, exchange));
        let forward_ad = module.getattr("autograd")?.getattr("forward_ad")?.unbind();
        let tracer_signs = match layout {
            Some(_) => {
                let modes = Flag::new(py, "torch.utils._python_dispatch", "_is_in_torch_dispatch_mode")?;
                Some((modes, module.getattr("_C")?.getattr("_is_tracing")?.unbind()))
            }
            None => None,
        };
        let is_profiling = Flag::new(py, "torch.autograd.profiler", "_is_profiler_enabled")?;
        let whole_bytes = DataType::ALL.iter().filter(|dtype| dtype.bits() >= 8 || **dtype == DataType::F4E2M1);
        let dtypes =
            whole_bytes.filter_map(|&own| Some((own, module.getattr(dtypes::python_name(own)).ok()?.unbind())));
        let dtypes = dtypes.collect();
        Ok(Self { module: module.unbind(), tensor, layout, direct, forward_ad, tracer_signs, is_profiling, dtypes })
    }

    #[inline]
    pub(super) fn profile<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Profiled<'py>>> {
        if !self.is_profiling.is_set(py)? {
            return Ok(None);
        }
        // Unlike `record_function`, it calls no operator, so it does not end a batch's holding.
        let ranges = self.module.bind(py).getattr("_C")?.getattr("_profiler")?.getattr("_RecordFunctionFast")?;
        let range = ranges.call1((format!("oparg::{name}"),))?;
        range.call_method0("__enter__")?;
        Ok(Some(Profiled(range)))
    }

    pub(super) fn is_tensor(&self, class: &Bound<'_, PyType>) -> PyResult<bool> {
        class.is_subclass(self.tensor.bind(class.py()))
    }

    pub(super) fn is_dtype(&self, object: &Bound<'_, PyAny>) -> PyResult<bool> {
        object.is_instance(&self.module.bind(object.py()).getattr("dtype")?)
    }

    /// Whether a subclass gives its tensors a meaning of its own, so that their memory, if any, is not their values.
    pub(super) fn is_wrapper(&self, class: &Bound<'_, PyType>) -> PyResult<bool> {
        const HOOK: &str = "__torch_dispatch__";
        Ok(!class.getattr(HOOK)?.is(self.tensor.bind(class.py()).getattr(HOOK)?))
    }

    /// Whether `class` is `torch.Tensor` itself.
    pub(super) fn is_plain(&self, class: &Bound<'_, PyType>) -> bool {
        class.is(&self.tensor)
    }

    /// Refuses a call that a tracer would leave out of its graph. `label` is the call's first tensor.
    #[inline]
    pub(super) fn refuse_tracers(&self, py: Python<'_>, label: &Label) -> PyResult<()> {
        if let Some((modes, is_tracing)) = &self.tracer_signs
            && !modes.is_set(py)?
            && !is_tracing.bind(py).call0()?.is_truthy()?
        {
            return Ok(());
        }
        if recording(py)?.call_method0(intern!(py, "is_tracing"))?.is_truthy()? {
            return Err(label.value_error(
                "is being traced, and the tracer cannot see a direct call: call what `oparg.register_torch` returns",
            ));
        }
        Ok(())
    }

    /// Refuses what DLPack would silently lose.
    ///
    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn check(&self, tensor: &Bound<'_, PyAny>, label: &Label) -> PyResult<()> {
        // SAFETY: the caller's promise.
        let read = |layout: &Layout| unsafe { (layout.is_known_to_autograd(tensor), layout.is_negated(tensor)) };
        match self.layout.as_ref().map(read) {
            Some((false, false)) => Ok(()),
            known => self.ask(tensor, label, known.map(|(_, is_negated)| is_negated)),
        }
    }

    #[inline(never)]
    fn ask(&self, tensor: &Bound<'_, PyAny>, label: &Label, is_negated: Option<bool>) -> PyResult<()> {
        let py = tensor.py();
        if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.module.bind(py).call_method0(intern!(py, "is_grad_enabled"))?.is_truthy()?
        {
            return Err(label.value_error(
                "requires a gradient, which this call does not record: use `torch.no_grad()` or `detach()`, or an op \
                 from `oparg.register_torch` that has one",
            ));
        }
        // Tangents exist only inside a `dual_level`.
        if self.forward_ad.bind(py).getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0
            && recording(py)?.call_method1("has_tangent", (tensor,))?.is_truthy()?
        {
            return Err(label.value_error("has a tangent, which oparg's ops do not carry forward: use `detach()`"));
        }
        if is_negated.map_or_else(|| tensor.call_method0(intern!(py, "is_neg"))?.is_truthy(), Ok)? {
            return Err(label.value_error("has its negative bit set: use `resolve_neg()`"));
        }
        Ok(())
    }

    /// As [`Exchange::lend`].
    ///
    /// # Safety
    /// `tensor` is a `torch.Tensor`, and `exchange` is the table of its type.
    #[inline]
    pub(super) unsafe fn lend(&self, exchange: Exchange, tensor: &Bound<'_, PyAny>, label: &Label) -> PyResult<View> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.direct {
                Some(direct) => direct.lend(exchange, tensor, label),
                None => exchange.lend(tensor, label),
            }
        }
    }

    /// For versions with no exchange table. Unlike `__dlpack__`, it takes a parameter under `no_grad`.
    pub(super) fn export<'py>(&self, tensor: &Bound<'py, PyAny>, label: &Label) -> PyResult<Bound<'py, PyAny>> {
        let capsule = self.module.bind(tensor.py()).getattr("_C")?.call_method1("_to_dlpack", (tensor,));
        capsule.map_err(|cause| label.not_shared(tensor.py(), cause))
    }

    fn cuda<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.module.bind(py).getattr(intern!(py, "cuda"))
    }

    /// The default stream if PyTorch has not used a GPU.
    pub(super) fn current_stream(&self, py: Python<'_>, ordinal: i32) -> PyResult<usize> {
        let cuda = self.cuda(py)?;
        if !cuda.call_method0("is_initialized")?.is_truthy()? {
            return Ok(0);
        }
        cuda.call_method1("current_stream", (ordinal,))?.getattr("cuda_stream")?.extract()
    }

    /// Keeps the allocator from reusing the tensor's memory on another stream until the current one has passed.
    pub(super) fn record_stream(&self, tensor: &Bound<'_, PyAny>, address: u64, site: &Site) -> PyResult<()> {
        let py = tensor.py();
        if site.recorded_uses.has(py, address) {
            return Ok(());
        }
        let current = || self.cuda(py)?.call_method1("current_stream", (site.place.ordinal(),)).map(Bound::unbind);
        tensor.call_method1(intern!(py, "record_stream"), (site.torch_stream.get_or_try_init(py, current)?,))?;
        site.recorded_uses.add(tensor, address)
    }

    /// Lets autograd notice that a tensor which it saved was overwritten.
    ///
    /// # Safety
    /// `tensor` is a `torch.Tensor`.
    #[inline]
    pub(super) unsafe fn mark_written(&self, tensor: &Bound<'_, PyAny>) -> PyResult<()> {
        match &self.layout {
            // SAFETY: the caller's promise.
            Some(layout) => unsafe { layout.increment_version(tensor) },
            None => drop(self.module.bind(tensor.py()).getattr("_C")?.call_method1("_increment_version", ([tensor],))?),
        }
        Ok(())
    }

    /// A tensor from PyTorch's allocator, which knows about streams and graph captures.
    pub(super) fn empty<'py>(
        &self,
        py: Python<'py>,
        geometry: &Geometry,
        site: &Site,
        label: &Label,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some((_, dtype)) = self.dtypes.iter().find(|(own, _)| *own == geometry.dtype()) else {
            let name = dtypes::python_name(geometry.dtype());
            return Err(label.type_error(format_args!("would be {name}, which PyTorch cannot hold")));
        };
        let geometry = in_whole_bytes(geometry).map_err(|error| label.raise(error))?;
        let arguments = (PyTuple::new(py, geometry.dims())?, PyTuple::new(py, geometry.strides())?, dtype);
        let find = || {
            let finder = py.import("oparg._allocation")?.getattr("allocator")?;
            finder.call1((site.place.ordinal(), self.layout.is_some())).map(Bound::unbind)
        };
        site.torch_allocator.get_or_try_init(py, find)?.bind(py).call1(arguments)
    }
}

fn recording(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("oparg._recording").map(Bound::unbind))?.bind(py))
}

/// The geometry that PyTorch sees, where an element is at least a byte.
fn in_whole_bytes(geometry: &Geometry) -> oparg::Result<Geometry> {
    if geometry.dtype().bits() >= 8 {
        return Ok(*geometry);
    }
    Ok(*oparg::Tensor::without_storage(*geometry).reinterpret(DataType::U8)?.geometry())
}

/// An output's index, and the dims, dtype and strides of the tensor that [`Torch::empty`] would make for it.
pub(crate) type Allocated = (usize, Vec<usize>, &'static str, Vec<usize>);

pub(crate) fn describe((index, geometry): (usize, Geometry)) -> PyResult<Allocated> {
    let seen = in_whole_bytes(&geometry).map_err(raise)?;
    Ok((index, seen.dims().to_vec(), dtypes::python_name(geometry.dtype()), seen.strides().to_vec()))
}
