//! Depthwise convolution and pooling, on images that are large enough for patches and the other fast paths.

use oparg::DataType::{self, BF16, F16, F32, I32, I64};
use oparg::testing::{Array, Data, Layout, Trial};
use oparg::{Device, ErrorKind, Executor, Platform, Result, Tensor, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{Random, is_emulated, is_gpu, skip_for_missing_tool, with_amd_gpus};
use crate::harness::try_once;
use crate::sliding::{Convolution, Role, Sliding};

#[derive(Clone, Debug)]
struct Problem {
    batch: usize,
    channels: usize,
    window: Sliding,
    channels_last: bool,
    /// A part of the plan's text, if patches are not to serve.
    path: Option<&'static str>,
}

impl Problem {
    fn new([batch, channels]: [usize; 2], window: Sliding, channels_last: bool) -> Self {
        Self { batch, channels, window, channels_last, path: None }
    }

    /// Moves the channels of a list of dims or indices to where they are stored, or back.
    fn moved(&self, list: &[usize], is_to_storage: bool) -> Vec<usize> {
        let mut list = list.to_vec();
        match (self.channels_last, is_to_storage) {
            (true, true) => list[1..].rotate_left(1),
            (true, false) => list[1..].rotate_right(1),
            (false, _) => {}
        }
        list
    }

    fn stored(&self, array: &Array) -> Array {
        Array::from_fn(&self.moved(&array.dims, true), |at| array.at(&self.moved(at, false)))
    }

    /// As `[batch, channels, space…]`.
    fn view(&self, data: &Data) -> Result<Tensor> {
        data.permute(&self.moved(&Vec::from_iter(0..data.dims().len()), false))
    }

    fn input(&self, trial: &mut Trial, array: &Array) -> Result<Tensor> {
        self.view(&trial.input_from(trial.dtype, &self.stored(array)))
    }

    fn output(&self, trial: &mut Trial, dtype: DataType, dims: &[usize]) -> Data {
        trial.output(dtype, &self.moved(dims, true))
    }
}

fn is_real_gpu(device: &Device) -> bool {
    is_gpu(device) && !is_emulated(device)
}

/// Values that every dtype holds exactly, and few enough to make ties.
fn draw(trial: &mut Trial, dims: &[usize]) -> Array {
    Array::from_fn(dims, |_| (trial.random.below(33) as f64 - 20.0) / 8.0)
}

fn run(trial: &mut Trial, problem: &Problem, executor: Result<Executor>, kernel: &str) -> Result<()> {
    let plan = trial.run(executor)?.to_string();
    let kernel = problem.path.unwrap_or(kernel);
    // With gaps, the general kernels may have to serve.
    assert!(plan.contains(kernel) || !matches!(trial.layout, Layout::Contiguous | Layout::Misaligned), "{plan}");
    Ok(())
}

/// With `has_infinity`, a weight of the input's gradient is infinite, or the last input of the weight's.
fn convolve(trial: &mut Trial, problem: &Problem, role: Role, flip: bool, has_infinity: bool) -> Result<()> {
    let Problem { batch, channels: groups, ref window, .. } = *problem;
    let reference = Convolution { window: window.clone(), batch, groups, reads: 1, writes: 1, flip };
    let dims = reference.dims();
    let mut others: Vec<_> = (0..3).filter(|&at| at != role as usize).map(|at| draw(trial, &dims[at])).collect();
    if has_infinity {
        *others[0].values.last_mut().unwrap() = f64::INFINITY;
        others[1].values.iter_mut().for_each(|value| *value = value.abs() + 1.0);
    }
    let (a, b) = (&problem.input(trial, &others[0])?, &problem.input(trial, &others[1])?);
    let (size, mut values) = (&dims[role as usize], reference.result(role, [&others[0].values, &others[1].values]));
    let bias = (role == Role::Output && !flip).then(|| trial.input(&[groups]));
    if let Some(bias) = &bias {
        let planes = values.chunks_mut(size[2..].iter().product()).zip(bias.array.values.iter().cycle());
        planes.for_each(|(plane, bias)| plane.iter_mut().for_each(|value| *value += bias));
    }
    let result = problem.output(trial, if flip { F32 } else { trial.dtype }, size);
    let (device, out, stride, padding) = (&trial.device, &problem.view(&result)?, &window.stride, &window.padding());
    let executor = match role {
        Role::Output => ops::convolution_get_workspace_size(
            device,
            a,
            b,
            bias.as_deref(),
            stride,
            padding,
            &window.dilation,
            groups,
            flip,
            out,
        ),
        Role::Input => ops::convolution_grad_input_get_workspace_size(
            device,
            size,
            a,
            b,
            stride,
            padding,
            &window.dilation,
            groups,
            flip,
            out,
        ),
        Role::Weight => ops::convolution_grad_weight_get_workspace_size(
            device,
            a,
            size,
            b,
            stride,
            padding,
            &window.dilation,
            groups,
            flip,
            out,
        ),
    };
    run(trial, problem, executor, "depthwise")?;
    trial.expect(&result, &problem.stored(&Array { dims: size.clone(), values }));
    Ok(())
}

fn max_pool(trial: &mut Trial, problem: &Problem, index: Option<DataType>) -> Result<()> {
    let Problem { batch, channels, ref window, .. } = *problem;
    let (mut array, dims) = (draw(trial, &window.input_dims(batch, channels)), window.output_dims(batch, channels));
    // In the first plane, each window's first input must still beat the padding.
    array.values[..window.space.iter().product()].fill(f64::NEG_INFINITY);
    // The reference has no NaN, so infinity stands for it.
    let last = array.values.len() - 2;
    array.values[last] = f64::INFINITY;
    let with_nan = |array: Array| array.map(|value| if value == f64::INFINITY { f64::NAN } else { value });
    let (maxima, offsets) = window.max_pool(&array.values, false, f64::NEG_INFINITY);

    let (input, out) = (problem.input(trial, &with_nan(array))?, problem.output(trial, trial.dtype, &dims));
    let indices = index.map(|dtype| problem.output(trial, dtype, &dims));
    let executor = ops::max_pool_get_workspace_size(
        &trial.device,
        &input,
        &window.taps,
        &window.stride,
        &window.padding(),
        &[],
        window.ceil_mode,
        false,
        &problem.view(&out)?,
        indices.as_ref().map(|indices| problem.view(indices)).transpose()?.as_ref(),
    );
    run(trial, problem, executor, "max_pool_patches")?;
    trial.expect_within(&out, &problem.stored(&with_nan(Array { dims: dims.clone(), values: maxima })), 0.0);
    if let Some(indices) = indices {
        trial.expect(&indices, &problem.stored(&Array { dims, values: offsets }));
    }
    Ok(())
}

fn avg_pool(trial: &mut Trial, problem: &Problem, divisor: Option<i64>) -> Result<()> {
    let Problem { batch, channels, ref window, .. } = *problem;
    let (array, dims) = (draw(trial, &window.input_dims(batch, channels)), window.output_dims(batch, channels));
    let input = problem.input(trial, &array)?;
    for (counts_padding, divisor) in [(true, None), (false, None), (true, divisor)] {
        let out = problem.output(trial, trial.dtype, &dims);
        let executor = ops::avg_pool_get_workspace_size(
            &trial.device,
            &input,
            &window.taps,
            &window.stride,
            &window.padding(),
            window.ceil_mode,
            counts_padding,
            divisor,
            &problem.view(&out)?,
        );
        run(trial, problem, executor, "avg_pool_patches")?;
        let values = window.avg_pool(&array.values, counts_padding, divisor);
        trial.expect(&out, &problem.stored(&Array { dims: dims.clone(), values }));
    }
    Ok(())
}

fn problems() -> Vec<Problem> {
    let uneven =
        Sliding { taps: vec![2, 4], stride: vec![1, 3], before: vec![1, 0], ..Sliding::even(&[9, 22], 2, 1, 1) };
    let causal = Sliding { after: vec![0], ..Sliding::even(&[4200], 4, 1, 3) };
    vec![
        Problem::new([2, 40], Sliding::even(&[9, 11], 3, 1, 1), true),
        Problem::new([2, 37], Sliding::even(&[7, 9], 7, 1, 3), false),
        Problem::new([1, 2], Sliding::even(&[70, 48], 3, 2, 1), false),
        Problem::new([1, 18], Sliding::even(&[14, 21], 5, 2, 2), true),
        Problem::new([1, 2], causal, false),
        Problem::new([3, 9], uneven, true),
        Problem::new([3, 24], Sliding::even(&[61], 31, 1, 15), true),
        Problem::new([2, 8], Sliding { dilation: vec![2, 3], ..Sliding::even(&[17, 18], 3, 2, 2) }, false),
    ]
}

/// Each problem compiles a kernel, so the devices and dtypes take turns and some are left out, but on a real GPU.
fn in_turns(
    first: usize,
    problems: &[Problem],
    check: impl Fn(&mut Trial, &Problem, usize) -> Result<()>,
) -> Result<()> {
    let devices: Vec<_> = with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1).collect();
    for (turn, problem) in (first..).zip(problems) {
        for (place, device) in devices.iter().enumerate() {
            if turn % (devices.len() + 2) == place || tries_everything() || is_real_gpu(device) {
                println!("{problem:?}");
                let layout = [Layout::Contiguous, Layout::Contiguous, Layout::Misaligned][(turn + place) % 3];
                try_once(device, [BF16, F32, BF16, F16, F32][turn % 5], layout, |trial| check(trial, problem, turn))?;
            }
        }
    }
    Ok(())
}

