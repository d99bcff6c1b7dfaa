use oparg::{Device, Element, ErrorKind, Grid, Instance, OwnedOp, Result, TensorRef, op_input, op_memset, op_output};
use oparg_testing::internal::tries_everything;

use crate::common::{devices, is_emulated, skip_for_missing_tool};

/// `None`, having said so, if there is no hiprtc.
pub(crate) fn open(architecture: &str) -> Option<Device> {
    match Device::new(&format!("emulated:{architecture}")) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            skip_for_missing_tool(&error.to_string());
            None
        }
        opened => Some(opened.unwrap()),
    }
}

/// The emulated devices that `OPARG_TEST_DEVICES` names; or else one of each family, and all three old ones with
/// `OPARG_TEST_FULL`.
pub(crate) fn emulated() -> Vec<Device> {
    let named: Vec<_> = devices().iter().copied().filter(is_emulated).collect();
    let usual = &["gfx942", "gfx1100", "gfx90a"][..2 + usize::from(tries_everything())];
    if named.is_empty() { usual.iter().copied().filter_map(open).collect() } else { named }
}

/// An op that launches a kernel of the parameters `(const T* x, T* out)`, with `out` zeroed.
pub(crate) fn op_of(kernel: impl Into<Instance>, grid: Grid, out_len: usize) -> Result<OwnedOp> {
    let kernel = kernel.into();
    OwnedOp::new("probe", "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let out = plan.output(0, &[out_len], x.dtype())?;
        // SAFETY: the kernels that run on the host stay within their tensors, and the emulator stops any other.
        unsafe { plan.launch(kernel.clone(), grid, (op_memset!(out), op_input!(x), op_output!(out))) }
    })
}

pub(crate) fn run<T: Element>(op: &OwnedOp, device: &Device, x: &[T]) -> Result<Vec<T>> {
    op.run(&device.stream()?, op_input!(device.tensor(&[x.len()], x)?))?[0].to_vec()
}
