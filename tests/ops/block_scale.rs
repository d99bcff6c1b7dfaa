use std::collections::HashSet;

use oparg::DataType::{self, *};
use oparg::testing::{Array, Trial, indices};
use oparg::{Device, Result, Stream, Tensor, ops};

use crate::common::{Random, assert_refused, execute, on_each_device, on_first_device_and_gpu};
use crate::harness::{Case, FLOATS};

const NUMBERS: &[DataType] = &[F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64];
const SHAPES: &[&[usize]] = &[&[5, 64], &[3, 7, 33], &[70, 3], &[0, 8], &[1, 1], &[2, 1, 3, 2, 19]];
const NARROW_FLOATS: [DataType; 7] = [F8E4M3, F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz, F6E2M3, F6E3M2, F4E2M1];

cases! {
    block_dequantize: Case { dtypes: NUMBERS, shapes: SHAPES, rounds: 1, call: dequantize };
    block_quantize: Case { dtypes: FLOATS, shapes: SHAPES, rounds: 1, call: quantize };
}

fn block_counts(dims: &[usize], block: &[usize]) -> Vec<usize> {
    dims.iter().zip(block).map(|(dim, &size)| dim.div_ceil(size)).collect()
}

fn block_of(at: &[usize], block: &[usize]) -> Vec<usize> {
    at.iter().zip(block).map(|(at, size)| at / size).collect()
}

fn dequantize(trial: &mut Trial) -> Result<()> {
    let (dims, is_negative) = (trial.shape, trial.random.below(3) == 0);
    let sizes = [[1, 2, 64], [1, 5, 32]].map(|choices| choices[trial.random.below(3)]);
    let block = [&vec![1; dims.len() - 2][..], &sizes].concat();
    let (scale_dtype, out_dtype) = ([F16, F32, I8][trial.random.below(3)], FLOATS[trial.random.below(3)]);
    let (input, scale) = (trial.input(dims), trial.input_of(scale_dtype, &block_counts(dims, &block)));
    let out = trial.output(out_dtype, dims);
    trial.run(ops::block_dequantize_get_workspace_size(&trial.device, &input, &scale, &sizes, is_negative, &out))?;
    let factors = scale.array.map(|scale| if is_negative { (-scale).exp2() } else { scale });
    trial.expect(&out, &Array::from_fn(dims, |at| input.array.at(at) * factors.at(&block_of(at, &block))));
    Ok(())
}

fn quantize(trial: &mut Trial) -> Result<()> {
    let (dims, size) = (trial.shape, [1, 5, 32][trial.random.below(3)]);
    let (axis, mut block) = (trial.random.below(dims.len()), vec![1; dims.len()]);
    block[axis] = size;
    let (input, out, scale) =
        (trial.input(dims), trial.output(I8, dims), trial.output(BF16, &block_counts(dims, &block)));
    trial.run(ops::block_quantize_get_workspace_size(&trial.device, &input, size, axis as i64, &out, &scale))?;
    let scales = Array::from_fn(scale.dims(), |own| {
        let along = |step| [&own[..axis], &[step], &own[axis + 1..]].concat();
        let members = (own[axis] * size..dims[axis]).take(size);
        let least = members.map(|step| input.array.at(&along(step)).abs()).fold(0.0, f64::max) / 127.0;
        // A bf16 keeps the top 7 of an f64's 52 mantissa bits.
        f64::from_bits(least.to_bits().next_multiple_of(1 << 45))
    });
    let expected = Array::from_fn(dims, |at| (input.array.at(at) / scales.at(&block_of(at, &block))).round_ties_even());
    trial.expect_within(&scale, &scales, 0.0);
    trial.expect(&out, &expected);
    Ok(())
}

/// The value of each code of a dtype of at most a byte, from the formats' definitions. NaN stands for an infinity too.
fn table(dtype: DataType) -> Vec<f64> {
    let (codes, mantissa_bits, bias) = match dtype {
        I4 => return (0..16).map(|code| f64::from((code + 8) % 16 - 8)).collect(),
        F8E8M0 => return (0..255).map(|code| 2f64.powi(code - 127)).chain([f64::NAN]).collect(),
        F8E4M3 => (256, 3, 7),
        F8E5M2 => (256, 2, 15),
        F8E4M3Fnuz => (256, 3, 8),
        F8E5M2Fnuz => (256, 2, 16),
        F6E2M3 => (64, 3, 1),
        F6E3M2 => (64, 2, 3),
        _ => (16, 1, 1),
    };
    let value = |code: i32| {
        let (fields, sign) = (code % (codes / 2), if code < codes / 2 { 1.0 } else { -1.0 });
        let (exponent, fraction) =
            (fields >> mantissa_bits, (f64::from(fields) / f64::from(1 << mantissa_bits)).fract());
        match (dtype, fields) {
            (F8E4M3, 127) | (F8E5M2, 124..) => f64::NAN,
            (F8E4M3Fnuz | F8E5M2Fnuz, 0) if sign < 0.0 => f64::NAN,
            _ => sign * (fraction + f64::from(exponent.min(1))) * 2f64.powi(exponent.max(1) - bias),
        }
    };
    (0..codes).map(value).collect()
}

