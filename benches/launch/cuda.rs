//! The baselines: the CUDA driver called directly, and cudarc's launch builder.

use std::mem::MaybeUninit;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUstream};
use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use oparg::Stream;

fn capture(stream: CUstream, launch: impl FnOnce()) -> CUgraph {
    let mut graph = null_mut();
    // SAFETY: the stream is live.
    unsafe { sys::cuStreamBeginCapture_v2(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED) }
        .result()
        .unwrap();
    launch();
    // SAFETY: the stream is capturing.
    unsafe { sys::cuStreamEndCapture(stream, &mut graph) }.result().unwrap();
    graph
}

/// The very kernel and parameters that an op launches, taken from a capture of it.
pub(crate) struct RawLaunch {
    node: sys::CUDA_KERNEL_NODE_PARAMS,
    stream: CUstream,
}

impl RawLaunch {
    /// The tensors that `execute` uses must outlive the result.
    pub(crate) fn of(stream: &Stream, execute: impl FnOnce()) -> Self {
        let stream = stream.raw().cast();
        let graph = capture(stream, execute);
        let mut node = null_mut();
        let mut count = 1;
        let mut parameters = MaybeUninit::zeroed();
        // SAFETY: the graph has one kernel node. It is never destroyed, so the parameters stay valid.
        unsafe {
            sys::cuGraphGetNodes(graph, &mut node, &mut count).result().unwrap();
            sys::cuGraphKernelNodeGetParams_v2(node, parameters.as_mut_ptr()).result().unwrap();
            Self { node: parameters.assume_init(), stream }
        }
    }

    pub(crate) fn launch(&self) {
        let Self { node, stream } = self;
        // SAFETY: this repeats a launch whose tensors are alive.
        let status = unsafe {
            sys::cuLaunchKernel(
                node.func,
                node.gridDimX,
                1,
                1,
                node.blockDimX,
                1,
                1,
                0,
                *stream,
                node.kernelParams,
                node.extra,
            )
        };
        status.result().unwrap();
    }

    /// The same as a programmatic dependent launch, which is the kind that oparg makes.
    pub(crate) fn launch_early(&self) {
        let Self { node, stream } = self;
        // SAFETY: zeros are a valid attribute. This repeats a launch whose tensors are alive, and whose kernel waits for
        // the one before it.
        let status = unsafe {
            let mut early: sys::CUlaunchAttribute = std::mem::zeroed();
            early.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
            early.value.programmaticStreamSerializationAllowed = 1;
            let config = sys::CUlaunchConfig {
                gridDimX: node.gridDimX,
                gridDimY: 1,
                gridDimZ: 1,
                blockDimX: node.blockDimX,
                blockDimY: 1,
                blockDimZ: 1,
                sharedMemBytes: 0,
                hStream: *stream,
                attrs: &mut early,
                numAttrs: 1,
            };
            sys::cuLaunchKernelEx(&config, node.func, node.kernelParams, node.extra)
        };
        status.result().unwrap();
    }

    /// A graph of one launch, as a function that gives it the parameters of another and replays it.
    pub(crate) fn patched_graph(&self) -> impl Fn(&Self) {
        let graph = capture(self.stream, || self.launch());
        let mut node = null_mut();
        let mut executable = null_mut();
        // SAFETY: the graph was just made, and has one node.
        unsafe {
            sys::cuGraphGetNodes(graph, &mut node, &mut 1).result().unwrap();
            sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result().unwrap();
        }
        // SAFETY: the executable is never destroyed, and every `RawLaunch` here is of the same kernel.
        move |other| unsafe {
            sys::cuGraphExecKernelNodeSetParams_v2(executable, node, &other.node).result().unwrap();
            sys::cuGraphLaunch(executable, self.stream).result().unwrap();
        }
    }

    /// A graph of `count` launches, as a function that replays it.
    pub(crate) fn graph(&self, count: usize) -> impl Fn() {
        let graph = capture(self.stream, || (0..count).for_each(|_| self.launch()));
        let mut executable: CUgraphExec = null_mut();
        // SAFETY: the graph was just made.
        unsafe { sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0) }.result().unwrap();
        // SAFETY: the executable is never destroyed.
        move || unsafe { sys::cuGraphLaunch(executable, self.stream) }.result().unwrap()
    }
}

/// A launch of a like kernel through cudarc, and a wait for its stream.
pub(crate) fn cudarc(len: usize, tracks_events: bool) -> (impl FnMut(), impl Fn()) {
    const SOURCE: &str = r#"extern "C" __global__ void add(const float4* a, const float4* b, float alpha, float4* out) {
        const float4 x = a[threadIdx.x], y = b[threadIdx.x];
        out[threadIdx.x] = {x.x + alpha * y.x, x.y + alpha * y.y, x.z + alpha * y.z, x.w + alpha * y.w};
    }"#;
    let context = CudaContext::new(0).unwrap();
    if !tracks_events {
        // SAFETY: everything is used on one stream.
        unsafe { context.disable_event_tracking() };
    }
    let function =
        context.load_module(cudarc::nvrtc::compile_ptx(SOURCE).unwrap()).unwrap().load_function("add").unwrap();
    let stream = context.new_stream().unwrap();
    let [a, b, mut out] = [(); 3].map(|()| stream.alloc_zeros::<f32>(len).unwrap());
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (len as u32 / 4, 1, 1), shared_mem_bytes: 0 };
    let waited = stream.clone();
    let launch = move || {
        // SAFETY: each buffer holds one `float4` for each thread.
        _ = unsafe { stream.launch_builder(&function).arg(&a).arg(&b).arg(&2f32).arg(&mut out).launch(config) }.unwrap()
    };
    (launch, move || waited.synchronize().unwrap())
}
