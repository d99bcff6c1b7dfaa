//! Making bundles, and running from them where there is no compiler.

use oparg::{
    Bundle, DataType, Device, Error, ErrorKind, Geometry, Kernel, Platform, Result, Scalar, Stream, Tuning, op_input,
    ops,
};

use crate::bundle_files::{STORED, file_of, stored_entries, stored_file};
use crate::common::assert_refused;
use crate::probe::{self, PLAIN, SOURCE, op_with, rightly};
use crate::stand_in::{ITSELF, Setup, call_on};
use crate::{child, hiprtc, tool};

const NO_COMPILER: (&str, &str) = ("OPARG_HIPRTC_LIBRARY", "/nonexistent/hiprtc.so");

fn with(environment: &'static [(&str, &str)]) -> Setup {
    Setup { environment, ..Setup::default() }
}

fn install(bytes: &[u8]) -> Result<()> {
    // SAFETY: the stand-in runs no kernels.
    Bundle::from_bytes(bytes).map(|bundle| unsafe { bundle.install() })
}

fn plan_on(device: &str, kernel: Kernel) -> Result<()> {
    probe::plan(op_with(kernel, rightly), &Device::new(device)?)
}

#[test]
fn the_stored_bundle_runs_where_there_is_no_compiler() {
    const NO_NVRTC: (&str, &str) = ("OPARG_NVRTC_LIBRARY", "/nonexistent/nvrtc.so");
    let file = stored_file();
    let path = &*file.path().display().to_string().leak();
    with(vec![NO_COMPILER, NO_NVRTC, ("OPARG_BUNDLE", path)].leak()).run(|hip| {
        let stream = Device::new("hip:0")?.stream()?;
        let outputs = PLAIN.run(&stream, op_input!(Scalar::from(0.5)))?;
        let launch = call_on(&stream, "hipModuleLaunchKernel", &probe::described(0.5, &outputs[0]));
        assert_eq!(hip.take_calls(&["hipModuleLaunchKernel"]), [launch]);
        probe::plan(&PLAIN, &Device::new("null:sm_90")?)
    });
}

#[test]
fn a_miss_names_the_variant_and_the_cause_and_is_not_remembered() {
    with(&[NO_COMPILER]).run(|hip| {
        let device = Device::new("hip:0")?;
        assert_refused(probe::plan(&PLAIN, &device), &["OPARG_BUNDLE names no bundle", "compiler is missing"]);
        install(STORED)?;
        let plain = |source| Kernel::hip("mixed", source).without_prelude();
        assert_refused(plan_on("hip:1", plain(SOURCE)), &["nothing for gfx1100", "`mixed`"]);
        for changed in [
            plain(SOURCE.replace("gridDim.x", "gridDim.y").leak()),
            plain(SOURCE).headers(&[("more.h", "")]),
            plain(SOURCE).flags(&[(Platform::Amd, "-ffast-math")]),
        ] {
            assert_refused(plan_on("hip:0", changed), &["`mixed` for gfx942 is stale: its source has changed"]);
        }
        assert_refused(probe::plan(&probe::PROBE, &device), &["is stale: another release of oparg"]);
        let x = device.zeros(DataType::F32, &[4])?;
        let missed = ops::exp(&device.stream()?, &x).unwrap_err();
        assert_eq!(missed.kind(), ErrorKind::Unavailable);
        assert_refused(Err::<(), _>(missed), &["the bundle lacks `elementwise<", "> with ", "exp", "for gfx942"]);
        assert_eq!(hip.count(c"module"), 0);
        probe::plan(&PLAIN, &device)
    });
}

#[test]
fn a_stale_entry_is_compiled_anew_where_there_is_a_compiler_and_that_is_said() {
    if hiprtc().is_none() {
        return;
    }
    if child::is_child() {
        return plan_on("null:gfx942", Kernel::hip("mixed", SOURCE)).unwrap();
    }
    let file = stored_file();
    let output = child::command().env("OPARG_BUNDLE", file.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("is stale") && said.contains("compiling it instead"), "{said}");
}

