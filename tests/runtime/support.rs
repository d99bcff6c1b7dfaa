use oparg::{
    Device, ErrorKind, Kernel, Op, PlanArgs, Planner, Result, Scalar, ScalarRef, Stream, Tensor, TensorRef, op_attr,
    op_input, op_output,
};

/// An op named `probe`, with the given parameters or with ones that suit most tests.
macro_rules! op {
    ([$($params:tt)*], $planner:expr) => {{
        static OP: oparg::Op = oparg::Op::new("probe", $planner).params(oparg::params![$($params)*]);
        &OP
    }};
    ($planner:expr) => {
        op!(
            [a: TensorOrScalar?, b: TensorOrScalar?, c: TensorOrScalar?, attr: Str? => out: Tensor, other: Tensor?],
            $planner
        )
    };
}

/// Launches the function `probe` of some source, as one thread.
macro_rules! probe {
    ($plan:expr, $source:expr, $arguments:expr) => {{
        static KERNEL: oparg::Kernel = oparg::Kernel::hip("probe", $source);
        $crate::support::launch_alone($plan, &KERNEL, $arguments)
    }};
}

pub(crate) fn launch_alone<'a>(
    plan: &mut Planner,
    kernel: &'static Kernel,
    arguments: impl oparg::Arguments<'a>,
) -> Result<()> {
    // SAFETY: each test's kernel touches only the few elements that the test gives it.
    unsafe { plan.launch(kernel, oparg::Grid::new(1, 1), arguments) }
}

static AXPY_KERNEL: Kernel = Kernel::hip(
    "axpy",
    "template <class T> __global__ void axpy(const T* x, const T* y, float alpha, T* out, long long n) {
        for (long long i : oparg::indices(n)) out[i] = alpha * x[i] + y[i];
    }",
);

/// `alpha * x + y`.
pub(crate) static AXPY: Op = Op::new("axpy", plan_axpy)
    .params(oparg::params![x: Tensor, y: Tensor, alpha: Scalar => out: Tensor])
    .in_place(&[("out", "y")]);

fn plan_axpy(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let x = plan.contiguous(args.input(0)?)?;
    let y = plan.contiguous(args.input::<TensorRef>(1)?.expect_like(x)?)?;
    let alpha: ScalarRef = args.input(2)?;
    let out = plan.contiguous_output(0, x.dims(), x.dtype())?;
    let arguments = (op_input!(x, y, alpha), op_output!(out), op_attr!(x.len()));
    // SAFETY: all three hold `x.len()` contiguous elements.
    unsafe { plan.launch(AXPY_KERNEL.instantiate(x.dtype()), plan.grid_for(x.len()), arguments) }
}

/// `y + 4 * alpha * x`, by four calls of [`AXPY`] through three temporaries.
pub(crate) static AXPY_FOUR_TIMES: Op =
    Op::new("axpy_four_times", plan_four).params(oparg::params![x: Tensor, y: Tensor, alpha: Scalar => out: Tensor]);

fn plan_four(args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (x, mut y, alpha): (TensorRef, TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?, args.input(2)?);
    let out = plan.output(0, x.dims(), x.dtype())?;
    for _ in 0..3 {
        y = plan.call(&AXPY, op_input!(x, y, alpha))?[0];
    }
    plan.call(&AXPY, (op_input!(x, y, alpha), op_output!(out))).map(drop)
}

/// Runs a test on the first device and any GPU, and then on devices that only compile for these architectures.
#[track_caller]
pub(crate) fn run_and_compile(architectures: &[&str], test: impl Fn(&Device, &Stream) -> Result<()>) {
    crate::common::on_first_device_and_gpu(&test);
    compile_for(architectures, test);
}

#[track_caller]
pub(crate) fn compile_for(architectures: &[&str], test: impl Fn(&Device, &Stream) -> Result<()>) {
    for architecture in architectures {
        let device = Device::new(&format!("null:{architecture}")).unwrap();
        match test(&device, &device.stream().unwrap()) {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                crate::common::skip_for_missing_tool(&error.to_string());
            }
            outcome => outcome.unwrap(),
        }
    }
}

/// Compares a tensor's values, unless it is on a device that only compiles.
#[track_caller]
pub(crate) fn assert_holds(tensor: &Tensor, expected: &[f32]) {
    let device = tensor.device_name().unwrap();
    if !device.starts_with("null") {
        assert_eq!(read(tensor), expected, "on {device}");
    }
}

/// Calls an op that takes a tensor and a scalar in every way there is, each time with other arguments. `reference`
/// gives the output for an input of `count` values and a scalar.
#[track_caller]
pub(crate) fn assert_follows_its_arguments(
    op: &'static Op,
    stream: &Stream,
    count: usize,
    reference: impl Fn(&[f32], f32) -> Vec<f32>,
) -> Result<()> {
    let device = stream.device();
    let values = |round: usize| (0..count).map(|at| ((at + 3 * round) % 61) as f32).collect::<Vec<_>>();
    let expected = |round: usize, scalar: usize| reference(&values(round), scalar as f32);
    let inputs = [0, 1, 2, 3, 4, 5].map(|round| floats(device, &values(round)));
    let outs = [(); 6].map(|()| floats(device, &vec![-1.0; expected(0, 0).len()]));
    let arguments = |round: usize| {
        oparg::OpArgContext::new((op_input!(&inputs[round], Scalar::from(round as f64)), op_output!(&outs[round])))
    };
    let plan = |round| op.get_workspace_size(device, &arguments(round));
    let workspaces = [device.alloc(plan(0)?.workspace_size())?, device.alloc(plan(0)?.workspace_size())?];
    for round in [0, 1] {
        plan(round)?.execute(&workspaces[round], stream)?;
    }
    let mut repeatable = plan(2)?.into_repeatable()?;
    repeatable.execute(&workspaces[0], stream)?;
    repeatable.rebind(&arguments(3))?;
    repeatable.execute(&workspaces[1], stream)?;
    let mut recording = stream.record(|stream| plan(4)?.execute(&workspaces[0], stream))?;
    recording.replay(stream)?;
    recording.rebind(&[(&inputs[4], &inputs[5]), (&outs[4], &outs[5])])?;
    recording.replay(stream)?;
    for (round, out) in outs.iter().enumerate() {
        // A recording keeps its scalars.
        assert_holds(out, &expected(round, round.min(4)));
    }
    Ok(())
}

pub(crate) fn floats(device: &Device, values: &[f32]) -> Tensor {
    device.tensor(&[values.len()], values).unwrap()
}

/// 0, 1, 2 and so on.
pub(crate) fn counting(device: &Device, dims: &[usize]) -> Tensor {
    device.tensor(dims, &(0..dims.iter().product::<usize>()).map(|index| index as f32).collect::<Vec<_>>()).unwrap()
}

pub(crate) fn read(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap()
}

pub(crate) fn axpy(device: &Device, x: &Tensor, y: &Tensor, alpha: f32, out: &Tensor) -> Result<oparg::Executor> {
    AXPY.get_workspace_size(device, (op_input!(x, y, Scalar::from(alpha)), op_output!(out)))
}

/// The number of steps in an executor's plan.
pub(crate) fn steps(executor: &oparg::Executor) -> usize {
    format!("{executor:?}").matches("kernel `").count()
}
