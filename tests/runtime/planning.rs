//! What planners see and can do.

use std::cell::Cell;

use oparg::DataType::{F16, F32, I64};
use oparg::{Error, ErrorKind, Geometry, ImplMode, Op, Scalar, ScalarRef, Tensor, TensorRef};
use oparg::{op_attr, op_input, op_option, op_output, op_outshape, op_workspace};

use crate::common::{assert_refused, devices, execute, on_first_device_and_gpu as on_devices};
use crate::support::{AXPY, AXPY_FOUR_TIMES, axpy, counting, floats, read, steps};

#[test]
fn strided_arguments_go_through_the_workspace() {
    on_devices(|device, stream| {
        let (x, y, whole) =
            (counting(device, &[2, 2]).transpose(0, 1)?, counting(device, &[2, 2]), counting(device, &[2, 3]));
        let executor = axpy(device, &x, &y, 10.0, &whole.narrow(1, 1, 2)?)?;
        assert_eq!((steps(&executor), executor.workspace_size()), (3, 256 + 16));
        execute(Ok(executor), stream)?;
        assert_eq!(read(&whole), [0.0, 0.0, 21.0, 3.0, 12.0, 33.0]);
        Ok(())
    });
}

#[test]
fn a_composite_op_is_one_plan_whose_temporaries_share_memory() {
    on_devices(|device, stream| {
        let (x, y) = (floats(device, &[1.0; 256]), counting(device, &[256]));
        let arguments = op_input!(x, y, Scalar::from(0.5f32));
        let executor =
            AXPY_FOUR_TIMES.get_workspace_size(device, (arguments, op_output!(device.zeros(F32, &[256])?)))?;
        // The first and third of the three temporaries are never alive together.
        assert_eq!((steps(&executor), executor.workspace_size()), (4, 2 * 1024));
        assert_eq!(
            read(&AXPY_FOUR_TIMES.run(stream, arguments)?[0]),
            (2..258).map(|value| value as f32).collect::<Vec<_>>()
        );
        Ok(())
    });
}

#[test]
fn sizes_can_be_asked_before_memory_exists() {
    on_devices(|device, stream| {
        let (blank, alpha) =
            (Tensor::without_storage(Geometry::contiguous(F32, &[1 << 20, 1 << 15])?), Scalar::from(1f32));
        let executor =
            AXPY_FOUR_TIMES.get_workspace_size(device, (op_input!(blank, blank, alpha), op_output!(blank)))?;
        assert_eq!(executor.workspace_size(), 1 << 38);
        assert_refused(executor.execute(&Default::default(), stream), &["axpy_four_times", "`x` has no storage"]);
        assert_eq!(
            AXPY.get_workspace_size(device, op_input!(blank, blank, alpha))?.omitted_outputs(),
            [(0, *blank.geometry())]
        );
        Ok(())
    });
}

#[test]
fn errors_name_the_op_the_argument_the_rule_and_the_value() {
    let device = &devices()[0];
    let (x, alpha) = (floats(device, &[1.0, 2.0]), Scalar::from(1f32));
    let (short, half, out) = (floats(device, &[1.0]), device.zeros(F16, &[2]).unwrap(), floats(device, &[0.0; 2]));
    assert_refused(axpy(device, &x, &short, 1.0, &out), &["axpy: ", "`y` must have dims [2], but has [1]"]);
    assert_refused(axpy(device, &x, &x, 1.0, &half), &["axpy: ", "`out` must be f32, but is f16"]);
    assert_refused(
        AXPY.get_workspace_size(device, op_input!(x, alpha, alpha)),
        &["input 1 (`y`) must be a tensor, but is of the kind scalar"],
    );
    assert_refused(AXPY.get_workspace_size(device, op_input!(x, x)), &["input 2 (`alpha`) is missing"]);
    assert_refused(
        AXPY.get_workspace_size(device, op_input!(x, x, alpha, x)),
        &["[\"x\", \"y\", \"alpha\"]", "4 were given"],
    );
    assert_refused(AXPY.get_workspace_size(device, (op_input!(x, x, alpha), op_output!(None))), &["`out`", "absent"]);
    assert_refused(AXPY.get_workspace_size(device, (op_input!(x, x, alpha), op_workspace!(out))), &["op_workspace!"]);
    let nested = AXPY_FOUR_TIMES.get_workspace_size(device, op_input!(x, half, alpha));
    assert_eq!(nested.as_ref().unwrap_err().kind(), ErrorKind::WrongType);
    assert_refused(nested, &["axpy_four_times: axpy: ", "`y` must be f32"]);
}

