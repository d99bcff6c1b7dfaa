//! Attention nodes with dropout, ALiBi, sinks, block masks, fp8 and pages.

use oparg::DataType::{F8E4M3, F32, I32, I64, U8};
use oparg::Result;
use oparg::graph::node::{Sdpa, SdpaBackward};
use oparg::graph::{GraphBuilder, GraphInputs, GraphOp, RunOptions, Uid};

use crate::attention::{heads, plain, start, typed};
use crate::attention_reference::{Attention, Changes, broadcast_offset, dropout_keeps};
use crate::common::{Random, assert_refused, devices, is_gpu};
use crate::support::{Values, assert_outputs, random_inputs, rounded, run};

/// The op, with these outputs, and random inputs but for the `given` ones.
pub(crate) fn finish(
    mut graph: GraphBuilder,
    outputs: &[(Uid, &str)],
    given: &[(&str, &[f64])],
) -> Result<(GraphOp, Values)> {
    outputs.iter().try_for_each(|&(uid, name)| graph.output(uid, name).map(drop))?;
    let op = GraphOp::new(graph.finish()?, &RunOptions::default())?;
    let mut inputs = random_inputs(&op, &mut Random::new(3));
    inputs.extend(given.iter().map(|&(name, values)| (name.into(), values.into())));
    Ok((op, inputs))
}

/// The ops' own tests try each kernel, so these run on the first device and on GPUs.
fn assert_results<const N: usize>(op: &GraphOp, inputs: &Values, expected: [(&str, Vec<f64>); N]) {
    let expected = Values::from(expected.map(|(name, values)| (name.into(), values)));
    let tested = devices().iter().enumerate().filter(|&(at, device)| at == 0 || is_gpu(device));
    tested.for_each(|(_, device)| assert_outputs(op, device, inputs, &expected));
}

#[test]
fn dropout_alibi_and_sinks_go_both_ways() -> Result<()> {
    let (sizes, scores) = ([2, 6, 2, 2, 5, 9, 4, 3], [2, 6, 5, 9]);
    let (mut graph, [q, k, v]) = start(F32, F32, sizes);
    let (d_o, sinks) = (graph.input("do", &[2, 6, 5, 3]), graph.input("sinks", &[1, 6, 1, 1]));
    let (seed, offset) = (typed(&mut graph, "seed", I64, &[1, 1, 1, 1]), graph.constant("offset", 77i64));
    let inverse = graph.constant("inverse", 0.75f32);
    let [stats, dump, second_dump, dsinks] = [(); 4].map(|()| graph.placeholder());
    let node = Sdpa::new(q, k, v).dropout_probability(0.25).seed(seed).offset(offset).rng_dump(dump).stats(stats);
    let o = graph.add(node.alibi_mask(true).causal_mask_bottom_right(true).sink_token(sinks))?.o;
    let node = SdpaBackward::new(q, k, v, o, d_o, stats).dropout_probability(0.25).seed(seed).offset(offset);
    let node = node.alibi_mask(true).causal_mask_bottom_right(true).sink_token(sinks).dsink_token(dsinks);
    let node = graph.add(node.dropout_scale_inv(inverse).rng_dump(second_dump))?;
    let forward = [(o, "o"), (stats, "stats"), (dump, "dump"), (second_dump, "again")];
    let outputs = [forward, [(node.dq, "dq"), (node.dk, "dk"), (node.dv, "dv"), (dsinks, "dsinks")]].concat();
    let (op, inputs) = finish(graph, &outputs, &[("seed", &[-5.0])])?;

    // The paper's slopes for four heads, and then the first two that it has between them for eight.
    let slopes = [0.25, 0.0625, 0.015625, 0.00390625, 0.5, 0.125];
    let bias = |at: &[usize]| slopes[at[1]] * (at[3] as f64 - at[2] as f64);
    let keeps = |at: &[usize]| f64::from(dropout_keeps(0.25, [(-5i64).cast_unsigned(), 77], scores, at));
    let changes = Changes { sinks: &inputs["sinks"], kept: &|at| keeps(at) / 0.75, ..Changes::NONE };
    let reference = Attention { right: Some(0), bottom_right: true, bias: &bias, changes, ..plain(sizes) };
    let results = reference.forward(heads(&inputs));
    let [dq, dk, dv, _] = reference.backward(heads(&inputs), &results.out, &inputs["do"], &[1]);
    let dsinks = reference.grad_sinks(heads(&inputs), &results.out, &inputs["do"]);
    let dump: Vec<_> = oparg::testing::indices(&scores).map(|at| keeps(&at)).collect();
    let (o, stats, again) = (results.out, results.logsumexp, dump.clone());
    let expected = [
        ("o", o),
        ("stats", stats),
        ("dump", dump),
        ("again", again),
        ("dq", dq),
        ("dk", dk),
        ("dv", dv),
        ("dsinks", dsinks),
    ];
    assert_results(&op, &inputs, expected);
    Ok(())
}

