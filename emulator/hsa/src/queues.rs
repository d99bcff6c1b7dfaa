//! Rings of packets, each worked through by a thread of its own.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::{process, thread};

use oparg_emulator::{Checks, Dispatch, ErrorKind};

use crate::executables::module_at;
use crate::signals::{Condition, Signal, announce_change, wait_until};
use crate::system::ticks;
use crate::{Answer, Status, UserData, memory, succeed};

const COOPERATIVE_QUEUE: u32 = 2;

// The low byte of a packet's header.
const VENDOR_PACKET: u8 = 0;
const NO_PACKET: u8 = 1;
const KERNEL_PACKET: u8 = 2;
const BARRIER_PACKET: u8 = 3;

/// One place in a ring. HIP writes the header last, which hands the packet over.
#[repr(C, align(64))]
struct Slot {
    header: AtomicU16,
    rest: UnsafeCell<[u8; 62]>,
}

// SAFETY: the header says whether HIP or the queue's thread has the rest.
unsafe impl Sync for Slot {}

#[repr(C)]
struct KernelPacket {
    _header: [u16; 2],
    block: [u16; 3],
    grid: [u32; 3],
    private_size: u32,
    shared_size: u32,
    descriptor: u64,
    arguments: u64,
}

/// Waits until its signals are 0.
#[repr(C)]
struct BarrierPacket {
    _header: u64,
    signals: [Option<&'static Signal>; 5],
}

/// Waits for a condition. It is the only packet of AMD's own that HIP sends.
#[repr(C)]
struct ValuePacket {
    _header: u64,
    signal: Option<&'static Signal>,
    bound: i64,
    mask: i64,
    condition: Condition,
}

#[repr(C)]
struct AnyPacket {
    _body: [u64; 7],
    completion: Option<&'static Signal>,
}

impl Slot {
    fn kind(&self) -> u8 {
        self.header.load(SeqCst) as u8
    }

    /// # Safety
    /// The slot holds a packet of this type.
    unsafe fn read<Packet>(&self) -> Packet {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::from_ref(self).cast::<Packet>().read() }
    }
}

/// It starts as `hsa_queue_t` does.
#[repr(C)]
struct Queue {
    kind: u32,
    _features: u32,
    first_slot: &'static Slot,
    /// The number of the last packet that HIP has announced.
    doorbell: &'static Signal,
    size: u32,
    _id: u64,
    slots: &'static [Slot],
    read: AtomicU64,
    written: AtomicU64,
    is_closed: AtomicBool,
}

type OnError = extern "C" fn(Status, &Queue, UserData);

impl Queue {
    fn serve(&self, on_error: Option<OnError>, data: UserData) {
        for (number, slot) in (0..).zip(self.slots.iter().cycle()) {
            let is_there = || self.doorbell.value() >= number && slot.kind() != NO_PACKET;
            wait_until(|| is_there() || self.is_closed.load(SeqCst));
            if !is_there() {
                return;
            }
            let started = ticks();
            if let Err(status) = self.run(slot) {
                return on_error.into_iter().for_each(|report| report(status, self, data));
            }
            // SAFETY: every kind of packet ends so.
            let completion = unsafe { slot.read::<AnyPacket>() }.completion;
            slot.header.store(NO_PACKET.into(), SeqCst);
            self.read.fetch_add(1, SeqCst);
            completion.into_iter().for_each(|signal| signal.complete(started));
        }
    }

    fn run(&self, slot: &Slot) -> Result<(), Status> {
        match slot.kind() {
            // SAFETY: the header gives the type.
            KERNEL_PACKET => return self.launch(&unsafe { slot.read() }),
            BARRIER_PACKET => {
                // SAFETY: as above.
                let BarrierPacket { signals, .. } = unsafe { slot.read() };
                signals.iter().flatten().for_each(|signal| wait_until(|| signal.value() == 0));
            }
            VENDOR_PACKET => {
                // SAFETY: as above.
                let ValuePacket { signal, bound, mask, condition, .. } = unsafe { slot.read() };
                wait_until(|| signal.is_none_or(|signal| condition.holds(signal.value() & mask, bound)));
            }
            _ => return Err(Status::INVALID_ARGUMENT),
        }
        Ok(())
    }

    fn launch(&self, packet: &KernelPacket) -> Result<(), Status> {
        let module = module_at(packet.descriptor).ok_or(Status::INVALID_CODE_OBJECT)?;
        let dispatch = Dispatch {
            descriptor: packet.descriptor,
            kernarg: packet.arguments,
            grid: packet.grid.map(u64::from),
            block: packet.block.map(u32::from),
            shared_size: packet.shared_size,
            private_size: packet.private_size,
            cooperative: self.kind == COOPERATIVE_QUEUE,
        };
        let checks = Checks { bounds: Some(&memory::range_of), shared: false, threads: 1 };
        // SAFETY: HIP made the packet, and the kernel is kept to memory that HIP gave the GPUs.
        let Err(error) = (unsafe { module.dispatch(&dispatch, &checks) }) else { return Ok(()) };
        eprintln!("emulated GPU: {error}");
        // The real library ends the process at a bad address, and leaves a trap to HIP.
        if error.kind() == ErrorKind::Trap { Err(Status::EXCEPTION) } else { process::abort() }
    }
}

succeed!(hsa_amd_queue_set_priority);

/// A queue is never freed, since its thread may outlast it.
#[unsafe(no_mangle)]
extern "C" fn hsa_queue_create(
    _agent: usize,
    size: u32,
    kind: u32,
    on_error: Option<OnError>,
    data: UserData,
    _private_size: u32,
    _shared_size: u32,
    answer: Answer,
) -> Status {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let empty = |_| Slot { header: AtomicU16::new(NO_PACKET.into()), rest: UnsafeCell::new([0; _]) };
    let slots: &[Slot] = (0..size).map(empty).collect::<Vec<_>>().leak();
    let queue: &Queue = Box::leak(Box::new(Queue {
        kind,
        _features: 1,
        first_slot: &slots[0],
        doorbell: Signal::doorbell(),
        size,
        _id: NEXT_ID.fetch_add(1, SeqCst),
        slots,
        read: AtomicU64::new(0),
        written: AtomicU64::new(0),
        is_closed: AtomicBool::new(false),
    }));
    thread::spawn(move || queue.serve(on_error, data));
    answer.give(queue)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_destroy(queue: &Queue) -> Status {
    queue.is_closed.store(true, SeqCst);
    announce_change();
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_add_write_index_screlease(queue: &Queue, count: u64) -> u64 {
    queue.written.fetch_add(count, SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_write_index_relaxed(queue: &Queue) -> u64 {
    queue.written.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_relaxed(queue: &Queue) -> u64 {
    queue.read.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_load_read_index_scacquire(queue: &Queue) -> u64 {
    queue.read.load(SeqCst)
}
