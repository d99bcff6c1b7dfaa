//! `attention` and its gradients, with every option.

use oparg::DataType::{self, BF16, Bool, F16, F32, F64, I32, I64};
use oparg::ops::{self, AttentionOptions};
use oparg::testing::{Array, Data, Layout, Trial};
use oparg::{Capability, Device, ErrorKind, Result};
use oparg_testing::internal::tries_everything;

use crate::attention_reference::{Attention, Changes};
use crate::common::{devices, is_emulated, is_gpu, skip, skip_for_missing_tool, with_amd_gpus};
use crate::harness::{Case, FLOATS, is_quick};

const ALL: usize = usize::MAX;
// Options, which add up.
const BOTTOM_RIGHT: usize = 1;
const LENGTHS: usize = 2;
const BIAS: usize = 4;
const BOOLS: usize = 8;
const SCALE: usize = 16;
const NEGATIVE_SCALE_TENSOR: usize = 32;
const GRAD_MASK: usize = 64;
/// With `LENGTHS`, the queries have none.
const ONLY_KEYS: usize = 128;
/// No option of the op. Under a long causal mask the first positions' results are several times the root mean square by
/// which errors are judged, and so is what the rounding of their weights adds.
const UNEVEN: usize = 256;

/// Batch, heads, key heads, value heads, queries, keys, head size, value size; the window's left and right; options.
const SHAPES: &[&[usize]] = &[
    &[1, 6, 2, 3, 11, 75, 9, 5, 7, 3, NEGATIVE_SCALE_TENSOR],
    &[3, 2, 1, 1, 37, 69, 7, 11, ALL, 0, BOTTOM_RIGHT + LENGTHS + SCALE],
    &[1, 1, 1, 1, 135, 149, 5, 5, 20, 0, BOTTOM_RIGHT + BIAS + GRAD_MASK],
    &[2, 2, 2, 1, 67, 9, 7, 5, 2, ALL, BOOLS + LENGTHS + GRAD_MASK],
    &[1, 2, 1, 2, 5, 7, 521, 5, ALL, ALL, 0],
    &[2, 1, 1, 1, 5, 0, 7, 7, ALL, 1, BOTTOM_RIGHT],
];

/// Fibers are slow at tensor cores' work, so they take only the first, which has every kind of tile. In the last two
/// most batch entries are all padding, and make enough blocks for the kernel that takes two strips of queries.
const TENSOR_CORE_SHAPES: &[&[usize]] = &[
    &[1, 2, 1, 1, 200, 140, 24, 40, ALL, 60, BOTTOM_RIGHT + LENGTHS],
    &[3, 1, 1, 1, 150, 67, 8, 8, ALL, ALL, LENGTHS + NEGATIVE_SCALE_TENSOR],
    &[1, 1, 1, 1, 20, 70, 64, 16, 3, 60, BIAS + SCALE],
    &[1, 1, 1, 1, 140, 135, 72, 128, ALL, 100, 0],
    &[2, 1, 1, 1, 50, 140, 128, 128, ALL, ALL, BOOLS],
    &[132, 1, 1, 1, 130, 140, 8, 8, ALL, 70, LENGTHS],
    &[66, 2, 1, 1, 130, 200, 8, 72, 150, 0, BOTTOM_RIGHT + LENGTHS],
];

/// The first is cut along its queries, and the second along its batch and heads.
const SLICED_SHAPES: &[&[usize]] = &[
    &[1, 1, 1, 1, 701, 151, 5, 5, 5, 2, BOTTOM_RIGHT + BIAS + GRAD_MASK],
    &[2, 2, 1, 2, 2901, 2901, 5, 5, ALL, ALL, LENGTHS + GRAD_MASK],
];

cases! {
    attention: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_forward };
    attention_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_backward };
}

fn check_both(trial: &mut Trial) -> Result<()> {
    check_forward(trial).and_then(|()| check_backward(trial))
}

const BOTH: Case = Case { dtypes: &[], shapes: &[], rounds: 1, call: check_both };

#[test]
fn tensor_cores_match_the_reference() -> Result<()> {
    let mut tested = devices().iter().filter(|device| is_gpu(device) || device.info().warp_size == 32).peekable();
    if tested.peek().is_none() {
        skip("no device has warps of 32");
    }
    for &device in tested {
        for (turn, &shape) in
            TENSOR_CORE_SHAPES.iter().enumerate().take(if is_gpu(&device) && !is_emulated(&device) { ALL } else { 1 })
        {
            let layout = if shape[0] > 3 { Layout::Contiguous } else { Layout::Padded };
            BOTH.try_with(device, turn, [BF16, F16][turn % 2], layout, shape)?;
        }
    }
    Ok(())
}

