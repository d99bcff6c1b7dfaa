//! AMD and NVIDIA GPUs: one implementation over a table of function pointers.

use std::ffi::{CStr, CString, c_int};
use std::ptr::null;

use oparg_tensor::{Error, ErrorKind, Result};

use super::table::{
    self, Common, CudaLaunchAttribute, CudaLaunchConfig, CudaOnly, CudaParameters, Graphs, HipCooperative, HipOnly,
    Status,
};
use super::teams::pointers_to;
use super::waits::Waits;
use super::{Binary, Direction, Driver, Handle, Launch, Loaded, Team};

const LAUNCH: &str = "launch a kernel";

pub(crate) struct Gpu {
    pub(super) calls: Common,
    pub(super) vendor: Vendor,
    /// Present when replays should use driver graphs.
    pub(super) graphs: Option<Graphs>,
    pub(super) max_shared: usize,
    /// How many of the multiprocessors that we count make one of the driver's.
    pub(super) units_in_multiprocessor: usize,
    pub waits: Waits,
}

pub(super) enum Vendor {
    Amd { calls: HipOnly, cooperative: Option<HipCooperative>, ordinal: c_int },
    Nvidia { calls: CudaOnly, parameters: Option<CudaParameters>, context: Handle, launches_early: bool },
}

/// While this lives, the device is the calling thread's current one.
pub(crate) struct Current<'g> {
    gpu: &'g Gpu,
    /// The caller's own device or context, to put back.
    previous: Option<usize>,
}

impl Drop for Current<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            self.restore(previous);
        }
    }
}

impl Current<'_> {
    #[cold]
    fn restore(&self, previous: usize) {
        // SAFETY: `previous` is what the driver reported as current.
        let select = || unsafe {
            match &self.gpu.vendor {
                Vendor::Amd { calls, .. } => (calls.set_device)(previous as c_int),
                Vendor::Nvidia { calls, .. } => (calls.set_context)(Handle(previous)),
            }
        };
        // There is nobody to report a failure to, so it gets a second try.
        if select() != 0 {
            select();
            self.gpu.forget_failure();
        }
    }
}

impl Gpu {
    /// The column of this vendor in the tables.
    #[inline]
    pub(super) fn column(&self) -> usize {
        if matches!(self.vendor, Vendor::Amd { .. }) { table::HIP } else { table::CUDA }
    }

    #[inline]
    pub(super) fn check(&self, action: &str, status: Status) -> Result<()> {
        if status == 0 { Ok(()) } else { Err(self.error(action, status)) }
    }

    /// HIP keeps a failure for the thread's next `hipGetLastError`, where another library would take it for its own.
    fn forget_failure(&self) {
        if let Vendor::Amd { calls, .. } = &self.vendor {
            // SAFETY: the call takes no arguments.
            unsafe { (calls.take_last_error)() };
        }
    }

