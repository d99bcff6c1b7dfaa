//! What the report says of the machine, and what it keeps back.

use std::fs::{self, File};
use std::{env, io};

use oparg_runtime::inventory;

/// Only these are shown, since any other may hold a secret.
const VARIABLES: &str = "OPARG_DEVICE OPARG_CACHE_DIR OPARG_BUNDLE OPARG_CXX OPARG_HOST_THREADS OPARG_DRIVER_GRAPHS \
    OPARG_HIPCC OPARG_NVCC OPARG_EARLY_LAUNCH OPARG_DEBUG OPARG_DUMP OPARG_TRACE OPARG_TUNE OPARG_TUNING_FILE \
    OPARG_CHECK_SHARED_MEMORY OPARG_CHECK_COLLECTIVES OPARG_COLLECTIVE_TIMEOUT OPARG_MPI_LIBRARY \
    OPARG_HIP_LIBRARY OPARG_HIPRTC_LIBRARY OPARG_HIPBLASLT_LIBRARY OPARG_RCCL_LIBRARY \
    OPARG_CUDA_LIBRARY OPARG_NVRTC_LIBRARY OPARG_CUBLASLT_LIBRARY OPARG_NCCL_LIBRARY \
    CXX LD_LIBRARY_PATH LD_PRELOAD ROCM_PATH CUDA_PATH \
    HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES HSA_OVERRIDE_GFX_VERSION HSA_XNACK";

pub(super) fn variables() -> Vec<String> {
    let show = |name| Some(format!("{name}={}", env::var_os(name)?.display()));
    let set: Vec<_> = VARIABLES.split_whitespace().filter_map(show).collect();
    if set.is_empty() { vec!["none that matters is set".into()] } else { set }
}

/// What follows `key` on the first line of a file that starts with it.
fn line(path: &str, key: &str) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("unknown");
    value.trim_matches([' ', '\t', ':', '"']).into()
}

/// Whether a kernel driver is loaded, and this user may use it.
fn driver(node: &str, module: &str) -> String {
    match File::options().read(true).write(true).open(node) {
        Ok(_) => format!("version {}", line(&format!("/sys/module/{module}/version"), "")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => format!("there is no {node}"),
        Err(error) => format!("cannot open {node}: {error}"),
    }
}

fn cache() -> String {
    let Some(folder) = inventory::cache_folder() else { return "none: set OPARG_CACHE_DIR".into() };
    let state = match fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)) {
        Ok(_) => "writable".into(),
        Err(error) => format!("not writable, so kernels that it lacks are compiled on each run: {error}"),
    };
    let unusable = inventory::unusable_cache_entries(&folder);
    let warning = unusable.first().map_or(String::new(), |reason| {
        format!(
            "\n{} of its entries will not be loaded, the first because: {reason}\n\
             Remove them, or set OPARG_CACHE_DIR to a folder of your own.",
            unusable.len()
        )
    });
    format!("{}, {state}{warning}", folder.display())
}

pub(super) fn summary() -> [(&'static str, String); 6] {
    [
        ("system", line("/etc/os-release", "PRETTY_NAME=")),
        ("kernel", format!("{} on {}", line("/proc/sys/kernel/osrelease", ""), env::consts::ARCH)),
        ("CPU", line("/proc/cpuinfo", "model name")),
        ("AMD driver", driver("/dev/kfd", "amdgpu")),
        ("NVIDIA driver", driver("/dev/nvidiactl", "nvidia")),
        ("kernel cache", cache()),
    ]
}

/// The text without the user's home folder or name.
pub(super) fn anonymous(text: &str) -> String {
    let variable = |name| env::var(name).ok().map(|value| value.trim_end_matches('/').to_owned());
    let home = variable("HOME").unwrap_or_default();
    let text = replace_whole(text, &home, "~");
    // In a container the home folder may be the only trace of the name.
    let names = [variable("USER"), variable("LOGNAME"), home.strip_prefix("/home/").map(Into::into)];
    names.into_iter().flatten().fold(text, |text, name| replace_whole(&text, &name, "USER"))
}

/// Replaces `old` where it is not part of a longer word.
fn replace_whole(text: &str, old: &str, new: &str) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(old).filter(|_| !old.is_empty()) {
        let end = start + old.len();
        if !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            replaced.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}