fn finite_codes(table: &[f64]) -> impl Iterator<Item = usize> {
    (0..table.len()).filter(|&code| table[code].is_finite())
}

fn code_at(bytes: &[u8], bits: usize, offset: usize) -> usize {
    (0..bits)
        .map(|bit| (offset * bits + bit, bit))
        .map(|(at, bit)| usize::from(bytes[at / 8] >> (at % 8) & 1) << bit)
        .sum()
}

/// A matrix of any dtype in a buffer of random bytes.
struct Matrix {
    tensor: Tensor,
    buffer: Tensor,
    first_bytes: Vec<u8>,
}

impl Matrix {
    fn new(device: &Device, dtype: DataType, dims: [usize; 2], strides: [usize; 2]) -> Result<Self> {
        let (len, mut random) = ((dims[0] * strides[0] + dims[1] * strides[1]).next_multiple_of(4), Random::new(5));
        let first_bytes: Vec<_> = (0..dtype.bytes(len)).map(|_| random.below(256) as u8).collect();
        let buffer = device.tensor_from_bytes(dtype, &[len], &first_bytes)?;
        Ok(Self { tensor: buffer.as_strided(&dims, &strides, 0)?, buffer, first_bytes })
    }

    /// Its values in row-major order. It asserts that the rest of the buffer is as it was.
    fn values(&self) -> Result<Vec<f64>> {
        let (bytes, dtype, strides) = (self.buffer.to_bytes()?, self.tensor.dtype(), self.tensor.strides());
        let offsets: Vec<_> = indices(self.tensor.dims()).map(|at| at[0] * strides[0] + at[1] * strides[1]).collect();
        let used: HashSet<_> = offsets.iter().collect();
        for gap in (0..self.buffer.len()).filter(|offset| !used.contains(offset)) {
            assert_eq!(code_at(&bytes, dtype.bits(), gap), code_at(&self.first_bytes, dtype.bits(), gap), "gap {gap}");
        }
        let table = table(dtype);
        Ok(offsets.into_iter().map(|offset| table[code_at(&bytes, dtype.bits(), offset)]).collect())
    }
}

/// Row-major, column-major, and with gaps, for 21 rows of 7.
const STRIDES: [[usize; 2]; 3] = [[7, 1], [1, 21], [23, 3]];

#[test]
fn every_narrow_dtype_dequantizes_in_any_layout() {
    on_each_device(|device, stream| {
        for dtype in NARROW_FLOATS.into_iter().chain([I4]) {
            for (dims, strides) in
                STRIDES.map(|strides| ([21, 7], strides)).into_iter().chain([([70usize, 16], [16, 1])])
            {
                let scale = Matrix::new(device, F4E2M1, [dims[0].div_ceil(8), dims[1]], [dims[1], 1])?;
                let (input, scales) = (Matrix::new(device, dtype, dims, strides)?, scale.values()?);
                let out = ops::block_dequantize(stream, &input.tensor, &scale.tensor, &[8, 1], false, F32)?;
                for (at, (found, value)) in out.to_vec::<f32>()?.into_iter().zip(input.values()?).enumerate() {
                    let expected = value * scales[at / dims[1] / 8 * dims[1] + at % dims[1]];
                    assert!(f64::from(found) == expected || expected.is_nan() && !found.is_finite(), "{dtype} at {at}");
                }
            }
        }
        Ok(())
    });
}

