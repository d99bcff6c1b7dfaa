use oparg::ops::{self, ExtendedAttentionOptions};

use super::*;
use crate::harness::FLOATS;

const SHAPES: Shapes = &[
    &[4, 2, 7, 5, 1, ALL, CAUSAL + SCORES + DROPOUT + DROPOUT_MASK + BLOCKS + BIAS, 9, 140, 5, 3],
    &[2, 1, 5, 5, 1, 9, CAUSAL + SCORES + DROPOUT + DROPOUT_MASK + BLOCKS + BIAS, 131, 135],
];

sparing_cases! {
    extended_attention: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_forward };
    extended_attention_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_backward };
}

#[test]
fn modifiers_are_right_on_matrix_cores() -> Result<()> {
    const SHAPES: Shapes = &[
        &[2, 1, 8, 16, 1, ALL, CAUSAL + SCORES + DROPOUT + BLOCKS, 40, 270, 17, 20],
        &[2, 2, 24, 8, 1, 30, SCORES + DROPOUT + DROPOUT_MASK, 35, 70],
        &[2, 1, 64, 64, 1, ALL, CAUSAL + SCORES, 140, 150, 70, 133],
        &[2, 1, 16, 16, 1, ALL, SINKS, 130, 130],
        &[6, 2, 128, 128, 1, 400, CAUSAL + SCORES + BIAS, 3, 600, 1, 17],
        &[2, 2, 136, 256, 1, ALL, BLOCKS + DROPOUT, 140, 300],
    ];
    try_on_matrix_cores(SHAPES, &[("host-warp32", 0)], |trial| {
        check_forward(trial).and_then(|()| check_backward(trial))
    })
}

#[test]
fn fp8_is_right_on_matrix_cores() -> Result<()> {
    const SHAPES: Shapes = &[
        &[4, 2, 16, 8, 1, ALL, CAUSAL + FP8 + ALL_FP8 + SINKS, 19, 40, 3, 9],
        &[4, 2, 8, 8, 1, ALL, CAUSAL + FP8, 2, 70],
        &[2, 2, 64, 64, 1, ALL, CAUSAL + FP8, 140, 140],
        &[2, 1, 7, 5, 1, ALL, FP8 + ALL_FP8, 5, 70],
        &[2, 1, 520, 5, 1, ALL, FP8 + ALL_FP8 + SINKS, 5, 9],
    ];
    try_on_matrix_cores(SHAPES, &[("emulated:gfx942", 1)], check_forward)
}

fn options<'a>(problem: &'a Problem, lengths: &'a [Data; 2]) -> ExtendedAttentionOptions<'a> {
    let mut options = ExtendedAttentionOptions::default();
    [options.basic.query_lengths, options.basic.key_lengths] = lengths.each_ref().map(|lengths| Some(&**lengths));
    (options.basic.window_left, options.basic.window_right) = (problem.window, problem.has(CAUSAL).then_some(0));
    (options.basic.bottom_right, options.basic.attn_mask) = (true, problem.bias.as_deref());
    (options.softcap, options.alibi_slopes) = (problem.softcap(), problem.slopes.as_deref());
    (options.sinks, options.block_mask) = (problem.sinks.as_deref(), problem.block_mask.as_deref());
    (options.dropout_p, options.dropout_mask) = (problem.dropout_p(), problem.dropout_mask.as_deref());
    [options.seed, options.offset] = SEED.map(|number| Some(number.cast_signed().into()));
    [options.query_scale, options.key_scale, options.value_scale] = problem.factors.each_ref().map(Option::as_deref);
    options
}