    #[cold]
    fn error(&self, action: &str, status: Status) -> Error {
        self.forget_failure();
        let mut name = null();
        // SAFETY: both calls take any code, and give a static string or null.
        let name = unsafe {
            match &self.vendor {
                Vendor::Amd { calls, .. } => name = (calls.error_name)(status),
                Vendor::Nvidia { calls, .. } => _ = (calls.error_name)(status, &mut name),
            }
            if name.is_null() { c"unknown error" } else { CStr::from_ptr(name) }
        };
        let kind = if status == table::ERROR_OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Driver };
        Error::new(kind, format!("the driver failed to {action}: {} ({status})", name.to_string_lossy()))
    }

    /// The ordinal or the context that the thread has selected, unless it is this device's.
    #[inline(always)]
    fn other_current(&self) -> Result<Option<usize>> {
        // SAFETY: the pointers are to locals.
        unsafe {
            match &self.vendor {
                Vendor::Amd { calls, ordinal, .. } => {
                    let mut current = 0;
                    self.check("get the current device", (calls.get_device)(&mut current))?;
                    Ok((current != *ordinal).then_some(current as usize))
                }
                Vendor::Nvidia { calls, context, .. } => {
                    let mut current = Handle(0);
                    self.check("get the current context", (calls.get_context)(&mut current))?;
                    Ok((current != *context).then_some(current.0))
                }
            }
        }
    }

    /// Makes the device current in the place of `other`.
    fn select(&self, other: usize) -> Result<Current<'_>> {
        // SAFETY: the ordinal and the context are this device's.
        let (status, previous) = unsafe {
            match &self.vendor {
                Vendor::Amd { calls, ordinal, .. } => ((calls.set_device)(*ordinal), Some(other)),
                // A thread that had no context keeps this one.
                Vendor::Nvidia { calls, context, .. } => ((calls.set_context)(*context), (other != 0).then_some(other)),
            }
        };
        self.check("select the device", status).map(|()| Current { gpu: self, previous })
    }

    #[inline(always)]
    pub(super) fn make_current(&self) -> Result<Current<'_>> {
        match self.other_current()? {
            None => Ok(Current { gpu: self, previous: None }),
            Some(other) => self.select(other),
        }
    }

    /// # Safety
    /// As for [`Driver::launch`].
    #[cold]
    #[inline(never)]
    unsafe fn select_and_launch(&self, other: usize, launch: &Launch, parameters: &[u8], stream: Handle) -> Result<()> {
        let _current = self.select(other)?;
        // SAFETY: the caller's promise.
        self.check(LAUNCH, unsafe { self.launch_while_current(launch, parameters, stream) })
    }

    /// # Safety
    /// As for [`Driver::launch`], and the device is current.
    #[inline(always)]
    unsafe fn launch_while_current(&self, launch: &Launch, parameters: &[u8], stream: Handle) -> Status {
        static EARLY: CudaLaunchAttribute =
            CudaLaunchAttribute { id: table::CUDA_LAUNCH_PROGRAMMATIC_SERIALIZATION, value: [1, 0, 0, 0, 0, 0, 0, 0] };
        // SAFETY: the caller vouches for the parameters, which the driver copies before it returns.
        self.with_extra(
            parameters,
            #[inline(always)]
            |extra| unsafe {
                let Launch { function, grid, block, shared, early } = *launch;
                match &self.vendor {
                    Vendor::Nvidia { calls, launches_early: true, .. } if early => {
                        let config =
                            CudaLaunchConfig { grid, block, shared, stream, attributes: &EARLY, attribute_count: 1 };
                        (calls.launch_with)(&config, function, null(), extra)
                    }
                    _ => {
                        let ([x, y, z], [width, height, depth]) = (grid, block);
                        (self.calls.launch)(function, x, y, z, width, height, depth, shared, stream, null(), extra)
                    }
                }
            },
        )
    }

    /// Makes one driver call with the device current.
    #[inline]
    pub(super) fn call(&self, action: &str, call: impl FnOnce(&Common) -> Status) -> Result<()> {
        let _current = self.make_current()?;
        self.check(action, call(&self.calls))
    }

    /// As [`Gpu::call`], for a call that gives something back and so gets no later chance. The call itself is
    /// never repeated: it may have done its work and then reported an earlier failure.
    pub(super) fn release(&self, action: &str, call: impl FnOnce(&Common) -> Status) -> Result<()> {
        let _current = self.make_current().or_else(|_| self.make_current())?;
        self.check(action, call(&self.calls))
    }

    /// As [`Gpu::call`], for a call that gives a value through a pointer.
    pub(super) fn get<T: Default>(&self, action: &str, call: impl FnOnce(&Common, &mut T) -> Status) -> Result<T> {
        let mut value = T::default();
        self.call(action, |calls| call(calls, &mut value))?;
        Ok(value)
    }

    /// Makes calls that have no bearing on a caller's stream capture, but that would by default ruin it.
    pub(crate) fn despite_captures<T>(&self, call: impl FnOnce() -> T) -> T {
        let mut mode = table::CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is a local.
        let mut exchange = || unsafe { (self.calls.exchange_capture_mode)(&mut mode) };
        exchange();
        let result = call();
        exchange();
        result
    }

    /// Lends the `extra` list that passes `parameters` as one packed buffer.
    #[inline(always)]
    pub(super) fn with_extra<R>(&self, parameters: &[u8], call: impl FnOnce(*const usize) -> R) -> R {
        let size = parameters.len();
        let extra = [
            table::LAUNCH_BUFFER_POINTER,
            parameters.as_ptr().expose_provenance(),
            table::LAUNCH_BUFFER_SIZE,
            (&raw const size).expose_provenance(),
            table::LAUNCH_END[self.column()],
        ];
        call(if size == 0 { null() } else { extra.as_ptr() })
    }

    /// The offset and size of each parameter of a loaded cubin.
    pub(crate) fn parameter_layout(&self, function: Handle) -> Result<Vec<(usize, usize)>> {
        let Vendor::Nvidia { parameters: Some(calls), .. } = &self.vendor else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "checking a ready cubin needs a driver for CUDA 12.4 or later",
            ));
        };
        let _current = self.make_current()?;
        let mut layout = Vec::new();
        loop {
            let (mut offset, mut size) = (0, 0);
            // SAFETY: the function is loaded, and the pointers are to locals.
            match unsafe { (calls.info)(function, layout.len(), &mut offset, &mut size) } {
                table::ERROR_INVALID_VALUE => return Ok(layout),
                status => self.check("describe a kernel's parameters", status)?,
            }
            layout.push((offset, size));
        }
    }

    /// Completes a kernel whose module is loaded.
    fn find_function(&self, loaded: &mut Loaded, symbol: &str) -> Result<()> {
        let name = CString::new(symbol).map_err(|_| Error::invalid("a kernel's name cannot hold a NUL"))?;
        // SAFETY: the module is loaded, and the name ends in NUL.
        let handle = self.get(&format!("find the kernel {symbol}"), |calls, out| unsafe {
            (calls.module_function)(out, loaded.module, name.as_ptr())
        })?;
        let attribute = |which| {
            // SAFETY: the function was just found.
            self.get("describe a kernel", |calls, out| unsafe { (calls.function_attribute)(out, which, handle) })
                .map(|value: c_int| value as usize)
        };
        let static_shared = attribute(table::FUNCTION_STATIC_SHARED)?;
        if let Vendor::Nvidia { calls, .. } = &self.vendor {
            // Raising the ceiling once lets any later plan ask for more than 48 KiB.
            let ceiling = self.max_shared.saturating_sub(static_shared) as c_int;
            // SAFETY: the function was just found.
            self.call("allow a kernel more shared memory", |_| unsafe {
                (calls.set_function_attribute)(handle, table::CUDA_FUNCTION_MAX_DYNAMIC_SHARED, ceiling)
            })?;
        }
        loaded.max_threads = attribute(table::FUNCTION_MAX_THREADS)?;
        loaded.static_shared = static_shared;
        loaded.handle = handle;
        Ok(())
    }
}

