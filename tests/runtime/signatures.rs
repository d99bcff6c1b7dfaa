//! Structs given by field, pointers to structs, tables of pointers, waivers and wide alignments.

use oparg::DataType::{F16, F32, I32};
use oparg::{
    ByValue, Device, Fields, Instance, Kernel, PlanArgs, Planner, Result, Scalar, ScalarRef, TensorRef, op_attr,
    op_input, op_output, op_workspace,
};

use crate::common::assert_refused;
use crate::support::{assert_follows_its_arguments, assert_holds, counting, floats, run_and_compile};

const GPUS: &[&str] = &["gfx942", "sm_90"];

const fn kernel(name: &'static str) -> Kernel {
    Kernel::hip(name, include_str!("signatures.hip")).without_prelude()
}

static BY_VALUE: Kernel = kernel("by_value");
static BY_POINTER: Kernel = kernel("by_pointer");

fn launch<'a>(plan: &mut Planner, kernel: impl Into<Instance>, arguments: impl oparg::Arguments<'a>) -> Result<()> {
    // SAFETY: each kernel touches only the few elements that its test gives it.
    unsafe { plan.launch(kernel, oparg::Grid::new(1, 1), arguments) }
}

fn host() -> Device {
    Device::new("host").unwrap()
}

fn plan_struct(kernel: &'static Kernel, args: &PlanArgs, plan: &mut Planner) -> Result<()> {
    let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
    let out = plan.output(0, x.dims(), F32)?;
    // Only a table names this copy, which must still outlive the temporary of the table.
    let copy = plan.temporary(F32, &[1])?;
    plan.copy(x.narrow(0, 3, 1)?, copy)?;
    let layer = Fields::new().input("bias", x.narrow(0, 1, 1)?).attr("offsets", [0, 0, 100]);
    let params = Fields::new()
        .output("out", out)
        .input("in", x.assume_read_only())
        .input("scale", scale)
        .attr("layers[1]", layer)
        .input("rows", [Some(x), None, Some(x.narrow(0, 2, 1)?)])
        .input("table", [x, copy])
        .attr("count", x.len())
        .attr("shape.z", 1000)
        .attr("flag", true);
    launch(plan, kernel.instantiate(F32), op_attr!(0, params))
}

#[test]
fn a_struct_is_filled_by_name_on_each_call_whether_passed_by_value_or_by_pointer() {
    let ops =
        [op!(|args, plan| plan_struct(&BY_VALUE, args, plan)), op!(|args, plan| plan_struct(&BY_POINTER, args, plan))];
    let reference = |x: &[f32], scale| x.iter().map(|own| scale * own + x[1] + x[2] + x[3] + 1100.0).collect();
    run_and_compile(GPUS, |_, stream| {
        ops.iter().try_for_each(|op| assert_follows_its_arguments(op, stream, 5, reference))
    });
}

#[test]
fn each_field_is_checked_against_the_compiled_struct() {
    let op = op!(|args, plan| {
        let (x, fields) = (args.input::<TensorRef>(0)?, Fields::new());
        let fields = match args.attr(0)? {
            "mutable" => fields.input("in", x),
            "written input" => fields.output("in", x),
            "dtype" => fields.input("layers[1].bias", x.reinterpret(I32)?),
            "float" => fields.attr("count", 1.5),
            "long list" => fields.input("rows", [x; 4]),
            "no list" => fields.input("rows", x),
            "union" => fields.attr("as_int", 1).attr("as_float", 1.0),
            "text" => fields.attr("count", "one"),
            path => fields.attr(path, 1),
        };
        launch(plan, BY_VALUE.instantiate(F32), op_attr!(0, fields))
    });
    let x = counting(&host(), &[4]);
    let refused =
        |how: &str, words| assert_refused(op.get_workspace_size(&host(), (op_input!(x), op_attr!(how))), words);
    refused("mutable", &["parameter 1", "field `in` (void*)", "`a` is an input", "assume_read_only"]);
    refused("written input", &["field `in`", "`a` may only be read"]);
    refused("dtype", &["field `layers[1].bias` (const f32*)", "`a` holds i32"]);
    refused("float", &["field `count` (i32)", "cannot become i32"]);
    refused("text", &["field `count`", "string"]);
    refused("long list", &["field `rows` (an array of 3 × const f32*)", "4 elements"]);
    refused("no list", &["field `rows`", "name an element"]);
    refused("union", &["`as_int` and `as_float`", "share bytes"]);
    refused("layers[0].offsets[0][2]", &["`layers[0].offsets[0]` has 2 elements"]);
    refused("missing", &["no member named", "missing"]);
    for code in ["count) int x; (", "", "a..b", "rows[-1]", "rows[01]", "rows[1", "rows[", "rows[1]x", "1st"] {
        refused(code, &["is no name, or path"]);
    }
    let wrong = op!(|_, plan| launch(plan, BY_VALUE.instantiate(F32), op_attr!(Fields::new(), Fields::new())));
    assert_refused(wrong.get_workspace_size(&host(), ()), &["parameter 0 (i8)", "cannot take `Fields`"]);
    assert_refused(op.get_workspace_size(&host(), op_attr!(Fields::new())), &["for a planner's launches"]);
}

