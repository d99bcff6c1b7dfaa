//! Attention on inputs whose results are known without a reference: equal scores give the mean of the values.

use oparg::DataType::{BF16, F16, F32};
use oparg::ops::AttentionOptions;
use oparg::{Device, Geometry, Result, Tensor, bf16, op_attr, op_input, ops};

use crate::common::{assert_refused, execute, on_each_device, on_first_device_and_gpu};

/// One head of size 4, whose position `i` holds `values[i]` in every column.
fn head(device: &Device, values: &[f32]) -> Result<Tensor> {
    device.tensor(&[1, 1, values.len(), 4], &values.iter().flat_map(|&value| [value; 4]).collect::<Vec<_>>())
}

#[track_caller]
fn assert_rows(tensor: &Tensor, expected: &[f32]) {
    let found = tensor.to_vec::<f32>().unwrap();
    let is_close =
        |(row, &want): (&[f32], &f32)| row.iter().all(|got| (got - want).abs() < 1e-4 || got.is_nan() && want.is_nan());
    assert!(
        found.len() == 4 * expected.len() && found.chunks(4).zip(expected).all(is_close),
        "{found:?} should have the rows {expected:?}"
    );
}

#[test]
fn a_fused_projection_and_a_transposed_output_need_no_copy() {
    on_each_device(|device, stream| {
        // Three positions of query, key and value for two heads.
        let fused: Vec<_> = (0..3).flat_map(|at| [0, 0, 1, 1, 2 * at, 20 * at]).flat_map(|x| [x as f32; 4]).collect();
        let fused = device.tensor(&[1, 3, 3, 2, 4], &fused)?.permute(&[2, 0, 3, 1, 4])?;
        let (query, key, value) = (fused.select(0, 0)?, fused.select(0, 1)?, fused.select(0, 2)?);
        let (cache, lengths) = (|| device.zeros(F32, &[1, 2, 8, 4]), device.tensor(&[1], &[0])?);
        for decodes in [false, true] {
            let out = device.zeros(F32, &[1, 3, 2, 4])?;
            let by_head = out.transpose(1, 2)?;
            let executor = if decodes {
                ops::decode_attention_get_workspace_size(
                    device,
                    &query,
                    &cache()?,
                    &cache()?,
                    &lengths,
                    Some(&key),
                    Some(&value),
                    None,
                    &by_head,
                )
            } else {
                ops::scaled_dot_product_attention_get_workspace_size(
                    device, &query, &key, &value, None, true, None, &by_head,
                )
            }?;
            assert_eq!(executor.workspace_size(), 0);
            execute(Ok(executor), stream)?;
            assert_rows(&out, &[0.0, 0.0, 1.0, 10.0, 2.0, 20.0]);
        }
        Ok(())
    });
}

#[test]
fn extreme_scores_do_not_overflow_and_nan_is_kept() {
    on_each_device(|device, stream| {
        let (query, key, value) =
            (head(device, &[1e4, -1e4, 0.0, 0.0, f32::NAN])?, head(device, &[1.0, 2.0])?, head(device, &[3.0, 5.0])?);
        // Models often mask with the lowest finite number, which still counts as a score.
        let mask = device.tensor(&[5, 1], &[0.0, 0.0, f32::MIN, f32::NEG_INFINITY, 0.0])?;
        let out = ops::scaled_dot_product_attention(stream, &query, &key, &value, Some(&mask), false, None)?;
        assert_rows(&out, &[5.0, 3.0, 4.0, 0.0, f32::NAN]);
        for (position, expected) in [(0, 5.0), (1, 3.0), (4, f32::NAN)] {
            let (query, lengths) = (query.narrow(2, position, 1)?, device.tensor(&[1], &[2])?);
            assert_rows(&ops::decode_attention(stream, &query, &key, &value, &lengths, None, None, None)?, &[expected]);
        }
        Ok(())
    });
}

#[test]
fn one_recording_decodes_every_token() {
    on_each_device(|device, stream| {
        let (query, new, out) = (head(device, &[0.0])?, head(device, &[0.0])?, head(device, &[0.0])?);
        let (keys, values, lengths) = (head(device, &[0.0; 3])?, head(device, &[0.0; 3])?, device.tensor(&[1], &[0])?);
        let executor = ops::decode_attention_get_workspace_size(
            device,
            &query,
            &keys,
            &values,
            &lengths,
            Some(&new),
            Some(&new),
            None,
            &out,
        );
        let mut recording = stream.record(|stream| execute(executor, stream))?;
        for (length, value, mean) in [(0, 2f32, 2.0), (1, 4.0, 3.0), (2, 9.0, 5.0)] {
            lengths.write(&[length])?;
            new.write(&[value; 4])?;
            recording.replay(stream)?;
            assert_rows(&out, &[mean]);
        }
        assert_rows(&keys, &[2.0, 4.0, 9.0]);
        Ok(())
    });
}

