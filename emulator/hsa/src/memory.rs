//! Memory pools and copies. All memory is the host's, and the GPUs share one budget.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::sync::Mutex;
use std::thread;

use crate::agents::Agent;
use crate::signals::{Signal, wait_until};
use crate::system::ticks;
use crate::{Answer, Status, UserData, lock, succeed, visit};

pub(crate) const COPY_ENGINES: u32 = 2;
const CAPACITY: usize = 1 << 30;
const PAGE: usize = 4096;

// Attributes of a pool.
const SEGMENT: u32 = 0;
const GLOBAL_FLAGS: u32 = 1;
const SIZE: u32 = 2;
const GRANULE: u32 = 6;
const RECOMMENDED_GRANULE: u32 = 18;
/// The attribute of an agent and a pool that says whether the one can reach the other.
const ACCESS: u32 = 0;

const GLOBAL_SEGMENT: u32 = 0;
const GROUP_SEGMENT: u32 = 3;
const FOR_ARGUMENTS: u32 = 1;
const FINE_GRAINED: u32 = 2;
const COARSE_GRAINED: u32 = 4;

struct Pool {
    is_on_gpu: bool,
    segment: u32,
    flags: u32,
}

static POOLS: [Pool; 6] = [
    Pool { is_on_gpu: false, segment: GLOBAL_SEGMENT, flags: FINE_GRAINED },
    Pool { is_on_gpu: false, segment: GLOBAL_SEGMENT, flags: FINE_GRAINED | FOR_ARGUMENTS },
    Pool { is_on_gpu: false, segment: GLOBAL_SEGMENT, flags: COARSE_GRAINED },
    Pool { is_on_gpu: true, segment: GLOBAL_SEGMENT, flags: COARSE_GRAINED },
    Pool { is_on_gpu: true, segment: GLOBAL_SEGMENT, flags: FINE_GRAINED },
    Pool { is_on_gpu: true, segment: GROUP_SEGMENT, flags: 0 },
];

struct Block {
    layout: Layout,
    is_on_gpu: bool,
}

/// By address.
static BLOCKS: Mutex<BTreeMap<u64, Block>> = Mutex::new(BTreeMap::new());
/// Other memory that kernels may touch. The ranges may overlap.
static MAPPED: Mutex<Vec<Range<u64>>> = Mutex::new(Vec::new());

/// The bytes that the GPUs have left.
pub(crate) fn available() -> usize {
    let blocks = lock(&BLOCKS);
    CAPACITY.saturating_sub(blocks.values().filter(|block| block.is_on_gpu).map(|block| block.layout.size()).sum())
}

/// The range around an address that kernels may touch.
pub(crate) fn range_of(address: u64) -> Option<Range<u64>> {
    let block = lock(&BLOCKS).range(..=address).next_back().map(|(&at, block)| at..at + block.layout.size() as u64);
    let holds = |range: &Range<u64>| range.contains(&address);
    block.filter(holds).or_else(|| lock(&MAPPED).iter().filter(|&it| holds(it)).max_by_key(|it| it.end).cloned())
}

pub(crate) fn map(range: Range<u64>) {
    lock(&MAPPED).push(range);
}

pub(crate) fn unmap(start: u64) {
    let mut mapped = lock(&MAPPED);
    if let Some(index) = mapped.iter().position(|range| range.start == start) {
        mapped.remove(index);
    }
}

fn pointer(address: u64) -> *mut u8 {
    with_exposed_provenance_mut(address as usize)
}

