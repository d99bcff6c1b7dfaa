//! The memory of the process, within the dispatch's bounds.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use super::Access;
use crate::dispatch::Run;

pub(crate) struct Global<'r> {
    run: &'r Run<'r>,
    /// The ranges that were last found, the latest first.
    recent: [Range<u64>; 8],
}

impl<'r> Global<'r> {
    pub(crate) fn new(run: &'r Run<'r>) -> Self {
        let mut recent = [const { 0..0 }; 8];
        if run.checks.bounds.is_none() {
            // A null pointer is never right, even where addresses are trusted.
            recent[0] = 4096..1 << 47;
        }
        Self { run, recent }
    }

    /// A pointer to `bytes` that the kernel may use.
    #[inline]
    pub(crate) fn pointer(&mut self, address: u64, bytes: usize, access: Access) -> Result<*mut u8, String> {
        if self.room(address) < bytes as u64 {
            return Err(self.out_of_bounds(address, bytes, access));
        }
        Ok(with_exposed_provenance_mut(address as usize))
    }

    /// How many bytes from `address` on the kernel may use.
    #[inline]
    pub(crate) fn room(&mut self, address: u64) -> u64 {
        if self.recent[0].contains(&address) { self.recent[0].end - address } else { self.look_up(address) }
    }

    /// Whether the address is in the kernel's arguments or its module, and so in no allocation.
    pub(crate) fn is_constant(&self, address: u64) -> bool {
        self.run.kernarg().contains(&address) || self.run.module.range().contains(&address)
    }

    fn look_up(&mut self, address: u64) -> u64 {
        if let Some(place) = self.recent.iter().position(|range| range.contains(&address)) {
            self.recent.swap(0, place);
        } else {
            let Some(range) = self.nearest(address).filter(|range| range.contains(&address)) else { return 0 };
            self.recent.rotate_right(1);
            self.recent[0] = range;
        }
        self.recent[0].end - address
    }

    fn nearest(&self, address: u64) -> Option<Range<u64>> {
        let own = [self.run.kernarg(), self.run.packet(), self.run.module.range()];
        own.into_iter().find(|range| range.contains(&address)).or_else(|| self.run.checks.bounds?(address))
    }

    #[cold]
    fn out_of_bounds(&self, address: u64, bytes: usize, access: Access) -> String {
        const NEAR: u64 = 1 << 20;
        let place = match self.nearest(address).filter(|range| address.saturating_sub(range.end) < NEAR) {
            Some(Range { start, end }) => {
                format!("offset {} of a buffer of {} bytes", address.wrapping_sub(start), end - start)
            }
            None => format!("{address:#x}, which is in none of its buffers"),
        };
        format!("out of bounds: it {} {bytes} bytes at {place}", access.verb())
    }
}
