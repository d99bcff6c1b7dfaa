//! Drawing a graph with Graphviz.

use std::fmt::{self, Write};

use oparg_tensor::DataType;

use crate::text::name_suffix;
use crate::{Graph, Node, TensorAttributes};

/// Graphviz refuses very long strings, and nobody can read them.
const MAX_LINE_CHARS: usize = 120;

impl Graph {
    /// A drawing in Graphviz's DOT language: nodes are boxes, and tensors are rounded, and dashed if virtual.
    pub fn to_dot(&self) -> String {
        fmt::from_fn(|f| self.draw(f)).to_string()
    }

    fn draw(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = format!("graph{}", name_suffix(self.attributes.name()));
        writeln!(f, "digraph {{\n  label={};\n  labelloc=t;", label(&[title]))?;
        writeln!(f, "  node [shape=box];\n  edge [fontsize=10];")?;
        for tensor in &self.tensors {
            let style = if tensor.is_virtual { "rounded,dashed" } else { "rounded" };
            writeln!(f, "  \"t{}\" [style=\"{style}\", label={}];", tensor.uid, label(&tensor_lines(tensor)))?;
            if let Some(offsets) = tensor.ragged_offset {
                writeln!(f, "  \"t{offsets}\" -> \"t{}\" [style=dotted, label=\"ragged offset\"];", tensor.uid)?;
            }
        }
        for (position, node) in self.nodes.iter().enumerate() {
            let lines = node_lines(node, position);
            writeln!(f, "  n{position} [style=filled, fillcolor=lightblue, label={}];", label(&lines))?;
            for (field, uid) in node.operation.inputs() {
                writeln!(f, "  \"t{uid}\" -> n{position} [label=\"{field}\"];")?;
            }
            for (field, uid) in node.operation.outputs() {
                writeln!(f, "  n{position} -> \"t{uid}\" [label=\"{field}\"];")?;
            }
        }
        writeln!(f, "}}")
    }
}

fn tensor_lines(tensor: &TensorAttributes) -> Vec<String> {
    let shape = format!("{} {:?}", tensor.dtype.map_or("unset", DataType::name), tensor.dims);
    let detail = tensor.value.map_or_else(|| format!("strides {:?}", tensor.strides), |value| format!("= {value}"));
    vec![tensor.label().to_string(), shape, detail]
}

fn node_lines(node: &Node, position: usize) -> Vec<String> {
    let settings = node.operation.settings().map(|(name, value)| format!("{name}: {value}"));
    let dtype = node.compute_dtype.map(|dtype| format!("in {dtype}"));
    [node.label(position).to_string()].into_iter().chain(settings).chain(dtype).collect()
}

/// A quoted string that Graphviz shows as just these lines. In a label it reads `\N` and `&lt;` as escapes too.
fn label(lines: &[String]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('"')?;
        for (index, line) in lines.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\\n" })?;
            let mut characters = line.chars();
            characters.by_ref().take(MAX_LINE_CHARS).try_for_each(|character| match character {
                '"' | '\\' => write!(f, "\\{character}"),
                '&' => f.write_str("&amp;"),
                _ => f.write_char(character),
            })?;
            f.write_str(if characters.next().is_some() { "…" } else { "" })?;
        }
        f.write_char('"')
    })
}
