//! One thread's jobs.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use oparg::{Device, Event, Group, PlanCache, Scalar, Stream, Tensor, ops};
use oparg_testing::{Array, Random};

use crate::Result;
use crate::steps::{self, Step, random_dim, random_step, upload};

/// Results wait this long to be read, since reading waits for their streams.
const UNCHECKED: usize = 6;
const MAX_HANDED_OVER: usize = 16;

/// A tensor that may not be written yet, and what it will hold.
struct Promise {
    tensor: Tensor,
    expected: Array,
    history: String,
}

#[derive(Default)]
pub(crate) struct Shared {
    pub is_warm: AtomicBool,
    pub is_over: AtomicBool,
    handed_over: Mutex<VecDeque<(Promise, Event)>>,
    checked: AtomicUsize,
    taken_over: AtomicUsize,
    replays: AtomicUsize,
    in_flight: AtomicUsize,
}

impl Shared {
    fn check(&self, Promise { tensor, expected, history }: Promise) -> Result<()> {
        let found = tensor.to_vec::<f32>().map_err(|error| error.context(&history))?;
        if tensor.dims() != expected.dims {
            return Err(format!("{history}: the dims are {:?}, not {:?}", tensor.dims(), expected.dims).into());
        }
        let is_close = |at: &usize| (f64::from(found[*at]) - expected.values[*at]).abs() <= 1e-5;
        if let Some(at) = (0..found.len()).find(|at| !is_close(at)) {
            let got = found[at];
            let want = expected.values[at];
            return Err(format!("{history}: element {at} of {:?} is {got}, but should be {want}", tensor.dims()).into());
        }
        self.checked.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Checks what no thread took over, and prints the counts.
    pub(crate) fn finish(self) -> Result<()> {
        let left = std::mem::take(&mut *self.handed_over.lock().unwrap());
        left.into_iter().try_for_each(|(promise, _)| self.check(promise))?;
        let [checked, taken_over, replays, in_flight] =
            [self.checked, self.taken_over, self.replays, self.in_flight].map(AtomicUsize::into_inner);
        println!("{checked} results checked, {taken_over} tensors handed over, {replays} replays");
        println!("{in_flight} jobs had dropped their tensors while the stream was still busy");
        Ok(())
    }
}

pub(crate) struct Worker<'s> {
    device: Device,
    shared: &'s Shared,
    random: Random,
    /// Jobs use the first, and the two often trade places.
    streams: [Stream; 2],
    unchecked: VecDeque<Promise>,
}

fn run(steps: &[Step], stream: &Stream, input: &Tensor) -> oparg::Result<Tensor> {
    steps.iter().try_fold(input.clone(), |x, step| (step.run)(stream, &x))
}

impl Promise {
    /// That `tensor` will hold what `steps` make of this one.
    fn then(self, steps: &[Step], tensor: Tensor) -> Self {
        let expected = steps.iter().fold(self.expected, |x, step| (step.reference)(&x));
        Self { tensor, expected, history: steps.iter().fold(self.history, |history, step| history + ", " + step.name) }
    }
}

impl<'s> Worker<'s> {
    pub(crate) fn new(device: Device, shared: &'s Shared, seed: u64) -> Result<Self> {
        // The cache then fills early, and evicts plans whose work is in flight.
        PlanCache::set_limits(256, usize::MAX);
        let streams = [device.stream()?, device.stream()?.into_batching()?];
        Ok(Self { device, shared, random: Random::new(seed), streams, unchecked: VecDeque::new() })
    }

    pub(crate) fn work(mut self, jobs: usize) -> Result<()> {
        for _ in (0..jobs).take_while(|_| !self.shared.is_over.load(Relaxed)) {
            self.job()?;
            while self.unchecked.len() > UNCHECKED {
                self.unchecked.pop_front().map_or(Ok(()), |promise| self.shared.check(promise))?;
            }
        }
        self.unchecked.into_iter().try_for_each(|promise| self.shared.check(promise))
    }

    fn job(&mut self) -> Result<()> {
        self.streams.swap(0, self.random.below(2));
        if self.random.below(4) == 0 {
            steps::stall(&self.streams[0])?;
        }
        match self.random.below(8) {
            0 => self.record()?,
            1 => self.repeat()?,
            _ => self.chain()?,
        }
        self.shared.in_flight.fetch_add(usize::from(!self.streams[0].event()?.is_reached()?), Relaxed);
        match self.random.below(64) {
            0..2 => self.streams[0] = self.device.stream()?,
            2..4 => self.streams[0] = self.device.stream()?.into_batching()?,
            4 => PlanCache::clear(),
            // Only while warming up: releasing the cache later would hide its growth.
            5 if !self.shared.is_warm.load(Relaxed) => self.device.release_cached_memory(),
            _ => {}
        }
        Ok(())
    }

