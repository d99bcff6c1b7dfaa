//! Ops from a loaded library behave as built-in ones do.

use std::path::PathBuf;
use std::process::Command;

use oparg::DataType::{F16, F32, I64};
use oparg::{Device, ErrorKind, Group, ImplMode, Op, OpLibrary, Result, Scalar, Stream, Tensor};
use oparg::{op_attr, op_input, op_option, op_output, op_outshape, ops};
use oparg_runtime::internal::apply_rules;
use serde_json::json;

/// `cargo test` builds it, as does `cargo build --example test_ops`.
fn path() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/libtest_ops.so")
}

fn library() -> OpLibrary {
    // SAFETY: it is our own.
    unsafe { OpLibrary::load(path()) }.unwrap()
}

fn set_up(name: &str) -> Result<(&'static Op, Device, Stream)> {
    let device = Device::from_env()?;
    Ok((library().find(name).unwrap(), device, device.stream()?))
}

fn floats<const N: usize>(device: Device, values: [f32; N]) -> Result<Tensor> {
    device.tensor(&[N], &values)
}

fn read(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap()
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("it fails").to_string()
}

#[test]
fn parameters_cross_whole_and_loading_again_gives_the_same_ops() {
    assert_eq!((library().name(), library().ops().len()), ("test_ops", 16));
    for name in ["add", "add_layer_norm", "foreach_add", "index_select", "nonzero"] {
        assert_eq!(library().find(name).unwrap().parameters(), ops::find(name).unwrap().parameters());
    }
    let declared = "mul(input: Tensor, impl_mode: Int?, *, unused: Bool? => out: Tensor)";
    assert_eq!(format!("{:?}", library().find("mul").unwrap()), declared);
    let add = library().find("add").unwrap();
    assert!(std::ptr::eq(add, library().find("add").unwrap()));
    assert!(add.allows_in_place("out", "other") && !add.allows_in_place("out", "alpha"));
}

#[test]
fn every_kind_of_argument_crosses() -> Result<()> {
    let (echo, device, _) = set_up("echo")?;
    let x = floats(device, [0.0; 4])?;
    let odd = x.narrow(0, 1, 2)?;
    let all = op_attr!(-7, 0.5, true, [1, 2], [1.5], "é", [0u8, 255], F16);
    let mode = op_option!(ImplMode::HighPrecision);
    assert_eq!(
        message(echo.get_workspace_size(&device, (op_input!([Some(&x), None, Some(&odd)]), all, mode))),
        "echo: Some([Some(16), None, Some(4)]) (Some(-7), Some(0.5), Some(true)) (Some([1, 2]), Some([1.5])) \
         (Some(\"é\"), Some([0, 255]), Some(F16)) HighPrecision"
    );
    assert_eq!(
        message(echo.get_workspace_size(&device, ())),
        "echo: None (None, None, None) (None, None) (None, None, None) Default"
    );
    Ok(())
}

#[test]
fn it_allocates_runs_in_place_repeats_and_records() -> Result<()> {
    let (add, device, stream) = set_up("add")?;
    let (a, b, two) = (floats(device, [1.0, 2.0])?, floats(device, [10.0, 20.0])?, Scalar::from(2));
    assert_eq!(read(&add.run(&stream, op_input!(a, b, two))?[0]), [21.0, 42.0]);

    let mut in_place = add.get_workspace_size(&device, (op_input!(a, b, two), op_output!(a)))?.into_repeatable()?;
    assert_eq!(in_place.workspace_size(), 0);
    in_place.set(Group::Input, 2, &Scalar::from(-1))?;
    in_place.execute(&Default::default(), &stream)?;
    assert_eq!(read(&a), [-9.0, -18.0]);

    let mut recording = stream.record(|stream| add.run(stream, (op_input!(a, b), op_output!(a))).map(drop))?;
    recording.replay(&stream)?;
    recording.replay(&stream)?;
    assert_eq!(read(&a), [11.0, 22.0]);
    Ok(())
}

