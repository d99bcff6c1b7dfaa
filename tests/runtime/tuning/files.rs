//! Tuning files and the environment. The stored file must open for ever, so it is never made again.

use std::path::Path;
use std::{env, fs};

use oparg::{DataType, Device, Geometry, ImplMode, OwnedOp, Result, Scalar, Tuning, op_attr, op_input, op_option};
use serde_json::Value;

use super::Way::*;
use super::{doubling, way_taken};
use crate::child;
use crate::common::assert_refused;

const STORED: &str = include_str!("../../formats/tuning-v1.json");
const FILE: &str = "OPARG_TUNING_FILE";
/// Tells a child what to do or expect.
const CASE: &str = "OPARG_TEST_CASE";

fn entries(path: &Path) -> Vec<Value> {
    serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["winners"].as_array().unwrap().clone()
}

#[test]
fn the_stored_file_opens_and_its_classes_still_mean_the_same_calls() -> Result<()> {
    #[derive(Clone, Debug)]
    enum Way {
        First,
        Third { tile: (usize, usize) },
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, STORED).unwrap();
    Tuning::load(&file)?;
    let params = "list: Tensors, x: Tensor, absent: Tensor?, alpha: Scalar, count: Int, eps: Float, sizes: Ints, \
                  text: Str, dtype: DataType => out: Tensor";
    let op = OwnedOp::new("stored", params, |_, plan| {
        let out = plan.output(0, &[100], DataType::F32)?;
        if let Way::Third { tile } = plan.choose("way", &[Way::First, Way::Third { tile: (64, 32) }])? {
            plan.label(tile.0);
        }
        // SAFETY: it does nothing.
        unsafe { plan.library_call("nothing", oparg::op_output!(out), |_| Ok(())) }
    })?;
    let device = Device::new("null:sm_90")?;
    let x = device.uninitialized(Geometry::strided(DataType::BF16, &[3, 5, 33], &[0, 1, 8])?)?;
    let short = device.uninitialized(Geometry::contiguous(DataType::F16, &[7])?)?;
    let inputs = op_input!([Some(&short), None], x, None::<oparg::Tensor>, Scalar::from(2));
    let arguments = (inputs, op_attr!(3, 1e-5, [1, 2], "é", DataType::I8), op_option!(ImplMode::HighPrecision));
    let plan = op.get_workspace_size(&device, arguments)?.to_string();
    assert!(plan.contains("step 0: stored > 64"), "{plan}");
    Ok(())
}

#[test]
fn new_winners_join_the_old_through_a_link_and_a_second_file_gets_them_too() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [real, link, second] = ["real.json", "link.json", "second.json"].map(|name| folder.path().join(name));
    // As an editor on Windows saves it.
    fs::write(&real, format!("\u{feff}{}", STORED.replace('\n', "\r\n"))).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let op = doubling("joins", &[Slow, Fast]);
    for (path, measured) in [(&link, 1), (&second, 0)] {
        let tuning = Tuning::start(Some(path))?;
        assert_eq!((way_taken(&op, 4), tuning.finish().len()), (Fast, measured));
    }
    let (text, new) = (fs::read_to_string(&real).unwrap(), entries(&second));
    assert!(link.is_symlink() && STORED.lines().all(|line| text.contains(line)), "{text}");
    assert!(new.len() == 1 && entries(&real).contains(&new[0]));
    assert_eq!([&new[0]["op"], &new[0]["choice"], &new[0]["winner"]], ["joins", "way", "Fast"]);
    Ok(())
}

