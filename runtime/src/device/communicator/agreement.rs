//! `OPARG_CHECK_COLLECTIVES=1`: before each transfer, each rank tells those that it sends to what it is about to do.

use oparg_tensor::internal::binding;
use oparg_tensor::{DataType, Error, Geometry, Result};

use super::transfer::{Engine, Message, Pattern, Transfer};
use crate::Device;
use crate::driver::{Direction, Handle};

const CLAIM_BYTES: usize = 256;

/// A call in words, such as `all_reduce of f32 [2, 3] by sum`, each with another rank.
#[derive(Default)]
pub struct Claims {
    /// What this rank tells others.
    pub told: Vec<(usize, String)>,
    /// What it must hear from them.
    pub expected: Vec<(usize, String)>,
}

fn padded(claim: &str) -> impl Iterator<Item = u8> {
    claim.bytes().chain(std::iter::repeat(0)).take(CLAIM_BYTES)
}

fn messages(claims: &[(usize, String)]) -> Vec<Message> {
    let message = |(at, &(peer, _)): (usize, &_)| Message { peer, start: at * CLAIM_BYTES, bytes: CLAIM_BYTES };
    claims.iter().enumerate().map(message).collect()
}

impl Claims {
    /// Trades them with the other ranks, and waits. Under a capture it does nothing.
    #[cold]
    pub(super) fn check(&self, engine: &dyn Engine, device: Device, rank: usize, stream: Handle) -> Result<()> {
        let driver = device.driver();
        if self.told.is_empty() && self.expected.is_empty() || driver.is_capturing(stream)? {
            return Ok(());
        }
        let mut bytes: Vec<u8> = self.told.iter().flat_map(|(_, claim)| padded(claim)).collect();
        let (input_bytes, output_bytes) = (bytes.len(), self.expected.len() * CLAIM_BYTES);
        bytes.resize(input_bytes + output_bytes, 0);
        let block = device.uninitialized(Geometry::contiguous(DataType::U8, &[bytes.len()])?)?;
        let (start, host) = (binding(&block).start, bytes.as_mut_ptr().expose_provenance() as u64);
        let pattern =
            Pattern::Exchange { sends: messages(&self.told).into(), receives: messages(&self.expected).into() };
        let transfer = Transfer { pattern, input_bytes, output_bytes };
        // SAFETY: both buffers have room for all claims, and outlive the wait.
        let queued = unsafe {
            driver
                .copy(start, host, bytes.len(), Direction::ToDevice, stream)
                .and_then(|()| engine.run(&transfer, start, start + input_bytes as u64, stream.0))
                .and_then(|()| driver.copy(host, start, bytes.len(), Direction::ToHost, stream))
        };
        queued.and(driver.synchronize(stream))?;
        for ((peer, expected), heard) in self.expected.iter().zip(bytes[input_bytes..].chunks(CLAIM_BYTES)) {
            if !padded(expected).eq(heard.iter().copied()) {
                let heard = String::from_utf8_lossy(heard);
                return Err(Error::invalid(format!(
                    "the ranks disagree: rank {rank} expects {expected}, but rank {peer} has {}",
                    heard.trim_end_matches('\0')
                )));
            }
        }
        Ok(())
    }
}
