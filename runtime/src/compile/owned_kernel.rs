//! Kernels that are made at run time.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use super::functions::Functions;
use crate::{Instance, Kernel, Platform, TemplateArgs};

/// A [`Kernel`] that owns its name, source, headers and flags. Cloning it is cheap, and shares what it has loaded.
///
/// Each instance is unloaded once the kernel and every plan that launches it are dropped, and its work is done. So a
/// driver graph that you captured yourself needs the kernel or an executor kept alive.
#[derive(Clone)]
pub struct OwnedKernel {
    text: Arc<Text>,
    /// Made on first use, once the text is complete.
    definition: Arc<OnceLock<Arc<Definition>>>,
}

#[derive(Clone)]
struct Text {
    name: String,
    /// The text, or else the path, as `declare` takes it.
    source: String,
    declare: fn(&'static str, &'static str) -> Kernel,
    include_folders: Vec<String>,
    headers: Vec<(String, String)>,
    flags: Vec<(Platform, String)>,
    architecture_flags: Vec<(String, String)>,
    /// What is applied to the kernel besides.
    options: Vec<fn(Kernel) -> Kernel>,
}

/// A kernel together with what it borrows from, and with its loaded instances.
pub(crate) struct Definition {
    kernel: Kernel,
    pub(super) functions: Functions,
    _lenders: AssertUnwindSafe<Lenders>,
}

/// Values that are borrowed as if for ever.
#[derive(Default)]
struct Lenders(Vec<Arc<dyn Any + Send + Sync>>);

impl Lenders {
    /// # Safety
    /// The result must not be used once `self` is dropped.
    unsafe fn lend<T: Any + Send + Sync>(&mut self, value: impl Into<Arc<T>>) -> &'static T {
        let value = value.into();
        let address = Arc::as_ptr(&value);
        self.0.push(value);
        // SAFETY: `self` keeps the value alive and in its place, and nothing changes it.
        unsafe { &*address }
    }
}

impl Definition {
    fn new(text: &Arc<Text>) -> Self {
        let mut lenders = Lenders::default();
        // SAFETY: the borrows go only into `kernel`, which lives beside their lenders and hands out none of them.
        let kernel = unsafe {
            let text: &Text = lenders.lend(text.clone());
            let pairs = |list: &'static [(String, String)]| list.iter().map(|(name, own)| (&**name, &**own)).collect();
            let [headers, architecture_flags]: [Vec<_>; 2] = [pairs(&text.headers), pairs(&text.architecture_flags)];
            let flags: Vec<_> = text.flags.iter().map(|(platform, flag)| (*platform, &**flag)).collect();
            let folders: Vec<_> = text.include_folders.iter().map(String::as_str).collect();
            let kernel = (text.declare)(&text.name, &text.source).include_folders(lenders.lend::<Vec<_>>(folders));
            let kernel = kernel.architecture_flags(lenders.lend::<Vec<_>>(architecture_flags));
            kernel.headers(lenders.lend::<Vec<_>>(headers)).flags(lenders.lend::<Vec<_>>(flags))
        };
        let kernel = text.options.iter().fold(kernel, |kernel, option| option(kernel));
        Self { kernel, functions: Functions::default(), _lenders: AssertUnwindSafe(lenders) }
    }
}

impl OwnedKernel {
    /// See [`Kernel::hip`].
    pub fn hip(name: impl Into<String>, source: impl Into<String>) -> Self {
        let (name, source) = (name.into(), source.into());
        let text = Text {
            name,
            source,
            declare: Kernel::hip,
            include_folders: Vec::new(),
            headers: Vec::new(),
            flags: Vec::new(),
            architecture_flags: Vec::new(),
            options: Vec::new(),
        };
        Self { text: Arc::new(text), definition: Arc::default() }
    }

    /// See [`Kernel::toolkit`].
    pub fn toolkit(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self::hip(name, path).edited(|text| text.declare = Kernel::toolkit)
    }

    /// Adds a folder on disk that includes are looked for in.
    #[must_use]
    pub fn include_folder(self, folder: impl Into<String>) -> Self {
        self.edited(|text| text.include_folders.push(folder.into()))
    }

    /// Adds a header that the source may include.
    #[must_use]
    pub fn header(self, name: impl Into<String>, contents: impl Into<String>) -> Self {
        self.edited(|text| text.headers.push((name.into(), contents.into())))
    }

    /// Adds a compiler flag for one platform.
    #[must_use]
    pub fn flag(self, platform: Platform, flag: impl Into<String>) -> Self {
        self.edited(|text| text.flags.push((platform, flag.into())))
    }

    /// Adds a compiler flag for one architecture.
    #[must_use]
    pub fn architecture_flag(self, architecture: impl Into<String>, flag: impl Into<String>) -> Self {
        self.edited(|text| text.architecture_flags.push((architecture.into(), flag.into())))
    }

    /// See [`Kernel::without_prelude`].
    #[must_use]
    pub fn without_prelude(self) -> Self {
        self.edited(|text| text.options.push(Kernel::without_prelude))
    }

    /// See [`Kernel::launch_early`].
    #[must_use]
    pub fn launch_early(self) -> Self {
        self.edited(|text| text.options.push(Kernel::launch_early))
    }

    /// A new kernel, which shares nothing that this one has loaded.
    fn edited(mut self, edit: impl FnOnce(&mut Text)) -> Self {
        edit(Arc::make_mut(&mut self.text));
        Self { text: self.text, definition: Arc::default() }
    }

    /// See [`Kernel::instantiate`].
    pub fn instantiate(&self, arguments: impl TemplateArgs) -> Instance {
        let definition = self.definition.get_or_init(|| Arc::new(Definition::new(&self.text)));
        // SAFETY: the instance holds the definition, and no public function gives out its kernel.
        let kernel = unsafe { &*std::ptr::from_ref(&definition.kernel) };
        Instance::new(kernel, Some(definition.clone()), arguments)
    }
}

impl From<&OwnedKernel> for Instance {
    fn from(kernel: &OwnedKernel) -> Self {
        kernel.instantiate(())
    }
}

impl fmt::Debug for OwnedKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OwnedKernel({})", self.text.name)
    }
}