succeed!(hsa_amd_agents_allow_access);

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_iterate_memory_pools(
    agent: &Agent,
    visitor: extern "C" fn(&'static Pool, UserData) -> Status,
    data: UserData,
) -> Status {
    visit(POOLS.iter().filter(|pool| pool.is_on_gpu == agent.emulator.is_some()), |pool| visitor(pool, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_get_info(pool: &Pool, attribute: u32, answer: Answer) -> Status {
    match attribute {
        SEGMENT => answer.give(pool.segment),
        GLOBAL_FLAGS => answer.give(pool.flags),
        SIZE => answer.give(if pool.segment == GROUP_SEGMENT { 64 << 10 } else { CAPACITY }),
        GRANULE | RECOMMENDED_GRANULE => answer.give(PAGE),
        _ => Status::INVALID_ARGUMENT,
    }
}

/// The CPU cannot reach a GPU's memory, so HIP has to copy as it does for a card.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_memory_pool_get_info(agent: &Agent, pool: &Pool, attribute: u32, answer: Answer) -> Status {
    answer.give(u32::from(attribute == ACCESS && (agent.emulator.is_some() || !pool.is_on_gpu)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_allocate(pool: &Pool, bytes: usize, _flags: u32, answer: Answer) -> Status {
    if bytes == 0 || bytes > if pool.is_on_gpu { available() } else { CAPACITY } {
        return Status::OUT_OF_RESOURCES;
    }
    let layout = Layout::from_size_align(bytes, PAGE).expect("the size is small").pad_to_align();
    // SAFETY: the size is not 0.
    let start = unsafe { alloc::alloc(layout) };
    if start.is_null() {
        return Status::OUT_OF_RESOURCES;
    }
    // A GPU's new memory holds anything, so it starts with NaNs. The rest of a large block costs nothing until used.
    let (byte, count) = if pool.is_on_gpu { (0xff, layout.size().min(1 << 20)) } else { (0, layout.size()) };
    // SAFETY: the block has at least so many bytes.
    unsafe { start.write_bytes(byte, count) };
    lock(&BLOCKS).insert(start.expose_provenance() as u64, Block { layout, is_on_gpu: pool.is_on_gpu });
    answer.give(start)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_free(address: u64) -> Status {
    let Some(block) = lock(&BLOCKS).remove(&address) else { return Status::INVALID_ARGUMENT };
    // SAFETY: it was allocated with this layout, and HIP gives it up.
    unsafe { alloc::dealloc(pointer(address), block.layout) };
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_lock_to_pool(
    address: u64,
    bytes: u64,
    _agents: usize,
    _agent_count: i32,
    _pool: &Pool,
    _flags: u32,
    answer: Answer,
) -> Status {
    map(address..address + bytes);
    answer.give(address)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_unlock(address: u64) -> Status {
    unmap(address);
    Status::SUCCESS
}

/// The struct starts with its size and the kind of memory, where 0 is unknown. HIP keeps its own records.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_pointer_info(_address: u64, [_, kind]: &mut [u32; 2]) -> Status {
    *kind = 0;
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_memory_copy(to: u64, from: u64, bytes: usize) -> Status {
    // SAFETY: HIP vouches for both ranges.
    unsafe { pointer(to).copy_from(pointer(from), bytes) };
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy(
    to: u64,
    _to_agent: &Agent,
    from: u64,
    _from_agent: &Agent,
    bytes: usize,
    earlier_count: u32,
    earlier: *const &'static Signal,
    completion: &'static Signal,
) -> Status {
    // SAFETY: HIP passes an array of that length.
    let earlier: Vec<_> = (0..earlier_count as usize).map(|index| unsafe { *earlier.add(index) }).collect();
    thread::spawn(move || {
        wait_until(|| earlier.iter().all(|signal| signal.value() == 0));
        let started = ticks();
        hsa_memory_copy(to, from, bytes);
        completion.complete(started);
    });
    Status::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_async_copy_on_engine(
    to: u64,
    to_agent: &Agent,
    from: u64,
    from_agent: &Agent,
    bytes: usize,
    earlier_count: u32,
    earlier: *const &'static Signal,
    completion: &'static Signal,
) -> Status {
    hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, earlier_count, earlier, completion)
}

/// A bit for each engine that is free.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_copy_engine_status(_to: &Agent, _from: &Agent, answer: Answer) -> Status {
    answer.give((1u32 << COPY_ENGINES) - 1)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_get_preferred_copy_engine(to: &Agent, from: &Agent, answer: Answer) -> Status {
    hsa_amd_memory_copy_engine_status(to, from, answer)
}
