//! Sequences of plain calls on a batching stream. With `OPARG_DRIVER_GRAPHS=0` they go through its thread.

use std::time::{Duration, Instant};

use criterion::Criterion;
use oparg::{DataType, Device, Result, Stream, Tensor, ops};

use crate::common::{self, Contender};
use crate::cuda::RawLaunch;
use crate::{Bench, LEN};

const CALLS: usize = 384;
/// A prime, so that rounds with new addresses do not come again for as many rounds.
const VIEWS: usize = 4099;
const KINDS: usize = 6;

/// One of several ops, from `x` to `out`.
fn call(kind: usize, stream: &Stream, x: &Tensor, other: &Tensor, out: &Tensor) -> Result<()> {
    let device = stream.device();
    let executor = match kind {
        0 => ops::add_get_workspace_size(device, x, other, 1.into(), out),
        1 => ops::mul_get_workspace_size(device, x, other, out),
        2 => ops::relu_get_workspace_size(device, x, out),
        3 => ops::rms_norm_get_workspace_size(device, x, x.dims(), None, 1e-6, out),
        4 => ops::neg_get_workspace_size(device, x, out),
        _ => ops::softmax_get_workspace_size(device, x, 0, out),
    };
    executor?.execute(&Default::default(), stream)
}

/// Views that do not overlap, of `len` elements each.
fn views(device: &Device, count: usize, len: usize) -> Vec<Tensor> {
    let whole = device.zeros(DataType::F32, &[count, len]).unwrap();
    (0..count).map(|index| whole.select(0, index).unwrap()).collect()
}

/// Each call reads what the one before it wrote.
fn sequence(stream: &Stream, views: &[Tensor], first: usize, calls: usize, mut kind: impl FnMut(usize) -> usize) {
    let (other, views) = views.split_first().unwrap();
    let mut at = first;
    for index in 0..calls {
        let next = if at + 1 == views.len() { 0 } else { at + 1 };
        call(kind(index), stream, &views[at], other, &views[next]).unwrap();
        at = next;
    }
}

/// A round that is the same each time.
fn same(stream: &Stream, views: &[Tensor]) -> impl FnMut() {
    || sequence(stream, &views[..17], 0, CALLS, |index| index % KINDS)
}

/// A round with new addresses each time, and if `is_random` with new ops too.
fn moving(stream: &Stream, views: &[Tensor], is_random: bool) -> impl FnMut() {
    let (mut first, mut random) = (0, oparg_testing::Random::new(1));
    move || {
        first = (first + CALLS + 1) % VIEWS;
        sequence(stream, views, first, CALLS, |index| if is_random { random.below(KINDS) } else { index % KINDS });
    }
}

/// Times the calls of each round, with the flush after them where that launches, or else all until the device is idle.
fn rounds<'a>(name: &'static str, stream: &'a Stream, until_idle: bool, mut round: impl FnMut() + 'a) -> Contender<'a> {
    let has_thread =
        std::env::var("OPARG_DRIVER_GRAPHS").map_or(stream.device().name().starts_with("hip"), |on| on == "0");
    let run = move |count| {
        let mut total = Duration::ZERO;
        for _ in 0..count {
            let start = Instant::now();
            round();
            if !has_thread {
                stream.flush().unwrap();
            }
            let queued = start.elapsed();
            stream.synchronize().unwrap();
            total += if until_idle { start.elapsed() } else { queued };
        }
        total
    };
    Contender { name, run: Box::new(run) }
}

pub(crate) fn compare(criterion: &mut Criterion, bench: &Bench, raw: Option<&RawLaunch>) {
    let (device, plain) = (&bench.device, &bench.stream);
    let (tiny, large) = (&views(device, VIEWS + 1, LEN), &views(device, 5, 1 << 22));

    for (title, until_idle) in
        [("384 tiny calls, the host's time", false), ("384 tiny calls, until the device is idle", true)]
    {
        // Each has chains of its own, as in a program that does only this.
        let batching = [(); 3].map(|()| device.stream().and_then(Stream::into_batching).unwrap());
        let bare = raw.into_iter().flat_map(|raw| {
            let round = |name, launch: fn(&RawLaunch)| {
                rounds(name, plain, until_idle, move || (0..CALLS).for_each(|_| launch(raw)))
            };
            [round("cuLaunchKernel", RawLaunch::launch), round("a bare dependent launch", RawLaunch::launch_early)]
        });
        let ours = [
            rounds("oparg: plain stream", plain, until_idle, same(plain, tiny)),
            rounds("oparg: plain stream, never repeating", plain, until_idle, moving(plain, tiny, true)),
            rounds("oparg: batching, same addresses", &batching[0], until_idle, same(&batching[0], tiny)),
            rounds("oparg: batching, new addresses", &batching[1], until_idle, moving(&batching[1], tiny, false)),
            rounds("oparg: batching, never repeating", &batching[2], until_idle, moving(&batching[2], tiny, true)),
        ];
        common::compare(criterion, title, 2, bare.chain(ours).collect());
    }

    let batching = device.stream().and_then(Stream::into_batching).unwrap();
    let contenders = [("oparg: plain stream", plain), ("oparg: batching", &batching)].map(|(name, stream)| {
        rounds(name, stream, true, move || sequence(stream, large, 0, 96, |index| [0, 1, 2, 4][index % 4]))
    });
    common::compare(criterion, "96 calls on 16 MiB tensors, until the device is idle", 1, contenders.into());
}
