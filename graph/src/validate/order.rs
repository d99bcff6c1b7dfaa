//! Puts each node after those that write its inputs.

use oparg_tensor::{Error, Result};

use super::Links;
use crate::Graph;

/// How many steps of a cycle an error spells out.
const SHOWN_STEPS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    New,
    OnPath,
    Placed,
}

/// A node on the search's path, and how many of its inputs have been followed.
struct Visit {
    node: usize,
    followed: usize,
}

/// The nodes' positions in an order that can run. Nodes that are in one already keep it.
pub(super) fn sorted(graph: &Graph, links: &Links) -> Result<Vec<usize>> {
    let mut order = Vec::with_capacity(graph.nodes.len());
    let mut marks = vec![Mark::New; graph.nodes.len()];
    // The path is a list, since a chain of nodes can be far deeper than the call stack.
    let mut path = Vec::new();
    for root in 0..graph.nodes.len() {
        if marks[root] == Mark::New {
            path.push(Visit { node: root, followed: 0 });
        }
        while let Some(visit) = path.last_mut() {
            marks[visit.node] = Mark::OnPath;
            let Some(&tensor) = links.inputs_of(visit.node).get(visit.followed) else {
                marks[visit.node] = Mark::Placed;
                order.push(visit.node);
                path.pop();
                continue;
            };
            visit.followed += 1;
            match links.writers[tensor].map(|writer| (writer, marks[writer])) {
                Some((node, Mark::New)) => path.push(Visit { node, followed: 0 }),
                Some((node, Mark::OnPath)) => return Err(cycle(graph, links, &path, node)),
                Some((_, Mark::Placed)) | None => {}
            }
        }
    }
    Ok(order)
}

fn cycle(graph: &Graph, links: &Links, path: &[Visit], start: usize) -> Error {
    let ring: Vec<_> = path.iter().skip_while(|visit| visit.node != start).collect();
    let mut message = String::from("the nodes form a cycle: ");
    for visit in ring.iter().take(SHOWN_STEPS) {
        let tensor = &graph.tensors[links.inputs_of(visit.node)[visit.followed - 1]];
        message += &format!("{} reads {} from ", graph.nodes[visit.node].label(visit.node), tensor.label());
    }
    if ring.len() > SHOWN_STEPS {
        message += &format!("a chain of {} more that starts at ", ring.len() - SHOWN_STEPS);
    }
    Error::invalid(format!("{message}{}", graph.nodes[start].label(start)))
}
