use oparg::DataType::{BF16, F16, F32, F64};
use oparg::testing::{Array, Layout, Trial};
use oparg::{Device, ImplMode, Result, Tensor, op_attr, op_input, op_option, op_output, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{
    assert_refused, execute, is_emulated, is_gpu, on_each_device, on_first_device_and_gpu, with_amd_gpus,
};
use crate::harness::{Case, FLOATS, try_once};

const ACTIVATIONS: [Option<&str>; 5] = [None, Some("relu"), Some("gelu"), Some("gelu_tanh"), Some("silu")];

/// The batch, m, n and k.
const PRODUCTS: &[&[usize]] =
    &[&[1, 1, 40, 264], &[3, 17, 9, 33], &[1, 70, 67, 24], &[2, 3, 24, 48], &[1, 37, 2, 19], &[2, 16, 24, 32]];
/// m, n and k.
const LAYERS: &[&[usize]] = &[&[1, 24, 768], &[3, 7, 3072], &[16, 72, 40], &[2, 300, 16], &[9, 1, 35], &[13, 11, 7]];

cases! {
    matmul: Case { dtypes: FLOATS, shapes: PRODUCTS, rounds: 1, call: check_matmul };
    linear: Case { dtypes: FLOATS, shapes: LAYERS, rounds: 1, call: check_linear };
}

fn check_matmul(trial: &mut Trial) -> Result<()> {
    let &[batch, m, n, k] = trial.shape else { unreachable!() };
    multiply(trial, &[batch, m, k], &[batch, k, n], &[batch, m, n])
}

fn multiply(trial: &mut Trial, left: &[usize], right: &[usize], dims: &[usize]) -> Result<()> {
    let (input, other, out) = (trial.input(left), trial.input(right), trial.output(trial.dtype, dims));
    trial.run(ops::matmul_get_workspace_size(&trial.device, &input, &other, &out))?;
    trial.expect(&out, &product(&input.array, &other.array, dims));
    Ok(())
}

/// `torch.matmul`, whose result has `dims`.
fn product(left: &Array, right: &Array, dims: &[usize]) -> Array {
    let (has_rows, has_columns) = (usize::from(left.dims.len() > 1), usize::from(right.dims.len() > 1));
    Array::from_fn(dims, |at| {
        let (batch, own) = at.split_at(at.len() - has_rows - has_columns);
        let (row, column) = own.split_at(has_rows);
        let (mut in_left, mut in_right) = ([batch, row, &[0]].concat(), [batch, &[0], column].concat());
        let term = |step| {
            (in_left[batch.len() + has_rows], in_right[batch.len()]) = (step, step);
            left.at(&in_left) * right.at(&in_right)
        };
        (0..*left.dims.last().unwrap()).map(term).sum()
    })
}

fn check_linear(trial: &mut Trial) -> Result<()> {
    let &[m, n, k] = trial.shape else { unreachable!() };
    apply_layer(trial, [m, n, k], !trial.turn.is_multiple_of(3), ACTIVATIONS[trial.turn % 5], ImplMode::Default)
}

fn apply_layer(
    trial: &mut Trial,
    [m, n, k]: [usize; 3],
    biased: bool,
    activation: Option<&str>,
    mode: ImplMode,
) -> Result<()> {
    // Sums near 1 are where the activations differ.
    let small = Array::from_fn(&[n, k], |_| trial.random.between(-2.0, 2.0) / (k as f64).sqrt());
    let (input, weight) = (trial.input(&[m, k]), trial.input_from(trial.dtype, &small));
    let (bias, out) = (biased.then(|| trial.input(&[n])), trial.output(trial.dtype, &[m, n]));
    trial.run(if mode == ImplMode::Default {
        ops::linear_get_workspace_size(&trial.device, &input, &weight, bias.as_deref(), activation, &out)
    } else {
        let inputs = op_input!(input.tensor, weight.tensor, bias.as_ref().map(|bias| &bias.tensor));
        ops::LINEAR
            .get_workspace_size(&trial.device, (inputs, op_attr!(activation), op_option!(mode), op_output!(out.tensor)))
    })?;
    let expected = Array::from_fn(&[m, n], |at| {
        let (row, column) = (&input.array.values[at[0] * k..][..k], &weight.array.values[at[1] * k..][..k]);
        let sum: f64 = row.iter().zip(column).map(|(a, b)| a * b).sum();
        activate(activation, sum + bias.as_ref().map_or(0.0, |bias| bias.array.at(at)))
    });
    trial.expect(&out, &expected);
    Ok(())
}

fn activate(activation: Option<&str>, x: f64) -> f64 {
    match activation {
        None => x,
        Some("relu") => x.max(0.0),
        Some("gelu") => x * normal_cdf(x),
        Some("gelu_tanh") => {
            0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
        }
        _ => x / (1.0 + (-x).exp()),
    }
}

/// By the series 1/2 + φ(x) (x + x³/3 + x⁵/(3·5) + …).
fn normal_cdf(x: f64) -> f64 {
    let terms = (1..400).scan(x, |term, index| Some(std::mem::replace(term, *term * x * x / f64::from(2 * index + 1))));
    0.5 + terms.sum::<f64>() * (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
}

/// All of `choices` on a GPU, where its library takes most of them and nothing is compiled; else only the first.
fn for_device<'c, T>(device: &Device, choices: &'c [T]) -> &'c [T] {
    if is_gpu(device) { choices } else { &choices[..1] }
}

