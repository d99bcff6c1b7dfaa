//! Binding, repeating and recording a graph, custom ops, and what cannot run.

use oparg::DataType::{self, F16, F32};
use oparg::graph::node::PointwiseMode::{Add, Identity, Mul, Neg};
use oparg::graph::node::{CustomOp, Pointwise};
use oparg::graph::{
    Bindings, GraphBuilder, GraphInputs, GraphOp, Node, RunOptions, TensorAttributes, TensorValue, Uid,
};
use oparg::{Device, ErrorKind, Op, PlanCache, Scalar, TensorRef, op_input, op_output, ops, params};

use crate::common::{assert_refused, execute, on_first_device_and_gpu};
use crate::pointwise::builder;

fn runtime_scalar(graph: &mut GraphBuilder, mut tensor: TensorAttributes) -> Uid {
    tensor.is_runtime_pass_by_value = true;
    graph.tensor(tensor)
}

/// `y = x gain + shift`, where `shift` is 10 unless it is given, and `y` is column-major.
fn affine() -> GraphOp {
    let mut graph = builder(F32, F32);
    let x = graph.input("x", &[2, 2]);
    let gain = runtime_scalar(&mut graph, TensorAttributes::new("gain", &[1]));
    let shift = runtime_scalar(&mut graph, TensorAttributes::constant("shift", 10f32));
    let scaled = graph.pointwise(Mul, &[x, gain]).unwrap();
    let y = graph.pointwise(Add, &[scaled, shift]).unwrap();
    graph.output(y, "y").unwrap().strides = vec![1, 2];
    GraphOp::new(graph.finish().unwrap(), &RunOptions::default()).unwrap()
}

#[test]
fn one_plan_serves_names_uids_and_new_scalars() {
    on_first_device_and_gpu(|device, stream| {
        let (op, x) = (affine(), device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?);
        let y = op.run(stream, &Bindings::new().bind("x", &x).bind("gain", 2))?.remove(0);
        assert_eq!((y.to_vec::<f32>()?, y.strides()), (vec![12.0, 14.0, 16.0, 18.0], &[1, 2][..]));

        let misses = PlanCache::stats().misses;
        let again = op.clone().run(stream, &Bindings::new().bind(Uid(3), 0.5).bind(Uid(2), -1.0).bind(Uid(1), &x))?;
        assert_eq!(PlanCache::stats().misses, misses);
        assert_eq!(again[0].to_vec::<f32>()?, [-0.5, -1.5, -2.5, -3.5]);
        Ok(())
    });
}

#[test]
fn an_output_may_overlap_an_input() {
    on_first_device_and_gpu(|device, stream| {
        let x = device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?;
        let y = x.transpose(0, 1)?;
        execute(
            affine().get_workspace_size(device, &Bindings::new().bind("x", &x).bind("gain", 1).bind("y", &y)),
            stream,
        )?;
        assert_eq!(y.to_vec::<f32>()?, [11.0, 12.0, 13.0, 14.0]);
        Ok(())
    });
}

#[test]
fn a_graph_repeats_and_records_and_its_executor_outlives_it() {
    on_first_device_and_gpu(|device, stream| {
        let (op, y, none) = (affine(), device.zeros(F32, &[2, 2])?.transpose(0, 1)?, device.alloc(0)?);
        let (ones, twos) = (device.tensor(&[2, 2], &[1f32; 4])?, device.tensor(&[2, 2], &[2f32; 4])?);
        let bind = |x, gain: f64| Bindings::new().bind("x", x).bind("gain", gain).bind("y", &y);
        let mut repeatable = op.get_workspace_size(device, &bind(&ones, 1.0))?.into_repeatable()?;
        let mut recording = stream.record(|stream| op.run(stream, &bind(&ones, 5.0)).map(drop))?;
        op.rebind(&mut repeatable, &bind(&twos, 3.0))?;
        assert_refused(affine().rebind(&mut repeatable, &bind(&ones, 1.0)), &["planned for another graph"]);
        drop(op);

        repeatable.execute(&none, stream)?;
        assert_eq!(y.to_vec::<f32>()?, [16.0; 4]);
        recording.replay(stream)?;
        assert_eq!(y.to_vec::<f32>()?, [15.0; 4]);
        Ok(())
    });
}

