//! Which tensors of a call overlap its outputs. It goes by address, as foreign tensors can alias
//! without sharing a storage.

use std::cell::Cell;

use oparg_tensor::Geometry;

use super::bindings::BoundTensor;
use super::view_index::{ViewIndex, gcd, moving_axes};

/// With this few outputs, comparing each with every tensor beats sorting.
const FEW_OUTPUTS: usize = 4;
/// Where more ranges than this chain together, an index beats comparing each pair of them.
const SMALL_CLUSTER: usize = 32;

/// How a tensor overlaps an output in a later slot.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Relation(u32);

impl Relation {
    /// The output's slot, and whether the two are the very same view. `None` if there is no overlap.
    pub(crate) fn decode(self) -> Option<(usize, bool)> {
        (self.0 != 0).then_some(((self.0 >> 1) as usize, self.0 & 1 == 1))
    }
}

/// Whether there is one output and nothing near it, as in most calls.
#[inline(always)]
pub(crate) fn are_plainly_apart(slots: &[BoundTensor], first_written: usize) -> bool {
    let [read @ .., written] = slots else { return false };
    if read.len() != first_written {
        return false;
    }
    for slot in read {
        if slot.intersects(written.start, written.end) {
            return false;
        }
    }
    true
}

/// Leaves in `found` one relation for each slot, or none at all if nothing overlaps an output.
///
/// `order` holds the slots sorted by address as they were last time. That order rarely changes, and
/// checking it is far cheaper than sorting.
#[inline(always)]
pub(crate) fn relate<'g>(
    slots: &[BoundTensor],
    geometry: impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    order: &mut Vec<u32>,
    found: &mut Vec<Relation>,
) {
    found.clear();
    if slots.len() - first_written > FEW_OUTPUTS {
        return relate_many(slots, &geometry, first_written, order, found);
    }
    let mut rest = slots;
    while let [earlier @ .., written] = rest
        && earlier.len() >= first_written
    {
        if earlier.iter().any(|slot| slot.intersects(written.start, written.end)) {
            relate_one(slots, &geometry, earlier.len(), found);
        }
        rest = earlier;
    }
}

#[inline(never)]
fn relate_one<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    output: usize,
    found: &mut Vec<Relation>,
) {
    for other in (0..output).filter(|&other| slots[other].intersects(slots[output].start, slots[output].end)) {
        note(slots, geometry, other, output, found);
    }
}

#[inline(never)]
fn relate_many<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    order: &mut Vec<u32>,
    found: &mut Vec<Relation>,
) {
    if order.len() != slots.len() {
        order.clear();
        order.extend(0..slots.len() as u32);
    }
    while let Err(obstacle) = sweep(slots, geometry, first_written, order, found) {
        found.clear();
        match obstacle {
            Obstacle::Unsorted => order.sort_unstable_by_key(|&slot| slots[slot as usize].start),
            Obstacle::LargeCluster => return relate_through_index(slots, geometry, first_written, found),
        }
    }
}

/// Why a sweep gave up.
enum Obstacle {
    Unsorted,
    LargeCluster,
}

#[inline]
fn sweep<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    order: &[u32],
    found: &mut Vec<Relation>,
) -> Result<(), Obstacle> {
    // A cluster is a run of slots whose ranges chain together, and `reach` is where it ends.
    let (mut cluster, mut reach, mut previous) = (0, 0, 0);
    for (at, &index) in order.iter().enumerate() {
        let slot = &slots[index as usize];
        if slot.start >= reach {
            (cluster, reach) = (at, slot.end);
        } else if slot.start < previous {
            return Err(Obstacle::Unsorted);
        } else if at - cluster >= SMALL_CLUSTER {
            return Err(Obstacle::LargeCluster);
        } else {
            note_each(slots, geometry, first_written, &order[cluster..at], index as usize, found);
            reach = reach.max(slot.end);
        }
        previous = slot.start;
    }
    Ok(())
}

/// Relates a slot to those that come before it in its cluster. Inlined, it would slow the sweep's loop.
#[inline(never)]
fn note_each<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    before: &[u32],
    slot: usize,
    found: &mut Vec<Relation>,
) {
    for earlier in before.iter().map(|&earlier| earlier as usize) {
        let output = earlier.max(slot);
        if output >= first_written && slots[earlier].end > slots[slot].start {
            note(slots, geometry, earlier.min(slot), output, found);
        }
    }
}

