use oparg::DataType::{self, BF16, F16, F32, F64, I64};
use oparg::testing::{Array, Data, Layout, Trial};
use oparg::{Device, Geometry, Result, Tensor, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{assert_refused, is_emulated, is_gpu, on_first_device_and_gpu, with_amd_gpus};
use crate::harness::{Case, try_once};
use crate::sliding::{Convolution, Role, Sliding};

pub(crate) const DTYPES: &[DataType] = &[F32, F16, BF16, F64, I64];
pub(crate) const ROLES: [Role; 3] = [Role::Output, Role::Input, Role::Weight];

/// The batch, the groups, the input and output channels of a group, and the space.
const SHAPES: &[&[usize]] =
    &[&[2, 2, 3, 3, 7, 5], &[3, 1, 1, 5, 11], &[1, 3, 1, 1, 4, 3, 5], &[2, 1, 5, 1, 1, 6], &[2, 3, 2, 1, 9, 2]];

cases! {
    convolution: Case { dtypes: DTYPES, shapes: SHAPES, rounds: 1, call: |trial| case(trial, Role::Output) };
    convolution_grad_input: Case { dtypes: DTYPES, shapes: SHAPES, rounds: 1, call: |trial| case(trial, Role::Input) };
    convolution_grad_weight:
        Case { dtypes: DTYPES, shapes: SHAPES, rounds: 1, call: |trial| case(trial, Role::Weight) };
}

fn case(trial: &mut Trial, role: Role) -> Result<()> {
    random(trial, role, Order::ChannelsFirst)
}

/// The order in which a tensor's dims get the trial's layout.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    ChannelsFirst,
    ChannelsLast,
}

impl Order {
    /// The logical axes in the stored order, and the stored axes in the logical order.
    fn axes(self, rank: usize) -> [Vec<usize>; 2] {
        let mut axes = [0, 1].map(|_| (0..rank).collect::<Vec<_>>());
        if self == Self::ChannelsLast {
            axes[0][1..].rotate_left(1);
            axes[1][1..].rotate_right(1);
        }
        axes
    }
}

fn picked(list: &[usize], axes: &[usize]) -> Vec<usize> {
    axes.iter().map(|&axis| list[axis]).collect()
}

fn permuted(array: &Array, axes: &[usize], inverse: &[usize]) -> Array {
    Array::from_fn(&picked(&array.dims, axes), |at| array.at(&picked(at, inverse)))
}

/// Several draws of the settings, which share their kernels.
fn random(trial: &mut Trial, role: Role, order: Order) -> Result<()> {
    let (&[batch, groups, reads, writes], space) = trial.shape.split_first_chunk().unwrap();
    (0..4).try_for_each(|draw| {
        let (window, flip) = (Sliding::random(&mut trial.random, space, 3), trial.random.below(2) == 0);
        let problem = Convolution { window, batch, groups, reads, writes, flip };
        check(trial, &problem, role, order, draw % 2 == 0, trial.dtype)
    })
}

/// The result has `dtype`.
pub(crate) fn check(
    trial: &mut Trial,
    problem: &Convolution,
    role: Role,
    order: Order,
    has_bias: bool,
    dtype: DataType,
) -> Result<()> {
    check_with(trial, problem, role, order, has_bias, dtype, |trial, dims| trial.input(dims))
}

