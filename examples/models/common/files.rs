//! A model's files: from a folder that the user chose, or else from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFResult};

use crate::Result;

pub(crate) enum Files {
    Folder(PathBuf),
    /// `HF_ENDPOINT` names a mirror. Downloads are kept in the hub's usual cache, under `HF_HOME` or `XDG_CACHE_HOME`.
    Hub {
        owner: &'static str,
        model: &'static str,
    },
}

impl Files {
    /// Reads the file of this name, and names it in any error of `parse`.
    pub(crate) fn parse<T>(&self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self {
            Self::Folder(folder) => parse_file(&folder.join(name), parse),
            Self::Hub { owner, model } => {
                let path = download(owner, model, name).map_err(|error| {
                    format!(
                        "cannot download {name} of {owner}/{model}: {error}\n--model DIR reads the files from a folder."
                    )
                })?;
                // The cache links each name to the file that holds its bytes.
                parse_file(&path.canonicalize()?, parse).map_err(|error| {
                    format!("{error}\nIf that {name} is damaged, delete it to download it again.").into()
                })
            }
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
