//! cuBLASLt and hipBLASLt, loaded at run time. They have the same functions, but number things differently.
//!
//! Numbers, sizes and signatures follow cuBLASLt 12 and 13, and hipBLASLt 0.6 to 1.2 (ROCm 6.0 to 7.2).
//! Other major versions are left alone.

use std::ffi::{c_int, c_void};
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use oparg_runtime::{Device, Platform};
use oparg_tensor::{DataType, Error, ErrorKind, Result};

use super::hip_handles::HipHandles;

/// An opaque pointer that the library made.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Handle(usize);

pub(super) type Symbols<'s> = &'s dyn Fn(&str) -> Option<NonNull<c_void>>;
type Status = c_int;
type Destroy = unsafe extern "C" fn(Handle) -> Status;
type SetAttribute = unsafe extern "C" fn(Handle, c_int, *const c_void, usize) -> Status;

pub(super) const EPILOGUE_NONE: u32 = 1;
pub(super) const EPILOGUE_RELU: u32 = 2;
pub(super) const EPILOGUE_BIAS: u32 = 4;
pub(super) const EPILOGUE_GELU_TANH: u32 = 32;
pub(super) const PREFERENCE_MAX_WORKSPACE: c_int = 1;
pub(super) const MAX_WORKSPACE: u64 = 32 << 20;
pub(super) const REDUCE_IN_COMPUTE_TYPE: u32 = 2;

/// What differs between the two.
pub(super) struct Vendor {
    prefix: &'static str,
    /// An environment variable that names the file, and so ends the search.
    variable: &'static str,
    files: [&'static str; 2],
    out_of_memory: Status,
    versions: Range<usize>,
    /// Not transposed, and transposed.
    pub operations: [i32; 2],
    pub compute_f32: c_int,
    pub compute_tf32: c_int,
    pub compute_f64: c_int,
    pub layout_batch_count: c_int,
    pub layout_batch_stride: c_int,
    /// For A and B.
    pub operation_transposes: [c_int; 2],
    pub operation_epilogue: c_int,
    pub operation_bias: c_int,
    pub preference_reductions: Option<c_int>,
    /// For A, B, C and D.
    pub preference_alignments: Option<[c_int; 4]>,
    /// The size of an algorithm, in words of 8 bytes.
    algorithm_words: usize,
}

static NVIDIA: Vendor = Vendor {
    prefix: "cublasLt",
    variable: "OPARG_CUBLASLT_LIBRARY",
    files: ["libcublasLt.so.13", "libcublasLt.so.12"],
    out_of_memory: 3,
    versions: 120_000..140_000,
    operations: [0, 1],
    compute_f32: 68,
    compute_tf32: 77,
    compute_f64: 70,
    layout_batch_count: 5,
    layout_batch_stride: 6,
    operation_transposes: [3, 4],
    operation_epilogue: 7,
    operation_bias: 8,
    preference_reductions: Some(3),
    preference_alignments: Some([5, 6, 7, 8]),
    algorithm_words: 8,
};

static AMD: Vendor = Vendor {
    prefix: "hipblasLt",
    variable: "OPARG_HIPBLASLT_LIBRARY",
    files: ["libhipblaslt.so.1", "libhipblaslt.so.0"],
    out_of_memory: 2,
    versions: 600..200_000,
    operations: [111, 112],
    compute_f32: 2,
    compute_tf32: 6,
    compute_f64: 7,
    layout_batch_count: 0,
    layout_batch_stride: 1,
    operation_transposes: [0, 1],
    operation_epilogue: 2,
    operation_bias: 3,
    preference_reductions: None,
    preference_alignments: None,
    algorithm_words: 3,
};

/// The number of a float dtype, which is the same for both vendors.
pub(super) fn type_code(dtype: DataType) -> c_int {
    match dtype {
        DataType::F64 => 1,
        DataType::F16 => 2,
        DataType::BF16 => 14,
        _ => 0,
    }
}

/// The most algorithms that a heuristic is asked for.
pub(super) const MAX_ALGORITHMS: usize = 8;
const MAX_ALGORITHM_WORDS: usize = 8;
/// In a heuristic's result, an algorithm is followed by the workspace that it needs, a status, and two more words.
const RESULT_TAIL_WORDS: usize = 4;

/// The size of each of an algorithm's settings in cuBLASLt, by its number.
const SETTING_BYTES: [usize; LABEL_WORDS] = [4, 4, 4, 4, 4, 4, 4, 2, 2];
const LABEL_WORDS: usize = 9;
type GetSetting = unsafe extern "C" fn(&[u64; MAX_ALGORITHM_WORDS], c_int, &mut u64, usize, &mut usize) -> Status;

/// Room for either vendor's results.
pub(super) type Results = [u64; MAX_ALGORITHMS * (MAX_ALGORITHM_WORDS + RESULT_TAIL_WORDS)];

#[derive(Clone, Copy)]
pub(super) struct Algorithm {
    /// The library's own description, padded with zeros.
    pub words: [u64; MAX_ALGORITHM_WORDS],
    /// In bytes.
    pub workspace: usize,
    /// What tells it from the others, padded with zeros.
    label: [u64; LABEL_WORDS],
}

impl Library {
    /// The algorithms among the first `count` results whose status says that they are usable.
    pub(super) fn usable(&self, results: &Results, count: usize) -> impl Iterator<Item = Algorithm> {
        let size = self.vendor.algorithm_words;
        results.chunks_exact(size + RESULT_TAIL_WORDS).take(count).filter_map(move |result| {
            let (own, tail) = result.split_at(size);
            let mut words = [0; MAX_ALGORITHM_WORDS];
            words[..size].copy_from_slice(own);
            (tail[1] as u32 == 0).then(|| Algorithm { words, workspace: tail[0] as usize, label: self.label(&words) })
        })
    }

