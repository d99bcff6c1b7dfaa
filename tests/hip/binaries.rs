//! Ready code objects, and what hiprtc makes of an author's source.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use oparg::{DataType, Device, Grid, Kernel, PlanArgs, Planner, Result, Scalar, op_attr, op_input, op_output};

use crate::common::{assert_refused, open_emulated};
use crate::probe::{KERNEL, op_with, rightly};
use crate::stand_in::{Setup, call_on};
use crate::{hiprtc, probe};

/// The probe's kernel for gfx942, built without oparg. `None` if the test is skipped.
fn code_object() -> Option<&'static [u8]> {
    type Text = *const c_char;
    type Program = *mut c_void;
    type Create = extern "C" fn(&mut Program, Text, Text, c_int, *const Text, *const Text) -> c_int;
    static CODE: OnceLock<Vec<u8>> = OnceLock::new();
    let (path, source) = (hiprtc()?, CString::new(probe::SOURCE).unwrap());
    // SAFETY: the library is hiprtc, the types follow its header, and the buffer has the size that it asks for.
    Some(CODE.get_or_init(|| unsafe {
        // Under the sanitizer, hiprtc does not find this in its own folder.
        std::mem::forget(libloading::Library::new(std::path::Path::new(&path).with_file_name("libamd_comgr.so")));
        let library = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
        let create = library.get::<Create>("hiprtcCreateProgram").unwrap();
        let compile = library.get::<extern "C" fn(Program, c_int, &Text) -> c_int>("hiprtcCompileProgram").unwrap();
        let code_size = library.get::<extern "C" fn(Program, &mut usize) -> c_int>("hiprtcGetCodeSize").unwrap();
        let get_code = library.get::<extern "C" fn(Program, *mut u8) -> c_int>("hiprtcGetCode").unwrap();
        let (mut program, mut size) = (null_mut(), 0);
        assert_eq!(create(&mut program, source.as_ptr(), c"mixed.hip".as_ptr(), 0, null(), null()), 0);
        assert_eq!(compile(program, 1, &c"--offload-arch=gfx942".as_ptr()), 0);
        assert_eq!(code_size(program, &mut size), 0);
        let mut code = vec![0; size];
        assert_eq!(get_code(program, code.as_mut_ptr()), 0);
        code
    }))
}

/// The format of Clang's offload bundler: an index that starts with an empty entry for the host, then the files.
fn bundle(targets: &[(&str, &[u8])]) -> Vec<u8> {
    let named = targets.iter().map(|&(target, image)| (format!("hipv4-amdgcn-amd-amdhsa--{target}"), image));
    let mut index = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &(targets.len() + 1).to_le_bytes()].concat();
    let mut files = Vec::new();
    for (name, image) in [("host-x86_64-unknown-linux--".into(), &[][..])].into_iter().chain(named) {
        index.extend([4096 + files.len(), image.len(), name.len()].map(usize::to_le_bytes).concat());
        index.extend(name.bytes());
        files.extend(image);
    }
    index.resize(4096, 0);
    [index, files].concat()
}

fn ready(name: &'static str, architecture: &'static str, image: &[u8]) -> Kernel {
    Kernel::binary(name, vec![(architecture, &*image.to_vec().leak())].leak())
}