#[test]
fn a_bad_file_in_the_environment_or_a_bad_binary_in_a_good_file_is_an_error() {
    with(&[("OPARG_BUNDLE", "later.bundle")]).run(|hip| {
        let (device, folder) = (Device::new("hip:0")?, tempfile::tempdir().unwrap());
        std::env::set_current_dir(&folder).unwrap();
        std::fs::write("later.bundle", &STORED[..100]).unwrap();
        assert_refused(probe::plan(&PLAIN, &device), &["OPARG_BUNDLE: later.bundle", "cut short"]);
        let mut entry = stored_entries()[0];
        entry[6] = &entry[6][..200];
        std::fs::write("later.bundle", file_of(&entry)).unwrap();
        assert_refused(probe::plan(&PLAIN, &device), &["in the bundle, as hiprtc", "the binary is"]);
        assert_eq!(hip.count(c"module"), 0);
        Ok(())
    });
}

/// It takes a product with an epilogue, a kernel chosen by the number of multiprocessors, and a strided read.
fn model(stream: &Stream) -> Result<()> {
    let tensor = |dims: &[usize]| stream.device().uninitialized(Geometry::contiguous(DataType::F32, dims)?);
    let (x, weight, bias) = (tensor(&[300, 8])?, tensor(&[1024, 8])?, tensor(&[1024])?);
    let y = ops::linear(stream, &x, &weight, Some(&bias), Some("silu"))?;
    // The library cannot write this layout, so the result passes through a temporary, as a graph's virtual one does.
    let by_columns = tensor(&[1024, 300])?.transpose(0, 1)?;
    ops::linear_get_workspace_size(stream.device(), &x, &weight, Some(&bias), Some("silu"), &by_columns)?;
    ops::softmax(stream, &y, 1)?.narrow(1, 1, 3)?.to_vec::<f32>().map(drop)
}

/// The parent makes the bundle, and the child has no compiler.
fn assert_model_ships(setup: Setup, uses_library: bool) {
    if hiprtc().is_none() {
        return;
    }
    let path = |process| std::env::temp_dir().join(format!("oparg-{process}-{uses_library}.bundle"));
    let _file = (!child::is_child()).then(|| {
        let mut bundle = Bundle::new();
        bundle.add("gfx942", |device| model(&device.stream()?)).unwrap();
        std::fs::write(path(std::process::id()), bundle.to_bytes()).unwrap();
        tempfile::TempPath::try_from_path(path(std::process::id())).unwrap()
    });
    setup.run(|hip| {
        install(&std::fs::read(path(std::os::unix::process::parent_id())).unwrap())?;
        model(&Device::new("hip:0")?.stream()?)?;
        assert_eq!(hip.take_calls(&["hipblasLtMatmulAlgo"]).len(), 2 * usize::from(uses_library));
        Ok(())
    });
}

#[test]
fn a_bundle_serves_a_machine_with_the_matrix_library() {
    assert_model_ships(with(&[NO_COMPILER, ("OPARG_HIPBLASLT_LIBRARY", ITSELF)]), true);
}

#[test]
fn a_bundle_serves_a_machine_without_the_matrix_library() {
    assert_model_ships(with(&[NO_COMPILER, ("OPARG_HIPBLASLT_LIBRARY", "")]), false);
}

#[test]
fn the_value_none_turns_the_library_off_too() {
    assert_model_ships(with(&[NO_COMPILER, ("OPARG_HIPBLASLT_LIBRARY", "none")]), false);
}

#[test]
fn a_bundle_has_the_variant_for_every_number_of_multiprocessors() {
    if tool("OPARG_NVRTC_LIBRARY").is_none() {
        return;
    }
    static KERNEL: Kernel = Kernel::hip("sized", "template <int Size> __global__ void sized() {}").without_prelude();
    static OP: oparg::Op = probe::op(|_, plan| {
        let size = [1, 114, 132].into_iter().find(|&count| count == plan.device().info().multiprocessors);
        plan.output(0, &[0], DataType::F32)?;
        // SAFETY: it does nothing.
        unsafe { plan.launch(KERNEL.instantiate(size.unwrap_or(0)).define("A", 1), oparg::Grid::new(1, 1), ()) }
    });
    let mut bundle = Bundle::new();
    bundle.add("sm_90", |device| probe::plan(&OP, device)).unwrap();
    let variants = [0, 114, 132, 1].map(|size| ("sm_90", format!("sized<{size}> with A=1")));
    assert_eq!(format!("{bundle:?}"), format!("{variants:?}"));
}

