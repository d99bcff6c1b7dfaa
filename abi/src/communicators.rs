//! A library of ops has a runtime of its own, which knows nothing of its loader's communicators. So the loader lends it
//! two functions, through a third table that earlier releases lack.

use std::ffi::c_char;
use std::ptr::null;

use oparg_runtime::internal::collective::{self, Engine, Lent, Message, Pattern, Reduction, Transfer};
use oparg_tensor::{DataType, Error, Result};

use crate::export::device_named;
use crate::pointers::{items, text};
use crate::status::{Status, guard, last_error, result_of};
use crate::values::dtype_of;

/// What the entry point is given to ask for this table.
pub(crate) const VERSION: u32 = 0x434f_0001;

/// None of the structs here ever changes.
#[repr(C)]
pub(crate) struct BorrowerTable {
    pub version: u32,
    pub borrow_from: extern "C" fn(&'static Lender),
}

#[repr(C)]
pub(crate) struct Lender {
    describe: extern "C" fn(i64, &mut Description) -> Status,
    /// Takes a handle, a transfer, the addresses of its input and output, and a stream.
    run: unsafe extern "C" fn(i64, &FlatTransfer, u64, u64, usize) -> Status,
    last_error: extern "C" fn() -> *const c_char,
}

#[repr(C)]
struct Description {
    rank: usize,
    size: usize,
    /// The device's name, which lasts for ever and has no NUL at its end.
    device: *const u8,
    device_bytes: usize,
}

#[repr(C)]
struct FlatTransfer {
    pattern: u32,
    dtype: i32,
    reduction: usize,
    root: usize,
    input_bytes: usize,
    output_bytes: usize,
    sends: *const Message,
    send_count: usize,
    receives: *const Message,
    receive_count: usize,
}

const ALL_REDUCE: u32 = 0;
const REDUCE_SCATTER: u32 = 1;
const ALL_GATHER: u32 = 2;
const BROADCAST: u32 = 3;
const EXCHANGE: u32 = 4;

pub(crate) static TABLE: BorrowerTable = BorrowerTable { version: VERSION, borrow_from };
pub(crate) static LENDER: Lender = Lender { describe, run, last_error };

impl FlatTransfer {
    fn of(transfer: &Transfer<'_>) -> Self {
        let plain = |pattern| Self {
            pattern,
            dtype: DataType::U8 as i32,
            reduction: 0,
            root: 0,
            input_bytes: transfer.input_bytes,
            output_bytes: transfer.output_bytes,
            sends: null(),
            send_count: 0,
            receives: null(),
            receive_count: 0,
        };
        let reducing = |pattern, dtype, by| Self { dtype: dtype as i32, reduction: by as usize, ..plain(pattern) };
        match transfer.pattern {
            Pattern::AllReduce(dtype, reduction) => reducing(ALL_REDUCE, dtype, reduction),
            Pattern::ReduceScatter(dtype, reduction) => reducing(REDUCE_SCATTER, dtype, reduction),
            Pattern::AllGather => plain(ALL_GATHER),
            Pattern::Broadcast { root } => Self { root, ..plain(BROADCAST) },
            Pattern::Exchange { ref sends, ref receives } => Self {
                sends: sends.as_ptr(),
                send_count: sends.len(),
                receives: receives.as_ptr(),
                receive_count: receives.len(),
                ..plain(EXCHANGE)
            },
        }
    }

    /// # Safety
    /// Its lists are still alive.
    unsafe fn transfer(&self) -> Result<Transfer<'_>> {
        let unknown = || Error::invalid("the library asks for a collective that this oparg does not know");
        let (dtype, &reduction) = (dtype_of(self.dtype)?, Reduction::ALL.get(self.reduction).ok_or_else(unknown)?);
        let pattern = match self.pattern {
            ALL_REDUCE => Pattern::AllReduce(dtype, reduction),
            REDUCE_SCATTER => Pattern::ReduceScatter(dtype, reduction),
            ALL_GATHER => Pattern::AllGather,
            BROADCAST => Pattern::Broadcast { root: self.root },
            // SAFETY: the caller's promise.
            EXCHANGE => unsafe {
                let sends = items(self.sends, self.send_count, "sends")?.into();
                Pattern::Exchange { sends, receives: items(self.receives, self.receive_count, "receives")?.into() }
            },
            _ => return Err(unknown()),
        };
        Ok(Transfer { pattern, input_bytes: self.input_bytes, output_bytes: self.output_bytes })
    }
}

extern "C" fn describe(handle: i64, description: &mut Description) -> Status {
    guard(|| {
        let communicator = collective::find(handle)?;
        let (rank, size, name) = (communicator.rank(), communicator.size(), communicator.device().name());
        *description = Description { rank, size, device: name.as_ptr(), device_bytes: name.len() };
        Ok(())
    })
}

/// # Safety
/// As for [`Engine::run`].
unsafe extern "C" fn run(handle: i64, transfer: &FlatTransfer, input: u64, output: u64, stream: usize) -> Status {
    // SAFETY: the caller's promise.
    guard(|| unsafe { collective::run(handle, &transfer.transfer()?, [input, output], stream) })
}

extern "C" fn borrow_from(lender: &'static Lender) {
    collective::borrow_from(move |handle| Borrowed { lender, handle }.describe());
}

/// The engine of a loader's communicator, as its library sees it.
struct Borrowed {
    lender: &'static Lender,
    handle: i64,
}

impl Borrowed {
    fn check(&self, status: Status) -> Result<()> {
        // SAFETY: the loader gives a C string that lasts until its next failure.
        result_of(status, || unsafe { text((self.lender.last_error)(), "error") }.unwrap_or_default().into())
    }

    fn describe(self) -> Result<Lent> {
        let mut description = Description { rank: 0, size: 0, device: null(), device_bytes: 0 };
        self.check((self.lender.describe)(self.handle, &mut description))?;
        // SAFETY: the name lasts for ever.
        let name = String::from_utf8_lossy(unsafe { items(description.device, description.device_bytes, "device") }?);
        Ok((device_named(&name)?, description.rank, description.size, Box::new(self)))
    }
}

impl Engine for Borrowed {
    unsafe fn run(&self, transfer: &Transfer<'_>, input: u64, output: u64, stream: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.check(unsafe { (self.lender.run)(self.handle, &FlatTransfer::of(transfer), input, output, stream) })
    }
}
