//! Streams that another library lends for a call, as Python's arrays do.

use std::ffi::c_int;
use std::sync::Arc;

use oparg::{DataType, Geometry, Grid, Result, op_input, op_output};
use oparg_runtime::internal::LentStream;

use crate::capture::{Raw, capture, driver_function};
use crate::{child, emulated, op_of};

/// It has a process to itself, since waiting for the whole device would wait for other tests too.
#[test]
fn a_lent_stream_holds_its_memory_and_is_never_asked_once_its_call_is_over() -> Result<()> {
    let Some(device) = emulated() else { return Ok(()) };
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    // SAFETY: the types are HIP's.
    let (create, destroy, allocate) = unsafe {
        (
            driver_function::<extern "C" fn(&mut Raw, u32) -> c_int>(&device, ["hipStreamCreateWithFlags", ""]),
            driver_function::<extern "C" fn(Raw) -> c_int>(&device, ["hipStreamDestroy", ""]),
            driver_function::<extern "C" fn(&mut *mut i32, usize, u32) -> c_int>(&device, ["hipHostMalloc", ""]),
        )
    };
    let (mut raw, mut gate, owner) = (std::ptr::null_mut(), std::ptr::null_mut(), Arc::new(()));
    assert_eq!([create(&mut raw, 1), allocate(&mut gate, 4, 0)], [0, 0]);
    // SAFETY: the stream lives until the last call of a method below, and the gate is four bytes that are never freed.
    let (lent, x) = unsafe {
        gate.write_volatile(0);
        (
            LentStream::new(&device, raw)?,
            device.wrap(gate as u64, Geometry::contiguous(DataType::I32, &[1])?, owner.clone())?,
        )
    };
    let (op, out) =
        (op_of("while (!*(volatile const int*)x) {} out[0] = 7;", Grid::new(1, 1)), device.tensor(&[1], &[0])?);
    op.get_workspace_size(&device, (op_input!(x), op_output!(out)))?.execute(&Default::default(), lent.stream())?;
    lent.mark()?;
    drop(x);
    assert_eq!(Arc::strong_count(&owner), 2, "the kernel is still waiting at the gate");

    // SAFETY: as above.
    unsafe { gate.write_volatile(1) };
    assert_eq!(destroy(raw), 0);
    assert!(!device.is_capturing());
    device.release_cached_memory();
    device.synchronize()?;
    assert_eq!((Arc::strong_count(&owner), out.to_vec::<i32>()?), (1, vec![7]));

    assert_eq!(create(&mut raw, 1), 0);
    // SAFETY: the stream is never destroyed.
    let lent = unsafe { LentStream::new(&device, raw) }?;
    let _replay = capture(lent.stream(), || {
        assert!(lent.in_use(|| device.is_capturing()));
        lent.mark()
    });
    Ok(())
}

/// As Python's batches use a stream of PyTorch's: through two handles, with memory that oparg does not track.
#[test]
fn a_lent_stream_has_a_batching_twin_that_holds_calls_until_it_is_flushed() -> Result<()> {
    let Some(device) = emulated() else { return Ok(()) };
    // Another test's wait for the whole device would flush it.
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    let (owner, count) = (device.stream()?, op_of("out[0] += 1;", Grid::new(1, 1)));
    let (unused, total) = (device.tensor(&[1], &[0])?, device.tensor(&[1], &[0])?);
    for raw in [owner.raw(), std::ptr::null_mut()] {
        total.write_bytes(&[0; 4])?;
        // SAFETY: the stream and the tensor outlive every call below, and the last one waits.
        let (plain, batching, out) = unsafe {
            (
                LentStream::new(&device, raw)?,
                LentStream::new(&device, raw)?.into_batching()?,
                device.wrap_untracked(total.address().unwrap(), *total.geometry())?,
            )
        };
        let executor = count.get_workspace_size(&device, (op_input!(unused), op_output!(out)))?;
        let finished = || plain.stream().synchronize().and_then(|()| total.to_vec::<i32>());
        for round in 0..4 {
            (0..10).try_for_each(|_| executor.execute(&Default::default(), batching.stream()))?;
            assert_eq!(finished()?, [11 * round]);
            batching.stream().flush()?;
            executor.execute(&Default::default(), plain.stream())?;
            assert_eq!(finished()?, [11 * round + 11]);
        }
    }
    Ok(())
}
