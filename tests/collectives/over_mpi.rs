//! Three processes under `mpiexec`.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use oparg::DataType::{BF16, F16, F32, F64, I8, I16, I32, I64, U8};
use oparg::{
    Communicator, Device, Out, Planner, Result, TensorRef, Tuning, WarmUp, op, op_attr, op_input, op_output, ops,
};
use oparg_testing::internal::tries_everything;

use crate::common::{assert_refused, execute, is_sanitized, open_emulated, skip};
use crate::results::{Rank, expect};
use crate::{BRIEF, PATIENT, assert_times_out, child, tool};

/// Runs the calling test on three ranks, and gives what they printed.
fn launch(environment: &[(&str, &str)]) -> Option<String> {
    if is_sanitized() {
        skip("the sanitizer stops MPICH, which reads past a buffer of UCX's as it starts");
        return None;
    }
    tool("OPARG_MPIEXEC")?;
    let (test, mut command) = (child::command(), Command::new("bash"));
    command.args(["-c", include_str!("../../scripts/on-ranks"), "on-ranks", "3"]);
    command.arg(test.get_program()).args(test.get_args());
    command.envs(test.get_envs().filter_map(|(name, value)| Some((name, value?)))).envs(environment.iter().copied());
    // It is found beside the launcher.
    let output = command.env_remove("OPARG_MPI_LIBRARY").output().unwrap();
    Some([output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat())
}

fn on_ranks(environment: &[(&str, &str)], test: impl FnOnce(&Device) -> Result<()>) {
    if child::is_child() {
        let device = Device::new("host").unwrap();
        let everyone = Communicator::from_mpi(&device, PATIENT).unwrap();
        test(&device).unwrap();
        // A rank that has timed out leaves without ending MPI, for which the launcher stops the others.
        println!("a rank is done");
        barrier(&everyone).unwrap();
    } else if let Some(printed) = launch(environment) {
        assert!(printed.matches("a rank is done").count() == 3 && !printed.contains("panicked"), "{printed}");
    }
}

fn barrier(world: &Communicator) -> Result<()> {
    ops::all_reduce(&world.device().stream()?, &world.device().zeros(I32, &[1])?, world, "sum").map(drop)
}

#[test]
fn each_collective_gives_every_rank_its_result() {
    on_ranks(&[], |device| {
        let world = Communicator::from_mpi(device, PATIENT)?;
        let own = Rank::new(&world)?;
        assert_eq!(own.size, 3);
        own.check_plain()?;
        own.check_strided()?;
        own.check_composite()?;
        own.check_average_of_halves()?;
        for &dtype in if tries_everything() { &[F16, BF16, I16][..] } else { &[F16] } {
            own.check_reductions(dtype)?;
        }
        // In f16, 2048 + 1 is 2048.
        let halves = own.tensor(F16, &[2 * own.size, 4], |at| if at % 3 == own.rank { 2048.0 } else { 1.0 })?;
        expect(&ops::all_reduce(&own.stream, &halves, &world, "sum")?, halves.dims(), |_| 2050.0);
        Ok(())
    });
}

#[test]
fn emulated_gpus_are_ranks_too_and_agreeing_calls_pass_the_check() {
    if open_emulated("gfx942").is_none() {
        return;
    }
    on_ranks(&[("OPARG_CHECK_COLLECTIVES", "1")], |host| {
        let rank = Communicator::from_mpi(host, PATIENT)?.rank();
        let device = Device::new(["emulated:gfx942", "host-warp32", "emulated:gfx1100"][rank])?;
        Rank::new(&Communicator::from_mpi(&device, PATIENT)?)?.check_plain()
    });
}

#[test]
fn the_check_names_ranks_that_disagree() {
    on_ranks(&[("OPARG_CHECK_COLLECTIVES", "1")], |device| {
        type Call = fn(&Rank<'_>) -> Result<oparg::Tensor>;
        let usual: Call = |own| ops::all_reduce(&own.stream, &own.values(F32, &[4])?, own.world, "sum");
        let odd_ones: [(Call, _); 4] = [
            (|own| ops::all_reduce(&own.stream, &own.values(F32, &[0])?, own.world, "sum"), "of f32 [0] by sum"),
            (|own| ops::all_reduce(&own.stream, &own.values(I32, &[4])?, own.world, "sum"), "of i32 [4] by sum"),
            (|own| ops::all_reduce(&own.stream, &own.values(F32, &[4])?, own.world, "max"), "of f32 [4] by max"),
            (|own| ops::broadcast(&own.stream, &own.values(F32, &[4])?, own.world, 2), "of f32 [4] from rank 2"),
        ];
        for (odd, words) in odd_ones {
            let world = Communicator::from_mpi(device, PATIENT)?;
            let own = Rank::new(&world)?;
            let (call, other) = if own.rank == 1 { (odd, "but rank 0 has") } else { (usual, "but rank 1 has") };
            assert_refused(call(&own), &["the ranks disagree", "all_reduce of f32 [4] by sum", words, other]);
        }
        let world = Communicator::from_mpi(device, PATIENT)?;
        let own = Rank::new(&world)?;
        match own.rank {
            0 => ops::send(&own.stream, &own.values(F32, &[4])?, &world, 1)?,
            1 => assert_refused(
                ops::recv(&own.stream, &world, 0, Some(&[2]), Some(F64)),
                &["rank 1 expects a message of f64 [2], but rank 0 has a message of f32 [4]"],
            ),
            _ => {}
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_is_late_times_the_others_out_and_cannot_touch_their_tensors() {
    on_ranks(&[], |device| {
        let (world, spare) = (Communicator::from_mpi(device, PATIENT)?, Communicator::from_mpi(device, PATIENT)?);
        let own = Rank::new(&world)?;
        let (input, out) = (own.values(F32, &[4])?, device.zeros(F32, &[4])?);
        let reduce = || execute(ops::all_reduce_get_workspace_size(device, &input, &world, "sum", &out), &own.stream);
        world.set_timeout(BRIEF)?;
        if own.rank != 2 {
            assert_times_out(reduce);
            assert_refused(reduce(), &["all_reduce", "the communicator has failed"]);
            assert_refused(world.check(), &["timed out"]);
            assert_times_out(|| Communicator::from_mpi(device, Some(BRIEF)));
        }
        barrier(&spare)?;
        if own.rank == 2 {
            // The others' halves of this are still pending, and move on while they wait below.
            world.set_timeout(PATIENT.unwrap())?;
            reduce()?;
        }
        barrier(&spare)?;
        expect(&out, &[4], |at| if own.rank == 2 { own.sum(at) } else { 0.0 });
        Ok(())
    });
}

#[test]
fn a_rank_that_never_starts_mpi_times_the_others_out() {
    if !child::is_child() {
        let printed = launch(&[("OPARG_COLLECTIVE_TIMEOUT", "0.3")]);
        return printed.iter().for_each(|printed| assert!(printed.contains("a rank gave up"), "{printed}"));
    }
    if ["PMI_RANK", "OMPI_COMM_WORLD_RANK"].iter().any(|name| env::var(name).is_ok_and(|rank| rank == "2")) {
        return thread::sleep(Duration::from_secs(3));
    }
    assert_times_out(|| Communicator::from_mpi(&Device::new("host")?, None));
    println!("a rank gave up");
}

#[test]
fn without_a_launcher_a_process_of_open_mpi_is_the_only_rank() -> Result<()> {
    if child::is_child() {
        let world = Communicator::from_mpi(&Device::new("host")?, PATIENT)?;
        let own = Rank::new(&world)?;
        assert_eq!((own.rank, own.size), (0, 1));
        [F32, F64, I8, I32, I64, U8].into_iter().try_for_each(|dtype| own.check_reductions(dtype))?;
        return own.check_copies();
    }
    match env::var_os("OPARG_OPEN_MPI") {
        Some(library) => {
            let alone = [("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self")];
            child::assert_passes(child::command().env("OPARG_MPI_LIBRARY", library).envs(alone).spawn());
        }
        None => skip("OPARG_OPEN_MPI is not set"),
    }
    Ok(())
}

/// It has a choice, which tuning would settle by running it.
#[op]
fn chosen_sum(plan: &mut Planner, x: TensorRef, communicator: Communicator, #[like(x)] out: Out) -> Result<()> {
    plan.choose("way", &[0, 1])?;
    plan.call(&ops::ALL_REDUCE, (op_input!(x), op_attr!(communicator), op_output!(out))).map(drop)
}

#[test]
fn ranks_stay_in_step_when_one_tunes_warms_up_or_uses_threads() {
    on_ranks(&[("OPARG_CHECK_COLLECTIVES", "1")], |device| {
        let world = Communicator::from_mpi(device, PATIENT)?;
        let own = Rank::new(&world)?;
        let input = own.values(F32, &[5])?;
        if own.rank == 1 {
            let warm_up = WarmUp::start()?;
            ops::all_gather(&own.stream, &input, &world, 0)?;
            warm_up.finish()?;
        }
        let tuning = (own.rank == 0).then(|| Tuning::start(None)).transpose()?;
        expect(&chosen_sum(&own.stream, &input, &world)?, &[5], |at| own.sum(at));
        tuning.into_iter().for_each(|tuning| assert!(tuning.finish()[0].to_string().contains("side effects")));

        // A thread that waits for its peers must not keep the device from another, whichever comes first on each rank.
        let other = Communicator::from_mpi(device, PATIENT)?;
        let [first, second] = if own.rank == 0 { [&world, &other] } else { [&other, &world] };
        thread::scope(|scope| {
            let early = scope.spawn(|| barrier(first));
            thread::sleep(Duration::from_millis(100));
            barrier(second).and(early.join().unwrap())
        })
    });
}
