//! A kernel's `__constant__` and `__device__` variables.

use oparg::DataType::{F32, I32};
use oparg::{
    Device, Fields, Grid, Kernel, Op, Planner, Result, Scalar, ScalarRef, TensorRef, Variables, op_attr, op_input,
    op_output,
};

use crate::common::{assert_refused, on_first_device_and_gpu};
use crate::support::{assert_follows_its_arguments, floats, read, run_and_compile};

const SOURCE: &str = "
    __constant__ float taps[8];
    __constant__ const int fixed = 3;
    namespace filter {
    struct Settings { int untouched; float gain; const float* bias; };
    __constant__ Settings settings = {1000, 0, nullptr};
    __constant__ short offsets[4];
    }
    __device__ float total;

    __global__ void probe(float* out, int rounds) {
        using namespace filter;
        // Reading the variables only at the end leaves another stream time to change them.
        for (int round = 0; round < rounds; ++round) atomicAdd(out, 0.0f);
        const int at = threadIdx.x;
        out[at] = settings.gain * taps[at] + *settings.bias + offsets[at] + settings.untouched;
        atomicAdd(&total, taps[at]);
    }";

fn launch(plan: &mut Planner, variables: Fields, out: TensorRef) -> Result<()> {
    static KERNEL: Kernel = Kernel::hip("probe", SOURCE).without_prelude();
    // SAFETY: the output has an element for each thread, and `bias` is set.
    unsafe { plan.launch(&KERNEL, Grid::new(1, 3), (op_output!(out), op_attr!(Variables(variables), 200))) }
}

pub(crate) static FILTER: &Op = op!(|args, plan| {
    let (x, gain): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
    let out = plan.output(0, &[4], F32)?;
    let variables = Fields::new()
        .input("taps", x)
        .attr("filter::settings", Fields::new().input("gain", gain).input("bias", x.narrow(0, 1, 1)?))
        .attr("filter::offsets", [10, 20, 30])
        .attr("total", 0.5)
        .output("total", out.narrow(0, 3, 1)?);
    launch(plan, variables, out)
});

pub(crate) fn reference(x: &[f32], gain: f32) -> Vec<f32> {
    let filtered = x.iter().zip([10.0, 20.0, 30.0]).map(|(tap, offset)| gain * tap + x[1] + offset + 1000.0);
    filtered.chain([0.5 + x.iter().sum::<f32>()]).collect()
}

#[test]
fn variables_are_set_before_each_launch_and_read_after_it() {
    run_and_compile(&["gfx942", "sm_90"], |_, stream| assert_follows_its_arguments(FILTER, stream, 3, reference));
}

#[test]
fn calls_on_several_streams_each_see_their_own_variables() {
    on_first_device_and_gpu(|device, _| {
        let work = |thread: usize| -> Result<()> {
            let (stream, taps) = (device.stream()?, [thread as f32, 1.0, 2.0]);
            let x = floats(device, &taps);
            let call = |gain: u8| Ok(FILTER.run(&stream, op_input!(x, Scalar::from(f64::from(gain))))?.remove(0));
            for (gain, out) in (0..).zip((0..100).map(call).collect::<Result<Vec<_>>>()?) {
                assert_eq!(read(&out), reference(&taps, gain as f32), "on thread {thread}");
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || work(thread)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn each_variable_is_checked_against_the_compiled_kernel() {
    let op = op!(|args, plan| {
        let (x, out, fields) = (args.input::<TensorRef>(0)?, plan.output(0, &[3], F32)?, Fields::new());
        let variables = match args.attr(0)? {
            "long" => fields.input("taps", x),
            "strided" => fields.input("taps", x.slice(0, 0..4, 2)?),
            "dtype" => fields.input("taps", x.reinterpret(I32)?),
            "long list" => fields.attr("taps", [0.0; 9]),
            "written input" => fields.output("taps", x.narrow(0, 0, 1)?),
            name => fields.attr(name, 1),
        };
        launch(plan, variables, out)
    });
    let host = Device::new("host").unwrap();
    let x = floats(&host, &[0.0; 9]);
    let refused = |how: &str, words| assert_refused(op.get_workspace_size(&host, (op_input!(x), op_attr!(how))), words);
    refused("long", &["variable `taps` (an array of 8 × f32)", "`a` must be contiguous and fit"]);
    refused("strided", &["must be contiguous"]);
    refused("dtype", &["`a` holds i32"]);
    refused("long list", &["variable `taps`", "9 elements"]);
    refused("written input", &["`a` may only be read"]);
    refused("taps[8]", &["`taps` has 8 elements"]);
    refused("fixed", &["variable `fixed`", "it is const"]);
    refused("missing", &["did not compile", "missing"]);
    refused("total + 1", &["is no name"]);
}
