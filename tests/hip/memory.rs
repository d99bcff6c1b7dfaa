//! When memory is reused or given back.

use oparg::{DataType, Device, ErrorKind, Geometry, MemoryStats, Result, Scalar, Stream, Tensor, op_input};
use oparg_runtime::internal::LentStream;

use crate::common::{assert_refused, execute};
use crate::probe;
use crate::stand_in::{Setup, call_on};

fn mebibytes(device: &Device, count: usize) -> Result<Tensor> {
    device.uninitialized(Geometry::contiguous(DataType::F32, &[count << 18])?)
}

/// Drops a tensor that the stream has not finished with, and returns its address.
fn drop_in_use(tensor: Tensor, stream: &Stream) -> Result<Option<u64>> {
    execute(probe::prepare(stream.device(), 1.0, &tensor.narrow(0, 0, 4)?), stream).map(|()| tensor.address())
}

#[test]
fn dropped_memory_is_reused_only_once_its_stream_has_passed() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let busy = drop_in_use(probe::output(device)?, stream)?;
        assert_eq!(hip.take_calls(&["hipEvent", "hipFree"]), [""; 0]);
        let others = [probe::output(device)?, probe::output(device)?];
        assert!(others.iter().all(|other| other.address() != busy));
        assert_eq!(
            hip.take_calls(&["hipEventCreate", "hipEventRecord", "hipEventSynchronize"]),
            ["hipEventCreateWithFlags untimed", &call_on(stream, "hipEventRecord", "")]
        );
        hip.finish(stream);
        assert_eq!(probe::output(device)?.address(), busy);
        assert_eq!(hip.take_calls(&["hipMalloc", "hipFree"]), [""; 0]);
        Ok(())
    });
}

#[test]
fn work_queued_after_the_last_event_is_not_taken_for_finished() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let late = mebibytes(device, 2)?;
        drop_in_use(mebibytes(device, 1)?, stream)?;
        let _asked_for_an_event = mebibytes(device, 1)?;
        hip.finish(stream);
        let busy = drop_in_use(late, stream)?;
        assert_ne!(mebibytes(device, 2)?.address(), busy);
        Ok(())
    });
}

#[test]
fn a_busy_stream_hides_no_idle_block() {
    Setup::default().run_with_kernels(|hip, device, _| {
        let (fast, slow) = (device.stream()?, device.stream()?);
        for tensor in (0..100).map(|_| probe::output(device)).collect::<Result<Vec<_>>>()? {
            drop_in_use(tensor.clone(), &fast)?;
            fast.synchronize()?;
            drop_in_use(tensor, &slow)?;
        }
        for _ in 0..50 {
            drop_in_use(probe::output(device)?, &fast)?;
            fast.synchronize()?;
        }
        assert_eq!(hip.count(c"block"), 101);
        hip.take_all_calls();
        probe::output(device)?;
        assert_eq!(hip.take_calls(&["hipEventQuery"]).len(), 1, "a stream is asked once, not once for each block");
        Ok(())
    });
}

#[test]
fn a_stream_reuses_its_own_busy_block_behind_those_of_others() {
    Setup::default().run_with_kernels(|_, device, stream| {
        let (other, own) = (device.stream()?, probe::output(device)?);
        let others = (0..100).map(|_| probe::output(device)).collect::<Result<Vec<_>>>()?;
        let address = drop_in_use(own, stream)?;
        others.into_iter().try_for_each(|tensor| drop_in_use(tensor, &other).map(drop))?;
        assert_eq!(probe::PROBE.run(stream, op_input!(Scalar::from(1.0)))?[0].address(), address);
        Ok(())
    });
}

#[test]
fn an_idle_block_stands_in_for_a_smaller_one_if_little_is_wasted() {
    Setup::default().run(|_| {
        let device = Device::new("hip:0")?;
        let kibibytes = |count: usize| device.uninitialized(Geometry::contiguous(DataType::U8, &[count << 10])?);
        for (idle, wanted, held) in [(64, 32, 64), (64, 30, 30), (64, 72, 72), (4096, 3072, 4096), (4096, 2816, 2816)] {
            drop(kibibytes(idle)?);
            let tensor = kibibytes(wanted)?;
            assert_eq!(device.memory_stats().in_use, held << 10, "{wanted} KiB beside {idle}");
            assert_refused(tensor.as_strided(&[tensor.len() + 1], &[1], 0), &["storage"]);
            drop(tensor);
            device.release_cached_memory();
            assert_eq!(device.memory_stats(), MemoryStats::default());
        }
        Ok(())
    });
}

