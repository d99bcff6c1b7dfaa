//! Tensors' memory, streams and events.

use std::sync::Arc;

use oparg::DataType::{F32, I4, U8};
use oparg::{Device, ErrorKind, Geometry, Layout, Result, Scalar, Stream, Tensor, op_attr, op_input, op_output};

use crate::common::{assert_refused, execute, on_first_device_and_gpu as on_devices};
use crate::support::{AXPY_FOUR_TIMES, axpy, counting, floats, read};

/// Keeps a GPU's stream busy for some milliseconds, so that what follows is still queued.
pub(crate) fn stall(stream: &Stream) -> Result<()> {
    let op = op!([attr: Int => out: Tensor], |args, plan| {
        let (turns, out) = (args.attr::<i32>(0)?, plan.output(0, &[1], F32)?);
        const SOURCE: &str = "__global__ void probe(float* out, int turns) {
            float x = 1;
            while (turns--) x = x * 0.5f + turns;
            *out = x;
        }";
        probe!(plan, SOURCE, (op_output!(out), op_attr!(turns)))
    });
    op.run(stream, op_attr!(if crate::common::is_gpu(stream.device()) { 5_000_000 } else { 1 })).map(drop)
}

#[test]
fn memory_dropped_while_in_use_is_not_reused_early() {
    on_devices(|device, stream| {
        let out = device.zeros(F32, &[3000])?;
        for _ in 0..3 {
            let (x, y) = (floats(device, &[1.0; 3000]), floats(device, &[2.0; 3000]));
            let executor =
                AXPY_FOUR_TIMES.get_workspace_size(device, (op_input!(x, y, Scalar::from(1)), op_output!(out)))?;
            let workspace = device.alloc(executor.workspace_size())?;
            stall(stream)?;
            executor.execute(&workspace, stream)?;
            drop((x, y, executor, workspace));
            let fresh = [3000, 3000, 6000].map(|len| floats(device, &vec![-9.0; len]));
            stream.synchronize()?;
            assert_eq!(read(&out), [6.0; 3000]);
            assert!(fresh.iter().flat_map(read).all(|value| value == -9.0));
        }
        Ok(())
    });
}

#[test]
fn dropped_memory_is_reused_but_never_shows_in_zeros() {
    on_devices(|device, stream| {
        // A size that no other test uses, as they share the allocator.
        const LEN: usize = 777_777;
        let old = device.tensor(&[LEN], &vec![0xABu8; LEN])?;
        let address = old.address();
        stream.copy(&old.narrow(0, 0, 16)?, &old.narrow(0, 16, 16)?)?;
        drop(old);
        stream.synchronize()?;
        assert!(device.memory_stats().cached >= LEN);
        let fresh = device.zeros(U8, &[LEN])?;
        assert_eq!((fresh.address(), fresh.to_bytes()?), (address, vec![0; LEN]));
        Ok(())
    });
}

#[test]
fn a_foreign_owner_is_dropped_only_after_its_streams_have_passed() {
    on_devices(|device, stream| {
        let (backing, out) = (Arc::new(floats(device, &[1.0, 2.0])), device.zeros(F32, &[2])?);
        // SAFETY: the owner keeps the memory.
        let foreign = unsafe { device.wrap(backing.address().unwrap(), *backing.geometry(), backing.clone()) }?;
        let executor = axpy(device, &foreign, &foreign, 1.0, &out)?;
        drop(foreign);
        assert_eq!(Arc::strong_count(&backing), 2);
        stall(stream)?;
        executor.execute(&Default::default(), stream)?;
        let done = stream.event()?;
        drop(executor);
        assert!(Arc::strong_count(&backing) == 2 || done.is_reached()?);
        stream.synchronize()?;
        assert_eq!((Arc::strong_count(&backing), read(&out)), (1, vec![2.0, 4.0]));
        Ok(())
    });
}

#[test]
fn untracked_memory_is_shared_and_seen_to_overlap() {
    on_devices(|device, stream| {
        let backing = counting(device, &[4]);
        let (start, three) = (backing.address().unwrap(), Geometry::contiguous(F32, &[3])?);
        // SAFETY: the ranges that are used lie in `backing`, which outlives the work.
        let wrap = |address| unsafe { device.wrap_untracked(address, three) };
        execute(axpy(device, &wrap(start)?, &wrap(start)?, 1.0, &wrap(start + 4)?), stream)?;
        stream.synchronize()?;
        assert_eq!(read(&backing), [0.0, 0.0, 2.0, 4.0]);
        assert_refused(wrap(0), &["cannot be at the address 0x0"]);
        assert_refused(wrap(start + 1), &["misaligned", "a multiple of 4", "Copy it"]);
        Ok(())
    });
}

