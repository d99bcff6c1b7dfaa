//! What a cubin says of its kernels, in its `.nv.info` sections.

use object::{Object, ObjectSection, ObjectSymbol};
use oparg_tensor::Result;

use super::resources::{ClusterRule, KernelInfo};
use super::{Binary, elf};

/// The format of a record whose value has a length. All others take four bytes in all.
const SIZED: u8 = 4;

const MAX_THREADS: u8 = 0x05;
const STACK_BYTES: u8 = 0x12;
const PARAMETER: u8 = 0x17;
const REGISTERS: u8 = 0x2f;
const CLUSTER_DIMS: u8 = 0x3d;
const NEEDS_CLUSTER: u8 = 0x3e;

/// What the system takes of each block's shared memory, from sm_90 on.
const RESERVED_SHARED: u64 = 1024;

/// The attribute and the value of each record in a section.
fn records(image: &[u8], section: &str) -> Result<Vec<(u8, Vec<u32>)>> {
    let file = elf(image)?;
    let mut rest = file.section_by_name(section).and_then(|section| section.data().ok()).unwrap_or_default();
    let mut found = Vec::new();
    while let Some(&[format, attribute, low, high]) = rest.split_off(..4) {
        let length = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let Some(value) = rest.split_off(..length) else { break };
        found.push((attribute, value.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()));
    }
    Ok(found)
}

fn own_records(binary: &Binary) -> Result<Vec<(u8, Vec<u32>)>> {
    records(&binary.image, &format!(".nv.info.{}", binary.symbol))
}

/// The offset and size of each parameter.
pub(super) fn parameter_layout(binary: &Binary) -> Result<Vec<(usize, usize)>> {
    let mut layout = Vec::new();
    for (attribute, value) in own_records(binary)? {
        // The parameter's number is in the low half of `place`, and its size in the top 14 bits of `flags`.
        if let (PARAMETER, &[_, place, flags]) = (attribute, &value[..]) {
            layout.push((place as usize >> 16, flags as usize >> 18));
        }
    }
    layout.sort_unstable();
    Ok(layout)
}

pub(super) fn cluster_rule(binary: &Binary) -> Result<ClusterRule> {
    let mut rule = ClusterRule::Any;
    for (attribute, value) in own_records(binary)? {
        match (attribute, &value[..]) {
            (CLUSTER_DIMS, &[x, y, z]) if x != 0 => return Ok(ClusterRule::Fixed([x, y, z])),
            (NEEDS_CLUSTER, _) => rule = ClusterRule::MustBeGiven,
            _ => {}
        }
    }
    Ok(rule)
}

pub(super) fn resources(binary: &Binary) -> Result<KernelInfo> {
    let (file, mut info) = (elf(&binary.image)?, KernelInfo::UNLIMITED);
    let own_symbol = file.symbol_by_name(&binary.symbol).map(|symbol| symbol.index().0 as u32);
    for (attribute, value) in records(&binary.image, ".nv.info")?.into_iter().chain(own_records(binary)?) {
        match (attribute, &value[..]) {
            (REGISTERS, &[symbol, count]) if Some(symbol) == own_symbol => info.registers = count as usize,
            // With recursion, the size is unknown.
            (STACK_BYTES, &[symbol, bytes]) if Some(symbol) == own_symbol && bytes != u32::MAX => {
                info.spilled_bytes = bytes as usize;
            }
            (MAX_THREADS, &[x, y, z]) => info.max_threads_per_block = x.saturating_mul(y).saturating_mul(z) as usize,
            _ => {}
        }
    }
    let shared = file.section_by_name(&format!(".nv.shared.{}", binary.symbol)).map_or(0, |section| section.size());
    let reserved = if file.symbol_by_name(".nv.reservedSmem.offset0").is_some() { RESERVED_SHARED } else { 0 };
    info.static_shared_memory = shared.saturating_sub(reserved) as usize;
    Ok(info)
}