#[test]
fn a_wrong_binding_is_named() {
    let (op, host) = (affine(), Device::new("host").unwrap());
    let [x, flat, half] =
        [(F32, &[2, 2][..]), (F32, &[4]), (F16, &[2, 2])].map(|(t, dims)| host.zeros(t, dims).unwrap());
    let gain = || Bindings::new().bind("gain", 1.0);
    for (bindings, message) in [
        (gain(), r#"the input "x" is not bound"#),
        (gain().bind("x", &x), r#"the output "y" is not bound"#),
        (Bindings::new().bind("x", &x), r#"the scalar "gain" is not bound"#),
        (gain().bind("x", &flat), r#"the input "x" must have dims [2, 2], but has [4]"#),
        (gain().bind("x", &half), r#"the input "x" must be f32, but is f16"#),
        (gain().bind("x", 1.0), r#"the input "x" must be a tensor, but is a number"#),
        (Bindings::new().bind("x", &x).bind("gain", &x), r#"the scalar "gain" must be a number, but is a tensor"#),
        (gain().bind("x", &x).bind(Uid(1), &x), r#"the input "x" is bound twice"#),
        (gain().bind("z", &x), r#""z" is not among its inputs and outputs, which are ["x", "gain", "shift", "y"]"#),
        (gain().bind(Uid(4), &x), "uid 4 is not among"),
    ] {
        assert_refused(op.get_workspace_size(&host, &bindings), &[message]);
    }
}

#[test]
fn a_key_is_a_uid_where_a_name_would_not_do() {
    let mut graph = builder(F32, F32);
    let inputs = ["", "twin", "twin", "1", "4", "own"].map(|name| graph.input(name, &[2]));
    let sum = inputs.into_iter().reduce(|sum, input| graph.pointwise(Add, &[sum, input]).unwrap()).unwrap();
    graph.output(sum, "__metadata__").unwrap();
    let op = GraphOp::new(graph.finish().unwrap(), &RunOptions::default()).unwrap();
    let keys: Vec<_> = op.inputs().iter().chain(op.outputs()).map(|port| &*port.key).collect();
    assert_eq!(keys, ["1", "2", "3", "4", "5", "own", "11"]);
}

#[test]
fn names_never_reach_a_kernel() {
    let name = "\"; }\n#error \\ */ ${x}";
    let mut graph = builder(F32, F32);
    let x = graph.input(name, &[2]);
    let y = graph.add_node(Node::new(Pointwise::new(Neg, x)).with_name(name)).unwrap().operation.outputs().next();
    let y = y.unwrap().1;
    graph.output(y, &name.repeat(2)).unwrap();
    let op = GraphOp::new(graph.finish().unwrap(), &RunOptions::default()).unwrap();
    assert_eq!(op.to_string().lines().count(), 1);
    on_first_device_and_gpu(|device, stream| {
        let y = op.run(stream, &Bindings::new().bind(name, &device.tensor(&[2], &[1f32, -2.0])?))?;
        assert_eq!(y[0].to_vec::<f32>()?, [-1.0, 2.0]);
        Ok(())
    });
}

/// `out = input × factor + the sum of the bytes`.
static SHIFT: Op = Op::new("shift", |args, plan| {
    let (input, factor): (TensorRef, oparg::ScalarRef) = (args.input(0)?, args.input(1)?);
    let sum = oparg::Scalar::from(args.attr::<&[u8]>(0)?.iter().map(|&byte| i32::from(byte)).sum::<i32>());
    let out = plan.output(0, input.dims(), input.dtype())?;
    let scaled = plan.call(&ops::MUL, op_input!(input, factor))?[0];
    plan.call(&ops::ADD, (op_input!(scaled, sum), op_output!(out))).map(drop)
})
.params(params![input: Tensor, factor: Scalar, data: Bytes => out: Tensor]);

fn with_custom_node(id: &str) -> oparg::graph::ValidGraph {
    let mut graph = builder(F32, F32);
    let (x, factor) = (graph.input("x", &[3]), graph.constant("factor", 2f32));
    let negated = graph.pointwise(Neg, &[x]).unwrap();
    let shifted = graph.tensor(TensorAttributes::new("", &[3]).with_virtual(true));
    graph.add(CustomOp::new(id).inputs([negated, factor]).outputs([shifted]).data([200, 100])).unwrap();
    let y = graph.pointwise(Add, &[shifted, negated]).unwrap();
    graph.output(y, "y").unwrap();
    graph.finish().unwrap()
}

#[test]
fn a_custom_node_runs_the_registered_op_with_its_bytes() {
    let op =
        GraphOp::new(with_custom_node("mine.shift"), &RunOptions::default().custom_op("mine.shift", &SHIFT)).unwrap();
    on_first_device_and_gpu(|device, stream| {
        let y = op.run(stream, &Bindings::new().bind("x", &device.tensor(&[3], &[1f32, 2.0, 3.0])?))?;
        assert_eq!(y[0].to_vec::<f32>()?, [297.0, 294.0, 291.0]);
        Ok(())
    });
}

#[test]
fn a_custom_node_that_no_op_can_take_is_refused() {
    let options = RunOptions::default().custom_op("a.neg", &ops::NEG).custom_op("b.mul", &ops::MUL);
    let refusal = |id| with_custom_node(id).check_support(&options);
    assert_refused(refusal("c.other"), &["node 1", r#""c.other""#, r#"the known ids are ["a.neg", "b.mul"]"#]);
    assert_refused(refusal("a.neg"), &["has 2 input tensors, but `neg` takes [input: Tensor]"]);
    assert_refused(refusal("b.mul"), &["has 2 bytes", "`mul`"]);
}

#[test]
fn a_feature_that_cannot_run_is_named() {
    let mut graph = builder(F32, F32);
    let x = graph.input("x", &[2, 3]);
    let y = graph.pointwise(Identity, &[x]).unwrap();
    graph.output(y, "y").unwrap();
    graph.tensor_mut(y).unwrap().strides = vec![3, 2];
    let refusal = graph.finish().unwrap().check_support(&RunOptions::default());
    assert_eq!(refusal.clone().unwrap_err().kind(), ErrorKind::Unsupported);
    assert_refused(refusal, &["node 0", "interleave"]);
}

#[test]
fn a_run_time_scalar_is_rounded_to_a_dtype_that_no_number_has() {
    let host = Device::new("host").unwrap();
    let x = host.tensor(&[1], &[100f32]).unwrap();
    // The default's bits are those of 1.5.
    let cases = [
        (DataType::F8E4M3, None, Some(Scalar::from(2.3)), 102.25),
        (DataType::F8E4M3, Some(TensorValue::Byte(0x3c)), None, 101.5),
        (DataType::F4E2M1, None, Some(Scalar::from(-2.8)), 97.0),
        (DataType::I4, None, Some(Scalar::from(-7)), 93.0),
    ];
    for (dtype, default, given, expected) in cases {
        let mut graph = builder(F32, F32);
        let (input, mut term) = (graph.input("x", &[1]), TensorAttributes::new("term", &[1]).with_dtype(dtype));
        term.value = default;
        let term = runtime_scalar(&mut graph, term);
        let y = graph.pointwise(Add, &[input, term]).unwrap();
        graph.output(y, "y").unwrap();
        let op = GraphOp::new(graph.finish().unwrap(), &RunOptions::default()).unwrap();
        let bindings = given.into_iter().fold(Bindings::new().bind("x", &x), |all, number| all.bind("term", number));
        assert_eq!(op.run(&host.stream().unwrap(), &bindings).unwrap()[0].to_vec::<f32>().unwrap(), [expected]);
        op.run(&host.stream().unwrap(), &GraphInputs::random(&op, 0, &host).unwrap().bindings()).unwrap();
    }
}

#[test]
fn a_graph_takes_any_number_of_run_time_scalars() {
    let sum_of = |count: usize| {
        let mut graph = builder(F32, F32);
        let x = graph.input("x", &[1]);
        let add = |sum, at: usize| {
            let term = runtime_scalar(&mut graph, TensorAttributes::constant(format!("term{at}"), at as f32));
            graph.pointwise(Add, &[sum, term]).unwrap()
        };
        let y = (1..=count).fold(x, add);
        graph.output(y, "y").unwrap();
        GraphOp::new(graph.finish().unwrap(), &RunOptions::default())
    };
    let host = Device::new("host").unwrap();
    let x = host.zeros(F32, &[1]).unwrap();
    for count in [33, 80] {
        // Each scalar but the last keeps its default.
        let last = format!("term{count}");
        let bindings = Bindings::new().bind("x", &x).bind(&last, -1.0);
        let y = sum_of(count).unwrap().run(&host.stream().unwrap(), &bindings).unwrap();
        assert_eq!(y[0].to_vec::<f32>().unwrap(), [((count - 1) * count / 2 - 1) as f32]);
    }
}

#[test]
fn a_dropped_graph_takes_its_plans_along() {
    let host = Device::new("host").unwrap();
    let (x, op, plans) = (host.zeros(F32, &[2, 2]).unwrap(), affine(), PlanCache::stats().plans);
    op.run(&host.stream().unwrap(), &Bindings::new().bind("x", &x).bind("gain", 2)).unwrap();
    assert_eq!(PlanCache::stats().plans, plans + 1);
    drop(op);
    assert_eq!(PlanCache::stats().plans, plans);
}