/// Halves whose heads share a cache take other kernels.
#[test]
fn a_length_out_of_range_is_reported_for_shared_heads_too() {
    on_each_device(|device, stream| {
        let filled = |heads: usize, positions: usize, value: f32| {
            device.tensor(&[2, heads, positions, 8], &vec![bf16::from_f32(value); 16 * heads * positions])
        };
        let (query, new, keys, values) =
            (filled(2, 1, 1.0)?, filled(1, 1, 5.0)?, filled(1, 2, 5.0)?, filled(1, 2, 3.0)?);
        let lengths = device.tensor(&[2], &[2, 1])?;
        let out = ops::decode_attention(stream, &query, &keys, &values, &lengths, Some(&new), Some(&new), None)?;
        assert_refused(stream.synchronize(), &["decode_attention", "`lengths`", "found 2"]);
        let rows = |rows: [f32; 4]| rows.map(|value| [bf16::from_f32(value); 8]).concat();
        assert_eq!(out.to_vec::<bf16>()?, rows([0.0, 0.0, 4.0, 4.0]));
        assert_eq!(values.to_vec::<bf16>()?, rows([3.0, 3.0, 3.0, 5.0]));
        Ok(())
    });
}

#[test]
fn a_length_out_of_range_is_reported_and_touches_no_cache() {
    on_each_device(|device, stream| {
        let (new, keys, values) = (head(device, &[7.0])?, head(device, &[1.0, 2.0])?, head(device, &[3.0, 4.0])?);
        for (length, added) in [(-1, Some(&new)), (2, Some(&new)), (3, None), (1 << 32, None), (i64::MAX, Some(&new))] {
            let out = ops::decode_attention(
                stream,
                &new,
                &keys,
                &values,
                &device.tensor(&[1], &[length])?,
                added,
                added,
                None,
            )?;
            assert_refused(stream.synchronize(), &["decode_attention", "`lengths`", &format!("found {length}")]);
            assert_rows(&out, &[0.0]);
            assert_rows(&keys, &[1.0, 2.0]);
            assert_rows(&values, &[3.0, 4.0]);
        }
        Ok(())
    });
}

#[test]
fn a_long_cache_with_few_positions_leaves_splits_empty() {
    on_each_device(|device, stream| {
        let (query, cache) =
            (head(device, &[0.0])?, head(device, &(1..=4096).map(|at| at as f32).collect::<Vec<_>>())?);
        for (length, mean) in [(0, 0.0), (3, 2.0)] {
            let lengths = device.tensor(&[1], &[length])?;
            assert_rows(&ops::decode_attention(stream, &query, &cache, &cache, &lengths, None, None, None)?, &[mean]);
        }
        Ok(())
    });
}

#[test]
fn positions_may_lie_past_a_32_bit_offset() {
    on_first_device_and_gpu(|device, stream| {
        const STRIDE: usize = 1 << 31;
        let buffer = device.uninitialized(Geometry::contiguous(BF16, &[2 * STRIDE + 8])?)?;
        for (position, value) in [1.0, 2.0, 9.0].into_iter().enumerate() {
            buffer.narrow(0, position * STRIDE, 8)?.write(&[bf16::from_f32(value); 8])?;
        }
        let (far, query) =
            (buffer.as_strided(&[1, 1, 3, 8], &[0, 0, STRIDE, 1], 0)?, device.zeros(BF16, &[1, 1, 1, 8])?);
        let prefilled = ops::scaled_dot_product_attention(stream, &query, &far, &far, None, false, None)?;
        let decoded = ops::decode_attention(stream, &query, &far, &far, &device.tensor(&[1], &[3])?, None, None, None)?;
        for out in [prefilled, decoded] {
            assert_eq!(out.to_vec::<bf16>()?, [bf16::from_f32(4.0); 8]);
        }
        Ok(())
    });
}

#[test]
fn no_queries_give_an_empty_result() {
    on_first_device_and_gpu(|device, stream| {
        let (none, some, lengths) = (head(device, &[])?, head(device, &[1.0])?, device.tensor(&[1], &[1])?);
        assert_eq!(
            ops::scaled_dot_product_attention(stream, &none, &some, &some, None, true, None)?.dims(),
            [1, 1, 0, 4]
        );
        assert_eq!(
            ops::decode_attention(stream, &none, &some, &some, &lengths, None, None, None)?.dims(),
            [1, 1, 0, 4]
        );
        Ok(())
    });
}