#[test]
fn reading_and_writing_wait_for_the_streams_that_used_a_tensor() {
    on_devices(|device, stream| {
        let (x, out) = (floats(device, &[1.0]), floats(device, &[0.0]));
        let executor = axpy(device, &x, &x, 1.0, &out)?;
        stall(stream)?;
        executor.execute(&Default::default(), stream)?;
        x.write(&[50f32])?;
        assert_eq!(read(&out), [2.0]);
        stall(stream)?;
        executor.execute(&Default::default(), stream)?;
        assert_eq!(read(&out), [100.0]);
        Ok(())
    });
}

#[test]
fn events_order_streams_and_time_them() {
    on_devices(|device, stream| {
        let (x, middle, out, other) =
            (floats(device, &[1.0]), floats(device, &[0.0]), floats(device, &[0.0]), device.stream()?);
        let start = stream.event()?;
        stall(stream)?;
        execute(axpy(device, &x, &x, 1.0, &middle), stream)?;
        let end = stream.event()?;
        other.wait_for(&end)?;
        execute(axpy(device, &middle, &x, 10.0, &out), &other)?;
        assert_eq!(read(&out), [21.0]);
        assert!(end.is_reached()? && !end.elapsed_since(&start)?.is_zero());
        Ok(())
    });
}

#[test]
fn more_streams_than_bits_still_work() {
    // A device of its own: streams that share a bit also wait for each other's captures and faults.
    let device = Device::new("host-warp64").unwrap();
    let streams: Vec<_> = (0..70).map(|_| device.stream().unwrap()).collect();
    let (one, total) = (floats(&device, &[1.0]), floats(&device, &[0.0]));
    streams.iter().for_each(|stream| execute(axpy(&device, &one, &total, 1.0, &total), stream).unwrap());
    assert_eq!(read(&total), [70.0]);
}

#[test]
fn strided_tensors_are_read_and_written_in_logical_order() {
    on_devices(|device, _| {
        let image = device.uninitialized(Geometry::with_layout(F32, &[1, 2, 1, 3], Layout::Nhwc)?)?;
        image.write(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
        assert_eq!(read(&image.as_strided(&[6], &[1], 0)?), [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
        assert_eq!(read(&counting(device, &[2]).broadcast_to(&[2, 2])?), [0.0, 1.0, 0.0, 1.0]);
        let packed = device.tensor_from_bytes(I4, &[2, 4], &[0x10, 0x32, 0x54, 0x76])?;
        assert_eq!(packed.narrow(1, 2, 2)?.to_bytes()?, [0x32, 0x76]);
        assert!(read(&device.zeros(F32, &[0, 3])?).is_empty());
        Ok(())
    });
}

#[test]
fn a_view_that_ends_inside_a_byte_leaves_its_neighbour_alone() {
    on_devices(|device, stream| {
        let packed = device.tensor_from_bytes(I4, &[4], &[0x10, 0x32])?;
        let three = packed.narrow(0, 0, 3)?;
        three.write_bytes(&[0xBA, 0xDC])?;
        assert_eq!((three.to_bytes()?, packed.to_bytes()?), (vec![0xBA, 0x0C], vec![0xBA, 0x3C]));
        assert_refused(stream.copy(&device.zeros(I4, &[3])?, &three), &["whole number"]);
        Ok(())
    });
}

#[test]
fn a_recorded_calls_output_is_zeros_until_the_replay() {
    on_devices(|device, stream| {
        let (ones, mut out) = (floats(device, &[1.0; 5000]), Vec::new());
        drop(floats(device, &[7.0; 5000]));
        stream.record(|stream| {
            AXPY_FOUR_TIMES.run(stream, op_input!(ones, ones, Scalar::from(1))).map(|made| out = made)
        })?;
        assert_eq!(read(&out[0]), [0.0; 5000]);
        Ok(())
    });
}

#[test]
fn what_would_hang_or_race_is_refused() {
    let host = Device::new("host").unwrap();
    assert_refused(host.enter(|| host.zeros(F32, &[1])), &["inside `Device::enter`"]);
    // SAFETY: the handle is refused before any use.
    assert_refused(unsafe { host.wrap_stream(std::ptr::without_provenance_mut(2)) }, &["per-thread"]);
}

#[test]
fn bad_sizes_and_types_are_errors() {
    on_devices(|device, _| {
        assert_refused(device.tensor(&[2, 2], &[1f32; 3]), &["has 4 elements, but 3 were given"]);
        assert_refused(counting(device, &[2]).to_vec::<i32>(), &["holds f32, not i32"]);
        assert_refused(counting(device, &[2]).as_strided(&[2], &[2], 0), &["outside its storage"]);
        assert_refused(Tensor::without_storage(Geometry::contiguous(F32, &[1])?).to_bytes(), &["no storage"]);
        Ok(())
    });
    // A device of its own, since running out of memory empties the allocator's cache.
    let error = Device::new("host-warp32").unwrap().alloc(1 << 55).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string().contains("36028797018963968 bytes on host-warp32")),
        (ErrorKind::OutOfMemory, true)
    );
}
