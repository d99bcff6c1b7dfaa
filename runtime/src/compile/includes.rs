//! Where a kernel's `#include`s lead.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use hashbrown::HashSet;

use super::scan::{self, Include};

/// The files on disk that a kernel may include: those beside its own, and those in the folders that it names.
#[derive(Clone, Default)]
pub(super) struct OnDisk {
    /// Their contents, in the order found.
    pub texts: Vec<String>,
    /// The names that lead to no file there.
    pub unresolved: Vec<String>,
    /// Whether a macro names an include, so that there may be more files.
    pub is_partial: bool,
}

impl OnDisk {
    /// Follows the includes of `texts`, which are in memory, and of `files`.
    pub(super) fn find<'t>(texts: impl Iterator<Item = &'t str>, files: Vec<PathBuf>, folders: &[PathBuf]) -> Self {
        let (mut found, mut pending, mut seen) = (Self::default(), files, HashSet::new());
        for text in texts {
            found.follow(text, None, folders, &mut pending);
        }
        while let Some(path) = pending.pop() {
            if path.canonicalize().is_ok_and(|real| seen.insert(real))
                && let Ok(bytes) = fs::read(&path)
            {
                let text = String::from_utf8_lossy(&bytes).into_owned();
                found.follow(&text, path.parent(), folders, &mut pending);
                found.texts.push(text);
            }
        }
        found
    }

    fn follow(&mut self, text: &str, own_folder: Option<&Path>, folders: &[PathBuf], pending: &mut Vec<PathBuf>) {
        for include in scan::includes(text) {
            let Some(name) = include.name() else {
                self.is_partial = true;
                continue;
            };
            // Every match counts, since compilers differ in the order that they search.
            let own_folder = own_folder.filter(|_| matches!(include, Include::Quoted(_)));
            let root = Path::new(name).is_absolute().then_some(Path::new("/"));
            let places = own_folder.into_iter().chain(root).chain(folders.iter().map(PathBuf::as_path));
            let before = pending.len();
            pending.extend(places.map(|folder| folder.join(name)).filter(|path| path.is_file()));
            if pending.len() == before {
                self.unresolved.push(name.into());
            }
        }
    }
}

/// The header that `name` means when the header `includer` quotes it, with `.` and `..` worked out.
fn beside(includer: &str, name: &str) -> Option<String> {
    let mut parts: Vec<_> = includer.split('/').collect();
    parts.pop();
    for part in name.split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// Gives each include of a neighbour the neighbour's whole name. NVRTC finds a header in memory by no other.
pub(super) fn with_whole_names<'t>(name: &str, text: &'t str, headers: &[(&str, &str)]) -> Cow<'t, str> {
    let whole_name = |line| match Include::on_line(line)? {
        Include::Quoted(written) => beside(name, written)
            .filter(|whole| whole != written && headers.iter().any(|(known, _)| known == whole))
            .map(|whole| line.replacen(&format!("\"{written}\""), &format!("<{whole}>"), 1)),
        _ => None,
    };
    if headers.is_empty() || !text.lines().any(|line| whole_name(line).is_some()) {
        return text.into();
    }
    text.split_inclusive('\n').map(|line| whole_name(line).map_or(line.into(), Cow::from)).collect::<String>().into()
}