/// `first` makes the first operand, in the order of [`Role`].
pub(crate) fn check_with(
    trial: &mut Trial,
    problem: &Convolution,
    role: Role,
    order: Order,
    has_bias: bool,
    dtype: DataType,
    first: fn(&mut Trial, &[usize]) -> Data,
) -> Result<()> {
    println!("{role:?} of {problem:?}");
    let (dims, Convolution { window, groups, flip, .. }) = (problem.dims(), problem.clone());
    let (size, [stored, logical]) = (&dims[role as usize], order.axes(dims[0].len()));
    let others: Vec<_> = (0..3).filter(|&at| at != role as usize).map(|at| picked(&dims[at], &stored)).collect();
    let given = [first(trial, &others[0]), trial.input(&others[1])];
    let bias = (has_bias && role == Role::Output).then(|| trial.input(&dims[1][..1]));
    let result = trial.output(dtype, &picked(size, &stored));
    let (a, b, out) = (&given[0].permute(&logical)?, &given[1].permute(&logical)?, result.permute(&logical)?);
    let device = &trial.device;
    let (stride, padding, dilation) = (&window.stride, &window.padding(), &window.dilation);
    let executor = match role {
        Role::Output => {
            let bias = bias.as_deref();
            ops::convolution_get_workspace_size(device, a, b, bias, stride, padding, dilation, groups, flip, &out)
        }
        Role::Input => ops::convolution_grad_input_get_workspace_size(
            device, size, a, b, stride, padding, dilation, groups, flip, &out,
        ),
        Role::Weight => ops::convolution_grad_weight_get_workspace_size(
            device, a, size, b, stride, padding, dilation, groups, flip, &out,
        ),
    };
    trial.run(executor)?;
    let [a, b] = [0, 1].map(|at| permuted(&given[at].array, &logical, &stored).values);
    let mut values = problem.result(role, [&a, &b]);
    if let Some(bias) = bias {
        let planes = values.chunks_mut(size[2..].iter().product()).zip(bias.array.values.iter().cycle());
        planes.for_each(|(plane, bias)| plane.iter_mut().for_each(|value| *value += bias));
    }
    let expected = permuted(&Array { dims: size.clone(), values }, &stored, &logical);
    if dtype == trial.dtype {
        trial.expect(&result, &expected);
    } else {
        // A GPU library's long sums of halves fall short of f32's tolerance, but are far closer than a half is.
        trial.expect_within(&result, &expected, 1e-4);
    }
    Ok(())
}

/// Runs `call` in `dtype` on the first device, and on a GPU in both f32 and bf16.
fn try_in(dtype: DataType, layout: Layout, call: fn(&mut Trial) -> Result<()>) {
    let case = Case { dtypes: DTYPES, shapes: &[], rounds: 1, call };
    on_first_device_and_gpu(|device, _| {
        let mut dtypes = [F32, BF16].into_iter().filter(|&other| other == dtype || is_gpu(device));
        dtypes.try_for_each(|dtype| case.try_with(*device, 0, dtype, layout, &[]))
    });
}

pub(crate) fn random_of_each(trial: &mut Trial, order: Order, shapes: &[&'static [usize]]) -> Result<()> {
    shapes.iter().try_for_each(|shape| {
        trial.shape = shape;
        ROLES.into_iter().try_for_each(|role| random(trial, role, order))
    })
}

pub(crate) fn plain(window: Sliding, [batch, groups, reads, writes]: [usize; 4]) -> Convolution {
    Convolution { window, batch, groups, reads, writes, flip: false }
}

const LARGE: &[&[usize]] = &[&[2, 1, 8, 16, 5, 6], &[2, 2, 11, 7, 9]];

#[test]
fn large_groups_match_the_reference() {
    try_in(F32, Layout::Contiguous, |trial| random_of_each(trial, Order::ChannelsFirst, LARGE));
}

#[test]
fn large_groups_of_neighbouring_channels_match_the_reference() {
    try_in(F32, Layout::Contiguous, |trial| random_of_each(trial, Order::ChannelsLast, LARGE));
}

#[test]
fn large_groups_with_gaps_match_the_reference() {
    try_in(F32, Layout::Stepped, |trial| random_of_each(trial, Order::ChannelsFirst, &LARGE[1..]));
}

#[test]
fn one_tap_and_large_images_match_the_reference() {
    try_in(F32, Layout::Contiguous, |trial| {
        for order in [Order::ChannelsFirst, Order::ChannelsLast] {
            for (taps, stride, padding) in [(1, 1, 0), (1, 2, 0), (3, 1, 1)] {
                let problem = plain(Sliding::even(&[8, 16], taps, stride, padding), [2, 1, 8, 16]);
                check(trial, &problem, Role::Output, order, true, trial.dtype)?;
                ROLES.into_iter().try_for_each(|role| check(trial, &problem, role, order, false, trial.dtype))?;
            }
        }
        Ok(())
    });
}

#[test]
fn halves_are_right_on_matrix_cores() -> Result<()> {
    // Channels that need packing; that do not, and fill several tiles; and three spatial dims.
    const SHAPES: [(Order, &[usize]); 3] = [
        (Order::ChannelsFirst, &[2, 2, 11, 7, 9, 6]),
        (Order::ChannelsLast, &[2, 1, 24, 72, 9, 8]),
        (Order::ChannelsLast, &[1, 2, 8, 16, 4, 5, 3]),
    ];
    let devices = with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1);
    for (turn, device) in devices.enumerate() {
        for (order, shape) in SHAPES.into_iter().cycle().skip(turn + 1).take(if tries_everything() { 3 } else { 1 }) {
            try_once(&device, [BF16, F16][turn % 2], Layout::Contiguous, |trial| {
                random_of_each(trial, order, &[shape])
            })?;
        }
    }
    Ok(())
}

