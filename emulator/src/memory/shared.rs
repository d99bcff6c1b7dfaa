//! A workgroup's shared memory, and who has touched each byte of it since the last barrier.

use super::{Access, within};

/// Stands for several waves, where a byte of a [`History`] otherwise has a wave's index plus one.
const SEVERAL: u8 = 0xff;

/// What has happened to one word. Each field but the first has a byte for each byte of the word.
#[derive(Clone, Copy, Default)]
struct History {
    /// The interval between barriers that the last three fields tell of.
    interval: u64,
    written: u32,
    readers: u32,
    writers: u32,
    updaters: u32,
}

pub(crate) struct Shared {
    bytes: Vec<u8>,
    /// Empty when nothing is checked.
    history: Vec<History>,
    interval: u64,
    /// The interval with which this workgroup began. What is older was done by another.
    first_interval: u64,
}

impl Shared {
    pub(crate) fn new(size: usize, is_checked: bool) -> Self {
        let history = vec![History::default(); if is_checked { size.div_ceil(4) } else { 0 }];
        Self { bytes: vec![0xff; size], history, interval: 0, first_interval: 0 }
    }

    pub(crate) fn reset(&mut self) {
        self.interval += 1;
        self.first_interval = self.interval;
    }

    pub(crate) fn pass_barrier(&mut self) {
        self.interval += 1;
    }

    #[inline]
    pub(crate) fn read(&mut self, wave: usize, offset: u32, to: &mut [u8]) -> Result<(), String> {
        let start = within(offset, to.len(), self.bytes.len(), Access::Read, "shared")?;
        self.note(wave, start, to.len(), Access::Read, false)?;
        to.copy_from_slice(&self.bytes[start..][..to.len()]);
        Ok(())
    }

    #[inline]
    pub(crate) fn write(&mut self, wave: usize, offset: u32, from: &[u8]) -> Result<(), String> {
        let start = within(offset, from.len(), self.bytes.len(), Access::Write, "shared")?;
        self.note(wave, start, from.len(), Access::Write, self.bytes[start..][..from.len()] == *from)?;
        self.bytes[start..][..from.len()].copy_from_slice(from);
        Ok(())
    }

    /// The bytes that an atomic instruction reads and writes.
    pub(crate) fn update(
        &mut self,
        wave: usize,
        offset: u32,
        bytes: usize,
        access: Access,
    ) -> Result<&mut [u8], String> {
        let start = within(offset, bytes, self.bytes.len(), access, "shared")?;
        self.note(wave, start, bytes, access, false)?;
        Ok(&mut self.bytes[start..][..bytes])
    }

    /// `repeats` says that a write stores what is already there.
    #[inline]
    fn note(&mut self, wave: usize, start: usize, bytes: usize, access: Access, repeats: bool) -> Result<(), String> {
        if self.history.is_empty() {
            return Ok(());
        }
        let (me, end) = ((wave as u32 + 1) * 0x0101_0101, start + bytes);
        for word in start / 4..end.div_ceil(4) {
            let (skipped, spared) = (start.saturating_sub(4 * word), (4 * word + 4).saturating_sub(end));
            let mask = (u32::MAX << (8 * skipped)) & (u32::MAX >> (8 * spared));
            let history = &mut self.history[word];
            if history.interval != self.interval {
                let written = if history.interval < self.first_interval { 0 } else { history.written };
                *history = History { interval: self.interval, written, ..History::default() };
            }
            if let Err(problem) = history.note(me, mask, access, repeats) {
                return Err(problem.describe(access, (4 * word).max(start)));
            }
        }
        Ok(())
    }
}

enum Problem {
    Unwritten,
    /// With this wave, which made this access.
    Race(u8, Access),
}

impl History {
    /// `me` has the wave's number in each byte, and `mask` has the bytes that it touches.
    #[inline]
    fn note(&mut self, me: u32, mask: u32, access: Access, repeats: bool) -> Result<(), Problem> {
        // A struct's padding is often copied with its fields, so one written byte vouches for its word.
        if access != Access::Write && self.written & mask == 0 {
            return Err(Problem::Unwritten);
        }
        // Waves that all store the same flag agree, in whatever order they run.
        let agrees = repeats && self.writers & mask != 0;
        for (waves, theirs) in
            [(self.writers, Access::Write), (self.readers, Access::Read), (self.updaters, Access::Atomic)]
        {
            // A loop of compare-and-swap starts with a plain read, so a read races only with other atomics after it.
            let clashes =
                matches!((theirs, access), (Access::Write, _) | (_, Access::Write) | (Access::Read, Access::Atomic));
            if clashes
                && !agrees
                && let Some(other) = another(waves & mask, me & mask)
            {
                return Err(Problem::Race(other, theirs));
            }
        }
        match access {
            Access::Read => self.readers = joined(self.readers, me, mask),
            Access::Atomic => self.updaters = joined(self.updaters, me, mask),
            Access::CompareAndSwap => {
                self.readers &= !mask;
                self.updaters = joined(self.updaters, me, mask);
            }
            Access::Write => {
                self.writers = self.writers & !mask | me & mask;
                self.written |= mask;
            }
        }
        Ok(())
    }
}

/// A byte of `waves` that names some wave other than the same byte of `me`.
#[inline]
fn another(waves: u32, me: u32) -> Option<u8> {
    if waves == 0 || waves == me {
        return None;
    }
    let mut pairs = waves.to_le_bytes().into_iter().zip(me.to_le_bytes());
    pairs.find(|&(theirs, mine)| theirs != 0 && theirs != mine).map(|(theirs, _)| theirs)
}

#[inline]
fn joined(waves: u32, me: u32, mask: u32) -> u32 {
    if waves & mask == 0 || waves & mask == me & mask || waves & mask == mask {
        return waves | me & mask;
    }
    let join = |theirs: u8| if theirs == 0 || theirs == me as u8 { me as u8 } else { SEVERAL };
    waves & !mask | u32::from_le_bytes(waves.to_le_bytes().map(join)) & mask
}

impl Problem {
    #[cold]
    fn describe(self, access: Access, offset: usize) -> String {
        let verb = access.verb();
        match self {
            Self::Unwritten => format!("it {verb} shared memory that nothing wrote, at offset {offset}"),
            Self::Race(other, theirs) => {
                let other = if other == SEVERAL { "another wave".into() } else { format!("wave {}", other - 1) };
                let theirs = theirs.verb();
                format!(
                    "a race: it {verb} offset {offset} of shared memory, which {other} {theirs}, with no barrier between"
                )
            }
        }
    }
}
