//! The folders in which pip installs vendors' libraries and programs.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs};

use crate::{environment, lock};

static PYTHON_PATH: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Says where the Python that has loaded oparg imports packages from.
pub fn add_python_path(folders: Vec<PathBuf>) {
    lock(&PYTHON_PATH).extend(folders);
}

/// The folder `inner` of each of these packages. A package is a path, whose last part may end in `*`.
pub(super) fn folders(packages: &[&str], inner: &str) -> Vec<PathBuf> {
    if packages.is_empty() {
        return Vec::new();
    }
    let in_site = |site: PathBuf| packages.iter().flat_map(move |package| matching(&site.join(package)));
    sites().into_iter().flat_map(in_site).map(|package| package.join(inner)).collect()
}

/// Where packages are: for this program if it is a Python, for those on `PATH`, and for the user.
fn sites() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let own_folder = env::args_os().next().and_then(|program| Some(Path::new(&program).parent()?.to_owned()));
    let program_folders = own_folder.into_iter().chain(env::split_paths(&path));
    let prefixes = program_folders.filter_map(|folder| Some(folder.parent()?.to_owned()));
    let user = environment::variable("HOME").map(|home| Path::new(&home).join(".local"));
    let pythons = prefixes.chain(user).flat_map(|prefix| matching(&prefix.join("lib/python3*")));
    let mut sites = lock(&PYTHON_PATH).clone();
    sites.extend(pythons.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")]));
    // A relative one would load code from wherever the program was started.
    sites.retain(|site| site.is_absolute());
    sites
}

/// What exists of a path whose last part may end in `*`, in order.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let prefix = pattern.file_name().and_then(|name| name.as_encoded_bytes().strip_suffix(b"*"));
    let (Some(folder), Some(prefix)) = (pattern.parent(), prefix) else {
        return Vec::from_iter(pattern.exists().then(|| pattern.into()));
    };
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let wanted = all.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(prefix));
    let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