#[test]
fn arguments_are_checked_against_the_declaration_even_if_the_planner_ignores_them() {
    let op = op!([a: Tensors, eps: Float, b: TensorOrScalar?, dims: Ints? => out: Tensor?], |_, _| Ok(()));
    let device = &devices()[0];
    let x = floats(device, &[1.0]);
    let (list, eps) = (op_input!([&x]), op_attr!(0.5));
    assert!(op.get_workspace_size(device, (op_input!([&x], None), op_attr!(0.5, None), op_output!(None))).is_ok());
    assert_refused(op.get_workspace_size(device, list), &["0 (`eps`) is missing"]);
    assert_refused(op.get_workspace_size(device, (list, op_attr!(None))), &["`eps`) must be a double, but is absent"]);
    assert_refused(op.get_workspace_size(device, (list, op_attr!(1))), &["`eps`) must be a double", "kind int"]);
    assert_refused(op.get_workspace_size(device, (list, op_attr!(0.5, 1))), &["`dims`) must be a list of integers"]);
    assert_refused(op.get_workspace_size(device, (op_input!(x), eps)), &["`a`) must be a list of tensors"]);
    assert_refused(op.get_workspace_size(device, (list, list, eps)), &["1 (`b`) must be a tensor or a scalar"]);
    assert_refused(op.get_workspace_size(device, (list, eps, op_output!([&x]))), &["`out`) must be a tensor"]);
}

#[test]
fn a_planners_own_mistakes_are_errors() {
    thread_local!(static KEPT: Cell<Option<TensorRef>> = const { Cell::new(None) });
    let op = op!(|args, plan| {
        let input: TensorRef = args.input(0)?;
        match args.attr(0)? {
            "writes its input" => plan.copy(input, input),
            "reads unwritten" => {
                let (unwritten, out) = (plan.temporary(F32, input.dims())?, plan.output(0, input.dims(), F32)?);
                plan.copy(unwritten, out)
            }
            "states twice" => plan.output(0, input.dims(), F32).and(plan.output(0, input.dims(), F32)).map(drop),
            "leaves the view" => input.as_strided(&[2], &[2], 0).map(drop),
            "hides a shape" => plan.output(0, input.dims(), F32).and_then(|_| plan.output_shape(0)).map(drop),
            "reads too far" => args.attr::<Option<f64>>(9).map(drop),
            "writes nothing" => plan.output(0, input.dims(), F32).map(drop),
            "keeps" => {
                KEPT.set(Some(input));
                Ok(())
            }
            _ => plan.output(0, input.dims(), F32).and_then(|out| plan.copy(KEPT.get().unwrap(), out)),
        }
    });
    let device = &devices()[0];
    let (input, out) = (floats(device, &[1.0, 2.0]), floats(device, &[0.0; 2]));
    let call = |how: &str| op.get_workspace_size(device, (op_input!(input), op_output!(out), op_attr!(how)));
    assert_refused(call("writes its input"), &["`a`", "may only read"]);
    assert_refused(call("reads unwritten"), &["read before any step has written it"]);
    assert_refused(call("states twice"), &["output 0 twice"]);
    assert_refused(call("leaves the view"), &["does not stay inside"]);
    assert_refused(call("hides a shape"), &["`out`", "must declare it `dynamic`"]);
    assert_refused(call("reads too far"), &["reads attribute 9, but the op names only 1"]);
    let without_output = op.get_workspace_size(device, (op_input!(input), op_attr!("writes nothing")));
    assert_refused(without_output, &["`out`", "no step writes it"]);
    assert_refused(call("keeps"), &["`out` was given, but this call does not produce it"]);
    assert_refused(call("uses what it kept"), &["from another plan"]);
}

#[test]
fn a_failed_call_leaves_no_steps_behind() {
    static GIVES_UP: &Op = op!(|args, plan| {
        let input: TensorRef = args.input(0)?;
        let out = plan.output(0, input.dims(), F32)?;
        plan.derive_scalar(F32, &[], |_| Err(Error::invalid("a check that must not remain")))?;
        plan.zero(out).and(Err(Error::invalid("not this way")))
    });
    let op = op!(|args, plan| {
        let input: TensorRef = args.input(0)?;
        let (out, temporary) = (plan.output(0, input.dims(), F32)?, plan.temporary(F32, input.dims())?);
        plan.call(GIVES_UP, (op_input!(input), op_output!(temporary)))
            .map(drop)
            .or_else(|_| plan.copy(input, temporary))?;
        plan.copy(temporary, out)
    });
    on_devices(|device, stream| {
        let input = floats(device, &[1.0, 2.0]);
        assert_eq!(steps(&op.get_workspace_size(device, op_input!(input))?), 2);
        assert_eq!(read(&op.run(stream, op_input!(input))?[0]), [1.0, 2.0]);
        Ok(())
    });
}

