//! Nothing panics, and a code object that loads holds all of its symbols and kernels.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use oparg_emulator::Emulator;

static EMULATOR: LazyLock<Emulator> = LazyLock::new(|| {
    let hiprtc = std::env::var_os("OPARG_HIPRTC_LIBRARY").expect("comgr is found beside OPARG_HIPRTC_LIBRARY");
    Emulator::new("gfx942", &Path::new(&hiprtc).with_file_name("libamd_comgr.so")).unwrap()
});

fuzz_target!(|bytes: &[u8]| {
    let Ok(module) = EMULATOR.load(bytes) else { return };
    let range = module.range();
    assert!(module.symbols().iter().all(|one| range.start <= one.address && one.address + one.size <= range.end));
    assert!(module.kernels().iter().all(|kernel| range.contains(&(kernel.descriptor + 63))));
});
