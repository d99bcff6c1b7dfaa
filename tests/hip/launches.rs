//! What reaches the runtime when ops are planned and executed.

use oparg::{Device, ErrorKind, Workspace};

use crate::common::{assert_refused, execute};
use crate::probe;
use crate::stand_in::{Setup, call_on};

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
