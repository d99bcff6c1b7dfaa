//! Whose entries in the disk cache may be run. A checksum finds damage, but anyone can compute one.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const ALL_MAY_WRITE: u32 = 0o002;
/// In such a folder, only a file's owner may remove or rename it.
const STICKY: u32 = 0o1000;

/// Why an entry of `folder` must not be loaded, if anyone on the machine could have written it.
///
/// Another user's entry is trusted where the folders' owners had to let that user in, as with a group's cache.
pub(super) fn objection(folder: &Path, entry: &Metadata) -> Option<String> {
    if entry.mode() & ALL_MAY_WRITE != 0 {
        return Some("every user may write it".into());
    }
    if is_ours_or_roots(entry) {
        return None;
    }
    // A link on the way may be a stranger's, and so may what it leads to.
    let ways = [std::path::absolute(folder), folder.canonicalize()];
    let open = ways.into_iter().find_map(|way| way.map_or_else(|_| Some(folder.into()), |way| open_to_all(&way)))?;
    Some(format!("it belongs to user {}, and every user may write in {}", entry.uid(), open.display()))
}

fn is_ours_or_roots(file: &Metadata) -> bool {
    // SAFETY: the call takes no arguments, and cannot fail.
    file.uid() == 0 || file.uid() == unsafe { libc::geteuid() }
}

/// A folder on the way to `folder`, or that itself, where anyone could have put what comes next.
fn open_to_all(folder: &Path) -> Option<PathBuf> {
    let mut is_next_trusted = false;
    for step in folder.ancestors() {
        let mode = fs::metadata(step).map_or(ALL_MAY_WRITE, |step| step.mode());
        if mode & ALL_MAY_WRITE != 0 && !(mode & STICKY != 0 && is_next_trusted) {
            return Some(step.into());
        }
        is_next_trusted = fs::symlink_metadata(step).is_ok_and(|step| is_ours_or_roots(&step));
    }
    None
}
