//! What an emulated device says of a faulty kernel, and what it lets pass.

use oparg::{DataType, Device, Geometry, Grid, Kernel, Result, op_input};

use crate::child;
use crate::common::{assert_refused, emulated_gpus, open_emulated};
use crate::support::{op_of, run};

static KERNEL: Kernel = Kernel::hip("faulty", include_str!("faulty.hip"));

/// The cases of `faulty.hip`, which its first input chooses.
#[derive(Clone, Copy)]
enum Case {
    Sound,
    ReadsPastInput,
    WritesBeforeOutput,
    ReadsPastShared,
    WritesPastScratch,
    ReadsUnwritten,
    ReadsWithoutBarrier,
    OverwritesWithoutBarrier,
    BothWrite,
    Asserts,
    HasUnknownInstruction,
}

const THREADS: usize = 128;

fn input(case: Case) -> Vec<i32> {
    // Its size leaves room after it in the pool's block.
    [case as i32].into_iter().chain(1..=THREADS as i32).collect()
}

fn attempt(case: Case, device: &Device) -> Result<Vec<i32>> {
    run(&op_of(&KERNEL, Grid::new(2, THREADS), THREADS)?, device, &input(case))
}

fn sound_result(thread: i32) -> i32 {
    (128 - thread) + 1 + 128 + (thread ^ 64) % 4
}

#[test]
fn an_access_out_of_bounds_names_its_kernel_lane_and_instruction() {
    for device in emulated_gpus() {
        let last = device.info().warp_size - 1;
        let lane = format!("lane {last} of wave {} (thread [127, 0, 0] of block [", THREADS / (last + 1) - 1);
        let place = "reads 4 bytes at offset 516 of a buffer of 516 bytes";
        assert_refused(attempt(Case::ReadsPastInput, &device), &["faulty", &lane, "`global_load_", place]);
        assert_refused(
            attempt(Case::WritesBeforeOutput, &device),
            &["lane 0 of wave 0", "`global_store_", "out of bounds"],
        );
        assert_refused(attempt(Case::ReadsPastShared, &device), &["`ds_", "out of bounds", "of shared memory"]);
        assert_refused(attempt(Case::WritesPastScratch, &device), &["out of bounds: it writes", "of scratch memory"]);
    }
}

#[test]
fn the_bounds_are_a_views_own_and_hold_for_foreign_memory() -> Result<()> {
    let Some(device) = open_emulated("gfx942") else { return Ok(()) };
    let (op, stream) = (op_of(&KERNEL, Grid::new(1, THREADS), THREADS)?, device.stream()?);
    let padded = |case| [input(case), vec![0; 99]].concat();
    let view = device.tensor(&[THREADS + 100], &padded(Case::ReadsPastInput))?.narrow(0, 0, THREADS + 1)?;
    assert_refused(op.run(&stream, op_input!(view)), &["offset 516 of a buffer of 516 bytes"]);
    let on_foreign = |values: Vec<i32>| {
        let (address, geometry) =
            (values.as_ptr().expose_provenance() as u64, Geometry::contiguous(DataType::I32, &[THREADS + 1])?);
        // SAFETY: an emulated device's memory is the host's, and the tensor owns the vector.
        op.run(&stream, op_input!(unsafe { device.wrap(address, geometry, values) }?))?[0].to_vec::<i32>()
    };
    assert_refused(on_foreign(padded(Case::ReadsPastInput)), &["offset 516 of a buffer of 516 bytes"]);
    assert_eq!(on_foreign(padded(Case::Sound))?, attempt(Case::Sound, &device)?);
    Ok(())
}

#[test]
fn misuse_of_shared_memory_is_reported() {
    for device in emulated_gpus() {
        let unwritten = ["faulty", "thread [127, 0, 0]", "`ds_", "reads shared memory that nothing wrote"];
        assert_refused(attempt(Case::ReadsUnwritten, &device), &unwritten);
        let race = |case, words| assert_refused(attempt(case, &device), &["faulty", "lane ", "`ds_", "a race", words]);
        race(Case::ReadsWithoutBarrier, "which wave 0 writes, with no barrier between");
        race(Case::OverwritesWithoutBarrier, "reads, with no barrier between");
        race(Case::BothWrite, "it writes offset");
    }
}

#[test]
fn a_variable_turns_off_the_checks_of_shared_memory_but_for_its_bounds() {
    let Some(device) = open_emulated("gfx942") else { return };
    if !child::is_child() {
        return child::assert_passes(child::command().env("OPARG_CHECK_SHARED_MEMORY", "0").spawn());
    }
    // Each thread adds its neighbour's value, and only the last has no neighbour.
    let expected: Vec<_> = (0..THREADS as i32 - 1).map(|thread| sound_result(thread) + thread + 2).collect();
    assert_eq!(attempt(Case::ReadsUnwritten, &device).unwrap()[..THREADS - 1], expected);
    attempt(Case::BothWrite, &device).unwrap();
    assert_refused(attempt(Case::ReadsPastShared, &device), &["out of bounds", "of shared memory"]);
}

#[test]
fn flags_atomics_and_neighbouring_bytes_are_no_races_and_a_device_outlives_a_fault() {
    for device in emulated_gpus() {
        assert_refused(attempt(Case::Asserts, &device), &["faulty", "trapped"]);
        let expected: Vec<_> = (0..THREADS as i32).map(sound_result).collect();
        assert_eq!(attempt(Case::Sound, &device).unwrap(), expected, "on {device}");
    }
}

#[test]
fn an_unknown_instruction_is_named() {
    for device in emulated_gpus() {
        assert_refused(attempt(Case::HasUnknownInstruction, &device), &["`v_cubeid_f32 ", "does not know it"]);
    }
}

#[test]
fn an_unknown_architecture_is_refused_with_the_known_ones() {
    assert_refused(Device::new("emulated:gfx803"), &["gfx803", "gfx90a, gfx942, gfx950, gfx1100, gfx1201"]);
    assert_refused(Device::new("emulated"), &["emulated:gfx942"]);
}