#[test]
fn lists_and_optional_outputs_are_allocated_or_declined() -> Result<()> {
    let (foreach_add, device, stream) = set_up("foreach_add")?;
    let list = (0..7).map(|index| floats(device, [index as f32])).collect::<Result<Vec<_>>>()?;
    let sums = foreach_add.run(&stream, op_input!(list, Scalar::from(1.0)))?;
    assert_eq!(sums.iter().flat_map(read).collect::<Vec<_>>(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);

    let (norm, x) = (library().find("add_layer_norm").unwrap(), floats(device, [1.0, 3.0])?);
    let arguments = (op_input!(x, x), op_attr!([2], 0.0));
    assert_eq!(norm.run(&stream, arguments)?.iter().flat_map(read).collect::<Vec<_>>(), [-1.0, 1.0, 2.0, 6.0]);
    let out = device.zeros(F32, &[2])?;
    assert!(norm.run(&stream, (arguments, op_output!(out, None)))?.is_empty());
    assert_eq!(read(&out), [-1.0, 1.0]);
    Ok(())
}

#[test]
fn an_output_that_is_not_made_may_be_left_out() -> Result<()> {
    let (copy, device, stream) = set_up("partial")?;
    let made = copy.run(&stream, op_input!(floats(device, [3.0])?))?;
    assert_eq!(made.iter().map(read).collect::<Vec<_>>(), [[3.0]]);
    Ok(())
}

#[test]
fn updated_tensors_are_written_in_place_or_elsewhere() -> Result<()> {
    let (adamw, device, stream) = set_up("adamw")?;
    let [params, grads, avgs, squares] = [1.0, 4.0, 0.0, 0.0].map(|value| [floats(device, [value]).unwrap()]);
    let inputs = |step: i32| (Scalar::from(0.25), Scalar::from(step));
    let (lr, step) = inputs(1);
    let arguments = (op_input!(params, grads, avgs, squares, lr, step), op_attr!([0.5, 0.75], 0.0, 0.0));
    let others = [0.0; 3].map(|value| [floats(device, [value]).unwrap()]);
    adamw.run(&stream, (arguments, op_output!(others[0], others[1], others[2])))?;
    assert_eq!((others.iter().flatten().flat_map(read).collect(), read(&params[0])), (vec![0.75, 2.0, 4.0], vec![1.0]));
    adamw.run(&stream, arguments)?;
    assert_eq!([&params, &avgs, &squares].map(|list| read(&list[0])[0]), [0.75, 2.0, 4.0]);

    let refused = message(adamw.run(&stream, op_input!(params, grads, avgs, squares, lr, inputs(0).1)));
    assert!(refused.contains("`step` must be at least 1"), "{refused}");
    Ok(())
}

#[test]
fn a_data_dependent_shape_comes_back() -> Result<()> {
    let (nonzero, device, stream) = set_up("nonzero")?;
    let x = floats(device, [0.0, 5.0, 0.0, 7.0])?;
    assert_eq!(nonzero.run(&stream, op_input!(x))?[0].to_vec::<i64>()?, [1, 3]);
    let (out, shape) = (device.zeros(I64, &[4, 1])?, device.zeros(I64, &[2])?);
    nonzero.run(&stream, (op_input!(x), op_output!(out), op_outshape!(shape, 0)))?;
    assert_eq!(shape.to_vec::<i64>()?, [2, 1]);
    Ok(())
}

#[test]
fn errors_and_panics_come_back_as_errors() -> Result<()> {
    let (add, device, stream) = set_up("add")?;
    let (a, b) = (floats(device, [0.0; 2])?, floats(device, [0.0; 3])?);
    assert_eq!(add.run(&stream, op_input!(a, b)).unwrap_err(), ops::ADD.run(&stream, op_input!(a, b)).unwrap_err());
    assert!(message(library().find("panics").unwrap().run(&stream, ())).contains("on purpose"));
    Ok(())
}

#[test]
fn a_kernels_fault_is_reported_by_the_next_wait() -> Result<()> {
    // Any wait in the process may report it, so no other test may run beside this one.
    if std::env::var_os("OPARG_TEST_ALONE").is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_kernels_fault").env("OPARG_TEST_ALONE", "1").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        return Ok(());
    }
    let (index_select, device, stream) = set_up("index_select")?;
    index_select.run(&stream, (op_input!(floats(device, [0.0; 2])?, device.tensor(&[1], &[9i64])?), op_attr!(0)))?;
    let fault = message(stream.synchronize());
    assert!(fault.starts_with("index_select: ") && fault.ends_with("found 9"), "{fault}");
    stream.synchronize()
}

