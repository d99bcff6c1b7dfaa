//! Writing to the terminal and to files.

use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use oparg::{Error, Result};

pub(crate) fn print(text: &str) -> Result<()> {
    unless_reader_left(io::stdout().write_all(printable(text).as_bytes()))
        .map_err(|error| Error::invalid(format!("cannot write to standard output: {error}")))
}

/// Prints an error or a warning.
pub(crate) fn report(error: impl Display) {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "oparg: {}", printable(&error.to_string()));
}

/// Refuses, before any work, a path that cannot take a result or that holds what it is made from.
pub(crate) fn check_target<'s>(target: &Path, sources: impl IntoIterator<Item = (&'s str, &'s Path)>) -> Result<()> {
    let folder = target.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
    if target.is_dir() || !folder.is_dir() {
        let reason = if target.is_dir() { "it is a folder" } else { "its folder does not exist" };
        return Err(Error::invalid(format!("cannot write it: {reason}")));
    }
    let identity = |path: &Path| fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let own = identity(target);
    match sources.into_iter().find(|(_, source)| own.is_some() && identity(source) == own) {
        Some((name, _)) => Err(Error::invalid(format!("writing it would replace the {name}: give another path"))),
        None => Ok(()),
    }
}

/// Replaces the file whole, or leaves it as it was.
pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    match fs::metadata(path) {
        // A pipe or a device is written to, never replaced.
        Ok(old) if !old.is_file() => unless_reader_left(fs::write(path, bytes)),
        // Opening it refuses a write-protected file, which a rename would replace. A link stays a link.
        Ok(old) => (File::options().write(true).open(path))
            .and_then(|_| replace(&path.canonicalize()?, bytes, Some(old.permissions()))),
        Err(_) => replace(path, bytes, None),
    }
    .map_err(|error| Error::invalid(format!("cannot write it: {error}")))
}

fn replace(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> io::Result<()> {
    // `create_new` follows the umask, where tempfile's own files are private.
    let folder = path.parent().unwrap_or(path);
    let mut new = tempfile::Builder::new().prefix(".oparg-").make_in(folder, |path| File::create_new(path))?;
    let file = new.as_file_mut();
    permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
    file.write_all(bytes)?;
    file.sync_all()?;
    new.persist(path)?;
    Ok(())
}

/// A closed pipe is no failure: its reader, such as `head`, has all that it wants.
fn unless_reader_left(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// The library escapes what it quotes from a file. This covers paths and drivers' messages too.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            shown.extend(character.escape_debug());
        } else {
            shown.push(character);
        }
    }
    shown
}