/// On a host device the workspace holds the packed copy of only a part of this batch.
#[test]
fn parts_of_a_batch_add_up_on_matrix_cores() -> Result<()> {
    let problem = plain(Sliding::even(&[300, 300], 2, 60, 1), [3, 1, 9, 8]);
    try_once(&Device::new("host-warp64")?, BF16, Layout::Contiguous, |trial| {
        [Role::Output, Role::Weight]
            .into_iter()
            .try_for_each(|role| check(trial, &problem, role, Order::ChannelsFirst, true, F32))
    })
}

#[test]
fn small_groups_of_neighbouring_channels_match_the_reference() {
    const SMALL: &[&[usize]] = &[&[2, 16, 1, 1, 5, 6], &[2, 2, 4, 4, 5, 6], &[1, 2, 8, 8, 3, 4]];
    try_in(F32, Layout::Contiguous, |trial| random_of_each(trial, Order::ChannelsLast, SMALL));
}

#[test]
fn six_spatial_dims_match_the_reference() {
    const DEEP: &[&[usize]] = &[&[2, 2, 2, 1, 3, 2, 2, 1, 3, 2]];
    try_in(F32, Layout::Contiguous, |trial| random_of_each(trial, Order::ChannelsFirst, DEEP));
}

/// An f32 result shows any sum that was rounded to a half on the way.
#[test]
fn sums_of_halves_stay_wide_across_slices_and_parts() {
    try_in(BF16, Layout::Contiguous, |trial| {
        // With these dilations most taps are padding, so the columns are large and the reference is quick.
        let side = if is_gpu(&trial.device) && !is_emulated(&trial.device) { 144 } else { 26 };
        let window =
            Sliding { dilation: vec![side / 2 - 1; 2], ..Sliding::even(&[side; 2], 15, 1, 7 * (side / 2 - 1)) };
        let sliced = plain(window, [2, 1, 16, 8]);
        ROLES.into_iter().try_for_each(|role| check(trial, &sliced, role, Order::ChannelsLast, false, F32))?;
        let long = plain(Sliding::even(&[50, 45], 2, 1, 1), [3, 3, 1, 1]);
        check(trial, &long, Role::Weight, Order::ChannelsFirst, false, F32)?;
        check(trial, &long, Role::Weight, Order::ChannelsLast, false, F32)
    });
}

#[test]
fn a_place_beyond_32_bits_does_not_wrap_into_the_input() {
    on_first_device_and_gpu(|device, stream| {
        let (input, weight) = (device.tensor(&[1, 1, 3], &[1f32, 2.0, 3.0])?, device.tensor(&[1, 1, 1], &[2f32])?);
        let most = i32::MAX as usize;
        let out = ops::convolution(stream, &input, &weight, None, &[most], &[most], &[], 1, false)?;
        assert_eq!(out.to_vec::<f32>()?, [0.0, 2.0, 0.0]);
        Ok(())
    });
}

