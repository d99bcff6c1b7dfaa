//! Finds which of many views may share a byte with another view, without comparing it with them all.
//!
//! Views whose address ranges chain together form a cluster. Within one, ranges say little: each column of a matrix
//! spans nearly all of it. But addresses taken modulo the row's length tell columns apart. So a view becomes a box,
//! with one side for its addresses and one for each such period, and a cluster's boxes go into a search tree.

use std::ops::Range;

use oparg_tensor::Geometry;
use smallvec::SmallVec;

/// Enough for slices along three dims at once.
const PERIODS: usize = 3;
const SIDES: usize = 1 + PERIODS;

/// A view's address, and its geometry.
pub(crate) type View<'g> = (u64, &'g Geometry);

/// Views that share a byte have boxes that meet. Each side is a start and an end.
#[derive(Clone, Copy, Default)]
struct Bounds([(u64, u64); SIDES]);

/// The tree of a slice of nodes has its root in the middle, and a subtree on either side.
#[derive(Default)]
struct Node {
    id: usize,
    own: Bounds,
    /// What encloses its subtree, and the largest id there.
    subtree: Bounds,
    last_id: usize,
}

struct Cluster {
    addresses: Range<u64>,
    /// In bytes. One that is 0 tells nothing apart.
    periods: [u64; PERIODS],
    nodes: Range<usize>,
}

#[derive(Default)]
pub(crate) struct ViewIndex {
    nodes: Vec<Node>,
    /// In the order of their addresses.
    clusters: Vec<Cluster>,
}

/// The size of each dim that has more than one address, and its stride in bits.
pub(super) fn moving_axes(geometry: &Geometry) -> impl Iterator<Item = (u64, u64)> + Clone {
    let axes = geometry.dims().iter().zip(geometry.strides()).filter(|&(&dim, &stride)| dim > 1 && stride > 0);
    axes.map(|(&dim, &stride)| (dim as u64, (stride * geometry.dtype().bits()) as u64))
}

pub(super) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn addresses((start, geometry): View<'_>) -> (u64, u64) {
    (start, start + geometry.dtype().bytes(geometry.span()) as u64)
}

/// The strides that step over a gap, in whole bytes and from the smallest.
fn gap_strides(geometry: &Geometry) -> impl Iterator<Item = u64> {
    let mut axes: SmallVec<[_; oparg_tensor::MAX_RANK]> = moving_axes(geometry).collect();
    axes.sort_unstable_by_key(|&(_, stride)| stride);
    let mut gapless = geometry.dtype().bits() as u64;
    axes.into_iter().filter_map(move |(dim, stride)| {
        let has_gap = stride > gapless;
        gapless = dim * stride;
        (has_gap && stride.is_multiple_of(8)).then_some(stride / 8)
    })
}

impl Bounds {
    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.0 < other.1 && other.0 < own.1)
    }

    fn joined(self, other: Self) -> Self {
        Self(std::array::from_fn(|side| (self.0[side].0.min(other.0[side].0), self.0[side].1.max(other.0[side].1))))
    }

    fn length(&self, side: usize) -> f64 {
        (self.0[side].1 - self.0[side].0) as f64
    }
}

impl Cluster {
    fn bounds(&self, view: View<'_>) -> Bounds {
        let mut sides = [(0, u64::MAX); SIDES];
        sides[0] = addresses(view);
        for (side, &period) in sides[1..].iter_mut().zip(&self.periods).filter(|(_, period)| **period != 0) {
            *side = self.within_period(view, period);
        }
        Bounds(sides)
    }

    /// Where the view's bytes lie modulo `period`, counted from the cluster's start.
    fn within_period(&self, (start, geometry): View<'_>, period: u64) -> (u64, u64) {
        let inner = moving_axes(geometry).filter(|&(_, stride)| !stride.is_multiple_of(8 * period));
        let bits = inner.map(|(dim, stride)| (dim - 1) * stride).sum::<u64>() + geometry.dtype().bits() as u64;
        let first = (start % period + period - self.addresses.start % period) % period;
        let end = first + bits.div_ceil(8);
        if end <= period { (first, end) } else { (0, period) }
    }
}

