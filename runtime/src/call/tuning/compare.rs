//! Whether a candidate's results agree with the default's.

use oparg_core::{ImplMode, Kind};
use oparg_tensor::internal::{code_at, decode};
use oparg_tensor::{DataType, Error, Geometry, Result};

use crate::call::KeyedPlan;
use crate::plan::Place;

/// How many elements in a row count as each other's neighbours.
const NEIGHBOURS: usize = 64;

/// The default's results on one sample.
pub(super) struct Expected {
    /// For each slot that is written: the part that counts, and the bytes of the whole.
    outputs: Vec<(Geometry, Vec<u8>)>,
    /// What a float may differ by, as a share of its size.
    tolerance: f64,
    nans: usize,
    elements: usize,
}

/// Each element's distance from the first, in logical order.
fn offsets(geometry: &Geometry) -> impl Iterator<Item = usize> {
    let is_contiguous = geometry.is_contiguous();
    (0..geometry.len()).map(move |index| {
        if is_contiguous {
            return index;
        }
        let axes = geometry.dims().iter().zip(geometry.strides()).rev();
        axes.fold((0, index), |(offset, rest), (dim, stride)| (offset + rest % dim * stride, rest / dim)).0
    })
}

/// The numbers that a tensor holds, in no set order. What it repeats may come only once.
pub(super) fn values<'v>(geometry: &'v Geometry, bytes: &'v [u8]) -> Box<dyn Iterator<Item = f64> + 'v> {
    let value = |offset| decode(geometry.dtype(), code_at(geometry.dtype(), bytes, offset));
    if geometry.span() <= geometry.len() {
        Box::new((0..geometry.span()).map(value))
    } else {
        Box::new(offsets(geometry).map(value))
    }
}

/// A few roundings to the dtype, or for the wide ones a long sum in another order. Types of a byte or less are computed
/// in wider ones.
fn tolerance_of(dtype: DataType) -> f64 {
    match dtype {
        _ if !dtype.is_float() => 0.0,
        DataType::F64 => 1e-10,
        DataType::F32 => 1e-4,
        DataType::F16 => 4e-3,
        _ => 3e-2,
    }
}

/// That of the coarsest dtype which values may have passed through.
fn tolerance(plan: &KeyedPlan) -> f64 {
    let temporaries = plan.temporaries.iter().map(|temporary| plan.annotations.geometry(temporary.shape).dtype());
    let dtypes = (0..plan.slot_count).map(|slot| plan.geometry(slot).dtype()).chain(temporaries);
    // TF32 has the digits of f16.
    let mut options = plan.key.arguments().filter(|argument| argument.header.kind() == Kind::ImplMode);
    let tf32 = options.any(|mode| mode.payload == [ImplMode::HighPerformance as u64]).then_some(DataType::F16);
    dtypes.chain(tf32).map(tolerance_of).fold(0.0, f64::max)
}

impl Expected {
    pub(super) fn new(plan: &KeyedPlan, results: Vec<Vec<u8>>) -> Self {
        let first = plan.key.first_written;
        let mut outputs: Vec<_> = (first..).zip(results).map(|(slot, bytes)| (*plan.geometry(slot), bytes)).collect();
        // What lies beyond a data-dependent shape is no result.
        for dynamic in &plan.dynamic_outputs {
            let ((shape, bytes), largest) = (&outputs[dynamic.shape_slot - first], plan.geometry(dynamic.slot));
            let dims = offsets(shape).zip(largest.dims());
            let dims: Vec<_> = dims.map(|(at, &most)| most.min(code_at(DataType::I64, bytes, at) as usize)).collect();
            outputs[dynamic.slot - first].0 =
                Geometry::strided(largest.dtype(), &dims, largest.strides()).unwrap_or(*largest);
        }
        let floats = outputs.iter().filter(|(geometry, _)| geometry.dtype().is_float());
        let nans = floats.flat_map(|(geometry, bytes)| values(geometry, bytes)).filter(|value| value.is_nan()).count();
        let elements = outputs.iter().map(|(geometry, _)| geometry.len()).sum();
        Self { outputs, tolerance: tolerance(plan), nans, elements }
    }

    pub(super) fn has_nan(&self) -> bool {
        self.nans > 0
    }

    pub(super) fn is_all_nan(&self) -> bool {
        self.has_nan() && self.nans == self.elements
    }

    pub(super) fn compare(&self, plan: &KeyedPlan, results: &[Vec<u8>]) -> Result<()> {
        for (slot, ((geometry, expected), found)) in (plan.key.first_written..).zip(self.outputs.iter().zip(results)) {
            if let Some((index, [expected, found])) = first_difference(geometry, expected, found, self.tolerance) {
                let name = plan.base_name(Place::Slot(slot as u32));
                return Err(Error::invalid(format!(
                    "element {index} of {name} is {found}, but the default gives {expected}"
                )));
            }
        }
        Ok(())
    }
}