#[test]
fn vectors_broadcast_batches_and_empty_dims_follow_pytorch() {
    let calls: [[&[usize]; 3]; 13] = [
        [&[3], &[3], &[]],
        [&[3], &[3, 5], &[5]],
        [&[5, 3], &[3], &[5]],
        [&[3], &[2, 3, 5], &[2, 5]],
        [&[2, 5, 3], &[3], &[2, 5]],
        [&[2, 5, 3], &[3, 6], &[2, 5, 6]],
        [&[5, 3], &[2, 3, 6], &[2, 5, 6]],
        [&[2, 1, 5, 3], &[3, 3, 6], &[2, 3, 5, 6]],
        [&[5, 1], &[1, 6], &[5, 6]],
        [&[5, 0], &[0, 3], &[5, 3]],
        [&[0], &[0], &[]],
        [&[0, 3], &[3, 5], &[0, 5]],
        [&[0, 2, 3], &[1, 3, 5], &[0, 2, 5]],
    ];
    on_first_device_and_gpu(|device, _| {
        try_once(device, F32, Layout::Contiguous, |trial| {
            calls.iter().try_for_each(|[left, right, dims]| multiply(trial, left, right, dims))
        })
    });
}

#[test]
fn few_rows_take_long_sums_and_many_columns_in_either_order() {
    on_each_device(|device, _| {
        let many = if is_gpu(device) { 5003 } else { 67 };
        for (layout, sizes) in [
            (Layout::Contiguous, [1, many, 768]),
            (Layout::Contiguous, [1, 2, 16400]),
            (Layout::Reversed, [1, 264, 520]),
            (Layout::Reversed, [3, 21, 130]),
        ] {
            try_once(device, BF16, layout, |trial| apply_layer(trial, sizes, true, None, ImplMode::Default))?;
        }
        Ok(())
    });
}

#[test]
fn halves_are_right_on_matrix_cores() -> Result<()> {
    let devices = with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1);
    for (turn, device) in devices.enumerate() {
        // The last is long enough to be split.
        let calls =
            [(Layout::Contiguous, [136, 72, 88]), (Layout::Reversed, [72, 136, 40]), (Layout::Mixed, [33, 21, 1100])];
        for (layout, sizes @ [m, n, k]) in
            calls.into_iter().cycle().skip(turn).take(if tries_everything() { 3 } else { 1 })
        {
            try_once(&device, [BF16, F16][turn % 2], layout, |trial| {
                multiply(trial, &[2, m, k], &[2, k, n], &[2, m, n])?;
                apply_layer(trial, sizes, true, Some("gelu"), ImplMode::Default)
            })?;
        }
    }
    Ok(())
}

#[test]
fn each_kernel_compiles_for_each_vendor() {
    for target in ["null:sm_90", "null:gfx942"] {
        let device = Device::new(target).unwrap();
        for (layout, m) in [(Layout::Contiguous, 1), (Layout::Reversed, 1), (Layout::Contiguous, 8)] {
            let call = |trial: &mut Trial| apply_layer(trial, [m, 8, 768], true, Some("gelu_tanh"), ImplMode::Default);
            match try_once(&device, BF16, layout, call) {
                Err(error) if error.kind() == oparg::ErrorKind::Unavailable => {
                    return crate::common::skip_for_missing_tool(&error.to_string());
                }
                result => result.unwrap(),
            }
        }
    }
}

