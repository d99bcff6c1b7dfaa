//! The candidates of the built-in ops.

use std::collections::BTreeSet;

use oparg::{DataType, Device, Platform, Result, bf16, ops};
use oparg_testing::internal::tries_everything;

use super::tuned;
use crate::child;
use crate::common::{Random, assert_close, is_gpu, on_first_device_and_gpu, with_amd_gpus};
use crate::support::read;

/// Tunes a sum and an RMS norm of two rows, and gives each choice's name and candidates.
fn tune_rows(device: &Device, [summed, normalized]: [usize; 2]) -> Result<Vec<(String, usize)>> {
    let stream = device.stream()?;
    let values = |len: usize| (0..2 * len).map(|at| (at % 7) as f32 - 2.0).collect::<Vec<_>>();
    let choices = tuned(|| {
        let x = values(summed);
        let sums: Vec<f32> = x.chunks(summed).map(|row| row.iter().sum()).collect();
        assert_eq!(read(&ops::sum(&stream, &device.tensor(&[2, summed], &x)?, &[1], false)?), sums);

        let x = values(normalized);
        let root = |row: &[f32]| (row.iter().map(|value| value * value).sum::<f32>() / normalized as f32).sqrt();
        let expected = x.chunks(normalized).flat_map(|row| row.iter().map(move |value| value / root(row)));
        let found = ops::rms_norm(&stream, &device.tensor(&[2, normalized], &x)?, &[normalized], None, 0.0)?;
        assert_close(&read(&found), &expected.collect::<Vec<_>>(), 1e-5);
        Ok(())
    })?;
    for choice in &choices {
        assert!(choice.candidates.iter().all(|own| own.rejection.is_none()), "{choice}");
    }
    Ok(choices.into_iter().map(|choice| (choice.name, choice.candidates.len())).collect())
}

#[test]
fn every_candidate_of_a_sum_and_a_norm_agrees_with_its_default() {
    // Their winners would change the last bits of other tests' results.
    if !child::is_child() {
        return child::assert_passes(child::command().spawn());
    }
    on_first_device_and_gpu(|device, _| {
        let names = |choices: Vec<(String, usize)>| choices.into_iter().map(|(name, _)| name).collect::<Vec<_>>();
        match device.info().warp_size {
            1 => assert_eq!(tune_rows(device, [100, 64])?, [("lanes".into(), 3), ("share".into(), 3)]),
            _ if is_gpu(device) => assert!(names(tune_rows(device, [1 << 20, 1024])?).contains(&"share".into())),
            _ => {}
        }
        Ok(())
    });
    assert_eq!(tune_rows(&Device::new("host-warp32").unwrap(), [8, 12]).unwrap(), [("share".into(), 2)]);
}

/// Tunes a product, a convolution and attention in halves, and gives the names of their choices.
fn tune_halves(device: &Device) -> Result<BTreeSet<String>> {
    let (stream, mut random) = (device.stream()?, Random::new(5));
    let mut halves = |dims: &[usize]| {
        let values: Vec<_> = (0..dims.iter().product()).map(|_| bf16::from_f64(random.between(-1.0, 1.0))).collect();
        device.tensor(dims, &values)
    };
    let (matrix, heads) = (halves(&[136, 136])?, halves(&[1, 1, 70, 32])?);
    let (images, filter) = (halves(&[1, 8, 12, 12])?, halves(&[16, 8, 3, 3])?);
    let choices = tuned(|| {
        ops::matmul(&stream, &matrix, &matrix)?;
        if device.info().platform == Platform::Nvidia {
            // cuBLASLt describes the algorithms for these with stray bytes.
            let floats = device.zeros(DataType::F32, &[3072, 49, 32])?;
            ops::matmul(&stream, &floats, &floats.transpose(1, 2)?)?;
        }
        ops::scaled_dot_product_attention(&stream, &heads, &heads, &heads, None, true, None)?;
        if tries_everything() || device.info().platform == Platform::Nvidia {
            ops::convolution(&stream, &images, &filter, None, &[], &[1], &[], 1, false)?;
        }
        Ok(())
    })?;
    for choice in &choices {
        assert!(choice.candidates.iter().all(|own| own.rejection.is_none()), "{choice}");
    }
    Ok(choices.into_iter().map(|choice| choice.name).collect())
}

#[test]
fn every_candidate_on_matrix_cores_agrees_with_its_default() -> Result<()> {
    if !child::is_child() {
        child::assert_passes(child::command().spawn());
        return Ok(());
    }
    for device in with_amd_gpus().into_iter().filter(is_gpu).take(if tries_everything() { usize::MAX } else { 1 }) {
        let names = tune_halves(&device)?;
        assert!(["library", "tiles", "tile", "schedule"].iter().all(|&name| names.contains(name)), "{names:?}");
    }
    Ok(())
}
