//! From a failing call to the smallest that fails in the same way.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use oparg_tensor::{DataType, ErrorKind};

use crate::Layout;
use crate::attempt::{Choice, Failure, Subject};

/// Each may compile a kernel.
const MAX_ATTEMPTS: usize = 400;

/// Takes the first simpler choice that still fails, until none does. `dtypes` has the simplest first.
pub(crate) fn shrink(subject: &Subject<'_>, dtypes: &[DataType], mut failure: Box<Failure>) -> Box<Failure> {
    // After a fault in a kernel, a GPU fails every call.
    let is_lasting = |failure: &Failure| failure.fault.error_kind() == Some(ErrorKind::Driver);
    let mut budget = 0..MAX_ATTEMPTS;
    while !is_lasting(&failure) {
        let choices = simpler(failure.choice, dtypes).into_iter().zip(&mut budget);
        let mut failures = choices.filter_map(|(choice, _)| subject.attempt(choice).err());
        match failures.find(|smaller| smaller.fault.resembles(&failure.fault)) {
            Some(smaller) => failure = smaller,
            None => break,
        }
    }
    failure
}

/// The choices that differ in one thing, the boldest of each sort first.
fn simpler(choice: Choice, dtypes: &[DataType]) -> Vec<Choice> {
    let layouts = Layout::ALL.iter().take_while(|&&layout| layout != choice.layout);
    let dtypes = dtypes.iter().take_while(|&&dtype| dtype != choice.dtype);
    let shapes = smaller_shapes(choice.shape).into_iter().map(|shape| Choice { shape: keep(shape), ..choice });
    (layouts.map(|&layout| Choice { layout, ..choice }))
        .chain(dtypes.map(|&dtype| Choice { dtype, ..choice }))
        .chain(shapes)
        .collect()
}

fn smaller_shapes(shape: &[usize]) -> Vec<Vec<usize>> {
    let spliced =
        |axes: std::ops::Range<usize>, dims: &[usize]| [&shape[..axes.start], dims, &shape[axes.end..]].concat();
    let mut shapes: Vec<_> = (0..shape.len()).map(|axis| spliced(axis..axis + 1, &[])).collect();
    // Without an axis of 0 there would be more elements.
    shapes.retain(|smaller| !shape.contains(&0) || smaller.contains(&0));
    for (axis, &dim) in shape.iter().enumerate() {
        // Few elements, then a search by halves.
        let sizes: BTreeSet<_> = (1..dim.min(5)).chain((1..usize::BITS).map(|shift| dim - (dim >> shift))).collect();
        shapes.extend(sizes.range(..dim).map(|&size| spliced(axis..axis + 1, &[size])));
    }
    shapes.extend((1..shape.len()).map(|axis| spliced(axis - 1..axis + 1, &[shape[axis - 1] * shape[axis]])));
    shapes
}

/// Keeps one copy of a shape for the rest of the process, which spares `Trial` a lifetime.
pub(crate) fn keep(shape: Vec<usize>) -> &'static [usize] {
    static KEPT: Mutex<BTreeSet<&'static [usize]>> = Mutex::new(BTreeSet::new());
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    let shape = kept.get(shape.as_slice()).copied().unwrap_or_else(|| shape.leak());
    kept.insert(shape);
    shape
}
