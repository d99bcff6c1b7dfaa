//! A bool tensor may hold any bytes, through `reinterpret` or from foreign memory. All but 0 are true.

use oparg::{DataType, Device, Result, Tensor, ops};

use crate::common::{assert_close, on_each_device};

const ROWS: usize = 3;
/// Enough for vectors, and a tail.
const COLUMNS: usize = 35;

fn byte(index: usize) -> u8 {
    [2, 0, 255, 0, 1, 0, 0, 128, 64, 254, 0][index % 11]
}

fn truths(count: usize) -> Vec<bool> {
    (0..count).map(|index| byte(index) != 0).collect()
}

fn odd_bools(device: &Device, dims: &[usize]) -> Result<Tensor> {
    device.tensor(dims, &(0..dims.iter().product()).map(byte).collect::<Vec<_>>())?.reinterpret(DataType::Bool)
}

#[test]
fn elementwise_ops_take_any_byte_but_zero_for_true() {
    on_each_device(|device, stream| {
        let (odd, truths) = (odd_bools(device, &[ROWS, COLUMNS])?, truths(ROWS * COLUMNS));
        let (numbers, opposites): (Vec<u8>, Vec<u8>) =
            truths.iter().map(|&truth| (u8::from(truth), u8::from(!truth))).unzip();
        assert_eq!(ops::logical_not(stream, &odd)?.to_bytes()?, opposites);
        assert_eq!(ops::copy(stream, &odd, DataType::U8)?.to_bytes()?, numbers);

        let firsts = odd.narrow(1, 0, 1)?;
        let same: Vec<_> = (0..truths.len()).map(|at| u8::from(truths[at] == truths[at - at % COLUMNS])).collect();
        assert_eq!(ops::eq(stream, &odd, &firsts)?.to_bytes()?, same);
        assert_eq!(ops::foreach_add(stream, &[&odd], &[&odd], true.into())?[0].to_bytes()?, numbers);
        Ok(())
    });
}

#[test]
fn reductions_count_each_true_byte_once() {
    on_each_device(|device, stream| {
        let (odd, truths) = (odd_bools(device, &[ROWS, COLUMNS])?, truths(ROWS * COLUMNS));
        let by_row: Vec<i64> = truths.chunks(COLUMNS).map(|row| row.iter().copied().map(i64::from).sum()).collect();
        let column_sum = |column| (0..ROWS).map(|row| i64::from(truths[row * COLUMNS + column])).sum();
        assert_eq!(ops::sum(stream, &odd, &[1], false)?.to_vec::<i64>()?, by_row);
        assert_eq!(
            ops::sum(stream, &odd, &[0], false)?.to_vec::<i64>()?,
            (0..COLUMNS).map(column_sum).collect::<Vec<i64>>()
        );
        Ok(())
    });
}

#[test]
fn an_attention_mask_lets_each_true_byte_in() {
    on_each_device(|device, stream| {
        // All scores are equal, so each query gets the mean of the values that it sees.
        let [query, key] = [ROWS, COLUMNS].map(|count| device.zeros(DataType::F32, &[1, 1, count, 1]));
        let value = device.tensor(&[1, 1, COLUMNS, 1], &(0..COLUMNS).map(|at| at as f32).collect::<Vec<_>>())?;
        let mask = odd_bools(device, &[ROWS, COLUMNS])?;
        let out = ops::scaled_dot_product_attention(stream, &query?, &key?, &value, Some(&mask), false, None)?;
        let mean = |row: &[bool]| {
            let seen = || (0..COLUMNS).filter(|&at| row[at]);
            seen().sum::<usize>() as f32 / seen().count() as f32
        };
        assert_close(&out.to_vec()?, &truths(ROWS * COLUMNS).chunks(COLUMNS).map(mean).collect::<Vec<_>>(), 1e-4);
        Ok(())
    });
}
