//! Kernels as their authors declare them.

use std::fmt;
use std::sync::Arc;

use oparg_tensor::DataType;

use super::owned_kernel::Definition;
use super::variant::{TemplateArg, Variant};
use crate::driver::base_architecture;
use crate::{DeviceInfo, Platform};

/// A `__global__` function. Declare it as a `static`; it is compiled when a plan first needs it.
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) code: Code,
    pub(crate) headers: &'static [(&'static str, &'static str)],
    pub(crate) flags: &'static [(Platform, &'static str)],
    architecture_flags: &'static [(&'static str, &'static str)],
    pub(crate) include_folders: &'static [&'static str],
    pub(crate) prelude: bool,
    pub(crate) early: bool,
}

pub(crate) enum Code {
    Source(&'static str),
    /// The path of a toolkit kernel's file.
    File(&'static str),
    Ready(&'static [(&'static str, &'static [u8])]),
}

impl Kernel {
    /// The function `name` in HIP C++ `source`. The name may have namespaces.
    pub const fn hip(name: &'static str, source: &'static str) -> Self {
        Self {
            name,
            code: Code::Source(source),
            headers: &[],
            flags: &[],
            architecture_flags: &[],
            include_folders: &[],
            prelude: true,
            early: false,
        }
    }

    /// The function `name` in the file at `path`, which hipcc or nvcc builds whole, with its host code and the vendor's
    /// own headers. It runs only on a GPU, and has no prelude. A relative path starts at the working folder.
    pub const fn toolkit(name: &'static str, path: &'static str) -> Self {
        Self { code: Code::File(path), prelude: false, ..Self::hip(name, "") }
    }

    /// The function with the symbol `name` in a ready code object or cubin for each architecture,
    /// such as `gfx942` or `sm_90`. Its arguments can be checked only by size and offset.
    pub const fn binary(name: &'static str, binaries: &'static [(&'static str, &'static [u8])]) -> Self {
        Self { code: Code::Ready(binaries), ..Self::hip(name, "") }
    }

    /// Headers that the source may include, as names and contents.
    #[must_use]
    pub const fn headers(self, headers: &'static [(&'static str, &'static str)]) -> Self {
        Self { headers, ..self }
    }

    /// Folders on disk that includes are looked for in, on every platform.
    #[must_use]
    pub const fn include_folders(self, include_folders: &'static [&'static str]) -> Self {
        Self { include_folders, ..self }
    }

    /// Extra compiler flags, each for one platform.
    #[must_use]
    pub const fn flags(self, flags: &'static [(Platform, &'static str)]) -> Self {
        Self { flags, ..self }
    }

    /// Extra compiler flags, each for one architecture, such as `gfx942` or `sm_90`. They follow the platform's.
    #[must_use]
    pub const fn architecture_flags(self, architecture_flags: &'static [(&'static str, &'static str)]) -> Self {
        Self { architecture_flags, ..self }
    }

    /// Leaves out `oparg/prelude.h`. As template arguments, f16 and bf16 are then `__half` and `hip_bfloat16`.
    #[must_use]
    pub const fn without_prelude(self) -> Self {
        Self { prelude: false, ..self }
    }

    /// Lets the kernel start before the one ahead of it has ended, on GPUs that can. Every thread
    /// must call `oparg::await_prior_kernels()` before any load or store; a planner's launch promises that.
    #[must_use]
    pub const fn launch_early(self) -> Self {
        Self { early: true, ..self }
    }

    /// The kernel with these template arguments: one value, a tuple, or `()` for none.
    #[inline]
    pub fn instantiate(&'static self, arguments: impl TemplateArgs) -> Instance {
        Instance::new(self, None, arguments)
    }

    pub(super) fn flags_for(&self, device: &DeviceInfo) -> Vec<&'static str> {
        let of_platform = self.flags.iter().filter(|(platform, _)| *platform == device.platform);
        let own = self.architecture_flags.iter().filter(|(name, _)| base_architecture(name) == device.architecture);
        of_platform.map(|&(_, flag)| flag).chain(own.map(|&(_, flag)| flag)).collect()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.name)
    }
}

/// A kernel with its template arguments and defines. Each distinct one is compiled once.
#[derive(Clone)]
pub struct Instance {
    /// With an `owner`, it lasts only as long as that does: keep nothing from it beyond the instance.
    pub(crate) kernel: &'static Kernel,
    pub(crate) owner: Option<Arc<Definition>>,
    pub(crate) variant: Variant,
}

impl Instance {
    #[inline]
    pub(super) fn new(kernel: &'static Kernel, owner: Option<Arc<Definition>>, arguments: impl TemplateArgs) -> Self {
        let mut instance = Self { kernel, owner, variant: Variant::new() };
        arguments.append_to(&mut instance);
        instance
    }

    /// Adds `#define name value`. The value is C++ code on one line: never put a caller's text in it.
    #[must_use]
    pub fn define(mut self, name: &'static str, value: impl fmt::Display) -> Self {
        self.variant.add_define(name, &value);
        self
    }
}

/// Adds template arguments after those that an instance has, for a front that learns their types at run time.
pub fn add_template_argument(instance: &mut Instance, argument: impl TemplateArgs) {
    argument.append_to(instance);
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance")
            .field("kernel", self.kernel)
            .field("arguments", &Vec::from_iter(self.variant.arguments()))
            .field("defines", &Vec::from_iter(self.variant.defines()))
            .finish()
    }
}

impl From<&'static Kernel> for Instance {
    fn from(kernel: &'static Kernel) -> Self {
        kernel.instantiate(())
    }
}

/// Template arguments: a `DataType`, an integer, a `bool`, a `&'static str` or `String` of C++, or a
/// tuple, array or slice of those. This trait is sealed.
pub trait TemplateArgs: sealed::Append {}

impl<T: sealed::Append> TemplateArgs for T {}

mod sealed {
    pub trait Append {
        fn append_to(&self, instance: &mut super::Instance);
    }
}

use sealed::Append;

macro_rules! template_args {
    ($($($rust:ty),* => |$value:ident| $argument:expr;)*) => {$($(
        impl Append for $rust {
            #[inline]
            fn append_to(&self, instance: &mut Instance) {
                let $value = *self;
                instance.variant.add_argument($argument);
            }
        }
    )*)*};
}

template_args! {
    DataType => |value| TemplateArg::Type(value);
    bool => |value| TemplateArg::Bool(value);
    &'static str => |value| TemplateArg::Code(value);
    i32, u32, i64, usize => |value| TemplateArg::Integer(value as i64);
}

impl Append for String {
    fn append_to(&self, instance: &mut Instance) {
        instance.variant.add_argument(TemplateArg::Code(self));
    }
}

impl<T: Append> Append for &[T] {
    fn append_to(&self, instance: &mut Instance) {
        self.iter().for_each(|argument| argument.append_to(instance));
    }
}

impl<T: Append, const N: usize> Append for [T; N] {
    fn append_to(&self, instance: &mut Instance) {
        self.as_slice().append_to(instance);
    }
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => { tuples!(@one $first $($rest)*); tuples!($($rest)*); };
    (@one $($part:ident)*) => {
        #[allow(non_snake_case, unused)]
        impl<$($part: Append),*> Append for ($($part,)*) {
            #[inline]
            fn append_to(&self, instance: &mut Instance) {
                let ($($part,)*) = self;
                $($part.append_to(instance);)*
            }
        }
    };
}

tuples!(A B C D E F G H I J);
