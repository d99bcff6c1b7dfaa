//! Ops and kernels that are made at run time.

use std::sync::{Arc, mpsc};

use oparg::{Device, Grid, OwnedKernel, OwnedOp, PlanCache, Platform, Scalar, TensorRef, op_attr, op_input, op_output};

use crate::child;
use crate::common::{assert_refused, execute, on_first_device_and_gpu};
use crate::support::{AXPY, floats, read};

/// `out = factor * x + 1`. The factor comes from a header, and the 1 from a flag.
fn scaling(factor: i32) -> OwnedOp {
    let source = "#include \"factor.h\"
        template <class Value> __global__ void scale(const Value* x, Value* out) {
            out[threadIdx.x] = factor * x[threadIdx.x] + OFFSET;
        }";
    let kernel = OwnedKernel::hip("scale", source).header("factor.h", format!("constexpr int factor = {factor};"));
    let platforms = [Platform::Host, Platform::Nvidia, Platform::Amd];
    let kernel = platforms.into_iter().fold(kernel.without_prelude(), |kernel, on| kernel.flag(on, "-DOFFSET=1"));
    let op = OwnedOp::new("scale", "x: Tensor => out: Tensor", move |args, plan| {
        let x = plan.contiguous(args.input(0)?)?;
        let out = plan.contiguous_output(0, x.dims(), x.dtype())?;
        let instance = kernel.instantiate(String::from("float"));
        // SAFETY: there is one thread for each element.
        unsafe { plan.launch(instance, Grid::new(1, x.len()), (op_input!(x), op_output!(out))) }
    });
    op.unwrap()
}

/// Copies its input, and holds `token`.
fn holding(token: Arc<()>) -> OwnedOp {
    let op = OwnedOp::new("hold", "x: Tensor => out: Tensor", move |args, plan| {
        let (x, token): (TensorRef, _) = (args.input(0)?, token.clone());
        plan.derive_scalar(oparg::DataType::I64, &[], move |_| Ok(Scalar::from(Arc::strong_count(&token) as i64)))?;
        let out = plan.output(0, x.dims(), x.dtype())?;
        plan.copy(x, out)
    });
    op.unwrap()
}

#[test]
fn ops_of_one_name_keep_their_own_plans_and_kernels() {
    on_first_device_and_gpu(|device, stream| {
        let (x, double, triple) = (floats(device, &[1.0, 2.0]), scaling(2), scaling(3));
        let misses = PlanCache::stats().misses;
        for _ in 0..2 {
            assert_eq!(read(&double.clone().run(stream, op_input!(x))?[0]), [3.0, 5.0]);
            assert_eq!(read(&triple.run(stream, op_input!(x))?[0]), [4.0, 7.0]);
        }
        assert_eq!(PlanCache::stats().misses, misses + 2);
        // Each may well get the address of the one before it.
        for factor in [2, 3, 2, 3] {
            assert_eq!(read(&scaling(factor).run(stream, op_input!(x))?[0])[0], factor as f32 + 1.0);
        }
        Ok(())
    });
}

#[test]
fn executors_and_recordings_outlive_their_op_and_its_kernel() {
    on_first_device_and_gpu(|device, stream| {
        let (x, op) = (floats(device, &[1.0, 2.0]), scaling(2));
        let outs = [(); 3].map(|()| floats(device, &[0.0; 2]));
        let plan = |out| op.get_workspace_size(device, (op_input!(x), op_output!(out)));
        let (executor, mut repeatable) = (plan(&outs[0]), plan(&outs[1])?.into_repeatable()?);
        let mut recording = stream.record(|stream| execute(plan(&outs[2]), stream))?;
        drop(op);
        device.synchronize()?;
        execute(executor, stream)?;
        repeatable.execute(&device.alloc(0)?, stream)?;
        recording.replay(stream)?;
        drop((repeatable, recording));
        outs.iter().for_each(|out| assert_eq!(read(out), [3.0, 5.0]));
        Ok(())
    });
}

