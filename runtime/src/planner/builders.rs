//! Threads that compile and load kernels side by side.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};

use hashbrown::HashSet;
use oparg_tensor::Error;
use tracing::{Dispatch, Span, dispatcher};

use crate::compile::functions::InstanceKey;
use crate::{Device, Instance, lock};

/// The vendors' compilers run on the calling thread, and expect as much stack as a main thread has.
const STACK_BYTES: usize = 16 << 20;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// A kernel that did not compile or load.
pub(crate) struct Failure {
    pub instance: Instance,
    pub error: Error,
}

/// No thread outlives it: dropping it gives up the kernels that have not started, and waits for the others.
#[derive(Default)]
pub(crate) struct Builders {
    queue: Arc<Mutex<Queue>>,
    seen: HashSet<InstanceKey>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    /// Each with its number in the order of arrival.
    waiting: VecDeque<(usize, Device, Instance)>,
    /// The threads that will still look for work.
    workers: usize,
    failures: Vec<(usize, Failure)>,
}

impl Builders {
    pub(crate) fn add(&mut self, device: Device, instance: &Instance) {
        if self.seen.insert(device.0.compiler.probe(instance).to_key()) {
            lock(&self.queue).waiting.push_back((self.seen.len(), device, instance.clone()));
        }
    }

    /// As [`Builders::add`], and starts on it at once if a core is free.
    pub(crate) fn start(&mut self, device: Device, instance: &Instance) {
        let known = self.seen.len();
        self.add(device, instance);
        if self.seen.len() > known {
            self.hire();
        }
    }

    /// Builds all that waits, with this thread among the builders. The failures are in the order of arrival.
    pub(crate) fn finish(mut self) -> Vec<Failure> {
        let waiting = {
            let mut queue = lock(&self.queue);
            queue.workers += 1;
            queue.waiting.len()
        };
        (1..waiting).for_each(|_| self.hire());
        work(&self.queue);
        self.join();
        let mut failures = std::mem::take(&mut lock(&self.queue).failures);
        failures.sort_by_key(|&(number, _)| number);
        failures.into_iter().map(|(_, failure)| failure).collect()
    }

    /// Starts a thread, unless every core has one. If the system refuses, [`Builders::finish`] does the work.
    fn hire(&mut self) {
        let mut queue = lock(&self.queue);
        if queue.workers >= *CORES {
            return;
        }
        let (shared, subscriber, span) =
            (self.queue.clone(), dispatcher::get_default(Dispatch::clone), Span::current());
        let run = move || dispatcher::with_default(&subscriber, || span.in_scope(|| work(&shared)));
        if let Ok(thread) = thread::Builder::new().name("oparg-compile".into()).stack_size(STACK_BYTES).spawn(run) {
            queue.workers += 1;
            self.threads.push(thread);
        }
    }

    fn join(&mut self) {
        // The kernel of a thread that panicked stays cold, so whoever needs it builds it.
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn work(shared: &Mutex<Queue>) {
    loop {
        let mut queue = lock(shared);
        let Some((number, device, instance)) = queue.waiting.pop_front() else {
            queue.workers -= 1;
            return;
        };
        drop(queue);
        if let Err(error) = device.0.compiler.function(&instance, device.0) {
            lock(shared).failures.push((number, Failure { instance, error }));
        }
    }
}

impl Drop for Builders {
    fn drop(&mut self) {
        let given_up = std::mem::take(&mut lock(&self.queue).waiting);
        drop(given_up);
        self.join();
    }
}
