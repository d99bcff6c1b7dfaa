//! Where vendor libraries are looked for. A process must not mix two ROCm releases: their compilers crash each other.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use libloading::os::unix;
use oparg_tensor::{Error, ErrorKind, Result};

use super::{Library, describe, python};
use crate::environment;

/// How a vendor lays out its libraries.
pub(crate) struct Layout {
    root_variable: &'static str,
    usual_root: &'static str,
    libraries: &'static str,
    /// The variables that name one library's file. The others may be beside it.
    file_variables: &'static [&'static str],
    /// The files that belong together, for each major version. The first two are the runtime and its compiler.
    releases: &'static [[&'static str; 3]],
    /// Python packages with libraries, as [`python::folders`] takes them. A PyTorch that is imported later would load
    /// the first, so they come before the system's. The second may not suit the driver, so they come after.
    python_packages: [&'static [&'static str]; 2],
    /// A program that works only with its own copy of the library, which is therefore looked for beside it.
    launcher: Option<&'static str>,
}

pub(crate) type Toolkit = &'static Layout;

pub(crate) const ROCM: Toolkit = &Layout {
    root_variable: "ROCM_PATH",
    usual_root: "/opt/rocm",
    libraries: "lib",
    file_variables: &["OPARG_HIP_LIBRARY", "OPARG_HIPRTC_LIBRARY"],
    releases: &[
        ["libamdhip64.so.7", "libhiprtc.so.7", "libhipblaslt.so.1"],
        ["libamdhip64.so.6", "libhiprtc.so.6", "libhipblaslt.so.0"],
        ["libamdhip64.so.5", "libhiprtc.so.5", "libhipblaslt.so.0"],
    ],
    python_packages: [&["_rocm_sdk_*"], &["torch"]],
    launcher: None,
};

pub(crate) const CUDA: Toolkit = &Layout {
    root_variable: "CUDA_PATH",
    usual_root: "/usr/local/cuda",
    libraries: "lib64",
    file_variables: &["OPARG_NVRTC_LIBRARY", "OPARG_CUBLASLT_LIBRARY"],
    releases: &[],
    python_packages: [&[], &["nvidia/cu*"]],
    launcher: None,
};

pub(crate) const NCCL: Toolkit = &Layout { python_packages: [&["nvidia/nccl"], &["torch"]], ..*CUDA };

pub(crate) const MPI: Toolkit = &Layout {
    root_variable: "MPI_HOME",
    usual_root: "/usr/local",
    libraries: "lib",
    file_variables: &[],
    releases: &[],
    python_packages: [&[], &[]],
    launcher: Some("mpiexec"),
};

/// The release that the process already has.
struct Release {
    files: [&'static str; 3],
    folder: Option<PathBuf>,
}

impl Layout {
    pub(crate) fn root(&self) -> PathBuf {
        environment::variable(self.root_variable).unwrap_or(self.usual_root.into()).into()
    }

    fn loaded_release(&self) -> Option<Release> {
        let in_process = |column: usize, symbol: &str| {
            let (&files, library) = self.releases.iter().find_map(|files| Some((files, loaded(files[column])?)))?;
            let folder = library.path(symbol).and_then(|file| Some(file.parent()?.into()));
            Some(Release { files, folder })
        };
        in_process(0, "hipInit").or_else(|| in_process(1, "hiprtcVersion"))
    }

    /// In order. The empty path stands for the loader's own search.
    fn folders(&self, release: Option<&Release>) -> Vec<PathBuf> {
        let mut folders = Vec::from_iter(release.and_then(|release| release.folder.clone()));
        let named_files = self.file_variables.iter().filter_map(|name| environment::variable(name));
        folders.extend(named_files.filter_map(|file| Some(Path::new(&file).parent()?.into())));
        folders.retain(|folder| !folder.as_os_str().is_empty());
        folders.extend(environment::variable(self.root_variable).map(|root| Path::new(&root).join(self.libraries)));
        folders.extend(self.launcher.into_iter().flat_map(beside_launcher));
        let [early, late] = self.python_packages;
        folders.extend(python::folders(early, "lib"));
        folders.extend([PathBuf::new(), self.root().join(self.libraries)]);
        folders.extend(python::folders(late, "lib"));
        folders
    }