#[test]
fn pointers_to_structs_arrays_and_incomplete_types_take_what_fits() {
    static POINTEES: Kernel = kernel("pointees");
    let op = op!(|args, plan| {
        let (x, bytes, out) = (args.input::<TensorRef>(0)?, args.input::<TensorRef>(1)?, plan.output(0, &[6], F32)?);
        let (mut quads, mut mutable, mut words) = (x, x.assume_read_only(), x.untyped());
        match args.attr(0)? {
            "halves" => quads = x.reinterpret(F16)?,
            "misaligned" => quads = x.narrow(0, 1, 4)?,
            "mutable" => mutable = x.untyped(),
            "typed" => words = x.assume_read_only(),
            "misaligned words" => words = x.narrow(0, 2, 4)?.untyped(),
            _ => {}
        }
        launch(plan, &POINTEES, (op_input!(quads, bytes, x, x, mutable, words), op_output!(out)))
    });
    run_and_compile(GPUS, |device, stream| {
        let (x, bytes) = (counting(device, &[8]), device.tensor(&[32], &(0..32u8).collect::<Vec<_>>())?);
        let call = |how: &str| op.run(stream, (op_input!(x, bytes), op_attr!(how)));
        assert_holds(&call("")?[0], &[7.0, 18.0, 2.0, 3.0, 5.0, 6.0]);
        assert_refused(call("halves"), &["parameter 0 (const struct of f32*)", "`a` holds f16", "untyped"]);
        assert_refused(call("misaligned"), &["parameter 0", "aligned to 16"]);
        assert_refused(call("mutable"), &["parameter 4", "pointer to const"]);
        assert_refused(call("typed"), &["parameter 5 (const u32*)", "holds f32"]);
        assert_refused(call("misaligned words"), &["parameter 5", "aligned to 16"]);
        Ok(())
    });
}

static GATHER: Kernel = kernel("gather");

#[test]
fn lists_become_tables_of_pointers_and_arrays_in_memory() {
    let op = op!(|args, plan| {
        let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
        let (out, sum) = (plan.output(0, &[2], F32)?, plan.temporary(F32, &[1])?);
        let rows: Vec<_> = (0..x.len()).map(|at| x.narrow(0, at, 1).ok().filter(|_| at != 1)).collect();
        let (weights, outs) = ((0..x.len()).map(|at| at % 5).collect::<Vec<_>>(), [sum, out.narrow(0, 1, 1)?]);
        launch(plan, &GATHER, (op_input!(rows), op_attr!(x.len(), weights), op_input!(scale), op_workspace!(outs)))?;
        plan.copy(sum, out.narrow(0, 0, 1)?)
    });
    let reference = |x: &[f32], scale| {
        let sum: f32 = x.iter().enumerate().filter(|&(at, _)| at != 1).map(|(at, own)| (at % 5) as f32 * own).sum();
        vec![sum, scale * sum]
    };
    // The long table takes three launches to write.
    run_and_compile(GPUS, |_, stream| {
        [3, 1100].into_iter().try_for_each(|count| assert_follows_its_arguments(op, stream, count, reference))
    });
    let long = counting(&host(), &[8193]);
    assert_refused(op.get_workspace_size(&host(), op_input!(long, Scalar::from(1.0))), &["65544 bytes", "65536"]);
    let integers = host().zeros(I32, &[2]).unwrap();
    let refusal = ["parameter 0 (const f32**)", "`a` holds i32"];
    assert_refused(op.get_workspace_size(&host(), op_input!(integers, Scalar::from(1.0))), &refusal);
}

#[test]
fn parameters_may_be_aligned_beyond_16_bytes() {
    static ALIGNED: Kernel = kernel("aligned");
    let op = op!(|args, plan| {
        let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
        let (wide, wider) = (Fields::new().input("in", x).input("scale", scale), ByValue([400f32; 32]));
        let out = plan.output(0, &[1], F32)?;
        launch(plan, &ALIGNED, (op_attr!(1, wide, 20, wider), op_output!(out)))
    });
    run_and_compile(GPUS, |_, stream| {
        assert_follows_its_arguments(op, stream, 1, |x, scale| vec![scale * x[0] + 421.0])
    });
}