#[test]
fn leading_dims_of_any_rank_broadcast() {
    on_first_device_and_gpu(|device, stream| {
        let matrix = |values: &[f32]| head(device, values)?.reshape(&[values.len(), 4]);
        let (query, key) = (matrix(&[0.0; 2])?, matrix(&[1.0; 2])?);
        let out = ops::scaled_dot_product_attention(stream, &query, &key, &matrix(&[2.0, 4.0])?, None, true, None)?;
        assert_eq!(out.dims(), [2, 4]);
        assert_rows(&out, &[2.0, 3.0]);

        // No one stride steps through both batch dims of the value, or of the mask.
        let query = query.broadcast_to(&[2, 1, 1, 2, 4])?.narrow(3, 0, 1)?;
        let value = matrix(&[1.0, 3.0, 10.0, 30.0])?.reshape(&[2, 1, 2, 4])?;
        let mask = device.tensor(&[2, 1, 1, 1, 2], &[0.0, 0.0, f32::NEG_INFINITY, 0.0])?;
        let out = ops::scaled_dot_product_attention(stream, &query, &key, &value, Some(&mask), false, None)?;
        assert_eq!(out.dims(), [2, 2, 1, 1, 4]);
        assert_rows(&out, &[2.0, 20.0, 3.0, 30.0]);
        Ok(())
    });
}

#[test]
fn the_diagonal_moves_either_way_by_any_amount() {
    on_first_device_and_gpu(|device, stream| {
        let (zeros, value) = (head(device, &[0.0; 2])?, head(device, &[2.0, 4.0])?);
        for (diagonal, rows) in [(1, [4.0, 0.0]), (-1, [0.0, 2.0]), (i64::MIN, [0.0; 2]), (i64::MAX, [0.0; 2])] {
            let mut options = AttentionOptions::default();
            (options.window_left, options.window_right, options.diagonal) = (Some(0), Some(0), diagonal);
            assert_rows(&ops::attention(stream, &zeros, &zeros, &value, &options)?.0, &rows);
        }
        Ok(())
    });
}

#[test]
fn the_one_call_forms_return_statistics_and_gradients() {
    on_first_device_and_gpu(|device, stream| {
        let (query, key, value) = (head(device, &[0.0])?, head(device, &[1.0, 3.0])?, head(device, &[2.0, 4.0])?);
        let (grad_out, bias) = (head(device, &[1.0])?, device.zeros(F32, &[2])?);
        for attn_mask in [None, Some(&bias)] {
            let mut options = AttentionOptions::default();
            (options.attn_mask, options.window_left) = (attn_mask, Some(i64::MAX as usize));
            let (out, logsumexp) = ops::attention(stream, &query, &key, &value, &options)?;
            assert_rows(&out, &[3.0]);
            assert!((logsumexp.to_vec::<f32>()?[0] - 2f32.ln()).abs() < 1e-6);
            let (grad_query, grad_key, grad_value, grad_mask) =
                ops::attention_backward(stream, &grad_out, &query, &key, &value, &out, &logsumexp, &options)?;
            // The scores' gradients are ∓2, and the scale is a half.
            assert_rows(&grad_query, &[2.0]);
            assert_rows(&grad_key, &[0.0; 2]);
            assert_rows(&grad_value, &[0.5; 2]);
            assert_eq!(grad_mask.is_some(), attn_mask.is_some());
            if let Some(grad_mask) = grad_mask {
                assert_rows(&ops::copy(stream, &grad_mask.unsqueeze(1)?.broadcast_to(&[2, 4])?, F32)?, &[-2.0, 2.0]);
            }
        }
        Ok(())
    });
}

#[test]
fn heads_of_no_elements_give_equal_scores() {
    on_first_device_and_gpu(|device, stream| {
        let (none, value) = (device.zeros(F32, &[1, 1, 2, 0])?, head(device, &[2.0, 4.0])?);
        assert_rows(&ops::scaled_dot_product_attention(stream, &none, &none, &value, None, true, None)?, &[2.0, 3.0]);
        Ok(())
    });
}