#[test]
fn what_is_no_library_of_this_version_is_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    let entry = "extern \"C\" const void* opargGetOpTable(unsigned, const char** error)";
    let cases = [
        ("int other;".into(), "no function `opargGetOpTable`"),
        (format!("{entry} {{ *error = \"it is newer\"; return 0; }}"), "needs version 1 of the op table: it is newer"),
        (format!("{entry} {{ static unsigned version = 7; return &version; }}"), "it has version 7"),
    ];
    for (index, (source, expected)) in cases.into_iter().enumerate() {
        let [source_file, path] = ["cpp", "so"].map(|extension| folder.path().join(format!("{index}.{extension}")));
        std::fs::write(&source_file, source).unwrap();
        assert!(
            Command::new("c++")
                .args(["-shared", "-fPIC", "-o"])
                .args([&path, &source_file])
                .status()
                .unwrap()
                .success()
        );
        // SAFETY: it is the source above.
        let error = unsafe { OpLibrary::load(&path) }.unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains(expected), "{error}");
    }
    // SAFETY: there is no such file.
    let missing = message(unsafe { OpLibrary::load(folder.path().join("none.so")) });
    assert!(missing.contains("none.so") && missing.contains("No such file"), "{missing}");
}

#[test]
fn documentation_defaults_and_rules_cross_too() -> Result<()> {
    let (add, plain) = (library().find("add").unwrap(), library().find("mul").unwrap());
    assert_eq!(add.documentation(), "`input + alpha * other`, with broadcasting. Integers wrap.");
    assert!(library().c_header()?.contains("Integers wrap.\n *\n * Defaults: alpha = 1. */"));

    let tensor = |dims| json!({ "dtype": "f32", "dims": dims });
    let column = tensor(json!([{ "symbol": 0, "value": 5 }, 1]));
    let traced = apply_rules(add, &json!([column, tensor(json!([3]))]))?;
    assert_eq!(traced["outputs"], json!([tensor(json!([{ "symbol": 0 }, 3]))]));
    assert!(message(apply_rules(add, &json!([tensor(json!([2])), tensor(json!([3]))]))).contains("to broadcast"));
    assert!(plain.documentation().is_empty() && apply_rules(plain, &json!([column]))?.is_null());
    Ok(())
}

#[test]
fn a_library_tunes_before_it_tells_its_workspace_size() -> Result<()> {
    const NAME: &str = "a_library_tunes_before_it_tells_its_workspace_size";
    let (roomy, device) = (library().find("roomy").unwrap(), Device::new("host")?);
    let x = floats(device, [1.0, 2.0, 3.0, 4.0])?;
    let size = roomy.get_workspace_size(&device, op_input!(x))?.workspace_size();
    assert_eq!(read(&roomy.run(&device.stream()?, op_input!(x))?[0]), read(&x));
    if std::env::var_os("OPARG_TUNE").is_some() {
        assert!(size >= 16);
        return Ok(());
    }
    assert_eq!(size, 0);
    let (file, mut child) = (tempfile::tempdir().unwrap(), Command::new(std::env::current_exe().unwrap()));
    let file = file.path().join("winners.json");
    let output = child.args(["--exact", NAME]).env("OPARG_TUNE", "1").env("OPARG_TUNING_FILE", &file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(std::fs::read_to_string(file).unwrap().contains(r#""winner": "true""#));
    Ok(())
}

#[test]
fn a_cache_that_is_only_read_may_be_expanded_and_is_not_copied() -> Result<()> {
    let (decode, device, stream) = set_up("decode_attention")?;
    let cache = device.tensor(&[1, 1, 2, 1], &[2f32, 4.0])?.broadcast_to(&[2, 1, 2, 1])?;
    let (query, lengths) = (device.zeros(F32, &[2, 1, 1, 1])?, device.tensor(&[2], &[1, 2])?);
    let made = decode.run(&stream, op_input!(query, cache, cache, lengths))?;
    assert_eq!(made.iter().map(read).collect::<Vec<_>>(), [[2.0, 3.0]]);
    let outputs = op_output!(None, None, made[0]);
    assert_eq!(
        decode.get_workspace_size(&device, (op_input!(query, cache, cache, lengths), outputs))?.workspace_size(),
        0
    );
    Ok(())
}
