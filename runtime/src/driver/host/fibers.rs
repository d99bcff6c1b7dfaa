//! Runs the threads of a block as fibers on one core, switching at barriers, shuffles and votes.

use std::cell::RefCell;
use std::ops::Range;

use corosensei::stack::{DefaultStack, Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use oparg_tensor::{Error, ErrorKind, Result};

use super::module::{Dims, Module};
use super::races::{Touch, Watcher};
use crate::lock;

pub(super) const STACK_BYTES: usize = 256 << 10;
/// Each core keeps up to 1,024 stacks of two memory mappings, and Linux allows a process 65,530.
pub(super) const MAX_CORES: usize = 16;

const BARRIER: u32 = 0;
const SHUFFLE: u32 = 1;
/// Not a wait: a watched kernel tells of an access to memory, and goes on at once.
const ACCESS: u32 = 3;

/// What a thread waits for: a barrier, a shuffle, or else a ballot.
#[derive(Clone, Copy)]
pub(super) struct Request {
    operation: u32,
    mask: u64,
    value: u64,
    lane: u32,
}

/// Opaque to the kernel, which only hands it back.
#[repr(transparent)]
pub(super) struct Fiber(Yielder<u64, Request>);

pub(super) type Wait = extern "C" fn(&Fiber, u32, u64, u64, u32) -> u64;

extern "C" fn wait(fiber: &Fiber, operation: u32, mask: u64, value: u64, lane: u32) -> u64 {
    fiber.0.suspend(Request { operation, mask, value, lane })
}

#[derive(Clone, Copy)]
enum State {
    Ready(u64),
    Waiting(Request),
    Done,
}

/// Who a barrier waits for beyond its block. A kernel gives it in place of a lane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    Cluster = 1,
    Grid = 2,
}

pub(super) enum FiberStack {
    Guarded(DefaultStack),
    /// The top of [`STACK_BYTES`] bytes of memory that someone else owns.
    Lent(StackPointer),
}

// SAFETY: a guarded stack is passed on, and whoever lends one promises that it is aligned and unused.
unsafe impl Stack for FiberStack {
    fn base(&self) -> StackPointer {
        match self {
            Self::Guarded(stack) => stack.base(),
            Self::Lent(top) => *top,
        }
    }

    fn limit(&self) -> StackPointer {
        match self {
            Self::Guarded(stack) => stack.limit(),
            Self::Lent(top) => StackPointer::new(top.get() - STACK_BYTES).expect("no stack is at address 0"),
        }
    }
}

type Thread = Coroutine<u64, Request, (), FiberStack>;

/// Kept for each core, so that a warm launch allocates nothing.
#[derive(Default)]
pub(super) struct Block {
    pub stacks: Vec<FiberStack>,
    fibers: Vec<Thread>,
    states: Vec<State>,
}

thread_local! {
    static BLOCK: RefCell<Block> = RefCell::default();
}

pub(super) fn no_stack(error: std::io::Error) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("no stack for a kernel's thread: {error}"))
}

/// Runs blocks one after another, on this thread's own stacks.
///
/// # Safety
/// As for [`Block::run`].
pub(super) unsafe fn run_blocks(
    module: &Module,
    parameters: &[u8],
    dims: &Dims,
    blocks: Range<u64>,
    meet: &dyn Fn(Scope),
) -> Result<()> {
    let run = |block: &mut Block| {
        while block.stacks.len() < dims.block.iter().product::<u32>() as usize {
            block.stacks.push(FiberStack::Guarded(DefaultStack::new(STACK_BYTES).map_err(no_stack)?));
        }
        // SAFETY: the caller's promise.
        blocks.clone().for_each(|index| unsafe { block.run(module, parameters, dims, index, meet) });
        Ok(())
    };
    // The kept stacks are gone if the thread is ending.
    BLOCK.try_with(|block| run(&mut block.borrow_mut())).unwrap_or_else(|_| run(&mut Block::default()))
}

impl Block {
    /// Runs block number `index`, with a stack at hand for each thread. It calls `meet` when all of those have come to
    /// a barrier across blocks.
    ///
    /// # Safety
    /// `parameters` fits the kernel, which touches only valid memory.
    pub(super) unsafe fn run(
        &mut self,
        module: &Module,
        parameters: &[u8],
        dims: &Dims,
        index: u64,
        meet: &dyn Fn(Scope),
    ) {
        let threads: u32 = dims.block.iter().product();
        let (kernel, parameters, dims) = (module.run_thread, parameters.as_ptr(), std::ptr::from_ref(dims));
        for (thread, stack) in (0..threads).zip(self.stacks.drain(self.stacks.len() - threads as usize..)) {
            self.fibers.push(Coroutine::with_stack(stack, move |yielder: &Yielder<u64, Request>, _| {
                // SAFETY: `Fiber` is transparent, and every fiber ends before this function
                // returns, while `parameters` and `dims` are still borrowed.
                unsafe { kernel(parameters, &*dims, index, thread, wait, &*std::ptr::from_ref(yielder).cast()) }
            }));
        }
        self.states.clear();
        self.states.resize(threads as usize, State::Ready(0));
        let watch = |variables| Watcher::new(variables, (module.shared_anchor)(), threads as usize, module.warp_size);
        let mut watcher = module.watched.as_deref().map(watch);
        self.finish(module.warp_size, meet, &mut watcher);
        if let Some(race) = watcher.and_then(|watcher| watcher.race) {
            lock(&module.race).get_or_insert(format!("in block {index}, {race}"));
        }
        self.stacks.extend(self.fibers.drain(..).map(Coroutine::into_stack));
    }

