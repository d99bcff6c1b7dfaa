//! Attention over many keys.

use oparg::ops::AttentionOptions;
use oparg::{DataType, Result, Tensor, ops};

use super::data::{largest_magnitude, normal, rounded, uniform};
use super::{Meter, hold_to_bounds};
use crate::attention_reference::{Attention, Changes};

const QUERIES: usize = 3;
const SIZE: usize = 4;

#[test]
fn attention_is_within_its_bounds() {
    hold_to_bounds("attention", |meter| {
        for keys in [70, meter.long(1 << 17)] {
            meter.case = format!("{keys} keys");
            attend(meter, keys)?;
        }
        Ok(())
    });
}

fn attend(meter: &mut Meter, keys: usize) -> Result<()> {
    // The first query weighs all keys alike, and the last has scores far in the tails.
    let factors = [0.0, 1.0, 12.0];
    let query = normal(&mut meter.random, QUERIES * SIZE);
    let query: Vec<_> = query.iter().enumerate().map(|(at, x)| rounded(x * factors[at / SIZE])).collect();
    let key = normal(&mut meter.random, keys * SIZE);
    // The first column is constant, and no value is negative, as drift needs.
    let mut value = uniform(&mut meter.random, keys * SIZE, 0.0, 1.0);
    value.iter_mut().step_by(SIZE).for_each(|value| *value = rounded(0.3));
    let gradient = normal(&mut meter.random, QUERIES * SIZE);

    let (sizes, lengths) = ([1, 1, 1, 1, QUERIES, keys, SIZE, SIZE], vec![[QUERIES, keys]]);
    let all = Attention {
        sizes,
        scale: 0.5,
        left: None,
        right: None,
        bottom_right: true,
        lengths,
        bias: &|_| 0.0,
        changes: Changes::NONE,
    };
    let (stream, dims, inputs) = (meter.stream, Attention::dims(sizes), [&query[..], &key, &value]);
    let (q, k, v) = (meter.tensor(&dims[0], &query)?, meter.tensor(&dims[1], &key)?, meter.tensor(&dims[2], &value)?);

    let (expected, options) = (all.forward(inputs), AttentionOptions::default());
    let (out, logsumexp) = ops::attention(stream, &q, &k, &v, &options)?;
    meter.record("attention", &out, &expected.out, |_| 1.0)?;
    meter.record("attention", &logsumexp, &expected.logsumexp, |at| expected.logsumexp[at].abs().max(1.0))?;
    let found = ops::scaled_dot_product_attention(stream, &q, &k, &v, None, false, None)?;
    meter.record("scaled_dot_product_attention", &found, &expected.out, |_| 1.0)?;

    let grad_out = meter.tensor(&dims[3], &gradient)?;
    let (dq, dk, dv, _) = ops::attention_backward(stream, &grad_out, &q, &k, &v, &out, &logsumexp, &options)?;
    let options = Default::default();
    meter.record(
        "extended_attention",
        &ops::extended_attention(stream, &q, &k, &v, &options)?.0,
        &expected.out,
        |_| 1.0,
    )?;
    let extended = ops::extended_attention_backward(stream, &grad_out, &q, &k, &v, &out, &logsumexp, &options)?;

    let packed = |heads: &Tensor| heads.reshape(&[heads.dims()[2], 1, SIZE]);
    let (q_rows, k_rows, v_rows, options) = (packed(&q)?, packed(&k)?, packed(&v)?, Default::default());
    let ends = |count: usize| stream.device().tensor(&[2], &[0, count as i64]);
    let (query_offsets, key_offsets) = (ends(QUERIES)?, ends(keys)?);
    let (out, logsumexp) =
        ops::varlen_attention(stream, &q_rows, &k_rows, &v_rows, &query_offsets, &key_offsets, &options)?;
    meter.record("varlen_attention", &out, &expected.out, |_| 1.0)?;
    let varlen = ops::varlen_attention_backward(
        stream,
        &packed(&grad_out)?,
        &q_rows,
        &k_rows,
        &v_rows,
        &out,
        &logsumexp,
        &query_offsets,
        &key_offsets,
        &options,
    )?;

    let grads = all.backward(inputs, &expected.out, &gradient, &[]);
    let ways = [
        ("attention_backward", [dq, dk, dv]),
        ("extended_attention_backward", [extended.0, extended.1, extended.2]),
        ("varlen_attention_backward", [varlen.0, varlen.1, varlen.2]),
    ];
    for (op, found) in ways {
        for (found, expected) in found.iter().zip(&grads) {
            let scale = largest_magnitude(expected).max(largest_magnitude(&gradient));
            meter.record(op, found, expected, |_| scale)?;
        }
    }

    let (length, causal) = (key_offsets.narrow(0, 1, 1)?, Attention { right: Some(0), ..all }.forward(inputs).out);
    let found = ops::decode_attention(stream, &q, &k, &v, &length, None, None, None)?;
    meter.record("decode_attention", &found, &causal, |_| 1.0)?;

    let (pool, table) = (|| stream.device().zeros(DataType::F32, k.dims()), stream.device().tensor(&[1, 1], &[0])?);
    let (key_cache, value_cache) = (pool()?, pool()?);
    ops::write_pages(stream, &k_rows, &v_rows, &key_cache, &value_cache, &table, &length, None, None, None)?;
    meter.relative("write_pages", &key_cache, &key)?;
    let found = ops::paged_attention(stream, &q_rows, &key_cache, &value_cache, &table, &length, &Default::default())?;
    meter.record("paged_attention", &found, &causal, |_| 1.0)
}
