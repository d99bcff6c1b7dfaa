//! `OPARG_TUNE` and `OPARG_TUNING_FILE`.

use std::path::{self, PathBuf};
use std::sync::{LazyLock, OnceLock};

use oparg_tensor::{Error, Result};

use super::{Winners, file, shared};
use crate::environment::{cache_folder, switch, variable};

const FILE_VARIABLE: &str = "OPARG_TUNING_FILE";

pub(crate) struct Settings {
    /// Whether every thread tunes.
    pub tunes: bool,
    /// The file that is named; or else the default one, if every thread tunes.
    pub file: Option<PathBuf>,
    /// What that held when it was read.
    contents: OnceLock<Winners>,
}

/// The environment is read once.
#[inline]
pub(crate) fn get() -> Result<&'static Settings> {
    static SETTINGS: LazyLock<Result<Settings>> = LazyLock::new(|| {
        let tunes = switch("OPARG_TUNE", false)?;
        let file = if tunes { Some(default_tuning_file()?) } else { named_file() };
        Ok(Settings { tunes, file, contents: OnceLock::new() })
    });
    SETTINGS.as_ref().map_err(Error::clone)
}

/// An absolute path outlasts a change of the working folder.
fn named_file() -> Option<PathBuf> {
    variable(FILE_VARIABLE).map(|name| path::absolute(&name).unwrap_or(name.into()))
}

/// `OPARG_TUNING_FILE`, or else `tuning.json` in the kernel cache's folder, which it makes.
pub fn default_tuning_file() -> Result<PathBuf> {
    if let Some(file) = named_file() {
        return Ok(file);
    }
    let refuse =
        |cause| Error::invalid(format!("there is no place for a tuning file, so set {FILE_VARIABLE}: {cause}"));
    let folder = cache_folder().ok_or_else(|| refuse("there is no cache folder".into()))?;
    let made = std::fs::create_dir_all(&folder).and_then(|()| folder.canonicalize());
    Ok(made.map_err(|error| refuse(format!("cannot make {}: {error}", folder.display())))?.join("tuning.json"))
}

impl Settings {
    /// Shares the winners in its file, the first time. It fails for as long as the file does not read. One that is not
    /// there is no error if it is `to_be_written`.
    #[inline]
    pub(crate) fn load(&self, to_be_written: bool) -> Result<Option<&Winners>> {
        let Some(path) = &self.file else { return Ok(None) };
        if let Some(contents) = self.contents.get() {
            return Ok(Some(contents));
        }
        let read = match self.tunes || to_be_written {
            true => file::read_if_written(path).map(Option::unwrap_or_default),
            false => file::read(path),
        };
        let winners = read.map_err(|error| error.context(FILE_VARIABLE))?;
        Ok(Some(self.contents.get_or_init(|| {
            shared::change(|all| all.replace_with(&winners));
            winners
        })))
    }
}
