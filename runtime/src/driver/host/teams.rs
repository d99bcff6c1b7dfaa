//! Cooperative and cluster launches. Blocks that run at once each get an OS thread, which holds their shared memory.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use corosensei::stack::{DefaultStack, Stack, StackPointer};
use oparg_tensor::{Error, ErrorKind, Result};

use super::fibers::{self, Block, FiberStack, STACK_BYTES, Scope};
use super::module::{Dims, Module};
use super::pool;
use crate::driver::{Launch, Team};
use crate::lock;

pub(super) fn not_cooperative() -> Error {
    Error::new(ErrorKind::InvalidLaunch, "it has a barrier across the grid, which needs `Grid::cooperative`")
}

/// A barrier that blocks may leave for good.
struct Meeting {
    members: usize,
    round: Mutex<Round>,
    ended: Condvar,
}

#[derive(Default)]
struct Round {
    number: u64,
    arrived: usize,
    finished: usize,
    /// Whether every member had finished in the round before.
    was_last: bool,
}

impl Meeting {
    fn new(members: usize) -> Self {
        Self { members, round: Mutex::default(), ended: Condvar::new() }
    }

    /// Waits for all members, and says whether all of them have finished.
    fn attend(&self, has_finished: bool) -> bool {
        let mut round = lock(&self.round);
        let number = round.number;
        round.arrived += 1;
        round.finished += usize::from(has_finished);
        if round.arrived == self.members {
            *round = Round { number: number + 1, was_last: round.finished == self.members, ..Round::default() };
            self.ended.notify_all();
        }
        self.ended.wait_while(round, |round| round.number == number).unwrap_or_else(PoisonError::into_inner).was_last
    }

    /// Holds nobody up, and returns once all have finished. Until then the others may use this block's shared memory.
    fn finish(&self) {
        while !self.attend(true) {}
    }
}

/// The threads that run one cluster at a time.
struct Crew {
    meeting: Meeting,
    anchors: Vec<AtomicUsize>,
}

/// One launch.
struct Job<'j> {
    module: &'j Module,
    parameters: &'j [u8],
    dims: Dims,
    clusters: u64,
    crews: Vec<Crew>,
    /// `None` unless the launch is cooperative.
    grid: Option<Meeting>,
    /// Set once every thread has started, or one could not.
    may_run: OnceLock<bool>,
    failure: OnceLock<Error>,
}

/// # Safety
/// As for `Driver::launch_team`.
pub(super) unsafe fn run(module: &Module, launch: &Launch, team: Team, parameters: &[u8]) -> Result<()> {
    let dims = Dims { grid: launch.grid, block: launch.block, cluster: team.cluster.unwrap_or([1; 3]), anchors: 0 };
    let size = dims.cluster.iter().product::<u32>() as usize;
    let clusters = dims.grid.iter().map(|&dim| u64::from(dim)).product::<u64>() / size as u64;
    let crews =
        if team.cooperative { clusters as usize } else { pool::threads().div_ceil(size).min(clusters as usize) };
    let crew = |_| Crew { meeting: Meeting::new(size), anchors: (0..size).map(|_| AtomicUsize::new(0)).collect() };
    let job = &Job {
        module,
        parameters,
        dims,
        clusters,
        crews: (0..crews).map(crew).collect(),
        grid: team.cooperative.then(|| Meeting::new(crews * size)),
        may_run: OnceLock::new(),
        failure: OnceLock::new(),
    };
    let stack_bytes = dims.block.iter().product::<u32>() as usize * STACK_BYTES;
    std::thread::scope(|scope| {
        let start = |number: usize| -> io::Result<()> {
            // One mapping for the block: with a guard page for each fiber, a grid would pass Linux's limit on mappings.
            let stacks = DefaultStack::new(stack_bytes)?;
            // SAFETY: the caller's promise.
            let work = move || unsafe { job.work(number / size, number % size, &stacks) };
            std::thread::Builder::new().name("oparg-block".into()).spawn_scoped(scope, work).map(drop)
        };
        let started = (0..crews * size).try_for_each(start);
        job.may_run.get_or_init(|| started.is_ok());
        started.map_err(fibers::no_stack)
    })?;
    job.failure.get().cloned().map_or(Ok(()), Err)
}

impl Job<'_> {
    /// Runs the block of this rank in each cluster that falls to a crew.
    ///
    /// # Safety
    /// As for [`run`]. `stacks` has [`STACK_BYTES`] for each thread of a block.
    unsafe fn work(&self, crew_number: usize, rank: usize, stacks: &DefaultStack) {
        if !self.may_run.wait() {
            return;
        }
        let crew = &self.crews[crew_number];
        crew.anchors[rank].store((self.module.shared_anchor)(), Ordering::Relaxed);
        crew.meeting.attend(false);
        let dims = Dims { anchors: crew.anchors.as_ptr().expose_provenance(), ..self.dims };

        let mut block = Block::default();
        let top = |thread: u32| StackPointer::new(stacks.base().get() - thread as usize * STACK_BYTES);
        block.stacks.extend((0..dims.block.iter().product()).filter_map(top).map(FiberStack::Lent));
        let meet = |scope| match (scope, &self.grid) {
            (Scope::Grid, Some(grid)) => _ = grid.attend(false),
            (Scope::Grid, None) => _ = self.failure.get_or_init(not_cooperative),
            (Scope::Cluster, _) => _ = crew.meeting.attend(false),
        };
        for cluster in (crew_number as u64..self.clusters).step_by(self.crews.len()) {
            // SAFETY: the caller's promise, and the block is within the grid.
            unsafe { block.run(self.module, self.parameters, &dims, block_number(&dims, cluster, rank as u64), &meet) };
            crew.meeting.finish();
        }
        self.grid.iter().for_each(Meeting::finish);
    }
}

/// Clusters in a grid, blocks in a cluster and blocks in a grid are all numbered along x first.
fn block_number(dims: &Dims, mut cluster: u64, mut rank: u64) -> u64 {
    let (mut number, mut stride) = (0, 1);
    for (blocks, size) in dims.grid.map(u64::from).into_iter().zip(dims.cluster.map(u64::from)) {
        let clusters = blocks / size;
        number += (cluster % clusters * size + rank % size) * stride;
        (cluster, rank, stride) = (cluster / clusters, rank / size, stride * blocks);
    }
    number
}