#[test]
fn empty_sums_give_zeros_or_the_bias() {
    on_first_device_and_gpu(|device, stream| {
        let zeros = |dims: &[usize]| device.zeros(F32, dims);
        let (bias, weight) = (device.tensor(&[2], &[3f32, 4.0])?, zeros(&[2, 1, 1])?);
        let forward = |input: &Tensor| ops::convolution(stream, input, &weight, Some(&bias), &[], &[1], &[], 1, false);
        assert_eq!(forward(&zeros(&[1, 1, 0])?)?.to_vec::<f32>()?, [3.0, 3.0, 4.0, 4.0]);
        assert_eq!(forward(&zeros(&[0, 1, 2])?)?.dims(), [0, 2, 4]);
        let (input, grad) = (zeros(&[0, 1, 2])?, zeros(&[0, 2, 2])?);
        let gradient = ops::convolution_grad_weight(stream, &input, &[2, 1, 1], &grad, &[], &[], &[], 1, false)?;
        assert_eq!(gradient.to_vec::<f32>()?, [0.0; 2]);
        Ok(())
    });
}

#[test]
fn the_workspace_does_not_grow_with_the_batch() -> Result<()> {
    let device = Device::new("host")?;
    let tensor = |dims: &[usize]| Geometry::contiguous(F32, dims).map(Tensor::without_storage);
    let size = |batch: usize| {
        let (images, out, weight) =
            (tensor(&[batch, 64, 56, 56])?, tensor(&[batch, 64, 54, 54])?, tensor(&[64, 64, 3, 3])?);
        let executor =
            ops::convolution_get_workspace_size(&device, &images, &weight, None, &[], &[], &[], 1, false, &out)?;
        Ok::<_, oparg::Error>(executor.workspace_size())
    };
    assert!(size(1)?.max(size(16)?) < 5 << 20);
    Ok(())
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let zeros = |dims: &[usize]| device.zeros(F32, dims);
        let (input, weight) = (zeros(&[1, 4, 5, 5])?, zeros(&[6, 2, 3, 3])?);
        let with = |stride: &[usize], padding: &[usize], dilation: &[usize], groups| {
            ops::convolution(stream, &input, &weight, None, stride, padding, dilation, groups, false)
        };
        assert_refused(with(&[0], &[], &[], 2), &["convolution", "`stride`", "from 1", "[0]"]);
        assert_refused(with(&[1; 3], &[], &[], 2), &["`stride`", "2 spatial dims", "[1, 1, 1]"]);
        assert_refused(with(&[], &[1; 3], &[], 2), &["`padding`", "one or two", "[1, 1, 1]"]);
        assert_refused(with(&[], &[1 << 31], &[], 2), &["`padding`", "2147483647"]);
        assert_refused(with(&[], &[], &[1, 3], 2), &["must fit", "dim 3", "spans 7 of 5"]);
        assert_refused(with(&[], &[], &[], 0), &["`groups`", "at least 1"]);
        assert_refused(with(&[], &[], &[], 1), &["`groups` (1)", "[1, 4, 5, 5]", "[6, 2, 3, 3]"]);
        let of = |input: &Tensor, weight: &Tensor, bias| {
            ops::convolution(stream, input, weight, bias, &[], &[], &[], 2, false)
        };
        assert_refused(of(&input, &zeros(&[3, 2, 3, 3])?, None), &["must divide", "[3, 2, 3, 3]"]);
        assert_refused(of(&input, &zeros(&[6, 2, 0, 3])?, None), &["a tap", "[6, 2, 0, 3]"]);
        assert_refused(of(&zeros(&[1, 4])?, &weight, None), &["`input`", "spatial dims", "[1, 4]"]);
        assert_refused(of(&input, &device.zeros(F16, &[6, 2, 3, 3])?, None), &["`weight` must be f32", "f16"]);
        assert_refused(of(&input, &weight, Some(&input)), &["`bias`", "[6]"]);
        let back = |size: &[usize]| ops::convolution_grad_input(stream, size, &weight, &input, &[], &[], &[], 2, false);
        assert_refused(back(&[1, 4, 5, 5]), &["`grad_output`", "[1, 6, 3, 3]"]);
        assert_refused(back(&[1, 4, 1 << 40, 1 << 40]), &["`input_size`", "2^56"]);
        Ok(())
    });
}