    fn fresh(&mut self, dims: &[usize], history: &str) -> Result<Promise> {
        let (tensor, expected) = upload(&self.device, &mut self.random, dims, 9)?;
        Ok(Promise { tensor, expected, history: history.into() })
    }

    fn random_dims(&mut self) -> [usize; 2] {
        [(); 2].map(|()| random_dim(&mut self.random))
    }

    fn random_steps(&mut self, mut dims: [usize; 2]) -> oparg::Result<Vec<Step>> {
        (0..=self.random.below(4)).map(|_| random_step(&self.device, &mut self.random, &mut dims)).collect()
    }

    /// Runs steps on a new tensor or on one that was handed over, and keeps the result or hands it over.
    fn chain(&mut self) -> Result<()> {
        let handed = (self.random.below(4) == 0).then(|| self.shared.handed_over.lock().unwrap().pop_back()).flatten();
        let input = if let Some((promise, event)) = handed {
            self.streams[0].wait_for(&event)?;
            self.shared.taken_over.fetch_add(1, Relaxed);
            Promise { history: promise.history + ", handed over", ..promise }
        } else {
            let dims = self.random_dims();
            self.fresh(&dims, "a chain")?
        };
        let mut steps = self.random_steps([input.tensor.dims()[0], input.tensor.dims()[1]])?;
        let ending = self.random.below(4);
        steps.extend((ending == 0).then(steps::softmax));
        let output = run(&steps, &self.streams[0], &input.tensor)?;
        let promise = input.then(&steps, output);
        if ending == 1 {
            let event = self.streams[0].event()?;
            let mut handed_over = self.shared.handed_over.lock().unwrap();
            handed_over.push_back((promise, event));
            let surplus = handed_over.len().saturating_sub(MAX_HANDED_OVER);
            self.unchecked.extend(handed_over.drain(..surplus).map(|(promise, _)| promise));
        } else {
            self.unchecked.push_back(promise);
        }
        Ok(())
    }

    /// Records steps, and replays them with other tensors, on either stream.
    fn record(&mut self) -> Result<()> {
        let dims = self.random_dims();
        let steps = self.random_steps(dims)?;
        let mut input = self.fresh(&dims, "a recording")?.tensor;
        let mut output = input.clone();
        let mut recording = self.streams[0].record(|stream| run(&steps, stream, &input).map(|last| output = last))?;
        for _ in 0..=self.random.below(3) {
            let source = self.fresh(&dims, "a recording")?;
            let target = self.device.uninitialized(*output.geometry())?;
            recording.rebind(&[(&input, &source.tensor), (&output, &target)])?;
            input = source.tensor.clone();
            output = target.clone();
            // Replays share their temporaries, so each must follow the last.
            let last = self.streams[0].event()?;
            self.streams.swap(0, self.random.below(2));
            self.streams[0].wait_for(&last)?;
            recording.replay(&self.streams[0])?;
            self.shared.replays.fetch_add(1, Relaxed);
            self.unchecked.push_back(source.then(&steps, target));
        }
        Ok(())
    }

    /// Runs one executor with other tensors and scalars.
    fn repeat(&mut self) -> Result<()> {
        let dims = self.random_dims();
        let base = self.fresh(&dims, "")?;
        let first = self.device.uninitialized(*base.tensor.geometry())?;
        let executor = ops::add_get_workspace_size(&self.device, &base.tensor, &base.tensor, 1.0.into(), &first)?;
        let mut add = executor.into_repeatable()?;
        let workspace = self.device.alloc(add.workspace_size())?;
        for _ in 0..=self.random.below(4) {
            let other = self.fresh(&dims, "a repeatable add")?;
            let alpha = self.random.below(9) as f64;
            let tensor = self.device.uninitialized(*first.geometry())?;
            add.set(Group::Input, 1, &other.tensor)?;
            add.set(Group::Input, 2, &Scalar::from(alpha))?;
            add.set(Group::Output, 0, &tensor)?;
            add.execute(&workspace, &self.streams[0])?;
            self.shared.replays.fetch_add(1, Relaxed);
            let expected = Array::from_fn(&dims, |at| base.expected.at(at) + alpha * other.expected.at(at));
            self.unchecked.push_back(Promise { tensor, expected, ..other });
        }
        Ok(())
    }
}