    /// The toolkit's own program of this name, or else the one on the `PATH`, or else a Python package's.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_default();
        let packages = python::folders(&self.python_packages.concat(), "bin");
        let folders = [self.root().join("bin")].into_iter().chain(env::split_paths(&path)).chain(packages);
        folders.map(|folder| folder.join(name)).find(|file| file.is_absolute() && file.is_file())
    }
}

/// The `lib` folders beside each program of this name: where this process's parent is, and on the `PATH`.
fn beside_launcher(name: &str) -> Vec<PathBuf> {
    let parent = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    let parent_folder = parent.ok().and_then(|program| Some(program.parent()?.to_owned()));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = parent_folder.into_iter().chain(env::split_paths(&path));
    let with_launcher = folders.filter(|folder| folder.is_absolute() && folder.join(name).exists());
    with_launcher.map(|folder| folder.with_file_name("lib")).collect()
}

fn loaded(name: &str) -> Option<Library> {
    // SAFETY: with this flag nothing is loaded, so no initialiser runs.
    let library = unsafe { unix::Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    library.ok().map(|library| Library(library.into_raw()))
}

/// Where a library may be.
pub(crate) struct Search<'a> {
    /// An environment variable that names the file, and so ends the search.
    pub variable: &'a str,
    pub names: &'a [&'a str],
    pub toolkit: Toolkit,
}

impl Search<'_> {
    pub(crate) fn open(&self) -> Result<Library> {
        self.find(Ok)
    }

    pub(crate) fn named(&self) -> Option<OsString> {
        environment::variable(self.variable)
    }

    /// A copy that is loaded comes first, and nothing of another release comes at all.
    fn candidates(&self) -> Vec<PathBuf> {
        let release = self.toolkit.loaded_release();
        let suits = |name: &str, folder: &Path| match &release {
            Some(own) if self.toolkit.releases.as_flattened().contains(&name) => own.files.contains(&name),
            // A name with no version could be any release's.
            Some(own) if name.ends_with(".so") && own.files.iter().any(|file| file.starts_with(name)) => {
                own.folder.as_deref() == Some(folder)
            }
            _ => true,
        };
        let in_process = self.names.iter().filter(|name| loaded(name).is_some());
        let mut candidates: Vec<_> = in_process.map(PathBuf::from).collect();
        for folder in self.toolkit.folders(release.as_ref()) {
            candidates.extend(self.names.iter().filter(|name| suits(name, &folder)).map(|name| folder.join(name)));
        }
        candidates
    }

    /// The first file that loads and is accepted. Any error from `accept` but `Unavailable` ends the search.
    pub(crate) fn find<T>(&self, mut accept: impl FnMut(Library) -> Result<T>) -> Result<T> {
        let candidates = self.named().map_or_else(|| self.candidates(), |path| vec![path.into()]);
        let mut reasons = Vec::new();
        for candidate in &candidates {
            // SAFETY: this runs the initialisers of a vendor library that the user installed.
            match unsafe { unix::Library::new(candidate) }.map(|library| accept(Library(library.into_raw()))) {
                Ok(Err(error)) if error.kind() == ErrorKind::Unavailable => {
                    reasons.push(format!("{}: {error}", candidate.display()));
                }
                Ok(outcome) => return outcome,
                Err(error) => reasons.push(describe(&error)),
            }
        }
        // A file that is there but does not load says more than those that are missing.
        let telling = reasons
            .iter()
            .zip(&candidates)
            .find(|(reason, path)| !reason.starts_with(&format!("{}: cannot open", path.display())));
        let reason = telling.map(|(reason, _)| reason).or(reasons.first()).map_or("it has no name", String::as_str);
        let message = format!(
            "could not load {} from {} ({reason}); install it, or set {} to its path",
            self.names.join(" or "),
            self.places(),
            self.variable
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    fn places(&self) -> String {
        if self.named().is_some() {
            return format!("where {} says", self.variable);
        }
        let usual = format!("the loader's path or {}", self.toolkit.root().join(self.toolkit.libraries).display());
        match self.toolkit.loaded_release() {
            Some(release) => format!("{usual}, in the release of {}", release.files[0]),
            None => usual,
        }
    }
}