/// For calls with many views of one buffer, such as its columns.
#[cold]
#[inline(never)]
fn relate_through_index<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    found: &mut Vec<Relation>,
) {
    thread_local! {
        /// Its memory is kept, so that a warm call allocates nothing.
        static SPARE: Cell<ViewIndex> = Cell::default();
    }
    let view = |slot: usize| (slots[slot].start, geometry(slot));
    let mut outputs = SPARE.try_with(Cell::take).unwrap_or_default();
    outputs.fill(first_written..slots.len(), view);
    for other in 0..slots.len() {
        // Only the last output that it overlaps is recorded.
        outputs.search(view(other), other + 1, &mut |output| {
            note(slots, geometry, other, output, found);
            found.get(other).and_then(|relation| relation.decode()).is_some_and(|(last, _)| last == output)
        });
    }
    let _ = SPARE.try_with(|spare| spare.set(outputs));
}

/// Records how two slots whose ranges intersect overlap.
#[inline]
fn note<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    other: usize,
    output: usize,
    found: &mut Vec<Relation>,
) {
    let (a, b) = (&slots[other], &slots[output]);
    if a.start == a.end || b.start == b.end {
        return;
    }
    let (a_geometry, b_geometry) = (geometry(other), geometry(output));
    let same = a.start == b.start && (a_geometry == b_geometry || same_elements(a_geometry, b_geometry));
    if same || !interleave(a.start, a_geometry, b.start, b_geometry) {
        if found.is_empty() {
            found.resize(slots.len(), Relation::default());
        }
        // Taking the largest makes the result independent of the order of addresses.
        found[other] = found[other].max(Relation((output as u32) << 1 | u32::from(same)));
    }
}

/// Equal but for the strides of dims of size 1.
#[cold]
fn same_elements(a: &Geometry, b: &Geometry) -> bool {
    (a.dtype(), a.dims()) == (b.dtype(), b.dims()) && moving_axes(a).eq(moving_axes(b))
}

/// Whether two views whose ranges intersect surely share no byte, as two column slices do.
#[cold]
pub(crate) fn interleave(a_start: u64, a: &Geometry, b_start: u64, b: &Geometry) -> bool {
    if a_start > b_start {
        interleave(b_start, b, a_start, a)
    } else {
        inner_dims_interleave(a, b, (b_start - a_start) * 8, u64::MAX)
    }
}

