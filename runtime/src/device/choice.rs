//! The device that the name `auto` stands for.

use std::io::Write;
use std::path::Path;
use std::sync::Once;

use oparg_tensor::{Error, ErrorKind, Result};

use crate::Device;

struct Family<'f> {
    first: &'f str,
    /// What the kernel's driver makes if it finds such a GPU.
    device_file: &'f str,
    /// Whoever sets one of these has chosen which GPUs the process sees.
    filters: &'f [&'f str],
}

const FAMILIES: [Family<'_>; 2] = [
    Family {
        first: "hip:0",
        device_file: "/dev/kfd",
        filters: &["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
    },
    Family { first: "cuda:0", device_file: "/dev/nvidiactl", filters: &["CUDA_VISIBLE_DEVICES"] },
];

impl Family<'_> {
    /// Whether a GPU is there, although it did not open.
    fn is_present(&self, error: &Error) -> bool {
        let is_hidden = self.filters.iter().any(|name| std::env::var_os(name).is_some_and(|list| hides_all(&list)));
        let has_answered = matches!(error.kind(), ErrorKind::Driver | ErrorKind::OutOfMemory);
        has_answered || Path::new(self.device_file).exists() && !is_hidden
    }
}

fn hides_all(list: &std::ffi::OsStr) -> bool {
    list.is_empty() || list == "-1"
}

/// The first GPU, or else `host`. Passing over a GPU that does not work is said once, on standard error.
pub(super) fn auto() -> Result<Device> {
    static WARNING: Once = Once::new();
    let mut unusable = None;
    for family in FAMILIES {
        match Device::new(family.first) {
            Ok(device) => return Ok(device),
            Err(error) if family.is_present(&error) => unusable = Some(error),
            Err(_) => {}
        }
    }
    if let Some(error) = unusable {
        let text = format!("oparg: `auto` takes the CPU, since this machine's GPU does not open: {error}");
        WARNING.call_once(|| drop(writeln!(std::io::stderr(), "{text}")));
    }
    Device::new("host")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_without_its_library_is_present_if_its_device_file_is() {
        let (file, error) = (tempfile::NamedTempFile::new().unwrap(), Error::new(ErrorKind::Unavailable, "no library"));
        let is_present = |device_file| Family { first: "hip:0", device_file, filters: &[] }.is_present(&error);
        assert_eq!([file.path().to_str().unwrap(), "/nonexistent/kfd"].map(is_present), [true, false]);
    }
}
