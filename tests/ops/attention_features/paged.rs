use oparg::ops::{self, PagedAttentionOptions};

use super::*;
use crate::harness::FLOATS;

const SHAPES: Shapes =
    &[&[4, 2, 7, 5, 3, 20, CAUSAL, 70, 75, 0, 4, 1, 39, 3, 3], &[2, 1, 5, 9, 16, ALL, EVEN, 2, 70, 2, 16]];

const WRITING_SHAPES: Shapes = &[
    &[2, 2, 16, 32, 3, ALL, 0, 7, 9, 0, 4, 1, 39, 3, 3],
    &[3, 3, 5, 9, 16, ALL, EVEN, 2, 17, 2, 16],
    &[2, 2, 16, 16, 4, ALL, FP8, 5, 6, 1, 1],
];

sparing_cases! {
    paged_attention: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: check_attention };
    write_pages: Case { dtypes: FLOATS, shapes: WRITING_SHAPES, rounds: 1, call: check_writing };
}

/// The first mixes a prompt with decoding, whose keys are split.
#[test]
fn pages_are_right_on_matrix_cores() -> Result<()> {
    const SHAPES: Shapes = &[
        &[2, 1, 16, 8, 16, 600, CAUSAL, 19, 147, 1, 700, 2, 5],
        &[2, 2, 8, 24, 5, 30, CAUSAL + FP8 + SINKS, 40, 75, 0, 3, 1, 40],
        &[4, 2, 128, 128, 16, ALL, CAUSAL, 300, 300, 129, 141, 16, 16, 9, 400, 1, 700],
        &[2, 2, 80, 96, 48, ALL, EVEN, 140, 257, 140, 1],
        &[2, 1, 256, 136, 256, 100, CAUSAL + SCORES, 200, 430, 5, 77],
        &[8, 2, 128, 128, 64, 300, CAUSAL + EVEN + SCORES, 1, 900, 1, 64, 1, 0],
        &[4, 1, 64, 64, 1, ALL, CAUSAL + EVEN + FP8, 3, 200, 3, 7],
        &[1, 1, 64, 64, 128, 150, CAUSAL + EVEN, 333, 600],
        &[2, 1, 64, 64, 32, ALL, CAUSAL + FP8, 140, 150, 1, 90],
    ];
    try_on_matrix_cores(SHAPES, &[("host-warp32", 0), ("null:sm_90", 0), ("emulated:gfx942", 1)], check_attention)
}

/// Which page holds each part of each sequence. They are out of order, and page 0 is spare.
struct Pages {
    size: usize,
    /// For each page, its sequence and its first position.
    contents: Vec<Option<(usize, usize)>>,
    table: Array,
}

impl Pages {
    /// Pages that lie wholly before a window are gone, and so are those past a length.
    fn new(trial: &mut Trial, problem: &Problem) -> Self {
        let size = problem.page_size;
        let mut contents = vec![None];
        for (sequence, &[queries, keys]) in problem.lengths.iter().enumerate() {
            let first_seen = problem.window.map_or(0, |left| keys.saturating_sub(queries + left));
            for page in first_seen / size..keys.div_ceil(size) {
                contents.insert(1 + trial.random.below(contents.len()), Some((sequence, page * size)));
            }
        }
        let table = Array::from_fn(&[problem.lengths.len(), problem.sizes[5].div_ceil(size) + 1], |at| {
            contents.iter().position(|&page| page == Some((at[0], at[1] * size))).map_or(-1.0, |page| page as f64)
        });
        Self { size, contents, table }
    }

    /// A cache with the positions of `padded` that `is_there(sequence, position)` names, and NaN elsewhere.
    fn fill(&self, padded: &Array, is_there: impl Fn(usize, usize) -> bool) -> Array {
        Array::from_fn(&[self.contents.len(), padded.dims[1], self.size, padded.dims[3]], |at| {
            let own = self.contents[at[0]].map(|(sequence, first)| (sequence, first + at[2]));
            let own = own.filter(|&(sequence, position)| is_there(sequence, position));
            own.map_or(f64::NAN, |(sequence, position)| padded.at(&[sequence, at[1], position, at[3]]))
        })
    }

