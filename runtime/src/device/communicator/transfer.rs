//! What an engine is asked to do, in bytes.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use oparg_tensor::{DataType, Result};

/// How the ranks' elements are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    /// Only on a GPU.
    Average,
}

impl Reduction {
    /// Libraries of ops pass one by its place here, so append only.
    pub const ALL: [Self; 5] = [Self::Sum, Self::Product, Self::Min, Self::Max, Self::Average];

    /// As `torch.distributed` has it.
    pub fn name(self) -> &'static str {
        ["sum", "product", "min", "max", "avg"][self as usize]
    }
}

/// Some bytes of the input that go to a rank, or of the output that come from one. Libraries of ops pass it too.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Message {
    pub peer: usize,
    pub start: usize,
    pub bytes: usize,
}

impl Message {
    /// Where its bytes are.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.bytes
    }
}

/// Who gets what.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "they are named as in MPI and NCCL")]
pub enum Pattern<'p> {
    AllReduce(DataType, Reduction),
    ReduceScatter(DataType, Reduction),
    AllGather,
    /// Only the root has an input.
    Broadcast {
        root: usize,
    },
    /// All at once, with at most one message to each rank and one from it.
    Exchange {
        sends: Cow<'p, [Message]>,
        receives: Cow<'p, [Message]>,
    },
}

/// One rank's part in a collective.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it")]
pub struct Transfer<'t> {
    pub pattern: Pattern<'t>,
    pub input_bytes: usize,
    pub output_bytes: usize,
}

/// What moves a device's memory between ranks.
pub trait Engine: Send + Sync {
    /// Queues a transfer that is not empty. On a host device it is done when this returns.
    ///
    /// # Safety
    /// The stream and both ranges are the device's, and stay valid until the stream has passed. The ranges are apart
    /// or, for an all-reduce or a broadcast, the same. The messages lie inside them.
    unsafe fn run(&self, transfer: &Transfer<'_>, input: u64, output: u64, stream: usize) -> Result<()>;
}

/// What moves the host's memory between ranks.
pub trait HostEngine: Send + Sync {
    /// Does a transfer, but for a rank's message to itself. A root's input is in `output` already.
    ///
    /// # Safety
    /// Both buffers are aligned for any dtype, and have the transfer's sizes. After an error they must stay valid and
    /// unused for ever, since unfinished work cannot be taken back.
    unsafe fn run(&self, transfer: &Transfer<'_>, input: &mut [u8], output: &mut [u8], timeout: Duration)
    -> Result<()>;
}