#[test]
fn derived_scalars_are_worked_out_on_each_call() {
    let op = op!(|args, plan| {
        let (x, step): (TensorRef, ScalarRef) = (args.input(0)?, args.input(1)?);
        let base = if args.impl_mode() == ImplMode::HighPrecision { 0.25f64 } else { 0.5 };
        let alpha = plan.derive_scalar(F32, &[step], move |values| match values[0].get::<i32>()? {
            step @ 0.. => Ok(base.powi(step).into()),
            step => Err(Error::invalid(format!("the step must not be negative, found {step}"))),
        })?;
        let out = plan.output(0, x.dims(), F32)?;
        let doubled = plan.call(&AXPY, op_input!(x, x, Scalar::from(1)))?[0];
        plan.call(&AXPY, (op_input!(x, doubled, alpha), op_output!(out))).map(drop)
    });
    on_devices(|device, stream| {
        let x = floats(device, &[8.0]);
        let call = |step: i64, mode: ImplMode| {
            op.run(stream, (op_input!(x, Scalar::from(step)), op_option!(mode)))?[0].to_vec::<f32>()
        };
        assert_eq!(
            [call(1, ImplMode::Default)?, call(3, ImplMode::Default)?, call(1, ImplMode::HighPrecision)?],
            [[20.0], [17.0], [18.0]]
        );
        assert_refused(call(-1, ImplMode::Default), &["probe: the step must not be negative, found -1"]);
        Ok(())
    });
}

#[test]
fn a_data_dependent_shape_is_checked_against_the_outputs_size() {
    const SOURCE: &str = "__global__ void probe(long long rows, float* out, long long* shape) {
        for (int i = 0; i < 8; ++i) out[i] = i;
        shape[0] = rows, shape[1] = 2;
    }";
    let op: &Op = op!([a: Scalar => out: Tensor dynamic], |args, plan| {
        let (rows, out) = (args.input::<ScalarRef>(0)?, plan.contiguous_output(0, &[4, 2], F32)?);
        let shape = plan.output_shape(0)?;
        probe!(plan, SOURCE, (op_input!(rows), op_output!(out), op_outshape!(shape, 0)))
    });
    on_devices(|device, stream| {
        let (out, shape) = (device.zeros(F32, &[4, 2])?, device.zeros(I64, &[2])?);
        let view = |rows: i32| {
            let executor = op
                .get_workspace_size(device, (op_input!(Scalar::from(rows)), op_output!(out), op_outshape!(shape, 0)))?;
            executor.execute(&Default::default(), stream)?;
            assert_refused(stream.record(|recorder| executor.output_view(0, recorder).map(drop)), &["while recording"]);
            executor.output_view(0, stream)
        };
        assert_eq!((view(1)?.dims(), read(&view(1)?), view(0)?.dims()), (&[1, 2][..], vec![0.0, 1.0], &[0, 2][..]));
        assert_refused(view(5), &["[5, 2]", "[4, 2]"]);
        assert_refused(view(-1), &["[-1, 2]"]);
        assert_eq!(op.run(stream, op_input!(Scalar::from(3)))?[0].dims(), [3, 2]);
        assert_eq!(op.run(stream, (op_input!(Scalar::from(1)), op_outshape!(shape, 0)))?[0].dims(), [1, 2]);
        assert!(op.run(stream, op_input!(Scalar::from(1)))?[0].as_strided(&[8], &[1], 0).is_err());
        assert_refused(op.run(stream, (op_input!(Scalar::from(3)), op_output!(out))), &["op_outshape!(shape, 0)"]);
        Ok(())
    });
}

#[test]
fn a_library_step_gets_addresses_and_scalars() {
    let op = op!(|args, plan| {
        let (factor, out): (ScalarRef, _) = (args.input(0)?, plan.contiguous_output(0, &[100], F32)?);
        let fill = |call: &oparg::LibraryCall<'_>| {
            let (factor, out, len) =
                (call.scalar(0)?.get::<f32>()?, call.address(1)?.expose_provenance(), call.scalar(2)?.get::<u32>()?);
            assert_refused(call.address(0), &["not a tensor"]);
            // SAFETY: each index is a distinct element of the output, which is host memory.
            call.parallel_for(len as usize, |index| unsafe {
                *std::ptr::with_exposed_provenance_mut(out + 4 * index) = factor * index as f32
            });
            Ok(())
        };
        // SAFETY: the callback writes only the output.
        unsafe { plan.library_call("fill", (op_input!(factor), op_output!(out), op_attr!(out.len())), fill) }
    });
    let stream = oparg::Device::new("host").unwrap().stream().unwrap();
    for factor in [2, 3] {
        let expected: Vec<_> = (0..100).map(|index| (index * factor) as f32).collect();
        assert_eq!(read(&op.run(&stream, op_input!(Scalar::from(factor))).unwrap()[0]), expected);
    }
}
