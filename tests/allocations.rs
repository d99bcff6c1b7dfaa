//! A warm call allocates nothing.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use oparg::{DataType, Device, Executor, Group, Result, Scalar, Stream, op_attr, op_input, op_output, ops};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations of twenty calls, after three to warm up.
fn allocations(mut call: impl FnMut() -> Result<()>) -> usize {
    (0..3).for_each(|_| call().unwrap());
    let before = ALLOCATIONS.get();
    (0..20).for_each(|_| call().unwrap());
    ALLOCATIONS.get() - before
}

fn both_phases(stream: &Stream, mut plan: impl FnMut() -> Result<Executor>) -> usize {
    let workspace = stream.device().alloc(plan().unwrap().workspace_size()).unwrap();
    allocations(|| plan()?.execute(&workspace, stream))
}

fn on_devices(test: impl Fn(&Device, &Stream) -> Result<()>) {
    common::on_each_device(&test);
    let null = Device::new("null").unwrap();
    test(&null, &null.stream().unwrap()).unwrap();
}

#[test]
fn the_counter_counts() {
    assert_eq!(allocations(|| std::hint::black_box(Box::new(Ok(()))).map(drop)), 20);
}

#[test]
fn warm_calls_on_a_batching_stream_allocate_nothing() {
    on_devices(|device, _| {
        let (stream, x) = (device.stream()?.into_batching()?, device.zeros(DataType::F32, &[4])?);
        let round = || {
            (0..70)
                .try_for_each(|_| ops::neg_get_workspace_size(device, &x, &x)?.execute(&Default::default(), &stream))?;
            stream.flush()
        };
        // Until its chains are built, or its thread's buffers have grown.
        (0..20).try_for_each(|_| round())?;
        let counts = [(); 3].map(|()| allocations(round));
        assert!(counts.contains(&0), "{counts:?}");
        Ok(())
    });
}

#[test]
fn warm_calls_allocate_nothing() {
    on_devices(|device, stream| {
        let [a, b, out] = [(); 3].map(|()| device.zeros(DataType::F32, &[4, 8]).unwrap());
        let mut alpha = 0.0;
        let add = || {
            alpha += 1.0;
            ops::add_get_workspace_size(device, &a.select(0, alpha as usize % 4)?, &b, Scalar::from(alpha), &b)
        };
        assert_eq!(both_phases(stream, add), 0);
        let strided = a.reshape(&[8, 4])?.transpose(0, 1)?;
        let norm =
            || ops::add_layer_norm_get_workspace_size(device, &strided, &b, &[8], None, None, 1e-5, &out, Some(&b));
        assert_eq!(both_phases(stream, norm), 0);
        Ok(())
    });
}

#[test]
fn warm_list_calls_allocate_nothing() {
    on_devices(|device, stream| {
        let list: Vec<_> = (0..400).map(|_| device.zeros(DataType::F32, &[4]).unwrap()).collect();
        let joined = device.zeros(DataType::F32, &[1600])?;
        assert_eq!(
            both_phases(stream, || ops::CAT
                .get_workspace_size(device, (op_input!(list), op_attr!(0), op_output!(joined)))),
            0
        );
        let in_place =
            || ops::FOREACH_ADD.get_workspace_size(device, (op_input!(list, Scalar::from(1.0)), op_output!(list)));
        assert_eq!(both_phases(stream, in_place), 0);
        let matrix = joined.reshape(&[16, 100])?;
        let columns = (0..100).map(|column| matrix.select(1, column)).collect::<Result<Vec<_>>>()?;
        let on_columns = || {
            ops::FOREACH_ADD.get_workspace_size(device, (op_input!(columns, Scalar::from(1.0)), op_output!(columns)))
        };
        assert_eq!(on_columns()?.workspace_size(), 0);
        assert_eq!(both_phases(stream, on_columns), 0);
        Ok(())
    });
}

#[test]
fn rebinding_and_replaying_allocate_nothing() {
    on_devices(|device, stream| {
        let [a, b, out] = [(); 3].map(|()| device.zeros(DataType::F32, &[4, 8]).unwrap());
        let plan = || ops::add_get_workspace_size(device, &a, &b, 1.into(), &out);
        let (mut repeatable, workspace) = (plan()?.into_repeatable()?, device.alloc(0)?);
        let rebound = allocations(|| {
            repeatable.rebind((op_input!(b, a, Scalar::from(2)), op_output!(out)))?;
            repeatable.execute(&workspace, stream)?;
            repeatable.set(Group::Input, 0, &a)?;
            repeatable.execute(&workspace, stream)
        });
        let mut recording = stream.record(|stream| plan()?.execute(&workspace, stream))?;
        assert_eq!((rebound, allocations(|| recording.replay(stream))), (0, 0));
        Ok(())
    });
}