    /// cuBLASLt leaves stray bytes in a description, so it is asked for the settings.
    fn label(&self, words: &[u64; MAX_ALGORITHM_WORDS]) -> [u64; LABEL_WORDS] {
        std::array::from_fn(|number| {
            let Some(get) = self.get_setting else { return words.get(number).copied().unwrap_or(0) };
            let (mut value, mut written) = (0, 0);
            // SAFETY: the library made the description, and no setting is larger than `value`.
            unsafe { get(words, number as c_int, &mut value, SETTING_BYTES[number], &mut written) };
            value
        })
    }
}

/// What tuning knows it by. Its rank would not do, since that changes with the dims and the library's release.
impl fmt::Debug for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.label.iter().rposition(|&word| word != 0).unwrap_or(0) + 1;
        let words: Vec<_> = self.label[..used].iter().map(|word| format!("{word:x}")).collect();
        write!(f, "Algorithm({})", words.join("."))
    }
}

macro_rules! functions {
    ($($field:ident $name:literal: $signature:ty;)*) => {
        pub(super) struct Functions {
            $(pub $field: $signature,)*
        }

        impl Functions {
            /// # Safety
            /// The file must be the vendor's library, and stay loaded while the functions are used.
            unsafe fn load(file: Symbols<'_>, vendor: &Vendor) -> Option<Self> {
                // SAFETY: the signatures are those in the vendors' headers.
                unsafe { Some(Self { $($field: symbol(file, vendor.prefix, $name)?,)* }) }
            }
        }
    };
}

functions! {
    create "Create": unsafe extern "C" fn(&mut Handle) -> Status;
    destroy "Destroy": Destroy;
    create_layout "MatrixLayoutCreate": unsafe extern "C" fn(&mut Handle, c_int, u64, u64, i64) -> Status;
    set_layout "MatrixLayoutSetAttribute": SetAttribute;
    destroy_layout "MatrixLayoutDestroy": Destroy;
    create_operation "MatmulDescCreate": unsafe extern "C" fn(&mut Handle, c_int, c_int) -> Status;
    set_operation "MatmulDescSetAttribute": SetAttribute;
    destroy_operation "MatmulDescDestroy": Destroy;
    create_preference "MatmulPreferenceCreate": unsafe extern "C" fn(&mut Handle) -> Status;
    set_preference "MatmulPreferenceSetAttribute": SetAttribute;
    destroy_preference "MatmulPreferenceDestroy": Destroy;
    choose "MatmulAlgoGetHeuristic": unsafe extern "C" fn(
        Handle, Handle, // The library and the operation.
        Handle, Handle, Handle, Handle, Handle, // The layouts of A to D, and the preference.
        c_int, &mut Results, &mut c_int, // How many results are wanted, room for them, and how many there are.
    ) -> Status;
    multiply "Matmul": unsafe extern "C" fn(
        Handle, Handle, // The library and the operation.
        *const c_void, *const c_void, Handle, *const c_void, Handle, // Alpha, A and B.
        *const c_void, *const c_void, Handle, *mut c_void, Handle, // Beta, C and D.
        &[u64; MAX_ALGORITHM_WORDS], *mut c_void, usize, *mut c_void, // The algorithm, the workspace and the stream.
    ) -> Status;
}

