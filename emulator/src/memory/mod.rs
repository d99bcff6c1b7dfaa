//! The memory that a workgroup sees, and the checks on it.

mod global;
mod shared;

pub(crate) use self::global::Global;
pub(crate) use self::shared::Shared;

/// Flat addresses of shared and of scratch memory start here, above any address of the process.
pub(crate) const SHARED_BASE: u64 = 1 << 48;
pub(crate) const PRIVATE_BASE: u64 = 2 << 48;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Atomic,
    CompareAndSwap,
}

impl Access {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Atomic | Self::CompareAndSwap => "updates",
        }
    }
}

/// The bytes at `offset` of a lane's scratch memory, or of shared memory, if they are within its `size`.
pub(crate) fn within(offset: u32, bytes: usize, size: usize, access: Access, memory: &str) -> Result<usize, String> {
    if offset as usize + bytes <= size {
        return Ok(offset as usize);
    }
    let (verb, offset) = (access.verb(), offset as i32);
    Err(format!("out of bounds: it {verb} {bytes} bytes at offset {offset} of {memory} memory, which has {size}"))
}