/// `shape` is the rows, the columns and a block's size.
fn check_quantize(stream: &Stream, dtypes: [DataType; 2], shape: [usize; 3], strides: [usize; 2]) -> Result<()> {
    let ([dtype, scale_dtype], [rows, columns, size]) = (dtypes, shape);
    let (device, (grid, scale_grid), mut random) =
        (stream.device(), (table(dtype), table(scale_dtype)), Random::new(1));
    // Eighths make ties, the first block is all zeros, and the second is too large for the narrowest scales.
    let draw = |at: usize| (random.below(257) as f32 / 8.0 - 16.0) * [0.0, 64.0, 1.0][(at / size).min(2)];
    let values: Vec<_> = (0..rows * columns).map(draw).collect();
    let out = Matrix::new(device, dtype, [rows, columns], strides)?;
    let scale = Matrix::new(device, scale_dtype, [rows, columns.div_ceil(size)], strides)?;
    let input = device.tensor(&[rows, columns], &values)?;
    execute(ops::block_quantize_get_workspace_size(device, &input, size, -1, &out.tensor, &scale.tensor), stream)?;

    let largest = |table: &[f64]| table.iter().copied().fold(0.0, f64::max);
    let (mut scales, mut expected) = (Vec::new(), Vec::new());
    for block in values.chunks(columns).flat_map(|row| row.chunks(size)) {
        let least = f64::from(block.iter().fold(0f32, |peak, value| peak.max(value.abs()))) / largest(&grid);
        let scale = scale_grid.iter().copied().filter(|&scale| scale >= least).fold(largest(&scale_grid), f64::min);
        scales.push(scale);
        expected.extend(block.iter().map(|&value| {
            let quotient = if scale == 0.0 { 0.0 } else { f64::from(value) / scale };
            let distance = |&code: &usize| ((grid[code] - quotient).abs().to_bits(), code % 2);
            grid[finite_codes(&grid).min_by_key(distance).unwrap()]
        }));
    }
    assert_eq!((scale.values()?, out.values()?), (scales, expected), "{dtype} by {scale_dtype}, strides {strides:?}");
    Ok(())
}

#[test]
fn every_narrow_dtype_quantizes_to_the_nearest_and_spares_the_gaps() {
    on_each_device(|_, stream| {
        for (turn, dtype) in NARROW_FLOATS.into_iter().chain([I4]).enumerate() {
            for (shift, scale_dtype) in [F8E8M0, F8E4M3, F6E3M2].into_iter().enumerate() {
                check_quantize(stream, [dtype, scale_dtype], [21, 7, 4], STRIDES[(turn + shift) % 3])?;
            }
        }
        Ok(())
    });
}

#[test]
fn rows_of_whole_vectors_quantize_to_the_nearest() {
    on_each_device(|_, stream| {
        // The last block of a row is short, and the longest blocks take more than a warp.
        for (dtypes, shape) in [
            ([F8E4M3, F8E8M0], [5, 80, 32]),
            ([F8E5M2, F8E8M0], [3, 304, 128]),
            ([F4E2M1, F8E4M3], [5, 64, 16]),
            ([I4, F8E4M3], [3, 112, 48]),
            ([F8E4M3Fnuz, F8E8M0], [2, 2400, 2080]),
        ] {
            check_quantize(stream, dtypes, shape, [shape[1] + 32, 1])?;
        }
        Ok(())
    });
}