fn check_forward(trial: &mut Trial) -> Result<()> {
    const OUT_SCALE: f64 = 300.0;
    let problem = Problem::new(trial);
    let [query, key, value] = [0, 1, 2].map(|at| trial.input_from(problem.dtypes[at], &problem.heads[at]));
    let lengths = [0, 1].map(|side| problem.lengths_of(trial, side));
    let is_fp8 = problem.has(ALL_FP8);
    let factors = [WEIGHT_FACTORS[0], WEIGHT_FACTORS[1], OUT_SCALE]
        .map(|factor| is_fp8.then(|| trial.input_from(F32, &Array::from_fn(&[1], |_| factor))));
    let mut options = options(&problem, &lengths);
    [options.weight_scale, options.weight_descale, options.out_scale] = factors.each_ref().map(Option::as_deref);

    let dims = &problem.heads[3].dims;
    let out = trial.output(problem.dtypes[0], dims);
    let statistics = [(); 2].map(|()| trial.output(wide(trial.dtype), &dims[..3]));
    let amaxes = [(); 2].map(|()| is_fp8.then(|| trial.output(F32, &[1])));
    let kept = problem.has(DROPOUT).then(|| trial.output(Bool, &[dims[0], dims[1], dims[2], key.dims()[2]]));
    trial.run(ops::extended_attention_get_workspace_size(
        &trial.device,
        &query,
        &key,
        &value,
        &options,
        &out,
        Some(&statistics[0]),
        Some(&statistics[1]),
        amaxes[0].as_deref(),
        amaxes[1].as_deref(),
        kept.as_deref(),
    ))?;

    let mut expected = problem.reference(|reference, heads| reference.forward(heads));
    if let [Some(amax_weights), Some(amax_out)] = &amaxes {
        let without_sinks = |reference: &Attention, heads: [&[f64]; 3]| {
            Attention { changes: Changes::NONE, lengths: reference.lengths.clone(), ..*reference }.forward(heads)
        };
        let peaks = problem.reference(without_sinks).max_score.into_iter().zip(&expected.max_score);
        let weight = peaks.map(|(peak, highest)| (peak - highest).exp()).fold(0.0, f64::max);
        let magnitude = expected.out.iter().map(|value| value.abs()).fold(0.0, f64::max);
        expect(trial, amax_weights, &Array::from_fn(&[1], |_| weight));
        expect(trial, amax_out, &Array::from_fn(&[1], |_| magnitude));
        expected.out.iter_mut().for_each(|value| *value = (*value * OUT_SCALE).clamp(-448.0, 448.0));
    }
    for (output, values) in
        [&out, &statistics[0], &statistics[1]].into_iter().zip([expected.out, expected.logsumexp, expected.max_score])
    {
        expect(trial, output, &Array { dims: output.dims().into(), values });
    }
    kept.inspect(|kept| trial.expect(kept, &Array::from_fn(kept.dims(), |at| problem.keeps(at).into())));
    Ok(())
}

fn check_backward(trial: &mut Trial) -> Result<()> {
    let problem = Problem::new(trial);
    let [query, key, value, grad_out] = problem.heads.each_ref().map(|heads| trial.input_from(trial.dtype, heads));
    let lengths = [0, 1].map(|side| problem.lengths_of(trial, side));
    let forward = problem.reference(|reference, heads| reference.forward(heads));
    let out = trial.input_from(trial.dtype, &Array { dims: grad_out.dims().into(), values: forward.out });
    let logsumexp =
        trial.input_from(wide(trial.dtype), &Array { dims: out.dims()[..3].into(), values: forward.logsumexp });
    let grads = [&query, &key, &value].map(|input| trial.output(trial.dtype, input.dims()));
    let grad_mask = problem.bias.as_ref().map(|bias| trial.output(wide(trial.dtype), bias.dims()));
    let grad_sinks = problem.sinks.as_ref().map(|sinks| trial.output(sinks.dtype(), sinks.dims()));
    trial.run(ops::extended_attention_backward_get_workspace_size(
        &trial.device,
        &grad_out,
        &query,
        &key,
        &value,
        &out,
        &logsumexp,
        &options(&problem, &lengths),
        &grads[0],
        &grads[1],
        &grads[2],
        grad_mask.as_deref(),
        grad_sinks.as_deref(),
    ))?;

    let (out, grad_out) = (&out.array.values, &grad_out.array.values);
    let expected = problem.reference(|reference, heads| reference.backward(heads, out, grad_out, &problem.sizes[4..6]));
    for (grad, values) in grads.iter().chain(&grad_mask).zip(expected) {
        expect(trial, grad, &Array { dims: grad.dims().into(), values });
    }
    if let Some(grad) = &grad_sinks {
        let values = problem.reference(|reference, heads| reference.grad_sinks(heads, out, grad_out));
        expect(trial, grad, &Array { dims: grad.dims().into(), values });
    }
    Ok(())
}