#[test]
fn a_damaged_newer_or_foreign_file_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("winners.json");
    let line = STORED.lines().nth(1).unwrap();
    for (contents, cause) in [
        (STORED[..200].into(), "damaged: EOF while parsing"),
        (STORED.replace("\"version\": 1", "\"version\": 2"), "format version 2, but this oparg reads only version 1"),
        (STORED.replace("304", "\"304\""), "entry 0: \"multiprocessors\" must be a whole number, but is \"304\""),
        (STORED.replace("\"op\": \"stored\", ", ""), "entry 1: it lacks \"op\""),
        (STORED.replace("\"op\"", "\"note\": 1, \"op\""), "entry 0: it has the unknown field \"note\""),
        (STORED.replace(line, &[line, &line.replace("1a2b", "7")].concat()), "entry 1: its winner is \"Algorithm(7)\""),
        ("{\"nodes\": []}".into(), "not a tuning file: it lacks \"format\""),
        ("OPARGBUN".into(), "not a tuning file, but a kernel bundle"),
    ] {
        fs::write(&path, &contents).unwrap();
        assert_refused(Tuning::load(&path), &["winners.json: ", cause]);
        assert_refused(Tuning::start(Some(&path)), &["winners.json: ", cause]);
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_refused(Tuning::load(folder.path().join("absent")), &["absent: cannot read it"]);
    assert_refused(Tuning::start(Some(&folder.path().join("absent/file"))), &["absent/file: cannot write it"]);
    assert_refused(Tuning::start(Some(folder.path())), &["cannot read it"]);
    assert_refused(Tuning::load("/dev/zero"), &["over the limit of 64 MiB"]);
}

#[test]
fn a_file_that_is_damaged_meanwhile_fails_the_call_and_gets_the_winner_once_mended() -> Result<()> {
    let (folder, op) = (tempfile::tempdir().unwrap(), doubling("meanwhile", &[Slow, Fast]));
    let path = folder.path().join("winners.json");
    let _tuning = Tuning::start(Some(&path))?;
    fs::write(&path, "{").unwrap();
    let (device, stream) = super::host();
    assert_refused(op.0.run(&stream, op_input!(device.zeros(DataType::F32, &[4])?)), &["meanwhile: ", "damaged"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "{");
    fs::write(&path, STORED).unwrap();
    assert_eq!((way_taken(&op, 4), entries(&path).len()), (Fast, 3));
    Ok(())
}

#[test]
fn processes_that_tune_at_once_lose_no_winner() {
    if let Ok(name) = env::var(CASE) {
        let op = doubling(&name, &[Fast, Unplannable]);
        return (0..6).for_each(|power| assert_eq!(way_taken(&op, 4 << power), Fast));
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("winners.json");
    let start = |name| child::command().env(CASE, name).env("OPARG_TUNE", "1").env(FILE, &path).spawn();
    ["a", "b", "c", "d"].map(start).into_iter().for_each(child::assert_passes);
    assert_eq!(entries(&path).len(), 4 * 6);
}

#[test]
fn the_environment_tunes_an_unchanged_program_and_only_a_named_file_changes_later_runs() {
    if let Ok(expected) = env::var(CASE) {
        let (op, (device, stream)) = (doubling("unchanged", &[Slow, Wrong, Fast]), super::host());
        return match op.0.run(&stream, op_input!(device.zeros(DataType::F32, &[4]).unwrap())) {
            Ok(_) => {
                let ways = op.1.take_ways();
                assert_eq!(
                    format!("{:?}{}", ways.last().unwrap(), if ways.len() > 1 { ", measured" } else { "" }),
                    expected
                );
            }
            refused => assert_refused(refused, &[&expected]),
        };
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tuning.json");
    let run = |tune: &str, file: &Path, expected: &str| {
        let mut command = child::command();
        command.env("OPARG_CACHE_DIR", folder.path()).env("OPARG_TUNE", tune).env(FILE, file);
        let output = command.env(CASE, expected).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let unset = Path::new("");
    run("", &path, "tuning.json: cannot read it");
    run("yes", unset, "OPARG_TUNE must be 1 or 0");
    assert!(run("1", unset, "Fast, measured").contains("Wrong  rejected: on random data"));
    assert_eq!(run("1", unset, "Fast"), "");
    run("", unset, "Slow");
    run("0", &path, "Fast");

    // A stale winner gives way to the default, until tuning replaces it.
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("Fast", "Gone")).unwrap();
    run("", &path, "Slow");
    run("1", &path, "Fast, measured");
    run("", &path, "Fast");
    fs::write(&path, "{").unwrap();
    run("1", &path, "OPARG_TUNING_FILE: ");
    assert_eq!(fs::read_to_string(&path).unwrap(), "{");
}
