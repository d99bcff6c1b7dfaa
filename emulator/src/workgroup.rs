//! Starts a workgroup's waves, and runs them in turn from barrier to barrier.

use std::ptr::with_exposed_provenance;

use crate::architecture::Generation;
use crate::dispatch::Run;
use crate::host_call::HostCalls;
use crate::isa::Context;
use crate::memory::PRIVATE_BASE;
use crate::wave::{EXEC, Fault, Stop, TTMP, Wave};
use crate::{Error, ErrorKind, Result};

/// A wave gives way after so many instructions, in case it is spinning on what another must write.
const TURN: usize = 20_000;
/// Code that has arguments preloaded begins with this much for hardware that cannot preload them.
const PRELOAD_FALLBACK_SIZE: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Progress {
    Paused,
    AtBarrier,
    Ended,
}

pub(crate) struct Workgroup<'r> {
    context: Context<'r>,
    waves: Vec<(Wave, Progress)>,
    id: [u32; 3],
    size: [u32; 3],
}

impl<'r> Workgroup<'r> {
    pub(crate) fn new(run: &'r Run<'r>) -> Self {
        let (threads, wave_size) = (run.dispatch.block.iter().product::<u32>() as usize, run.kernel.setup.wave_size());
        let private_size = (run.dispatch.private_size as usize).next_multiple_of(16);
        let wave = |index| (Wave::new(wave_size, index, private_size), Progress::Ended);
        let waves = (0..threads.div_ceil(wave_size)).map(wave).collect();
        Self { context: Context::new(run), waves, id: [0; 3], size: [0; 3] }
    }

    /// Becomes the workgroup that has this place in the grid.
    pub(crate) fn start(&mut self, number: u64) {
        let run = self.context.run;
        let ([across, down, _], block) = (run.counts, run.dispatch.block.map(u64::from));
        let id = [number % across, number / across % down, number / across / down];
        self.id = id.map(|index| index as u32);
        self.size =
            std::array::from_fn(|axis| block[axis].min(run.dispatch.grid[axis] - id[axis] * block[axis]) as u32);
        self.context.shared.reset();
        let [width, height, depth] = self.size;
        for (wave, progress) in &mut self.waves {
            let first = (wave.index * wave.size) as u32;
            let live = (width * height * depth).saturating_sub(first).min(wave.size as u32);
            if live == 0 {
                continue;
            }
            *progress = Progress::Paused;
            set_scalar_registers(wave, run, self.id);
            wave.set_pair(EXEC, u64::MAX >> (64 - live));
            let [mut x, mut y, mut z] = position(first, self.size);
            for packed in &mut wave.vector[0] {
                *packed = x | y << 10 | z << 20;
                x += 1;
                if x == width {
                    (x, y, z) = if y + 1 == height { (0, 0, z + 1) } else { (0, y + 1, z) };
                }
            }
        }
    }

    /// Runs until all waves have ended, or some must wait for what is outside the workgroup.
    pub(crate) fn advance(&mut self) -> Result<Progress> {
        loop {
            for index in 0..self.waves.len() {
                if self.waves[index].1 == Progress::Paused {
                    self.waves[index].1 = self.take_turn(index)?;
                }
            }
            let any_is = |wanted| self.waves.iter().any(|(_, progress)| *progress == wanted);
            if any_is(Progress::Paused) {
                return Ok(Progress::Paused);
            }
            if !any_is(Progress::AtBarrier) {
                return Ok(Progress::Ended);
            }
            self.context.shared.pass_barrier();
            for (_, progress) in self.waves.iter_mut().filter(|(_, progress)| *progress == Progress::AtBarrier) {
                *progress = Progress::Paused;
            }
        }
    }

    fn take_turn(&mut self, index: usize) -> Result<Progress> {
        let (run, wave) = (self.context.run, &mut self.waves[index].0);
        for _ in 0..TURN {
            let address = wave.pc;
            let Some(instruction) = run.module.code.at(address) else {
                let fault = Fault { kind: ErrorKind::Fault, lane: None, what: "there is no code there".into() };
                return Err(self.report(index, address, "a jump", &fault));
            };
            wave.pc += instruction.size;
            match (instruction.action)(wave, &mut self.context) {
                Ok(()) => {}
                Err(Stop::End) => return Ok(Progress::Ended),
                Err(Stop::Barrier) => return Ok(Progress::AtBarrier),
                // A wave that the host has answered goes on at once, and so frees its packet.
                Err(Stop::Sleep) if run.host_calls.is_some_and(HostCalls::serve) => {}
                Err(Stop::Sleep) => break,
                Err(Stop::Fault(fault)) => return Err(self.report(index, address, &instruction.text, &fault)),
            }
        }
        Ok(Progress::Paused)
    }

    #[cold]
    fn report(&self, index: usize, address: u64, instruction: &str, fault: &Fault) -> Error {
        let (run, wave) = (self.context.run, &self.waves[index].0);
        let who = match fault.lane {
            Some(lane) => {
                let thread = position((index * wave.size + lane) as u32, self.size);
                format!("lane {lane} of wave {index} (thread {thread:?} of block {:?})", self.id)
            }
            None => format!("wave {index} of block {:?}", self.id),
        };
        let place = run.module.describe(address);
        Error::new(fault.kind, format!("{who}, `{instruction}` at {place}: {}", fault.what))
    }
}

fn position(thread: u32, [width, height, _]: [u32; 3]) -> [u32; 3] {
    [thread % width, thread / width % height, thread / width / height]
}

fn set_scalar_registers(wave: &mut Wave, run: &Run<'_>, id: [u32; 3]) {
    let setup = &run.kernel.setup;
    wave.scalar.fill(0);
    wave.mode = setup.float_mode();
    wave.pc = run.dispatch.descriptor.wrapping_add(setup.entry_offset());
    let (packet, kernarg) = (run.packet().start, run.kernarg());
    // Scratch as a buffer, the packet, the queue, the arguments, the dispatch's number, flat scratch, and its size.
    let user_values = [
        (PRIVATE_BASE, 4),
        (packet, 2),
        (packet + 64, 2),
        (kernarg.start, 2),
        (0, 2),
        (0, 2),
        (wave.private_size as u64, 1),
    ];
    let mut next = 0;
    for (index, (value, words)) in user_values.into_iter().enumerate() {
        if setup.wants_user_value(index) {
            wave.set_pair(next, value);
            next += words;
        }
    }
    if !setup.preloaded_words().is_empty() {
        wave.pc = wave.pc.wrapping_add(PRELOAD_FALLBACK_SIZE);
        let addresses = setup.preloaded_words().map(|word| kernarg.start + 4 * word);
        for (register, address) in (next..setup.user_registers()).zip(addresses.take_while(|at| at + 4 <= kernarg.end))
        {
            // SAFETY: the word is within the arguments, which the dispatch's caller vouches for.
            wave.scalar[register] = unsafe { with_exposed_provenance::<u32>(address as usize).read_unaligned() };
        }
    }
    let wanted = (0..3).filter(|&axis| setup.wants_workgroup_id(axis));
    for (register, axis) in (setup.user_registers()..).zip(wanted) {
        wave.scalar[register] = id[axis];
    }
    if run.module.code.emulator.architecture.generation == Generation::Rdna4 {
        wave.scalar[TTMP + 7] = id[1] | id[2] << 16;
        wave.scalar[TTMP + 8] = (wave.index as u32) << 25;
        wave.scalar[TTMP + 9] = id[0];
    }
}
