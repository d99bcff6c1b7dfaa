//! Every op has a case that covers its declared dtypes, and `docs/kernels.md` lists all that ops use of the prelude.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use oparg::testing::{Layout, devices};
use oparg::{DataType, Device, ErrorKind, ops};
use oparg_runtime::internal::description;
use oparg_testing::internal::seed;
use serde_json::Value;

use crate::harness::Case;

const PLAIN: &[DataType] = DataType::ALL.split_at(13).0;

/// Their arithmetic is tried in `unsigned.rs`, so a case need only try one of them.
const RARE: [DataType; 3] = [DataType::U16, DataType::U32, DataType::U64];

impl Case {
    /// For a case named after an op: it has the plain dtypes that one of the parameters declares, and the op refuses
    /// the others.
    pub(crate) fn check_listing(&self, name: &str) {
        let Some(op) = ops::find(name.trim_start_matches("r#")) else { return };
        let description = description(op);
        let plain = |names: &Vec<Value>| -> Vec<_> {
            PLAIN.iter().copied().filter(|dtype| names.contains(&dtype.name().into())).collect()
        };
        let notes = description["parameters"].as_array().unwrap();
        let mut declared = notes.iter().filter_map(|notes| notes["dtypes"].as_array()).map(plain).chain([PLAIN.into()]);
        let is_tried = |set: &Vec<_>| {
            PLAIN.iter().all(|dtype| set.contains(dtype) == self.dtypes.contains(dtype) || RARE.contains(dtype))
        };
        let listed = declared.find(is_tried).expect("the case has the dtypes of a parameter");
        let try_on = |device, dtype| self.try_with(device, 0, dtype, Layout::Contiguous, self.shapes[0]);
        for &dtype in PLAIN.iter().filter(|dtype| !listed.contains(dtype)) {
            let error = try_on(Device::new("null").unwrap(), dtype).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::WrongType, "{error}");
            assert!(listed.iter().all(|supported| error.to_string().contains(supported.name())), "{error}");
        }
        let rare = RARE[seed(name) % RARE.len()];
        if listed.contains(&rare) && !self.dtypes.contains(&rare) {
            try_on(devices()[0], rare).unwrap();
        }
    }
}

/// The ops that need no other ranks. `tests/collectives` has the rest.
pub(crate) fn local_ops() -> impl Iterator<Item = &'static oparg::Op> {
    ops::ALL.iter().copied().filter(|op| op.parameters().iter().all(|param| param.name() != "communicator"))
}

#[test]
fn every_op_has_a_case() {
    let tests = Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let tests = String::from_utf8(tests).unwrap().replace("r#", "");
    for op in local_ops() {
        assert!(tests.contains(&format!("::{}::matches_reference", op.name())), "{} has no case", op.name());
    }
}

/// The names that follow each `oparg::` in the kernels under `folder`.
fn prelude_names(folder: &Path, names: &mut BTreeSet<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            prelude_names(&path, names);
        } else if path.extension().is_some_and(|extension| extension == "h" || extension == "hip") {
            let source = fs::read_to_string(path).unwrap();
            names.extend(source.split("oparg::").skip(1).filter_map(|rest| identifiers(rest).next()).map(Into::into));
        }
    }
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

#[test]
fn built_in_kernels_use_only_the_documented_prelude() {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("ops/src");
    if !sources.is_dir() {
        return crate::common::skip_for_missing_tool("this machine lacks the project's sources");
    }
    let mut used = BTreeSet::new();
    prelude_names(&sources, &mut used);
    assert!(used.contains("indices"));
    let code_in_tables = include_str!("../../docs/kernels.md").lines().filter(|line| line.starts_with("| "));
    let code_in_tables = code_in_tables.flat_map(|row| row.split('`').skip(1).step_by(2));
    code_in_tables.flat_map(identifiers).for_each(|name| _ = used.remove(name));
    assert_eq!(used, BTreeSet::new());
}