impl ViewIndex {
    /// Makes it hold the views with these ids, and no others. It allocates only to grow.
    pub(crate) fn fill<'g>(&mut self, ids: Range<usize>, view: impl Fn(usize) -> View<'g>) {
        self.nodes.clear();
        self.nodes.extend(ids.filter(|&id| !view(id).1.is_empty()).map(|id| Node { id, ..Node::default() }));
        self.nodes.sort_unstable_by_key(|node| view(node.id).0);

        self.clusters.clear();
        for (position, node) in self.nodes.iter().enumerate() {
            let (start, end) = addresses(view(node.id));
            if self.clusters.last().is_none_or(|last| last.addresses.end <= start) {
                self.clusters.push(Cluster { addresses: start..end, periods: [0; PERIODS], nodes: position..position });
            }
            let cluster = self.clusters.last_mut().expect("there is one by now");
            cluster.addresses.end = cluster.addresses.end.max(end);
            cluster.nodes.end += 1;
            for (period, stride) in cluster.periods.iter_mut().zip(gap_strides(view(node.id).1)) {
                *period = gcd(*period, stride);
            }
        }
        for cluster in &self.clusters {
            let nodes = &mut self.nodes[cluster.nodes.clone()];
            nodes.iter_mut().for_each(|node| node.own = cluster.bounds(view(node.id)));
            build(nodes);
        }
    }

    /// Calls `is_enough` with the id of each view from `first_id` on that may share a byte with `view`. Once that
    /// gives true, only larger ids follow.
    pub(crate) fn search(&self, view: View<'_>, mut first_id: usize, is_enough: &mut dyn FnMut(usize) -> bool) {
        if view.1.is_empty() {
            return;
        }
        let (start, end) = addresses(view);
        let passed = self.clusters.partition_point(|cluster| cluster.addresses.end <= start);
        for cluster in self.clusters[passed..].iter().take_while(|cluster| cluster.addresses.start < end) {
            descend(&self.nodes[cluster.nodes.clone()], &cluster.bounds(view), &mut first_id, is_enough);
        }
    }
}

fn build(nodes: &mut [Node]) {
    let Some(subtree) = nodes.iter().map(|node| node.own).reduce(Bounds::joined) else { return };
    let last_id = nodes.iter().map(|node| node.id).max().unwrap_or(0);
    // The best side to split is that along which the fewest boxes lie on top of each other.
    let depth = |side: usize| nodes.iter().map(|node| node.own.length(side)).sum::<f64>() / subtree.length(side);
    let depths: [f64; SIDES] = std::array::from_fn(depth);
    let side = (0..SIDES).min_by(|&a, &b| depths[a].total_cmp(&depths[b])).unwrap_or(0);
    let (before, root, after) = nodes.select_nth_unstable_by_key(nodes.len() / 2, |node| (node.own.0[side], node.id));
    root.subtree = subtree;
    root.last_id = last_id;
    build(before);
    build(after);
}

fn descend(nodes: &[Node], wanted: &Bounds, first_id: &mut usize, is_enough: &mut dyn FnMut(usize) -> bool) {
    let (before, [root, after @ ..]) = nodes.split_at(nodes.len() / 2) else { return };
    if root.last_id < *first_id || !root.subtree.meets(wanted) {
        return;
    }
    // Finding a large id early rules out most of the others.
    let last_id = |nodes: &[Node]| nodes.get(nodes.len() / 2).map(|root| root.last_id);
    let [sooner, later] = if last_id(before) > last_id(after) { [before, after] } else { [after, before] };
    descend(sooner, wanted, first_id, is_enough);
    if root.id >= *first_id && root.own.meets(wanted) && is_enough(root.id) {
        *first_id = root.id + 1;
    }
    descend(later, wanted, first_id, is_enough);
}
