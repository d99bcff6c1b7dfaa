//! A graph as data knows nothing of how it runs.

use std::fs;
use std::path::{Path, PathBuf};

/// The parts of `src` that may run a graph, or name what does.
const RUNNING: [&str; 3] = ["run", "signature", "lib.rs"];
/// The module `run`, what it exports through the crate's root, and the crates that it builds on.
const FORBIDDEN: [&str; 9] = [
    "run::",
    "::run ",
    "Bindings",
    "GraphInputs",
    "GraphOp ",
    "RunOptions",
    "oparg_core",
    "oparg_ops",
    "oparg_runtime",
];

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path];
    }
    fs::read_dir(path).unwrap().flat_map(|entry| files_under(entry.unwrap().path())).collect()
}

#[test]
fn nodes_formats_and_validation_name_no_lowering_op_or_runtime() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = files_under(source.clone());
    files.retain(|file| !RUNNING.iter().any(|part| file.starts_with(source.join(part))));
    assert!(files.contains(&source.join("node/mod.rs")));
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for line in code {
            let spaced = line.replace([',', ';', '}', ')', '>'], " ");
            assert!(!FORBIDDEN.iter().any(|name| spaced.contains(name)), "{} has: {line}", file.display());
        }
    }
}
