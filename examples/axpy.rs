//! A whole op: a kernel, a planner, and its two phases.

use oparg::{Device, Kernel, Out, Planner, Result, ScalarRef, TensorRef, op, op_attr, op_input, op_output};

const SOURCE: &str = "
template <class T>
__global__ void axpy(const T* x, const T* y, float alpha, T* out, long long n) {
    for (long long i : oparg::indices(n)) out[i] = alpha * x[i] + y[i];
}";
static KERNEL: Kernel = Kernel::hip("axpy", SOURCE);

/// `alpha * x + y`. `out` may be `y`.
#[op(in_place(out = y))]
fn axpy(
    plan: &mut Planner,
    #[arg(dtypes(F32, F16, BF16), contiguous)] x: TensorRef,
    #[arg(like(x), contiguous)] y: TensorRef,
    alpha: ScalarRef,
    #[arg(like(x), contiguous)] out: Out,
) -> Result<()> {
    let arguments = (op_input!(x, y, alpha), op_output!(out), op_attr!(x.len()));
    // SAFETY: all three hold `x.len()` contiguous elements, and the kernel touches no more.
    unsafe { plan.launch(KERNEL.instantiate(x.dtype()), plan.grid_for(x.len()), arguments) }
}

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let stream = device.stream()?;
    let x = device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?;
    let y = device.tensor(&[2, 2], &[10f32, 20.0, 30.0, 40.0])?;

    let executor = axpy_get_workspace_size(&device, &x.transpose(0, 1)?, &y, 2.0.into(), &y)?; // plans
    let workspace = device.alloc(executor.workspace_size())?;
    executor.execute(&workspace, &stream)?; // only launches
    assert_eq!(y.to_vec::<f32>()?, [12.0, 26.0, 34.0, 48.0]);
    Ok(())
}
