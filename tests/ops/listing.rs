//! `docs/ops.md` lists every op, with its real arguments and dtypes, and `docs/kernels.md` all that they use of the prelude.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use oparg::{DataType, Device, ErrorKind, Group, ops};

use crate::harness::{Case, FLOATS};

const PLAIN: &[DataType] = DataType::ALL.split_at(13).0;

fn words(cell: &'static str) -> Vec<&'static str> {
    cell.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()
}

/// Each row's ops, inputs, attributes and dtypes.
fn rows() -> impl Iterator<Item = [Vec<&'static str>; 4]> {
    let lines = include_str!("../../docs/ops.md").lines().skip_while(|line| !line.starts_with("| ops |"));
    lines.skip(2).take_while(|line| !line.is_empty()).map(|line| {
        let mut cells = line.split('|').skip(1).map(words);
        std::array::from_fn(|_| cells.next().unwrap())
    })
}

fn dtypes(word: &str) -> Vec<DataType> {
    use DataType::*;
    match word {
        "floats" => FLOATS.into(),
        "integers" => vec![I8, I16, I32, I64, U8],
        "any" => PLAIN.into(),
        name => vec![*PLAIN.iter().find(|dtype| dtype.name() == name).unwrap()],
    }
}

impl Case {
    /// For a case named after an op: it covers the listed dtypes, and the op refuses the other plain ones.
    pub(crate) fn check_listing(&self, name: &str) {
        let Some([.., listed]) = rows().find(|[names, ..]| names.contains(&name.trim_start_matches("r#"))) else {
            return;
        };
        let listed: Vec<_> = listed.into_iter().flat_map(dtypes).collect();
        for &dtype in PLAIN {
            assert_eq!(listed.contains(&dtype), self.dtypes.contains(&dtype), "{dtype} in the manual and in the case");
            if !listed.contains(&dtype) {
                let error = self
                    .try_with(
                        Device::new("null").unwrap(),
                        0,
                        dtype,
                        oparg::testing::Layout::Contiguous,
                        self.shapes[0],
                    )
                    .unwrap_err();
                assert_eq!(error.kind(), ErrorKind::WrongType, "{error}");
                assert!(listed.iter().all(|supported| error.to_string().contains(supported.name())), "{error}");
            }
        }
    }
}

#[test]
fn the_manual_lists_every_op_with_its_arguments() {
    let mut listed = Vec::new();
    for [names, inputs, attrs, _] in rows() {
        for op in names.into_iter().map(|name| ops::find(name).unwrap_or_else(|| panic!("there is no op {name}"))) {
            let names = |group| -> Vec<_> {
                op.parameters().iter().filter(|param| param.group() == group).map(|param| param.name()).collect()
            };
            assert_eq!((&names(Group::Input), &names(Group::Attr)), (&inputs, &attrs), "{}", op.name());
            listed.push(op.name());
        }
    }
    let mut all: Vec<_> = ops::ALL.iter().map(|op| op.name()).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}

#[test]
fn every_op_has_a_case() {
    let tests = Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let tests = String::from_utf8(tests).unwrap().replace("r#", "");
    for op in ops::ALL {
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
