//! Runs the threads of a block as fibers on one core, switching at barriers, shuffles and votes.

use std::cell::RefCell;
use std::ops::Range;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use oparg_tensor::{Error, ErrorKind, Result};

use super::module::{Dims, RunThread};

const STACK_BYTES: usize = 256 << 10;
/// Each core keeps up to 1,024 stacks of two memory mappings, and Linux allows a process 65,530.
pub(super) const MAX_CORES: usize = 16;

const BARRIER: u32 = 0;
const SHUFFLE: u32 = 1;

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

/// Kept for each core, so that a warm launch allocates nothing.
#[derive(Default)]
struct Block {
    stacks: Vec<DefaultStack>,
    fibers: Vec<Coroutine<u64, Request, ()>>,
    states: Vec<State>,
}

thread_local! {
    static BLOCK: RefCell<Block> = RefCell::default();
}

/// # Safety
/// `parameters` fits the kernel, which touches only valid memory.
pub(super) unsafe fn run_blocks(
    kernel: RunThread,
    parameters: &[u8],
    dims: &Dims,
    blocks: Range<u64>,
    warp_size: usize,
) -> Result<()> {
    let threads: u32 = dims.block.iter().product();
    let (parameters, dims) = (parameters.as_ptr(), std::ptr::from_ref(dims));
    let run = |block: &mut Block| {
        while block.stacks.len() < threads as usize {
            let stack = DefaultStack::new(STACK_BYTES);
            block.stacks.push(stack.map_err(|error| {
                Error::new(ErrorKind::OutOfMemory, format!("no stack for a kernel's thread: {error}"))
            })?);
        }
        for index in blocks.clone() {
            for (thread, stack) in (0..threads).zip(block.stacks.drain(block.stacks.len() - threads as usize..)) {
                block.fibers.push(Coroutine::with_stack(stack, move |yielder: &Yielder<u64, Request>, _| {
                    // SAFETY: `Fiber` is transparent, and every fiber ends before this function
                    // returns, while `parameters` and `dims` are still borrowed.
                    unsafe { kernel(parameters, &*dims, index, thread, wait, &*std::ptr::from_ref(yielder).cast()) }
                }));
            }
            block.states.clear();
            block.states.resize(threads as usize, State::Ready(0));
            block.finish(warp_size);
            block.stacks.extend(block.fibers.drain(..).map(Coroutine::into_stack));
        }
        Ok(())
    };
    // The kept stacks are gone if the thread is ending.
    BLOCK.try_with(|block| run(&mut block.borrow_mut())).unwrap_or_else(|_| run(&mut Block::default()))
}

impl Block {
    fn finish(&mut self, warp_size: usize) {
        loop {
            for (fibers, states) in self.fibers.chunks_mut(warp_size).zip(self.states.chunks_mut(warp_size)) {
                run_warp(fibers, states);
            }
            // Every thread is now at the barrier or done.
            let arrivals = self
                .states
                .iter()
                .filter_map(|state| if let State::Waiting(request) = state { Some(request.value) } else { None });
            let Some(sum) = arrivals.reduce(u64::wrapping_add) else { return };
            self.states
                .iter_mut()
                .filter(|state| matches!(state, State::Waiting(_)))
                .for_each(|state| *state = State::Ready(sum));
        }
    }
}

/// Runs one warp until each of its threads is at a barrier or done.
fn run_warp(fibers: &mut [Coroutine<u64, Request, ()>], states: &mut [State]) {
    loop {
        for (fiber, state) in fibers.iter_mut().zip(states.iter_mut()) {
            if let State::Ready(answer) = *state {
                *state = match fiber.resume(answer) {
                    CoroutineResult::Yield(request) => State::Waiting(request),
                    CoroutineResult::Return(()) => State::Done,
                };
            }
        }
        if !answer_warp(states) {
            return;
        }
    }
}

/// The lanes whose pending warp operation passes `test`, as a mask.
fn lanes(states: &[State], test: impl Fn(&Request) -> bool) -> u64 {
    let passes =
        |state: &State| matches!(state, State::Waiting(request) if request.operation != BARRIER && test(request));
    states.iter().rev().fold(0, |mask, state| mask << 1 | u64::from(passes(state)))
}

/// Completes one shuffle or ballot. False if none is pending.
fn answer_warp(states: &mut [State]) -> bool {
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
    members != 0
}