#[test]
fn fp8_has_its_scales_a_block_mask_and_a_dropout_mask() -> Result<()> {
    let sizes = [2, 4, 2, 2, 3, 131, 4, 3];
    let (mut graph, [q, k, v]) = start(F8E4M3, F32, sizes);
    let [descale_q, descale_v] = ["descale_q", "descale_v"].map(|name| typed(&mut graph, name, F32, &[2, 2, 1, 1]));
    let [descale_k, scale_s, descale_s, scale_o, scale] =
        [0.5f32, 256.0, 1.0 / 128.0, 64.0, 2.0].map(|factor| graph.constant("", factor));
    let (blocks, mask) =
        (typed(&mut graph, "blocks", U8, &[2, 1, 1, 1]), typed(&mut graph, "mask", F32, &[1, 4, 3, 131]));
    let [amax_s, amax_o] = [(); 2].map(|()| graph.placeholder());
    let node = Sdpa::new(q, k, v).descale_q(descale_q).descale_k(descale_k).descale_v(descale_v).block_mask(blocks);
    let node = node.scale_s(scale_s).descale_s(descale_s).scale_o(scale_o).amax_s(amax_s).amax_o(amax_o);
    let o = graph.add(node.dropout_mask(mask).dropout_scale(scale))?.o;
    let given: [(_, &[_]); 3] =
        [("descale_q", &[1.0, 0.5, 0.25, 2.0]), ("descale_v", &[3.0, 1.0, 0.5, 2.0]), ("blocks", &[1.0, 2.0])];
    let (op, inputs) = finish(graph, &[(o, "o"), (amax_s, "amax_s"), (amax_o, "amax_o")], &given)?;

    let descaled = |name: &str, factors: &[f64]| -> Vec<_> {
        let share = inputs[name].len() / factors.len();
        inputs[name].iter().enumerate().map(|(at, value)| value * factors[at / share]).collect()
    };
    let [q, k, v] = [descaled("q", given[0].1), descaled("k", &[0.5]), descaled("v", given[1].1)];
    let bias = |at: &[usize]| if at[0] == at[3] / 128 { 0.0 } else { f64::NEG_INFINITY };
    let kept = |at: &[usize]| 2.0 * inputs["mask"][broadcast_offset(&[1, 4, 3, 131], at)];
    let changes =
        Changes { kept: &kept, round: &|weight| rounded(F8E4M3, &[weight * 256.0])[0] / 128.0, ..Changes::NONE };
    let out = Attention { bias: &bias, changes, ..plain(sizes) }.forward([&q, &k, &v]).out;
    let amax = out.iter().map(|value| value.abs()).fold(0.0, f64::max);
    assert!(amax * 64.0 > 448.0, "some results saturate");
    let scaled: Vec<_> = out.iter().map(|value| (value * 64.0).clamp(-448.0, 448.0)).collect();
    assert_results(&op, &inputs, [("o", rounded(F8E4M3, &scaled)), ("amax_s", vec![1.0]), ("amax_o", vec![amax])]);
    Ok(())
}

