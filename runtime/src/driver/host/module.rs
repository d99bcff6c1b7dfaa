//! A kernel built for the host. `oparg/host_entry.h` is the other side of this interface.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use object::{Object, ObjectSymbol};
use oparg_tensor::{Error, ErrorKind, Result};

use super::sanitizer::IS_SANITIZED;
use super::{fibers, pool, races, teams};
use crate::driver::{Handle, Launch, elf, library};
use crate::environment::cache_folder;
use crate::lock;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Dims {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    /// The address of a list with each block's [`Module::shared_anchor`], or 0 with no cluster.
    pub anchors: usize,
}

type RunBlocks = unsafe extern "C" fn(*const u8, &Dims, u64, u64);
pub(super) type RunThread = unsafe extern "C" fn(*const u8, &Dims, u64, u32, fibers::Wait, &fibers::Fiber);

pub(super) struct Module {
    run_blocks: RunBlocks,
    pub run_thread: RunThread,
    /// An address at a fixed distance from all of the calling thread's shared memory.
    pub shared_anchor: extern "C" fn() -> usize,
    /// Whether the kernel has a barrier, a shuffle or a vote.
    waits: bool,
    /// Whether it has a barrier across blocks.
    meets: bool,
    pub warp_size: usize,
    /// Its shared variables, if it reports each access to them.
    pub watched: Option<Vec<races::Variable>>,
    /// The first race in the launch that is running.
    pub race: Mutex<Option<String>>,
    library: libloading::Library,
}

impl Module {
    pub(super) fn load(image: &[u8]) -> Result<Self> {
        let file = elf(image)?;
        let has = |part| file.symbols().any(|symbol| symbol.name().is_ok_and(|name| name.contains(part)));
        let (waits, meets) = (has("oparg_host_wait"), has("oparg_host_meet"));
        let watched = has("oparg_host_reports").then(|| races::shared_variables(image)).transpose()?;
        let library = open(image)?;
        // SAFETY: our own headers define the symbols with these types.
        let symbols = unsafe {
            (
                library.get::<RunBlocks>("oparg_run_blocks"),
                library.get::<RunThread>("oparg_run_thread"),
                library.get::<extern "C" fn() -> usize>("oparg_shared_anchor"),
                library.get::<*const u32>("oparg_warp_size"),
            )
        };
        let (Ok(run_blocks), Ok(run_thread), Ok(shared_anchor), Ok(warp_size)) = symbols else {
            return Err(Error::new(ErrorKind::Driver, "a host kernel lacks its entry points"));
        };
        // SAFETY: the symbol is a constant of the loaded library.
        let (run_blocks, run_thread, warp_size) = (*run_blocks, *run_thread, unsafe { **warp_size } as usize);
        let (shared_anchor, race) = (*shared_anchor, Mutex::default());
        Ok(Self { run_blocks, run_thread, shared_anchor, waits, meets, warp_size, watched, race, library })
    }

    /// Hands any race in the launch that just ended to the thread that made it.
    pub(super) fn report_race(&self, handle: Handle) {
        if self.watched.is_some()
            && let Some(race) = lock(&self.race).take()
        {
            races::FOUND.with_borrow_mut(|found| found.push((handle, race)));
        }
    }

    pub(super) fn variable(&self, symbol: &str) -> Result<u64> {
        // SAFETY: the symbol is read as a plain address.
        let found = unsafe { self.library.get::<*const u8>(symbol) };
        let found = found.map_err(|_| Error::new(ErrorKind::Driver, format!("a host kernel lacks {symbol}")))?;
        Ok(found.expose_provenance() as u64)
    }

    /// # Safety
    /// As for `Driver::launch`.
    pub(super) unsafe fn run(&self, launch: &Launch, parameters: &[u8]) -> Result<()> {
        let dims = Dims { grid: launch.grid, block: launch.block, cluster: [1; 3], anchors: 0 };
        let blocks = dims.grid.iter().map(|&dim| u64::from(dim)).product();
        if !self.waits || dims.block == [1; 3] && !self.meets {
            // SAFETY: the caller vouches for the parameters, and the blocks are within the grid.
            pool::run(blocks, usize::MAX, &|blocks| unsafe {
                (self.run_blocks)(parameters.as_ptr(), &dims, blocks.start, blocks.end)
            });
            return Ok(());
        }
        let failure = OnceLock::new();
        let meet = |_| {
            if blocks > 1 {
                failure.get_or_init(teams::not_cooperative);
            }
        };
        // SAFETY: as above.
        let run = |blocks| unsafe { fibers::run_blocks(self, parameters, &dims, blocks, &meet) };
        // This thread gets its stacks now, whether or not any block falls to it this time.
        run(0..0)?;
        pool::run(blocks, fibers::MAX_CORES, &|blocks| run(blocks).unwrap_or_else(|error| drop(failure.set(error))));
        failure.into_inner().map_or(Ok(()), Err)
    }
}

/// Loads a private copy, because the cache's file may be cut or replaced while it is mapped.
fn open(image: &[u8]) -> Result<libloading::Library> {
    open_copy(image, &std::env::temp_dir()).or_else(|reason| {
        // The cache's folder serves where the temporary one is mounted noexec, unless anyone could swap the copy there.
        let fallback = cache_folder().filter(|folder| !lets_all_replace_files(folder));
        fallback.and_then(|folder| open_copy(image, &folder).ok()).ok_or_else(|| {
            let mend = "set TMPDIR to a folder where you may write and run programs";
            Error::new(ErrorKind::Driver, format!("could not load a host kernel: {reason}; {mend}"))
        })
    })
}

/// Whether all may write there, and it lacks the sticky bit.
fn lets_all_replace_files(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|folder| folder.mode() & 0o1002 == 0o0002)
}

fn open_copy(image: &[u8], folder: &Path) -> Result<libloading::Library, String> {
    // The loader knows libraries by name, so a name must never come twice.
    let mut builder = tempfile::Builder::new();
    // The sanitizer reads the file again to name a faulting line.
    let copy = builder.prefix("oparg-").rand_bytes(16).disable_cleanup(IS_SANITIZED).tempfile_in(folder);
    let copy = copy.and_then(|mut copy| copy.write_all(image).map(|()| copy)).map_err(|error| error.to_string())?;
    // SAFETY: the library is a kernel that this runtime compiled.
    unsafe { libloading::Library::new(copy.path()) }.map_err(|error| library::load_failure(folder, &error))
}
