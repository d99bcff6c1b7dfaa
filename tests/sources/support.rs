use oparg::{
    Device, Element, ErrorKind, Grid, Instance, OwnedOp, Result, Tensor, TensorRef, op_input, op_memset, op_output,
};

use crate::common::{devices, is_gpu, skip_for_missing_tool};

/// An op that launches a kernel of the parameters `(const T* x, T* out)`, with `out` zeroed.
pub(crate) fn op_of(kernel: impl Into<Instance>, grid: Grid, out_len: usize) -> OwnedOp {
    let kernel = kernel.into();
    let op = OwnedOp::new("probe", "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let out = plan.output(0, &[out_len], x.dtype())?;
        // SAFETY: each test gives its kernel the elements that it touches.
        unsafe { plan.launch(kernel.clone(), grid, (op_memset!(out), op_input!(x), op_output!(out))) }
    });
    op.unwrap()
}

pub(crate) fn run<T: Element>(op: &OwnedOp, device: &Device, x: &[T]) -> Result<Vec<T>> {
    op.run(&device.stream()?, op_input!(device.tensor(&[x.len()], x)?))?[0].to_vec()
}

/// 0 to 63.
pub(crate) fn counting() -> Vec<f32> {
    (0..64u8).map(f32::from).collect()
}

/// Plans the op for an architecture, which compiles its kernel. `None` if the compiler is missing.
pub(crate) fn compile<T: Element>(op: &OwnedOp, architecture: &str, x: &[T]) -> Option<Result<()>> {
    let device = Device::new(&format!("null:{architecture}")).unwrap();
    let x: Tensor = device.tensor(&[x.len()], x).unwrap();
    match op.get_workspace_size(&device, op_input!(x)) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip_for_missing_tool(&error.to_string());
            None
        }
        planned => Some(planned.map(drop)),
    }
}

/// One architecture of each vendor; with `OPARG_TEST_FULL`, each that takes other paths in the headers.
pub(crate) fn architectures() -> &'static [&'static str] {
    if oparg_testing::internal::tries_everything() {
        &["gfx90a", "gfx942", "gfx1100", "sm_75", "sm_80", "sm_90"]
    } else {
        &["gfx942", "sm_90"]
    }
}

#[track_caller]
pub(crate) fn assert_compiles_for_gpus<T: Element>(op: &OwnedOp, x: &[T]) {
    for architecture in architectures() {
        if let Some(Err(error)) = compile(op, architecture, x) {
            panic!("{error}");
        }
    }
}

/// For what does not depend on the warp size.
pub(crate) fn first_device_and_gpus() -> impl Iterator<Item = &'static Device> {
    devices().iter().filter(|&device| *device == devices()[0] || is_gpu(device))
}
