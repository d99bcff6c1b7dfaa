//! What needs a GPU's own driver: a capture that the caller began, and ready cubins.

use oparg::DataType::F32;
use oparg::{Device, Grid, Kernel, Platform, Result, Scalar, Tensor, TensorRef, op_attr, op_input, op_output, ops};

use crate::capturing::capture;
use crate::common::{assert_refused, devices, execute, skip};
use crate::support::{AXPY, axpy, counting, floats, read};

fn nvidia() -> Option<&'static Device> {
    let device = devices().iter().find(|device| device.info().platform == Platform::Nvidia);
    if device.is_none() {
        skip("it needs an NVIDIA GPU");
    }
    device
}

fn gpu() -> Option<&'static Device> {
    let device =
        devices().iter().find(|device| ["hip:", "cuda:"].iter().any(|family| device.name().starts_with(family)));
    if device.is_none() {
        skip("it needs a GPU, or scripts/with-hip");
    }
    device
}

#[test]
fn a_callers_capture_outlives_the_executors() -> Result<()> {
    let Some(device) = gpu() else { return Ok(()) };
    let own = device.stream()?;
    // SAFETY: `own` outlives it, and so do the tensors below.
    let stream = &unsafe { device.wrap_stream(own.raw()) }?;
    let (matrix, transposed, joined) =
        (counting(device, &[2, 3]), device.zeros(F32, &[3, 2])?, device.zeros(F32, &[600])?);
    let cells: Vec<Tensor> = (0..600).map(|index| floats(device, &[index as f32])).collect();
    let transpose = ops::copy_get_workspace_size(device, &matrix.transpose(0, 1)?, &transposed)?;
    let cat = ops::CAT.get_workspace_size(device, (op_input!(cells), op_attr!(0), op_output!(joined)))?;
    let workspace = device.alloc(cat.workspace_size().max(transpose.workspace_size()))?;
    let replay =
        capture(stream, || [transpose, cat].into_iter().try_for_each(|executor| executor.execute(&workspace, stream)));

    oparg::PlanCache::clear();
    for len in 1..=100 {
        let other = counting(device, &[len]);
        execute(axpy(device, &other, &other, 2.0, &other), stream)?;
    }
    assert_eq!(read(&joined), [0.0; 600]);
    replay();
    assert_eq!(read(&transposed), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(read(&joined), read(&counting(device, &[600])));
    Ok(())
}

#[test]
fn both_phases_repeatables_and_recordings_work_under_a_capture_and_waits_are_refused() -> Result<()> {
    let Some(device) = gpu() else { return Ok(()) };
    let (stream, one, total) = (&device.stream()?, floats(device, &[1.0]), floats(device, &[0.0]));
    let mut repeatable = axpy(device, &one, &total, 10.0, &total)?.into_repeatable()?;
    let mut recording = stream.record(|stream| execute(axpy(device, &one, &total, 100.0, &total), stream))?;
    let replay = capture(stream, || {
        execute(axpy(device, &one, &total, 1.0, &total), stream)?;
        repeatable.execute(&Default::default(), stream)?;
        recording.replay(stream)?;
        assert_refused(total.to_vec::<f32>(), &["being captured"]);
        assert_refused(stream.synchronize(), &["being captured"]);
        assert_refused(
            AXPY.run(stream, op_input!(one, one, Scalar::from(1))),
            &["cannot allocate under a stream capture"],
        );
        Ok(())
    });
    replay();
    replay();
    assert_eq!(read(&total), [222.0]);
    Ok(())
}

#[test]
fn a_captured_launch_sets_its_variables_at_each_replay() -> Result<()> {
    use crate::variables::{FILTER, reference};
    let Some(device) = gpu() else { return Ok(()) };
    let (stream, other, taps) = (device.stream()?, device.stream()?, [1.0, 2.0, 3.0]);
    let (x, out) = (floats(device, &taps), floats(device, &[0.0; 4]));
    let executor = FILTER.get_workspace_size(device, (op_input!(x, Scalar::from(2.0)), op_output!(out)))?;
    let workspace = device.alloc(executor.workspace_size())?;
    let replay = capture(&stream, || executor.execute(&workspace, &stream));
    for _ in 0..20 {
        let call = |_| Ok(FILTER.run(&other, op_input!(x, Scalar::from(5.0)))?.remove(0));
        let rivals = (0..10).map(call).collect::<Result<Vec<_>>>()?;
        // HIP cannot make a graph take turns with other streams.
        if device.info().platform == Platform::Amd {
            other.synchronize()?;
        }
        replay();
        assert_eq!(read(&out), reference(&taps, 2.0));
        rivals.iter().for_each(|rival| assert_eq!(read(rival), reference(&taps, 5.0)));
    }
    Ok(())
}

fn cubin(architecture: &str) -> Vec<u8> {
    use cudarc::nvrtc::{result, sys};
    let source = c"extern \"C\" __global__ void scale(short factor, const float* in, float* out, int n) {
        for (int i = 0; i < n; ++i) out[i] = factor * in[i];
    }";
    let (program, mut size) = (result::create_program(source, None).unwrap(), 0);
    // SAFETY: the program is live, and the buffer has the size that NVRTC reports.
    unsafe {
        result::compile_program(program, &[format!("--gpu-architecture={architecture}")]).unwrap();
        sys::nvrtcGetCUBINSize(program, &mut size).result().unwrap();
        let mut bytes = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, bytes.as_mut_ptr().cast()).result().unwrap();
        bytes
    }
}

#[test]
fn a_ready_cubin_is_checked_by_sizes() -> Result<()> {
    static KERNEL: std::sync::OnceLock<Kernel> = std::sync::OnceLock::new();
    let Some(device) = nvidia() else { return Ok(()) };
    let architecture = device.info().architecture.as_str();
    KERNEL.get_or_init(|| Kernel::binary("scale", vec![(architecture, &*cubin(architecture).leak())].leak()));
    let op = op!(|args, plan| {
        let (factor, input): (oparg::ScalarRef, TensorRef) = (args.input(0)?, args.input(1)?);
        let out = plan.output(0, input.dims(), F32)?;
        let arguments = (op_input!(factor, input), op_output!(out), op_attr!(input.len() as i32));
        // SAFETY: the test's tensors are contiguous f32.
        unsafe { plan.launch(KERNEL.get().unwrap(), Grid::new(1, 1), arguments) }
    });
    let (stream, input) = (device.stream()?, floats(device, &[1.0, 2.0]));
    assert_eq!(read(&op.run(&stream, op_input!(Scalar::from(3i16), input))?[0]), [3.0, 6.0]);
    assert_refused(
        op.run(&stream, op_input!(Scalar::from(3i32), input)),
        &["parameter 0 (2 bytes at offset 0)", "4 bytes"],
    );
    Ok(())
}