#[test]
fn a_waiver_does_not_reach_into_a_called_op() {
    let outer = op!(|args, plan| {
        let inner =
            op!(|args, plan| probe!(plan, "__global__ void probe(float*) {}", op_input!(args.input::<TensorRef>(0)?)));
        plan.call(inner, op_input!(args.input::<TensorRef>(0)?.assume_read_only())).map(drop)
    });
    assert_refused(outer.get_workspace_size(&host(), op_input!(floats(&host(), &[1.0]))), &["pointer to const"]);
}

#[test]
fn a_toolkit_kernels_fields_and_variables_are_checked_and_set_alike() {
    const SOURCE: &str = "
        #ifdef __HIP__
        #include <hip/hip_bf16.h>
        #include <hip/hip_runtime.h>
        using Brain = __hip_bfloat16;
        #else
        #include <cuda_bf16.h>
        using Brain = __nv_bfloat16;
        #endif
        struct alignas(16) Quad { float values[4]; };
        struct Base { const Brain* unused; };
        struct alignas(64) Params : Base { const Quad* __restrict__ in; struct { float scale[2]; } inner; };
        namespace tuning { __constant__ float shift; }
        __global__ void whole(char, const Params p, float* out) {
            *out = p.inner.scale[1] * p.in->values[3] + tuning::shift;
        }
        void launch(Params p, float* out) { whole<<<1, 1>>>(0, p, out); }";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("whole.cu");
    std::fs::write(&path, SOURCE).unwrap();
    let kernel = oparg::OwnedKernel::toolkit("whole", path.to_str().unwrap());
    let op = oparg::OwnedOp::new("whole", "x: Tensor, scale: Scalar => out: Tensor", move |args, plan| {
        let (x, scale): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
        let unused = (x.len() == 8).then_some(x);
        let params = Fields::new().input("in", x).input("inner.scale[1]", scale).input("unused", unused);
        let (shift, out) = (oparg::Variables(Fields::new().attr("tuning::shift", 100)), plan.output(0, &[1], F32)?);
        launch(plan, &kernel, (op_attr!(0, params, shift), op_output!(out)))
    });
    let op = op.unwrap().leak();
    run_and_compile(GPUS, |device, stream| {
        let planned = op.get_workspace_size(device, op_input!(counting(device, &[8]), Scalar::from(1.0)));
        match planned {
            _ if device.info().platform == oparg::Platform::Host => return Ok(()),
            Err(error) if error.kind() == oparg::ErrorKind::Unavailable => {
                crate::common::skip_for_missing_tool(&error.to_string());
                return Ok(());
            }
            planned => assert_refused(planned, &["field `unused` (const bf16*)", "`x` holds f32"]),
        }
        assert_follows_its_arguments(op, stream, 4, |x, scale| vec![scale * x[3] + 100.0])
    });
}

#[test]
fn a_pointer_to_the_compilers_own_vector_takes_its_elements_dtype() {
    const SOURCE: &str = "typedef float Four __attribute__((vector_size(16)));
        __global__ void probe(const Four* x, float* out) { *out = x[1][2]; }";
    let op = op!(|args, plan| {
        let (x, out) = (args.input::<TensorRef>(0)?, plan.output(0, &[1], F32)?);
        probe!(plan, SOURCE, (op_input!(x), op_output!(out)))
    });
    // NVRTC has no such vectors.
    let test = |device: &Device, stream: &_| {
        assert_holds(&op.run(stream, op_input!(counting(device, &[8])))?[0], &[6.0]);
        assert_refused(op.run(stream, op_input!(device.zeros(I32, &[8])?)), &["parameter 0", "holds i32"]);
        Ok(())
    };
    test(&host(), &host().stream().unwrap()).unwrap();
    crate::support::compile_for(&["gfx942"], test);
}

#[test]
fn a_bundle_holds_the_kernels_of_structs_and_tables() {
    let op = op!(|args, plan| plan_struct(&BY_POINTER, args, plan));
    let mut bundle = oparg::Bundle::new();
    let call = |device: &Device| op.get_workspace_size(device, op_input!(counting(device, &[5]), Scalar::from(1.0)));
    match bundle.add("sm_90a", |device| call(device).map(drop)) {
        Err(error) if error.kind() == oparg::ErrorKind::Unavailable => {
            return crate::common::skip_for_missing_tool(&error.to_string());
        }
        added => added.unwrap(),
    }
    let listing = bundle.to_string();
    assert!(["sm_90, by", "by_pointer<float>", "upload<32>"].iter().all(|part| listing.contains(part)), "{listing}");
}
