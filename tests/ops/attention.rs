use oparg::DataType::{self, BF16, Bool, F16, F32, I32, I64};
use oparg::testing::{Array, Layout, Trial};
use oparg::{Result, ops};
use oparg_testing::internal::tries_everything;

use crate::common::{is_emulated, is_gpu, with_amd_gpus};
use crate::harness::{Case, FLOATS};

const DTYPES: &[DataType] = &[F32, F16, BF16];

/// Batch, heads, key heads, queries, keys, head size, value size.
const PREFILL_SHAPES: &[&[usize]] = &[
    &[2, 2, 1, 70, 70, 16, 16],
    &[1, 4, 2, 5, 131, 72, 128],
    &[1, 1, 1, 67, 9, 7, 3],
    &[1, 2, 2, 35, 66, 256, 200],
    &[1, 1, 1, 18, 20, 8, 512],
    &[2, 1, 1, 3, 0, 8, 8],
    &[1, 2, 1, 130, 130, 8, 8],
];

/// The same, with the caches' capacity for the keys.
const DECODE_SHAPES: &[&[usize]] = &[
    &[1, 1, 1, 1, 270, 64, 64],
    &[2, 4, 2, 3, 40, 24, 40],
    &[1, 2, 1, 2, 2100, 8, 8],
    &[3, 1, 1, 1, 33, 5, 3],
    &[1, 2, 1, 2, 19, 256, 136],
    &[1, 1, 1, 1, 6, 80, 512],
    &[2, 1, 1, 4, 4, 16, 16],
];

const PREFILL_MODELS: &[&[usize]] = &[&[1, 1, 1, 66, 66, 64, 64], &[1, 2, 1, 9, 70, 128, 128]];
const DECODE_MODELS: &[&[usize]] = &[&[1, 2, 2, 1, 129, 64, 64], &[2, 2, 1, 2, 20, 128, 128]];

cases! {
    scaled_dot_product_attention: Case { dtypes: FLOATS, shapes: PREFILL_SHAPES, rounds: 1, call: check_prefill };
    decode_attention: Case { dtypes: DTYPES, shapes: DECODE_SHAPES, rounds: 1, call: check_decode };

    // Few of the layouts above allow vectors, and models use little else.
    prefill_in_vectors: Case { dtypes: &[BF16], shapes: PREFILL_MODELS, rounds: 1, call: |t| check_prefill(padded(t)) };
    decode_in_vectors: Case { dtypes: &[BF16], shapes: DECODE_MODELS, rounds: 1, call: |t| check_decode(padded(t)) };
}

/// In the first, new positions fall to different splits, and some splits have no keys. The second has one query for
/// each cache, the third several strips of queries, and the fourth too many to append for themselves. The last
/// would leave too few blocks running.
#[test]
fn decoding_is_right_on_matrix_cores() -> Result<()> {
    const SHAPES: &[&[usize]] = &[
        &[3, 2, 1, 3, 514, 24, 16],
        &[1, 1, 1, 1, 650, 104, 128],
        &[2, 7, 1, 5, 300, 256, 136],
        &[2, 7, 1, 14, 90, 8, 8],
        &[3, 24, 24, 2, 2100, 16, 16],
    ];
    let case = Case { dtypes: &[], shapes: &[], rounds: 1, call: check_decode };
    for device in with_amd_gpus().into_iter().filter(|device| device.info().warp_size > 1) {
        let is_fast = is_gpu(&device) && !is_emulated(&device);
        let taken = if is_fast { SHAPES } else { &SHAPES[..if tries_everything() { 4 } else { 1 }] };
        for (turn, &shape) in taken.iter().enumerate() {
            case.try_with(device, turn % 3, [BF16, F16][turn % 2], Layout::Padded, shape)?;
        }
    }
    Ok(())
}

/// With aligned rows, and only options that share a kernel.
fn padded(trial: &mut Trial) -> &mut Trial {
    (trial.layout, trial.turn) = (Layout::Padded, trial.turn * 2);
    trial
}

/// `bias` takes the index of a score, and gives `None` if that key is hidden.
fn reference(
    query: &Array,
    key: &Array,
    value: &Array,
    scale: Option<f64>,
    bias: impl Fn(&[usize]) -> Option<f64>,
) -> Array {
    let (&[batch, heads, queries, size], &[_, key_heads, keys, value_size]) = (&query.dims[..], &value.dims[..]) else {
        panic!("attention takes rank 4")
    };
    let (scale, mut values) = (scale.unwrap_or((size as f64).powf(-0.5)), Vec::new());
    for (at, query) in oparg::testing::indices(&[batch, heads, queries]).zip(query.values.chunks(size)) {
        let first = (at[0] * key_heads + at[1] * key_heads / heads) * keys;
        let score = |position: usize| {
            let bias = bias(&[at[0], at[1], at[2], position])?;
            let product: f64 = query.iter().zip(&key.values[(first + position) * size..]).map(|(q, k)| q * k).sum();
            Some((first + position, (product * scale + bias).exp()))
        };
        let weights: Vec<_> = (0..keys).filter_map(score).filter(|&(_, weight)| weight != 0.0).collect();
        let total: f64 = weights.iter().map(|(_, weight)| weight).sum();
        values.extend((0..value_size).map(|column| {
            weights.iter().map(|(row, weight)| weight / total * value.values[row * value_size + column]).sum::<f64>()
        }));
    }
    Array { dims: vec![batch, heads, queries, value_size], values }
}

