//! Code objects, whole and damaged, given straight to the emulator.

use std::path::Path;

use oparg_emulator::Emulator;

use crate::common::skip_for_missing_tool;

/// A code object for gfx942, from the bundle that tests keep to show that old ones still open.
fn code_object() -> &'static [u8] {
    let bundle = include_bytes!("../formats/kernels-v1.bundle");
    &bundle[bundle.windows(4).position(|start| start == b"\x7fELF").unwrap()..]
}

fn emulator(architecture: &str) -> Option<Emulator> {
    let hiprtc = std::env::var_os("OPARG_HIPRTC_LIBRARY").unwrap_or_default();
    let made = Emulator::new(architecture, &Path::new(&hiprtc).with_file_name("libamd_comgr.so"));
    made.inspect_err(|error| skip_for_missing_tool(&error.to_string())).ok()
}

#[test]
fn a_code_object_of_another_architecture_is_refused() {
    let Some(emulator) = emulator("gfx1100") else { return };
    assert_eq!(emulator.load(code_object()).err().unwrap().to_string(), "the code object was not built for gfx1100");
}

#[test]
fn damage_anywhere_gives_an_error_or_a_module_that_holds_its_symbols() {
    let Some(emulator) = emulator("gfx942") else { return };
    let whole = code_object();
    assert!(emulator.load(whole).unwrap().unknown_instructions().is_empty());
    let cut = (0..whole.len()).step_by(7).map(|len| whole[..len].to_vec());
    let changed = (0..whole.len())
        .flat_map(|at| [0xff, whole[at] ^ 0x10].map(|byte| [&whole[..at], &[byte], &whole[at + 1..]].concat()));
    let mut refused = 0;
    for image in cut.chain(changed) {
        let Ok(module) = emulator.load(&image).inspect_err(|_| refused += 1) else { continue };
        let range = module.range();
        assert!(module.symbols().iter().all(|one| range.start <= one.address && one.address + one.size <= range.end));
        assert!(module.kernels().iter().all(|kernel| range.contains(&(kernel.descriptor + 63))));
    }
    assert!(refused > 1000, "only {refused} were refused");
}
