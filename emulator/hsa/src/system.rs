//! Starting, ending, and what holds for the whole machine.

use std::ffi::c_char;
use std::sync::LazyLock;
use std::time::Instant;

use crate::{Answer, Status, handlers, succeed};

pub(crate) const TICKS_PER_SECOND: u64 = 1_000_000_000;

const TIMESTAMP: u32 = 2;
const TIMESTAMP_FREQUENCY: u32 = 3;
const SVM_SUPPORTED: u32 = 0x201;
const XNACK_ENABLED: u32 = 0x206;

succeed!(hsa_amd_enable_logging hsa_amd_register_system_event_handler);

#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> Status {
    // At exit ROCm 6.3 deletes its devices without waiting for its handlers, which use them. The real library does
    // nothing about that, but the tests keep every core busy, which makes the handlers late.
    // SAFETY: it may run at any time. HIP's destructors were registered when it was loaded, and so run later.
    unsafe { libc::atexit(handlers::call_those_due) };
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_shut_down() -> Status {
    handlers::forget_all();
    Status::SUCCESS
}

/// HIP takes 0 for no time at all.
pub(crate) fn ticks() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    TICKS_PER_SECOND + START.elapsed().as_nanos() as u64
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_info(attribute: u32, answer: Answer) -> Status {
    match attribute {
        TIMESTAMP => answer.give(ticks()),
        TIMESTAMP_FREQUENCY => answer.give(TICKS_PER_SECOND),
        // Each asks for a way of sharing or mapping memory.
        SVM_SUPPORTED..=XNACK_ENABLED => answer.give(false),
        _ => Status::INVALID_ARGUMENT,
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_status_string(status: Status, answer: Answer) -> Status {
    let text = if status == Status::EXCEPTION { c"a kernel raised an exception" } else { c"the emulator refused" };
    answer.give::<*const c_char>(text.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_extension_supported(_extension: u16, _major: u16, _minor: u16, answer: Answer) -> Status {
    answer.give(false)
}

/// HIP asks only for the loader's table, and uses only its first function.
#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_major_extension_table(
    _extension: u16,
    _major: u16,
    _size: usize,
    table: Answer,
) -> Status {
    extern "C" fn host_address(device_address: u64, answer: Answer) -> Status {
        answer.give(device_address)
    }
    table.give(host_address as extern "C" fn(u64, Answer) -> Status)
}
