//! Random call sequences give the same bits uncached, cached, rebound, recorded and batched.

use oparg::DataType::{BF16, F32};
use oparg::{
    DataType, Device, Group, Op, OpArg, OpArgContext, PlanCache, Repeatable, Result, Scalar, Stream, Tensor, ops,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::common::{Random, execute, on_first_device_and_gpu};

const DTYPES: [DataType; 2] = [F32, BF16];
const SHAPES: [[usize; 2]; 4] = [[4, 8], [8, 8], [3, 5], [0, 8]];
const BUFFERS: usize = 3;
const BUFFER_LEN: usize = 256;

#[derive(Clone, Copy, Debug)]
struct View {
    buffer: usize,
    offset: usize,
    layout: usize,
}

#[derive(Clone, Debug)]
struct Call {
    op: usize,
    dtype: usize,
    shape: usize,
    views: [View; 4],
    alpha: f32,
    absent: bool,
}

/// Few choices, mostly plain ones, so that keys come again with other addresses and aliasing.
fn calls() -> impl Strategy<Value = Vec<Call>> {
    let offset = prop::sample::select(&[0, 0, 0, 8, 64, 64, 1, 3][..]);
    let view = (0..BUFFERS, offset, prop::sample::select(&[0, 0, 0, 0, 0, 0, 1, 2, 3][..]));
    let views = prop::array::uniform4(view.prop_map(|(buffer, offset, layout)| View { buffer, offset, layout }));
    let alpha = prop::sample::select(&[1.0f32, -0.5, 0.25, -0.0][..]);
    let call = (0..4usize, 0..2usize, prop::sample::select(&[0, 0, 0, 1, 2, 3][..]), views, alpha, any::<bool>());
    let call =
        call.prop_map(|(op, dtype, shape, views, alpha, absent)| Call { op, dtype, shape, views, alpha, absent });
    (
        prop::collection::vec(call, 1..6),
        prop::collection::vec((any::<prop::sample::Index>(), 0..BUFFERS, any::<bool>()), 24),
    )
        .prop_map(|(kinds, picks)| {
            let vary = |(kind, turn, move_output): (prop::sample::Index, usize, bool)| {
                let mut call = kind.get(&kinds).clone();
                call.views.iter_mut().for_each(|view| view.buffer = (view.buffer + turn) % BUFFERS);
                call.views[0].buffer = (call.views[0].buffer + usize::from(move_output)) % BUFFERS;
                call.alpha *= turn as f32;
                call
            };
            picks.into_iter().map(vary).collect()
        })
}

/// `BUFFERS` tensors of each dtype.
fn buffers(device: &Device) -> Vec<Tensor> {
    let mut random = Random::new(1);
    let buffer = |index: usize| {
        let values: Vec<_> = (0..BUFFER_LEN).map(|_| random.between(-1.0, 1.0) as f32).collect();
        match DTYPES[index / BUFFERS] {
            F32 => device.tensor(&[BUFFER_LEN], &values),
            _ => device.tensor(&[BUFFER_LEN], &values.into_iter().map(oparg::bf16::from_f32).collect::<Vec<_>>()),
        }
    };
    (0..DTYPES.len() * BUFFERS).map(buffer).collect::<Result<_>>().unwrap()
}

impl Call {
    fn with_arguments<R>(
        &self,
        buffers: &[Tensor],
        run: impl FnOnce(&'static Op, &OpArgContext<'_>) -> Result<R>,
    ) -> Result<R> {
        let [rows, columns] = SHAPES[self.shape];
        let view = |dtype: usize, View { buffer, offset, layout }: View| {
            let strides = [[columns, 1], [1, rows], [16, 1], [0, 1]][layout];
            buffers[dtype * BUFFERS + buffer].as_strided(&[rows, columns], &strides, offset).unwrap()
        };
        let [out, a, b, sum] = self.views.map(|own| view(self.dtype, own));
        let (alpha, shape, cast) = (Scalar::from(self.alpha), [columns], view(1 - self.dtype, self.views[1]));
        let weight = (!self.absent).then(|| buffers[self.dtype * BUFFERS].narrow(0, 200, columns).unwrap());
        let sum = (!self.absent).then_some(sum);
        let (op, inputs) = match self.op {
            0 => (&ops::ADD, vec![OpArg::new(&a), OpArg::new(&b), OpArg::new(&alpha)]),
            1 => (&ops::COPY, vec![OpArg::new(if self.absent { &a } else { &cast })]),
            2 => (&crate::support::AXPY_FOUR_TIMES, vec![OpArg::new(&a), OpArg::new(&b), OpArg::new(&alpha)]),
            _ => (&ops::ADD_LAYER_NORM, vec![OpArg::new(&a), OpArg::new(&b), OpArg::new(&weight)]),
        };
        let mut context = OpArgContext::default();
        inputs.into_iter().try_for_each(|input| context.push(Group::Input, input))?;
        context.push(Group::Output, OpArg::new(&out))?;
        if self.op == 3 {
            context.push(Group::Attr, OpArg::new(&shape))?;
            context.push(Group::Output, OpArg::new(&sum))?;
        }
        run(op, &context)
    }

    fn execute(&self, buffers: &[Tensor], stream: &Stream) -> Result<()> {
        self.with_arguments(buffers, |op, context| execute(op.get_workspace_size(stream.device(), context), stream))
    }
}

/// What each call returned, and the bytes of every buffer afterwards.
type Outcome = (Vec<Result<()>>, Vec<Vec<u8>>);

fn outcome(device: &Device, run: impl FnOnce(&[Tensor]) -> Vec<Result<()>>) -> Outcome {
    let buffers = buffers(device);
    (run(&buffers), buffers.iter().map(|buffer| buffer.to_bytes().unwrap()).collect())
}

fn cached(calls: &[Call], stream: &Stream, max_plans: usize) -> Outcome {
    PlanCache::set_limits(max_plans, usize::MAX);
    outcome(stream.device(), |buffers| calls.iter().map(|call| call.execute(buffers, stream)).collect())
}

/// Uses any earlier repeatable that accepts the arguments, and counts how often one did.
fn rebound(calls: &[Call], stream: &Stream, reuses: &std::cell::Cell<usize>) -> Outcome {
    let (device, mut known) = (stream.device(), Vec::<(&str, Repeatable)>::new());
    let mut run = |op: &'static Op, context: &OpArgContext<'_>| {
        let accepting =
            known.iter_mut().position(|(name, repeatable)| *name == op.name() && repeatable.rebind(context).is_ok());
        reuses.set(reuses.get() + usize::from(accepting.is_some()));
        if accepting.is_none() {
            known.push((op.name(), op.get_workspace_size(device, context)?.into_repeatable()?));
        }
        let index = accepting.unwrap_or(known.len() - 1);
        let repeatable = &mut known[index].1;
        repeatable.execute(&device.alloc(repeatable.workspace_size())?, stream)
    };
    outcome(device, |buffers| calls.iter().map(|call| call.with_arguments(buffers, &mut run)).collect())
}

/// Records on other buffers, and rebinds those that it used.
fn recorded(calls: &[Call], stream: &Stream) -> Outcome {
    outcome(stream.device(), |real| {
        let (stand_ins, mut results) = (buffers(stream.device()), Vec::new());
        let record = |stream: &Stream| {
            results.extend(calls.iter().map(|call| call.execute(&stand_ins, stream)));
            Ok(())
        };
        let mut recording = stream.record(record).unwrap();
        for (old, new) in stand_ins.iter().zip(real) {
            recording
                .rebind(&[(old, new)])
                .unwrap_or_else(|error| assert!(error.to_string().contains("does not use"), "{error}"));
        }
        recording.replay(stream).unwrap();
        results
    })
}

/// Some calls go to a plain stream, ordered by events, or come from another thread; and some are followed by a read or
/// a drop. `breaks` decides which, and 0 gives none.
fn batched(calls: &[Call], [batching, plain]: [&Stream; 2], breaks: u64) -> Outcome {
    let mut random = Random::new(breaks);
    let mut run = |call: &Call, buffers: &[Tensor]| {
        match if breaks == 0 { 0 } else { random.below(24) } {
            1 => {
                plain.wait_for(&batching.event()?)?;
                return call.execute(buffers, plain).and(batching.wait_for(&plain.event()?));
            }
            2 => return std::thread::scope(|scope| scope.spawn(|| call.execute(buffers, batching)).join().unwrap()),
            3 => drop(buffers[random.below(buffers.len())].to_bytes()?),
            4 => drop(ops::neg(batching, &buffers[0])?),
            _ => {}
        }
        call.execute(buffers, batching)
    };
    outcome(batching.device(), |buffers| calls.iter().map(|call| run(call, buffers)).collect())
}

#[test]
fn cached_uncached_rebound_recorded_and_batched_calls_give_the_same_bits() {
    on_first_device_and_gpu(|device, stream| {
        let (batching, sequences) = (device.stream()?.into_batching()?, std::cell::Cell::new(0));
        // Sanitizers make graphs so slow that they ask for fewer.
        let cases = std::env::var("OPARG_TEST_SEQUENCES").map_or(64, |cases| cases.parse().unwrap());
        let config = Config { cases, failure_persistence: None, ..Config::default() };
        let (mut runner, reuses) =
            (TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32])), Default::default());
        let (hits_before, evictions_before) = (PlanCache::stats().hits, PlanCache::stats().evictions);
        let same = |calls: Vec<Call>| {
            let uncached = cached(&calls, stream, 0);
            prop_assert!(cached(&calls, stream, 3) == uncached, "with a tiny cache");
            prop_assert!(cached(&calls, stream, 1000) == uncached, "with a large cache");
            prop_assert!(rebound(&calls, stream, &reuses) == uncached, "rebound");
            prop_assert!(recorded(&calls, stream) == uncached, "recorded");
            sequences.set(sequences.get() + 1);
            for breaks in [0, sequences.get()] {
                prop_assert!(batched(&calls, [&batching, stream], breaks) == uncached, "batched, with breaks {breaks}");
            }
            Ok(())
        };
        runner.run(&calls(), same).unwrap();
        let stats = PlanCache::stats();
        let counts = [stats.hits - hits_before, stats.evictions - evictions_before, reuses.get() as u64];
        assert!(counts.iter().all(|&count| count > 2 * u64::from(cases)), "hits, evictions and rebinds: {counts:?}");
        Ok(())
    });
}