fn plan(kernel: Kernel, planner: fn(&PlanArgs<'_>, &mut Planner) -> Result<()>) -> Result<()> {
    probe::plan(op_with(kernel, planner), &Device::new("null:gfx942")?)
}

#[test]
fn the_right_arguments_are_accepted_for_a_plain_or_bundled_code_object() {
    let Some(code) = code_object() else { return };
    for image in [code, &bundle(&[("gfx90a", b"not this one"), ("gfx942", code)])] {
        assert_eq!(plan(ready("mixed", "gfx942", image), rightly), Ok(()));
    }
}

#[test]
fn a_ready_code_object_runs_on_an_emulated_device() -> Result<()> {
    let (Some(code), Some(device)) = (code_object(), open_emulated("gfx942")) else { return Ok(()) };
    let outputs =
        op_with(ready("mixed", "gfx942", code), rightly).run(&device.stream()?, op_input!(Scalar::from(0.25)))?;
    let whole_numbers = f64::from(0x11 + 0x2233_4455 + 0x6677 + 2);
    assert_eq!(outputs[0].to_vec::<f32>()?[0], (whole_numbers + 0.25) as f32);
    Ok(())
}

#[test]
fn a_bundle_gives_the_entry_for_the_devices_features_and_its_offsets_come_from_the_metadata() {
    Setup::default().run_with_kernels(|hip, device, stream| {
        let image = bundle(&[("gfx942:xnack+", b"not this one"), ("gfx942:xnack-", code_object().unwrap())]);
        let outputs = op_with(ready("mixed", "gfx942", &image), rightly).run(stream, op_input!(Scalar::from(0.25)))?;
        let launch = call_on(stream, "hipModuleLaunchKernel", &probe::described(0.25, &outputs[0]));
        assert_eq!(hip.take_calls(&["hipModuleLaunchKernel"]), [launch]);

        let misnamed = op_with(ready("other", "gfx942", &image), rightly);
        let planned = misnamed.get_workspace_size(device, op_input!(Scalar::from(0.25)));
        assert_refused(planned, &["kernel `other`", r#"only ["mixed"]"#]);
        assert_eq!(hip.count(c"module"), 1);
        Ok(())
    });
}

#[test]
fn arguments_of_the_wrong_size_or_count_are_refused() {
    let Some(code) = code_object() else { return };
    macro_rules! refused {
        ($image:expr, [$($value:expr),*], $words:expr) => {
            let planned = plan(ready("mixed", "gfx942", $image), |_, plan| {
                let out = plan.output(0, &[4], DataType::F32)?;
                let arguments = (op_attr!(1u8), op_output!(out), op_attr!($($value),*));
                // SAFETY: the device runs no kernels.
                unsafe { plan.launch(KERNEL.get(), Grid::new(1, 1), arguments) }
            });
            assert_refused(planned, &$words);
        };
    }
    for image in [code, &bundle(&[("gfx942", code)])] {
        refused!(image, [1i64, 1f64, 1i16], ["parameter 2 (4 bytes at offset 16)", "has 8 bytes"]);
        refused!(image, [1i32, 1f32, 1i16], ["parameter 3 (8 bytes at offset 24)", "has 4 bytes"]);
        refused!(image, [1i32, 1f64], ["takes 5 parameters, but was given 4", "2 bytes at offset 32"]);
        refused!(image, [1i32, 1f64, 1i16, 1i16], ["takes 5 parameters, but was given 6"]);
    }
}

#[test]
fn a_missing_architecture_is_named() {
    assert_refused(plan(ready("mixed", "gfx90a", b""), rightly), &["no binary for gfx942", "gfx90a"]);
    let others = bundle(&[("gfx90a", b"other"), ("gfx9420", b"other")]);
    assert_refused(plan(ready("mixed", "gfx942", &others), rightly), &["no whole entry for gfx942"]);
}

#[test]
fn a_compressed_bundle_is_refused_with_the_remedy() {
    assert_refused(plan(ready("mixed", "gfx942", b"CCOB\x02\0\x01\0"), rightly), &["--no-offload-compress"]);
}

#[test]
fn a_cut_file_is_refused_wherever_it_ends() {
    let Some(code) = code_object() else { return };
    for image in [code, &bundle(&[("gfx942", code)])] {
        for len in (0..200).chain((200..image.len()).step_by(97)).chain([image.len() - 1]) {
            assert_refused(
                plan(ready("mixed", "gfx942", &image[..len]), rightly),
                &["kernel `mixed`", "the binary is"],
            );
        }
    }
}

#[test]
fn an_empty_header_compiles() {
    if hiprtc().is_some() {
        assert_eq!(plan(Kernel::hip("mixed", probe::SOURCE).headers(&[("empty.h", "")]), rightly), Ok(()));
    }
}

#[test]
fn a_compile_error_has_the_target_and_the_authors_line() {
    if hiprtc().is_some() {
        let kernel = Kernel::hip("broken", "\n__global__ void broken() { undeclared(); }");
        assert_refused(plan(kernel, rightly), &["did not compile for gfx942", "broken.hip:2", "undeclared"]);
    }
}
