//! A model's files: from a folder that the user chose, or else from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFResult};

use super::{Error, Result};

pub(crate) enum Files {
    Folder(PathBuf),
    /// `HF_ENDPOINT` names a mirror. Downloads are kept in the hub's usual cache, under `HF_HOME` or `XDG_CACHE_HOME`.
    Hub {
        owner: String,
        model: String,
    },
}

impl Files {
    /// A folder if there is one of this name, and else the hub's `OWNER/MODEL`.
    pub(crate) fn named(name: &Path) -> Result<Self> {
        let is_word = |word: &str| !word.is_empty() && !word.starts_with('.') && !word.contains('/');
        match name.to_str().and_then(|name| name.split_once('/')) {
            _ if name.is_dir() => Ok(Self::Folder(name.into())),
            Some((owner, model)) if is_word(owner) && is_word(model) => {
                Ok(Self::Hub { owner: owner.into(), model: model.into() })
            }
            _ => Err(format!("{} is neither a folder nor a name such as OWNER/MODEL", name.display()).into()),
        }
    }

    /// Where the file of this name is, once it has been downloaded.
    pub(crate) fn path(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Ok(folder.join(name)),
            Self::Hub { owner, model } => {
                let path = download(owner, model, name).map_err(|error| {
                    format!(
                        "cannot download {name} of {owner}/{model}: {error}\n--model DIR reads the files from a folder."
                    )
                })?;
                // The cache links each name to the file that holds its bytes.
                Ok(path.canonicalize()?)
            }
        }
    }

    /// Reads the file of this name, and names it in any error of `parse`.
    pub(crate) fn parse<T>(&self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        parse_file(&self.path(name)?, parse).map_err(|error| self.with_advice(name, error))
    }

    /// For an error in the contents of the file of this name.
    pub(crate) fn with_advice(&self, name: &str, error: Error) -> Error {
        match self {
            Self::Folder(_) => error,
            Self::Hub { .. } => format!("{error}\nIf that {name} is damaged, delete it to download it again.").into(),
        }
    }
}

pub(crate) fn parse_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    parse(&bytes).map_err(|error| format!("cannot use {}: {error}", path.display()).into())
}

/// A file that is in the cache needs no network.
fn download(owner: &str, model: &str, name: &str) -> HFResult<PathBuf> {
    let repository = HFClientSync::new()?.model(owner, model);
    let request = || repository.download_file().filename(name);
    let progress = Progress { name: name.into(), tenths_shown: AtomicU64::new(0) };
    request().local_files_only(true).send().or_else(|_| request().progress(progress).send())
}

const LARGE_FILE_BYTES: u64 = 10_000_000;

/// Prints a line for each download, or for each tenth of a large one.
struct Progress {
    name: String,
    tenths_shown: AtomicU64,
}

impl ProgressHandler for Progress {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                (*bytes_completed, *total_bytes)
            }
            _ => return,
        };
        let tenths = (10 * done).checked_div(total).unwrap_or(0);
        let is_worth_showing = total > LARGE_FILE_BYTES || done == total;
        if is_worth_showing && self.tenths_shown.fetch_max(tenths, Ordering::Relaxed) < tenths {
            eprintln!("{}: {:.1} of {:.1} MB", self.name, done as f64 / 1e6, total as f64 / 1e6);
        }
    }
}
