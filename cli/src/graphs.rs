//! `oparg check` and `oparg convert`.

use std::collections::HashSet;
use std::path::Path;

use oparg::Result;
use oparg::graph::{Graph, TensorAttributes, ValidGraph};

use crate::output::{print, write_file};

pub(crate) fn check(path: &Path) -> Result<()> {
    let graph = read(path)?;
    let counts = [counted(graph.nodes.len(), "node"), counted(graph.tensors.len(), "tensor")];
    let mut text = format!("{}: valid, with {}\n", path.display(), counts.join(" and "));
    text.extend(graph.inputs().map(|tensor| format!("  input  {tensor}\n")));
    text.extend(scalars_with_defaults(&graph).map(|tensor| format!("  input  {tensor}, optional\n")));
    text.extend(graph.outputs().map(|tensor| format!("  output {tensor}\n")));
    print(&text)
}

/// The run-time scalars that nodes read and a caller may leave out.
fn scalars_with_defaults(graph: &ValidGraph) -> impl Iterator<Item = &TensorAttributes> {
    let read: HashSet<_> = graph.nodes.iter().flat_map(|node| node.operation.inputs()).map(|(_, uid)| uid).collect();
    let has_default = |tensor: &&TensorAttributes| tensor.is_runtime_pass_by_value && tensor.value.is_some();
    graph.tensors.iter().filter(has_default).filter(move |tensor| read.contains(&tensor.uid))
}

pub(crate) fn convert(input: &Path, output: &Path) -> Result<()> {
    let graph = Graph::from_file(input)?;
    // Validation fills in dtypes and sorts nodes, which a conversion must not.
    validate(graph.clone(), input)?;
    let bytes = match output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("json") => graph.to_json().map(String::into_bytes),
        Some("dot") => Ok(graph.to_dot().into_bytes()),
        _ => graph.to_flatbuffer(),
    };
    bytes.and_then(|bytes| write_file(output, &bytes)).map_err(|error| error.context(output.display()))
}

pub(crate) fn read(path: &Path) -> Result<ValidGraph> {
    validate(Graph::from_file(path)?, path)
}

fn validate(graph: Graph, path: &Path) -> Result<ValidGraph> {
    graph.validate().map_err(|error| error.context(path.display()))
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
