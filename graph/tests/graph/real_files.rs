//! Public hipDNN graphs, from the folders that `OPARG_GRAPH_FILES` names.

use std::path::{Path, PathBuf};

use oparg_graph::Graph;

use crate::support::{assert_round_trips, skip};

/// Parts of file names, and the cause for which such a file is refused.
const REFUSALS: [(&str, &str); 3] = [
    ("template", "is a template"),
    ("sweep", "is a sweep"),
    ("BatchMismatch", "of the batch dims 3 and 2, one must divide the other"),
];

fn collect(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display())) {
        let path = entry.unwrap().path();
        if path.is_dir() {
            collect(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "json") && !path.ends_with("index.json") {
            files.push(path);
        }
    }
}

#[test]
fn each_reads_validates_and_round_trips_or_is_refused_with_its_cause() {
    let Some(folders) = std::env::var_os("OPARG_GRAPH_FILES") else {
        return skip("OPARG_GRAPH_FILES names no folders of graphs");
    };
    for folder in std::env::split_paths(&folders) {
        let mut files = Vec::new();
        collect(&folder, &mut files);
        assert!(!files.is_empty(), "{} holds no graphs", folder.display());
        for path in files {
            let name = path.strip_prefix(&folder).unwrap().to_string_lossy();
            let outcome = Graph::from_file(&path).inspect(assert_round_trips).and_then(Graph::validate);
            match (outcome, REFUSALS.iter().find(|(part, _)| name.contains(part))) {
                (Ok(graph), None) => assert_round_trips(&graph),
                (Err(error), Some((_, cause))) => assert!(error.to_string().contains(cause), "{name}: {error}"),
                (Ok(_), Some(_)) => panic!("{name} was accepted"),
                (Err(error), None) => panic!("{name}: {error}"),
            }
        }
    }
}
