//! What a code object says of its kernels, in its metadata and their descriptors.

use std::ptr::with_exposed_provenance;

use object::LittleEndian;
use object::read::elf::ProgramHeader;
use rmpv::Value;

use super::{File, Symbol};
use crate::{Error, Result};

const METADATA_NOTE: u32 = 32;
const MAX_METADATA_DEPTH: usize = 32;
const MAX_KERNARG_SIZE: u32 = 1 << 20;

/// A kernel of a loaded module.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The symbol of its function.
    pub name: String,
    /// The address of its descriptor, which HSA calls the kernel object.
    pub descriptor: u64,
    /// The bytes of its arguments, hidden ones included.
    pub kernarg_size: u32,
    /// The bytes of its static shared memory.
    pub shared_size: u32,
    /// The bytes of scratch memory for each lane.
    pub private_size: u32,
    /// The most threads in a workgroup.
    pub max_threads: u32,
    /// Whether recursion or calls through pointers may need more than `private_size`.
    pub has_dynamic_stack: bool,
    pub(crate) hidden: Vec<Hidden>,
    pub(crate) setup: Descriptor,
}

/// An argument that the runtime supplies.
#[derive(Clone, Debug)]
pub(crate) struct Hidden {
    /// Such as `block_count_x`.
    pub kind: String,
    /// Within the kernel's arguments, and of at most 8 bytes.
    pub bytes: std::ops::Range<usize>,
}

/// The 64 bytes that say how a wave starts, as words.
#[derive(Clone, Debug)]
pub(crate) struct Descriptor([u32; 16]);

impl Descriptor {
    /// The distance from the descriptor to the code.
    pub(crate) fn entry_offset(&self) -> u64 {
        u64::from(self.0[4]) | u64::from(self.0[5]) << 32
    }

    pub(crate) fn float_mode(&self) -> u32 {
        self.0[12] >> 12 & 0xff
    }

    pub(crate) fn user_registers(&self) -> usize {
        (self.0[13] >> 1 & 31) as usize
    }

    pub(crate) fn wants_workgroup_id(&self, axis: usize) -> bool {
        self.0[13] >> (7 + axis) & 1 == 1
    }

    /// `index` counts the values that may fill the first scalar registers, in their fixed order.
    pub(crate) fn wants_user_value(&self, index: usize) -> bool {
        self.0[14] >> index & 1 == 1
    }

    pub(crate) fn wave_size(&self) -> usize {
        if self.0[14] >> 10 & 1 == 1 { 32 } else { 64 }
    }

    /// The words of the arguments that follow the user values into registers.
    pub(crate) fn preloaded_words(&self) -> std::ops::Range<u64> {
        let (count, first) = (u64::from(self.0[14] >> 16 & 127), u64::from(self.0[14] >> 23));
        first..first + count
    }
}

pub(super) fn read_all(file: &File<'_>, symbols: &[Symbol]) -> Result<Vec<Kernel>> {
    list(&metadata(file)?["amdhsa.kernels"]).iter().map(|entry| read(entry, symbols)).collect()
}

fn metadata(file: &File<'_>) -> Result<Value> {
    for segment in file.elf_program_headers() {
        let Ok(Some(mut notes)) = segment.notes(LittleEndian, file.data()) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                let value = rmpv::decode::read_value_with_max_depth(&mut note.desc(), MAX_METADATA_DEPTH);
                return value.map_err(Error::damaged);
            }
        }
    }
    Err(Error::damaged("it has no AMDGPU metadata"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(entry: &Value, key: &str) -> Result<u32> {
    let value = entry[key].as_u64().and_then(|value| value.try_into().ok());
    value.ok_or_else(|| Error::damaged(format!("its metadata lacks a {key}")))
}

fn read(entry: &Value, symbols: &[Symbol]) -> Result<Kernel> {
    let name = entry[".name"].as_str().ok_or_else(|| Error::damaged("a kernel has no name"))?;
    let descriptor =
        symbols.iter().find(|symbol| Some(&*symbol.name) == entry[".symbol"].as_str() && symbol.size >= 64);
    let descriptor = descriptor.ok_or_else(|| Error::damaged(format!("{name} has no descriptor")))?.address;
    let kernarg_size = number(entry, ".kernarg_segment_size")?;
    if kernarg_size > MAX_KERNARG_SIZE {
        return Err(Error::damaged(format!("{name} claims {kernarg_size} bytes of arguments")));
    }
    let mut hidden = Vec::new();
    for argument in list(&entry[".args"]) {
        let Some(kind) = argument[".value_kind"].as_str().and_then(|kind| kind.strip_prefix("hidden_")) else {
            continue;
        };
        let (offset, size) = (number(argument, ".offset")? as usize, number(argument, ".size")? as usize);
        if offset + size > kernarg_size as usize {
            return Err(Error::damaged(format!("an argument of {name} lies outside the rest")));
        }
        hidden.push(Hidden { kind: kind.into(), bytes: offset..offset + size.min(8) });
    }
    Ok(Kernel {
        name: name.into(),
        descriptor,
        kernarg_size,
        shared_size: number(entry, ".group_segment_fixed_size")?,
        private_size: number(entry, ".private_segment_fixed_size")?,
        max_threads: number(entry, ".max_flat_workgroup_size")?,
        has_dynamic_stack: entry[".uses_dynamic_stack"].as_bool() == Some(true),
        hidden,
        // SAFETY: every symbol lies within the image, and this one has at least 64 bytes.
        setup: Descriptor(unsafe { with_exposed_provenance::<[u32; 16]>(descriptor as usize).read_unaligned() }),
    })
}
