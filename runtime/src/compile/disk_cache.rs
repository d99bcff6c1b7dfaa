//! Compiled kernels on disk.
//!
//! An entry is written whole and then renamed, so there are no locks to leave behind. It ends in a
//! checksum, so a damaged one is a miss. Any failure here only costs a compile.

use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use sha2::{Digest, Sha256};

use super::{Binary, trust};
use crate::environment::cache_folder;

const MAX_BYTES: u64 = 1 << 30;
/// An entry gets what the umask leaves of this. One that all could write would not be trusted.
const MODE: u32 = 0o664;
const EXTENSION: &str = "oparg-kernel";

fn entry(folder: &Path, key: &[u8; 32]) -> PathBuf {
    folder.join(key.iter().map(|byte| format!("{byte:02x}")).collect::<String>()).with_extension(EXTENSION)
}

fn checksum(key: &[u8; 32], contents: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(contents).finalize().into()
}

/// The open file is what is judged, since its name may be given to another at any time.
fn open_trusted(folder: &Path, path: &Path) -> io::Result<fs::File> {
    // Without the flag, a pipe in an entry's place would block.
    let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    trust::objection(folder, &metadata).map_or(Ok(file), |reason| Err(io::Error::other(reason)))
}

fn entries(folder: &Path) -> io::Result<impl Iterator<Item = PathBuf>> {
    let paths = fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    Ok(paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION)))
}

/// For each entry in `folder` that this process would not load, the reason.
pub fn unusable_cache_entries(folder: &Path) -> Vec<io::Error> {
    let refusals = entries(folder).into_iter().flatten().filter_map(|path| open_trusted(folder, &path).err());
    // Another process may be renaming or pruning them.
    refusals.filter(|error| error.kind() != io::ErrorKind::NotFound).collect()
}

pub(super) fn read(key: &[u8; 32]) -> Option<Binary> {
    let folder = cache_folder()?;
    let mut bytes = Vec::new();
    open_trusted(&folder, &entry(&folder, key)).ok()?.read_to_end(&mut bytes).ok()?;
    let (contents, _) = bytes.split_last_chunk().filter(|(contents, sum)| **sum == checksum(key, contents))?;
    let split = contents.iter().position(|&byte| byte == 0)?;
    Some(Binary { symbol: str::from_utf8(&contents[..split]).ok()?.into(), image: contents[split + 1..].into() })
}

pub(super) fn write(key: &[u8; 32], binary: &Binary) {
    static WRITES: AtomicUsize = AtomicUsize::new(0);
    let Some(folder) = cache_folder() else { return };
    if store(&folder, key, binary).is_ok() && WRITES.fetch_add(1, Ordering::Relaxed).is_multiple_of(256) {
        let _ = prune(&folder, MAX_BYTES);
    }
}

fn store(folder: &Path, key: &[u8; 32], binary: &Binary) -> io::Result<()> {
    let contents = [binary.symbol.as_bytes(), &[0], &binary.image].concat();
    fs::create_dir_all(folder)?;
    // With the entries' extension, what a killed writer leaves is pruned in time.
    let suffix = format!(".{EXTENSION}");
    let permissions = fs::Permissions::from_mode(MODE);
    let mut file =
        tempfile::Builder::new().prefix("partial-").suffix(&suffix).permissions(permissions).tempfile_in(folder)?;
    file.write_all(&contents)?;
    file.write_all(&checksum(key, &contents))?;
    file.persist(entry(folder, key))?;
    Ok(())
}

/// Removes the oldest entries, and no other files, until the rest fit in `limit` bytes.
fn prune(folder: &Path, limit: u64) -> io::Result<()> {
    let describe = |path: PathBuf| {
        let metadata = path.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut entries: Vec<_> = entries(folder)?.filter_map(describe).collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.iter().rev() {
        kept += bytes;
        if kept > limit {
            // Another process may be pruning too.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn pruning_removes_the_oldest_entries_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["notes.txt", "old.oparg-kernel", "middle.oparg-kernel", "new.oparg-kernel"];
        for (age, name) in (1..).zip(names) {
            let mut file = fs::File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 100]).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        prune(folder.path(), 200).unwrap();
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