#[test]
fn libraries_take_batches_odd_sizes_and_every_layout() {
    on_first_device_and_gpu(|device, _| {
        for &dtype in for_device(device, FLOATS) {
            for &layout in Layout::ALL {
                try_once(device, dtype, layout, |trial| {
                    multiply(trial, &[24, 32], &[32, 40], &[24, 40])?;
                    multiply(trial, &[3, 13, 21], &[3, 21, 7], &[3, 13, 7])?;
                    multiply(trial, &[8, 16], &[2, 16, 24], &[2, 8, 24])
                })?;
            }
        }
        // Large enough for several pieces on `host`, and long enough for a library to split k over its workspace.
        try_once(device, F32, Layout::Contiguous, |trial| {
            apply_layer(trial, [8, 130, 2048], false, None, ImplMode::Default)
        })
    });
}

#[test]
fn libraries_apply_the_bias_and_each_activation() {
    on_first_device_and_gpu(|device, _| {
        let layouts = [Layout::Contiguous, Layout::Misaligned, Layout::Reversed];
        for &dtype in for_device(device, &[BF16, F16, F32, F64]) {
            for &layout in for_device(device, &layouts) {
                try_once(device, dtype, layout, |trial| {
                    for (index, activation) in ACTIVATIONS.into_iter().enumerate() {
                        apply_layer(trial, [16, 40, 32], true, activation, ImplMode::Default)?;
                        apply_layer(trial, [16, 40, 32], true, activation, ImplMode::HighPrecision)?;
                        if is_gpu(device) {
                            apply_layer(trial, [9, 13, 21], index % 2 == 0, activation, ImplMode::Default)?;
                        }
                    }
                    Ok(())
                })?;
            }
        }
        Ok(())
    });
}

#[test]
fn only_high_performance_may_round_to_tf32() {
    // TF32 keeps 10 bits of fraction, so it reads this as 1. In f32 every partial sum is exact.
    let (value, side) = (1.0 + 1.0 / 4096.0, 128);
    on_first_device_and_gpu(|device, stream| {
        let filled = |value: f32| device.tensor(&[side, side], &vec![value; side * side]);
        let (input, ones) = (filled(value)?, filled(1.0)?);
        for mode in [ImplMode::Default, ImplMode::HighPrecision, ImplMode::HighPerformance] {
            let sums = ops::MATMUL.run(stream, (op_input!(input, ones), op_option!(mode)))?[0].to_vec::<f32>()?;
            let lowest = if mode == ImplMode::HighPerformance { 1.0 } else { value };
            assert!(sums.iter().all(|sum| (lowest..=value).contains(&(sum / side as f32))), "{mode:?}: {}", sums[0]);
        }
        Ok(())
    });
}

#[test]
fn a_recorded_product_follows_its_rebound_tensors() {
    on_first_device_and_gpu(|device, stream| {
        let filled = |dims: &[usize], value: f32| device.tensor(dims, &vec![value; dims.iter().product()]);
        let tensors =
            |value| Ok::<_, oparg::Error>([filled(&[32, 64], value)?, filled(&[48], value)?, filled(&[32, 48], 0.0)?]);
        let ([input, bias, out], [next_input, next_bias, next_out]) = (tensors(1.0)?, tensors(2.0)?);
        let weight = filled(&[48, 64], 0.5)?;
        let mut recording = stream.record(|stream| {
            execute(ops::linear_get_workspace_size(device, &input, &weight, Some(&bias), None, &out), stream)
        })?;
        recording.replay(stream)?;
        assert_eq!(out.to_vec::<f32>()?, [33.0; 32 * 48]);
        recording.rebind(&[(&input, &next_input), (&bias, &next_bias), (&out, &next_out)])?;
        recording.replay(stream)?;
        assert_eq!(next_out.to_vec::<f32>()?, [66.0; 32 * 48]);
        assert_eq!(out.to_vec::<f32>()?, [33.0; 32 * 48]);
        Ok(())
    });
}