fn check_prefill(trial: &mut Trial) -> Result<()> {
    let &[batch, heads, key_heads, queries, keys, size, value_size] = trial.shape else { panic!("seven sizes") };
    let query = trial.input(&[batch, heads, queries, size]);
    let (key, value) =
        (trial.input(&[batch, key_heads, keys, size]), trial.input(&[batch, key_heads, keys, value_size]));
    let mask_dims =
        &[vec![batch, heads, queries, keys], vec![queries, keys], vec![batch, 1, 1, keys]][trial.random.below(3)];
    let mask = [None, Some(Bool), Some(trial.dtype), Some(F32)][trial.turn % 4].map(|dtype| {
        // Query 1 sees nothing, and query 2 nothing in its first tile.
        let values = Array::from_fn(mask_dims, |at| {
            let (row, column) = (at[at.len() - 2], at[at.len() - 1]);
            let is_hidden = row == 1 || row == 2 && column < 64 || trial.random.below(4) == 0;
            match (dtype, is_hidden) {
                (Bool, _) => f64::from(!is_hidden),
                (_, true) => f64::NEG_INFINITY,
                (_, false) => trial.random.between(-2.0, 2.0),
            }
        });
        trial.input_from(dtype, &values)
    });
    let (is_causal, scale) = (trial.random.below(2) == 0, (trial.random.below(3) == 0).then_some(0.1));
    let out = trial.output(trial.dtype, &[batch, heads, queries, value_size]);
    trial.run(ops::scaled_dot_product_attention_get_workspace_size(
        &trial.device,
        &query,
        &key,
        &value,
        mask.as_deref(),
        is_causal,
        scale,
        &out,
    ))?;

    let expected = reference(&query.array, &key.array, &value.array, scale, |at| match &mask {
        _ if is_causal && at[3] > at[2] => None,
        Some(mask) if mask.dtype() == Bool => (mask.array.at(at) != 0.0).then_some(0.0),
        Some(mask) => Some(mask.array.at(at)),
        None => Some(0.0),
    });
    trial.expect(&out, &expected);
    Ok(())
}

fn check_decode(trial: &mut Trial) -> Result<()> {
    let &[batch, heads, key_heads, queries, capacity, size, value_size] = trial.shape else { panic!("seven sizes") };
    let (dtype, added) = (trial.dtype, if trial.turn % 4 == 3 { 0 } else { queries });
    // The first sequence fills its cache, and the third is empty.
    let room = capacity - added;
    let cached = [room, trial.random.below(room + 1), 0];
    let lengths = trial.input_from([I32, I64][trial.turn % 2], &Array::from_fn(&[batch], |at| cached[at[0]] as f64));
    let query = trial.input(&[batch, heads, queries, size]);
    let [(key_cache, key, all_keys), (value_cache, value, all_values)] = [size, value_size].map(|size| {
        // What is not cached yet is NaN, so that using it shows.
        let dims = [batch, key_heads, capacity, size];
        let old =
            Array::from_fn(&dims, |at| if at[2] < cached[at[0]] { trial.random.between(-2.0, 2.0) } else { f64::NAN });
        let (cache, new) = (trial.input_from(dtype, &old), trial.input(&[batch, key_heads, added, size]));
        let all = Array::from_fn(&dims, |at| match at[2].checked_sub(cached[at[0]]) {
            Some(position) if position < added => new.array.at(&[at[0], at[1], position, at[3]]),
            _ => cache.array.at(at),
        });
        (cache, (added > 0).then_some(new), all)
    });
    let (scale, out) =
        ((trial.random.below(3) == 0).then_some(0.1), trial.output(dtype, &[batch, heads, queries, value_size]));
    trial.run(ops::decode_attention_get_workspace_size(
        &trial.device,
        &query,
        &key_cache,
        &value_cache,
        &lengths,
        key.as_deref(),
        value.as_deref(),
        scale,
        &out,
    ))?;

    let sees = |at: &[usize]| (at[3] + queries <= cached[at[0]] + added + at[2]).then_some(0.0);
    trial.expect(&out, &reference(&query.array, &all_keys, &all_values, scale, sees));
    trial.expect_within(&key_cache, &all_keys, 0.0);
    trial.expect_within(&value_cache, &all_values, 0.0);
    Ok(())
}