/// Each takes another schedule, or other options.
#[test]
fn every_head_size_is_right_on_matrix_cores() -> Result<()> {
    const SHAPES: &[&[usize]] = &[
        &[1, 2, 1, 1, 70, 200, 128, 104, ALL, 0, BOTTOM_RIGHT],
        &[2, 1, 1, 1, 45, 50, 136, 256, 30, 10, BIAS + LENGTHS],
        &[1, 1, 1, 1, 40, 170, 256, 200, ALL, ALL, 0],
        &[3, 2, 2, 2, 150, 67, 8, 16, ALL, ALL, LENGTHS + NEGATIVE_SCALE_TENSOR],
        &[1, 2, 1, 1, 33, 70, 80, 80, 20, ALL, BOOLS + SCALE],
        &[700, 1, 1, 1, 130, 40, 8, 8, ALL, 70, LENGTHS],
    ];
    for device in with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1) {
        let count = if tries_everything() || is_gpu(&device) && !is_emulated(&device) { ALL } else { 2 };
        // Fibers are slow, so they take one.
        for (turn, &shape) in SHAPES.iter().enumerate().take(count).skip(usize::from(!is_gpu(&device))) {
            let layout = if shape[0] > 3 { Layout::Contiguous } else { Layout::Padded };
            BOTH.try_with(device, turn, [BF16, F16][turn % 2], layout, shape)?;
        }
    }
    Ok(())
}

