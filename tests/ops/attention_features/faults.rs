//! Bad page numbers, lengths, offsets and arguments.

use oparg::DataType::{self, BF16, F32, I32};
use oparg::ops::{self, ExtendedAttentionOptions, PagedAttentionOptions, VarlenAttentionOptions};
use oparg::{Result, Stream, Tensor};
use oparg_testing::internal::tries_everything;

use crate::common::{assert_close, assert_refused, on_each_device, on_first_device_and_gpu};

/// `[pages, 1, 16, 8]` between two more pages that must never be touched. Page `p` is full of `p + 1`, and those of NaN.
fn guarded_pool(stream: &Stream, dtype: DataType, pages: usize) -> Result<(Tensor, Tensor)> {
    let value = |page: usize| if (1..=pages).contains(&page) { page as f32 } else { f32::NAN };
    let values: Vec<_> = (0..(pages + 2) * 128).map(|at| value(at / 128)).collect();
    let all = ops::copy(stream, &stream.device().tensor(&[pages + 2, 1, 16, 8], &values)?, dtype)?;
    Ok((all.narrow(0, 1, pages)?, all))
}

#[test]
fn a_bad_page_is_reported_and_counts_as_zeros() {
    on_each_device(|device, stream| {
        // To spare compiling, the other two host devices stand for it.
        if device.name() == "host-warp64" && !tries_everything() {
            return Ok(());
        }
        let (pool, _) = guarded_pool(stream, BF16, 2)?;
        let mut options = PagedAttentionOptions::default();
        options.is_causal = false;
        // These are decoded, and taken as a prompt. All scores are 0, so each result is the values' mean.
        for queries in [1, 17] {
            let query = device.zeros(BF16, &[queries, 1, 8])?;
            for bad in [2, -1, 1i64 << 32] {
                // Entries past the length are not in use.
                let table = device.tensor(&[1, 9], &[1, bad, 0, 1, 7, 7, 7, 7, 7])?;
                let out =
                    ops::paged_attention(stream, &query, &pool, &pool, &table, &device.tensor(&[1], &[56])?, &options)?;
                assert_refused(stream.synchronize(), &["paged_attention", "page number", &format!("found {bad}")]);
                assert_close(&ops::copy(stream, &out, F32)?.to_vec()?, &vec![64.0 / 56.0; out.len()], 1e-2);
            }
            let (table, length) = (device.tensor(&[1, 9], &[0i64; 9])?, device.tensor(&[1], &[145])?);
            let out = ops::paged_attention(stream, &query, &pool, &pool, &table, &length, &options)?;
            assert_refused(stream.synchronize(), &["paged_attention", "length", "found 145"]);
            assert_eq!(ops::copy(stream, &out, F32)?.to_vec::<f32>()?, vec![0.0; out.len()]);
        }
        Ok(())
    });
}

#[test]
fn nothing_is_written_to_a_bad_page_or_for_a_bad_length() {
    on_first_device_and_gpu(|device, stream| {
        let new = device.zeros(F32, &[2, 1, 8])?;
        let cases = [([-1, 2], 17, "page number"), ([0, 1], 33, "found 33"), ([0, 1], 1, "new positions")];
        for (table, length, complaint) in cases {
            let ((keys, all_keys), (values, _)) = (guarded_pool(stream, F32, 2)?, guarded_pool(stream, F32, 2)?);
            let before = all_keys.to_bytes()?;
            let (table, length) = (device.tensor(&[1, 2], &table)?, device.tensor(&[1], &[length])?);
            ops::write_pages(stream, &new, &new, &keys, &values, &table, &length, None, None, None)?;
            assert_refused(stream.synchronize(), &["write_pages", complaint]);
            assert_eq!(all_keys.to_bytes()?, before);
        }
        Ok(())
    });
}

#[test]
fn bad_offsets_are_reported() {
    on_first_device_and_gpu(|device, stream| {
        let (rows, good) = (device.zeros(F32, &[6, 1, 4])?, device.tensor(&[3], &[0, 2, 6])?);
        let mut options = VarlenAttentionOptions::default();
        options.max_keys = Some(4);
        for (offsets, found) in [([-1, 2, 6], -1), ([0, 3, 2], 2), ([0, 3, 7], 7), ([0, 5, 6], 5)] {
            ops::varlen_attention(stream, &rows, &rows, &rows, &good, &device.tensor(&[3], &offsets)?, &options)?;
            assert_refused(stream.synchronize(), &["varlen_attention", "offsets", &format!("found {found}")]);
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let (heads, three) = (device.zeros(F32, &[1, 4, 2, 8])?, device.zeros(F32, &[3])?);
        let refuse = |change: &dyn for<'a> Fn(&mut ExtendedAttentionOptions<'a>, &'a Tensor), words: &[&str]| {
            let mut options = ExtendedAttentionOptions::default();
            change(&mut options, &three);
            assert_refused(ops::extended_attention(stream, &heads, &heads, &heads, &options), words);
        };
        refuse(&|options, _| options.softcap = Some(0.0), &["extended_attention", "`softcap`", "positive", "is 0"]);
        refuse(&|options, _| options.dropout_p = 1.5, &["`dropout_p`", "1.5"]);
        refuse(&|options, _| (options.dropout_p, options.seed) = (0.5, Some(0.5.into())), &["`seed`", "integer"]);
        refuse(&|options, three| options.alibi_slopes = Some(three), &["`alibi_slopes`", "4 heads", "[3]"]);
        refuse(&|options, three| options.sinks = Some(three), &["`sinks`", "[4]", "[3]"]);
        refuse(&|options, three| options.out_scale = Some(three), &["`out_scale`", "one element"]);

        let (query, table) = (device.zeros(F32, &[3, 4, 8])?, device.zeros(I32, &[2, 1])?);
        let (lengths, options) = (device.zeros(I32, &[2])?, PagedAttentionOptions::default());
        let uneven = ops::paged_attention(stream, &query, &heads, &heads, &table, &lengths, &options);
        assert_refused(uneven, &["`query_offsets`", "`query`", "2 sequences", "are 3"]);
        Ok(())
    });
}

#[test]
fn the_gradient_of_the_sinks_is_never_taken_for_the_masks() {
    on_first_device_and_gpu(|device, stream| {
        let (heads, sinks) = (device.zeros(F32, &[1, 1, 2, 8])?, device.zeros(F32, &[1])?);
        let mut options = ExtendedAttentionOptions::default();
        options.sinks = Some(&sinks);
        let (out, logsumexp) = ops::extended_attention(stream, &heads, &heads, &heads, &options)?;
        let (.., grad_mask, grad_sinks) =
            ops::extended_attention_backward(stream, &heads, &heads, &heads, &heads, &out, &logsumexp, &options)?;
        assert!(grad_mask.is_none());
        assert_eq!(grad_sinks.unwrap().dims(), [1]);
        Ok(())
    });
}