#[test]
fn arguments_that_do_not_fit_are_refused() -> Result<()> {
    let device = Device::new("host")?;
    let (stream, floats) = (device.stream()?, |dims: &[usize]| device.zeros(F32, dims).unwrap());
    let (x, lengths) = (floats(&[1, 2, 3, 4]), device.tensor(&[1], &[0])?);
    let prefill = |query: &Tensor, key: &Tensor, value: &Tensor, mask: Option<&Tensor>| {
        ops::scaled_dot_product_attention(&stream, query, key, value, mask, false, None)
    };
    assert_refused(prefill(&lengths, &x, &x, None), &["`query`", "f32, f16, bf16, f64", "i32"]);
    assert_refused(prefill(&x, &device.zeros(F16, x.dims())?, &x, None), &["`key`", "f32", "f16"]);
    assert_refused(prefill(&floats(&[4]), &x, &x, None), &["`query`", "[.., positions", "[4]"]);
    assert_refused(prefill(&floats(&[1, 3, 3, 4]), &x, &x, None), &["multiple", "3 and 2"]);
    assert_refused(prefill(&x, &x, &floats(&[1, 2, 5, 4]), None), &["`value`", "[1, 2, 3, 4]", "[1, 2, 5, 4]"]);
    assert_refused(prefill(&x, &x, &x, Some(&floats(&[3, 2]))), &["`attn_mask`", "[3, 2]"]);
    assert_refused(prefill(&x, &x, &x, Some(&lengths)), &["`attn_mask`", "f32, bool", "i32"]);
    assert_refused(prefill(&x, &floats(&[1, 0, 3, 4]), &x, None), &["`key`", "multiple", "2 and 0"]);
    assert_refused(prefill(&floats(&[2, 2, 3, 4]), &floats(&[3, 2, 3, 4]), &x, None), &["broadcast", "[3, 2, 3, 4]"]);
    let by_name = |query: &Tensor, dropout_p: f64| {
        ops::SCALED_DOT_PRODUCT_ATTENTION.run(&stream, (op_input!(query, x, x), op_attr!(dropout_p)))
    };
    assert_refused(by_name(&x, 0.5), &["`dropout_p`", "0.5"]);
    assert_refused(by_name(&floats(&[1, 4, 3, 4]), 0.0), &["`enable_gqa`", "[1, 4, 3, 4]"]);

    let general = |inputs: [Option<&Tensor>; 2], left: i64| {
        ops::ATTENTION.run(&stream, (op_input!(x, x, x, None, inputs[0], None, inputs[1]), op_attr!(left)))
    };
    assert_refused(general([Some(&floats(&[1])), None], 0), &["`query_lengths`", "i32, i64", "f32"]);
    assert_refused(general([Some(&device.tensor(&[2], &[0, 0])?), None], 0), &["`query_lengths`", "[1]", "[2]"]);
    assert_refused(general([None, Some(&x)], 0), &["`scale`", "one element"]);
    assert_refused(general([None, None], -1), &["`window_left`", "-1"]);
    let (options, rows) = (AttentionOptions::default(), floats(&[1, 2, 3]));
    assert_refused(ops::attention_backward(&stream, &x, &x, &x, &x, &x, &x, &options), &["`logsumexp`", "[1, 2, 3]"]);
    let grads = [(); 3].map(|()| floats(x.dims()));
    let misfit = ops::attention_backward_get_workspace_size(
        &device,
        &x,
        &x,
        &x,
        &x,
        &x,
        &rows,
        &options,
        &grads[0],
        &grads[1],
        &grads[2],
        Some(&floats(&[3, 2])),
    );
    assert_refused(misfit, &["`grad_mask`", "[3, 2]"]);

    let (keys, values) = (floats(&[1, 2, 8, 4]), floats(&[1, 2, 8, 4]));
    let decode = |lengths: &Tensor, key: Option<&Tensor>, value: Option<&Tensor>| {
        ops::decode_attention(&stream, &x, &keys, &values, lengths, key, value, None)
    };
    assert_refused(decode(&floats(&[1]), None, None), &["`lengths`", "i32, i64", "f32"]);
    assert_refused(decode(&device.tensor(&[2], &[0, 0])?, None, None), &["`lengths`", "[1]", "[2]"]);
    assert_refused(decode(&lengths, Some(&x), None), &["together", "only `key`"]);
    assert_refused(decode(&lengths, Some(&x), Some(&floats(&[1, 2, 1, 4]))), &["`value`", "[1, 2, 3, 4]"]);
    let headless = ops::decode_attention(&stream, &floats(&[1, 0, 3, 4]), &keys, &values, &lengths, None, None, None);
    assert_refused(headless, &["`query`", "at least one head"]);
    let wide = floats(&[1, 2, 8, 513]);
    assert_refused(ops::decode_attention(&stream, &x, &keys, &wide, &lengths, None, None, None), &["1 to 512", "513"]);
    let by_name =
        ops::DECODE_ATTENTION.run(&stream, (op_input!(x, keys, values, lengths, x, x), oparg::op_output!(None)));
    assert_refused(by_name, &["`key_cache`", "output 0"]);
    Ok(())
}
