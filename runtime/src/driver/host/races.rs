//! Finds two threads of a block that touch the same shared memory with no barrier between them.
//!
//! A barrier orders all the block's threads. A shuffle, a vote or `__syncwarp` orders the lanes that take part.

use std::cell::RefCell;
use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};
use oparg_tensor::Result;

use super::MAX_SHARED;
use crate::driver::{Handle, elf};

/// A `__shared__` variable.
pub(crate) struct Variable {
    name: String,
    /// Counted from the kernel's `shared_anchor`.
    bytes: Range<i64>,
}

/// The last name in a C++ symbol, as `scale` in `_ZZ1kPfE5scale_0`.
fn plain_name(symbol: &str) -> &str {
    let name_at = |start: usize| {
        let rest = symbol[start..].trim_start_matches(|digit: char| digit.is_ascii_digit());
        let (name, end) = rest.split_at_checked(symbol[start..symbol.len() - rest.len()].parse().ok()?)?;
        (!name.is_empty() && end.len() <= "_0".len()).then_some(name)
    };
    symbol
        .starts_with("_Z")
        .then(|| symbol.char_indices().find_map(|(start, _)| name_at(start)))
        .flatten()
        .unwrap_or(symbol)
}

/// A host kernel's shared variables: the thread-local ones, but for those of our own headers and the compiler.
pub(crate) fn shared_variables(image: &[u8]) -> Result<Vec<Variable>> {
    let file = elf(image)?;
    let locals = || file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Tls);
    let named = || locals().filter_map(|symbol| Some((symbol.name().ok()?, symbol.address() as i64, symbol.size())));
    let anchor = named().find(|(name, ..)| name.contains("oparg4host") && name.contains("shared_anchor"));
    let anchor = anchor.map_or(0, |(_, address, _)| address);
    let is_ours = |name: &str| {
        let built_in = ["threadIdx", "blockIdx", "blockDim", "gridDim", "_TLS_MODULE_BASE_"];
        // g++ gives some arrays of structs a flag, named after them, that says whether they have been initialised.
        name.starts_with("_ZGV") || name.contains("oparg4host") || built_in.contains(&plain_name(name))
    };
    let variables = named().filter(|(name, ..)| !is_ours(name)).map(|(name, address, size)| {
        // An `extern __shared__` array has no size of its own.
        let size = if size == 0 { MAX_SHARED as i64 } else { size as i64 };
        Variable { name: plain_name(name).into(), bytes: address - anchor..address - anchor + size }
    });
    Ok(variables.collect())
}

thread_local! {
    /// The first race in each launch that this thread has made of a watched kernel.
    pub(crate) static FOUND: RefCell<Vec<(Handle, String)>> = const { RefCell::new(Vec::new()) };
}

/// As `oparg/host/watch.h` numbers them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Touch {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Copy)]
struct Access {
    thread: usize,
    /// How many warp operations the thread had finished.
    step: u32,
    touch: Touch,
}

/// What has touched one byte since the last barrier.
#[derive(Clone, Copy, Default)]
struct History {
    writer: Option<Access>,
    /// Two threads are enough for a later writer to differ from one. They are of two warps if they can be.
    readers: [Option<Access>; 2],
}

/// A clash that the rest of the thread's turn may yet excuse.
struct Suspect {
    address: usize,
    earlier: Access,
    later: Access,
    /// For a write, what the byte held before: writing what another thread just wrote is harmless.
    unless_still: Option<u8>,
}

/// Watches one block.
pub(super) struct Watcher<'v> {
    variables: &'v [Variable],
    anchor: usize,
    warp_size: usize,
    histories: hashbrown::HashMap<usize, History>,
    /// For each thread, the steps of each lane of its warp that it knows to be over.
    known: Vec<[u32; 64]>,
    suspects: Vec<Suspect>,
    pub race: Option<String>,
}

impl<'v> Watcher<'v> {
    pub(super) fn new(variables: &'v [Variable], anchor: usize, threads: usize, warp_size: usize) -> Self {
        let (histories, suspects, race) = Default::default();
        Self { variables, anchor, warp_size, histories, known: vec![[0; 64]; threads], suspects, race }
    }

