//! What needs no other rank: refusals, keys and bundles. A device that runs nothing takes any rank and size.

use std::time::Duration;

use oparg::DataType::{F4E2M1, F32, I32, U32};
use oparg::{Bundle, Communicator, Device, Result, op_attr, op_input, ops};
use oparg_runtime::internal::apply_rules;
use oparg_runtime::internal::collective::handle_of;
use serde_json::json;

use crate::common::{assert_refused, execute};
use crate::composite::{row_parallel, row_parallel_get_workspace_size};
use crate::tool;

fn second_of(device: &Device, size: usize) -> Result<Communicator> {
    Communicator::from_id(device, &Communicator::new_id(device)?, 1, size, None)
}

#[test]
fn bad_communicators_are_refused() -> Result<()> {
    let (null, host) = (Device::new("null")?, Device::new("host")?);
    let join = |id: &[u8], rank, size| Communicator::from_id(&null, id, rank, size, None);
    assert_refused(join(&[0; 5], 0, 1), &["`id` must have 128 bytes, but has 5"]);
    assert_refused(join(&[0; 128], 2, 2), &["`rank` must be below the size 2, but is 2"]);
    assert_refused(join(&[0; 128], 0, 0), &["`size` must be from 1"]);
    assert_refused(Communicator::new_id(&host), &["for real GPUs", "host", "MPI"]);
    let world = second_of(&null, 3)?;
    assert_refused(world.set_timeout(Duration::ZERO), &["`timeout` must be positive"]);
    let (stream, x) = (host.stream()?, host.zeros(F32, &[3])?);
    assert_refused(ops::all_reduce(&stream, &x, &world, "sum"), &["`communicator` must be on host", "is on null"]);
    let by_number = ops::ALL_REDUCE.run(&stream, (op_input!(x), op_attr!(1)));
    assert_refused(by_number, &["all_reduce", "`communicator`", "must be a communicator", "is 1"]);
    Ok(())
}

#[test]
fn bad_calls_are_refused_and_leave_the_communicator_usable() -> Result<()> {
    let device = Device::new("null")?;
    let (stream, world, x) = (&device.stream()?, &second_of(&device, 3)?, &device.zeros(I32, &[4, 6])?);
    assert_refused(ops::all_reduce(stream, x, world, "mean"), &["all_reduce", "`op` must be one of", "\"mean\""]);
    assert_refused(ops::all_reduce(stream, x, world, "avg"), &["`input` must be of floats, but is i32"]);
    assert_refused(ops::all_reduce(stream, &device.zeros(U32, &[1])?, world, "sum"), &["`input`", "u32"]);
    assert_refused(ops::all_gather(stream, &device.zeros(F4E2M1, &[2])?, world, 0), &["`input`", "f4e2m1"]);
    assert_refused(ops::all_gather(stream, x, world, 2), &["all_gather", "2"]);
    assert_refused(ops::reduce_scatter(stream, x, world, "sum", 0), &["must divide among 3 ranks, but is 4"]);
    assert_refused(ops::reduce_scatter(stream, &device.zeros(F32, &[])?, world, "sum", 0), &["must have a dim"]);
    assert_refused(ops::broadcast(stream, x, world, 3), &["`src` must be a rank below 3, but is 3"]);
    assert_refused(ops::send(stream, x, world, 1), &["`dst` must be another rank"]);
    assert_refused(ops::recv(stream, world, 0, None, None), &["recv", "needs `out` or `size`"]);
    let swap = |received, sent| ops::all_to_all(stream, x, world, received, sent);
    assert_refused(swap(None, None), &["must divide among 3 ranks"]);
    assert_refused(swap(None, Some(&[2, 2])), &["`input_split_sizes` must have a size for each of 3 ranks"]);
    assert_refused(swap(None, Some(&[2, 2, 1])), &["must add up to the 4 rows", "[2, 2, 1]"]);
    assert_refused(swap(Some(&[1, 1, 1]), Some(&[2, 2, 0])), &["`output_split_sizes[1]` must be the 2 rows"]);
    assert_refused(swap(Some(&[usize::MAX / 2, 2, usize::MAX / 2]), Some(&[2, 2, 0])), &["all_to_all"]);
    world.check()
}

#[test]
fn a_dropped_communicators_plans_never_serve_another() -> Result<()> {
    let device = Device::new("null")?;
    let (stream, x) = (device.stream()?, device.zeros(F32, &[2])?);
    for size in 2..6 {
        assert_eq!(ops::all_gather(&stream, &x, &second_of(&device, size)?, 0)?.dims(), [2 * size]);
    }
    let world = second_of(&device, 2)?;
    let (clone, executor) = (world.clone(), ops::all_reduce_get_workspace_size(&device, &x, &world, "sum", &x)?);
    drop(world);
    executor.execute(&Default::default(), &stream)?;
    drop(clone);
    assert_refused(execute(Ok(executor), &stream), &["all_reduce", "its communicator has been dropped"]);
    Ok(())
}

#[test]
fn shape_rules_know_the_number_of_ranks() -> Result<()> {
    let world = second_of(&Device::new("null")?, 3)?;
    let arguments = json!([{"dtype": "f32", "dims": [2, {"symbol": 0, "value": 8}]}, handle_of(&world), 1, null]);
    let answer = apply_rules(&ops::ALL_GATHER, &arguments)?;
    assert_eq!(answer["steps"][0], json!(["*", {"symbol": 0}, 3]));
    assert_eq!(answer["outputs"][0]["dims"], json!([2, {"step": 0}]));
    Ok(())
}

#[test]
fn a_product_its_reduction_and_a_norm_are_one_plan_and_a_bundle_waits_for_nobody() -> Result<()> {
    if tool("OPARG_HIPRTC_LIBRARY").is_none() {
        return Ok(());
    }
    Bundle::new().add("gfx1036", |device| {
        let (x, weight, out) = (device.zeros(F32, &[2, 4])?, device.zeros(F32, &[8, 4])?, device.zeros(F32, &[2, 8])?);
        let world = second_of(device, 8)?;
        let steps = format!("{}", row_parallel_get_workspace_size(device, &x, &weight, Some(&world), &out)?);
        assert!(["linear", "all_reduce", "rms_norm"].map(|op| steps.find(op).unwrap()).is_sorted(), "{steps}");
        row_parallel(&device.stream()?, &x, &weight, Some(&world)).map(drop)
    })
}
