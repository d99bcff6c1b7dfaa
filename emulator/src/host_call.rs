//! The host's side of the device library's calls, by which a kernel prints.
//!
//! A wave pops a packet from a stack of free ones, fills eight words for each lane, pushes it on a stack of ready
//! ones, and sleeps until the host clears its flag. A long message takes several packets.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::launch::addresses;
use crate::wave::lanes;
use crate::{lock, printf};

/// A wave holds its packet only during its turn, so a few serve any grid.
const PACKETS: usize = 128;
const PRINT_SERVICE: u32 = 2;

// Where each part is, in words. The first six are the addresses of the headers, the payloads and the doorbell, the
// tops of the two stacks, and the mask that takes a packet's number from such a top.
const READY_STACK: usize = 4;
const DOORBELL: usize = 8;
const HEADERS: usize = 16;
/// The next packet on its stack, the active lanes, and the service with the flag above it.
const HEADER_SIZE: usize = 3;
const PAYLOADS: usize = HEADERS + PACKETS * HEADER_SIZE;
const PAYLOAD_SIZE: usize = 64 * 8;

pub(crate) struct HostCalls {
    words: Vec<AtomicU64>,
    messages: Mutex<Messages>,
}

#[derive(Default)]
struct Messages {
    unfinished: HashMap<u64, Vec<u64>>,
    begun: u64,
}

impl HostCalls {
    pub(crate) fn new() -> Self {
        let words: Vec<_> = (0..PAYLOADS + PACKETS * PAYLOAD_SIZE).map(|_| AtomicU64::new(0)).collect();
        let address = |word: usize| addresses(&words).start + 8 * word as u64;
        let last = PACKETS as u64 - 1;
        for (word, value) in words.iter().zip([address(HEADERS), address(PAYLOADS), address(DOORBELL), last, 0, last]) {
            word.store(value, SeqCst);
        }
        // Zero ends a stack, so the first packet goes by a number that only the mask turns into zero.
        for packet in 1..PACKETS {
            let next = if packet == 1 { PACKETS } else { packet - 1 };
            words[HEADERS + packet * HEADER_SIZE].store(next as u64, SeqCst);
        }
        Self { words, messages: Mutex::default() }
    }

    pub(crate) fn range(&self) -> Range<u64> {
        addresses(&self.words)
    }

    /// Answers the packets that are ready, oldest first, and says whether there were any.
    pub(crate) fn serve(&self) -> bool {
        let mut messages = lock(&self.messages);
        let mut ready = Vec::new();
        let mut top = self.words[READY_STACK].swap(0, SeqCst);
        while top != 0 && ready.len() < PACKETS {
            let packet = top as usize % PACKETS;
            ready.push(packet);
            top = self.words[HEADERS + packet * HEADER_SIZE].load(SeqCst);
        }
        for &packet in ready.iter().rev() {
            let header = &self.words[HEADERS + packet * HEADER_SIZE..];
            let service = header[2].load(SeqCst) as u32;
            for lane in lanes(header[1].load(SeqCst)) {
                let payload = &self.words[PAYLOADS + packet * PAYLOAD_SIZE + 8 * lane..][..8];
                // Any other service, such as `malloc`'s, gets a zero, which means failure.
                let reply = if service == PRINT_SERVICE { messages.append(payload) } else { 0 };
                payload[0].store(reply, SeqCst);
            }
            header[2].store(service.into(), SeqCst);
        }
        !ready.is_empty()
    }
}

impl Messages {
    /// The first word has a bit for a message's start, one for its end, a count of words, and the message's number.
    /// The reply is that word for the next part, or what `printf` returns.
    fn append(&mut self, payload: &[AtomicU64]) -> u64 {
        let control = payload[0].load(SeqCst);
        let (begins, ends, count) = (control & 1 != 0, control & 2 != 0, (control >> 5 & 7) as usize);
        self.begun += u64::from(begins);
        let number = if begins { self.begun } else { control >> 8 };
        let mut message = self.unfinished.remove(&number).unwrap_or_default();
        message.extend(payload[1..=count].iter().map(|word| word.load(SeqCst)));
        if !ends {
            self.unfinished.insert(number, message);
            return number << 8;
        }
        let Some((&stream, rest)) = message.split_first() else { return 0 };
        let text = printf::format(rest);
        // A closed stream is no fault of the kernel.
        drop(if stream & 1 == 1 { std::io::stderr().write_all(&text) } else { std::io::stdout().write_all(&text) });
        text.len() as u64
    }
}