/// The index of the first element that disagrees, and its two values.
fn first_difference(
    geometry: &Geometry,
    expected: &[u8],
    found: &[u8],
    tolerance: f64,
) -> Option<(usize, [String; 2])> {
    if expected == found {
        return None;
    }
    let dtype = geometry.dtype();
    let codes = |offset| [expected, found].map(|bytes| code_at(dtype, bytes, offset));
    // A sum that cancels has the error of its terms, which are about as large as the other results.
    let typical = typical_size(geometry, expected);
    let (mut offsets, mut run) = (offsets(geometry), Vec::with_capacity(NEIGHBOURS));
    for start in (0..geometry.len()).step_by(NEIGHBOURS) {
        run.clear();
        run.extend(offsets.by_ref().take(NEIGHBOURS).map(codes));
        let sizes = run.iter().map(|&[expected, _]| decode(dtype, expected).abs()).filter(|size| size.is_finite());
        let scale = typical.max(sizes.map(|size| size / run.len() as f64).sum());
        if let Some(at) = run.iter().position(|&codes| !agree(dtype, codes, scale, tolerance)) {
            return Some((start + at, run[at].map(|code| text_of(dtype, code))));
        }
    }
    None
}

/// The median size of some of the elements that are finite and not 0.
fn typical_size(geometry: &Geometry, bytes: &[u8]) -> f64 {
    let some = values(geometry, bytes).step_by((geometry.len() / 4096) | 1);
    let mut sizes: Vec<_> = some.map(f64::abs).filter(|size| size.is_normal()).collect();
    sizes.sort_unstable_by(f64::total_cmp);
    sizes.get(sizes.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

fn agree(dtype: DataType, codes: [u64; 2], scale: f64, tolerance: f64) -> bool {
    if codes[0] == codes[1] || !dtype.is_float() {
        return codes[0] == codes[1];
    }
    let [expected, found] = codes.map(|code| decode(dtype, code));
    if !expected.is_finite() || !found.is_finite() {
        return expected.is_nan() && found.is_nan();
    }
    // A GPU may flush what is smaller than this to 0.
    let least = if dtype == DataType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    let are_neighbours = codes[0].abs_diff(codes[1]) == 1 && expected.is_sign_negative() == found.is_sign_negative();
    are_neighbours || (expected - found).abs() <= tolerance * expected.abs() + tolerance * scale + least
}

fn text_of(dtype: DataType, code: u64) -> String {
    match dtype {
        DataType::I64 => code.cast_signed().to_string(),
        DataType::U64 => code.to_string(),
        DataType::F64 => format!("{:?}", decode(dtype, code)),
        _ if dtype.is_float() => format!("{:?}", decode(dtype, code) as f32),
        _ => decode(dtype, code).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use oparg_tensor::internal::{encoder, set_code};

    use super::*;

    fn differs_at(dtype: DataType, expected: &[f64], found: &[f64]) -> Option<usize> {
        let [expected_bytes, found_bytes] = [expected, found].map(|values| {
            let mut bytes = vec![0; dtype.bytes(values.len())];
            values.iter().enumerate().for_each(|(at, &value)| set_code(dtype, &mut bytes, at, encoder(dtype)(value)));
            bytes
        });
        let geometry = Geometry::contiguous(dtype, &[expected.len()]).unwrap();
        first_difference(&geometry, &expected_bytes, &found_bytes, tolerance_of(dtype)).map(|(index, _)| index)
    }

    #[test]
    fn each_dtype_allows_its_own_roundings_and_no_more() {
        use DataType::{BF16, F8E4M3, F16, F32, F64, I32};
        let cases = [
            (F64, 1.0 + 1e-12, 1.0 + 1e-8),
            (F32, 1.00001, 1.001),
            (F16, 1.002, 1.02),
            (BF16, 1.016, 1.125),
            (F8E4M3, 1.125, 1.25),
            (I32, 1.0, 2.0),
        ];
        for (dtype, near, far) in cases {
            assert_eq!(differs_at(dtype, &[1.0; 3], &[1.0, near, far]), Some(2), "{dtype}");
        }
    }

    #[test]
    fn nans_and_infinities_must_be_in_the_same_places() {
        let differs = |expected, found| differs_at(DataType::F32, &[1.0, expected], &[1.0, found]).is_some();
        assert!(!differs(f64::NAN, -f64::NAN) && !differs(0.0, -0.0));
        assert!(differs(f64::NAN, 1.0) && differs(1.0, f64::NAN) && differs(f64::NAN, f64::INFINITY));
        assert!(differs(f64::INFINITY, f64::NEG_INFINITY) && differs(f32::MAX.into(), f64::INFINITY));
    }

    #[test]
    fn a_result_that_cancels_is_judged_by_the_others_but_a_far_outlier_excuses_nothing() {
        let mut expected = [1.0; 200];
        (expected[0], expected[150]) = (1e30, 1e-7);
        let mut found = expected;
        found[150] = -1e-6;
        assert_eq!(differs_at(DataType::F32, &expected, &found), None);
        found[160] = 1.01;
        assert_eq!(differs_at(DataType::F32, &expected, &found), Some(160));
    }
}