/// The same for the dims with strides under `limit`, where `b` starts `distance` bits after `a`.
///
/// The outermost strides of both are multiples of some period. If what the other dims cover stays
/// within one period, then the views are apart if those dims are.
fn inner_dims_interleave(a: &Geometry, b: &Geometry, distance: u64, limit: u64) -> bool {
    let strides = moving_axes(a).chain(moving_axes(b)).map(|(_, stride)| stride).filter(|&stride| stride < limit);
    strides.clone().any(|smallest_outer| {
        let period = strides.clone().filter(|&stride| stride >= smallest_outer).fold(0, gcd);
        let covered = |view: &Geometry| {
            let inner = moving_axes(view).filter(|&(_, stride)| stride < smallest_outer);
            let reach: u64 = inner.map(|(dim, stride)| (dim - 1) * stride).sum();
            (reach + view.dtype().bits() as u64).next_multiple_of(8)
        };
        let gap = distance % period;
        period.is_multiple_of(8)
            && covered(a).max(gap + covered(b)) <= period
            && (covered(a) <= gap || inner_dims_interleave(a, b, gap, smallest_outer))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use oparg_tensor::DataType::{F32, U8};
    use proptest::prelude::*;

    use super::*;

    fn views() -> impl Strategy<Value = (u64, Geometry)> {
        let strides = prop::sample::select(&[0, 1, 2, 3, 5, 8, 10, 16, 40][..]);
        (0..24u64, prop::sample::select(&[U8, F32][..]), prop::collection::vec((1..4usize, strides), 1..4)).prop_map(
            |(offset, dtype, axes)| {
                let (dims, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
                (offset * dtype.bytes(1) as u64, Geometry::strided(dtype, &dims, &strides).unwrap())
            },
        )
    }

    fn bytes(&(start, view): &(u64, Geometry)) -> HashSet<usize> {
        let size = view.dtype().bytes(1);
        view.dims().iter().zip(view.strides()).fold((start as usize..).take(size).collect(), |bytes, (&dim, stride)| {
            bytes.iter().flat_map(|byte| (0..dim).map(move |index| byte + index * stride * size)).collect()
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(20_000))]
        #[test]
        fn views_that_interleave_share_no_byte(a in views(), b in views()) {
            prop_assert!(!interleave(a.0, &a.1, b.0, &b.1) || bytes(&a).is_disjoint(&bytes(&b)));
        }
    }

    /// The relations of a call with these views, and how often their geometries were looked up.
    fn relations(views: &[(u64, Geometry)], first_written: usize) -> (Vec<Option<(usize, bool)>>, usize) {
        let bound = |&(start, view): &(u64, Geometry)| BoundTensor {
            start,
            end: start + view.dtype().bytes(view.span()) as u64,
            storage: None,
        };
        let lookups = Cell::new(0);
        let geometry = |slot: usize| {
            lookups.set(lookups.get() + 1);
            &views[slot].1
        };
        let mut found = Vec::new();
        relate(&views.iter().map(bound).collect::<Vec<_>>(), geometry, first_written, &mut Vec::new(), &mut found);
        found.resize(views.len(), Relation::default());
        (found.into_iter().map(Relation::decode).collect(), lookups.get())
    }

    /// Slices of a matrix whose rows have 96 bytes. Some run past the end of a row.
    fn slices() -> impl Strategy<Value = (u64, Geometry)> {
        let strides = prop::sample::select(&[[96, 1], [96, 1], [192, 1], [96, 8], [192, 96], [0, 1]][..]);
        (0..400u64, 1..5usize, 0..3usize, strides).prop_map(|(start, rows, columns, strides)| {
            (start, Geometry::strided(U8, &[rows, columns], &strides).unwrap())
        })
    }

    proptest! {
        #[test]
        fn among_many_views_each_is_related_to_the_last_output_that_it_may_overlap(
            views in prop_oneof![prop::collection::vec(slices(), 70), prop::collection::vec(views(), 70)],
            first_written in 0..60usize,
        ) {
            let all_bytes: Vec<_> = views.iter().map(bytes).collect();
            for (other, relation) in relations(&views, first_written).0.into_iter().enumerate() {
                let shares = |&output: &usize| !all_bytes[other].is_disjoint(&all_bytes[output]);
                let last = (first_written.max(other + 1)..views.len()).rfind(shares);
                prop_assert!(relation.map(|(output, _)| output) >= last);
                if let Some((output, is_same)) = relation {
                    let [(start, view), (output_start, output_view)] = [views[other], views[output]];
                    prop_assert!(output > other && output >= first_written);
                    prop_assert!(!is_same || all_bytes[other] == all_bytes[output]);
                    prop_assert!(is_same || !interleave(start, &view, output_start, &output_view));
                }
            }
        }
    }

    #[test]
    fn slices_of_one_buffer_are_not_compared_pair_by_pair() {
        const COUNT: usize = 2500;
        let views = |start: fn(usize) -> usize, dims: &[usize], strides: &[usize]| -> Vec<_> {
            (0..COUNT).map(|at| (4 * start(at) as u64, Geometry::strided(F32, dims, strides).unwrap())).collect()
        };
        let columns = views(|at| at, &[7], &[COUNT]);
        let tiles = views(|at| at / 50 * 2 + at % 50 * 300, &[4, 3, 2], &[15_000, 100, 1]);
        let last_dim = views(|at| at, &[3, 5], &[5 * COUNT, COUNT]);
        for outputs in [columns.clone(), tiles, last_dim] {
            let (found, lookups) = relations(&[&outputs[..], &outputs].concat(), COUNT);
            let in_place = (COUNT..2 * COUNT).map(|output| Some((output, true))).chain([None; COUNT]);
            assert!(found.into_iter().eq(in_place));
            assert!(lookups < 100 * COUNT, "{lookups}");
        }
        // Here every input does overlap every output.
        let (found, lookups) = relations(&[views(|at| at % 7 * COUNT, &[COUNT], &[1]), columns].concat(), COUNT);
        assert_eq!(found[..COUNT], [Some((2 * COUNT - 1, false)); COUNT]);
        assert!(lookups < 100 * COUNT, "{lookups}");
    }

    #[test]
    fn even_and_odd_columns_of_an_odd_width_interleave() {
        let [even, odd] = [3, 2].map(|columns| Geometry::strided(F32, &[4, columns], &[5, 2]).unwrap());
        assert!(interleave(0, &even, 4, &odd) && interleave(4, &odd, 0, &even) && !interleave(0, &even, 8, &odd));
    }
}
