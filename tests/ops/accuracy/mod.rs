//! Each op's f32 error against f64 on hard data, held to the bounds in `docs/accuracy.md`.
//!
//! `--nocapture` prints the largest errors found.

mod attention;
mod data;
mod edges;
mod functions;
mod gradients;
mod norms;
mod pointwise;
mod products;
mod random;
mod sums;

use std::collections::BTreeMap;

use oparg::{DataType, Device, Result, Stream, Tensor, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{Random, is_emulated, is_gpu, on_each_device};

/// The family, name and bound of each op in the manual's table.
fn bounds() -> impl Iterator<Item = (&'static str, &'static str, f64)> {
    let lines = include_str!("../../../docs/accuracy.md").lines().skip_while(|line| !line.starts_with("| family |"));
    lines.skip(2).take_while(|line| !line.is_empty()).flat_map(|line| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let (family, bound) = (cells[1], cells[3].parse().unwrap());
        cells[2].split(", ").map(move |op| (family, op, bound))
    })
}

#[test]
fn the_manual_has_one_bound_for_every_op() {
    let mut listed: Vec<_> = bounds().map(|(_, op, _)| op).collect();
    let mut all: Vec<_> = crate::listing::local_ops().map(|op| op.name()).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}

/// The measurements on one device.
struct Meter<'a> {
    stream: &'a Stream,
    random: Random,
    /// Names the data of the next measurements.
    case: String,
    /// Each op's largest error, and where it was.
    worst: BTreeMap<&'static str, (f64, String)>,
}

/// Runs `measure` on each device. It must measure every op of the family, each within its bound.
fn hold_to_bounds(family: &str, measure: impl Fn(&mut Meter) -> Result<()>) {
    on_each_device(|device, stream| {
        // Where threads do not work together, emulated warps would only repeat the same arithmetic.
        if matches!(family, "pointwise" | "functions" | "moves" | "gradients" | "random")
            && has_warps_of_fibers(device)
            && !tries_everything()
        {
            return Ok(());
        }
        let mut meter = Meter { stream, random: Random::new(14), case: "its data".into(), worst: BTreeMap::new() };
        measure(&mut meter)?;
        let mut failures = Vec::new();
        for (_, op, bound) in bounds().filter(|row| row.0 == family) {
            let (error, place) = meter.worst.remove(op).unwrap_or_else(|| panic!("{op} was not measured"));
            let line = format!("{op} on {device}: {error:.1e} of {bound:.0e}, {place}");
            println!("{line}");
            failures.extend((error > bound).then_some(line));
        }
        assert!(failures.is_empty(), "{failures:#?}");
        assert!(meter.worst.is_empty(), "the manual has these in another family: {:?}", meter.worst.keys());
        Ok(())
    });
}

fn has_warps_of_fibers(device: &Device) -> bool {
    device.info().warp_size > 1 && !is_gpu(device)
}

impl Meter<'_> {
    /// `usual` as the length of a long sum. Emulated warps are slow and get less, and an exhaustive run gets more.
    fn long(&self, usual: usize) -> usize {
        match self.stream.device() {
            device if has_warps_of_fibers(device) => usual / 16 + 3,
            device if is_emulated(device) => usual / 4 + 3,
            _ if tries_everything() => usual * 16,
            _ => usual,
        }
    }

    fn tensor(&self, dims: &[usize], values: &[f64]) -> Result<Tensor> {
        self.stream.device().tensor(dims, &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
    }

    /// Records the errors of `found`, each relative to the `scale` of its position.
    fn record(
        &mut self,
        op: &'static str,
        found: &Tensor,
        expected: &[f64],
        scale: impl Fn(usize) -> f64,
    ) -> Result<()> {
        let found = values(self.stream, found)?;
        assert_eq!(found.len(), expected.len(), "{op}");
        let worst = self.worst.entry(op).or_default();
        for (at, (&got, &want)) in found.iter().zip(expected).enumerate() {
            if got == f64::from(want as f32) || got.is_nan() && want.is_nan() {
                continue;
            }
            let error = (got - want).abs() / scale(at).max(f32::MIN_POSITIVE.into());
            let error = if error.is_nan() { f64::INFINITY } else { error };
            if error > worst.0 {
                *worst = (error, format!("{}: element {at} is {got:e}, not {want:e}", self.case));
            }
        }
        Ok(())
    }

    /// Records errors that are relative to the expected values.
    fn relative(&mut self, op: &'static str, found: &Tensor, expected: &[f64]) -> Result<()> {
        self.record(op, found, expected, |at| expected[at].abs())
    }
}

fn values(stream: &Stream, tensor: &Tensor) -> Result<Vec<f64>> {
    match tensor.dtype() {
        DataType::F32 => Ok(tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect()),
        _ => ops::copy(stream, tensor, DataType::F64)?.to_vec(),
    }
}
