//! Ready binaries, and the metadata of AMD code objects.

use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSection};
use oparg_tensor::{Error, ErrorKind, Result};
use rmpv::Value;

use super::{Binary, elf};
use crate::driver::base_architecture;
use crate::{Instance, KernelInfo};

const METADATA_NOTE: u32 = 32;

fn damaged(what: &str) -> Error {
    Error::new(ErrorKind::Compile, format!("the binary is damaged: {what}"))
}

/// The ready binary for a target: an architecture and any features, as in `gfx90a:sramecc+:xnack-`.
pub(super) fn choose(instance: &Instance, binaries: &[(&str, &[u8])], target: &str) -> Result<Binary> {
    let architecture = target.split(':').next().unwrap_or(target);
    if !instance.variant.is_empty() {
        return Err(Error::invalid("a ready binary takes no template arguments or defines"));
    }
    let &(_, image) =
        binaries.iter().find(|(built_for, _)| base_architecture(built_for) == architecture).ok_or_else(|| {
            let known: Vec<_> = binaries.iter().map(|(built_for, _)| built_for).collect();
            Error::new(ErrorKind::Unavailable, format!("there is no binary for {architecture}, only for {known:?}"))
        })?;
    if image.starts_with(b"CCOB") {
        return Err(Error::invalid("the binary is a compressed bundle: build it with --no-offload-compress"));
    }
    let image = match image.strip_prefix(b"__CLANG_OFFLOAD_BUNDLE__") {
        Some(index) => unbundle(image, index, target)
            .ok_or_else(|| damaged(&format!("its bundle has no whole entry for {target}")))?,
        None => image,
    };
    check_whole(image)?;
    Ok(Binary { symbol: instance.kernel.name.into(), image: image.into() })
}

/// The driver is given no length, so it would read past the end of a cut file.
pub(super) fn check_whole(image: &[u8]) -> Result<()> {
    let file = elf(image)?;
    let segments_fit = file.elf_program_headers().iter().all(|segment| segment.data(LittleEndian, image).is_ok());
    // A cubin gives some sections of its own a size, but no bytes in the file.
    let sections_fit = file
        .sections()
        .all(|section| section.data().is_ok() || section.name().is_ok_and(|name| name.starts_with(".nv.")));
    if !segments_fit || !sections_fit {
        return Err(damaged("it is cut short"));
    }
    Ok(())
}

/// Finds a code object in the bundle that `hipcc --genco` writes.
fn unbundle<'b>(bundle: &'b [u8], mut index: &[u8], target: &str) -> Option<&'b [u8]> {
    fn word(bytes: &mut &[u8]) -> Option<usize> {
        Some(usize::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))
    }
    for _ in 0..word(&mut index)? {
        let (offset, size, name_len) = (word(&mut index)?, word(&mut index)?, word(&mut index)?);
        let mut name = str::from_utf8(index.split_off(..name_len)?).ok()?.split(':');
        // An entry runs with either setting of a feature that it does not name.
        if name.next()?.rsplit('-').next() == target.split(':').next()
            && name.all(|feature| target.split(':').any(|own| own == feature))
        {
            return bundle.get(offset..)?.get(..size);
        }
    }
    None
}

fn metadata(image: &[u8]) -> Result<Value> {
    let file = elf(image)?;
    for segment in file.elf_program_headers() {
        let Ok(Some(mut notes)) = segment.notes(LittleEndian, image) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                return rmpv::decode::read_value(&mut note.desc()).map_err(|error| damaged(&error.to_string()));
            }
        }
    }
    Err(damaged("it has no AMDGPU metadata"))
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn kernel_metadata(binary: &Binary) -> Result<Value> {
    let kernels = list(&metadata(&binary.image)?["amdhsa.kernels"]);
    kernels.iter().find(|kernel| kernel[".name"].as_str() == Some(&binary.symbol)).cloned().ok_or_else(|| {
        let known: Vec<_> = kernels.iter().filter_map(|kernel| kernel[".name"].as_str()).collect();
        Error::invalid(format!("the binary has no kernel of that name, only {known:?}"))
    })
}

pub(super) fn resources(binary: &Binary) -> Result<KernelInfo> {
    let kernel = kernel_metadata(binary)?;
    let number = |key: &str| {
        kernel[key].as_u64().map(|value| value as usize).ok_or_else(|| damaged(&format!("its kernel has no {key}")))
    };
    Ok(KernelInfo {
        registers: number(".vgpr_count")?,
        spilled_bytes: number(".private_segment_fixed_size")?,
        static_shared_memory: number(".group_segment_fixed_size")?,
        max_threads_per_block: number(".max_flat_workgroup_size")?,
    })
}

/// The offset and size of each explicit parameter, as an AMD code object states them.
pub(super) fn parameter_layout(binary: &Binary) -> Result<Vec<(usize, usize)>> {
    let kernel = kernel_metadata(binary)?;
    let is_hidden = |argument: &Value| argument[".value_kind"].as_str().is_some_and(|kind| kind.starts_with("hidden_"));
    let place = |argument: &Value| Some((argument[".offset"].as_u64()? as usize, argument[".size"].as_u64()? as usize));
    let layout: Option<_> = list(&kernel[".args"]).iter().filter(|argument| !is_hidden(argument)).map(place).collect();
    layout.ok_or_else(|| damaged("a parameter has no offset or size"))
}