    /// The table, the lengths of the keys and any offsets of the queries.
    fn indices(&self, trial: &mut Trial, problem: &Problem) -> (Data, Data, Option<Data>) {
        let table = trial.input_from([I32, I64][trial.turn / 2 % 2], &self.table);
        (table, problem.lengths_of(trial, 1), (!problem.has(EVEN)).then(|| problem.packing(0).offsets(trial)))
    }
}

fn check_attention(trial: &mut Trial) -> Result<()> {
    let problem = Problem::new(trial);
    let (pages, packing) = (Pages::new(trial, &problem), problem.packing(0));
    let query = trial.input_from(trial.dtype, &packing.pack(&problem.heads[0], f64::NAN));
    let is_live = |sequence: usize, position| position < problem.lengths[sequence][1];
    let [keys, values] =
        [1, 2].map(|at| trial.input_from(problem.dtypes[at], &pages.fill(&problem.heads[at], is_live)));
    let (table, lengths, offsets) = pages.indices(trial, &problem);
    let mut options = PagedAttentionOptions::default();
    (options.query_offsets, options.is_causal) = (offsets.as_deref(), problem.has(CAUSAL));
    (options.window_left, options.softcap) = (problem.window, problem.softcap());
    (options.alibi_slopes, options.sinks) = (problem.slopes.as_deref(), problem.sinks.as_deref());
    (options.key_scale, options.value_scale) = (problem.factors[1].as_deref(), problem.factors[2].as_deref());

    let padded = problem.reference(|reference, heads| reference.forward(heads).out);
    let expected = packing.pack(&Array { dims: problem.heads[3].dims.clone(), values: padded }, 0.0);
    let (device, out) = (trial.device, trial.output(trial.dtype, &expected.dims));
    trial.run(ops::paged_attention_get_workspace_size(
        &device, &query, &keys, &values, &table, &lengths, &options, &out,
    ))?;
    expect(trial, &out, &expected);
    Ok(())
}

fn check_writing(trial: &mut Trial) -> Result<()> {
    let problem = Problem::new(trial);
    let (pages, packing) = (Pages::new(trial, &problem), problem.packing(0));
    let cached = |sequence: usize| problem.lengths[sequence][1] - problem.lengths[sequence][0];
    let [(key, key_cache), (value, value_cache)] = [1, 2].map(|tensor| {
        let all = &problem.heads[tensor];
        let factor = |head: usize| problem.factors[tensor].as_ref().map_or(1.0, |factors| factors.array.values[head]);
        let new = Array::from_fn(&[packing.rows, all.dims[1], all.dims[3]], |at| match packing.owner(at[0]) {
            Some((sequence, row)) => all.at(&[sequence, at[1], cached(sequence) + row, at[2]]) * factor(at[1]),
            None => 1.0,
        });
        let old = pages.fill(all, |sequence, position| position < cached(sequence));
        (trial.input_from(trial.dtype, &new), trial.input_from(problem.dtypes[tensor], &old))
    });
    let (table, lengths, offsets) = pages.indices(trial, &problem);
    trial.run(ops::write_pages_get_workspace_size(
        &trial.device,
        &key,
        &value,
        &key_cache,
        &value_cache,
        &table,
        &lengths,
        offsets.as_deref(),
        problem.factors[1].as_deref(),
        problem.factors[2].as_deref(),
    ))?;
    for (cache, all) in [key_cache, value_cache].iter().zip(&problem.heads[1..]) {
        trial.expect_within(cache, &pages.fill(all, |sequence, position| position < problem.lengths[sequence][1]), 0.0);
    }
    Ok(())
}