#[test]
fn running_out_of_memory_releases_the_cache_and_retries() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let _held = mebibytes(device, 48)?;
        drop_in_use(mebibytes(device, 8)?, stream)?;
        hip.take_all_calls();
        let _fits_without_the_cache = mebibytes(device, 12)?;
        assert_eq!(
            hip.take_calls(&["hipMalloc", "hipFree", "hipStreamSynchronize"]),
            ["hipMalloc 12582912", "hipStreamSynchronize", "hipFree", "hipMalloc 12582912"]
        );
        assert_refused(
            mebibytes(device, 8),
            &["8388608 bytes on hip:0", "62914560 of 67108864", "hipErrorOutOfMemory"],
        );
        assert_eq!(mebibytes(device, 8).unwrap_err().kind(), ErrorKind::OutOfMemory);
        mebibytes(device, 4).map(drop)
    });
}

#[test]
fn memory_streams_and_events_are_all_given_back() {
    Setup::default().run_with_kernels(|hip, device, _| {
        for _ in 0..100 {
            let stream = device.stream()?;
            drop_in_use(probe::output(device)?, &stream)?;
            drop_in_use(probe::output(device)?, &stream)?;
            stream.event()?;
        }
        device.release_cached_memory();
        // What is left is the test's own stream and the device's for transfers, each with a page for faults, and
        // the one page that all the others took turns with.
        let alive = [c"block", c"event", c"stream", c"mapped", c"module"].map(|kind| hip.count(kind));
        assert_eq!(alive, [0, 0, 2, 3, 1]);
        Ok(())
    });
}

#[test]
fn the_cache_holds_a_quarter_of_the_memory_and_then_shrinks_by_half() {
    Setup::default().run(|hip| {
        let device = Device::new("hip:0")?;
        let mut tensors = (0..17).map(|_| mebibytes(&device, 1)).collect::<Result<Vec<_>>>()?;
        tensors.truncate(1);
        assert_eq!((device.memory_stats().cached, hip.count(c"block")), (16 << 20, 17));
        drop(tensors);
        assert_eq!((device.memory_stats().cached, hip.count(c"block")), (8 << 20, 8));
        Ok(())
    });
}

#[test]
fn only_streams_past_the_63rd_wait_for_each_other() {
    Setup::default().run(|hip| {
        let device = Device::new("hip:0")?;
        // These open the device's own stream, which is the first.
        let (from, mut streams) = (probe::output(&device)?, Vec::new());
        for (count, waits) in [(62, 1), (63, 1), (64, 2)] {
            streams.resize_with(count, || device.stream().unwrap());
            let to = probe::output(&device)?;
            streams[count - 1].copy(&from, &to)?;
            hip.take_all_calls();
            to.to_bytes()?;
            assert_eq!(hip.take_calls(&["hipStreamSynchronize"]).len(), 1 + waits, "with {count} streams");
        }
        Ok(())
    });
}

/// The stand-in aborts at any call on a stream that is gone.
#[test]
fn running_out_of_memory_asks_nothing_of_a_lent_stream_that_is_gone() {
    Setup::default().run_with_kernels(|hip, device, _| {
        let owner = device.stream()?;
        // SAFETY: no method is called once the owner is dropped.
        let lent = unsafe { LentStream::new(device, owner.raw()) }?;
        let busy = mebibytes(device, 4)?;
        execute(probe::prepare(device, 1.0, &busy.narrow(0, 0, 4)?), lent.stream())?;
        lent.mark()?;
        let address = busy.address();
        drop(busy);
        assert_ne!(mebibytes(device, 4)?.address(), address);
        drop(owner);
        assert_eq!(mebibytes(device, 100).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(hip.count(c"block"), 0);
        Ok(())
    });
}
