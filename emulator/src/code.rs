//! A module's instructions, each decoded when a wave first reaches it.

use std::ops::Range;
use std::sync::OnceLock;

use crate::Emulator;
use crate::isa::{self, Action};
use crate::wave::Stop;

pub(crate) struct Instruction {
    pub action: Action,
    pub size: u64,
    pub text: String,
}

pub(crate) struct Code {
    pub emulator: Emulator,
    start: u64,
    /// A copy, which no kernel can overwrite.
    bytes: Vec<u8>,
    /// A place for each word.
    decoded: Vec<OnceLock<Box<Instruction>>>,
}

impl Code {
    pub(crate) fn new(emulator: &Emulator, start: u64, bytes: Vec<u8>) -> Self {
        let decoded = (0..bytes.len() / 4).map(|_| OnceLock::new()).collect();
        Self { emulator: emulator.clone(), start, bytes, decoded }
    }

    /// `None` if the address is outside the code.
    #[inline]
    pub(crate) fn at(&self, address: u64) -> Option<&Instruction> {
        let word = (address.wrapping_sub(self.start) / 4) as usize;
        Some(self.decoded.get(word)?.get_or_init(|| self.decode(4 * word)))
    }

    #[cold]
    fn decode(&self, offset: usize) -> Box<Instruction> {
        let (text, size, action) = self.bind(offset);
        let action = action.unwrap_or_else(|| Box::new(|_, _| Err(Stop::unknown("the emulator does not know it"))));
        Box::new(Instruction { action, size: size as u64, text })
    }

    fn bind(&self, offset: usize) -> (String, usize, Option<Action>) {
        let word = u32::from_le_bytes(std::array::from_fn(|byte| self.bytes[offset + byte]));
        match self.emulator.disassembler.line(&self.bytes, offset) {
            Some(line) => {
                let action = isa::bind(&line.text, word, self.emulator.architecture.generation);
                (line.text, line.size, action)
            }
            None => (format!(".long {word:#010x}"), 4, None),
        }
    }

    /// The text of each instruction at these addresses that the emulator could not run.
    pub(crate) fn unknown_within(&self, addresses: Range<u64>) -> Vec<String> {
        let mut offset = addresses.start.wrapping_sub(self.start) as usize;
        let end = (addresses.end.wrapping_sub(self.start) as usize).min(self.bytes.len());
        let mut unknown = Vec::new();
        while offset.saturating_add(4) <= end {
            let (text, size, action) = self.bind(offset);
            if action.is_none() {
                unknown.push(text);
            }
            offset += size;
        }
        unknown
    }
}
