//! The CPU and the GPUs, and their properties.

use std::env;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;

use oparg_emulator::Emulator;

use crate::system::TICKS_PER_SECOND;
use crate::{Answer, Status, UserData, memory, succeed, visit};

/// Few, since planners size their grids by it.
const COMPUTE_UNITS: u32 = 12;

const NAME: u32 = 0;
const PROFILE: u32 = 4;
const WAVEFRONT_SIZE: u32 = 6;
const WORKGROUP_MAX_DIM: u32 = 7;
const WORKGROUP_MAX_SIZE: u32 = 8;
const GRID_MAX_DIM: u32 = 9;
const QUEUE_MAX_SIZE: u32 = 14;
const DEVICE: u32 = 17;
const CACHE_SIZE: u32 = 18;
const EXTENSIONS: u32 = 20;
const VERSION_MAJOR: u32 = 21;
const VERSION_MINOR: u32 = 22;
const CHIP_ID: u32 = 0xA000;
const CACHELINE_SIZE: u32 = 0xA001;
const COMPUTE_UNIT_COUNT: u32 = 0xA002;
const MAX_CLOCK_FREQUENCY: u32 = 0xA003;
const DRIVER_NODE_ID: u32 = 0xA004;
const BDFID: u32 = 0xA006;
const MEMORY_WIDTH: u32 = 0xA007;
const MEMORY_MAX_FREQUENCY: u32 = 0xA008;
const PRODUCT_NAME: u32 = 0xA009;
const MAX_WAVES_PER_CU: u32 = 0xA00A;
const NUM_SIMDS_PER_CU: u32 = 0xA00B;
const HDP_FLUSH: u32 = 0xA00E;
const DOMAIN: u32 = 0xA00F;
const COOPERATIVE_QUEUES: u32 = 0xA010;
const UUID: u32 = 0xA011;
const ASIC_REVISION: u32 = 0xA012;
const SVM_DIRECT_HOST_ACCESS: u32 = 0xA013;
const COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xA014;
const MEMORY_AVAIL: u32 = 0xA015;
const TIMESTAMP_FREQUENCY: u32 = 0xA016;
const NUM_SDMA_ENG: u32 = 0xA10A;
const NUM_SDMA_XGMI_ENG: u32 = 0xA10B;
const NUM_XCC: u32 = 0xA111;
const MEMORY_PROPERTIES: u32 = 0xA114;
const SCRATCH_LIMIT_MAX: u32 = 0xA116;
const SCRATCH_LIMIT_CURRENT: u32 = 0xA117;

const ISA_NAME_LENGTH: u32 = 0;
const ISA_NAME: u32 = 1;

/// A GPU's handle also serves for its one instruction set.
pub(crate) struct Agent {
    number: u32,
    /// An architecture with its features.
    target: String,
    /// The CPU has none.
    pub emulator: Option<Emulator>,
}

static AGENTS: LazyLock<Vec<Agent>> = LazyLock::new(|| {
    let comgr = env::var_os("OPARG_HSA_COMGR").expect("OPARG_HSA_COMGR names comgr's file");
    let mut agents = vec![Agent { number: 0, target: "CPU".into(), emulator: None }];
    for (number, target) in (1..).zip(env::var("OPARG_HSA_GPUS").expect("OPARG_HSA_GPUS lists the GPUs").split(',')) {
        let emulator = Emulator::new(architecture(target), comgr.as_ref()).unwrap_or_else(|error| panic!("{error}"));
        agents.push(Agent { number, target: target.into(), emulator: Some(emulator) });
    }
    agents
});

fn architecture(target: &str) -> &str {
    target.split_once(':').map_or(target, |(name, _)| name)
}

succeed!(hsa_amd_coherency_set_type hsa_amd_agent_set_async_scratch_limit);

type Visitor = extern "C" fn(&'static Agent, UserData) -> Status;

#[unsafe(no_mangle)]
extern "C" fn hsa_iterate_agents(visitor: Visitor, data: UserData) -> Status {
    visit(AGENTS.iter(), |agent| visitor(agent, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_isas(agent: &'static Agent, visitor: Visitor, data: UserData) -> Status {
    visitor(agent, data)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_get_info_alt(agent: &Agent, attribute: u32, answer: Answer) -> Status {
    let name = format!("amdgcn-amd-amdhsa--{}", agent.target);
    match attribute {
        ISA_NAME_LENGTH => answer.give(name.len() as u32),
        ISA_NAME => answer.give_bytes(name.as_bytes()),
        _ => Status::INVALID_ARGUMENT,
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_extension_supported(_extension: u16, _: &Agent, _: u16, _: u16, answer: Answer) -> Status {
    answer.give(false)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_get_info(agent: &Agent, attribute: u32, answer: Answer) -> Status {
    /// HIP writes to it to flush a cache.
    static FLUSH_REGISTER: AtomicU32 = AtomicU32::new(0);
    let (name, is_cdna) = (architecture(&agent.target), agent.target.starts_with("gfx9"));
    match attribute {
        NAME => answer.give_bytes(format!("{name}\0").as_bytes()),
        PRODUCT_NAME => answer.give_bytes(format!("Emulated {name}\0").as_bytes()),
        UUID => answer.give_bytes(format!("GPU-{:016x}\0", agent.number).as_bytes()),
        DEVICE => answer.give(u32::from(agent.emulator.is_some())),
        DRIVER_NODE_ID => answer.give(agent.number),
        BDFID => answer.give(agent.number << 8),
        WAVEFRONT_SIZE => answer.give::<u32>(if is_cdna { 64 } else { 32 }),
        NUM_SIMDS_PER_CU => answer.give::<u32>(if is_cdna { 4 } else { 2 }),
        COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => answer.give(COMPUTE_UNITS),
        MAX_WAVES_PER_CU => answer.give(32u32),
        WORKGROUP_MAX_SIZE => answer.give(1024u32),
        WORKGROUP_MAX_DIM => answer.give([1024u16; 3]),
        GRID_MAX_DIM => answer.give([i32::MAX as u32, 65535, 65535]),
        QUEUE_MAX_SIZE => answer.give(1u32 << 17),
        COOPERATIVE_QUEUES => answer.give(true),
        SVM_DIRECT_HOST_ACCESS => answer.give(false),
        MEMORY_AVAIL => answer.give(memory::available()),
        CACHE_SIZE => answer.give([32u32 << 10, 4 << 20, 0, 0]),
        CACHELINE_SIZE | MEMORY_WIDTH => answer.give(128u32),
        MAX_CLOCK_FREQUENCY | MEMORY_MAX_FREQUENCY => answer.give(1000u32),
        TIMESTAMP_FREQUENCY => answer.give(TICKS_PER_SECOND),
        HDP_FLUSH => answer.give([&FLUSH_REGISTER; 2]),
        EXTENSIONS => answer.give([0u8; 128]),
        VERSION_MAJOR | VERSION_MINOR => answer.give(1u16),
        NUM_SDMA_ENG => answer.give(memory::COPY_ENGINES),
        NUM_XCC | ASIC_REVISION => answer.give(1u32),
        PROFILE | CHIP_ID | DOMAIN | NUM_SDMA_XGMI_ENG => answer.give(0u32),
        MEMORY_PROPERTIES | SCRATCH_LIMIT_MAX | SCRATCH_LIMIT_CURRENT => answer.give(0u64),
        _ => Status::INVALID_ARGUMENT,
    }
}
