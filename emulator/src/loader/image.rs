//! The segments of a code object, placed and relocated.

use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use object::elf::{PF_X, PT_LOAD};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget};

use super::File;
use crate::{Error, ErrorKind, Result};

const MAX_SIZE: u64 = 4 << 30;

const RELOCATE_NOTHING: u32 = 0;
const RELOCATE_BY_SYMBOL: u32 = 3;
const RELOCATE_BY_BASE: u32 = 13;

/// Pages of its own, which cost nothing until they are touched.
pub(super) struct Image(Range<u64>);

impl Image {
    /// Also gives the address and the bytes of the code.
    pub(super) fn load(file: &File<'_>) -> Result<(Self, u64, Vec<u8>)> {
        let segments = || file.elf_program_headers().iter().filter(|segment| segment.p_type(LittleEndian) == PT_LOAD);
        let ends =
            segments().map(|segment| segment.p_vaddr(LittleEndian).saturating_add(segment.p_memsz(LittleEndian)));
        let size = ends.max().filter(|size| (1..=MAX_SIZE).contains(size));
        let image = Self::map(size.ok_or_else(|| Error::damaged("its segments are missing, or take over 4 GiB"))?)?;
        let (mut start, mut code) = (0, Vec::new());
        for segment in segments() {
            let bytes = segment.data(LittleEndian, file.data()).map_err(|_| Error::damaged("it is cut short"))?;
            image.write(segment.p_vaddr(LittleEndian), bytes)?;
            if segment.p_flags(LittleEndian).0 & PF_X.0 != 0 {
                (start, code) = (image.0.start + segment.p_vaddr(LittleEndian), bytes.into());
            }
        }
        image.relocate(file)?;
        Ok((image, start, code))
    }

    fn map(size: u64) -> Result<Self> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the system chooses the address, so nothing is replaced.
        let pages = unsafe { libc::mmap(null_mut(), size as usize, access, flags, -1, 0) };
        if pages == libc::MAP_FAILED {
            return Err(Error::new(ErrorKind::BadCode, format!("there is no room for a code object of {size} bytes")));
        }
        let start = pages.expose_provenance() as u64;
        Ok(Self(start..start + size))
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.0.clone()
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.0.end - self.0.start {
            return Err(Error::damaged("a segment or a relocation lies outside it"));
        }
        let to = with_exposed_provenance_mut::<u8>((self.0.start + offset) as usize);
        // SAFETY: the range is within the pages, which nothing else can reach yet.
        unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn relocate(&self, file: &File<'_>) -> Result<()> {
        for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
            let target = match (r_type.0, relocation.target()) {
                (RELOCATE_NOTHING, _) => continue,
                (RELOCATE_BY_BASE, _) => 0,
                (RELOCATE_BY_SYMBOL, RelocationTarget::Symbol(index)) => {
                    let symbol = file.dynamic_symbol_table().and_then(|table| table.symbol_by_index(index).ok());
                    let symbol = symbol.ok_or_else(|| Error::damaged("a relocation has no symbol"))?;
                    if symbol.is_undefined() {
                        let name = symbol.name().unwrap_or_default();
                        return Err(Error::new(ErrorKind::BadCode, format!("the code object does not define {name}")));
                    }
                    symbol.address()
                }
                (other, _) => return Err(Error::damaged(format!("it has a relocation of the unknown type {other}"))),
            };
            let value = self.0.start.wrapping_add(target).wrapping_add_signed(relocation.addend());
            self.write(offset, &value.to_le_bytes())?;
        }
        Ok(())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: these are the pages that `map` got, and a dispatch borrows their module.
        unsafe {
            libc::munmap(with_exposed_provenance_mut(self.0.start as usize), (self.0.end - self.0.start) as usize)
        };
    }
}