    fn variable_at(&self, address: usize) -> Option<(&'v Variable, i64)> {
        let offset = address.wrapping_sub(self.anchor) as i64;
        let variable = self.variables.iter().find(|variable| variable.bytes.contains(&offset))?;
        Some((variable, offset - variable.bytes.start))
    }

    /// Notes an access that is about to happen.
    pub(super) fn touch(&mut self, thread: usize, address: usize, size: usize, touch: Touch) {
        if self.race.is_some() || self.variable_at(address).is_none() {
            return;
        }
        let (warp_size, known) = (self.warp_size, &self.known[thread]);
        let later = Access { thread, step: known[thread % warp_size], touch };
        let is_near = |other: &Access| other.thread / warp_size == thread / warp_size;
        let is_unordered = |other: &Access| {
            other.thread != thread && !(is_near(other) && other.step < known[other.thread % warp_size])
        };
        for address in address..address + size {
            let history = self.histories.entry(address).or_default();
            if touch == Touch::Atomic {
                // A loop of compare-and-swap starts with a plain read.
                let is_own_read = |access: &Access| access.thread == thread && access.touch == Touch::Read;
                self.suspects.retain(|suspect| suspect.address != address || !is_own_read(&suspect.later));
                history.readers = history.readers.map(|reader| reader.filter(|reader| !is_own_read(reader)));
            }
            let writer = history.writer.filter(|writer| touch != Touch::Atomic || writer.touch != Touch::Atomic);
            let readers = history.readers.into_iter().flatten().filter(|_| touch != Touch::Read);
            if let Some(earlier) = writer.into_iter().chain(readers).find(is_unordered) {
                let repeats =
                    touch == Touch::Write && history.writer.is_some_and(|writer| writer.touch == Touch::Write);
                self.suspects.push(Suspect {
                    address,
                    earlier,
                    later,
                    unless_still: repeats.then(|| byte_at(address)),
                });
            }
            if touch == Touch::Read {
                let [last, other] = history.readers;
                let keeps_last = last.is_some_and(|last| last.thread != thread) && other.is_none_or(|it| is_near(&it));
                history.readers = [Some(later), if keeps_last { last } else { other }];
            } else {
                history.writer = Some(later);
            }
        }
    }

    /// Call it when a thread stops to wait, or ends.
    pub(super) fn end_turn(&mut self) {
        let is_race = |suspect: &&Suspect| suspect.unless_still != Some(byte_at(suspect.address));
        if let Some(&Suspect { address, earlier, later, .. }) = self.suspects.iter().find(is_race)
            && let Some((variable, offset)) = self.variable_at(address)
        {
            let verb = |access: Access| ["reads", "writes", "atomically changes"][access.touch as usize];
            self.race.get_or_insert(format!(
                "thread {} {} byte {offset} of the shared variable `{}` and thread {} {} it, with no barrier between them",
                earlier.thread,
                verb(earlier),
                variable.name,
                later.thread,
                verb(later),
            ));
        }
        self.suspects.clear();
    }

    /// These lanes of the warp that starts at thread `first` have met, so each knows what any of them knew.
    pub(super) fn meet_in_warp(&mut self, first: usize, members: u64) {
        let lanes = || (0..64).filter(move |lane| members >> lane & 1 == 1);
        let mut pooled = [0; 64];
        for lane in lanes() {
            self.known[first + lane][lane] += 1;
            pooled.iter_mut().zip(self.known[first + lane]).for_each(|(most, step)| *most = step.max(*most));
        }
        lanes().for_each(|lane| self.known[first + lane] = pooled);
    }

    pub(super) fn meet_in_block(&mut self) {
        self.histories.clear();
    }
}

fn byte_at(address: usize) -> u8 {
    // SAFETY: the kernel is about to touch this byte of its shared memory or just has, and it is paused on this thread.
    unsafe { std::ptr::with_exposed_provenance::<u8>(address).read_volatile() }
}
