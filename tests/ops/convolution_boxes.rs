//! Convolution as Hopper computes it, and as `host-warp32` does in its place.

use oparg::DataType::{self, BF16, F16, F32};
use oparg::testing::{Array, Data, Layout, Trial, devices};
use oparg::{Capability, Device, Platform, Result};
use oparg_testing::internal::tries_everything;

use crate::common::is_gpu;
use crate::convolution::Order::{ChannelsFirst, ChannelsLast};
use crate::convolution::{ROLES, check, check_with, plain, random_of_each};
use crate::harness::try_once;
use crate::sliding::{Convolution, Role, Sliding};

fn devices_with_boxes() -> impl Iterator<Item = &'static Device> {
    devices().iter().filter(|device| {
        let info = device.info();
        info.supports(Capability::WarpgroupMma) || info.platform == Platform::Host && info.warp_size == 32
    })
}

/// Each further dtype, layout or size of tile is another kernel, which a host device is slow to compile.
fn is_thorough(device: &Device) -> bool {
    tries_everything() || is_gpu(device)
}

fn in_bf16(call: fn(&mut Trial) -> Result<()>) -> Result<()> {
    devices_with_boxes().try_for_each(|device| try_once(device, BF16, Layout::Contiguous, call))
}

fn if_thorough(dtype: DataType, layout: Layout, call: impl Fn(&mut Trial) -> Result<()>) -> Result<()> {
    let mut devices = devices_with_boxes().filter(|device| is_thorough(device));
    devices.try_for_each(|device| try_once(device, dtype, layout, &call))
}

fn forms() -> [Convolution; 9] {
    let dilated = Sliding { dilation: vec![2, 1], ..Sliding::even(&[9, 6], 3, 1, 2) };
    [
        // Taps that share a box, with more channels than a step takes; and likewise flipped, dilated and strided.
        plain(Sliding::even(&[9, 7], 3, 1, 1), [2, 1, 72, 40]),
        Convolution { flip: true, ..plain(dilated, [1, 1, 8, 16]) },
        plain(Sliding::even(&[11, 9], 5, 2, 2), [3, 1, 16, 8]),
        // Inputs that no tap reaches, and three spatial dims.
        plain(Sliding::even(&[7, 8], 2, 3, 0), [2, 1, 8, 8]),
        plain(Sliding::even(&[3, 4, 3], 2, 1, 1), [2, 1, 8, 8]),
        // Groups that are merged, and that are not.
        plain(Sliding::even(&[5, 6], 3, 1, 1), [2, 6, 4, 8]),
        plain(Sliding::even(&[4, 5], 3, 1, 1), [1, 2, 40, 8]),
        // The taps of a row folded into the channels, and all taps.
        plain(Sliding::even(&[13, 12], 7, 2, 3), [2, 1, 3, 16]),
        plain(Sliding::even(&[20, 12], 4, 4, 0), [2, 1, 3, 16]),
    ]
}

fn check_each_role(trial: &mut Trial, problems: &[Convolution]) -> Result<()> {
    for (index, problem) in problems.iter().enumerate() {
        for order in [ChannelsLast, ChannelsFirst] {
            if order == ChannelsLast || is_thorough(&trial.device) {
                ROLES
                    .into_iter()
                    .try_for_each(|role| check(trial, problem, role, order, index % 2 == 0, trial.dtype))?;
            }
        }
    }
    Ok(())
}

#[test]
fn each_form_matches_the_reference() -> Result<()> {
    in_bf16(|trial| check_each_role(trial, &forms()))
}

fn check_forms_and_random_windows(trial: &mut Trial) -> Result<()> {
    const SHAPES: &[&[usize]] =
        &[&[2, 3, 11, 7, 9, 6], &[3, 1, 2, 9, 5, 4, 6], &[2, 4, 5, 6, 21], &[5, 1, 16, 24, 12, 9]];
    check_each_role(trial, &forms())?;
    [ChannelsFirst, ChannelsLast].into_iter().try_for_each(|order| random_of_each(trial, order, SHAPES))
}

#[test]
fn pieces_of_f32_match_the_reference() -> Result<()> {
    if_thorough(F32, Layout::Contiguous, check_forms_and_random_windows)
}

#[test]
fn views_with_gaps_match_the_reference() -> Result<()> {
    if_thorough(F16, Layout::Stepped, check_forms_and_random_windows)
}

#[test]
fn broadcast_views_match_the_reference() -> Result<()> {
    if_thorough(BF16, Layout::Expanded, check_forms_and_random_windows)
}

/// Many channels at few places are split, and so are many places for the weight.
#[test]
fn splits_add_up() -> Result<()> {
    in_bf16(|trial| {
        let (deep, long) = (Sliding::even(&[2, 2], 3, 1, 1), Sliding::even(&[8, 296], 1, 1, 0));
        check(trial, &plain(deep, [1, 1, 520, 8]), Role::Output, ChannelsFirst, true, BF16)?;
        check(trial, &plain(long, [2, 1, 8, 8]), Role::Weight, ChannelsFirst, false, BF16)
    })
}

/// With few channels, a library gets an f32 whole, and the weight's places as a batch of spans.
#[test]
fn spans_of_places_add_up() -> Result<()> {
    let problem = plain(Sliding::even(&[40, 32], 1, 1, 0), [2, 1, 8, 8]);
    if_thorough(F32, Layout::Contiguous, |trial| check(trial, &problem, Role::Weight, ChannelsFirst, false, F32))
}

/// Blocks take several tiles of many rows, and tiles have many columns.
#[test]
fn large_tiles_match_the_reference() -> Result<()> {
    if_thorough(BF16, Layout::Contiguous, |trial| {
        let high = plain(Sliding::even(&[75, 61], 3, 1, 1), [9, 1, 8, 8]);
        let wide = plain(Sliding::even(&[67, 90], 2, 2, 0), [10, 1, 8, 152]);
        check_each_role(trial, &[high, wide])
    })
}

/// These are left to the kernels that GPUs without boxes take.
#[test]
fn too_many_taps_and_too_long_strides_match_the_reference() -> Result<()> {
    if_thorough(BF16, Layout::Contiguous, |trial| {
        let [many, long] = [Sliding::even(&[10, 9], 9, 1, 4), Sliding::even(&[20, 19], 2, 9, 1)];
        check_each_role(trial, &[plain(many, [2, 1, 11, 16]), plain(long, [2, 2, 16, 8])])
    })
}

/// Random values, but for the last.
fn ending_in_infinity(trial: &mut Trial, dims: &[usize]) -> Data {
    let mut array = Array::from_fn(dims, |_| trial.random.between(-2.0, 2.0));
    *array.values.last_mut().unwrap() = f64::INFINITY;
    trial.input_from(trial.dtype, &array)
}

/// Tiles also multiply by zeros: another group's, those beyond the output, and the pieces that an f32 lacks.
#[test]
fn an_infinity_reaches_only_its_own_sums() -> Result<()> {
    let call = |trial: &mut Trial| {
        let [dense, _, strided, _, _, merged, grouped, ..] = forms();
        for problem in [dense, strided, merged, grouped] {
            for role in ROLES {
                check_with(trial, &problem, role, ChannelsLast, true, trial.dtype, ending_in_infinity)?;
            }
        }
        Ok(())
    };
    in_bf16(call)?;
    if_thorough(F32, Layout::Contiguous, call)
}
