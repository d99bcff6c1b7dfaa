//! The one interface to a device, with HIP's meaning.

pub(crate) mod emulated;
pub(crate) mod gpu;
pub(crate) mod graph;
pub(crate) mod host;
mod info;
pub(crate) mod library;
#[cfg(feature = "hip-sys")]
mod linked;
pub(crate) mod mpi;
pub(crate) mod nccl;
pub(crate) mod null;
pub(crate) mod open;
mod table;
mod teams;
pub(crate) mod tensor_map;
pub(crate) mod waits;

use object::read::elf::ElfFile64;
use oparg_tensor::{Error, ErrorKind, Result};

pub use self::info::{Capability, DeviceInfo, Platform};
pub(crate) use self::info::{Target, base_architecture};

/// What a driver gives when it opens a device.
pub(crate) struct Opened {
    pub info: DeviceInfo,
    pub driver: Box<dyn Driver>,
    pub target: Target,
    /// Where its vendor's libraries are, if it is a real GPU.
    pub toolkit: Option<library::Toolkit>,
}

/// An ELF image, and the symbol of the kernel in it.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Binary {
    pub symbol: String,
    pub image: Vec<u8>,
}

pub(crate) fn elf(image: &[u8]) -> Result<ElfFile64<'_, object::LittleEndian>> {
    ElfFile64::parse(image)
        .map_err(|error| Error::new(ErrorKind::Compile, format!("the binary is not a whole ELF file: {error}")))
}

/// A driver's stream, event, function or graph. It has the ABI of a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub usize);

/// A loaded kernel and its limits.
#[derive(Default)]
pub(crate) struct Loaded {
    pub handle: Handle,
    module: Handle,
    /// HIP may read the image again when the kernel is first used, so it lives as long as the module.
    pub binary: Binary,
    pub max_threads: usize,
    pub static_shared: usize,
}

/// All of a launch but its parameters and stream.
#[derive(Clone, Copy)]
pub(crate) struct Launch {
    pub function: Handle,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    /// Whether the kernel waits for earlier ones itself, so that it may start before they end.
    pub early: bool,
}

/// Which blocks of a launch must run at the same time.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Team {
    /// All of them.
    pub cooperative: bool,
    /// Those of each box of this size.
    pub cluster: Option<[u32; 3]>,
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
    Within,
}

/// Every handle passed in must have come from this driver and still be alive. The safe methods
/// rely on that, which is why this trait is private.
pub(crate) trait Driver: Send + Sync {
    fn allocate(&self, bytes: usize) -> Result<u64>;
    /// # Safety
    /// The block came from `allocate` with this size, and nothing will use it again.
    unsafe fn free(&self, address: u64, bytes: usize);
    /// Tells a sanitizer that only the first `usable` bytes of a block of `size` belong to a tensor.
    fn mark_usable(&self, _address: u64, _usable: usize, _size: usize) {}
    /// Host memory that kernels can write to. It is never freed.
    fn allocate_mapped(&self, bytes: usize) -> Result<u64>;
    /// # Safety
    /// Both ranges are valid and apart until the stream has passed the copy.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, direction: Direction, stream: Handle) -> Result<()>;
    /// # Safety
    /// The range is valid until the stream has passed.
    unsafe fn zero(&self, address: u64, bytes: usize, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    fn destroy_stream(&self, stream: Handle);
    fn synchronize(&self, stream: Handle) -> Result<()>;
    fn is_capturing(&self, stream: Handle) -> Result<bool>;

    fn create_event(&self, timed: bool) -> Result<Handle>;
    fn destroy_event(&self, event: Handle);
    fn record_event(&self, event: Handle, stream: Handle) -> Result<()>;
    fn is_reached(&self, event: Handle) -> Result<bool>;
    fn synchronize_event(&self, event: Handle) -> Result<()>;
    fn wait_for_event(&self, stream: Handle, event: Handle) -> Result<()>;
    fn milliseconds_between(&self, start: Handle, end: Handle) -> Result<f32>;

    fn load(&self, binary: &Binary) -> Result<Loaded>;
    /// # Safety
    /// No queued work uses the kernel, and nothing will launch it again.
    unsafe fn unload(&self, kernel: &Loaded);
    /// # Safety
    /// `parameters` is 16-byte aligned and fits the kernel, which touches only valid memory.
    unsafe fn launch(&self, launch: &Launch, parameters: &[u8], stream: Handle) -> Result<()>;
    /// # Safety
    /// As for [`Driver::launch`]. `offsets` has that of each parameter, and the device can hold the team at once.
    unsafe fn launch_team(
        &self,
        launch: &Launch,
        team: Team,
        parameters: &[u8],
        offsets: &[usize],
        stream: Handle,
    ) -> Result<()>;
    /// How many of the launch's blocks, in such clusters, a device of so many multiprocessors can run at once.
    fn resident_blocks(&self, launch: &Launch, cluster: Option<[u32; 3]>, multiprocessors: usize) -> Result<usize>;
    /// The address of the variable that has this symbol in a kernel's binary.
    fn variable(&self, kernel: &Loaded, symbol: &str) -> Result<u64>;
    /// Runs `work` where it may call a vendor library or, on the host, touch tensors.
    fn enter(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Whether its kernels are held to the tensors of an [`emulated::Confinement`].
    fn checks_bounds(&self) -> bool {
        false
    }

    fn as_gpu(&self) -> Option<&gpu::Gpu> {
        None
    }
}

/// Whoever caches a device's memory, and can give it back when the driver has none left.
pub(crate) trait Room {
    fn release_cached_memory(&self);

    /// Runs `work`. If that runs out of memory, gives the cache back to the driver and runs it once more.
    fn with_room<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T>
    where
        Self: Sized,
    {
        work().or_else(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return Err(error);
            }
            self.release_cached_memory();
            work()
        })
    }
}