#[test]
fn a_bundle_has_the_winners_of_its_architectures_and_their_kernels() {
    const TO_MAKE: &str = "OPARG_TEST_BUNDLE_TO_MAKE";
    static KERNEL: Kernel = Kernel::hip("sized", "template <int Size> __global__ void sized(int) {}");
    static OP: oparg::Op = probe::op(|_, plan| {
        plan.output(0, &[0], DataType::F32)?;
        let size = plan.choose("size", &[1, 2, 3])?;
        // SAFETY: it does nothing.
        unsafe { plan.launch(KERNEL.instantiate(size), oparg::Grid::new(1, 1), oparg::op_attr!(0)) }
    });
    if hiprtc().is_none() {
        return;
    }
    // Winners belong to a process, so one child makes the bundle and another uses it.
    if let Some(path) = std::env::var_os(TO_MAKE) {
        let winner = |architecture, label| {
            serde_json::json!({
                "architecture": architecture, "model": "Stand-in 0", "multiprocessors": 304,
                "op": "probe", "choice": "size", "class": "c: scalar => out: f32[0]", "winner": label,
            })
        };
        let winners = [winner("gfx942", "3"), winner("gfx90a", "2")];
        let file = serde_json::json!({"format": "oparg-tuning", "version": 1, "winners": winners});
        std::fs::write(&path, file.to_string()).unwrap();
        Tuning::load(&path).unwrap();
        let mut bundle = Bundle::new();
        bundle.add("gfx942", |device| probe::plan(&OP, device)).unwrap();
        return std::fs::write(path, bundle.to_bytes()).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    if !child::is_child() {
        child::assert_passes(child::command().env(TO_MAKE, file.path()).spawn());
        let bundle = Bundle::from_file(&file).unwrap();
        assert_eq!(format!("{bundle:?}"), r#"[("gfx942", "sized<1>"), ("gfx942", "sized<3>")]"#);
        let listing = bundle.to_string();
        assert!(listing.contains("`size` of probe(c: scalar => out: f32[0]) is 3") && !listing.contains("gfx90a"));
    }
    with(vec![NO_COMPILER, ("OPARG_BUNDLE", &*file.path().display().to_string().leak())].leak()).run(|hip| {
        OP.run(&Device::new("hip:0")?.stream()?, op_input!(Scalar::from(0.5)))?;
        let launches = hip.take_calls(&["hipModuleLaunchKernel"]);
        assert!(launches.len() == 1 && launches[0].contains("sizedILi3E"), "{launches:?}");
        Ok(())
    });
}

#[test]
fn a_data_dependent_output_brings_the_copies_that_follow_it() {
    if tool("OPARG_NVRTC_LIBRARY").is_none() {
        return;
    }
    let mut bundle = Bundle::new();
    let calls = |device: &Device| ops::nonzero(&device.stream()?, &device.tensor(&[9], &[1f32; 9])?).map(drop);
    bundle.add("sm_90", calls).unwrap();
    // An odd count of indices moves one at a time, and an even count in pairs.
    for width in [1, 2] {
        assert!(bundle.to_string().contains(&format!("copy_strided<unsigned long long, {width}, 1,")), "{bundle}");
    }
}

#[test]
fn each_family_of_architectures_compiles_and_others_are_refused_with_the_list() {
    let mut bundle = Bundle::new();
    let refusal = bundle.add("host", |_| Ok(())).unwrap_err().to_string();
    let names = refusal.split_once("one of ").unwrap().1.strip_suffix(", found \"host\"").unwrap();
    if hiprtc().is_none() || tool("OPARG_NVRTC_LIBRARY").is_none() {
        return;
    }
    let names: Vec<_> = names.split(", ").collect();
    let manual = include_str!("../../docs/shipping.md");
    names.iter().for_each(|name| assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}"));
    // The others differ from one of these in no path of ours.
    let usual = [
        "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1101", "gfx1201", "sm_75", "sm_90a", "sm_100a", "sm_103", "sm_121",
    ];
    for name in usual {
        bundle.add(name, |device| probe::plan(&PLAIN, device)).unwrap();
    }
    assert!(bundle.to_string().ends_with("\n11 kernels"), "{bundle}");

    let before = bundle.clone();
    let failing = |device: &Device| probe::plan(&probe::PROBE, device).and(Err(Error::invalid("no more")));
    assert_refused(bundle.add("gfx942", failing), &["no more"]);
    assert_eq!(bundle, before);
}
