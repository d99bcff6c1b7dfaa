//! Driver graphs, made by capturing launches on a stream of their own.

use std::ffi::c_void;
use std::ptr::{from_ref, null};

use oparg_tensor::{Error, ErrorKind, Result};

use super::gpu::{Current, Gpu, Vendor};
use super::table::{self, CudaKernelNode, Graphs, HipKernelNode};
use super::teams::pointers_to;
use super::{Driver, Handle, Launch, Room};

pub(crate) struct Graph {
    gpu: &'static Gpu,
    calls: &'static Graphs,
    /// Kept because its nodes name those of the executable.
    template: Handle,
    executable: Handle,
}

/// A stream on which launches become graph nodes.
pub(crate) struct Capture {
    gpu: &'static Gpu,
    calls: &'static Graphs,
    pub stream: Handle,
}

impl Capture {
    /// The node of the kernel that was just launched.
    pub(crate) fn last_node(&self) -> Result<Handle> {
        let (mut status, mut id, mut graph, mut nodes, mut count) = (0, 0, Handle(0), null(), 0);
        // SAFETY: the stream is live, and the pointers are to locals.
        self.gpu.call("inspect a capture", |_| unsafe {
            (self.calls.capture_info)(self.stream, &mut status, &mut id, &mut graph, &mut nodes, &mut count)
        })?;
        if count != 1 {
            return Err(Error::new(ErrorKind::Driver, format!("a captured launch made {count} graph nodes, not 1")));
        }
        // SAFETY: the driver's array of `count` nodes is valid until the next call on the stream.
        Ok(unsafe { *nodes })
    }
}

impl Gpu {
    pub(crate) fn uses_graphs(&self) -> bool {
        self.graphs.is_some()
    }
}

impl Graph {
    /// Captures what `launch` does. `None` if this device does not use graphs.
    pub(crate) fn capture(
        device: &impl Room,
        gpu: &'static Gpu,
        launch: impl FnOnce(&Capture) -> Result<()>,
    ) -> Result<Option<Self>> {
        let Some(calls) = &gpu.graphs else { return Ok(None) };
        let stream = device.with_room(|| gpu.create_stream())?;
        let mut graph = Self { gpu, calls, template: Handle(0), executable: Handle(0) };
        // SAFETY: the stream is live. The relaxed mode leaves other threads free to call the driver.
        let begun =
            gpu.call("begin a capture", |_| unsafe { (calls.begin_capture)(stream, table::CAPTURE_MODE_RELAXED) });
        let captured = begun.and_then(|()| {
            let launched = launch(&Capture { gpu, calls, stream });
            // SAFETY: the stream is capturing.
            launched.and(gpu.release("end a capture", |_| unsafe { (calls.end_capture)(stream, &mut graph.template) }))
        });
        gpu.destroy_stream(stream);
        captured?;
        graph.executable = device.with_room(|| {
            // SAFETY: the template was just made.
            gpu.get("instantiate a graph", |_, out| unsafe { (calls.instantiate)(out, graph.template, 0) })
        })?;
        Ok(Some(graph))
    }

    /// Whether earlier launches must finish before the graph is changed or dropped. CUDA documents
    /// that they need not; HIP makes no such promise.
    pub(crate) fn must_be_idle(&self) -> bool {
        matches!(self.gpu.vendor, Vendor::Amd { .. })
    }

    /// Makes the device current once for all the calls of a replay. `None` if the stream is being
    /// captured, since a graph cannot be launched into a capture.
    #[inline]
    pub(crate) fn enter(&self, stream: Handle) -> Result<Option<Current<'static>>> {
        let (current, mut capturing) = (self.gpu.make_current()?, 0);
        // SAFETY: the stream is live, and the pointer is to a local.
        self.gpu.check("query a stream", unsafe { (self.gpu.calls.stream_is_capturing)(stream, &mut capturing) })?;
        Ok((capturing == 0).then_some(current))
    }

    /// Gives a kernel node new parameters for later launches.
    ///
    /// # Safety
    /// `node` is one of its kernels, and `parameters` fits `launch`.
    #[inline]
    pub(crate) unsafe fn set_kernel(
        &mut self,
        _: &Current<'_>,
        node: Handle,
        launch: &Launch,
        parameters: &[u8],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        self.gpu.with_extra(parameters, |extra| unsafe { self.set_node(node, launch, null(), extra) })
    }

    /// As [`Graph::set_kernel`], for a launch of a team. `offsets` has that of each parameter.
    ///
    /// # Safety
    /// As for [`Graph::set_kernel`].
    #[inline(never)]
    pub(crate) unsafe fn set_team_kernel(
        &mut self,
        _: &Current<'_>,
        node: Handle,
        launch: &Launch,
        parameters: &[u8],
        offsets: &[usize],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.set_node(node, launch, pointers_to(parameters, offsets).as_ptr().cast(), null()) }
    }

    /// # Safety
    /// As for [`Graph::set_kernel`], with either a pointer to each parameter or an `extra` list.
    #[inline(always)]
    unsafe fn set_node(
        &self,
        node: Handle,
        launch: &Launch,
        parameters: *const c_void,
        extra: *const usize,
    ) -> Result<()> {
        let Launch { function, grid, block, shared, .. } = *launch;
        // SAFETY: the handles are live, and each vendor gets its own struct.
        let set = |description| unsafe { (self.calls.set_kernel)(self.executable, node, description) };
        let status = match self.gpu.vendor {
            Vendor::Amd { .. } => {
                set(from_ref(&HipKernelNode { block, extra, function, grid, parameters, shared }).cast())
            }
            Vendor::Nvidia { .. } => {
                set(from_ref(&CudaKernelNode { function, grid, block, shared, parameters, extra }).cast())
            }
        };
        self.gpu.check("update a graph", status)
    }

    /// # Safety
    /// The memory that the nodes name stays valid until the stream has passed.
    #[inline]
    pub(crate) unsafe fn launch(&mut self, _: &Current<'_>, stream: Handle) -> Result<()> {
        // SAFETY: the handles are live, and the caller vouches for the memory.
        self.gpu.check("launch a graph", unsafe { (self.calls.launch)(self.executable, stream) })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        for (handle, destroy) in [(self.executable, self.calls.destroy_executable), (self.template, self.calls.destroy)]
        {
            if handle.0 != 0 {
                // SAFETY: the handle is live, and this is its last use.
                let _ = self.gpu.release("destroy a graph", |_| unsafe { destroy(handle) });
            }
        }
    }
}
