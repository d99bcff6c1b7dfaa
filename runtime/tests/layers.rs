//! The runtime's layers import only downward.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first.
const LAYERS: [&str; 9] = ["environment", "trace", "driver", "winners", "compile", "device", "plan", "planner", "call"];

/// What `lib.rs` itself defines, for all layers.
const SHARED: [&str; 1] = ["lock"];

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path],
        Err(_) => Vec::new(),
    }
}

fn without_comments(source: &str) -> String {
    source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

fn names(code: &str) -> impl Iterator<Item = &str> {
    code.split(|character: char| !character.is_alphanumeric() && character != '_').filter(|name| !name.is_empty())
}

/// The first name of each path that `code` starts with: `a` of `a::b`, and `a` and `c` of `{a::b, c::{d, e}}`.
fn first_names(code: &str) -> Vec<&str> {
    let mut found: Vec<_> = names(code).take(1).collect();
    let mut depth = 0;
    for (at, character) in code.char_indices() {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            ',' if depth == 1 && !code[at + 1..].trim_start().starts_with('}') => {
                found.extend(names(&code[at..]).next());
            }
            _ => {}
        }
        if depth == 0 {
            break;
        }
    }
    found
}

/// The names that a module `depth` levels below the crate's root takes from the root.
fn taken_from_root(code: &str, depth: usize) -> Vec<&str> {
    // In an inline module of tests, one more `super` is needed.
    let outside_tests = code.split("#[cfg(test)]").next().unwrap();
    let after = |code: &str, prefix: &str| code.match_indices(prefix).map(|(at, _)| at + prefix.len()).collect();
    let starts: [Vec<_>; 2] = [after(code, "crate::"), after(outside_tests, &"super::".repeat(depth))];
    starts.concat().into_iter().flat_map(|start| first_names(&code[start..])).collect()
}

/// The layer of each name at the crate's root: a layer's own, a re-export, or an exported macro.
fn root_names(source: &Path) -> HashMap<String, usize> {
    let mut layers: HashMap<_, _> = LAYERS.iter().enumerate().map(|(index, name)| (name.to_string(), index)).collect();
    layers.extend(SHARED.map(|name| (name.to_string(), 0)));
    let root = without_comments(&fs::read_to_string(source.join("lib.rs")).unwrap());
    for statement in root.split("\npub use ").skip(1).map(|rest| rest.split(';').next().unwrap()) {
        // Another crate is below every layer.
        let layer = LAYERS.iter().position(|&layer| Some(layer) == names(statement).next()).unwrap_or(0);
        let exported = statement.split_once('{').map_or(statement.rsplit("::").next().unwrap(), |(_, list)| list);
        layers.extend(names(exported).map(|name| (name.to_string(), layer)));
    }
    layers.insert("params".into(), layers["planner"]);
    layers
}

#[test]
fn each_layer_imports_only_from_those_below_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layers = root_names(&source);
    let mut upward = Vec::new();
    for file in rust_files(source.clone()).iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let parts: Vec<_> = module.iter().map(|part| part.to_str().unwrap()).filter(|&part| part != "mod").collect();
        let own = LAYERS.iter().position(|&layer| layer == parts[0]).expect("every module is in a layer");
        let code = without_comments(&fs::read_to_string(file).unwrap());
        for name in taken_from_root(&code, parts.len()) {
            // A name of no layer, such as the module `internal`, could hide any of them.
            if layers.get(name).is_none_or(|&layer| layer > own) {
                upward.push(format!("{} imports {name}", module.display()));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_check_sees_groups_re_exports_and_super() {
    let code = "use crate::{Op, plan::{A, B},\n};\nuse super::Sibling;\nfn f(a: super::super::call::X, b: u8) {}";
    assert_eq!(taken_from_root(code, 2), ["Op", "plan", "call"]);
    let layers = root_names(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert_eq!(["Platform", "Stream", "Op"].map(|name| LAYERS[layers[name]]), ["driver", "device", "planner"]);
}
