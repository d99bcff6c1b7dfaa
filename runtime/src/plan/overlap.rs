//! Which tensors of a call overlap its outputs. It goes by address, as foreign tensors can alias
//! without sharing a storage.

use oparg_tensor::Geometry;

use super::bindings::BoundTensor;

/// With this few outputs, comparing each with every tensor beats sorting.
const FEW_OUTPUTS: usize = 4;

/// How a tensor overlaps an output in a later slot.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Relation(u32);

impl Relation {
    /// The output's slot, and whether the two are the very same view. `None` if there is no overlap.
    pub(crate) fn decode(self) -> Option<(usize, bool)> {
        (self.0 != 0).then_some(((self.0 >> 1) as usize, self.0 & 1 == 1))
    }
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
    while !sweep(slots, geometry, first_written, order, found) {
        found.clear();
        order.sort_unstable_by_key(|&slot| slots[slot as usize].start);
    }
}

/// False if `order` turns out not to be sorted.
#[inline]
fn sweep<'g>(
    slots: &[BoundTensor],
    geometry: &impl Fn(usize) -> &'g Geometry,
    first_written: usize,
    order: &[u32],
    found: &mut Vec<Relation>,
) -> bool {
    // A cluster is a run of slots whose ranges chain together, and `reach` is where it ends.
    let (mut cluster, mut reach, mut previous) = (0, 0, 0);
    for (at, &index) in order.iter().enumerate() {
        let slot = &slots[index as usize];
        if slot.start >= reach {
            (cluster, reach) = (at, slot.end);
        } else if slot.start < previous {
            return false;
        } else {
            for &earlier in &order[cluster..at] {
                let (other, output) = (earlier.min(index) as usize, earlier.max(index) as usize);
                if output >= first_written && slots[earlier as usize].end > slot.start {
                    note(slots, geometry, other, output, found);
                }
            }
            reach = reach.max(slot.end);
        }
        previous = slot.start;
    }
    true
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

/// The size of each dim that has more than one address, and its stride in bits.
fn moving_axes(geometry: &Geometry) -> impl Iterator<Item = (u64, u64)> + Clone {
    let axes = geometry.dims().iter().zip(geometry.strides()).filter(|&(&dim, &stride)| dim > 1 && stride > 0);
    axes.map(|(&dim, &stride)| (dim as u64, (stride * geometry.dtype().bits()) as u64))
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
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

    #[test]
    fn even_and_odd_columns_of_an_odd_width_interleave() {
        let [even, odd] = [3, 2].map(|columns| Geometry::strided(F32, &[4, columns], &[5, 2]).unwrap());
        assert!(interleave(0, &even, 4, &odd) && interleave(4, &odd, 0, &even) && !interleave(0, &even, 8, &odd));
    }
}