    fn finish(&mut self, warp_size: usize, meet: &dyn Fn(Scope), watcher: &mut Option<Watcher<'_>>) {
        loop {
            let warps = self.fibers.chunks_mut(warp_size).zip(self.states.chunks_mut(warp_size));
            for (warp, (fibers, states)) in warps.enumerate() {
                run_warp(fibers, states, warp * warp_size, watcher);
            }
            watcher.iter_mut().for_each(Watcher::meet_in_block);
            // Every thread is now at the barrier or done.
            let arrivals = self
                .states
                .iter()
                .filter_map(|state| if let State::Waiting(request) = state { Some(request) } else { None });
            let Some(first) = arrivals.clone().next() else { return };
            if let Some(scope) = [Scope::Cluster, Scope::Grid].into_iter().find(|&scope| scope as u32 == first.lane) {
                meet(scope);
            }
            let sum = arrivals.map(|request| request.value).fold(0, u64::wrapping_add);
            self.states
                .iter_mut()
                .filter(|state| matches!(state, State::Waiting(_)))
                .for_each(|state| *state = State::Ready(sum));
        }
    }
}

/// Runs one warp, which starts at thread `first`, until each of its threads is at a barrier or done.
fn run_warp(fibers: &mut [Thread], states: &mut [State], first: usize, watcher: &mut Option<Watcher<'_>>) {
    loop {
        for (lane, (fiber, state)) in fibers.iter_mut().zip(states.iter_mut()).enumerate() {
            if let State::Ready(answer) = *state {
                *state = resume(fiber, answer);
                if let Some(watcher) = watcher {
                    *state = watch_turn(fiber, *state, first + lane, watcher);
                }
            }
        }
        match (answer_warp(states), &mut *watcher) {
            (0, _) => return,
            (members, Some(watcher)) => watcher.meet_in_warp(first, members),
            _ => {}
        }
    }
}

fn resume(fiber: &mut Thread, answer: u64) -> State {
    match fiber.resume(answer) {
        CoroutineResult::Yield(request) => State::Waiting(request),
        CoroutineResult::Return(()) => State::Done,
    }
}

/// Takes a thread through its accesses, until it really waits or is done.
fn watch_turn(fiber: &mut Thread, mut state: State, thread: usize, watcher: &mut Watcher<'_>) -> State {
    while let State::Waiting(Request { operation: ACCESS, mask: address, value: size, lane: kind }) = state {
        watcher.touch(
            thread,
            address as usize,
            size as usize,
            [Touch::Read, Touch::Write, Touch::Atomic][kind as usize],
        );
        state = resume(fiber, 0);
    }
    watcher.end_turn();
    state
}

/// The lanes whose pending warp operation passes `test`, as a mask.
fn lanes(states: &[State], test: impl Fn(&Request) -> bool) -> u64 {
    let passes =
        |state: &State| matches!(state, State::Waiting(request) if request.operation != BARRIER && test(request));
    states.iter().rev().fold(0, |mask, state| mask << 1 | u64::from(passes(state)))
}

/// Completes one shuffle or ballot, and gives the lanes that took part: none, if none is pending.
fn answer_warp(states: &mut [State]) -> u64 {
    let pending = lanes(states, |_| true);
    let mut members = 0;
    let mut untried = pending;
    // Prefer an operation that none of its lanes has still to reach.
    while untried != 0 {
        let State::Waiting(first) = states[untried.trailing_zeros() as usize] else { break };
        members = lanes(states, |request| (request.operation, request.mask) == (first.operation, first.mask));
        if first.mask & pending & !members == 0 {
            break;
        }
        untried &= !members;
    }
    let is_member = |lane: usize| lane < 64 && members >> lane & 1 == 1;
    let mut values = [0; 64];
    for (value, state) in values.iter_mut().zip(states.iter()) {
        if let State::Waiting(request) = state {
            *value = request.value;
        }
    }
    let ballot = members & lanes(states, |request| request.value != 0);
    for (lane, state) in states.iter_mut().enumerate().filter(|&(lane, _)| is_member(lane)) {
        if let State::Waiting(request) = *state {
            let source = if is_member(request.lane as usize) { request.lane as usize } else { lane };
            *state = State::Ready(if request.operation == SHUFFLE { values[source] } else { ballot });
        }
    }
    members
}
