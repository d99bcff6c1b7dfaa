//! Batching streams give what plain ones do. `tests/hip` has what they ask of the driver.

use oparg::DataType::F32;
use oparg::{Device, Result, Stream, Tensor, Workspace, op_input, ops};

use crate::common::{Random, assert_refused, execute, on_first_device_and_gpu};
use crate::support::floats;

fn batching(device: &Device) -> Result<Stream> {
    device.stream()?.into_batching()
}

/// Sanitizers make graphs so slow that they ask for fewer.
fn rounds() -> usize {
    std::env::var("OPARG_TEST_SEQUENCES").map_or(16, |cases| cases.parse::<usize>().unwrap().min(16))
}

/// Whole numbers below this stay exact in every step.
const MODULUS: f32 = 64.0;

/// One of several kernels, on `x` and on what it is expected to hold. Each order of them gives other values.
fn step(kind: usize, stream: &Stream, x: &Tensor, expected: &mut [f32], factor: f32) -> Result<Tensor> {
    let mut expect = |function: &dyn Fn(f32) -> f32| expected.iter_mut().for_each(|value| *value = function(*value));
    match kind % 4 {
        0 => {
            expect(&|value| value + factor * value);
            ops::add(stream, x, x, factor.into())
        }
        1 => {
            expect(&|value| factor - value);
            ops::add(stream, &ops::neg(stream, x)?, factor, 1.into())
        }
        2 => {
            expect(&|value| value.abs().min(MODULUS));
            ops::minimum(stream, &ops::abs(stream, x)?, MODULUS)
        }
        _ => {
            expect(&|value| (value + 4.0 * value).min(MODULUS - factor).max(-MODULUS));
            let sum = crate::support::AXPY_FOUR_TIMES.run(stream, op_input!(x, x, oparg::Scalar::from(1f32)))?;
            let capped = ops::minimum(stream, &sum[0], MODULUS - factor)?;
            ops::maximum(stream, &capped, -MODULUS)
        }
    }
}

/// Each step drops its input. Early rounds repeat, and later ones change their scalars, their sizes and their kernels.
fn run_rounds(stream: &Stream, seed: u64) -> Result<()> {
    let mut random = Random::new(seed);
    for round in 0..rounds() {
        let len = if round < 9 { 256 } else { 4 * (1 + random.below(600)) };
        let mut expected: Vec<_> = (0..len).map(|at| (at % 29) as f32 - 9.0).collect();
        let mut x = floats(stream.device(), &expected);
        for index in 0..48 {
            let kind = if round < 12 || index % 4 == 3 { index } else { random.below(4) };
            x = step(kind, stream, &x, &mut expected, if round < 6 { 2.0 } else { random.below(4) as f32 })?;
        }
        assert_eq!(x.to_vec::<f32>()?, expected, "round {round}");
    }
    Ok(())
}

#[test]
fn threads_get_right_results_on_their_own_streams_and_on_a_shared_one() {
    on_first_device_and_gpu(|device, _| {
        let (own, shared) = (batching(device)?, batching(device)?);
        std::thread::scope(|scope| {
            let streams = [(&own, 1), (&shared, 2), (&shared, 3)];
            let threads = streams.map(|(stream, seed)| scope.spawn(move || run_rounds(stream, seed)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn a_long_run_with_no_flush_loses_no_call() {
    on_first_device_and_gpu(|device, _| {
        let (stream, total, one) = (batching(device)?, floats(device, &[0.0]), floats(device, &[1.0]));
        let factors = (0..rounds() * 150).map(|call| (call % 67) as f32);
        for factor in factors.clone() {
            execute(ops::add_get_workspace_size(device, &total, &one, factor.into(), &total), &stream)?;
        }
        assert_eq!(total.to_vec::<f32>()?, [factors.sum::<f32>()]);
        Ok(())
    });
}

#[test]
fn held_calls_keep_their_order_among_events_replays_copies_and_libraries() {
    on_first_device_and_gpu(|device, plain| {
        let (stream, x, copy) = (batching(device)?, device.zeros(F32, &[32, 32])?, device.zeros(F32, &[32, 32])?);
        let add = |amount: f32| ops::add_get_workspace_size(device, &x, amount, 1.into(), &x);
        let double = || ops::add_get_workspace_size(device, &x, &x, 1.into(), &x);
        let (mut recording, mut repeatable) =
            (stream.record(|own| execute(double(), own))?, double()?.into_repeatable()?);
        execute(add(1.0), &stream)?;
        recording.replay(&stream)?;
        execute(add(1.0), &stream)?;
        repeatable.execute(&Workspace::default(), &stream)?;
        plain.wait_for(&stream.event()?)?;
        execute(add(-5.0), plain)?;
        stream.wait_for(&plain.event()?)?;
        execute(add(2.0), &stream)?;
        stream.copy(&x, &copy)?;
        execute(double(), &stream)?;
        let product = ops::neg(&stream, &ops::matmul(&stream, &x, &copy)?)?;
        assert_eq!(product.to_vec::<f32>()?, [-32.0 * 6.0 * 3.0; 1024]);
        Ok(())
    });
}

#[test]
fn a_bad_call_is_refused_at_once_and_a_kernels_fault_at_the_next_wait() {
    on_first_device_and_gpu(|device, _| {
        let (stream, x) = (batching(device)?, floats(device, &[1.0, 2.0]));
        let before = ops::neg(&stream, &x)?;
        assert_refused(ops::add(&stream, &x, &floats(device, &[1.0; 3]), 1.into()), &["add", "broadcast"]);
        ops::index_select(&stream, &x, 0, &device.tensor(&[1], &[7i64])?)?;
        assert_refused(stream.synchronize(), &["index_select", "found 7"]);
        assert_eq!(before.to_vec::<f32>()?, [-1.0, -2.0]);
        Ok(())
    });
}

#[test]
fn an_untracked_stream_cannot_batch() {
    on_first_device_and_gpu(|device, stream| {
        // SAFETY: the stream outlives the result.
        assert_refused(unsafe { device.wrap_stream_untracked(stream.raw()) }?.into_batching(), &["untracked"]);
        Ok(())
    });
}