#[test]
fn rows_of_whole_vectors_dequantize() {
    on_each_device(|device, stream| {
        for (dtype, block) in
            [(F8E4M3, [1, 32]), (F8E4M3, [21, 80]), (F8E5M2, [8, 24]), (F4E2M1, [1, 16]), (I4, [4, 1])]
        {
            let counts = block_counts(&[21, 80], &block);
            let input = Matrix::new(device, dtype, [21, 80], [96, 1])?;
            let scales: Vec<_> = (0..counts[0] * counts[1]).map(|at| at as f32 - 2.5).collect();
            let scale = device.tensor(&counts, &scales)?;
            let out = ops::block_dequantize(stream, &input.tensor, &scale, &block, false, F32)?.to_vec::<f32>()?;
            for ((at, found), value) in indices(&[21, 80]).zip(out).zip(input.values()?) {
                let expected = value * f64::from(scales[at[0] / block[0] * counts[1] + at[1] / block[1]]);
                assert!(f64::from(found) == expected || expected.is_nan() && !found.is_finite(), "{dtype} at {at:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn blocks_down_columns_agree_with_blocks_along_rows() {
    on_each_device(|device, stream| {
        let mut random = Random::new(3);
        // Each column has a magnitude of its own, and the first is all zeros.
        let magnitude = |column: i32| if column == 0 { 0.0 } else { 2f64.powi(11 * column - 140) };
        let values: Vec<_> = (0..150 * 24).map(|at| (random.between(-2.0, 2.0) * magnitude(at % 24)) as f32).collect();
        let input = device.tensor(&[150, 24], &values)?;
        let turned = |tensor: &Tensor| ops::copy(stream, &tensor.transpose(0, 1)?, tensor.dtype());
        for size in [20, 128] {
            let (out, scale) = ops::block_quantize(stream, &input, size, 0, F8E4M3, F32)?;
            let expected = ops::block_quantize(stream, &turned(&input)?, size, 1, F8E4M3, F32)?;
            assert_eq!(turned(&out)?.to_bytes()?, expected.0.to_bytes()?);
            assert_eq!(turned(&scale)?.to_bytes()?, expected.1.to_bytes()?);
        }
        Ok(())
    });
}

#[test]
fn blocks_of_every_magnitude_get_the_least_scale_and_exact_quotients() {
    on_each_device(|device, stream| {
        let mut random = Random::new(2);
        let magnitudes = (-149..127).flat_map(|exponent| [2f64.powi(exponent); 32]);
        let values: Vec<_> = magnitudes.map(|magnitude| (magnitude * random.between(-2.0, 2.0)) as f32).collect();
        let (out, scale) = ops::block_quantize(stream, &device.tensor(&[values.len()], &values)?, 32, 0, I8, F32)?;
        let (out, scales) = (out.to_vec::<i8>()?, scale.to_vec::<f32>()?);
        for ((block, codes), scale) in values.chunks(32).zip(out.chunks(32)).zip(scales) {
            let peak = block.iter().fold(0f32, |peak, value| peak.max(value.abs()));
            let reaches = |scale: f32| f64::from(scale) * 127.0 >= f64::from(peak);
            assert!(reaches(scale) && !reaches(scale.next_down()), "{scale:e} for {peak:e}");
            let expected: Vec<_> = block.iter().map(|value| (value / scale).round_ties_even() as i8).collect();
            assert_eq!(codes, expected, "by {scale:e}");
        }
        Ok(())
    });
}

#[test]
fn copy_casts_and_moves_packed_elements() {
    on_first_device_and_gpu(|device, stream| {
        let values = device.tensor(&[5], &[-100f32, -1.75, 0.25, 2.5, 100.0])?;
        // The spare bits of a new tensor are zeros.
        assert_eq!(ops::copy(stream, &values, I4)?.to_bytes()?, [0xf8, 0x20, 0x07]);
        let narrow = ops::copy(stream, &values, F4E2M1)?;
        assert_eq!(ops::copy(stream, &narrow, F32)?.to_vec::<f32>()?, [-6.0, -2.0, 0.0, 2.0, 6.0]);
        let [from, to] = [1, 2].map(|layout| Matrix::new(device, F6E2M3, [21, 7], STRIDES[layout]).unwrap());
        execute(ops::copy_get_workspace_size(device, &from.tensor, &to.tensor), stream)?;
        assert_eq!(to.values()?, from.values()?);
        Ok(())
    });
}

#[test]
fn what_is_not_finite_is_reported_and_counts_as_zero() {
    on_each_device(|device, stream| {
        for [times, columns] in [[1, 1], [8, 1], [2, 8]] {
            let values = [f32::NAN, 254.0, f32::NEG_INFINITY, -4.0].map(|value| vec![value; columns]).concat();
            let input = device.tensor(&[4 * times, columns], &values.repeat(times))?;
            let (out, scale) = ops::block_quantize(stream, &input, 4 * times, 0, I8, F32)?;
            assert_refused(stream.synchronize(), &["block_quantize", "NaN", &format!("found {}", 2 * times)]);
            let codes = [0, 127, 0, -2].map(|code| vec![code; columns]).concat().repeat(times);
            assert_eq!((out.to_vec::<i8>()?, scale.to_vec::<f32>()?), (codes, vec![2.0; columns]));
        }
        Ok(())
    });
}

#[test]
fn bad_arguments_are_named() {
    on_first_device_and_gpu(|device, stream| {
        let input = device.zeros(F32, &[2, 5])?;
        let dequantize = |block: &[usize], dtype| ops::block_dequantize(stream, &input, &input, block, false, dtype);
        assert_refused(dequantize(&[2], F32), &["`scale`", "[2, 3]", "[2, 5]"]);
        assert_refused(dequantize(&[1, 1, 1], F32), &["`block_size`", "[1, 1, 1]"]);
        assert_refused(dequantize(&[1], I8), &["`out`", "is i8"]);
        assert_refused(ops::block_quantize(stream, &input, 0, 0, I4, F32), &["`block_size`", "positive"]);
        assert_refused(ops::block_quantize(stream, &input, 2, 2, I4, F32), &["`dim`", "out of range"]);
        Ok(())
    });
}
