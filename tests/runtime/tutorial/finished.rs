use oparg::{Kernel, Out, Planner, Result, ScalarRef, TensorRef, op, op_attr, op_input, op_output};

const SOURCE: &str = "
template <class T>
__global__ void leaky_relu(const T* x, float slope, T* out, long long n) {
    for (long long i : oparg::indices(n)) {
        float value = x[i];
        out[i] = T(value > 0 ? value : slope * value);
    }
}";
static KERNEL: Kernel = Kernel::hip("leaky_relu", SOURCE);

/// `x` where it is positive, and `slope * x` elsewhere.
#[op]
pub fn leaky_relu(
    plan: &mut Planner,
    #[arg(dtypes(F32, F16), contiguous)] x: TensorRef,
    slope: ScalarRef,
    #[arg(like(x), contiguous)] out: Out,
) -> Result<()> {
    let arguments = (op_input!(x, slope), op_output!(out), op_attr!(x.len()));
    // SAFETY: `x` and `out` hold `x.len()` contiguous elements, and the kernel touches no more.
    unsafe { plan.launch(KERNEL.instantiate(x.dtype()), plan.grid_for(x.len()), arguments) }
}

#[test]
fn both_phases() -> Result<()> {
    let device = oparg::Device::from_env()?; // the first GPU, or else the CPU
    let stream = device.stream()?;
    let x = device.tensor(&[2, 2], &[1f32, -2.0, -4.0, 8.0])?;
    let out = device.zeros(oparg::DataType::F32, &[2, 2])?;

    // Phase one checks, compiles and plans. Phase two only launches.
    let executor = leaky_relu_get_workspace_size(&device, &x, 0.5.into(), &out)?;
    let workspace = device.alloc(executor.workspace_size())?;
    executor.execute(&workspace, &stream)?;
    assert_eq!(out.to_vec::<f32>()?, [1.0, -1.0, -2.0, 8.0]);
    Ok(())
}

#[test]
fn matches_a_reference() {
    use oparg::testing::Check;

    Check::new(&LEAKY_RELU, |[x, slope]| [x.map(|value| if value > 0.0 { value } else { slope.at(&[]) * value })])
        .dtypes(&[oparg::DataType::F32, oparg::DataType::F16])
        .run();
}

#[test]
fn print_the_plan() -> Result<()> {
    let geometry = oparg::Geometry::contiguous(oparg::DataType::F16, &[512, 512])?;
    let out = oparg::Tensor::without_storage(geometry);
    let device = oparg::Device::new("host")?;
    let executor = leaky_relu_get_workspace_size(&device, &out.transpose(0, 1)?, 0.5.into(), &out)?;
    println!("{executor}");
    assert_eq!(executor.workspace_size(), 512 * 512 * 2);
    Ok(())
}

oparg::export_ops!(LEAKY_RELU);