#[test]
fn depthwise_convolution_matches_the_reference() -> Result<()> {
    in_turns(0, &problems(), |trial, problem, turn| convolve(trial, problem, Role::Output, turn % 3 == 2, false))
}

/// Without an infinity, and then with one.
fn check_gradient(first_turn: usize, role: Role) -> Result<()> {
    in_turns(first_turn, &problems(), |trial, problem, turn| {
        convolve(trial, problem, role, turn % 3 == 2, false)?;
        convolve(trial, problem, role, turn % 3 == 2, true)
    })
}

#[test]
fn its_input_gradient_matches_the_reference() -> Result<()> {
    check_gradient(1, Role::Input)
}

#[test]
fn its_weight_gradient_matches_the_reference() -> Result<()> {
    check_gradient(2, Role::Weight)
}

#[test]
fn depthwise_compiles_for_gpus() -> Result<()> {
    let compile = |device| {
        let problems = problems();
        [Role::Output, Role::Input, Role::Weight].into_iter().zip(&problems).try_for_each(|(role, problem)| {
            try_once(&device, BF16, Layout::Contiguous, |trial| convolve(trial, problem, role, false, false))
        })
    };
    match Device::new("null:sm_90").and_then(compile) {
        Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
        result => result?,
    }
    Ok(())
}