impl Driver for Gpu {
    fn allocate(&self, bytes: usize) -> Result<u64> {
        // SAFETY: `out` is a local.
        self.get("allocate memory", |calls, out| unsafe { (calls.allocate)(out, bytes) })
    }

    unsafe fn free(&self, address: u64, _: usize) {
        // SAFETY: the caller gives up a block from `allocate`.
        let _ = self.release("free memory", |calls| self.waits.during(|| unsafe { (calls.free)(address) }));
    }

    fn allocate_mapped(&self, bytes: usize) -> Result<u64> {
        // SAFETY: `out` is a local. With unified addressing, kernels use the same address.
        self.get("allocate mapped memory", |calls, out| unsafe {
            self.despite_captures(|| (calls.allocate_mapped)(out, bytes, table::HOST_MEMORY_MAPPED))
        })
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, direction: Direction, stream: Handle) -> Result<()> {
        let copy = match direction {
            Direction::ToDevice => self.calls.copy_to_device,
            Direction::ToHost => self.calls.copy_to_host,
            Direction::Within => self.calls.copy_within,
        };
        // SAFETY: the caller vouches for both ranges.
        let copy = || self.call("copy memory", |_| unsafe { copy(to, from, bytes, stream) });
        // A copy that has the host's memory on one side may wait for the stream.
        if matches!(direction, Direction::Within) { copy() } else { self.waits.during(copy) }
    }

    unsafe fn zero(&self, address: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.call("clear memory", |calls| unsafe { (calls.fill)(address, 0, bytes, stream) })
    }

    fn create_stream(&self) -> Result<Handle> {
        // SAFETY: `out` is a local.
        self.get("create a stream", |calls, out| unsafe { (calls.stream_create)(out, table::STREAM_NON_BLOCKING) })
    }

    fn destroy_stream(&self, stream: Handle) {
        // SAFETY: the handle is live.
        let _ = self.release("destroy a stream", |calls| unsafe { (calls.stream_destroy)(stream) });
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        // SAFETY: the handle is live.
        let wait = || self.call("finish a stream's work", |calls| unsafe { (calls.stream_synchronize)(stream) });
        self.waits.finish(Some(stream), wait)
    }

    fn is_capturing(&self, stream: Handle) -> Result<bool> {
        // SAFETY: the handle is live, and `out` is a local.
        self.get("query a stream", |calls, out| unsafe { (calls.stream_is_capturing)(stream, out) })
            .map(|status: c_int| status != 0)
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        let flags = if timed { 0 } else { table::EVENT_DISABLE_TIMING };
        // SAFETY: `out` is a local.
        self.get("create an event", |calls, out| unsafe { (calls.event_create)(out, flags) })
    }

