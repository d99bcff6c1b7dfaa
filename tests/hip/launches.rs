//! What reaches the runtime when ops are planned and executed.

use std::time::Duration;

use oparg::{Device, ErrorKind, Workspace};

use crate::common::{assert_refused, execute};
use crate::probe;
use crate::stand_in::{Setup, call_on};

#[test]
fn parameters_are_packed_at_offsets_0_8_16_24_32_in_34_bytes() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let out = probe::output(device)?;
        execute(probe::prepare(device, -1.5, &out), stream)?;
        assert_eq!(
            hip.take_calls(&["hipModule"]),
            [
                "hipModuleLoadData gfx942",
                "hipModuleGetFunction mixed",
                &call_on(stream, "hipModuleLaunchKernel", &probe::described(-1.5, &out))
            ]
        );
        Ok(())
    });
}

#[test]
fn a_warm_call_only_gets_the_device_and_launches() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let outputs = [probe::output(device)?, probe::output(device)?];
        probe::prepare(device, 0.0, &outputs[0])?;
        hip.take_all_calls();
        for (c, out) in (0..100).map(f64::from).zip(outputs.iter().cycle()) {
            execute(probe::prepare(device, c, out), stream)?;
            let launch = call_on(stream, "hipModuleLaunchKernel", &probe::described(c, out));
            assert_eq!(hip.take_all_calls(), ["hipGetDevice", &launch]);
        }
        Ok(())
    });
}

#[test]
fn each_call_selects_its_device_and_puts_the_callers_back() {
    Setup::default().run_with_kernels(|hip, first, first_stream| {
        let second = Device::new("hip:1")?;
        let second_stream = second.stream()?;
        for (device, stream, own, callers) in [(first, first_stream, 0, 1), (&second, &second_stream, 1, 0)] {
            hip.swap_current_device(callers);
            let out = probe::output(device)?;
            let executor = probe::prepare(device, 1.0, &out)?;
            let load = format!("hipModuleLoadData {}", device.info().architecture);
            assert_eq!(hip.take_calls(&["hipModuleLoadData"]), [load]);
            executor.execute(&Workspace::default(), stream)?;
            let launch = call_on(stream, "hipModuleLaunchKernel", &probe::described(1.0, &out));
            let [select, restore] = [own, callers].map(|ordinal| format!("hipSetDevice {ordinal}"));
            assert_eq!(hip.take_all_calls(), ["hipGetDevice", &select, &launch, &restore]);

            hip.fail_next(c"hipModuleLaunchKernel");
            assert!(executor.execute(&Workspace::default(), stream).is_err());
            assert_eq!(device.enter(|| Ok(hip.swap_current_device(own)))?, own);
            stream.event()?.synchronize()?;
            out.to_vec::<f32>()?;
            drop((executor, out));
            device.release_cached_memory();
            assert_eq!(hip.swap_current_device(0), callers);
        }
        Ok(())
    });
}

#[test]
fn a_new_thread_can_execute_on_the_second_device() {
    Setup::default().run_with_kernels(|hip, _, _| {
        let device = Device::new("hip:1")?;
        let (stream, out) = (device.stream()?, probe::output(&device)?);
        hip.swap_current_device(1);
        let executor = probe::prepare(&device, 2.0, &out);
        std::thread::scope(|scope| scope.spawn(|| execute(executor, &stream)).join().unwrap())?;
        let launch = call_on(&stream, "hipModuleLaunchKernel", &probe::described(2.0, &out));
        assert_eq!(hip.take_calls(&["hipModuleLaunchKernel"]), [launch]);
        Ok(())
    });
}

#[test]
fn a_failed_call_is_reported_by_name_and_leaks_nothing() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let (out, streams) = (probe::output(device)?, hip.count(c"stream"));
        hip.fail_next(c"hipHostMalloc");
        assert_refused(device.stream(), &["hipErrorLaunchFailure (719)"]);
        hip.fail_next(c"hipEventRecord");
        assert_refused(stream.event(), &["record an event"]);
        hip.fail_next(c"hipModuleGetFunction");
        assert_refused(probe::prepare(device, 1.0, &out), &["probe", "find the kernel mixed"]);
        assert_eq!([c"stream", c"event", c"module"].map(|kind| hip.count(kind)), [streams, 0, 0]);

        hip.fail_next(c"hipModuleLaunchKernel");
        assert_refused(execute(probe::prepare(device, 1.0, &out), stream), &["probe", "launch a kernel", "719"]);
        hip.fail_next(c"hipStreamSynchronize");
        assert_eq!(stream.synchronize().unwrap_err().kind(), ErrorKind::Driver);
        Ok(())
    });
}

#[test]
fn events_order_streams_and_time_work() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let (out, other, start) = (probe::output(device)?, device.stream()?, stream.event()?);
        (0..3).try_for_each(|_| execute(probe::prepare(device, 1.0, &out), stream))?;
        hip.take_all_calls();
        let end = stream.event()?;
        other.wait_for(&end)?;
        assert!(!end.is_reached()?);
        assert_eq!(
            hip.take_calls(&["hipEvent", "hipStream"]),
            [
                "hipEventCreateWithFlags timed",
                &call_on(stream, "hipEventRecord", ""),
                &call_on(&other, "hipStreamWaitEvent", ""),
                "hipEventQuery"
            ]
        );
        assert!(end.elapsed_since(&start)?.abs_diff(Duration::from_millis(3)) < Duration::from_micros(1));
        assert!(end.is_reached()?);
        Ok(())
    });
}
