//! Transfers on the host go through buffers of their own. So no tensor is written after a timeout, and other threads
//! can use the device while this one waits for its peers.

use std::sync::{Arc, Mutex};

use oparg_tensor::Result;

use super::health::Health;
use super::transfer::{Engine, HostEngine, Pattern, Transfer};
use crate::driver::host;
use crate::{Device, lock};

pub(super) struct Staged {
    device: Device,
    rank: usize,
    health: Arc<Health>,
    engine: Box<dyn HostEngine>,
    /// Room for an input and an output, from the last call.
    spare: Mutex<Vec<u64>>,
}

impl Staged {
    pub(super) fn new(device: Device, rank: usize, health: Arc<Health>, engine: Box<dyn HostEngine>) -> Self {
        Self { device, rank, health, engine, spare: Mutex::default() }
    }

    /// # Safety
    /// Both ranges are valid and apart.
    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize) -> Result<()> {
        let mut copy = || {
            // SAFETY: the caller's promise, and the device's lock is held.
            unsafe { to.copy_from_nonoverlapping(from, bytes) };
            Ok(())
        };
        match bytes {
            0 => Ok(()),
            // It is within a step of a library of ops.
            _ if host::is_entered() => copy(),
            _ => self.device.driver().enter(&mut copy),
        }
    }
}

impl Engine for Staged {
    unsafe fn run(&self, transfer: &Transfer<'_>, input: u64, output: u64, _: usize) -> Result<()> {
        let &Transfer { input_bytes, output_bytes, .. } = transfer;
        let mut buffer = std::mem::take(&mut *lock(&self.spare));
        let output_start = input_bytes.next_multiple_of(size_of::<u64>());
        buffer.resize(buffer.len().max((output_start + output_bytes).div_ceil(size_of::<u64>())), 0);
        let (sent, received) = bytemuck::cast_slice_mut::<_, u8>(&mut buffer).split_at_mut(output_start);
        let (sent, received) = (&mut sent[..input_bytes], &mut received[..output_bytes]);

        // SAFETY: the caller vouches for the input.
        unsafe { self.copy(sent.as_mut_ptr(), std::ptr::with_exposed_provenance(input as usize), input_bytes) }?;
        match &transfer.pattern {
            Pattern::Broadcast { root } if *root == self.rank => received.copy_from_slice(sent),
            Pattern::Exchange { sends, receives } => {
                let own = [sends, receives].map(|list| list.iter().find(|message| message.peer == self.rank));
                if let [Some(from), Some(to)] = own {
                    received[to.range()].copy_from_slice(&sent[from.range()]);
                }
            }
            _ => {}
        }
        // SAFETY: the buffers are aligned and of these sizes, and are leaked after an error.
        if let Err(error) = unsafe { self.engine.run(transfer, sent, received, self.health.timeout()) } {
            std::mem::forget(buffer);
            return Err(error);
        }
        // SAFETY: the caller vouches for the output.
        unsafe { self.copy(std::ptr::with_exposed_provenance_mut(output as usize), received.as_ptr(), output_bytes) }?;
        *lock(&self.spare) = buffer;
        Ok(())
    }
}