#[test]
fn dropping_an_op_frees_its_closure_and_its_plans_on_every_thread() {
    let (device, token) = (Device::new("host").unwrap(), Arc::new(()));
    let (op, x, stream) = (holding(token.clone()), floats(&device, &[1.0]), device.stream().unwrap());
    let plans = PlanCache::stats().plans;
    op.run(&stream, op_input!(x)).unwrap();
    std::thread::scope(|scope| {
        let ((planned, wait_for_plan), (dropped, wait_for_drop)) = (mpsc::channel(), mpsc::channel());
        let (other, x, stream, token) = (op.clone(), &x, &stream, &token);
        scope.spawn(move || {
            other.run(stream, op_input!(x)).unwrap();
            drop(other);
            planned.send(()).unwrap();
            wait_for_drop.recv().unwrap();
            AXPY.run(stream, op_input!(x, x, Scalar::from(1.0))).unwrap();
            assert_eq!(Arc::strong_count(token), 1);
        });
        wait_for_plan.recv().unwrap();
        // Here, in the planner, and in a plan on each thread.
        assert_eq!(Arc::strong_count(token), 4);
        drop(op);
        assert_eq!((Arc::strong_count(token), PlanCache::stats().plans), (2, plans));
        dropped.send(()).unwrap();
    });
}

#[test]
fn a_dropped_kernel_is_unloaded() {
    if !child::is_child() {
        return child::assert_passes(child::command().spawn());
    }
    let loaded = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines().filter(|line| line.contains("r-xp") && line.contains("/oparg-") && !line.contains(".so")).count()
    };
    let device = Device::new("host").unwrap();
    let (x, op, before) = (floats(&device, &[1.0]), scaling(2), loaded());
    let executor = op.get_workspace_size(&device, (op_input!(x), op_output!(floats(&device, &[0.0])))).unwrap();
    drop(op);
    assert_eq!(loaded(), before + 1);
    drop(executor);
    assert_eq!(loaded(), before);
}

#[test]
fn other_planners_call_an_owned_op_or_a_leaked_one() {
    let (owned, leaked) = (scaling(2), scaling(3).leak());
    let both = OwnedOp::new("both", "x: Tensor => out: Tensor", move |args, plan| {
        let x: TensorRef = args.input(0)?;
        let (doubled, out) = (plan.call_owned(&owned, op_input!(x))?[0], plan.output(0, x.dims(), x.dtype())?);
        plan.call(leaked, (op_input!(doubled), op_output!(out))).map(drop)
    });
    let device = Device::new("host").unwrap();
    let out = both.unwrap().run(&device.stream().unwrap(), op_input!(floats(&device, &[1.0, 2.0]))).unwrap();
    assert_eq!(read(&out[0]), [10.0, 16.0]);
}

#[test]
fn parameters_are_read_as_the_macro_reads_them() {
    let declare = |params| OwnedOp::new("probe", params, |_, _| Ok(()));
    let op = declare("x: Tensor, w : Tensors ?, *, dim: Int, => w: Tensors, out: Tensor? dynamic").unwrap();
    let expected: &[_] = oparg::params![x: Tensor, w: Tensors?, *, dim: Int => w: Tensors, out: Tensor? dynamic];
    assert_eq!((op.name(), op.parameters()), ("probe", expected));
    // Redefining an op keeps no new names.
    assert!(std::ptr::eq(declare("x: Tensor").unwrap().parameters(), declare("x: Tensor").unwrap().parameters()));
    assert!(op.clone().in_place(&[("out", "x")]).unwrap().leak().allows_in_place("out", "x"));
    let device = Device::new("host").unwrap();
    assert_refused(op.get_workspace_size(&device, op_attr!(1)), &["probe: input 0 (`x`) is missing"]);

    assert_refused(op.in_place(&[("x", "out")]), &["probe: `in_place` takes pairs", "(\"x\", \"out\")"]);
    assert_refused(declare("x Tensor"), &["probe: a parameter is `name: Kind`, found \"x Tensor\""]);
    assert_refused(declare("x: Matrix"), &["kind is one of [Tensor,", "x: Matrix"]);
    assert_refused(declare("=> n: Int"), &["an output is a `Tensor` or `Tensors`"]);
    assert_refused(declare("x: Tensor dynamic"), &["can be `dynamic`"]);
    assert_refused(declare("x: Tensor => x: Tensor, x: Tensor"), &["two parameters are named `x`"]);
    assert_refused(OwnedOp::new("a b", "", |_, _| Ok(())), &["must be an identifier"]);
}
