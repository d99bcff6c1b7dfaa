//! The compiler flags that an author gave, sorted by what the runtime must know of them.

use std::path::{self, PathBuf};

#[derive(Clone, Default)]
pub(super) struct Flags {
    /// From `-I`, made absolute, since some compilers run in a scratch folder.
    pub folders: Vec<PathBuf>,
    /// From `-D`: names and values.
    pub defines: Vec<(String, String)>,
    /// The others, as they were.
    pub rest: Vec<String>,
    /// The folders and the files that the others name for the preprocessor.
    pub other_folders: Vec<PathBuf>,
    pub forced_includes: Vec<PathBuf>,
}

const FOLDER: [&str; 2] = ["-I", "--include-path"];
const OTHER_FOLDER: [&str; 3] = ["-isystem", "-iquote", "-idirafter"];
const FORCED_INCLUDE: [&str; 2] = ["-include", "--pre-include"];

/// Whether a macro may be meant for the compiler's own headers, which are read before anything else.
pub(super) fn is_setting(name: &str) -> bool {
    ["_", "OPARG_", "HIP_", "OCML_", "CUDA_", "NDEBUG"].iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn absolute(path: &str) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.into())
}

impl Flags {
    pub(super) fn sort(flags: &[&str]) -> Self {
        let (mut sorted, mut left) = (Self::default(), flags);
        // These must see each `-D` in its place, so with one of them all stay flags.
        let needs_order = flags.iter().any(|flag| ["-U"].iter().chain(&FORCED_INCLUDE).any(|it| flag.starts_with(it)));
        while let Some(flag) = left.first() {
            // A value is joined to its option, or is the next flag.
            let value_of = |options: &[&str]| match options.iter().find_map(|option| flag.strip_prefix(option))? {
                "" => Some((*left.get(1)?, 2)),
                joined => Some((joined.strip_prefix('=').unwrap_or(joined), 1)),
            };
            let define = value_of(&["-D"]).map(|(text, taken)| (text.split_once('=').unwrap_or((text, "1")), taken));
            let define = define.filter(|((name, _), _)| super::scan::is_identifier(name) && !is_setting(name));
            let taken = if let Some((folder, taken)) = value_of(&FOLDER) {
                sorted.folders.push(absolute(folder));
                taken
            } else if let Some(((name, value), taken)) = define.filter(|_| !needs_order) {
                sorted.defines.push((name.into(), value.into()));
                taken
            } else {
                sorted.other_folders.extend(value_of(&OTHER_FOLDER).map(|(folder, _)| absolute(folder)));
                sorted.forced_includes.extend(value_of(&FORCED_INCLUDE).map(|(file, _)| absolute(file)));
                sorted.rest.push(flag.to_string());
                1
            };
            left = &left[taken..];
        }
        sorted
    }
}