/// Hopper's kernels, for which `host-warp32` stands. The last shapes give each block several jobs.
#[test]
fn pipelines_are_right_on_matrix_cores() -> Result<()> {
    const SHAPES: &[&[usize]] = &[
        &[1, 2, 1, 1, 29, 290, 16, 8, 250, 0, BOTTOM_RIGHT + LENGTHS],
        &[1, 1, 1, 1, 18, 170, 136, 200, ALL, ALL, BIAS + SCALE],
        &[4, 4, 2, 2, 300, 333, 128, 128, ALL, 0, BOTTOM_RIGHT + LENGTHS + ONLY_KEYS + UNEVEN],
        &[1, 3, 3, 3, 270, 150, 80, 96, 40, 100, NEGATIVE_SCALE_TENSOR],
        &[2, 2, 1, 1, 200, 420, 192, 128, ALL, ALL, BOOLS],
        &[1, 1, 1, 1, 500, 200, 256, 256, ALL, 0, BOTTOM_RIGHT + UNEVEN],
        &[1, 6, 2, 3, 200, 400, 64, 64, ALL, ALL, LENGTHS],
        &[3, 2, 2, 2, 451, 300, 128, 64, 90, 30, LENGTHS + BIAS],
        &[50, 8, 4, 4, 140, 140, 8, 8, ALL, 0, UNEVEN],
        &[20, 8, 8, 8, 130, 30, 8, 136, 100, ALL, UNEVEN],
        &[40, 8, 4, 4, 21, 19, 40, 16, ALL, 0, UNEVEN],
    ];
    let is_hopper = |device: &&Device| device.info().supports(Capability::WarpgroupMma);
    for &device in devices().iter().filter(|device| is_hopper(device) || device.name() == "host-warp32") {
        let count = if tries_everything() || is_hopper(&&device) { ALL } else { 2 };
        // Each shape compiles several kernels, so they go side by side.
        std::thread::scope(|scope| {
            let start = |(turn, &shape): (usize, &&'static [usize])| {
                scope.spawn(move || BOTH.try_with(device, turn, [BF16, F16][turn % 2], Layout::Padded, shape))
            };
            let threads: Vec<_> = SHAPES.iter().enumerate().take(count).map(start).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
    Ok(())
}

#[test]
fn few_queries_are_right_on_matrix_cores() -> Result<()> {
    const SHAPES: &[&[usize]] = &[
        &[2, 6, 1, 1, 3, 700, 64, 40, 520, 0, BOTTOM_RIGHT + LENGTHS],
        &[1, 4, 2, 2, 1, 90, 136, 256, ALL, ALL, BOOLS],
        // Parts of prompts, whose keys are shared out too.
        &[1, 3, 1, 1, 37, 1100, 16, 16, 1050, 0, BOTTOM_RIGHT],
        &[2, 2, 2, 2, 100, 1030, 128, 128, ALL, ALL, BIAS + LENGTHS],
        &[4, 9, 1, 1, 8, 600, 8, 8, 3, 1, LENGTHS + NEGATIVE_SCALE_TENSOR],
        &[1, 2, 2, 2, 16, 530, 128, 128, ALL, ALL, BIAS + SCALE],
    ];
    let case = Case { call: check_forward, ..BOTH };
    for device in with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1) {
        let count = match device.name() {
            _ if tries_everything() || is_quick(&device) => ALL,
            "host-warp32" => 3,
            _ => 2,
        };
        for (turn, &shape) in SHAPES.iter().enumerate().take(count) {
            case.try_with(device, turn, [BF16, F16][turn % 2], Layout::Padded, shape)?;
        }
    }
    Ok(())
}

#[test]
fn tensor_cores_compile() {
    let device = Device::new("null:sm_80").unwrap();
    match BOTH.try_with(device, 0, F16, Layout::Contiguous, TENSOR_CORE_SHAPES[0]) {
        Err(error) if error.kind() == ErrorKind::Unavailable => skip_for_missing_tool(&error.to_string()),
        result => result.unwrap(),
    }
}

#[test]
fn slices_add_up() -> Result<()> {
    for &device in devices().iter().filter(|device| is_gpu(device) || device.info().warp_size == 1) {
        let shapes = if is_emulated(&device) { &SLICED_SHAPES[..1] } else { SLICED_SHAPES };
        shapes.iter().try_for_each(|shape| BOTH.try_with(device, 0, F64, Layout::Contiguous, shape))?;
    }
    Ok(())
}

/// The inputs of a trial. Whatever lies past a length is NaN.
struct Inputs {
    sizes: [usize; 8],
    window: [Option<usize>; 2],
    options: usize,
    /// The query, key, value and the result's gradient.
    heads: [Data; 4],
    live: Vec<[usize; 2]>,
    lengths: Option<[Data; 2]>,
    mask: Option<Data>,
    scale: Option<Data>,
}

impl Inputs {
    fn new(trial: &mut Trial) -> Self {
        let (&sizes, &[left, right, options]) = trial.shape.split_first_chunk::<8>().unwrap() else {
            panic!("11 numbers")
        };
        let [batch, heads, _, _, queries, keys, ..] = sizes;
        // Lengths out of range must be clamped.
        let given = |entry: usize| match entry {
            _ if options & LENGTHS == 0 => [queries as i64, keys as i64],
            // Few of very many keys are live, which spares the reference.
            _ if keys > 1000 => [queries as i64 - 1, 5 + entry as i64],
            0 => [queries as i64 * 2 / 3, keys as i64 - 3],
            1 => [1 << 40, keys as i64 + 1],
            2 => [queries as i64, 1],
            _ => [-1, -7],
        };
        let given = |entry| if options & ONLY_KEYS != 0 { [queries as i64, given(entry)[1]] } else { given(entry) };
        let clamped = |[rows, columns]: [i64; 2]| {
            [rows.clamp(0, queries as i64) as usize, columns.clamp(0, keys as i64) as usize]
        };
        let live: Vec<_> = (0..batch).map(given).map(clamped).collect();
        let lengths = (options & LENGTHS != 0).then(|| {
            [(0, I64), (1, I32)]
                .map(|(side, dtype)| trial.input_from(dtype, &Array::from_fn(&[batch], |at| given(at[0])[side] as f64)))
        });
        let dims = Attention::dims(sizes);
        let tensors = [(0, 0), (1, 1), (2, 1), (3, 0)].map(|(tensor, side)| {
            let values = Array::from_fn(&dims[tensor], |at| {
                if at[2] < live[at[0]][side] { trial.random.between(-2.0, 2.0) } else { f64::NAN }
            });
            trial.input_from(trial.dtype, &values)
        });
        let mask = if options & BIAS != 0 {
            // Query 1 sees nothing.
            let bias = |at: &[usize]| if at[0] == 1 { f64::NEG_INFINITY } else { trial.random.between(-2.0, 2.0) };
            let values = Array::from_fn(&[queries, keys], bias);
            Some(trial.input_from(trial.dtype, &values))
        } else {
            (options & BOOLS != 0).then(|| trial.input_of(Bool, &[heads, 1, keys]))
        };
        let scale =
            (options & NEGATIVE_SCALE_TENSOR != 0).then(|| trial.input_from(F32, &Array::from_fn(&[1, 1], |_| -0.25)));
        let window = [left, right].map(|bound| (bound != ALL).then_some(bound));
        Self { sizes, window, options, heads: tensors, live, lengths, mask, scale }
    }

    fn options(&self) -> AttentionOptions<'_> {
        let mut options = AttentionOptions::default();
        [options.window_left, options.window_right] = self.window;
        [options.query_lengths, options.key_lengths] =
            [0, 1].map(|side| self.lengths.as_ref().map(|both| &*both[side]));
        options.query_lengths.take_if(|_| self.options & ONLY_KEYS != 0);
        options.attn_mask = self.mask.as_deref();
        options.scale = self.scale.as_deref().map(Into::into).or((self.options & SCALE != 0).then(|| 0.1.into()));
        options.bottom_right = self.options & BOTTOM_RIGHT != 0;
        options
    }

    /// Calls `ask` with the reference, and the values of the query, key and value.
    fn reference<T>(&self, ask: impl FnOnce(&Attention, [&[f64]; 3]) -> T) -> T {
        let bias = |at: &[usize]| match &self.mask {
            Some(mask) if mask.dtype() == Bool => mask.array.at(at).ln(),
            Some(mask) => mask.array.at(at),
            None => 0.0,
        };
        let scale = match &self.scale {
            Some(scale) => scale.array.values[0],
            None if self.options & SCALE != 0 => 0.1,
            None => (self.sizes[6] as f64).powf(-0.5),
        };
        let (sizes, [left, right], bottom_right) = (self.sizes, self.window, self.options & BOTTOM_RIGHT != 0);
        let reference = Attention {
            sizes,
            scale,
            left,
            right,
            bottom_right,
            lengths: self.live.clone(),
            bias: &bias,
            changes: Changes::NONE,
        };
        ask(&reference, [0, 1, 2].map(|tensor| &self.heads[tensor].array.values[..]))
    }
}

fn statistic_type(dtype: DataType) -> DataType {
    if dtype == F64 { F64 } else { F32 }
}

fn expect(trial: &mut Trial, output: &Data, values: Vec<f64>) {
    // Padding gives zeros, which would shrink the root mean square by which tensor cores' rounding is judged.
    let live = values.iter().filter(|&&value| value != 0.0).count();
    let dilution = (values.len() as f64 / live.max(1) as f64).sqrt();
    let dilution = dilution * if trial.shape[10] & UNEVEN != 0 { 2.0 } else { 1.0 };
    let tolerance = match output.dtype() {
        F64 => 1e-12,
        F32 => 2e-5,
        F16 => 2e-3 * dilution,
        _ => 1.6e-2 * dilution,
    };
    trial.expect_within(output, &Array { dims: output.dims().into(), values }, tolerance);
}

fn check_forward(trial: &mut Trial) -> Result<()> {
    let inputs = Inputs::new(trial);
    let [query, key, value, like_out] = &inputs.heads;
    let out = trial.output(trial.dtype, like_out.dims());
    let [logsumexp, max_score] = [(); 2].map(|()| trial.output(statistic_type(trial.dtype), &out.dims()[..3]));
    let (device, options) = (trial.device, inputs.options());
    trial.run(ops::attention_get_workspace_size(
        &device,
        query,
        key,
        value,
        &options,
        &out,
        Some(&logsumexp),
        Some(&max_score),
    ))?;

    let expected = inputs.reference(|reference, heads| reference.forward(heads));
    expect(trial, &out, expected.out);
    expect(trial, &logsumexp, expected.logsumexp);
    expect(trial, &max_score, expected.max_score);
    Ok(())
}

fn check_backward(trial: &mut Trial) -> Result<()> {
    let inputs = Inputs::new(trial);
    let ([query, key, value, grad_out], [_, heads, _, _, queries, keys, ..]) = (&inputs.heads, inputs.sizes);
    let forward = inputs.reference(|reference, heads| reference.forward(heads));
    let out = trial.input_from(trial.dtype, &Array { dims: grad_out.dims().into(), values: forward.out });
    let logsumexp = Array { dims: out.dims()[..3].into(), values: forward.logsumexp };
    let logsumexp = trial.input_from(statistic_type(trial.dtype), &logsumexp);
    let grads = [query, key, value].map(|input| trial.output(trial.dtype, input.dims()));
    let mask_dims = if inputs.options & BIAS != 0 { vec![queries, keys] } else { vec![heads, 1, keys] };
    let grad_mask = (inputs.options & GRAD_MASK != 0).then(|| trial.output(trial.dtype, &mask_dims));
    trial.run(ops::attention_backward_get_workspace_size(
        &trial.device,
        grad_out,
        query,
        key,
        value,
        &out,
        &logsumexp,
        &inputs.options(),
        &grads[0],
        &grads[1],
        &grads[2],
        grad_mask.as_deref(),
    ))?;

    let (out, grad_out) = (&out.array.values, &grad_out.array.values);
    let expected = inputs.reference(|reference, heads| reference.backward(heads, out, grad_out, &mask_dims));
    grads.iter().chain(&grad_mask).zip(expected).for_each(|(grad, values)| expect(trial, grad, values));
    Ok(())
}
