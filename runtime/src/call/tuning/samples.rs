//! The data that candidates run on, with the default's results for it.
//!
//! In phase one the caller's inputs may be zeros or old bytes, on which a wrong candidate looks right. So there is
//! always a sample of noise, beside the caller's own values where those make sense.

use oparg_tensor::internal::{encoder, mix, set_code};
use oparg_tensor::{DataType, Error, Result};

use super::compare::{Expected, values};
use super::scratch::{Arguments, Placed, Scratch};
use crate::call::KeyedPlan;
use crate::device::tensor_file::zeroed;

/// Beyond this, whether a product overflows depends on the order of the work.
const HUGE: f64 = 1e18;

struct Sample {
    /// The contents of the scratch block.
    image: Vec<u8>,
    expected: Expected,
    /// What errors call it.
    name: &'static str,
}

/// There is at least one, and the last is the one to time.
pub(super) struct Samples(Vec<Sample>);

/// What a sample of noise has for integers, which may be indices or lengths.
#[derive(Clone, Copy, PartialEq)]
enum Integers {
    /// The caller's, where they are not all zeros.
    Given,
    Small,
    Zeros,
}

impl Samples {
    pub(super) fn new(scratch: &mut Scratch, default: &KeyedPlan, arguments: &Arguments) -> Result<Self> {
        let mut given = scratch.copy_inputs(arguments)?;
        let noise = noise_sample(scratch, default, &given);

        let (mut is_sane, mut looks_computed) = (arguments.are_real, true);
        for input in scratch.tensors[..scratch.first_written].iter().filter(|own| own.geometry.dtype().is_float()) {
            let bytes = &given[input.bytes.clone()];
            looks_computed &= bytes.is_empty() || !is_blank(bytes);
            for value in values(&input.geometry, bytes) {
                is_sane &= !value.is_finite() || value.abs() < HUGE;
                looks_computed &= !value.is_nan();
            }
        }
        fill_outputs(scratch, default, &mut given);
        let own = is_sane.then(|| sample(scratch, default, given, "the call's own data").ok()).flatten();

        let mut samples = match (noise, own) {
            (Ok(noise), Some(own)) if looks_computed => vec![noise, own],
            (Ok(noise), own) => own.into_iter().chain([noise]).collect(),
            (Err(_), Some(own)) if looks_computed => vec![own],
            (Err(error), _) => return Err(error.context("the default does not run")),
        };
        samples.retain(|sample| !sample.expected.is_all_nan());
        if samples.is_empty() {
            return Err(Error::invalid("the default gives only NaN, so there is nothing to compare with"));
        }
        Ok(Self(samples))
    }

    pub(super) fn for_timing(&self) -> &[u8] {
        &self.0.last().expect("there is a sample").image
    }

    /// Fails unless the plan runs, and agrees with the default, on each.
    pub(super) fn check(&self, scratch: &mut Scratch, plan: &KeyedPlan) -> Result<()> {
        self.0.iter().try_for_each(|Sample { image, expected, name }| {
            let compared = expected.compare(plan, &scratch.results(plan, image)?);
            compared.map_err(|error| error.context(format_args!("on {name}")))
        })
    }
}

fn sample(scratch: &mut Scratch, default: &KeyedPlan, image: Vec<u8>, name: &'static str) -> Result<Sample> {
    Ok(Sample { expected: Expected::new(default, scratch.results(default, &image)?), image, name })
}

/// The first kind of noise on which the default runs.
fn noise_sample(scratch: &mut Scratch, default: &KeyedPlan, given: &[u8]) -> Result<Sample> {
    let mut attempt = |integers| {
        let mut above =
            |least| sample(scratch, default, noise(scratch, default, given, least, integers)?, "random data");
        // Variances, and what goes into roots and logarithms, must be positive.
        match above(-1.0) {
            Ok(signed) if !signed.expected.has_nan() => Ok(signed),
            signed => above(0.25).or(signed),
        }
    };
    attempt(Integers::Given).or_else(|_| attempt(Integers::Small)).or_else(|_| attempt(Integers::Zeros))
}

/// Contents whose floats lie between `least` and 1.
fn noise(scratch: &Scratch, default: &KeyedPlan, given: &[u8], least: f64, integers: Integers) -> Result<Vec<u8>> {
    let mut image = zeroed(given.len())?;
    fill_outputs(scratch, default, &mut image);
    for (slot, input) in scratch.tensors[..scratch.first_written].iter().enumerate() {
        let (dtype, own) = (input.geometry.dtype(), &given[input.bytes.clone()]);
        match integers {
            _ if dtype.is_float() => fill(&mut image, input, slot, |share| least + (1.0 - least) * share),
            Integers::Given if !is_blank(own) => image[input.bytes.clone()].copy_from_slice(own),
            Integers::Zeros => image[input.bytes.clone()].fill(0),
            _ if dtype == DataType::Bool => fill(&mut image, input, slot, f64::round),
            _ => fill(&mut image, input, slot, |share| (4.0 * share).floor()),
        }
    }
    Ok(image)
}

/// Gives the outputs that are no inputs values which show where a candidate writes nothing.
fn fill_outputs(scratch: &Scratch, default: &KeyedPlan, image: &mut [u8]) {
    let mut inputs: Vec<_> = scratch.tensors[..scratch.first_written].iter().map(|own| &own.bytes).collect();
    inputs.sort_by_key(|bytes| bytes.start);
    // How far the inputs up to each one reach.
    let reach = inputs.iter().scan(0, |reach, bytes| {
        *reach = bytes.end.max(*reach);
        Some(*reach)
    });
    let reach: Vec<_> = reach.collect();
    for slot in scratch.first_written..default.slot_count {
        let output = &scratch.tensors[slot];
        let before_its_end = inputs.partition_point(|bytes| bytes.start < output.bytes.end);
        if reach[..before_its_end].last().is_none_or(|&reach| reach <= output.bytes.start) {
            fill(image, output, slot, |share| 4.0 * share - 2.0);
        }
    }
}

/// Fills a tensor's span with `value` of numbers between 0 and 1, which are the same on every run.
fn fill(image: &mut [u8], tensor: &Placed, seed: usize, value: impl Fn(f64) -> f64) {
    /// Encoding each element would take longer than all the rest. It is a prime, so that no row repeats another.
    const DISTINCT: usize = 4093;
    let (dtype, bytes) = (tensor.geometry.dtype(), &mut image[tensor.bytes.clone()]);
    let encode = encoder(dtype);
    let codes: Vec<_> = (0..DISTINCT).map(|step| encode(value((step as f64 + 0.5) / DISTINCT as f64))).collect();
    let mut state = mix(1, seed as u64 + 1);
    for index in 0..tensor.geometry.span() {
        state = mix(state, index as u64);
        set_code(dtype, bytes, index, codes[(state >> 32) as usize % DISTINCT]);
    }
}

fn is_blank(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}
