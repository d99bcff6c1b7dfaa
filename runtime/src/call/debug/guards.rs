//! Poison in each new temporary, and guard bytes on both sides of it.

use oparg_tensor::{Error, ErrorKind, Result};

use super::Execution;
use crate::driver::Direction;
use crate::plan::{Place, Temporary};

/// On each side. It keeps the workspace's alignment.
pub(super) const BYTES: usize = 4096;
/// NaN in nearly every float type, and -1 as an index.
const POISON: u8 = 0xff;
/// Unlike the poison, which a stray kernel may well be copying.
const GUARD: u8 = 0xfe;

/// The temporaries that hold memory during a step, each with its number and address.
pub(super) fn live<'e>(
    execution: &Execution<'e>,
    step: usize,
) -> impl Iterator<Item = (u32, &'e Temporary, u64)> + use<'e> {
    let workspace = execution.site.workspace;
    (0..).zip(&execution.plan.temporaries).filter_map(move |(index, temporary)| {
        let (first, last) = temporary.steps.filter(|_| temporary.bytes > 0)?;
        (first..=last).contains(&step).then(|| (index, temporary, workspace + temporary.offset as u64))
    })
}

/// Poisons and guards the temporaries that this step is the first to use.
///
/// # Safety
/// The plan was placed with guards, and the workspace fits it.
pub(super) unsafe fn prepare(execution: &Execution<'_>, step: usize) -> Result<()> {
    const CHUNK: usize = 4 << 20;
    let fill = |address: u64, bytes: usize, value: u8| {
        let chunk = vec![value; bytes.min(CHUNK)];
        (0..bytes).step_by(CHUNK).try_for_each(|done| {
            let (from, len) = (chunk.as_ptr().expose_provenance() as u64, CHUNK.min(bytes - done));
            // SAFETY: the range is a temporary or one of its guards, and the chunk has `len` bytes.
            unsafe { execution.copy(address + done as u64, from, len, Direction::ToDevice) }
        })
    };
    let mut born = live(execution, step).filter(|(_, temporary, _)| temporary.steps.is_some_and(|(at, _)| at == step));
    born.try_for_each(|(_, temporary, address)| {
        fill(address - BYTES as u64, BYTES, GUARD)?;
        fill(address, temporary.bytes, POISON)?;
        fill(address + temporary.bytes as u64, BYTES, GUARD)
    })
}

/// Fails if this step wrote on the guard of any live temporary.
///
/// # Safety
/// As for [`prepare`].
pub(super) unsafe fn check(execution: &Execution<'_>, step: usize) -> Result<()> {
    let mut guard = [0; BYTES];
    for (index, temporary, address) in live(execution, step) {
        let size = temporary.bytes as i64;
        for (side, start) in [("past the end", size), ("before the start", -(BYTES as i64))] {
            // SAFETY: the range is a guard.
            unsafe { execution.read(address.wrapping_add_signed(start), &mut guard) }?;
            let mut changed = (start..).zip(guard).filter(|&(_, byte)| byte != GUARD).map(|(at, _)| at);
            let (Some(first), Some(holds)) = (changed.next(), execution.plan.base_geometry(Place::Temporary(index)))
            else {
                continue;
            };
            let last = changed.last().unwrap_or(first);
            let message =
                format!("it wrote {side} of temporary {index} ({holds}, {size} bytes), at bytes {first} to {last}");
            return Err(Error::new(ErrorKind::InvalidLaunch, message));
        }
    }
    Ok(())
}
