use oparg::ops::{self, VarlenAttentionOptions};

use super::*;
use crate::harness::FLOATS;

const SHAPES: Shapes = &[
    &[4, 2, 7, 5, 1, ALL, CAUSAL, 70, 75, 0, 4, 1, 9, 6, 0, 5, 3],
    &[2, 1, 5, 9, 1, 9, SINKS + DROPOUT, 11, 70, 3, 3],
];

sparing_cases! {
    varlen_attention: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_forward };
    varlen_attention_backward: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_backward };
}

#[test]
fn packed_sequences_are_right_on_matrix_cores() -> Result<()> {
    const SHAPES: Shapes = &[
        &[2, 1, 16, 8, 1, ALL, CAUSAL, 21, 150, 2, 35, 9, 0],
        &[2, 2, 8, 24, 1, 20, CAUSAL, 70, 75, 0, 3, 1, 40],
        &[4, 2, 128, 128, 1, ALL, CAUSAL, 300, 300, 129, 129, 16, 16, 9, 400, 1, 700],
        &[2, 2, 80, 96, 1, ALL, 0, 140, 257, 33, 1, 200, 128],
        &[2, 1, 256, 136, 1, 100, CAUSAL + SCORES, 200, 230, 5, 77],
        &[2, 1, 64, 64, 1, ALL, CAUSAL + DROPOUT, 140, 140, 30, 30],
        &[4, 1, 64, 64, 1, ALL, CAUSAL, 3, 600, 16, 16, 1, 200],
        &[1, 1, 64, 64, 1, ALL, CAUSAL, 333, 333],
    ];
    try_on_matrix_cores(SHAPES, &[("host-warp32", 0)], |trial| {
        check_forward(trial)?;
        if tries_everything() { check_backward(trial) } else { Ok(()) }
    })
}

fn options(problem: &Problem) -> VarlenAttentionOptions<'_> {
    let mut options = VarlenAttentionOptions::default();
    // Only dropout's numbers depend on them.
    if problem.has(DROPOUT) || !problem.has(CAUSAL) || problem.sizes[4] <= 16 {
        (options.max_queries, options.max_keys) = (Some(problem.sizes[4]), Some(problem.sizes[5]));
    }
    (options.window_left, options.window_right) = (problem.window, problem.has(CAUSAL).then_some(0));
    (options.softcap, options.alibi_slopes) = (problem.softcap(), problem.slopes.as_deref());
    (options.sinks, options.dropout_p) = (problem.sinks.as_deref(), problem.dropout_p());
    [options.seed, options.offset] = SEED.map(|number| Some(number.cast_signed().into()));
    options
}

/// The result and its log-sum-exp: padded, and then packed.
fn expected_results(problem: &Problem) -> (Array, [Array; 2]) {
    let (packing, dims) = (problem.packing(0), &problem.heads[3].dims);
    let results = problem.reference(|reference, heads| reference.forward(heads));
    let out = Array { dims: dims.clone(), values: results.out };
    let rows = Array { dims: [&dims[..3], &[1]].concat(), values: results.logsumexp };
    let rows = packing.pack(&rows, f64::NEG_INFINITY);
    let packed = [packing.pack(&out, 0.0), Array::from_fn(&[dims[1], packing.rows], |at| rows.at(&[at[1], at[0], 0]))];
    (out, packed)
}

/// The query, key, value and the result's gradient, and both offsets.
fn inputs(trial: &mut Trial, problem: &Problem) -> ([Data; 4], [Data; 2]) {
    let tensors = [(0, 0), (1, 1), (2, 1), (3, 0)].map(|(tensor, side)| {
        trial.input_from(trial.dtype, &problem.packing(side).pack(&problem.heads[tensor], f64::NAN))
    });
    (tensors, [0, 1].map(|side| problem.packing(side).offsets(trial)))
}

fn check_forward(trial: &mut Trial) -> Result<()> {
    let problem = Problem::new(trial);
    let ([query, key, value, _], offsets) = inputs(trial, &problem);
    let (_, expected) = expected_results(&problem);
    let out = trial.output(trial.dtype, &expected[0].dims);
    let logsumexp = trial.output(wide(trial.dtype), &expected[1].dims);
    let options = options(&problem);
    trial.run(ops::varlen_attention_get_workspace_size(
        &trial.device,
        &query,
        &key,
        &value,
        &offsets[0],
        &offsets[1],
        &options,
        &out,
        Some(&logsumexp),
    ))?;
    expect(trial, &out, &expected[0]);
    expect(trial, &logsumexp, &expected[1]);
    Ok(())
}

fn check_backward(trial: &mut Trial) -> Result<()> {
    let problem = Problem::new(trial);
    let ([query, key, value, grad_out], offsets) = inputs(trial, &problem);
    let (mut padded_out, [out, logsumexp]) = expected_results(&problem);
    padded_out.values.iter_mut().for_each(|value| *value = round(trial.dtype, *value));
    let (out, logsumexp) = (trial.input_from(trial.dtype, &out), trial.input_from(wide(trial.dtype), &logsumexp));
    let grads = [&query, &key, &value].map(|input| trial.output(trial.dtype, input.dims()));
    let grad_sinks = problem.sinks.as_ref().map(|sinks| trial.output(sinks.dtype(), sinks.dims()));
    trial.run(ops::varlen_attention_backward_get_workspace_size(
        &trial.device,
        &grad_out,
        &query,
        &key,
        &value,
        &out,
        &logsumexp,
        &offsets[0],
        &offsets[1],
        &options(&problem),
        &grads[0],
        &grads[1],
        &grads[2],
        grad_sinks.as_deref(),
    ))?;

    let (out, grad_out) = (&padded_out.values, &problem.heads[3].values);
    let expected = problem.reference(|reference, heads| reference.backward(heads, out, grad_out, &[1]));
    for (tensor, values) in expected.into_iter().take(3).enumerate() {
        let padded = Array { dims: problem.heads[tensor].dims.clone(), values };
        expect(trial, &grads[tensor], &problem.packing(tensor.min(1)).pack(&padded, 0.0));
    }
    if let Some(grad) = &grad_sinks {
        let values = problem.reference(|reference, heads| reference.grad_sinks(heads, out, grad_out));
        expect(trial, grad, &Array { dims: grad.dims().into(), values });
    }
    Ok(())
}
