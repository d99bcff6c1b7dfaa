//! Two unlike GPUs in one process: emulated ones, or under `scripts/with-hip` the real HIP's `hip:0` and `hip:1`.

use std::thread;

use oparg::DataType::{F32, I64};
use oparg::{Device, Result, Stream, Tensor, Workspace, ops};

use crate::common::{assert_refused, execute, open_emulated};

fn two() -> Option<[Device; 2]> {
    if std::env::var_os("OPARG_HSA_GPUS").is_some() {
        return Some(["hip:0", "hip:1"].map(|name| Device::new(name).unwrap()));
    }
    Some([open_emulated("gfx942")?, open_emulated("gfx1100")?])
}

fn filled(device: &Device, value: f32) -> Result<Tensor> {
    device.tensor(&[64], &[value; 64])
}

fn double(stream: &Stream, x: &Tensor) -> Result<()> {
    execute(ops::add_get_workspace_size(stream.device(), x, x, 1.into(), x), stream)
}

#[test]
fn one_thread_takes_turns_between_them_in_every_way_to_launch() -> Result<()> {
    let Some(devices) = two() else { return Ok(()) };
    let mut sides = Vec::new();
    for (device, start) in devices.iter().zip([1.0, 3.0]) {
        let (x, stream) = (filled(device, start)?, device.stream()?);
        let recording = stream.record(|stream| double(stream, &x))?;
        let repeatable = ops::add_get_workspace_size(device, &x, &x, 1.into(), &x)?.into_repeatable()?;
        sides.push((x, stream, device.stream()?.into_batching()?, recording, repeatable));
    }
    for _ in 0..3 {
        for (x, stream, batching, recording, repeatable) in &mut sides {
            double(stream, x)?;
            recording.replay(stream)?;
            repeatable.execute(&Workspace::default(), stream)?;
            batching.wait_for(&stream.event()?)?;
            (0..4).try_for_each(|_| double(batching, x))?;
            stream.wait_for(&batching.event()?)?;
        }
    }
    for ((x, ..), start) in sides.iter().zip([1.0, 3.0]) {
        assert_eq!(x.to_vec::<f32>()?, [start * 2f32.powi(21); 64]);
    }
    Ok(())
}

#[test]
fn threads_work_on_both_at_once_and_drop_each_others_things() -> Result<()> {
    let Some(devices) = two() else { return Ok(()) };
    let count_up = |device: &Device| {
        let (stream, one) = (device.stream()?, filled(device, 1.0)?);
        let total = (0..40).try_fold(filled(device, 0.0)?, |total, _| ops::add(&stream, &total, &one, 1.into()))?;
        Ok((total, stream.event()?, stream))
    };
    let made: [Result<_>; 2] = thread::scope(|scope| {
        devices.each_ref().map(|device| scope.spawn(|| count_up(device))).map(|own| own.join().unwrap())
    });
    for (device, made) in devices.iter().zip(made) {
        let (total, event, _stream) = made?;
        event.synchronize()?;
        assert_eq!((total.device_name(), total.to_vec::<f32>()?), (Some(device.name()), vec![40.0; 64]));
        device.release_cached_memory();
    }
    Ok(())
}

#[test]
fn what_belongs_to_one_is_refused_on_the_other() -> Result<()> {
    let Some([first, second]) = two() else { return Ok(()) };
    let (here, there, x, y) = (first.stream()?, second.stream()?, filled(&first, 1.0)?, filled(&second, 1.0)?);
    let names = [first.name(), second.name()];
    double(&here, &x)?;
    assert_refused(double(&there, &x), &names);
    assert_refused(ops::add(&here, &x, &y, 1.into()), &names);
    assert_refused(execute(ops::add_get_workspace_size(&first, &x, &x, 1.into(), &x), &there), &names);
    assert_refused(here.copy(&x, &y), &names);
    assert_refused(there.wait_for(&here.event()?), &names);
    let mut recording = here.record(|stream| double(stream, &x))?;
    assert_refused(recording.replay(&there), &names);
    assert_refused(recording.rebind(&[(&x, &y)]), &names);
    Ok(())
}

#[test]
fn a_kernels_fault_is_reported_only_by_its_own_device() -> Result<()> {
    let Some([first, second]) = two() else { return Ok(()) };
    let (here, there) = (first.stream()?, second.stream()?);
    let index = second.zeros(I64, &[1])?;
    index.write_bytes(&9i64.to_le_bytes())?;
    ops::embedding(&there, &index, &second.zeros(F32, &[2, 4])?)?;
    here.synchronize()?;
    assert_refused(there.synchronize(), &["found 9"]);
    Ok(())
}
