//! Reading a tuning file, and adding to one that other processes add to as well.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use oparg_tensor::internal::unreadable;
use oparg_tensor::{Error, Result};

use super::{Winners, format};

const MAX_BYTES: u64 = 64 << 20;

/// Errors start with the path.
pub(crate) fn read(path: &Path) -> Result<Winners> {
    contents(path).and_then(|bytes| format::read(&bytes)).map_err(|error| error.context(path.display()))
}

/// As [`read`], for a file that is to be added to. `None` if it is absent, or empty as `mktemp` leaves it.
pub(crate) fn read_if_written(path: &Path) -> Result<Option<Winners>> {
    match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(file) if file.is_file() && file.len() == 0 => Ok(None),
        _ => read(path).map(Some),
    }
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    // One byte more than the limit tells a file that is over it, or endless.
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::invalid(format!("it is over the limit of {} MiB for a tuning file", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Applies `change` to the file, which it makes if need be, and gives what the file then holds. A file that does not
/// read is left as it is.
pub(crate) fn update(path: &Path, change: impl Fn(&mut Winners)) -> Result<Winners> {
    let changed = || -> Result<(Winners, bool)> {
        let old = read_if_written(path)?;
        let mut new = old.clone().unwrap_or_default();
        change(&mut new);
        let differs = old.as_ref() != Some(&new);
        Ok((new, differs))
    };
    // A file that needs no change may well be read-only.
    if let (winners, false) = changed()? {
        return Ok(winners);
    }
    let unwritable = |error| Error::invalid(format!("{}: cannot write it: {error}", path.display()));
    // Through a link, the file that it names is locked and replaced.
    let target = path.canonicalize().unwrap_or_else(|_| path.into());
    let _lock = lock_beside(&target).map_err(unwritable)?;
    let (winners, _) = changed()?;
    replace(&target, format::write(&winners).as_bytes()).map_err(unwritable)?;
    Ok(winners)
}

/// The file itself cannot hold the lock, since each writer replaces it.
fn lock_beside(path: &Path) -> io::Result<File> {
    let lock = File::options().append(true).create(true).open(PathBuf::from(path).with_added_extension("lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// Readers see the old contents or the new, whole.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it would pass the limit of {} MiB", MAX_BYTES >> 20)));
    }
    // Opening it refuses a write-protected file, which a rename would replace.
    let permissions = match File::options().write(true).open(path) {
        Ok(old) => Some(old.metadata()?.permissions()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    // `create_new` follows the umask, where tempfile's own files are private.
    let folder = path.parent().unwrap_or(path);
    let mut new = tempfile::Builder::new().prefix(".oparg-").make_in(folder, |path| File::create_new(path))?;
    permissions.map_or(Ok(()), |permissions| new.as_file().set_permissions(permissions))?;
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}