/// Two sequences, of 7 and 3 keys, in pools of 4 pages. The values' pages have `value_page` positions.
fn paged(query_dims: [i64; 4], value_page: i64) -> Result<(GraphOp, Values)> {
    let (mut graph, _) = start(F32, F32, [1; 8]);
    let q = graph.input("query", &query_dims);
    let (k, v) = (graph.input("keys", &[4, 1, 3, 4]), graph.input("values", &[4, 1, value_page, 4]));
    let (key_table, value_table) =
        (typed(&mut graph, "key_table", I32, &[2, 1, 3, 1]), typed(&mut graph, "value_table", I64, &[2, 3]));
    let [query_lengths, key_lengths] = ["query_lengths", "key_lengths"].map(|name| typed(&mut graph, name, I32, &[2]));
    let stats = graph.placeholder();
    let node = Sdpa::new(q, k, v).page_table_k(key_table).page_table_v(value_table).max_seq_len_kv(8).stats(stats);
    let o = graph.add(node.seq_len_q(query_lengths).seq_len_kv(key_lengths).causal_mask_bottom_right(true))?.o;
    let given: [(_, &[_]); 4] = [
        ("key_table", &[2.0, 0.0, 3.0, 1.0, -1.0, 99.0]),
        ("value_table", &[1.0, 3.0, 2.0, 0.0, 99.0, -1.0]),
        ("query_lengths", &[3.0, 1.0]),
        ("key_lengths", &[7.0, 3.0]),
    ];
    finish(graph, &[(o, "o"), (stats, "stats")], &given)
}

#[test]
fn pages_serve_padded_queries_and_those_that_share_a_batch_entry() -> Result<()> {
    for (entries, value_page) in [(2, 3), (1, 3), (1, 4)] {
        let (op, inputs) = paged([entries as i64, 2, 5, 4], value_page as i64)?;
        let gathered = |pool: &str, table: &str, page_size: usize| -> Vec<_> {
            let element = |at: Vec<usize>| {
                let page = (inputs[table][3 * at[0] + at[1] / page_size] as usize).min(3);
                inputs[pool][(page * page_size + at[1] % page_size) * 4 + at[2]]
            };
            oparg::testing::indices(&[2, 7, 4]).map(element).collect()
        };
        // With one entry, the second sequence's query is its row 3.
        let source = |sequence: usize, head: usize, row: usize| match entries {
            1 => head * 5 + (3 * sequence + row).min(4),
            _ => (sequence * 2 + head) * 5 + row,
        };
        let element = |at: Vec<usize>| inputs["query"][source(at[0], at[1], at[2]) * 4 + at[3]];
        let query: Vec<_> = oparg::testing::indices(&[2, 2, 5, 4]).map(element).collect();
        let lengths = vec![[3, 7], [1, 3]];
        let reference = Attention { right: Some(0), bottom_right: true, lengths, ..plain([2, 2, 1, 1, 5, 7, 4, 4]) };
        let results = reference.forward([
            &query,
            &gathered("keys", "key_table", 3),
            &gathered("values", "value_table", value_page),
        ]);

        let (mut out, mut stats) = (vec![0.0; entries * 40], vec![f64::NEG_INFINITY; entries * 10]);
        for (row, at) in oparg::testing::indices(&[2, 2, 5]).enumerate().filter(|(_, at)| at[2] < [3, 1][at[0]]) {
            let target = source(at[0], at[1], at[2]);
            out[4 * target..][..4].copy_from_slice(&results.out[4 * row..][..4]);
            stats[target] = results.logsumexp[row];
        }
        assert_results(&op, &inputs, [("o", out), ("stats", stats)]);
    }
    Ok(())
}

#[test]
fn a_bad_page_is_reported_and_random_inputs_have_none() -> Result<()> {
    let (op, mut inputs) = paged([1, 2, 5, 4], 3)?;
    let device = devices()[0];
    inputs.insert("key_lengths".into(), vec![7.0, 4.0]);
    assert_refused(run(&op, &device, &inputs), &["page number", "found"]);
    for seed in 0..20 {
        let outputs = op.run(&device.stream()?, &GraphInputs::random(&op, seed, &device)?.bindings())?;
        let out = outputs.iter().find(|output| output.dims()[3] == 4).unwrap();
        assert!(out.to_vec::<f32>()?.iter().all(|value| value.is_finite()));
    }
    Ok(())
}