    fn destroy_event(&self, event: Handle) {
        // SAFETY: the handle is live.
        let _ = self.release("destroy an event", |calls| unsafe { (calls.event_destroy)(event) });
    }

    fn record_event(&self, event: Handle, stream: Handle) -> Result<()> {
        // SAFETY: the handles are live.
        self.call("record an event", |calls| unsafe { (calls.event_record)(event, stream) })
    }

    fn is_reached(&self, event: Handle) -> Result<bool> {
        let _current = self.make_current()?;
        // SAFETY: the handle is live.
        match self.despite_captures(|| unsafe { (self.calls.event_query)(event) }) {
            table::ERROR_NOT_READY => {
                self.forget_failure();
                Ok(false)
            }
            status => self.check("query an event", status).map(|()| true),
        }
    }

    fn synchronize_event(&self, event: Handle) -> Result<()> {
        // SAFETY: the handle is live.
        self.waits.finish(None, || self.call("wait for an event", |calls| unsafe { (calls.event_synchronize)(event) }))
    }

    fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()> {
        // SAFETY: the handles are live.
        self.call("order a stream after an event", |calls| unsafe { (calls.stream_wait)(stream, event, 0) })
    }

    fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32> {
        // SAFETY: the handles are live, and `out` is a local.
        self.get("time two events", |calls, out| unsafe { (calls.event_elapsed)(out, start, end) })
    }

    fn load(&self, binary: &Binary) -> Result<Loaded> {
        let mut loaded = Loaded { binary: binary.clone(), ..Loaded::default() };
        let image = loaded.binary.image.as_ptr();
        // SAFETY: the image was parsed as a whole ELF file.
        loaded.module =
            self.get("load a kernel", |calls, out| self.waits.during(|| unsafe { (calls.module_load)(out, image) }))?;
        // SAFETY: nothing else has seen the module.
        self.find_function(&mut loaded, &binary.symbol).inspect_err(|_| unsafe { self.unload(&loaded) })?;
        Ok(loaded)
    }

    unsafe fn unload(&self, kernel: &Loaded) {
        // SAFETY: the module is loaded, and the caller gives it up.
        let unload = |calls: &Common| self.despite_captures(|| unsafe { (calls.module_unload)(kernel.module) });
        let _ = self.waits.during(|| self.release("unload a kernel", unload));
    }

    unsafe fn launch(&self, launch: &Launch, parameters: &[u8], stream: Handle) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.other_current()? {
                None => self.check(LAUNCH, self.launch_while_current(launch, parameters, stream)),
                Some(other) => self.select_and_launch(other, launch, parameters, stream),
            }
        }
    }

    unsafe fn launch_team(
        &self,
        launch: &Launch,
        team: Team,
        parameters: &[u8],
        offsets: &[usize],
        stream: Handle,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.launch_together(launch, team, &pointers_to(parameters, offsets), stream) }
    }

    fn resident_blocks(&self, launch: &Launch, cluster: Option<[u32; 3]>, multiprocessors: usize) -> Result<usize> {
        if let (Some(cluster), Vendor::Nvidia { calls, .. }) = (cluster, &self.vendor) {
            return self.resident_in_clusters(calls, launch, cluster);
        }
        let threads = launch.block.iter().product::<u32>() as c_int;
        // SAFETY: the function is loaded, and `out` is a local.
        let blocks: c_int = self.get("work out a kernel's occupancy", |calls, out| unsafe {
            (calls.occupancy)(out, launch.function, threads, launch.shared as usize)
        })?;
        Ok(blocks as usize * (multiprocessors / self.units_in_multiprocessor))
    }

    fn variable(&self, kernel: &Loaded, symbol: &str) -> Result<u64> {
        let name = CString::new(symbol).map_err(|_| Error::invalid("a variable's name cannot hold a NUL"))?;
        // SAFETY: the module is loaded, the name ends in NUL, and the pointers are to locals.
        self.get(&format!("find the variable {symbol}"), |calls, out| unsafe {
            (calls.module_variable)(out, &mut 0, kernel.module, name.as_ptr())
        })
    }

    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let _current = self.make_current()?;
        work()
    }

    fn as_gpu(&self) -> Option<&Gpu> {
        Some(self)
    }
}
