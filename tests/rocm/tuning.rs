//! Tuning beside a caller's capture.

use oparg::{Grid, OwnedKernel, OwnedOp, Result, TensorRef, Tuning, op_attr, op_input, op_output};

use crate::capture::capture;
use crate::{child, emulated};

/// It has a process to itself, since another test's capture would put its tuning off.
#[test]
fn a_capture_puts_tuning_off_and_one_that_oparg_cannot_see_is_not_ruined() -> Result<()> {
    let Some(device) = emulated() else { return Ok(()) };
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    let source = "__global__ void add(const int* x, int* out, int amount) { out[0] = x[0] + amount; }";
    let kernel = OwnedKernel::hip("add", source);
    let op = OwnedOp::new("add", "x: Tensor => out: Tensor", move |args, plan| {
        let (x, out): (TensorRef, _) = (args.input(0)?, plan.output(0, &[1], oparg::DataType::I32)?);
        let amount = plan.choose("amount", &[1, 2])?;
        // SAFETY: both have an element.
        unsafe { plan.launch(&kernel, Grid::new(1, 1), (op_input!(x), op_output!(out), op_attr!(amount))) }
    })?;
    let [x, out] = [device.tensor(&[1], &[5])?, device.tensor(&[1], &[0])?];
    let call = |stream: &_| {
        op.get_workspace_size(&device, (op_input!(x), op_output!(out)))?.execute(&Default::default(), stream)
    };

    let (tuning, known) = (Tuning::start(None)?, device.stream()?);
    capture(&known, || call(&known))();
    assert_eq!(out.to_vec::<i32>()?, [6]);

    x.write(&[7])?;
    let mut raw = std::ptr::null_mut();
    // SAFETY: the type is HIP's. The stream is never destroyed, and the tensors outlive the wait for it.
    let unknown = unsafe {
        type Create = extern "C" fn(&mut crate::capture::Raw, u32) -> i32;
        assert_eq!(
            crate::capture::driver_function::<Create>(&device, ["hipStreamCreateWithFlags", ""])(&mut raw, 1),
            0
        );
        device.wrap_stream_untracked(raw)?
    };
    capture(&unknown, || call(&unknown))();
    assert_eq!(out.to_vec::<i32>()?, [8]);

    let choices = tuning.finish();
    let outcomes: Vec<_> = choices.iter().map(|choice| choice.outcome.clone()).collect();
    assert_eq!(outcomes, [Err("a stream is being captured".into()), Ok(0)]);
    assert!(choices[1].to_string().contains("is 9, but the default gives 8"), "{}", choices[1]);
    Ok(())
}