fn pooling_problems() -> Vec<Problem> {
    let mut problems = problems();
    problems.retain(|problem| problem.window.dilation[0] == 1);
    problems.iter_mut().for_each(|problem| problem.window.ceil_mode = true);
    problems
}

#[test]
fn maxima_match_the_reference() -> Result<()> {
    in_turns(3, &pooling_problems(), |trial, problem, turn| {
        max_pool(trial, problem, [None, Some(I64), None, Some(I32), Some(I64)][turn % 5])
    })
}

#[test]
fn means_match_the_reference() -> Result<()> {
    in_turns(4, &pooling_problems()[..5], |trial, problem, _| avg_pool(trial, problem, Some(5)))
}

#[test]
fn large_blocks_are_reduced() -> Result<()> {
    let problem = |channels_last| Problem {
        path: Some("reduce"),
        ..Problem::new([2, 8], Sliding::even(&[19, 10], 9, 9, 0), channels_last)
    };
    in_turns(0, &[problem(true), problem(false)], |trial, problem, _| {
        max_pool(trial, problem, None)?;
        avg_pool(trial, problem, None)
    })
}

/// Where patches do not serve, a thread takes several planes at once, if that leaves enough threads.
#[test]
fn volumes_of_several_planes_match_the_reference() -> Result<()> {
    let is_tried = |device: &Device| device.info().warp_size == 32 && device.info().platform != Platform::Amd;
    for device in with_amd_gpus().into_iter().filter(is_tried) {
        let (batch, window) = (device.info().multiprocessors, Sliding::even(&[3, 6, 7], 2, 1, 1));
        let problem = Problem { path: Some("2, false, 5"), ..Problem::new([batch, 6], window, false) };
        try_once(&device, F32, Layout::Contiguous, |trial| {
            convolve(trial, &problem, Role::Output, false, false)?;
            convolve(trial, &problem, Role::Input, false, false)?;
            max_pool(trial, &problem, Some(I64))?;
            avg_pool(trial, &problem, Some(5))?;
            let channels = 64 * device.info().multiprocessors + 2;
            convolve(trial, &Problem { batch: 1, channels, ..problem }, Role::Weight, false, false)
        })?;
    }
    Ok(())
}

/// Any window, size and layout, on a real GPU or when everything is tried.
#[test]
fn random_problems_match_the_reference() -> Result<()> {
    let is_tried = |device: &Device| tries_everything() || is_real_gpu(device);
    for device in with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1 && is_tried(device)) {
        let mut random = Random::new(1);
        for turn in 0..60 {
            let space: Vec<_> = (0..1 + usize::from(turn % 7 > 0)).map(|_| 12 + random.below(40)).collect();
            let mut window = Sliding::even(&space, 1, 1, 0);
            for axis in 0..space.len() {
                let taps = 1 + random.below(9);
                (window.taps[axis], window.stride[axis]) = (taps, 1 + random.below(taps.min(3)));
                (window.before[axis], window.after[axis]) = (random.below(taps), random.below(taps));
                window.dilation[axis] = if taps <= 4 && turn % 5 < 3 { 1 + random.below(3) } else { 1 };
            }
            let channels = [8, 13, 50, 72][random.below(4)];
            let batch = 4096usize.div_ceil(channels * space.iter().product::<usize>()) + random.below(3);
            let (problem, flip) = (Problem::new([batch, channels], window, turn % 2 == 0), random.below(2) == 0);
            let layout = [Layout::Contiguous, Layout::Misaligned, Layout::Padded, Layout::Mixed][random.below(4)];
            println!("{problem:?}");
            try_once(&device, [BF16, F16, F32][turn % 3], layout, |trial| match turn % 5 {
                3 => max_pool(trial, &problem, flip.then_some(I64)),
                4 => avg_pool(trial, &problem, Some(5)),
                role => convolve(trial, &problem, [Role::Output, Role::Input, Role::Weight][role], flip, false),
            })?;
        }
    }
    Ok(())
}