#[test]
fn threads_that_share_a_plan_keep_their_own_biases() {
    on_first_device_and_gpu(|device, _| {
        let (input, weight) = (device.tensor(&[8, 16], &[1f32; 128])?, device.tensor(&[16, 16], &[1f32; 256])?);
        let repeat = |shift: f32| {
            let (stream, bias) = (device.stream()?, device.tensor(&[16], &[shift; 16])?);
            let outs: Result<Vec<_>> =
                (0..50).map(|_| ops::linear(&stream, &input, &weight, Some(&bias), None)).collect();
            outs?.iter().try_for_each(|out| out.to_vec::<f32>().map(|sums| assert_eq!(sums, [16.0 + shift; 128])))
        };
        std::thread::scope(|scope| {
            let threads = [1.0, 2.0, 3.0].map(|shift| scope.spawn(move || repeat(shift)));
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    });
}

#[test]
fn one_call_forms_take_batches_vectors_and_their_own_output() {
    on_first_device_and_gpu(|device, stream| {
        let values = |tensor: Tensor| Ok::<_, oparg::Error>((tensor.dims().to_vec(), tensor.to_vec::<f32>()?));
        let (square, pair) = (device.tensor(&[2, 2], &[1f32, 2.0, 3.0, 4.0])?, device.tensor(&[2], &[10f32, 20.0])?);
        assert_eq!(values(ops::matmul(stream, &square, &pair)?)?, (vec![2], vec![50.0, 110.0]));
        let layer = ops::linear(stream, &square.unsqueeze(1)?, &square, Some(&pair), None)?;
        assert_eq!(values(layer)?, (vec![2, 1, 2], vec![15.0, 31.0, 21.0, 45.0]));
        assert_eq!(values(ops::linear(stream, &square, &pair, None, None)?)?, (vec![2], vec![50.0, 110.0]));
        let nothing = square.narrow(1, 0, 0)?;
        let only_bias = ops::linear(stream, &nothing, &nothing, Some(&pair), None)?;
        assert_eq!(values(only_bias)?, (vec![2, 2], vec![10.0, 20.0, 10.0, 20.0]));
        execute(ops::matmul_get_workspace_size(device, &square, &square, &square), stream)?;
        assert_eq!(square.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
        Ok(())
    });
}

#[test]
fn errors_name_the_argument_and_the_rule() {
    on_first_device_and_gpu(|device, stream| {
        let floats = |dims: &[usize]| device.tensor(dims, &vec![0f32; dims.iter().product()]).unwrap();
        let (matrix, doubles, integers) =
            (floats(&[2, 3]), device.tensor(&[3], &[0f64; 3])?, device.tensor(&[3], &[0i32; 3])?);
        assert_refused(ops::matmul(stream, &matrix, &matrix), &["`input` [2, 3]", "`other` [2, 3]", "3 and 2"]);
        assert_refused(ops::matmul(stream, &floats(&[2, 1, 1]), &floats(&[3, 1, 1])), &["batch dims", "[3, 1, 1]"]);
        assert_refused(ops::matmul(stream, &floats(&[]), &matrix), &["`input` []", "at least one dim"]);
        assert_refused(ops::matmul(stream, &matrix, &doubles), &["`other`", "f32", "f64"]);
        assert_refused(ops::matmul(stream, &integers, &integers), &["`input`", "bf16", "i32"]);
        assert_refused(ops::linear(stream, &matrix, &floats(&[3, 2]), None, None), &["`weight` [3, 2]", "last dims"]);
        assert_refused(ops::linear(stream, &matrix, &floats(&[1, 2, 3]), None, None), &["`weight`", "[out, in]"]);
        assert_refused(ops::linear(stream, &matrix, &matrix, Some(&floats(&[3])), None), &["`bias`", "[3]", "[2]"]);
        assert_refused(
            ops::linear(stream, &matrix, &matrix, None, Some("tanh")),
            &["`activation`", "silu", "\"tanh\""],
        );
        Ok(())
    });
}

#[test]
fn few_rows_of_halves_are_right_on_matrix_cores() -> Result<()> {
    // The first goes round the ring and ends within a stage. The second gives blocks several panels, and the third is
    // transposed, with a bias for each of its rows.
    let sizes = [[3, 13, 2312], [2, 8500, 512], [19, 5, 520], [1, 4200, 1032], [16, 20001, 1096]];
    for (turn, device) in with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1).enumerate() {
        let is_fast = is_gpu(&device) && !is_emulated(&device);
        let taken = if is_fast {
            &sizes[..]
        } else if tries_everything() {
            &sizes[..3]
        } else {
            &sizes[..1]
        };
        try_once(&device, [BF16, F16][turn % 2], Layout::Padded, |trial| {
            taken.iter().try_for_each(|&sizes| apply_layer(trial, sizes, true, Some("gelu"), ImplMode::Default))
        })?;
    }
    Ok(())
}
