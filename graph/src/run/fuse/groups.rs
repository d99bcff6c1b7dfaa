//! Gathers connected pointwise nodes into kernels, in one pass over the nodes in order.
//!
//! A group is open until something outside it reads one of its results. An open group can wait for a later node, and
//! so take it in. A closed one keeps its place, and takes in only a node whose inputs are ready by then.

use std::collections::{HashMap, HashSet};

use oparg_tensor::MAX_RANK;

use super::{Stage, Uses, compute_type, dtype_of};
use crate::Uid;
use crate::node::Pointwise;
use crate::run::lower::pointwise::carrier;

/// Keeps the time to compile one kernel within seconds.
const MAX_NODES: usize = 256;
/// The bytes of parameters that every device allows a kernel.
const MAX_PARAMETER_BYTES: usize = 4096;

struct Entry {
    /// The position of the node in whose place it runs.
    place: usize,
    is_open: bool,
    kind: Kind,
}

enum Kind {
    Fixed(Stage),
    Group(Vec<usize>),
    /// Its nodes went to another group.
    Merged,
}

pub(super) struct Schedule<'u> {
    uses: &'u Uses<'u>,
    fusion: bool,
    entries: Vec<Entry>,
    /// The entry that holds each node so far.
    entry_of: HashMap<usize, usize>,
    /// The latest pointwise node to read each tensor.
    last_reader: HashMap<Uid, usize>,
}

impl<'u> Schedule<'u> {
    pub(super) fn new(uses: &'u Uses<'u>, fusion: bool) -> Self {
        Self { uses, fusion, entries: Vec::new(), entry_of: HashMap::new(), last_reader: HashMap::new() }
    }

    pub(super) fn add_stage(&mut self, place: usize, stage: Stage) {
        for &node in stage.nodes() {
            self.close_producers(node, None);
        }
        self.entry_of.extend(stage.nodes().iter().map(|&node| (node, self.entries.len())));
        self.entries.push(Entry { place, is_open: false, kind: Kind::Fixed(stage) });
    }

    pub(super) fn add_pointwise(&mut self, position: usize, node: &Pointwise) {
        let inputs = || [Some(node.in_0), node.in_1, node.in_2].into_iter().flatten();
        let producers: Vec<_> = self.producers(position).collect();
        // Nodes that share only a number gain nothing from sharing a kernel.
        let shared = inputs().filter(|&uid| self.uses.dims(uid).iter().any(|&dim| dim > 1));
        let siblings = shared.filter_map(|uid| self.last_reader.get(&uid).map(|reader| self.entry_of[reader]));
        let neighbours: Vec<_> = producers.iter().copied().chain(siblings).filter(|_| self.fusion).collect();

        let mut nodes = vec![position];
        // Merging open groups makes no cycle: nothing outside an open group has read its results.
        for &at in &neighbours {
            if self.entries[at].is_open
                && let Some(merged) = self.joined(at, &nodes)
            {
                nodes = merged;
                self.entries[at].kind = Kind::Merged;
            }
        }
        let is_ready_for = |at: usize| {
            producers.iter().all(|&producer| producer == at || self.entries[producer].place < self.entries[at].place)
        };
        let earlier = neighbours.iter().copied().filter(|&at| nodes.len() == 1 && is_ready_for(at));
        let at = match earlier.filter_map(|at| Some((at, self.joined(at, &nodes)?))).next() {
            Some((at, joined)) => {
                self.entry_of.insert(position, at);
                self.entries[at].kind = Kind::Group(joined);
                at
            }
            None => {
                self.entry_of.extend(nodes.iter().map(|&node| (node, self.entries.len())));
                self.entries.push(Entry { place: position, is_open: true, kind: Kind::Group(nodes) });
                self.entries.len() - 1
            }
        };
        self.close_producers(position, Some(at));
        self.last_reader.extend(inputs().map(|uid| (uid, position)));
    }

    pub(super) fn finish(mut self) -> Vec<Stage> {
        self.entries.sort_by_key(|entry| entry.place);
        let stage = |entry: Entry| match entry.kind {
            Kind::Fixed(stage) => Some(stage),
            Kind::Group(nodes) => Some(Stage::Pointwise { stored: stored(self.uses, &nodes).collect(), nodes }),
            Kind::Merged => None,
        };
        self.entries.into_iter().filter_map(stage).collect()
    }

    /// The entries that write a node's inputs.
    fn producers(&self, node: usize) -> impl Iterator<Item = usize> {
        let graph = self.uses.graph;
        graph.nodes[node].operation.inputs().filter_map(|(_, uid)| self.entry_of.get(&graph.writer(uid)?).copied())
    }

    fn close_producers(&mut self, node: usize, own: Option<usize>) {
        for at in self.producers(node).filter(|&at| Some(at) != own).collect::<Vec<_>>() {
            self.entries[at].is_open = false;
        }
    }

    /// The nodes of a group with `nodes`, in order, if one kernel can run them all.
    fn joined(&self, at: usize, nodes: &[usize]) -> Option<Vec<usize>> {
        let Kind::Group(group) = &self.entries[at].kind else { return None };
        let mut joined = [group, nodes].concat();
        joined.sort();
        (joined.len() <= MAX_NODES && fits_one_kernel(self.uses, &joined)).then_some(joined)
    }
}

/// The results of a sorted group that must be in memory.
fn stored(uses: &Uses, nodes: &[usize]) -> impl Iterator<Item = Uid> {
    let is_inside = |reader: &usize| nodes.binary_search(reader).is_ok();
    let results = nodes.iter().filter_map(|&node| uses.pointwise(node)).map(|node| node.out_0);
    results.filter(move |&uid| !uses.is_virtual(uid) || !uses.readers(uid).iter().all(is_inside))
}

fn fits_one_kernel(uses: &Uses, nodes: &[usize]) -> bool {
    let graph = uses.graph;
    let results: Vec<_> = stored(uses, nodes).map(|uid| uses.dims(uid)).collect();
    // The kernel walks the largest result, so the others must broadcast to it.
    let Some(largest) = results.iter().max_by_key(|dims| (dims.iter().product::<i64>(), dims.len())) else {
        return false;
    };
    let broadcasts = |dims: &&[i64]| {
        dims.len() <= largest.len()
            && dims.iter().rev().zip(largest.iter().rev()).all(|(&dim, &to)| dim == 1 || dim == to)
    };

    let is_outside = |&uid: &Uid| graph.writer(uid).is_none_or(|writer| nodes.binary_search(&writer).is_err());
    let inputs = nodes.iter().flat_map(|&node| graph.nodes[node].operation.inputs()).map(|(_, uid)| uid);
    let inputs: HashSet<_> = inputs.filter(is_outside).collect();
    let members = || nodes.iter().filter_map(|&node| uses.pointwise(node));
    let axes = members().filter(|node| node.index_axis().is_some()).count();
    let view_bytes = 8 + 16 * if largest.len() <= 4 { largest.len() } else { MAX_RANK };
    let numbers: usize = members().map(|node| node.settings().len()).sum();

    let computes = nodes.iter().map(|&node| compute_type(graph, &graph.nodes[node]));
    let dtypes = inputs.iter().copied().chain(members().map(|node| node.out_0)).map(|uid| dtype_of(graph, uid));
    // A kernel cannot round to a packed dtype.
    members().all(|node| dtype_of(graph, node.out_0).bits() >= 8)
        && results.iter().all(broadcasts)
        && (inputs.len() + results.len() + axes) * view_bytes + 8 * numbers <= MAX_PARAMETER_BYTES
        && carrier(computes, dtypes).is_some()
}
