use oparg::{Device, Element, Grid, Instance, OwnedOp, Result, TensorRef, op_input, op_memset, op_output};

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