/// # Safety
/// `F` must be the function's type.
pub(super) unsafe fn symbol<F: Copy>(file: Symbols<'_>, prefix: &str, name: &str) -> Option<F> {
    // SAFETY: the caller's promise.
    file(&format!("{prefix}{name}")).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

/// A vendor's library with a handle for one device. It lasts until the process ends.
pub(super) struct Library {
    pub vendor: &'static Vendor,
    pub functions: Functions,
    pub handle: Handle,
    /// Only hipBLASLt has them.
    pub for_streams: Option<HipHandles>,
    /// Only cuBLASLt has it.
    get_setting: Option<GetSetting>,
}

impl Library {
    /// The library for a real GPU, if one is installed and works, and can be started now.
    pub(super) fn of(device: &Device) -> Result<Option<&'static Self>> {
        static OPENED: Mutex<Vec<(Device, Option<&'static Library>)>> = Mutex::new(Vec::new());
        let vendor = match device.info().platform {
            Platform::Nvidia => &NVIDIA,
            Platform::Amd => &AMD,
            _ => return Ok(None),
        };
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, library)) = opened.iter().find(|(owner, _)| owner == device) {
            return Ok(library);
        }
        let is_hip = std::ptr::eq(vendor, &AMD);
        if is_hip && device.is_capturing() {
            return Ok(None);
        }
        // SAFETY: the names are those of the vendor's library.
        let found = unsafe { device.find_library(vendor.variable, &vendor.files, |file| Self::open(vendor, file)) };
        let library = match found {
            Err(error) if is_hip && error.kind() == ErrorKind::OutOfMemory => return Ok(None),
            found => found?.map(|library| &*Box::leak(Box::new(library))),
        };
        opened.push((*device, library));
        Ok(library)
    }

    fn open(vendor: &'static Vendor, file: Symbols<'_>) -> Result<Self> {
        let (mut handle, unusable) = (Handle::default(), |reason| Error::new(ErrorKind::Unavailable, reason));
        // SAFETY: this is a vendor library that the user installed. It is never unloaded, and the calls are as in its
        // header; nothing that differs between versions is used before the version is known.
        unsafe {
            let functions = Functions::load(file, vendor).ok_or_else(|| unusable("it lacks a function"))?;
            let mut for_streams = std::ptr::eq(vendor, &AMD).then(|| HipHandles::find_room(file)).transpose()?;
            match (functions.create)(&mut handle) {
                0 => {}
                // This may pass, so it must not be remembered as the lack of a library.
                status if status == vendor.out_of_memory => {
                    return Err(Error::new(
                        ErrorKind::OutOfMemory,
                        format!("{}Create is out of memory", vendor.prefix),
                    ));
                }
                _ => return Err(unusable("it does not work on this device")),
            }
            let version = if std::ptr::eq(vendor, &NVIDIA) {
                symbol::<unsafe extern "C" fn() -> usize>(file, vendor.prefix, "GetVersion").map(|get| get())
            } else {
                let mut version = 0;
                symbol::<unsafe extern "C" fn(Handle, &mut c_int) -> Status>(file, vendor.prefix, "GetVersion")
                    .and_then(|get| (get(handle, &mut version) == 0).then_some(version as usize))
            };
            if !version.is_some_and(|version| vendor.versions.contains(&version)) {
                (functions.destroy)(handle);
                return Err(unusable("its version is not supported"));
            }
            for_streams.iter_mut().for_each(|handles| handles.fill(handle, &functions));
            let get_setting = symbol(file, vendor.prefix, "MatmulAlgoConfigGetAttribute");
            Ok(Self { vendor, functions, handle, for_streams, get_setting })
        }
    }

    pub(super) fn check(&self, function: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Driver, format!("{}{function} failed with status {status}", self.vendor.prefix)))
    }
}

/// A layout, an operation or a preference.
pub(super) struct Descriptor {
    pub handle: Handle,
    set: SetAttribute,
    destroy: Destroy,
}

impl Descriptor {
    /// # Safety
    /// `set` and `destroy` must be for the kind of descriptor that `create` makes.
    pub(super) unsafe fn new(
        create: impl FnOnce(&mut Handle) -> Status,
        set: SetAttribute,
        destroy: Destroy,
    ) -> Option<Self> {
        let mut handle = Handle::default();
        (create(&mut handle) == 0).then(|| Self { handle, set, destroy })
    }

    /// The library refuses a value of the wrong size.
    pub(super) fn set<T: bytemuck::Pod>(&mut self, attribute: c_int, value: T) -> Option<()> {
        // SAFETY: the descriptor is alive and not shared, and the library copies the value's bytes.
        (unsafe { (self.set)(self.handle, attribute, (&raw const value).cast(), size_of::<T>()) } == 0).then_some(())
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is host memory that queued work does not refer to.
        unsafe { (self.destroy)(self.handle) };
    }
}
