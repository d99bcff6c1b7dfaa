//! Two processes that share one NVIDIA GPU.

use std::time::Duration;
use std::{env, fs, thread};

use oparg::DataType::{BF16, F16, F32, I16};
use oparg::{Communicator, Device, ErrorKind, Platform, Result, ops};

use crate::common::{assert_refused, devices, skip};
use crate::results::Rank;
use crate::{BRIEF, PATIENT, assert_times_out, child, loopback};

/// Runs a test in two processes. Each is given its rank, and a way to make their one communicator.
fn on_two_ranks(checks: &str, test: impl FnOnce(&Device, usize, &dyn Fn() -> Result<Communicator>) -> Result<()>) {
    let Some(device) = devices().iter().find(|device| device.info().platform == Platform::Nvidia) else {
        return skip("it needs an NVIDIA GPU");
    };
    if !child::is_child() {
        let folder = tempfile::tempdir().unwrap();
        let spawn = |rank: usize| {
            let mut command = child::command();
            command.envs(loopback::variables(rank)).env("OPARG_CHECK_COLLECTIVES", checks);
            command.env("OPARG_TEST_RANK", rank.to_string()).env("OPARG_TEST_FOLDER", folder.path()).spawn()
        };
        [0, 1].map(spawn).into_iter().for_each(child::assert_passes);
        return fs::read_to_string(folder.path().join("skipped")).iter().for_each(|reason| skip(reason));
    }
    let (rank, folder) =
        (env::var("OPARG_TEST_RANK").unwrap().parse().unwrap(), env::var("OPARG_TEST_FOLDER").unwrap());
    let id = match Communicator::new_id(device) {
        Err(error) if error.kind() == ErrorKind::Unavailable => {
            return fs::write(format!("{folder}/skipped"), error.to_string()).unwrap();
        }
        id => id.unwrap(),
    };
    let file = format!("{folder}/id");
    if rank == 0 {
        fs::write(&file, id).unwrap();
    }
    let read = |_| {
        thread::sleep(BRIEF);
        fs::read(&file).ok().filter(|id| id.len() == 128)
    };
    let id = (0..200).find_map(read).expect("rank 0 writes the id");
    test(device, rank, &|| Communicator::from_id(device, &id, rank, 2, PATIENT)).unwrap();
}

#[test]
fn each_collective_gives_both_ranks_their_results() {
    on_two_ranks("0", |_, _, join| {
        let world = join()?;
        let own = Rank::new(&world)?;
        own.check_plain()?;
        own.check_strided()?;
        own.check_composite()?;
        own.check_average_of_halves()?;
        [F16, BF16, I16].into_iter().try_for_each(|dtype| own.check_reductions(dtype))
    });
}

#[test]
fn the_check_names_ranks_that_disagree() {
    on_two_ranks("1", |_, rank, join| {
        let world = join()?;
        let own = Rank::new(&world)?;
        own.check_plain()?;
        // The rank that notices first aborts, which the other may hear of before it has looked.
        let odd = ops::all_gather(&own.stream, &own.values(F32, &[2 + rank])?, &world, 0).unwrap_err().to_string();
        assert!(odd.contains("the ranks disagree") || odd.contains("NCCL failed"), "{odd}");
        Ok(())
    });
}

#[test]
fn a_rank_that_stays_away_times_the_other_out() {
    on_two_ranks("0", |device, rank, join| {
        let world = join()?;
        let (stream, x) = (device.stream()?, device.zeros(F32, &[1024])?);
        ops::all_reduce(&stream, &x, &world, "sum")?;
        stream.synchronize()?;
        if rank == 1 {
            thread::sleep(Duration::from_secs(5));
            return Ok(());
        }
        world.set_timeout(BRIEF)?;
        assert_times_out(|| ops::all_reduce(&stream, &x, &world, "sum")?.to_vec::<f32>());
        assert_refused(ops::all_reduce(&stream, &x, &world, "sum"), &["the communicator has failed"]);
        drop(world);
        assert_eq!(ops::neg(&stream, &device.tensor(&[1], &[2f32])?)?.to_vec::<f32>()?, [-2.0]);
        Ok(())
    });
}
